"""Detection of false echoes under the ground, which would otherwise be taken for terrain.

A lone low point is also what a true ground return under a dense canopy looks like. So a point is
noise only if a well-sampled, smooth surface passes over it, which foliage never is.
"""

import numpy as np

from standwise.arrays import Array, Booleans, Floats
from standwise.compiled import kernel
from standwise.methods.point_rows import METRE

# Lengths are in cells of 1 m, and elevations in metres.
# A pit has at most MAX_PIT_NEIGHBOURS cells within PIT_RADIUS that are under MIN_DEPTH_M above it.
PIT_RADIUS, MAX_PIT_NEIGHBOURS, MIN_DEPTH_M = 2, 3, 1.0
# A plane is fitted to the lowest point in each of 3 × 3 blocks around the pit. The wider blocks
# serve where the ground is sparsely sampled.
BLOCK_SIDES, MIN_BLOCKS, MIN_SURFACE_CELLS = (3, 5), 3, 12
# Per metre of block side: the surface's roughness, and the least depth of noise under it.
RELATIVE_TOLERANCE, RELATIVE_DEPTH = 0.1, 2 / 3
# Ground has almost nothing under it, unlike a plane that foliage fits by chance.
MAX_UNDER_FRACTION = 0.15
# Pits at one depth in this fraction of the cells within LAYER_RADIUS are a surface themselves.
LAYER_RADIUS, MIN_LAYER_FRACTION, MIN_LAYER_CELLS = 14, 0.01, 3
LOW_NOISE_MARGIN = (LAYER_RADIUS + PIT_RADIUS) * METRE


