"""Folds for cross-validation that never split a group."""

from collections.abc import Iterable

import numpy as np

from standwise.arrays import Array, Floats, Integers
from standwise.compiled import kernel

NO_PAIRS = np.empty((2, 0), int)


def pairs_sharing(key: Array) -> Integers:
    """(2, items): each item, with the first that has the same key."""
    _, firsts, codes = np.unique(key, return_index=True, return_inverse=True)
    return np.stack([np.arange(len(key)), firsts[codes]])


def joined_groups(keys: Iterable[Array], pairs: Integers) -> Integers:
    """Number the groups that form by joining items that share any key, and each given pair."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links, count = [pairs], 0
    for key in keys:
        count = len(key)
        links.append(pairs_sharing(key))
    starts, ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])


def grouped_folds(
    groups: Integers, folds: int, seed: int, classes: Integers | None = None
) -> Integers:
    """A fold from 0 for each item. Whole groups are dealt at random, to folds of similar size.

    Given the items' classes, each class is also spread over the folds.
    """
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    classes = np.zeros(len(codes), int) if classes is None else classes
    members = np.zeros((len(sizes), classes.max() + 1))
    np.add.at(members, (codes, classes), 1 / np.bincount(classes)[classes])
    order = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    return _deal(order, sizes, members, min(folds, len(sizes)))[codes]


@kernel
def _deal(order: Integers, sizes: Integers, members: Floats, folds: int) -> Integers:
    """Each group goes to the fold with the least of its classes, and among equals the smallest."""
    held, totals = np.zeros((folds, members.shape[1])), np.zeros(folds, np.int64)
    fold_of_group = np.empty(len(sizes), np.int64)
    for group in order:
        best = np.inf, 0, 0
        for fold in range(folds):
            alike = 0.0
            for code in range(members.shape[1]):
                alike += held[fold, code] * members[group, code]
            offer = np.rint(alike * 1e12), totals[fold], fold
            best = offer if offer < best else best
        fold = fold_of_group[group] = best[2]
        totals[fold] += sizes[group]
        for code in range(members.shape[1]):
            held[fold, code] += members[group, code]
    return fold_of_group


def leaves_one_class(folds: Integers, classes: Integers) -> bool:
    """Whether holding out some fold leaves fewer than two classes to learn from."""
    return any(len(set(classes[folds != fold])) < 2 for fold in set(folds))
