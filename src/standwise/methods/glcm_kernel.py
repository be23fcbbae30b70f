"""The kernel behind `glcm`.

Windows slide down the image, 16 neighbouring windows in the lanes of one vector. Every statistic
follows from nine sums over the window's pixel pairs. The sums are integers, so what a row adds on
entering is exactly what it takes away on leaving: nothing drifts, and a result does not depend on
where its tile began.

A pair is anchored at the top left of its bounding box. In the symmetric matrix, c pairs of two
different levels fill two cells with c each, and c pairs of equal levels fill one cell with 2c.
"""

import math

import numpy as np

from standwise.arrays import Array
from standwise.compiled import inlined, kernel
from standwise.simd import (
    Lanes,
    aligned_zeros,
    convert,
    load,
    multiply_add,
    reinterpret,
    repeat,
    running_sum,
    store,
    where,
)

LANES = 16
# The columns past a panel that vectors may touch.
OVERRUN = 2 * LANES

# The sums. For levels i and j: pairs, pairs with i = j, i + j, i² + j², (i − j)², |i − j| and
# 1 / (1 + (i − j)²). Then two that need a histogram: see _slide_histograms.
PAIRS, EQUAL, LEVELS, SQUARES, CONTRAST, DISTANCE, CLOSENESS, REPEATS, LOGS = range(9)
PLAIN_SUMS = 7
SUMS = 9
CLOSENESS_UNIT = float(1 << 21)
LN2 = math.log(2)
# A histogram's bin holds a count, and above it a bit that is set if its two levels are equal.
EQUAL_BIT = 30
COUNT = (1 << EQUAL_BIT) - 1


@inlined
def _smaller(first: Lanes, second: Lanes) -> Lanes:
    return where(first < second, first, second)


@inlined
def _log2(value: Lanes) -> Lanes:
    """log2 in units of 2⁻²³, within 2e-6: a float's bits are nearly that, and a fit mends them."""
    bits = reinterpret(value, np.int32)
    mantissa = reinterpret((bits & 0x007FFFFF) | 0x3F800000, np.float32) - 1.5
    # In pairs of terms, which need not wait for each other.
    square = mantissa * mantissa
    error = multiply_add(square, C6, multiply_add(mantissa, C5, C4))
    error = multiply_add(error, square, multiply_add(mantissa, C3, C2))
    error = multiply_add(error, square, multiply_add(mantissa, C1, C0))
    return bits + convert(error, np.int32) - 0x3F800000


