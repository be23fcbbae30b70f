"""Whether a model is said to beat the mean: rarely on noise, and usually on a real signal."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from standwise.assessment.scores import luck_p, r2_interval
from standwise.pipeline.model_file import load_model
from standwise.pipeline.targets import MAX_LUCK_P
from standwise.report.wording import verdict


def trial(random, plots, features, penalty, signal=0.0, copies=1):
    """Skewed labels, held-out ridge predictions and means, and groups of `copies` like plots."""
    groups, common = np.arange(plots).repeat(copies), random.normal(size=plots)
    table = (random.normal(size=(plots, features)) + 3 * signal * common[:, None])[groups]
    observed = np.exp(0.5 * (signal * common + random.normal(size=plots)))[groups]
    observed += random.normal(0, 0.05, len(groups))
    predicted, means = np.empty((2, len(groups)))
    for fold in range(5):
        seen = groups % 5 != fold
        mean, rows = observed[seen].mean(), table - table[seen].mean(axis=0)
        gram = rows[seen].T @ rows[seen] + penalty * seen.sum() * np.eye(features)
        weights = np.linalg.solve(gram, rows[seen].T @ (observed[seen] - mean))
        predicted[~seen], means[~seen] = mean + rows[~seen] @ weights, mean
    return observed, predicted, means, groups


@pytest.mark.parametrize(("plots", "copies"), [(20, 1), (40, 1), (100, 1), (20, 4)])
@pytest.mark.parametrize(("features", "penalty"), [(2, 0.01), (20, 10)])
def test_noise_passes_no_more_often_than_the_stated_rate(plots, copies, features, penalty):
    random, trials = np.random.default_rng(0), 500
    passed = sum(
        luck_p(*trial(random, plots, features, penalty, copies=copies)) < MAX_LUCK_P
        for _ in range(trials)
    )
    assert passed <= stats.binom.ppf(0.95, trials, MAX_LUCK_P)


def test_twenty_plots_show_a_signal_that_the_interval_of_r2_misses():
    random = np.random.default_rng(0)
    trials = [trial(random, 20, 3, 1, signal=1.3) for _ in range(40)]
    found = np.mean([luck_p(*each) < MAX_LUCK_P for each in trials])
    by_interval = np.mean([r2_interval(y, fit, groups)[0] > 0 for y, fit, _, groups in trials])
    assert found > 0.6 and found > by_interval + 0.2


def test_the_jackknife_is_that_of_refitting_without_each_group():
    observed, predicted, means, _ = trial(np.random.default_rng(1), 12, 2, 1, 1, copies=3)
    groups = np.repeat(np.arange(12), [1, 5] * 6)
    whole, *slopes = (
        sm.OLS((observed - means)[groups != out], (predicted - means)[groups != out]).fit().params
        for out in range(-1, 12)
    )
    expected = stats.t.sf(whole[0] / np.sqrt(2 * 11 * np.var(slopes)), 36**2 / (6 + 6 * 25) - 1)
    assert luck_p(observed, predicted, means, 7 * groups) == pytest.approx(expected)


def test_a_perfect_model_passes_and_the_mean_itself_does_not():
    observed, means, groups = np.array([1.0, 2, 3, 4, 500]), np.full(5, 102.0), np.arange(5)
    assert luck_p(observed, observed, means, groups) < 1e-6
    assert luck_p(observed, means, means, groups) == 1


def test_the_verdict_follows_the_test_and_owns_up_to_a_wide_interval(mapped):
    target = load_model(mapped.model).target
    assert target.luck_p == mapped.metrics["luck_p"] < MAX_LUCK_P

    def said(**changes):
        return verdict(target.model_copy(update={"r2": 0.7, "r2_interval": (0.5, 0.8)} | changes))

    assert said().tone == "good"
    unsure = said(r2_interval=(-0.4, 0.8))
    assert unsure.tone == "fair" and "cannot say how much" in unsure.detail
    for changes in {"luck_p": 0.11}, {"rmse": 2 * target.rmse_of_mean}, {"r2": -0.01}:
        assert "no better than the mean" in said(**changes).headline