@kernel
def find_low_noise(points: Array, width: int, height: int) -> Booleans:
    """Return which `points` lie in a square metre whose lowest point is noise.

    `points` are rows of `point_rows` from (0, 0) to (width, height). Each result depends only on
    the points within `LOW_NOISE_MARGIN`.
    """
    shape = (height - 1) // METRE + 1, (width - 1) // METRE + 1
    lowest_m, indices = np.full(shape, np.inf), np.empty(shape, np.int32)
    for index in range(len(points)):
        x, y, z_m = points[index, 0], points[index, 1], points[index, 2] / METRE
        row, column = y // METRE, x // METRE
        best = indices[row, column]
        if z_m < lowest_m[row, column] or (
            z_m == lowest_m[row, column] and (x, y) < (points[best, 0], points[best, 1])
        ):
            lowest_m[row, column], indices[row, column] = z_m, index
    is_pit = _find_pits(lowest_m)
    is_noise_cell, has_noise = np.zeros(shape, np.bool_), False
    for row in range(shape[0]):
        for column in range(shape[1]):
            if not is_pit[row, column]:
                continue
            for block_side in BLOCK_SIDES:
                if _is_below_most(lowest_m, row, column, 3 * block_side // 2) and _is_noise(
                    points, indices, lowest_m, is_pit, row, column, block_side
                ):
                    is_noise_cell[row, column] = has_noise = True
                    break
    is_noise = np.zeros(len(points), np.bool_)
    for index in range(len(points) if has_noise else 0):
        is_noise[index] = is_noise_cell[points[index, 1] // METRE, points[index, 0] // METRE]
    return is_noise


@kernel
def _clip_span(centre: int, radius: int, size: int) -> range:
    return range(max(centre - radius, 0), min(centre + radius + 1, size))


@kernel
def _find_pits(lowest_m: Floats) -> Booleans:
    row_count, column_count = lowest_m.shape
    is_pit = np.zeros(lowest_m.shape, np.bool_)
    for row in range(row_count):
        for column in range(column_count):
            limit_m, low_count = lowest_m[row, column] + MIN_DEPTH_M, -1
            if limit_m == np.inf:
                continue
            for near_row in _clip_span(row, PIT_RADIUS, row_count):
                for near_column in _clip_span(column, PIT_RADIUS, column_count):
                    low_count += lowest_m[near_row, near_column] < limit_m
                if low_count > MAX_PIT_NEIGHBOURS:
                    break
            is_pit[row, column] = low_count <= MAX_PIT_NEIGHBOURS
    return is_pit


@kernel
def _is_below_most(lowest_m: Floats, row: int, column: int, radius: int) -> bool:
    """Return whether two thirds of the occupied cells within `radius` are clearly higher."""
    limit_m, low_count, occupied_count = lowest_m[row, column] + MIN_DEPTH_M, 0, 0
    for near_row in _clip_span(row, radius, lowest_m.shape[0]):
        for z_m in lowest_m[near_row, max(column - radius, 0) : column + radius + 1]:
            low_count += z_m < limit_m
            occupied_count += z_m < np.inf
    return occupied_count > MIN_SURFACE_CELLS and 3 * low_count <= occupied_count


@kernel
def _is_noise(
    points: Array,
    indices: Array,
    lowest_m: Floats,
    is_pit: Booleans,
    row: int,
    column: int,
    block_side: int,
) -> bool:
    """Return whether the pit at `row`, `column` lies under a smooth surface, and alone."""
    radius, pit = 3 * block_side // 2, indices[row, column]
    tolerance_m, min_depth_m = RELATIVE_TOLERANCE * block_side, RELATIVE_DEPTH * block_side
    # The lowest point of each block and cell, in metres from the pit. Cells add their `is_pit`.
    blocks, cells = np.full((9, 3), np.inf), np.empty(((2 * radius + 1) ** 2, 4))
    cell_count = 0
    for near_row in _clip_span(row, radius, lowest_m.shape[0]):
        for near_column in _clip_span(column, radius, lowest_m.shape[1]):
            if lowest_m[near_row, near_column] == np.inf or indices[near_row, near_column] == pit:
                continue
            for axis in range(3):
                offset = points[indices[near_row, near_column], axis] - points[pit, axis]
                cells[cell_count, axis] = offset / METRE
            cells[cell_count, 3] = is_pit[near_row, near_column]
            block = (near_row - row + radius) // block_side * 3
            block += (near_column - column + radius) // block_side
            is_adjacent = abs(near_row - row) <= 1 and abs(near_column - column) <= 1
            if cells[cell_count, 2] < blocks[block, 2] and not is_adjacent:
                for axis in range(3):
                    blocks[block, axis] = cells[cell_count, axis]
            cell_count += 1
    depth_m, x_slope, y_slope = _fit_trimmed_plane(blocks, tolerance_m)
    if not depth_m >= min_depth_m:
        return False

    surface_count = under_count = 0
    for cell in range(cell_count):
        residual_m = cells[cell, 2] - depth_m - x_slope * cells[cell, 0] - y_slope * cells[cell, 1]
        if residual_m < -min_depth_m and not cells[cell, 3]:
            return False  # the plane is a roof or a terrace, with lower ground beside it
        surface_count += abs(residual_m) <= tolerance_m
        under_count += residual_m < -2 * tolerance_m
    if surface_count < MIN_SURFACE_CELLS or under_count > MAX_UNDER_FRACTION * surface_count:
        return False

    occupied_count = pit_count = layer_count = 0
    for near_row in _clip_span(row, LAYER_RADIUS, lowest_m.shape[0]):
        for near_column in _clip_span(column, LAYER_RADIUS, lowest_m.shape[1]):
            occupied_count += lowest_m[near_row, near_column] < np.inf
            dx, dy = near_column - column, near_row - row
            if is_pit[near_row, near_column] and max(abs(dx), abs(dy)) > PIT_RADIUS:
                rise_m = lowest_m[near_row, near_column] - lowest_m[row, column]
                residual_m = rise_m - x_slope * dx - y_slope * dy
                pit_count += residual_m < depth_m - min_depth_m
                layer_count += abs(residual_m) < min(MIN_DEPTH_M, depth_m - min_depth_m)
    return layer_count < max(MIN_LAYER_CELLS, MIN_LAYER_FRACTION * occupied_count, pit_count / 2)


@kernel
def _fit_trimmed_plane(samples: Floats, tolerance_m: float) -> tuple[float, float, float]:
    """Return the intercept and slopes of a plane through most rows (x, y, z), or NaN.

    The worst row is set to infinity, which marks it absent, until the others fit.
    """
    while True:
        n = sx = sy = sz = sxx = sxy = syy = sxz = syz = 0.0
        for index in range(len(samples)):
            x, y, z = samples[index, 0], samples[index, 1], samples[index, 2]
            if z < np.inf:
                n, sx, sy, sz = n + 1, sx + x, sy + y, sz + z
                sxx, sxy, syy = sxx + x * x, sxy + x * y, syy + y * y
                sxz, syz = sxz + x * z, syz + y * z
        if n < MIN_BLOCKS:
            return np.nan, np.nan, np.nan
        sxx, sxy, syy = sxx - sx * sx / n, sxy - sx * sy / n, syy - sy * sy / n
        sxz, syz, determinant = sxz - sx * sz / n, syz - sy * sz / n, sxx * syy - sxy * sxy
        if determinant < 1:  # collinear
            return np.nan, np.nan, np.nan
        x_slope = (sxz * syy - syz * sxy) / determinant
        y_slope = (syz * sxx - sxz * sxy) / determinant
        intercept = (sz - x_slope * sx - y_slope * sy) / n
        worst_index, worst_m = -1, tolerance_m
        for index in range(len(samples)):
            x, y, z = samples[index, 0], samples[index, 1], samples[index, 2]
            error_m = abs(z - intercept - x_slope * x - y_slope * y)
            if worst_m < error_m < np.inf:
                worst_index, worst_m = index, error_m
        if worst_index < 0:
            return intercept, x_slope, y_slope
        samples[worst_index, 2] = np.inf
