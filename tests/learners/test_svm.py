import subprocess
import sys

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from making import SHARED, needs_real_data
from pydantic import ValidationError
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import pairwise_kernels
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC, SVR

from standwise import ForestRegressor, StandwiseError
from standwise.learners.registry import make_learner
from standwise.learners.support_vectors import Machines, SupportClasses, class_scores
from standwise.learners.svm import SvmClassifier, SvmRegressor
from standwise.learners.svm_search import Axis, descend, sigest
from standwise.learners.weighted_svm import WeightedSvmClassifier, weights_by_cluster
from standwise.specs import Spec

KERNELS = {"rbf": "rbf", "linear": "linear", "polynomial": "poly", "sigmoid": "sigmoid"}
# Times the features. A steep sigmoid has many optima, and two solvers need not find the same.
GAMMAS = {"rbf": 0.5, "linear": 1, "polynomial": 0.5, "sigmoid": 0.002}


def samples(rows, columns, seed):
    """Rows to fit and 150 more, as given and as standardised by the first."""
    table = np.random.default_rng(seed).normal(900, 30, (rows + 150, columns)).astype(np.float32)
    exact = table.astype(float)
    return table, (exact - exact[:rows].mean(axis=0)) / exact[:rows].std(axis=0, ddof=1)


@given(
    kernel=st.sampled_from(list(KERNELS)),
    columns=st.integers(1, 40),
    c=st.sampled_from([0.1, 20]),
    seed=st.integers(0, 99),
)
def test_a_quantity_is_predicted_as_scikit_learn_does(kernel, columns, c, seed):
    table, terms = samples(50, columns, seed)
    targets = 100 * np.sin(terms[:50].sum(axis=1))
    options = {"gamma": GAMMAS[kernel] / columns, "epsilon": 0.05, "coef0": 0.3}
    ours = SvmRegressor(kernel, c, reach=1e6, **options).fit(table[:50], targets)
    mean, spread = targets.mean(), targets.std(ddof=1)
    theirs = SVR(kernel=KERNELS[kernel], C=c, **options).fit(terms[:50], (targets - mean) / spread)
    # Both solvers stop at a gap of 0.001.
    expected = theirs.predict(terms[:50]) * spread + mean
    np.testing.assert_allclose(ours.predict(table[:50]), expected, atol=0.01 * spread)

    machines = ours.predictor_.machines
    metric = {"rbf": "rbf", "polynomial": "poly", "sigmoid": "sigmoid"}[machines.kernel]
    shape = machines.model_dump(include={"gamma", "coef0", "degree"})
    values = pairwise_kernels(terms, machines.vectors, metric, filter_params=True, **shape)
    exact = (values @ machines.coefficients + machines.intercepts) * spread + mean
    np.testing.assert_allclose(ours.predict(table), exact, atol=1e-5, rtol=0)


