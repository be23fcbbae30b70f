"""Telling outliers and ground from other points. Points are the rows of `point_rows`."""

import numpy as np
from scipy import ndimage

from standwise.arrays import Array, Booleans, Floats
from standwise.compiled import kernel
from standwise.methods.point_rows import BUILDING, GROUND, METRE

VOXEL = 8 * METRE
MAX_LAYERS = 1024  # higher layers wrap around, so that one wild elevation costs no memory
# An outlier is one of at most FEW points in 3 × 3 × 3 voxels, where those columns hold MANY.
FEW, MANY = 3, 200

# Half the sides of the ground filter's windows, in cells of 1 m.
RADII = (1, 2, 3, 4, 6, 8, 12, 16)
FILTER_MARGIN = 2 * RADII[-1] * METRE
TERRAIN_SLOPE, ROUGHNESS_M = 0.15, 0.1

# A point is under a ground point if it is lower than terrain this rough and steep could explain.
CLASS_CHECK_CELL, MAX_GROUND_ROUGHNESS, MAX_GROUND_SLOPE = 2 * METRE, METRE // 2, 1.5


# The points of a wire lie this close to a line, in a voxel that holds enough of them to tell.
LINE_VOXEL, MAX_LINE_DEVIATION, MIN_LINE_POINTS = 2 * METRE, METRE // 10, 5


@kernel
def isolated(points: Array, width: int, height: int) -> Booleans:
    """Points far above or below their neighbours, such as birds and false echoes.

    The points lie from (0, 0) to (width, height). Those in the outermost voxels are only
    neighbours. Ground points, and points in sparse clouds, are never outliers.
    """
    found = np.zeros(len(points), np.bool_)
    if not len(points):
        return found
    span = points[:, 2].max() // VOXEL - points[:, 2].min() // VOXEL + 3
    layers = 4
    while layers < min(span, MAX_LAYERS):
        layers *= 2
    rows, columns = (height - 1) // VOXEL + 1, (width - 1) // VOXEL + 1
    counts = np.zeros((rows, columns, layers), np.int32)
    for at in range(len(points)):
        x, y, z = points[at, 0] // VOXEL, points[at, 1] // VOXEL, points[at, 2] // VOXEL
        counts[y, x, z & (layers - 1)] += 1
    for at in range(len(points)):
        x, y, z = points[at, 0] // VOXEL, points[at, 1] // VOXEL, points[at, 2] // VOXEL
        if counts[y, x, z & (layers - 1)] > FEW or points[at, 3] & GROUND:
            continue
        if 0 < x < columns - 1 and 0 < y < rows - 1:
            near = 0
            for row in range(y - 1, y + 2):
                for column in range(x - 1, x + 2):
                    for layer in range(z - 1, z + 2):
                        near += counts[row, column, layer & (layers - 1)]
            found[at] = near <= FEW and counts[y - 1 : y + 2, x - 1 : x + 2].sum() >= MANY
    return found


