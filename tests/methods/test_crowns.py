import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.measure import label
from skimage.segmentation import watershed

from standwise import simulation
from standwise.errors import StandwiseError
from standwise.methods.crowns import CrownRules, delineate, find_crowns
from standwise.simulation.canopy import canopy_surface


def hills(seed, side=80):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), 2.5)
    return (15 + 4 * noise / noise.std()).astype(np.float32)


def test_most_tall_simulated_trees_are_found_and_none_twice():
    forest = simulation.grow_forest(200, seed=3)
    chm, seen = canopy_surface(forest, 0.5)
    crowns = delineate(chm, 0.5, CrownRules())
    stems = np.arange(len(forest.x))
    apexes = ((forest.size_m - forest.y) / 0.5).astype(int), (forest.x / 0.5).astype(int)
    visible = stems[(seen[apexes] == stems) & (forest.height_m > 20)]
    found = seen[tuple(crowns.tops.T)]
    assert np.isin(visible, found).mean() > 0.65
    assert len(np.unique(found)) > 0.99 * len(found)
    inside = crowns.labels > 0
    assert (found[crowns.labels[inside] - 1] == seen[inside]).mean() > 0.65


def test_basins_agree_with_scikit_image():
    chm = hills(0, 150)
    crowns = delineate(chm, 1, CrownRules(min_height=0, window=6, smooth=0, base=0, max_radius=99))
    markers = np.zeros(chm.shape, int)
    markers[tuple(crowns.tops.T)] = np.arange(len(crowns.tops)) + 1
    assert (crowns.labels == watershed(-chm, markers)).mean() > 0.97


def test_a_crown_stops_at_each_limit():
    distance = np.hypot(*np.mgrid[-20:21, -20:21])
    cone = 20 - distance
    for rules, radius in (
        ({"base": 0.49}, 10.2),
        ({"min_height": 14.5}, 5.5),
        ({"max_radius": 3.5}, 3.5),
    ):
        np.testing.assert_array_equal(find_crowns(cone, 1, smooth=0, **rules), distance <= radius)


def test_a_flat_top_is_one_tree_even_beside_nodata():
    chm = np.zeros((30, 30))
    chm[8:20, 8:20], chm[:, 20:] = 12.3, np.nan
    np.testing.assert_array_equal(find_crowns(chm, 0.5), chm > 0)


@given(seed=st.integers(0, 999), step=st.sampled_from([0.001, 3]), smooth=st.sampled_from([0, 1]))
def test_whole_crowns_of_a_part_are_joined_and_as_in_the_whole(seed, step, smooth):
    chm = (hills(seed) / step).round() * step
    rules = CrownRules(min_height=9, window=5, growth=0.02, smooth=smooth)
    whole, part = delineate(chm, 1, rules), delineate(chm[7:, 9:], 1, rules, is_part=True)
    assert label(whole.labels, connectivity=1).max() == len(whole.tops)
    assert part.is_whole.any()
    for row, column in part.tops[part.is_whole]:
        mine = np.pad(part.labels == part.labels[row, column], ((7, 0), (9, 0)))
        assert np.array_equal(mine, whole.labels == whole.labels[row + 7, column + 9])


def test_bad_options_are_refused():
    with pytest.raises(StandwiseError, match="base must be from 0 to 1"):
        find_crowns(np.ones((3, 3)), 1, base=40)
    with pytest.raises(StandwiseError, match="pixel_m"):
        find_crowns(np.ones((3, 3)), 0)
