import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from standwise import ForestClassifier, ForestRegressor
from standwise.learners.growing import grow_forest
from standwise.learners.trees import TreeEnsemble


def leaf_values(forest, link):
    values, entries = np.zeros(forest.outputs), slice(*forest.leaf_starts[~link : ~link + 2])
    values[forest.leaf_outputs[entries]] = forest.leaf_values[entries]
    return values


def nodes(forest, link, table, rows):
    """Each node below a link, with the rows that reach it and, for a split, which go left."""
    left = table[rows, forest.features[link]] <= forest.thresholds[link] if link >= 0 else None
    yield link, rows, left
    if link >= 0:
        for child, side in zip(forest.children[link], (left, ~left), strict=True):
            if side.any():
                yield from nodes(forest, child, table, rows[side])


@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 80) | st.integers(505, 530)),
    classes=st.sampled_from([0, 1, 2, 7]),
    node_size=st.sampled_from([5, 40, 200]),
    seed=st.integers(0, 99),
)
def test_planes_are_predicted_as_by_walking_each_tree(shape, classes, node_size, seed):
    random = np.random.default_rng(seed)
    table = random.normal(size=(120, 5)).astype(np.float32)
    kind = ForestClassifier if classes else ForestRegressor
    labels = random.integers(classes, size=120) if classes else table[:, 0] + random.random(120)
    forest = kind(35, node_size=node_size, random_state=seed).fit(table, labels).predictor_
    planes = random.normal(size=(5, *shape)).astype(np.float32)
    planes[forest.features[:1], 0, 0] = forest.thresholds[:1]
    pixels = planes.reshape(5, -1).T
    expected = np.zeros((len(pixels), forest.outputs))
    for root in forest.roots:
        for link, rows, _ in nodes(forest, root, pixels, np.arange(len(pixels))):
            expected[rows] += leaf_values(forest, link) / 35 if link < 0 else 0
    expected = expected.T.reshape(-1, *shape)
    gaps = random.random(shape) < 0.2
    planes[seed % 5, gaps], expected[:, gaps] = np.nan, np.nan
    np.testing.assert_allclose(forest.predict_planes(planes), expected, atol=1e-12)
    by_rows = forest.predict_rows(planes.reshape(5, -1).T)
    np.testing.assert_allclose(by_rows.T.reshape(expected.shape), expected, atol=1e-12)


@given(
    count=st.sampled_from([2, 17, 97, 170, 600, 17_000]),
    classes=st.sampled_from([0, 2, 9]),
    levels=st.sampled_from([2, 30, 10**6]),
    seed=st.integers(0, 99),
)
def test_each_split_is_as_good_as_scikit_learn_can_find(count, classes, levels, seed):
    random, draws = np.random.default_rng(seed), min(count, 900)
    table = random.integers(-levels, levels, (count, 4)).astype(np.float32)
    signal = np.sin(2 * table[:, 0] / levels) + random.random(count)
    labels = (signal * 3 % classes).astype(int) if classes else signal
    truth = np.eye(classes)[labels] if classes else labels[:, None]
    node_size = 1 + draws // 15
    tree = grow_forest(table, labels, classes, 1, draws, 4, node_size, np.random.default_rng(seed))
    drawn = np.random.default_rng(seed).integers(count, size=draws, dtype=np.int32)

    def impurity(rows, left):
        sides = (truth[rows[side]] for side in (left, ~left) if side.any())
        return sum(side.var(axis=0).sum() * len(side) for side in sides)

    for link, rows, left in nodes(tree, tree.roots[0], table, drawn):
        kind = DecisionTreeClassifier if classes else DecisionTreeRegressor
        stump = kind(max_depth=1, random_state=0).fit(table[rows], labels[rows])
        assert (link >= 0) == (len(set(rows)) > node_size and stump.get_depth() == 1)
        if link < 0:
            np.testing.assert_allclose(leaf_values(tree, link), truth[rows].mean(axis=0))
            continue
        assert impurity(rows, left) == pytest.approx(impurity(rows, stump.apply(table[rows]) == 1))
        values = table[rows, tree.features[link]]
        assert tree.thresholds[link] == (values[left].max() + values[~left].min()) / 2


def test_neighbouring_floats_are_told_apart():
    table = (np.float32(1000).view(np.int32) + np.arange(40, dtype=np.int32)).view(np.float32)
    table, labels = table.repeat(20)[:, None], np.arange(40).repeat(20) % 2
    assert ForestClassifier(trees=5).fit(table, labels).score(table, labels) == 1


def test_constant_features_do_not_end_a_tree():
    table = np.zeros((200, 30))
    table[:, 17] = labels = np.arange(200) % 4
    shares = ForestClassifier(trees=20, mtry=1).fit(table, labels).predict_proba(table)
    np.testing.assert_allclose(shares, np.eye(4)[labels])


def test_a_quantity_far_from_zero_gives_the_same_forest():
    table, values = make_friedman1(300, random_state=0)
    near, far = (ForestRegressor(30).fit(table, values.round() + shift) for shift in (0, 2**40))
    np.testing.assert_allclose(far.predict(table) - 2**40, near.predict(table), atol=0.01)


@pytest.mark.parametrize("classifies", [False, True])
def test_the_defaults_of_r_predict_as_in_scikit_learn(classifies):
    """Two forests differ by chance, but ours differs from theirs no more than their own do."""
    table, labels = make_friedman1(900, 12, random_state=0)
    ours, kind, options = ForestRegressor(), RandomForestRegressor, (4, 6)
    if classifies:
        table, labels = make_classification(900, 12, n_informative=6, n_classes=4, random_state=0)
        ours, kind, options = ForestClassifier(), RandomForestClassifier, (3, 2)
    forests = [
        kind(500, max_features=options[0], min_samples_split=options[1], random_state=seed)
        for seed in (0, 1)
    ]
    ours, first, second = (
        getattr(each.fit(table[:300], labels[:300]), "predict" + "_proba" * classifies)(table)
        for each in (ours, *forests)
    )
    assert np.std(ours - first) < 1.1 * np.std(second - first)


@parametrize_with_checks([ForestRegressor(trees=10), ForestClassifier(trees=10)])
def test_estimator_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("features", 99),
        ("features", -1),
        ("children", 0),
        ("children", 10**6),
        ("roots", -(10**6)),
        ("leaf_outputs", 1),
        ("leaf_starts", 5),
    ],
)
def test_an_index_out_of_place_never_reaches_the_kernel(field, value):
    table = np.random.default_rng(0).random((30, 3))
    fields = ForestRegressor(trees=3).fit(table, table[:, 0]).predictor_.model_dump()
    fields[field].flat[0] = value
    with pytest.raises(ValidationError):
        TreeEnsemble(**fields)
