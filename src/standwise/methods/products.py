"""The sums of products of many bands, which is nearly all of the work of MNF."""

import numpy as np

from standwise.arrays import Floats
from standwise.compiled import inlined, kernel
from standwise.simd import Lanes, aligned_zeros, lane_sum, load, multiply_add, repeat

LANES, CHUNK = 16, 1024
STRIDE = CHUNK + LANES  # rows a power of two apart would evict each other from the cache
Three = tuple[Lanes, Lanes, Lanes]


@inlined
def _added(sums: Three, row: Lanes, others: Three) -> Three:
    return (
        multiply_add(row, others[0], sums[0]),
        multiply_add(row, others[1], sums[1]),
        multiply_add(row, others[2], sums[2]),
    )


@kernel
def centred_products(pixels: Floats, mean: Floats) -> Floats:
    """(pixels − mean)(pixels − mean)ᵀ of float32 (bands, pixels). Only short sums are in
    float32.
    """
    bands, count = pixels.shape
    padded = (bands + 2) // 3 * 3
    products, rows = np.zeros((padded, padded)), aligned_zeros(padded * STRIDE, np.float32)
    zero = repeat(np.float32(0), LANES)
    for start in range(0, count, CHUNK):
        size = min(CHUNK, count - start)
        for band in range(bands):
            values, target, centre = pixels[band, start:], rows[band * STRIDE :], mean[band]
            for index in range(size):
                target[index] = values[index] - centre
            target[size : size + LANES] = 0
        for top in range(0, padded, 3):
            for left in range(0, top + 1, 3):
                first = second = third = zero, zero, zero
                for at in range(0, size, LANES):
                    here, there = top * STRIDE + at, left * STRIDE + at
                    others = (
                        load(rows, there, LANES),
                        load(rows, there + STRIDE, LANES),
                        load(rows, there + 2 * STRIDE, LANES),
                    )
                    first = _added(first, load(rows, here, LANES), others)
                    second = _added(second, load(rows, here + STRIDE, LANES), others)
                    third = _added(third, load(rows, here + 2 * STRIDE, LANES), others)
                for down, sums in enumerate((first, second, third)):
                    for across in range(3):
                        products[top + down, left + across] += lane_sum(sums[across])
    for row in range(bands):
        for column in range(row):
            products[column, row] = products[row, column]
    return products[:bands, :bands]
