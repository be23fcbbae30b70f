"""How labels are split for validation: by group, or as far apart as the map lies from them."""

from dataclasses import replace

import numpy as np
import shapely

from standwise.arrays import Array, Floats
from standwise.commands.options import MappingOptions
from standwise.errors import StandwiseError
from standwise.pipeline.survey import Survey
from standwise.pipeline.validation import Design
from standwise.specs import unknown

MAP_PLACES = 1000
KINDS = ("spatial", "grouped")


def validation_kind(request: MappingOptions) -> str:
    """Spatial, unless a probability sample makes held-out labels a fair sample of the map."""
    kind, _, column = (request.design or "random").partition(":")
    if kind.lower() not in ("random", "systematic", "stratified") or bool(column) != (
        kind.lower() == "stratified"
    ):
        raise StandwiseError(
            f"--design is random, systematic or stratified:COL, not '{request.design}'."
        )
    asked = (request.validation or KINDS[bool(request.design)]).lower()
    if asked not in KINDS:
        raise unknown("kind of validation", asked, KINDS)
    return asked


def reported_design(
    request: MappingOptions, survey: Survey, shapes: Array, grouped: Design
) -> Design:
    """Spatial folds if they are wanted and the labels are clustered; else the design as it is."""
    from standwise.assessment.spatial_folds import spatial_folds

    if validation_kind(request) != "spatial" or not len(map_places := _map_places(survey)):
        return grouped
    places = shapely.get_coordinates(shapely.centroid(shapes))
    folds = spatial_folds(places, grouped.groups, map_places, grouped.fold_count)
    return grouped if folds is None else replace(grouped, folds=folds, assign_folds=None)


def _map_places(survey: Survey) -> Floats:
    """Random places on the ground that will be mapped, in map coordinates."""
    # The seed is fixed, so that spatial folds depend on the geometry alone.
    random, found = np.random.default_rng(0), []
    for block in survey.blocks:
        wanted = np.isfinite(block.values).any(axis=0)
        pixels = np.argwhere(wanted & survey.mask.read(block.window) if survey.mask else wanted)
        found.append(pixels[random.random(len(pixels)) < 0.2] + block.window[:2])
    rows, columns = random.permutation(np.concatenate(found))[:MAP_PLACES].T + 0.5
    return np.column_stack(survey.scene.grid.transform @ (columns, rows))
