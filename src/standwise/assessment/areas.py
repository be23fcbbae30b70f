"""Class areas and accuracies from a stratified probability sample (Olofsson et al. 2014).

Each is a ratio of two stratified totals. Where the strata are the map's classes, that gives
Olofsson's formulas, and it still holds where they are not, as when a sample scores a second map.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from standwise.arrays import Array, Floats, Integers
from standwise.assessment.class_scores import confusion_matrix


@dataclass(frozen=True)
class Estimates:
    values: Floats
    standard_errors: Floats
    most: float  # that a value can be

    def interval(self, confidence: float) -> Floats:
        """(values, 2). NaN where the sample shows no spread, which does not make it certain."""
        reach = NormalDist().inv_cdf((1 + confidence) / 2) * self.standard_errors
        reach = np.where(reach > 1e-9 * self.most, reach, np.nan)
        return np.column_stack([self.values - reach, self.values + reach]).clip(0, self.most)


@dataclass(frozen=True)
class AreaEstimates:
    areas: Estimates  # in the unit of the strata's
    overall_accuracy: Estimates
    users_accuracy: Estimates
    producers_accuracy: Estimates
    shares: Floats  # of the whole area; rows are mapped classes, and columns observed ones


def estimate_areas(
    observed: Integers, mapped: Integers, strata: Integers, stratum_areas: Floats, classes: int
) -> AreaEstimates:
    """From each point's classes and stratum, as codes from 0. Every stratum must have points."""
    total = float(stratum_areas.sum())
    counts = np.bincount(strata, minlength=len(stratum_areas))
    weights = (stratum_areas / total / counts)[strata]
    spread_weights = (counts / np.maximum(counts - 1, 1))[strata] * weights**2

    def ratio(above: Array, below: Array, scale: float = 1) -> Estimates:
        with np.errstate(invalid="ignore"):
            values = (weights @ above) / (weights @ below)
            residuals = above - values * below
            means = np.array([np.bincount(strata, each) / counts for each in residuals.T]).T
            errors = np.sqrt(spread_weights @ (residuals - means[strata]) ** 2) / (weights @ below)
        return Estimates(scale * values, scale * errors, scale)

    is_observed, is_mapped = (
        np.equal.outer(each, np.arange(classes)) for each in (observed, mapped)
    )
    is_right, everywhere = is_observed & is_mapped, np.ones((len(strata), 1))
    return AreaEstimates(
        areas=ratio(is_observed, everywhere, total),
        overall_accuracy=ratio((observed == mapped)[:, None], everywhere),
        users_accuracy=ratio(is_right, is_mapped),
        producers_accuracy=ratio(is_right, is_observed),
        shares=confusion_matrix(observed, mapped, classes, weights),
    )
