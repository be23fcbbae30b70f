"""Field plots, measured without error."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from standwise.arrays import Floats, Integers
from standwise.errors import StandwiseError, counted
from standwise.simulation.forest import MG_HA_PER_KG_M2, Forest
from standwise.simulation.grids import cell_at, require_positive
from standwise.simulation.land_cover import map_cover
from standwise.simulation.surfaces import LAND_CELL_M, Cover

ATTEMPTS_PER_CIRCLE = 2000


@dataclass(frozen=True, eq=False)
class Plots:
    """Circular plots of one radius. `stems` holds each plot's indices into the forest's arrays."""

    ids: tuple[str, ...]
    x: Floats
    y: Floats
    radius_m: float
    biomass_mg_ha: Floats
    stems: tuple[Integers, ...]
    cluster: Integers | None


def survey(
    forest: Forest,
    count: int = 60,
    *,
    radius_m: float = 11.28,
    seed: int = 0,
    clusters: int | None = None,
    forest_only: bool = False,
) -> Plots:
    """Lay out plots that neither overlap nor cross the forest's edge; the default is 400 m² each.

    They fall at random, or are shared evenly among `clusters` tight groups. With `forest_only`,
    each lies wholly in forest that no cloud or cloud shadow hides.
    """
    require_positive(count=count, radius_m=radius_m)
    rng = np.random.default_rng([seed, 3])
    is_allowed = _build_forest_test(forest) if forest_only else None
    if clusters is None:
        cluster = None
        centres = _scatter(rng, np.zeros((count, 2)), forest.size_m, radius_m, is_allowed)
    elif 1 <= clusters <= count:
        cluster = np.arange(count) * clusters // count
        # Random placement jams near half cover; these squares stay under a third.
        side_m = 2 * radius_m * (1 + 1.5 * math.sqrt(math.ceil(count / clusters)))
        middles = _scatter(rng, np.zeros((clusters, 2)), forest.size_m, side_m / 2, is_allowed)
        corners = middles - side_m / 2
        centres = _scatter(rng, corners[cluster], side_m, radius_m, is_allowed)
    else:
        raise StandwiseError(f"clusters must be from 1 to the plot count, {count}, not {clusters}.")

    tree = KDTree(np.column_stack([forest.x, forest.y]))
    found = tree.query_ball_point(centres, radius_m, return_sorted=True)
    stems = tuple(np.array(indices, dtype=np.intp) for indices in found)
    mass_kg = np.array([forest.biomass_kg[indices].sum() for indices in stems])
    return Plots(
        ids=tuple(f"P{number:0{len(str(count))}}" for number in range(1, count + 1)),
        x=centres[:, 0],
        y=centres[:, 1],
        radius_m=radius_m,
        biomass_mg_ha=MG_HA_PER_KG_M2 * mass_kg / (math.pi * radius_m**2),
        stems=stems,
        cluster=cluster,
    )


def _build_forest_test(forest: Forest) -> Callable[[Floats, float], bool]:
    """Return a predicate of a circle's centre and radius: it lies wholly in visible forest."""
    is_forest = map_cover(forest, LAND_CELL_M) == Cover.FOREST
    if is_forest.all():
        return lambda centre, radius_m: True
    # The distances are between cell centres, so allow for a cell's diagonal.
    clearance_m = (ndimage.distance_transform_edt(is_forest) - math.sqrt(2)) * LAND_CELL_M
    return lambda centre, radius_m: bool(
        clearance_m[cell_at(centre[:1], centre[1:], forest.size_m, LAND_CELL_M)][0] >= radius_m
    )


def _scatter(
    rng: np.random.Generator,
    corners: Floats,
    side_m: float,
    radius_m: float,
    is_allowed: Callable[[Floats, float], bool] | None,
) -> Floats:
    """Centres of circles that do not overlap, each in the square with that south-west corner."""
    centres = np.empty_like(corners)
    for placed, corner in enumerate(corners):
        for _ in range(ATTEMPTS_PER_CIRCLE if side_m >= 2 * radius_m else 0):
            centres[placed] = corner + rng.uniform(radius_m, side_m - radius_m, 2)
            if is_allowed and not is_allowed(centres[placed], radius_m):
                continue
            if np.all(np.hypot(*(centres[:placed] - centres[placed]).T) >= 2 * radius_m):
                break
        else:
            raise StandwiseError(
                f"Found no room for {counted(len(corners), 'circle')} of radius {radius_m:.4g} m "
                f"in a {side_m:.4g} m square. Use fewer or smaller plots, or a larger forest."
            )
    return centres
