"""Undeclared and ambiguous nodata: collars, their JPEG fringes, and missing-value codes."""

from contextlib import ExitStack

import numpy as np
import pytest
import rasterio
from making import WEST, at, noise, read_map, read_scene, write_raster
from scipy import ndimage

import standwise
from standwise.io.labels.references import open_reference, reference_cells

ROWS, COLUMNS = np.indices((160, 200))
COLLAR = (COLUMNS < 70 - ROWS // 3) | (ROWS > 150)


def make_photograph(dtype=np.uint8):
    """Return smooth values from about 60 to 200."""
    smooth = ndimage.gaussian_filter(noise(3, *COLLAR.shape, dtype=float), (0, 2, 2))
    return (130 + 1.5 * (smooth - 128)).astype(dtype)


def assert_tiles_agree(image, scene):
    labels = [band.label for band in scene.bands]
    for window in scene.grid.window.split(57):
        expected = image[-1:][window.slices_in(scene.grid.window)]
        np.testing.assert_array_equal(scene.read(window, labels[-1:]).values, expected)


@pytest.mark.parametrize(
    ("name", "dtype", "low", "high", "profile"),
    [
        ("stand.tif", np.int16, 12, 35, {}),  # metres
        ("stand.tif", np.uint16, 1200, 3500, {"nodata": 65535}),  # centimetres
        ("ndsm.tif", np.uint16, 1200, 3500, {}),
        ("stand.tif", np.uint8, 100, 250, {"names": ["Canopy height"]}),  # decimetres
    ],
)
def test_zero_height_beside_closed_stand_is_data(tmp_path, name, dtype, low, high, profile):
    heights = np.where(COLLAR, 0, np.random.default_rng(0).integers(low, high, COLLAR.shape))
    image, _ = read_scene(write_raster(tmp_path / name, heights.astype(dtype), **profile))
    np.testing.assert_array_equal(image[0], heights)


def test_zeros_around_separate_crowns_are_data(tmp_path):
    heights = np.where((ROWS % 40 > 20) & (COLUMNS % 40 > 20), 1500 + ROWS, 0).astype(np.uint16)
    np.testing.assert_array_equal(
        read_scene(write_raster(tmp_path / "a.tif", heights))[0][0], heights
    )


def test_treeless_tile_among_height_tiles_is_data(tmp_path):
    heights = noise(70, 140) % 30 + 1
    heights[:, :70] = 0
    for left in (0, 70):
        write_raster(tmp_path / f"{left}.tif", heights[:, left : left + 70], at(1, WEST + left))
    np.testing.assert_array_equal(read_scene(tmp_path)[0][0], heights)


def test_zeros_in_stack_of_canopy_metrics_are_data(tmp_path):
    values = np.where(COLLAR, 0, noise(2, *COLLAR.shape)).astype(np.float32)
    path = write_raster(tmp_path / "a.tif", values, names=["height_p95", "cover"])
    np.testing.assert_array_equal(read_scene(path)[0], values)


def test_panchromatic_collar_is_nodata(tmp_path):
    values = np.where(COLLAR, 0, 4 * make_photograph(np.uint16)[0])
    image, _ = read_scene(write_raster(tmp_path / "a.tif", values))
    np.testing.assert_array_equal(np.isnan(image[0]), COLLAR)


@pytest.mark.parametrize(("fill", "nodata"), [(0, None), (255, 255)])
def test_jpeg_fringe_is_nodata_and_shadow_is_data(tmp_path, fill, nodata):
    values = make_photograph()
    values[:, 60:80, 140:160] = 3
    values[:, COLLAR] = fill
    path = write_raster(tmp_path / "a.tif", values, nodata=nodata, compress="jpeg", jpeg_quality=85)
    image, scene = read_scene(path)
    assert np.isfinite(image[:, ~COLLAR]).all()
    assert np.isfinite(image[0, COLLAR]).sum() < 10
    assert_tiles_agree(image, scene)


def test_dark_water_beside_lossless_collar_is_data(tmp_path):
    values = make_photograph()
    values[:, :, :60], values[:, :, :30] = 3, 0
    image, _ = read_scene(write_raster(tmp_path / "a.tif", values))
    np.testing.assert_array_equal(np.isnan(image[0]), COLUMNS < 30)


@pytest.mark.parametrize("nodata", [-9999, np.nan])
def test_negative_constant_is_data_if_file_declares_nodata(tmp_path, nodata):
    values = np.where(COLLAR, np.float32(-0.4), make_photograph(np.float32)[:1])
    image, _ = read_scene(write_raster(tmp_path / "a.tif", values, nodata=nodata))
    np.testing.assert_array_equal(image, values)


def test_overexposed_ground_is_not_white_collar(tmp_path):
    values = (make_photograph(int) // 8 + 225 + COLUMNS // 8).clip(max=255).astype(np.uint8)
    assert (values[:, :, -1] == 255).all(axis=0).mean() > 0.9
    np.testing.assert_array_equal(read_scene(write_raster(tmp_path / "a.tif", values))[0], values)


@pytest.mark.parametrize(
    ("fill", "dtype", "band_count"),
    [([-50, -51, -49], np.int16, 3), ([20000] * 3, np.uint16, 3), ([-1], np.float32, 1)],
)
def test_constant_collar_outside_range_of_data_is_nodata(tmp_path, fill, dtype, band_count):
    values = make_photograph(dtype)[:band_count]
    values[:, COLLAR] = np.array(fill)[:, None]
    image, scene = read_scene(write_raster(tmp_path / "a.tif", values))
    np.testing.assert_array_equal(image, np.where(COLLAR, np.nan, values))
    assert_tiles_agree(image, scene)


@pytest.mark.parametrize("level", [-20, 140])
def test_constant_region_within_range_of_data_is_data(tmp_path, level):
    values = np.where(COLLAR, level, 8 * (make_photograph(np.float32) - 130))
    np.testing.assert_array_equal(read_scene(write_raster(tmp_path / "a.tif", values))[0], values)


@pytest.mark.parametrize(
    ("code", "dtype"), [(-999, np.int16), (-99, np.float64), (9999, np.float32), (65535, np.uint16)]
)
def test_isolated_code_is_nodata(tmp_path, code, dtype):
    values = noise(*COLLAR.shape, dtype=dtype)
    values[100:140, 110:150] = values[5, 5] = code
    image, scene = read_scene(write_raster(tmp_path / "a.tif", values))
    np.testing.assert_array_equal(image[0], np.where(values == code, np.nan, values))
    assert f"{code} in a.tif is taken as nodata" in scene.notes()[0]
    assert_tiles_agree(image, scene)


@pytest.mark.parametrize(
    ("code", "low", "high", "dtype"),
    [(9999, 2600, 2800, np.float32), (32767, 7800, 9000, np.int16), (255, 0, 101, np.uint8)],
)
def test_code_above_range_of_high_values_is_nodata(tmp_path, code, low, high, dtype):
    values = np.random.default_rng(0).integers(low, high, COLLAR.shape).astype(dtype)
    values[13:17, 13:17] = code
    image, _ = read_scene(write_raster(tmp_path / "a.tif", values))
    np.testing.assert_array_equal(np.isnan(image[0]), values == code)


def test_255_in_binary_layer_is_data(tmp_path):
    values = COLLAR * np.uint8(255)
    source = write_raster(tmp_path / "a.tif", make_photograph())
    image, _ = read_scene(source, layers={"water": write_raster(tmp_path / "b.tif", values)})
    np.testing.assert_array_equal(image[-1], values)


def test_code_among_similar_values_is_data(tmp_path):
    scaled_ndvi = np.linspace(-3000, 10000, COLLAR.size).reshape(COLLAR.shape).astype(np.int16)
    assert np.isin([-999, -99, 9999], scaled_ndvi).all()
    image, _ = read_scene(write_raster(tmp_path / "a.tif", scaled_ndvi))
    np.testing.assert_array_equal(image[0], scaled_ndvi)


def test_mask_of_65535_selects_its_pixels(tmp_path):
    mask = write_raster(tmp_path / "mask.tif", COLLAR * np.uint16(65535))
    source = write_raster(tmp_path / "a.tif", make_photograph())
    standwise.features(source, features="bands", mask=mask, output=tmp_path / "f.tif")
    np.testing.assert_array_equal(np.isfinite(read_map(tmp_path / "f.tif")[0]), COLLAR)


def test_reference_raster_gives_no_label_for_undeclared_code(tmp_path):
    values = make_photograph()
    biomass = values[0].reshape(16, 10, 20, 10).mean(axis=(1, 3), dtype=np.float32)
    biomass[3:9, 4:12] = -999
    _, scene = read_scene(write_raster(tmp_path / "a.tif", values))
    with ExitStack() as resources:
        reference = open_reference(
            write_raster(tmp_path / "b.tif", biomass, at(10)), scene, resources
        )
        labels = reference_cells(reference, None, scene, 10, 1000, None, 0)
    assert labels.table.numbers("b") == pytest.approx(biomass[biomass > 0])


@pytest.mark.parametrize("nodata", [0, 65535])
def test_declared_nodata_in_strip_of_one_band_is_nodata(tmp_path, nodata):
    values = 100 * make_photograph(np.uint16)
    values[2, 120:140] = nodata
    image, scene = read_scene(write_raster(tmp_path / "a.tif", values, nodata=nodata))
    np.testing.assert_array_equal(image, np.where(values == nodata, np.nan, values))
    assert_tiles_agree(image, scene)


@pytest.mark.parametrize("nodata", [0, 65535])
def test_band_that_clips_at_declared_nodata_is_data(tmp_path, nodata):
    values = 100 * make_photograph(np.uint16)
    values[2] = (np.random.default_rng(0).normal(32768, 20000, COLLAR.shape)).clip(0, 65535)
    image, _ = read_scene(write_raster(tmp_path / "a.tif", values, nodata=nodata))
    np.testing.assert_array_equal(image, values)


def test_nodata_values_tag_masks_its_colour(tmp_path):
    values = noise(3, 9, 9)
    values[:, 2, 3], values[0, 4, 4] = (255, 0, 255), 255
    with rasterio.open(write_raster(tmp_path / "a.tif", values), "r+") as dataset:
        dataset.update_tags(NODATA_VALUES="255 0 255")
    image, _ = read_scene(tmp_path / "a.tif")
    assert np.argwhere(np.isnan(image).any(axis=0)).tolist() == [[2, 3]]


def test_band_without_data_is_left_out_with_note(tmp_path):
    values = noise(3, 9, 9, dtype=np.float32)
    values[1] = np.nan
    source = write_raster(tmp_path / "a.tif", values)
    result = standwise.features(source, features="bands", output=tmp_path / "f.tif")
    assert result.names == ["b1", "b3"]
    assert "No data was found in band b2 of a.tif" in result.notes[0]
