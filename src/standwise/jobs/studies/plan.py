"""Every fit of a study: its rows, and a key that changes with anything that its result rests on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from standwise.arrays import Integers
from standwise.errors import StandwiseError
from standwise.io.fingerprints import digest
from standwise.jobs.studies.file import Experiment, Mistakes
from standwise.jobs.studies.fits import Fit
from standwise.jobs.studies.grid import Grid
from standwise.jobs.studies.material import Material, Rows, Split
from standwise.jobs.studies.roster import Roster
from standwise.jobs.studies.scenarios import Scenario
from standwise.jobs.studies.views import View
from standwise.jobs.training.crowns import in_natural_order
from standwise.jobs.training.problem import Sampled
from standwise.jobs.training.recipes import Recipe
from standwise.learners.blend import columns_of
from standwise.pipeline.samples import Samples
from standwise.report.studies.findings import ALL_SITES
from standwise.specs import unknown

EACH_SITE = "each"
SHUFFLES = ("pixel-split", "chip-shuffle")


@dataclass(frozen=True)
class Planned:
    key: str
    case: Case
    seed: int
    rows: Rows
    is_watched: bool

    def fit(self) -> Fit:
        material, rows = self.case.material, self.rows
        assert material
        (taught, tested), sampled = material.pair, material.sampled
        is_local = material.roster.at(self.case.scenario.axes.get("site"))[material.places]
        return Fit(
            key=self.key,
            learner=self.case.recipe.learner,
            seed=self.seed,
            targets=sampled.design.targets,
            groups=sampled.design.groups,
            sizes=None if material.unit == "pixel" else np.bincount(sampled.samples.owners),
            classes=sampled.design.classes,
            background=sampled.background,
            by_vote=material.unit == "vote",
            inputs=_part(taught, rows.training, self.case.columns),
            owners=taught.owners[rows.training],
            test_inputs=_part(tested, rows.test, self.case.columns),
            test_owners=tested.owners[rows.test],
            watched=np.flatnonzero(is_local[tested.owners[rows.test]] & self.is_watched),
        )


def _part(samples: Samples, rows: Integers, columns: list[int]) -> Any:
    if samples.patches is None:
        return samples.table[np.ix_(rows, np.array(columns))]
    # Only the blocks in use are sent.
    patches = samples.patches[rows]
    used, numbers = np.unique(patches.block, return_inverse=True)
    return columns_of(
        replace(patches, blocks=[patches.blocks[at] for at in used], block=numbers), columns
    )


@dataclass(frozen=True)
class Trial:
    """One repeat of a scenario: a fit for each fold, and the same with the samples shuffled."""

    honest: Sequence[Planned] = ()
    shuffled: Sequence[Planned] = ()
    error: str = ""

    @property
    def fits(self) -> list[Planned]:
        return [*self.honest, *self.shuffled]


@dataclass(frozen=True, eq=False)
class Case:
    """A scenario, with what it learns from."""

    scenario: Scenario
    recipe: Recipe
    material: Material | None  # None if the labels could not be sampled
    columns: list[int]
    trials: list[Trial] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Plan:
    cases: list[Case]
    materials: dict[str, list[Material]]  # by data set

    @cached_property
    def fits(self) -> dict[str, Planned]:
        """Scenarios that come to the same thing share their fits."""
        trials = (trial for case in self.cases for trial in case.trials)
        return {each.key: each for trial in trials for each in trial.fits}


def plan_study(grid: Grid, views: Sequence[View], seed: int, mistakes: Mistakes) -> Plan:
    by_data: dict[str, list[View]] = defaultdict(list)
    for view in views:
        by_data[view.recipes[0][0].data.name].append(view)
    cases, materials = defaultdict(list), {}
    for name, some in by_data.items():
        sampled = {view: _sampled(view) for view in some}
        good = {view: each for view, each in sampled.items() if isinstance(each, Sampled)}
        if not good:
            mistakes.add(("data", name), sampled[some[0]])
            continue
        roster = Roster.of(list(good.values()))
        made = {
            (view, unit): Material(view, each, unit, roster, places)
            for (view, each), places in zip(good.items(), roster.places, strict=True)
            for unit in dict.fromkeys(scenario.unit for scenario, _ in view.recipes)
        }
        materials[name] = list(made.values())
        for view in some:
            for scenario, recipe in view.recipes:
                experiment = grid.experiments[scenario.experiment]
                for placed in _at_sites(scenario, roster, mistakes):
                    case = Case(
                        placed, recipe, made.get((view, scenario.unit)), view.columns(recipe)
                    )
                    if view in good:
                        case.trials.extend(_trials(case, experiment, seed))
                    else:
                        case.trials.extend([Trial(error=str(sampled[view]))] * experiment.repeats)
                    cases[id(scenario)].append(case)
    mistakes.check()
    return Plan([case for each in grid.scenarios for case in cases[id(each)]], materials)


def _sampled(view: View) -> Sampled | StandwiseError:
    try:
        return view.sample()
    except StandwiseError as error:
        return error


def _at_sites(scenario: Scenario, roster: Roster, mistakes: Mistakes) -> list[Scenario]:
    site, sites = scenario.axes.get("site"), in_natural_order(roster.sites[roster.sites != ""])
    key = ("experiments", scenario.experiment, "sites")
    if site is not None and (clashing := {ALL_SITES, EACH_SITE} & set(sites)):
        text = f"A site is called {min(clashing)}, which here means every site. Rename it."
        mistakes.add(key, text)
    elif site not in (None, ALL_SITES, EACH_SITE, *sites):
        mistakes.add(key, unknown("site", str(site), [*sites, EACH_SITE, ALL_SITES]))
    elif site == EACH_SITE:
        # Pictures that are not in SITE/CLASS/ folders are all of one site.
        return [scenario.at_site(each) for each in sites or [ALL_SITES]]
    else:
        return [scenario]
    return []


def _trials(case: Case, experiment: Experiment, seed: int) -> Iterator[Trial]:
    material, request, learner = case.material, case.scenario.request, case.recipe.learner
    assert material
    content = digest(
        material.content,
        [material.column_contents[column] for column in case.columns],
        case.recipe.stack.names,
        [getattr(request, option, None) for option in ("model", "select", "device", "seed")],
        learner.margin,
    )
    shuffles = set(SHUFFLES) & set(experiment.protocols) and material.unit == "pixel"
    has_curves = experiment.curves and hasattr(learner, "watcher")
    for repeat in range(experiment.repeats):
        # The first repeat has the folds and the seed of the mapping commands.
        own_seed, fits = (seed + 1_000_003 * repeat) % 2**31, list[list[Planned]]()
        try:
            for is_shuffled in (False, True)[: 1 + bool(shuffles)]:
                split = Split(
                    experiment.folds,
                    experiment.test_share,
                    experiment.test_samples,
                    case.scenario.axes.get("training_size"),
                    case.scenario.axes.get("site"),
                    own_seed,
                    is_shuffled,
                )
                fits.append([])
                for fold, rows in enumerate(material.rows(split)):
                    watch = has_curves and repeat == fold == 0
                    key = digest(content, rows.content, own_seed, watch)
                    fits[-1].append(Planned(key, case, own_seed, rows, watch))
        except StandwiseError as error:
            yield Trial(error=str(error))
        else:
            yield Trial(fits[0], fits[1] if shuffles else ())
