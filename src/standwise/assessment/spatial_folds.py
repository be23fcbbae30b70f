"""Folds that lie as far from their training labels as the map does (kNNDM; Linnenbrink 2024)."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial import KDTree
from scipy.stats import ks_2samp, wasserstein_distance

from standwise.arrays import Floats, Integers

CUTS, FEWEST_CLUSTERS = 100, 4
MAX_FOLD_SHARE = 0.5
MAX_LEAVES = 3000  # Ward's tree needs memory for every pair of them


def spatial_folds(
    places: Floats, groups: Integers, map_places: Floats, folds: int
) -> Integers | None:
    """A fold from 0 for each label, or None if the labels are not clustered and random folds serve.

    `places` and `map_places` are (n, 2) coordinates. Groups stay whole.
    """
    wanted = KDTree(places).query(map_places)[0]
    groups = np.unique(groups, return_inverse=True)[1]
    if (
        ks_2samp(
            _to_other_groups(places, groups), wanted, alternative="greater", method="asymp"
        ).pvalue
        >= 0.05
    ):
        return None
    leaves = _coarsened(groups, _centres(places, groups))
    centres = _centres(places, leaves)
    # Cuts start below the number of folds: otherwise a few clusters would have to be split.
    fewest = min(FEWEST_CLUSTERS, folds, len(centres))
    counts = np.geomspace(fewest, max(len(centres) - 2, fewest), CUTS).round().astype(int)
    tree, along = ward(centres), _first_axis(places)
    best, least = None, np.inf
    for count in np.unique(counts):
        clusters = fcluster(tree, count, "maxclust")[leaves] - 1
        split = _deal(clusters, along, min(folds, count))
        if np.bincount(split).max() <= MAX_FOLD_SHARE * len(split):
            distance = wasserstein_distance(_to_other_folds(places, split), wanted)
            if distance < least:
                best, least = split, distance
    return best


def _centres(places: Floats, groups: Integers) -> Floats:
    sums = np.column_stack([np.bincount(groups, axis) for axis in places.T])
    return np.asarray(sums / np.bincount(groups)[:, None])


def _coarsened(groups: Integers, centres: Floats) -> Integers:
    """The groups, or if they are very many, ever larger squares of them."""
    leaves, side = np.arange(len(centres)), np.ptp(centres, axis=0).max() / 1e4 or 1.0
    while leaves.max() >= MAX_LEAVES:
        leaves, side = np.unique(centres // side, axis=0, return_inverse=True)[1], side * 1.5
    return leaves[groups]


def _first_axis(places: Floats) -> Floats:
    centred = places - places.mean(axis=0)
    return np.asarray(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1])


def _deal(clusters: Integers, along: Floats, folds: int) -> Integers:
    """Large clusters get a fold each. The rest are dealt in turn, so that neighbours differ."""
    sizes = np.bincount(clusters)
    order = np.argsort(np.bincount(clusters, along) / sizes, kind="stable")
    is_large = sizes[order] >= len(clusters) / folds
    large, small = order[is_large], order[~is_large]
    fold_of = np.empty(len(sizes), int)
    fold_of[large] = np.arange(len(large))
    fold_of[small] = len(large) + np.arange(len(small)) % max(folds - len(large), 1)
    return fold_of[clusters]


def _to_other_folds(places: Floats, folds: Integers) -> Floats:
    distances = np.empty(len(places))
    for fold in np.unique(folds):
        distances[folds == fold] = KDTree(places[folds != fold]).query(places[folds == fold])[0]
    return distances


def _to_other_groups(places: Floats, groups: Integers) -> Floats:
    """Two different groups differ in some bit of their numbers, so a few searches cover all
    pairs.
    """
    bits = range(int(groups.max()).bit_length())
    return np.asarray(np.min([_to_other_folds(places, groups >> bit & 1) for bit in bits], axis=0))
