"""What `biomass`, `species` and `cover` have in common between their labels and their folds.

Each opens its labels as a `Problem`. The command then samples it for its one `Recipe`, and a study
for all of its recipes at once.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol

from standwise.arrays import Array, Booleans, Integers
from standwise.commands.options import MappingOptions
from standwise.io.scenes.scene import Scene
from standwise.jobs.opening import mask_of
from standwise.jobs.training.recipes import Recipe
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.resolution import working_resolution
from standwise.pipeline.samples import Samples
from standwise.pipeline.surface_check import check_canopy_layer
from standwise.pipeline.survey import Survey
from standwise.pipeline.validation import Design


@dataclass(frozen=True, kw_only=True)
class Sampled:
    """The labels that could be used, with their features and their grouped folds."""

    target: str
    noun: str
    ids: Array
    sites: Array
    samples: Samples
    design: Design
    notes: Sequence[str]
    names: Sequence[str] = ()  # of the classes
    background: int | None = None  # the class that is learned, but not scored
    segments: Samples | None = None  # the pixels of each label's main segment
    whole: Integers | None = None  # what no fold splits, if that is more than the design's groups
    apart: Booleans | None = None  # of samples that overlap, some that do not

    def by(self, unit: str) -> tuple[Samples, Samples]:
        """What a model of pixels, votes or objects learns from, and what it judges labels by."""
        tests = select_tests(unit, self.samples, self.segments)
        return self.samples if unit == "vote" else tests, tests


def select_tests(unit: str, pixels: Samples, segment_pixels: Samples | None) -> Samples:
    """Return the samples that labels are predicted from: by pixel, vote or object."""
    if unit == "pixel" or segment_pixels is None or not len(pixels.owners):
        return pixels
    return segment_pixels if unit == "vote" else segment_pixels.means()


class Problem(Protocol):
    @property
    def survey(self) -> Survey:
        """Of the imagery that the labels are in."""

    @property
    def ground(self) -> Scene:
        """What would be mapped."""

    def recipe(self, request: Any) -> Recipe:
        """For a request that differs from the problem's own in features and learner at most."""

    def sample(self, stack: Stack, margin: int) -> Sampled: ...


def working_survey(
    request: MappingOptions, native: Scene, cell_m: float | None, resources: ExitStack
) -> Survey:
    check_canopy_layer(native)
    scene = native.at(working_resolution(request.resolution, native.grid.pixel_m, cell_m))
    return Survey(scene, cell_m is None, mask_of(request, scene, resources))
