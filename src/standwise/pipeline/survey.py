"""A repeatable sample of a scene, from which features learn their scene-wide constants."""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from standwise.arrays import Array, Floats
from standwise.errors import StandwiseError
from standwise.io.grid import Window, occupied_tiles
from standwise.io.scenes.masks import Mask
from standwise.io.scenes.scene import Block, Scene
from standwise.parallel import in_parallel

BLOCK_SIDE = 128
MAX_PIXELS = 1 << 21
MAX_VALUES = 1 << 25


class _Sample(NamedTuple):
    blocks: list[Block]
    sampled_share: float
    data_share: float


class Survey:
    def __init__(self, scene: Scene, by_pixel: bool, mask: Mask | None = None) -> None:
        """`by_pixel` tells features whether they will serve pixels, or plots and cells."""
        self.scene, self.by_pixel, self.mask = scene, by_pixel, mask
        self._learned: dict[str, Any] = {}

    def once[Learned](self, question: object, learn: Callable[[], Learned]) -> Learned:
        """An answer is kept under its question's `repr`, since many windows ask the same."""
        if (key := repr(question)) not in self._learned:
            self._learned[key] = learn()
        return cast(Learned, self._learned[key])

    def windows(self, side: int, count: int) -> list[Window]:
        """Squares spread evenly over the source's files: all of them, if no more than `count`."""
        present = sum(window.size for window in self.scene.windows)
        # On a vast scene, only every few squares are candidates.
        step = side * math.ceil(math.sqrt(present / 1e6) / side)
        corners = occupied_tiles(self.scene.windows, step)
        if len(corners) > count:
            # Keeping to a few rows spares a file stored in strips from being read whole.
            tops = np.unique(corners[:, 0])
            rows = max(math.isqrt(count) * 3 // 2, math.ceil(count * len(tops) / len(corners)))
            corners = _evenly(corners[np.isin(corners[:, 0], _evenly(tops, rows))], count)
        return [Window(top, left, side, side) for top, left in corners.tolist()]

    @cached_property
    def _sample(self) -> _Sample:
        scene, labels = self.scene, [band.label for band in self.scene.bands]
        wanted = min(MAX_PIXELS, MAX_VALUES // len(labels))
        side = BLOCK_SIDE if len(labels) <= 16 else BLOCK_SIDE // 4

        @cache
        def read(window: Window) -> tuple[Block, int] | None:
            """An empty block is not returned, so that the cache does not keep it."""
            block = scene.read(window.within(scene.grid.window), labels)
            valid_count = int(np.isfinite(block.values).any(axis=0).sum())
            return (block, valid_count) if valid_count else None

        count = max(wanted // side**2, 4)
        while True:
            windows = self.windows(side, count)
            worth = list(filter(scene.occupied, windows))
            found = list(filter(None, in_parallel(read, worth, "Sampling the image")))
            is_whole = len(windows) == len(self.windows(side, 2 * count))
            # Look harder where the scene is nearly all nodata.
            if is_whole or sum(size for _, size in found) >= wanted / 20:
                break
            count *= 8
        if not found:
            raise StandwiseError(f"{scene.name} holds only nodata.")
        share = 1 if is_whole else len(windows) * side**2 / sum(each.size for each in scene.windows)
        return _Sample([block for block, _ in found], min(share, 1), len(found) / len(windows))

    @property
    def blocks(self) -> list[Block]:
        """Blocks of every band that hold some data: the whole scene, if it is small."""
        return self._sample.blocks

    @property
    def sampled_share(self) -> float:
        """About how much of the scene's data the blocks hold."""
        return self._sample.sampled_share

    @property
    def data_share(self) -> float:
        """About how many of `windows` hold any data."""
        return self._sample.data_share

    def values(self, label: str) -> Floats:
        """A band's sampled values, with nodata left out."""
        values: Floats = np.concatenate([block.band(label).ravel() for block in self.blocks])
        return values[np.isfinite(values)]

    def has_data(self, label: str) -> bool:
        """Callers leave out a band that has none, so it is also recorded for the notes."""
        if any(np.isfinite(block.band(label)).any() for block in self.blocks):
            return True
        for source in self.scene.sources:
            if any(band.label == label for band in source.bands):
                source.findings.add("empty band", [label], True)
        return False

    def bright_value(self, label: str) -> float:
        """The 99th percentile of a band's magnitude, which tells its scale."""
        values = self.values(label)
        return (
            float(np.percentile(np.abs(values[:: len(values) // 100_000 + 1]), 99))
            if len(values)
            else 0.0
        )


def _evenly(items: Array, count: int) -> Array:
    if len(items) <= count:
        return items
    return np.asarray(items[((np.arange(count) + 0.5) * len(items) / count).astype(int)])
