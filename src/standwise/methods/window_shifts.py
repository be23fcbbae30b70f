"""Moving a window off missing data, so that an edge cell is estimated from a full plot's area."""

import numpy as np

from standwise.arrays import Booleans, Integers
from standwise.compiled import kernel

# A move must gain this fraction of the window's area, and this much more per side length moved.
MIN_GAIN, DISTANCE_PENALTY = 0.02, 0.25
MAX_STEP_COUNT = 48


@kernel
def find_window_origins(
    is_valid: Booleans, is_mapped: Booleans, cells: Integers, origins: Integers, side: int
) -> Integers:
    """Return the (top, left) of each square window that holds the most valid pixels.

    `cells` holds (top, left, bottom, right) and `origins` the unmoved (top, left). A window must
    contain the centroid of its cell's mapped pixels. Both masks must extend `side` pixels around
    every cell, and cover the unmoved windows.
    """
    height, width = is_valid.shape
    sums = np.zeros((height + 1, width + 1), np.int32)
    for y in range(height):
        row_sum = 0
        for x in range(width):
            row_sum += is_valid[y, x]
            sums[y + 1, x + 1] = sums[y, x + 1] + row_sum
    result, step = origins.copy(), side // MAX_STEP_COUNT + 1
    for index in range(len(cells)):
        pixel_count = y_sum = x_sum = 0
        for y in range(cells[index, 0], cells[index, 2]):
            for x in range(cells[index, 1], cells[index, 3]):
                if is_mapped[y, x]:
                    pixel_count, y_sum, x_sum = pixel_count + 1, y_sum + y, x_sum + x
        if not pixel_count:
            continue
        centre_y, centre_x = y_sum // pixel_count, x_sum // pixel_count
        top, left = origins[index]
        best_score = _count_valid(sums, top, left, side) + MIN_GAIN * side * side
        for y in range(centre_y - side + 1, centre_y + 1, step):
            for x in range(centre_x - side + 1, centre_x + 1, step):
                distance = abs(y - top) + abs(x - left)
                score = _count_valid(sums, y, x, side) - DISTANCE_PENALTY * side * distance
                if score > best_score:
                    best_score, result[index, 0], result[index, 1] = score, y, x
    return result


@kernel
def _count_valid(sums: Integers, top: int, left: int, side: int) -> int:
    bottom, right = top + side, left + side
    count: int = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return count
