"""Default groups: labels that were sampled together, on one separate tile or in one field plot."""

from collections.abc import Iterator, Mapping

import numpy as np
import shapely

from standwise.arrays import Array, Integers
from standwise.assessment.folds import NO_PAIRS, joined_groups
from standwise.assessment.tallies import MIN_GROUPS
from standwise.io.names import name_keys
from standwise.io.scenes.scene import Scene
from standwise.io.tables.table import Table
from standwise.jobs.training.label_vocabulary import is_sampling_unit

MAX_GROUP_FRACTION = 0.5
MIN_SITE_GROUPS = 3  # a study trains and tests within a site
# Of the labels that share a unit, the fraction whose nearest neighbour must be in the same unit.
MIN_COMPACT_FRACTION = 0.75


def read_unit_columns(table: Table, target: str) -> dict[str, Array]:
    """Return the values of each column, other than `target`, that is named like a sampling unit."""
    return {
        column: np.array(table.text(column), object)
        for column in table.frame.columns
        if column != target and is_sampling_unit(column)
    }


def list_sampling_units(
    shapes: Array, unit_columns: Mapping[str, Array], scene: Scene
) -> Iterator[tuple[str, Integers]]:
    """Yield a description and each label's unit index, for every kind of sampling unit."""
    yield "lie on the same separate image tile", _find_tile_indices(shapes, scene)
    coordinates = shapely.get_coordinates(shapely.centroid(shapes))
    for column, values in unit_columns.items():
        unit_indices = np.unique(name_keys(values), return_inverse=True)[1]
        is_blank = values == ""
        unit_indices[is_blank] = len(values) + np.arange(is_blank.sum())
        if _is_compact(unit_indices, coordinates):
            yield f"have the same {column}", unit_indices


def _find_tile_indices(shapes: Array, scene: Scene) -> Integers:
    """Return each label's connected component of the footprint. Adjoining files are one."""
    components = shapely.get_parts(shapely.buffer(scene.footprint, 1, join_style="mitre"))
    centroids = shapely.centroid(scene.grid.to_pixels(shapes))
    return np.asarray(shapely.STRtree(components).nearest(centroids))


def _is_compact(unit_indices: Integers, coordinates: Array) -> bool:
    """Return whether the units are locations, unlike a column such as plot_type or subplot."""
    from scipy.spatial import KDTree

    is_shared = np.bincount(unit_indices)[unit_indices] > 1
    if not is_shared.any():
        return False
    neighbours = KDTree(coordinates).query(coordinates[is_shared], k=2)[1]
    is_same_unit = unit_indices[neighbours[:, 0]] == unit_indices[neighbours[:, 1]]
    return bool(is_same_unit.mean() >= MIN_COMPACT_FRACTION)


def merge_groups(
    groups: Integers, unit_indices: Array, sites: Array, classes: Array | None
) -> Integers | None:
    """Return `groups` joined by `unit_indices`, or None if that is a no-op or prevents validation.

    `MIN_GROUPS` groups must remain, none with most of the labels, and `MIN_SITE_GROUPS` at each
    site. Of `classes`, at least two, with most of the labels, must occur in more than one group.
    """
    merged = joined_groups([groups, unit_indices], NO_PAIRS)
    sizes = np.bincount(merged)
    if not MIN_GROUPS <= len(sizes) < len(set(groups)):
        return None
    if sizes.max() > MAX_GROUP_FRACTION * len(merged):
        return None
    for site in set(sites):
        before, after = (len(set(indices[sites == site])) for indices in (groups, merged))
        if after < min(before, MIN_SITE_GROUPS):
            return None
    if classes is not None:
        testable = [name for name in set(classes) if np.ptp(merged[classes == name])]
        if len(testable) < 2 or np.isin(classes, testable).mean() <= 0.5:
            return None
    return merged
