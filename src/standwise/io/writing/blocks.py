"""A raster's compressed blocks and its overviews, made tile by tile wherever the tile is computed.

Only ground that has data costs anything.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import zstandard

from standwise.arrays import Array, Booleans, Floats
from standwise.compiled import kernel
from standwise.io.grid import Window

# A block holds every band, and whoever writes or reads one has a few copies of it in memory.
MAX_BLOCK_VALUES = 1 << 22


class Piece(NamedTuple):
    """A whole block, compressed; or the plain values of a part of one, which waits for the rest."""

    level: int  # 0 is the full resolution, and each level halves it
    window: Window
    is_whole: bool
    content: bytes


@dataclass(frozen=True)
class Pyramid:
    """The blocks of float32 bands, or of one band of class codes."""

    shape: tuple[int, int]
    bands: int
    has_classes: bool = False
    is_deflated: bool = False

    @cached_property
    def side(self) -> int:
        """At 256, a usual tile fills a block of its first overview too."""
        side = 256
        while side > 16 and side**2 * self.bands > MAX_BLOCK_VALUES:
            side //= 2
        return side

    @property
    def dtype(self) -> np.dtype[np.generic]:
        return np.dtype(np.uint8 if self.has_classes else np.float32)

    @property
    def nodata(self) -> float:
        return 0 if self.has_classes else np.nan

    @cached_property
    def levels(self) -> list[Window]:
        """Down to one that fits in a block."""
        levels = [Window(0, 0, *self.shape)]
        while max(levels[-1].shape) > self.side:
            levels.append(_halved(levels[-1]))
        return levels

    @property
    def block_count(self) -> int:
        """At the full resolution."""
        return math.prod(math.ceil(length / self.side) for length in self.shape)

    def blocks(self, level: int, window: Window) -> list[Window]:
        """Those that a window meets, cut off at the raster's edge."""
        side, whole = self.side, self.levels[level]
        top, left = window.top % side, window.left % side
        around = Window(
            window.top - top, window.left - left, window.rows + top, window.columns + left
        )
        return [Window(*part[:2], side, side).within(whole) for part in around.split(side)]

    def pieces(self, window: Window, values: Array, level: int = 0) -> Iterator[Piece]:
        """Compress the blocks that a window fills, and the overviews' blocks that those fill."""
        values, filled = values.astype(self.dtype, copy=False), []
        has_data = self._has_data(values)
        if not has_data.any():
            return
        for block in self.blocks(level, window):
            part = block.within(window)
            inside = part.slices_in(window)
            filled += [block] * (part == block)
            if not has_data[inside].any():
                continue
            if part == block:
                yield Piece(level, block, True, self._compressed(block, values[inside]))
            else:
                part = _trimmed(part, has_data[inside])
                yield Piece(level, part, False, values[part.slices_in(window)].tobytes())
        if filled and level + 1 < len(self.levels):
            core = Window.enclosing(filled)
            half = _halved(core)
            even = Window(core.top, core.left, 2 * half.rows, 2 * half.columns)
            source = np.ascontiguousarray(
                self.placed(even, [(core, values[core.slices_in(window)])])
            )
            reduced = _commonest(source) if self.has_classes else _means(source)
            yield from self.pieces(half, reduced, level + 1)

    def joined(self, block: Window, parts: list[Piece]) -> list[Piece]:
        """As `pieces`, for a block whose parts have all come."""
        arrays = [
            (part.window, np.frombuffer(part.content, self.dtype).reshape(-1, *part.window.shape))
            for part in parts
        ]
        return list(self.pieces(block, self.placed(block, arrays), parts[0].level))

    def placed(self, window: Window, parts: Sequence[tuple[Window, Array]]) -> Array:
        """A window's values: those of the parts, and nodata elsewhere."""
        if parts[0][0] == window:
            return parts[0][1]
        whole = np.full((self.bands, *window.shape), self.nodata, self.dtype)
        for part, values in parts:
            whole[part.slices_in(window)] = values
        return whole

    def _has_data(self, values: Array) -> Booleans:
        return np.asarray(values[0] > 0 if self.has_classes else ~np.isnan(values).all(axis=0))

    def _compressed(self, block: Window, values: Array) -> bytes:
        square = np.ascontiguousarray(
            self.placed(Window(*block[:2], self.side, self.side), [(block, values)])
        )
        plain = square if self.has_classes else _differenced(square.view(np.uint32))
        return zlib.compress(plain, 1) if self.is_deflated else zstandard.compress(plain.data, 1)


def _halved(window: Window) -> Window:
    top, left, rows, columns = window
    return Window(top // 2, left // 2, (rows + 1) // 2, (columns + 1) // 2)


def _trimmed(window: Window, has_data: Booleans) -> Window:
    rows, columns = (np.flatnonzero(has_data.any(axis=axis)).tolist() for axis in (1, 0))
    size = rows[-1] - rows[0] + 1, columns[-1] - columns[0] + 1
    return Window(window.top + rows[0], window.left + columns[0], *size)


@kernel
def _differenced(bits: Array) -> Array:
    """TIFF's floating-point predictor (Adobe's Technical Note 3), with bands interleaved by pixel.

    A row holds the highest byte of every value, then the next; each less that of the pixel before.
    """
    bands, rows, columns = bits.shape
    count = bands * columns
    out = np.empty((rows, 4 * count), np.uint8)
    words, line = np.empty((columns, bands), np.uint32), np.zeros(bands + 4 * count, np.uint8)
    flat, after = words.reshape(count), line[bands:]
    for row in range(rows):
        for band in range(bands):
            for column in range(columns):
                words[column, band] = bits[band, row, column]
        for byte in range(4):
            plane, shift = after[byte * count :], np.uint32(24 - 8 * byte)
            for at in range(count):
                plane[at] = flat[at] >> shift
        for at in range(4 * count):
            out[row, at] = after[at] - line[at]
    return out


@kernel
def _means(values: Floats) -> Floats:
    """Of the known values in each square of four."""
    bands, rows, columns = values.shape
    out = np.empty((bands, rows // 2, columns // 2), np.float32)
    for band in range(bands):
        for row in range(rows // 2):
            upper, lower = values[band, 2 * row], values[band, 2 * row + 1]
            for column in range(columns // 2):
                total = count = 0.0
                left, right = 2 * column, 2 * column + 1
                for value in (upper[left], upper[right], lower[left], lower[right]):
                    total += value if value == value else 0.0
                    count += value == value
                out[band, row, column] = total / count if count else np.nan
    return out


@kernel
def _commonest(codes: Array) -> Array:
    """The code above 0 that is most common in each square of four; of equals, the first."""
    _, rows, columns = codes.shape
    out = np.empty((1, rows // 2, columns // 2), np.uint8)
    for row in range(rows // 2):
        upper, lower = codes[0, 2 * row], codes[0, 2 * row + 1]
        for column in range(columns // 2):
            a, b = upper[2 * column], upper[2 * column + 1]
            c, d = lower[2 * column], lower[2 * column + 1]
            best, most = d, np.int32(d > 0)
            for code in (c, b, a):
                votes = (code > 0) * ((code == a) + (code == b) + (code == c) + (code == d))
                best, most = (code, np.int32(votes)) if votes >= most else (best, most)
            out[0, row, column] = best
    return out
