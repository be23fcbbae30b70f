"""Support vector machines as plain arrays."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from standwise.arrays import Floats, Integers
from standwise.compiled import kernel
from standwise.learners.kernel_functions import Expansion, KernelFunction
from standwise.learners.predictor import Predictor
from standwise.learners.weighted_sums import as_columns, softmax_in_place
from standwise.values import Float64s, Int32s, Value, require

CHUNK = 512  # pixels whose inputs stay in cache while the support vectors pass
WINNING_LEAD = 1e-3


class Machines(Value):
    """Decision functions, intercept + Σ coefficient × kernel(vector, pixel), that share vectors.

    A vector matters to few of a classifier's pairs, so each lists its coefficients that are not 0.
    """

    means: Float64s  # (inputs,) pixels are standardised as (pixel − mean) × factor
    factors: Float64s
    kernel: Literal["rbf", "polynomial", "sigmoid"]
    gamma: PositiveFloat
    coef0: float
    degree: Annotated[int, Field(ge=1, le=10)]
    vectors: Float64s  # (vectors, inputs), standardised
    starts: Int32s  # (vectors + 1,) into the two arrays below
    machines: Int32s
    coefficients: Float64s
    intercepts: Float64s  # (machines,)
    single_precision: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        """The kernel trusts every index, so a damaged file must stop here."""
        inputs, entries = self.means.size, self.coefficients.size
        require(
            self.means.shape == self.factors.shape == (inputs,)
            and self.vectors.shape == (self.starts.size - 1, inputs)
            and self.starts.ndim == self.intercepts.ndim == 1
            and self.machines.shape == self.coefficients.shape == (entries,),
            "the support vectors' arrays have the wrong shapes",
        )
        require(
            self.starts[0] == 0
            and self.starts[-1] == entries
            and np.all(self.starts[1:] >= self.starts[:-1])
            and np.all((self.machines >= 0) & (self.machines < self.intercepts.size)),
            "a support vector points outside the model",
        )
        return self

    @cached_property
    def _expansion(self) -> Expansion:
        function = KernelFunction(self.kernel, self.gamma, self.coef0, self.degree)
        real = np.float32 if self.single_precision else np.float64
        entries = self.starts, self.machines, self.coefficients
        return function.expansion(self.vectors, *entries, len(self.intercepts), real)

    def decide(self, planes: Floats) -> Iterator[tuple[Integers, Floats]]:
        """Chunks of the pixels that have data: their flat indices, and (machines, pixels)."""
        columns = as_columns(planes, self.means.size)
        valid = np.flatnonzero(np.isfinite(columns).all(axis=0))
        for start in range(0, len(valid), CHUNK):
            pixels = valid[start : start + CHUNK]
            yield pixels, self._decide(columns, pixels)

    def _decide(self, columns: Floats, pixels: Integers) -> Floats:
        real = np.float32 if self.single_precision else np.float64
        packed = self._expansion.function.pack(columns, pixels, self.means, self.factors, real)
        return np.add(self._expansion.at(packed), self.intercepts[:, None], order="C")


class SupportQuantity(Predictor):
    """One machine, which predicts a standardised quantity."""

    kind: Literal["svr"] = "svr"
    machines: Machines
    mean: float
    spread: PositiveFloat
    limits: tuple[float, float]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            self.machines.means.size == self.inputs
            and self.machines.intercepts.size == self.outputs == 1,
            "the machine does not match the inputs and outputs",
        )
        require(self.limits[0] <= self.limits[1], "the limits are in the wrong order")
        return self

    def predict_planes(self, planes: Floats) -> Floats:
        out = np.full((1, *planes.shape[1:]), np.nan)
        for pixels, decisions in self.machines.decide(planes):
            out.flat[pixels] = np.clip(decisions[0] * self.spread + self.mean, *self.limits)
        return out


class SupportClasses(Predictor):
    """A machine for each pair of classes, in the order (0, 1), (0, 2) … (1, 2) …

    Probabilities are softmax(slope × `class_scores`), so the likeliest class is the vote's winner.
    """

    kind: Literal["svc"] = "svc"
    machines: Machines
    slope: PositiveFloat

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            self.machines.means.size == self.inputs
            and 2 * self.machines.intercepts.size == self.outputs * (self.outputs - 1) > 0,
            "the machines do not match the inputs and outputs",
        )
        return self

    def predict_planes(self, planes: Floats) -> Floats:
        out = np.full((self.outputs, *planes.shape[1:]), np.nan)
        for pixels, decisions in self.machines.decide(planes):
            scores = self.slope * class_scores(decisions, self.outputs)
            softmax_in_place(scores)
            out.reshape(self.outputs, -1)[:, pixels] = scores
        return out


@kernel
def class_scores(decisions: Floats, classes: int) -> Floats:
    """(pairs, pixels) to (classes, pixels): each class's margin against its closest rival.

    A class that beats all others has the only positive score. Where none does, the class with the
    most votes is lifted just above the rest; the higher score settles a tied vote.
    """
    count = decisions.shape[1]
    scores, votes = np.full((classes, count), np.inf), np.zeros((classes, count), np.int64)
    pair = 0
    for first in range(classes):
        for second in range(first + 1, classes):
            for pixel in range(count):
                margin = decisions[pair, pixel]
                scores[first, pixel] = min(scores[first, pixel], margin)
                scores[second, pixel] = min(scores[second, pixel], -margin)
                votes[first, pixel] += margin > 0
                votes[second, pixel] += margin <= 0
            pair += 1
    for pixel in range(count):
        own, tally, winner = scores[:, pixel], votes[:, pixel], 0
        for rival in range(1, classes):
            if (tally[rival], own[rival]) > (tally[winner], own[winner]):
                winner = rival
        for rival in range(classes):
            if rival != winner:
                own[winner] = max(own[winner], own[rival] + WINNING_LEAD)
    return scores
