"""Chopping pictures into chips (Watanabe et al. 2020). A chip is sampled as a map's cell is."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from standwise.arrays import Integers
from standwise.io.grid import Window
from standwise.io.scenes.scene import Scene
from standwise.parallel import in_parallel
from standwise.pipeline.areas import Areas
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.samples import Piece, Samples

# Chips are taken in square blocks, within which they share their features' planes.
BLOCK_CHIPS, BLOCK_PIXELS = 16, 1024
# A picture with too many chips gives about this many smaller blocks, at random.
SCATTERED_BLOCKS = 9
FEW_CHIPS, MANY_CHIPS = 2000, 30_000


def chips_a_picture(pictures: Sequence[Window], chip: int, step: int) -> int:
    """As many as the median picture holds, so that a few large ones do not outvote the rest.

    It is more where that would leave few chips in all, and fewer where it would leave very many.
    """
    counts = np.array([_lattice(picture, chip, step).size for picture in pictures])
    limits = range(1, int(counts.max()))
    fewest, most = (
        1 + bisect_left(limits, total, key=lambda limit: np.minimum(counts, limit).sum())
        for total in (FEW_CHIPS, MANY_CHIPS)
    )
    return int(np.clip(math.ceil(np.median(counts)), fewest, most))


def _lattice(picture: Window, chip: int, step: int) -> Window:
    return Window(0, 0, *((length - chip) // step + 1 for length in picture.shape))


def sample_chips(
    scene: Scene,
    stack: Stack,
    pictures: Sequence[Window],
    chip: int,
    step: int,
    most: int,
    seed: int,
    margin: int = 0,
) -> tuple[Samples, Integers]:
    """A row for each chip that is at least half there, and each one's top and left.

    With a margin, a CNN gets the patch around each chip's centre.
    """

    def sample(owner: int) -> tuple[list[Piece], list[Integers]]:
        picture, pieces, places, wanted = pictures[owner], [], [], most
        random = np.random.default_rng([seed, owner])
        # What the chips cannot cover is shared between opposite edges.
        top, left = np.add(picture[:2], np.subtract(picture.shape, chip) % step // 2).tolist()
        for cells in _blocks(picture, chip, step, most, random):
            areas = Areas.of_chips(cells, step, chip)
            corner = top + cells.top * step, left + cells.left * step
            areas = replace(areas, window=Window(*corner, *areas.window.shape))
            (table, planes, rows, columns), corners = _chop(scene, stack, areas, chip, step, margin)
            kept = np.sort(random.permutation(len(table))[:wanted])
            if len(kept):
                pieces.append(Piece(table[kept], planes, rows[kept], columns[kept]))
                places.append(corners[kept])
            if not (wanted := wanted - len(kept)):
                break
        return pieces, places

    found = list(in_parallel(sample, range(len(pictures)), "Chopping the pictures"))
    samples = Samples.joined([pieces for pieces, _ in found], len(stack.names), margin > 0)
    corners = [each for _, places in found for each in places]
    return samples, np.concatenate([np.empty((0, 2), int), *corners])


def _blocks(
    picture: Window, chip: int, step: int, most: int, random: np.random.Generator
) -> Iterator[Window]:
    """Windows of the picture's lattice of chips, in random order."""
    lattice = _lattice(picture, chip, step)
    side = min(BLOCK_CHIPS, BLOCK_PIXELS // step)
    if lattice.size > most:
        side = min(side, math.isqrt(most // SCATTERED_BLOCKS))
    side = max(side, 1)
    down, across = (math.ceil(length / side) for length in lattice.shape)
    for number in random.permutation(down * across):
        row, column = divmod(int(number), across)
        yield Window(row * side, column * side, side, side).within(lattice)


def _chop(
    scene: Scene, stack: Stack, areas: Areas, chip: int, step: int, margin: int
) -> tuple[Piece, Integers]:
    """The usable chips, and the top and left of each in the scene."""
    offsets = np.indices(areas.shape).reshape(2, -1).T * step
    # An even patch reaches one pixel less below and right of its centre than the margin.
    beyond = max(margin - (chip - 1) // 2, 0)
    block, centres = stack.read(scene, areas.window.padded(beyond)), offsets + chip // 2 + beyond
    if margin:
        planes = stack.compute(block)
        means = areas.mean(planes[areas.window.slices_in(block.window)])
        usable = np.isfinite(planes[:, *centres.T]).all(axis=0)
    else:
        planes, means, usable = None, stack.compute(block, areas), np.ones(len(offsets), bool)
    table = means.reshape(len(means), -1).T
    usable &= np.isfinite(table).all(axis=1)
    return Piece(table[usable], planes, *centres[usable].T), offsets[usable] + areas.window[:2]
