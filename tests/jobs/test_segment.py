from contextlib import ExitStack

import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from making import NORTH, SHARED, WEST, at, box, needs_real_data, write_raster, write_shapes
from rasterio.features import rasterize
from scipy.ndimage import gaussian_filter
from skimage.measure import label

from standwise.commands.segment import segment
from standwise.errors import StandwiseError
from standwise.io.grid import Grid
from standwise.io.scenes.scene import open_scene
from standwise.methods.crowns import find_crowns
from standwise.methods.merging import merge_regions
from standwise.pipeline.segments import crowns, is_method, outlines, regions, segment_scene

SIZE = 150, 170


def waves(bands, seed=0):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(bands, *SIZE)), (0, 2, 2))
    return (noise / noise.std()).astype(np.float32)


@pytest.fixture(scope="module")
def image():
    """With ties, a flat lake and a gap."""
    values = (100 + 20 * waves(3)).round()
    values[:, 20:90, 30:120], values[:, 100:120, 60:70] = 50, np.nan
    return values


@pytest.fixture(scope="module")
def chm():
    heights = (9 + 5 * waves(1)[0]).clip(0).round(1)
    heights[30:80, 40:90], heights[100:120, 60:70] = 14, np.nan
    return heights


def segmented(source, folder, **options):
    segment(source, output=folder / "out.gpkg", overwrite=True, **options)
    return gpd.read_file(folder / "out.gpkg")


def burnt(frame):
    return rasterize(zip(frame.geometry, frame["id"], strict=True), SIZE, transform=at())


@given(seed=st.integers(0, 999), kinds=st.integers(2, 4))
def test_outlines_are_valid_and_hold_just_their_pixels(seed, kinds):
    labels = label(
        np.random.default_rng(seed).integers(0, kinds, (20, 25)).clip(0, 2), connectivity=1
    )
    grid = Grid(None, at(), *labels.shape)
    shapes = outlines.trace(labels, grid.window, grid)
    assert shapely.is_valid(shapes).all()
    np.testing.assert_array_equal(shapely.area(shapes), np.bincount(labels.ravel())[1:])
    pairs = [(shape, number) for number, shape in enumerate(shapes, 1)]
    np.testing.assert_array_equal(rasterize(pairs, labels.shape, transform=at()), labels)


def test_regions_are_those_of_the_array_with_their_means(image, tmp_path):
    path = write_raster(tmp_path / "image.tif", image, names=("green", "red", "nir"))
    frame = segmented(path, tmp_path, method="regions:scale=20,bands=red+nir,weights=1+2")
    labels = merge_regions(image[1:], 20, weights=[1, 2])
    np.testing.assert_array_equal(burnt(frame), labels)
    assert list(frame.columns) == ["id", "area_m2", "mean_red", "mean_nir", "geometry"]
    assert frame.crs.to_epsg() == 32617
    np.testing.assert_allclose(frame["area_m2"], frame.area)
    np.testing.assert_allclose(
        frame["mean_nir"], [image[2][labels == id].mean() for id in frame["id"]], rtol=1e-6
    )
    assert sorted(each.name for each in tmp_path.glob("[!.]*")) == ["image.tif", "out.gpkg"]
    assert not list(tmp_path.glob(".unfinished-*"))


@pytest.mark.parametrize("method", ["regions:scale=8", "regions:scale=40,shape=0"])
@pytest.mark.parametrize(("tile_size", "memory"), [(47, 1 << 30), (85, 100_000)])
def test_tiled_regions_equal_untiled(image, tmp_path, monkeypatch, method, tile_size, memory):
    path = write_raster(tmp_path / "image.tif", image)
    whole = segmented(path, tmp_path, method=method, workers=1)
    # Margins that are too small, and with little memory, rounds on groups of tiles.
    for name, value in {"PIXEL_MARGIN": 3, "REGION_MARGIN": 3, "MAX_GRAPH_BYTES": memory}.items():
        monkeypatch.setattr(regions, name, value)
    monkeypatch.setattr(regions, "PIXEL_PASSES", 2)
    monkeypatch.setattr(regions, "REGION_PASSES", 3)
    monkeypatch.setattr(outlines, "BATCH_SIZE", 200)
    tiled = segmented(path, tmp_path, method=method, tile_size=tile_size, workers=2)
    assert tiled.to_wkb().equals(whole.to_wkb())


