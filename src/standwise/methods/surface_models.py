"""Detection of a surface model, which holds elevations, in place of heights above the ground."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from standwise.arrays import Floats
from standwise.limits import TALLEST_TREE_M

MAX_GROUND_HEIGHT_M = 3  # in a canopy model
MAX_FINE_PIXEL_M = 3  # coarser pixels mix crowns and gaps
# Second differences between pixels: open ground has less than the first, and the edge of a crown
# more than the second. A smoothed or resampled canopy model has few such edges.
MAX_GROUND_CURVATURE_M, MIN_EDGE_CURVATURE_M, MIN_EDGE_FRACTION = 0.2, 2, 0.2
MAX_REPEAT_FRACTION = 0.4  # nearest-neighbour resampling repeats at least half of the values
MAX_GROUND_RELIEF_M, MIN_TREE_RELIEF_M, MAX_CROWN_WIDTH_M = 0.5, 3, 21
MIN_OPEN_FRACTION, MIN_OPEN_TO_LOW_RATIO = 0.04, 4
# The lowest pixel of a canopy falls as its area grows, because larger areas have deeper gaps.
MAX_FLOOR_M, HECTARE_FLOOR_M, FLOOR_DROP_PER_DOUBLING_M, MIN_FLOOR_M = 60, 30, 7.5, 15
# Pixels within this height of the minimum show whether lower ones were masked, if they are so many.
FLOOR_LAYER_M, MIN_FLOOR_PIXELS = 1, 20
# A young plantation is as smooth as open ground up to the first height. A gap is under the second.
MAX_SMOOTH_CANOPY_M, MAX_GAP_HEIGHT_M = 10, 0.5
MAX_INTERMEDIATE_FRACTION = 0.01


def describe_surface_evidence(
    blocks: Sequence[Floats], pixel_m: float, uses_floor: bool = True
) -> str:
    """Return why the 2-D `blocks` of a raster are not heights above the ground, or else "".

    The evidence is open ground well above 0 or, with `uses_floor`, a minimum too high for a canopy.
    """
    values = np.concatenate([block[np.isfinite(block)] for block in blocks])
    nonzero = values[values != 0]  # 0 may be undeclared nodata
    if not len(nonzero):
        return ""
    elevations, tree_count, edge_count, repeat_count = [], 0, 0, 0
    intermediate_count = 0  # of open pixels between a gap's height and MAX_GROUND_HEIGHT_M
    for block in blocks if pixel_m <= MAX_FINE_PIXEL_M else ():
        curvature, relief = _measure_shape(np.where(block == 0, np.nan, block), pixel_m)
        is_open = (curvature < MAX_GROUND_CURVATURE_M) & (relief < MAX_GROUND_RELIEF_M)
        elevations.append(block[is_open & (block > MAX_GROUND_HEIGHT_M)])
        is_intermediate = (block > MAX_GAP_HEIGHT_M) & (block <= MAX_GROUND_HEIGHT_M)
        intermediate_count += int((is_open & is_intermediate).sum())
        is_tree = relief > MIN_TREE_RELIEF_M
        is_edge = curvature > MIN_EDGE_CURVATURE_M
        tree_count += int(is_tree.sum())
        edge_count += int((is_tree & is_edge).sum())
        repeat_count += int((is_tree[:, 1:] & (np.diff(block) == 0)).sum())
    resolves_crowns = (
        edge_count > MIN_EDGE_FRACTION * tree_count
        and repeat_count < MAX_REPEAT_FRACTION * tree_count
    )

    max_floor_m: float = MAX_FLOOR_M
    if resolves_crowns and not _has_masked_floor(blocks, float(values.min())):
        doublings = math.log2(len(values) * pixel_m**2 / 1e4)
        floor_m = HECTARE_FLOOR_M - FLOOR_DROP_PER_DOUBLING_M * doublings
        max_floor_m = min(max(floor_m, MIN_FLOOR_M), MAX_FLOOR_M)
    if uses_floor and (values.min() > max_floor_m or nonzero.min() > TALLEST_TREE_M):
        return f"its lowest value is {nonzero.min():.4g}"
    if resolves_crowns:
        ground = np.concatenate(elevations)
        low_count = (nonzero <= MAX_GROUND_HEIGHT_M).sum()
        if len(ground) > max(MIN_OPEN_FRACTION * len(values), MIN_OPEN_TO_LOW_RATIO * low_count):
            # Terrain that descends to 0 has open ground at the heights in between.
            is_plantation = (
                np.median(ground) <= MAX_SMOOTH_CANOPY_M
                and intermediate_count <= MAX_INTERMEDIATE_FRACTION * len(ground)
                and any(map(_has_enclosed_gap, blocks))
            )
            if not is_plantation:
                return f"its open ground lies at about {np.median(ground):.4g}"
    return ""


def exceeds_tree_relief(blocks: Sequence[Floats], pixel_m: float) -> bool:
    """Return whether a tenth of the pixels rise further over the local floor than any tree."""
    if pixel_m > MAX_FINE_PIXEL_M:
        return False
    reliefs = np.concatenate(
        [
            _measure_shape(np.where(block == 0, np.nan, block), pixel_m)[1].ravel()
            for block in blocks
        ]
    )
    return bool((reliefs > TALLEST_TREE_M).sum() > 0.1 * np.isfinite(reliefs).sum())


def _has_masked_floor(blocks: Sequence[Floats], minimum: float) -> bool:
    """Return whether most of the lowest pixels adjoin nodata, as they do after a threshold."""
    adjoins_nodata = np.concatenate(
        [
            ndimage.maximum_filter(np.isnan(block), 3)[block < minimum + FLOOR_LAYER_M]
            for block in blocks
        ]
    )
    return len(adjoins_nodata) >= MIN_FLOOR_PIXELS and bool(adjoins_nodata.mean() > 0.5)


def _has_enclosed_gap(block: Floats) -> bool:
    """Return whether higher pixels surround some at about 0, unlike the sea or a collar."""
    is_higher = block > MAX_GAP_HEIGHT_M
    return bool((ndimage.binary_fill_holes(is_higher) & (np.abs(block) <= MAX_GAP_HEIGHT_M)).any())


def _measure_shape(block: Floats, pixel_m: float) -> tuple[Floats, Floats]:
    """Return each pixel's greater second difference, and its height over the local floor."""
    padded = np.pad(block, 1, constant_values=np.nan)
    across = padded[1:-1, :-2] - 2 * block + padded[1:-1, 2:]
    down = padded[:-2, 1:-1] - 2 * block + padded[2:, 1:-1]
    side = round(MAX_CROWN_WIDTH_M / pixel_m) | 1
    floor = ndimage.grey_opening(np.nan_to_num(block, nan=np.inf), side, mode="nearest")
    return np.maximum(np.abs(across), np.abs(down)), block - floor
