"""A support vector machine's kernel, and the layouts in which `kernel_sums` evaluates it."""

from typing import Any, Literal, NamedTuple

import numpy as np

from standwise.arrays import Array, Floats, Integers
from standwise.learners import kernel_sums, smo
from standwise.learners.kernel_sums import DOUBLE_LANES, PANEL, SHAPES, SINGLE_LANES
from standwise.simd import aligned_zeros


class Packed(NamedTuple):
    """Standardised pixels, side by side in vectors."""

    blocks: Floats  # (blocks, inputs, lanes)
    terms: Floats  # what each adds to its products with the support vectors
    size: int


class KernelFunction(NamedTuple):
    kind: Literal["rbf", "polynomial", "sigmoid"]
    gamma: float
    coef0: float
    degree: int

    @property
    def form(self) -> tuple[int, int]:
        return SHAPES[self.kind], self.degree

    def pack(
        self, columns: Floats, pixels: Integers, means: Floats, factors: Floats, real: Any
    ) -> Packed:
        """Some of (inputs, pixels), as (pixel − mean) × factor."""
        lanes = SINGLE_LANES if real is np.float32 else DOUBLE_LANES
        # The solver reads a matrix's rows in vectors of its own.
        multiple = max(lanes, smo.LANES)
        count = -(-len(pixels) // multiple) * multiple // lanes
        blocks = aligned_zeros(count * len(columns) * lanes, np.dtype(real))
        blocks = blocks.reshape(count, -1, lanes)
        squares = kernel_sums.gather(columns, pixels, means, factors, blocks)
        terms = squares * (-self.gamma / np.log(2) if self.kind == "rbf" else 0)
        return Packed(blocks, terms.astype(real), len(pixels))

    def pack_rows(self, terms: Floats) -> Packed:
        """A table that is standardised already."""
        (rows, inputs), columns = terms.shape, np.ascontiguousarray(terms.T)
        return self.pack(columns, np.arange(rows), np.zeros(inputs), np.ones(inputs), np.float64)

    def _panels(self, vectors: Floats, real: Any) -> tuple[Floats, Floats]:
        """Panels of vectors and their constant terms, with gamma folded in."""
        # Exponentials are taken to base 2, and tanh(z) is 1 − 2 / (exp(2z) + 1).
        unit = 1 if self.kind == "polynomial" else 2 / np.log(2)
        padded = np.zeros((len(vectors) + -len(vectors) % PANEL, vectors.shape[1]))
        padded[: len(vectors)] = vectors
        terms = np.full(len(padded), float(self.coef0))
        if self.kind == "rbf":
            terms = -self.gamma / 2 * (padded**2).sum(axis=1)
        panels = (unit * self.gamma * padded).reshape(-1, PANEL, padded.shape[1])
        return panels.transpose(0, 2, 1).astype(real, order="C"), (unit * terms).astype(real)

    def matrix(self, terms: Floats, others: Packed | None = None) -> Floats:
        """Rows by others, or by themselves, in float32. It is padded to whole vectors."""
        packed, (panels, constants) = (
            others or self.pack_rows(terms),
            self._panels(terms, np.float64),
        )
        matrix = np.empty((len(constants), packed.terms.size), np.float32)
        kernel_sums.fill_matrix((packed.blocks, packed.terms, panels, constants), self.form, matrix)
        return matrix

    def expansion(
        self,
        vectors: Floats,
        starts: Array,
        machines: Array,
        coefficients: Floats,
        count: int,
        real: Any,
    ) -> Expansion:
        """The arrays are those of `Machines`, of which there are `count`."""
        starts = np.append(starts, np.full(-len(vectors) % PANEL, starts[-1]))
        return Expansion(
            self, (*self._panels(vectors, real), starts, machines, coefficients), count
        )


class Expansion(NamedTuple):
    """For each of some machines, Σ coefficient × kernel(vector, pixel)."""

    function: KernelFunction
    arrays: tuple[Array, ...]
    machines: int

    def at(self, packed: Packed) -> Floats:
        """(machines, pixels)"""
        count, _, lanes = packed.blocks.shape
        add = kernel_sums.add_in_single if lanes == SINGLE_LANES else kernel_sums.add_in_double
        sums = aligned_zeros(count * self.machines * lanes, np.dtype(float))
        sums = sums.reshape(count, -1, lanes)
        add((packed.blocks, packed.terms, *self.arrays, sums), self.function.form)
        return sums.transpose(1, 0, 2).reshape(self.machines, -1)[:, : packed.size]
