"""Where a table starts in a sheet, what its columns are called, and the rows that are its data."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from standwise.errors import StandwiseError, listed
from standwise.io.names import plain_name
from standwise.io.tables.non_data_rows import find_summary_rows, read_unit_row
from standwise.io.tables.sheets import Sheet, cell_text, typed_text

_HEADER_SEARCH_ROWS = 200


class Header(NamedTuple):
    rank: tuple[int, ...]
    sheet: Sheet
    row: int
    names: list[str]
    missing: Sequence[Sequence[str]]


def best_header(sheet: Sheet, wanted: Sequence[Sequence[str]]) -> Header:
    """The first row that holds the wanted columns, or else the row most like a header."""
    best = Header((), sheet, 0, [], wanted)
    wanted_keys = [(accepted, set(map(column_key, accepted))) for accepted in wanted]
    # A wrong separator can make an overlong cell; the right one is checked for quotes later.
    with suppress(csv.Error):
        for row, cells in enumerate(islice(sheet.rows(), _HEADER_SEARCH_ROWS), 1):
            names = [typed_text(c) if isinstance(c, str) else cell_text(c) for c in cells]
            if not any(names):
                continue
            keys = set(map(column_key, names))
            missing = [accepted for accepted, choices in wanted_keys if not keys & choices]
            words = sum(any(map(str.isalpha, name)) for name in names)
            if wanted and not missing:
                # A title or comment that happens to name the columns gives way to a real header.
                words = min(sum(map(bool, names)), 2)
            is_comment = names[0].startswith("#") and names[0] != "#"
            rank = (-len(missing), min(words, 2), not is_comment, words)
            if rank > best.rank:
                best = Header(rank, sheet, row, names, missing)
    return best._replace(rank=(*best.rank, len(best.names)) if best.rank else ())


class Body(NamedTuple):
    frame: pd.DataFrame
    units: dict[str, str]  # by column, from a row of units
    notes: tuple[str, ...]
    caption: str  # the text of the titles and footnotes


def read_body(header: Header) -> Body:
    """Return the data rows below `header`, indexed by row number."""
    sheet = header.sheet
    sheet.check_quotes()
    rows: list[Any] = list(map(tuple, islice(sheet.rows(), header.row, None)))
    lengths = np.fromiter(map(len, rows), int, len(rows))
    width = max(len(header.names), lengths.max(initial=0))
    names = header.names + [""] * (width - len(header.names))
    for index in np.flatnonzero(lengths < width):
        rows[index] += ("",) * (width - lengths[index])
    flat_cells: Iterable[Any] = chain.from_iterable(rows)
    if sheet.separator:
        flat_cells = map(typed_text if "'" in sheet.content else str.strip, flat_cells)
    cells = np.fromiter(flat_cells, object, len(rows) * width).reshape(-1, width)
    is_filled = cells != ""
    is_header = cells[:, 0] == names[0]
    is_header[is_header] = (cells[is_header] == np.array(names, dtype=object)).all(axis=1)
    indices = np.flatnonzero(is_filled.any(axis=1) & ~is_header)
    if not len(indices):
        raise StandwiseError(f"{sheet.name} has no rows below its header.")
    columns = distinct(names)
    units = read_unit_row(cells[indices[:_HEADER_SEARCH_ROWS]], names)
    is_rule = all(isinstance(cell, str) and not cell.strip("-:=") for cell in cells[indices[0]])
    if units or (is_rule and len(indices) > 1):
        # Stacked sheets repeat the units with the header.
        indices = indices[(cells[indices] != cells[indices[0]]).any(axis=1)]
    is_summary = find_summary_rows(cells[indices], is_filled[indices])
    notes = sheet.notes
    if is_summary.any():
        descriptions = (
            f"row {index + header.row + 1} ('{str(cells[index][is_filled[index]][0])[:30]}')"
            for index in indices[is_summary]
        )
        notes += (f"Skipped totals or footnotes in {sheet.name}: {listed(descriptions, 5)}.",)
    caption_rows = [*islice(sheet.rows(), header.row - 1), *cells[indices[is_summary][-9:]]]
    caption = " ".join(cell for row in caption_rows for cell in row if isinstance(cell, str))
    indices = indices[~is_summary]
    row_numbers = indices + header.row + 1
    if sheet.separator:
        _check_alignment(header, is_filled[indices], lengths[indices], row_numbers)
    frame = pd.DataFrame(cells[indices], row_numbers, columns, dtype=object)
    frame = frame.loc[:, [bool(name) for name in names] | is_filled[indices].any(axis=0)]
    return Body(frame, {columns[index]: unit for index, unit in units.items()}, notes, caption)


def _check_alignment(
    header: Header, filled: NDArray[np.bool_], lengths: NDArray[Any], rows: NDArray[Any]
) -> None:
    """Refuse rows whose cells a stray separator has pushed to the right."""
    last = max(position for position, name in enumerate(header.names) if name)
    shifted = filled[:, last + 1 :].any(axis=1)
    # Where the last column may be empty, a shift can hide in it and show only in the row's length.
    if not filled[:, last].all():
        usual = max(len(header.names), lengths[~filled[:, last]].min())
        shifted |= filled[:, last] & (lengths > usual)
    if shifted.any():
        separator = "tab" if header.sheet.separator == "\t" else f"'{header.sheet.separator}'"
        raise StandwiseError(
            f"{header.sheet.name} has more cells than column names in "
            f"row{'s' if shifted.sum() > 1 else ''} {listed(rows[shifted])}. Name every column "
            f"in row {header.row}, and put quotes around values that hold a {separator}."
        )


def distinct(names: list[str]) -> list[str]:
    """Tell unnamed and repeated columns apart by their position."""
    names = list(map(plain_name, names))
    counts = Counter(names)
    return [
        name if name and counts[name] == 1 else f"{name or 'unnamed'} (column {position})"
        for position, name in enumerate(names, 1)
    ]


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold()) or name
