"""From a study's experiments to their scenarios: every combination of their lists."""

import itertools
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from standwise.assessment.held_out import CLASS_SCORES, QUANTITY_SCORES
from standwise.errors import StandwiseError, listed
from standwise.jobs.studies.file import Experiment, Key, Mistakes, Skipped, Study, StudyFile
from standwise.jobs.studies.requests import Data, checked_options, read_data
from standwise.jobs.studies.scenarios import AXES, DEFAULT_FEATURES, Scenario, ScenarioMaker
from standwise.jobs.training.recipes import AUTO
from standwise.specs import unknown

MAX_SCENARIOS = 20_000
QUICK_REPEATS, QUICK_VALUES = 3, 3
# The columns of results.csv that come before the lists, and after them.
FIRST_COLUMNS = ("experiment", "data", "scenario")
LAST_COLUMNS = (
    *("repeat", "n", "samples", "trained"),
    *(
        prefix + name
        for prefix in ("", "sample_", "pixel_split_", "chip_shuffle_", "best_fold_")
        for name in (*QUANTITY_SCORES, *CLASS_SCORES)
    ),
    *("seconds", "error"),
)


@dataclass(frozen=True)
class Grid:
    experiments: dict[str, Experiment]
    scenarios: list[Scenario]


def lay_out_grid(file: StudyFile, skip: Sequence[str], quick: bool, device: str) -> Grid:
    study, mistakes = file.study, Mistakes(file.path)
    if strays := [name for name in skip if name not in (*study.experiments, *study.statistics)]:
        raise unknown("experiment to --skip", strays[0], [*study.experiments, *study.statistics])
    experiments = {
        name: _thinned(each) if quick else each
        for name, each in study.experiments.items()
        if name not in skip
    }
    if not experiments:
        raise StandwiseError("--skip leaves no experiment.")
    used = {name for each in experiments.values() for name in each.data or list(study.data)[:1]}
    data = {name: read_data(file, name, mistakes) for name in study.data if name in used}
    scenarios: list[Scenario] = []
    tried = 0  # cells take their time even if they come to no scenario of their own
    for name, experiment in experiments.items():
        key = ("experiments", name)
        _check_maps(name, experiments, study, mistakes)
        for chosen in experiment.data or list(study.data)[:1]:
            if chosen not in study.data:
                mistakes.add((*key, "data"), unknown("data set", chosen, study.data))
            elif found := data[chosen]:
                options = found.options | checked_options(
                    file, (*key, "options"), found.command, experiment.options, mistakes
                )
                # An experiment's masks narrow those of its data, which may cut out clouds.
                if masks := [*found.options.get("mask", ()), *options.get("mask", ())]:
                    options["mask"] = list(dict.fromkeys(masks))
                maker = ScenarioMaker(study, name, found, options, mistakes, quick, device)
                with suppress(Skipped):
                    _check_fit(key, experiment, found, mistakes)
                    cells = _cells(key, experiment, study, tried, mistakes)
                    tried += len(cells)
                    scenarios += _scenarios(key, cells, maker)
    mistakes.check()
    return Grid(experiments, scenarios)


