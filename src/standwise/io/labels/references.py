"""A reference raster as labels: opening it, and sampling the cells of a quantity."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from standwise.arrays import Array, Floats
from standwise.errors import StandwiseError
from standwise.inputs import Image
from standwise.io.grid import Grid, Window, occupied_tiles, transformed
from standwise.io.labels.places import Labels
from standwise.io.paths import RASTER_SUFFIXES, file_name, matching_files
from standwise.io.projections import project_shapes
from standwise.io.scenes.scene import Scene
from standwise.io.scenes.source import Source, open_source
from standwise.io.tables.table import Table
from standwise.io.urls import is_url
from standwise.parallel import in_parallel

BLOCK_COLUMN = "spatial block"
# Finer cells of a height or biomass raster are single trees and gaps, and mostly misregistration.
FINEST_DEFAULT_CELL_M = 10
DEFAULT_BLOCKS = 30
# A label must speak for the same ground as the features do.
MIN_COVER = 0.9


def is_reference(given: Any) -> bool:
    if isinstance(given, np.ndarray | Image):
        return True
    if isinstance(given, pd.DataFrame):
        return False
    if is_url(given):
        return Path(file_name(given)).suffix.lower() in {*RASTER_SUFFIXES, ""}
    path = Path(given).expanduser()
    return path.suffix.lower() in RASTER_SUFFIXES or (
        path.is_dir() and bool(matching_files(path, RASTER_SUFFIXES))
    )


def open_reference(given: Any, scene: Scene, resources: ExitStack) -> Source:
    given = scene.sources[0].beside(given)
    return scene.sources[0].align(open_source(given, resources, scene.image_crs, is_imagery=False))


def default_cell_m(reference: Source, scene: Scene) -> float:
    """The reference's own pixel, or as many of them as make about 10 m."""
    pixel_m = reference.native_grid().pixel_m
    wanted = max(FINEST_DEFAULT_CELL_M, scene.grid.pixel_m)
    return pixel_m * max(1, round(wanted / pixel_m))


def reference_cells(
    reference: Source,
    band: str | None,
    scene: Scene,
    cell_m: float,
    most: int,
    block_m: float | None,
    seed: int,
) -> Labels:
    """At most `most` cells on the image, drawn at random, each with its mean and spatial block."""
    place = reference.place_of(band)
    chosen = reference.bands[place]
    cells = Scene([reference], reference.native_grid().at(cell_m))
    grid = cells.grid
    image = grid.to_pixels(
        project_shapes(transformed(scene.footprint, scene.grid.transform), scene.grid.crs, grid.crs)
    )
    side = max(1, round(1024 * reference.native_grid().pixel_m / cell_m))
    windows = [
        Window(top, left, side, side) for top, left in occupied_tiles(cells.windows, side).tolist()
    ]

    def draw(window: Window) -> Floats:
        """(cells, 4): a random rank, the row, the column and the value."""
        values = cells.read(window, [chosen.label]).values[0]
        covered = cells.mosaics[0].read(window, [place], _has_data)[0]
        rows, columns = np.nonzero(covered >= MIN_COVER)
        ranks = np.random.default_rng([seed, window.top, window.left]).random(len(rows))
        found = np.column_stack(
            [ranks, rows + window.top, columns + window.left, values[rows, columns]]
        )
        return np.asarray(found[shapely.contains_xy(image, found[:, 2] + 0.5, found[:, 1] + 0.5)])

    shapely.prepare(image)
    drawn, available = np.empty((0, 4)), 0
    for found in in_parallel(
        draw,
        [w for w in windows if image.intersects(shapely.box(*w.bounds))],
        "Reading the reference",
    ):
        drawn, available = np.concatenate([drawn, found]), available + len(found)
        drawn = drawn[np.argsort(drawn[:, 0])[:most]]
    if not available:
        raise StandwiseError(f"{reference.name} has no data on {scene.name}.")
    _, rows, columns, values = drawn[np.lexsort(drawn[:, 2:0:-1].T)].T
    block = (
        max(1, round(block_m / cell_m))
        if block_m
        else max(3, round(math.sqrt(available / DEFAULT_BLOCKS)))
    )
    name = band or (Path(reference.name).stem if chosen.is_numbered else chosen.name)
    frame = pd.DataFrame(
        {
            name: values,
            BLOCK_COLUMN: [
                f"{r // block:g} {c // block:g}" for r, c in zip(rows, columns, strict=True)
            ],
        }
    )
    ids = cell_ids(rows, columns)
    boxes = shapely.box(columns, rows, columns + 1, rows + 1)
    return Labels(Table.from_frame(frame, reference.name), ids, _on_scene(boxes, grid, scene))


def cell_ids(rows: Array, columns: Array) -> list[str]:
    return [f"r{row:.0f}c{column:.0f}" for row, column in zip(rows, columns, strict=True)]


def _has_data(values: Floats) -> Floats:
    return np.isfinite(values).astype(np.float32)


def _on_scene(shapes: Array, grid: Grid, scene: Scene) -> Array:
    return np.asarray(project_shapes(transformed(shapes, grid.transform), grid.crs, scene.grid.crs))
