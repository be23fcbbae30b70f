"""Design-based estimates of a map's mean, from plots that are a probability sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from standwise.arrays import Array
from standwise.assessment.totals import Estimate, sample_mean
from standwise.errors import StandwiseError, listed
from standwise.io.names import name_key
from standwise.jobs.stands import Stands
from standwise.pipeline.zones import Zone


@dataclass(frozen=True)
class FieldSample:
    """The plots behind a map, and if they are a probability sample, its design."""

    shapes: Array
    observed: Array
    predicted: Array  # held out
    groups: Array
    is_probability_sample: bool
    strata: Stands | None = None
    stratum_names: Array | None = None


def estimate_from_design(
    sample: FieldSample,
    whole: Zone,
    measure: Callable[[Sequence[Any]], list[Zone]],
    pixel_side: float,
    confidence: float,
    notes: list[str],
) -> dict[str, Estimate]:
    """The model-assisted and the plots-only estimate, from the plots that lie on mapped ground.

    `measure` returns the map's zones for polygons, and `pixel_side` is in their coordinates.
    """
    specks = shapely.buffer(shapely.centroid(sample.shapes), pixel_side / 2, cap_style="square")
    on_map = np.array([zone.mapped > 0 for zone in measure(list(specks))])
    if not on_map.all():
        notes.append(
            f"{(~on_map).sum()} of the plots lie off the mapped ground, and are not in the "
            "estimate of its total."
        )
    names, shares = np.full(len(on_map), "the map", object), {"the map": 1.0}
    if sample.strata and sample.stratum_names is not None:
        zones = measure(list(sample.strata.shapes))
        spellings = {name_key(name): name for name in sample.strata.names}
        names = np.array([spellings[name_key(name)] for name in sample.stratum_names], object)
        shares = {
            name: zone.mapped / whole.mapped
            for name, zone in zip(sample.strata.names, zones, strict=True)
            if zone.mapped
        }
        if abs(sum(shares.values()) - 1) > 0.05:
            notes.append(
                f"The total is model-based: the strata cover {sum(shares.values()):.0%} of the "
                "map, and must cover it once. Limit the map with --mask."
            )
            return {}
    on_map &= np.isin(names, list(shares))
    if thin := [name for name in shares if len(set(sample.groups[on_map & (names == name)])) < 2]:
        raise StandwiseError(
            "--design needs two plots or groups in every stratum, and there are fewer on "
            f"{listed(thin)}."
        )
    strata = np.array([list(shares).index(name) for name in names[on_map]])
    weights = np.array(list(shares.values()))

    def estimate(values: Array) -> Estimate:
        return sample_mean(
            values[on_map], sample.groups[on_map], strata, weights / weights.sum(), confidence
        )

    errors = estimate(sample.observed - sample.predicted)
    return {
        "model-assisted": Estimate(whole.total / whole.mapped + errors.mean, errors.half_width),
        "plots only": estimate(sample.observed),
    }
