"""A user's terrain model, read at the places of points."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS

from standwise.arrays import Floats
from standwise.errors import StandwiseError
from standwise.inputs import SourceInput
from standwise.io.grid import Bounds, Window
from standwise.io.projections import project
from standwise.io.scenes.placement import Mosaic
from standwise.io.scenes.source import open_source

FINEST_PIXEL_M = 0.25


class TerrainRaster:
    """Elevations are in the declared unit, or else that of its CRS. `crs` is the cloud's."""

    def __init__(
        self, given: SourceInput, resources: ExitStack, crs: CRS | None, bounds: list[Bounds]
    ) -> None:
        source = open_source(given, resources, crs, layer="dtm", is_imagery=False)
        self.name, self.paths = source.name, [Path(file.path) for file in source.files]
        if len(source.bands) != 1 or source.files[0].is_picture:
            raise StandwiseError(f"--dtm needs one georeferenced band: {self.name} is not that.")
        outlines = shapely.STRtree([file.outline(crs) for file in source.files])
        if not outlines.query(shapely.box(*np.transpose(bounds))).size:
            raise StandwiseError(f"{self.name} does not overlap the cloud. Check the CRS of each.")
        native = source.native_grid()
        for file in source.rasters:
            index = file.indexes[0] - 1
            file.unit_factors[index] = file.length_units[index] or native.metres_per_unit
        self._crs, self._grid = crs, native.at(max(native.pixel_m, FINEST_PIXEL_M))
        self._mosaic = Mosaic(source, self._grid)

    @property
    def fingerprint(self) -> str:
        return self._mosaic.source.fingerprint

    def at(self, x: Floats, y: Floats) -> Floats:
        """Metres, bilinear between the pixels that have values. NaN on a pixel that has none."""
        if not len(x):
            return np.empty(0)
        columns, rows = ~self._grid.transform @ project(x, y, self._crs, self._grid.crs)
        window = Window.covering(columns.min(), rows.min(), columns.max(), rows.max()).padded(2)
        values = self._mosaic.read(window, [0])[0]
        top, left = np.floor(rows - 0.5).astype(int), np.floor(columns - 0.5).astype(int)
        down, across = rows - 0.5 - top, columns - 0.5 - left
        top, left = top - window.top, left - window.left
        total, weights = np.zeros(len(x)), np.zeros(len(x))
        for row, column in np.ndindex(2, 2):
            corner = values[top + row, left + column]
            weight = (down if row else 1 - down) * (across if column else 1 - across)
            weight[np.isnan(corner)] = 0
            total += weight * np.nan_to_num(corner)
            weights += weight
        weights[np.isnan(values[top + (down >= 0.5), left + (across >= 0.5)])] = np.nan
        return total / weights
