"""Intervals, totals, spatial folds and applicability, against simulated truths."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist, pdist
from scipy.stats import t

from standwise.assessment.applicability import Applicability
from standwise.assessment.intervals import half_width
from standwise.assessment.spatial_folds import spatial_folds
from standwise.assessment.totals import Residuals, sample_mean
from standwise.assessment.units import total_of


def test_conformal_intervals_cover_skewed_errors():
    errors = np.random.default_rng(0).lognormal(size=(2000, 30)) - 1
    covered = [abs(row[0]) <= half_width(row[1:], 0.9) for row in errors]
    assert 0.88 < np.mean(covered) < 0.92
    assert half_width(errors[0, :8], 0.9) == np.inf


def test_a_simple_random_sample_gives_the_textbook_interval():
    values = np.random.default_rng(0).normal(size=12)
    mean, reach = sample_mean(values, np.arange(12), np.zeros(12, int), np.ones(1), 0.9)
    low, high = t.interval(0.9, 11, values.mean(), values.std(ddof=1) / np.sqrt(12))
    assert (mean - reach, mean + reach) == pytest.approx((low, high))


def test_stratified_cluster_samples_cover_the_true_mean():
    random, covered = np.random.default_rng(0), 0
    strata, groups = np.repeat([0, 1], [30, 18]), np.arange(48) // 3
    for _ in range(400):
        values = (
            10 * strata + random.normal(size=16)[groups] * (1 + strata) + random.normal(size=48)
        )
        mean, reach = sample_mean(values, groups, strata, np.array([0.8, 0.2]), 0.9)
        covered += abs(mean - 2) <= reach
    assert 0.86 <= covered / 400 <= 0.95


@pytest.mark.parametrize("smoothness", [0.01, 2])
def test_model_based_intervals_cover_maps_and_stands(smoothness):
    """The map's error is a random field, less its mean at the plots, as fitting leaves it."""
    random, covered = np.random.default_rng(1), []
    places = np.indices((40, 40)).reshape(2, -1).T * 20.0
    stand = np.flatnonzero((places < 160).all(axis=1))
    for _ in range(120):
        field = gaussian_filter(random.normal(size=(40, 40)), smoothness, mode="wrap").ravel()
        field = field / field.std() + random.normal(size=1600)
        plots = random.choice(1600, 60, replace=False)
        field -= field[plots].mean()
        residuals = Residuals.fit(field[plots], places[plots], 60, 0.04)
        covered.append(
            [
                abs(field[cells].mean())
                <= residuals.half_width(
                    0.04 * len(cells), places[random.choice(cells, 200)], places[plots], 0.9
                )
                for cells in (np.arange(1600), stand)
            ]
        )
    whole, stands = np.mean(covered, axis=0)
    assert 0.85 <= whole <= 0.97 and stands >= 0.85


def test_spatial_folds_hold_out_clusters_and_leave_even_samples_alone():
    random = np.random.default_rng(0)
    everywhere, clusters = random.uniform(0, 1000, (1000, 2)), np.arange(80) // 10
    assert spatial_folds(random.uniform(0, 1000, (80, 2)), np.arange(80), everywhere, 5) is None
    centres = np.c_[np.arange(8) % 3, np.arange(8) // 3] * 100 + 100
    folds = spatial_folds(
        centres[clusters] + random.normal(0, 10, (80, 2)), np.arange(80) // 2, everywhere, 5
    )
    assert len(set(zip(clusters, folds, strict=True))) == 8
    assert np.bincount(folds).max() <= 40 and np.bincount(folds).all()


def test_dissimilarity_follows_the_published_definition():
    random = np.random.default_rng(0)
    table, new = random.normal(5, [1, 30, 2], (2, 70, 3)).astype(np.float32)
    folds, importance = np.arange(70) % 5, np.array([2.0, 1, -1])
    measure = Applicability.fit(table, folds, list("abc"), importance)
    old, other = ((rows - table.mean(0)) / table.std(0) * [2, 1, 0] for rows in (table, new))
    unit = pdist(old).mean()
    assert measure.features == ["a", "b"]
    np.testing.assert_allclose(
        measure.dissimilarity(new.T[:2]), cdist(other, old).min(axis=1) / unit, atol=1e-5
    )
    held_out = [cdist(old[[row]], old[folds != folds[row]]).min() / unit for row in range(70)]
    lower, upper = np.percentile(held_out, [25, 75])
    assert measure.threshold == pytest.approx(
        min(2.5 * upper - 1.5 * lower, max(held_out)), rel=1e-4
    )


@pytest.mark.parametrize(
    ("units", "expected"),
    [
        ("Mg/ha", ("Mg", 1, True)),
        ("t ha-1", ("Mg", 1, True)),
        ("kg m⁻²", ("Mg", 10, True)),
        ("m2/ha", ("m2", 1, False)),
        ("MgC/ha", ("MgC", 1, False)),
        ("m", None),
        ("m/s", None),
        (None, None),
    ],
)
def test_only_per_area_units_have_totals_and_only_masses_carbon(units, expected):
    assert total_of(units) == expected
