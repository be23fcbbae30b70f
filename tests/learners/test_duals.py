import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR

from standwise.learners import duals
from standwise.learners.duals import Duals
from standwise.learners.kernel_functions import KernelFunction
from standwise.learners.smo import sums_at

GAMMA, EPSILON, STEPS = 0.2, 0.1, 10**7
RBF = KernelFunction("rbf", GAMMA, 0.0, 3)


def problem(rows, classes, seed):
    """Terms, with some rows twice; their labels and costs; and the machines to solve."""
    random = np.random.default_rng(seed)
    terms = random.normal(size=(rows, 5))
    terms[: rows // 10] = terms[rows - rows // 10 :]
    signal = np.sin(terms[:, 0]) + terms[:, 1] + random.normal(0, 0.3, rows)
    costs = random.uniform(0.5, 8, rows)
    if not classes:
        return terms, signal, costs, Duals.of_quantity(signal)
    labels = signal.argsort().argsort() * classes // rows
    return terms, labels, costs, Duals.of_classes(labels, classes)


def libsvm(terms, labels, costs, classes, tested):
    if not classes:
        return SVR(gamma=GAMMA, epsilon=EPSILON).fit(terms, labels, costs).predict(tested)[None]
    machine = SVC(gamma=GAMMA, decision_function_shape="ovo").fit(terms, labels, costs)
    return np.atleast_2d(machine.decision_function(tested).T) * (-1 if classes == 2 else 1)


@pytest.mark.parametrize("whole_rows", [2000, 300, 100])
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_any_size_of_working_set_finds_the_answer_of_libsvm(monkeypatch, whole_rows, classes):
    monkeypatch.setattr(duals, "WHOLE_ROWS", whole_rows)
    monkeypatch.setattr(duals, "WORKING_ROWS", 64)
    terms, labels, costs, machines = problem(500, classes, 0)
    coefficients, intercepts, _ = machines.solve(
        RBF, terms, costs, 0 if classes else EPSILON, STEPS
    )
    shares = rbf_kernel(terms[machines.rows], terms, gamma=GAMMA) * coefficients[:, None]
    ours = np.add.reduceat(shares, machines.starts[:-1]) + intercepts[:, None]
    np.testing.assert_allclose(ours, libsvm(terms, labels, costs, classes, terms), atol=0.01)
    assert (np.abs(coefficients) <= costs[machines.rows]).all()
    np.testing.assert_allclose(np.add.reduceat(coefficients, machines.starts[:-1]), 0, atol=1e-9)


@given(rows=st.integers(60, 130), classes=st.sampled_from([0, 2, 3]), seed=st.integers(0, 99))
def test_a_row_of_no_cost_is_held_out(rows, classes, seed):
    terms, labels, costs, machines = problem(rows, classes, seed)
    matrix, folds = RBF.matrix(terms), [(0, 13), (13, 30)]
    kept = np.array([~np.isin(range(rows), range(*fold)) for fold in folds])
    solved = machines.solve_folds(matrix, costs * kept, 0 if classes else EPSILON, STEPS)
    for fold, used, coefficients, intercepts in zip(folds, kept, *solved[:2], strict=True):
        sums = sums_at(matrix, *fold, machines.starts, machines.rows, coefficients)
        theirs = libsvm(terms[used], labels[used], costs[used], classes, terms[~used])
        np.testing.assert_allclose(sums + intercepts[:, None], theirs, atol=0.02)


def test_sets_agree_on_a_high_cost_with_a_nearly_flat_kernel(monkeypatch):
    monkeypatch.setattr(duals, "WHOLE_ROWS", 300)
    monkeypatch.setattr(duals, "WORKING_ROWS", 256)
    terms, values, _, machines = problem(700, 0, 0)
    flat, costs = RBF._replace(gamma=1e-6), np.full(700, 1e6)
    coefficients, intercepts, gap = machines.solve(flat, terms, costs, EPSILON, 10**6)
    assert gap < 0.001
    ours = rbf_kernel(terms, gamma=1e-6) @ coefficients + intercepts
    theirs = SVR(C=1e6, gamma=1e-6, epsilon=EPSILON).fit(terms, values).predict(terms)
    assert np.std(ours - values) < 1.1 * np.std(theirs - values)
