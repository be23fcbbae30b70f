import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from making import at, box, read_map, write_raster, write_shapes
from scipy import ndimage
from sklearn.metrics import cohen_kappa_score, r2_score

from standwise import StandwiseError
from standwise.commands.assess import assess, change, sample

NAMES = np.array(["", "oak", "pine", "water"])
TRUTH = np.kron(np.random.default_rng(0).integers(1, 4, (6, 6)), np.ones((10, 10))).astype("u1")


def spoiled(share, seed=1):
    random = np.random.default_rng(seed)
    return np.where(random.random(TRUTH.shape) < share, TRUTH % 3 + 1, TRUTH).astype("u1")


def named(path, codes, names=NAMES[1:], **options):
    with rasterio.open(write_raster(path, codes, nodata=0, **options), "r+") as dataset:
        dataset.update_tags(1, **{f"CLASS_{code}": name for code, name in enumerate(names, 1)})
    return path


def test_a_quantity_is_averaged_to_the_coarser_grid(tmp_path):
    random = np.random.default_rng(0)
    coarse = random.uniform(0, 300, (20, 20)).astype("f4")
    fine = (np.kron(coarse.clip(max=200), np.ones((3, 3))) + random.normal(0, 9, (60, 60))).astype(
        "f4"
    )
    means = fine.reshape(20, 3, 20, 3).mean(axis=(1, 3))
    paths = write_raster(tmp_path / "m.tif", fine), write_raster(tmp_path / "r.tif", coarse, at(3))
    assess(*paths, output=tmp_path / "a", tile_size=7)
    metrics = json.loads((tmp_path / "a" / "metrics.json").read_text())
    assert metrics["n"] == 400
    assert metrics["r2"] == pytest.approx(r2_score(coarse.ravel(), means.ravel()), abs=1e-5)
    assert np.allclose(read_map(tmp_path / "a" / "difference.tif")[0], means - coarse, atol=1e-3)
    assert (
        abs(metrics["bias_by_range"][0]["bias"]) < 2 and metrics["bias_by_range"][-1]["bias"] < -60
    )
    one, other = (
        assess(*paths, output=tmp_path / f"s{size}", samples=50, tile_size=size) for size in (7, 64)
    )
    assert one.metrics["n"] == 50 and one.validation.equals(other.validation)


def test_plots_take_the_maps_mean_and_those_off_it_are_listed(tmp_path):
    path = write_raster(tmp_path / "m.tif", np.tile(np.arange(60, dtype="f4") + 0.5, (60, 1)))
    shapes = [box(left, 5, 10) for left in (0, 20, 40, 500)]
    plots = write_shapes(tmp_path / "p.gpkg", shapes, plot=list("abcd"), agb=[6.5, 24, 45, 1])
    result = assess(path, plots, target="agb", output=tmp_path / "a")
    assert result.validation["predicted"].tolist() == pytest.approx([5, 25, 45])
    assert any(note.endswith(": d.") for note in result.notes)


def test_classes_match_by_name_and_are_never_averaged(tmp_path):
    codes = spoiled(0.2)
    coarse = 4 - TRUTH[::10, ::10]
    reference = named(tmp_path / "r.tif", coarse, ["Water", "PINE", "Oak"], transform=at(10))
    result = assess(
        named(tmp_path / "m.tif", codes), reference, output=tmp_path / "a", tile_size=25
    )
    assert result.metrics["classes"] == ["oak", "pine", "water"]
    assert result.metrics["kappa"] == pytest.approx(cohen_kappa_score(TRUTH.ravel(), codes.ravel()))
    low, high = result.metrics["intervals"]["overall_accuracy"]
    assert low < (codes == TRUTH).mean() < high


@pytest.mark.filterwarnings("ignore:.*geotransform")
def test_a_picture_whose_codes_differ_is_questioned(tmp_path):
    picture = {"transform": Affine.identity(), "crs": None}
    mapped = named(tmp_path / "m.tif", TRUTH[::10, ::10], transform=Affine.scale(10), crs=None)
    reference = write_raster(
        tmp_path / "r.tif", (4 - TRUTH) * (np.arange(60) > 9).astype("u1"), **picture
    )
    with pytest.raises(StandwiseError, match="--classes"):
        assess(mapped, reference, output=tmp_path / "a")
    result = assess(mapped, reference, output=tmp_path / "b", classes="1=water,2=pine,3=oak")
    assert (result.metrics["n"], result.metrics["overall_accuracy"], result.warning) == (
        3000,
        1,
        None,
    )


def test_labels_vote_and_two_maps_are_compared(tmp_path):
    shapes = [box(10 * column, 10 * row, 10) for row in range(6) for column in range(6)]
    labels = write_shapes(tmp_path / "l.gpkg", shapes, kind=NAMES[TRUTH[::10, ::10].ravel()])
    codes, worse = spoiled(0.2), TRUTH.copy()
    worse[:10] = worse[:10] % 3 + 1
    other = named(tmp_path / "o.tif", worse)
    metrics = assess(
        named(tmp_path / "m.tif", codes),
        labels,
        target="kind",
        against=other,
        output=tmp_path / "a",
    ).metrics
    assert (metrics["n"], metrics["overall_accuracy"]) == (36, 1)
    assert metrics["per_sample"]["overall_accuracy"] == pytest.approx((codes == TRUTH).mean())
    assert metrics["against"]["paired_p"] == pytest.approx(2 / 2**6)
    assert "areas" not in metrics


