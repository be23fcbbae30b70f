"""Cloud and cloud shadow, which hide the land from the camera and leave it unchanged."""

from dataclasses import dataclass

import numpy as np

from standwise.arrays import Floats
from standwise.simulation.grids import cell_at, cells_across, smooth_noise
from standwise.simulation.surfaces import LAND_CELL_M

HIDDEN_OPACITY = 0.1  # land under a greater opacity is coded as cloud or cloud shadow


@dataclass(frozen=True, eq=False)
class Sky:
    """North-up rasters of `LAND_CELL_M`."""

    cloud_opacity: Floats  # 0 for a clear view, 1 for opaque cloud
    cloud_reflectance: Floats
    shadow_opacity: Floats  # the fraction of direct sunlight that is blocked

    def sample_rasters(self, x: Floats, y: Floats, size_m: float) -> tuple[Floats, Floats, Floats]:
        """Return the cloud's opacity and reflectance, and the shadow's opacity, at `x` and `y`."""
        cell = cell_at(x, y, size_m, LAND_CELL_M)
        return self.cloud_opacity[cell], self.cloud_reflectance[cell], self.shadow_opacity[cell]


def draw_sky(rng: np.random.Generator, size_m: float, cloud_fraction: float) -> Sky:
    """Draw cloud over `cloud_fraction` of the scene, with its shadow to the north-west."""
    cell_count = cells_across(size_m, LAND_CELL_M)
    offset = round(rng.uniform(0.1, 0.3) * cell_count)
    grain = rng.uniform(0.08, 0.16) * cell_count
    billows = smooth_noise(rng, cell_count + offset, grain / 5)
    thickness = smooth_noise(rng, cell_count + offset, grain) + 0.2 * billows
    in_scene = np.s_[:cell_count, :cell_count]
    edge = np.quantile(thickness[in_scene], 1 - cloud_fraction)
    opacity = np.clip(HIDDEN_OPACITY + (thickness - edge) / rng.uniform(0.15, 0.6), 0, 1)
    reflectance = rng.uniform(0.35, 0.75) * np.exp(0.08 * billows[in_scene])
    return Sky(opacity[in_scene], reflectance, rng.uniform(0.85, 1) * opacity[offset:, offset:])