@kernel
def lowest_points(points: Array, width: int, height: int) -> Array:
    """The lowest point in each square metre that has any but roofs. Position breaks ties."""
    columns = (width - 1) // METRE + 1
    lowest = np.full(columns * ((height - 1) // METRE + 1), -1)
    for at in range(len(points)):
        if points[at, 3] & BUILDING:
            continue
        x, y, z = points[at, 0], points[at, 1], points[at, 2]
        cell = y // METRE * columns + x // METRE
        best = lowest[cell]
        if best < 0 or (z, x, y) < (points[best, 2], points[best, 0], points[best, 1]):
            lowest[cell] = at
    return np.asarray(points[lowest[lowest >= 0]])


def is_ground(lowest: Array) -> Booleans:
    """Which of `lowest_points` lie on the terrain: a progressive morphological filter.

    Their surface is opened with ever wider windows. A point is on an object if one step lowers it
    by more than terrain of a gentle slope would be. Objects up to 32 m wide are removed.
    """
    cells = lowest[:, 1] // METRE, lowest[:, 0] // METRE
    surface = np.full((cells[0].max() + 1, cells[1].max() + 1), np.inf, np.float32)
    surface[cells] = lowest[:, 2] / METRE
    is_empty = np.isinf(surface)
    previous, ground = surface[cells], np.ones(len(lowest), bool)
    for radius in RADII:
        eroded = ndimage.minimum_filter(surface, 2 * radius + 1, mode="nearest")
        eroded[is_empty] = -np.inf
        opened = ndimage.maximum_filter(eroded, 2 * radius + 1, mode="nearest")[cells]
        ground &= previous - opened <= ROUGHNESS_M + TERRAIN_SLOPE * radius
        previous = opened
    return ground


@kernel
def count_false_ground_cells(points: Array, side: int) -> tuple[int, int]:
    """Return the number of cells whose ground class is above other points, and of all with any.

    `points` lie in a square of `side` ticks. A cell's highest ground point needs a point under it
    in each quadrant, within the adjacent cells. At a cliff, the lower points are all on one side.
    """
    column_count = (side - 1) // CLASS_CHECK_CELL + 1
    rows, columns = points[:, 1] // CLASS_CHECK_CELL, points[:, 0] // CLASS_CHECK_CELL
    tops = np.full((column_count + 2, column_count + 2), -1)  # padded by one cell
    quadrant_masks = np.zeros(tops.shape, np.int64)
    for index in range(len(points)):
        top = tops[rows[index] + 1, columns[index] + 1]
        if points[index, 3] & GROUND and (top < 0 or points[index, 2] > points[top, 2]):
            tops[rows[index] + 1, columns[index] + 1] = index
    for index in range(len(points)):
        for row in range(rows[index], rows[index] + 3):
            for column in range(columns[index], columns[index] + 3):
                top = tops[row, column]
                depth = points[top, 2] - points[index, 2] - MAX_GROUND_ROUGHNESS
                if top >= 0 and depth > 0:
                    dx, dy = points[top, 0] - points[index, 0], points[top, 1] - points[index, 1]
                    if depth > MAX_GROUND_SLOPE * np.hypot(dx, dy):
                        quadrant_masks[row, column] |= 1 << (2 * int(dx > 0) + int(dy > 0))
    return int((quadrant_masks == 0b1111).sum()), int((tops >= 0).sum())


def count_collinear_points(points: Array) -> int:
    """Return the number of points in voxels whose points lie on one line, as a wire's do."""
    voxels, positions = np.divmod(points[:, :3], LINE_VOXEL)
    _, indices, counts = np.unique(voxels, axis=0, return_inverse=True, return_counts=True)
    means, covariances = np.zeros((len(counts), 3)), np.zeros((len(counts), 3, 3))
    np.add.at(means, indices, positions / counts[indices, None])
    deviations = positions - means[indices]
    np.add.at(covariances, indices, deviations[:, :, None] * deviations[:, None, :])
    second_variances = np.linalg.eigvalsh(covariances)[:, 1] / counts
    is_line = (counts >= MIN_LINE_POINTS) & (second_variances < MAX_LINE_DEVIATION**2)
    return int(counts[is_line].sum())


def open_ground_heights(points: Array, heights_m: Floats) -> Floats:
    """The heights that a true terrain model would make zero.

    They are those of the ground class, or else of 4 m cells whose points all lie within 0.5 m.
    """
    is_known = ~np.isnan(heights_m)
    points, heights_m = points[is_known], heights_m[is_known]
    if (is_classed := points[:, 3] & GROUND > 0).any() or not len(points):
        return heights_m[is_classed]
    columns, rows = (points[:, :2] // (4 * METRE)).T
    cells = rows * (columns.max() + 1) + columns
    counts = np.bincount(cells)
    low, high = np.full(len(counts), np.inf), np.full(len(counts), -np.inf)
    np.minimum.at(low, cells, heights_m)
    np.maximum.at(high, cells, heights_m)
    is_open = (counts >= 10) & (high - low < 0.5)
    return np.asarray(np.bincount(cells, heights_m)[is_open] / counts[is_open])
