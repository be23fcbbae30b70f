"""Tree crowns by tiles. A crown belongs to the tile that holds its top."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from standwise.io.grid import Window
from standwise.methods.crowns import CrownRules, delineate
from standwise.pipeline.segments.outlines import (
    Found,
    Planes,
    Segments,
    in_reading_order,
    trace,
)

TILE_SIDE = 1024
# Wide enough for a large crown and its neighbour. A tile that needs more tries again with more.
FIRST_MARGIN_M = 20


@dataclass(frozen=True)
class CrownFinder:
    planes: Planes
    rules: CrownRules
    noun = "crown"

    def segments(self, tile_size: int | None, scratch: Path) -> Iterator[Segments]:
        tiles = self.planes.tiles(tile_size or TILE_SIDE)
        return in_reading_order(self._find, tiles, "Finding crowns")

    def _find(self, tile: Window) -> Found | None:
        if self.planes.is_masked(tile):
            return None
        grid = self.planes.scene.grid
        reach = self.rules.reach(grid.pixel_m)
        margin = math.ceil(FIRST_MARGIN_M / grid.pixel_m)
        while True:
            window = tile.padded(margin + reach)
            files = [each.window for each in self.planes.scene.mosaics[0].meeting(window)]
            window = window.within(Window.enclosing(files).padded(reach))
            chm = self.planes.read(window)[0]
            crowns = delineate(chm, grid.pixel_m, self.rules, is_part=True)
            tops = crowns.tops + window[:2]
            is_mine = ((tops >= tile[:2]) & (tops < np.add(tile[:2], tile.shape))).all(axis=1)
            if crowns.is_whole[is_mine].all():
                break
            margin *= 2
        if not is_mine.any():
            return None
        labels = np.append(0, np.cumsum(is_mine) * is_mine)[crowns.labels]
        inside = labels > 0
        crown, count = labels[inside] - 1, is_mine.sum()
        heights = np.zeros(count, chm.dtype)
        np.maximum.at(heights, crown, chm[inside])
        rows, columns = tops[is_mine].T
        x, y = grid.transform @ (columns + 0.5, rows + 0.5)
        area_m2 = np.bincount(crown) * grid.pixel_m**2
        return Found(
            rows << 32 | columns,
            trace(labels, window, grid),
            {grid.area_column: area_m2, "height_m": heights, "top_x": x, "top_y": y},
        )
