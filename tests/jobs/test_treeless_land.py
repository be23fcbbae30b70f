"""Maps and totals of a quantity, against a simulated truth that covers the whole scene."""

from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from making import SHARED, at, needs_real_data, read_map, run

import standwise
from standwise import StandwiseError, simulation
from standwise.io.writing import simulated
from standwise.pipeline.model_file import load_model
from standwise.simulation.surfaces import Cover

SIZE_M, CELL_M = 400, 20


def average_cells(plane):
    side = len(plane) * CELL_M // SIZE_M
    return plane.reshape(-1, side, len(plane) // side, side).mean(axis=(1, 3))


def create_stands(boxes, **columns):
    shapes = gpd.GeoSeries([shapely.box(*bounds) for bounds in boxes], crs=simulated.EPSG)
    return gpd.GeoDataFrame(columns, geometry=shapes.translate(simulated.WEST, simulated.SOUTH))


def map_biomass(scene, output, source=None, labels=None, **options):
    options = {"target": "agb_mg_ha", "units": "Mg/ha", "model": "rf:trees=40", **options}
    labels = scene.sheet if labels is None else labels
    return standwise.biomass(
        source or scene.image, labels, plot_radius=scene.radius_m, output=output, **options
    )


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A third of it is water, fields, roads and roofs, and every plot is in forest."""
    directory = tmp_path_factory.mktemp("treeless")
    forest = simulation.add_land_cover(simulation.grow_forest(SIZE_M, seed=21))
    view, plots = simulation.render(forest), simulation.survey(forest, 60, forest_only=True)
    scene = SimpleNamespace(
        forest=forest,
        view=view,
        radius_m=plots.radius_m,
        image=directory / "image.tif",
        chm=directory / "chm.tif",
        sheet=directory / "plots.csv",
        forest_fraction=average_cells(simulation.map_cover(forest) == Cover.FOREST),
        true_total=forest.biomass_kg.sum() / 1000,
    )
    simulated.write_image(scene.image, view, forest)
    simulated.write_raster(scene.chm, view.canopy_height[None], 0.5, forest, ("chm",))
    simulated.write_plots(scene.sheet, plots)
    scene.result = map_biomass(scene, directory / "optical")
    scene.height_result = map_biomass(scene, directory / "heights", scene.chm, model="svm")
    return scene


def test_treeless_land_is_left_out_of_total(scene):
    estimates, totals = read_map(scene.result.map)[0], scene.result.totals.iloc[0]
    assert np.nan_to_num(estimates[scene.forest_fraction < 0.1]).mean() < 10
    assert np.isnan(estimates[scene.forest_fraction > 0.9]).mean() < 0.03
    assert totals["total"] == pytest.approx(scene.true_total, rel=0.08)
    assert totals["mapped_ha"] + totals["no_estimate_ha"] == pytest.approx(16)
    assert 2 < totals["no_estimate_ha"] < 16 / 3 + 0.5
    assert any("has no estimate" in line for line in scene.result.summary)


def test_pixel_map_leaves_treeless_land_out(scene, tmp_path):
    options = {"cell": "pixel", "resolution": 1, "max_pixels": 30, "folds": 3}
    estimates = read_map(map_biomass(scene, tmp_path, **options).map)[0]
    is_forest = simulation.map_cover(scene.forest, 1) == Cover.FOREST
    assert np.nan_to_num(estimates[~is_forest]).mean() < 20
    assert np.isnan(estimates[is_forest]).mean() < 0.05


def test_cloud_gets_no_estimate(scene, tmp_path):
    forest = simulation.add_cloud(scene.forest, 0.1)
    simulated.write_image(tmp_path / "cloudy.tif", simulation.render(forest), forest)
    result = standwise.predict(scene.result.model, tmp_path / "cloudy.tif", output=tmp_path / "o")
    is_cloud = average_cells(simulation.map_cover(forest) == Cover.CLOUD) > 0.9
    assert is_cloud.sum() > 10 and np.isnan(read_map(result.map)[0][is_cloud]).all()


def test_map_with_moved_windows_is_independent_of_tiles(scene, tmp_path):
    tiled = standwise.predict(scene.result.model, scene.image, tile_size=130, output=tmp_path)
    np.testing.assert_array_equal(read_map(tiled.map), read_map(scene.result.map))


def test_mass_is_zero_where_heights_show_no_trees(scene, tmp_path):
    result = map_biomass(scene, tmp_path, layers={"chm": scene.chm})
    is_treeless = average_cells(scene.view.canopy_height >= 2) == 0
    estimates = read_map(result.map)[0][is_treeless]
    assert np.nanmax(estimates) == 0 and np.isfinite(estimates).mean() > 0.9
    assert result.totals["total"][0] == pytest.approx(scene.true_total, rel=0.08)


def test_mass_falls_with_canopy(scene, tmp_path):
    totals = []
    for factor in (1, 0.6, 0.3, 0.1, 0.02):
        heights = standwise.Image(scene.view.canopy_height * factor, at(0.5), simulated.EPSG)
        result = standwise.predict(
            scene.height_result.model, heights, output=tmp_path, overwrite=True
        )
        totals.append(result.totals["total"][0])
    assert (np.diff(totals) < 0).all() and totals[-1] == 0


def test_quantity_that_persists_without_trees_is_not_zeroed(scene, tmp_path):
    plots = pd.read_csv(scene.sheet).assign(soil_carbon=lambda table: 90 + table["agb_mg_ha"] / 9)
    result = map_biomass(scene, tmp_path, scene.chm, plots, target="soil_carbon")
    assert load_model(result.model).canopy_rule is None and np.nanmin(read_map(result.map)[0]) > 80


def test_stand_totals_are_independent_of_mask(scene, tmp_path):
    corners = np.random.default_rng(0).uniform(0, 30, (9, 2)) + 130 * np.argwhere(np.ones((3, 3)))
    stands = create_stands(np.hstack([corners, corners + 73]), name=list("abcdefghi"))
    stands.geometry = stands.rotate(20)
    unmasked, masked = (
        standwise.predict(
            scene.result.model, scene.image, stands=stands, mask=mask, output=tmp_path / name
        ).totals.set_index("stand")
        for name, mask in (("unmasked", None), ("masked", stands))
    )
    for column in ("total", "no_estimate_ha"):
        np.testing.assert_allclose(masked[column][1:], unmasked[column][1:], rtol=0.01, atol=2e-3)
    expected = unmasked["total"][1:-1].sum()
    assert unmasked["total"]["all stands"] == pytest.approx(expected)
    assert masked["total"]["whole map"] == pytest.approx(expected, rel=0.01)


def test_total_is_independent_of_grid_origin(scene, tmp_path):
    padded = np.pad(scene.view.canopy_height, ((27, 0), (13, 0)), constant_values=np.nan)
    heights = standwise.Image(padded, at(0.5), simulated.EPSG)
    shifted = standwise.predict(scene.height_result.model, heights, output=tmp_path)
    assert shifted.mapped.left_out_ha == 0
    assert shifted.totals["total"][0] == pytest.approx(
        scene.height_result.totals["total"][0], rel=0.02
    )


@pytest.mark.parametrize("cell_m", [2, 5, 27, 40])
def test_total_is_independent_of_cell_size(scene, tmp_path, cell_m):
    # The maximum grows with the area that it is taken over.
    options = {"model": "linear", "features": ["percentiles:at=100"]}
    default, resized = (
        map_biomass(scene, tmp_path / str(cell), scene.chm, cell=cell, **options)
        for cell in (None, cell_m)
    )
    with rasterio.open(resized.map) as dataset:
        assert dataset.res == (cell_m, cell_m)
    assert resized.totals["total"][0] == pytest.approx(default.totals["total"][0], rel=0.03)


def test_stands_merge_by_detected_name_and_sum_once(scene, tmp_path):
    boxes = [(0, 0, 100, 100), (200, 0, 300, 100), (0, 200, 100, 300), (50, 200, 150, 300)]
    columns = {"OBJECTID": [1, 2, 3, 4], "ha": [1.5, 2.5, 3.5, 4.5], "Baumart": ["Fichte"] * 4}
    stands = create_stands(boxes, **columns, Forstort=["Tal", "tal ", "Hang", "Kuppe"])
    stands.to_file(tmp_path / "stands.gpkg")
    arguments = scene.height_result.model, scene.chm, "--stands", tmp_path / "stands.gpkg"
    output = run("predict", *arguments, "-o", tmp_path / "o").output
    totals = pd.read_csv(tmp_path / "o/totals.csv", index_col="stand")
    assert list(totals.index) == ["whole map", "Tal", "Hang", "Kuppe", "all stands"]
    assert list(totals["area_ha"]) == pytest.approx([16, 2, 1, 1, 3.5])
    assert f"Total of all stands: {totals['total']['all stands']:,.0f}" in output


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"owner_name": ["Ann", "Ann", "Bob"], "nr": [11, 12, 13]}, ["11", "12", "13"]),
        ({"forest_type": ["pine", "pine", "oak"]}, ["row 1", "row 2", "row 3"]),
        ({"poly": [1, 2, 3], "Bestand": [7, 7, 9]}, ["7", "9"]),
    ],
)
def test_stands_are_not_merged_by_attribute(scene, tmp_path, columns, expected):
    stands = create_stands([(left, 0, left + 50, 50) for left in (0, 100, 200)], **columns)
    result = standwise.predict(scene.height_result.model, scene.chm, stands=stands, output=tmp_path)
    assert list(result.totals["stand"][1:-1]) == expected


def test_failed_model_gives_only_design_based_total(scene, tmp_path):
    plots = pd.read_csv(scene.sheet).assign(agb_mg_ha=np.random.default_rng(1).normal(200, 40, 60))
    result = map_biomass(scene, tmp_path / "a", labels=plots, features=["bands"])
    assert result.totals[["mean", "total", "co2e_upper"]].isna().all(axis=None)
    assert "Total: none (the model is no better than the mean)." in result.summary
    assert not any("the mean is" in line for line in result.summary)
    designed = map_biomass(scene, tmp_path / "b", labels=plots, features=["bands"], design="random")
    assert list(designed.totals["mean"]) == pytest.approx([200, 200], abs=15)


def test_mask_on_water_alone_stops(scene, tmp_path):
    codes = simulation.map_cover(scene.forest)
    is_water = average_cells(codes == Cover.WATER) == 1
    transform = at(CELL_M, simulated.WEST, simulated.SOUTH + SIZE_M)
    mask = standwise.Image(is_water.astype("u1"), transform, simulated.EPSG)
    with pytest.raises(StandwiseError, match="far from the training plots"):
        standwise.predict(scene.result.model, scene.image, mask=mask, output=tmp_path)


@needs_real_data
def test_point_cloud_tiles_count_their_own_area(tmp_path):
    data = SHARED / "neon-biomass-plots/TEAK"
    options = {"target": "agb_mg_ha", "features": ["bands"], "model": "linear"}
    result = standwise.biomass(data / "laz", data / "plots.gpkg", output=tmp_path, **options)
    assert result.mapped.mapped_ha == pytest.approx(20 * 40 * 40 / 1e4, rel=0.01)


@needs_real_data
def test_low_canopy_at_bartlett_has_low_biomass(tmp_path):
    data = SHARED / "bartlett-landscape"
    options = {"target": "agb_mg_ha", "units": "Mg/ha", "no_map": True, "model": "svm"}
    trained = standwise.biomass(
        data / "chm_stands", data / "plots.gpkg", output=tmp_path, **options
    )
    source = str(data / "*_CHM.tif")
    result = standwise.predict(trained.model, source, output=tmp_path / "map")
    heights = standwise.features(source, features=["bands"], cell=30, output=tmp_path / "h.tif")
    estimates = read_map(result.map)[0][read_map(heights.files[0])[0] < 8]
    assert len(estimates) > 20 and np.mean(estimates < 100) >= 0.95
