"""`points`: terrain, surface and canopy height models, and metrics, from a point cloud."""

import math
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from scipy import ndimage

from standwise.arrays import Floats
from standwise.commands.points import PointsRequest, PointsResult
from standwise.errors import StandwiseError, counted
from standwise.io.clouds.cloud import Cloud, Points, open_cloud, pixel_for
from standwise.io.clouds.notes import check_heights, cloud_notes
from standwise.io.clouds.store import SQUARE
from standwise.io.grid import Bounds, Grid, Window, occupied_tiles
from standwise.io.writing.cog import Cog
from standwise.io.writing.outputs import staged
from standwise.lengths import Length
from standwise.limits import MAX_CLOUD_PIXELS
from standwise.methods.point_metrics import POINT_METRICS, highest, point_metrics
from standwise.methods.point_rows import METRE
from standwise.pipeline.map_writing import TileParts, write_tiles

OUTPUTS = ("dtm.tif", "dsm.tif", "chm.tif", "metrics.tif")
PIXELS_PER_CELL = 10
TILE_POINTS, TILE_PIXELS, TILE_CELLS = 1_500_000, 1024, 512
# The terrain model spans holes in the cloud up to twice this wide, or twice four pixels.
HOLE_RADIUS_M = 5
Squares = Counter[tuple[int, int]]  # points by column and row


def run(request: PointsRequest, resources: ExitStack) -> PointsResult:
    folder = Path(request.output).expanduser()
    # The cloud's scratch file must close before the folder that holds it is published.
    staging = resources.enter_context(ExitStack())
    cloud = open_cloud(request.cloud, resources, request.crs, request.dtm, folder)
    _sizes(request, cloud.pixel_m)  # a mistyped length is refused before the long work
    inputs = [file.path for file in cloud.files] + (cloud.dtm.paths if cloud.dtm else [])
    scratch = staging.enter_context(staged(folder, OUTPUTS, request.overwrite, inputs))

    squares = _read_all(cloud)
    densities = np.array(list(squares.values())) / (SQUARE / METRE) ** 2
    # Headers understate the density of a file that fills little of its bounds.
    density = max(cloud.density_per_m2, float(np.median(densities)))
    pixel_m, cell_m = _sizes(request, pixel_for(density))
    rasters = Rasters(cloud, _grid(cloud, pixel_m), _grid(cloud, cell_m))
    side_m = min(math.sqrt(TILE_POINTS / densities.max()), TILE_CELLS * cell_m)
    side = request.tile_size or 2 ** int(math.log2(np.clip(side_m / pixel_m, 1, TILE_PIXELS)))
    filled, tallest = _write(rasters, rasters.tiles(squares, side), scratch)
    check_heights(cloud)
    if not filled:
        reasons = " ".join(cloud_notes(cloud))
        raise StandwiseError(f"No point of {cloud.name} has a height. {reasons}")

    files = [folder / name for name in OUTPUTS]
    return PointsResult(
        summary=[
            f"{counted(cloud.point_count, 'point')} in {counted(len(cloud.files), 'file')}, "
            f"{density:.3g} per m². The highest is {tallest:.1f} m above the ground.",
            f"The models have {pixel_m:g} m pixels, and the metrics {cell_m:g} m cells.",
        ],
        notes=cloud_notes(cloud),
        files=files,
        dtm=files[0],
        dsm=files[1],
        chm=files[2],
        metrics=files[3],
    )


def _sizes(request: PointsRequest, pixel_m: float) -> tuple[float, float]:
    if request.resolution is not None:
        pixel_m = Length.parse(request.resolution, "m").metres(pixel_m)
    if request.cell is None:
        return pixel_m, PIXELS_PER_CELL * pixel_m
    if request.cell == "pixel":
        return pixel_m, pixel_m
    return pixel_m, Length.parse(request.cell, "m").metres(pixel_m)


def _read_all(cloud: Cloud) -> Squares:
    cloud.load()
    squares = cloud.count_points_by_square()
    if not squares:
        raise StandwiseError(f"Every point of {cloud.name} is withheld or classed as noise.")
    return squares


def _grid(cloud: Cloud, size_m: float) -> Grid:
    """Pixels over all the points, with edges on multiples of their size."""
    boxes = np.array([file.extent for file in cloud.files if file.extent])
    (west, south), (east, north) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0) - 1
    left, right, top, bottom = (
        math.floor((ticks + 1e-3) / METRE / size_m) for ticks in (west, east, -north, -south)
    )
    rows, columns, size = bottom - top + 1, right - left + 1, size_m / cloud.metres_per_unit
    if rows * columns > MAX_CLOUD_PIXELS:
        raise StandwiseError(
            f"{cloud.name} spans {(east - west) / METRE:,.0f} × {(north - south) / METRE:,.0f} m, "
            f"too much for one raster of {size_m:g} m. Run each site alone, or use larger pixels."
        )
    transform = Affine(size, 0, left * size, 0, -size, -top * size)
    return Grid(cloud.crs, transform, rows, columns, cloud.metres_per_unit)


