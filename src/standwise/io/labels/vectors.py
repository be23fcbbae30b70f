"""Vector files and GeoDataFrames, as a table and its shapes."""

import io
import math
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from standwise.arrays import Array
from standwise.errors import StandwiseError, listed
from standwise.inputs import TableInput
from standwise.io.labels.dbase import read_dbase_layer
from standwise.io.names import name_key
from standwise.io.paths import VECTOR_SUFFIXES, existing_file
from standwise.io.projections import is_earthly, parse_crs
from standwise.io.tables.table import TABLE_SUFFIXES, Table
from standwise.io.writing.vector_writer import is_taken_for_url
lazy from standwise.io.scenes.scene import Scene

# These say how to draw a placemark. Its 'id' is made by a program, and would hide its name.
_KML_OWN = ["id", "altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon"]
# A GPS track is an outline if it ends within this fraction of its length from its start...
MAX_OUTLINE_GAP = 0.05
# ...and its area over its squared length, 0.06 for a square, is not that of a walk out and back.
MIN_TRACK_COMPACTNESS = 0.01


@dataclass(frozen=True)
class Places:
    table: Table
    shapes: Array  # Shapely geometries, None where a row has none
    crs: CRS | None


def clean_shapes(shapes: Array) -> Array:
    """Return valid 2D shapes, with polygons for closed lines and None for empty shapes."""
    shapes = shapely.force_2d(shapes)
    for index in np.flatnonzero(shapely.get_dimensions(shapes) == 1):
        shapes[index] = _fill_outline(shapes[index])
    invalid = ~shapely.is_valid(shapes) & ~shapely.is_missing(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    shapes[shapely.is_empty(shapes)] = None
    return shapes


def _fill_outline(line: shapely.Geometry) -> shapely.Geometry:
    """Return the area inside `line`, or `line` itself unless each of its parts is closed."""
    polygons = []
    for part in shapely.get_parts(shapely.line_merge(line)):
        vertices = shapely.get_coordinates(part)
        gap = math.dist(vertices[0], vertices[-1])
        if len(vertices) < 4 or not gap <= MAX_OUTLINE_GAP * part.length:
            return line
        polygon = shapely.make_valid(
            shapely.Polygon(vertices), method="structure", keep_collapsed=False
        )
        if polygon.area <= (MIN_TRACK_COMPACTNESS * part.length**2 if gap else 0):
            return line
        polygons.append(polygon)
    return reduce(shapely.symmetric_difference, polygons) if polygons else line


def drop_unlocated(shapes: Array) -> Array:
    """Return `shapes` with None for those whose coordinates are missing or infinite."""
    located = shapes.copy()
    located[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
    return located


def from_geodataframe(frame: Any, name: str, notes: Sequence[str] = ()) -> Places:
    shapes = clean_shapes(frame.geometry.to_numpy())
    crs = parse_crs(frame.crs.to_wkt()) if frame.crs else None
    # A GeoPackage with no CRS says so by naming an 'undefined' one.
    known = crs is not None and is_earthly(crs) and not crs.name.lower().startswith("undefined")
    # GeoJSON that names no CRS is said to be in degrees, whatever it holds.
    is_wrong = crs and crs.is_geographic and (np.abs(shapely.bounds(shapes)) > 400).any(1).all()
    table = Table.from_frame(pd.DataFrame(frame.drop(columns=frame.geometry.name)), name)
    table = replace(table, notes=(*table.notes, *notes))
    return Places(table, shapes, crs if known and not is_wrong else None)


def _addresses(path: Path) -> list[str]:
    """What GDAL is to open: the file, or those in an archive, at any depth."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = list(map(PurePosixPath, archive.namelist()))
        inside = (each for member in members for each in (member, member.parent))
        return [
            f"/vsizip/{{{path}}}/{member}"
            for member in dict.fromkeys(inside)
            if member.suffix.lower() in VECTOR_SUFFIXES - {".json", ".zip"}
            and not member.name.startswith(".")
        ]
    if path.suffix.lower() == ".shp":
        beside = {file.suffix.lower() for file in path.parent.iterdir() if file.stem == path.stem}
        if lacking := sorted({".dbf", ".shx"} - beside):
            raise StandwiseError(
                f"A shapefile is several files, and {path.name} lacks its {listed(lacking)}. "
                "Copy them all."
            )
    return [f"/vsisubfile/0,{path}" if is_taken_for_url(path) else str(path)]


def _read_layer(path: Path, address: str, layer: str) -> tuple[Any, tuple[str, ...]]:
    """Return the layer's frame, and notes on how it was read."""
    if not address.lower().endswith(".shp"):
        return pyogrio.read_dataframe(address, layer=layer, on_invalid="fix"), ()
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            file_names = [PurePosixPath(member).name for member in archive.namelist()]
            _check_shapefile_length(
                zipfile.Path(archive, address.removeprefix(f"/vsizip/{{{path}}}/"))
            )
    else:
        _check_shapefile_length(path)
        file_names = [file.name for file in path.parent.iterdir()]
    has_cpg = f"{layer}.cpg".lower() in map(str.lower, file_names)
    return read_dbase_layer(address, path.name, has_cpg)


def _has_rows(address: str, layer: str) -> bool:
    return len(pyogrio.read_dataframe(address, layer=layer, max_features=1, on_invalid="fix")) > 0


def _check_shapefile_length(path: Path | zipfile.Path) -> None:
    """Raise if a .shp file is truncated. GDAL would read the missing shapes as null."""
    with path.open("rb") as file:
        expected_bytes = 2 * int.from_bytes(file.read(28)[24:], "big")
        actual_bytes = file.seek(0, io.SEEK_END)
    if actual_bytes < expected_bytes:
        raise StandwiseError(
            f"{path.name} is truncated: it has {actual_bytes:,} of {expected_bytes:,} bytes. "
            "Copy or download it again."
        )


def _read_layers(path: Path, chosen: str | None) -> tuple[dict[str, Any], list[str]]:
    """Return the layers that hold shapes, by name, and notes on how they were read."""
    try:
        layers = [
            (address, name)
            for address in _addresses(path)
            for name, shape in pyogrio.list_layers(address)
            if shape is not None
        ]
        names = listed(name for _, name in layers)
        if chosen is None and path.suffix.lower() == ".gpx":
            filled = (n for n in ("waypoints", "tracks", "routes") if _has_rows(layers[0][0], n))
            chosen = next(filled, "waypoints")
        if chosen is not None:
            layers = [each for each in layers if name_key(each[1]) == name_key(chosen)]
            if not layers:
                raise StandwiseError(f"{path.name} has no layer '{chosen}'. It has {names}.")
        if len({name for _, name in layers}) < len(layers):
            raise StandwiseError(f"{path.name} holds layers of the same name: {names}. Unzip it.")
        results = {name: _read_layer(path, address, name) for address, name in layers}
    except (DataSourceError, DataLayerError, zipfile.BadZipFile, UnicodeDecodeError) as error:
        raise StandwiseError(f"{path.name} cannot be read as a vector file or a table.") from error
    frames = {name: frame for name, (frame, _) in results.items() if len(frame)}
    return frames, [note for _, notes in results.values() for note in notes]


def read_vectors(
    path: Path, wanted: Sequence[Sequence[str]] = (), layer: str | None = None
) -> Places:
    """The layer that has shapes and the wanted columns. A KML file's folders count as one layer."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Non closed ring")
        frames, notes = _read_layers(path, layer)
    if not frames:
        raise StandwiseError(f"{path.name} holds no shapes.")
    if path.suffix.lower() in (".kml", ".kmz"):
        placemarks = pd.concat(frames.values(), ignore_index=True)
        frames = {"": placemarks.drop(columns=_KML_OWN, errors="ignore")}
    layers = {name: from_geodataframe(frame, path.name, notes) for name, frame in frames.items()}
    found = {
        name: sum(places.table.find(*column) is not None for column in wanted)
        for name, places in layers.items()
    }
    fitting = [name for name in layers if found[name] == len(wanted)]
    if len(fitting) > 1:
        remedy = (
            "Name one with --sheet." if wanted else f"Name one, as in {path.name}:{fitting[0]}."
        )
        raise StandwiseError(f"{path.name} has several layers: {listed(fitting)}. {remedy}")
    return layers[max(found, key=found.__getitem__)]


def read_places(
    given: TableInput, name: str, wanted: Sequence[Sequence[str]], layer: str | None
) -> Places | None:
    """A vector file, or a GeoDataFrame to be called `name`. None for a sheet or a plain frame."""
    if isinstance(given, pd.DataFrame):
        return from_geodataframe(given, name) if hasattr(given, "active_geometry_name") else None
    path = existing_file(given)
    return None if path.suffix.lower() in TABLE_SUFFIXES else read_vectors(path, wanted, layer)


def read_on_scene(
    given: Any, name: str, scene: Scene, wanted: Sequence[Sequence[str]] = ()
) -> Places:
    """A vector file, or a GeoDataFrame to be called `name`, in the scene's map coordinates."""
    is_frame = hasattr(given, "geometry")
    places = (
        from_geodataframe(given, name) if is_frame else read_vectors(existing_file(given), wanted)
    )
    crs = places.crs or scene.image_crs
    return Places(places.table, scene.project_shapes(places.shapes, crs), scene.grid.crs)


def projected_crs(given: Any) -> CRS | None:
    """The CRS of a vector file or GeoDataFrame, if it is one and has one in metres or feet."""
    if isinstance(given, str | Path) and Path(given).suffix.lower() in VECTOR_SUFFIXES:
        try:
            text = pyogrio.read_info(_addresses(existing_file(given))[0], layer=0)["crs"]
        except DataSourceError, DataLayerError, zipfile.BadZipFile, IndexError:
            # Reading the labels will say why.
            return None
    else:
        text = given.crs if hasattr(given, "geometry") else None
    crs = parse_crs(str(text)) if text else None
    return crs if crs and crs.is_projected else None


def polygon_parts(shapes: Array) -> Array:
    parts = shapely.get_parts(shapely.get_parts(shapes))
    return np.asarray(parts[shapely.get_dimensions(parts) == 2])
