"""The datum or CRS that a sheet declares, in a column or in the names of its coordinates."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from pyproj import CRS
from pyproj.database import query_crs_info
from pyproj.enums import PJType

from standwise.errors import StandwiseError, listed
from standwise.io.projections import is_earthly, parse_crs
from standwise.io.tables.headers import column_key
from standwise.io.tables.table import Table

_CRS_COLUMN = re.compile(
    r"(geodetic|horizontal|map|gps)?datum|crs|srs|srid|epsg(code)?"
    r"|coord(inate)?s?(reference)?sys(tem)?|referencesystem|spatialreference"
)
# Keys of cells that make no claim about the datum.
_NO_DATUM = re.compile(
    r"|-+|\.|\?|na|nan|null|none|unknown|notrecorded|utm(zone)?(\d\d?[a-z]?)?|latlong?|lonlat"
    r"|geographic|(decimal)?degrees"
)
# In German, Dutch and Swedish, Datum is a date.
_DATE = re.compile(
    r"\d|(jan|feb|m[aä]+r|mrt|apr|m[ae][ijy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])\D*\d"
    r"|.*\d[./-]\d+[./-]\d",
    re.IGNORECASE,
)


def check_declared_crs(table: Table) -> None:
    """Stop if the column that declares the rows' CRS has a value that is not recognised."""
    columns = _list_crs_columns(table)
    used_columns = [column for column in columns if any(_parse_crs_column(table, column))]
    for column in used_columns[:1] or columns:
        texts, systems = table.factorize(column)[1], _parse_crs_column(table, column)
        date_count = sum(bool(_DATE.match(text)) for text in texts)
        if column_key(column) == "datum" and not used_columns and date_count >= len(texts) / 2:
            continue
        if unknown_texts := [
            text
            for text, crs in zip(texts, systems, strict=True)
            if crs is None and not _NO_DATUM.fullmatch(column_key(text))
        ]:
            raise StandwiseError(
                f"{table.name}: column '{column}' has a datum or CRS that is not recognised: "
                f"{listed(unknown_texts, 4, '; ')}. Give the CRS of the coordinates with --crs, "
                "such as EPSG:4267 for latitude and longitude on NAD27, or put its EPSG code in "
                "that column."
            )


def read_declared_crs(table: Table, coordinate_columns: Sequence[str]) -> list[CRS | None]:
    """Return each row's declared CRS, or an empty list if the sheet declares none."""
    for column in _list_crs_columns(table):
        if any(systems := _parse_crs_column(table, column)):
            return [systems[code] for code in table.factorize(column)[0]]
    header = " ".join(f"{name} {table.units.get(name, '')}" for name in coordinate_columns)
    words = re.findall(r"[^\W_]+", header)
    # Some datums have the names of ordinary words, such as Lake and Cape.
    names = [name for name in (*map("".join, pairwise(words)), *words) if not name.isalpha()]
    for name in (*re.findall(r"[(\[](.{3,}?)[)\]]", header), *names):
        if datum := _find_datum(name):
            return [datum] * len(table.frame)
    return []


def _list_crs_columns(table: Table) -> list[str]:
    return [column for column in table.frame.columns if _CRS_COLUMN.fullmatch(column_key(column))]


def _parse_crs_column(table: Table, column: str) -> list[CRS | None]:
    """Return the CRS of each distinct text of `column`."""
    is_datum = "datum" in column_key(column)
    return [_parse_crs_cell(text, is_datum) for text in table.factorize(column)[1]]


def _parse_crs_cell(text: str, is_datum: bool) -> CRS | None:
    if match := re.fullmatch(r"(?:EPSG\W*)?(\d{4,5})(?:\.0)?", text, re.IGNORECASE):
        definition = match[1]
    elif _DATE.match(text) or _NO_DATUM.fullmatch(column_key(text)):
        return None
    elif re.match(r"\+\w+=|[A-Za-z]+:\S|[A-Z_]+\[", text):  # a PROJ string, a code or WKT
        definition = text
    else:
        # pyproj matches a name by its parts, and may return another CRS than the one meant.
        key = _get_datum_key(text.removeprefix("D_"))  # Esri's prefix for a datum
        definition = _load_datum_codes().get(key) or _load_long_name_codes().get(key, "")
    try:
        crs = parse_crs(definition)
    except StandwiseError:
        return None
    # In a column of dates, a year is also the EPSG code of a projected CRS.
    is_year = is_datum and bool(re.fullmatch(r"\d{4}(\.0)?", text)) and not crs.is_geographic
    return crs if is_earthly(crs) and not is_year else None


def _find_datum(name: str) -> CRS | None:
    code = _load_datum_codes().get(_get_datum_key(name))
    return parse_crs(code) if code else None


@cache
def _load_datum_codes() -> dict[str, str]:
    systems = query_crs_info("EPSG", PJType.GEOGRAPHIC_2D_CRS)
    return {_get_datum_key(each.name): each.code for each in systems}


@cache
def _load_long_name_codes() -> dict[str, str]:
    """Return EPSG codes by the full name of a datum, or the name of a projected CRS."""
    projected = query_crs_info("EPSG", PJType.PROJECTED_CRS)
    codes = {_get_datum_key(each.name): each.code for each in projected}
    # Of the CRSs on one datum, the first that EPSG registered is the usual one.
    for code in sorted(map(int, _load_datum_codes().values()), key=lambda n: (n < 4000, n)):
        if datum := CRS.from_epsg(code).datum:
            codes.setdefault(_get_datum_key(datum.name), str(code))
    return codes


def _get_datum_key(name: str) -> str:
    """Return the key that 'NAD27' and 'GCS NAD 1927' share."""
    return re.sub(r"^gcs|datum(of)?|ensemble|zone|19(?=\d\d(?!\d))", "", column_key(name))
