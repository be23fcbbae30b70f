"""What both methods share: tiles and their pixels in, polygons in one fixed order out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import shapely

from standwise.arrays import Array, Floats, Integers
from standwise.io.grid import Grid, Window
from standwise.io.scenes.masks import Mask
from standwise.io.scenes.scene import Scene
from standwise.methods.rings import trace_rings
from standwise.parallel import in_parallel
from standwise.pipeline.features.channels import Channel

BATCH_SIZE = 20_000


class Segments(NamedTuple):
    """A batch of polygons in the scene's map coordinates, and their attributes."""

    shapes: Array
    columns: dict[str, Array]  # id and area, then the method's own


class Found(NamedTuple):
    """The segments that start in one tile."""

    starts: Integers  # row << 32 | column of each one's first pixel or treetop
    shapes: Array
    columns: dict[str, Array]


@dataclass(frozen=True)
class Planes:
    """Some channels of a scene, with nodata outside the mask."""

    scene: Scene
    channels: Sequence[Channel]
    mask: Mask | None

    def tiles(self, side: int) -> list[Window]:
        return self.scene.grid.tiles(self.scene.windows, side)

    def is_masked(self, tile: Window) -> bool:
        return self.mask is not None and not self.mask.read(tile).any()

    def read(self, window: Window) -> Floats:
        labels = list(dict.fromkeys(label for each in self.channels for label in each.labels))
        block = self.scene.read(window, labels)
        values = np.stack([channel.read(block) for channel in self.channels])
        # A layer may reach further than the main source, which alone decides where tiles are.
        values[:, block.beyond_image(0)] = np.nan
        if self.mask:
            values[:, ~self.mask.read(window)] = np.nan
        return values


def trace(labels: Integers, window: Window, grid: Grid) -> Array:
    """A polygon for each label from 1, in their order. Each label's pixels must be joined."""
    corners, ring_ends, polygon_ends = trace_rings(labels)
    # Whole pixels of the scene come first, so that a corner has the same coordinates in any tile.
    x, y = grid.transform @ (corners[:, 1] + window.left, corners[:, 0] + window.top)
    kind, offsets = shapely.GeometryType.POLYGON, (ring_ends, polygon_ends)
    return np.asarray(shapely.from_ragged_array(kind, np.column_stack([x, y]), offsets))


def in_reading_order(
    find: Callable[[Window], Found | None], tiles: Sequence[Window], title: str
) -> Iterator[Segments]:
    """Every tile's segments, numbered from 1 in an order that the tiles have no part in."""
    count = 0
    results = zip(in_parallel(find, tiles, title), tiles, strict=True)
    for _, row in groupby(results, key=lambda pair: pair[1].top):
        if not (parts := [found for found, _ in row if found is not None]):
            continue
        order = np.argsort(np.concatenate([part.starts for part in parts]))
        polygons = np.concatenate([part.shapes for part in parts])
        columns = {
            name: np.concatenate([part.columns[name] for part in parts])
            for name in parts[0].columns
        }
        for start in range(0, len(order), BATCH_SIZE):
            chosen = order[start : start + BATCH_SIZE]
            ids, count = np.arange(len(chosen)) + count + 1, count + len(chosen)
            own = {name: values[chosen] for name, values in columns.items()}
            yield Segments(polygons[chosen], {"id": ids, **own})
