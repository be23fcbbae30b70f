"""Crops: squares of pixels that hold the patches of several neighbouring samples.

A network runs once over a crop, so its samples share their convolutions. A crop of one sample is
that sample's patch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from standwise.arrays import Array, Floats, Integers
from standwise.compiled import kernel
from standwise.learners.networks.layers import Layers, head_work, patch_of, shared_work
from standwise.learners.patches import Patches

# The sides tried for a crop, in samples.
SIDES = (2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 20, 24, 32, 48, 64)
LARGEST_CROP = 256
PIXELS_AT_ONCE = 1 << 15
# A turn is any sum of these: the eight flips and rotations of a square.
FLIP_ROWS, FLIP_COLUMNS, TRANSPOSE = 1, 2, 4
TURNS = 8


class Scaling(NamedTuple):
    """Networks see (value - mean) × gain, and 0 for nodata."""

    mean: Floats
    gain: Floats


class Batch(NamedTuple):
    pixels: Floats  # (crops, rows, columns, inputs), scaled
    stride: int  # pixels between the places where a patch may start; 0 for plain patches
    samples: Integers
    places: Integers  # (3, samples): each one's crop, and its row and column there in strides


@dataclass(frozen=True)
class Crops:
    """Every sample in exactly one crop of `side` × `side` places, `stride` pixels apart."""

    patches: Patches
    patch: int
    side: int
    stride: int
    crop: Integers  # for each sample
    place: Integers  # (2, samples): its row and column in the crop, in strides

    @cached_property
    def sizes(self) -> Integers:
        return np.bincount(self.crop)

    @cached_property
    def _members(self) -> list[Integers]:
        return np.split(np.argsort(self.crop, kind="stable"), np.cumsum(self.sizes)[:-1])

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def pixels(self) -> int:
        return (self.side - 1) * self.stride + self.patch

    def batch(self, chosen: Integers, scaling: Scaling, turns: Integers | None = None) -> Batch:
        turns = np.zeros_like(chosen) if turns is None else turns
        members = [self._members[crop] for crop in chosen]
        firsts = np.array([samples[0] for samples in members])
        anchors = self.patches[firsts]
        corners = np.stack([anchors.row, anchors.column]) - self.place[:, firsts] * self.stride
        corners -= self.patch // 2
        # An even patch is off centre. Turning it about its sample, and not about its middle,
        # leaves the labelled pixel where mapping will put it.
        if self.patch % 2 == 0:
            corners += np.stack([turns & FLIP_ROWS, turns & FLIP_COLUMNS]) > 0
        pixels = np.empty((len(chosen), self.pixels, self.pixels, len(scaling.mean)), np.float32)
        for block, top, left, turn, out in zip(anchors.block, *corners, turns, pixels, strict=True):
            cut(anchors.blocks[block], top, left, turn, *scaling, out)

        samples = np.concatenate(members)
        crop = np.repeat(np.arange(len(chosen)), self.sizes[chosen])
        row, column = self.place[:, samples]
        row = np.where(turns[crop] & FLIP_ROWS, self.side - 1 - row, row)
        column = np.where(turns[crop] & FLIP_COLUMNS, self.side - 1 - column, column)
        row, column = np.where(turns[crop] & TRANSPOSE, [column, row], [row, column])
        return Batch(pixels, self.stride, samples, np.stack([crop, row, column]))

    def batches(self, chosen: Integers, scaling: Scaling) -> Iterator[Batch]:
        """The chosen crops as they are, a few at a time."""
        count = min(max(PIXELS_AT_ONCE // self.pixels**2, 64), 1024)
        for start in range(0, len(chosen), count):
            yield self.batch(chosen[start : start + count], scaling)


def cheapest_crops(
    patches: Patches, layers: Layers, groups: Array | None = None, free: float = np.inf
) -> Crops:
    """The crops that cover the samples with least work: plain patches, if samples are sparse.

    Neighbours teach less than strangers, so beyond `free` samples a crop is worth only the cube
    root of their number.
    """
    inputs = len(patches.blocks[0])
    own_work = head_work(layers, inputs)

    def cost(crops: Crops) -> float:
        held = len(patches) / len(crops)
        work = shared_work(layers, inputs, crops.pixels, crops.stride) + held * own_work
        return float(work / min(held, np.cbrt(held * max(free, 1) ** 2)))

    # A crop of every second or fourth sample each way lets pools skip places, and teaches nearly
    # as much. The samples between go to other crops.
    has_pools = any(not layer.width for layer in layers)
    skips = (1, 2, 4) if has_pools and np.isfinite(free) else (1,)
    return min(_coverings(patches, patch_of(layers), groups, skips), key=cost)


def _coverings(
    patches: Patches, patch: int, groups: Array | None, skips: tuple[int, ...]
) -> Iterator[Crops]:
    count = len(patches)
    yield Crops(patches, patch, 1, 0, np.arange(count), np.zeros((2, count), int))
    if patch == 1:
        return
    # A grid for each block suits scattered samples; one for each group fits whole plots.
    position = np.stack([patches.row, patches.column]).astype(np.int64)
    owners = [_numbered(patches.block)]
    if groups is not None:
        owners.append(_numbered(patches.block, _numbered(groups)))
    for owner, skip in product(owners, skips):
        offset = position - _least(position, owner)
        # Chips lie on a lattice, between whose points nothing need be computed.
        lattice = int(np.gcd.reduce(offset, axis=None)) or 1
        offset, phase = np.divmod(offset // lattice, skip)
        grid, stride = _numbered(owner, *phase), lattice * skip
        for side in SIDES:
            if (side - 1) * stride + patch > LARGEST_CROP:
                break
            cell, place = np.divmod(offset, side)
            yield Crops(patches, patch, side, stride, _numbered(grid, *cell), place)
            if not cell.any():
                break


def _numbered(key: Array, *more: Integers) -> Integers:
    """A number from 0 for each distinct combination."""
    if more:
        keys = key, *more
        key = np.ravel_multi_index(keys, [int(part.max()) + 1 for part in keys])
    return np.unique(key, return_inverse=True)[1]


def _least(position: Integers, owner: Integers) -> Integers:
    least = np.full((2, owner.max() + 1), position.max())
    np.minimum.at(least[0], owner, position[0])
    np.minimum.at(least[1], owner, position[1])
    return least[:, owner]


@kernel
def cut(
    planes: Floats, top: int, left: int, turn: int, mean: Floats, gain: Floats, out: Floats
) -> None:
    """Fill (rows, columns, inputs) from the planes, scaled and turned. Only a square may turn."""
    rows, columns, inputs = out.shape
    first, last = max(-left, 0), min(columns, planes.shape[2] - left)
    if top < 0 or top + rows > planes.shape[1] or last - first < columns:
        out[:] = 0
    down, across = (inputs, columns * inputs) if turn & TRANSPOSE else (columns * inputs, inputs)
    origin = 0
    if turn & FLIP_ROWS:
        origin, down = origin + (rows - 1) * down, -down
    if turn & FLIP_COLUMNS:
        origin, across = origin + (columns - 1) * across, -across
    flat = out.reshape(-1)
    for y in range(max(-top, 0), min(rows, planes.shape[1] - top)):
        for band in range(inputs):
            line, start = planes[band, top + y], origin + y * down + band
            centre, factor = mean[band], gain[band]
            for x in range(first, last):
                value = (line[np.uint64(left + x)] - centre) * factor
                flat[np.uint64(start + x * across)] = value if np.isfinite(value) else 0
