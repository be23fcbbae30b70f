"""The files that a path, folder or glob stands for."""

import glob
import os
from collections.abc import Collection
from os import PathLike
from pathlib import Path, PurePath
from typing import Any

from standwise.errors import StandwiseError
from standwise.io import urls
from standwise.io.input_registry import get_registry

RASTER_SUFFIXES = frozenset(
    {".tif", ".tiff", ".vrt", ".img", ".jp2", ".png", ".jpg", ".jpeg", ".asc", ".hdr"}
)
VECTOR_SUFFIXES = frozenset(
    {".gpkg", ".shp", ".geojson", ".json", ".kml", ".kmz", ".gpx", ".zip", ".fgb", ".gdb", ".gml"}
)
CLOUD_SUFFIXES = frozenset({".las", ".laz"})


def file_name(path: str | PathLike[str]) -> str:
    """The last part of a path or URL, fit to be shown."""
    text = os.fspath(path)
    return PurePath(urls.without_secrets(text) if urls.is_url(text) else text).name or text


def existing_file(given: str | PathLike[str]) -> Path:
    _refuse_url(given)
    path = Path(given).expanduser()
    if not path.exists():
        raise StandwiseError(f"There is no file {given}.")
    get_registry().add_inputs([path])
    return path


def may_exist(text: str) -> bool:
    """False only for what is plainly a local path with nothing there."""
    # A layer or class may follow a colon; one letter before it is a drive.
    paths = text, *(part for part in text.rsplit(":", 1)[:1] if len(part) > 1)
    is_there = (os.path.exists(os.path.expanduser(path)) for path in paths)  # noqa: PTH110, PTH111
    return urls.is_url(text) or glob.has_magic(text) or any(is_there)


def matching_files(given: str | PathLike[str], suffixes: Collection[str]) -> list[Path]:
    """The file itself, or the files of these kinds in a folder or matching a glob, in order.

    The run stops if one of them changes before its results are published.
    """
    paths = _list_files(given, suffixes)
    get_registry().watch_inputs(paths)
    return paths


def _list_files(given: str | PathLike[str], suffixes: Collection[str]) -> list[Path]:
    _refuse_url(given)
    path = Path(given).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        candidates = list(path.iterdir())
    elif glob.has_magic(str(path)):
        candidates = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    else:
        raise StandwiseError(f"There is no file or folder {given}.")
    found = (file for file in candidates if file.suffix.lower() in suffixes and file.name[0] != ".")
    # Windows would sort paths whatever their case, and another tile would win an overlap.
    return sorted(found, key=lambda file: file.parts)


def _refuse_url(given: Any) -> None:
    if urls.is_url(given):
        raise StandwiseError(f"Only rasters are read by URL: download {file_name(given)} first.")


def data_file(path: Path) -> Path:
    """The file to open: for an ENVI header, the data beside it."""
    if path.suffix.lower() != ".hdr":
        return path
    for suffix in (
        "",
        ".img",
        ".dat",
        ".bsq",
        ".bil",
        ".bip",
        ".raw",
        ".bin",
        ".envi",
        ".tif",
        ".tiff",
    ):
        for name in (path.stem + suffix, path.stem + suffix.upper()):
            if path.with_name(name).is_file():
                return path.with_name(name)
    raise StandwiseError(f"{path.name} is an ENVI header, but its data file is not beside it.")


def is_cloud(given: Any) -> bool:
    """Whether a source is point files. A folder that holds rasters as well is not."""
    items = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(item, str | PathLike) for item in items):
        return False
    if any(map(urls.is_url, items)):
        return all(PurePath(file_name(item)).suffix.lower() in CLOUD_SUFFIXES for item in items)
    found = [f for item in items for f in _list_files(item, CLOUD_SUFFIXES | RASTER_SUFFIXES)]
    return bool(found) and all(path.suffix.lower() in CLOUD_SUFFIXES for path in found)
