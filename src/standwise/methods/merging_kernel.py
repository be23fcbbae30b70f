"""Passes of mutual-best merging on a graph of regions.

Each region keeps a linked list of its half-edges: half-edge h of edge h // 2 belongs to the region
`ends[h]` and leads to `ends[h ^ 1]`. An edge is removed by setting its shared length to 0, and is
unlinked when a list is next walked.
"""

import math
from typing import Any

import numpy as np

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.compiled import inlined, kernel

# The columns of a region. Each band's mean follows, then each band's sum of squared deviations.
SIZE, PERIMETER, TOP, LEFT, BOTTOM, RIGHT, MEANS = range(7)
# Costs are rounded, so that those that are equal on paper tie whatever the order of the sums.
COST_STEPS = 2.0**20
NONE = -1


@kernel
def single_pixels(
    image: Floats, places: Integers, count: int, top: int, left: int
) -> tuple[Floats, Integers]:
    """The regions and edges of the pixels that have a place."""
    bands, rows, columns = image.shape
    regions = np.zeros((count, MEANS + 2 * bands))
    edges = np.empty((2 * count, 2), np.int32)
    edge = 0
    for row in range(rows):
        for column in range(columns):
            a = places[row, column]
            if a == NONE:
                continue
            regions[a, SIZE], regions[a, PERIMETER] = 1, 4
            regions[a, TOP], regions[a, BOTTOM] = top + row, top + row + 1
            regions[a, LEFT], regions[a, RIGHT] = left + column, left + column + 1
            for band in range(bands):
                regions[a, MEANS + band] = image[band, row, column]
            for down in range(2):
                i, j = row + down, column + 1 - down
                if i < rows and j < columns and places[i, j] != NONE:
                    edges[edge, 0], edges[edge, 1] = a, places[i, j]
                    edge += 1
    return regions, edges[:edge]


@inlined
def scrambled(number: Any) -> Any:
    """A one-to-one hash (the finaliser of SplitMix64)."""
    bits = np.uint64(number)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def _outline_term(size: float, perimeter: float, box: float, weights: Floats) -> float:
    return float(perimeter * (weights[-2] * math.sqrt(size) + weights[-1] * size / (2 * box)))


@inlined
def _heterogeneity(regions: Floats, a: int, weights: Floats) -> float:
    bands, size = len(weights) - 2, regions[a, SIZE]
    box = regions[a, BOTTOM] - regions[a, TOP] + regions[a, RIGHT] - regions[a, LEFT]
    total = _outline_term(size, regions[a, PERIMETER], box, weights)
    for band in range(bands):
        total += weights[band] * math.sqrt(size * regions[a, MEANS + bands + band])
    return total


@inlined
def _cost(regions: Floats, own: Floats, a: int, b: int, shared: int, weights: Floats) -> float:
    """Every sum pairs a with b first, so the result is the same to the bit in either order."""
    bands, size = len(weights) - 2, regions[a, SIZE] + regions[b, SIZE]
    box = max(regions[a, BOTTOM], regions[b, BOTTOM]) - min(regions[a, TOP], regions[b, TOP])
    box += max(regions[a, RIGHT], regions[b, RIGHT]) - min(regions[a, LEFT], regions[b, LEFT])
    perimeter = regions[a, PERIMETER] + regions[b, PERIMETER] - 2 * shared
    total = _outline_term(size, perimeter, box, weights)
    product = regions[a, SIZE] * regions[b, SIZE]
    for band in range(bands):
        gap = regions[a, MEANS + band] - regions[b, MEANS + band]
        squares = regions[a, MEANS + bands + band] + regions[b, MEANS + bands + band]
        total += weights[band] * math.sqrt(size * squares + product * gap * gap)
    return float(np.rint((total - (own[a] + own[b])) * COST_STEPS))


@inlined
def _absorb(regions: Floats, a: int, b: int, shared: int) -> None:
    bands, size = (regions.shape[1] - MEANS) // 2, regions[a, SIZE] + regions[b, SIZE]
    share = regions[b, SIZE] / size
    for mean in range(MEANS, MEANS + bands):
        gap = regions[b, mean] - regions[a, mean]
        regions[a, mean] += gap * share
        regions[a, mean + bands] += regions[b, mean + bands] + gap * gap * share * regions[a, SIZE]
    regions[a, SIZE] = size
    regions[a, PERIMETER] += regions[b, PERIMETER] - 2 * shared
    regions[a, TOP] = min(regions[a, TOP], regions[b, TOP])
    regions[a, LEFT] = min(regions[a, LEFT], regions[b, LEFT])
    regions[a, BOTTOM] = max(regions[a, BOTTOM], regions[b, BOTTOM])
    regions[a, RIGHT] = max(regions[a, RIGHT], regions[b, RIGHT])


@inlined
def _wins_tie(regions: Floats, ids: Integers, a: int, one: int, other: int) -> bool:
    """The smaller neighbour, then a hash of the pair: flat ground merges everywhere at once."""
    if regions[one, SIZE] != regions[other, SIZE]:
        return bool(regions[one, SIZE] < regions[other, SIZE])
    mine = scrambled(ids[a])
    return bool(mine ^ scrambled(ids[one]) < mine ^ scrambled(ids[other]))


