"""Example pictures, from their folders to their chips and folds."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

import numpy as np

from standwise.arrays import Booleans, Integers
from standwise.assessment.tallies import MIN_GROUPS
from standwise.commands.cover import CoverRequest
from standwise.errors import Problems
from standwise.io.grid import Window
from standwise.io.scenes.scene import Scene
from standwise.jobs.opening import mask_of
from standwise.jobs.training.cover_groups import Groups, design_folds, group_pictures
from standwise.jobs.training.cover_pictures import Layout, check_scales, lay_out, read_library
from standwise.jobs.training.cover_recipes import (
    chip_learner,
    fit_features,
    for_chips,
    named_chip_learner,
)
from standwise.jobs.training.crowns import in_natural_order
from standwise.jobs.training.lacking import check_features
from standwise.jobs.training.problem import Sampled
from standwise.jobs.training.recipes import Recipe
from standwise.pipeline.chips import chips_a_picture, sample_chips
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.samples import Samples
from standwise.pipeline.survey import Survey


@dataclass(frozen=True, kw_only=True)
class SampledPictures(Sampled):
    groups: Groups
    windows: list[Window]  # of each picture in the layout's sheet
    corners: Integers  # of each chip there
    most_chips: int


@dataclass(frozen=True)
class PictureProblem:
    request: CoverRequest
    layout: Layout
    groups: Groups
    # Features are fitted to the pictures, so the model and its scores do not depend on the source.
    survey: Survey
    source: Survey
    notes: list[str]

    @classmethod
    def open(cls, request: CoverRequest, native: Scene, resources: ExitStack) -> Self:
        with Problems() as problems:
            with problems.checking():
                named = named_chip_learner(request)
            library = read_library(request, native)
            with problems.checking():
                layout = lay_out(request, native, library)
                library = layout.library
            groups = group_pictures(request, library)
        by_pixel = bool(named and named.margin)
        pictures = Survey(layout.sheet, by_pixel)
        source = Survey(layout.source, by_pixel, mask_of(request, layout.source, resources))
        check_scales(pictures, source)
        return cls(request, layout, groups, pictures, source, list(groups.notes))

    @property
    def ground(self) -> Scene:
        return self.source.scene

    def recipe(self, request: CoverRequest) -> Recipe:
        named = for_chips(named_chip_learner(request), request, self.layout.chips.side)
        is_grey = self.layout.library.is_grey
        features, stack, lacking = fit_features(request, self.survey, named, is_grey)
        return Recipe(features, stack, chip_learner(request, named, stack), lacking)

    def sample(self, stack: Stack, margin: int) -> SampledPictures:
        request, layout = self.request, self.layout
        chip, step = layout.chips.side, layout.step
        most = request.max_chips or chips_a_picture(layout.windows, chip, step)

        def chop(stack: Stack) -> tuple[Samples, Integers]:
            return sample_chips(
                layout.sheet, stack, layout.windows, chip, step, most, request.seed, margin
            )

        samples, corners = chop(stack)
        check_features(
            samples, stack, self.survey, "picture", lambda some: chop(some)[0], MIN_GROUPS
        )
        kept = samples.present(len(layout.library))
        library = layout.library.noting(*self.notes).keeping(
            kept, "with no chip that is half opaque"
        )
        samples, groups = samples.of(kept), self.groups.of(kept)
        names = in_natural_order(library.column("label"))
        codes = np.array([names.index(label) for label in library.column("label")])
        design, notes = design_folds(request, groups, codes, names)
        return SampledPictures(
            target="cover",
            noun="picture",
            ids=library.column("id"),
            sites=library.column("site"),
            samples=samples,
            design=design,
            notes=[*library.notes, *notes],
            names=names,
            apart=_apart(corners, samples.owners, chip, step),
            whole=groups.whole,
            groups=groups,
            windows=[
                window for window, is_kept in zip(layout.windows, kept, strict=True) if is_kept
            ],
            corners=corners,
            most_chips=most,
        )


def _apart(corners: Integers, owners: Integers, chip: int, step: int) -> Booleans:
    """The chips that lie a whole number of chips from their picture's first."""
    firsts = corners[np.searchsorted(owners, owners)]
    return np.asarray(((corners - firsts) % (step * math.ceil(chip / step)) == 0).all(axis=1))
