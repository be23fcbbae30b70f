"""What a study hands to its report."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from standwise.arrays import Array, Floats, Integers
from standwise.assessment.comparing import best_on_test, chosen_blind
from standwise.assessment.held_out import HeldOut, Level, mean_score
from standwise.io.scenes.scene import Scene
from standwise.pipeline.features.stack import Stack

if TYPE_CHECKING:
    from pandas import DataFrame

ALL_SITES = "all"


@dataclass(frozen=True, eq=False)
class Outcome:
    """A scenario all of whose repeats ran. Each list has an entry for each repeat."""

    case: Any  # whatever the study knows it by
    axes: dict[str, Any]
    command: str
    honest: list[HeldOut]
    at_every_site: list[HeldOut]
    shuffled: list[HeldOut]  # empty unless a protocol asked for it
    best_folds: list[HeldOut]  # likewise
    trained: float
    curves: dict[str, Floats]  # by protocol, with '' for the honest one
    snapshots: Floats

    @property
    def name(self) -> str:
        return describe(self.axes)

    @property
    def is_local(self) -> bool:
        return bool(self.axes.get("site", ALL_SITES) != ALL_SITES)


@dataclass(frozen=True)
class Labels:
    """Of one data set."""

    name: str
    noun: str
    sample_noun: str
    target: str
    units: str | None
    groups: Integers
    sites: Array
    names: Sequence[str]  # of the classes
    # The view with the most features: its imagery, features, samples and their targets.
    scene: Scene
    stack: Stack
    table: Floats
    targets: Array
    values: Array  # by label
    all_names: Sequence[str]  # that `targets` are codes of

    def measure(self, level: Level) -> str:
        noun = self.noun if level == "label" else self.sample_noun
        return f"{'Accuracy' if self.names else 'R²'} by {noun}"


@dataclass(frozen=True)
class Map:
    scenario: str
    folder: Path
    scene: Scene
    repeats: int
    comparison: Path | None = None  # the folder of `assess` against another map
    compared_with: str = ""


@dataclass(frozen=True)
class Findings:
    """Of one experiment on one data set."""

    title: str
    experiment: str
    about: str
    splitting: str
    labels: Labels
    level: Level
    protocols: Sequence[str]
    outcomes: Sequence[Outcome]
    sizes: Sequence[str]  # the axes whose values are in order, such as window
    maps: list[Map] = field(default_factory=list)

    @property
    def measure(self) -> str:
        return self.labels.measure(self.level)

    @property
    def shuffle(self) -> str:
        return "chip-shuffle" if "chip-shuffle" in self.protocols else "pixel-split"

    def values(self, axis: str) -> list[Any]:
        return list(dict.fromkeys(each.axes[axis] for each in self.outcomes if axis in each.axes))

    @cached_property
    def varied(self) -> list[str]:
        """The axes that tell the outcomes apart. One that moves in step with others is not."""
        found: list[str] = []
        for axis in ("learner", "features", "unit", "site", *self.sizes):
            if len(self.grouped([*found, axis])) > len(self.grouped(found)):
                found.append(axis)
        return found

    @property
    def along(self) -> str | None:
        """The size, such as the window, with the most values."""
        sizes = [axis for axis in self.varied if axis in self.sizes and len(self.values(axis)) > 1]
        return max(sizes, key=lambda axis: len(self.values(axis)), default=None)

    @cached_property
    def best(self) -> Best:
        return Best.of(self.rivals(self.pooled.outcomes), self.labels.groups, self.level)

    @cached_property
    def pooled(self) -> Self:
        """With the sites' own models as one scenario, or the best would be the easiest site."""
        local: dict[str, list[Outcome]] = {}
        for each in filter(lambda outcome: outcome.is_local, self.outcomes):
            local.setdefault(describe(each.axes | {"site": ""}), []).append(each)
        joined = [
            replace(
                some[0],
                axes=some[0].axes | {"site": "each"} if len(some) > 1 else some[0].axes,
                honest=list(map(HeldOut.joined, zip(*(each.honest for each in some), strict=True))),
            )
            for some in local.values()
        ]
        return replace(self, outcomes=[*joined, *(o for o in self.outcomes if not o.is_local)])

    def rivals(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Less those scored at fewer sites than another, which may be the easy sites."""
        tested = (self.labels.sites[HeldOut.joined(each.honest).labels] for each in outcomes)
        counts = [len(set(sites) - {""}) for sites in tested]
        most = max(counts)
        pairs = zip(outcomes, counts, strict=True)
        return [each for each, count in pairs if count == most or not each.is_local]

    @property
    def best_by_learner(self) -> list[Outcome]:
        groups = map(self.rivals, self.pooled.grouped(["learner"]).values())
        return [some[best_on_test([each.honest for each in some], self.level)] for some in groups]

    def grouped(self, axes: Sequence[str]) -> dict[str, list[Outcome]]:
        """The outcomes that share these axes' values, under a name made of those."""
        groups: dict[str, list[Outcome]] = {}
        for each in self.outcomes:
            shared = {axis: value for axis, value in each.axes.items() if axis in axes}
            groups.setdefault(describe(shared), []).append(each)
        return groups

    def alike_but_for(self, axis: str) -> dict[str, list[Outcome]]:
        return self.grouped([other for other in self.varied if other != axis])


def finite_scores(repeats: Sequence[HeldOut], level: Level) -> list[float]:
    return [score for each in repeats if math.isfinite(score := each.score(level))]


def describe(axes: dict[str, Any]) -> str:
    """
    >>> describe({"features": "GLCM", "learner": "RF", "training_size": 100})
    'GLCM, RF, training size 100'
    """
    return ", ".join(
        str(value) if axis in ("features", "learner", "unit") else f"{spoken(axis)} {value}"
        for axis, value in axes.items()
    )


def shortened(name: str, most: int) -> str:
    """Names that differ tend to do so at their ends.

    >>> shortened("glcm:window=5,bands=nir,levels=16", 20)
    'glcm:wi…ir,levels=16'
    """
    start = (most - 1) * 2 // 5
    return name if len(name) <= most else f"{name[:start]}…{name[start + 1 - most :]}"


def wrapped(name: str, width: int) -> str:
    """As a panel's title, which would otherwise run off the figure."""
    return textwrap.fill(shortened(name, 2 * width), width)


def spoken(axis: str) -> str:
    return axis.replace("_", " ")


@dataclass(frozen=True)
class Best:
    """The best of some scenarios, and what it is worth without the luck of being picked."""

    outcome: Outcome
    candidates: int
    on_test: float
    blind: list[HeldOut]
    blind_score: float

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], groups: Integers, level: Level) -> Self:
        best = outcomes[best_on_test([each.honest for each in outcomes], level)]
        blind = chosen_blind([each.honest for each in outcomes], groups, level)
        return cls(
            best, len(outcomes), mean_score(best.honest, level), blind, mean_score(blind, level)
        )


@dataclass(frozen=True)
class Described:
    title: str
    path: Path
    columns: DataFrame
