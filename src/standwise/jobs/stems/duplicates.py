"""Detect rows of a tree list that were entered or pasted more than once."""

import math

import numpy as np
import pandas as pd
lazy from scipy.special import bdtrc

from standwise.arrays import Booleans, Floats, Integers
from standwise.io.tables import terms
from standwise.io.tables.columns import Column
from standwise.io.tables.stems import Stems
from standwise.jobs.stems.tree_identity import (
    combine_codes,
    compute_collision_probability,
    is_size_measure,
    list_tag_columns,
    pair_rows,
)

# The greatest accepted probability that different trees of a whole list look like a repetition.
_FALSE_ALARM_PROBABILITY = 1e-4
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def find_duplicates(
    stems: Stems, plot_indices: Integers, diameters: Floats, action: str | None
) -> Booleans:
    """Return a mask of the repeated rows to leave out. Without `action`, they add a question."""
    is_duplicate = np.zeros(len(stems), bool)
    rows = np.flatnonzero((diameters > 0) & (plot_indices >= 0))
    if action == "keep" or len(rows) < 2:
        return is_duplicate
    columns = [
        column
        for name, column in stems.columns.items()
        if stems.roles.get(name) != "the plot" and not _is_row_counter(column)
    ]
    row_classes = combine_codes(plot_indices[rows], columns, rows)
    if row_classes.max() + 1 == len(rows):
        return is_duplicate
    is_repeat = pd.Series(row_classes).duplicated().to_numpy()
    plots = plot_indices[rows]
    is_duplicate[rows] = is_repeat & _has_identity(
        stems, columns, plots, rows, is_repeat, diameters
    )
    is_duplicate[rows] |= _find_repeated_blocks(row_classes, plots, diameters[rows])
    if not is_duplicate.any():
        is_duplicate[rows] = _find_repeated_plots(row_classes, plots)
    if action is None:
        _ask_about_duplicates(stems, is_duplicate)
    return is_duplicate


def find_repeated_trees(
    stems: Stems, plot_indices: Integers, diameters: Floats, mask: Booleans, action: str | None
) -> Booleans:
    """Return the rows of one census that repeat a tag and its diameter, if not every cell."""
    is_duplicate = np.zeros(len(stems), bool)
    tag_columns = list_tag_columns(stems)
    if action == "keep" or not tag_columns:
        return is_duplicate
    rows = np.flatnonzero(mask & tag_columns[0].is_filled & (diameters > 0) & (plot_indices >= 0))
    names = [name for name, role in stems.roles.items() if role.startswith("the species")]
    key_columns = tag_columns + stems.list_unused_columns(terms.SUBPLOT)
    keys = combine_codes(plot_indices[rows], key_columns + [stems.columns[n] for n in names], rows)
    first, second = pair_rows(rows, keys)
    # Rows with one tag and different diameters show how this list records forked trees.
    is_fork = diameters[first] != diameters[second]
    original, copy = pair_rows(rows, keys * len(rows) + pd.factorize(diameters[rows])[0])
    is_apart = copy - original > (np.bincount(keys)[keys[np.searchsorted(rows, copy)]] - 1)
    scattered_fork_count = (is_fork & (second - first > 1) & ~np.isin(second, copy)).sum()
    if scattered_fork_count < max(1, is_apart.sum()):
        is_duplicate[copy[is_apart | (not is_fork.any())]] = True
    if action is None:
        _ask_about_duplicates(stems, is_duplicate)
    return is_duplicate


def _ask_about_duplicates(stems: Stems, is_duplicate: Booleans) -> None:
    if is_duplicate.any():
        tags = list_tag_columns(stems)
        subject = f"trees, with the same '{tags[0].name}'" if tags else "trees"
        stems.questions.append(
            f"{stems.table.name} repeats earlier {subject} in "
            f"{stems.rows(is_duplicate)[:200]}. Add --duplicates drop to count each once, or "
            "--duplicates keep if they are different stems."
        )


def _is_row_counter(column: Column) -> bool:
    """Whether the column numbers the rows, as exports do, and so differs even between copies."""
    if column.value_count < len(column.codes) or column.has_term(terms.TAG):
        return False
    if column.has_term(terms.RECORD_ID):
        return True
    first_numbers = column.read_numbers(np.arange(min(50, len(column.codes))))
    return len(first_numbers) > 2 and bool((np.diff(first_numbers) == 1).all())


