"""A source's files on a grid: mosaicked, reprojected and resampled.

Every pixel is computed from its own place on the grid, never from the window asked for, so tiles
meet without seams. GDAL's warper, which fits an approximation to each window, does not give that.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import shapely
from affine import Affine

from standwise import memory
from standwise.arrays import Floats, Integers
from standwise.io.grid import Grid, Window, overlapping, transformed
from standwise.io.projections import same_crs
from standwise.io.scenes.source import Source
from standwise.io.scenes.source_file import SourceFile
from standwise.methods.averaging import area_means, spaced_edges
from standwise.parallel import worker_count

# Reprojection is exact on a lattice of this step, and interpolated between.
LATTICE_STEP = 32
# The most values read from a file at once, and the bytes that each takes on its way.
MAX_VALUES_READ, BYTES_A_VALUE = 4_000_000, 12
Recode = Callable[[Floats], Floats]


def values_at_once() -> int:
    within_budget = memory.working_bytes(1 / 8) // worker_count.get() // BYTES_A_VALUE
    return min(MAX_VALUES_READ, max(within_budget, 1 << 16))


def _unchanged(values: Floats) -> Floats:
    return values


class Placement:
    """One file on a grid. Finer pixels are averaged by area, and coarser ones repeated."""

    def __init__(self, file: SourceFile, grid: Grid) -> None:
        self.file, self.grid = file, grid
        to_file = ~file.transform @ grid.transform
        parallel = abs(to_file.b) + abs(to_file.d) < 1e-9 and to_file.a > 0 and to_file.e > 0
        self.is_warped = not (parallel and same_crs(file.crs, grid.crs))
        outlines = grid.to_pixels([file.outline(grid.crs, extent) for extent in file.extents])
        if not np.isfinite(shapely.bounds(outlines)).all():
            # A file far larger than the grid's zone, such as a global map.
            outlines = [shapely.box(*grid.window.bounds)]
        self.outline = outlines[0] if len(outlines) == 1 else shapely.multipolygons(outlines)
        self.window = Window.covering(*self.outline.bounds).within(grid.window)
        windows = (Window.covering(*outline.bounds).within(grid.window) for outline in outlines)
        self.extents = [window for window in windows if window.size]
        if self.is_warped:
            # The file is first sampled on a grid that splits ours evenly, at about its own detail.
            ratio = grid.transform.a / file.pixel_size(grid.crs)
            self.split = math.ceil(ratio - 0.05) if ratio > 1 else 1
            to_file = Affine.scale(self.split)
        self.to_file = to_file

    def is_empty(self, window: Window) -> bool:
        """Whether the file is known to hold only nodata under a window."""
        if not self.is_warped:
            corners = self.to_file @ window.bounds[:2], self.to_file @ window.bounds[2:]
            return self.file.is_empty(Window.covering(*corners[0], *corners[1]))
        # The margin is for the bending of the outline between its points.
        frame = shapely.box(*window.padded(2).bounds)
        frame = transformed(shapely.segmentize(frame, max(window.shape) / 8), self.grid.transform)
        x, y = shapely.get_coordinates(frame).T
        columns, rows = self.file.locate_pixels(x, y, self.grid.crs)
        bounds = np.array([columns.min(), rows.min(), columns.max(), rows.max()]).tolist()
        return bool(np.isfinite(bounds).all()) and self.file.is_empty(Window.covering(*bounds))

    def read(
        self, window: Window, bands: Sequence[int], recode: Recode
    ) -> tuple[Floats, Floats | None]:
        """Values, and the share of each pixel that they cover (None if it is all or nothing)."""
        to_file = self.to_file
        read = self._warp if self.is_warped else self.file.read
        if abs(to_file.a - 1) + abs(to_file.e - 1) < 0.01:
            # Averaging nearly equal pixels would only blur them, and so change their texture.
            rows = np.floor(
                spaced_edges(to_file.f + to_file.e / 2, to_file.e, window.top, window.rows - 1)
            )
            columns = np.floor(
                spaced_edges(to_file.c + to_file.a / 2, to_file.a, window.left, window.columns - 1)
            )
            under = Window.covering(columns[0], rows[0], columns[-1] + 1, rows[-1] + 1)
            values = recode(read(under, bands))
            if under.shape != window.shape or not (np.diff(rows).all() and np.diff(columns).all()):
                values = values[:, rows.astype(int) - under.top][
                    :, :, columns.astype(int) - under.left
                ]
            return values, None
        values = np.empty((len(bands), *window.shape), np.float32)
        shares = np.empty_like(values)
        side = max(1, int(math.sqrt(values_at_once() / len(bands)) / max(to_file.a, to_file.e)))
        for part in window.split(side):
            rows = spaced_edges(to_file.f, to_file.e, part.top, part.rows)
            columns = spaced_edges(to_file.c, to_file.a, part.left, part.columns)
            under = Window.covering(columns[0], rows[0], columns[-1], rows[-1])
            fine = np.ascontiguousarray(recode(read(under, bands)))
            means, areas = area_means(fine, rows - under.top, columns - under.left, None)
            values[part.slices_in(window)] = means
            shares[part.slices_in(window)] = areas / (to_file.a * to_file.e)
        return values, shares

    def _warp(self, window: Window, bands: Sequence[int]) -> Floats:
        """The file's nearest pixels, for a window of the evenly split grid."""
        rows, columns = (np.arange(*span) for span in window.ranges)
        lattice_rows, lattice_columns = (
            np.arange(line[0] // LATTICE_STEP, line[-1] // LATTICE_STEP + 2) * LATTICE_STEP + 0.5
            for line in (rows, columns)
        )
        to_map = self.grid.transform @ Affine.scale(1 / self.split)
        x, y = to_map @ tuple(np.meshgrid(lattice_columns, lattice_rows))
        lattices = self.file.locate_pixels(x, y, self.grid.crs)
        # Places outside the file all point at one nodata pixel just beyond its edge.
        file_columns, file_rows = (
            np.floor(
                _interpolate(_interpolate(np.nan_to_num(lattice).T, columns).T, rows).clip(-1, size)
            ).astype(np.intp)
            for lattice, size in zip(lattices, self.file.window.shape[::-1], strict=True)
        )
        under = Window.covering(
            int(file_columns.min()),
            int(file_rows.min()),
            int(file_columns.max()) + 1,
            int(file_rows.max()) + 1,
        )
        places = (file_rows - under.top) * under.columns + (file_columns - under.left)
        return np.asarray(self.file.read(under, bands).reshape(len(bands), -1).take(places, axis=1))


def _interpolate(lattice: Floats, positions: Integers) -> Floats:
    """Rows at consecutive positions, from the lattice rows around them."""
    below = (positions // LATTICE_STEP - positions[0] // LATTICE_STEP).astype(int)
    fraction = (positions % LATTICE_STEP / LATTICE_STEP)[:, None]
    return np.asarray(lattice[below] + np.diff(lattice, axis=0)[below] * fraction)


class Mosaic:
    """A source's files on a grid. Where they overlap, later files fill the gaps of earlier."""

    def __init__(self, source: Source, grid: Grid) -> None:
        self.source, self.grid = source, grid
        placements = [Placement(file, grid) for file in source.files]
        self.placements = [placement for placement in placements if placement.extents]
        self._bounds = np.array([each.window.bounds for each in self.placements]).reshape(-1, 4)

    def meeting(self, window: Window) -> list[Placement]:
        return [self.placements[at] for at in overlapping(self._bounds, window.bounds)]

    def is_empty(self, window: Window) -> bool:
        return all(each.is_empty(window.within(each.window)) for each in self.meeting(window))

    def read(self, window: Window, bands: Sequence[int], recode: Recode = _unchanged) -> Floats:
        """A pixel that is less than half covered is NaN. `recode` acts before any averaging."""
        placements = self.meeting(window)
        values = np.full((len(bands), *window.shape), np.nan, np.float32)
        covered: Floats | None = None
        for order, placement in enumerate(placements):
            part = window.within(placement.window)
            if recode is _unchanged and placement.is_empty(part):
                continue
            here = part.slices_in(window)
            new, shares = placement.read(part, bands, recode)
            if shares is None and covered is None:
                np.copyto(values[here], new, where=np.isnan(values[here]) if order else True)
                continue
            if covered is None:
                covered = np.isfinite(values).astype(np.float32)
            _blend(values[here], covered[here], new, np.isfinite(new) if shares is None else shares)
        if covered is not None:
            values[covered < 0.499] = np.nan
        return values


def _blend(values: Floats, covered: Floats, new: Floats, shares: Floats) -> None:
    """Let new values fill what share of each pixel is still open."""
    taken = np.minimum(shares, np.where(covered < 0.9999, 1 - covered, 0))
    with np.errstate(invalid="ignore", divide="ignore"):
        mixed = values + (new - values) * (taken / (covered + taken))
    np.copyto(values, np.where(covered > 0, mixed, new), where=taken > 0)
    covered += taken
