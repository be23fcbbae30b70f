"""Text files and workbooks as rows of cells, before any row is known to be the header."""

import csv
import datetime
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from standwise.errors import StandwiseError, listed
from standwise.io.names import CONTROL_CODES
from standwise.io.tables.text import decode_text

# Splitting at a character that nobody types keeps "450,5" whole in a table of one column.
NO_SEPARATOR = "\x1f"
FORMULA_START = re.compile(r"'*[-=+@\t\r\uff0d\uff1d\uff0b\uff20]")
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Sheet:
    """One candidate for the table: a workbook's sheet, or a text split at one separator."""

    name: str
    content: str | list[list[float | str]]
    separator: str = ""
    tab: str = ""
    notes: tuple[str, ...] = ()

    def rows(self) -> Iterator[Sequence[object]]:
        """Every row from the first, blank ones too, so that counting gives row numbers."""
        return self._split(self.content) if isinstance(self.content, str) else iter(self.content)

    def _split(self, text: str, strict: bool = False) -> Iterator[list[str]]:
        lines = io.StringIO(text, newline="")
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=strict)

    def check_quotes(self) -> None:
        """Refuse an unclosed quotation mark, which would swallow the rows after it."""
        if not isinstance(self.content, str) or '"' not in self.content:
            return
        # Strict reading alone would also refuse a harmless space after a closing mark.
        unpadded = self.content if self.separator == " " else re.sub('" +', '"', self.content)
        good_rows = 0
        try:
            for _ in self._split(unpadded, strict=True):
                good_rows += 1
        except csv.Error:
            raise StandwiseError(
                f'{self.name}, row {good_rows + 1}: a quotation mark (") is unclosed or out of '
                "place. Close it or remove it."
            ) from None


def read_sheets(path: Path, sheet: str | None) -> list[Sheet]:
    """The places in a file where the table may be. Content decides the format, not the suffix."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise StandwiseError(f"Cannot read {path}: {error.strerror}.") from None
    if data.startswith(_WORKBOOK_SIGNATURES):
        return _workbook_sheets(path.name, data, sheet)
    text, notes = decode_text(data, path.name)
    text = CONTROL_CODES.sub("", text)
    declared = re.match(r'"?sep=([^"\r\n ])', text, re.IGNORECASE)
    # Spaces, as R and instruments write, can only be told from those in names if all else fails.
    found = "".join(separator for separator in ",;\t|" if separator in text) or " "
    separators = declared[1] if declared else NO_SEPARATOR + found
    return [Sheet(path.name, text, separator, notes=notes) for separator in separators]


def _workbook_sheets(name: str, data: bytes, chosen: str | None) -> list[Sheet]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if chosen is None:
            tabs = [t.name for t in book.sheets_metadata if t.visible == SheetVisibleEnum.Visible]
        else:
            tabs = [t for t in book.sheet_names if t.strip().lower() == chosen.strip().lower()]
        if not tabs:
            raise StandwiseError(
                f"{name} has no sheet '{chosen}'. Its sheets are: {listed(book.sheet_names)}."
            )
        sheets = []
        # The library cannot list the merged cells of an OpenDocument workbook.
        has_merges = b"opendocument" not in data[:100]
        for tab in tabs:
            sheet = book.get_sheet_by_name(tab, load_merged_cells=has_merges)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            cells = [[number_or_text(cell) for cell in row] for row in rows]
            for (top, column), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
                # A merged cell holds for all its rows, but only for its first column.
                for row in cells[top + 1 : bottom + 1]:
                    row[column : column + 1] = cells[top][column : column + 1]
            sheets.append(Sheet(f"{name}, sheet '{tab}'", cells, tab=tab))
    except CalamineError as error:
        raise StandwiseError(
            f"{name} cannot be opened as a workbook ({error}). It may be damaged or locked "
            "with a password. Save it again as .xlsx or CSV."
        ) from None
    return sheets


def number_or_text(cell: Any) -> float | str:
    """A cell's value if it is stored as a finite number, and otherwise its text."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, CellError):
        return cell.value
    is_number = (
        isinstance(cell, float) or pd.api.types.is_float(cell) or pd.api.types.is_integer(cell)
    )
    return cell if is_number and math.isfinite(cell) else cell_text(cell)


def cell_text(cell: object) -> str:
    """A cell as a spreadsheet shows it: 7.0 is "7", and a missing value is ""."""
    if isinstance(cell, str):
        return cell.strip()
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell).removesuffix(".0")


def typed_text(cell: str) -> str:
    """A text file's cell, stripped, without the apostrophe that keeps a formula from running."""
    return (cell[1:] if cell[:1] == "'" and FORMULA_START.match(cell) else cell).strip()
