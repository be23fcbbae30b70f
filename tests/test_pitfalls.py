"""Traps that tools of this kind fall into. Those that belong to one module are tested with it."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import laspy
import numba
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from making import NORTH, UTM, WEST, box, noise, read_map, write_raster
from making import write_shapes as write
from rasterio.env import get_gdal_config

import standwise
from standwise.compiled import kernel
from standwise.io.grid import Window
from standwise.io.scenes.scene import open_scene
from standwise.methods.glcm import STATISTICS

PLOTS = [box(left, top, 6) for left in range(0, 48, 8) for top in range(0, 48, 8)]
QUICK = {"folds": 2, "workers": 1}


@pytest.fixture
def stripes(tmp_path):
    """Three classes side by side, whose names sort in another order than their brightness."""
    values = noise(2, 48, 48) // 16 + np.repeat([200, 40, 120], 16).astype(np.uint8)
    names = np.repeat(["b10", "Oak", "b9"], 12)
    labels = write(tmp_path / "labels.gpkg", PLOTS, kind=names, agb=np.repeat([9.0, 1, 5], 12))
    return values, labels, names[::12].repeat(16)


def test_our_files_have_no_alpha_band_and_no_limit_of_4_gb(tmp_path):
    image = write_raster(tmp_path / "a.tif", noise(4, 9, 9))
    standwise.features(image, features="bands", output=tmp_path / "b.tif")
    with rasterio.open(tmp_path / "b.tif") as dataset:
        assert {band.name for band in dataset.colorinterp} == {"gray", "undefined"}
        assert dataset.count == 4 and dataset.read_masks().all()
    assert (tmp_path / "b.tif").read_bytes().startswith(b"II+")  # BigTIFF


@pytest.mark.parametrize(
    ("model", "options"),
    [("svm:c=1,gamma=1", {}), ("lda", {"select": "sffs"}), ("lda", {"features": "mnf"})],
)
def test_a_constant_band_stops_no_fit(stripes, tmp_path, model, options):
    values, labels, _ = stripes
    image = write_raster(tmp_path / "a.tif", np.float32([*values, values[0] * 0 + 7]))
    options = {"features": "bands", "model": model, "no_map": True, **QUICK, **options}
    result = standwise.species(image, labels, target="kind", output=tmp_path / "o", **options)
    assert result.metrics["overall_accuracy"] == 1


@pytest.mark.parametrize("features", [(), "bands", "mnf"])
def test_an_empty_band_stops_no_fit(stripes, tmp_path, features):
    values, labels, _ = stripes
    image = write_raster(tmp_path / "a.tif", np.float32([*values, values[0] * np.nan]))
    options = {"features": features, "model": "lda", "no_map": True, **QUICK}
    result = standwise.species(image, labels, target="kind", output=tmp_path / "o", **options)
    assert result.metrics["overall_accuracy"] == 1


def test_grey_limits_come_from_the_model_and_not_from_the_new_image(stripes, tmp_path):
    values, labels, _ = stripes
    options = {"features": "glcm:window=3,bands=1", "model": "linear", "cell": "pixel", **QUICK}
    image = write_raster(tmp_path / "a.tif", values)
    fitted = standwise.biomass(image, labels, target="agb", output=tmp_path / "a", **options)
    part = write_raster(tmp_path / "b.tif", values[:, :, :16])  # with no dark pixel
    again = standwise.predict(fitted.model, part, output=tmp_path / "b")
    np.testing.assert_array_equal(read_map(again.map)[0, :, :15], read_map(fitted.map)[0, :, :15])


def test_a_window_with_no_pair_of_pixels_is_nodata():
    band = np.full((9, 9), np.nan)
    band[2, 2], band[6, 5:7] = 3, 5
    textures = standwise.glcm(band, window=3, levels=8, value_range=(0, 8))
    assert np.argwhere(np.isfinite(textures).any(axis=0)).tolist() == [[6, 5], [6, 6]]
    assert np.isfinite(textures[:, 6, 5:7]).all()


def test_textures_stay_in_bounds_where_flat_ground_meets_rough():
    band = noise(40, 40).astype(float)
    band[:, :15], band[:15, 25:], band[20, 5] = 0, 255, 255
    found = dict(zip(STATISTICS, standwise.glcm(band, 5, 16, (0, 256)), strict=True))
    bounds = dict.fromkeys(["homogeneity", "asm"], (0, 1)) | {
        "mean": (0, 16),
        "variance": (0, 7.5**2),
        "contrast": (0, 15**2),
        "dissimilarity": (0, 15),
        "entropy": (0, np.log(16**2)),
        "correlation": (-1, 1),
    }
    for name, (least, most) in bounds.items():
        assert least <= found[name].min() and found[name].max() <= most, name


def test_a_polygon_smaller_than_a_pixel_gives_a_sample(stripes, tmp_path):
    values, _, names = stripes
    image = write_raster(tmp_path / "a.tif", values)
    columns = np.arange(1, 48, 4)
    specks = [box(column + 0.1, 3.1, 0.2) for column in columns]  # which miss the pixels' centres
    labels = write(tmp_path / "specks.gpkg", specks, kind=names[columns])
    table = standwise.features(image, at=labels, features="bands", output=tmp_path / "t.csv").table
    np.testing.assert_allclose(table["b1"], values[0, 3, columns])
    options = {"features": "bands", "model": "rf:trees=9", "no_map": True, **QUICK}
    result = standwise.species(image, labels, target="kind", output=tmp_path / "o", **options)
    assert result.metrics["per_sample"]["n"] == 12


def test_class_names_and_probabilities_outlast_shuffling_and_saving(stripes, tmp_path):
    values, _, names = stripes
    image, order = (
        write_raster(tmp_path / "a.tif", values),
        np.random.default_rng(0).permutation(36),
    )
    labels = write(
        tmp_path / "mixed.gpkg", np.array(PLOTS)[order], kind=names[::16].repeat(12)[order]
    )
    options = {"features": "bands", "model": "lda", "no_map": True, **QUICK}
    fitted = standwise.species(image, labels, target="kind", output=tmp_path / "a", **options)
    options = {"probabilities": True, "classify_all": True}
    result = standwise.predict(fitted.model, image, output=tmp_path / "b", **options)
    with rasterio.open(result.map) as classes:
        assert [classes.tags(1)[f"CLASS_{code}"] for code in classes.read(1)[0]] == list(names)
    with rasterio.open(tmp_path / "b" / "probabilities.tif") as shares:
        assert [shares.descriptions[band] for band in shares.read().argmax(0)[0]] == list(names)


def test_a_cloud_with_no_crs_or_one_of_its_own_gives_heights(tmp_path):
    x, y = np.random.default_rng(0).uniform(0, 30, (2, 4000))
    is_tree = (np.hypot(x - 15, y - 15) < 5) & (np.arange(4000) % 3 > 0)
    local = 'LOCAL_CS["site grid",LOCAL_DATUM["peg",0],UNIT["metre",1]]'
    for name, wkt in {"none": None, "own": local}.items():
        cloud = laspy.create(point_format=6)
        cloud.x, cloud.y, cloud.z = x, y, 300 + x / 10 + 12 * is_tree
        cloud.classification = np.where(is_tree, 5, 2)
        if wkt:
            cloud.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
        cloud.write(tmp_path / f"{name}.las")
        result = standwise.points(tmp_path / f"{name}.las", output=tmp_path / name)
        assert np.nanmax(read_map(result.chm)) == pytest.approx(12, abs=0.05)


def test_threads_read_the_right_pixels(tmp_path):
    values = noise(3, 300, 300)
    image = write_raster(tmp_path / "a.tif", values, compress="deflate")
    with (
        ExitStack() as resources,
        rasterio.Env(GDAL_CACHEMAX=100_001),
        ThreadPoolExecutor(8) as pool,
    ):
        scene = open_scene(image, resources)
        labels = [band.label for band in scene.bands]

        def is_right(window):
            expected = values[window.slices_in(scene.grid.window)]
            return np.array_equal(scene.read(window, labels).values, expected)

        assert all(pool.map(is_right, list(scene.grid.window.split(30)) * 5))


@pytest.mark.parametrize("crs", [UTM, "EPSG:3857"])
def test_a_window_that_overhangs_keeps_its_size_and_is_nodata_outside(tmp_path, crs):
    write_raster(tmp_path / "a.tif", noise(20, 20), crs=crs)
    with ExitStack() as resources:
        scene = open_scene(tmp_path / "a.tif", resources)
        values = scene.read(Window(-10, -10, 60, 60), ["b1"]).values[0]
    assert values.shape == (60, 60) and np.nanmin(values) >= 1
    assert np.isnan(values[:10]).all() and np.isnan(values[:, 45:]).all()


def peak_bytes(job):
    job()  # so that imports and compiling are not counted
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_a_striped_image(tmp_path):
    def peak(rows):
        image = write_raster(tmp_path / f"{rows}.tif", noise(64, 2048).repeat(rows // 64, 0))
        options = {"cell": 64, "output": tmp_path / "out.tif", "overwrite": True, "workers": 1}
        return peak_bytes(lambda: standwise.features(image, features="bands", **options))

    assert peak(8192) < 1.5 * peak(2048)


def test_a_source_may_have_more_tiles_than_can_be_open(tmp_path):
    resource = pytest.importorskip("resource")
    template = write_raster(tmp_path / "tile.png", noise(4, 4), crs=None, driver="PNG").read_bytes()
    (tiles := tmp_path / "tiles").mkdir()
    for row, column in np.ndindex(15, 20):
        (tiles / f"{row}-{column}.png").write_bytes(template)
        place = f"1\n0\n0\n-1\n{WEST + 4 * column + 0.5}\n{NORTH - 4 * row - 0.5}\n"
        (tiles / f"{row}-{column}.pgw").write_text(place)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
    try:
        standwise.features(tiles, features="bands", crs=UTM, output=tmp_path / "out.tif")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    np.testing.assert_array_equal(read_map(tmp_path / "out.tif")[0], np.tile(noise(4, 4), (15, 20)))


def test_gdals_cache_is_set_in_bytes(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "standwise.jobs.features.run",
        lambda *_: seen.append(get_gdal_config("GDAL_CACHEMAX")) or 1 / 0,
    )
    with pytest.raises(ZeroDivisionError):
        standwise.features(list=True)
    assert 8 << 20 <= seen[0] <= 2 << 30


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch):
    def double(number):
        return 2 * number

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", _not_writable)
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(double)
    assert kernel(double)(21) == 42


def _not_writable(locator):
    raise PermissionError


def test_a_total_is_design_based_only_if_the_design_is_declared(stripes, tmp_path):
    values, labels, _ = stripes
    image = write_raster(tmp_path / "a.tif", values)
    options = {"target": "agb", "features": "bands", "model": "linear", "output": tmp_path / "o"}
    methods = [
        list(standwise.biomass(image, labels, **options, **more).totals["method"])
        for more in ({}, {"design": "systematic", "overwrite": True})
    ]
    assert methods == [["model-based"], ["model-assisted", "plots only"]]


@pytest.mark.parametrize(
    ("spelling", "other"),
    [("Bell's Wood", "BELL’S WOOD."), ("7", "7.0"), ("A1", "\uff21\uff11"), ("é-1", "e\u0301 – 1")],
)
def test_two_spellings_of_a_group_share_a_fold(stripes, tmp_path, spelling, other):
    x, y = shapely.get_coordinates(shapely.centroid(PLOTS)).T
    sites = [spelling, other, "007", *(f"site {number}" for number in range(33))]
    plots = pd.DataFrame({"x": x, "y": y, "agb": x - WEST, "site": sites})
    options = {"target": "agb", "group": "site", "plot_side": 6, "validation": "grouped"}
    options |= {"features": "bands", "model": "linear", "folds": 36, "no_map": True}
    image = write_raster(tmp_path / "a.tif", stripes[0])
    folds = standwise.biomass(image, plots, output=tmp_path / "o", **options).validation["fold"]
    assert folds[0] == folds[1] and folds.nunique() == 35
