"""One tile of a quantity's map: estimates from plot-sized windows, on land that the model knows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from standwise.arrays import Booleans, Floats
from standwise.assessment.height_curve import MIN_TREE_HEIGHT_M
from standwise.io.grid import Window
from standwise.io.scenes.masks import PolygonMask
from standwise.io.scenes.scene import Block
from standwise.methods.window_shifts import MIN_GAIN, find_window_origins
from standwise.pipeline.areas import Areas, compute_fractions
from standwise.pipeline.features.sizing import TILE_SIDE
from standwise.pipeline.land_rules import square_tree_heights
from standwise.pipeline.mapping import Mapper, Tile
from standwise.pipeline.model import Model
from standwise.pipeline.quantity_bands import QuantityBands

# Windows closer than this fraction of their side are nearly alike, so finer cells share one.
MIN_WINDOW_SPACING = 0.2
# A window within this fraction of the cell's side is the cell.
SIDE_TOLERANCE = 0.02
# Where less of a cell's imaged land is like the plots, that is mostly shadow and mixed pixels.
MIN_KNOWN_FRACTION = 0.25
MIN_TILE_COUNT = 12  # with fewer, workers would wait for the last tile


class Coverage(NamedTuple):
    """Boolean masks of the pixels of a window. The user's mask plays no part in them."""

    is_imaged: Booleans
    is_complete: Booleans  # with a value in every band, after the removal of unwooded land
    is_modelled: Booleans  # imaged, and similar to the plots
    is_open: Booleans  # not modelled, but known to have no trees or almost none
    is_removed: Booleans  # complete until that removal


