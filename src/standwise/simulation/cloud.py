"""An airborne laser scan of the forest."""

from dataclasses import dataclass

import numpy as np

from standwise.arrays import Floats, Integers
from standwise.simulation.canopy import canopy_surface
from standwise.simulation.forest import Forest
from standwise.simulation.grids import cell_at, require_positive
from standwise.simulation.surfaces import Cover

GROUND, VEGETATION, BUILDING = 2, 5, 6  # LAS classes
CANOPY_PIXEL_M = 0.5
RANGE_NOISE_M = 0.03
DEAD_ZONE_M = 1.5  # the least distance between two returns of a pulse


@dataclass(frozen=True, eq=False)
class PointCloud:
    """One value per return, pulse after pulse. `z` is elevation, not height above ground."""

    x: Floats
    y: Floats
    z: Floats
    return_number: Integers
    number_of_returns: Integers
    classification: Integers


def scan(forest: Forest, density_per_m2: float = 4.0, *, seed: int = 0) -> PointCloud:
    """Fire vertical pulses at random places, `density_per_m2` of them to the square metre.

    A pulse returns from up to three places: the canopy's top, its interior and the ground.
    A roof gives one return.
    """
    require_positive(density_per_m2=density_per_m2)
    rng = np.random.default_rng([seed, 2])
    pulses = round(density_per_m2 * forest.size_m**2)
    x, y = rng.uniform(0, forest.size_m, (2, pulses))
    canopy_m, top_tree = canopy_surface(forest, CANOPY_PIXEL_M)
    cell = cell_at(x, y, forest.size_m, CANOPY_PIXEL_M)
    hits_roof = np.zeros(pulses, np.bool_)
    if land_cover := forest.land_cover:
        cover = land_cover.get_cover(land_cover.get_surface_index(x, y, forest.size_m))
        hits_roof = (cover == Cover.ROOF) & (top_tree[cell] < 0)
    top_m = canopy_m[cell] - np.where(hits_roof, 0, rng.exponential(0.25, pulses))
    interior_m = top_m * rng.beta(3, 1.5, pulses) - DEAD_ZONE_M

    hits_top = (top_m > DEAD_ZONE_M) & (rng.random(pulses) < 0.95)
    hits_interior = hits_top & (interior_m > DEAD_ZONE_M) & (rng.random(pulses) < 0.45)
    # Less light reaches the ground under a tall canopy.
    hits_ground = ~hits_top | (rng.random(pulses) < 0.6 * np.exp(-top_m / 25))
    hits = np.column_stack([hits_top, hits_interior, hits_ground])
    hits[hits_roof] = True, False, False

    pulse, layer = np.nonzero(hits)
    height_m = np.column_stack([top_m, interior_m, np.zeros(pulses)])[hits]
    classification = np.array([VEGETATION, VEGETATION, GROUND], dtype=np.uint8)[layer]
    classification[hits_roof[pulse]] = BUILDING
    return PointCloud(
        x=x[pulse],
        y=y[pulse],
        z=forest.ground(x, y)[pulse] + height_m + rng.normal(0, RANGE_NOISE_M, pulse.size),
        return_number=hits.cumsum(axis=1, dtype=np.uint8)[hits],
        number_of_returns=hits.sum(axis=1, dtype=np.uint8)[pulse],
        classification=classification,
    )
