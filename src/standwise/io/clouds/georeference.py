"""The CRS and units that a LAS header declares, in WKT or in GeoTIFF keys."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr
from pyproj import CRS
from pyproj.exceptions import CRSError

XY_UNIT_KEY, VERTICAL_CRS_KEY, Z_UNIT_KEY = 3076, 4096, 4099
METRES_PER_UNIT_CODE = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
FIRST_WKT_ONLY_FORMAT = 6
_WKT_TOKEN = re.compile(r'"[^"]*"|(\w+)\s*[\[(]|([\])])|(\d*\.?\d+(?:[eE][-+]?\d+)?)')


class Georeference(NamedTuple):
    """Each field is None where it is not declared."""

    crs: CRS | None = None
    metres_per_xy: float | None = None  # declared apart from `crs`, which it overrides
    metres_per_z: float | None = None


def read_georeference(header: Any) -> Georeference:
    """Return the declaration that the header's WKT bit selects, as the LAS specification requires.

    The other kind of record is often left over from before a reprojection. A readable WKT
    is therefore final. Otherwise the other record supplies what the selected one lacks, unless
    their CRSs have different units.
    """
    records = [*header.vlrs, *(header.evlrs or ())]
    wkt = keys = Georeference()
    for record in records:
        if isinstance(record, WktCoordinateSystemVlr):
            wkt = _read_wkt(record)
        elif isinstance(record, GeoKeyDirectoryVlr):
            keys = _read_keys(record)
    if np.abs([header.mins[:2], header.maxs[:2]]).max() > 360:
        # Of a user-defined projection, only the datum is understood.
        wkt, keys = (
            declared._replace(crs=None) if declared.crs and declared.crs.is_geographic else declared
            for declared in (wkt, keys)
        )
    if header.global_encoding.wkt or header.point_format.id >= FIRST_WKT_ONLY_FORMAT:
        if wkt.crs:
            return wkt
        selected, fallback = wkt, keys
    else:
        selected, fallback = keys, wkt
    if selected.crs and fallback.crs and not _has_same_units(selected.crs, fallback.crs):
        return selected
    return Georeference(
        selected.crs or fallback.crs,
        selected.metres_per_xy or (None if selected.crs else fallback.metres_per_xy),
        selected.metres_per_z or fallback.metres_per_z,
    )


def get_vertical_unit(crs: CRS | None) -> float | None:
    """Return the metres in the unit of the upward axis of `crs`, or None if it has none."""
    axes = crs.axis_info if crs else []
    return next((axis.unit_conversion_factor for axis in axes if axis.direction == "up"), None)


def is_same_unit(first_m: float, second_m: float) -> bool:
    """Return whether two units agree, taking the two kinds of foot, often confused, as one."""
    return abs(first_m / second_m - 1) <= 1e-3


def _has_same_units(first: CRS, second: CRS) -> bool:
    return is_same_unit(*(crs.axis_info[0].unit_conversion_factor for crs in (first, second)))


def _parse_record_crs(record: Any) -> CRS | None:
    with suppress(CRSError):
        crs: CRS | None = record.parse_crs()
        return crs
    return None


def _read_keys(record: Any) -> Georeference:
    keys = {key.id: key.value_offset for key in record.geo_keys}
    metres_per_z = METRES_PER_UNIT_CODE.get(keys.get(Z_UNIT_KEY, 0))
    if metres_per_z is None and VERTICAL_CRS_KEY in keys:
        with suppress(CRSError):
            metres_per_z = get_vertical_unit(CRS.from_epsg(keys[VERTICAL_CRS_KEY]))
    metres_per_xy = METRES_PER_UNIT_CODE.get(keys.get(XY_UNIT_KEY, 0))
    return Georeference(_parse_record_crs(record), metres_per_xy, metres_per_z)


def _read_wkt(record: Any) -> Georeference:
    # PROJ drops a VERTCS inside a PROJCS, and rejects some vendors' WKT whose units are legible.
    crs, units = _parse_record_crs(record), _scan_wkt_units(record.string)
    metres_per_z = get_vertical_unit(crs) or units.get("VERTCS") or units.get("VERT_CS")
    return Georeference(crs, None if crs else units.get("PROJCS"), metres_per_z)


def _scan_wkt_units(wkt: str) -> dict[str, float]:
    """Return the factor of each UNIT node of WKT 1, by the keyword of its parent node."""
    units: dict[str, float] = {}
    keywords: list[str] = []
    for keyword, closing_bracket, number in _WKT_TOKEN.findall(wkt):
        if keyword:
            keywords.append(keyword.upper())
        elif closing_bracket:
            del keywords[-1:]
        elif number and len(keywords) > 1 and keywords[-1] == "UNIT":
            units.setdefault(keywords[-2], float(number))
    return units
