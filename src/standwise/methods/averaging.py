"""Area-weighted means over rectangles: for resampling, map cells and plots alike."""

from typing import Any

import numpy as np

from standwise.arrays import Floats
from standwise.compiled import inlined, kernel

BINS = 256


def spaced_edges(origin: float, step: float, first: int, count: int) -> Floats:
    """The edges of `count` cells from cell `first`, in the pixels that they will average.

    An edge depends on its own index alone, so neighbouring tiles agree to the last bit.
    """
    edges = origin + step * np.arange(first, first + count + 1)
    whole = np.round(edges)
    return np.where(np.abs(edges - whole) < 1e-6, whole, edges)


@inlined
def overlap(edges: Floats, cell: int, pixel: int) -> float:
    """The length of a pixel that lies in a cell."""
    return min(edges[cell + 1], pixel + 1.0) - max(edges[cell], pixel)


@inlined
def pixel_span(edges: Floats, cell: int, size: int) -> tuple[int, int]:
    return max(int(np.floor(edges[cell])), 0), min(int(np.ceil(edges[cell + 1])), size)


@kernel
def area_means(
    planes: Floats, row_edges: Floats, column_edges: Floats, weights: Floats | None
) -> tuple[Floats, Floats]:
    """Each plane's mean in each rectangle, and the valid area (in pixels) that it rests on.

    Edges are in pixels and may cut through them or lie outside. `weights` scales each pixel's area.
    """
    count, height, width = planes.shape
    means = np.empty((count, len(row_edges) - 1, len(column_edges) - 1), np.float32)
    areas = np.empty_like(means)
    first = pixel_span(column_edges, 0, width)[0]
    end = max(pixel_span(column_edges, len(column_edges) - 2, width)[1], first)
    column_sums, column_areas = np.empty(end - first), np.empty(end - first)
    for plane in range(count):
        for row in range(means.shape[1]):
            column_sums[:] = 0
            column_areas[:] = 0
            top, bottom = pixel_span(row_edges, row, height)
            for y in range(top, bottom):
                tall, line = overlap(row_edges, row, y), planes[plane, y, first:end]
                for x in range(len(line)):
                    area = tall if weights is None else tall * weights[y, first + x]
                    valid = np.isfinite(line[x])
                    column_sums[x] += area * line[x] if valid else 0.0
                    column_areas[x] += area if valid else 0.0
            for column in range(means.shape[2]):
                total = covered = 0.0
                left, right = pixel_span(column_edges, column, width)
                for x in range(left, right):
                    wide = overlap(column_edges, column, x)
                    total += wide * column_sums[x - first]
                    covered += wide * column_areas[x - first]
                means[plane, row, column] = total / covered
                areas[plane, row, column] = covered
    return means, areas


@kernel
def area_distributions(
    plane: Floats,
    row_edges: Floats,
    column_edges: Floats,
    weights: Floats | None,
    shares: Floats,
    min_area: float,
) -> Floats:
    """Each rectangle's standard deviation, then the values below which `shares` of its area lie.

    A rectangle with less than `min_area` valid pixels is NaN.
    """
    height, width = plane.shape
    out = np.full((1 + len(shares), len(row_edges) - 1, len(column_edges) - 1), np.nan, np.float32)
    for row in range(out.shape[1]):
        top, bottom = pixel_span(row_edges, row, height)
        for column in range(out.shape[2]):
            left, right = pixel_span(column_edges, column, width)
            values = np.empty(max(bottom - top, 0) * max(right - left, 0))
            areas, widths = np.empty_like(values), np.empty(max(right - left, 0))
            for x in range(left, right):
                widths[x - left] = overlap(column_edges, column, x)
            size = np.uint64(0)
            for y in range(top, bottom):
                tall, line = overlap(row_edges, row, y), plane[y, left:right]
                for x in range(len(widths)):
                    area = tall * widths[x]
                    area = area if weights is None else area * weights[y, left + x]
                    values[size], areas[size] = line[x], area
                    size += np.uint64(np.isfinite(line[x]) & (area > 0))
            if size:
                _describe(values[:size], areas[:size], shares, min_area, out[:, row, column])
    return out


@kernel
def _describe(values: Floats, areas: Floats, shares: Floats, min_area: float, out: Floats) -> None:
    total = mean = squares = 0.0
    for index in range(len(values)):
        total += areas[index]
        mean += areas[index] * values[index]
    if total < min_area:
        return
    mean /= total
    for index in range(len(values)):
        squares += areas[index] * (values[index] - mean) ** 2
    out[0] = np.sqrt(squares / total)
    if len(shares):
        _quantiles(values, areas, shares * (total * (1 - 1e-12)), out[1:])


@inlined
def _quantiles(values: Floats, areas: Floats, wanted: Floats, out: Floats) -> None:
    """A histogram says which bin holds each, and so leaves few values to search."""
    low = high = values[0]
    for value in values:
        low, high = min(low, value), max(high, value)
    histogram = np.zeros(min(BINS, len(values)))
    scale = (len(histogram) - 1) / (high - low) if high > low else 0.0
    bins = np.empty(len(values), np.uint32)
    for index in range(len(values)):
        bins[index] = np.int32((values[index] - low) * scale)
    last = np.uint32(0)
    for index in range(len(values)):
        histogram[bins[index]] += areas[index]
        last = max(last, bins[index])
    own_values, own_areas = np.empty_like(values), np.empty_like(areas)
    for place in range(len(wanted)):
        found, rest = 0, wanted[place]
        while found < last and histogram[found] < rest:
            found, rest = found + 1, rest - histogram[found]
        size = 0
        for index in range(len(values)):
            if bins[index] == found:
                own_values[size], own_areas[size] = values[index], areas[index]
                size += 1
        out[place] = _weighted_select(own_values[:size], own_areas[:size], rest)


@inlined
def _weighted_select(values: Floats, areas: Floats, wanted: float) -> float:
    """The smallest value with `wanted` area at or below it. Quickselect reorders both arrays."""
    low, high = 0, len(values)
    while True:
        pivot: float = values[(low + high) // 2]
        smaller_end, smaller = _move_to_front(values, areas, low, high, pivot, False)
        if smaller_end > low and smaller >= wanted:
            high = smaller_end
            continue
        equal_end, equal = _move_to_front(values, areas, smaller_end, high, pivot, True)
        if equal_end == high or smaller + equal >= wanted:
            return pivot
        low, wanted = equal_end, wanted - smaller - equal


@kernel
def _move_to_front(
    values: Floats, areas: Floats, low: int, high: int, pivot: float, or_equal: bool
) -> tuple[Any, float]:
    """Partition without branches. Returns where the values below the pivot end, and their area."""
    end, moved = np.uint64(low), 0.0
    for index in range(np.uint64(low), np.uint64(high)):
        value, area = values[index], areas[index]
        values[index], areas[index] = values[end], areas[end]
        values[end], areas[end] = value, area
        below = (value < pivot) | (or_equal & (value == pivot))
        moved += area * below
        end += np.uint64(below)
    return np.int64(end), moved
