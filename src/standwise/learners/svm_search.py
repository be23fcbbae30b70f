"""Choosing a support vector machine's settings on held-out groups."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from standwise.arrays import Floats, Integers
from standwise.learners.tuning import brier_scores

# Steps in (C, gamma, epsilon). A wider kernel needs a higher C, so good settings lie on a diagonal.
STEPS = (
    (-1, 0, 0),
    (1, 0, 0),
    (1, -1, 0),
    (0, -1, 0),
    (0, 1, 0),
    (-1, 1, 0),
    (0, 0, 1),
    (0, 0, -1),
)
LEAST_GAIN = 1e-3
SLOPES = (1e-2, 1e3)


class Setting(NamedTuple):
    c: float
    gamma: float
    epsilon: float


class Axis(NamedTuple):
    values: tuple[float, ...]
    start: int = 0


def sigest(terms: Floats, random: np.random.Generator) -> float:
    """1 / the median squared distance between random rows: the middle value of kernlab's sigest."""
    # kernlab draws n / 2 pairs, which leaves the answer for a few plots to chance.
    first, second = random.integers(len(terms), size=(2, max(len(terms) // 2, 1000)))
    squares = ((terms[first] - terms[second]) ** 2).sum(axis=1)
    return float(1 / np.median(squares[squares > 0])) if squares.any() else 1.0


def descend(loss: Callable[[Setting], float], axes: tuple[Axis, Axis, Axis]) -> Setting:
    """Walk a grid downhill until no neighbour is better.

    This visits a fraction of the grid, and keeps out of the corners where fits are slowest.
    """

    def setting(point: tuple[int, ...]) -> Setting:
        return Setting(*(axis.values[index] for axis, index in zip(axes, point, strict=True)))

    here = tuple(axis.start for axis in axes)
    lowest, seen, steps = loss(setting(here)), {here}, list(STEPS)
    while True:
        for step in steps:
            point = tuple(index + change for index, change in zip(here, step, strict=True))
            inside = all(0 <= i < len(axis.values) for i, axis in zip(point, axes, strict=True))
            if point in seen or not inside:
                continue
            seen.add(point)
            if (found := loss(setting(point))) < lowest * (1 - LEAST_GAIN):
                here, lowest = point, found
                steps.sort(key=step.__ne__)  # what helped is tried first
                break
        else:
            return setting(here)


def calibrate(
    scores: Floats, classes: Integers, weights: Floats, groups: int
) -> tuple[float, float]:
    """The slope that turns held-out (rows, classes) scores into probabilities, and their error.

    A class that a fold never saw scores −inf. As in Platt's method, the truth is softened by about
    one group, so that a few samples which all came out right do not claim certainty.
    """
    known = np.isfinite(scores)
    truth = known / known.sum(axis=1, keepdims=True) / (groups + 1)
    truth[np.arange(len(classes)), classes] += groups / (groups + 1)
    # Classes go first, since sums along a short last axis are slow.
    behind = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T)
    true_lag = (truth * weights[:, None]).T[known.T] @ behind[known.T]

    def log_loss(log_slope: float) -> float:
        slope = np.exp(log_slope)
        return float(np.log(np.exp(slope * behind).sum(axis=0)) @ weights - slope * true_lag)

    slope = np.exp(minimize_scalar(log_loss, bounds=np.log(SLOPES), options={"xatol": 0.01}).x)
    errors = brier_scores(softmax(slope * behind, axis=0).T, classes)
    return float(slope), float(np.average(errors, weights=weights))
