"""Latitudes and longitudes written with hemispheres, minutes or seconds."""

import re
import unicodedata
from typing import Literal

Axis = Literal["longitude", "latitude"]

# O is west in Spanish, French and Portuguese, and east in German and Dutch.
_SIGNS = {"longitude": {"E": 1, "L": 1, "W": -1, "O": 0}, "latitude": {"N": 1, "S": -1}}
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_SEPARATOR = r"(?:[^\w.,+-]|[odm度分秒_])"
_ANGLE = re.compile(
    rf"([NSEWOL]?)\s*([-+]?)\s*{_NUMBER}"
    rf"(?:(?:{_SEPARATOR}+|-){_NUMBER}(?:(?:{_SEPARATOR}+|-){_NUMBER})?)?"
    rf"(?:{_SEPARATOR}|(?<=\d)s)*([NSEWOLnsew]?)"
)


def parse_degrees(text: str, axis: Axis, o_sign: int = -1) -> float | None:
    """Return signed decimal degrees, or None if `text` is not an angle on `axis`.

    `o_sign` is the sign of the hemisphere O.

    >>> [parse_degrees(text, "latitude") for text in ("37°30'36\\"S", "N 37 30,6", "37.51°")]
    [-37.51, 37.51, 37.51]
    >>> [parse_degrees(text, "longitude") for text in ("-0:30", "12°30'N", "12°75'")]
    [-0.5, None, None]
    """
    normalised = unicodedata.normalize("NFKC", text).replace("−", "-").strip()
    normalised = re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", normalised)  # as in accounts
    if (match := _ANGLE.fullmatch(normalised)) is None:
        return None
    prefix, sign, *texts, suffix = match.groups()
    parts = [float(each.replace(",", ".")) for each in texts if each]
    hemisphere = (prefix + suffix).upper()
    if hemisphere and hemisphere not in _SIGNS[axis]:
        return None
    # A final s is either seconds or south, unless the degrees are marked with a d.
    if re.search(r"\ds$", normalised) and "d" not in normalised:
        return None
    if any(part % 1 for part in parts[:-1]) or any(part > 60 for part in parts[1:]):
        return None
    direction = (_SIGNS[axis][hemisphere] or o_sign) if hemisphere else -1 if sign == "-" else 1
    degrees = round(sum(part / 60**index for index, part in enumerate(parts)), 12)
    is_in_range = degrees <= (90 if axis == "latitude" else 360)
    return direction * degrees if is_in_range and not (sign == "-" and direction > 0) else None
