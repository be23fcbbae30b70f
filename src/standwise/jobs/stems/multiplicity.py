"""Determine how many stems each row of a tree list stands for."""

import math
import re

import numpy as np
import pandas as pd

from standwise.arrays import Booleans, Floats, Integers
from standwise.commands.plots import StemOptions
from standwise.errors import listed
from standwise.io.tables import terms
from standwise.io.tables.columns import Column, normalise_words
from standwise.io.tables.stems import COUNT_NAMES, Stems, quote_argument
from standwise.jobs.stems.tree_identity import (
    combine_codes,
    compute_collision_probability,
    is_size_measure,
)

_ORDINAL = re.compile(
    r"\b([1-9]|1\d|[b-h]|nd|rd|th|second|third|ii|iii|iv|other|extra|additional|new"
    r"|stem|fork|fuste|tige)\b"
)
_STEM_NUMBER = re.compile(
    r"(stem|fork|trunk|fuste|tige|tallo|stamm) \d+|(second|third|other|extra|additional) stems?"
    r"|unnamed column \d+"
)
_MAX_TALLY_VALUE_COUNT, _MAX_MEDIAN_TALLY = 500, 15


def read_counts(
    stems: Stems,
    options: StemOptions,
    diameters: Floats,
    uses_plot_mean: bool,
    plot_indices: Integers,
    mask: Booleans,
) -> Floats:
    """Return each row's number of stems. A column that may be a tally adds a question."""
    is_plot_sheet = uses_plot_mean and len(set(plot_indices[mask])) == mask.sum()
    # In a list of trees, 'n' is as likely to be the tree's number.
    usual_names = (*COUNT_NAMES, "n", "n_trees", "number") if is_plot_sheet else COUNT_NAMES
    name = stems.find(options.count_column, *usual_names)
    if name and not options.count_column and _counts_rows(stems, stems.columns[name], plot_indices):
        stems.roles[name] = "the number of rows that a tree or plot has"
        return np.ones(len(stems))
    if name is not None:
        stems.roles[name] = "the number of stems that a row stands for"
        counts = stems.numbers(name, 1, 0, math.inf, mask)
        stems.fault(f"no {name}", mask & np.isnan(counts) & ~stems.faulty())
        return counts
    if is_plot_sheet:
        stems.questions.append(
            f"{stems.table.name} has one row per plot, so {options.equation} needs each plot's "
            "number of stems: name its column with --count-column."
        )
    rows = np.flatnonzero(mask & (diameters > 0) & (plot_indices >= 0))
    has_classes = not is_plot_sheet and _has_class_rows(stems, plot_indices, diameters, rows)
    for column in () if is_plot_sheet else stems.list_unused_columns():
        is_candidate = _has_count_name(column) or (
            has_classes
            and column.is_numeric
            and np.nanmedian(column.numbers) <= _MAX_MEDIAN_TALLY
            and not is_size_measure(column, rows, diameters)
        )
        if is_candidate and _is_tally(stems, column, plot_indices):
            name = quote_argument(column.name)
            stems.questions.append(
                f"Is '{column.name}' the number of stems that each row stands for? It has "
                f"{column.describe_values()}. Add --count-column {name} or --ignore-columns {name}."
            )
    return np.ones(len(stems))


def _counts_rows(stems: Stems, column: Column, plot_indices: Integers) -> bool:
    """Whether the column repeats the number of rows of each tagged tree, or of each plot."""
    is_multiple = column.numbers > 1
    if is_multiple.sum() < 2:
        return False
    starts = np.flatnonzero(np.diff(column.codes, prepend=-1))
    run_lengths = np.diff(starts, append=len(stems))[is_multiple[starts]]
    if (
        len(run_lengths) >= 5
        and (run_lengths % column.numbers[starts][is_multiple[starts]] == 0).all()
    ):
        return True
    rows = np.arange(len(stems))
    for columns in ([], *([tag] for tag in stems.list_unused_columns(terms.TAG))):
        groups = combine_codes(plot_indices, columns, rows)
        if (np.bincount(groups)[groups] == column.numbers)[is_multiple].mean() > 0.9:
            return True
    return False


