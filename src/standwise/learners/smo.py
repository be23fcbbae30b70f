"""Sequential minimal optimisation, with the second-order choice of pairs of Fan et al. (2005).

Classes and quantities pose one problem. Find coefficients b, within their bounds and summing to 0,
that minimise b·Kb / 2 − targets·b + epsilon × Σ|b|. For classes the targets are ±1, epsilon is 0,
and each b keeps its target's sign. A row whose bounds are both 0 takes no part.
"""

from typing import Any, NamedTuple

import numpy as np

from standwise.arrays import Array, Floats, Integers
from standwise.compiled import inlined, kernel
from standwise.simd import Lanes, aligned_zeros, convert, lane_max, load, repeat, store, where

LANES = 16
LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
TOLERANCE = 1e-3  # on the gap, as in LIBSVM
FLATTEST = 1e-12  # curvature assumed where a kernel is not positive definite


class State(NamedTuple):
    """A problem on its way to being solved. For `solve`, its length is in whole vectors."""

    coefficients: Floats
    residuals: Floats  # targets − Kb
    lows: Floats
    highs: Floats


@inlined
def _offsets(state: State, row: Any, epsilon: float) -> tuple[float, float]:
    """Added to a residual: what raising its coefficient gains, and what lowering it loses."""
    coefficient = state.coefficients[row]
    rise = epsilon if coefficient < 0 else -epsilon
    fall = -epsilon if coefficient > 0 else epsilon
    return (
        rise if coefficient < state.highs[row] else -np.inf,
        fall if coefficient > state.lows[row] else np.inf,
    )


@kernel
def slopes(state: State, epsilon: float) -> tuple[Floats, Floats]:
    """Each row's gain and loss. The gap is the largest gain less the smallest loss."""
    gains, losses = np.empty(len(state.residuals)), np.empty(len(state.residuals))
    for row, residual in enumerate(state.residuals):
        rise, fall = _offsets(state, row, epsilon)
        gains[row], losses[row] = residual + rise, residual + fall
    return gains, losses


@kernel
def intercept_and_gap(state: State, epsilon: float) -> tuple[float, float]:
    """Rows between their bounds fix the intercept. Without any, it lies halfway across the gap."""
    gains, losses = slopes(state, epsilon)
    total, free, top, bottom = 0.0, 0, -np.inf, np.inf
    for row in range(len(gains)):
        top, bottom = max(top, gains[row]), min(bottom, losses[row])
        if gains[row] == losses[row]:
            total, free = total + gains[row], free + 1
    return total / free if free else (top + bottom) / 2, top - bottom


@inlined
def _largest(values: Lanes, firsts: Lanes) -> tuple[float, int]:
    """The largest of the lanes' values, and its row, given the first row of each one's vector."""
    top = lane_max(values)
    return top, int(lane_max(where(values == top, firsts + load(LANE_NUMBERS, 0, LANES), 0)))


