"""Grey-level co-occurrence textures (Haralick 1973)."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from standwise.arrays import Array, Floats
from standwise.compiled import kernel
from standwise.errors import StandwiseError
from standwise.limits import MAX_GLCM_WINDOW, MAX_GREY_LEVELS
from standwise.methods.glcm_kernel import OVERRUN, empty_histogram, fill_panel
from standwise.methods.images import as_band, check_odd_window, grey_range

STATISTICS = (
    "mean",
    "variance",
    "homogeneity",
    "contrast",
    "dissimilarity",
    "entropy",
    "asm",
    "correlation",
)
ANGLES = (0, 45, 90, 135)
# A panel's working arrays fit the cache.
PANEL_ROWS, PANEL_COLUMNS = 512, 256


def glcm(
    band: ArrayLike,
    window: int = 37,
    levels: int = 32,
    value_range: tuple[float, float] | None = None,
    directions: Literal["mean", "each"] = "mean",
) -> Floats:
    """Eight co-occurrence statistics of the window around every pixel of a band.

    The planes are mean, variance, homogeneity, contrast, dissimilarity, entropy, ASM and
    correlation, as float32 (8, rows, columns), averaged over four directions. With
    `directions="each"` there are 32: each statistic at 0°, 45°, 90° and 135° in turn.

    Values are cut into `levels` equal steps across `value_range`, by default the band's 1st to
    99th percentile. NaN and masked pixels are nodata: they join no pair, and stay NaN. Windows
    that overhang the band use the pixels that they have.

    >>> stripes = [[0, 1, 0], [0, 1, 0], [0, 1, 0]]
    >>> glcm(stripes, 3, levels=2, value_range=(0, 1), directions="each")[12:16, 1, 1]
    array([1., 1., 0., 1.], dtype=float32)
    """
    values = as_band(band)
    check_window(window)
    if levels not in range(2, MAX_GREY_LEVELS + 1):
        raise StandwiseError(f"GLCM levels must be from 2 to {MAX_GREY_LEVELS}, not {levels}.")
    if directions not in ("mean", "each"):
        raise StandwiseError(f"GLCM directions must be 'mean' or 'each', not {directions!r}.")
    low, high = grey_range(values) if value_range is None else map(float, value_range)
    if not -math.inf < low < high < math.inf:
        raise StandwiseError(f"value_range must run from low to high, not {value_range}.")
    out = np.empty((8 if directions == "mean" else 32, *values.shape), np.float32)
    fill_textures(values, int(window), int(levels), (low, high), out)
    return out


def check_window(window: int) -> None:
    check_odd_window(window, MAX_GLCM_WINDOW, "GLCM")


def fill_textures(
    band: Floats, window: int, levels: int, value_range: tuple[float, float], out: Floats
) -> None:
    """Fill 8 or 32 contiguous planes from a band that has their shape, or the window's margin."""
    rows, columns = out.shape[1:]
    grey = np.full((rows + window - 1, columns + window - 1 + OVERRUN), -1, np.int16)
    inset = (len(grey) - len(band)) // 2
    _quantise(np.ascontiguousarray(band), *value_range, levels, inset, grey)
    histogram = empty_histogram(levels)
    for top in range(0, rows, PANEL_ROWS):
        for left in range(0, columns, PANEL_COLUMNS):
            size = min(PANEL_ROWS, rows - top), min(PANEL_COLUMNS, columns - left)
            fill_panel(grey, window, histogram, top, left, *size, out)


@kernel
def _quantise(band: Floats, low: float, high: float, levels: int, inset: int, grey: Array) -> None:
    for row in range(band.shape[0]):
        target = grey[row + inset, inset:]
        for column in range(band.shape[1]):
            value = np.float64(band[row, column])
            level = min(max(levels * (value - low) / (high - low), 0.0), levels - 1.0)
            target[column] = np.int16(level) if np.isfinite(value) else -1
