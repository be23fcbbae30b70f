"""All the rules that decide which of a raster file's pixels are nodata."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from standwise.arrays import Booleans, Floats
from standwise.io.grid import Window
from standwise.io.rasters import sentinels
from standwise.io.rasters.collars import WHITE, Collar, CollarSearch
from standwise.io.rasters.pixels import MASK, Pixels
from standwise.io.rasters.sentinels import RawWindow
from standwise.io.rasters.vrt import Coverage
from standwise.io.unshared import Lock

# As nodata, these are also what a single band reads in deep shadow or full sun.
COLOUR_LIMITS = (0, 255, 65535)
# Records a kind of undeclared nodata, a key, and a value, for the run's notes.
Report = Callable[[str, tuple[Any, ...], Any], None]


class NodataRules:
    """`configure` adds the rules for undeclared nodata, which depend on what the bands hold."""

    def __init__(self, dataset: Any, pixels: Pixels, ignore_value: float | None) -> None:
        """`ignore_value` is the nodata value of a header that GDAL does not read."""
        self.pixels, self.coverage = pixels, Coverage.from_dataset(dataset)
        self.values = [ignore_value if value is None else value for value in dataset.nodatavals]
        self.is_declared = self.values[0] is not None
        self.values = [None if value != value else value for value in self.values]
        flags = {flag.name for flag in dataset.mask_flag_enums[0]}
        # GDAL also makes such a mask from the tag NODATA_VALUES, which is a colour.
        self.has_mask = "per_dataset" in flags and "alpha" not in flags
        self.alpha: int | None = None
        self.suspect_codes: Sequence[float] = ()
        self._colours: Sequence[int] = ()
        self._is_optical = self._has_collar_search = False
        self._collars: dict[Window, Collar | None] = {}
        self._collar_lock = Lock()

    def configure(
        self, band_count: int, is_optical: bool, has_low_values: bool, may_be_photograph: bool
    ) -> None:
        """Choose the undeclared codes and collars to look for.

        `is_optical` is for bands that record light, and `has_low_values` for canopy heights or
        percentages, which never reach 255.
        A single band that `may_be_photograph` has its values examined to decide.
        """
        dtype, nodata = self.pixels.dtype, self.values[0]
        codes = [*sentinels.SUSPECT_CODES, *sentinels.SINGLE_BAND_CODES * (band_count == 1)]
        codes += [255] * (has_low_values and dtype == np.uint8)
        if dtype.kind != "f":
            limits = np.iinfo(dtype)
            codes = [code for code in codes if limits.min <= code <= limits.max and not code % 1]
        self.suspect_codes = [code for code in codes if code != nodata]
        white = [WHITE[dtype.name]] if dtype.name in WHITE else []
        if self.alpha or self.has_mask:
            return
        if nodata == 0:
            # Lossy compression turns part of a declared collar into other values.
            self._colours = [0] * (self.pixels.is_lossy and (is_optical or may_be_photograph))
            self._has_collar_search = bool(self._colours)
            return
        if is_optical:
            self._colours = [0, *white]
        elif may_be_photograph:
            # One band that declares another nodata value has no use for 0 as a second one.
            self._colours = [*[0] * (not self.is_declared), *white]
        # In a measurement that declares nodata, a negative constant is data, such as a lake.
        self._is_optical, self._has_collar_search = is_optical, is_optical or not self.is_declared

    @property
    def extents(self) -> list[Window]:
        """Disjoint rectangles outside which the file is known to hold no data."""
        return self.coverage.extents if self.coverage else [self.pixels.whole]

    def convert(self, raw: RawWindow, pixel_m: Callable[[], float], report: Report) -> Floats:
        """Return the stored values as float32, with NaN for nodata. They are not yet scaled."""
        window, fill = raw.window, self.values[raw.indexes[0] - 1]
        is_colour = fill in COLOUR_LIMITS and len(raw.data_indexes) > 1
        with np.errstate(over="ignore"):
            values: Floats = raw.values.astype(np.float32, copy=False)
        # `values` may share its memory with `raw`, so the tests of `raw` come before it changes.
        mask = self._read_declared_mask(window)
        band_masks = []
        if fill is not None and is_colour:
            mask |= raw.match_all_bands(np.full(self.pixels.count, fill, np.uint16))
            if self._can_lack_single_bands(fill, len(raw.data_indexes)):
                candidates = (raw.values == fill) & ~mask
                if candidates.any():
                    band_masks.append(raw.select_isolated(candidates, fill, is_declared=True))
        low = high = np.nan
        if self.pixels.dtype.kind != "u":
            low, high = sentinels.mask_missing_codes(values)
        elif self.suspect_codes:
            low, high = 0, float(raw.values.max())
        for code in np.array(self.suspect_codes, np.float32):
            if low <= code <= high and (candidates := values == code).any():
                band_masks.append(raw.select_isolated(candidates, float(code), is_declared=False))
                if band_masks[-1].any():
                    report("code", (f"{code:g}",), True)
        if self._colours or (self._has_collar_search and low < 0):
            for collar in self.find_collars(window, raw.data_indexes, pixel_m, report):
                mask |= _match_collar(collar, raw)

        for plane, index in zip(values, raw.indexes, strict=True):
            if not is_colour and (nodata := self.values[index - 1]) is not None:
                with np.errstate(over="ignore"):
                    plane[plane == np.float32(nodata)] = np.nan
        for missing in (*band_masks, mask):
            if missing.any():
                np.copyto(values, np.nan, where=missing)
        return values

    def _read_declared_mask(self, window: Window) -> Booleans:
        mask = np.zeros(window.shape, bool)
        if self.coverage:
            mask |= self.coverage.find_uncovered(window)
        if self.alpha:
            mask |= self.pixels.read([self.alpha], window)[0] == 0
        if self.has_mask:
            mask |= self.pixels.read([MASK], window)[0] == 0
        return mask

    def _can_lack_single_bands(self, fill: float, band_count: int) -> bool:
        """8-bit bands clip over wide areas, and absorption bands and measurements are often 0."""
        dtype = self.pixels.dtype
        is_multispectral = dtype.kind != "f" and band_count <= sentinels.MAX_MULTISPECTRAL_BANDS
        return dtype.itemsize > 1 and (fill != 0 or is_multispectral)

    @property
    def has_colour_search(self) -> bool:
        return bool(self._colours)

    def find_collars(
        self, window: Window, indexes: Sequence[int], pixel_m: Callable[[], float], report: Report
    ) -> list[Collar]:
        """Return the collars near a window. An extent is searched when it is first read."""
        collars = []
        for extent in self.coverage.select_extents(window) if self.coverage else self.extents:
            with self._collar_lock:
                if extent not in self._collars:
                    search = CollarSearch(
                        self.pixels, indexes, pixel_m(), self._colours, self.values[0],
                        self._is_optical,
                    )  # fmt: skip
                    self._collars[extent] = search.find_collar(extent)
            if collar := self._collars[extent]:
                total_pixels = sum(each.size for each in self.extents)
                report("collar", extent[:2], collar.fraction * extent.size / total_pixels)
                collars.append(collar)
        return collars


def _match_collar(collar: Collar, raw: RawWindow) -> Booleans:
    mask = collar.resample_mask(raw.window)
    if not mask.any():
        return mask
    if collar.has_fringe:
        return mask & collar.find_fringe(raw.pixels, raw.data_indexes, raw.window)
    return mask & raw.match_all_bands(collar.fill)
