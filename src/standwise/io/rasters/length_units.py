"""The unit of length that a raster declares for its values."""

import re
from typing import Any

from pyproj import CRS

FOOT_M, US_SURVEY_FOOT_M = 0.3048, 1200 / 3937
_UNIT_PATTERNS = {
    r"m|met(er|re)s?": 1.0,
    r"dm|decimet(er|re)s?": 0.1,
    r"cm|centimet(er|re)s?": 0.01,
    r"mm|millimet(er|re)s?": 0.001,
    r"(international|intl)?(ft|foot|feet)(international|intl)?": FOOT_M,
    r"us(survey)?(ft|foot|feet)|(ft|foot|feet)us(survey)?|survey(ft|foot|feet)": US_SURVEY_FOOT_M,
}


def read_length_units(dataset: Any) -> tuple[list[float | None], bool]:
    """Return the metres in each band's unit or None, and whether only the vertical CRS gives it.

    GDAL reports the unit of a GeoTIFF's vertical CRS as that of its bands.
    """
    units = [_parse_unit(unit) if unit else None for unit in dataset.units]
    wkt = dataset.crs.to_wkt() if dataset.crs else ""
    if "VERT" in wkt and len(axes := CRS.from_wkt(wkt).axis_info) == 3:
        if dataset.count == 1 and not dataset.units[0]:
            return [axes[2].unit_conversion_factor], True
        return units, set(dataset.units) == {axes[2].unit_name}
    return units, False


def is_foot(unit_m: float | None) -> bool:
    return unit_m is not None and abs(unit_m - FOOT_M) < 1e-4


def _parse_unit(text: str) -> float | None:
    word = re.sub(r"[\s_.()-]+", "", text.lower())
    return next((size for form, size in _UNIT_PATTERNS.items() if re.fullmatch(form, word)), None)
