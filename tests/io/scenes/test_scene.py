"""Where pixels land, and what bands are called."""

import numpy as np
import pytest
from affine import Affine
from making import NORTH, SHARED, UTM, WEST, at, needs_real_data, noise, read_scene, write_raster
from pyproj import Geod, Transformer

from standwise import Image, StandwiseError
from standwise.io.rasters.bands import find_band


@pytest.mark.parametrize("resolution", [None, 3, 2.5])
def test_adjoining_tiles_read_as_one_image(tmp_path, resolution):
    values = noise(3, 50, 70)
    (tmp_path / "tiles").mkdir()
    for name, top, left in (("d", 0, 0), ("c", 0, 35), ("b", 25, 0), ("a", 25, 35)):
        part = values[:, top : top + 25, left : left + 35]
        write_raster(tmp_path / "tiles" / f"{name}.tif", part, at(1, WEST + left, NORTH - top))
    whole, scene = read_scene(write_raster(tmp_path / "whole.tif", values), resolution)
    for source in (tmp_path / "tiles", str(tmp_path / "tiles" / "*.tif")):
        tiled, tiled_scene = read_scene(source, resolution)
        np.testing.assert_allclose(tiled, whole, rtol=1e-6)
        assert tiled_scene.grid == scene.grid


def test_coarser_pixels_are_means_of_the_valid_finer_ones(tmp_path):
    values = noise(8, 8, dtype=np.float32)
    values[0, 0] = values[2:4, 2] = values[2, 3] = np.nan
    image, _ = read_scene(write_raster(tmp_path / "a.tif", values), resolution=2)
    expected = np.nanmean(values.reshape(4, 2, 4, 2), axis=(1, 3))
    expected[1, 1] = np.nan
    np.testing.assert_allclose(image[0], expected, rtol=1e-6)


PLACEMENTS = {
    "degrees": ("EPSG:4326", Affine(1.2e-5, 0, -81.0, 0, -0.8e-5, 36.14)),
    "feet": ("EPSG:2264", at(3, 1_400_000, 870_000)),
    "mercator": ("EPSG:3857", at(1.3, -9_016_000, 4_320_000)),
    "rotated": (UTM, at() @ Affine.rotation(25)),
    "south up": (UTM, Affine(1, 0, WEST, 0, 1, NORTH)),
    "oblong": (UTM, Affine(0.8, 0, WEST, 0, -1.3, NORTH)),
}


@pytest.fixture(params=PLACEMENTS.values(), ids=PLACEMENTS)
def placed(request, tmp_path):
    """A raster whose two bands hold each pixel's own column and row."""
    crs, transform = request.param
    indices = np.indices((120, 150), np.float32)[::-1] + np.float32(0.5)
    return write_raster(tmp_path / "a.tif", indices, transform, crs), crs, transform


def test_pixels_land_on_their_ground_and_hectares_are_true(placed):
    path, crs, transform = placed
    image, scene = read_scene(path)
    rows, columns = np.nonzero(np.isfinite(image[0]))
    x, y = scene.grid.transform @ (columns + 0.5, rows + 0.5)
    expected = ~transform @ Transformer.from_crs(scene.grid.crs, crs, always_xy=True).transform(
        x, y
    )
    assert np.abs(image[:, rows, columns] - expected).max() < 0.51

    corners = transform @ (np.array([0, 150, 150, 0]), np.array([0, 0, 120, 120]))
    degrees = Transformer.from_crs(crs, 4326, always_xy=True).transform(*corners)
    true_ha = abs(Geod(ellps="WGS84").polygon_area_perimeter(*degrees)[0]) / 1e4
    assert len(rows) * scene.grid.pixel_ha == pytest.approx(true_ha, rel=0.012)


@pytest.mark.parametrize("resolution", [None, 2.7, 0.6])
def test_a_pixel_does_not_depend_on_the_window_read(placed, resolution):
    whole, scene = read_scene(placed[0], resolution)
    for window in scene.grid.window.split(23):
        part = scene.read(window, ["b1", "b2"]).values
        np.testing.assert_array_equal(part, whole[window.slices_in(scene.grid.window)])


def test_a_layer_on_another_grid_is_aligned(tmp_path):
    heights = noise(5, 5, dtype=np.float32)
    layers = {"CHM": write_raster(tmp_path / "chm.tif", heights, at(2, WEST + 4, NORTH - 6))}
    image, scene = read_scene(write_raster(tmp_path / "a.tif", noise(3, 20, 20)), layers=layers)
    assert scene.bands[-1].label == "chm"
    expected = np.full((20, 20), np.nan)
    expected[6:16, 4:14] = heights.repeat(2, 0).repeat(2, 1)
    np.testing.assert_array_equal(image[3], expected)


def test_arrays_are_sources():
    values = noise(2, 6, 7, dtype=np.float32)
    image, scene = read_scene(Image(values, at(0.5), UTM), bands=["red", "NIR"])
    np.testing.assert_array_equal(image, values)
    assert (scene.grid.pixel_m, [band.label for band in scene.bands]) == (0.5, ["red", "nir"])
    assert read_scene(values[0])[1].grid.is_picture


def test_roles_come_from_names_or_wavelengths_and_are_never_guessed(tmp_path):
    path = write_raster(tmp_path / "a.tif", noise(4, 4, 4, dtype=np.uint16))
    assert find_band(read_scene(path)[1].bands, "nir") is None
    (tmp_path / "w.csv").write_text("Band;Wavelength\n2;0,665\n1;0,842\n3;0,56\n4;0,49\n")
    for bands in ("NIR, Red, G, B", "842,665,560,490", tmp_path / "w.csv"):
        found = read_scene(path, bands=bands)[1].bands
        assert [found.index(find_band(found, role)) for role in ("red", "nir")] == [1, 0]
    names = ("Red Edge", "Near-Infrared", "Band 3", "Red (660 nm)")
    named = read_scene(write_raster(path, noise(4, 4, 4), names=names, photometric="MINISBLACK"))[1]
    assert [band.label for band in named.bands] == ["rededge", "nir", "b3", "red"]


def test_files_that_are_not_tiles_of_one_image_are_refused(tmp_path):
    write_raster(tmp_path / "a.tif", noise(3, 9, 9))
    write_raster(tmp_path / "b.tif", noise(3, 9, 9, seed=1))
    with pytest.raises(StandwiseError, match=r"a\.tif and b\.tif cover the same ground"):
        read_scene(tmp_path)
    write_raster(tmp_path / "b.tif", noise(3, 9, 9, dtype="f4") / 255, at(1, WEST + 9))
    with pytest.raises(StandwiseError, match="different scales"):
        read_scene(tmp_path)
    write_raster(tmp_path / "b.tif", noise(9, 9), at(1, WEST + 9))
    with pytest.raises(StandwiseError, match="different bands"):
        read_scene(tmp_path)


@needs_real_data
@pytest.mark.parametrize(
    ("name", "masked"),
    [
        ("kootenay-drone/kootenayOrtho.tif", True),
        ("tahoe-cir-lidar/tahoe_highrez.tif", False),
        ("worldview2-rotterdam/ms2.tif", True),
        ("worldview2-rotterdam/pan3.tif", True),
        ("worldview2-rotterdam/ms1.tif", False),
    ],
)
def test_real_collars_and_real_shadows(name, masked):
    assert any("unflown" in note for note in read_scene(SHARED / name)[1].notes()) == masked
