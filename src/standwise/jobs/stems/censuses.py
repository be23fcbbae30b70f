"""Detect several censuses of a plot, and select one."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from standwise.arrays import Booleans, Floats, Integers
from standwise.commands.plots import StemOptions
from standwise.errors import listed
from standwise.io.names import name_key
from standwise.io.tables import terms
from standwise.io.tables.columns import Column
from standwise.io.tables.stems import Stems, quote_argument
from standwise.io.tables.years import parse_years
from standwise.jobs.stems.tree_identity import (
    MAX_RELATIVE_SPREAD,
    Rows,
    combine_codes,
    is_size_measure,
    list_tag_columns,
    pair_rows,
)

# One census of a large plot can take months.
_MIN_INTERVAL_YEARS = 0.5
# A smaller part of a plot's rows is a few late additions, and not a census.
_MIN_CENSUS_FRACTION = 0.2
_MAX_AUDITED_ROW_COUNT = 20_000
_MIN_UNTAGGED_PAIR_COUNT = 20


def select_census(
    stems: Stems, options: StemOptions, plot_indices: Integers, diameters: Floats, mask: Booleans
) -> Booleans:
    """Return a mask of the rows in the requested census, among the rows in `mask`.

    If plots hold several censuses and none is requested, add a question and return the last.
    """
    is_selected = np.ones(len(stems), bool)
    mask = mask & (plot_indices >= 0)
    listing = Rows(stems, plot_indices, diameters, mask)
    if options.census_column:
        column: Column | None = stems.columns[stems.table.column(options.census_column)]
    else:
        column = _find_census_column(listing) or _find_named_column(stems, options)
    if column is None:
        if options.census is not None:
            stems.questions.append(
                f"--census needs a column of censuses. Name one with --census-column: "
                f"{listed(stems.columns, 30)}."
            )
        return is_selected
    stems.roles[column.name] = "the census"
    # Dates close together are one census, unless the same trees were measured on both.
    is_selected = _select_rows(stems, column, options, plot_indices, mask, _MIN_INTERVAL_YEARS)
    if _has_remeasured_trees(replace(listing, mask=mask & is_selected), column):
        is_selected = _select_rows(stems, column, options, plot_indices, mask, 0)
    labels = column.texts[np.unique(column.codes[mask & is_selected])]
    stems.roles[column.name] = f"the census (used: {listed(labels, 4)})"
    if options.census is None and not is_selected[mask].all():
        has_order = parse_years(column, plot_indices) is not None or _have_one_counter(column)
        choices = "--census last, --census first or " * has_order + "--census VALUE"
        stems.questions.append(
            f"'{column.name}' divides plots into several censuses: {column.describe_values()}. "
            f"Choose one with {choices}. If it is not a census, add "
            f"--ignore-columns {quote_argument(column.name)}."
        )
    return is_selected


def _find_named_column(stems: Stems, options: StemOptions) -> Column | None:
    """Return the column that --census refers to, in a list with one census of each plot."""
    columns = stems.list_unused_columns(terms.CENSUS) + stems.list_unused_columns(terms.DATE)
    return columns[0] if columns and options.census is not None else None


def _select_rows(
    stems: Stems,
    column: Column,
    options: StemOptions,
    plot_indices: Integers,
    mask: Booleans,
    min_interval: float,
) -> Booleans:
    census = name_key(str(options.census or "last"))
    years = parse_years(column, plot_indices)
    if census not in ("first", "last"):
        is_match = np.array([name_key(text) == census for text in column.texts])[column.codes]
        if not is_match.any() and years is not None and census.isdecimal():
            visits = _number_visits(years, plot_indices, min_interval)
            is_match = np.isin(visits, visits[(np.floor(years) == int(census)) & (visits >= 0)])
        if not is_match.any():
            stems.questions.append(
                f"--census {options.census} is not in '{column.name}', which has "
                f"{column.describe_values()}."
            )
    else:
        times = years if years is not None else _rank_labels(stems, column, options)
        visits = _number_visits(times, plot_indices, min_interval * (years is not None))
        by_plot = pd.Series(np.where(mask & (visits >= 0), visits, np.nan)).groupby(plot_indices)
        targets = by_plot.transform("min" if census == "first" else "max").to_numpy()
        is_match = (visits == targets) | np.isnan(targets)
        is_undated = (visits < 0) & mask
        visit_counts = by_plot.transform("nunique").to_numpy()
        is_match |= is_undated & (visit_counts <= 1)
    is_unassigned = mask & ~column.is_filled & ~is_match
    if options.census is not None:
        stems.fault(f"no {column.name}", is_unassigned)
    return np.asarray(is_match | is_unassigned | (plot_indices < 0))


def _rank_labels(stems: Stems, column: Column, options: StemOptions) -> Floats:
    """Return each row's order in time, from the numbers in labels such as 'census 2'."""
    numbers = [tuple(map(int, re.findall(r"\d+", text))) for text in column.texts]
    if options.census is not None and not _have_one_counter(column):
        stems.questions.append(
            f"The order of the censuses in '{column.name}' is unknown. Give --census one of "
            f"{column.describe_values()}."
        )
    keys = [number or (-1, code) for code, number in enumerate(numbers)]
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return np.where(column.is_filled, np.array([ranks[key] for key in keys])[column.codes], np.nan)


