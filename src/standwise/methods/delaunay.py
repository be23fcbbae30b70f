"""Delaunay triangulation of points with integer coordinates, by insertion and edge flips.

Every test is exact and every tie is broken by position, so a set of points has one triangulation,
whatever their order. Coordinates may differ by up to 2**27.

Triangle t has the corners `corners[3t : 3t + 3]`, anticlockwise. Edge e runs from corner e to the
next, and `twins[e]` is the same edge in the neighbouring triangle, or -1.
"""

from typing import Any

import numpy as np

from standwise.arrays import Array, Integers
from standwise.compiled import inlined, kernel

Int = Any  # an integer, in a kernel's annotations


@inlined
def twice_area(points: Array, a: Int, b: Int, x: Int, y: Int) -> Int:
    """Of the triangle from a to b to (x, y): positive if anticlockwise."""
    return (points[a, 0] - x) * (points[b, 1] - y) - (points[a, 1] - y) * (points[b, 0] - x)


@inlined
def _is_right_of(points: Array, a: Int, b: Int, x: Int, y: Int) -> bool:
    """A place on the line counts as lying a hair to the east, and a finer hair to the north."""
    area = twice_area(points, a, b, x, y)
    south, east = points[a, 1] - points[b, 1], points[b, 0] - points[a, 0]
    # With a branch here, Numba would count references to the array at every call.
    return bool((area < 0) | (area == 0) & ((south < 0) | (south == 0) & (east < 0)))


@kernel
def _circle_test(ax: Any, ay: Any, bx: Any, by: Any, cx: Any, cy: Any) -> Any:
    """Positive if the origin is inside the circle through three anticlockwise points."""
    return (
        (ax * ax + ay * ay) * (bx * cy - by * cx)
        + (bx * bx + by * by) * (cx * ay - cy * ax)
        + (cx * cx + cy * cy) * (ax * by - ay * bx)
    )


@inlined
def _rank(points: Array, a: Int) -> Int:
    return (np.int64(points[a, 0]) << 32) + points[a, 1]


@inlined
def _should_flip(points: Array, a: Int, b: Int, c: Int, d: Int) -> bool:
    """Whether edge ab, of triangle abc, gives way to cd."""
    x, y = np.int64(points[d, 0]), np.int64(points[d, 1])
    ax, ay, bx, by = points[a, 0] - x, points[a, 1] - y, points[b, 0] - x, points[b, 1] - y
    cx, cy = points[c, 0] - x, points[c, 1] - y
    rough = _circle_test(float(ax), float(ay), float(bx), float(by), float(cx), float(cy))
    if abs(rough) > 2.0**62:
        return bool(rough > 0)
    # The result fits in 64 bits, so arithmetic that wraps around finds it exactly.
    wrap = np.uint64
    exact = np.int64(_circle_test(wrap(ax), wrap(ay), wrap(bx), wrap(by), wrap(cx), wrap(cy)))
    if exact:
        return bool(exact > 0)
    # Of four points on a circle, the easternmost is taken to lie just outside it.
    return bool(max(_rank(points, a), _rank(points, b)) > max(_rank(points, c), _rank(points, d)))


@inlined
def locate(points: Array, corners: Array, twins: Array, start: Int, x: Int, y: Int) -> Int:
    """The first edge of the triangle that holds a place, by walking from the edge `start`."""
    edge = np.int64(start)
    while True:
        first = edge - edge % 3
        a, b, c = corners[first], corners[first + 1], corners[first + 2]
        if _is_right_of(points, a, b, x, y):
            edge = twins[first]
        elif _is_right_of(points, b, c, x, y):
            edge = twins[first + 1]
        elif _is_right_of(points, c, a, x, y):
            edge = twins[first + 2]
        else:
            return first


@inlined
def _join(twins: Array, edge: Int, other: Int) -> None:
    twins[edge] = other
    if other >= 0:
        twins[other] = edge


@kernel
def triangulate(points: Array, order: Integers) -> tuple[Array, Array]:
    """Corners and twins, for rows of (x, y, z) whose last three surround the rest, anticlockwise.

    It is quick if each point in `order` lies near the one before. Where points share a place, one
    stands for all, and its z is lowered to the least of theirs.
    """
    corners = np.empty(6 * len(order) + 3, np.int32)
    twins = np.empty_like(corners)
    waiting = np.empty(len(order) + 3, np.int32)
    for corner in range(3):
        corners[corner], twins[corner] = len(points) - 3 + corner, -1
    used, here = 3, 0
    for new in order:
        here = locate(points, corners, twins, here, points[new, 0], points[new, 1])
        is_repeat = False
        for edge in range(here, here + 3):
            if _rank(points, corners[edge]) == _rank(points, new):
                points[corners[edge], 2] = min(points[corners[edge], 2], points[new, 2])
                is_repeat = True
        if is_repeat:
            continue

        # Each triangle around the new point has it as its last corner.
        a, b, c = corners[here], corners[here + 1], corners[here + 2]
        second, third = used, used + 3
        used += 6
        corners[here + 2] = new
        corners[second], corners[second + 1], corners[second + 2] = b, c, new
        corners[third], corners[third + 1], corners[third + 2] = c, a, new
        _join(twins, second, twins[here + 1])
        _join(twins, third, twins[here + 2])
        _join(twins, here + 1, second + 2)
        _join(twins, second + 1, third + 2)
        _join(twins, third + 1, here + 2)
        waiting[0], waiting[1], waiting[2] = here, second, third
        count = 3
        while count:
            count -= 1
            near = waiting[count]
            across = twins[near]
            if across < 0:
                continue
            far = across - across % 3
            after, before = far + (across + 1) % 3, far + (across + 2) % 3
            a, b, d = corners[near], corners[near + 1], corners[before]
            if _should_flip(points, a, b, new, d):
                beyond_ad, beyond_db = twins[after], twins[before]
                corners[near + 1] = d
                corners[far], corners[far + 1], corners[far + 2] = d, b, new
                _join(twins, far + 1, twins[near + 1])
                _join(twins, near, beyond_ad)
                _join(twins, far, beyond_db)
                _join(twins, near + 1, far + 2)
                waiting[count + 1] = far
                count += 2
    return corners[:used], twins[:used]
