"""Colour and roughness of the land surface, in blocks of a few metres."""

from collections.abc import Sequence

import numpy as np

from standwise.arrays import Floats, Integers
from standwise.compiled import inlined, kernel

# Added to the brightness, so that the sensor noise of black water does not count as roughness.
BRIGHTNESS_OFFSET = np.float32(0.25)


def compute_surface_descriptors(
    planes: Floats,
    band_indices: Sequence[int],
    band_means: Floats,
    origin: tuple[int, int],
    shape: tuple[int, int],
    block_side: int,
) -> Floats:
    """Return (bands + 2, *shape) for the blocks that start at the pixel `origin` of `planes`.

    The descriptors are each band relative to `band_means`, then the relative variation of
    brightness between blocks and within blocks. Each is a median over 3 × 3 blocks: unlike a mean,
    it keeps the boundary between two covers in position, and ignores a single small crown or gap.
    `planes` must therefore extend one block further on every side. A block with data on less than
    half of its pixels is NaN.
    """
    starts, counts = np.subtract(origin, block_side), np.add(shape, 2)
    if (starts < 0).any() or (starts + counts * block_side > planes.shape[1:]).any():
        raise ValueError(f"The blocks at {origin} need pixels outside planes of {planes.shape}.")
    statistics = _compute_block_statistics(
        np.ascontiguousarray(planes, np.float32),
        np.array(band_indices),
        (1 / band_means).astype(np.float32),
        starts,
        counts,
        block_side,
    )
    descriptors = _compute_medians(statistics)
    if block_side == 1:  # one pixel has no variation of its own
        descriptors[-1] = descriptors[-2]
    return descriptors


@kernel
def _compute_block_statistics(
    planes: Floats,
    band_indices: Integers,
    factors: Floats,
    starts: Integers,
    counts: Integers,
    side: int,
) -> Floats:
    """Return each block's mean of every scaled band, then the mean and SD of their mean."""
    band_count, width, left = len(band_indices), counts[1] * side, starts[1]
    statistics = np.empty((band_count + 2, counts[0], counts[1]), np.float32)
    sums = np.empty((band_count + 3, width), np.float32)
    brightness, zero = np.empty(width, np.float32), np.float32(0)
    for row in range(counts[0]):
        sums[:] = 0
        for y in range(starts[0] + row * side, starts[0] + (row + 1) * side):
            brightness[:] = 0
            for band in range(band_count):
                line, weight = planes[band_indices[band], y, left : left + width], factors[band]
                for x in range(width):
                    brightness[x] += weight * line[x]
            for band in range(band_count):
                line, total = planes[band_indices[band], y, left : left + width], sums[band]
                for x in range(width):
                    total[x] += line[x] if np.isfinite(brightness[x]) else zero
            totals, squares, pixel_counts = sums[-3], sums[-2], sums[-1]
            for x in range(width):
                is_valid = np.isfinite(brightness[x])
                value = brightness[x] if is_valid else zero
                totals[x] += value
                squares[x] += value * value
                pixel_counts[x] += np.float32(is_valid)
        block_sums = np.zeros((band_count + 3, counts[1]), np.float32)
        for index in range(band_count + 3):
            source, target = sums[index], block_sums[index]
            for offset in range(side):
                for column in range(np.uint64(counts[1])):
                    target[column] += source[column * np.uint64(side) + np.uint64(offset)]
        for column in range(counts[1]):
            pixel_count = block_sums[-1, column]
            scale = 1 / pixel_count if 2 * pixel_count >= side * side else np.nan
            for band in range(band_count):
                statistics[band, row, column] = block_sums[band, column] * scale * factors[band]
            mean = block_sums[-3, column] * scale
            variance = block_sums[-2, column] * scale - mean * mean
            statistics[-2, row, column] = mean / band_count
            statistics[-1, row, column] = np.sqrt(np.abs(variance)) / band_count
    return statistics


@kernel
def _compute_medians(statistics: Floats) -> Floats:
    """Return the descriptors of all but the outer blocks.

    The centre's value replaces a missing neighbour, so the result is NaN only where the centre is.
    """
    count, rows, columns = statistics.shape[0], statistics.shape[1] - 2, statistics.shape[2] - 2
    descriptors = np.empty((count, rows, columns), np.float32)
    neighbours, brightness = np.empty((9, columns), np.float32), np.empty(columns, np.float32)
    for row in range(rows):
        for index in range(count):
            centres = statistics[index, row + 1, 1:]
            for shift in range(9):
                source, target = statistics[index, row + shift // 3, shift % 3 :], neighbours[shift]
                for x in range(columns):
                    is_valid = np.isfinite(source[x]) & np.isfinite(centres[x])
                    target[x] = source[x] if is_valid else centres[x]
            result = descriptors[index, row]
            _fill_medians(neighbours, result)
            if index == count - 2:
                brightness[:] = result
                for shift in range(9):
                    target = neighbours[shift]
                    for x in range(columns):
                        target[x] = abs(target[x] - brightness[x])
                _fill_medians(neighbours, result)
            if index >= count - 2:
                for x in range(columns):
                    result[x] /= abs(brightness[x]) + BRIGHTNESS_OFFSET
    return descriptors


@kernel
def _fill_medians(values: Floats, medians: Floats) -> None:
    """Write the median of each column of 9 rows, by a sorting network."""
    for x in range(len(medians)):
        low_a, middle_a, high_a = _sort_triple(values[0, x], values[1, x], values[2, x])
        low_b, middle_b, high_b = _sort_triple(values[3, x], values[4, x], values[5, x])
        low_c, middle_c, high_c = _sort_triple(values[6, x], values[7, x], values[8, x])
        medians[x] = _sort_triple(
            _sort_triple(low_a, low_b, low_c)[2],
            _sort_triple(middle_a, middle_b, middle_c)[1],
            _sort_triple(high_a, high_b, high_c)[0],
        )[1]


@inlined
def _sort_triple(a: float, b: float, c: float) -> tuple[float, float, float]:
    low, high = min(a, b), max(a, b)
    return min(low, c), max(low, min(high, c)), max(high, c)
