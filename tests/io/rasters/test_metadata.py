"""What files declare: band names, wavelengths, units, palettes and georeferences."""

import shutil
from contextlib import ExitStack

import geopandas as gpd
import numpy as np
import pytest
import rasterio
from affine import Affine
from making import NORTH, UTM, WEST, at, box, noise, read_map, read_scene, write_raster
from rasterio.control import GroundControlPoint

import standwise
from standwise import StandwiseError
from standwise.io.rasters.bands import Band
from standwise.io.scenes.scene import open_scene
from standwise.pipeline.imagery import Imagery
from standwise.pipeline.matching import _read_as_version_1

pytestmark = pytest.mark.filterwarnings("ignore:.*geotransform")
LOCAL_CRS = 'LOCAL_CS["site grid",UNIT["metre",1]]'
FEET_CRS, FEET_TRANSFORM = "EPSG:2264", at(3, 1_400_000, 870_000)


def compute_features(source, features, tmp_path, **options):
    standwise.features(source, features=features, output=tmp_path / "f.tif", **options)
    return read_map(tmp_path / "f.tif")


@pytest.mark.parametrize("bands", [None, "842,665,865,560"])
def test_described_band_numbers_win_over_positions(tmp_path, bands):
    values = noise(4, 6, 6)
    path = write_raster(tmp_path / "a.tif", values, names=["B08", "B04", "B8A", "B03"])
    actual = compute_features(
        path, ["formula:x=B8-B04", "bands:bands=b3+B8A+1"], tmp_path, bands=bands
    )
    np.testing.assert_array_equal(actual, [values[0] - values[1].astype(int), *values[[3, 2, 0]]])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Band 1", "Band 1", "Band 1"], ["b1", "b2", "b3"]),
        (["band_0", "band_1", "band_2"], ["b1", "b2", "b3"]),
        (["Band 3", "Band 4", ""], ["b3", "b4", "unnamed_3"]),
        (["B3", "B4", "B3"], ["b3_1", "b4", "b3_3"]),
    ],
)
def test_band_number_never_names_another_band(tmp_path, names, expected):
    path = write_raster(tmp_path / "a.tif", noise(3, 4, 4, dtype=np.int16), names=names)
    assert [band.label for band in read_scene(path)[1].bands] == expected


def test_tiles_with_other_band_numbers_are_refused(tmp_path):
    write_raster(tmp_path / "a.tif", noise(2, 4, 4), names=["B4", "B8"])
    write_raster(tmp_path / "b.tif", noise(2, 4, 4), at(1, WEST + 4), names=["B8", "B4"])
    with pytest.raises(StandwiseError, match="different bands"):
        read_scene(tmp_path)


def test_index_whose_wavelengths_share_one_band_is_refused(tmp_path):
    path = write_raster(tmp_path / "a.tif", noise(3, 4, 4))
    with pytest.raises(StandwiseError, match=r"pri needs a band near 565 nm, other than b2 \(546"):
        compute_features(path, "pri", tmp_path, bands="478,546,659")


def write_envi(tmp_path, values, fields):
    values.astype("<i2").tofile(tmp_path / "cube.dat")
    (tmp_path / "cube.hdr").write_text(
        "ENVI\nsamples = 5\nlines = 4\nbands = 3\ndata type = 2\ninterleave = bsq\n"
        f"byte order = 0\n{fields}\n"
    )
    return tmp_path / "cube.hdr"


@pytest.mark.parametrize(
    ("unit", "wavelengths", "expected"),
    [
        ("Index", "1, 2, 3", [None] * 3),
        ("Wavenumber", "20000, 12500, 10000", [500, 800, 1000]),
        ("Millimeters", "0.0005, 0.0008, 0.001", [500, 800, 1000]),
        ("Unknown", "500, 800, 1000", [500, 800, 1000]),
    ],
)
def test_envi_wavelength_units_are_applied(tmp_path, unit, wavelengths, expected):
    fields = f"wavelength units = {unit}\nwavelength = {{{wavelengths}}}"
    _, scene = read_scene(write_envi(tmp_path, noise(3, 4, 5), fields))
    assert [band.wavelength_nm for band in scene.bands] == expected


