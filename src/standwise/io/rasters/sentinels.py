"""Codes for missing values that a file does not declare, or declares ambiguously.

A code such as -999 can also be a measurement. Measurements have neighbours of similar value and a
code has none, so each code is tested in fixed blocks of the file. The result therefore does not
depend on the window that is read.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from standwise.arrays import Array, Booleans, Floats
from standwise.io.grid import Window
from standwise.io.rasters.pixels import Pixels

# These are nodata in any file, as is any magnitude above MAX_MAGNITUDE. In ascending order.
MISSING_CODES = (-(2**31), -999999, -99999, -32768, -32767, -9999.9, -9999)
MAX_MAGNITUDE = 1e37
# These are nodata where they are isolated from the other values.
SUSPECT_CODES = (-999.9, -999)
SINGLE_BAND_CODES = (-99.9, -99, 9999, 32767, 65535, 99999)
MAX_MULTISPECTRAL_BANDS = 16
# A code must outnumber the values near it by this factor.
MIN_SPIKE_RATIO = 10
# "Near" is this fraction of the code's distance from the block's median.
UNDECLARED_TOLERANCE, DECLARED_TOLERANCE = 0.5, 0.1
# The bounds of that distance for an undeclared code, as fractions of the code.
UNDECLARED_TOLERANCE_BOUNDS = (0.1, 0.75)
# Fewer zeros than this in a block are deep shadow, even if no value is near them.
MIN_ZERO_COUNT = 9


def is_missing_code(values: Array) -> Booleans:
    with np.errstate(over="ignore"):
        floats = values.astype(np.float32)
    return np.isin(floats, np.array(MISSING_CODES, np.float32)) | ~(np.abs(floats) <= MAX_MAGNITUDE)


def mask_missing_codes(values: Floats) -> tuple[float, float]:
    """Set `MISSING_CODES` and extreme floats to NaN, and return the range of the other values."""
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    if low < -MAX_MAGNITUDE or high > MAX_MAGNITUDE:
        np.copyto(values, np.nan, where=np.abs(values) > MAX_MAGNITUDE)
        low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    for code in np.array(MISSING_CODES, np.float32):
        if low <= code:
            np.copyto(values, np.nan, where=values == code)
            low = np.fmin.reduce(values, axis=None)
    return float(low), float(high)


@dataclass(frozen=True)
class RawWindow:
    """The stored values of some bands in a window, with access to the rest of their file."""

    pixels: Pixels
    data_indexes: Sequence[int]  # all the bands in use, from 1
    indexes: Sequence[int]  # those in `values`
    window: Window
    values: Array

    def match_all_bands(self, fill: Array) -> Booleans:
        """Return the pixels that equal `fill`, which has a value for every band of the file."""

        def match(values: Array, indexes: Sequence[int]) -> Booleans:
            return np.asarray((values == fill[np.subtract(indexes, 1), None, None]).all(axis=0))

        matches = match(self.values, self.indexes)
        if len(set(self.indexes)) < len(self.data_indexes) and matches.any():
            return match(self.pixels.read(self.data_indexes, self.window), self.data_indexes)
        return matches

    def select_isolated(self, candidates: Booleans, code: float, is_declared: bool) -> Booleans:
        """Return the `candidates`, which hold `code`, in the blocks where it is nodata."""
        side = 128 if len(self.data_indexes) <= MAX_MULTISPECTRAL_BANDS else 32
        top, left, rows, columns = self.window
        row_offset, column_offset = top % side, left % side
        aligned = Window(
            top - row_offset, left - column_offset, rows + row_offset, columns + column_offset
        )
        selected = np.zeros_like(candidates)
        for corner in aligned.split(side):
            block = Window(corner.top, corner.left, side, side).within(self.pixels.whole)
            part = block.within(self.window).slices_in(self.window)
            bands = np.flatnonzero(candidates[part].any(axis=(1, 2)))
            if not len(bands):
                continue
            values = self._read_block(block)
            is_code = values == np.array(code).astype(values.dtype)
            if is_declared:  # the pixels that are nodata in every band are no evidence
                keep_mask = ~is_code.all(axis=0)
                values, is_code = values[:, keep_mask], is_code[:, keep_mask]
            for band in bands.tolist():
                index = self.data_indexes.index(self.indexes[band])
                if _is_isolated(values[index], is_code[index], code, is_declared):
                    selected[band][part] = candidates[band][part]
        return selected

    def _read_block(self, block: Window) -> Array:
        if block.within(self.window) == block and self.indexes == self.data_indexes:
            return np.asarray(self.values[block.slices_in(self.window)])
        return self.pixels.read(self.data_indexes, block)


def _is_isolated(values: Array, is_code: Booleans, code: float, is_declared: bool) -> bool:
    count = np.count_nonzero(is_code)
    if code == 0 and count < MIN_ZERO_COUNT:
        return False
    distances = np.abs(values[~is_code].astype(float) - code)
    distances = distances[np.isfinite(distances)]
    if not len(distances):
        return True
    if is_declared:
        tolerance = max(DECLARED_TOLERANCE * float(np.median(distances)), 1)
    else:
        low, high = (bound * abs(code) for bound in UNDECLARED_TOLERANCE_BOUNDS)
        tolerance = min(max(UNDECLARED_TOLERANCE * float(np.median(distances)), low), high)
    return bool(count > MIN_SPIKE_RATIO * np.count_nonzero(distances <= tolerance))
