import tomllib
from contextlib import suppress
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from standwise import StandwiseError
from standwise.commands.request import flags
from standwise.commands.study import StudyRequest
from standwise.jobs.studies.file import read_study
from standwise.jobs.studies.grid import lay_out_grid
from standwise.jobs.studies.requests import DECIDED

GOOD = """
[features]
Colour = "bands"
Texture = ["Colour", "glcm:window={window}"]
[learners]
RF = "rf:trees=900"
[experiments.e]
windows = { from = 3, to = 11, step = 2 }
"""


def grid_of(path, changes=(), quick=False):
    return lay_out_grid(read_study(path, changes), (), quick, "cpu")


def commands(path, **options):
    return [each.request.command_line("biomass") for each in grid_of(path, **options).scenarios]


def test_a_list_multiplies_only_the_scenarios_that_use_it(write_study):
    scenarios = grid_of(write_study(GOOD)).scenarios
    assert [each.name for each in scenarios] == [
        "Colour, RF",
        *(f"Texture, RF, window {window}" for window in (3, 5, 7, 9, 11)),
    ]
    assert scenarios[-1].request.features == ["bands", "glcm:window=11"]


def test_lists_that_go_together_are_not_crossed(write_study):
    text = (
        GOOD
        + 'features = "Texture"\nresolutions = [1, 2, 3, 4, 5]\n'
        + 'together = ["windows", "resolutions"]'
    )
    scenarios = grid_of(write_study(text)).scenarios
    assert [(each.axes["window"], each.request.resolution) for each in scenarios] == [
        (3, 1), (5, 2), (7, 3), (9, 4), (11, 5),
    ]  # fmt: skip


def test_quick_thins_the_grid_but_leaves_what_is_varied(write_study):
    scenarios = grid_of(write_study(GOOD), quick=True).scenarios
    assert [each.axes.get("window") for each in scenarios] == [None, 3, 7, 11]
    assert "trees=100" in scenarios[0].request.model
    changes = ["learners.RF=rf:trees={size}", "experiments.e.vary.size=[900]"]
    assert "trees=900" in grid_of(write_study(GOOD), changes, quick=True).scenarios[0].request.model


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("repeat=3", "repeat: 'repeat' is not a known key. Did you mean repeats?"),
        ("repeats=0", "repeats: It should be greater than or equal to 1, but it is 0"),
        ("repeats=many", "repeats: It should be a valid integer"),
        ("protocols=shuffle", "protocols: It should be 'pixel-split'"),
        ("protocols=chip-shuffle", "experiments.e.protocols: chip-shuffle is not for biomass"),
        ("experiments.e.window=3", "experiments.e.window: .* Did you mean windows?"),
        ("experiments.e.windows={from=9,to=3}", "experiments.e.windows: Write a range"),
        ("experiments.e.windows=", r"features.Texture: .* needs a list of windows"),
        ("experiments.e.patches=5", r"experiments.e.patches: No .* has \{patch\}"),
        ("experiments.e.features=Textur", "experiments.e.features: .* sets are Colour, Texture"),
        ("experiments.e.data=plot", "experiments.e.data: .* Did you mean plots?"),
        ("experiments.e.units=vote", "experiments.e.units: Units are for species"),
        ("experiments.e.sites=each", "experiments.e.sites: Name the column"),
        ("experiments.e.together=['windows','features']", "together: .* equally long"),
        ("experiments.e.compare_with=e", "experiments.e.compare_with: .* needs maps"),
        ("experiments.e.options.target=x", "experiments.e.options.target: For another target"),
        ("experiments.e.vary.x={from=1,to=9000}", "experiments.e: A study may have 20,000"),
        ("experiments.e.vary.bias=1", "experiments.e.vary: bias has a meaning of its own"),
        ("data.plots.design=grid", "data.plots: --design is random"),
        ("data.plots.design=stratified:plot_id", "data.plots: A stratified design needs"),
        ("learners.RF=rf:tres=5", "learners.RF: .* Did you mean trees?"),
        ("learners.RF={Color='rf'}", "learners.RF: .* Did you mean Colour?"),
        ("features.Colour=glcm:levels=1", "features.Colour: glcm:levels=1"),
        ("features.Colour=formula:x=swir1", "features.Colour: x needs the band swir1"),
        ("experiments.e.windows=100001", "features.Texture: .*window"),
        ("data.plots.command=map", "data.plots.command: 'map' is not a known command"),
        ("data.plots.source=none.tif", "data.plots.source: There is no file"),
        ("data.plots.labels=", "data.plots.labels: biomass needs labels"),
        ("data.plots.targt=x", "data.plots.targt: .* Did you mean target?"),
        ("data.plots.target=height", "data.plots: .*height"),
        ("data.plots.max_pixels=2.5", "data.plots.max_pixels: It should be a valid integer"),
        ("data.plots.model=rf", "data.plots.model: .* an experiment's learners"),
        ("data.plots.memory=1GB", "data.plots.memory: .* set by --memory, on the command line"),
        ("features.Colour=formula:never=log(-red)", "No plot has a value for the feature never"),
        ("statistics.s={file='none.csv',columns='x'}", "statistics.s.file: There is no file"),
    ],
)
def test_a_mistake_is_named_by_its_key_before_anything_runs(
    write_study, run_study, tmp_path, change, message
):
    with pytest.raises(StandwiseError, match=message):
        run_study(write_study(GOOD), changes=[change])
    assert not (tmp_path / "out").exists()


