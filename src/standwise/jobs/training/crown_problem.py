"""Crowns and other labels of classes, from the labels to their samples and folds."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from standwise.arrays import Array
from standwise.assessment.folds import pairs_sharing
from standwise.commands.mapping import SpeciesRequest
from standwise.errors import StandwiseError
from standwise.io.labels.references import is_reference
from standwise.io.names import name_key
from standwise.io.scenes.masks import Mask
from standwise.io.scenes.scene import Scene
from standwise.jobs.mapping.segmenting import segments_of
from standwise.jobs.training.background import BACKGROUND, with_background
from standwise.jobs.training.canopy import Canopy, find_canopy
from standwise.jobs.training.crowns import common_enough, in_natural_order, without_overlaps
from standwise.jobs.training.default_recipes import automatic_learner, class_features
from standwise.jobs.training.labelled import MIN_LABELS, Labelled
from standwise.jobs.training.lacking import check_features, get_min_sampled_count
from standwise.jobs.training.masked_labels import drop_masked_labels
from standwise.jobs.training.problem import Sampled, select_tests, working_survey
from standwise.jobs.training.recipes import Recipe, fit_stack, named_learner, with_repeats
from standwise.pipeline.conditions import Condition, ConditionMask
from standwise.pipeline.features.spectral import Spectral
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.objects import Segments
from standwise.pipeline.resolution import parse_cell
from standwise.pipeline.samples import Samples, sample_pixels
from standwise.pipeline.survey import Survey
from standwise.pipeline.validation import Design
from standwise.specs import unknown

if TYPE_CHECKING:
    from standwise.learners.estimator import Learner

MAX_PIXELS_A_LABEL, MAX_PIXELS_A_SEGMENT = 100, 2500


@dataclass(frozen=True)
class RareLabels:
    """The labels of classes below --min-labels, which are scored but not learned."""

    ids: Array
    shapes: Array
    values: Array
    samples: Samples
    segments: Samples | None

    def select_tests(self, unit: str) -> Samples:
        return select_tests(unit, self.samples, self.segments)


@dataclass(frozen=True, kw_only=True)
class SampledCrowns(Sampled):
    crowns: Labelled
    rare: RareLabels
    outlines: Segments | None
    segmenting: str | None  # the method, unless the segments were the user's own


@dataclass(frozen=True)
class CrownProblem:
    request: SpeciesRequest
    crowns: Labelled
    survey: Survey
    conditions: list[Condition]  # of --keep, which limit the samples and the map
    canopy: Canopy | None  # for tree labels without --keep; it limits the map
    scratch: Path

    @classmethod
    def open(
        cls,
        request: SpeciesRequest,
        native: Scene,
        crowns: Labelled,
        scratch: Path,
        resources: ExitStack,
    ) -> Self:
        is_sampled = request.background == "auto" and "auto" not in map(name_key, crowns.values)
        if is_sampled and not request.keep:
            raise StandwiseError("--background auto samples what --keep leaves out, so add --keep.")
        survey = working_survey(request, native, None, resources)
        crowns = drop_masked_labels(crowns, survey, request.background)
        common, _ = common_enough(crowns, request.min_labels)
        conditions = [Condition.parse(text, survey) for text in request.keep]
        canopy = None
        if not conditions and request.background is None:
            canopy = find_canopy(common, survey, is_reference(request.labels))
        return cls(request, crowns, survey, conditions, canopy, scratch)

    @property
    def map_conditions(self) -> list[Condition]:
        """Those of --keep, or else the default for canopy. A --mask may be only a boundary."""
        if self.canopy and self.canopy.condition:
            return [self.canopy.condition]
        return self.conditions

    def check_mappable(self) -> None:
        """Raise if the labels are trees and nothing separates canopy from ground."""
        if self.canopy and self.canopy.failure and not self.survey.mask:
            raise StandwiseError(
                f"The labels in {self.crowns.source} are trees, but {self.canopy.failure}, so bare "
                "ground would get a species. Add canopy heights (--layer chm=PATH, a raster or a "
                "point cloud), the canopy as polygons or a raster (--mask PATH), or a condition "
                "(--keep). If the source has near infrared, name its bands with --bands; if one "
                "class is ground, name it with --background. --no-map gives the scores alone."
            )

    @property
    def ground(self) -> Scene:
        return self.survey.scene

    def recipe(self, request: SpeciesRequest) -> Recipe:
        from standwise.learners.selection import selecting

        def selected(learner: Learner) -> Learner:
            return selecting(learner, request.select) if request.select else learner

        named, survey = named_learner(request, classifies=True), self.survey
        margin = named.margin if named else 0
        if margin and (unit_of(request) == "object" or request.select):
            raise StandwiseError(
                f"{request.model} learns from patches of pixels, so it takes neither --by object "
                "nor --select."
            )
        features = list(request.features) or class_features(survey, margin, not named)
        stack = fit_stack(features, survey)
        learner = (
            selected(named)
            if named
            else automatic_learner(stack, survey.scene, True, request.seed, selected)
        )
        return Recipe(features, stack, with_repeats(learner, request, classifies=True))

    def sample(self, stack: Stack, margin: int) -> SampledCrowns:
        request, scene = self.request, self.survey.scene
        crowns, samples = self._own_pixels(stack, margin)

        outlines, method, tests, pairs = None, None, None, np.empty((2, 0), int)
        if unit_of(request) != "pixel":
            outlines, method = segments_of(
                request.segments, scene, self.survey.mask, request.tile_size, self.scratch
            )
            # A label is judged as the map would judge it: by the segment that it is most in.
            main = outlines.main_segment(crowns.shapes)
            shapes = np.concatenate([outlines.shapes, np.array([None])])[main]
            tests = self._sample_segments(shapes, stack, margin)
            kept = tests.present(len(crowns))
            crowns = crowns.keeping(kept, "in no segment")
            samples, tests = samples.of(kept), tests.of(kept)
            pairs = pairs_sharing(main[kept])  # labels in one segment must share a fold
        common, kept = common_enough(crowns, request.min_labels)
        rare = RareLabels(
            crowns.ids[~kept],
            crowns.shapes[~kept],
            crowns.values[~kept],
            samples.of(~kept),
            tests and tests.of(~kept),
        )
        crowns = common
        pairs = (np.cumsum(kept) - 1)[pairs[:, kept[pairs].all(axis=0)]]

        names = in_natural_order(crowns.values)
        codes = np.array([names.index(name) for name in crowns.values])
        if not (request.group or request.design):
            crowns = crowns.group_by_sampling_unit(scene, pairs)
        groups = crowns.groups(scene.grid, pairs)
        return SampledCrowns(
            crowns=crowns,
            rare=rare,
            target=crowns.target,
            noun=crowns.noun,
            ids=crowns.ids,
            sites=crowns.strata,
            samples=samples.of(kept),
            segments=tests and tests.of(kept),
            design=Design.from_groups(codes, groups, request.folds or 5, request.seed, len(names)),
            notes=crowns.notes,
            names=names,
            background=_background_code(request, names),
            outlines=outlines,
            segmenting=method,
        )

    def _sample_segments(self, shapes: Array, stack: Stack, margin: int) -> Samples:
        """Sample the pixels of each segment that the map would classify it by."""
        scene, conditions, seed = self.survey.scene, self.map_conditions, self.request.seed
        mask = ConditionMask(scene, conditions) if conditions else None
        masks = [mask] * len(shapes)
        if mask and not self.conditions:
            # The default for canopy drops no label: a segment without any is sampled whole.
            probe = Stack(features=[Spectral(channel=conditions[0].channel)])
            canopy_pixels = sample_pixels(scene, probe, shapes, 1, seed, masks=masks)
            masks = [mask if present else None for present in canopy_pixels.present(len(shapes))]
        return sample_pixels(scene, stack, shapes, MAX_PIXELS_A_SEGMENT, seed, margin, masks)

    def _own_pixels(self, stack: Stack, margin: int) -> tuple[Labelled, Samples]:
        """Pixels of the canopy for each crown, and of the ground for the background."""
        request, scene, conditions = self.request, self.survey.scene, self.conditions
        crowns = without_overlaps(self.crowns, scene)
        canopy, ground = (
            ConditionMask(scene, conditions, failing=failing) for failing in (False, True)
        )
        is_named = [name_key(name) == name_key(request.background or "") for name in crowns.values]
        masks: list[Mask | None] = [
            None if named or not conditions else canopy for named in is_named
        ]
        if request.background == "auto" and not any(is_named):
            crowns = with_background(crowns, self.survey, ground, request.seed)
            masks += [ground] * (len(crowns) - len(masks))
        most = request.max_pixels or MAX_PIXELS_A_LABEL

        def sample(stack: Stack) -> Samples:
            return sample_pixels(scene, stack, crowns.shapes, most, request.seed, margin, masks)

        samples = sample(stack)
        # Patches of a class raster are drawn here, so those on nodata are no error in the input.
        is_drawn = is_reference(request.labels)
        min_count = MIN_LABELS if is_drawn else get_min_sampled_count(crowns)
        check_features(samples, stack, self.survey, crowns.noun, sample, min_count)
        is_sampled = samples.present(len(crowns))
        if is_drawn:
            return crowns.keeping(is_sampled, "with no usable pixel"), samples.of(is_sampled)
        is_imaged = is_sampled.copy()
        if conditions and not is_sampled.all():
            unmasked = sample_pixels(scene, stack, crowns.shapes[~is_sampled], most, request.seed)
            is_imaged[~is_sampled] = unmasked.present(int((~is_sampled).sum()))
        crowns = crowns.keep_imaged(is_imaged, "with no usable pixel", scene)
        crowns = crowns.keeping(is_sampled[is_imaged], "with no pixel that passes --keep")
        return crowns, samples.of(is_sampled)


def unit_of(request: SpeciesRequest) -> str:
    by = (request.by or ("pixel" if request.segments is None else "vote")).lower()
    if by not in ("pixel", "vote", "object"):
        raise unknown("choice of --by", by, ["pixel", "vote", "object"])
    if by == "pixel" and request.segments is not None:
        raise StandwiseError("--segments goes with --by vote or --by object.")
    if request.cell is not None and parse_cell(request.cell, 1) is not None:
        raise StandwiseError(
            "Classes are mapped by pixel or segment. For larger pixels, use --resolution."
        )
    if ":" in (request.design or ""):
        raise StandwiseError(
            "Strata play no part in a class map. To estimate areas, see `standwise sample`."
        )
    return by


def _background_code(request: SpeciesRequest, names: list[str]) -> int | None:
    if request.background is None:
        return None
    keys = [name_key(name) for name in names]
    wanted = name_key(BACKGROUND if request.background == "auto" else request.background)
    if wanted not in keys:
        raise unknown("class for --background", request.background, [*names, "auto"])
    if len(names) < 3:
        raise StandwiseError("Without the background, only one class is left to score.")
    return keys.index(wanted)
