"""Prediction by a forest of 500 trees on Dong's 132 features, in ns per pixel and tree."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestRegressor

import standwise
from benchmarks import scenes
from benchmarks.measuring import Row, seconds
from standwise import simulation
from standwise.learners.trees import TreeEnsemble

TREES, SIDE = 500, 256


def plots() -> simulation.Plots:
    return simulation.survey(scenes.forest(), 45, seed=7)


def fitted(window: int) -> tuple[RandomForestRegressor, np.ndarray]:
    """A forest fitted as Dong's is, to 5 × 5 pixels of 45 plots, and planes to predict from."""
    image = scenes.image()
    planes = np.concatenate(
        [image, *(standwise.glcm(band, window, directions="each") for band in image)]
    )
    rows = ((scenes.forest().size_m - plots().y) / scenes.PIXEL_M).astype(int)
    columns = (plots().x / scenes.PIXEL_M).astype(int)
    table = np.concatenate(
        [
            planes[:, row - 2 : row + 3, column - 2 : column + 3].reshape(132, -1).T
            for row, column in zip(rows, columns, strict=True)
        ]
    )
    forest = RandomForestRegressor(TREES, max_features=44, min_samples_split=6, random_state=0)
    forest.fit(table, plots().biomass_mg_ha.repeat(25))
    return forest, np.ascontiguousarray(planes[:, 300 : 300 + SIDE, 300 : 300 + SIDE])


def flatten(forest: RandomForestRegressor) -> TreeEnsemble:
    """A fitted scikit-learn forest as ours, so that both predict from the same trees."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    firsts = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    children = np.concatenate(
        [
            np.stack([tree.children_left, tree.children_right], axis=1) + first
            for tree, first in zip(trees, firsts, strict=True)
        ]
    )
    is_split = children[:, 0] != children[:, 1]
    links = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split))

    # A float32 is below a float64 threshold exactly when it is below the threshold rounded down.
    exact = np.concatenate([tree.threshold for tree in trees])[is_split]
    rounded = exact.astype(np.float32)
    thresholds = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)

    values = np.concatenate([tree.value[tree.children_left < 0, 0] for tree in trees])
    kept = (values != 0) | (values.shape[1] == 1)
    return TreeEnsemble(
        inputs=forest.n_features_in_,
        outputs=values.shape[1],
        roots=links[firsts],
        features=np.concatenate([tree.feature for tree in trees])[is_split],
        thresholds=thresholds,
        children=links[children[is_split]],
        leaf_starts=np.concatenate([[0], np.cumsum(kept.sum(axis=1))]),
        leaf_outputs=np.nonzero(kept)[1].astype(np.int32),
        leaf_values=values[kept],
    )


def as_table(planes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(planes.reshape(len(planes), -1).T)


def daal4py(forest: RandomForestRegressor, table: np.ndarray) -> float | None:
    try:
        import daal4py
        import treelite
    except ImportError:
        return None
    daal4py.daalinit(1)
    model = daal4py.mb.convert_model(treelite.sklearn.import_model(forest))
    return seconds(lambda: model.predict(table)) / len(table) / TREES * 1e9


def compare(window: int, targets: tuple[str, str]) -> Iterator[Row]:
    forest, planes = fitted(window)
    predictor, table = flatten(forest), as_table(planes)
    scale = 1e9 / len(table) / TREES
    ours = seconds(lambda: predictor.predict_planes(planes), 5) * scale
    work = f"Forest on window-{window} textures, ns/pixel/tree"
    yield Row(work, ours, "daal4py", daal4py(forest, table), targets[0])
    yield Row(
        work, ours, "scikit-learn", seconds(lambda: forest.predict(table)) * scale, targets[1]
    )


def rows(folder: Path) -> Iterator[Row]:
    yield from compare(37, ("5x", "12x"))
    yield from compare(5, ("2.5x", "5x"))
