"""Stops a run that was given a surface model where it needs heights above the ground."""

import math
import re

import numpy as np

from standwise.errors import StandwiseError
from standwise.io.rasters.bands import is_chm_name
from standwise.io.rasters.content_names import split_words
from standwise.io.scenes.scene import Scene
from standwise.io.scenes.source import Source
from standwise.limits import TALLEST_TREE_M
from standwise.methods.surface_models import (
    MAX_GROUND_HEIGHT_M,
    describe_surface_evidence,
    exceeds_tree_relief,
)
from standwise.pipeline.heights import height_band
from standwise.pipeline.survey import Survey

SAMPLE_PIXEL_M, SAMPLE_SIDE, SAMPLE_COUNT = 1.0, 64, 16
_SURFACE_NAME = re.compile(r"(?<!n)dsm\b|surface ?model|highest ?hit")
_CANOPY_NAME = re.compile(r"chm\b|\bnorm(ali[sz]ed)?\b|canopy")


def check_canopy_layer(scene: Scene) -> None:
    """Raise if a source that is named as canopy heights, or whose file is, holds elevations."""
    band = height_band(scene)
    for source in scene.sources:
        is_named = source.bands[0] == band or is_chm_name(source.files[0].name)
        if is_named and len(source.bands) == 1:
            # A layer called "height" serves as elevation if it is higher than any tree.
            may_be_terrain = source.bands[0].label in ("height", "heights")
            _check_source(source, may_be_terrain=may_be_terrain)


def check_height_band(scene: Scene, label: str) -> None:
    """Raise if the band `label`, which is to be used as canopy heights, holds elevations."""
    for source in scene.sources:
        if [band.label for band in source.bands] == [label]:
            _check_source(source)


def check_single_band(scene: Scene, hint: str) -> None:
    """Raise if the scene's only band holds elevations. `hint` says how to use it regardless."""
    if len(scene.bands) == 1:
        _check_source(scene.sources[0], may_be_imagery=True, hint=f" {hint}")


def _check_source(
    source: Source, may_be_imagery: bool = False, may_be_terrain: bool = False, hint: str = ""
) -> None:
    if not source.rasters:  # a cloud's heights are measured from its terrain
        return
    grid = source.native_grid()
    scene = Scene([source], grid.at(max(grid.pixel_m, SAMPLE_PIXEL_M)) if grid.has_scale else grid)
    blocks = [
        scene.read(window.within(scene.grid.window), [source.bands[0].label]).values[0]
        for window in Survey(scene, by_pixel=True).windows(SAMPLE_SIDE, SAMPLE_COUNT)
    ]
    values = np.concatenate([block[np.isfinite(block) & (block != 0)] for block in blocks])
    if not len(values) or (may_be_terrain and values.min() > TALLEST_TREE_M):
        return
    name = " ".join(split_words(f"{source.files[0].name} {source.declared[0].name}"))
    is_named_surface = _SURFACE_NAME.search(name) and not _CANOPY_NAME.search(name)
    if is_named_surface and np.percentile(values, 1) > MAX_GROUND_HEIGHT_M:
        evidence = f"it is named as one, and 99% of it is above {np.percentile(values, 1):.4g}"
    elif may_be_imagery and not (values % 1).any():  # digital numbers
        return
    else:
        pixel_m = scene.grid.pixel_m if grid.has_scale else math.inf
        # A high minimum is normal for imagery, unless its range lets it be taken for heights.
        uses_floor = not may_be_imagery or values.max() <= TALLEST_TREE_M
        evidence = describe_surface_evidence(blocks, pixel_m, bool(uses_floor))
        if evidence and exceeds_tree_relief(blocks, pixel_m):
            raise StandwiseError(
                f"{source.name} is not canopy height in metres: it runs from {values.min():.4g} to "
                f"{values.max():.4g}, and its crowns are taller than any tree. If its unit is cm, "
                f"dm or mm, declare that, as with gdal_edit -units cm {source.files[0].name}.{hint}"
            )
    if evidence:
        raise StandwiseError(
            f"{source.name} looks like a surface model, not canopy height in metres: {evidence}. "
            "Subtract the terrain from these elevations with `standwise features`, as in "
            f"--layer ground=dtm.tif -f formula:chm={source.declared[0].label}-ground.{hint}"
        )
