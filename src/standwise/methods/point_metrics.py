"""Statistics of the heights of points in cells or plots, and the highest point in each pixel."""

import math

import numpy as np

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.compiled import kernel

SOTHE_METRICS = ("zmax", "zmean", "zq90", "zq70", "zq5", "zentropy")
MENG_METRICS = (
    *(f"h{percent}" for percent in range(10, 101, 10)),
    "hm",
    *(f"d{percent}" for percent in range(10, 101, 10)),
)
POINT_METRICS = SOTHE_METRICS + MENG_METRICS
CANOPY_M = 2.0


def point_metrics(cells: Integers, height_m: Floats, is_first: Booleans, count: int) -> Floats:
    """Float32 (27, count), in the order of POINT_METRICS. A cell with no points is NaN.

    Points whose cell is not in range(count) are ignored, and negative heights count as 0.

    Sothe et al. (2020), from all returns: the maximum, mean and three percentiles, and the entropy
    of 1 m layers, scaled to 0-1 (0 where nothing reaches 2 m).

    Meng et al. (2016), from first returns: the percentiles and mean of those above 2 m, and the
    share above each of ten even steps from 2 m towards their 95th percentile. All are 0 where none
    is above 2 m.

    >>> values = point_metrics(np.zeros(3, int), np.array([0, 4, 8]), np.ones(3, bool), 1)[:, 0]
    >>> [values[POINT_METRICS.index(name)].item() for name in ("zmean", "hm", "h100")]
    [4.0, 6.0, 8.0]
    """
    if not len(cells) == len(height_m) == len(is_first):
        raise ValueError("Each point needs a cell, a height and a first-return flag.")
    bits = np.maximum(height_m, 0, dtype=np.float32).view(np.uint32)
    keys = _sorting_keys(np.asarray(cells, np.int64), bits, np.asarray(is_first, bool), count)
    keys.sort()
    heights = (keys >> 1).astype(np.uint32) & np.uint32(0x7FFFFFFF)
    return _metrics(keys, heights.view(np.float32), count)


def highest(rows: Integers, columns: Integers, values: Floats, shape: tuple[int, int]) -> Floats:
    """The largest value in each pixel, or NaN. Points outside the raster are ignored.

    Heights give a canopy height model, and elevations a surface model.
    """
    if not len(rows) == len(columns) == len(values):
        raise ValueError("Each point needs a row, a column and a value.")
    raster = np.full(shape, -np.inf, np.float32)
    _raise_pixels(raster, rows, columns, values)
    raster[raster == -np.inf] = np.nan
    return raster


@kernel
def _raise_pixels(raster: Floats, rows: Integers, columns: Integers, values: Floats) -> None:
    for at in range(len(values)):
        row, column = rows[at], columns[at]
        if 0 <= row < raster.shape[0] and 0 <= column < raster.shape[1]:
            raster[row, column] = max(raster[row, column], values[at])


@kernel
def _sorting_keys(cells: Integers, bits: Array, is_first: Booleans, count: int) -> Integers:
    """Cell, height and flag in one integer: the bits of positive floats sort as their values do."""
    keys = np.empty(len(cells), np.int64)
    used = 0
    for at in range(len(cells)):
        height = bits[at] & 0x7FFFFFFF
        if 0 <= cells[at] < count and height < 0x7F800000:  # finite
            keys[used] = (cells[at] << 32) | (height << 1) | is_first[at]
            used += 1
    return keys[:used]


@kernel
def _percentile(ordered: Floats, percent: int) -> float:
    position = (len(ordered) - 1) * percent / 100
    below = int(position)
    above = min(below + 1, len(ordered) - 1)
    return float(ordered[below] + (position - below) * (ordered[above] - ordered[below]))


@kernel
def _mean(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value
    return total / len(values)


@kernel
def _entropy(ordered: Floats) -> float:
    layers = math.ceil(ordered[-1])
    # As in lidR, a point exactly on the top edge is in no layer.
    total = np.searchsorted(ordered, layers)
    if ordered[-1] < CANOPY_M or not total:
        return 0.0
    entropy, start = 0.0, 0
    for end in range(1, total + 1):
        if end == total or int(ordered[end]) != int(ordered[start]):
            entropy -= (end - start) / total * math.log((end - start) / total)
            start = end
    return entropy / math.log(layers)


@kernel
def _metrics(keys: Integers, heights: Floats, count: int) -> Floats:
    metrics = np.full((len(POINT_METRICS), count), np.nan, np.float32)
    spare = np.empty(len(keys), np.float32)
    start = 0
    while start < len(keys):
        cell, end, firsts, tall = keys[start] >> 32, start, 0, 0
        while end < len(keys) and keys[end] >> 32 == cell:
            spare[tall] = heights[end]
            firsts += keys[end] & 1
            tall += keys[end] & (heights[end] > CANOPY_M)
            end += 1
        every, canopy, out = heights[start:end], spare[:tall], metrics[:, cell]
        out[:] = 0
        out[0], out[1], out[2] = every[-1], _mean(every), _percentile(every, 90)
        out[3], out[4], out[5] = _percentile(every, 70), _percentile(every, 5), _entropy(every)
        if tall:
            out[16] = _mean(canopy)
            step, below = (_percentile(canopy, 95) - CANOPY_M) / 10, 0
            for tenth in range(10):
                out[6 + tenth] = _percentile(canopy, 10 * tenth + 10)
                while below < tall and canopy[below] <= CANOPY_M + tenth * step:
                    below += 1
                out[17 + tenth] = (tall - below) / firsts
        start = end
    return metrics
