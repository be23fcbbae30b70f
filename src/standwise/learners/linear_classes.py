"""Linear classifiers: discriminant analysis with shrinkage, and logistic regression."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field
from scipy.optimize import minimize
from scipy.special import log_softmax

from standwise.arrays import Array, Floats, Integers
from standwise.learners.estimator import Classifier, Learner
from standwise.learners.tuning import (
    Scaling,
    brier_scores,
    draw_rows,
    held_out_sets,
    label_means,
    label_numbers,
)
from standwise.learners.weighted_sums import LinearClasses, softmax_in_place

FOLDS = 5
EVENING = {"observed": 0, "halfway": 0.5, "equal": 1}  # the power of a class's size to divide by
# The strongest first, so that it wins a tie.
SHRINKAGES = (1, 0.8, 0.5, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6)
PENALTIES = tuple(np.logspace(1, -6, 15))
UNTUNED = 0.01
WORSE_STEPS = 3  # a search ends this far past its best value
LDA_SEARCH_ROWS, LOGISTIC_SEARCH_ROWS = 20_000, 4000
TINY_VARIANCE = 1e-9
TYPICAL_CURVATURE = 0.02  # of a row's log loss, p (1 − p); it sets the pace, not the answer
MOST_STEPS = 500


class _Fit(NamedTuple):
    weights: Array  # (features, classes)
    intercepts: Array


@dataclass(repr=False, eq=False)
class _LinearClassifier(Learner):
    priors: Annotated[
        Literal["observed", "halfway", "equal"],
        Field(description="classes are as common as among the labels, all equally so, or between"),
    ] = "observed"

    def _path(
        self, terms: Floats, classes: Integers, labels: Integers, strengths: Iterable[float]
    ) -> Iterator[_Fit]:
        """A fit for each strength of regularisation. Every class from 0 up has rows."""
        raise NotImplementedError

    def _row_weights(self, classes: Integers, labels: Integers) -> Floats:
        """They sum to 1. A large crown weighs no more than a small one."""
        weights = 1 / np.bincount(labels)[labels]
        weights /= np.bincount(classes, weights)[classes] ** EVENING[self.priors]
        return np.asarray(weights / weights.sum())

    def _search(
        self, table: Floats, classes: Integers, groups: Array, grid: tuple[float, ...], most: int
    ) -> float:
        """Judged by label: shrinkage that suits noisy single pixels is too strong for crowns."""
        random = np.random.default_rng(self.random_state)
        rows = draw_rows(groups, most, random, classes)
        terms, classes = Scaling.of(table).apply(table[rows]), classes[rows]
        labels = label_numbers(groups[rows], classes)
        folds, weights = (
            held_out_sets(groups[rows], FOLDS, random),
            self._row_weights(classes, labels),
        )

        def losses(held_out: Array) -> Iterator[float]:
            seen, codes = np.unique(classes[~held_out], return_inverse=True)
            _, firsts, tested = np.unique(labels[held_out], return_index=True, return_inverse=True)
            truth, shares = classes[held_out][firsts], np.bincount(tested, weights[held_out])
            columns, pooled = terms[held_out].T, np.zeros((len(firsts), classes.max() + 1))
            for fit in self._path(terms[~held_out], codes, labels[~held_out], grid):
                probabilities = fit.weights.T @ columns + fit.intercepts[:, None]
                softmax_in_place(probabilities)
                pooled[:, seen] = label_means(probabilities.T, tested)
                yield float(brier_scores(pooled, truth) @ shares)

        totals: list[float] = []
        for of_folds in zip(*map(losses, folds), strict=True):
            totals.append(sum(of_folds))
            if self._is_past_best(totals):
                break
        return float(grid[np.argmin(totals)]) if totals else UNTUNED

    def _is_past_best(self, losses: list[float]) -> bool:
        return False

    def _finish(
        self, table: Floats, classes: Integers, groups: Array, strength: float
    ) -> LinearClasses:
        scaling = Scaling.of(table)
        fit = next(
            self._path(scaling.apply(table), classes, label_numbers(groups, classes), [strength])
        )
        weights = fit.weights.T * scaling.factors
        return LinearClasses(
            inputs=table.shape[1],
            outputs=len(weights),
            weights=weights,
            intercepts=fit.intercepts - weights @ scaling.means,
        )


@dataclass(repr=False, eq=False)
class _Discriminant(_LinearClassifier):
    shrinkage: Annotated[
        float | None,
        Field(ge=0, le=1, description="how far the covariance is pulled to a sphere (searched)"),
    ] = None


class DiscriminantClassifier(Classifier, _Discriminant):
    """Linear discriminant analysis on standardised features.

    The pooled covariance S becomes (1 − shrinkage) S + shrinkage × mean(diag S) I. Ledoit and
    Wolf's formula takes rows to be independent, and a crown's pixels are not: hence a search.
    """

    shrinkage_: float

    def _fit(self, table: Floats, targets: Array, groups: Array) -> None:
        self.shrinkage_ = (
            self._search(table, targets, groups, SHRINKAGES, LDA_SEARCH_ROWS)
            if self.shrinkage is None
            else self.shrinkage
        )
        self.predictor_ = self._finish(table, targets, groups, self.shrinkage_)

    def _path(
        self, terms: Floats, classes: Integers, labels: Integers, strengths: Iterable[float]
    ) -> Iterator[_Fit]:
        weights = 1 / np.bincount(labels)[labels]
        members = np.eye(classes.max() + 1)[classes] * weights[:, None]
        means = members.T @ terms / members.sum(axis=0)[:, None]
        within = (terms - means[classes]) * np.sqrt(weights / weights.sum())[:, None]
        variances, axes = np.linalg.eigh(within.T @ within)
        centres, priors = means @ axes, np.bincount(classes, self._row_weights(classes, labels))

        def fit(shrinkage: float) -> _Fit:
            shrunk = (1 - shrinkage) * variances + shrinkage * variances.mean()
            slopes = centres / np.maximum(shrunk, TINY_VARIANCE)
            return _Fit(axes @ slopes.T, np.log(priors) - (slopes * centres).sum(axis=1) / 2)

        return map(fit, strengths)  # a generator would hold on to the rows of every fold


@dataclass(repr=False, eq=False)
class _Logistic(_LinearClassifier):
    penalty: Annotated[
        float | None, Field(ge=1e-9, le=1e9, description="ridge penalty (searched)")
    ] = None


class LogisticClassifier(Classifier, _Logistic):
    """Minimises mean multinomial log loss + penalty × Σ weight² / 2, on standardised features."""

    penalty_: float

    def _fit(self, table: Floats, targets: Array, groups: Array) -> None:
        self.penalty_ = self.penalty or self._search(
            table, targets, groups, PENALTIES, LOGISTIC_SEARCH_ROWS
        )
        self.predictor_ = self._finish(table, targets, groups, self.penalty_)

    def _is_past_best(self, losses: list[float]) -> bool:
        """Weak penalties are slow to fit, so they are tried only while they help."""
        return len(losses) - 1 - int(np.argmin(losses)) >= WORSE_STEPS

    def _path(
        self, terms: Floats, classes: Integers, labels: Integers, strengths: Iterable[float]
    ) -> Iterator[_Fit]:
        # Bands repeat each other, which stalls L-BFGS. It runs on rescaled principal axes instead.
        variances, axes = np.linalg.eigh(terms.T @ terms / len(terms))
        design = np.column_stack([terms @ axes, np.ones(len(terms))])
        weights = np.zeros((design.shape[1], classes.max() + 1))
        for penalty in strengths:
            penalties = np.append(np.full(len(axes), penalty), 0)[:, None]
            curvatures = TYPICAL_CURVATURE * np.append(variances.clip(0), 1)[:, None] + penalties
            loss = partial(
                _log_loss, design, classes, self._row_weights(classes, labels), penalties
            )
            weights = _minimise(loss, weights, curvatures**-0.5)
            yield _Fit(axes @ weights[:-1], weights[-1])


def _log_loss(
    design: Floats, classes: Integers, row_weights: Floats, penalties: Floats, weights: Floats
) -> tuple[float, Floats]:
    """The penalised loss, and its gradient."""
    # Classes go first, since sums along a short last axis are slow.
    logs, truth = log_softmax(weights.T @ design.T, axis=0), (classes, np.arange(len(classes)))
    errors = np.exp(logs)
    errors[truth] -= 1
    loss = (penalties * weights**2).sum() / 2 - logs[truth] @ row_weights
    return loss, ((errors * row_weights) @ design).T + penalties * weights


def _minimise(
    loss: Callable[[Floats], tuple[float, Floats]], start: Floats, units: Floats
) -> Array:
    def in_units(flat: Floats) -> tuple[float, Floats]:
        value, gradient = loss(flat.reshape(start.shape) * units)
        return value, (gradient * units).ravel()

    options = {"gtol": 1e-6, "ftol": 1e-13, "maxiter": MOST_STEPS}
    found = minimize(
        in_units, (start / units).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return np.asarray(found.x.reshape(start.shape) * units)
