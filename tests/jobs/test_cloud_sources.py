"""Point clouds and tree lists on the road to a map."""

import numpy as np
import pytest
import rasterio
import shapely
from making import SHARED, needs_real_data, read_map

import standwise
from standwise import StandwiseError, simulation
from standwise.io.writing import simulated


@pytest.fixture(scope="module")
def cloud(forest):
    points = simulation.scan(forest.grown, 1.5)
    simulated.write_cloud(forest.folder / "cloud.laz", points)
    return points, forest.folder / "cloud.laz"


def test_a_plots_metrics_come_from_its_own_points(forest, cloud, tmp_path):
    points, path = cloud
    table = standwise.features(
        path,
        at=forest.sheet,
        plot_radius=9,
        features="points:metrics=zmax+zmean+zq90",
        output=tmp_path / "t.csv",
    ).table
    heights = np.maximum(points.z - forest.grown.ground(points.x, points.y), 0)
    for plot in range(0, 60, 7):
        inside = heights[
            np.hypot(points.x - forest.plots.x[plot], points.y - forest.plots.y[plot]) < 9
        ]
        expected = [inside.max(), inside.mean(), np.percentile(inside, 90)]
        np.testing.assert_allclose(
            table.loc[plot, ["zmax", "zmean", "zq90"]].astype(float), expected, atol=0.25
        )


@pytest.mark.parametrize("cell", ["pixel", 10])
def test_cloud_features_do_not_depend_on_tiles(cloud, tmp_path, cell):
    for name, tile in (("a.tif", None), ("b.tif", 67)):
        standwise.features(
            cloud[1],
            features=["bands", "points:metrics=sothe"],
            cell=cell,
            tile_size=tile,
            output=tmp_path / name,
        )
    np.testing.assert_array_equal(read_map(tmp_path / "a.tif"), read_map(tmp_path / "b.tif"))
    assert np.isfinite(read_map(tmp_path / "a.tif")).mean() > 0.97


def test_a_cloud_as_a_layer_improves_the_map_and_is_asked_for_again(
    forest, mapped, cloud, tmp_path
):
    layers = {"lidar": cloud[1]}
    result = standwise.biomass(
        forest.image, forest.sheet, layers=layers, output=tmp_path / "a", **forest.options
    )
    assert result.metrics["r2"] > mapped.metrics["r2"] + 0.1
    again = standwise.predict(result.model, forest.image, layers=layers, output=tmp_path / "b")
    np.testing.assert_array_equal(read_map(again.map), read_map(result.map))
    with pytest.raises(StandwiseError, match="needs a point cloud"):
        standwise.predict(
            result.model, forest.image, layers={"lidar": forest.chm}, output=tmp_path / "c"
        )


def test_mengs_chain_from_a_tree_list_by_lidar_to_an_image_map(forest, cloud, tmp_path):
    simulated.write_stems(tmp_path / "trees.csv", forest.plots, forest.grown)
    stems = {
        "stems": tmp_path / "trees.csv",
        "equation": "jenkins2003",
        "plot_radius": forest.plots.radius_m,
    }
    lidar = standwise.biomass(
        cloud[1],
        forest.sheet,
        features="points:metrics=meng",
        model="linear",
        output=tmp_path / "lidar",
        **stems,
    )
    np.testing.assert_allclose(lidar.validation["observed"], forest.plots.biomass_mg_ha, rtol=0.01)
    assert lidar.metrics["units"] == "Mg/ha" and lidar.metrics["r2"] > 0.7

    image = standwise.biomass(
        forest.image,
        lidar.map,
        model="rf:trees=40",
        samples=300,
        block=100,
        output=tmp_path / "image",
    )
    table = image.validation
    cells = table["id"].str.extract(r"r(\d+)c(\d+)").astype(int)
    np.testing.assert_allclose(table["observed"], read_map(lidar.map)[0, cells[0], cells[1]])
    assert table["fold"].groupby([cells[0] // 5, cells[1] // 5]).nunique().max() == 1
    assert (image.metrics["n"], image.metrics["groups"]) == (300, 16)
    assert (
        np.corrcoef(read_map(image.map)[0].ravel(), forest.grown.biomass_map(20).ravel())[0, 1]
        > 0.75
    )


def test_wide_windows_do_not_look_into_held_out_blocks():
    from standwise.jobs.training.field_plots import within_reach

    cells, held_out = shapely.box(np.arange(9), 0, np.arange(9) + 1, 1), np.arange(9) == 4
    assert np.flatnonzero(within_reach(cells, 0.4)(held_out)).tolist() == [4]
    assert np.flatnonzero(within_reach(cells, 1.6)(held_out)).tolist() == [2, 3, 4, 5, 6]


@needs_real_data
def test_a_real_cloud_with_no_crs_takes_its_plots(tmp_path):
    folder = SHARED / "neon-biomass-plots" / "TEAK"
    result = standwise.biomass(
        folder / "laz", folder / "plots.gpkg", target="agb_mg_ha", model="linear", output=tmp_path
    )
    assert result.metrics["n"] == 20
    with rasterio.open(result.map) as dataset:
        assert dataset.crs.to_epsg() == 32611
