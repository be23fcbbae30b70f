"""Interval widths and the height curve, against simulated truths."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from standwise.assessment.error_model import ErrorModel
from standwise.assessment.height_curve import HeightCurve, is_zero_without_trees


def draw_predictions(random, count):
    predicted, dissimilarity = random.uniform(0, 400, count), random.lognormal(-0.6, 0.5, count)
    scale = (20 + 0.2 * predicted) * np.sqrt(np.maximum(dissimilarity, 0.5))
    return np.abs(predicted + scale * random.standard_normal(count)), predicted, dissimilarity


def test_intervals_cover_each_third_and_dissimilar_cells():
    random, coverages = np.random.default_rng(0), []
    observed, predicted, dissimilarity = draw_predictions(random, 5000)
    subsets = [predicted // (400 / 3) == third for third in range(3)] + [dissimilarity > 1]
    for _ in range(40):
        model = ErrorModel.fit(*draw_predictions(random, 100))
        half_widths = model.compute_half_widths(predicted, dissimilarity, 0.9)
        coverages.append([(abs(observed - predicted) <= half_widths)[s].mean() for s in subsets])
    assert np.mean(coverages, axis=0) == pytest.approx([0.9] * 4, abs=0.04)


def test_constant_errors_overrule_prior():
    random = np.random.default_rng(0)
    predicted, dissimilarity = random.uniform(100, 900, 2000), random.uniform(0, 2, 2000)
    model = ErrorModel.fit(predicted + random.normal(0, 10, 2000), predicted, dissimilarity)
    half_widths = model.compute_half_widths(np.array([100.0, 900]), np.array([0.5, 2]), 0.9)
    assert half_widths == pytest.approx([16.45, 16.45], rel=0.12)


def test_height_curve_recovers_power_law():
    random = np.random.default_rng(0)
    heights_m = random.uniform(5, 30, 500)
    curve = HeightCurve.fit(heights_m, 1.5 * heights_m**1.6 * random.normal(1, 0.1, 500))
    assert (curve.factor, curve.exponent) == pytest.approx((1.5, 1.6), rel=0.03)


@given(st.integers(0, 99), st.floats(0, 500), st.floats(0, 4))
def test_constrained_estimate_rises_from_zero_below_plots(seed, estimate, dissimilarity):
    random = np.random.default_rng(seed)
    plot_heights_m = random.uniform(15, 30, 30)
    curve = HeightCurve.fit(plot_heights_m, 9 * plot_heights_m * random.uniform(0.6, 1.4, 30))
    heights_m = np.linspace(0, 10, 50)
    constrained = curve.constrain_estimates(
        np.full(50, estimate), heights_m, np.full(50, dissimilarity)
    )
    assert constrained[0] == 0 and (np.diff(constrained) > 0).all()


@pytest.mark.parametrize(
    ("intercept", "slope", "is_tree_mass", "expected"),
    [(0, 9, False, True), (80, 1, False, False), (900, -20, False, False), (80, 0, True, True)],
)
def test_zero_rule_needs_name_or_evidence(intercept, slope, is_tree_mass, expected):
    random = np.random.default_rng(0)
    heights_m = random.uniform(5, 30, 40)
    values = intercept + slope * heights_m + random.normal(0, 5, 40)
    assert is_zero_without_trees(heights_m, values, is_tree_mass) == expected


def test_treeless_plots_with_mass_overrule_name():
    assert not is_zero_without_trees(np.array([0.0, 0, 9, 20]), np.array([5.0, 6, 5, 7]), True)
