"""`cover` on a simulated forest with a lake, a cloud and a roof, of which it has no pictures."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from making import read_map
from scipy.ndimage import gaussian_filter

import standwise

COVERS, CHIP = ("broadleaf", "conifer", "open"), 28
CELLS = 5  # a side, of each strange square
STRANGERS = {"lake": ((35, 60, 80), 3), "cloud": ((225, 228, 232), 12), "roof": ((165, 85, 65), 8)}
UNKNOWN = len(COVERS) + 1


@pytest.fixture(scope="module", autouse=True)
def no_reports():
    with pytest.MonkeyPatch.context() as patch:
        for job in ("training.road", "predict"):
            patch.setattr(f"standwise.jobs.{job}.write_report", lambda *_, **__: None)
        patch.setattr("standwise.jobs.cover.cover_sections", lambda *_: [])
        yield


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    """The demo's inputs, and as image.tif its photograph with the strangers along the top."""
    folder = standwise.demo("cover", output=tmp_path_factory.mktemp("demo")).map.parent / "inputs"
    random, side = np.random.default_rng(0), CELLS * CHIP
    with rasterio.open(folder / "simulated_forest.tif") as dataset:
        colours, profile = dataset.read(), dataset.profile
    for number, (colour, grain) in enumerate(STRANGERS.values()):
        light = gaussian_filter(random.normal(size=(side, side)), 3)
        square = np.add.outer(colour, grain * light / light.std()).clip(1, 254)
        colours[:, :side, number * side : (number + 1) * side] = square
    with rasterio.open(folder / "image.tif", "w", **profile) as dataset:
        dataset.write(colours)
    return folder


def run(forest, model):
    options = {"chip": CHIP, "model": model, "folds": 3, "output": forest / model[:3]}
    return standwise.cover(forest / "image.tif", forest / "pictures", **options)


@pytest.fixture(scope="module")
def result(forest):
    return run(forest, "svm")


def check_unknown(result):
    """Returns which cells are unknown, below the strangers."""
    is_unknown = read_map(result.map)[0] == UNKNOWN
    for number, name in enumerate(STRANGERS):
        assert is_unknown[:CELLS, number * CELLS : (number + 1) * CELLS].mean() > 0.9, name
    assert is_unknown[CELLS:].mean() < 0.1
    return is_unknown[CELLS:]


def test_strangers_are_unknown_and_the_map_is_better_where_it_is_not(forest, result):
    is_unknown = check_unknown(result)
    named = standwise.predict(
        result.model, forest / "image.tif", classify_all=True, output=forest / "all"
    )
    assert "unknown" not in named.mapped.class_ha
    assert named.mapped.outside_ha == pytest.approx(result.mapped.class_ha["unknown"])
    is_right = (read_map(named.map) == read_map(forest / "true_classes.tif"))[0, CELLS:]
    assert is_right[~is_unknown].mean() > max(0.85, is_right[is_unknown].mean() + 0.1)


def test_a_network_knows_what_it_has_not_seen(forest):
    pytest.importorskip("torch")
    check_unknown(run(forest, "lenet:epochs=1"))


def test_unknown_ground_is_no_change_and_is_sampled_for_what_it_is(forest, result):
    changed = standwise.change(forest / "true_classes.tif", result.map, output=forest / "change")
    known_ha = result.mapped.mapped_ha - result.mapped.class_ha["unknown"]
    assert sum(changed.class_ha.values()) == pytest.approx(known_ha, rel=0.02)

    points = standwise.sample(result.map, samples=200, output=forest / "sample.gpkg").points
    assert set(points["stratum"]) == {*COVERS, "unknown"}
    with rasterio.open(forest / "true_classes.tif") as dataset:
        codes = np.ravel(list(dataset.sample(zip(points["x"], points["y"], strict=True))))
    points["reference"] = np.array(COVERS)[codes - 1]
    standwise.assess(result.map, points, target="reference", output=forest / "areas")
    areas = pd.read_csv(forest / "areas" / "areas.csv", index_col="class")["area_ha"]
    assert areas["unknown"] == 0
    assert areas.sum() == pytest.approx(result.mapped.mapped_ha, rel=0.02)


def test_totals_count_only_the_part_of_an_edge_chip_that_is_on_the_image(forest, result):
    with rasterio.open(forest / "image.tif") as dataset:
        beyond = gpd.GeoSeries([shapely.box(*dataset.bounds).buffer(50)], crs=dataset.crs)
    stands = gpd.GeoDataFrame({"name": ["all"]}, geometry=beyond)
    totals = standwise.predict(
        result.model, forest / "image.tif", stands=stands, output=forest / "stands"
    ).totals
    assert totals["mapped_ha"].tolist() == pytest.approx([10.24] * 3)  # 320 m a side


def test_assess_says_how_much_is_unknown(forest, result):
    assessed = standwise.assess(result.map, forest / "true_classes.tif", output=forest / "assessed")
    assert any("unknown, which counts as wrong" in note for note in assessed.notes)
