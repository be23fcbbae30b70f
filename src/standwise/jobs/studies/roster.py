"""The labels of a data set, under numbers that all its views share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from standwise.arrays import Array, Booleans, Integers
from standwise.assessment.folds import joined_groups, pairs_sharing
from standwise.jobs.training.crowns import in_natural_order
from standwise.jobs.training.problem import Sampled
from standwise.report.studies.findings import ALL_SITES


@dataclass(frozen=True)
class Roster:
    """Every label that some view of a data set has, so that one split can serve them all."""

    groups: Integers
    sites: Array
    names: list[str]  # of the classes that are scored
    classes: Integers  # all 0 for a quantity
    places: list[Integers]  # for each view, where its labels are here
    is_scored: Booleans  # all but the background

    def at(self, site: str | None) -> Booleans:
        return np.asarray((self.sites == site) | (site in (None, ALL_SITES)))

    @classmethod
    def of(cls, views: Sequence[Sampled]) -> Roster:
        numbers: dict[str, int] = {}
        places = [
            np.array([numbers.setdefault(key, len(numbers)) for key in view.ids]) for view in views
        ]
        sites, kinds = np.full((2, len(numbers)), "", object)
        pairs = []
        for view, at in zip(views, places, strict=True):
            sites[at] = view.sites
            if view.names:
                kinds[at] = np.array(view.names, object)[view.design.targets]
            whole = view.design.groups if view.whole is None else view.whole
            pairs.append(at[pairs_sharing(whole)])
        every = in_natural_order(kinds)
        names = in_natural_order(np.array([n for v in views for n in scored_names(v)], object))
        return cls(
            is_scored=np.isin(kinds, names or [""]),
            groups=joined_groups([np.arange(len(numbers))], np.hstack(pairs)),
            sites=sites,
            names=names,
            classes=np.array([every.index(kind) for kind in kinds]),
            places=places,
        )


def scored_names(sampled: Sampled) -> list[str]:
    return [name for code, name in enumerate(sampled.names) if code != sampled.background]
