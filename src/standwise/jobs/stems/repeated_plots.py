"""Detect several plots, or several unlabelled censuses, under one plot name."""

import numpy as np

from standwise.arrays import Booleans, Floats, Integers
from standwise.commands.plots import StemOptions
from standwise.errors import counted
from standwise.io.tables import terms
from standwise.io.tables.columns import Column
from standwise.io.tables.stems import Stems, quote_argument
from standwise.jobs.stems.tree_identity import (
    MAX_RELATIVE_SPREAD,
    Rows,
    combine_codes,
    is_step_function,
    list_tag_columns,
    pair_rows,
)

_MIN_GROUP_SIZE = 4
# A few repeated tags in a long list are reused or mistyped, and belong to different trees.
_MIN_REPEATED_FRACTION = 0.2


def check_repeated_plots(
    stems: Stems, options: StemOptions, plot_indices: Integers, diameters: Floats, mask: Booleans
) -> None:
    """Add a question if the rows in `mask` of one plot seem to come from several."""
    listing = Rows(stems, plot_indices, diameters, mask & (plot_indices >= 0))
    if not listing.mask.any():
        return
    columns = listing.list_splitting_columns()
    if column := next((c for c in columns if _separates_plots(listing, c)), None):
        _ask_about_column(stems, column)
    elif options.duplicates != "keep":
        _check_repeated_tags(listing, columns)


def _separates_plots(listing: Rows, column: Column) -> bool:
    """Whether the column is a site, or the list is sorted by it before its plots."""
    if column.has_term(terms.SITE):
        return True
    if any(map(column.has_term, (terms.SUBPLOT, terms.DATE, terms.SPECIES, terms.OTHER_ATTRIBUTE))):
        return False
    rows = np.flatnonzero(listing.mask)
    plots = listing.plot_indices[rows]
    plot_run_count = np.count_nonzero(np.diff(plots)) + 1
    is_outer_key = plot_run_count > len(set(plots)) and (
        2 * (np.count_nonzero(np.diff(column.codes[rows])) + 1) <= plot_run_count
    )
    if not (is_outer_key or column.has_term(terms.BLOCK)):
        return False
    run_count, group_count = listing.count_runs(column)
    return (
        run_count == group_count <= len(rows) / _MIN_GROUP_SIZE
        and not is_step_function(column, listing.diameters)
        and not _is_tree_attribute(listing, column, rows)
    )


def _is_tree_attribute(listing: Rows, column: Column, rows: Integers) -> bool:
    """Whether the column follows the species, or alternates along one sequence of tags."""
    stems, plots = listing.stems, listing.plot_indices[rows]
    for name, role in stems.roles.items():
        species = stems.columns[name]
        if role.startswith("the species") and species.value_count > 1:
            pair_count = combine_codes(species.codes[rows], [column], rows).max() + 1
            if pair_count <= 1.1 * species.value_count:
                return True
    if not (tags := list_tag_columns(stems)):
        return False
    if combine_codes(plots, tags, rows).max() + 1 < 0.9 * len(rows):
        return False
    tag = tags[0]
    ranks = tag.numbers if tag.is_numeric else np.argsort(np.argsort(tag.texts))[tag.codes]
    groups = combine_codes(plots, [column], rows)[np.lexsort((ranks[rows], plots))]
    return bool(np.count_nonzero(np.diff(groups)) > 1.5 * groups.max())


def _ask_about_column(stems: Stems, column: Column) -> None:
    plot_names = [name for name, role in stems.roles.items() if role == "the plot"]
    name = quote_argument(column.name)
    stems.questions.append(
        f"The same plot names occur under several values of '{column.name}': "
        f"{column.describe_values()}. If these are different plots, add --plot-column "
        f"{quote_argument(','.join([column.name, *plot_names]))}. If they are censuses, add "
        f"--census-column {name} and --census. If they are parts of one plot, add "
        f"--ignore-columns {name}."
    )


def _check_repeated_tags(listing: Rows, splitting_columns: list[Column]) -> None:
    stems, plot_indices = listing.stems, listing.plot_indices
    tags = [tag for tag in list_tag_columns(stems) if tag.value_count < len(stems)]
    if not tags:
        return
    subplots = stems.list_unused_columns(terms.SUBPLOT)
    rows = np.flatnonzero(listing.mask & tags[0].is_filled & (listing.diameters > 0))
    keys = combine_codes(plot_indices[rows], tags + subplots, rows)
    first, second = pair_rows(rows, keys)
    row_counts = np.bincount(plot_indices[rows])
    pair_counts = np.bincount(plot_indices[first], minlength=len(row_counts))
    is_common = (pair_counts >= np.maximum(3, _MIN_REPEATED_FRACTION * row_counts))[
        plot_indices[first]
    ]
    first, second = first[is_common], second[is_common]
    # Adjacent rows with one tag are the stems of one tree, unless each is a little thicker.
    is_apart = second - first > 1
    has_grown = listing.diameters[second] >= listing.diameters[first]
    if listing.are_same_trees(first[is_apart], second[is_apart], rows):
        second = second[is_apart]
    elif is_apart.sum() >= _MIN_GROUP_SIZE and not subplots:
        species = [stems.columns[n] for n, role in stems.roles.items() if role == "the species"]
        for column in [*species, *splitting_columns]:
            if combine_codes(keys, [column], rows).max() + 1 == len(rows):
                if column not in species:
                    _ask_about_column(stems, column)
                return
        second = second[is_apart]
    elif not (
        has_grown.sum() >= max(5, 0.9 * len(first))
        and np.median(listing.diameters[second] / listing.diameters[first]) > 1
        and listing.are_same_trees(first, second, rows, MAX_RELATIVE_SPREAD / 2)
    ):
        return
    is_repeat = np.isin(np.arange(len(stems)), second)
    stems.questions.append(
        f"'{tags[0].name}' repeats within plots in {counted(len(second), 'row')}: "
        f"{stems.rows(is_repeat)[:200]}. If these are remeasurements or other plots, name the "
        "column that tells them apart with --census-column or --plot-column. If they are "
        "different stems, add --duplicates keep."
    )