def _number_visits(times: Floats, plot_indices: Integers, min_interval: float) -> Integers:
    """Return a number for each visit to a plot, rising with time, or -1 where time is NaN."""
    order = np.lexsort((times, plot_indices))
    is_new = (np.diff(times[order]) > min_interval) | (np.diff(plot_indices[order]) != 0)
    visits = np.empty(len(times), np.intp)
    visits[order] = np.cumsum(np.append(False, is_new))
    return np.where(np.isnan(times), -1, visits)


def _have_one_counter(column: Column) -> bool:
    """Whether the labels differ in just one number, which rises with time as 31122010 does not."""
    labels = [text for text in column.texts if text]
    if len(labels) < 2:
        return True
    if len({re.sub(r"\d+", "9", label) for label in labels}) > 1:
        return False
    fields = zip(*(re.findall(r"\d+", label) for label in labels), strict=True)
    counters = [set(numbers) for numbers in fields if len(set(numbers)) > 1]
    return len(counters) == 1 and all(
        len(number) < 4 or len(number) > 9 or number.startswith(("19", "20"))
        for number in counters[0]
    )


def _find_census_column(listing: Rows) -> Column | None:
    columns = listing.list_splitting_columns()
    named = [c for c in columns if c.has_term(terms.CENSUS) or c.has_term(terms.DATE)]
    named.sort(key=lambda column: (not column.has_term(terms.CENSUS), column.value_count))
    for column in [*named, *(column for column in columns if column not in named)]:
        if _has_remeasured_trees(listing, column) or _has_separate_visits(listing, column):
            return column
    return None


def _has_separate_visits(listing: Rows, column: Column) -> bool:
    """Whether a column of dates or censuses sets a large part of some plot's rows apart."""
    if column.has_term(terms.NOT_A_SURVEY_DATE) and not column.has_term(terms.PERIOD):
        return False
    plot_indices, mask = listing.plot_indices, listing.mask & column.is_filled
    if column.has_term(terms.PERIOD) and not column.has_term(terms.DATE):
        run_count, group_count = listing.count_runs(column)
        if column.has_term(terms.OTHER_DIMENSION) or not run_count == group_count <= mask.sum() / 5:
            return False
        visits = column.codes
    elif (years := parse_years(column, plot_indices)) is not None:
        visits = _number_visits(years, plot_indices, _MIN_INTERVAL_YEARS)
        mask &= visits >= 0
    elif column.has_term(terms.CENSUS):
        visits = column.codes
    else:
        return False
    sizes = pd.Series(0, [plot_indices[mask], visits[mask]]).groupby(level=[0, 1]).size()
    by_plot = sizes.groupby(level=0)
    return bool((by_plot.max() <= (1 - _MIN_CENSUS_FRACTION) * by_plot.sum()).any())


