"""Users' tables: plot sheets, tree lists and wavelength files, as text or as workbooks."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from standwise.errors import StandwiseError, closest, listed
from standwise.io.names import plain_name
from standwise.io.tables.headers import Header, best_header, column_key, distinct, read_body
from standwise.io.tables.numbers import (
    ARCGIS_NULL,
    decimal_marks,
    find_common_unit,
    is_ambiguous,
    to_number,
)
from standwise.io.tables.sheets import cell_text, number_or_text, read_sheets

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"})
_POSITION_SUFFIX = re.compile(r" \(column \d+\)$")


@dataclass(frozen=True)
class Table:
    """A table under the user's column names, indexed by the row numbers that the user sees."""

    name: str
    frame: pd.DataFrame
    # Whether 1.234 has a decimal point when no other number shows the mark.
    expects_point: bool = True
    notes: tuple[str, ...] = ()  # on what was guessed in reading it
    units: Mapping[str, str] = field(default_factory=dict)  # by column, from a row of units
    caption: str = ""  # the text of the titles and footnotes

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, name: str) -> Self:
        """Wrap a frame that may already hold numbers. Its rows are numbered from 1."""
        columns = distinct([cell_text(column) for column in frame.columns])
        return cls(name, frame.set_axis(columns, axis=1).set_axis(range(1, len(frame) + 1)))

    def find(self, *names: str) -> str | None:
        """The column for the first name present: exact, or else by letters and digits alone."""
        columns: list[str] = list(self.frame.columns)
        for name in names:
            if name in columns:
                return name
            alike = [
                c for c in columns if column_key(_POSITION_SUFFIX.sub("", c)) == column_key(name)
            ]
            if len(alike) > 1:
                raise StandwiseError(
                    f"{self.name} has several columns that could be '{name}': {listed(alike)}. "
                    "Rename all but one."
                )
            if alike:
                return alike[0]
        return None

    def column(self, *names: str) -> str:
        """As `find`, for a column that must be there."""
        self.require([names])
        return str(self.find(*names))

    def require(self, wanted: Sequence[Sequence[str]]) -> None:
        """One message for all the columns that are missing, each given by its accepted names."""
        if missing := [names for names in wanted if self.find(*names) is None]:
            raise _missing_columns(self.name, missing, list(self.frame.columns))

    def text(self, column: str) -> list[str]:
        """A column as text, with "" for empty cells. "007" and "NA" stay as they are."""
        codes, texts = self.factorize(column)
        return list(texts[codes])

    def factorize(self, column: str) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
        """Return each row's index into the column's distinct texts, and those texts."""
        codes, cells = pd.factorize(self.frame[column], use_na_sentinel=False)
        texts = [plain_name(cell_text(cell)) for cell in cells.tolist()]
        merged_codes, distinct_texts = pd.factorize(
            np.array(["" if text.lower() == ARCGIS_NULL else text for text in texts], object)
        )
        return merged_codes[codes], distinct_texts

    def or_row_numbers(self, names: list[str]) -> list[str]:
        """A name for every row: one that has none goes by its number."""
        return [name or f"row {row}" for name, row in zip(names, self.frame.index, strict=True)]

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A column as numbers, with NaN for missing values. Unreadable cells are one error."""
        values, unreadable = self.parse_numbers(column)
        if unreadable:
            cells = listed((f"row {row}: {text}" for row, text in unreadable.items()), 12, "; ")
            raise StandwiseError(
                f"{self.name}: column '{column}' has cells that cannot be read as numbers: "
                f"{cells}. Write them like 1234 or 1.2340, or leave them empty."
            )
        return values

    def parse_numbers(self, column: str) -> tuple[NDArray[np.float64], dict[int, str]]:
        """A column as numbers, and the text of each unreadable cell by row. Those cells are NaN.

        The text of an ambiguous cell carries both readings: "1,234 (1234 or 1.234?)".
        """
        codes, distinct_cells = pd.factorize(self.frame[column], use_na_sentinel=False)
        cells = list(map(number_or_text, distinct_cells.tolist()))
        if unit := find_common_unit(cells):
            cells = [str(cell).removesuffix(unit).strip() for cell in cells]
        texts = {cell for cell in cells if isinstance(cell, str)}
        readings = {text: to_number(text) for text in texts}
        if ambiguous := set(filter(is_ambiguous, texts)):
            own_marks = decimal_marks(texts)
            for text in ambiguous:
                marks = own_marks or self._marks_elsewhere(text)
                readings[text] = to_number(text, *marks) if len(marks) == 1 else None
        values = [readings[cell] if isinstance(cell, str) else cell for cell in cells]
        is_unreadable = np.array([value is None for value in values], bool)[codes]
        descriptions = [_both_readings(str(c)) if c in ambiguous else str(c) for c in cells]
        rows = self.frame.index[is_unreadable].tolist()
        unreadable = dict(zip(rows, (descriptions[c] for c in codes[is_unreadable]), strict=True))
        return np.array(values, dtype=np.float64)[codes], unreadable

    def get_unit(self, column: str) -> str | None:
        """Return the unit that a row of units gives, or that is typed beside every number."""
        cells = map(number_or_text, self.frame[column])
        return find_common_unit(cells) or self.units.get(column)

    def _marks_elsewhere(self, text: str) -> set[str]:
        if self.expects_point and "." in text:
            # A list such as "1,2" in another column must not turn 1.234 into 1234.
            return {".", ","} if self._decimal_marks == {","} else {"."}
        return self._decimal_marks

    @cached_property
    def _decimal_marks(self) -> set[str]:
        # A sample spread over the rows is evidence enough, and keeps long tables quick.
        sample = self.frame.iloc[:: len(self.frame) // 5000 + 1]
        return {mark for column in sample for mark in decimal_marks(sample[column])}


def read_table(
    path: Path, wanted: Sequence[Sequence[str]], sheet: str | None = None, partly: bool = False
) -> Table:
    """Read the table whose header holds the wanted columns, each given by its accepted names.

    The separator, the encoding, the header's row and the workbook's sheet are found. Rows above
    the header, blank rows, repeats of the header, totals and footnotes are skipped. With
    `partly`, a header that has only some of the columns will do, for the caller to report.
    """
    headers = [best_header(candidate, wanted) for candidate in read_sheets(path, sheet)]
    header = max(headers, key=lambda h: (h.rank[:1], h.sheet.separator != " ", h.rank))
    if header.missing or not any(header.names):
        header.sheet.check_quotes()
        if partly and any(header.names):
            with suppress(StandwiseError):  # these rows may not be the table at all
                return _build_table(header)
        if not any(header.names):
            raise StandwiseError(f"{header.sheet.name} is empty.")
        raise _missing_columns(header.sheet.name, header.missing, header.names)
    tabs = [h.sheet.tab for h in headers if h.sheet.tab and any(h.names) and not h.missing]
    if len(tabs) > 1:
        raise StandwiseError(
            f"Several sheets of {path.name} have the columns needed: {listed(tabs)}. "
            "Choose one with --sheet."
        )
    return _build_table(header)


def _build_table(header: Header) -> Table:
    body = read_body(header)
    expects_point = header.sheet.separator not in (";", "\t", "|")
    return Table(header.sheet.name, body.frame, expects_point, body.notes, body.units, body.caption)


def _both_readings(text: str) -> str:
    return f"{text} ({re.sub('[.,]', '', text)} or {text.replace(',', '.')}?)"


def _missing_columns(
    table: str, missing: Sequence[Sequence[str]], columns: list[str]
) -> StandwiseError:
    def described(names: Sequence[str]) -> str:
        close = closest(names[0], columns)
        return " or ".join(map(repr, names[:4])) + f" (did you mean '{close}'?)" * bool(close)

    lacking = " and no column ".join(map(described, missing))
    present = listed((column[:60] for column in columns if column), limit=40)
    return StandwiseError(f"{table} has no column {lacking}. Its columns are: {present}.")
