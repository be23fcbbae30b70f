"""Conditions such as chm>2 that tell canopy from ground and gaps. A model keeps its own."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from standwise.arrays import Booleans
from standwise.errors import StandwiseError
from standwise.io.fingerprints import digest
from standwise.io.grid import Window
from standwise.io.scenes.masks import Mask
from standwise.io.scenes.scene import Scene
from standwise.pipeline.features.channels import Channel, find_channel
from standwise.pipeline.heights import height_band
from standwise.pipeline.survey import Survey
from standwise.pipeline.targets import Classes, Quantity
from standwise.values import Value

COMPARISONS = {">": np.greater, ">=": np.greater_equal, "<": np.less, "<=": np.less_equal}
CANOPY_HEIGHT_M = 2.0


class Condition(Value):
    channel: Channel
    comparison: Literal[">", ">=", "<", "<="]
    threshold: float

    @classmethod
    def parse(cls, text: str, survey: Survey) -> Self:
        form = r"([\w.]+)\s*([<>]=?)\s*(-?(?:\d{1,30}(?:\.\d*)?|\.\d+))\s*m?"
        found = re.fullmatch(form, text.strip())
        if not found:
            raise StandwiseError(f'Write --keep "{text}" like "chm>2" or "ndvi>=0.4", in quotes.')
        fields = {
            "channel": find_channel(found[1], survey),
            "comparison": found[2],
            "threshold": float(found[3]),
        }
        return cls.model_validate(fields)

    def __str__(self) -> str:
        return f"{self.channel.name}{self.comparison}{self.threshold:g}"


def resolve_conditions(
    target: Quantity | Classes, conditions: Sequence[Condition], scene: Scene, mask: Mask | None
) -> Sequence[Condition]:
    """Return a model's `conditions`, or for a model of trees that has none, one on canopy height.

    Raises if neither `scene` nor `mask` separates that model's canopy from ground.
    """
    if not (isinstance(target, Classes) and target.needs_canopy_mask):
        return conditions
    if (band := height_band(scene)) is None:
        if mask:
            return conditions
        raise StandwiseError(
            "The model names trees, and has no rule that separates canopy from ground, so bare "
            "ground would get a species. Add canopy heights (--layer chm=PATH, a raster or a point "
            "cloud), or the canopy as polygons or a raster (--mask PATH)."
        )
    channel = Channel(name=band.label, formula="x", bands={"x": band.label})
    return [Condition(channel=channel, comparison=">", threshold=CANOPY_HEIGHT_M)]


@dataclass(frozen=True)
class ConditionMask:
    """Where every condition holds, or with `failing`, where one does not. Nodata is neither."""

    scene: Scene
    conditions: Sequence[Condition]
    within: Mask | None = None
    failing: bool = False

    @property
    def fingerprint(self) -> str:
        conditions = [condition.model_dump() for condition in self.conditions]
        text = json.dumps(conditions, default=np.ndarray.tolist)
        within = self.within and self.within.fingerprint
        return digest(self.scene.fingerprint, text, within, self.failing)

    def read(self, window: Window) -> Booleans:
        holds, known = np.ones(window.shape, bool), np.ones(window.shape, bool)
        for condition in self.conditions:
            values = condition.channel.read(self.scene.read(window, condition.channel.labels))
            holds &= COMPARISONS[condition.comparison](values, condition.threshold)
            known &= np.isfinite(values)
        chosen = known & ~holds if self.failing else holds
        return chosen & self.within.read(window) if self.within else chosen
