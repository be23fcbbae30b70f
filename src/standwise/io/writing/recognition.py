"""Recognising results that have no checksum: those of release 0.1.0, or moved without it."""

import csv
import hashlib
import io
import json
import sqlite3
import struct
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from standwise.arrays import Integers
from standwise.io.input_registry import get_registry
from standwise.io.names import plain_name
from standwise.io.writing.checksums import list_layers, open_geopackage, read_legend_texts
from standwise.io.writing.tiff import BLOCK_OFFSETS, BLOCK_SIZES, ENTRY, TYPE_BYTES

# Each table that a command writes has all the columns of one of these sets.
COLUMN_SETS = (
    {"stand", "share_unmapped"},
    {"id", "observed", "predicted"},
    {"class", "mapped_ha"},
    {"class", "mapped_px"},
    {"class", "before_ha", "after_ha"},
    {"class", "before_px", "after_px"},
    {"agb_mg_ha", "n_stems"},
    {"agb_kg", "left_out"},
    {"experiment", "scenario", "repeat"},
    {"stratum", "stratum_points"},
)
LAYERS = ("crowns", "regions", "plots", "sample")
GEOPACKAGE_VERSION = 10200
# The start of the SHA-256 of each file that `study --init` wrote.
STUDY_DIGESTS = (
    "d55ff4bade644d67",
    "560294df0cd682fb",
    "f060c93559a36fc4",
    "b55ca10c90923365",
)
SIMULATED_IMAGES = (
    "simulated_forest.tif", "image.tif", "photograph.tif", "hyperspectral.tif", "wide_area.tif",
)  # fmt: skip
SIMULATED_ORIGIN = (32626, 500_000, 5_200_000)  # EPSG code, west, south
_FORMAT_ERRORS = (
    ValueError,
    KeyError,
    TypeError,
    csv.Error,
    sqlite3.Error,
    BadZipFile,
    RasterioError,
)


def has_output_format(path: Path) -> bool:
    """Return whether `path` has the structure that standwise gives files of its suffix."""
    try:
        match path.suffix.lower():
            case ".tif" | ".tiff":
                return _is_output_raster(path)
            case ".gpkg":
                return _is_output_geopackage(path)
            case ".csv":
                return _is_output_csv(path)
            case ".xlsx":
                return _is_output_workbook(path)
            case ".standwise":
                with ZipFile(path) as archive:
                    return "model.json" in archive.namelist()
            case ".html":
                return b"<footer>Made with standwise " in path.read_bytes()
            case ".png" | ".pdf":
                return b"Matplotlib" in path.read_bytes()
            case ".json":
                return bool({"rmse", "overall_accuracy"} & set(json.loads(path.read_bytes())))
            case ".toml":
                text = path.read_text(encoding="utf-8")
                return hashlib.sha256(text.encode()).hexdigest().startswith(STUDY_DIGESTS)
    except _FORMAT_ERRORS:
        return False
    return path.name.lower().endswith((".vat.dbf", ".vat.cpg"))


def has_original_legend(path: Path) -> bool:
    """Return whether the .aux.xml at `path` has no class name or table that its raster lacks."""
    try:
        if not (texts := set(read_legend_texts(path)) - {""}):
            return True
        with _open_raster(path.with_name(path.name.removesuffix(".aux.xml"))) as dataset:
            return texts <= set(map(plain_name, dataset.tags(1).values()))
    except ParseError, RasterioError:
        return False


def is_simulated_input(path: Path) -> bool:
    """Return whether `path` is among the inputs of `demo` or `study --simulate`."""
    if get_registry().command not in ("demo", "study"):
        return False
    # Example pictures are in pictures/SITE/CLASS.
    directory = path.parent.parent.parent.parent if path.suffix == ".png" else path.parent
    images = [path] if path.suffix == ".tif" else [directory / name for name in SIMULATED_IMAGES]
    is_input_directory = directory.name == "inputs" or directory.name.endswith("-data")
    return is_input_directory and any(map(_is_simulated_raster, filter(Path.is_file, images)))


