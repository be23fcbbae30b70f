"""Linear axes through many planes, as PCA and MNF find them."""

from typing import Self

import numpy as np
from pydantic import model_validator

from standwise.arrays import Floats
from standwise.compiled import kernel
from standwise.values import Float64s, Value, require

CHUNK = 1024


class Axes(Value):
    mean: Float64s  # (planes,)
    weights: Float64s  # (axes, planes)
    eigenvalues: Float64s  # descending; also of the axes that were not kept

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            self.weights.ndim == 2
            and self.weights.size
            and self.mean.shape == self.weights.shape[1:]
            and self.eigenvalues.ndim == 1,
            "the axes have the wrong shapes",
        )
        return self

    def project(self, planes: Floats) -> Floats:
        """Scores as float32 (axes, ...), from (planes, ...). NaN where any plane is."""
        flat = np.ascontiguousarray(planes, np.float32).reshape(len(self.mean), -1)
        scores = _project(flat, self.mean.astype(np.float32), self.weights.astype(np.float32))
        return scores.reshape(len(self.weights), *planes.shape[1:])


def with_fixed_signs(vectors: Floats) -> Floats:
    """Rows turned so that each one's largest loading is positive."""
    largest = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1)[:, None], axis=1)
    return np.where(largest < 0, -vectors, vectors)


@kernel
def _project(flat: Floats, mean: Floats, weights: Floats) -> Floats:
    """A matrix product whose rounding, unlike BLAS's, does not depend on the tile."""
    scores = np.zeros((len(weights), flat.shape[1]), np.float32)
    for start in range(0, flat.shape[1], CHUNK):
        for plane in range(len(flat)):
            values, centre = flat[plane, start : start + CHUNK], mean[plane]
            for axis in range(len(weights)):
                target, weight = scores[axis, start : start + CHUNK], weights[axis, plane]
                for index in range(len(values)):
                    target[index] += weight * (values[index] - centre)
    return scores
