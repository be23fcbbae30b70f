"""Linear models as plain arrays.

The kernels add each pixel's terms in one order. A BLAS product would round differently with the
tile's shape, and the map would then depend on the tile size.
"""

import math
from typing import Literal, Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from standwise.arrays import Floats
from standwise.compiled import kernel
from standwise.learners.exponential import DOUBLE, exp2
from standwise.learners.predictor import Predictor
from standwise.simd import load, store, where
from standwise.values import Float64s, require

RUN = 512  # pixels whose sums stay in cache while the inputs pass
LANES, LOG2_E = 32, np.log2(np.e)


class LinearQuantity(Predictor):
    """A weighted sum of the inputs or their logarithms, for a quantity or its logarithm."""

    kind: Literal["linear"] = "linear"
    weights: Float64s  # (inputs,)
    intercept: float
    # An input with a floor above 0 enters as log(max(input + shift, floor)).
    shifts: Float64s
    floors: Float64s
    # With a factor, the quantity is factor × exp(sum) − target_shift.
    factor: PositiveFloat | None = None
    target_shift: float = 0.0
    limits: tuple[float, float]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            self.outputs == 1
            and self.weights.shape == self.shifts.shape == self.floors.shape == (self.inputs,),
            "the linear model's arrays have the wrong shapes",
        )
        require(self.limits[0] <= self.limits[1], "the limits are in the wrong order")
        return self

    def predict_planes(self, planes: Floats) -> Floats:
        terms = self.weights[None], np.array([self.intercept]), self.shifts, self.floors
        sums = _weighted_sums(as_columns(planes, self.inputs), *terms)
        if self.factor:
            _back_transform(sums[0], self.factor, self.target_shift)
        return np.clip(sums, *self.limits).reshape(1, *planes.shape[1:])


class LinearClasses(Predictor):
    """Class probabilities as the softmax of a weighted sum for each class."""

    kind: Literal["linear-classes"] = "linear-classes"
    weights: Float64s  # (outputs, inputs)
    intercepts: Float64s

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            self.weights.shape == (self.outputs, self.inputs)
            and self.intercepts.shape == (self.outputs,),
            "the linear model's arrays have the wrong shapes",
        )
        return self

    def predict_planes(self, planes: Floats) -> Floats:
        columns, no_logs = as_columns(planes, self.inputs), np.zeros(self.inputs)
        sums = _weighted_sums(columns, self.weights, self.intercepts, no_logs, no_logs)
        softmax_in_place(sums)
        return sums.reshape(self.outputs, *planes.shape[1:])


def as_columns(planes: Floats, inputs: int) -> Floats:
    """(inputs, pixels) as kernels take it. The reshape fails on the wrong number of planes."""
    return np.ascontiguousarray(planes, np.float32).reshape(inputs, math.prod(planes.shape[1:]))


@kernel
def softmax_in_place(scores: Floats) -> None:
    """Turn (classes, pixels) into probabilities. A pixel of NaN stays so."""
    classes, pixels = scores.shape
    run = np.zeros((classes, LANES))
    for start in range(0, pixels, LANES):
        count, first = np.uint64(min(LANES, pixels - start)), np.uint64(start)
        for code in range(classes):
            for pixel in range(count):
                run[code, pixel] = scores[code, first + pixel]
        top = load(run, 0, LANES)
        for code in range(classes):
            score = load(run, code * LANES, LANES)
            top = where(score > top, score, top)
        total = top - top
        for code in range(classes):
            power = exp2((load(run, code * LANES, LANES) - top) * LOG2_E, LANES, DOUBLE)
            store(run, code * LANES, power)
            total += power
        for code in range(classes):
            store(run, code * LANES, load(run, code * LANES, LANES) / total)
            for pixel in range(count):
                scores[code, first + pixel] = run[code, pixel]


@kernel
def _back_transform(sums: Floats, factor: float, shift: float) -> None:
    for pixel in range(len(sums)):
        sums[pixel] = factor * np.exp(sums[pixel]) - shift


@kernel
def _weighted_sums(
    columns: Floats, weights: Floats, intercepts: Floats, shifts: Floats, floors: Floats
) -> Floats:
    sums, terms = np.empty((len(weights), columns.shape[1])), np.empty(RUN)
    for start in range(0, columns.shape[1], RUN):
        for output in range(len(weights)):
            sums[output, start : start + RUN] = intercepts[output]
        for feature in range(len(columns)):
            values = columns[feature, start : start + RUN]
            for pixel in range(len(values)):
                terms[pixel] = values[pixel]
            if floors[feature] > 0:
                for pixel in range(len(values)):
                    terms[pixel] = np.log(max(terms[pixel] + shifts[feature], floors[feature]))
            for pixel in range(len(values)):
                terms[pixel] += values[pixel] - values[pixel]  # NaN unless the value is finite
            for output in range(len(weights)):
                run, weight = sums[output, start : start + RUN], weights[output, feature]
                for pixel in range(len(run)):
                    run[pixel] += weight * terms[pixel]
    return sums
