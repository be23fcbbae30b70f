"""Pictures with no georeference, which have y = -row as in QGIS, and accept inputs with y = row."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from making import read_map, read_scene, write_raster

import standwise
from standwise import StandwiseError

pytestmark = pytest.mark.filterwarnings("ignore:.*geotransform")
ROWS = np.indices((40, 60), np.float32)[0] + 0.5


@pytest.mark.parametrize("sign", [1, -1])
def test_sheet_gives_same_rows_with_either_sign(tmp_path, sign):
    sheet = pd.DataFrame({"x": [10, 50], "y": [8 * sign, 30 * sign]})
    result = standwise.features(
        ROWS, features="bands", at=sheet, plot_side=4, output=tmp_path / "f.csv"
    )
    assert list(result.table["b1"]) == pytest.approx([8, 30])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("is_raster", [False, True])
def test_mask_selects_same_rows_with_either_sign(tmp_path, sign, is_raster):
    mask = gpd.GeoSeries([shapely.box(-5, -3 * sign, 70, 10 * sign)])
    if is_raster:
        mask = write_raster(
            tmp_path / "m.tif", np.ones((2, 12), "u1"), Affine.scale(5, 5 * sign), None
        )
    standwise.features(ROWS, features="bands", mask=mask, output=tmp_path / "f.tif")
    np.testing.assert_array_equal(
        read_map(tmp_path / "f.tif")[0], np.where(ROWS < 10, ROWS, np.nan)
    )


def test_mask_that_fits_both_signs_is_refused(tmp_path):
    mask = gpd.GeoSeries([shapely.box(0, -20, 60, 30)])
    with pytest.raises(StandwiseError, match="both sides of y = 0"):
        standwise.features(ROWS, features="bands", mask=mask, output=tmp_path / "f.tif")


def test_outputs_lie_on_picture_and_reopen_as_pictures(tmp_path):
    standwise.features(ROWS, features="bands", cell="10px", output=tmp_path / "f.tif")
    with rasterio.open(tmp_path / "f.tif") as dataset:
        assert (dataset.bounds, next(dataset.sample([(5, -35)]))) == ((0, -40, 60, 0), [35])
    grid = read_scene(tmp_path / "f.tif")[1].grid
    assert (grid.is_picture, grid.has_scale, grid.pixel_m) == (True, False, 10)
    standwise.segment(ROWS, method="regions", output=tmp_path / "s.gpkg")
    assert list(gpd.read_file(tmp_path / "s.gpkg").total_bounds) == [0, -40, 60, 0]


def test_map_from_first_release_lies_on_picture(tmp_path):
    path = write_raster(tmp_path / "map.tif", ROWS[::10, ::10], Affine.scale(10), None)
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(TIFFTAG_SOFTWARE="standwise 0.1.0")
    np.testing.assert_array_equal(read_scene(path)[0][0], ROWS[::10, ::10])
    image, _ = read_scene(ROWS, layers={"old": path})
    np.testing.assert_array_equal(image[1], ROWS // 10 * 10 + 0.5)
