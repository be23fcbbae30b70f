"""Jeffries-Matusita (JM) distances between classes, and floating selection of features by them.

JM runs from 0, for classes that look alike, to √2, for classes that never overlap. It takes each
class to be Gaussian.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from standwise.arrays import Array, Floats
from standwise.errors import StandwiseError

Criterion = Literal["mean", "minimum"]
MAX_JM = math.sqrt(2)
MOST_FEATURES, TOLERANCE = 30, 0.001
RIDGE = 1e-6
# With fewer rows than this for each feature, a covariance is so flat that noise seems to separate.
ROWS_A_FEATURE = 3
# A backward step must gain more than rounding can, or the search could go round in circles.
LEAST_GAIN = 1e-9


@dataclass(frozen=True)
class Selection:
    columns: list[int]  # the smallest subset that is within the tolerance of the best
    separability: float  # its JM
    by_size: list[tuple[list[int], float]]  # the best subset found of 1, 2 ... features, and its JM


def jm_importance(table: ArrayLike, classes: ArrayLike, criterion: Criterion = "mean") -> Floats:
    """Each column's own JM distance: the mean or minimum over all pairs of classes.

    >>> table = np.c_[[-1, -1, 0, 1, 1, 1, 1, 2, 3, 3]]  # unit variances, and means 2 apart
    >>> jm_importance(table, [0] * 5 + [1] * 5).round(4)
    array([0.8871])
    """
    return _Subset(table, classes, 1, criterion).with_each()


def sffs(
    table: ArrayLike,
    classes: ArrayLike,
    most: int = MOST_FEATURES,
    criterion: Criterion = "mean",
    tolerance: float = TOLERANCE,
) -> Selection:
    """Choose up to `most` columns by sequential forward floating selection (Pudil et al. 1994).

    Give it training rows only. Constant columns are never chosen, and a subset has at most one
    feature for every three rows. A class with fewer than three rows for each of `most` features
    borrows the rest of its covariance from all the classes together.
    """
    subset = _Subset(table, classes, most, criterion)
    if not subset.varies.any():
        raise StandwiseError("Every feature is constant, so there is nothing to select.")
    best: dict[int, tuple[list[int], float]] = {}

    def is_record(columns: list[int], separability: float) -> bool:
        beats = separability > best.get(len(columns), ([], -1))[1] + LEAST_GAIN
        if beats:
            best[len(columns)] = sorted(columns), float(separability)
        return bool(beats)

    while len(subset.columns) < subset.most:
        scores = np.where(subset.varies, subset.with_each(), -1)
        scores[subset.columns] = -1
        subset.add(int(scores.argmax()))
        is_record(subset.columns, scores.max())
        while len(subset.columns) > 2:
            scores = subset.without_each()
            weakest = subset.columns[scores.argmax()]
            if not is_record(
                [each for each in subset.columns if each != weakest], float(scores.max())
            ):
                break
            subset.remove(weakest)
    by_size = [best[size] for size in sorted(best)]
    enough = max(separability for _, separability in by_size) - tolerance
    return Selection(*next(each for each in by_size if each[1] >= enough), by_size)


class _Subset:
    """Chosen columns, with Cholesky factors of each class's and each pair's mean covariance.

    The factors also span the columns not chosen. So each one's variance and difference of means,
    given the chosen ones, is at hand, and trying it costs a few operations a pair.
    """

    def __init__(self, table: ArrayLike, classes: ArrayLike, most: int, criterion: Criterion):
        values, codes = _checked(table, classes, most, criterion)
        self.criterion = criterion
        self.varies = np.ptp(values, axis=0) > 0
        values = (values - values[0]) / np.where(self.varies, values.std(axis=0), 1)
        rows = [values[codes == code] for code in range(codes.max() + 1)]
        means = np.array([each.mean(axis=0) for each in rows])
        self.centred = [each - mean for each, mean in zip(rows, means, strict=True)]
        self.freedom = np.bincount(codes)[:, None] - 1
        affordable = int(self.freedom.sum()) // ROWS_A_FEATURE
        self.most = max(1, min(most, int(self.varies.sum()), affordable))
        self.first, self.second = np.triu_indices(len(rows), 1)

        self.columns: list[int] = []
        self.variances = self._covariances([(each**2).sum(axis=0) for each in self.centred]) + RIDGE
        self.differences = means[self.first] - means[self.second]
        self.factors = np.empty((len(self.variances), self.most, values.shape[1]))
        self.whitened = np.empty((len(self.first), self.most))  # the differences, over the factors
        self.distances = np.zeros((len(self.first), self.most + 1))  # Bhattacharyya's, by size

    def _covariances(self, sums: list[Floats]) -> Floats:
        """From each class's sums of products: a row for each class, then for each pair."""
        pooled = np.sum(sums, axis=0) / max(int(self.freedom.sum()), 1)
        borrowed = np.maximum(ROWS_A_FEATURE * self.most - self.freedom, 0)
        own = (sums + borrowed * pooled) / (self.freedom + borrowed)
        return np.concatenate([own, (own[self.first] + own[self.second]) / 2])

    def _gains(self, variances: Floats, differences: Floats) -> Floats:
        """What features add to each pair's Bhattacharyya distance, given the other chosen ones."""
        logs, classes = np.log(variances), len(self.centred)
        by_spread = logs[classes:] - (logs[self.first] + logs[self.second]) / 2
        return np.asarray(differences**2 / variances[classes:] / 8 + by_spread / 2)

    def _separability(self, gains: Floats) -> Floats:
        distances = self.distances[:, len(self.columns), None] + gains
        jm = np.sqrt(-2 * np.expm1(-np.maximum(distances, 0)))
        return np.asarray(jm.mean(axis=0) if self.criterion == "mean" else jm.min(axis=0))

    def with_each(self) -> Floats:
        """The JM if each of the table's columns were added."""
        return self._separability(self._gains(np.maximum(self.variances, RIDGE), self.differences))

    def without_each(self) -> Floats:
        """The JM if each chosen column were removed."""
        size, classes = len(self.columns), len(self.centred)
        inverses = np.linalg.inv(np.triu(self.factors[:, :size, self.columns]))
        variances = 1 / (inverses**2).sum(axis=2)
        weights = (inverses[classes:] @ self.whitened[:, :size, None])[..., 0]
        return self._separability(-self._gains(variances, weights * variances[classes:]))

    def add(self, column: int) -> None:
        size, classes = len(self.columns), len(self.centred)
        row = self._covariances([each[:, column] @ each for each in self.centred])
        row[:, column] += RIDGE
        row -= (self.factors[:, None, :size, column] @ self.factors[:, :size])[:, 0]
        variance = np.maximum(row[:, [column]], RIDGE)
        gain = self._gains(variance, self.differences[:, [column]])
        self.distances[:, size + 1] = self.distances[:, size] + gain[:, 0]
        self.factors[:, size] = row / np.sqrt(variance)
        self.whitened[:, size] = self.differences[:, column] / np.sqrt(variance[classes:, 0])
        self.columns.append(column)
        self._condition(size, 1)

    def remove(self, column: int) -> None:
        """Undo the additions back to this one, and make the later ones again."""
        place = self.columns.index(column)
        for step in range(place, len(self.columns)):
            self._condition(step, -1)
        self.columns, later = self.columns[:place], self.columns[place + 1 :]
        for each in later:
            self.add(each)

    def _condition(self, step: int, sign: int) -> None:
        row = self.factors[:, step]
        self.variances -= sign * row**2
        self.differences -= sign * row[len(self.centred) :] * self.whitened[:, [step]]


def _checked(
    table: ArrayLike, classes: ArrayLike, most: int, criterion: str
) -> tuple[Floats, Array]:
    values, labels = np.asarray(table, np.float64), np.asarray(classes)
    if values.ndim != 2 or labels.shape != values.shape[:1]:
        raise StandwiseError(
            f"Give a table of (rows, features) and a class for each row, not the shapes "
            f"{values.shape} and {labels.shape}."
        )
    if not np.isfinite(values).all():
        raise StandwiseError("The table has missing values. Leave those rows or columns out.")
    if criterion not in ("mean", "minimum"):
        raise StandwiseError(f"The criterion is mean or minimum, not '{criterion}'.")
    if most < 1:
        raise StandwiseError(f"most must be 1 or more, not {most}.")
    names, codes = np.unique(labels, return_inverse=True)
    if len(names) < 2:
        raise StandwiseError("Separability needs at least two classes.")
    return values, codes
