"""A point cloud as a source: its one band is canopy height, and its points serve `-f points`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
from scipy import ndimage

from standwise.arrays import Array, Booleans, Floats
from standwise.errors import StandwiseError
from standwise.io.clouds.cloud import Cloud, Points, open_cloud
from standwise.io.clouds.notes import check_heights, cloud_notes
from standwise.io.clouds.store import StoredFile
from standwise.io.fingerprints import digest
from standwise.io.grid import Bounds, Grid, Window, transformed
from standwise.io.projections import project, project_shapes
from standwise.io.rasters.bands import Band
from standwise.io.scenes.source import Source
from standwise.io.scenes.source_file import SourceFile
from standwise.io.unshared import PerThread
from standwise.methods.point_metrics import highest

# A point takes about as long to read and normalise as this many pixels.
PIXELS_A_POINT = 15


class _Recent(PerThread):
    """A tile asks for its canopy and then for its points, and one triangulation serves both."""

    box: Any = None
    points: Points


@dataclass(frozen=True)
class _Reader:
    cloud: Cloud
    recent: _Recent

    def points(self, box: Any) -> Points:
        """At least the points within a box."""
        if self.recent.box is None or not self.recent.box.contains(box):
            self.recent.points, self.recent.box = self.cloud.heights(box.bounds), box
        return self.recent.points


class _Canopy(SourceFile):
    """The canopy heights over one file, on a lattice that all of the cloud's files share."""

    def __init__(self, file: StoredFile, bounds: Bounds, reader: _Reader) -> None:
        self.path, self.crs, self._reader = str(file.path), reader.cloud.crs, reader
        size = reader.cloud.pixel_m / reader.cloud.metres_per_unit
        left, bottom, right, top = np.divide(bounds, size)
        corner = Window.covering(left, -top, right, -bottom)
        self.transform = Affine.scale(size, -size) @ Affine.translation(corner.left, corner.top)
        self.window = Window(0, 0, *corner.shape)

    def metric_crs(self) -> tuple[CRS | None, float]:
        return self.crs, self._reader.cloud.metres_per_unit

    @property
    def cost(self) -> float:
        return PIXELS_A_POINT * self._reader.cloud.point_count / len(self._reader.cloud.files)

    def read(self, window: Window, bands: Sequence[int]) -> Floats:
        padded = window.padded(1)
        points = self._reader.points(
            transformed(shapely.box(*window.padded(2).bounds), self.transform)
        )
        rows, columns = points.pixels(Grid(self.crs, self.transform, *self.window.shape))
        heights = highest(rows - padded.top, columns - padded.left, points.height, padded.shape)
        # A pixel that no pulse happened to hit takes the mean of its neighbours.
        known, around = np.isfinite(heights), np.ones((3, 3))
        sums, counts = (
            ndimage.convolve(each, around) for each in (np.nan_to_num(heights), known * 1.0)
        )
        filled = np.where(known, heights, sums / np.where(counts >= 3, counts, np.nan))
        return np.asarray(filled[None, 1:-1, 1:-1], np.float32)


@dataclass(frozen=True)
class CloudSource(Source):
    reader: _Reader

    @property
    def fingerprint(self) -> str:
        return digest(self.reader.cloud.fingerprint, self.bands)

    def get_extents(self, grid: Grid) -> Array:
        """Return the bounding box of each file's points, in the pixels of `grid`."""
        cloud = self.reader.cloud
        boxes = shapely.box(*np.transpose(cloud.bounds))
        return np.asarray(grid.to_pixels(project_shapes(boxes, cloud.crs, grid.crs)))

    def notes(self) -> list[str]:
        check_heights(self.reader.cloud)  # only now have enough points been read
        return cloud_notes(self.reader.cloud)

    def rescale(self, factor: float) -> None:
        if factor != 1:
            raise StandwiseError(f"--scale is for imagery, and {self.name} is a point cloud.")

    def points(self, grid: Grid, window: Window) -> tuple[Floats, Floats, Floats, Booleans]:
        """The points in and near a window: column and row on its grid, height, and first return."""
        crs = self.reader.cloud.crs
        box = transformed(shapely.box(*window.bounds), grid.transform)
        reach = 0.01 / self.reader.cloud.metres_per_unit
        points = self.reader.points(
            project_shapes(box, grid.crs, crs).envelope.buffer(reach).envelope
        )
        columns, rows = ~grid.transform @ project(points.x, points.y, crs, grid.crs)
        # A point exactly on a pixel's left or top edge belongs to it, whatever the rounding.
        return columns + 1e-6, rows + 1e-6, points.height, points.is_first


def open_cloud_source(
    given: Any,
    resources: ExitStack,
    crs: CRS | None,
    dtm: Any,
    layer: str = "",
    vertical_crs: Any = None,
) -> CloudSource:
    cloud = open_cloud(given, resources, crs, dtm, vertical_crs=vertical_crs)
    cloud.correct_wide_bounds()
    reader = _Reader(cloud, _Recent())
    files = [_Canopy(*pair, reader) for pair in zip(cloud.files, cloud.bounds, strict=True)]
    bands, declared = [Band(name="chm", layer=layer)], [Band(name="chm")]
    return CloudSource(cloud.name, files, bands, declared, reader, findings=cloud.findings)
