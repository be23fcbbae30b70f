"""Where pixels lie: windows, and the square-pixel grid that a scene is read on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS

from standwise.arrays import Array
from standwise.lengths import picture_pixels

Bounds = tuple[float, float, float, float]
# A map of a picture is in the picture's pixels, and this tag keeps their width in metres.
PICTURE_SCALE_TAG = "PICTURE_PIXEL_METRES"
# This tag marks a map of a picture, which has x = column and y = -row, as in QGIS.
PICTURE_AXES_TAG = "PICTURE_AXES"
PICTURE_TRANSFORM = Affine.scale(1, -1)


class Window(NamedTuple):
    """A rectangle of pixels, which may overhang its raster."""

    top: int
    left: int
    rows: int
    columns: int

    @classmethod
    def covering(cls, left: float, top: float, right: float, bottom: float) -> Self:
        """The whole pixels under bounds that are given in pixels."""
        row, column = math.floor(top + 1e-6), math.floor(left + 1e-6)
        rows, columns = math.ceil(bottom - 1e-6) - row, math.ceil(right - 1e-6) - column
        return cls(row, column, max(rows, 1), max(columns, 1))

    @classmethod
    def enclosing(cls, windows: Sequence[Window]) -> Self:
        lefts, tops, rights, bottoms = zip(*(each.bounds for each in windows), strict=True)
        return cls.covering(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def size(self) -> int:
        return self.rows * self.columns

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.left + self.columns, self.top + self.rows

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """As rasterio takes a window."""
        return (self.top, self.top + self.rows), (self.left, self.left + self.columns)

    def padded(self, margin: int) -> Window:
        top, left, rows, columns = self
        return Window(top - margin, left - margin, rows + 2 * margin, columns + 2 * margin)

    def within(self, other: Window) -> Window:
        """The part inside another window; its size is 0 if they do not meet."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        right, bottom = min(self.bounds[2], other.bounds[2]), min(self.bounds[3], other.bounds[3])
        return Window(top, left, max(bottom - top, 0), max(right - left, 0))

    def slices_in(self, outer: Window) -> tuple[Any, slice, slice]:
        """The index of this window in an array that holds `outer`."""
        top, left = self.top - outer.top, self.left - outer.left
        return ..., slice(top, top + self.rows), slice(left, left + self.columns)

    def split(self, side: int) -> Iterator[Window]:
        for top in range(self.top, self.top + self.rows, side):
            for left in range(self.left, self.left + self.columns, side):
                yield Window(top, left, side, side).within(self)


@dataclass(frozen=True)
class Grid:
    """Square pixels, north up. A picture with no georeference has x = column and y = -row."""

    crs: CRS | None
    transform: Affine
    rows: int
    columns: int
    metres_per_unit: float = 1.0
    has_scale: bool = True  # without one, each of a picture's own pixels counts as a metre
    is_picture: bool = False

    @property
    def pixel_m(self) -> float:
        return float(self.transform.a * self.metres_per_unit)

    @property
    def pixel_ha(self) -> float:
        return self.pixel_m**2 / 1e4

    @property
    def window(self) -> Window:
        return Window(0, 0, self.rows, self.columns)

    @property
    def area_unit(self) -> str:
        """What users are told areas in: with no scale, hectares would be made up."""
        return "ha" if self.has_scale else "px"

    def told_area[Area: (float, Array)](self, hectares: Area) -> Area:
        return hectares if self.has_scale else picture_pixels(hectares)

    def told_length(self, metres: float) -> str:
        return f"{metres:.4g} {'m' if self.has_scale else 'px'}"

    @property
    def area_column(self) -> str:
        """For the area of a crown or region."""
        return "area_m2" if self.has_scale else "area_px"

    def state(self) -> tuple[Any, ...]:
        """Its fields, in a form whose `repr` rounds nothing."""
        scale = self.metres_per_unit, self.has_scale
        return self.crs and self.crs.srs, self.transform[:6], self.window, *scale

    def at(self, pixel_m: float) -> Grid:
        """The same ground from the same corner, in pixels of another size."""
        scale = pixel_m / self.pixel_m
        if math.isclose(scale, 1, rel_tol=1e-9):
            return self
        _, _, rows, columns = Window.covering(0, 0, self.columns / scale, self.rows / scale)
        transform = self.transform @ Affine.scale(scale)
        return replace(self, transform=transform, rows=rows, columns=columns)

    def tiles(self, windows: list[Window], side: int) -> list[Window]:
        """Its tiles that meet any of these windows, in reading order, cut off at its edge."""
        corners, whole = occupied_tiles(windows, side).tolist(), self.window
        return [Window(top, left, side, side).within(whole) for top, left in corners]

    def to_pixels(self, shapes: Any) -> Any:
        """Shapely geometries from map coordinates to (column, row)."""
        return transformed(shapes, ~self.transform)


def transformed(shapes: Any, transform: Affine) -> Any:
    def apply(points: Array) -> Array:
        return np.column_stack(transform @ (points[:, 0], points[:, 1]))

    return shapely.transform(shapes, apply)


def overlapping(boxes: Array, bounds: Sequence[int]) -> list[int]:
    """Which rows of (lowest x, lowest y, highest x, highest y) share some area with the bounds."""
    met = (boxes[:, :2] < bounds[2:]) & (boxes[:, 2:] > bounds[:2])
    return np.flatnonzero(met.all(axis=1)).tolist()


def merge_windows(windows: list[Window]) -> list[Window]:
    """Join the windows that touch into enclosing rectangles, until no two rectangles meet."""
    while True:
        boxes = shapely.box(*np.transpose([window.bounds for window in windows]))
        # Half a pixel more joins those that meet only at a corner.
        union = shapely.union_all(shapely.buffer(boxes, 0.5, join_style="mitre"))
        bounds = shapely.bounds(shapely.get_parts(union)) + np.array([0.5, 0.5, -0.5, -0.5])
        if len(bounds) == len(windows):
            return sorted(windows)
        windows = [Window.covering(*each) for each in bounds]


def occupied_tiles(windows: list[Window], side: int) -> Array:
    """(top, left) of the tiles that meet any window, in reading order. Empty ground is skipped."""
    keys = [
        np.add.outer(
            np.arange(top // side, (top + rows - 1) // side + 1) << 32,
            np.arange(left // side, (left + columns - 1) // side + 1),
        ).ravel()
        for top, left, rows, columns in windows
        if rows and columns
    ]
    found = np.unique(np.concatenate(keys)) if keys else np.empty(0, np.int64)
    return np.column_stack([found >> 32, found & 0xFFFFFFFF]) * side
