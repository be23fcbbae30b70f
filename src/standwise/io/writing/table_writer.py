"""Our tables, as CSV or Excel files in which users' text never runs as a formula."""

import csv
import io
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xlsxwriter

from standwise.errors import StandwiseError, counted
from standwise.io.tables.sheets import FORMULA_START, number_or_text

_SIGNED_NUMBER = re.compile(r"[-+](\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_576, 16_384


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write a frame without its index, as .csv (UTF-8) or .xlsx, whole or not at all."""
    encode = {".csv": _csv_bytes, ".xlsx": _xlsx_bytes}.get(path.suffix.lower())
    if encode is None:
        raise StandwiseError(f"Cannot write a table to {path.name}. Use a .csv or .xlsx name.")
    data = encode(frame)
    unfinished = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            unfinished.write_bytes(data)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        hint = " Close it if it is open in Excel." if isinstance(error, PermissionError) else ""
        raise StandwiseError(f"Cannot write {path}: {error.strerror}.{hint}") from None


def _inert(cell: object) -> object:
    if isinstance(cell, str) and FORMULA_START.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def _csv_bytes(frame: pd.DataFrame) -> bytes:
    """UTF-8, with the byte order mark that Excel needs to show accents, if there are any."""
    inert = pd.DataFrame(frame, copy=True)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O":
            inert.isetitem(position, np.fromiter(map(_inert, column), dtype=object))
    header = [_inert(str(name)) for name in frame.columns]
    # With any other line ending, a carriage return inside a cell is left unquoted.
    write = partial(inert.to_csv, index=False, header=header, lineterminator="\r\n")
    text: str = write()
    if ";" in text or "\t" in text:
        # LibreOffice splits at these too, and would run what follows if it were not in quotes.
        text = write(quoting=csv.QUOTE_NONNUMERIC)
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


def _xlsx_bytes(frame: pd.DataFrame) -> bytes:
    if len(frame) >= _EXCEL_ROWS or frame.shape[1] > _EXCEL_COLUMNS:
        raise StandwiseError(
            f"Excel cannot hold {counted(len(frame), 'row')} of "
            f"{counted(frame.shape[1], 'column')}. Write a .csv file instead."
        )
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        text_format = book.add_format({"num_format": "@"})
        for position, (name, column) in enumerate(frame.items()):
            # Or Excel turns a name such as 1-10 into a date when it is typed or edited.
            if column.dtype.kind == "O" and all(isinstance(cell, str) for cell in column.dropna()):
                sheet.set_column(position, position, None, text_format)
            for row, cell in enumerate([str(name), *column.array]):
                value = cell if isinstance(cell, str) else number_or_text(cell)
                text = str(value)
                if not isinstance(value, str):
                    # By way of text, a float32 0.1 stays 0.1.
                    sheet.write_number(row, position, float(text))
                elif text.startswith("<r>") and text.endswith("</r>"):
                    # XlsxWriter takes such a string for its own markup, unless given in pieces.
                    sheet.write_rich_string(row, position, text[0], text[1], text[2:])
                elif text:
                    sheet.write_string(row, position, text)
    return buffer.getvalue()
