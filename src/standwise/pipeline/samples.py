"""Features at the labels. Only the blocks around them are read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import shapely

from standwise.arrays import Booleans, Floats, Integers
from standwise.errors import StandwiseError
from standwise.io.grid import Window
from standwise.io.scenes.masks import Mask, centres_inside
from standwise.io.scenes.scene import Scene
from standwise.learners.patches import Patches
from standwise.learners.tuning import label_means
from standwise.limits import MAX_LABEL_PIXELS
from standwise.parallel import in_parallel
from standwise.pipeline.areas import Areas
from standwise.pipeline.features.stack import Stack


class Piece(NamedTuple):
    """Some of a label's pixels or chips, and the planes around them if a CNN needs those."""

    table: Floats
    planes: Floats | None
    rows: Integers  # of each sample, in the planes
    columns: Integers


@dataclass(frozen=True)
class Samples:
    table: Floats  # (samples, features), with no NaN
    owners: Integers  # the label that each row came from
    patches: Patches | None = None  # the pixels around each row, for a CNN

    @classmethod
    def joined(cls, found: Sequence[Sequence[Piece]], features: int, with_patches: bool) -> Self:
        """From the pieces of each label."""
        counts = [sum(len(piece.table) for piece in pieces) for pieces in found]
        owners = np.repeat(np.arange(len(found)), counts)
        if not len(owners):
            return cls(np.empty((0, features), np.float32), owners)
        tables, blocks, rows, columns = zip(*chain.from_iterable(found), strict=True)
        block = np.repeat(np.arange(len(tables)), list(map(len, tables)))
        patches = Patches(blocks, block, np.concatenate(rows), np.concatenate(columns))
        return cls(np.concatenate(tables), owners, patches if with_patches else None)

    @property
    def inputs(self) -> Floats | Patches:
        return self.table if self.patches is None else self.patches

    def of(self, labels: Booleans) -> Samples:
        """The rows of some labels, which are numbered anew."""
        kept = labels[self.owners]
        patches = None if self.patches is None else self.patches[kept]
        return Samples(self.table[kept], (np.cumsum(labels) - 1)[self.owners[kept]], patches)

    def present(self, labels: int) -> Booleans:
        return np.isin(np.arange(labels), self.owners)

    def means(self) -> Samples:
        """One row for each label. Every label must have rows."""
        table = label_means(self.table, self.owners).astype(np.float32)
        return Samples(table, np.arange(len(table)))


def summarise_places(scene: Scene, stack: Stack, shapes: Any) -> Floats:
    """(places, features): over each polygon, or at a point's pixel. NaN where data is lacking."""

    def summarise(shape: Any) -> Floats:
        if shape is None or not shape.intersects(scene.footprint):
            return np.full(len(stack.names), np.nan, np.float32)
        if Window.covering(*shape.bounds).size > MAX_LABEL_PIXELS:
            raise StandwiseError(
                f"A polygon spans more than {MAX_LABEL_PIXELS:,} pixels of "
                f"{scene.grid.pixel_m:g} m. Split it, or choose a coarser --resolution."
            )
        areas = Areas.of_polygon(with_area(shape))
        return stack.compute(stack.read(scene, areas.window), areas)[:, 0, 0]

    in_pixels = scene.grid.to_pixels(shapes)
    return np.stack(list(in_parallel(summarise, in_pixels, "Features at the labels")))


def with_area(shape: Any) -> Any:
    """The shape, or for points, the pixels that they are in."""
    if shape.area:
        return shape
    left, top = np.floor(shapely.get_coordinates(shape)).T
    return shapely.union_all(shapely.box(left, top, left + 1, top + 1))


def sample_areas(scene: Scene, stack: Stack, shapes: Any) -> Samples:
    """A row for each place that has every feature."""
    table = summarise_places(scene, stack, shapes)
    complete = np.isfinite(table).all(axis=1)
    return Samples(table[complete], np.flatnonzero(complete))


def sample_pixels(
    scene: Scene,
    stack: Stack,
    shapes: Any,
    most: int,
    seed: int,
    margin: int = 0,
    masks: Sequence[Mask | None] | None = None,
    min_cover: float = 0,
) -> Samples:
    """A row for each pixel whose centre is in a place and its mask, thinned at random to `most`.

    A place with data on less than `min_cover` of those pixels gives none.
    """
    in_pixels = scene.grid.to_pixels(shapes)

    def sample(owner: int) -> list[Piece]:
        shape = in_pixels[owner]
        if shape is None or not shape.intersects(scene.footprint):
            return []
        random = np.random.default_rng([seed, owner])
        pixels = _choose_pixels(with_area(shape), masks[owner] if masks else None, most, random)
        pieces = list(_pieces(scene, stack, pixels, margin)) if len(pixels) else []
        return (
            pieces if sum(len(piece.table) for piece in pieces) >= min_cover * len(pixels) else []
        )

    found = list(in_parallel(sample, range(len(shapes)), "Features at the labels"))
    return Samples.joined(found, len(stack.names), with_patches=margin > 0)


def _choose_pixels(
    polygon: Any, mask: Mask | None, most: int, random: np.random.Generator
) -> Integers:
    """(pixels, 2): rows and columns. A polygon with no pixel's centre gets the one it is in."""
    chosen, ranks, is_tiny = np.empty((0, 2), int), np.empty(0), True
    # A large polygon is thinned tile by tile, so that its pixels are never all in memory.
    for tile in Window.covering(*polygon.bounds).split(1024):
        inside = centres_inside(polygon, tile)
        if not inside.any():
            continue
        is_tiny = False
        pixels = np.argwhere(inside & mask.read(tile) if mask else inside) + tile[:2]
        chosen, ranks = (
            np.concatenate([chosen, pixels]),
            np.append(ranks, random.random(len(pixels))),
        )
        if len(ranks) > most:
            kept = np.sort(np.argpartition(ranks, most)[:most])
            chosen, ranks = chosen[kept], ranks[kept]
    if is_tiny:
        inner = polygon.representative_point()
        pixel = Window(math.floor(inner.y), math.floor(inner.x), 1, 1)
        return np.array([pixel[:2]]) if mask is None or mask.read(pixel).all() else chosen
    return chosen


def _pieces(scene: Scene, stack: Stack, pixels: Integers, margin: int) -> Iterator[Piece]:
    # A CNN keeps its blocks, so they must not span the ground between scattered pixels.
    side = min(stack.tile_side, 4 * margin + 1) if margin else stack.tile_side
    tiles = (pixels - pixels.min(axis=0)) // side
    for tile in np.unique(tiles, axis=0):
        y, x = pixels[(tiles == tile).all(axis=1)].T
        window = Window.covering(x.min(), y.min(), x.max() + 1, y.max() + 1).padded(margin)
        planes = stack.compute(stack.read(scene, window))
        rows, columns = y - window.top, x - window.left
        table = planes[:, rows, columns].T
        complete = np.isfinite(table).all(axis=1)
        if complete.any():
            yield Piece(
                table[complete], planes if margin else None, rows[complete], columns[complete]
            )
