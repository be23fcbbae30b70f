import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from standwise import StandwiseError
from standwise.learners.linear import LinearRegressor
from standwise.specs import Spec


def power_law(rows, sigma=0.6, seed=0):
    """Features, targets, and the targets' true means."""
    random = np.random.default_rng(seed)
    table = random.uniform([5, 0.2], [35, 1], (rows, 2)).astype(np.float32)
    medians = 4 * table[:, 0].astype(float) ** 1.3 * table[:, 1] ** 0.5
    return table, medians * random.lognormal(0, sigma, rows), medians * np.exp(sigma**2 / 2)


def test_plain_fit_equals_statsmodels_despite_a_repeated_column():
    table, targets, _ = power_law(40, 0.1)
    expected = sm.OLS(targets, sm.add_constant(table.astype(float))).fit().fittedvalues
    table = table[:, [0, 1, 1]]
    ours = LinearRegressor(penalty=0).fit(table, targets).predict(table)
    np.testing.assert_allclose(ours, np.maximum(expected, 0), atol=1e-6)


@given(rows=st.integers(5, 40), columns=st.integers(1, 60), penalty=st.sampled_from([1e-3, 5]))
def test_ridge_equals_scikit_learn(rows, columns, penalty):
    random = np.random.default_rng(rows)
    table = random.normal(900, 30, (rows + 9, columns)).astype(np.float32).astype(float)
    targets = np.r_[-1, random.normal(size=rows - 1)]
    scaled = (table - table[:rows].mean(axis=0)) / table[:rows].std(axis=0, ddof=1)
    expected = Ridge(penalty * rows).fit(scaled[:rows], targets).predict(scaled)
    ours = LinearRegressor(penalty=penalty, reach=1e6).fit(table[:rows], targets)
    np.testing.assert_allclose(ours.predict(table), expected, atol=1e-6)


@pytest.mark.parametrize("penalty", [0, None])
def test_log_log_recovers_the_exponents_and_the_mean(penalty):
    table, targets, means = power_law(20_000)
    ours = LinearRegressor(penalty=penalty, log="both").fit(table, targets)
    np.testing.assert_allclose(ours.predictor_.weights, [1.3, 0.5], atol=0.03)
    assert ours.predictor_.factor == pytest.approx(np.exp(0.6**2 / 2), rel=0.015)
    np.testing.assert_allclose(ours.predict(table), means, rtol=0.05)


def test_log_log_takes_empty_plots_and_stays_within_reach():
    table, targets, _ = power_law(60, 0.2)
    table = np.c_[table, np.linspace(-1, 1, 60), 1 / table[:, 0]]
    table[:6, :2], targets[:6] = 0, 0
    ours = LinearRegressor(log="both").fit(table, targets)
    assert ours.score(table, targets) > 0.7
    assert ours.predict(table).mean() == pytest.approx(targets.mean(), rel=0.03)
    assert ours.predict(table[:6]).max() < 3
    wild = ours.predict(np.random.default_rng(0).choice([-1e30, -1, 0, 1e-30, 1e30], (200, 4)))
    assert (wild.min(), wild.max()) == (0, pytest.approx(1.5 * targets.max()))


def test_the_default_copes_with_more_features_than_plots():
    random = np.random.default_rng(0)
    heights = random.uniform(0, 30, 530)
    table = heights[:, None] * random.normal(size=400) + random.normal(0, 40, (530, 400))
    targets = 10 * heights + random.normal(0, 10, 530)
    assert LinearRegressor().fit(table[:30], targets[:30]).score(table[30:], targets[30:]) > 0.7
    with pytest.raises(StandwiseError, match="400 features to 30 samples"):
        LinearRegressor(penalty=0).fit(table[:30], targets[:30])


def test_plots_that_are_all_empty_predict_nothing():
    assert LinearRegressor(log="both").fit([[0], [1], [2]], [0, 0, 0]).predict([[5]]) == 0


def test_a_negative_target_has_no_logarithm():
    learner = Spec.parse("linear:log=target,penalty=0").build(LinearRegressor)
    with pytest.raises(StandwiseError, match="down to -2"):
        learner.fit([[1], [2], [3]], [1, -2, 3])


@parametrize_with_checks([LinearRegressor()])
def test_estimator_conventions(estimator, check):
    check(estimator)
