"""Values in a column of measurements that are codes for a missing value, or slips of the unit."""

import re

import numpy as np

from standwise.arrays import Booleans, Floats

MISSING_VALUE_CODES = (-999, -9999, -99999)
# Two or more nines, with any decimals also nines; and the limits of 16-bit integers.
_HIGH_CODE = re.compile(r"9{2,}(\.9+)?|8{4,}|32767|65535")
_NEGATIVE_CODE = re.compile(r"-(1|9+|9{2,}\.9+|8{2,}|32768)")
# In these columns, -1 and -9 are ordinary values; and in these, 99 is.
_SIGNED_COLUMN = re.compile(r"change|growth|increment|diff|delta|anomal|trend|residual|balance")
_PERCENT_COLUMN = re.compile(r"cover|closure|percent|pct|%")
# Ratios of a value to the nearest less extreme value, past which it stands apart.
CODE_RATIO, LONG_CODE_RATIO, SHORT_CODE_RATIO, UNIT_SLIP_RATIO = 1.5, 1.1, 2, 50
# Among this many possible values, a signed quantity's only negative one is rarely -1 or -9.
MIN_STEP_COUNT = 100
# A gap of this many standard deviations separates -1 or -9 from whole numbers. A code in
# more than three rows needs a proportionally smaller gap.
MIN_GAP_SD = 1.5
# No forest has this many Mg/ha or m3/ha, so a giant plot among sparse ones is never a slip.
MIN_UNIT_SLIP = 10_000
MIN_OTHER_COUNT = 5


def find_coded_values(values: Floats, column: str = "") -> Booleans:
    """Return a mask of the values that are usual missing-value codes, and stand apart.

    `column` is the name of the values, which may show that they are signed or percentages.

    >>> column = np.array([12.5, 80.1, 0, 140.2, 95.7, 210.4, 2950.3, 9999, -1])
    >>> column[find_coded_values(column)].tolist()
    [9999.0, -1.0]
    """
    codes = list[float](MISSING_VALUE_CODES)
    finite = values[np.isfinite(values) & ~np.isin(values, codes)]
    codes += _list_negative_codes(finite, bool(_SIGNED_COLUMN.search(column.lower())))
    codes += _list_high_codes(finite[finite > 0], bool(_PERCENT_COLUMN.search(column.lower())))
    return np.isin(values, codes)


def _list_negative_codes(values: Floats, is_signed: bool) -> list[float]:
    negatives = np.unique(values[values < 0]).tolist()
    candidates = [value for value in negatives if _NEGATIVE_CODE.fullmatch(f"{value:.10g}")]
    others = values[~np.isin(values, candidates)]
    if len(others) < MIN_OTHER_COUNT:
        return []
    has_negative_data = others.min() < 0 or any(
        code >= -9 and not _is_short_code(code, int((values == code).sum()), others)
        for code in candidates
    )
    if is_signed or has_negative_data:
        return [code for code in candidates if code < min(-9, CODE_RATIO * others.min())]
    return candidates


def _is_short_code(code: float, count: int, others: Floats) -> bool:
    """Return whether `code`, in `count` rows, is not the lower tail of non-negative `others`."""
    if (others % 1).any() or np.ptp(others) > MIN_STEP_COUNT:
        return True
    gap = others.min() - code
    return bool(gap > max(2, MIN_GAP_SD * float(others.std()) / (count if count > 3 else 1)))


def _list_high_codes(values: Floats, is_percentage: bool) -> list[float]:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= MIN_OTHER_COUNT:
        return []
    # Only the upper half is searched: small values differ by large ratios in any sparse forest.
    start = max(MIN_OTHER_COUNT, len(distinct) // 2)
    ratios = distinct[start:] / distinct[start - 1 : -1]
    is_continuous = np.mean(distinct % 1 > 0) > 0.5 and np.mean(counts > 1) < 0.1
    codes: list[float] = []
    for index in start + np.flatnonzero((ratios > LONG_CODE_RATIO) | (counts[start:] > 1)):
        value, ratio = distinct[index], ratios[index - start]
        is_top = (distinct[index + 1 :] > CODE_RATIO * value).all()
        if ratio > UNIT_SLIP_RATIO and value >= MIN_UNIT_SLIP:
            return [*codes, *distinct[index:].tolist()]
        if not _HIGH_CODE.fullmatch(f"{value:.10g}"):
            continue
        if value < 100:
            is_code = is_top and ratio > SHORT_CODE_RATIO and not is_percentage
        else:
            is_repeated = counts[index] > (1 if is_top else 2)
            is_code = (is_top and ratio > LONG_CODE_RATIO) or (is_repeated and is_continuous)
        codes += [float(value)] * bool(is_code)
    return codes
