import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from standwise.assessment.folds import grouped_folds, joined_groups
from standwise.assessment.scores import r2_interval, score_quantity


def test_scores_agree_with_scikit_learn():
    observed, errors = np.random.default_rng(0).normal(100, 30, (2, 50))
    predicted = observed + errors - 90
    scores = score_quantity(observed, predicted)
    assert scores.r2 == pytest.approx(metrics.r2_score(observed, predicted))
    assert scores.rmse == pytest.approx(metrics.root_mean_squared_error(observed, predicted))
    assert scores.mae == pytest.approx(metrics.mean_absolute_error(observed, predicted))
    assert scores.bias == pytest.approx(errors.mean() - 90)


def test_both_relative_errors_match_the_papers():
    observed = 153.98 + np.array([-1.0, 0, 1]) * 242
    scores = score_quantity(observed, observed + 34.35)
    assert scores.rmse_over_mean == pytest.approx(0.2231, abs=1e-4)
    assert scores.rmse_over_sd == pytest.approx(34.35 / 242)


def test_the_interval_covers_the_true_r2():
    random, covered = np.random.default_rng(0), 0
    for _ in range(100):
        predicted, errors = random.normal(size=(2, 80))
        low, high = r2_interval(predicted + errors, predicted, np.arange(80))
        covered += low < 0.5 < high
    assert 82 <= covered <= 96


@given(st.lists(st.integers(0, 15), min_size=2), st.integers(2, 10), st.integers(0, 9))
def test_folds_keep_groups_whole_and_none_is_empty(groups, count, seed):
    folds = grouped_folds(np.array(groups), count, seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert set(folds) == set(range(min(count, len(set(groups)))))


def test_groups_chain_through_keys_and_pairs():
    groups = joined_groups(
        [np.array(list("aabcde")), np.array(list("xyyzwv"))], np.array([[3], [4]])
    )
    assert groups.tolist() == [0, 0, 0, 1, 1, 2]