def _has_class_rows(
    stems: Stems, plot_indices: Integers, diameters: Floats, rows: Integers
) -> bool:
    """Whether no two rows share a plot, species and diameter, where many trees would."""
    if len(rows) < 8:
        return False
    species = [stems.columns[name] for name, role in stems.roles.items() if role == "the species"]
    groups = combine_codes(
        plot_indices[rows], species + stems.list_unused_columns(terms.SPECIES), rows
    )
    sizes = np.bincount(groups)
    expected_count = (sizes * (sizes - 1) / 2).sum() * compute_collision_probability(
        diameters[rows]
    )
    has_equal_rows = pd.DataFrame({"group": groups, "size": diameters[rows]}).duplicated().any()
    return bool(expected_count > 6 and not has_equal_rows)


def _has_count_name(column: Column) -> bool:
    remainder = re.sub(r"\b(of|de|no|num|tree|stem|\d+)\b", "", terms.COUNT.sub("", column.words))
    return column.has_term(terms.COUNT) and not remainder.strip() and not column.has_term(terms.TAG)


def _is_tally(stems: Stems, column: Column, plot_indices: Integers) -> bool:
    """Whether the values are counts, which repeat within a plot as the numbers of trees do not."""
    other_terms = terms.CENSUS, terms.PLOT, terms.SUBPLOT, terms.AREA, terms.DATE, terms.HEIGHT
    if column.value_count > _MAX_TALLY_VALUE_COUNT or any(map(column.has_term, other_terms)):
        return False
    values = column.numbers[column.is_filled]
    if not len(values) or (values % 1 != 0).any() or values.max() <= 1:
        return False
    mask = column.is_filled & (plot_indices >= 0)
    distinct_count = column.count_values_by_group(plot_indices, mask).sum()
    # Numbers that restart with each census or subplot still rise by one from row to row.
    is_sequence = (np.diff(values) == 1).mean() > 0.6 if len(values) > 1 else False
    return bool(
        distinct_count < mask.sum()
        and not is_sequence
        and not _counts_rows(stems, column, plot_indices)
    )


def check_further_diameters(stems: Stems, dbh_column: Column, is_chosen: bool) -> None:
    """Ask about unused columns that may hold further stems or another census."""
    diameters = dbh_column.numbers
    for column in stems.list_unused_columns():
        words = list(map(normalise_words, column.texts)) if 1 < column.value_count <= 3 else []
        if any(terms.GIRTH.fullmatch(word) for word in words) and any(
            terms.DIAMETER.fullmatch(word) for word in words
        ):
            stems.questions.append(
                f"'{column.name}' marks some rows as girths and others as diameters. Divide the "
                f"girths by π in the sheet, and add --ignore-columns {quote_argument(column.name)}."
            )
    further_stems, remeasurements = [], []
    for column in stems.list_unused_columns():
        is_named = column.has_term(terms.DIAMETER) or column.has_term(terms.GIRTH)
        is_sibling = _strip_digits(column) == _strip_digits(dbh_column)
        is_numbered = is_sibling or (is_named and column.has_term(_ORDINAL))
        if not (is_numbered or _STEM_NUMBER.fullmatch(column.words)):
            continue
        is_paired = (column.numbers > 0) & (diameters > 0)
        if column.has_term(terms.OTHER_DIMENSION) or not is_paired.any():
            continue
        log_ratios = pd.Series(np.log(column.numbers[is_paired] / diameters[is_paired]))
        is_dense = is_paired.sum() >= 0.6 * (diameters > 0).sum()
        is_correlated = (log_ratios - log_ratios.median()).abs().median() < 0.08
        if (is_dense and is_correlated and log_ratios.median() > -0.25) or re.search(
            r"\d{4}", column.words
        ):
            remeasurements += [column.name] * (
                (is_sibling or "new" in column.words) and not is_chosen
            )
        elif -2 < log_ratios.median() < 0.7 and (is_numbered or not is_dense):
            further_stems.append(column.name)
    names = [name for name in stems.columns if name in further_stems + remeasurements]
    argument = quote_argument(",".join(names))
    if further_stems:
        stems.questions.append(
            f"Beside '{dbh_column.name}', there are diameters in {listed(names)}. If they are "
            f"further stems of a tree, add --extra-stems {argument}. If they are repeated "
            f"measurements, add --ignore-columns {argument}."
        )
    elif remeasurements:
        stems.questions.append(
            f"'{dbh_column.name}' and {listed(map(repr, names))} look like measurements of the "
            f"same stems. Choose one, as in --dbh-column {quote_argument(dbh_column.name)}. If "
            f"they are further stems, add --extra-stems {argument}."
        )


def _strip_digits(column: Column) -> str:
    return re.sub(r"[\d ]|\b[a-h]$", "", column.words) or column.words
