"""The plots and map cells that features are summarised over, by one rule for both."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Self

import numpy as np
import shapely

from standwise.arrays import Booleans, Floats, Integers
from standwise.io.grid import Window
from standwise.io.scenes.masks import centres_inside
from standwise.methods.averaging import area_distributions, area_means, spaced_edges

# An area needs data on half of its ground, less a rounding error.
MIN_COVER = 0.4999


@dataclass(frozen=True)
class Areas:
    """A grid of rectangles over a window. A plot is one rectangle, with weights for its shape."""

    window: Window
    row_edges: Floats  # in pixels from the window's corner
    column_edges: Floats
    size: float  # of each area, in pixels
    weights: Floats | None = None
    polygon: Any = None  # the plot, in the scene's pixels
    side: float | None = None  # if set, the areas are squares of this side around the rectangles
    # (count, 4): the row and column of an area that was moved, and its top and left in the window.
    moves: Integers = field(default_factory=lambda: np.empty((0, 4), int))

    @classmethod
    def of_cells(cls, cells: Window, cell_pixels: float) -> Self:
        rows = spaced_edges(0, cell_pixels, cells.top, cells.rows)
        columns = spaced_edges(0, cell_pixels, cells.left, cells.columns)
        window = Window.covering(columns[0], rows[0], columns[-1], rows[-1])
        return cls(window, rows - window.top, columns - window.left, cell_pixels**2)

    @classmethod
    def around_cells(cls, cells: Window, cell_pixels: float, side: float) -> Self:
        """Return a square of `side` pixels centred on each cell. Squares may overlap."""
        areas = cls.of_cells(cells, cell_pixels)
        if side == cell_pixels:
            return areas
        padding = max(math.ceil((side - cell_pixels) / 2), 0)
        return replace(areas.within(areas.window.padded(padding)), size=side**2, side=side)

    @classmethod
    def of_chips(cls, cells: Window, stride: int, chip: int) -> Self:
        """A square of `chip` pixels around each cell of `stride` pixels, so that they overlap."""
        before = (chip - stride) // 2
        top, left, rows, columns = (count * stride for count in cells)
        window = Window(top - before, left - before, rows + chip - stride, columns + chip - stride)
        edges = ((chip - stride) / 2 + stride * np.arange(count + 1.0) for count in cells.shape)
        return cls(window, next(edges), next(edges), chip**2, side=chip)

    @classmethod
    def of_polygon(cls, polygon: Any) -> Self:
        """Each pixel counts by the share of it inside the polygon, which is given in pixels."""
        window = Window.covering(*polygon.bounds)
        weights = centres_inside(polygon, window).astype(np.float64)
        # Only pixels whose centres are near the outline can be cut by it.
        rows, columns = np.nonzero(centres_inside(polygon.boundary.buffer(0.75), window))
        left, top = columns + window.left, rows + window.top
        pixels = shapely.box(left, top, left + 1, top + 1)
        weights[rows, columns] = shapely.area(shapely.intersection(pixels, polygon))
        edges = (np.array([0.0, length]) for length in window.shape)
        return cls(window, next(edges), next(edges), float(weights.sum()), weights, polygon)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_edges) - 1, len(self.column_edges) - 1

    @property
    def cell_window(self) -> Window:
        """The pixels under the rectangles, without the overhang of the squares around them."""
        top, left = self.window[:2]
        rows, columns = self.row_edges + top, self.column_edges + left
        return Window.covering(columns[0], rows[0], columns[-1], rows[-1])

    def within(self, window: Window) -> Self:
        """Return the same rectangles, with edges measured from the corner of a larger window."""
        return replace(
            self,
            window=window,
            row_edges=self.row_edges + (self.window.top - window.top),
            column_edges=self.column_edges + (self.window.left - window.left),
        )

    def move(self, indices: Integers, origins: Integers) -> Self:
        """Return areas in which those at `indices` start at `origins`, in the scene's pixels."""
        if not len(indices):
            return self
        side = math.ceil(math.sqrt(self.size) - 1e-6)
        extremes = (origins.min(axis=0).tolist(), origins.max(axis=0).tolist())
        window = Window.enclosing([self.window, *(Window(y, x, side, side) for y, x in extremes)])
        return replace(self.within(window), moves=np.hstack([indices, origins - window[:2]]))

    def centres(self) -> tuple[Floats, Floats]:
        """Return the row and the column of each area's centre in the window, each of `shape`."""
        if self.weights is not None:
            sums = self.weights.sum(axis=1), self.weights.sum(axis=0)
            row, column = (line @ np.arange(len(line)) / self.size + 0.5 for line in sums)
            return np.array([[row]]), np.array([[column]])
        rows, columns = np.meshgrid(*self.compute_midpoints(), indexing="ij")
        moved = self.moves[:, 0], self.moves[:, 1]
        rows[moved], columns[moved] = self.moves[:, 2:].T + math.sqrt(self.size) / 2
        return rows, columns

    def compute_midpoints(self) -> list[Floats]:
        """Return the centres of the rows of rectangles, then those of the columns."""
        return [(edges[:-1] + edges[1:]) / 2 for edges in (self.row_edges, self.column_edges)]

    def mean(self, planes: Floats) -> Floats:
        """(planes, *shape), NaN where a plane covers less than half of an area."""
        planes = np.ascontiguousarray(planes, np.float32)
        values = self.apply(
            lambda rows, columns: np.concatenate(area_means(planes, rows, columns, self.weights))
        )
        means, covered = values[: len(planes)], values[len(planes) :]
        return np.where(covered >= MIN_COVER * self.size, means, np.float32(np.nan))

    def distribution(self, plane: Floats, shares: Floats) -> Floats:
        """The standard deviation and then quantiles, as (1 + shares, *shape)."""
        plane = np.ascontiguousarray(plane, np.float32)
        options = self.weights, shares, MIN_COVER * self.size
        return self.apply(lambda rows, columns: area_distributions(plane, rows, columns, *options))

    def apply(self, measure: Callable[[Floats, Floats], Floats]) -> Floats:
        """Return (values, *shape) from a function of the edges of adjoining rectangles."""
        values = (
            measure(self.row_edges, self.column_edges)
            if self.side is None
            else self._apply_overlapping(measure, self.side)
        )
        edges = np.array([0, math.sqrt(self.size)])
        for row, column, top, left in self.moves.tolist():
            values[:, row, column] = measure(edges + top, edges + left)[:, 0, 0]
        return values

    def _apply_overlapping(
        self, measure: Callable[[Floats, Floats], Floats], side: float
    ) -> Floats:
        """Measure the squares in subsets, within each of which none overlap."""
        step = math.ceil(side / (self.row_edges[1] - self.row_edges[0]) - 1e-9)
        rows, columns = (
            np.add.outer(midpoints, [-side / 2, side / 2]) for midpoints in self.compute_midpoints()
        )
        values = None
        for row, column in product(*(range(min(step, length)) for length in self.shape)):
            # Every second rectangle is the gap between two squares.
            subset = measure(rows[row::step].ravel(), columns[column::step].ravel())[:, ::2, ::2]
            if values is None:
                values = np.empty((len(subset), *self.shape), np.float32)
            values[:, row::step, column::step] = subset
        assert values is not None
        return values


def compute_fractions(mask: Booleans, areas: Areas | None) -> Floats:
    """Return the fraction of each area, or without areas of each pixel, that is in `mask`."""
    if areas and (mask.all() or not mask.any()):
        return np.full(areas.shape, mask.flat[0], np.float32)
    fractions = mask.astype(np.float32)
    return areas.mean(fractions[None])[0] if areas else fractions
