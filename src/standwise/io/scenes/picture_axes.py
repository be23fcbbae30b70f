"""Shapes on a picture with no georeference, whose y is either the row or, as in QGIS, -row."""

import numpy as np
import shapely

from standwise.arrays import Array
from standwise.errors import StandwiseError
from standwise.io.grid import PICTURE_TRANSFORM, Grid, transformed

# One reading must put this many times more of the shapes on the picture than the other.
MIN_OVERLAP_RATIO = 2


def orient_shapes(shapes: Array, grid: Grid) -> Array:
    """Return `shapes` with y = -row, mirrored if they were given with y = row."""
    mirrored: Array = transformed(shapes, PICTURE_TRANSFORM)
    picture = transformed(shapely.box(*grid.window.bounds), grid.transform)
    is_finite = np.isfinite(shapely.bounds(shapes)).all(axis=1)
    parts, mirrored_parts = (
        shapely.intersection(shapely.make_valid(each[is_finite]), picture)
        for each in (shapes, mirrored)
    )
    overlap, mirrored_overlap = (_measure_overlap(each, shapes) for each in (parts, mirrored_parts))
    if mirrored_overlap >= MIN_OVERLAP_RATIO * overlap:
        return mirrored if mirrored_overlap else shapes
    if (
        overlap >= MIN_OVERLAP_RATIO * mirrored_overlap
        or shapely.equals(parts, mirrored_parts).all()
    ):
        return shapes
    raise StandwiseError(
        "The shapes lie on both sides of y = 0, so on a picture with no georeference their y could "
        f"be the row (0 to {-picture.bounds[1]:g}) or, as in QGIS, minus the row. Clip them to the "
        "picture."
    )


def _measure_overlap(parts: Array, shapes: Array) -> float:
    """Return the area of `parts` or, if `shapes` are points, their count."""
    if (shapely.get_dimensions(shapes) == 2).any():
        return float(shapely.area(parts).sum())
    return float(np.count_nonzero(~shapely.is_empty(parts)))
