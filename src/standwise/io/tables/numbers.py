"""Text to numbers, with either decimal mark and any thousands separator."""

import math
import re
from collections.abc import Iterable

ARCGIS_NULL = "<null>"
_MISSING = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", ".", "-", "--", "—"}
_MISSING |= {ARCGIS_NULL, "\\n"}  # the latter as database dumps write it
_PLAIN_SIGNS = str.maketrans("−–’\u00a0\u202f\u2009", "--'   ") | {
    wide: wide - 0xFEE0
    for wide in range(0xFF01, 0xFF5F)  # as East Asian keyboards type them
}
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_UNIT = re.compile(r"[\d.,\s]*\d\s?([cm]?m|in|ft|m[2²]|ha|ac|(?:Mg|t|kg)/(?:ha|m[2²]))")
_SPELLINGS = {
    mark: re.compile(
        # Groups of two are India's: 47,00,523.
        rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?P<gap>[{grouping} '])(?:\d{{2,3}}(?P=gap))*\d{{3}})"
        rf"(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, grouping in (".,", ",.")
}


def _plain(text: str) -> str:
    return text if text.isascii() else text.translate(_PLAIN_SIGNS)


def is_ambiguous(text: str) -> bool:
    """Whether the value depends on the decimal mark, as that of 1,234 does."""
    return _AMBIGUOUS.fullmatch(_plain(text)) is not None


def to_number(text: str, marks: str = ".,") -> float | None:
    """The value under the first decimal mark that fits: NaN if missing, None if unreadable."""
    text = _plain(text)
    if text.lower() in _MISSING:
        return math.nan
    for mark in marks:
        if spelling := _SPELLINGS[mark].fullmatch(text):
            digits = text.replace(spelling["gap"], "") if spelling["gap"] else text
            try:
                value = float(digits.replace(",", "."))
            except ValueError:
                return None
            return value if math.isfinite(value) else None
    return None


def find_common_unit(cells: Iterable[float | str]) -> str | None:
    """Return the unit if every cell that is not missing is a number followed by that unit.

    >>> find_common_unit(["12,5 cm", "", "30cm"]), find_common_unit(["12 cm", "300 mm"])
    ('cm', None)
    """
    unit = None
    for cell in cells:
        if isinstance(cell, str) and cell.lower() in _MISSING:
            continue
        match = _WITH_UNIT.fullmatch(cell) if isinstance(cell, str) else None
        if match is None or unit not in (None, match[1]):
            return None
        unit = match[1]
    return unit


def decimal_marks(cells: Iterable[object]) -> set[str]:
    """The decimal marks that a column's text proves. A column of words or codes proves none."""
    marks: list[str] = []
    others = 0
    for text in {cell for cell in cells if isinstance(cell, str)}:
        if ("." in text or "," in text) and not is_ambiguous(text):
            fitting = [mark for mark in ".," if to_number(text, mark) is not None]
            marks += fitting if len(fitting) == 1 else []
            others += not fitting
        else:
            others += to_number(text) is None
    return set(marks) if len(marks) >= others else set()
