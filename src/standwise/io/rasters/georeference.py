"""Where a raster file lies: its transform and CRS, or the coordinates of a plain picture."""

from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from pyproj import CRS

from standwise.errors import StandwiseError
from standwise.io.grid import PICTURE_AXES_TAG, PICTURE_TRANSFORM
from standwise.io.projections import is_earthly, parse_crs
from standwise.io.urls import is_url

MAX_CONTROL_POINT_ERROR_PIXELS = 0.5


def read_georeference(
    dataset: Any, name: str, assumed_crs: CRS | None, is_result: bool
) -> tuple[Affine, CRS | None, bool]:
    """Return the transform, the CRS, and whether the file is a picture or a map of one."""
    transform, crs = dataset.transform, dataset.crs
    if transform.is_degenerate:
        raise StandwiseError(f"{name} has pixels of no size.")
    if transform.is_identity:
        if not (dataset.gcps[0] or dataset.tags(ns="RPC")):
            return PICTURE_TRANSFORM, None, True
        transform, crs = _fit_control_points(dataset, name), dataset.gcps[1]
    elif is_result and not crs:
        if PICTURE_AXES_TAG in dataset.tags():
            return transform, None, True
        if transform.e > 0:  # release 0.1.0 wrote maps of pictures with y = row
            return PICTURE_TRANSFORM @ transform, None, True
    declared_crs = parse_crs(crs.to_wkt()) if crs else _read_projection_file(dataset.name)
    # An engineering CRS ties the file to no place, so it does not contradict the assumed one.
    if declared_crs is None or (is_earthly(assumed_crs) and not is_earthly(declared_crs)):
        return transform, assumed_crs, False
    return transform, declared_crs, False


def _fit_control_points(dataset: Any, name: str) -> Affine:
    """Return the affine transform through the ground control points, if one fits them all."""
    points = np.array([(each.col, each.row, 1, each.x, each.y) for each in dataset.gcps[0]])
    if len(points) >= 3 and np.isfinite(points).all():
        origin = points[0, 3:]
        coefficients, _, rank, _ = np.linalg.lstsq(points[:, :3], points[:, 3:] - origin)
        # Rounding leaves a north-up image without a rotation of 1e-16.
        coefficients[np.abs(coefficients) < 1e-10 * np.abs(coefficients[:2]).max()] = 0
        transform = Affine.translation(*origin) @ Affine(*coefficients.T.ravel())
        if rank == 3 and not transform.is_degenerate:
            errors = np.array(~transform @ tuple(points[:, 3:].T)) - points[:, :2].T
            if np.abs(errors).max() <= MAX_CONTROL_POINT_ERROR_PIXELS:
                return transform
    raise StandwiseError(
        f"{name} is georeferenced only by {'control points' if len(points) else 'RPCs'}, which no "
        f"affine transform fits. Rectify it first, as with gdalwarp {name} rectified.tif."
    )


def _read_projection_file(path: str) -> CRS | None:
    """GDAL reads a picture's world file, but not the .prj beside it."""
    if is_url(path):
        return None
    beside = Path(path).with_suffix(".prj")
    return parse_crs(beside.read_text("utf-8", "replace")) if beside.is_file() else None
