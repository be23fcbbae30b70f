"""A fitted model: all that prediction needs."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, SerializeAsAny, model_validator

from standwise.assessment.applicability import Applicability
from standwise.assessment.error_model import ErrorModel
from standwise.learners.blend import Blend
from standwise.learners.kinds import SINGLE_PREDICTORS
from standwise.learners.predictor import Predictor
from standwise.limits import MAX_CELL_PIXELS, MAX_CHIP
from standwise.pipeline.conditions import Condition
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.imagery import Imagery, Metres
from standwise.pipeline.land_rules import CanopyRule, LandFilter
from standwise.pipeline.targets import Classes, Quantity
from standwise.values import Value, by_kind, require

MIN_CHIP = 4
MAX_PLOT_PIXELS = 1e6


class Chips(Value):
    """The squares that a model of pictures learned from, and judges each map cell by."""

    side: Annotated[int, Field(ge=MIN_CHIP, le=MAX_CHIP)]  # in pixels of the imagery's resolution
    picture_m: Metres  # the pictures' own pixels


class Model(Value):
    target: Annotated[Quantity | Classes, Field(discriminator="kind")]
    imagery: Imagery
    cell_m: Metres | None  # None for a model of pixels or segments
    stack: Stack
    learner: str  # as given to --model
    predictor: Annotated[SerializeAsAny[Predictor], by_kind([*SINGLE_PREDICTORS, Blend])]
    conditions: list[Condition] = Field(default_factory=list)
    by: Literal["pixel", "vote", "object"] = "pixel"
    segmenting: str | None = None  # the method, unless the segments were the user's own
    chips: Chips | None = None
    applicability: Applicability
    # For a quantity only.
    error_model: ErrorModel | None = None
    land_filter: LandFilter | None = None
    canopy_rule: CanopyRule | None = None

    @property
    def bands(self) -> list[str]:
        return bands_in_use(self.stack, self.conditions, self.canopy_rule)

    @property
    def plot_side_m(self) -> float:
        """The side of the square over which a quantity's features are computed."""
        assert isinstance(self.target, Quantity)
        return 100 * math.sqrt(self.target.residuals.plot_ha)

    @property
    def repeats(self) -> int:
        return self.predictor.repeats if isinstance(self.predictor, Blend) else 1

    @model_validator(mode="after")
    def _check(self) -> Self:
        labels = {band.label for band in self.imagery.bands}
        require(labels >= set(self.bands), "a feature uses an unknown band")
        require(set(self.imagery.bright_values) == set(self.bands), "the bands do not agree")
        require(self.predictor.inputs == len(self.stack.names), "the features do not fit")
        require(self.predictor.outputs == self.target.outputs, "the outputs do not fit")
        judged = set(self.applicability.features)
        require(judged <= set(self.stack.names), "applicability uses an unknown feature")
        cell_pixels = (self.cell_m or self.imagery.resolution_m) / self.imagery.resolution_m
        require(0.999 <= cell_pixels <= MAX_CELL_PIXELS, "the cell does not fit the resolution")
        by_area = self.cell_m or self.by == "object"
        require(self.chips or not (by_area and self.predictor.margin), "a CNN needs pixels")
        if isinstance(self.target, Quantity):
            require(self.error_model, "a quantity needs an error model")
            plot_pixels = self.plot_side_m / self.imagery.resolution_m
            require(plot_pixels <= MAX_PLOT_PIXELS, "the plot area does not fit the resolution")
            require(not self.chips and self.by == "pixel", "a quantity has no chips or segments")
        if self.land_filter:
            is_known = set(self.land_filter.sampler.bands) <= set(self.bands)
            require(is_known, "the land filter uses an unknown band")
        if self.chips:
            stride = round(cell_pixels)
            fits = abs(cell_pixels - stride) < 1e-6 and stride <= self.chips.side
            require(self.cell_m and self.by == "pixel" and fits, "the cell does not fit the chip")
        return self


def bands_in_use(
    stack: Stack, conditions: Sequence[Condition], canopy_rule: CanopyRule | None = None
) -> list[str]:
    tested = [label for condition in conditions for label in condition.channel.labels]
    return list(
        dict.fromkeys([*stack.bands, *tested, *([canopy_rule.band] if canopy_rule else [])])
    )


def without_unused(
    stack: Stack, predictor: Predictor, kept: Sequence[str] = ()
) -> tuple[Stack, Predictor]:
    """Drop the features that a blend never looks at, so that the map does not compute them."""
    if not isinstance(predictor, Blend):
        return stack, predictor
    used = {stack.names[column] for column in predictor.used_columns}.union(kept)
    lean = Stack(
        features=[feature for feature in stack.features if used.intersection(feature.names)]
    )
    places = {name: column for column, name in enumerate(stack.names)}
    return lean, predictor.with_inputs([places[name] for name in lean.names])
