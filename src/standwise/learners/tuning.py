"""What the tabular learners share: scaling, and searches that keep groups whole."""

from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.assessment.folds import grouped_folds

ROWS_KEPT_OF_A_CLASS = 20

Reach = Annotated[
    float,
    Field(
        ge=0,
        le=1e6,
        description="how far predictions may pass the training values, as a share of their range",
    ),
]


class Scaling(NamedTuple):
    means: Array
    factors: Array  # 1 / the sample standard deviation, and 0 for a constant column

    @classmethod
    def of(cls, table: Floats) -> Self:
        means = table.mean(axis=0, dtype=np.float64)
        spreads = table.std(axis=0, dtype=np.float64, ddof=min(1, len(table) - 1))
        # Rounding noise in a float32 constant would be blown up into a feature.
        varies = np.ptp(table, axis=0) > 4 * np.finfo(np.float32).eps * np.abs(means)
        return cls(means, np.divide(1, spreads, out=np.zeros_like(means), where=varies))

    def apply(self, table: Floats) -> Floats:
        return (table - self.means) * self.factors


def limits(targets: Floats, reach: float) -> tuple[float, float]:
    """The lowest and highest prediction. What was never negative stays so."""
    low, high = float(targets.min()), float(targets.max())
    beyond = reach * (high - low)
    return max(low - beyond, 0.0 if low >= 0 else -np.inf), high + beyond


def held_out_sets(groups: Array, count: int, random: np.random.Generator) -> list[Booleans]:
    """The rows of each fold. One group cannot be divided, and gives none."""
    folds = grouped_folds(groups, count, int(random.integers(2**32)))
    return [folds == fold for fold in range(folds.max() + 1)] if folds.any() else []


def draw_rows(
    groups: Array, most: int, random: np.random.Generator, classes: Integers | None = None
) -> Integers:
    """At most so many rows, taken from each group in turn. No class is left out."""
    if len(groups) <= most:
        return np.arange(len(groups))
    chance = random.random(len(groups))
    turns = _ranks_within(groups, chance) + chance
    if classes is not None:
        count = int(classes.max()) + 1
        most = max(most, count)
        turns[_ranks_within(classes, turns) < min(ROWS_KEPT_OF_A_CLASS, most // count)] = -1
    return np.sort(np.argsort(turns, kind="stable")[:most])


def _ranks_within(groups: Array, values: Floats) -> Integers:
    codes = np.unique(groups, return_inverse=True)[1]
    order = np.lexsort((values, codes))
    ranks = np.empty(len(codes), int)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks


def brier_scores(probabilities: Floats, classes: Integers) -> Floats:
    """Each row's squared error. It is smoother than accuracy, and no one row can dominate it."""
    truth = probabilities[np.arange(len(classes)), classes]
    return np.asarray((probabilities**2).sum(axis=1) - 2 * truth + 1)


def label_numbers(groups: Array, targets: Array) -> Integers:
    """Number the labels behind some rows: those of one group that share a target."""
    codes = [np.unique(each, return_inverse=True)[1] for each in (groups, targets)]
    return np.unique(codes[0] * (codes[1].max() + 1) + codes[1], return_inverse=True)[1]


def label_means(rows: Floats, labels: Integers) -> Floats:
    sums = np.stack([np.bincount(labels, column) for column in rows.T], axis=1)
    return np.asarray(sums / np.bincount(labels)[:, None])
