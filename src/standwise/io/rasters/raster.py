"""One raster file, read by window as float32 with NaN for nodata."""

import hashlib
import zlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
from affine import Affine
from pyproj import CRS

from standwise.arrays import Floats
from standwise.errors import StandwiseError
from standwise.io.grid import PICTURE_SCALE_TAG, PICTURE_TRANSFORM, Window
from standwise.io.rasters.bands import Band, is_height_name, read_bands
from standwise.io.rasters.class_names import read_legend
from standwise.io.rasters.content_names import Content, infer_content
from standwise.io.rasters.envi import EnviHeader
from standwise.io.rasters.georeference import read_georeference
from standwise.io.rasters.handles import Handles
from standwise.io.rasters.length_units import read_length_units
from standwise.io.rasters.lookups import ClassIndicators, Palette
from standwise.io.rasters.nodata import NodataRules
from standwise.io.rasters.pixels import MASK, Pixels
from standwise.io.rasters.sentinels import RawWindow
from standwise.io.scenes.findings import Findings
from standwise.io.scenes.source_file import SourceFile
from standwise.io.urls import is_remote
from standwise.limits import MAX_BANDS, check_limit

# A pixel from a server, against one from a disk.
DOWNLOAD_COST = 100


class RasterFile(SourceFile):
    """Its source then sets `indexes`, `lookup`, `unit_factors`, `findings` and `nodata`'s rules."""

    def __init__(
        self, path: str, handles: Handles, assumed_crs: CRS | None, level: int | None = None
    ) -> None:
        """An overview, at a `level`, is given its place by the file that it belongs to."""
        self.path, self.handles = path, handles
        handles.read(
            path, level, partial(self._read_metadata, assumed_crs=assumed_crs, level=level)
        )
        self.indexes = list(range(1, len(self.bands) + 1))
        self.unit_factors = np.ones(len(self.bands))  # from each band's unit to metres
        self.lookup: Palette | ClassIndicators | None = None
        self.findings = Findings()
        self._empty_blocks: set[Any] = set()

    def _read_metadata(self, dataset: Any, assumed_crs: CRS | None, level: int | None) -> None:
        if not dataset.count or dataset.dtypes[0].startswith("complex"):
            raise StandwiseError(f"{self.name} holds no bands of real numbers.")
        check_limit(dataset.count, MAX_BANDS, f"{self.name} has", "bands", "Keep fewer.")
        self.pixels = Pixels(dataset, self.path, self.handles, level)
        self.window, self.dtype = self.pixels.whole, self.pixels.dtype
        tags = dataset.tags()
        self.is_result = tags.get("TIFFTAG_SOFTWARE", "").startswith("standwise")
        # For an overview with no georeference, rasterio gives uninitialised memory.
        self.transform, self.crs, self.is_picture = (
            read_georeference(dataset, self.name, assumed_crs, self.is_result)
            if level is None
            else (PICTURE_TRANSFORM, None, True)
        )
        if picture_m := self.is_result and tags.get(PICTURE_SCALE_TAG):
            self.picture_m = float(picture_m)
        header = EnviHeader.from_dataset(dataset, self.path)
        self.bands, self.positional_bands = read_bands(dataset, header)
        self.scales, self.offsets = header.compute_scaling(dataset)
        self.bad_bands = header.bad_bands
        self.length_units, self.is_unit_from_crs = read_length_units(dataset)
        self.has_unit = any(dataset.units) and not self.is_unit_from_crs
        self.palette = Palette.from_dataset(dataset)
        self.nodata = NodataRules(dataset, self.pixels, header.ignore_value)
        if self.nodata.coverage and not self.nodata.coverage.windows:
            raise StandwiseError(f"{self.name} holds only nodata: the VRT lists no source.")

    @property
    def extents(self) -> list[Window]:
        return self.nodata.extents

    def is_quantity(self, band: Band) -> bool:
        """Return whether the file's one band is known to hold measurements rather than codes."""
        is_scaled = (self.scales != 1).any() or self.offsets.any()
        is_length = any(self.length_units) or is_height_name(f"{band.label} {self.name}")
        return bool(is_scaled or self.has_unit or is_length)

    def infer_band_content(self, band: Band, index: int) -> Content | None:
        """Return what the names of `band`, which is stored at `index`, say about its values."""
        file_name = self.name if len(self.indexes) == 1 else ""
        return infer_content(band.name or band.layer, self.bands[index - 1].name, file_name)

    def opened(self) -> AbstractContextManager[Any]:
        return self.pixels.opened()

    def state(self) -> tuple[Any, ...]:
        scaling = self.scales.tolist(), self.offsets.tolist(), self.unit_factors.tolist()
        return (
            *super().state(),
            self.pixels.level,
            self.indexes,
            self.nodata.alpha,
            scaling,
            self.lookup,
        )

    def _contents(self) -> str:
        if self.handles.memory is None:
            return super()._contents()
        return hashlib.sha256(self.handles.memory.getbuffer()).hexdigest()

    def legend(self) -> dict[int, str]:
        return self.handles.read(self.path, None, read_legend)

    def overview(self, factor: float) -> RasterFile:
        # An overview of a sparse VRT would not know its extents.
        if self.extents != [self.window] or (level := self.pixels.overview(factor)) is None:
            return self
        coarse = RasterFile(self.path, self.handles, None, level)
        rows, columns = np.divide(self.window.shape, coarse.window.shape)
        coarse.crs, coarse.transform = self.crs, self.transform @ Affine.scale(columns, rows)
        coarse.indexes, coarse.nodata.alpha = self.indexes, self.nodata.alpha
        coarse.is_picture, coarse.lookup = self.is_picture, self.lookup
        coarse.unit_factors = self.unit_factors
        coarse.scales, coarse.offsets = self.scales, self.offsets
        return coarse

    @property
    def cost(self) -> float:
        is_download = is_remote(self.path) and self.pixels.level is None
        return sum(extent.size for extent in self.extents) * (DOWNLOAD_COST if is_download else 1)

    def centre(self) -> Floats:
        """Every band of a small window in the middle."""
        middle = Window(self.window.rows // 2, self.window.columns // 2, 0, 0).padded(32)
        return self.read(middle.within(self.window), range(len(self.indexes)))

    def checksum(self) -> int:
        middle = Window(self.window.rows // 2, self.window.columns // 2 - 512, 1, 1024)
        row = self.pixels.read([1], middle.within(self.window))
        return zlib.crc32(row.tobytes(), super().checksum())

    def read(self, window: Window, bands: Sequence[int]) -> Floats:
        """Bands, by their place in `indexes`, of a window that may overhang."""
        inside = window.within(self.window)
        if inside == window:
            return self._read_inside(window, bands)
        values = np.full((len(bands), *window.shape), np.nan, np.float32)
        if inside.size:
            values[inside.slices_in(window)] = self._read_inside(inside, bands)
        return values

    def is_empty(self, window: Window) -> bool:
        """Known from a mask, or from blocks that are stored just like one found to be empty."""
        window, blocks, nodata = window.within(self.window), self.pixels.blocks, self.nodata
        if not window.size or (nodata.coverage and not nodata.coverage.intersects(window)):
            return True
        if nodata.has_mask:
            return not self.pixels.read([MASK], window).any()
        if not (blocks and blocks.shape[1] < self.window.columns):
            return False
        collars = []
        if nodata.has_colour_search:
            collars = nodata.find_collars(window, self.indexes, self._measure_pixel_m, self._report)
        if not (collars or nodata.alpha or nodata.values[0] is not None or self.dtype.kind != "u"):
            return False
        parts = list(blocks.under(window))
        if not all(each.resample_mask(block).all() for each in collars for *_, block in parts):
            return False

        def group_blocks(dataset: Any) -> dict[Any, Window] | None:
            groups = {}
            for column, row, block in parts:
                if (content := blocks.blank_content(dataset, column, row)) is None:
                    return None
                groups[block.shape, content] = block
            return groups

        if (groups := self.handles.read(self.path, self.pixels.level, group_blocks)) is None:
            return False
        for key in groups.keys() - self._empty_blocks:
            if not np.isnan(self._read_stored(groups[key], self.indexes)).all():
                return False
            self._empty_blocks.add(key)
        return True

    def _read_inside(self, window: Window, bands: Sequence[int]) -> Floats:
        if isinstance(self.lookup, ClassIndicators):
            positions = sorted({self.lookup.positions[band] for band in bands})
            stored = self._read_stored(window, [self.indexes[at] for at in positions])
            planes, unknown_codes = self.lookup.look_up(
                dict(zip(positions, stored, strict=True)), bands
            )
            for code in unknown_codes:
                self.findings.add("unknown class", [code], True)
            return planes
        if self.lookup:
            return self.lookup.look_up(self._read_stored(window, self.indexes)[0], bands)
        return self._read_stored(window, [self.indexes[band] for band in bands])

    def _read_stored(self, window: Window, indexes: list[int]) -> Floats:
        raw = RawWindow(
            self.pixels, self.indexes, indexes, window, self.pixels.read(indexes, window)
        )
        # Nodata is masked first, since scaling would turn its codes into ordinary values.
        values = self.nodata.convert(raw, self._measure_pixel_m, self._report)
        for plane, index in zip(values, indexes, strict=True):
            factor = self.unit_factors[index - 1]
            scale, offset = self.scales[index - 1] * factor, self.offsets[index - 1] * factor
            if (scale, offset) != (1, 0):
                plane[:] = plane * scale + offset
        return values

    def _measure_pixel_m(self) -> float:
        crs, metres_per_unit = self.metric_crs()
        return self.pixel_size(crs) * metres_per_unit

    def _report(self, kind: str, key: tuple[Any, ...], value: Any) -> None:
        # The path is not the key, because it may hold a URL's secrets.
        self.findings.add(kind, (self.name, self.transform.c, self.transform.f, *key), value)
