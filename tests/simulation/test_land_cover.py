import numpy as np
import pytest
from scipy import ndimage

from standwise.errors import StandwiseError
from standwise.simulation import (
    Cover,
    Forest,
    add_clear_cut,
    add_cloud,
    add_land_cover,
    change_light,
    grow_forest,
    map_cover,
    render,
    scan,
    survey,
)

SIZE_M = 200


@pytest.fixture(scope="module")
def forest() -> Forest:
    return grow_forest(SIZE_M, seed=2)


@pytest.fixture(scope="module")
def landscape(forest: Forest) -> Forest:
    return add_land_cover(forest, 1 / 3)


def get_pixels(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (2 * (SIZE_M - y)).astype(int), (2 * x).astype(int)


def test_add_land_cover_converts_requested_fraction(landscape: Forest) -> None:
    codes = map_cover(landscape)
    assert (codes != Cover.FOREST).mean() == pytest.approx(1 / 3, abs=1e-4)
    assert set(np.unique(codes)) == set(range(Cover.CLEAR_CUT))


def test_add_land_cover_removes_only_stems_on_treeless_land(
    forest: Forest, landscape: Forest
) -> None:
    in_forest = map_cover(landscape)[get_pixels(forest.x, forest.y)] == Cover.FOREST
    assert np.array_equal(landscape.x, forest.x[in_forest])
    total_mg = landscape.biomass_map(20).sum() * 0.04
    assert total_mg == pytest.approx(forest.biomass_kg[in_forest].sum() / 1000)


def test_add_land_cover_depends_on_seed(forest: Forest, landscape: Forest) -> None:
    assert np.array_equal(render(add_land_cover(forest), 1).image, render(landscape, 1).image)
    assert not np.array_equal(map_cover(add_land_cover(forest, seed=9)), map_cover(landscape))


def test_render_gives_covers_plausible_spectra_and_heights(landscape: Forest) -> None:
    view, codes = render(landscape), map_cover(landscape)
    red, nir = view.image[2:].astype(float)
    ndvi, is_open = (nir - red) / (nir + red), view.top_tree < 0
    medians = {cover: np.median(ndvi[is_open & (codes == cover)]) for cover in np.unique(codes)}
    assert medians[Cover.WATER] < 0.1 and medians[Cover.PLOUGHED] < 0.45 < medians[Cover.CROP]
    assert view.canopy_height[codes == Cover.ROOF].min() >= 3
    assert view.canopy_height[is_open & (codes != Cover.ROOF)].max() < 1.5


def test_scan_gives_roofs_one_building_return(landscape: Forest) -> None:
    cloud = scan(landscape, 1)
    on_roof, pixels = cloud.classification == 6, get_pixels(cloud.x, cloud.y)
    assert on_roof.any() and np.all(cloud.number_of_returns[on_roof] == 1)
    assert np.all(map_cover(landscape)[pixels][on_roof] == Cover.ROOF)
    height_m = cloud.z - landscape.ground(cloud.x, cloud.y)
    assert np.abs(height_m - render(landscape).canopy_height[pixels])[on_roof].max() < 0.2


def test_add_clear_cut_leaves_distant_pixels_unchanged(forest: Forest) -> None:
    felled = add_clear_cut(forest, 0.2)
    is_cut = map_cover(felled) == Cover.CLEAR_CUT
    assert is_cut.mean() == pytest.approx(0.2, abs=1e-4)
    is_distant = ndimage.distance_transform_edt(~is_cut) > 70  # beyond crowns and their shadows
    assert is_distant.any()
    assert np.array_equal(render(felled).image[:, is_distant], render(forest).image[:, is_distant])


def test_add_cloud_changes_only_image(forest: Forest) -> None:
    cloudy = add_cloud(forest, 0.15)
    codes, actual, clear = map_cover(cloudy), render(cloudy), render(forest)
    assert (codes == Cover.CLOUD).mean() == pytest.approx(0.15, abs=0.002)
    ratio = actual.image[1] / clear.image[1]
    assert np.median(ratio[codes == Cover.CLOUD]) > 3
    assert np.median(ratio[codes == Cover.CLOUD_SHADOW]) < 0.85
    assert np.array_equal(actual.canopy_height, clear.canopy_height)
    assert not map_cover(cloudy, include_sky=False).any()


def test_survey_keeps_plots_in_visible_forest(landscape: Forest) -> None:
    cloudy = add_cloud(landscape, 0.05)
    plots = survey(cloudy, 12, radius_m=7, forest_only=True)
    rows, columns = np.nonzero(map_cover(cloudy))
    for x, y in zip(plots.x, plots.y, strict=True):
        assert np.hypot((columns + 0.5) / 2 - x, SIZE_M - (rows + 0.5) / 2 - y).min() > 7


def test_change_light_applies_gain_and_haze_by_band() -> None:
    image = np.array([[[10, 200]], [[10, 200]]], np.uint8)
    assert change_light(image, (0.5, 2), (3, 0)).tolist() == [[[8, 103]], [[20, 255]]]
    assert change_light(image, gamma=0.5)[0].tolist() == [[45, 200]]


def test_add_land_cover_rejects_invalid_arguments(forest: Forest) -> None:
    with pytest.raises(StandwiseError, match="treeless_fraction must be above 0"):
        add_land_cover(forest, 1)
    with pytest.raises(StandwiseError, match="covers must hold"):
        add_land_cover(forest, covers=[Cover.CLOUD])
