"""Checksums of published files, kept in a manifest in each output directory."""

import hashlib
import json
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from xml.etree import ElementTree

from standwise.io.writing.locks import hold_lock

MANIFEST = ".standwise-checksums"
RASTER_SUFFIXES = (".tif", ".tiff")
# Hashing a whole raster of gigabytes would slow every run, so a larger one is sampled.
MAX_FULLY_HASHED_BYTES, SAMPLE_COUNT, SAMPLE_BYTES = 16 << 20, 256, 16 << 10
# Indexes and bookkeeping, which a GIS may refresh without any edit.
_GEOPACKAGE_INTERNALS = ("gpkg_", "rtree_", "sqlite_")


def compute_checksum(path: Path) -> str:
    """Return a digest of the content of `path` that viewing or copying the file does not change."""
    with suppress(sqlite3.Error, ElementTree.ParseError):  # a damaged file is hashed as bytes
        if path.suffix.lower() == ".gpkg":
            return _hash_geopackage(path)
        if path.name.endswith(".aux.xml"):
            return hashlib.sha256(json.dumps(read_legend_texts(path)).encode()).hexdigest()
    size = path.stat().st_size
    with path.open("rb") as file:
        if path.suffix.lower() not in RASTER_SUFFIXES or size <= MAX_FULLY_HASHED_BYTES:
            return hashlib.file_digest(file, "sha256").hexdigest()
        # A COG starts with its tags and block index, which every edit by GDAL or libtiff changes.
        digest = hashlib.sha256(str(size).encode() + file.read(MAX_FULLY_HASHED_BYTES // 4))
        for index in range(1, SAMPLE_COUNT + 1):
            file.seek(size * index // SAMPLE_COUNT - SAMPLE_BYTES)
            digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()


def read_legend_texts(path: Path) -> list[str]:
    """Return the class names and attribute tables in an .aux.xml, without a GIS's statistics."""
    root = ElementTree.parse(path)
    names = [element.text or "" for element in root.iter("Category")]
    tables = root.iter("GDALRasterAttributeTable")
    return names + [text.strip() for table in tables for text in table.itertext() if text.strip()]


def open_geopackage(path: Path) -> closing[sqlite3.Connection]:
    """Open `path` read-only, with any edits in its write-ahead log, and create no file."""
    log = Path(f"{path}-wal")
    mode = "mode=ro" if log.is_file() and log.stat().st_size else "immutable=1"
    return closing(sqlite3.connect(f"file:{_escape_uri_path(path)}?{mode}", uri=True))


def _escape_uri_path(path: Path) -> str:
    # SQLite rejects a host, which is how `as_uri` writes a Windows share.
    uri = path.absolute().as_uri().removeprefix("file:")
    return uri if uri.startswith("///") else f"//{uri}"


def list_layers(database: sqlite3.Connection) -> list[str]:
    rows = database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
    return sorted(name for (name,) in rows if not name.startswith(_GEOPACKAGE_INTERNALS))


def _hash_geopackage(path: Path) -> str:
    digest = hashlib.sha256()
    with open_geopackage(path) as database:
        for table in ("gpkg_geometry_columns", *list_layers(database)):
            quoted_name = table.replace('"', '""')
            cursor = database.execute(f'SELECT * FROM "{quoted_name}"')
            digest.update(ascii([table, *(column[0] for column in cursor.description)]).encode())
            for row in cursor:
                for value in row:
                    digest.update(value if type(value) is bytes else b"%a," % (value,))
    return digest.hexdigest()


def read_manifest(directory: Path) -> dict[str, list[str]]:
    """Return the accepted checksums of each file name. A damaged manifest counts as empty."""
    try:
        manifest = json.loads((directory / MANIFEST).read_bytes())
    except FileNotFoundError, NotADirectoryError, ValueError:
        return {}
    entries = manifest.items() if isinstance(manifest, dict) else ()
    return {name: checksums for name, checksums in entries if isinstance(checksums, list)}


def update_manifest(directory: Path, entries: Mapping[str, list[str]]) -> None:
    """Set the accepted checksums of some file names. An empty list removes its name."""
    path, temporary_file = directory / MANIFEST, directory / f"{MANIFEST}.partial"
    # Runs that write different files may share the directory.
    with hold_lock(directory / f"{MANIFEST}.lock", blocking=True):
        merged = read_manifest(directory) | dict(entries)
        if manifest := {name: checksums for name, checksums in merged.items() if checksums}:
            temporary_file.unlink(missing_ok=True)
            temporary_file.write_text(json.dumps(manifest, indent=1), encoding="utf-8")
            temporary_file.replace(path)
        else:
            path.unlink(missing_ok=True)
