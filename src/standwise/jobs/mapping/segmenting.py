"""The segments of `--by vote` and `--by object`: making or reading them, and their classes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from standwise.arrays import Floats
from standwise.errors import StandwiseError
from standwise.io.scenes.masks import Mask
from standwise.io.scenes.scene import Scene
from standwise.pipeline.heights import height_band
from standwise.pipeline.map_bands import MapBands
from standwise.pipeline.mapping import Mapper
from standwise.pipeline.objects import Segments, votes
from standwise.pipeline.segments import is_method, segment_scene
from standwise.pipeline.targets import Classes


def segments_of(
    given: Any, scene: Scene, mask: Mask | None, tile_size: int | None, scratch: Path
) -> tuple[Segments, str | None]:
    """The segments, and the method that made them unless they are the user's."""
    from standwise.io.labels.vectors import read_on_scene

    if given is None or is_method(given):
        method = given or ("crowns" if height_band(scene) else "regions")
        batches = [batch.shapes for batch in segment_scene(scene, method, mask, tile_size, scratch)]
        if not batches:
            raise StandwiseError(f"{method} found no segments in {scene.name}.")
        return Segments(np.concatenate(batches), scene), method
    places = read_on_scene(given, "the segments", scene)
    shapes = places.shapes
    if not (shapely.area(shapes) > 0)[scene.meets(shapes)].any():
        raise StandwiseError(f"{places.table.name} has no polygons on {scene.name}.")
    return Segments(
        shapes, scene, {name: column.to_numpy() for name, column in places.table.frame.items()}
    ), None


def classify_segments(
    bands: MapBands, mapper: Mapper, segments: Segments, path: Path, tile_size: int | None, key: Any
) -> Floats:
    """Each segment's values of the map's planes. Its class is also written to `path`.

    `key` is as for `write_map`.
    """
    model, target, measure = bands.model, bands.model.target, bands.model.applicability
    assert isinstance(target, Classes)
    classes = target.outputs

    def voted(planes: Floats) -> Floats:
        values = bands(planes)
        values[:classes] = votes(values[:classes])
        return values

    if model.by == "vote":
        values, heights = segments.summarise(
            replace(mapper, predict=voted), len(bands.names) + 2, tile_size, path.parent, key
        )
        values[:, -1] = np.where(
            np.isnan(values[:, -2]), np.nan, values[:, -2] <= measure.threshold
        )
    else:
        measuring = replace(mapper, predict=lambda planes: planes, judge=None)
        means, heights = segments.summarise(
            measuring, len(model.stack.names), tile_size, path.parent, key
        )
        planes = means.T[:, None]
        values = np.concatenate(
            [bands(planes), bands.judge(planes, np.ones(planes.shape[1:], bool))]
        )[:, 0].T
    _write_crowns(path, segments, target, values, heights)
    return values


def _write_crowns(
    path: Path, segments: Segments, target: Classes, values: Floats, heights: Floats
) -> None:
    """The user's own columns come first. Where one has the name of ours, ours ends in _mapped."""
    import pandas as pd

    from standwise.io.writing.vector_writer import write_shapes

    known, grid = np.flatnonzero(np.isfinite(values[:, 0])), segments.scene.grid
    names, uncalibrated = target.names, values[known, : target.outputs].astype(float)
    first, second = np.argsort(-uncalibrated, axis=1, kind="stable").T[:2]
    probabilities = target.calibrate(uncalibrated.T).T
    ours = {
        "class": np.array(names, object)[first],
        "probability": probabilities[np.arange(len(known)), first].round(4),
        "runner_up": np.array(names, object)[second],
        "runner_up_probability": probabilities[np.arange(len(known)), second].round(4),
        grid.area_column: shapely.area(segments.shapes[known]) * grid.metres_per_unit**2,
        "height_m": heights[known],
        "inside_applicability": values[known, -1] == 1,
    }
    own = {
        name: column[known] for name, column in segments.columns.items() if name.lower() != "fid"
    } or {"id": known + 1}
    taken = {name.lower() for name in own}
    columns = own | {
        f"{name}_mapped" if name in taken else name: column for name, column in ours.items()
    }
    write_shapes(path, "crowns", pd.DataFrame(columns), segments.shapes[known], grid.crs)
