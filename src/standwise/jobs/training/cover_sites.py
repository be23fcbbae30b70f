"""How a model of one site's pictures does at another."""

from typing import TYPE_CHECKING, Any

import numpy as np

from standwise.arrays import Array, Booleans, Floats
from standwise.assessment.folds import grouped_folds, leaves_one_class
from standwise.pipeline.samples import Samples
from standwise.pipeline.validation import Design, validate

if TYPE_CHECKING:
    from standwise.learners.estimator import Learner

FOLDS_IN_A_SITE, MAX_COMPARED_SITES = 3, 10


def compare_sites(
    learner: Learner,
    samples: Samples,
    design: Design,
    sites: Array,
    held_out: Floats,
    seed: int,
) -> dict[str, Any]:
    """Accuracy per chip at each site: of the cross-validation, and of each site's own model."""
    names, truth = sorted(set(sites)), design.targets[samples.owners]
    of_chips = sites[samples.owners]

    def accuracy(probabilities: Floats, chips: Booleans) -> float:
        return (
            float(np.mean(probabilities.argmax(axis=1) == truth[chips])) if chips.any() else np.nan
        )

    def trained_on(name: str) -> list[float]:
        here = sites == name
        codes, members = design.targets[here], design.groups[here]
        folds = grouped_folds(members, FOLDS_IN_A_SITE, seed, codes)
        if leaves_one_class(folds, codes):
            return [np.nan] * len(names)
        own = validate(
            learner, samples.of(here), Design(codes, members, folds, design.classes), seed
        )
        unseen = ~np.isin(design.groups, members)[samples.owners]
        elsewhere = (
            own.predictor.predict_rows(samples.inputs[unseen]) if unseen.any() else held_out[:0]
        )
        return [
            accuracy(own.per_sample, of_chips == name)
            if other == name
            else accuracy(elsewhere[of_chips[unseen] == other], unseen & (of_chips == other))
            for other in names
        ]

    return {
        "names": names,
        "held_out": [accuracy(held_out[of_chips == name], of_chips == name) for name in names],
        "matrix": list(map(trained_on, names)) if len(names) <= MAX_COMPARED_SITES else None,
    }
