"""What a scene needs of one file, be it a raster or the canopy of a point cloud."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS

from standwise.arrays import Floats
from standwise.io.fingerprints import fingerprint
from standwise.io.grid import Window, transformed
from standwise.io.paths import file_name
from standwise.io.projections import metric_crs, project, project_shapes


class SourceFile(ABC):
    path: str
    crs: CRS | None
    transform: Affine
    window: Window
    is_picture = False  # it has no georeference, or is a map of such a picture
    picture_m: float | None = None  # for a map of a picture, that picture's pixels, if known

    @property
    def name(self) -> str:
        return file_name(self.path)

    @property
    def extents(self) -> list[Window]:
        """Disjoint rectangles outside which the file is known to hold no data."""
        return [self.window]

    def outline(self, crs: CRS | None, window: Window | None = None) -> Any:
        """Return the outline of the file, or of one of its windows."""
        window = window or self.window
        frame = shapely.segmentize(shapely.box(*window.bounds), max(window.shape) / 8)
        return project_shapes(transformed(frame, self.transform), self.crs, crs)

    def locate_pixels(self, x: Floats, y: Floats, crs: CRS | None) -> tuple[Floats, Floats]:
        """Return the fractional columns and rows of some coordinates."""
        x, y = project(x, y, crs, self.crs)
        if self.crs and self.crs.is_geographic:
            # A file's longitudes may run past 180°, or from 0° to 360°.
            period = math.tau / self.crs.axis_info[0].unit_conversion_factor
            centre, _ = self.transform @ (self.window.columns / 2, self.window.rows / 2)
            x = x - period * np.round((np.nan_to_num(x, posinf=0, neginf=0) - centre) / period)
        columns, rows = ~self.transform @ (x, y)
        return columns, rows

    def pixel_size(self, crs: CRS | None) -> float:
        """The side of a square with the central pixel's area, in the units of a CRS."""
        column, row = self.window.columns // 2, self.window.rows // 2
        pixel = transformed(shapely.box(column, row, column + 1, row + 1), self.transform)
        moved = project_shapes(pixel, self.crs, crs)
        return math.sqrt(abs(self.transform.determinant) if moved == pixel else moved.area)

    def metric_crs(self) -> tuple[CRS | None, float]:
        return metric_crs(
            self.crs, *(self.transform @ (self.window.columns / 2, self.window.rows / 2))
        )

    @abstractmethod
    def read(self, window: Window, bands: Sequence[int]) -> Floats:
        """Float32 bands of a window that may overhang, with NaN for nodata."""

    def is_empty(self, window: Window) -> bool:
        """Whether a window is known to hold only nodata, without the cost of reading it."""
        return False

    @property
    def cost(self) -> float:
        """About how many pixels could be read in the time that the whole file takes."""
        return self.window.size

    def overview(self, factor: float) -> SourceFile:
        """A copy that is quicker to read, and coarser by no more than a factor."""
        return self

    def legend(self) -> dict[int, str]:
        """The names of its class codes, if it has any."""
        return {}

    def state(self) -> tuple[Any, ...]:
        """All that decides what `read` gives."""
        return self._contents(), self.crs and self.crs.srs, self.transform[:6], self.window

    def _contents(self) -> str:
        return fingerprint(self.path)

    def checksum(self) -> int:
        """Enough to know the file again."""
        # Saved models hold checksums that were computed with y = row for a picture.
        transform = Affine.scale(self.transform.a) if self.is_picture else self.transform
        return zlib.crc32(repr((transform[:6], self.window)).encode())