def test_what_is_sent_to_the_command_line_is_there():
    sent = {text.split(",")[0] for text in DECIDED.values() if "command line" in text}
    assert "--no-map" in sent and sent <= {flag.names[0] for *_, flag in flags(StudyRequest)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("folds = 0x" + "f" * 5000, "experiments.e.folds: This number is too large"),
        ("about = {" + "a." * 900 + "a = 1}", "experiments.e.about: .* within each other"),
        ("options.crs" + ".a" * 900 + " = 1", "experiments.e.options: .* within each other"),
        ("".join(f"vary.v{n} = {{ from = 1, to = 9999 }}\n" for n in range(50)), "values in all"),
    ],
    ids=["number", "table", "option", "ranges"],
)
def test_what_is_too_large_to_check_is_refused(write_study, text, message):
    with pytest.raises(StandwiseError, match=message):
        grid_of(write_study(GOOD + text))


@pytest.mark.parametrize("included", [1, 2])
def test_sets_that_include_each_other_without_end_are_refused(write_study, included):
    sets = "".join(f"s{n} = ['s{n - 1}', 's{n - included}']\n" for n in range(2, 900))
    text = f"[features]\ns0 = 'bands'\ns1 = 'ndvi'\n{sets}[experiments.e]\nfeatures = 's899'"
    with pytest.raises(StandwiseError, match="includes other sets over 200 times"):
        grid_of(write_study(text))


def test_cells_count_toward_the_limit_even_if_they_come_to_the_same(write_study, monkeypatch):
    monkeypatch.setattr("standwise.jobs.studies.grid.MAX_SCENARIOS", 18)
    with pytest.raises(StandwiseError, match=r"experiments\.f: A study may have 18"):
        grid_of(write_study(GOOD + "[experiments.f]\nwindows = [3, 5, 7, 9, 11]"))


def test_a_wide_grid_builds_no_validator_for_each_scenario(write_study, monkeypatch):
    grid_of(write_study(GOOD))
    for name in ("TypeAdapter", "get_type_hints"):
        monkeypatch.delattr(f"standwise.specs.{name}")
    assert len(grid_of(write_study(GOOD.replace("to = 11", "to = 201"))).scenarios) == 101


def test_mistakes_are_reported_together(write_study):
    changes = ["learners.RF=forest", "data.plots.source=none.tif", "data.plots.cel=3"]
    with pytest.raises(StandwiseError) as raised:
        grid_of(write_study(GOOD), changes)
    assert len(raised.value.problems) == 3


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"```toml\n{text}\n```\n".replace('"biomass"', '"\uff42iomass."').encode(),
        lambda text: text.replace(" = ", "\xa0= ").replace("\n", "\r").encode(),
        lambda text: f'repeats = "1"\n{text}'.replace("11.28", '"11.28"').encode(),
        lambda text: ("# Forêt de Tronçais, été, très âgée\n" + text).encode("cp1252"),
        lambda text: (
            text.replace("plot_radius", "Plot-Radius").replace("windows", "Windows").encode()
        ),
        lambda text: (
            text.replace('"biomass"', '"Biomass "').replace("[learners", "[Learners").encode()
        ),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_study(write_study, saved):
    path = write_study(GOOD)
    clean = commands(path)
    path.write_bytes(saved(path.read_text(encoding="utf-8")))
    assert commands(path) == clean