def test_envi_reflectance_gains_win_over_radiance_gains(tmp_path):
    values = noise(3, 4, 5, dtype=np.int16)
    values[:, 0, 0] = -9999
    fields = (
        "data gain values = {7, 7, 7}\ndata reflectance gain values = {2e-3, 1e-3, 4e-3}\n"
        "data reflectance offset values = {-0.1, 0, 0}\nbbl = {1.0E+0, 1.0E+0,\n 0.0E+0}"
    )
    expected = np.array([values[0] * 2e-3 - 0.1, values[1] * 1e-3])
    expected[:, 0, 0] = np.nan
    np.testing.assert_allclose(
        read_scene(write_envi(tmp_path, values, fields))[0], expected, 1e-4, 1e-7
    )


@pytest.mark.parametrize("name", ["cube.tiff.hdr", "cube.tiff", "."])
def test_envi_header_beside_tiff_is_applied(tmp_path, name):
    values = noise(3, 4, 5, dtype=np.int16)
    values[:, 1, 1] = -7
    write_raster(tmp_path / "cube.tiff", values)
    (tmp_path / "cube.tiff.hdr").write_text(
        "ENVI\nbands   = 3\nfile type = TIFF\nwavelength units = Micrometers\n"
        "wavelength = {\n 0.66, 1.4,\n 0.84}\nbbl = {1, 0, 1}\ndata ignore value = -7\n"
        "reflectance scale factor = 1000\n"
    )
    image, scene = read_scene(tmp_path / name)
    assert [band.wavelength_nm for band in scene.bands] == [660, 840]
    np.testing.assert_allclose(image, np.where(values == -7, np.nan, values / 1e3)[::2], rtol=1e-6)


def make_crowns(height):
    rows, columns = np.indices((30, 30)) % 15 - 7
    return (height * (1 - np.hypot(rows, columns) / 7)).clip(0).astype(np.float32)


@pytest.mark.parametrize(
    ("crs", "unit", "height"),
    [(FEET_CRS, "ft", 25 / 0.3048), (f"{FEET_CRS}+8228", None, 25 / 0.3048), (UTM, "cm", 2500)],
)
def test_segment_converts_declared_height_unit_to_metres(tmp_path, crs, unit, height):
    transform = at() if crs == UTM else FEET_TRANSFORM
    path = write_raster(tmp_path / "a.tif", make_crowns(height), transform, crs)
    if unit:
        with rasterio.open(path, "r+") as dataset:
            dataset.units = [unit]
    standwise.segment(path, output=tmp_path / "s.gpkg")
    assert list(gpd.read_file(tmp_path / "s.gpkg")["height_m"]) == pytest.approx([25] * 4)


@pytest.mark.parametrize(
    ("name", "crs", "unit", "factor"),
    [
        ("ndvi.tif", f"{UTM}+8228", None, 1),
        ("dem.tif", f"{UTM}+8228", None, 0.3048),
        ("dbh.tif", UTM, "cm", 1),
    ],
)
def test_only_heights_are_converted_to_metres(tmp_path, name, crs, unit, factor):
    path = write_raster(tmp_path / name, make_crowns(0.8), crs=crs)
    if unit:
        with rasterio.open(path, "r+") as dataset:
            dataset.units = [unit]
    np.testing.assert_allclose(read_scene(path)[0][0], make_crowns(0.8) * factor, rtol=1e-6)


def test_segment_refuses_probable_feet_without_unit(tmp_path):
    path = write_raster(tmp_path / "chm.tif", make_crowns(80), FEET_TRANSFORM, FEET_CRS)
    with pytest.raises(StandwiseError, match="gdal_edit -units ft"):
        standwise.segment(path, output=tmp_path / "s.gpkg")


def test_palette_image_is_read_as_colours(tmp_path):
    codes, colours = noise(6, 6) % 3, np.array([(9, 80, 7, 255), (200, 150, 90, 255), (0, 0, 0, 0)])
    with rasterio.open(tmp_path / "a.png", "w", "PNG", 6, 6, 1, dtype="uint8") as dataset:
        dataset.write(codes, 1)
        dataset.write_colormap(1, dict(enumerate(map(tuple, colours.tolist()))))
    image, scene = read_scene(tmp_path / "a.png")
    assert [band.label for band in scene.bands] == ["red", "green", "blue"]
    np.testing.assert_array_equal(image, np.where(codes == 2, np.nan, colours.T[:3, codes]))


