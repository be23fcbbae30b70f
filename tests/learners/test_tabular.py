"""What every tabular learner promises."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from standwise import simulation
from standwise.learners.linear import LinearRegressor
from standwise.learners.linear_classes import DiscriminantClassifier, LogisticClassifier
from standwise.learners.svm import SvmClassifier, SvmRegressor
from standwise.learners.tuning import draw_rows, held_out_sets
from standwise.learners.weighted_svm import WeightedSvmClassifier

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
every_learner = pytest.mark.parametrize(
    "learner",
    [
        LinearRegressor(),
        LinearRegressor(log="both"),
        SvmRegressor(),
        SvmClassifier(),
        WeightedSvmClassifier(),
        DiscriminantClassifier(),
        LogisticClassifier(),
    ],
    ids=repr,
)


@every_learner
def test_a_pixel_does_not_depend_on_its_tile(learner):
    random = np.random.default_rng(0)
    table = random.random((40, 11))
    fitted = clone(learner).fit(table, (table[:, 0] * 4).astype(int)).predictor_
    predictor = type(fitted)(**fitted.model_dump())
    planes = random.random((11, 37, 45), np.float32)
    gaps = random.random((37, 45)) < 0.1
    planes[random.integers(11, size=gaps.sum()), gaps] = np.nan
    planes[3, 20:, 30:], planes[0, 0, 0] = np.inf, -np.inf
    planes[:, 1, 1] = np.finfo(np.float32).min
    whole = predictor.predict_planes(planes)
    assert (np.isnan(whole) == ~np.isfinite(planes).all(axis=0)).all()
    for tile in (np.s_[:, 5:6, 7:8], np.s_[:, 3:30, 1:], np.s_[:, :, 9:10], np.s_[:, 20:, 30:]):
        np.testing.assert_array_equal(predictor.predict_planes(planes[tile]), whole[tile])


@every_learner
@pytest.mark.parametrize(
    ("labels", "groups", "columns", "varying"),
    [
        pytest.param([0, 1, 2] * 4, [7] * 12, 3, 3, id="one group"),
        pytest.param([0] * 6 + [1] * 6, ["a"] * 6 + ["b"] * 6, 3, 3, id="a group a class"),
        pytest.param([0, 1] * 5 + [2, 2], [*range(10), 10, 10], 3, 3, id="a class in one group"),
        pytest.param([3] * 12, range(12), 3, 3, id="one value"),
        pytest.param([0, 1] * 6, range(12), 4, 2, id="constant columns"),
        pytest.param([0, 1] * 6, range(12), 100, 100, id="more features than rows"),
        pytest.param([0, 1], range(2), 1, 1, id="two rows"),
    ],
)
def test_awkward_samples_are_learned(learner, labels, groups, columns, varying):
    labels = np.array(labels)
    table = np.full((len(labels), columns), 0.1)
    table[:, :varying] = 1 + np.random.default_rng(0).normal(labels, 0.02, (varying, len(labels))).T
    if "log" in repr(learner):
        labels = labels + 1  # which makes them a power of the features
    fitted = clone(learner).fit(table, labels, list(groups))
    table[:, varying:] = 1e6  # a column that never varied must not count
    np.testing.assert_allclose(fitted.predict(table), labels, atol=0.6)


@every_learner
def test_features_that_never_vary_give_the_commonest_answer(learner):
    fitted = clone(learner).fit(np.ones((20, 2)), np.repeat([4, 5], [17, 3]))
    found = fitted.predict([[1, 1], [3, -2]])
    assert found[0] == found[1] == pytest.approx(4, abs=1 if "Weighted" in repr(learner) else 0.4)


@every_learner
def test_fits_in_threads_repeat_and_leave_the_global_generator_alone(learner):
    table = np.random.default_rng(0).random((40, 4))
    labels, before = (table[:, 0] * 3).astype(int), np.random.get_bit_generator().state["state"]

    def outputs(_):
        return clone(learner).fit(table, labels).predictor_.predict_rows(table)

    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(*pool.map(outputs, range(2)))
    np.testing.assert_equal(np.random.get_bit_generator().state["state"], before)


@every_learner
def test_tuning_is_not_fooled_by_the_pixels_of_one_group(learner):
    """Labels are noise, but a search that split groups would learn them by heart."""
    plots = np.arange(180) // 6

    def spread(groups, seed):
        random = np.random.default_rng(seed)
        table = random.normal(9, 1, (30, 30))[plots] + random.normal(0, 0.05, (180, 30))
        predictor = clone(learner).fit(table, 5 + plots % 2, groups).predictor_
        return predictor.predict_rows(table)[:, 0].std()

    assert np.median([spread(plots, seed) for seed in range(5)]) < 0.85 * spread(None, 0)


@pytest.fixture(scope="module")
def simulated():
    """For a quantity and for classes: features, labels and groups."""
    forest = simulation.grow_forest(300, seed=1)
    view, plots = simulation.render(forest, 1.0), simulation.survey(forest, 70, seed=1)
    planes = np.concatenate([view.image, view.canopy_height[None]])
    places = zip((300 - plots.y).astype(int), plots.x.astype(int), strict=True)
    means = np.array([planes[:, y - 9 : y + 10, x - 9 : x + 10].mean((1, 2)) for y, x in places])

    random = np.random.default_rng(0)
    trees, sizes = np.unique(view.top_tree[view.top_tree >= 0], return_counts=True)
    crowns = random.choice(trees[sizes > 12], 160, replace=False)
    pixels = np.concatenate([random.choice(np.flatnonzero(view.top_tree == c), 3) for c in crowns])
    bands = view.image.reshape(4, -1)[:, pixels].T
    return {
        False: (means, plots.biomass_mg_ha, np.arange(70)),
        True: (
            bands / bands.sum(1, keepdims=True),
            forest.species_index[crowns],
            np.arange(480) // 3,
        ),
    }


@every_learner
def test_the_simulated_forest_is_recovered_and_shuffled_labels_are_not(learner, simulated):
    table, labels, groups = simulated[is_classifier(learner)]

    def score(labels):
        test = groups % 2 == 1
        fitted = clone(learner).fit(table[~test], labels[groups[~test]], groups[~test])
        return fitted.score(table[test], labels[groups[test]])

    chance = np.bincount(labels).max() / len(labels) if is_classifier(learner) else 0
    assert score(labels) > chance + 0.25
    assert score(np.random.default_rng(0).permutation(labels)) < chance + 0.08


@given(st.lists(st.integers(0, 30), min_size=1, max_size=200), st.integers(2, 100))
def test_draws_keep_every_class_and_folds_keep_groups_whole(groups, most):
    groups, random = np.array(groups), np.random.default_rng(0)
    classes = np.unique(groups // 4, return_inverse=True)[1]
    rows = draw_rows(groups, most, random, classes)
    assert len(set(rows)) == min(len(groups), max(most, classes.max() + 1))
    assert set(classes[rows]) == set(classes)
    assert len(set(groups[draw_rows(groups, most, random)])) == min(most, len(set(groups)))
    for held_out in held_out_sets(groups, 5, random):
        assert set(groups[held_out]).isdisjoint(groups[~held_out])


# Settings are fixed to keep the many fits short.
@parametrize_with_checks(
    [
        SvmRegressor(c=4, gamma="sigest", epsilon=0.1),
        SvmClassifier(c=4, gamma="sigest"),
        WeightedSvmClassifier(c=4, gamma="sigest"),
        DiscriminantClassifier(),
        LogisticClassifier(penalty=0.01),
    ]
)
def test_estimator_conventions(estimator, check):
    check(estimator)
