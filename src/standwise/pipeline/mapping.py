"""Mapping by tiles: one pure function for a tile."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from standwise.arrays import Booleans, Floats
from standwise.assessment.applicability import BLOCK
from standwise.io.grid import Grid, Window
from standwise.io.scenes.masks import Mask, may_reach
from standwise.io.scenes.scene import Block, Scene
from standwise.pipeline.areas import MIN_COVER, Areas, compute_fractions
from standwise.pipeline.features.stack import Stack

# Chips are summarised feature by feature, so their tiles need not shrink as features are added.
CHIP_TILE_PIXELS, CHIP_TILE_CELLS = 1024, 96


@dataclass(frozen=True)
class Tile:
    window: Window  # on the map's grid
    values: Floats | None  # (bands, rows, columns), or None if there is nothing to write
    ground: Floats | None = None  # the share of each cell that has data and is in the mask
    excluded: Floats | None = None  # the fraction that is in the mask, but unlike the training data


@dataclass(frozen=True)
class Mapper:
    """Turns a scene into a map of pixels or cells."""

    scene: Scene
    stack: Stack
    cell_m: float | None
    predict: Callable[[Floats], Floats]
    mask: Mask | None = None
    margin: int = 0  # that `predict` takes off the planes
    chip: int | None = None  # the side, in pixels, of the square that each cell is judged by
    # From the planes and the places wanted: two more planes, dissimilarity and inside.
    judge: Callable[[Floats, Booleans], Floats] | None = None
    area: Mask | None = None  # the user's own mask, where `mask` narrows it

    @property
    def grid(self) -> Grid:
        return self.scene.grid.at(self.cell_m) if self.cell_m else self.scene.grid

    @cached_property
    def cell_pixels(self) -> float:
        return self.grid.pixel_m / self.scene.grid.pixel_m

    @property
    def _lattice(self) -> int:
        """Tiles start and end on multiples of this, so that they split no block that is judged."""
        return BLOCK if self.judge and not self.cell_m else 1

    def windows(self, tile_pixels: int | None) -> list[Window]:
        """The tiles to map, of a size that fits the memory."""
        quickest, in_cells = self._get_quickest_side(), bool(self.cell_m) and not self.margin
        if self.chip:
            quickest = min(CHIP_TILE_PIXELS, CHIP_TILE_CELLS * round(self.cell_pixels))
        tile_pixels = tile_pixels or self.stack.sizing.fitting_side(quickest, in_cells)
        largest = math.isqrt(self.scene.grid.window.size)
        side = min(max(tile_pixels, int(self.cell_pixels)), largest)
        self.stack.sizing.check_tile(side, in_cells)
        return self.reached(tile_pixels)

    def _get_quickest_side(self) -> int:
        return self.stack.tile_side

    def reached(self, tile_pixels: int) -> list[Window]:
        """The tiles of the map that the source's files reach, and the mask may."""
        side = max(1, int(tile_pixels / self.cell_pixels))
        side, whole = math.ceil(side / self._lattice) * self._lattice, self.grid.window
        reached = [
            Window.covering(*np.divide(window.bounds, self.cell_pixels)).within(whole)
            for window in self.scene.windows
        ]
        windows = self.grid.tiles(reached, side)
        under = list(map(self._pixels_under, windows))
        return list(compress(windows, may_reach(self.area or self.mask, under)))

    def _pixels_under(self, window: Window) -> Window:
        return Window.covering(*(edge * self.cell_pixels for edge in window.bounds))

    def _areas(self, window: Window) -> Areas | None:
        return Areas.of_cells(window, self.cell_pixels) if self.cell_m else None

    def _occupied(self, window: Window) -> Window | None:
        """The part of a tile that the source's files reach, unless it is known to be empty."""
        pixels = self.scene.occupied(self._pixels_under(window))
        if pixels is None:
            return None
        steps = Window.covering(*np.divide(pixels.bounds, self.cell_pixels * self._lattice))
        return Window(*(self._lattice * count for count in steps)).within(window)

    def _cropped(self, window: Window, mask: Mask) -> Window | None:
        """The part of a tile that the mask reaches, so that nothing is computed beyond it."""
        areas = self._areas(window)
        reached = compute_fractions(mask.read(areas.window if areas else window), areas) > 0
        if not reached.any():
            return None
        rows, columns = (np.flatnonzero(reached.any(axis=axis)) // self._lattice for axis in (1, 0))
        bounds = np.array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1]) * self._lattice
        return Window.covering(*(bounds + np.tile([window.left, window.top], 2))).within(window)

    def crop_tile(self, tile_window: Window) -> Window | None:
        """Return the part of a tile that can have values, or None if there is none."""
        window = self._occupied(tile_window)
        return self._cropped(window, self.mask) if window and self.mask else window

    def __call__(self, whole: Window) -> Tile:
        if (window := self.crop_tile(whole)) is None:
            return Tile(whole, None)
        areas = judged = self._areas(window)
        pixels = areas.window if areas else window
        if self.chip:
            judged = Areas.of_chips(window, round(self.cell_pixels), self.chip)
        block = self.stack.read(
            self.scene, (judged.window if judged else window).padded(self.margin)
        )
        asked = self.mask.read(pixels) if self.mask else np.ones(pixels.shape, bool)
        ground = compute_fractions(
            asked & np.isfinite(block.inner[pixels.slices_in(block.window)]).any(axis=0), areas
        )
        if not ground.any():
            return Tile(window, None)
        planes, summaries = self._inputs(block, judged, window)
        values = self.predict(planes).astype(np.float32, copy=False)
        wanted = compute_fractions(asked, areas) >= MIN_COVER
        known = wanted & np.isfinite(values[0])
        if self.judge:
            trust = self.judge(summaries, known)
            values = np.concatenate([values, np.where(known, trust, np.nan)], dtype=np.float32)
        if self.mask:
            values[:, ~wanted] = np.nan
        return Tile(window, values, ground)

    def _inputs(self, block: Block, areas: Areas | None, window: Window) -> tuple[Floats, Floats]:
        """The planes for `predict`, and for `judge`, which has one value for each place.

        A CNN of chips gets the pixels from the first chip's centre to the last's, with its margin,
        and each chip is judged by their means.
        """
        if not (areas and self.chip and self.margin):
            planes = self.stack.compute(block, areas)
            return planes, planes[window.slices_in(window.padded(self.margin))]
        planes, before, after = self.stack.compute(block), self.chip // 2, (self.chip - 1) // 2
        means = areas.mean(planes[areas.window.slices_in(block.window)])
        return planes[:, before:-after, before:-after], means
