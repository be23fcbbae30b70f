"""Sorting the rows of a tree's node, which is most of the work of growing it.

Nothing here branches on a comparison, since the processor would guess half of them wrong.
"""

import numpy as np

from standwise.arrays import Array, Floats, Integers
from standwise.compiled import inlined, kernel
from standwise.simd import load, repeat, store, where

LANES = 16
FEW = 96  # up to this many keys, comparing all pairs is quickest
DIGIT_BITS = 7
DIGITS = 1 << DIGIT_BITS
SPARE = DIGITS + LANES  # room that the scratch lines need beyond the keys


def dense_ranks(table: Floats) -> Array:
    """(features, rows): each value's place among the distinct values of its column."""
    ranks = np.empty(table.shape[::-1], np.int32)
    for feature, line in enumerate(ranks):
        values = table[:, feature].copy()
        _rank(values, values.argsort(), line)
    return ranks


@kernel
def _rank(values: Floats, order: Integers, ranks: Array) -> None:
    rank, previous = 0, values[order[0]]
    for row in order:
        rank += values[row] != previous
        ranks[row], previous = rank, values[row]


@inlined
def sort_order(scratch: Array, size: int, bound: int) -> None:
    """Put in line 1 of `scratch` the order that sorts the keys of line 0, all below `bound`.

    Lines 2 and 3 are for working.
    """
    if size <= FEW:
        _by_counting(scratch, size)
    else:
        _by_digits(scratch, size, bound)


@inlined
def _by_counting(scratch: Array, size: int) -> None:
    """A key's place is the number of keys below it, plus its equals that came before."""
    width = scratch.shape[1]
    for first in range(0, size, LANES):
        keys, below = load(scratch, first, LANES), repeat(np.int32(0), LANES)
        store(scratch, 3 * width + first, below)
        for other in range(np.uint64(size)):
            below = where(keys > scratch[0, other], below + 1, below)
        store(scratch, 2 * width + first, below)
    for at in range(np.uint64(size)):
        place = np.uint32(scratch[2, at])
        scratch[1, np.uint32(place + scratch[3, place])] = at
        scratch[3, place] += 1


@inlined
def _by_digits(scratch: Array, size: int, bound: int) -> None:
    """A radix sort, from the lowest digit up. The order passes between lines 1 and 2."""
    passes = 1
    while (bound - 1) >> (passes * DIGIT_BITS):
        passes += 1
    source, target = np.uint64(1 + passes % 2), np.uint64(2 - passes % 2)
    for at in range(np.uint64(size)):
        scratch[source, at] = at
    for shift in range(0, passes * DIGIT_BITS, DIGIT_BITS):
        for digit in range(DIGITS):
            scratch[3, digit] = 0
        for at in range(np.uint64(size)):
            scratch[3, np.uint32((scratch[0, at] >> shift) & (DIGITS - 1))] += 1
        start = 0
        for digit in range(DIGITS):
            scratch[3, digit], start = start, start + scratch[3, digit]
        for at in range(np.uint64(size)):
            row = np.uint32(scratch[source, at])
            own = np.uint32((scratch[0, row] >> shift) & (DIGITS - 1))
            scratch[target, np.uint32(scratch[3, own])] = row
            scratch[3, own] += 1
        source, target = target, source
