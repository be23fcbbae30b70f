from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from standwise.errors import StandwiseError
from standwise.simulation import Forest, grow_forest, render, scan, survey


@pytest.fixture(scope="module")
def forest() -> Forest:
    return grow_forest(300, seed=1)


def lone_oak(x: float, y: float) -> Forest:
    """One tree, 20 m tall and 8 m wide, that weighs a tonne, on 100 m of open ground."""
    return replace(
        grow_forest(100),
        x=np.array([x]),
        y=np.array([y]),
        species_index=np.array([4]),
        dbh_cm=np.array([39.0]),
        height_m=np.array([20.0]),
        crown_radius_m=np.array([4.0]),
        biomass_kg=np.array([1000.0]),
    )


def test_the_seed_decides_everything() -> None:
    first, again, other = (grow_forest(60, seed=seed) for seed in (3, 3, 4))
    assert np.array_equal(render(first).image, render(again).image)
    assert np.array_equal(scan(first).z, scan(again).z)
    assert np.array_equal(survey(first, 2).x, survey(again, 2).x)
    assert not np.array_equal(render(first).image, render(other).image)


def test_oaks_follow_the_published_equation(forest: Forest) -> None:
    oak = forest.species_index == [species.name for species in forest.species].index(
        "Quercus rubra"
    )
    assert oak.any()
    assert forest.biomass_kg[oak] == pytest.approx(0.13363 * forest.dbh_cm[oak] ** 2.4342, rel=1e-4)


def test_the_landscape_runs_from_clearings_to_thinned_old_forest(forest: Forest) -> None:
    low, high = np.percentile(forest.biomass_map(20), [2, 98])
    assert low < 20 and 280 < high < 480
    stems = np.histogram2d(forest.x, forest.y, bins=15)[0]
    diameters = np.histogram2d(forest.x, forest.y, bins=15, weights=forest.dbh_cm)[0]
    closed = stems > 10
    assert np.corrcoef(stems[closed], diameters[closed] / stems[closed])[0, 1] < -0.5


def test_the_biomass_map_is_north_up_and_allows_for_cut_cells() -> None:
    expected = np.zeros((3, 3))
    expected[0, 2] = 1 / 0.08  # a tonne on 40 m x 20 m
    assert lone_oak(90, 70).biomass_map(40) == pytest.approx(expected)


@pytest.mark.parametrize("pixel_m", [0.25, 0.5, 1.0])
def test_a_crown_is_drawn_over_its_stem_at_its_size(pixel_m: float) -> None:
    view = render(lone_oak(30, 80), pixel_m)
    assert view.image.shape == (4, 100 / pixel_m, 100 / pixel_m)
    dtypes = view.image.dtype, view.canopy_height.dtype, view.top_tree.dtype
    assert dtypes == (np.uint16, np.float32, np.int32)
    crown = (np.argwhere(view.top_tree == 0) + 0.5) * pixel_m
    assert crown.mean(axis=0) == pytest.approx([20, 30], abs=0.2)
    assert len(crown) * pixel_m**2 == pytest.approx(np.pi * 4**2, rel=0.1)
    assert view.canopy_height.max() == pytest.approx(20, abs=0.2)
    assert np.array_equal(view.canopy_height == 0, view.top_tree == -1)


def test_the_shadow_falls_away_from_the_sun() -> None:
    green = render(lone_oak(50, 50)).image[1]
    north_west, *sunlit = (green[r : r + 4, c : c + 4].mean() for r in (84, 112) for c in (84, 112))
    assert north_west < 0.5 * min(sunlit)


def test_wider_crowns_give_a_coarser_texture() -> None:
    def likeness_at_two_metres(crown_scale: float) -> float:
        nir = render(grow_forest(200, crown_scale=crown_scale)).image[3]
        return float(np.corrcoef(nir[:, 4:].ravel(), nir[:, :-4].ravel())[0, 1])

    assert likeness_at_two_metres(2.0) > likeness_at_two_metres(0.7) + 0.05


def test_the_cloud_agrees_with_the_canopy_and_the_terrain(forest: Forest) -> None:
    cloud = scan(forest, 2)
    height = cloud.z - forest.ground(cloud.x, cloud.y)
    canopy = render(forest).canopy_height[
        (2 * (300 - cloud.y)).astype(int), (2 * cloud.x).astype(int)
    ]
    first, ground = cloud.return_number == 1, cloud.classification == 2
    assert first.sum() == 2 * 300**2
    assert np.median(np.abs(height - canopy)[first]) < 0.3
    assert np.all(height < canopy + 0.2)
    assert np.abs(height[ground]).max() < 0.2 and height[~ground].min() > 1
    assert 0.1 < (ground & (canopy > 10)).sum() / (first & (canopy > 10)).sum() < 0.6
    assert np.array_equal(cloud.return_number[ground], cloud.number_of_returns[ground])
    assert np.all(np.diff(cloud.z)[~first[1:]] < 0)


@pytest.mark.parametrize("clusters", [None, 4])
def test_plots_lie_apart_inside_the_forest_and_sum_their_stems(
    forest: Forest, clusters: int | None
) -> None:
    plots = survey(forest, 22, radius_m=8, clusters=clusters)
    centres = np.column_stack([plots.x, plots.y])
    assert len(set(plots.ids)) == 22
    assert pdist(centres).min() >= 16 and centres.min() >= 8 and centres.max() <= 292
    for (x, y), stems, biomass in zip(centres, plots.stems, plots.biomass_mg_ha, strict=True):
        inside = np.hypot(forest.x - x, forest.y - y) <= 8
        assert np.array_equal(stems, np.flatnonzero(inside))
        assert biomass == pytest.approx(forest.biomass_kg[inside].sum() / 1000 / 0.0201062)


def test_clustered_plots_stay_together(forest: Forest) -> None:
    plots = survey(forest, 20, radius_m=5, clusters=4)
    centres = np.column_stack([plots.x, plots.y])
    assert all(pdist(centres[plots.cluster == number]).max() < 50 for number in range(4))


def test_impossible_requests_are_refused(forest: Forest) -> None:
    with pytest.raises(StandwiseError, match="size_m must be a positive"):
        grow_forest(0)
    with pytest.raises(StandwiseError, match="pixel_m must be a positive"):
        render(forest, float("nan"))
    with pytest.raises(StandwiseError, match="no room for 9 circles"):
        survey(forest, 9, radius_m=100)
    with pytest.raises(StandwiseError, match="clusters must be"):
        survey(forest, 3, clusters=4)