@pytest.mark.parametrize("path", [r"C:\Users\me\image.tif", r"D:\new\trees.tif"])
def test_a_windows_path_in_double_quotes_is_explained(write_study, path):
    with pytest.raises(StandwiseError, match="single quotes"):
        grid_of(write_study(GOOD, options=f'mask = "{path}"'))


def test_paths_start_at_the_file_unless_they_are_typed_on_the_command_line(
    write_study, tmp_path, monkeypatch
):
    for folder in (tmp_path, tmp_path / "here"):
        folder.mkdir(exist_ok=True)
        (folder / "mask.tif").touch()
    monkeypatch.chdir(tmp_path / "here")
    path = write_study(GOOD, options='mask = "mask.tif"')
    assert grid_of(path).scenarios[0].request.mask == [str(tmp_path / "mask.tif")]
    assert grid_of(path, ["data.plots.mask=mask.tif"]).scenarios[0].request.mask == ["mask.tif"]


def test_masks_of_data_and_experiment_accumulate(write_study, tmp_path):
    masks = [tmp_path / f"{name}.tif" for name in "abc"]
    for mask in masks:
        mask.touch()
    path = write_study(GOOD + 'options = { mask = "c.tif" }', options='mask = ["a.tif", "b.tif"]')
    assert grid_of(path).scenarios[0].request.mask == list(map(str, masks))


def test_set_rejects_repeated_key(write_study):
    with pytest.raises(StandwiseError, match="gives seed twice"):
        grid_of(write_study(GOOD), ["seed=1", "seed=2"])


def keys_of(table, above=()):
    for key, value in table.items():
        yield (*above, key)
        if isinstance(value, dict):
            yield from keys_of(value, (*above, key))


PAPERS = {each.name: each for each in (files("standwise.jobs.studies") / "papers").iterdir()}
KEYS = sorted(
    {
        ".".join(key)
        for each in PAPERS.values()
        for key in keys_of(tomllib.loads(each.read_text("utf-8")))
    }
)
WORDS = st.sampled_from(
    sorted({key.rpartition(".")[2] for key in KEYS} | {"from", "to", "", "{", "{x}", "each"})
)
VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.dates() | st.text(max_size=8) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def small_paper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    (folder / "meng2016-data").mkdir()
    for name in ("photograph.tif", "plots.csv", "lidar.laz"):
        (folder / "meng2016-data" / name).touch()
    (folder / "study.toml").write_text(PAPERS["meng2016.toml"].read_text("utf-8"), "utf-8")
    assert len(grid_of(folder / "study.toml").scenarios) == 2
    return folder / "study.toml"


@given(st.data())
def test_any_change_gives_a_grid_or_a_message(small_paper, data):
    own = [".".join(key) for key in keys_of(tomllib.loads(small_paper.read_text("utf-8")))]
    beside = st.tuples(st.sampled_from(["", "experiments.foto.", "data.lidar."]), WORDS).map(
        "".join
    )
    changes = data.draw(
        st.dictionaries(st.sampled_from(own) | beside, VALUES, min_size=1, max_size=2)
    )
    with suppress(StandwiseError):
        assert grid_of(small_paper, changes, quick=data.draw(st.booleans())).scenarios


@given(st.integers(0, 1500), st.integers(0, 20), st.binary(max_size=6))
def test_any_damage_gives_a_grid_or_a_message(small_paper, place, lost, added):
    whole, damaged = small_paper.read_bytes(), small_paper.with_name("damaged.toml")
    damaged.write_bytes(whole[:place] + added + whole[place + lost :])
    with suppress(StandwiseError):
        assert grid_of(damaged).scenarios
