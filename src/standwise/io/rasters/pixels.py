"""A raster file's pixels as it stores them, read in the way that suits its layout."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from standwise import memory
from standwise.arrays import Array
from standwise.errors import StandwiseError
from standwise.io.grid import Window
from standwise.io.paths import file_name
from standwise.io.rasters.handles import Handles
from standwise.io.rasters.strips import Strips
from standwise.io.rasters.tiff_blocks import TiffBlocks
from standwise.io.urls import is_url

MASK = 0  # in place of a band's index
# Up to this width or its square, GDAL's own cache serves a striped file well.
NARROW = 1024
# GDAL holds a block packed, unpacked and by band, and we take a copy.
BLOCK_COPIES = 4
LOSSY_CODECS = ("JPEG", "WEBP", "JXL")


class Pixels:
    """`level` is the number of an overview, from 0."""

    def __init__(self, dataset: Any, path: str, handles: Handles, level: int | None) -> None:
        self.path, self.handles, self.level = path, handles, level
        self.whole, self.count = Window(0, 0, *dataset.shape), dataset.count
        self.dtype = np.result_type(*set(dataset.dtypes))  # the bands of a VRT may differ
        self.last_is_alpha = dataset.colorinterp[-1].name == "alpha"
        compression = dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
        self.is_lossy = self.dtype == np.uint8 and any(name in compression for name in LOSSY_CODECS)
        is_local = handles.memory is None and not is_url(path)
        is_tiff = dataset.driver == "GTiff" and level is None
        self.blocks = TiffBlocks.of(dataset, path, is_local) if is_tiff else None
        rows, columns = dataset.block_shapes[0]
        in_order = dataset.driver in ("JPEG", "PNG") or bool(
            self.blocks and self.blocks.shape[0] > rows and dataset.compression
        )
        self._strips = None
        if columns == self.whole.columns and level is None:
            strips = Strips(path, self.whole, self.count, self.dtype, rows, in_order)
            if columns > NARROW or (strips.is_costly and self.whole.size > NARROW**2):
                self._strips = strips
        self._check_block(rows * columns * self.dtype.itemsize, dataset)
        if dataset.driver == "ENVI" and is_local:
            self._check_length(dataset)

    def _check_block(self, band_bytes: int, dataset: Any) -> None:
        together = self._strips or (dataset.interleaving and dataset.interleaving.name == "pixel")
        needed = BLOCK_COPIES * band_bytes * (self.count if together else 1)
        if needed > memory.working_bytes():
            raise StandwiseError(
                f"{file_name(self.path)} is stored in blocks that take {memory.in_words(needed)} "
                f"each to read. Give --memory {memory.budget_for(needed)}, or copy it to small "
                "blocks with gdal_translate -of COG -co BLOCKSIZE=256."
            )

    def _check_length(self, dataset: Any) -> None:
        """GDAL reads what an ENVI file lacks as zeros."""
        header = dataset.tags(ns="ENVI")
        needed = self.whole.size * self.count * self.dtype.itemsize
        found = Path(self.path).stat().st_size - int(header.get("header_offset", 0))
        if found < needed and header.get("file_compression", "0") == "0":
            raise StandwiseError(
                f"{file_name(self.path)} is cut short: it has {found:,} of the {needed:,} bytes "
                "that its header describes. Copy or download it again."
            )

    def opened(self) -> AbstractContextManager[Any]:
        return self.handles.borrow(self.path, self.level)

    def overview(self, factor: float) -> int | None:
        """The coarsest level that is coarser by no more than a factor."""
        if factor < 2 or self.level is not None:
            return None
        reductions = self.handles.read(self.path, None, lambda dataset: dataset.overviews(1))
        finer = sum(reduction <= factor for reduction in reductions)
        return finer - 1 if finer else None

    def reduced(self, factor: float) -> Pixels:
        if (level := self.overview(factor)) is None:
            return self
        return self.handles.read(
            self.path, level, lambda dataset: Pixels(dataset, self.path, self.handles, level)
        )

    def read(self, indexes: Sequence[int], window: Window) -> Array:
        """Some bands, or else [MASK], of a window within the file."""
        if self._strips and self._strips.suit(window):
            return self._strips.read(indexes, window, self._decode, self.handles.spill)
        return self._decode(indexes, window)

    def read_decimated(self, indexes: Sequence[int], window: Window, shape: Sequence[int]) -> Array:
        """Read a window into a smaller (bands, rows, columns), from an overview if there is one."""

        def read(dataset: Any) -> Array:
            if len(set(dataset.dtypes)) > 1:
                planes = (
                    dataset.read(i, window=window.ranges, out_shape=shape[1:]) for i in indexes
                )
                return np.stack(list(planes))
            return np.asarray(dataset.read(list(indexes), window=window.ranges, out_shape=shape))

        return self.handles.read(self.path, self.level, read)

    def _decode(self, indexes: Sequence[int], window: Window) -> Array:
        def read(dataset: Any) -> Array:
            if indexes[0] == MASK:
                return np.asarray(dataset.read_masks([1], window=window.ranges) > 0)
            if len(set(dataset.dtypes)) > 1:
                planes = [dataset.read(index, window=window.ranges) for index in indexes]
                return np.stack(planes, dtype=self.dtype)
            values = np.asarray(dataset.read(list(indexes), window=window.ranges))
            if self.blocks:
                self.blocks.check(dataset, indexes, window, values)
            if self._strips and self._strips.is_costly and not self._strips.in_order:
                dataset.close()  # or it would hold on to the whole strip
            return values

        return self.handles.read(self.path, self.level, read)