@given(kernel=st.sampled_from(list(KERNELS)), classes=st.integers(2, 9), seed=st.integers(0, 99))
def test_the_likeliest_class_wins_the_vote_of_scikit_learn(kernel, classes, seed):
    table, terms = samples(80, 4, seed)
    labels = np.arange(80) % classes  # noise, so that many votes have no clear winner
    options = {"gamma": GAMMAS[kernel] / 4, "coef0": 0.3}
    ours = SvmClassifier(kernel, 3, **options).fit(table[:80], labels, np.arange(80) // 40)
    theirs = SVC(kernel=KERNELS[kernel], C=3, decision_function_shape="ovo", **options)
    margins = theirs.fit(terms[:80], labels).decision_function(terms).reshape(len(table), -1)
    margins *= -1 if classes == 2 else 1  # scikit-learn reverses a lone pair
    _, decisions = next(ours.predictor_.machines.decide(table.T))
    np.testing.assert_allclose(decisions.T[:80], margins[:80], atol=0.03)

    first, second = np.triu_indices(classes, 1)
    votes = np.eye(classes)[np.where(decisions.T > 0, first, second)].sum(axis=1)
    assert (votes[np.arange(len(table)), ours.predict(table)] == votes.max(axis=1)).all()
    np.testing.assert_allclose(ours.predict_proba(table).sum(axis=1), 1)


def test_an_overflowing_kernel_is_refused():
    table, _ = samples(30, 20, 0)
    with pytest.raises(StandwiseError, match="lower gamma or degree"):
        SvmRegressor("polynomial", 1, 1e6, 10, epsilon=0.1).fit(table, table[:, 0])


def test_a_cost_that_cannot_be_solved_is_refused(monkeypatch):
    monkeypatch.setattr("standwise.learners.svm.MOST_STEPS", 10_000)
    table, _ = samples(30, 4, 0)
    with pytest.raises(StandwiseError, match=r"not solved in 10,000 steps\. Give a lower c"):
        SvmRegressor("linear", 1e6, epsilon=0.1).fit(table[:, 1:], table[:, 0])


@pytest.mark.parametrize(
    ("kind", "option", "value"),
    [
        (SvmRegressor, "kernel", "poly"),
        (SvmClassifier, "c", -1),
        (ForestRegressor, "mtry", 0.5),
        (ForestRegressor, "trees", 0),
    ],
)
def test_options_given_in_python_are_checked(kind, option, value):
    with pytest.raises(StandwiseError, match=rf"{kind.__name__}\({option}=.*\): Input should be"):
        kind(**{option: value}).fit(np.eye(4), [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("spec", "option", "value", "meant"),
    [
        ("wsvm", "class_weights", "no", False),
        ("rf", "trees", 2e1, 20),
        ("svm", "gamma", "0.1", 0.1),
    ],
)
def test_options_in_python_are_not_text_to_be_parsed(spec, option, value, meant):
    learner = make_learner(spec, 0, classifies=True).set_params(**{option: value})
    with pytest.raises(StandwiseError, match=f"write {meant}"):
        learner.fit(np.eye(4), [0, 0, 1, 1])


def test_options_may_be_numpy_numbers():
    forest = ForestRegressor(trees=np.int64(3)).fit(np.eye(4), [0, 0, 1, 1])
    assert len(forest.predictor_.roots) == 3


def test_a_constant_quantity_needs_no_support_vector():
    table, _ = samples(30, 3, 0)
    np.testing.assert_allclose(SvmRegressor().fit(table, np.full(180, 7.0)).predict(table), 7)


def test_most_votes_beat_the_best_margin():
    margins = np.ones((5, 5))  # the earlier class wins, but for these:
    margins[0, 4], margins[1, 2], margins[1, 3], margins[2, 4] = -9, -1, -1, -1
    margins[3, 4] = 2
    scores = class_scores(margins[np.triu_indices(5, 1)][:, None].copy(), 5)[:, 0]
    np.testing.assert_allclose(scores, [-0.999, -1, -1, -1, -2])


@pytest.mark.parametrize(("c", "single"), [(1, True), (3000, False)])
def test_single_precision_is_used_only_where_it_is_accurate(c, single):
    table, terms = samples(1300, 12, 0)
    learner = SvmRegressor(c=c, gamma=0.01, epsilon=0.1)
    learner.fit(table[:1300], np.random.default_rng(1).normal(size=1300))
    machines = learner.predictor_.machines
    assert machines.single_precision == single
    ours = np.concatenate([decisions[0] for _, decisions in machines.decide(table.T)])
    values = pairwise_kernels(terms, machines.vectors, "rbf", gamma=0.01)
    np.testing.assert_allclose(
        ours, values @ machines.coefficients + machines.intercepts, atol=4e-4
    )
    np.testing.assert_array_equal(next(machines.decide(table[777:790].T))[1][0], ours[777:790])


def test_probabilities_are_calibrated():
    table, labels = make_classification(
        4400, 6, n_informative=4, n_classes=4, flip_y=0.1, random_state=0
    )
    ours = SvmClassifier().fit(table[:400], labels[:400]).predict_proba(table[400:])
    confidence, right = ours.max(axis=1), ours.argmax(axis=1) == labels[400:]
    for part in np.array_split(np.argsort(confidence), 3):
        assert confidence[part].mean() == pytest.approx(right[part].mean(), abs=0.08)


def test_sigest_is_one_over_the_median_squared_distance():
    random = np.random.default_rng(0)
    # Twice the median of chi-squared with 10 degrees of freedom.
    assert 1 / sigest(random.normal(size=(8000, 10)), random) == pytest.approx(18.68, rel=0.04)


def test_the_search_follows_a_diagonal_valley():
    axis = Axis(tuple(range(9)), start=4)
    found = descend(
        lambda at: 1 + 9 * abs(at.c + at.gamma - 8) + abs(at.c - 7) + abs(at.epsilon),
        (axis, axis, axis),
    )
    assert found == (7, 1, 0)


def test_a_small_cluster_weighs_its_share_of_the_largest():
    terms = np.repeat([[0.0], [5], [90]], [10, 6, 2], axis=0)
    weights = weights_by_cluster(terms, np.random.default_rng(0))
    np.testing.assert_allclose(weights, np.repeat([1, 0.6, 0.2], [10, 6, 2]))


def test_weights_find_a_rare_class_and_can_be_switched_off():
    table, labels = make_classification(3300, 5, weights=[0.92], class_sep=0.6, random_state=1)

    def fitted(kind, **options):
        return kind(c=0.25, gamma="sigest", **options).fit(table[:300], labels[:300])

    rare = table[300:][labels[300:] == 1]
    plain = fitted(SvmClassifier)
    assert fitted(WeightedSvmClassifier).predict(rare).mean() > plain.predict(rare).mean() + 0.1
    unweighted = fitted(WeightedSvmClassifier, class_weights=False, sample_weights=False)
    np.testing.assert_array_equal(unweighted.predict_proba(rare), plain.predict_proba(rare))


def test_options_are_read_from_a_spec():
    learner = Spec.parse("wsvm:C=100,gamma=sigest,sample_weights=no").build(WeightedSvmClassifier)
    assert (learner.c, learner.gamma, learner.sample_weights) == (100, "sigest", False)
    with pytest.raises(StandwiseError, match="svm:gamma=0: Input should be greater than 0"):
        Spec.parse("svm:gamma=0").build(SvmRegressor)


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("machines", lambda array: array + 1),
        ("machines", lambda array: array - 1),
        ("starts", lambda array: array * 2),
        ("starts", lambda array: np.r_[0, 10**6, array[2:]]),
        ("vectors", lambda array: array[:, 1:]),
        ("vectors", lambda array: array[1:]),
        ("factors", lambda array: array[1:]),
        ("intercepts", lambda array: np.r_[array, 0]),
    ],
)
def test_a_damaged_array_never_reaches_the_kernel(field, damage):
    table, _ = samples(30, 3, 0)
    fields = SvmClassifier(c=1, gamma=1).fit(table, np.arange(180) % 3).predictor_.model_dump()
    assert isinstance(SupportClasses(**fields).machines, Machines)
    fields["machines"][field] = damage(fields["machines"][field])
    with pytest.raises(ValidationError):
        SupportClasses(**fields)


