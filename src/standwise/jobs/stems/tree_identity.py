"""Evidence on whether two rows of a tree list are the same tree."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from standwise.arrays import Booleans, Floats, Integers
from standwise.io.tables import terms
from standwise.io.tables.columns import Column
from standwise.io.tables.stems import Stems

_SAMPLE_ROW_COUNT = 2000
_MAX_VALUE_COUNT, _MAX_GROUP_COUNT = 20_000, 40
# Remeasured diameters differ by less than this fraction of what different trees' diameters do.
MAX_RELATIVE_SPREAD = 0.5


@dataclass(frozen=True)
class Rows:
    """The rows in `mask` of a tree list, with their plots and their diameters as listed."""

    stems: Stems
    plot_indices: Integers
    diameters: Floats
    mask: Booleans

    def list_splitting_columns(self) -> list[Column]:
        """Return the unused columns that divide some plot into a few groups."""
        return [
            column
            for column in self.stems.list_unused_columns()
            if 1 < column.value_count <= _MAX_VALUE_COUNT
            and not column.has_term(terms.TAG)
            and (count := column.count_values_by_group(self.plot_indices, self.mask).max()) > 1
            and (count <= _MAX_GROUP_COUNT or column.has_term(terms.DATE))
        ]

    def compute_spread(self, rows: Integers) -> float:
        """Return the median absolute log ratio of the diameters of two trees in a plot."""
        logs = pd.Series(np.log(self.diameters[rows]))
        medians = logs.groupby(self.plot_indices[rows]).transform("median")
        return float(np.sqrt(2) * (logs - medians).abs().median())

    def are_same_trees(
        self,
        first: Integers,
        second: Integers,
        rows: Integers,
        max_relative_spread: float = MAX_RELATIVE_SPREAD,
    ) -> bool:
        """Whether the paired rows have diameters as alike as remeasurements are."""
        if len(first) < 3:
            return False
        growth = np.log(self.diameters[second] / self.diameters[first])
        spread = np.quantile(np.abs(growth - np.median(growth)), 0.5 if len(first) > 8 else 1)
        # A few pairs can be alike by chance.
        limit = max_relative_spread * min(1, np.sqrt(len(first) / 40))
        return bool(spread < limit * self.compute_spread(rows))

    def count_runs(self, column: Column) -> tuple[int, int]:
        """Return the number of runs of equal values within plots, and the least possible."""
        rows = np.flatnonzero(self.mask)
        rows = rows[np.argsort(self.plot_indices[rows], kind="stable")]
        groups = combine_codes(self.plot_indices[rows], [column], rows)
        return int(np.count_nonzero(np.diff(groups))) + 1, int(groups.max()) + 1


def list_tag_columns(stems: Stems) -> list[Column]:
    """Return the unused columns that name trees, the most specific first."""
    columns = [
        column
        for column in stems.list_unused_columns(terms.TAG)
        if any(character.isdigit() for character in "".join(column.read_first_texts(20)))
    ]
    return sorted(columns, key=lambda column: -column.value_count)


def pair_rows(rows: Integers, keys: Integers) -> tuple[Integers, Integers]:
    """Return each of `rows` that has a later row with the same key, and the next such row."""
    order = np.argsort(keys, kind="stable")
    is_pair = np.diff(keys[order]) == 0
    return rows[order[:-1][is_pair]], rows[order[1:][is_pair]]


def is_step_function(column: Column, diameters: Floats) -> bool:
    """Whether the column's values belong to separate ranges of diameter, as size classes do."""
    ranges = (
        pd.Series(diameters).groupby(column.codes).agg(["min", "max"]).dropna().sort_values("min")
    )
    return len(ranges) > 1 and bool(
        (ranges["min"].to_numpy()[1:] >= ranges["max"].to_numpy()[:-1]).all()
    )


def combine_codes(codes: Integers, columns: list[Column], rows: Integers) -> Integers:
    """Return codes from 0 that are equal where `codes` and all `columns` are equal, for `rows`."""
    codes = pd.factorize(codes)[0]
    for column in columns:
        if codes.max(initial=-1) + 1 == len(rows):
            break
        codes = pd.factorize(codes * column.value_count + column.codes[rows])[0]
    return codes


def is_size_measure(column: Column, rows: Integers, diameters: Floats) -> bool:
    """Whether a column rises with diameter, so that equal values do not identify a tree."""
    if column.has_term(terms.TAG):
        return False
    rows = rows[:: len(rows) // _SAMPLE_ROW_COUNT + 1]
    pairs = pd.DataFrame({"value": column.read_numbers(rows), "size": diameters[rows]}).dropna()
    if len(pairs) < 3 or pairs.nunique().min() < 2:
        return False
    return bool(abs(np.corrcoef(pairs.rank().to_numpy().T)[0, 1]) > 0.5)


def compute_collision_probability(values: Floats) -> float:
    """Return the probability that two of `values`, drawn at random, are equal."""
    frequencies = np.bincount(pd.factorize(values)[0]) / len(values)
    return float(frequencies @ frequencies)
