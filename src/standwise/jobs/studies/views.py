"""Sampling a study's data: once for all the scenarios that see the labels in the same way."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from standwise.commands.cover import CoverRequest
from standwise.commands.mapping import BiomassRequest, SpeciesRequest
from standwise.commands.options import MappingOptions
from standwise.errors import StandwiseError
from standwise.io.scenes.scene import Scene
from standwise.io.tables.text import use_encoding
from standwise.jobs.opening import scene_of, stands_of
from standwise.jobs.studies.file import Mistakes
from standwise.jobs.studies.scenarios import Scenario
from standwise.jobs.training.checks import check_request
from standwise.jobs.training.crown_problem import CrownProblem
from standwise.jobs.training.crowns import read_crowns
from standwise.jobs.training.field_plots import read_plots, read_strata
from standwise.jobs.training.labelled import Labelled
from standwise.jobs.training.picture_problem import PictureProblem
from standwise.jobs.training.plot_problem import PlotProblem
from standwise.jobs.training.problem import Problem, Sampled
from standwise.jobs.training.recipes import Recipe
from standwise.pipeline.features.base import Feature
from standwise.pipeline.features.stack import Stack

# Scenarios that differ only in these share their samples.
OF_THE_RECIPE = ("features", "model", "select", "repeats", "by", "segments")


@dataclass(frozen=True, eq=False)
class View:
    """The labels at one resolution or chip size, with the features of all who share them."""

    request: MappingOptions  # of one scenario, that reads all that any of them does
    problem: Problem
    recipes: list[tuple[Scenario, Recipe]]

    @cached_property
    def _features(self) -> dict[str, Feature]:
        every = (each for _, recipe in self.recipes for each in recipe.stack.features)
        return {each.identity: each for each in every}

    @cached_property
    def stack(self) -> Stack:
        return Stack(features=list(self._features.values()))

    @cached_property
    def _places(self) -> dict[str, range]:
        ends = np.cumsum([len(each.names) for each in self._features.values()]).tolist()
        return dict(zip(self._features, map(range, [0, *ends], ends, strict=False), strict=False))

    def columns(self, recipe: Recipe) -> list[int]:
        """By feature, not by name: two that differ in an option may share a name."""
        return [at for each in recipe.stack.features for at in self._places[each.identity]]

    def sample(self) -> Sampled:
        margin = max(recipe.learner.margin for _, recipe in self.recipes)
        return self.problem.sample(self.stack, margin)


def open_views(
    scenarios: Sequence[Scenario], mistakes: Mistakes, scratch: Path, resources: ExitStack
) -> list[View]:
    """Open the inputs and fit the features, noting what the file has wrong."""
    sharing: dict[Any, list[Scenario]] = defaultdict(list)
    for scenario in scenarios:
        sharing[scenario.data.name, scenario.is_cnn, _sampling(scenario)].append(scenario)
    views, scenes = [], dict[str, Scene]()
    for (name, *_), members in sharing.items():
        # Segments serve votes and objects, and those who want none can ignore them.
        first = max(members, key=lambda scenario: scenario.unit != "pixel")
        try:
            with use_encoding(first.request.encoding):
                problem = _open(first, scenes, scratch, resources)
        except StandwiseError as error:
            mistakes.add(("data", name), error)
            continue
        recipes = []
        for scenario in members:
            try:
                recipes.append((scenario, problem.recipe(scenario.request)))
            except StandwiseError as error:
                mistakes.add(scenario.features_key, error)
        views.append(View(first.request, problem, recipes))
    return views


def _sampling(scenario: Scenario) -> str:
    options = vars(scenario.request).items()
    return repr([scenario.segments, *(pair for pair in options if pair[0] not in OF_THE_RECIPE)])


def _open(
    scenario: Scenario, scenes: dict[str, Scene], scratch: Path, resources: ExitStack
) -> Problem:
    request, site = scenario.request, scenario.data.site
    assert isinstance(request, BiomassRequest | SpeciesRequest | CoverRequest)
    check_request(request, [])
    labels = getattr(request, "labels", None)
    reading = repr(
        [request.source, request.layers, request.bands, request.crs, request.dtm, labels]
    )
    if reading not in scenes:
        scenes[reading] = scene_of(request.source, request, resources, labels)
    native = scenes[reading]
    # Only a map needs the stands and strata, but a mistake in them must not wait for the fits.
    stands_of(request, native)

    def for_study(found: Labelled, read: Any) -> Labelled:
        if site is not None:
            sites = read(replace(request, group=site), native, resources).group_names
            found = replace(found, strata=sites)
        return _told_apart(found, native)

    if isinstance(request, BiomassRequest):
        plots = read_plots(request, native, resources)
        read_strata(request, plots, native)
        return PlotProblem.open(request, native, for_study(plots, read_plots), resources)
    if isinstance(request, SpeciesRequest):
        crowns = for_study(read_crowns(request, native, resources), read_crowns)
        return CrownProblem.open(request, native, crowns, scratch, resources)
    return PictureProblem.open(request, native, resources)


def _told_apart(labels: Labelled, scene: Scene) -> Labelled:
    """With ids that differ, so that views know a label whichever of its namesakes they drop."""
    seen, ids = Counter[str](), []
    for name in labels.ids:
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name} (repeat {seen[name]})")
    if len(seen) == len(ids):
        return labels
    # Namesakes that lie close must still share a split.
    groups = labels.groups(scene.grid, np.empty((2, 0), int)).astype(str)
    return replace(labels, ids=np.array(ids, object), group_names=groups.astype(object))
