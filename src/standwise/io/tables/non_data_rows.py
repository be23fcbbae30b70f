"""Detect the rows below a header that are not data: units, totals and footnotes."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from standwise.arrays import Booleans, Floats
from standwise.io.tables.numbers import to_number
from standwise.io.tables.sheets import cell_text

_UNIT = re.compile(
    r"[(\[].+[)\]]|[kcdm]?m[2²3³]?|[nµ]m|(sq\.? ?)?(ft|feet|m)[2²]?|in\.?|inch(es)?|ha|ac(res?)?"
    r"|(centi|milli)?met(er|re)s?|hectares?|%|°|deg(rees)?|kg|[\w.]+ ?/ ?\w+|\w+ \w+-[123]",
    re.IGNORECASE,
)
_STATISTIC = (
    r"(sub|grand)?[- ]?totals?|sum|mean|average|summe|gesamt|ergebnis|mittelwert|somme|moyenne|suma"
    r"|soma|promedio|m[eé]dia|totale|итого|всего|среднее|[小合総总][计計]|平均值?"
)
_SUMMARY_LABEL = re.compile(rf"(.+ )?({_STATISTIC})\W*|(sub-?)?totals? .+", re.IGNORECASE)
# These are also names, so they count only below the last data row.
_CLOSING_LABEL = re.compile(
    rf"({_STATISTIC}|n|count|min|max|m(in|ax)imum|median|sd|se|st[. ]*d(ev)?|desvio)\W*",
    re.IGNORECASE,
)
_YEAR = re.compile(r"(19|20)\d\d")
# With fewer values above it, a data row could equal their sum or mean by chance.
_MIN_AGGREGATED_COUNT, _CONCLUSIVE_COUNT = 5, 10
_MAX_TRAILING_COUNT = 50
_SAMPLE_ROW_COUNT = 200


def read_unit_row(cells: NDArray[Any], names: list[str]) -> dict[int, str]:
    """Return the units by column index if the first row of `cells` holds units."""
    texts = list(map(cell_text, cells[0]))
    if len(cells) < 2 or _has_number(cells[0]):
        return {}
    # A header cell that is merged over both rows repeats its name.
    entries = {
        index: text
        for index, text in enumerate(texts)
        if to_number(text) is None and text != names[index]
    }
    numeric_indices = [i for i in entries if _has_number(cells[1:_SAMPLE_ROW_COUNT, i])]
    if not any(_UNIT.fullmatch(entries[index].partition(" at ")[0]) for index in numeric_indices):
        return {}
    return {index: entries[index].strip("()[] ") for index in numeric_indices}


def find_summary_rows(cells: NDArray[Any], is_filled: Booleans) -> Booleans:
    """Return a mask of the totals and subtotals, and of the summaries and text below the table."""
    first_indices = is_filled.argmax(axis=1)
    labels = cells[np.arange(len(cells)), first_indices]
    is_summary = np.zeros(len(cells), bool)
    if len(cells) > 1:
        is_summary = _find_labelled_rows(labels, is_filled, is_first_cell=True)
        has_second = is_filled.copy()
        has_second[np.arange(len(cells)), first_indices] = False
        # Only an incomplete row can have its label in the second cell, as in 'P1, Mean'.
        if not is_filled.all():
            second_labels = cells[np.arange(len(cells)), has_second.argmax(axis=1)]
            is_summary |= _find_labelled_rows(second_labels, is_filled, is_first_cell=False)
        is_summary[0] = False
    if is_summary.any():
        cells, is_filled, labels = cells[~is_summary], is_filled[~is_summary], labels[~is_summary]
    indices = np.flatnonzero(~is_summary)
    is_summary[indices[len(indices) - _count_trailing_rows(cells, is_filled, labels) :]] = True
    return is_summary


def _find_labelled_rows(labels: NDArray[Any], is_filled: Booleans, is_first_cell: bool) -> Booleans:
    """Return the rows labelled as totals or means, unless data rows share their label."""
    codes, names = pd.factorize(labels)
    is_match = np.array(
        [isinstance(name, str) and _SUMMARY_LABEL.fullmatch(name) is not None for name in names]
    )
    is_labelled = is_match[codes]
    if not is_labelled.any():
        return np.asarray(is_labelled)
    is_complete = ~(~is_filled & is_filled[~is_labelled].all(axis=0)).any(axis=1)
    if is_first_cell:
        is_complete &= ~np.array([str(n).strip(" :").lower().endswith("total") for n in names])[
            codes
        ]
    # A plot or treatment named 'Total' has consecutive or complete rows.
    is_consecutive = np.append(False, np.diff(codes) == 0)
    is_match[codes[is_complete | is_consecutive]] = False
    return np.asarray(is_match[codes])


def _count_trailing_rows(cells: NDArray[Any], is_filled: Booleans, labels: NDArray[Any]) -> int:
    end = len(cells)
    while end > max(1, len(cells) - _MAX_TRAILING_COUNT):
        # A sum and a mean may follow each other, and both summarise the rows above the first.
        starts = range(max(1, end - 3), end)
        label = str(labels[end - 1])
        is_closing = _CLOSING_LABEL.fullmatch(label) is not None and label not in labels[: end - 1]
        if is_closing and len(label) < 3:
            is_closing = bool((~is_filled[end - 1] & is_filled[: starts[0]].all(axis=0)).any())
        if is_closing or _is_footnote(cells[:end], is_filled[:end]):
            end -= 1
        elif matches := [s for s in starts if _is_aggregate(cells[s], cells[:s], is_filled[:s])]:
            end = matches[0]
        else:
            break
    return len(cells) - end


def _is_footnote(cells: NDArray[Any], is_filled: Booleans) -> bool:
    """Whether the last row is prose, unlike every name in its column."""
    row = cells[-1]
    if is_filled[-1].all() and len(row) > 2:
        return False
    index = int(is_filled[-1].argmax())
    text = cell_text(row[index])
    if _parse_number(text) is not None or (_has_number(row) and not _ends_in_year(row)):
        return False
    is_data = is_filled[:-1].sum(axis=1) >= min(max(2, is_filled[-1].sum() + 1), len(row))
    names = [cell_text(name) for name in set(cells[:-1, index][is_data])]
    if not names or text in names or not _has_number(cells[:_SAMPLE_ROW_COUNT].ravel()):
        return False
    if _has_number(row) and is_filled[-1].all():
        return False
    # A separator in a sentence splits it over several cells.
    min_word_count = 3 if is_filled[-1].sum() > 1 else 4
    return (
        len(text.split()) >= max(min_word_count, *(len(name.split()) + 1 for name in names))
        or len(text) > (8 if text.isascii() else 0) + 8 + 2 * max(map(len, names))
        or any(mark in text and not any(mark in name for name in names) for mark in ":#*©=`")
    )


def _ends_in_year(row: NDArray[Any]) -> bool:
    """Whether the row's only number is a closing year, as in 'Measured in June, 2021'."""
    *others, last = row[row != ""]
    return not _has_number(np.array(others, object)) and bool(_YEAR.fullmatch(cell_text(last)))


