import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.inter_rater import cohens_kappa

from standwise.assessment.areas import estimate_areas
from standwise.assessment.class_scores import score_confusion
from standwise.assessment.sampling import allocate, lowest, random_ranks
from standwise.assessment.tallies import paired_p


def test_congalton_and_green():
    matrix = np.array([[65, 4, 22, 24], [6, 81, 5, 8], [0, 11, 85, 19], [4, 7, 3, 90]])
    scores = score_confusion(matrix)
    assert (scores.overall_accuracy, scores.kappa) == pytest.approx((0.739631, 0.653516), abs=1e-6)
    assert scores.kappa_variance == pytest.approx(0.00076995, abs=1e-8)


@given(st.integers(0, 1000), st.integers(2, 6))
def test_kappa_agrees_with_statsmodels(seed, classes):
    matrix = np.random.default_rng(seed).integers(1, 60, (classes, classes))
    ours, theirs = score_confusion(matrix), cohens_kappa(matrix)
    assert (ours.kappa, ours.kappa_variance) == pytest.approx((theirs.kappa, theirs.var_kappa))


def test_paired_test():
    leads = np.array([1] * 14 + [-1] * 5 + [0] * 9)
    assert paired_p(leads) == pytest.approx(mcnemar([[9, 14], [5, 0]], exact=True).pvalue)
    assert paired_p(np.array([1, 2, 3, 4, 5])) == pytest.approx(2 / 32, abs=0.01)


def test_olofssons_example():
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    mapped, observed = np.divmod(np.repeat(np.arange(16), counts.ravel()), 4)
    hectares = np.array([18_000, 13_500, 288_000, 580_500.0])
    found = estimate_areas(observed, mapped, mapped, hectares, 4)
    assert found.areas.values == pytest.approx([21_158, 11_686, 285_770, 581_386], abs=1)
    reach = np.diff(found.areas.interval(0.95)).ravel() / 2
    assert reach == pytest.approx([6158, 3756, 15_510, 16_282], abs=1)
    overall = found.overall_accuracy
    assert (*overall.values, *1.96 * overall.standard_errors) == pytest.approx(
        (0.9465, 0.0185), abs=1e-4
    )
    n = counts.sum(axis=1, keepdims=True)
    variances = hectares[:, None] ** 2 * counts / n * (1 - counts / n) / (n - 1)
    own, recall = variances.diagonal(), found.producers_accuracy.values
    spread = (1 - recall) ** 2 * own + recall**2 * (variances.sum(axis=0) - own)
    assert found.users_accuracy.standard_errors == pytest.approx(own**0.5 / hectares)
    assert found.producers_accuracy.standard_errors == pytest.approx(
        spread**0.5 / found.areas.values
    )


def test_90_percent_intervals_cover_the_true_areas():
    random = np.random.default_rng(0)
    truth = random.choice(4, 20_000, p=[0.5, 0.3, 0.15, 0.05])
    mapped = np.where(random.random(20_000) < 0.8, truth, random.integers(4, size=20_000))
    sizes, areas = np.bincount(mapped), np.bincount(truth)
    pixels, counts = [np.flatnonzero(mapped == code) for code in range(4)], allocate(sizes, 500, 50)
    covered = []
    for seed in range(500):
        ranks = random_ranks(*np.divmod(np.arange(20_000), 200), seed)
        drawn = np.hstack([at[lowest(ranks[at], n)] for at, n in zip(pixels, counts, strict=True)])
        found = estimate_areas(truth[drawn], mapped[drawn], mapped[drawn], sizes * 1.0, 4)
        low, high = found.areas.interval(0.9).T
        covered.append((low <= areas) & (areas <= high))
    assert all(0.86 <= share <= 0.95 for share in np.mean(covered, axis=0))
