"""Several masks, damaged masks, and which labels outside a mask train."""

import os
import shutil
from contextlib import ExitStack

import geopandas as gpd
import numpy as np
import pytest
from making import UTM, box, noise, read_map, run, write_raster, write_shapes

import standwise
from standwise import StandwiseError
from standwise.commands.mapping import BiomassRequest, SpeciesRequest
from standwise.jobs.opening import scene_of
from standwise.jobs.training.crown_problem import CrownProblem
from standwise.jobs.training.crowns import read_crowns
from standwise.jobs.training.field_plots import read_plots
from standwise.jobs.training.plot_problem import PlotProblem

# A row of 16 plots, one in each 10 m of the image. Masks leave out the last four.
PLOTS = gpd.GeoDataFrame(
    {"id": range(16), "agb": np.arange(16.0), "kind": ["oak", "ash"] * 6 + ["soil"] * 4},
    geometry=[box(10 * index + 2, 2, 6) for index in range(16)],
    crs=UTM,
)
IS_WEST = np.broadcast_to(np.arange(160) < 120, (10, 160))


def make_image():
    return noise(3, 10, 160) // 8 + 40


def open_plots(tmp_path, mask, values=None):
    image = write_raster(tmp_path / "image.tif", make_image() if values is None else values)
    request = BiomassRequest(image, PLOTS, target="agb", mask=mask, output=tmp_path)
    with ExitStack() as resources:
        scene = scene_of(image, request, resources)
        plots = read_plots(request, scene, resources)
        return PlotProblem.open(request, scene, plots, resources).plots


def test_masks_intersect(tmp_path):
    image = write_raster(tmp_path / "image.tif", noise(20, 20))
    codes = np.repeat(np.uint8([2, 9]), 200).reshape(20, 20)
    quality = f"{write_raster(tmp_path / 'quality.tif', codes)}:2"
    parcel = write_shapes(tmp_path / "parcel.fgb", [box(0, 0, 5, 20)])
    run(
        "features",
        image,
        "-f",
        "bands",
        "--mask",
        parcel,
        "--mask",
        quality,
        "-o",
        tmp_path / "a.tif",
    )
    masks = codes == 2, gpd.read_file(parcel)
    standwise.features(image, features=["bands"], mask=masks, output=tmp_path / "b.tif")
    expected = (codes == 2) & (np.arange(20) < 5)
    for name in ("a.tif", "b.tif"):
        np.testing.assert_array_equal(np.isfinite(read_map(tmp_path / name)[0]), expected)


def test_disjoint_masks_are_rejected(tmp_path):
    masks = [gpd.GeoSeries([box(left, 0, 10)], crs=UTM) for left in (0, 10)]
    with pytest.raises(StandwiseError, match="do not overlap"):
        open_plots(tmp_path, masks)


@pytest.mark.parametrize("is_zipped", [False, True])
def test_truncated_shapefile_is_rejected(tmp_path, is_zipped):
    (tmp_path / "mask").mkdir()
    mask = write_shapes(tmp_path / "mask/stands.shp", PLOTS.geometry)
    os.truncate(mask, mask.stat().st_size - 10)
    if is_zipped:
        mask = shutil.make_archive(tmp_path / "stands", "zip", tmp_path, "mask")
    with pytest.raises(StandwiseError, match=r"stands\.shp is truncated"):
        open_plots(tmp_path, mask)


@pytest.mark.parametrize("kind", ["classes", "zeros", "hole"])
def test_plots_on_rejected_pixels_do_not_train(tmp_path, kind):
    quality = write_raster(tmp_path / "quality.tif", np.where(IS_WEST, 4, 8).astype(np.uint8))
    cloud_mask = {
        "classes": f"{quality}:4+6",
        "zeros": IS_WEST.copy(),
        "hole": gpd.GeoSeries([box(-5, -5, 200) - box(120, 0, 40)], crs=UTM),
    }[kind]
    plots = open_plots(tmp_path, [gpd.GeoSeries([box(0, 0, 60)], crs=UTM), cloud_mask])
    assert list(plots.values) == list(range(12))
    assert "Left out 4 plots on pixels that --mask rejects" in plots.notes[-2]
    assert "also learns from 6 plots outside" in plots.notes[-1]


@pytest.mark.parametrize(("gap_count", "expected_count"), [(2, 14), (10, 16)])
def test_partly_rejected_plots_train_only_if_common(tmp_path, gap_count, expected_count):
    mask = np.ones((10, 160), bool)
    mask[4, 4 : 10 * gap_count : 10] = False
    assert len(open_plots(tmp_path, mask)) == expected_count


@pytest.mark.parametrize("kind", ["polygon", "nodata", "extent"])
def test_plots_beyond_outline_train_at_any_brightness(tmp_path, kind):
    outline = {
        "polygon": gpd.GeoSeries([box(0, 0, 120)], crs=UTM),
        "nodata": write_raster(tmp_path / "nodata.tif", IS_WEST.astype(np.uint8), nodata=0),
        "extent": write_raster(tmp_path / "extent.tif", np.ones((10, 120), np.uint8)),
    }[kind]
    values = make_image()
    values[..., 140:150], values[..., 150:] = 240, 15
    assert len(open_plots(tmp_path, outline, values)) == 16


def test_raster_mask_that_rejects_most_plots_names_remedy(tmp_path):
    with pytest.raises(StandwiseError, match="declared as nodata"):
        open_plots(tmp_path, ~IS_WEST)


@pytest.mark.parametrize(("background", "expected_count"), [("soil", 15), ("ash", 11)])
def test_masked_crowns_do_not_train_except_background(tmp_path, background, expected_count):
    image = write_raster(tmp_path / "image.tif", make_image())
    mask = IS_WEST & (np.arange(160) >= 10)
    request = SpeciesRequest(
        image, PLOTS, target="kind", mask=mask, background=background, min_labels=3, output=tmp_path
    )
    with ExitStack() as resources:
        scene = scene_of(image, request, resources)
        crowns = read_crowns(request, scene, resources)
        problem = CrownProblem.open(request, scene, crowns, tmp_path, resources)
    assert len(problem.crowns) == expected_count