def _open_raster(path: Path) -> Any:
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(path)


def _is_simulated_raster(path: Path) -> bool:
    try:
        with _open_raster(path) as dataset:
            epsg, bounds = dataset.crs and dataset.crs.to_epsg(), dataset.bounds
    except RasterioError:
        return False
    return (epsg, bounds.left, round(bounds.bottom, -2)) == SIMULATED_ORIGIN


def _is_output_raster(path: Path) -> bool:
    """GDAL copies the software tag, but an edit clears the COG layout or resizes a block."""
    with _open_raster(path) as dataset:
        return (
            dataset.tags().get("TIFFTAG_SOFTWARE", "").startswith("standwise")
            and dataset.tags(ns="IMAGE_STRUCTURE").get("LAYOUT") == "COG"
            and _has_contiguous_blocks(path)
        )


def _has_contiguous_blocks(path: Path) -> bool:
    """Return whether the full-resolution blocks of a BigTIFF fill the end of the file."""
    with path.open("rb") as file:
        byte_order, version, _, _, directory_offset = struct.unpack("<2sHHHQ", file.read(16))
        if (byte_order, version) != (b"II", 43):
            return False
        file.seek(directory_offset)
        entry_count = int.from_bytes(file.read(8), "little")
        entries = {
            code: rest for code, *rest in ENTRY.iter_unpack(file.read(entry_count * ENTRY.size))
        }

        def read_index(code: int) -> Integers:
            kind, count, data = entries[code]
            if (byte_count := count * TYPE_BYTES[kind]) > len(data):
                file.seek(int.from_bytes(data, "little"))
                data = file.read(byte_count)
            values = np.frombuffer(data, f"<u{TYPE_BYTES[kind]}", count)
            return values[values > 0].astype(np.int64)

        offsets, sizes = read_index(BLOCK_OFFSETS), read_index(BLOCK_SIZES)
    # Each block has a leader and a trailer of 4 bytes.
    next_offsets = np.append(offsets, path.stat().st_size + 4)[1:]
    return np.array_equal(offsets + sizes + 8, next_offsets)


def _is_output_geopackage(path: Path) -> bool:
    with open_geopackage(path) as database:
        layers = list_layers(database)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if len(layers) != 1 or layers[0] not in LAYERS or version != GEOPACKAGE_VERSION:
            return False
        cursor = database.execute(f"SELECT * FROM {layers[0]}")
        header = [column[0] for column in cursor.description]
        return layers[0] in ("crowns", "regions") or _is_output_table(header, cursor)


def _is_output_csv(path: Path) -> bool:
    data = path.read_bytes()
    rows = csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""))
    return data.endswith(b"\r\n") and _is_output_table(next(rows), rows)


def _is_output_workbook(path: Path) -> bool:
    from python_calamine import CalamineWorkbook

    with ZipFile(path) as archive:
        # XlsxWriter declares this version. A spreadsheet program that saves the file puts its own.
        if b"<AppVersion>12.0000<" not in archive.read("docProps/app.xml"):
            return False
    with CalamineWorkbook.from_path(path) as workbook:
        sheet = workbook.get_sheet_by_index(0, load_merged_cells=False)
        rows: Iterator[list[Any]] = iter(sheet.to_python())
        return len(workbook.sheet_names) == 1 and _is_output_table(next(rows, []), rows)


def _is_output_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bool:
    if "stratum_points" in header and get_registry().command != "features":
        index = header.index("reference")
        return all(len(row) == len(header) and row[index] in ("", None) for row in rows)
    if get_registry().command == "features":
        # The table has the labels' own columns, and then the features, whose names vary.
        values = [float(row[-1]) for row in rows if row and row[-1] != ""]
        return len(header) > 1 and bool(values)
    return any(columns <= set(header) for columns in COLUMN_SETS)
