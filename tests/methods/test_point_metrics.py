import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from standwise.methods.point_metrics import POINT_METRICS, highest, point_metrics


def by_definition(z, is_first):
    if not len(z):
        return [np.nan] * 27
    z = z.clip(0)
    layers = int(np.ceil(z.max()))
    counts = np.bincount(z[z < layers].astype(int))
    entropy = stats.entropy(counts, base=layers) if z.max() >= 2 and counts.any() else 0
    sothe = [z.max(), z.mean(), *np.percentile(z, [90, 70, 5]), entropy]
    canopy = z[is_first & (z > 2)]
    if not len(canopy):
        return sothe + [0] * 21
    steps = 2 + np.arange(10) * (np.percentile(canopy, 95) - 2) / 10
    shares = [(z[is_first] > step).mean() for step in steps]
    return [*sothe, *np.percentile(canopy, range(10, 101, 10)), canopy.mean(), *shares]


@given(st.integers(0, 1000), st.integers(0, 400), st.sampled_from([1.5, 3, 40]))
def test_metrics_follow_their_definitions(seed, count, top):
    random = np.random.default_rng(seed)
    cells, is_first = random.integers(-1, 7, count), random.random(count) < 0.6
    z = random.uniform(-1, top, count).astype(np.float32)
    expected = [by_definition(z[cells == at], is_first[cells == at]) for at in range(6)]
    np.testing.assert_allclose(point_metrics(cells, z, is_first, 6).T, expected, atol=1e-4)


def test_points_on_edges():
    values = point_metrics(np.zeros(5, int), np.array([0, 1, 2, 3, 4]), np.ones(5, bool), 1)
    named = dict(zip(POINT_METRICS, values[:, 0], strict=True))
    assert (named["zentropy"], named["hm"], named["d10"]) == pytest.approx((1, 3.5, 0.4))


def test_highest_ignores_points_outside():
    rows, columns = np.array([0, 0, 1, -1, 0]), np.array([0, 0, 1, 0, 2])
    found = highest(rows, columns, np.array([3.0, 2, -5, 9, 9]), (2, 2))
    np.testing.assert_array_equal(found, [[3, np.nan], [np.nan, -5]])
