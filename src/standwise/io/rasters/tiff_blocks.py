"""A GeoTIFF's blocks as they are stored: which are alike, and whether they are whole."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from standwise.arrays import Array, Booleans
from standwise.errors import StandwiseError
from standwise.io.grid import Window
from standwise.io.paths import file_name

# Blocks of one value shrink by far more than this, in any compression.
BLANK_RATIO = 40


@dataclass(frozen=True)
class TiffBlocks:
    path: str
    is_local: bool  # whether its bytes can be read other than through GDAL
    whole: Window
    shape: tuple[int, int]
    bands: int
    planes: int  # 1 if each block holds every band
    is_deflated: bool
    predictor: int

    @classmethod
    def of(cls, dataset: Any, path: str, is_local: bool) -> Self:
        structure, shape = dataset.tags(ns="IMAGE_STRUCTURE"), dataset.block_shapes[0]
        # GDAL shows a tall single strip as rows, of which only the first has a place in the file.
        if shape[0] == 1 and _place(dataset, 1, 0, 0) and not _place(dataset, 1, 0, 1):
            shape = dataset.shape
        return cls(
            path,
            is_local,
            Window(0, 0, *dataset.shape),
            shape,
            dataset.count,
            dataset.count if structure.get("INTERLEAVE") == "BAND" else 1,
            structure.get("COMPRESSION") == "DEFLATE",
            int(structure.get("PREDICTOR", 1)),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_is_checked"}

    def under(self, window: Window) -> Iterator[tuple[int, int, Window]]:
        """The column, row and window of each block that a window within the file meets."""
        (left, top, right, bottom), (rows, columns) = window.bounds, self.shape
        for row in range(top // rows, (bottom - 1) // rows + 1):
            for column in range(left // columns, (right - 1) // columns + 1):
                block = Window(row * rows, column * columns, rows, columns)
                yield column, row, block.within(self.whole)

    def blank_content(self, dataset: Any, column: int, row: int) -> tuple[bytes, ...] | None:
        """A block's bytes in each plane, if they are so few that it may hold one value."""
        raw = self.shape[0] * self.shape[1] * self.bands * np.dtype(dataset.dtypes[0]).itemsize
        most, content = raw // self.planes // BLANK_RATIO if self.is_local else 0, []
        for band in range(1, self.planes + 1):
            offset, size = _place(dataset, band, column, row) or (0, 0)
            if size > most:
                return None
            if size:
                with Path(self.path).open("rb", buffering=0) as file:
                    file.seek(offset)
                    content.append(file.read(size))
            else:
                content.append(b"")
        return tuple(content)

    @cached_property
    def _is_checked(self) -> Booleans:
        rows, columns = -(-np.array(self.whole.shape) // self.shape)
        return np.zeros((self.planes, rows, columns), bool)

    def check(self, dataset: Any, indexes: Sequence[int], window: Window, values: Array) -> None:
        """Test the blocks that `values` were just read from, once each.

        libtiff skips the checksum of a deflate block that unpacks to too many bytes, as a damaged
        one often does, and gives wrong pixels with no error.
        """
        if not (self.is_deflated and self.is_local):
            return
        every = list(range(1, self.bands + 1))
        with Path(self.path).open("rb", buffering=0) as file:
            for column, row, block in self.under(window):
                for at, band in enumerate(indexes if self.planes > 1 else [1]):
                    if self._is_checked[band - 1, row, column]:
                        continue
                    is_read = block.within(window) == block
                    if is_read and self.planes > 1:
                        pixels = values[at : at + 1][block.slices_in(window)]
                    elif is_read and list(indexes) == every:
                        pixels = values[block.slices_in(window)]
                    elif self.shape == dataset.block_shapes[0]:
                        own = [band] if self.planes > 1 else every
                        pixels = dataset.read(own, window=block.ranges)
                    else:
                        pixels = None
                    place = _place(dataset, band, column, row)
                    if place and not self._is_sound(file, *place, pixels):
                        raise StandwiseError(
                            f"{file_name(self.path)} is damaged near row {block.top:,}, column "
                            f"{block.left:,}. Copy or download it again."
                        )
                    self._is_checked[band - 1, row, column] = True

    def _is_sound(self, file: IO[bytes], offset: int, size: int, pixels: Array | None) -> bool:
        # A stream ends in the sum of its bytes, which takes a tenth of the time of unpacking it.
        # That fails for a block with padding, which GDAL does not show.
        if pixels is not None:
            file.seek(offset + size - 2)
            stored = _as_stored(np.ascontiguousarray(pixels), self.predictor).view(np.uint8)
            if zlib.adler32(stored.data) & 0xFFFF == int.from_bytes(file.read(2)):
                return True
        file.seek(offset)
        stream = zlib.decompressobj()
        try:
            for _ in range(0, size, 1 << 14):
                if not stream.eof:
                    stream.decompress(file.read(1 << 14))
        except zlib.error:
            return False
        return stream.eof


def _place(dataset: Any, band: int, column: int, row: int) -> tuple[int, int] | None:
    """A block's offset and size in bytes, unless it was never written."""
    if not (size := dataset.get_tag_item(f"BLOCK_SIZE_{column}_{row}", "TIFF", band)):
        return None
    return int(dataset.get_tag_item(f"BLOCK_OFFSET_{column}_{row}", "TIFF", band)), int(size)


def _as_stored(pixels: Array, predictor: int) -> Array:
    """The bytes that were compressed, in some order: TIFF's predictors store differences."""
    if predictor == 1:
        return pixels
    if predictor == 2:
        pixels = pixels.view(f"u{pixels.itemsize}")
    else:
        planes = pixels[..., None].view(np.uint8)[..., ::-1].swapaxes(-1, -2)
        pixels = planes.reshape(*pixels.shape[:-1], -1)
    return np.diff(pixels, prepend=pixels.dtype.type(0))
