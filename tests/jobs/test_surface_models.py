"""A surface model given as canopy heights stops the run, and a canopy model does not."""

from contextlib import ExitStack

import numpy as np
import pytest
import rasterio
from making import SHARED, at, needs_real_data, write_raster
from scipy import ndimage

import standwise
from standwise import StandwiseError
from standwise.io.scenes.scene import open_scene
from standwise.pipeline.surface_check import check_canopy_layer, check_height_band


def make_canopy(is_closed, side=200):
    """Return rough crowns from 10 m to 25 m high, with open ground on one side unless closed."""
    heights = np.random.default_rng(0).uniform(10, 25, (side, side)).astype(np.float32)
    return heights if is_closed else heights * (np.arange(side) % 30 < 15)


def check_raster(path):
    with ExitStack() as resources:
        scene = open_scene(path, resources)
        check_height_band(scene, scene.bands[0].label)


@pytest.mark.parametrize(
    ("name", "is_closed", "ground_m", "evidence"),
    [
        ("a.tif", False, 5, "open ground lies at"),
        ("a.tif", False, 900, "open ground lies at"),
        ("a.tif", True, 12, "lowest value is 22"),
        ("site_DSM.tif", True, 1, "named as one"),
    ],
)
def test_segment_rejects_surface_model(tmp_path, name, is_closed, ground_m, evidence):
    terrain = ground_m + 0.02 * np.arange(200, dtype=np.float32)[:, None]
    path = write_raster(tmp_path / name, make_canopy(is_closed) + terrain, at(1))
    with pytest.raises(StandwiseError, match=evidence):
        standwise.segment(path, output=tmp_path / "crowns.gpkg")


@pytest.mark.parametrize(
    "heights",
    [
        make_canopy(False),
        make_canopy(True),
        make_canopy(True, side=20) + 25,
        ndimage.zoom(make_canopy(True, side=30) + 20, 10, order=0),
        ndimage.zoom(make_canopy(True, side=30) + 20, 10, order=1),
    ],
    ids=["open", "closed", "tall plot", "nearest", "bilinear"],
)
def test_check_height_band_accepts_canopy_model(tmp_path, heights):
    check_raster(write_raster(tmp_path / "a.tif", heights, at(1)))


@pytest.mark.parametrize("is_layer", [False, True])
def test_biomass_rejects_surface_model(forest, tmp_path, is_layer):
    with rasterio.open(forest.chm) as dataset:
        path = write_raster(
            tmp_path / "a.tif", dataset.read() + 40, dataset.transform, crs=dataset.crs
        )
    source, layers = (forest.image, {"chm": path}) if is_layer else (path, {})
    with pytest.raises(StandwiseError, match="looks like a surface model"):
        standwise.biomass(
            source, forest.sheet, layers=layers, output=tmp_path / "out", **forest.options
        )


def test_check_height_band_accepts_masked_low_heights(tmp_path):
    heights = make_canopy(True)
    heights = np.where(heights > 12, heights + 12, np.nan)
    check_raster(write_raster(tmp_path / "a.tif", heights, at(1)))


def test_check_height_band_accepts_plantation_beside_gaps(tmp_path):
    heights = make_canopy(True)
    heights[:, :50], heights[90:95, 90:95] = 4, 0
    check_raster(write_raster(tmp_path / "a.tif", heights, at(1)))


def test_check_height_band_names_undeclared_unit(tmp_path):
    with pytest.raises(StandwiseError, match="gdal_edit -units cm"):
        check_raster(write_raster(tmp_path / "a.tif", 100 * make_canopy(True), at(1)))


def test_check_canopy_layer_ignores_chm_inside_word(tmp_path):
    path = write_raster(tmp_path / "catchment_dem.tif", make_canopy(True) + 400, at(1))
    with ExitStack() as resources:
        check_canopy_layer(open_scene(path, resources))


@needs_real_data
def test_check_height_band_accepts_real_canopy_models():
    paths = [*SHARED.glob("*/*chm*.tif", case_sensitive=False), *SHARED.glob("*/chm_stands/*.tif")]
    for path in [*paths, SHARED / "neon-rgb-height" / "MLBS" / "chm" / "MLBS_14.tif"]:
        check_raster(path)