def test_bad_input_is_refused_and_leaves_nothing(tmp_path):
    mapped = named(tmp_path / "m.tif", TRUTH)
    cases = {
        "do not overlap": named(tmp_path / "far.tif", TRUTH, transform=at(west=510_000)),
        "No class is shared": named(tmp_path / "other.tif", TRUTH, "abc"),
        "not a class map": write_raster(tmp_path / "q.tif", TRUTH / 7),
    }
    for message, reference in cases.items():
        with pytest.raises(StandwiseError, match=message):
            assess(mapped, reference, output=tmp_path / "a")
        assert not (tmp_path / "a").exists()


def test_a_labelled_sample_corrects_the_areas(tmp_path):
    codes = np.where((TRUTH == 1) & (spoiled(0.5) != 1), 2, TRUTH).astype("u1")
    mapped = named(tmp_path / "m.tif", codes)
    points = sample(mapped, output=tmp_path / "s.gpkg", samples=400).points
    assert points.equals(
        sample(mapped, output=tmp_path / "t.xlsx", samples=400, tile_size=17).points
    )
    with pytest.raises(StandwiseError, match="reference is empty"):
        assess(mapped, tmp_path / "s.gpkg", output=tmp_path / "a")
    sheet = pd.read_csv(tmp_path / "s.csv")
    rows, columns = rasterio.transform.rowcol(at(), sheet.x, sheet.y)
    assert (NAMES[codes[rows, columns]] == sheet.stratum).all() and not sheet.duplicated(
        ["x", "y"]
    ).any()
    sheet["reference"] = NAMES[TRUTH[rows, columns]]
    sheet.to_csv(tmp_path / "s.csv", index=False)
    metrics = assess(mapped, tmp_path / "s.csv", output=tmp_path / "a", confidence=0.99).metrics
    oak = metrics["areas"][0]
    assert oak["mapped_ha"] < oak["lower_ha"] < (TRUTH == 1).sum() / 1e4 < oak["upper_ha"]
    assert np.isnan(metrics["areas"][2]["lower_ha"])  # no error was found in water

    bare = gpd.GeoDataFrame(
        sheet[["reference"]], geometry=shapely.points(sheet.x, sheet.y), crs=points.crs
    )
    declared = assess(mapped, bare, target="reference", design="stratified", output=tmp_path / "b")
    assert declared.metrics["areas"][0]["area_ha"] == pytest.approx(oak["area_ha"])
    assert "areas" not in assess(mapped, bare, target="reference", output=tmp_path / "c").metrics
    for message, edited in {
        "more points": pd.concat([sheet, sheet[:1]]),
        "lost all": sheet[sheet.stratum != "oak"],
    }.items():
        with pytest.raises(StandwiseError, match=message):
            assess(mapped, edited, output=tmp_path / "d")


@pytest.mark.parametrize("tile_size", [7, 64])
def test_small_patches_of_change_go_whatever_the_tiles(tmp_path, tile_size):
    after = spoiled(0.4)
    paths = named(tmp_path / "b.tif", TRUTH), named(tmp_path / "a.tif", 4 - after, NAMES[:0:-1])
    result = change(*paths, target="Oak", min_patch=12, tile_size=tile_size, output=tmp_path / "c")
    expected = np.where(TRUTH == 1, 1, 4)
    for code, changed in {3: (TRUTH == 1) & (after != 1), 2: (TRUTH != 1) & (after == 1)}.items():
        patches = ndimage.label(changed, np.ones((3, 3)))[0]
        expected[changed & (np.bincount(patches.ravel())[patches] >= 12)] = code
    assert np.array_equal(read_map(result.map)[0], expected)
    assert result.class_ha["gain"] == pytest.approx((expected == 2).sum() / 1e4)
    assert "not an estimate of change" in result.warning
    assert set(sample(result.map, output=tmp_path / "s.gpkg").points.stratum) == set(
        result.class_ha
    )


def test_every_change_of_class_on_the_coarser_grid(tmp_path):
    later = TRUTH[::10, ::10].copy()
    later[later == 1] = 3
    paths = write_raster(tmp_path / "b.tif", TRUTH), write_raster(tmp_path / "a.tif", later, at(10))
    result = change(*paths, output=tmp_path / "c", map_classes="1=oak,2=pine,3=water")
    assert read_map(result.map).shape == (1, 6, 6)
    assert result.class_ha["oak to water"] == pytest.approx((TRUTH == 1).sum() / 1e4)


def test_a_coarser_reference_in_another_crs_keeps_its_pixels(tmp_path):
    shifted = "+proj=tmerc +lon_0=-81 +k=0.9996 +x_0=400001 +datum=WGS84"
    fine = write_raster(tmp_path / "m.tif", (TRUTH * 1.5).astype("f4"))
    coarse = write_raster(tmp_path / "r.tif", TRUTH[::10, ::10] * 1.5, at(10, 400_001), shifted)
    metrics = assess(fine, coarse, output=tmp_path / "a").metrics
    assert (metrics["n"], metrics["rmse"]) == pytest.approx((36, 0), abs=1e-5)