def test_a_height_model_gives_the_arrays_crowns_in_any_tiles(chm, tmp_path, monkeypatch):
    path = write_raster(tmp_path / "canopy.tif", chm)
    whole, labels = segmented(path, tmp_path), find_crowns(chm, 1)
    np.testing.assert_array_equal(burnt(whole), labels)
    np.testing.assert_array_equal(
        whole["height_m"], [chm[labels == id].max() for id in whole["id"]]
    )
    assert shapely.contains_xy(whole.geometry, whole["top_x"], whole["top_y"]).all()
    monkeypatch.setattr(crowns, "FIRST_MARGIN_M", 1)
    for tile_size in (17, 64):
        assert segmented(path, tmp_path, tile_size=tile_size).to_wkb().equals(whole.to_wkb())


def test_layers_masks_and_resolution(image, chm, tmp_path):
    path = write_raster(tmp_path / "image.tif", image)
    layers = {"chm": write_raster(tmp_path / "canopy.tif", chm[:75])}
    result = segment(path, output=tmp_path / "both.gpkg", layers=layers)
    assert "from b1, b2, b3, chm" in result.summary[0]
    assert "About 50% of the image lacks" in result.notes[0]
    frame = segmented(path, tmp_path, layers=layers, method="crowns")
    np.testing.assert_array_equal(burnt(frame)[:75], find_crowns(chm[:75], 1))
    mask = write_shapes(tmp_path / "mask.gpkg", [box(10, 20, 60)])
    frame = segmented(path, tmp_path, mask=mask, resolution=2, tile_size=16)
    assert frame.union_all().equals(box(10, 20, 60))
    assert frame["area_m2"].sum() == 3600


@pytest.mark.parametrize("method", ["regions", "crowns"])
def test_tiles_far_apart_cost_only_their_own_ground(chm, tmp_path, method):
    for name, shift in (("a", 0), ("b", 90_112)):
        write_raster(tmp_path / f"{name}.tif", chm, at(1, WEST + shift, NORTH - shift))
    with ExitStack() as resources:
        scene = open_scene(str(tmp_path / "*.tif"), resources)
        first, second = segment_scene(scene, method, None, None, tmp_path)
    assert first.columns["area_m2"].sum() == second.columns["area_m2"].sum()
    assert second.columns["id"][0] == len(first.shapes) + 1


@pytest.mark.parametrize(
    ("bands", "factor", "options", "message"),
    [
        (3, 1, {"method": "region"}, "Did you mean regions"),
        (3, 1, {"method": "regions:scale=-1"}, "above 0"),
        (3, 1, {"method": "regions:weights=1+2"}, "a weight for each of b1, b2, b3"),
        (3, 1, {"method": "regions:bands=1+b1"}, "repeats a band"),
        (3, 1, {"method": "crowns"}, "--layer chm=PATH"),
        (1, 50, {"method": "crowns"}, "not elevations"),
        (1, 1, {"method": "crowns:min_height=60"}, "There are no crowns"),
        (1, 1, {"output": "out.shp"}, r"end -o with \.gpkg"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(chm, tmp_path, bands, factor, options, message):
    path = write_raster(tmp_path / "image.tif", np.stack([chm * factor] * bands))
    with pytest.raises(StandwiseError, match=message):
        segment(path, **{"output": tmp_path / "out.gpkg", **options})
    assert list(tmp_path.iterdir()) == [path]


def test_specs_are_told_from_paths():
    assert all(map(is_method, ["crowns", "Regions:scale=20"]))
    assert not any(map(is_method, ["crowns.gpkg", "C:\\crowns", "regions.gpkg:layer", None]))


@needs_real_data
def test_an_unflown_corner_has_no_regions(tmp_path):
    frame = segmented(SHARED / "kootenay-drone" / "kootenayOrtho.tif", tmp_path)
    assert frame["mean_green"].min() > 0
    assert frame.is_valid.all()
