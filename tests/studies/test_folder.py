"""A study's maps, and what it may replace in its folder."""

import json
import shutil

import pandas as pd
import pytest

import standwise
from standwise import StandwiseError
from standwise.io.writing import outputs, swap

ONE = '[experiments.one]\nfeatures = "bands"\nlearners = "linear"\n'


@pytest.mark.parametrize("name", ["results.csv", "best/model.standwise", "figures/one-map.png"])
def test_the_user_s_files_are_not_replaced(write_study, run_study, tmp_path, name):
    path = tmp_path / "out" / name
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(StandwiseError, match=f"already holds {name.partition('/')[0]}"):
        run_study(write_study(ONE))
    assert [each for each in (tmp_path / "out").rglob("*") if each.is_file()] == [path]


def test_a_run_that_has_since_written_in_the_folder_is_not_replaced(
    forest, write_study, run_study, tmp_path
):
    run_study(write_study(ONE))
    options = forest.options | {"model": "linear", "features": "bands", "overwrite": True}
    mapped = standwise.biomass(forest.image, forest.sheet, output=tmp_path / "out", **options)
    with pytest.raises(StandwiseError, match="already holds"):
        run_study(write_study(ONE))
    run_study(write_study(ONE, options=f"mask = '{mapped.map}'"), overwrite=True)
    assert mapped.map.exists()


def test_an_input_is_never_replaced(forest, write_study, run_study, tmp_path):
    (tmp_path / "out").mkdir()
    sheet = shutil.copy(forest.sheet, tmp_path / "out/results.csv")
    statistics = "[statistics.s]\nfile = 'out/results.csv'\ncolumns = 'agb_mg_ha'"
    for text, labels in ((ONE, sheet), (ONE + statistics, forest.sheet)):
        with pytest.raises(StandwiseError, match=r"results\.csv is an input"):
            run_study(write_study(text, sheet=labels), overwrite=True)
    assert sheet.read_bytes() == forest.sheet.read_bytes()


def test_maps_of_other_scenarios_go_but_the_user_s_files_stay(write_study, run_study, tmp_path):
    study = write_study(ONE + 'maps = "all"')
    run_study(study)
    [old] = (tmp_path / "out/maps").iterdir()
    stamp = (old / "map.tif").stat().st_mtime_ns
    run_study(study)
    assert (old / "map.tif").stat().st_mtime_ns == stamp
    (old / "mine.qgz").write_text("")
    run_study(study, changes={"experiments.one.features": "ndvi"}, overwrite=True)
    assert [path.name for path in old.iterdir()] == ["mine.qgz"]
    assert (tmp_path / "out/maps/one-ndvi-linear/map.tif").exists()

    new = tmp_path / "out/maps/one-ndvi-linear/map.tif"
    with pytest.raises(StandwiseError, match=r"map\.tif is an input"):
        run_study(study, changes={"data.plots.mask": new}, overwrite=True)
    run_study(study, changes={"experiments.one.features": "ndvi"}, no_map=True)
    assert new.exists()
    run_study(study, no_map=True, overwrite=True)
    assert not new.exists()


def test_each_data_set_s_map_is_compared_with_its_own(forest, write_study, run_study, tmp_path):
    lists = 'data = ["plots", "wide", "plots"]\nmaps = "best"\n'
    text = (
        ONE
        + lists
        + ONE.replace("one", "two")
        + lists
        + 'compare_with = "one"\ntraining_sizes = 30'
    )
    wide = {"command": "biomass", "source": str(forest.image), "labels": str(forest.sheet)}
    wide |= {"target": "agb_mg_ha", "plot_side": 40}
    result = run_study(write_study(text), changes={"data.wide": wide})
    assert (len(result.results), result.failure) == (4, None)
    for data in ("plots", "wide"):
        # The map learns from all the plots, and its name must not say otherwise.
        found = tmp_path / f"out/maps/two-{data}-bands-linear-comparison/metrics.json"
        assert json.loads(found.read_text())["rmse"] == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ('map_mask = "kinds:tal"', "one.map_mask: .* Did you mean tall?"),
        ('compare_with = "kinds"', "one.compare_with: A map of classes"),
    ],
)
def test_a_mistaken_use_of_a_map_is_found_before_the_fits(
    forest, write_study, run_study, tmp_path, key, message
):
    plots = pd.read_csv(forest.sheet)
    plots["kind"] = ["tall", "low"] * 30
    plots.to_csv(tmp_path / "kinds.csv", index=False)
    text = f"""
    [data.kinds]
    command = "species"
    source = '{forest.image}'
    labels = "kinds.csv"
    target = "kind"
    [experiments.kinds]
    data = "kinds"
    features = "bands"
    learners = "lda"
    maps = "best"
    {ONE}maps = "best"
    {key}"""
    with pytest.raises(StandwiseError, match=message):
        run_study(write_study(text))
    assert not (tmp_path / "out").exists()


def test_paths_leave_windows_room_for_the_folder(write_study, run_study, tmp_path, monkeypatch):
    publish, paths = outputs.swap_files, []

    def watched(scratch, folder, new, *arguments):
        # The deepest place: where a second run sets the first one's files aside.
        paths.extend(scratch / swap.SWAP / "old" / name for name in new)
        publish(scratch, folder, new, *arguments)

    monkeypatch.setattr(outputs, "swap_files", watched)
    name, mapped = "long_" * 20, 'features = "bands"\nlearners = "linear"\nmaps = "all"\n'
    text = f'[experiments.{name}a]\n{mapped}[experiments.{name}b]\n{mapped}compare_with = "{name}a"'
    assert run_study(write_study(text)).failure is None
    assert len(list(tmp_path.glob("out/maps/long-*-linear*/report.html"))) == 1
    assert len(list(tmp_path.glob("out/maps/long-*-linear*/map.tif"))) == 2
    assert max(len(str(path.relative_to(tmp_path / "out"))) for path in paths) <= 260 - 150


def test_study_refuses_to_replace_edited_results(write_study, run_study, tmp_path):
    study = write_study(ONE)
    run_study(study)
    with (tmp_path / "out/results.csv").open("a") as file:
        file.write("my comment")
    with pytest.raises(StandwiseError, match=r"results\.csv was edited"):
        run_study(study, overwrite=True)
    assert (tmp_path / "out/results.csv").read_text().endswith("my comment")