@inlined
def _join_edges(
    a: int, b: int, ends: Array, shared: Array, first: Array, following: Array, leading_to: Array
) -> None:
    """Give a the edges of both, with one edge for each neighbour."""
    joined = NONE
    for half in (first[a], first[b]):
        while half != NONE:
            after, neighbour = following[half], ends[half ^ 1]
            if shared[half >> 1]:
                if leading_to[neighbour] == NONE:
                    leading_to[neighbour] = half
                    ends[half], following[half], joined = a, joined, half
                else:
                    shared[leading_to[neighbour] >> 1] += shared[half >> 1]
                    shared[half >> 1] = 0
            half = after
    first[a], first[b] = joined, NONE
    while joined != NONE:
        leading_to[ends[joined ^ 1]] = NONE
        joined = following[joined]


@kernel
def run_passes(
    ids: Integers,
    regions: Floats,
    ends: Array,
    shared: Array,
    exposed: Booleans,
    weights: Floats,
    limit: float,
    passes: int,
) -> tuple[Integers, int]:
    """Merge in place, and stop early once half of the regions are gone and worth packing.

    Returns the region that each became part of (NONE if that is unknown), and the passes to go.

    `weights` has one for each band, then those of compactness and smoothness. An exposed region
    has a neighbour that is not in the graph, with which it may merge. So after a pass it is
    dropped, along with its partner, and their neighbours are exposed in turn.
    """
    count = len(ids)
    first, following = np.full(count, NONE, np.int32), np.empty(len(ends), np.int32)
    for half in range(len(ends)):
        following[half], first[ends[half]] = first[ends[half]], half
    own, costs = np.empty(count), np.empty(len(shared))
    for a in range(count):
        own[a] = _heterogeneity(regions, a, weights)
    for edge in range(len(shared)):
        costs[edge] = _cost(regions, own, ends[2 * edge], ends[2 * edge + 1], shared[edge], weights)

    parent = np.arange(count, dtype=np.int32)
    picked, leading_to = np.full(count, NONE, np.int32), np.full(count, NONE, np.int32)
    # Only regions that changed, or whose neighbours did, pick again.
    waiting, waiting_count, is_waiting = parent.copy(), count, np.ones(count, np.bool_)
    merged, costed_in = np.empty(count // 2, np.int32), np.full(count, NONE, np.int32)
    rim, rim_start, rim_end = np.empty(count, np.int32), 0, int(exposed.sum())
    rim[:rim_end] = np.flatnonzero(exposed)

    merges = 0
    while passes and 2 * merges <= count:
        if waiting_count == 0 and rim_start == rim_end:
            passes = 0
            break
        passes -= 1
        if waiting_count > count // 32:
            # In the order of memory, which is twice as quick.
            waiting[:waiting_count] = np.flatnonzero(is_waiting)
        for a in waiting[:waiting_count]:
            is_waiting[a] = False
            best, lowest, before, half = NONE, limit * COST_STEPS, NONE, first[a]
            while half != NONE:
                if shared[half >> 1]:
                    cost, before = costs[half >> 1], half
                    if cost < lowest or (
                        cost == lowest
                        and best != NONE
                        and _wins_tie(regions, ids, a, ends[half ^ 1], ends[best ^ 1])
                    ):
                        best, lowest = half, cost
                elif before == NONE:
                    first[a] = following[half]
                else:
                    following[before] = following[half]
                half = following[half]
            picked[a] = best

        # All pairs are found before any merges, because merging redirects edges.
        merged_count = 0
        for a in waiting[:waiting_count]:
            half = picked[a]
            if half != NONE and picked[ends[half ^ 1]] == half ^ 1:
                picked[a] = picked[ends[half ^ 1]] = NONE
                merged[merged_count] = half >> 1
                merged_count += 1
        for at in range(merged_count):
            edge = merged[at]
            a, b = min(ends[2 * edge], ends[2 * edge + 1]), max(ends[2 * edge], ends[2 * edge + 1])
            _absorb(regions, a, b, shared[edge])
            shared[edge], parent[b], merged[at] = 0, a, a
            own[a] = _heterogeneity(regions, a, weights)
            _join_edges(a, b, ends, shared, first, following, leading_to)

        waiting_count, merges = 0, merges + merged_count
        dropping, rim_start = rim[rim_start:rim_end], rim_end
        for at in range(len(dropping)):
            dropping[at] = parent[dropping[at]]
        parent[dropping], exposed[dropping] = NONE, True
        for a in dropping:
            half, first[a] = first[a], NONE
            while half != NONE:
                b = ends[half ^ 1]
                if shared[half >> 1] and not exposed[b]:
                    exposed[b] = is_waiting[b] = True
                    rim[rim_end] = waiting[waiting_count] = b
                    rim_end, waiting_count = rim_end + 1, waiting_count + 1
                shared[half >> 1], half = 0, following[half]

        for a in merged[:merged_count]:
            half, costed_in[a] = first[a], passes
            while half != NONE:
                b, edge = ends[half ^ 1], half >> 1
                if shared[edge]:
                    if costed_in[b] != passes:
                        costs[edge] = _cost(regions, own, a, b, shared[edge], weights)
                    for changed in (a, b):
                        if not is_waiting[changed]:
                            is_waiting[changed], waiting[waiting_count] = True, changed
                            waiting_count += 1
                half = following[half]

    # A parent always comes before its child, so one sweep reaches the roots.
    for a in range(count):
        if parent[a] != NONE:
            parent[a] = parent[parent[a]]
    return parent, passes
