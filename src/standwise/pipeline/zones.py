"""What a finished map holds over stands, or over all of its ground."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine

from standwise.arrays import Array, Booleans, Floats
from standwise.io.grid import Grid, Window, transformed
from standwise.io.rasters.handles import Handles
from standwise.io.scenes.masks import centres_inside
from standwise.parallel import in_parallel
from standwise.pipeline.areas import Areas
from standwise.pipeline.quantity_mapping import QuantityMapper

PLACES, TILE_SIDE = 200, 1024


@dataclass(frozen=True)
class Zone:
    """Areas are in hectares."""

    mapped: float
    total: float  # the sum of value × area
    outside: float  # of the area of applicability
    by_code: Array  # for a class map, the area of each code
    places: Floats  # (n, 3): a random rank, and map coordinates of mapped ground
    no_estimate: float = 0.0  # imaged, but too unlike the training data
    zero: float = 0.0  # mapped, with a value of exactly zero
    dissimilarity: float = 0.0  # the sum of dissimilarity × area, outside applicability

    @classmethod
    def of_classes(cls, areas: Sequence[float]) -> Zone:
        return cls(sum(areas), 0, 0, np.array([0, *areas]), EMPTY.places)

    def __add__(self, other: Zone) -> Zone:
        places = np.concatenate([self.places, other.places])
        return Zone(
            self.mapped + other.mapped,
            self.total + other.total,
            self.outside + other.outside,
            self.by_code + other.by_code,
            places[np.argsort(places[:, 0])[:PLACES]],
            self.no_estimate + other.no_estimate,
            self.zero + other.zero,
            self.dissimilarity + other.dissimilarity,
        )


EMPTY = Zone(0, 0, 0, np.zeros(256), np.empty((0, 3)))


def measure_zones(
    path: Path,
    grid: Grid,
    windows: Sequence[Window],
    shapes: Sequence[Any],
    mapper: QuantityMapper | None = None,
) -> list[Zone]:
    """For each polygon in map coordinates, or for None, the whole map, which lies in `windows`.

    `mapper` made a map of cells, and tells which pixels of a partly estimated cell are estimated.
    """
    jobs: list[tuple[int, Window, Any]] = []
    for number, shape in enumerate(shapes):
        if shape is None:
            jobs += [(number, window, None) for window in windows]
            continue
        if shape.is_empty:
            continue
        polygon = grid.to_pixels(shape)
        tiles = Window.covering(*polygon.bounds).within(grid.window).split(TILE_SIDE)
        jobs += [(number, tile, polygon) for tile in tiles]
    handles = Handles()

    def measure(job: tuple[int, Window, Any]) -> Zone:
        _, window, polygon = job
        weights: Array = np.ones(window.shape)
        if polygon is not None:
            parts = shapely.get_parts(shapely.intersection(polygon, shapely.box(*window.bounds)))
            part = shapely.multipolygons(parts[shapely.area(parts) > 0])
            if part is None or part.is_empty:
                return EMPTY
            areas = Areas.of_polygon(part)
            window = areas.window.within(window)
            weights = np.asarray(areas.weights)[window.slices_in(areas.window)]
        with handles.borrow(str(path)) as dataset:
            names = dataset.descriptions[1:]
            more = {
                name: dataset.read(2 + names.index(name), window=window.ranges)
                for name in ("dissimilarity", "inside", "ground")
                if name in names
            }
            values = dataset.read(1, window=window.ranges)
        inside, ground = more.get("inside"), np.nan_to_num(more.get("ground", np.float32(1)))
        is_excluded = np.isnan(values) & (inside == 0)
        estimated, excluded = ground * weights, is_excluded * weights
        if mapper and polygon is not None:
            is_partial = (weights > 0) & (is_excluded | ((ground > 0) & (ground < 0.9999)))
            for cells in _list_occupied_blocks(is_partial, window, mapper):
                index = cells.slices_in(window)
                fractions = _compute_zone_fractions(mapper, cells, part, ground[index])
                for array, fraction in zip((estimated, excluded), fractions, strict=True):
                    np.copyto(array[index], fraction * weights[index], where=is_partial[index])
        zone = _measured(values, inside, estimated * grid.pixel_ha, window, grid)
        is_outside = (inside == 0) & np.isfinite(values)
        dissimilarity = np.sum(more.get("dissimilarity", 0) * estimated, where=is_outside)
        return replace(
            zone,
            no_estimate=float(excluded.sum()) * grid.pixel_ha,
            dissimilarity=float(dissimilarity) * grid.pixel_ha,
        )

    zones = [EMPTY] * len(shapes)
    with closing(handles):
        for (number, _, _), zone in zip(jobs, in_parallel(measure, jobs, "Totals"), strict=True):
            zones[number] += zone
    return zones


def _list_occupied_blocks(mask: Booleans, window: Window, mapper: QuantityMapper) -> list[Window]:
    """Return windows of cells, each no larger than a tile, that enclose the mask's cells."""
    blocks = []
    for block in window.split(max(int(mapper.stack.tile_side / mapper.cell_pixels), 1)):
        if len(indices := np.argwhere(mask[block.slices_in(window)]) + block[:2]):
            (top, left), (bottom, right) = indices.min(axis=0), indices.max(axis=0) + 1
            blocks.append(Window.covering(left, top, right, bottom))
    return blocks


