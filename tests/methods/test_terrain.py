import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import Delaunay

from standwise.methods.delaunay import triangulate
from standwise.methods.point_rows import METRE
from standwise.methods.terrain import MARGIN, Terrain


def rows(xy, z=0):
    points = np.zeros((len(xy), 4), np.int32)
    points[:, :2], points[:, 2] = xy, z
    return points


def enclosed(xy):
    return rows([*xy, (-(2**24), -(2**24)), (2**26, -(2**24)), (-(2**24), 2**26)])


def triangles(points, order):
    corners, _ = triangulate(points, order)
    return {frozenset(map(tuple, each.tolist())) for each in points[corners.reshape(-1, 3), :2]}


def test_triangles_are_scipys():
    points = enclosed(np.random.default_rng(0).integers(0, 10**7, (3000, 2)))
    expected = points[Delaunay(points[:, :2]).simplices, :2]
    assert triangles(points, np.arange(3000)) == {
        frozenset(map(tuple, each.tolist())) for each in expected
    }


@given(st.integers(0, 1000), st.sampled_from([1, 10_007, 1_500_001]))
def test_order_changes_nothing_among_repeats_lines_and_circles(seed, spacing):
    random = np.random.default_rng(seed)
    xy = random.integers(0, 9, (70, 2)) * spacing
    found = triangles(enclosed(xy), np.arange(70))
    assert found == triangles(enclosed(xy), random.permutation(70))
    assert len(found) == 2 * len(np.unique(xy, axis=0)) + 1


def test_terrain_is_scipys_linear_interpolation():
    random = np.random.default_rng(1)
    xy = random.integers(-20 * METRE, 120 * METRE, (9000, 2))
    z = random.integers(300 * METRE, 305 * METRE, 9000)
    places = random.integers(0, 100 * METRE, (5000, 2))
    found, in_gap = Terrain(rows(xy, z), 100 * METRE, 100 * METRE).at(rows(places))
    np.testing.assert_allclose(found, LinearNDInterpolator(xy, z)(places), atol=1e-3, rtol=0)
    assert not in_gap.any()


def test_beyond_the_triangles_the_three_nearest_points_decide():
    xy = np.array([(1, 0), (2, 0), (4, 0), (9, 0), (1, 0)]) * METRE
    terrain = Terrain(rows(xy, [70, 140, 280, 999, 90]), 99 * METRE, 99 * METRE)
    found, in_gap = terrain.at(rows(np.array([(3, 0), (1, 0), (70, 0)]) * METRE))
    assert found[:2] == pytest.approx([(140 + 280 + 70 / 2) / 2.5, 70])
    assert np.isnan(found[2]) and in_gap.all()


@pytest.mark.parametrize("seed", range(4))
def test_any_rectangle_gives_the_same_bits_across_wide_gaps(seed):
    random = np.random.default_rng(seed)
    xy = random.integers(0, 400, (60_000, 2)) * METRE // 2  # a lattice, full of ties
    for centre, radius in zip(random.uniform(0, 200, (5, 2)), (8, 15, 23, 27, 60), strict=True):
        xy = xy[np.hypot(*(xy / METRE - centre).T) > radius]
    z = random.integers(0, 50 * METRE, len(xy))
    places, side = np.indices((100, 100)).reshape(2, -1).T * 2 * METRE, 40 * METRE
    whole, in_gap = Terrain(rows(xy, z), 5 * side, 5 * side).at(rows(places))
    assert 0.05 < in_gap.mean() < 0.6
    for corner in np.indices((5, 5)).reshape(2, -1).T * side:
        near = ((xy >= corner - MARGIN) & (xy < corner + side + MARGIN)).all(axis=1)
        inside = ((places >= corner) & (places < corner + side)).all(axis=1)
        terrain = Terrain(rows(xy[near] - corner, z[near])[::-1], side, side)
        np.testing.assert_array_equal(terrain.at(rows(places[inside] - corner))[0], whole[inside])