@dataclass(frozen=True, kw_only=True)
class QuantityMapper(Mapper):
    """Applies a model to windows of the plots' area, whatever the size of the map's cells.

    A larger cell is the mean of the subcells that it is split into, and a smaller cell takes the
    window around it. A window that lacks data moves towards the nearest land that has it.
    """

    model: Model
    bands: QuantityBands

    @cached_property
    def _plot_pixels(self) -> float:
        return max(self.model.plot_side_m / self.scene.grid.pixel_m, 1)

    @cached_property
    def _split_count(self) -> int:
        """The number of subcells along a cell's side."""
        return max(math.ceil(self.cell_pixels / self._plot_pixels - SIDE_TOLERANCE), 1)

    @cached_property
    def _merge_count(self) -> int:
        """The number of cells along a side that share one window."""
        return math.ceil(MIN_WINDOW_SPACING * self._plot_pixels / self.cell_pixels)

    @cached_property
    def _read_margin(self) -> int:
        land_filter = self.model.land_filter
        return self.margin + self.stack.margin + (land_filter.margin if land_filter else 0)

    @cached_property
    def _cloud_extent(self) -> PolygonMask | None:
        """The ground that a point cloud covers. Its canopy pixels overhang that by up to one."""
        if self.scene.sources[0].rasters:
            return None
        extents = self.scene.clouds[0].get_extents(self.scene.grid)
        # The buffer closes the gap between the outermost points of adjoining tiles.
        return PolygonMask(shapely.buffer(extents, 0.05, join_style="mitre"))

    def _get_quickest_side(self) -> int:
        """Double the tiles of a large cell map, whose margins for moving windows are wide."""
        side = self.stack.tile_side
        is_large = sum(window.size for window in self.scene.windows) >= MIN_TILE_COUNT * 4 * side**2
        return 2 * side if self.cell_m and is_large and side <= TILE_SIDE else side

    def __call__(self, whole: Window) -> Tile:
        if (window := self.crop_tile(whole)) is None:
            return Tile(whole, None)
        subcells = Window(*(count * self._split_count for count in window))
        areas = Areas.of_cells(subcells, self.cell_pixels / self._split_count)
        has_windows = self.cell_m or self.model.canopy_rule
        windows = self._create_windows(subcells) if has_windows else areas
        # A window can move by up to its side.
        padding = math.ceil(math.sqrt(windows.size)) + 1 if has_windows else 0
        block, coverage = self._read(windows.cell_window.padded(padding))
        index = areas.window.slices_in(block.window)
        in_mask = self.mask.read(areas.window) if self.mask else np.ones(areas.window.shape, bool)
        if not (coverage.is_imaged[index] & in_mask).any():
            return Tile(window, None)
        if has_windows:
            windows = _move_windows(windows, block.window, coverage)

        pixel_masks = [
            coverage.is_imaged[index],
            coverage.is_modelled[index],
            coverage.is_open[index],
        ]
        fraction_areas = areas if self.cell_m else None
        fractions = masked_fractions = _compute_all_fractions(pixel_masks, fraction_areas)
        if not in_mask.all():
            masked = [pixel_mask & in_mask for pixel_mask in pixel_masks]
            masked_fractions = _compute_all_fractions(masked, fraction_areas)
        values = self._estimate_subcells(block, windows, subcells, fractions[1] > 0)
        # Next to unwooded land, a feature is missing because that land was removed.
        is_intact = compute_fractions(coverage.is_removed[index], fraction_areas) == 0
        is_missing = np.isnan(values[-2]) & is_intact
        return self._assemble_tile(window, values, is_missing, fractions, masked_fractions)

    def read_coverage(self, pixels: Window) -> tuple[Booleans, Booleans]:
        """Return the pixels in the mask that are imaged, and those that can have an estimate."""
        coverage = self._read(pixels)[1]
        in_mask = self.mask.read(pixels) if self.mask else True
        return coverage.is_imaged & in_mask, (coverage.is_modelled | coverage.is_open) & in_mask

    def _get_window_indices(self, subcells: Window) -> Window:
        return Window.covering(*np.divide(subcells.bounds, self._merge_count))

    def _create_windows(self, subcells: Window) -> Areas:
        spacing = self.cell_pixels * self._merge_count / self._split_count
        is_same_side = math.isclose(spacing, self._plot_pixels, rel_tol=SIDE_TOLERANCE)
        side = spacing if is_same_side else self._plot_pixels
        return Areas.around_cells(self._get_window_indices(subcells), spacing, side)

    def _read(self, pixels: Window) -> tuple[Block, Coverage]:
        """Read the model's bands, and set the pixels that would contaminate features to NaN."""
        model, sizing = self.model, self.stack.sizing
        sizing.check_alone(pixels, sizing.block_bytes(pixels.padded(self._read_margin)))
        block = self.scene.read(pixels, model.bands, self._read_margin)
        is_finite = np.isfinite(block.inner)
        is_imaged, is_complete = is_finite.any(axis=0), is_finite.all(axis=0)
        if self._cloud_extent:
            is_imaged &= self._cloud_extent.read(pixels)
        padded, rule = pixels.padded(self.margin + self.stack.margin), model.canopy_rule
        # With canopy heights, the model and its height curve deal with open land.
        land_filter = model.land_filter
        masks = land_filter.classify_pixels(block, padded, not rule) if land_filter else None
        if masks is None:
            empty = np.zeros(pixels.shape, bool)
            return block, Coverage(is_imaged, is_complete, is_imaged, empty, empty)
        is_unwooded, _, is_open = masks[pixels.slices_in(padded)]
        if rule:
            is_open = is_unwooded & (block.band(rule.band) < MIN_TREE_HEIGHT_M)
        # A pixel map needs the features of every pixel that it estimates.
        is_removed = masks[1 if self.cell_m else 0]
        values = block.values[padded.slices_in(pixels.padded(block.margin))]
        np.copyto(values, np.nan, where=is_removed)
        is_removed = is_complete & is_removed[pixels.slices_in(padded)]
        is_modelled = is_imaged & ~is_unwooded
        return block, Coverage(
            is_imaged, is_complete & ~is_removed, is_modelled, is_imaged & is_open, is_removed
        )

    def _estimate_subcells(
        self,
        block: Block,
        windows: Areas,
        subcells: Window,
        is_required: Booleans,
    ) -> Floats:
        """Return the map's bands, without `ground`, for each subcell."""
        rows, columns = (
            np.arange(*span) // self._merge_count - start
            for span, start in zip(
                subcells.ranges, self._get_window_indices(subcells)[:2], strict=True
            )
        )
        heights_m = self._compute_heights(block, windows)
        if self.cell_m:
            planes = self.stack.compute(
                _crop_block(block, windows.window, self.stack.margin), windows
            )
            values = self.bands.compute_bands(
                planes, planes, np.ones(windows.shape, bool), heights_m
            )
        else:
            padded = subcells.padded(self.margin)
            planes = self.stack.compute(_crop_block(block, padded, self.stack.margin))
            heights_m = None if heights_m is None else heights_m[rows][:, columns]
            summaries = planes[subcells.slices_in(padded)]
            values = self.bands.compute_bands(planes, summaries, is_required, heights_m)
        return values[:, rows][:, :, columns] if self.cell_m else values

    def _compute_heights(self, block: Block, windows: Areas) -> Floats | None:
        """Return each window's quadratic mean tree height, if the model has a canopy rule."""
        if not (rule := self.model.canopy_rule):
            return None
        squares = square_tree_heights(block.band(rule.band)[windows.window.slices_in(block.window)])
        heights_m: Floats = np.sqrt(windows.mean(squares[None])[0])
        if windows.side is None and len(windows.moves):
            # A treeless cell stays so, even if its window has moved among trees.
            unmoved = replace(windows, moves=windows.moves[:0])
            heights_m[compute_fractions(squares > 0, unmoved) == 0] = 0
        return heights_m

    def _assemble_tile(
        self,
        window: Window,
        values: Floats,
        is_missing: Booleans,
        fractions: list[Floats],
        masked_fractions: list[Floats],
    ) -> Tile:
        """Average the subcells over their estimated land.

        Both lists of fractions hold the imaged, modelled and open parts of each subcell.
        """
        imaged, modelled, open_land = fractions
        is_kept = modelled + open_land >= MIN_KNOWN_FRACTION * imaged
        has_estimate = np.isfinite(values[0]) & (modelled > 0) & is_kept
        weights, open_weights = modelled * has_estimate, open_land * is_kept
        imaged, modelled, open_land = masked_fractions
        ground = modelled * has_estimate + open_land * is_kept
        excluded = np.where(is_missing | (imaged - ground < 1e-6), 0, imaged - ground)
        if self._split_count > 1 or open_weights.any():
            sums = np.where(has_estimate, values, 0) * weights
            if (land_filter := self.model.land_filter) and not self.model.canopy_rule:
                sums[0] += land_filter.open_value * open_weights
            sums[-1] += open_weights
            with np.errstate(invalid="ignore"):
                means = self._average_subcells(sums) / self._average_subcells(
                    weights + open_weights
                )
            means[-1] = means[-1] >= 0.5
            values = means if self._split_count > 1 else np.where(open_weights > 0, means, values)
            ground, excluded, imaged = map(self._average_subcells, (ground, excluded, imaged))
        has_value, is_excluded = ground > 0, excluded > 0
        values[:-2, ~has_value] = np.nan
        values[-2:, ~has_value & ~is_excluded] = np.nan
        values[-1, ~has_value & is_excluded] = 0
        # Where a cell has no value, `ground` is the imaged part that lacks a feature.
        ground = np.where(has_value, ground, np.maximum(imaged - excluded, 0))
        values = self.bands.insert_bounds(values.astype(np.float32, copy=False))
        return Tile(window, values, ground, excluded)

    def _average_subcells(self, values: Floats) -> Floats:
        if (count := self._split_count) == 1:
            return values
        total = np.zeros(values[..., ::count, ::count].shape)
        for row, column in np.ndindex(count, count):
            total += values[..., row::count, column::count]
        return total / count**2


