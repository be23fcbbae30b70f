"""A list of plots that stands alone, with no image: its names, areas and outlines."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely
from pyproj import CRS

from standwise.arrays import Array, Floats
from standwise.errors import Problems, listed
from standwise.inputs import TableInput
from standwise.io.labels.places import ID_NAMES, Labels
from standwise.io.labels.vectors import read_places
from standwise.io.projections import metric_crs, project_shapes
from standwise.io.tables.measures import open_table
from standwise.io.tables.table import Table


@dataclass(frozen=True)
class PlotList:
    table: Table
    ids: list[str]
    shapes: Array | None  # None for a sheet
    crs: CRS | None

    def measure_outlines(self) -> Floats:
        """Return each outline's area on the ground in m², or NaN for a plot that has none."""
        areas = np.full(len(self.ids), np.nan)
        if self.shapes is not None and self.crs is not None:
            for at in np.flatnonzero(shapely.area(self.shapes) > 0):
                shape, _, metres = self._on_ground(self.shapes[at])
                areas[at] = shape.area * metres**2
        return areas

    def with_outlines(self, radius_m: float | None, side_m: float | None) -> Self:
        """Points become circles or squares, which `biomass` can use as they are."""
        if self.shapes is None or self.crs is None:
            return self
        shapes = self.shapes.copy()
        for at in np.flatnonzero(shapely.get_dimensions(shapes) == 0):
            point, crs, metres = self._on_ground(shapes[at])
            sizes = (size and size / metres for size in (radius_m, side_m))
            outline = Labels(self.table, [], np.array([point])).with_plot_size(*sizes).shapes[0]
            shapes[at] = project_shapes(outline, crs, self.crs)
        return replace(self, shapes=shapes)

    def _on_ground(self, shape: shapely.Geometry) -> tuple[shapely.Geometry, CRS | None, float]:
        crs, metres = metric_crs(self.crs, shape.centroid.x, shape.centroid.y)
        return project_shapes(shape, self.crs, crs), crs, metres


def read_plot_list(given: TableInput, id_column: str | None, sheet: str | None) -> PlotList:
    names = [id_column] if id_column else ID_NAMES
    places = read_places(given, "the plots", [names], sheet)
    table = places.table if places else open_table(given, "the plots", [names], sheet)
    column = table.column(*names)
    ids = table.text(column)
    with Problems() as problems:
        if blank := [row for row, name in zip(table.frame.index, ids, strict=True) if not name]:
            problems.add(f"{table.name} has no {column} in rows {listed(blank)}.")
        if repeated := [name for name, count in Counter(ids).items() if name and count > 1]:
            problems.add(f"{table.name} must list each plot once, but repeats {listed(repeated)}.")
    return PlotList(table, ids, *((places.shapes, places.crs) if places else (None, None)))
