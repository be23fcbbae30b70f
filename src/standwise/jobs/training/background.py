"""Sothe's background class: ground and gaps, which a CNN is taught so that it can ignore them."""

from dataclasses import replace

import numpy as np
import shapely

from standwise.errors import StandwiseError
from standwise.io.grid import transformed
from standwise.io.scenes.masks import Mask
from standwise.jobs.training.labelled import Labelled
from standwise.pipeline.survey import Survey

BACKGROUND = "background"
SIDE = 16


def with_background(crowns: Labelled, survey: Survey, ground: Mask, seed: int) -> Labelled:
    """Add squares that hold ground, as many as a class has labels on average."""
    scene = survey.scene
    squares = [square for block in survey.blocks for square in block.window.split(SIDE)]
    wanted = max(10, len(crowns) // len(set(crowns.values)))
    found: list[shapely.Polygon] = []
    for at in np.random.default_rng(seed).permutation(len(squares)):
        if len(found) < wanted and ground.read(squares[at]).any():
            found.append(shapely.box(*squares[at].bounds))
    if len(found) < 2:
        raise StandwiseError("There is no background to sample: nearly every pixel passes --keep.")
    ids = np.array([f"{BACKGROUND} {number + 1}" for number in range(len(found))], object)
    return replace(
        crowns,
        ids=np.append(crowns.ids, ids),
        shapes=np.append(crowns.shapes, transformed(np.array(found), scene.grid.transform)),
        values=np.append(crowns.values, [BACKGROUND] * len(found)),
        strata=np.append(crowns.strata, [""] * len(found)),
        group_names=np.append(crowns.group_names, ids),
        unit_columns={
            name: np.append(values, [""] * len(found))
            for name, values in crowns.unit_columns.items()
        },
    )