def _has_identity(
    stems: Stems,
    columns: list[Column],
    plots: Integers,
    rows: Integers,
    is_repeat: Booleans,
    diameters: Floats,
) -> Booleans:
    """Return which of `rows` identify a tree so well that an equal row must be the same stem."""
    tag_columns = list_tag_columns(stems)
    has_tag = np.zeros(len(rows), bool)
    for column in tag_columns:
        has_tag |= column.is_filled[rows] & (column.value_count > 2)
    is_distinct = has_tag & ~is_repeat
    key_columns = tag_columns + stems.list_unused_columns(terms.SUBPLOT)
    tags = combine_codes(plots[is_distinct], key_columns, rows[is_distinct])
    if has_tag.any() and tags.max(initial=-1) + 1 == is_distinct.sum():
        return has_tag
    # The stems of one tree may share a tag, and a few of them may also share a diameter.
    repeat_counts, row_counts = np.bincount(plots, is_repeat), np.bincount(plots)
    is_copied = np.zeros(len(rows), bool)
    for column in columns if repeat_counts.max() >= 3 else ():
        if column.name in stems.roles or column.value_count < 4:
            continue
        keys = combine_codes(plots, [column], rows)
        key_counts = np.bincount(plots, ~pd.Series(keys).duplicated().to_numpy())
        group_sizes = row_counts / np.maximum(key_counts, 1)
        # The stems of one tree are more alike than other stems, hence the factor.
        chance = np.minimum(2 * compute_collision_probability(diameters[rows]) * group_sizes, 1)
        probabilities = bdtrc(repeat_counts - 1, (row_counts - key_counts).astype(int), chance)
        is_significant = probabilities < _FALSE_ALARM_PROBABILITY / len(row_counts)
        # A tag has one row in each copy of each census. A species has many more.
        is_significant &= key_counts >= 0.3 * (row_counts - repeat_counts)
        if is_significant.any() and not is_size_measure(column, rows, diameters):
            # Once one plot is known to be copied, less evidence suffices for the others.
            is_copied |= ((probabilities < 0.01) | (repeat_counts >= row_counts / 2))[
                plots
            ] & column.is_filled[rows]
    return is_copied


def _find_repeated_blocks(
    row_classes: Integers, plot_indices: Integers, diameters: Floats
) -> Booleans:
    """Return the rows of any sequence that occurred before, if it is too long for chance."""
    collision_probability = min(compute_collision_probability(diameters), 0.9)
    pair_count = float((np.bincount(plot_indices) ** 2).sum()) / 2
    length = max(
        3, math.ceil(math.log(_FALSE_ALARM_PROBABILITY / pair_count, collision_probability))
    )
    if len(row_classes) < 2 * length:
        return np.zeros(len(row_classes), bool)
    hashes = np.zeros(len(row_classes) - length + 1, np.uint64)
    for offset in range(length):
        hashes = (hashes + row_classes[offset:][: len(hashes)].astype(np.uint64)) * _HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(29)
    # A sorted tally has long runs of equal rows, which prove nothing.
    change_counts = np.convolve(np.diff(row_classes) != 0, np.ones(length - 1, int), "valid")
    is_repeat_start = pd.Series(hashes).duplicated().to_numpy() & (change_counts > length / 2)
    return np.convolve(is_repeat_start, np.ones(length, int)) > 0


def _find_repeated_plots(row_classes: Integers, plot_indices: Integers) -> Booleans:
    """Return the copies in a list that was pasted two or three times, and then sorted."""
    counts = np.bincount(row_classes)
    class_plots = np.zeros(len(counts), np.intp)
    class_plots[row_classes] = plot_indices
    class_counts = np.bincount(class_plots)
    divisors = np.ones(len(counts), int)
    for divisor in (2, 3):
        is_multiple = counts % divisor == 0
        # By chance, a count is a multiple with a probability below 1 / divisor.
        by_plot = bdtrc(np.bincount(class_plots, is_multiple) - 1, class_counts, 1 / divisor)
        overall = bdtrc(is_multiple.sum() - 1, len(counts), 1 / divisor)
        is_copied = (by_plot < _FALSE_ALARM_PROBABILITY / len(class_counts))[class_plots]
        is_copied |= is_multiple.mean() > 0.9 and overall < 0.005
        divisors[is_multiple & is_copied] = divisor
    occurrences = pd.Series(row_classes).groupby(row_classes).cumcount().to_numpy()
    return np.asarray(occurrences >= (counts // divisors)[row_classes])
