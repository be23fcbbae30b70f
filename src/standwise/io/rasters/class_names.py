"""The class names of any raster, from the places where GIS programs keep them."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio.io import MemoryFile

from standwise.io.names import CONTROL_CODES, name_key, plain_name
from standwise.io.paths import file_name
from standwise.io.tables.numbers import to_number
from standwise.io.tables.text import decode_text
from standwise.io.urls import is_remote

# GDAL's codes for a column's type and usage.
_STRING_TYPE = "2"
_NAME_USAGE, _MIN_USAGE, _MAX_USAGE, _VALUE_USAGE = "2", "3", "4", "5"
# ENVI and ERDAS give a name to the code of pixels that have no class.
_NO_CLASS_KEYS = ("unclassified", "nodata", "no_data", "unlabelled", "unlabeled")
_NOT_A_NAME = re.compile(r"\s*[-+]?[\d.,]*\s*|#[0-9a-fA-F]{6,8}")
# Rows and columns that are compared with a style. Few rows touch few of a large file's blocks.
_STYLE_SAMPLE_SHAPE = (64, 1024)
# A style may omit the classes that its author hides.
_MAX_UNSTYLED_COUNT = 8


def read_legend(dataset: Any) -> dict[int, str]:
    """Return the names of the codes in a dataset's first band, from the first source with any."""
    for read in (_read_tags, _read_gdal_names, _read_qgis_style):
        names = {code: plain_name(name) for code, name in sorted(read(dataset).items())}
        if name_key(names.get(0, "")) in _NO_CLASS_KEYS:
            del names[0]
        if names := {code: name for code, name in names.items() if name}:
            return names
    return {}


def _read_tags(dataset: Any) -> dict[int, str]:
    """Read standwise's own tags, or the flags of the CF conventions."""
    tags = dataset.tags(1)
    names = {int(k[6:]): name for k, name in tags.items() if re.fullmatch(r"CLASS_\d+", k)}
    codes = re.findall(r"-?\d+", tags.get("flag_values", ""))
    meanings = tags.get("flag_meanings", "").split()
    if not names and len(codes) == len(meanings):
        return dict(zip(map(int, codes), meanings, strict=True))
    return names


def _read_gdal_names(dataset: Any) -> dict[int, str]:
    """Read category names or an attribute table. rasterio exposes neither, but a VRT holds both."""
    # GDAL would ask a server for a .vat.dbf file, even where it may not list directories.
    settings = {"CPL_VSIL_CURL_ALLOWED_FILENAME": dataset.name} if is_remote(dataset.name) else {}
    with rasterio.Env(**settings):
        # Tiles of heights come by the thousand, and floats have names only in a sidecar file.
        if dataset.dtypes[0].startswith("float") and len(dataset.files) == 1:
            return {}
        with MemoryFile(ext=".vrt") as memory:
            rasterio.shutil.copy(dataset, memory.name, driver="VRT")
            data = memory.read()
    # The rest holds paths and metadata, which may be in another encoding than the names.
    first_band = data.partition(b"</VRTRasterBand>")[0]
    parsers = {b"CategoryNames": _parse_categories, b"GDALRasterAttributeTable": _parse_table}
    for tag, parse in parsers.items():
        if match := re.search(b"<%b[ >].*</%b>" % (tag, tag), first_band, re.DOTALL):
            text, _ = decode_text(match[0], file_name(dataset.name))
            if names := parse(ElementTree.fromstring(CONTROL_CODES.sub("", text))):
                return names
    return {}


def _parse_categories(categories: ElementTree.Element) -> dict[int, str]:
    return {code: each.text for code, each in enumerate(categories) if each.text}


def _parse_table(table: ElementTree.Element) -> dict[int, str]:
    fields = table.findall("FieldDefn")
    rows = [[cell.text or "" for cell in row] for row in table.findall("Row")]
    columns = list(zip(*rows, strict=True))
    usages = [field.findtext("Usage") for field in fields]
    headers = [field.findtext("Name", "").casefold() for field in fields]

    def rank(index: int) -> tuple[bool, int, bool]:
        # Of a table's levels of classification, the finest names its codes.
        has_name_header = bool(re.search("name|class|label", headers[index]))
        return usages[index] == _NAME_USAGE, len(set(columns[index]) - {""}), has_name_header

    text_indices = [
        index
        for index, cells in enumerate(columns)
        if fields[index].findtext("Type") == _STRING_TYPE
        and not all(map(_NOT_A_NAME.fullmatch, cells))
    ]
    if not text_indices:
        return {}
    names = columns[max(text_indices, key=rank)]
    if _VALUE_USAGE in usages or "value" in headers:
        index = usages.index(_VALUE_USAGE) if _VALUE_USAGE in usages else headers.index("value")
        codes = columns[index]
    elif _MIN_USAGE in usages and _MAX_USAGE in usages:
        codes = columns[usages.index(_MIN_USAGE)]
        if codes != columns[usages.index(_MAX_USAGE)]:
            return {}  # ranges of a quantity
    else:
        start, step = float(table.get("Row0Min", 0)), float(table.get("BinSize", 1))
        codes = tuple(str(start + step * index) for index in range(len(rows)))
    return _pair_codes(zip(codes, names, strict=True))


def _read_qgis_style(dataset: Any) -> dict[int, str]:
    path = Path(dataset.name).with_suffix(".qml")
    try:
        entries = ElementTree.parse(path).iterfind(".//colorPalette/paletteEntry")
    except OSError, ElementTree.ParseError:
        return {}
    pairs = [(entry.get("value", ""), entry.get("label", "")) for entry in entries]
    names = _pair_codes(pairs)
    if not names or _has_value_labels(names):
        return {}
    # A style outlives the raster that it was made for, and applies to any file of the same stem.
    shape = tuple(np.minimum(dataset.shape, _STYLE_SAMPLE_SHAPE).tolist())
    values = np.unique(dataset.read(1, out_shape=shape, masked=True).compressed())
    unlisted_count = np.isfinite(np.setdiff1d(values, list(names))).sum()
    return names if unlisted_count <= max(len(pairs), _MAX_UNSTYLED_COUNT) else {}


def _has_value_labels(names: dict[int, str]) -> bool:
    """Return whether each label is its own code, in any number format and with one unit."""
    units = set()
    for code, name in names.items():
        match = re.fullmatch(r"\s*([-+]?\d(?:[\d.,\s]*\d)?)(.*)", name)
        if not match or code not in (to_number(match[1], mark) for mark in ".,"):
            return False
        units.add(match[2].strip().removesuffix("s"))
    return units == {""} or len(units) == 1 < len(names)


def _pair_codes(pairs: Iterable[tuple[str, str]]) -> dict[int, str]:
    matches = ((re.fullmatch(r"(-?\d+)(\.0*)?", code), name) for code, name in pairs)
    return {int(match[1]): name for match, name in matches if match and name}
