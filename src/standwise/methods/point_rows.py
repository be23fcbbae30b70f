"""Points as rows of int32: x, y and z in ticks of 0.1 mm, then flags.

Whole numbers make geometry exact, so no result depends on where the origin is put.
"""

import numpy as np

from standwise.arrays import Array, Integers
from standwise.compiled import kernel

METRE = 10_000
FIRST_RETURN, GROUND, BUILDING = 1, 2, 4  # flags


def no_points() -> Array:
    return np.empty((0, 4), np.int32)


@kernel
def grouped(points: Array, groups: Integers, count: int) -> tuple[Array, Integers]:
    """The points in the order of their groups, and where each group starts and the last ends."""
    starts = np.zeros(count + 2, np.int64)
    for group in groups:
        starts[group + 2] += 1
    starts = np.cumsum(starts)
    ordered = np.empty((len(groups), 4), np.int32)
    for at, group in enumerate(groups):
        to = starts[group + 1]
        starts[group + 1] += 1
        for field in range(4):
            ordered[to, field] = points[at, field]
    return ordered, starts[:-1]