def _move_windows(windows: Areas, pixels: Window, coverage: Coverage) -> Areas:
    """Move the windows that lack data. `coverage` is over `pixels`."""
    index = windows.window.slices_in(pixels)
    if coverage.is_complete[index].all():
        return windows
    indices = np.argwhere(compute_fractions(coverage.is_complete[index], windows) < 1 - MIN_GAIN)
    side, corner = math.sqrt(windows.size), np.array(pixels[:2])
    edges = windows.row_edges + windows.window.top, windows.column_edges + windows.window.left
    starts, ends = (
        np.column_stack([edges[axis][indices[:, axis] + offset] for axis in (0, 1)]) - corner
        for offset in (0, 1)
    )
    cells = np.hstack([np.floor(starts + 1e-6), np.ceil(ends - 1e-6)]).astype(int)
    origins = np.floor((starts + ends - side) / 2 + 0.500001).astype(int)
    best_origins = find_window_origins(
        coverage.is_complete, coverage.is_modelled, cells, origins, math.ceil(side - 1e-6)
    )
    is_moved = (best_origins != origins).any(axis=1)
    return windows.move(indices[is_moved], best_origins[is_moved] + corner)


def _crop_block(block: Block, window: Window, margin: int) -> Block:
    index = window.padded(margin).slices_in(block.window.padded(block.margin))
    return replace(block, window=window, margin=margin, values=block.values[index])


def _compute_all_fractions(masks: list[Booleans], areas: Areas | None) -> list[Floats]:
    return [compute_fractions(mask, areas) for mask in masks]
