"""The state of a tree list during its audit: column roles, questions and bad rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from standwise.arrays import Array, Booleans, Floats
from standwise.errors import counted, listed
from standwise.io.tables.columns import Column
from standwise.io.tables.table import Table

PLOT_NAMES = ("plot_id", "plot", "plot_no", "plot_number", "plot_name", "plot_code")
SPECIES_NAMES = ("scientific_name", "latin_name", "species", "species_name", "taxon", "binomial")
CODE_NAMES = ("species_code", "code", "spp", "sp", "taxon_id", "spcd")
COUNT_NAMES = ("count", "stem_count", "n_stems", "stems", "culms", "n_culms", "number_of_stems")
ROWS_SHOWN = 50


@dataclass
class Stems:
    """A tree list being audited. Each step adds its questions and faults, for a single report."""

    table: Table
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    faults: list[tuple[str, Booleans, Array | None]] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)  # each names the option that answers it
    roles: dict[str, str] = field(default_factory=dict)  # what each used column was read as
    # False if the names are in another language, so that an unfamiliar name could mean anything.
    has_english_names: bool = True

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {name: Column(self.table, name) for name in self.table.frame.columns}

    def list_unused_columns(self, term: re.Pattern[str] | None = None) -> list[Column]:
        """Return the columns that have no role yet, and that have `term` in their name."""
        return [
            column
            for name, column in self.columns.items()
            if name not in self.roles and (term is None or column.has_term(term))
        ]

    def describe_roles(self) -> str:
        roles = "; ".join(f"'{name}' as {role}" for name, role in self.roles.items())
        unused_names = [column.name for column in self.list_unused_columns()]
        ending = f" Not used: {listed(unused_names, 30)}." if unused_names else ""
        return f"Read {self.table.name}: {roles}.{ending}"

    def __len__(self) -> int:
        return len(self.table.frame)

    def text(self, column: str | None) -> Array:
        if column is None:
            return np.full(len(self), "", object)
        codes, texts = self.table.factorize(column)
        return texts[codes]

    def find(self, chosen: str | None, *usual: str) -> str | None:
        return self.table.column(chosen) if chosen else self.table.find(*usual)

    def fault(self, problem: str, where: Booleans, cells: Array | None = None) -> None:
        if where.any():
            self.faults.append((problem, where, cells))

    def faulty(self) -> Booleans:
        masks = [np.zeros(len(self), bool), *(where for _, where, _ in self.faults)]
        return np.asarray(np.any(masks, axis=0))

    def fault_report(self) -> str:
        lines = [f"  {problem}: {self.rows(where, cells)}" for problem, where, cells in self.faults]
        opening = f"{self.table.name} has {counted(int(self.faulty().sum()), 'bad row')}:"
        return "\n".join([opening, *lines])

    def rows(self, where: Booleans, cells: Array | None = None) -> str:
        """'rows 3, 7-9', or with the cells' text, "rows 3, 4 ('x'); 9 ('y')"."""
        numbers = self.table.frame.index.to_numpy()[where]
        if cells is None:
            parts = _runs(numbers)
        else:
            by_text = pd.Series(numbers).groupby(cells[where], sort=False)
            parts = [f"{listed(_runs(rows), ROWS_SHOWN)} ('{text[:40]}')" for text, rows in by_text]
        separator = ", " if cells is None else "; "
        return f"row{'s' * (len(numbers) > 1)} {listed(parts, ROWS_SHOWN, separator)}"

    def numbers(
        self, column: str, factor: float, least: float, most: float, judged: Booleans
    ) -> Floats:
        """Values in our unit. Others than from `least` to `most` are NaN, and faults if judged."""
        values, unreadable = self.table.parse_numbers(column)
        values = values * factor
        impossible = (values < least) | (values > most)
        if unreadable or impossible.any():
            is_text = self.table.frame.index.isin(unreadable) & np.isnan(values)
            cells = self.text(column)
            cells[is_text] = [unreadable[row] for row in self.table.frame.index[is_text]]
            self.fault(f"{column} is not a number", is_text & judged, cells)
            self.fault(f"{column} is impossible", impossible & judged, cells)
        return np.where(impossible, np.nan, values)


def _runs(numbers: Iterable[int]) -> list[str]:
    rows = np.unique(list(numbers))
    runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
    return [
        f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run.tolist())) for run in runs
    ]


def parse_column_names(table: Table, names: str | Sequence[str] | None) -> list[str]:
    """Return the items of an option that lists columns, whose own names may contain commas."""
    if not isinstance(names, str):
        return list(names or ())
    return [names] if names in table.frame.columns else [n.strip() for n in names.split(",")]


def quote_argument(text: str) -> str:
    """Quote a column name or a value for an option, in a form that every shell accepts."""
    return text if re.fullmatch(r"[\w.,:+/-]+", text) else f'"{text}"'
