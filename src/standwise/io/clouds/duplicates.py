"""Removal of the points that overlapping files repeat, as buffered tiles do."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from standwise.arrays import Array, Integers
from standwise.compiled import kernel
from standwise.io.clouds.boxes import Box
from standwise.io.clouds.store import SQUARE, Run, Store, StoredFile
from standwise.methods.point_rows import GROUND


def merge_square(square: Box, files: Sequence[StoredFile], store: Store) -> tuple[Run, int] | None:
    """Return the distinct points of `files` in `square` and the number removed, or None if none is.

    A point is removed if an earlier file has one with the same x, y and z. So the overlap of
    flight lines is kept, and so are points that coincide within one file.
    """
    extents = [file.extent.within(square) for file in files if file.extent]
    if not any(min(first.within(second).size) > 0 for first, second in combinations(extents, 2)):
        return None
    parts = [store.gather(list(file.runs(square, only_ground=False)), square) for file in files]
    for file, part in zip(files, parts, strict=True):
        if not file.has_valid_ground:
            part[:, 3] &= ~GROUND
    point_count = sum(map(len, parts))
    for earlier, later in combinations(range(len(files)), 2):
        parts[later] = _remove_rounded_repeats(
            parts[later], files[later], files[earlier], square, store
        )
    points = np.concatenate(parts)
    distinct = _remove_repeats(points, np.cumsum([0, *map(len, parts)]))
    if len(distinct) == point_count:
        return None
    return store.put(distinct, np.array([0, len(distinct)]))[0], point_count - len(distinct)


def _remove_rounded_repeats(
    points: Array, file: StoredFile, earlier: StoredFile, square: Box, store: Store
) -> Array:
    """Return the `points` of `file` without those that `earlier` has at another scale or offset.

    A few points of another flight line are as close by chance, so most of the overlap must match.
    """
    from scipy.spatial import KDTree

    tolerance = file.compute_rounding_tolerance(earlier)
    if tolerance is None or not (len(points) and earlier.extent):
        return points
    margin = int(tolerance[:2].max()) + 1
    box = square.padded(margin)
    others = store.gather(list(earlier.runs(box, only_ground=False)), box)[:, :3] - [
        margin,
        margin,
        0,
    ]
    if not len(others):
        return points
    distances, _ = KDTree(others / tolerance).query(
        points[:, :3] / tolerance, p=np.inf, distance_upper_bound=1
    )
    is_repeat = np.isfinite(distances)
    low, high = others[:, :2].min(axis=0), others[:, :2].max(axis=0)
    overlap_count = ((points[:, :2] >= low) & (points[:, :2] <= high)).all(axis=1).sum()
    return points[~is_repeat] if is_repeat.sum() > overlap_count / 2 else points


@kernel
def _remove_repeats(points: Array, file_starts: Integers) -> Array:
    """Return `points` without those that equal one of an earlier file, by open addressing."""
    slot_count = 2
    while slot_count < 2 * len(points):
        slot_count *= 2
    slots, is_distinct = np.full(slot_count, -1, np.int32), np.ones(len(points), np.bool_)
    for file_index in range(len(file_starts) - 1):
        for index in range(file_starts[file_index], file_starts[file_index + 1]):
            x, y, z = points[index, 0], points[index, 1], points[index, 2]
            slot = ((x * SQUARE + y + z * 0x9E3779B1) * 0x2545F4914F6CDD1D >> 32) & (slot_count - 1)
            while slots[slot] >= 0:
                other = slots[slot]
                if points[other, 0] == x and points[other, 1] == y and points[other, 2] == z:
                    is_distinct[index] = other >= file_starts[file_index]
                    break
                slot = (slot + 1) & (slot_count - 1)
            else:
                slots[slot] = index
    return np.asarray(points[is_distinct])
