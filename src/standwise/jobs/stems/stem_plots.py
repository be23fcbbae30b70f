"""Assign each stem of a tree list to a plot."""

import re

import numpy as np
import pandas as pd

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.errors import listed
from standwise.io.names import name_key
from standwise.io.tables import terms
from standwise.io.tables.columns import Column, normalise_words
from standwise.io.tables.stems import PLOT_NAMES, Stems, parse_column_names, quote_argument
from standwise.jobs.stems.tree_identity import is_step_function


class PlotAssignment:
    """`ids` names the plots, and `indices` has each stem's index into them, or -1."""

    def __init__(
        self, stems: Stems, chosen: str | None, listed_ids: list[str] | None, diameters: Floats
    ) -> None:
        self._stems = stems
        self._column_names = _find_plot_columns(stems, chosen, listed_ids, diameters)
        stems.roles |= dict.fromkeys(self._column_names, "the plot")
        if not self._column_names:
            self._cells = np.full(len(stems), (listed_ids or ["1"])[0], object)
        else:
            self._cells = _read_plot_names(stems, self._column_names)
        codes, names = pd.factorize(self._cells)
        self.ids, indices = _match_names(stems, list(names), listed_ids)
        self.indices: Integers = indices[codes]
        if listed_ids is None:
            self._report_respellings()

    def _report_respellings(self) -> None:
        """Add a fault for a name such as P-02 beside a more frequent P2."""
        row_counts = np.bincount(self.indices + 1, minlength=len(self.ids) + 1)[1:]
        keys = [re.sub(r"\b0+(?=\d)", "", normalise_words(name)) for name in self.ids]
        order = np.argsort(-row_counts, kind="stable")
        repeats = order[pd.Series(keys, dtype=object)[order].duplicated().to_numpy()]
        # Without letters, 007 and 7 or 1.1 and 1.01 may well be different plots.
        repeats = [index for index in repeats if any(map(str.isalpha, keys[index]))]
        message = "the plot differs from another only in zeros or marks (--plots can list both)"
        self._stems.fault(message, np.isin(self.indices, repeats), self._cells)

    def report_unassigned(self, is_counted: Booleans, is_in_census: Booleans) -> None:
        """Add faults for the stems that have no plot, or one that is not listed."""
        is_blank = self._cells == ""
        self._stems.fault(f"no {','.join(self._column_names)}", is_blank & is_counted)
        is_unlisted = (self.indices < 0) & ~is_blank & is_in_census
        unpadded_ids = {name_key(name).lstrip("0") for name in self.ids}
        differs_by_padding = any(
            name_key(name).lstrip("0") in unpadded_ids for name in set(self._cells[is_unlisted])
        )
        hint = " (names such as 007 and 7 are different plots)" * differs_by_padding
        self._stems.fault(f"the plot is not in the list of plots{hint}", is_unlisted, self._cells)

    def report_footnotes(self, is_marker: Booleans) -> None:
        """Add a fault for a last row that would be an empty plot, but is not named like one."""
        last_name = self._cells[-1]
        other_names = set(self._cells[~is_marker]) if is_marker[-1] else set()
        patterns = {_get_name_pattern(name) for name in other_names}
        are_numbered = len(other_names) > 1 and all("9" in pattern for pattern in patterns)
        is_prose = re.search(r"\s|^(end|notes?|source)$", last_name, re.IGNORECASE) is not None
        if are_numbered and is_prose and _get_name_pattern(last_name) not in patterns:
            is_last = np.arange(len(self._cells)) == len(self._cells) - 1
            message = "a footnote or an empty plot (list an empty plot in --plots)"
            self._stems.fault(message, is_last, self._cells)


