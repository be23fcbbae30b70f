"""The top of the canopy, which the camera and the lidar both see."""

import math

import numpy as np

from standwise.arrays import Floats, Integers
from standwise.compiled import kernel
from standwise.simulation.forest import Forest
from standwise.simulation.grids import cells_across, compute_pixel_centres


def canopy_surface(forest: Forest, pixel_m: float) -> tuple[Floats, Integers]:
    """Height above ground at each pixel's centre, and the stem seen there (-1 for none)."""
    shape = (cells_across(forest.size_m, pixel_m),) * 2
    height = np.zeros(shape, dtype=np.float32)
    top_tree = np.full(shape, -1, dtype=np.int32)
    if land_cover := forest.land_cover:
        x, y = compute_pixel_centres(forest.size_m, pixel_m)
        height[:] = land_cover.get_height(land_cover.get_surface_index(x, y, forest.size_m))
    conifer = np.array([species.conifer for species in forest.species])[forest.species_index]
    crowns = np.column_stack(
        [
            (forest.size_m - forest.y) / pixel_m - 0.5,
            forest.x / pixel_m - 0.5,
            forest.crown_radius_m / pixel_m,
            forest.height_m,
            np.where(conifer, 0.42, 0.33) * forest.height_m,
            np.where(conifer, 1.2, 2.6),  # a cone or a dome
            forest.stem_ids,
        ]
    )
    _draw_crowns(crowns, height, top_tree)
    return height, top_tree


@kernel
def _draw_crowns(crowns: Floats, height: Floats, top_tree: Integers) -> None:
    for stem in range(len(crowns)):
        row, col, radius, top_m, depth_m, bluntness, phase = crowns[stem]
        reach = 1.15 * radius  # the longest lobe
        for i in range(max(int(row - reach), 0), min(int(row + reach) + 1, height.shape[0])):
            for j in range(max(int(col - reach), 0), min(int(col + reach) + 1, height.shape[1])):
                distance = math.sqrt((i - row) ** 2 + (j - col) ** 2)
                if distance > reach or height[i, j] >= top_m:
                    continue
                # The stem's id sets the phases, so each crown has its own lobed outline.
                angle = math.atan2(i - row, j - col)
                lobes = 0.08 * math.sin(3 * angle + phase)
                lobes += 0.07 * math.sin(5 * angle + 2.4 * phase)
                outward = distance / (radius * (1 + lobes))
                surface_m = top_m - depth_m * outward**bluntness
                if outward <= 1 and surface_m > height[i, j]:
                    height[i, j] = surface_m
                    top_tree[i, j] = stem
