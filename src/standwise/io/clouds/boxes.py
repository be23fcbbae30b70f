"""Rectangles in ticks, the whole units in which points are kept."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from standwise.arrays import Array, Booleans
from standwise.io.grid import Bounds

# A point this near an edge, in ticks, is on it: the rest is rounding.
ON_EDGE = 1e-3


class Box(NamedTuple):
    """It includes its left and bottom edges, and not the others."""

    left: int
    bottom: int
    right: int
    top: int

    @classmethod
    def of(cls, bounds: Bounds, ticks_per_unit: float) -> Self:
        """The ticks in bounds that, like a pixel, include their left and top edges."""
        left, right = (math.ceil(x * ticks_per_unit - ON_EDGE) for x in bounds[::2])
        bottom, top = (math.floor(y * ticks_per_unit + ON_EDGE) + 1 for y in bounds[1::2])
        return cls(left, bottom, right, top)

    @property
    def size(self) -> tuple[int, int]:
        return self.right - self.left, self.top - self.bottom

    def padded(self, margin: int) -> Box:
        return Box(self.left - margin, self.bottom - margin, self.right + margin, self.top + margin)

    def within(self, other: Box) -> Box:
        return Box(
            *map(max, self[:2], other[:2], strict=False),
            *map(min, self[2:], other[2:], strict=False),
        )

    def relative_to(self, other: Box) -> Box:
        x, y = other[:2]
        return Box(self.left - x, self.bottom - y, self.right - x, self.top - y)

    def snapped(self, step: int) -> Box:
        """Grown to multiples of a step."""
        near, far = (at - at % step for at in self[:2]), (at + -at % step for at in self[2:])
        return Box(*near, *far)

    def split(self, side: int) -> Iterator[Box]:
        for bottom in range(self.bottom, self.top, side):
            for left in range(self.left, self.right, side):
                yield Box(left, bottom, min(left + side, self.right), min(bottom + side, self.top))

    def holds(self, x: Array, y: Array) -> Booleans:
        return np.asarray((x >= self.left) & (x < self.right) & (y >= self.bottom) & (y < self.top))
