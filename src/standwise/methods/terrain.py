"""The terrain between ground points: linear on Delaunay triangles, as in lidR's `tin`.

Where a triangle's circumcircle is wider than REACH, and outside the triangles, the elevation is the
mean of the three nearest points on the rim of the gap, weighted by inverse distance. So it never
depends on ground beyond MARGIN, and rectangles computed apart agree to the last bit.
"""

import math

import numpy as np
from scipy import ndimage

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.compiled import inlined, kernel
from standwise.methods.delaunay import Int, locate, triangulate, twice_area
from standwise.methods.point_rows import METRE, grouped

REACH = 50 * METRE
# A point is on a rim if one of the 5 × 5 cells around it has no ground.
RIM_CELL = 2 * METRE
MARGIN = REACH + 3 * RIM_CELL
SEARCH_CELL = 4 * METRE
PATCH_CELLS = 48  # the side, in sorting cells, of a patch whose triangles stay in cache
# With its margins and the triangle around it, this stays within the range of the exact tests.
MAX_SIDE = 1024 * METRE


class Terrain:
    """The terrain from (0, 0) to (width, height), given the ground points within MARGIN of that.

    All is in the ticks of `point_rows`. The origin must lie on a multiple of RIM_CELL.
    """

    def __init__(self, ground: Array, width: int, height: int) -> None:
        width, height = width + 2 * MARGIN, height + 2 * MARGIN
        ground = ground + np.array([MARGIN, MARGIN, 0, 0], np.int32)
        x, y = ground[:, 0], ground[:, 1]
        occupied = np.zeros((height // RIM_CELL + 1, width // RIM_CELL + 1), bool)
        cells = y // RIM_CELL * occupied.shape[1] + x // RIM_CELL
        occupied.ravel()[cells] = True
        on_rim = ~ndimage.minimum_filter(occupied, 5).ravel()[cells]
        inset = np.minimum(np.minimum(x, width - x), np.minimum(y, height - y))
        on_rim &= inset >= MARGIN - REACH
        self._rim_columns = width // SEARCH_CELL + 1
        rim = ground.compress(on_rim, axis=0)
        cells = rim[:, 1] // SEARCH_CELL * self._rim_columns + rim[:, 0] // SEARCH_CELL
        count = self._rim_columns * (height // SEARCH_CELL + 1)
        self._rim, self._rim_starts = grouped(rim, cells, count)

        # A triangle can reach in from further out only across a gap, and so from its rim.
        ground = ground.compress(on_rim | (inset >= MARGIN - 3 * RIM_CELL), axis=0)
        self._cell = _sorting_cell(ground, width, height)
        shape = height // self._cell + 1, width // self._cell + 1
        rows, columns = ground[:, 1] // self._cell, ground[:, 0] // self._cell
        to_and_fro = rows * shape[1] + np.where(rows & 1, shape[1] - 1 - columns, columns)
        side = max(width, height)
        around = [(-side, -side, 0, 0), (5 * side, -side, 0, 0), (-side, 5 * side, 0, 0)]
        ordered, _ = grouped(ground, to_and_fro, shape[0] * shape[1])
        self._points = np.concatenate([ordered, np.array(around, np.int32)])
        # Sparse rounds come first: a front that advances over empty ground needs many flips.
        every = np.arange(len(ground))
        rounds = every[::256], every[::16][every[::16] & 255 > 0], every[every & 15 > 0]
        self._mesh = triangulate(self._points, np.concatenate(rounds))
        self._starts = _walk_starts(self._points, *self._mesh, self._cell, shape)

    def at(self, places: Array) -> tuple[Floats, Booleans]:
        """Elevations at rows of (x, y, ...), and which of them are not on a triangle.

        They are NaN where no ground is within REACH.
        """
        # In the order of a file, which may be any, each place would wait on memory several times.
        numbered, side = np.empty((len(places), 4), np.int32), PATCH_CELLS * self._cell
        numbered[:, :2], numbered[:, 2] = places[:, :2] + MARGIN, np.arange(len(places))
        rows, columns = (count // PATCH_CELLS + 1 for count in self._starts.shape)
        patches = numbered[:, 1] // side * columns + numbered[:, 0] // side
        numbered, _ = grouped(numbered, patches, rows * columns)
        elevations = _on_triangles(self._points, *self._mesh, self._starts, self._cell, numbered)
        in_gap = np.isnan(elevations)
        _fill_gaps(self._rim, self._rim_starts, self._rim_columns, places, elevations)
        return elevations, in_gap


def _sorting_cell(ground: Array, width: int, height: int) -> int:
    """The side of cells that hold about two points where there are any. It affects only speed."""
    coarse = 8 * METRE
    cells = ground[:, 1] // coarse * (width // coarse + 1) + ground[:, 0] // coarse
    covered = np.count_nonzero(np.bincount(cells)) * coarse**2
    smallest = width * height / (16 * len(ground) + 1)
    return math.ceil(math.sqrt(max(2 * covered / (len(ground) + 1), smallest)))


@kernel
def _walk_starts(
    points: Array, corners: Array, twins: Array, cell: int, shape: tuple[int, int]
) -> Array:
    """The triangle at the centre of each cell."""
    starts = np.empty(shape, np.int32)
    here = 0
    for row in range(shape[0]):
        for step in range(shape[1]):
            column = shape[1] - 1 - step if row & 1 else step
            x, y = column * cell + cell // 2, row * cell + cell // 2
            here = locate(points, corners, twins, here, x, y)
            starts[row, column] = here
    return starts


@inlined
def _squared_distance(points: Array, a: Int, x: Int, y: Int) -> float:
    return float(points[a, 0] - x) ** 2 + float(points[a, 1] - y) ** 2


@kernel
def _on_triangles(
    points: Array, corners: Array, twins: Array, starts: Array, cell: int, places: Array
) -> Floats:
    """Places are rows of (x, y, where the elevation goes, unused)."""
    elevations = np.full(len(places), np.nan)
    per_tick = 1 / cell
    for row in range(len(places)):
        x, y, at = np.int64(places[row, 0]), np.int64(places[row, 1]), places[row, 2]
        here = locate(points, corners, twins, starts[int(y * per_tick), int(x * per_tick)], x, y)
        a, b, c = corners[here], corners[here + 1], corners[here + 2]
        area = twice_area(points, a, b, points[c, 0], points[c, 1])
        # The circumcircle's diameter is the product of the sides over twice the area.
        sides = (
            _squared_distance(points, a, points[b, 0], points[b, 1])
            * _squared_distance(points, b, points[c, 0], points[c, 1])
            * _squared_distance(points, c, points[a, 0], points[a, 1])
        )
        if sides < (float(area) * REACH) ** 2:
            # Sums of integers are the same whichever corner comes first.
            base = np.int64(min(points[a, 2], points[b, 2], points[c, 2]))
            rise = (
                twice_area(points, b, c, x, y) * (points[a, 2] - base)
                + twice_area(points, c, a, x, y) * (points[b, 2] - base)
                + twice_area(points, a, b, x, y) * (points[c, 2] - base)
            )
            elevations[at] = base + rise / area
    return elevations


@kernel
def _fill_gaps(
    rim: Array, starts: Integers, columns: int, places: Array, elevations: Floats
) -> None:
    rows = (len(starts) - 1) // columns
    for at in range(len(places)):
        if not np.isnan(elevations[at]):
            continue
        x, y = places[at, 0] + MARGIN, places[at, 1] + MARGIN
        # Each is (squared distance, z), so that the lower of two equally near points wins.
        first = second = third = (np.inf, 0.0)
        radius = REACH // 32
        while third[0] == np.inf and radius < REACH:
            radius *= 2
            first = second = third = (np.inf, 0.0)
            left = max((x - radius) // SEARCH_CELL, 0)
            right = min((x + radius) // SEARCH_CELL + 1, columns)
            bottom = max((y - radius) // SEARCH_CELL, 0)
            for row in range(bottom, min((y + radius) // SEARCH_CELL + 1, rows)):
                for point in range(starts[row * columns + left], starts[row * columns + right]):
                    found = _squared_distance(rim, point, x, y), float(rim[point, 2])
                    if found[0] < radius**2 and found < third:
                        third = found
                        if third < second:
                            second, third = third, second
                        if second < first:
                            first, second = second, first
        if first[0] == 0:
            elevations[at] = first[1]
        elif first[0] < np.inf:
            a, b, c = first[0] ** -0.5, second[0] ** -0.5, third[0] ** -0.5
            elevations[at] = (a * first[1] + b * second[1] + c * third[1]) / (a + b + c)
