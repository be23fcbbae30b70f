from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score

from standwise import StandwiseError
from standwise.learners.registry import make_learner
from standwise.learners.selection import selecting
from standwise.learners.separability import jm_importance, sffs


def plain_jm(table, classes, reduce=np.mean):
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    rows = [table[classes == code] for code in np.unique(classes)]
    found = []
    for a, b in combinations(rows, 2):
        one, other = (np.cov(each.T) + 1e-6 * np.eye(table.shape[1]) for each in (a, b))
        mean, d, det = (one + other) / 2, a.mean(axis=0) - b.mean(axis=0), np.linalg.det
        spread = np.log(det(mean) / np.sqrt(det(one) * det(other))) / 2
        found.append(np.sqrt(2 * (1 - np.exp(-d @ np.linalg.solve(mean, d) / 8 - spread))))
    return reduce(found)


def test_unit_variances_two_apart():
    table = np.c_[[-1, -1, 0, 1, 1, 1, 1, 2, 3, 3], [7] * 10]
    assert jm_importance(table, ["a"] * 5 + ["b"] * 5) == pytest.approx([0.887096, 0], abs=1e-6)


@given(st.integers(0, 1000), st.sampled_from([("mean", np.mean), ("minimum", np.min)]))
def test_updated_factors_agree_with_determinants(seed, criterion):
    random = np.random.default_rng(seed)
    classes = np.arange(160) % 4
    table = random.normal(size=(160, 8)) + random.normal(0, 0.4, (4, 8))[classes]
    table = table @ random.normal(size=(8, 8))
    for columns, separability in sffs(table, classes, 7, criterion[0]).by_size:
        expected = plain_jm(table[:, columns], classes, criterion[1])
        assert separability == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_a_backward_step_finds_the_exhaustive_optimum(seed):
    """Column 0 is best alone, but the difference of columns 1 and 2 is far better."""
    random = np.random.default_rng(seed)
    classes, shared = np.arange(2000) % 2, random.normal(size=2000)
    table = random.normal(size=(2000, 6))
    table[:, 0] += classes
    table[:, 1] = shared + 0.15 * table[:, 1] + 0.7 * classes
    table[:, 2] = shared + 0.15 * table[:, 2]
    found = sffs(table, classes, most=4, tolerance=0.03)
    assert [columns for columns, _ in found.by_size[:2]] == [[0], [1, 2]]
    for size, (columns, _) in enumerate(found.by_size, 1):
        best = max(combinations(range(6), size), key=lambda c: plain_jm(table[:, c], classes))
        assert columns == list(best)
    assert found.columns in ([1, 2], [0, 1, 2])


def test_400_bands_with_constant_and_repeated_columns_and_tiny_classes():
    classes = np.repeat(np.arange(4), [150, 150, 5, 1])
    table = np.random.default_rng(0).normal(size=(306, 400))
    table[:, 7] += 4 * classes
    table[:, :3], table[:, 399] = 0.1, table[:, 7]
    found = sffs(table, classes)
    assert found.by_size[0][0] == [7]
    assert not {0, 1, 2, 399} & set(found.columns)
    assert all(0 < separability <= 2**0.5 for _, separability in found.by_size)


def test_selection_inside_the_folds_leaves_noise_at_chance():
    table, classes = np.random.default_rng(0).normal(size=(120, 300)), np.arange(120) % 2
    plain = make_learner("lda", 0, classifies=True)
    learner = selecting(plain, "sffs:most=10")
    assert cross_val_score(learner, table, classes).mean() < 0.62
    leaked = table[:, learner.fit(table, classes).selected_]
    assert cross_val_score(plain, leaked, classes).mean() > 0.62
    assert learner.predictor_.used_columns == learner.selected_
    assert np.allclose(learner.predict_proba(table), learner.last_fit_.predict_proba(leaked))


@pytest.mark.parametrize("text", ["rfe", "sffs:most=0", "sffs:criterion=max", "sffs:size=2"])
def test_bad_specs(text):
    with pytest.raises(StandwiseError):
        selecting(make_learner("lda", 0, classifies=True), text)
