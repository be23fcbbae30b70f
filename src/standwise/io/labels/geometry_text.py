"""Whole geometries in one cell of a sheet: WKT, GeoJSON, or latitude and longitude together."""

import re

import numpy as np
import shapely

from standwise.arrays import Array
from standwise.errors import StandwiseError, listed
from standwise.io.labels.vectors import Places, clean_shapes
from standwise.io.projections import parse_crs
from standwise.io.tables.table import Table

_WKT = re.compile(r"(?:SRID=(\d+);)?\s*(?=(?:MULTI)?(?:POINT|POLYGON|LINESTRING)[ ZM]*\()", re.I)
_GEOJSON = re.compile(r'\{.*"coordinates"\s*:', re.S)
# As ODK and web maps write a position. Altitude and accuracy may follow.
_POSITION = re.compile(r"(-?\d{1,2}\.\d{4,})[, ]+(-?\d{1,3}\.\d{4,})(?: +-?[\d.]+){0,2}")
_PROBED_ROW_COUNT = 200


def list_geometry_columns(table: Table) -> list[str]:
    """Return the columns whose first text is a geometry."""
    head = table.frame.head(_PROBED_ROW_COUNT).to_numpy(object)
    first_texts = (
        next((cell for cell in cells if isinstance(cell, str) and len(cell) > 8), "")
        for cells in head.T
    )
    return [
        column
        for column, text in zip(table.frame.columns, first_texts, strict=True)
        if _WKT.match(text) or _GEOJSON.match(text) or _POSITION.match(text)
    ]


def read_geometry_column(table: Table, column: str) -> Places:
    """Return the column's shapes, with the CRS that its SRID names, if any."""
    texts = np.array(table.text(column), object)
    shapes = np.fromiter(map(_parse_geometry, texts), object)
    is_unreadable = shapely.is_missing(shapes) & np.array(
        [bool(re.search(r"\d", t)) for t in texts]
    )
    if is_unreadable.any():
        raise StandwiseError(
            f"{table.name}: column '{column}' has no valid geometry in rows "
            f"{listed(table.frame.index[is_unreadable])}. Excel and shapefiles cut long text short."
        )
    srids = {match[1] for text in texts if (match := _WKT.match(text)) and match[1]}
    if len(srids) > 1:
        raise StandwiseError(
            f"{table.name}: column '{column}' mixes SRIDs {listed(sorted(srids))}."
        )
    return Places(table, clean_shapes(shapes), parse_crs(srids.pop()) if srids else None)


def _parse_geometry(text: str) -> shapely.Geometry | None:
    if match := _WKT.match(text):
        return shapely.from_wkt(text[match.end() :], on_invalid="fix")
    if _GEOJSON.match(text):
        return shapely.from_geojson(text, on_invalid="ignore")
    matches = [_POSITION.fullmatch(part.strip()) for part in text.rstrip("; ").split(";")]
    positions: Array = np.array([(float(each[2]), float(each[1])) for each in matches if each])
    if len(positions) < len(matches):
        return None
    return shapely.Point(positions[0]) if len(positions) == 1 else shapely.LineString(positions)
