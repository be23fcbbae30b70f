"""Alpha bands, which files often do not flag, or flag wrongly."""

import numpy as np

from standwise.io.grid import Window
from standwise.io.rasters.pixels import Pixels

OPAQUE_VALUES = (1, 255, 65535)


def spread_indices(size: int, count: int) -> list[int]:
    """Return at most `count` evenly spaced indices below `size`."""
    return sorted(set(np.linspace(0, size - 1, count).astype(int).tolist()))


def last_band_is_mask(pixels: Pixels) -> bool | None:
    """Whether nearly all of the last band is 0 or opaque; None if the file is blank.

    The file's flags cannot settle it: GDAL calls near infrared alpha, and misses alpha in band 6.
    """
    flagged, (height, width) = pixels.last_is_alpha, pixels.whole.shape
    if pixels.count < 3 and not flagged:
        return False
    windows = [
        Window(row, column, 16, 64).within(pixels.whole)
        for row in spread_indices(height, 7)
        for column in spread_indices(width, min(7, 1 + width // 64))
    ]
    patches, soft, most_soft = [], 0, 0.05 * sum(window.size for window in windows)
    for window in windows:
        patches.append(pixels.read([1, pixels.count], window).reshape(2, -1))
        band = patches[-1][1]
        soft += int((np.isfinite(band) & ~np.isin(band, (0, *OPAQUE_VALUES))).sum())
        if soft > most_soft:  # the rest cannot change the answer
            return False
    first, last = np.concatenate(patches, axis=1)
    # In the collar every band is 0, which says nothing about this one.
    last = last[((first != 0) | (last != 0)) & np.isfinite(last)]
    if not last.size:
        return None
    opaque = last.max()
    if opaque not in OPAQUE_VALUES and not (flagged and opaque == 0):
        return False
    return bool(np.mean((last == 0) | (last == opaque)) >= 0.95)
