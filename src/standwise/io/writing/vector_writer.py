"""Shapes and their attributes, written to a GeoPackage at once or batch by batch."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import shapely
from pyogrio import raw, write_dataframe
from pyogrio.errors import DataLayerError, DataSourceError
from pyogrio.util import vsi_path
from pyproj import CRS

from standwise.arrays import Array
from standwise.errors import StandwiseError

# GDAL before 3.7, as in older QGIS, warns about later versions.
_OPTIONS = {"VERSION": "1.2"}
_RESERVED = ("fid", "geom", "geometry")


def is_taken_for_url(path: Path) -> bool:
    """pyogrio cuts a path at a ! or a ; and would then read or write some other file."""
    return bool(vsi_path(path) != str(path))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        try:
            yield
        except (DataSourceError, DataLayerError) as error:
            raise StandwiseError(f"{path.name} could not be written: {error}") from error


def write_shapes(path: Path, layer: str, frame: Any, shapes: Array, crs: CRS | None) -> Any:
    """Write a frame's rows with their shapes, and return them as a GeoDataFrame.

    A column gains _given if a GeoPackage reserves its name, or cannot tell it from an earlier one.
    """
    import geopandas as gpd

    taken, names = set(_RESERVED), []
    for name in frame.columns:
        while name.lower() in taken:
            name += "_given"
        taken.add(name.lower())
        names.append(name)
    placed = gpd.GeoDataFrame(frame.set_axis(names, axis=1), geometry=shapes, crs=crs)
    content = io.BytesIO()  # see is_taken_for_url
    with _writing(path):
        write_dataframe(placed, content, layer=layer, driver="GPKG", dataset_options=_OPTIONS)
    path.write_bytes(content.getbuffer())
    return placed


def append_polygons(
    path: Path, layer: str, shapes: Array, columns: Mapping[str, Array], crs: CRS | None
) -> None:
    """The first batch makes the file. Later ones must have the same columns."""
    if is_taken_for_url(path):
        raise StandwiseError(f"{path.name} cannot be written to a path with ! or ; in it.")
    with _writing(path):
        raw.write(
            str(path),
            shapely.to_wkb(shapes),
            list(columns.values()),
            list(columns),
            layer=layer,
            driver="GPKG",
            geometry_type="Polygon",
            crs=crs.to_wkt() if crs else None,
            append=path.exists(),
            dataset_options=_OPTIONS,
        )