def write_palette_raster(path, values, colours):
    with rasterio.open(write_raster(path, values, photometric="palette"), "r+") as dataset:
        dataset.write_colormap(1, dict(enumerate(map(tuple, colours.tolist()))))
    return path


@pytest.mark.parametrize(
    ("name", "is_ramp", "bands"),
    [("a.tif", True, None), ("tree_cover.tif", False, None), ("a.tif", False, ["b1"])],
)
def test_quantity_with_palette_keeps_its_values(tmp_path, name, is_ramp, bands):
    values = noise(1, 9, 9) % 100
    colours = 255 - np.outer(np.arange(100), [2, 1, 2]) if is_ramp else noise(100, 3)
    path = write_palette_raster(tmp_path / name, values, colours)
    np.testing.assert_array_equal(read_scene(path, bands=bands)[0], values)


def test_version_1_model_reads_palette_indices(tmp_path):
    values = noise(1, 9, 9) % 100
    trained = Imagery(
        bands=[Band(name="b1")], declared=["b1"], checksums=[], bright_values={"b1": 99},
        resolution_m=1, has_scale=True, reader_version=1,
    )  # fmt: skip
    with ExitStack() as resources:
        path = write_palette_raster(tmp_path / "a.tif", values, noise(100, 3))
        scene = _read_as_version_1(trained, open_scene(path, resources))
        np.testing.assert_array_equal(scene.read(scene.grid.window, ["b1"]).values, values)


@pytest.mark.parametrize("west", [-180.002, 179.998, 300])
def test_longitudes_beyond_180_degrees_are_read(tmp_path, west):
    columns = np.indices((40, 40), np.float32)[1] + 1
    image, _ = read_scene(write_raster(tmp_path / "a.tif", columns, at(1e-4, west, 1), "EPSG:4326"))
    assert np.isfinite(image).sum() == pytest.approx(1600, rel=0.03)
    assert np.nanmean(image) == pytest.approx(20.5, abs=0.5)


@pytest.mark.parametrize("error_m", [0, 8])
def test_control_points_are_used_if_affine(tmp_path, error_m):
    values, corners = noise(2, 20, 30), [(0, 0), (0, 30), (20, 0), (20, 30)]
    points = [GroundControlPoint(row, col, *at(2) @ (col, row)) for row, col in corners]
    points[-1].x += error_m
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 30, 20, 2, UTM, dtype="uint8", gcps=points
    ) as dataset:
        dataset.write(values)
    if error_m:
        with pytest.raises(StandwiseError, match="only by control points"):
            read_scene(tmp_path / "a.tif")
    else:
        image, scene = read_scene(tmp_path / "a.tif")
        np.testing.assert_array_equal(image, values)
        assert scene.grid.transform.almost_equals(at(2))


@pytest.mark.parametrize(("crs", "labels_crs"), [(UTM, "EPSG:3857"), (None, UTM)])
def test_engineering_crs_gives_way_to_option_or_labels(tmp_path, crs, labels_crs):
    path = write_raster(tmp_path / "a.tif", np.indices((30, 30), np.float32)[0] + 1, crs=LOCAL_CRS)
    labels = gpd.GeoDataFrame(geometry=[box(5, 10, 10)], crs=UTM).to_crs(labels_crs)
    result = standwise.features(
        path, features="bands", at=labels, crs=crs, output=tmp_path / "f.csv"
    )
    assert result.table["b1"][0] == pytest.approx(15.5)
    assert not result.notes


def test_file_cut_within_tags_is_refused(tmp_path):
    with rasterio.open(path := write_raster(tmp_path / "a.tif", noise(8, 8)), "r+") as dataset:
        dataset.scales = [2]
        dataset.update_tags(HISTORY="x" * 3000)
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(StandwiseError, match="ends within its tag"):
        read_scene(path)


def test_tile_saved_twice_is_read_once(tmp_path):
    values = noise(3, 8, 16)
    write_raster(tmp_path / "a.tif", values[..., :8])
    write_raster(tmp_path / "a copy.tif", values[..., :8], compress="lzw")
    write_raster(tmp_path / "b.tif", values[..., 8:], Affine(1, 0, WEST + 8, 0, -1, NORTH))
    shutil.copy(tmp_path / "b.tif", tmp_path / "b (1).tif")
    image, scene = read_scene(tmp_path)
    np.testing.assert_array_equal(image, values)
    assert len(scene.sources[0].files) == 2