def _has_remeasured_trees(listing: Rows, column: Column) -> bool:
    """Whether the same trees occur under two values of `column`."""
    stems, plot_indices = listing.stems, listing.plot_indices
    is_split = column.count_values_by_group(plot_indices, listing.mask) > 1
    is_measured = listing.mask & (listing.diameters > 0)
    rows = np.flatnonzero(is_measured & np.isin(plot_indices, np.flatnonzero(is_split)))
    if len(rows) < 6:
        return False
    # Some whole plots are evidence enough in a long list.
    rows = rows[
        pd.factorize(plot_indices[rows])[0] % (len(rows) // _MAX_AUDITED_ROW_COUNT + 1) == 0
    ]
    plots = plot_indices[rows]
    groups = combine_codes(plots, [column], rows)
    # A record's own id differs between censuses, and identifies no tree.
    tags = [tag for tag in list_tag_columns(stems) if tag.value_count < len(stems)]
    subplots = [c for c in stems.list_unused_columns(terms.SUBPLOT) if c is not column]
    is_named = column.has_term(terms.CENSUS) or column.has_term(terms.DATE)
    identities = [(tags + subplots, 3 if is_named else max(3, len(rows) / 10))] if tags else []
    if groups.max() + 1 <= len(rows) / 3:
        others = [c for c in stems.list_unused_columns() if c is not column and c.value_count >= 5]
        identities += [([other], max(12, len(rows) / 5)) for other in others]
    for columns, min_pair_count in identities:
        if combine_codes(groups, columns, rows).max() + 1 < 0.9 * len(rows):
            continue
        first, second = pair_rows(rows, combine_codes(plots, columns, rows))
        is_across = column.codes[first] != column.codes[second]
        if (
            is_across.sum() >= max(min_pair_count, len(first) / 2)
            and listing.are_same_trees(first[is_across], second[is_across], rows)
            and not is_size_measure(columns[0], rows, listing.diameters)
        ):
            return True
    return groups.max() + 1 <= len(rows) / 4 and (
        _have_same_order(listing, rows, groups) or _have_same_sizes(listing, rows, groups)
    )


def _pair_by_rank(plots: Integers, rows: Integers, groups: Integers) -> tuple[Integers, Integers]:
    """Pair the first row of each group with that of its plot's next group, and so on."""
    ranks = pd.Series(groups).groupby(groups).cumcount().to_numpy()
    return pair_rows(rows, plots * len(rows) + ranks)


def _have_same_order(listing: Rows, rows: Integers, groups: Integers) -> bool:
    """Without tags, a census is often listed in the same order as the one before."""
    steps = np.diff(listing.diameters[rows][np.argsort(groups, kind="stable")])
    if min((steps > 0).mean(), (steps < 0).mean()) < 0.25:
        return False  # sorted by size, so that any two groups look alike
    first, second = _pair_by_rank(listing.plot_indices[rows], rows, groups)
    return len(first) >= max(_MIN_UNTAGGED_PAIR_COUNT, len(rows) / 5) and listing.are_same_trees(
        first, second, rows, MAX_RELATIVE_SPREAD / 2
    )


def _have_same_sizes(listing: Rows, rows: Integers, groups: Integers) -> bool:
    """Whether groups of equal size have sorted diameters far closer than two samples would."""
    plots, sizes = listing.plot_indices[rows], np.bincount(groups)[groups]
    by_plot = pd.Series(sizes).groupby(plots)
    is_even = (by_plot.transform("min") == by_plot.transform("max")).to_numpy() & (sizes >= 8)
    if is_even.sum() < max(2 * _MIN_UNTAGGED_PAIR_COUNT, len(rows) / 3):
        return False
    order = np.flatnonzero(is_even)[np.argsort(listing.diameters[rows][is_even], kind="stable")]
    first, second = _pair_by_rank(plots[order], rows[order], groups[order])
    differences = pd.Series(np.abs(np.log(listing.diameters[second] / listing.diameters[first])))
    residuals = differences - differences.groupby(listing.plot_indices[first]).transform("mean")
    # Order statistics of two samples of n differ by about the spread times 1.5 / sqrt(n).
    expected = 1.5 * listing.compute_spread(rows) / np.sqrt(sizes[is_even].mean())
    return bool(residuals.abs().mean() < 0.15 * expected)