C0, C1, C2, C3, C4, C5, C6 = (
    np.polynomial.Chebyshev.interpolate(
        lambda centred: (np.log2(centred + 1.5) - centred - 0.5) * 2**23, 6, [-0.5, 0.5]
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef
)


@inlined
def _log_term(count: Lanes, dropped_bits: int) -> Lanes:
    """log2(y), where (c + 1) ln(c + 1) − c ln c = 1 + ln(y) / 2, for a bin that holds c pairs.

    y = c² + c + k, and k rises from e⁻² to 1/6. It is exact here for c up to 2, and beyond that a
    constant keeps the term within 3e-6. This is far quicker than looking up 16 counts in a table.
    """
    c = convert(count, np.float32)
    k = _smaller(multiply_add(c, 0.03002925, 0.13533528), multiply_add(c, 0.00084931, 0.16451522))
    y = multiply_add(c, c, c) + _smaller(k, repeat(np.float32(0.1665), LANES))
    return (_log2(y) + (1 << (dropped_bits - 1))) >> dropped_bits


@inlined
def _pair_offsets(direction: int, stride: int) -> tuple[int, int, int, int]:
    """For 0°, 45°, 90° and 135°: both pixels' offsets from the anchor; the reach down, right."""
    if direction == 0:
        return 0, 1, 0, 1
    if direction == 1:
        return stride, 1, 1, 1
    if direction == 2:
        return 0, stride, 1, 0
    return 0, stride + 1, 1, 1


@inlined
def _pair(grey: Array, first: int, second: int) -> tuple[Lanes, Lanes]:
    """The lower and higher level of 16 pairs. The lower is negative if either pixel is nodata."""
    i, j = convert(load(grey, first, LANES), np.int32), convert(load(grey, second, LANES), np.int32)
    return _smaller(i, j), where(i > j, i, j)


@kernel
def _encode_pairs(grey: Array, origin: int, direction: int, codes: Array) -> None:
    """Each pair's offset in the histogram; -1 for nodata."""
    stride = grey.shape[1]
    first, second, down, _ = _pair_offsets(direction, stride)
    for row in range(len(codes) - down):
        for column in range(0, codes.shape[1], LANES):
            anchor = origin + row * stride + column
            low, high = _pair(grey, anchor + first, anchor + second)
            code = (((high * (high + 1)) >> 1) + low) * LANES
            store(codes, row * codes.shape[1] + column, where(low < 0, -1, code))


def empty_histogram(levels: int) -> Array:
    high, low = np.tril_indices(levels)
    histogram = aligned_zeros(len(low) * LANES, np.int32)
    histogram.reshape(-1, LANES)[low == high] = 1 << EQUAL_BIT
    return histogram


@kernel
def _slide_histograms(
    codes: Array,
    height: int,
    width: int,
    histogram: Array,
    dropped_bits: int,
    repeats: Array,
    logs: Array,
) -> None:
    """How two sums change as each row of pairs enters windows of height × width pairs.

    A pair that joins a bin of c adds c to `repeats` (2c for equal levels), which builds ASM, and
    its log term, less an empty bin's, to `logs`, which builds entropy. A bin has a count for each
    of 16 windows, and a pair updates all the windows that it lies in. The histogram is left empty.
    """
    reach = width + LANES - 1
    inside = aligned_zeros(reach * LANES, np.int32)
    for lane in range(LANES):
        for step in range(lane, lane + width):
            inside[step * LANES + lane] = -1
    zero = repeat(np.int32(0), LANES)
    flat, stride = codes.reshape(-1), codes.shape[1]
    rows, columns = repeats.shape
    for column in range(0, columns, LANES):
        for row in range(rows):
            repeat_change, log_change = zero, zero
            entering = row * stride + column
            leaving = entering - height * stride
            for first in range(width):
                # Pairs a width apart share no window, so the bins that they meet fill one vector.
                left, joined, step = zero, zero, first
                while step < reach:
                    mask = load(inside, step * LANES, LANES)
                    code = flat[np.uint64(leaving + step)] if row >= height else np.int32(-1)
                    if code >= 0:
                        met = load(histogram, code, LANES) + mask
                        store(histogram, code, met)
                        left = left | (met & mask)
                    code = flat[np.uint64(entering + step)]
                    if code >= 0:
                        met = load(histogram, code, LANES)
                        store(histogram, code, met - mask)
                        joined = joined | (met & mask)
                    step += width
                gained, lost = joined & COUNT, left & COUNT
                repeat_change += (gained << (joined >> EQUAL_BIT)) - (lost << (left >> EQUAL_BIT))
                log_change += _log_term(gained, dropped_bits) - _log_term(lost, dropped_bits)
            store(repeats, row * columns + column, repeat_change)
            store(logs, row * columns + column, log_change)
        for row in range(rows - height, rows):
            for step in range(reach):
                code = max(codes[row, column + step], 0)
                store(histogram, code, load(histogram, code, LANES) & ~COUNT)


@inlined
def _pair_terms(low: Lanes, high: Lanes) -> tuple[Lanes, ...]:
    """What 16 pairs add to each of the plain sums."""
    one = where(low < 0, 0, repeat(np.int32(1), LANES))
    low, high = where(low < 0, 0, low), where(low < 0, 0, high)
    distance = high - low
    contrast = distance * distance
    closeness = convert(CLOSENESS_UNIT / convert(contrast + 1, np.float32) + 0.5, np.int32)
    equal, squares = where(distance == 0, one, 0), low * low + high * high
    return one, equal, low + high, squares, contrast, distance, where(one == 0, 0, closeness)


@inlined
def _scan_row(
    grey: Array, entering: int, leaving: int, first: int, second: int, prefixes: Array
) -> None:
    """Running sums, along a row, of the entering pairs' terms less the leaving pairs' terms.

    They may wrap around, but the difference of two, a window apart, is right.
    """
    length = prefixes.shape[1]
    absent = repeat(np.int32(-1), LANES)
    for column in range(0, length - LANES, LANES):
        low, high = _pair(grey, entering + column + first, entering + column + second)
        gained = _pair_terms(low, high)
        low, high = absent, absent
        if leaving >= 0:
            low, high = _pair(grey, leaving + column + first, leaving + column + second)
        lost = _pair_terms(low, high)
        for term in range(PLAIN_SUMS):
            at = term * length + column
            sums = running_sum(gained[term] - lost[term], load(prefixes, at, LANES))
            store(prefixes, at + LANES, sums)


@inlined
def _statistics(totals: Array, at: int, log_unit: float) -> tuple[Lanes, ...]:
    """The eight statistics of 16 windows; meaningless where a window has no pairs."""
    pairs = load(totals, at + PAIRS * LANES, LANES)
    equal = load(totals, at + EQUAL * LANES, LANES)
    levels = load(totals, at + LEVELS * LANES, LANES)
    # These differences cancel heavily, and are exact in float64.
    spread = 2 * pairs * load(totals, at + SQUARES * LANES, LANES) - levels * levels
    energy = 2 * load(totals, at + REPEATS * LANES, LANES) + pairs + equal
    logs = load(totals, at + LOGS * LANES, LANES) * (log_unit / 2) + equal

    count = convert(pairs, np.float32)
    share = 1 / count
    variance = convert(spread, np.float32) * (share * share * 0.25)
    contrast = convert(load(totals, at + CONTRAST * LANES, LANES), np.float32) * share
    distance = convert(load(totals, at + DISTANCE * LANES, LANES), np.float32) * share
    closeness = convert(load(totals, at + CLOSENESS * LANES, LANES), np.float32) / count
    bits = convert(_log2(count), np.float32) * 2.0**-23 - convert(logs, np.float32) * share
    entropy = (bits + 1) * LN2
    correlation = 1 - contrast / (2 * variance)
    flat = variance == 0
    return (
        convert(levels, np.float32) / (2 * count),
        variance,
        closeness * (1 / CLOSENESS_UNIT),
        contrast,
        distance,
        where(flat | (entropy < 0), 0, entropy),
        where(flat, 1, convert(energy, np.float32) * (share * share * 0.5)),
        where(flat, 1, where(correlation < -1, -1, correlation)),
    )


@kernel
def _advance_row(
    grey: Array,
    origin: int,
    row: int,
    window: int,
    direction: int,
    changes: Array,
    prefixes: Array,
    totals: Array,
) -> None:
    """Bring one direction's window totals down to include a row of pixels."""
    stride = grey.shape[1]
    first, second, down, right = _pair_offsets(direction, stride)
    if row < down:
        return
    leaving = origin + (row - window) * stride if row >= window else -1
    _scan_row(grey, origin + (row - down) * stride, leaving, first, second, prefixes)
    _, _, rows, columns = changes.shape
    for column in range(0, columns, LANES):
        at = (direction * columns + column) * SUMS
        for term in range(SUMS):
            if term < PLAIN_SUMS:
                start = term * prefixes.shape[1] + LANES - 1 + column
                end = start + window - right
                change = load(prefixes, end, LANES) - load(prefixes, start, LANES)
            else:
                plane = 2 * direction + term - PLAIN_SUMS
                change = load(changes, (plane * rows + row - down) * columns + column, LANES)
            total = load(totals, at + term * LANES, LANES) + convert(change, np.float64)
            store(totals, at + term * LANES, total)


@kernel
def _finish_row(grey: Array, centre: int, totals: Array, log_unit: float, line: Array) -> None:
    """One row of statistics, as 32 planes or as 8 averaged over the directions that have pairs."""
    planes, columns = line.shape
    zero = repeat(np.float32(0), LANES)
    for column in range(0, columns, LANES):
        present = load(grey, centre + column, LANES) >= 0
        directions = zero
        for direction in range(4):
            at = (direction * columns + column) * SUMS
            known = present & (load(totals, at + PAIRS * LANES, LANES) > 0)
            directions = where(known, directions + 1, directions)
            values = _statistics(totals, at, log_unit)
            for statistic in range(8):
                if planes == 32:
                    to = (4 * statistic + direction) * columns + column
                    store(line, to, where(known, values[statistic], np.nan))
                else:
                    to = statistic * columns + column
                    before = load(line, to, LANES) if direction else zero
                    store(line, to, where(known, before + values[statistic], before))
        if planes == 8:
            for statistic in range(8):
                to = statistic * columns + column
                store(line, to, load(line, to, LANES) / directions)


@kernel
def fill_panel(
    grey: Array,
    window: int,
    histogram: Array,
    top: int,
    left: int,
    rows: int,
    columns: int,
    out: Array,
) -> None:
    """Write the textures of one rectangle of `out`.

    `grey` holds int16 levels, -1 for nodata. It has the window's margin on every side, and OVERRUN
    more columns on the right.
    """
    stride = grey.shape[1]
    origin = top * stride + left
    tall = rows + window - 1
    wide = (columns + LANES - 1) // LANES * LANES
    reach = (wide + window - 1 + LANES - 1) // LANES * LANES
    # A row changes a window's log sum by up to window × 40, which must fit an int32.
    dropped_bits = max(1, math.ceil(math.log2(window * 40)) - 8)

    codes = aligned_zeros(tall * reach, np.int32).reshape(tall, reach)
    changes = aligned_zeros(8 * tall * wide, np.int32).reshape(4, 2, tall, wide)
    for direction in range(4):
        _, _, down, right = _pair_offsets(direction, stride)
        _encode_pairs(grey, origin, direction, codes)
        repeats, logs = changes[direction, 0, : tall - down], changes[direction, 1, : tall - down]
        height, width = window - down, window - right
        _slide_histograms(codes, height, width, histogram, dropped_bits, repeats, logs)

    prefixes = aligned_zeros(PLAIN_SUMS * (reach + LANES), np.int32).reshape(PLAIN_SUMS, -1)
    totals = aligned_zeros(4 * SUMS * wide, np.float64)
    line = aligned_zeros(len(out) * wide, np.float32).reshape(len(out), wide)
    for row in range(tall):
        for direction in range(4):
            _advance_row(grey, origin, row, window, direction, changes, prefixes, totals)
        if row >= window - 1:
            centre = origin + (row - window // 2) * stride + window // 2
            _finish_row(grey, centre, totals, 2.0 ** (dropped_bits - 23), line)
            for plane in range(len(out)):
                target = out[plane, top + row - window + 1, left : left + columns]
                for column in range(columns):
                    target[column] = line[plane, column]