def _thinned(experiment: Experiment) -> Experiment:
    def few(key: str, values: list[Any]) -> list[Any]:
        if key in experiment.together or len(values) <= QUICK_VALUES:
            return values
        return [values[0], values[len(values) // 2], values[-1]]

    sizes = ("windows", "patches", "resolutions", "chips", "training_sizes")
    return experiment.model_copy(
        update={
            **{key: few(key, getattr(experiment, key)) for key in sizes},
            "vary": {key: few(key, values) for key, values in experiment.vary.items()},
            "repeats": min(experiment.repeats, QUICK_REPEATS),
            "map_repeats": min(experiment.map_repeats, 2),
        }
    )


def _check_maps(
    name: str, experiments: dict[str, Experiment], study: Study, mistakes: Mistakes
) -> None:
    experiment, earlier = experiments[name], list(experiments)[: list(experiments).index(name)]
    mapped = [other for other in earlier if experiments[other].maps != "none"]
    skipped = set(study.experiments) - set(experiments)
    for key in ("map_mask", "compare_with"):
        if (text := getattr(experiment, key)) is None:
            continue
        other = text.partition(":")[0] if key == "map_mask" else text
        if experiment.maps == "none":
            mistakes.add(("experiments", name, key), f'{key} needs maps = "best" or "all".')
        elif other not in (*mapped, *skipped):
            error = unknown("earlier experiment with maps", other, mapped)
            mistakes.add(("experiments", name, key), error)


def _check_fit(key: Key, experiment: Experiment, data: Data, mistakes: Mistakes) -> None:
    """Whether the experiment asks only for what its data can give."""
    command, protocols = data.command, experiment.protocols
    shuffle = "pixel-split" if command == "cover" else "chip-shuffle"
    faults = {
        "units": experiment.units and command != "species" and "Units are for species.",
        "chips": experiment.chips and command != "cover" and "Chips are for cover.",
        "sites": experiment.sites
        and not (command == "cover" or data.site)
        and f'Name the column of sites in [data.{data.name}], as site = "COL".',
        "protocols": (shuffle in protocols and f"{shuffle} is not for {command}.")
        or ("best-fold" in protocols and experiment.test_share and "best-fold needs folds."),
        "vary": any(not re.fullmatch(r"[a-z]\w*", axis) for axis in experiment.vary)
        and "Its names are words in lower case.",
    }
    if taken := set(experiment.vary) & {*AXES, *AXES.values(), *FIRST_COLUMNS, *LAST_COLUMNS}:
        faults["vary"] = f"{listed(taken)} has a meaning of its own. Choose another name."
    for listing, fault in faults.items():
        if fault:
            mistakes.add((*key, listing), fault)
    if any(faults.values()):
        raise Skipped


def _cells(
    key: Key, experiment: Experiment, study: Study, so_far: int, mistakes: Mistakes
) -> list[dict[str, Any]]:
    """Every combination of the lists' values. Those `together` advance in step."""
    given = {listing: getattr(experiment, listing) for listing in AXES} | experiment.vary
    given["features"] = given["features"] or list(study.features) or [DEFAULT_FEATURES]
    given["learners"] = given["learners"] or list(study.learners) or [AUTO]
    lists = {
        listing: [{AXES.get(listing, listing): value} for value in values]
        for listing, values in given.items()
        if values
    }
    order = [AXES.get(listing, listing) for listing in lists]
    with mistakes.at(*key, "together"):
        if strays := [each for each in experiment.together if each not in lists]:
            raise unknown("list of this experiment", strays[0], lists)
        joined = [lists.pop(each) for each in dict.fromkeys(experiment.together)]
        if len(set(map(len, joined))) > 1:
            raise StandwiseError(f"{listed(experiment.together)} must be equally long.")
    steps = [_merged(parts) for parts in zip(*joined, strict=True)]
    factors = [*lists.values(), steps or [{}]]
    with mistakes.at(*key):
        if so_far + math.prod(map(len, factors)) > MAX_SCENARIOS:
            raise StandwiseError(f"A study may have {MAX_SCENARIOS:,} scenarios, and no more.")
    cells = map(_merged, itertools.product(*factors))
    return [{axis: cell[axis] for axis in order} for cell in cells]


def _merged(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {axis: value for part in parts for axis, value in part.items()}


def _scenarios(key: Key, cells: list[dict[str, Any]], maker: ScenarioMaker) -> list[Scenario]:
    """Cells that differ only in what has no bearing on them count once."""
    made = []
    for cell in cells:
        with suppress(Skipped):
            made.append(maker.scenario(cell))
    used = {axis for scenario in made for axis in scenario.axes}
    listings = {axis: (listing,) for listing, axis in AXES.items()}
    for axis in cells[0] if len(made) == len(cells) else ():
        if axis not in used:
            text = f"No feature set or learner of {key[-1]} has {{{axis}}} in it."
            maker.mistakes.add((*key, *listings.get(axis, ("vary", axis))), text)
    return list({scenario.name: scenario for scenario in made}.values())
