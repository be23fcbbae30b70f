"""Height metrics from the points of each plot or cell, as a feature."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
import shapely
from pydantic import Field, model_validator

from standwise.arrays import Floats
from standwise.errors import StandwiseError
from standwise.io.grid import Window
from standwise.io.scenes.scene import Block
from standwise.lengths import Length
from standwise.limits import MAX_POINT_SQUARE, check_limit
from standwise.methods.point_metrics import (
    MENG_METRICS,
    POINT_METRICS,
    SOTHE_METRICS,
    point_metrics,
)
from standwise.pipeline.areas import Areas
from standwise.pipeline.features.base import Feature
from standwise.pipeline.survey import Survey
from standwise.specs import PixelLength, unknown
from standwise.values import require

SETS = {"all": POINT_METRICS, "meng": MENG_METRICS, "sothe": SOTHE_METRICS}


class PointMetrics(Feature):
    kind: Literal["points"] = "points"
    band: str  # the cloud's canopy heights, which stand for it
    metrics: tuple[str, ...]
    # On pixel maps, of the squares that share metrics.
    side: Annotated[int, Field(ge=1, le=MAX_POINT_SQUARE)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.metrics and set(self.metrics) <= set(POINT_METRICS), "unknown metrics")
        return self

    @property
    def names(self) -> list[str]:
        return [self.band.removesuffix("chm") + metric for metric in self.metrics]

    @property
    def bands(self) -> list[str]:
        return [self.band]

    @property
    def margin(self) -> int:
        return self.side - 1

    @property
    def scratch_planes(self) -> int:
        return 8 + 2 * len(POINT_METRICS)

    @property
    def summary_planes(self) -> int:
        return 8

    def fill(self, block: Block, out: Floats) -> None:
        rows, columns = (np.arange(*span) // self.side for span in block.window.ranges)
        squares = Window(rows[0], columns[0], rows[-1] - rows[0] + 1, columns[-1] - columns[0] + 1)
        values = self._over(block, Areas.of_cells(squares, self.side))
        out[:] = values[:, rows - rows[0]][:, :, columns - columns[0]]

    def summarise(self, block: Block, areas: Areas) -> Floats:
        is_covered = np.isfinite(areas.mean(block.band(self.band)[None]))
        return np.where(is_covered, self._over(block, areas), np.float32(np.nan))

    def _over(self, block: Block, areas: Areas) -> Floats:
        x, y, heights, is_first = block.scene.points(self.band, areas.window)
        metric_indices = [POINT_METRICS.index(name) for name in self.metrics]

        def measure(row_edges: Floats, column_edges: Floats) -> Floats:
            rows, columns = len(row_edges) - 1, len(column_edges) - 1
            index: Any = slice(None)
            if areas.polygon is not None:
                cells = np.where(shapely.contains_xy(areas.polygon, x, y), 0, -1)
            else:
                row_edges = row_edges + areas.window.top
                if rows == 1:  # a moved window, which holds few of the tile's points
                    index = np.flatnonzero((y > row_edges[0]) & (y <= row_edges[1]))
                row = np.searchsorted(row_edges, y[index]) - 1
                column = np.searchsorted(column_edges + areas.window.left, x[index]) - 1
                cells = np.where((column >= 0) & (column < columns), row * columns + column, -1)
            values = point_metrics(cells, heights[index], is_first[index], rows * columns)
            return values[metric_indices].reshape(-1, rows, columns)

        return areas.apply(measure)


@dataclass(frozen=True)
class PointsSpec:
    """Height percentiles and densities of a point cloud, given as SOURCE or --layer."""

    metrics: Annotated[
        tuple[str, ...],
        Field(description="all, meng (21), sothe (6), or names such as zmax+h90+d10"),
    ] = ("all",)
    size: Annotated[
        PixelLength | None,
        Field(description="on pixel maps, the side that points are gathered over"),
    ] = None

    def fit(self, survey: Survey) -> list[PointMetrics]:
        for name in self.metrics:
            if name.lower() not in (*SETS, *POINT_METRICS):
                raise unknown("point metric", name, [*SETS, *POINT_METRICS])
        metrics = dict.fromkeys(
            each for name in self.metrics for each in SETS.get(name.lower(), [name.lower()])
        )
        clouds, pixel_m = survey.scene.clouds, survey.scene.grid.pixel_m
        if not clouds:
            raise StandwiseError(
                "-f points needs a point cloud, as SOURCE or as --layer NAME=PATH."
            )
        # Twice the canopy's pixel holds enough points to leave few squares empty.
        sizes = [self.size or Length(2 * cloud.native_grid().pixel_m, False) for cloud in clouds]
        sides = [size.pixels(pixel_m) for size in sizes]
        check_limit(max(sides), MAX_POINT_SQUARE, "The size of -f points is", "pixels")
        return [
            PointMetrics(band=cloud.bands[0].label, metrics=tuple(metrics), side=side)
            for cloud, side in zip(clouds, sides, strict=True)
        ]