def _compute_zone_fractions(
    mapper: QuantityMapper, cells: Window, polygon: Any, ground: Floats
) -> tuple[Floats, Floats]:
    """Return the fractions of a polygon's part of each cell with an estimate, and excluded.

    `polygon` is in cells. Its pixels are found by the rule for masks, so a stand that is also the
    mask loses nothing at its boundary.
    """
    areas = Areas.of_cells(cells, mapper.cell_pixels)
    is_imaged, is_usable = mapper.read_coverage(areas.window)
    in_zone = centres_inside(transformed(polygon, Affine.scale(mapper.cell_pixels)), areas.window)
    masks = [in_zone, in_zone & is_imaged, in_zone & is_usable, is_usable]
    zone, imaged, usable, cell_usable = areas.mean(np.array(masks, np.float32))
    with np.errstate(invalid="ignore", divide="ignore"):
        # `ground` is less than the usable fraction where some subcells have no estimate.
        estimated = np.nan_to_num(usable / zone * ground / cell_usable)
        # A sliver with no pixel centre is like the rest of its cell.
        return (
            np.where(zone > 0, estimated, ground > 0),
            np.where(zone > 0, np.maximum(imaged / zone - estimated, 0), ground == 0),
        )


def _measured(
    values: Array, inside: Floats | None, hectares: Floats, window: Window, grid: Grid
) -> Zone:
    is_classes = values.dtype == np.uint8
    mapped = np.flatnonzero((values > 0 if is_classes else np.isfinite(values)) & (hectares > 0))
    if not len(mapped):
        return EMPTY
    first, areas = values.ravel()[mapped], hectares.ravel()[mapped]
    # The lowest ranks over all tiles are then a sample in proportion to area.
    random = np.random.default_rng([window.top, window.left])
    ranks = np.cumsum(random.exponential(size=PLACES)) / areas.sum()
    drawn = mapped[
        np.searchsorted(np.cumsum(areas), random.random(PLACES) * areas.sum() * (1 - 1e-9))
    ]
    rows, columns = np.divmod(drawn, window.columns) + random.random((2, PLACES))
    return Zone(
        mapped=float(areas.sum()),
        total=float(first @ areas),
        outside=0.0 if inside is None else float(areas[inside.ravel()[mapped] == 0].sum()),
        zero=float(areas[first == 0].sum()),
        by_code=np.bincount(first, areas, 256) if is_classes else EMPTY.by_code,
        places=np.column_stack(
            [ranks, *(grid.transform @ (columns + window.left, rows + window.top))]
        ),
    )
