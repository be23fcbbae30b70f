import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from standwise.learners.linear_classes import DiscriminantClassifier, LogisticClassifier

CASES = {"classes": st.integers(2, 6), "columns": st.integers(1, 120), "seed": st.integers(0, 99)}


def spectra(classes, columns, seed):
    """90 rows of correlated bands, in classes of unequal size: as given, standardised, labels."""
    random = np.random.default_rng(seed)
    labels = np.r_[np.arange(60) % classes, np.zeros(30, int)]
    steps = random.normal(size=(90, columns)) + random.normal(0, 0.3, (classes, columns))[labels]
    table = (500 + steps.cumsum(axis=1)).astype(np.float32).astype(float)
    return table, (table - table.mean(axis=0)) / table.std(axis=0, ddof=1), labels


@given(shrinkage=st.sampled_from([0.001, 0.3, 1]), **CASES)
def test_lda_equals_scikit_learn(shrinkage, classes, columns, seed):
    table, terms, labels = spectra(classes, columns, seed)
    theirs = LinearDiscriminantAnalysis("lsqr", shrinkage).fit(terms, labels)
    ours = DiscriminantClassifier(shrinkage=shrinkage).fit(table, labels)
    np.testing.assert_allclose(ours.predict_proba(table), theirs.predict_proba(terms), atol=1e-6)


@given(penalty=st.sampled_from([1e-4, 0.1]), priors=st.sampled_from(["observed", "equal"]), **CASES)
def test_logistic_equals_scikit_learn(penalty, priors, classes, columns, seed):
    table, terms, labels = spectra(classes, columns // 3 + 1, seed)
    theirs = LogisticRegression(
        # For two classes it fits one set of weights: the difference of our two.
        C=(2 if classes == 2 else 1) / (penalty * len(labels)),
        class_weight="balanced" if priors == "equal" else None,
        solver="newton-cholesky",
        tol=1e-10,
    ).fit(terms, labels)
    ours = LogisticClassifier(priors, penalty).fit(table, labels)
    np.testing.assert_allclose(ours.predict_proba(table), theirs.predict_proba(terms), atol=1e-4)


@pytest.mark.parametrize("kind", [DiscriminantClassifier, LogisticClassifier])
@pytest.mark.parametrize(("priors", "midway"), [("observed", 0.1), ("equal", 0.5)])
def test_midway_between_two_classes_the_prior_decides(kind, priors, midway):
    labels = np.repeat([0, 1], [3600, 400])
    table = np.random.default_rng(0).normal(labels)[:, None]
    found = kind(priors).fit(table, labels).predict_proba([[0.5]])
    assert found[0, 1] == pytest.approx(midway, abs=0.025)
