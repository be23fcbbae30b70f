"""GDAL reads what we write, and makes the overviews that ours are compared with."""

import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from making import UTM, at, noise, write_raster
from PIL import Image
from pyproj import CRS
from rasterio.enums import Resampling

from standwise import StandwiseError
from standwise.io.grid import Grid, Window
from standwise.io.writing.cog import Cog, write_cog

CLASSES = ("ash", "oak", "élm")


def write(path, values, side=512, crs=UTM):
    grid = Grid(CRS(crs), at(), *values.shape[1:])
    names = [f"band {number}" for number in range(len(values))]
    with write_cog(path, grid, names, "m", CLASSES * (values.dtype == np.uint8)) as add:
        for window in grid.window.split(side):
            add(window, values[window.slices_in(grid.window)])
    return path


def patchy(shape, has_classes):
    random = np.random.default_rng(0)
    values = noise(1, *shape) % 4 if has_classes else random.normal(0, 9, (2, *shape)).astype("f4")
    if not has_classes:
        values[random.random(values.shape) < 0.2] = np.nan
    values[:, 1:300, 1:521] = 0 if has_classes else np.nan
    return values


def read(path, **options):
    with rasterio.open(path, **options) as dataset:
        return dataset.read()


@settings(max_examples=20)
@given(
    st.tuples(*[st.sampled_from([1, 255, 256, 257, 700])] * 2), st.integers(90, 600), st.booleans()
)
def test_the_file_is_the_same_for_any_tiles(tmp_path_factory, shape, side, has_classes):
    folder, values = tmp_path_factory.mktemp("cog"), patchy(shape, has_classes)
    path = write(folder / "a.tif", values, side)
    np.testing.assert_array_equal(read(path), values)
    assert path.read_bytes() == write(folder / "b.tif", values, 1024).read_bytes()


@pytest.mark.parametrize(("bands", "side"), [(64, 256), (65, 128), (300, 64), (1100, 32)])
def test_blocks_shrink_as_bands_are_added(tmp_path, bands, side):
    values = noise(bands, 3, 70).astype("f4")
    with rasterio.open(write(tmp_path / "a.tif", values, 48)) as dataset:
        assert dataset.block_shapes[0] == (side, side)
        np.testing.assert_array_equal(dataset.read(), values)


def test_sites_too_far_apart_for_one_index_are_refused(tmp_path):
    grid = Grid(CRS(UTM), at(0.05), 10**7, 10**7)
    with pytest.raises(StandwiseError, match=r"limit is 250,000,000\. Run each site alone"):
        Cog(tmp_path / "a.tif", grid, ["band"])


def test_overviews_are_gdals_means(tmp_path):
    values = patchy((1024, 768), has_classes=False)
    ours = write(tmp_path / "ours.tif", values, 300)
    for level in (0, 1):
        theirs = write_raster(tmp_path / f"{level}.tif", values, nodata=np.nan)
        with rasterio.open(theirs, "r+") as dataset:
            dataset.build_overviews([2], Resampling.average)
        values = read(theirs, overview_level=0)
        np.testing.assert_allclose(read(ours, overview_level=level), values, atol=1e-5)


def test_class_overviews_take_the_commonest_known_class(tmp_path):
    values = patchy((512, 768), has_classes=True)
    found = read(write(tmp_path / "a.tif", values), overview_level=0)[0]
    votes = np.array([(values == code).reshape(256, 2, 384, 2).sum((1, 3)) for code in (1, 2, 3)])
    np.testing.assert_array_equal(found > 0, votes.any(axis=0))
    np.testing.assert_array_equal(np.choose(found, [0, *votes]), votes.max(axis=0))


@pytest.mark.parametrize("crs", [UTM, "EPSG:2263", "EPSG:32617+5703", "+proj=eqearth +lon_0=11"])
def test_it_is_a_cog_with_its_tags(tmp_path, crs):
    with rasterio.open(write(tmp_path / "a.tif", noise(2, 600, 900, dtype="f4"), crs=crs)) as cog:
        assert cog.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and cog.overviews(1) == [2, 4]
        assert (cog.descriptions, cog.units[0], cog.transform) == (("band 0", "band 1"), "m", at())
        assert CRS(cog.crs.to_wkt()).equals(crs) and np.isnan(cog.nodata)

        def place(item, level):
            return int(cog.get_tag_item(item, "TIFF", 1, level))

        order = [place("IFD_OFFSET", level) for level in (None, 0, 1)]
        order += [place("BLOCK_OFFSET_0_0", level) for level in (1, 0, None)]
        order += [place(f"BLOCK_OFFSET_{block}", None) for block in ("1_0", "3_0", "0_1", "3_2")]
        assert order == sorted(order)


def test_empty_ground_costs_only_its_index(tmp_path):
    """Visiting each of these 40,000 million pixels would take minutes."""
    grid, values = Grid(CRS(UTM), at(), 200_000, 200_000), noise(1, 100, 100, dtype="f4")
    windows = [Window(top, left, 100, 100) for top, left in ((0, 0), (70_001, 199_900))]
    with write_cog(tmp_path / "a.tif", grid, ["height"]) as add:
        for window in windows:
            add(window, values)
    assert (tmp_path / "a.tif").stat().st_size < 11e6
    with rasterio.open(tmp_path / "a.tif") as dataset:
        for window in windows:
            np.testing.assert_array_equal(dataset.read(window=window.ranges), values)
        assert np.isnan(dataset.read(window=Window(9000, 9000, 600, 600).ranges)).all()
    smallest = read(tmp_path / "a.tif", overview_level=9)
    assert np.argwhere(np.isfinite(smallest[0])).tolist() == [[0, 0], [68, 195]]


def test_class_map_opens_in_pillow(tmp_path):
    codes, grid = noise(1, 300, 280) % 3 + 1, Grid(None, at(), 300, 280)
    with write_cog(tmp_path / "map.tif", grid, ["class"], classes=["a", "b", "c"]) as write:
        write(grid.window, codes)
    with Image.open(tmp_path / "map.tif") as image:
        assert image.info["compression"] == "tiff_adobe_deflate"
        np.testing.assert_array_equal(image, codes[0])
