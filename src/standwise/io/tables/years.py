"""Read a column of dates or years as decimal years."""

import datetime
import re

import numpy as np
import pandas as pd

from standwise.arrays import Floats, Integers
from standwise.io.tables import terms
from standwise.io.tables.columns import Column
from standwise.io.tables.numbers import to_number

_YEAR = re.compile(r"(?<!\d)(19\d\d|20\d\d)(?!\d)")
_DATE = re.compile(r"\d+([-/. ])\w+\1\d\d.*|(19|20)\d{6}|\w+\.? \d+, \d{4}")
_YEAR_RANGE = 1900, 2100
_EXCEL_SERIAL_RANGE = 20_000, 70_000


def parse_years(column: Column, group_indices: Integers) -> Floats | None:
    """Return each row's date as a decimal year, or None if the column does not hold dates.

    Where day and month could be either way round, use the order in which the dates within each
    group lie closest together.
    """
    has_dates = any(_YEAR.search(text) or _DATE.match(text) for text in column.texts[:20])
    if not (has_dates or column.has_term(terms.DATE)):
        return None
    years = np.array([_parse_year(text, column) for text in column.texts])
    is_date = np.array([_DATE.fullmatch(text) is not None for text in column.texts])
    readings = [years[column.codes]]
    if is_date.any():
        readings = []
        for is_day_first in (True, False):
            years[is_date] = _parse_dates(column.texts[is_date], is_day_first)
            readings.append(years[column.codes])
    best = min(readings, key=lambda reading: _sum_spans(reading, group_indices))
    return best if np.isfinite(best).sum() > 0.9 * column.is_filled.sum() else None


def _parse_year(text: str, column: Column) -> float:
    number = to_number(text)
    if number is None:
        match = _YEAR.search(text)
        is_named = column.has_term(terms.DATE) or column.has_term(terms.CENSUS)
        return int(match[1]) + 0.5 if match and is_named else np.nan
    if _EXCEL_SERIAL_RANGE[0] < number < _EXCEL_SERIAL_RANGE[1] and column.has_term(terms.DATE):
        return 1900 + (number - 1) / 365.25
    if re.fullmatch(r"\d\d", text) and re.search(r"\b(year|yr|yy|jahr|annee|ano)\b", column.words):
        return datetime.datetime.strptime(text, "%y").year
    return number if _YEAR_RANGE[0] < number < _YEAR_RANGE[1] else np.nan


def _parse_dates(texts: Floats, is_day_first: bool) -> Floats:
    dates = pd.Series(texts)
    is_year_first = dates.str.match(r"\d{4}")
    years = np.full(len(dates), np.nan)
    for mask, dayfirst in ((is_year_first, False), (~is_year_first, is_day_first)):
        parsed = pd.to_datetime(
            dates[mask], format="mixed", dayfirst=dayfirst, errors="coerce", utc=True
        )
        years[mask] = parsed.dt.year + (parsed.dt.day_of_year - 1) / 366
    # A month's name in another language leaves the year.
    fallback_years = dates.str.extract(_YEAR)[0].astype(float) + 0.5
    return np.where(np.isnan(years), fallback_years, years)


def _sum_spans(years: Floats, group_indices: Integers) -> float:
    return float(pd.Series(years).groupby(group_indices).std().sum())
