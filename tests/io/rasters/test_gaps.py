"""Which pixels are data."""

import numpy as np
import pytest
import rasterio
from making import at, noise, read_scene, write_raster


@pytest.mark.parametrize(("count", "dtype"), [(4, np.uint8), (6, np.uint16), (6, np.float32)])
def test_alpha_is_a_mask_and_never_a_band(tmp_path, count, dtype):
    values = noise(count, 60, 60, dtype=dtype)
    values[-1], values[-1, :, :20], values[-1, :, 20] = 255, 0, 128
    image, scene = read_scene(write_raster(tmp_path / "a.tif", values))
    assert np.isnan(image[:, :, :20]).all()
    np.testing.assert_array_equal(image[:, :, 20:], values[:-1, :, 20:])
    assert "mask" in scene.notes()[0]


def test_near_infrared_flagged_as_alpha_is_data(tmp_path):
    values = noise(4, 60, 60)
    values[3, 5, 5] = 0
    with rasterio.open(write_raster(tmp_path / "a.tif", values)) as dataset:
        assert dataset.colorinterp[3].name == "alpha"
    image, scene = read_scene(tmp_path / "a.tif")
    np.testing.assert_array_equal(image, values)
    assert [band.label for band in scene.bands] == ["red", "green", "blue", "b4"]


@pytest.mark.parametrize(("size", "fill"), [(200, 0), (200, 255), (2100, 0)])
def test_a_collar_is_masked_and_a_shadow_is_not(tmp_path, size, fill):
    values = noise(3, size, size)
    collar = np.add.outer(np.arange(size), np.arange(size)) < size // 2
    values[:, collar] = values[:, 150:170, -40:-20] = values[:, -12:, 100:112] = fill
    image, scene = read_scene(write_raster(tmp_path / "a.tif", values, at(0.5)))
    np.testing.assert_array_equal(np.isnan(image[0]), collar)
    assert "unflown" in scene.notes()[0]


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_open_ground_in_a_height_model_is_not_a_collar(tmp_path, dtype):
    heights = noise(200, 200, dtype=dtype)
    heights[:, :50] = heights[::4, ::4] = 0
    assert np.isfinite(read_scene(write_raster(tmp_path / "chm.tif", heights))[0]).all()


def test_a_colour_pixel_is_nodata_only_in_all_its_bands(tmp_path):
    values = noise(3, 9, 9)
    values[0, 0, 0] = values[:, 1, 1] = 255
    image, scene = read_scene(write_raster(tmp_path / "a.tif", values, nodata=255))
    assert np.argwhere(np.isnan(image).any(axis=0)).tolist() == [[1, 1]]
    assert scene.read(scene.grid.window, ["red"]).values[0, 0, 0] == 255


def test_nan_infinity_and_sentinels_are_nodata_band_by_band(tmp_path):
    values = noise(2, 5, 5, dtype=np.float32)
    values[0, 0, :4] = np.nan, np.inf, -9999, -3.4e38
    image, _ = read_scene(write_raster(tmp_path / "a.tif", values))
    assert np.argwhere(np.isnan(image)).tolist() == [[0, 0, column] for column in range(4)]


def test_an_internal_mask_and_a_scale_are_applied(tmp_path):
    values = noise(2, 8, 8, dtype=np.int16)
    with rasterio.open(write_raster(tmp_path / "a.tif", values), "r+") as dataset:
        dataset.write_mask(~np.eye(8, dtype=bool))
        dataset.scales, dataset.offsets = (0.5, 2), (0, 10)
    expected = np.where(np.eye(8), np.nan, [values[0] / 2, values[1] * 2 + 10])
    np.testing.assert_array_equal(read_scene(tmp_path / "a.tif")[0], expected)


def test_an_envi_header_gives_scale_wavelengths_and_bad_bands(tmp_path):
    values = noise(3, 4, 5, dtype="<i2")
    values.tofile(tmp_path / "cube.bsq")
    (tmp_path / "cube.hdr").write_text(
        "ENVI\nsamples = 5\nlines = 4\nbands = 3\ndata type = 2\ninterleave = bsq\nbyte order = 0\n"
        "reflectance scale factor = 100\nwavelength units = Micrometers\n"
        "wavelength = {0.84, 1.4, 0.66}\nbbl = {1, 0, 1}\n"
    )
    image, scene = read_scene(tmp_path / "cube.hdr")
    np.testing.assert_allclose(image, values[[0, 2]] / 100, rtol=1e-6)
    assert [band.wavelength_nm for band in scene.bands] == [840, 660]
