"""Users' columns as they are copied to an output, with their numbers as numbers."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from standwise.errors import StandwiseError, listed
from standwise.io.tables.numbers import decimal_marks, is_ambiguous
from standwise.io.tables.table import Table

# Leading zeros, a plus sign, more digits than a float holds, and 3E5 mark codes.
_CODE = re.compile(r"[+0]\d+|\d{16,}|\d+[eE]\d+")
_IDENTIFIER_COLUMN = re.compile(r"plot|id$|code|tag")


def copy_columns(table: Table, identifiers: Collection[str] = ()) -> pd.DataFrame:
    """Return the table's columns, indexed from 0, with each number parsed by its decimal mark.

    Text would be read again beside the output's own numbers, which have decimal points. A column
    that holds `identifiers` stays text, so that plot 7.10 is not plot 7.1.
    """
    columns = {name: _copy_column(table, name, set(identifiers)) for name in table.frame.columns}
    return pd.DataFrame(columns, index=range(len(table.frame)))


def _copy_column(table: Table, column: str, identifiers: set[str]) -> pd.Series:
    if not pd.api.types.is_string_dtype(table.frame[column].dtype):
        return table.frame[column].reset_index(drop=True)
    codes, texts = table.factorize(column)
    has_codes = _IDENTIFIER_COLUMN.search(column.lower()) or any(map(_CODE.fullmatch, texts))
    is_ambiguous_text = np.array(list(map(is_ambiguous, texts)), bool)
    needs_parsing = is_ambiguous_text.any() or any("," in text for text in texts)
    if set(texts) == identifiers or (has_codes and not needs_parsing):
        return pd.Series(texts[codes])
    values, unreadable = table.parse_numbers(column)
    is_number = np.isfinite(values)
    is_doubtful = ~is_number & is_ambiguous_text[codes]
    if (is_number | is_doubtful).sum() <= len(unreadable) - is_doubtful.sum():
        return pd.Series(texts[codes])
    if is_doubtful.any():
        examples = (f"row {row}: {unreadable[row]}" for row in table.frame.index[is_doubtful])
        raise StandwiseError(
            f"{table.name}: column '{column}' is copied to the output, and nothing shows its "
            f"decimal mark: {listed(examples, 3, '; ')}. Write the numbers like 1234 or 1,2340, "
            "or save the sheet as .xlsx."
        )
    # Distinct texts of one number, such as 3.1 and 3.10, are codes. They can stay text unless
    # only another column shows their decimal mark.
    has_equal_numbers = len(np.unique(codes[is_number])) > len(np.unique(values[is_number]))
    if has_equal_numbers and (not is_ambiguous_text.any() or decimal_marks(texts)):
        return pd.Series(texts[codes])
    numbers = pd.Series(values)
    if not np.nansum(values % 1) and np.nanmax(np.abs(values)) < 2**53:
        numbers = numbers.astype("Int64")
    is_text = ~is_number & (texts[codes] != "")
    return numbers.astype(object).mask(is_text, texts[codes]) if is_text.any() else numbers