def test_prediction_needs_no_scikit_learn():
    script = "import sys, standwise.learners.support_vectors; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@needs_real_data
@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_indian_pines_scores_as_in_the_literature():
    """The usual random split leaks across fields: this checks the learner, not a map."""
    with (
        rasterio.open(SHARED / "indian-pines" / "indian_pines.tif") as image,
        rasterio.open(SHARED / "indian-pines" / "labels.tif") as reference,
    ):
        labels = reference.read(1)
        table, labels = image.read()[:, labels > 0].T, labels[labels > 0]
    split = train_test_split(table, labels, train_size=0.1, stratify=labels, random_state=0)
    assert SvmClassifier().fit(split[0], split[2]).score(split[1], split[3]) >= 0.80


def test_a_solver_that_is_stopped_early_predicts_as_well_as_one_that_is_not():
    table, values = make_friedman1(1400, 10, random_state=0)
    stopped = SvmRegressor(gamma=0.02, epsilon=0.01).fit(table[:600], values[:600])
    solved = SvmRegressor(c=stopped.setting_.c, gamma=0.02, epsilon=0.01)
    solved.fit(table[:600], values[:600])
    assert not np.array_equal(stopped.predict(table), solved.predict(table))
    scores = [each.score(table[600:], values[600:]) for each in (stopped, solved)]
    assert scores[0] == pytest.approx(scores[1], abs=0.005)