def _get_name_pattern(name: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", name))


def _find_plot_columns(
    stems: Stems, chosen: str | None, listed_ids: list[str] | None, diameters: Floats
) -> list[str]:
    table = stems.table
    if chosen:
        return [table.column(name) for name in parse_column_names(table, chosen)]
    if name := table.find(*PLOT_NAMES):
        return [name]
    candidates = [
        column for column in stems.list_unused_columns() if _may_be_plot(stems, column, diameters)
    ]
    candidates.sort(key=lambda column: not column.has_term(terms.PLOT))
    needs_plots = listed_ids is not None and len(listed_ids) > 1
    if not (candidates or needs_plots):
        stems.notes.append(f"{table.name} has no column of plots, so it is a single plot.")
        return []
    question = f"{table.name} has no column 'plot'."
    if candidates:
        names = [column.name for column in candidates]
        question += (
            f" If '{names[0]}' names the plots, add --plot-column {quote_argument(names[0])}."
        )
        if not needs_plots:
            question += (
                f" For a single plot, add --ignore-columns {quote_argument(','.join(names))}."
            )
    else:
        question += f" Name one of its columns with --plot-column: {listed(stems.columns, 30)}."
    stems.questions.append(question)
    return [column.name for column in candidates[:1]]


def _may_be_plot(stems: Stems, column: Column, diameters: Floats) -> bool:
    """Whether the column divides the rows into groups, as a column of plots would."""
    if column.value_count < 2:
        return False
    if column.has_term(terms.PLOT):
        return True
    other_terms = terms.SPECIES, terms.STATUS, terms.HEIGHT, terms.DEAD, terms.LIVE, terms.CENSUS
    if column.value_count > len(stems) / 2 or any(map(column.has_term, other_terms)):
        return False
    if column.has_term(terms.OTHER_ATTRIBUTE) or is_step_function(column, diameters):
        return False
    run_lengths = np.diff(np.flatnonzero(np.diff(column.codes, prepend=-1, append=-1)))
    # Each plot is one run of rows, or one in each census.
    is_sorted = len(run_lengths) == column.value_count or (
        len(run_lengths) <= 6 * column.value_count and np.quantile(run_lengths, 0.25) >= 4
    )
    return bool(is_sorted and np.median(run_lengths) >= 2 and column.is_filled.all())


def _read_plot_names(stems: Stems, column_names: list[str]) -> Array:
    cells, *other_columns = (
        _fill_down(stems, name, len(column_names) > 1) for name in column_names
    )
    for other_cells in other_columns:
        cells = np.where((cells == "") | (other_cells == ""), "", cells + "-" + other_cells)
    return cells


def _fill_down(stems: Stems, name: str, may_repeat: bool) -> Array:
    """Read merged cells that were saved as text, or names typed once above each block of rows."""
    cells = stems.text(name)
    starts = np.flatnonzero(cells != "")
    is_sparse = 0 < 2 * len(starts) <= len(cells) and starts[0] == 0
    if is_sparse and (may_repeat or len(set(cells[starts])) == len(starts)):
        stems.notes.append(
            f"Each value of '{name}' is typed once, and holds for the rows below it."
        )
        return np.repeat(cells[starts], np.diff(starts, append=len(cells)))
    return cells


def _match_names(
    stems: Stems, names: list[str], listed_ids: list[str] | None
) -> tuple[list[str], Integers]:
    """Return the plots' ids, and the index into them of each of `names`."""
    ids = listed_ids
    if ids is None:
        first_spellings = {name_key(name): name for name in reversed(names)}
        ids = [name for name in names if name and first_spellings[name_key(name)] == name]
    exact_indices = {name: index for index, name in enumerate(ids)}
    loose_indices: dict[str, int] = {}
    for name, index in exact_indices.items():
        loose_indices[name_key(name)] = -1 if name_key(name) in loose_indices else index
    indices = [exact_indices.get(n, loose_indices.get(name_key(n), -1)) for n in names]
    if respellings := [
        f"'{name}' as '{ids[index]}'"
        for name, index in zip(names, indices, strict=True)
        if index >= 0 and name not in exact_indices
    ]:
        stems.notes.append(f"Read the plot names {listed(respellings, 40)}.")
    return ids, np.array(indices, np.intp)