def _bounds(grid: Grid, window: Window) -> Bounds:
    left, top, right, bottom = window.bounds
    return (*grid.transform @ (left, bottom), *grid.transform @ (right, top))


@dataclass(frozen=True)
class Rasters:
    cloud: Cloud
    pixels: Grid
    cells: Grid

    @property
    def hole_radius(self) -> int:
        return max(4, math.ceil(HOLE_RADIUS_M / self.pixels.pixel_m))

    def tiles(self, squares: Squares, side: int) -> list[Window]:
        """Windows of pixels that have points in them, or in a cell that starts in them."""
        grid, windows = self.pixels, []
        step = SQUARE / METRE / grid.metres_per_unit
        reach = self.hole_radius + math.ceil(self.cells.pixel_m / grid.pixel_m)
        for column, row in squares:
            left, top = ~grid.transform @ (column * step, (row + 1) * step)
            right, bottom = ~grid.transform @ ((column + 1) * step, row * step)
            window = Window.covering(left, top, right, bottom)
            windows.append(window.padded(reach).within(grid.window))
        corners = occupied_tiles(windows, side).tolist()
        return [Window(top, left, side, side).within(grid.window) for top, left in corners]

    def _cells_of(self, window: Window) -> Window:
        """The cells that start in a window. Those that overhang the pixels go to the edge tiles."""
        across = ~self.cells.transform @ self.pixels.transform
        edges = np.reshape(window.bounds, (2, 2))
        found = np.ceil(np.transpose(across @ tuple(edges.T))).astype(int)
        found = np.where(
            edges == self.pixels.window.bounds[2:], self.cells.window.bounds[2:], found
        )
        (left, top), (right, bottom) = np.where(edges == 0, 0, found).tolist()
        return Window(top, left, bottom - top, right - left).within(self.cells.window)

    def compute(self, window: Window) -> list[tuple[Window, Floats]]:
        """Each output's part of a tile."""
        padded, cells = window.padded(2 * self.hole_radius), self._cells_of(window)
        both = np.array([_bounds(self.pixels, padded), _bounds(self.cells, cells)])
        both = both if cells.size else both[:1]
        (left, bottom), (right, top) = both[:, :2].min(axis=0), both[:, 2:].max(axis=0)
        centres = np.meshgrid(*(np.arange(*span) + 0.5 for span in window.ranges[::-1]))
        x, y = self.pixels.transform @ (centres[0].ravel(), centres[1].ravel())
        points, terrain = self.cloud.survey((left, bottom, right, top), x, y)

        rows, columns = points.pixels(self.pixels)
        rows, columns, inner = rows - padded.top, columns - padded.left, window.slices_in(padded)
        dsm = highest(rows, columns, points.elevation, padded.shape)
        chm = highest(rows, columns, points.height, padded.shape)
        is_covered = ndimage.grey_closing(~np.isnan(dsm), 2 * self.hole_radius + 1)[inner]
        dtm = np.where(is_covered, terrain.reshape(window.shape), np.nan).astype(np.float32)
        models = [(window, model[None]) for model in (dtm, dsm[inner], chm[inner])]
        return [*models, (cells, self._metrics(points, cells))]

    def _metrics(self, points: Points, window: Window) -> Floats:
        rows, columns = points.pixels(self.cells)
        rows, columns = rows - window.top, columns - window.left
        is_inside = (columns >= 0) & (columns < window.columns)
        cells = np.where(is_inside, rows * window.columns + columns, -1)
        values = point_metrics(cells, points.height, points.is_first, window.size)
        return values.reshape(len(POINT_METRICS), *window.shape)


def _write(rasters: Rasters, tiles: list[Window], folder: Path) -> tuple[int, float]:
    """Returns the number of pixels that have a height, and the greatest."""
    cogs = [Cog(folder / name, rasters.pixels, [Path(name).stem], "m") for name in OUTPUTS[:3]]
    cogs.append(Cog(folder / OUTPUTS[3], rasters.cells, POINT_METRICS))
    filled, tallest = 0, 0.0

    def measure(window: Window) -> TileParts:
        parts = rasters.compute(window)
        chm = parts[2][1]
        return (int(np.count_nonzero(~np.isnan(chm))), float(np.nanmax(chm, initial=0))), parts

    def add_up(figures: Any) -> None:
        nonlocal filled, tallest
        filled, tallest = filled + figures[0], max(tallest, figures[1])

    cloud = rasters.cloud
    write_tiles(measure, tiles, cogs, cloud, [cloud.findings], "Measuring heights", add_up)
    return filled, tallest