@kernel
def solve(matrix: Floats, state: State, epsilon: float, tolerance: float, steps: int) -> int:
    """Move pairs of coefficients until the gap is within the tolerance. Returns the steps taken."""
    coefficients, residuals, size = state.coefficients, state.residuals, len(state.residuals)
    rises, falls, diagonal = np.empty(size), np.empty(size), np.zeros(size, np.float32)
    for row in range(size):
        rises[row], falls[row] = _offsets(state, row, epsilon)
        if state.lows[row] < state.highs[row]:
            diagonal[row] = matrix[row, row]
    step, first, second, change, width = 0, 0, 0, 0.0, matrix.shape[1]
    while True:
        # Apply the last change, and find the row that gains most by rising.
        gains, places = repeat(-np.inf, LANES), repeat(np.float32(0), LANES)
        for at in range(0, size, LANES):
            raised = convert(load(matrix, first * width + at, LANES), np.float64)
            lowered = convert(load(matrix, second * width + at, LANES), np.float64)
            updated = load(residuals, at, LANES) - (raised - lowered) * change
            store(residuals, at, updated)
            gain = updated + load(rises, at, LANES)
            gains, places = where(gain > gains, gain, gains), where(gain > gains, at, places)
        top, first = _largest(gains, places)
        if step == steps or not top > -np.inf:
            return step

        # Find the row whose fall, beside that rise, lowers the objective most.
        drops = places = widest = repeat(np.float32(0), LANES)
        for at in range(0, size, LANES):
            gap = convert(top - load(residuals, at, LANES) - load(falls, at, LANES), np.float32)
            shared = load(matrix, first * width + at, LANES)
            bend = load(diagonal, at, LANES) + diagonal[first] - (shared + shared)
            drop = where(gap > 0, gap * gap, 0) / where(bend > FLATTEST, bend, FLATTEST)
            drops, places = where(drop > drops, drop, drops), where(drop > drops, at, places)
            widest = where(gap > widest, gap, widest)
        best, second = _largest(drops, places)
        if lane_max(widest) < tolerance or not best > 0:
            return step

        # |b| has a corner at 0, so a coefficient stops there.
        ceiling = 0.0 if coefficients[first] < 0 else state.highs[first]
        floor = 0.0 if coefficients[second] > 0 else state.lows[second]
        room_up, room_down = ceiling - coefficients[first], coefficients[second] - floor
        curvature = np.float64(diagonal[first]) + diagonal[second] - 2.0 * matrix[first, second]
        change = (top - residuals[second] - falls[second]) / max(float(curvature), FLATTEST)
        change = min(change, room_up, room_down)
        coefficients[first] = ceiling if change == room_up else coefficients[first] + change
        coefficients[second] = floor if change == room_down else coefficients[second] - change
        rises[first], falls[first] = _offsets(state, first, epsilon)
        rises[second], falls[second] = _offsets(state, second, epsilon)
        step += 1


@kernel
def solve_each(
    matrix: Floats,
    starts: Integers,
    rows: Integers,
    targets: Floats,
    lows: Floats,
    highs: Floats,
    epsilon: float,
    steps: int,
) -> tuple[Floats, Floats, float]:
    """Coefficients, intercepts and widest gap of machines that each take some of a matrix's rows.

    A machine's entries run from its start to the next. Each line of the bounds is solved apart.
    """
    coefficients, intercepts = np.empty(lows.shape), np.empty((len(lows), len(starts) - 1))
    longest, widest = 0, 0.0
    for machine in range(len(starts) - 1):
        longest = max(longest, starts[machine + 1] - starts[machine] + LANES)
    space = aligned_zeros(longest * longest, np.float32)
    for machine in range(len(starts) - 1):
        start, count = starts[machine], starts[machine + 1] - starts[machine]
        own, size = rows[start : start + count], count + -count % LANES
        part = space[: count * size].reshape(count, size)
        for row in range(count):
            source, copy = matrix[own[row]], part[row]
            for column in range(np.uint64(count)):
                copy[column] = source[np.uint64(own[column])]
        for line in range(len(lows)):
            state = State(np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size))
            for row in range(count):
                state.residuals[row] = targets[start + row]
                state.lows[row], state.highs[row] = (
                    lows[line, start + row],
                    highs[line, start + row],
                )
            solve(part, state, epsilon, TOLERANCE, steps)
            intercepts[line, machine], gap = intercept_and_gap(state, epsilon)
            widest = max(widest, gap)
            for row in range(count):
                coefficients[line, start + row] = state.coefficients[row]
    return coefficients, intercepts, widest


@kernel
def sums_at(
    matrix: Floats, first: int, last: int, starts: Integers, rows: Integers, coefficients: Array
) -> Floats:
    """(machines, rows from first to before last): Σ coefficient × kernel value."""
    sums = np.zeros((len(starts) - 1, last - first))
    for machine in range(len(sums)):
        totals = sums[machine]
        for entry in range(starts[machine], starts[machine + 1]):
            coefficient, values = coefficients[entry], matrix[rows[entry]][first:last]
            if coefficient != 0:
                for column in range(np.uint64(last - first)):
                    totals[column] += coefficient * values[column]
    return sums