def _is_aggregate(row: NDArray[Any], data: NDArray[Any], is_filled: Booleans) -> bool:
    """Whether every number in `row` is the sum, mean or count of its column, in any language."""
    numbers = {i: number for i, cell in enumerate(row) if (number := _parse_number(cell))}
    if not numbers or len(data) < _MIN_AGGREGATED_COUNT:
        return False
    label_index = int(np.argmax(row != ""))
    if label_index not in numbers and row[label_index] in data[:, label_index]:
        return False
    sum_count = mean_count = 0
    for index, number in numbers.items():
        values = _parse_column(data[:, index])
        decimal_count = len(f"{number:.6f}".rstrip("0").partition(".")[2])
        tolerance = 0.5001 * 10.0**-decimal_count
        if np.count_nonzero(values) >= _MIN_AGGREGATED_COUNT and np.ptp(values) > 0:
            if abs(values.sum() - number) <= min(tolerance, abs(number) / 100):
                sum_count += 1
                continue
            if abs(values.mean() - number) <= tolerance:
                mean_count += 1
                continue
        if number != is_filled[:, index].sum():
            return False
    is_incomplete = bool(((row == "") & is_filled.all(axis=0)).any())
    if sum_count:
        return is_incomplete or sum_count + mean_count > 1 or len(data) >= _CONCLUSIVE_COUNT
    # One value can equal its column's mean by chance, unless it has many decimals.
    has_decimals = all(round(number, 2) != round(number, 1) for number in numbers.values())
    return mean_count >= 3 - is_incomplete - (is_incomplete and has_decimals)


def _parse_column(cells: NDArray[Any]) -> Floats:
    numbers = {cell: _parse_number(cell) for cell in set(cells)}
    values = np.array([numbers[cell] for cell in cells], float)
    return values[np.isfinite(values)]


def _parse_number(cell: Any) -> float | None:
    number = to_number(cell) if isinstance(cell, str) else cell
    return number if number is not None and np.isfinite(number) else None


def _has_number(cells: NDArray[Any]) -> bool:
    return any(_parse_number(cell) is not None for cell in cells)
