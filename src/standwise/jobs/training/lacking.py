"""Which features are to blame when too few labels have all of them."""

from collections.abc import Callable

import numpy as np

from standwise.errors import StandwiseError, listed
from standwise.jobs.training.labelled import MIN_LABELS, Labelled
from standwise.pipeline.features.spectral import BandsSpec
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.samples import Samples
from standwise.pipeline.survey import Survey


def check_features(
    samples: Samples,
    stack: Stack,
    survey: Survey,
    noun: str,
    sample: Callable[[Stack], Samples],
    fewest: int = MIN_LABELS,
) -> None:
    """`sample` takes the samples again, with other features. Only a doomed run comes to that."""
    if _labels_in(samples) >= fewest:
        return
    # Labels that have not even a band are at fault themselves, and the caller lists them.
    band = BandsSpec().fit(survey)[:1]
    if not band or _labels_in(sample(Stack(features=list(band)))) < fewest:
        return
    counts = [(each, _labels_in(sample(Stack(features=[each])))) for each in stack.features]
    if not (lacking := [(each, count) for each, count in counts if count < fewest]):
        return
    most = max(count for _, count in lacking)
    names = listed(
        each.names[0] + f" (and {len(each.names) - 1} more)" * (len(each.names) > 1)
        for each, _ in lacking
    )
    which = f"Too few {noun}s (at most {most}) have" if most else f"No {noun} has"
    remedy = (
        f"Choose a window that fits in the imagery around the {noun}s"
        if all(each.margin for each, _ in lacking)
        else f"Check that its bands have data at the {noun}s, and any formula a result there"
    )
    raise StandwiseError(f"{which} a value for the feature {names}. {remedy}, or leave it out.")


def get_min_sampled_count(labels: Labelled) -> int:
    """Return how many of `labels` need samples, so that at most half miss the imagery."""
    return max(MIN_LABELS, len(labels) + len(labels.unimaged_ids) - labels.located_count // 2)


def _labels_in(samples: Samples) -> int:
    return len(np.unique(samples.owners))
