"""A study's maps and its best model, each made by the mapping command itself."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from standwise.commands.assess import AssessRequest
from standwise.commands.request import Request
from standwise.errors import StandwiseError
from standwise.io.fingerprints import digest, fingerprint
from standwise.io.names import name_key
from standwise.io.tables.text import use_encoding
from standwise.io.writing.outputs import staged
from standwise.io.writing.provenance import LISTING, read_listing
from standwise.jobs.running import run_command
from standwise.jobs.studies.file import Experiment, Mistakes
from standwise.jobs.studies.fits import reason
from standwise.jobs.studies.folder import BEST, MAPS
from standwise.jobs.studies.grid import Grid
from standwise.jobs.studies.plan import Case, Plan
from standwise.jobs.studies.requests import paths_in
from standwise.jobs.studies.store import Store
from standwise.report.studies.findings import Findings, Map, describe, shortened
from standwise.specs import unknown
from standwise.version import VERSION

# A map learns from all the labels, so scenarios that differ only in these give the same one.
NOT_OF_A_MAP = ("site", "training_size")
# Windows allows a path 260 characters, and a run keeps scratch files deep within its folder.
MAX_FOLDER_NAME = 36


def file_stem(title: str, taken: set[str]) -> str:
    """A name that any system accepts, and that is not yet taken. It is added to those.

    >>> file_stem("Textures: GLCM, RF", {"textures-glcm-rf"})
    'textures-glcm-rf-2'
    """
    plain = re.sub(r"[\W_]+", "-", title.lower())[:60].strip("-") or "untitled"
    stem, number = plain, 1
    while stem in taken:
        stem = f"{plain}-{(number := number + 1)}"
    taken.add(stem)
    return stem


def check_maps(grid: Grid, plan: Plan, mistakes: Mistakes) -> None:
    """Whether a map will have the classes that another experiment wants of it."""
    classes: dict[str, dict[str, None]] = defaultdict(dict)
    for case in plan.cases:
        if case.material:
            classes[case.scenario.experiment] |= dict.fromkeys(case.material.sampled.names)
    for name, experiment in grid.experiments.items():
        other, _, chosen = (experiment.map_mask or "").partition(":")
        known = {name_key(each) for each in ("unknown", *classes.get(other, ()))}
        words = chosen.split("+") if other in classes and name_key(chosen) not in known else []
        for word in filter(None, words):
            if name_key(word) not in known and not word.strip().isdecimal():
                error = unknown(f"class of {other}", word, classes[other])
                mistakes.add(("experiments", name, "map_mask"), error)
        other = experiment.compare_with or ""
        if {name, other} <= set(classes) and bool(classes[name]) != bool(classes[other]):
            text = "A map of classes cannot be compared with a map of a quantity."
            mistakes.add(("experiments", name, "compare_with"), text)
    mistakes.check()


@dataclass
class Mapmaker:
    folder: Path
    store: Store
    failures: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # By experiment and data set.
    _first_maps: dict[str, dict[str, Path]] = field(default_factory=dict)
    _plain_runs: dict[str, Path] = field(default_factory=dict)  # by their scenario's options
    _stems: set[str] = field(default_factory=set)
    _in_use: set[str] = field(default_factory=set)

    def maps(self, findings: Findings, experiment: Experiment) -> list[Map]:
        chosen = {"none": [], "best": [findings.best.outcome], "all": findings.outcomes}
        cases: dict[str, Case] = {
            describe(
                {a: value for a, value in each.axes.items() if a not in NOT_OF_A_MAP}
            ): each.case
            for each in chosen[experiment.maps]
        }
        changes: dict[str, Any] = {"repeats": experiment.map_repeats}
        if experiment.map_mask:
            other, colon, classes = experiment.map_mask.partition(":")
            if mask := self._map_of(other, findings, "masked"):
                changes["mask"] = [f"{mask}{colon}{classes}"]
        compared_with = experiment.compare_with or ""
        reference = compared_with and self._map_of(compared_with, findings, "compared")
        found = []
        for name, case in cases.items():
            scenario, title = case.scenario, f"{findings.title}: {name}"
            place = f"{MAPS}/{file_stem(shortened(title, MAX_FOLDER_NAME), self._stems)}"
            if not (folder := self._run_case(f"The map of {title}", place, case, changes)):
                continue
            if changes == {"repeats": 1}:
                self._plain_runs[scenario.request.command_line("")] = folder
            firsts = self._first_maps.setdefault(findings.experiment, {})
            firsts.setdefault(findings.labels.name, folder / "map.tif")
            comparison = None
            if reference:
                place += "-comparison"
                request = AssessRequest(
                    folder / "map.tif",
                    reference,
                    samples=experiment.compare_cells,
                    seed=scenario.request.seed,
                    output=self.folder / place,
                    overwrite=True,
                )
                comparison = self._run(f"The comparison of {title}", place, "assess", request)
            assert case.material
            scene = case.material.view.problem.ground
            found.append(
                Map(name, folder, scene, experiment.map_repeats, comparison, compared_with)
            )
        return found

    def _map_of(self, experiment: str, findings: Findings, use: str) -> Path | None:
        """That of the same data set, if the experiment has it."""
        if not (firsts := self._first_maps.get(experiment)):
            text = f"The maps of {findings.title} are not {use}, since {experiment} made no map."
            self.notes.append(text)
            return None
        return firsts.get(findings.labels.name, next(iter(firsts.values())))

    def best_model(self, case: Case) -> Path | None:
        """Fitted to all the labels, whatever the scenario's site or training size."""
        folder = self._plain_runs.get(case.scenario.request.command_line("")) or self._run_case(
            "The best model", BEST, case, {"no_map": True}
        )
        return folder and folder / "model.standwise"

    def _run_case(self, title: str, place: str, case: Case, changes: dict[str, Any]) -> Path | None:
        scenario, fits = case.scenario, [each.key for each in case.trials[0].honest]
        if "mask" in changes:
            changes = changes | {"mask": [*(scenario.request.mask or ()), *changes["mask"]]}
        request = replace(scenario.request, output=self.folder / place, overwrite=True, **changes)
        return self._run(title, place, scenario.data.command, request, fits)

    def _run(
        self, title: str, place: str, command: str, request: Request, fits: Sequence[str] = ()
    ) -> Path | None:
        folder = self.folder / place
        self._in_use.add(place)
        inputs = list(map(fingerprint, paths_in(request)))
        key = digest(VERSION, request.command_line(command), inputs, fits)
        if self.store.maps().get(place) == key and _is_whole(folder):
            return folder
        self.store.note_map(place, "")
        try:
            with use_encoding(getattr(request, "encoding", None)):
                run_command(command, request)
        except Exception as error:  # whatever it is, the report of the fits is still written
            self.failures[title] = reason(error)
            self._in_use.discard(place)
            return None
        self.store.note_map(place, key)
        return folder

    def remove_unused(self) -> None:
        """What earlier runs wrote for other scenarios, and nothing of the user's."""
        for place in set(self.store.maps()) - self._in_use:
            folder = self.folder / place
            if folder.parent in (self.folder, self.folder / MAPS) and (folder / LISTING).exists():
                try:
                    with staged(folder, [], overwrite=True, tidy=True):
                        pass
                except StandwiseError:
                    self.notes.append(
                        f"{folder} is from an earlier run. It is kept, since a file in it was "
                        "edited or is in use."
                    )
                    continue
                (folder / LISTING).unlink()
                with suppress(OSError):
                    folder.rmdir()
            self.store.note_map(place, None)


def _is_whole(folder: Path) -> bool:
    names = read_listing(folder)
    return bool(names) and all((folder / name).exists() for name in names)
