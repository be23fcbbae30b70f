"""Intervals for the mean of a map over an area, from a probability sample or from a model."""

import math
from typing import NamedTuple, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from standwise.arrays import Array, Floats, Integers
from standwise.values import Float64s, Value, require

MAX_PLOTS = 400  # that the correlation is fitted to
SHARES = np.linspace(0.05, 0.95, 7)
RANGES = 9


class Estimate(NamedTuple):
    mean: float
    half_width: float  # NaN where there are too few plots to say


def _quantile(confidence: float, freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + confidence) / 2)) if freedom > 0 else math.nan


def sample_mean(
    values: Floats, groups: Integers, strata: Integers, shares: Floats, confidence: float
) -> Estimate:
    """The design-based mean of a stratified sample. `shares` is each stratum's part of the area.

    Groups are the units that were drawn. Plots are taken to cover a negligible part of the area.
    Give it the held-out errors and add the map's mean for the model-assisted estimator.
    """
    mean, variance, freedom = 0.0, 0.0, 0
    for stratum, share in enumerate(shares):
        own, units = (
            values[strata == stratum],
            np.unique(groups[strata == stratum], return_inverse=True)[1],
        )
        sums = np.bincount(units, own - own.mean())
        mean, freedom = mean + share * own.mean(), freedom + len(sums) - 1
        spread = (sums**2).sum() * len(sums) / (len(sums) - 1) if len(sums) > 1 else math.nan
        variance += share**2 * spread / len(own) ** 2
    return Estimate(float(mean), _quantile(confidence, freedom) * math.sqrt(variance))


class Residuals(Value):
    """Held-out errors as a random field: part noise, part fading exponentially with distance.

    A few dozen plots cannot fix how much is correlated or how far, so every pair of a share and a
    range is kept, weighted by its likelihood.
    """

    variance: NonNegativeFloat
    bias: float
    plots: PositiveInt
    groups: PositiveInt
    plot_ha: PositiveFloat
    ranges_m: Float64s
    weights: Float64s  # (ranges, shares), summing to 1
    among_plots: Float64s  # (ranges,) the mean correlation of the plots with each other

    @model_validator(mode="after")
    def _check(self) -> Self:
        fits = (
            self.weights.shape == (self.ranges_m.size, len(SHARES))
            and self.among_plots.shape == self.ranges_m.shape
        )
        require(fits and (self.ranges_m > 0).all(), "the residuals' arrays do not fit")
        shares = np.append(self.weights, self.among_plots)
        require(((shares >= 0) & (shares <= 1 + 1e-6)).all(), "the residuals are out of range")
        return self

    @classmethod
    def fit(cls, errors: Floats, places_m: Floats, groups: int, plot_ha: float) -> Self:
        some = np.sort(np.random.default_rng(0).permutation(len(errors))[:MAX_PLOTS])
        distances, side = _distances(places_m[some], places_m[some]), 100 * math.sqrt(plot_ha)
        ranges = np.geomspace(2 * side, max(float(distances.max()) / 2, 4 * side), RANGES)
        likelihoods = np.array(
            [_log_likelihoods(errors[some], np.exp(-distances / reach)) for reach in ranges]
        )
        weights = np.exp(likelihoods - likelihoods.max())
        return cls(
            variance=float(errors.var(ddof=1)),
            bias=float(errors.mean()),
            plots=len(errors),
            groups=groups,
            plot_ha=plot_ha,
            ranges_m=ranges,
            weights=weights / weights.sum(),
            among_plots=_mean_correlation(places_m[some], None, ranges),
        )

    def half_width(
        self, area_ha: float, places_m: Floats, plots_m: Floats | None, confidence: float
    ) -> float:
        """For the mean over an area, given places spread evenly in it.

        Fitting leaves the errors at the plots near zero on average. So the area's mean error varies
        as its difference from theirs does, which carries both the model's own error and the
        correlated residuals. Without `plots_m`, the plots are taken to be far away.
        """
        within = _mean_correlation(places_m, None, self.ranges_m)
        between = (
            0
            if plots_m is None
            else _mean_correlation(
                places_m, plots_m[:: len(plots_m) // MAX_PLOTS + 1], self.ranges_m
            )
        )
        correlated = np.maximum(within + self.among_plots - 2 * between, 0)
        noise = min(self.plot_ha / area_ha, 1) + 1 / self.plots
        # Clustered plots vary less than the ground at large.
        unseen = 1 - np.outer(self.among_plots, SHARES)
        relative = (np.outer(correlated, SHARES) + (1 - SHARES) * noise) / unseen
        variance = self.variance * float((self.weights * relative).sum()) + self.bias * self.bias
        return _quantile(confidence, self.groups - 1) * math.sqrt(variance)


def _distances(some: Floats, others: Floats) -> Floats:
    return np.asarray(
        np.hypot(*(np.subtract.outer(some[:, axis], others[:, axis]) for axis in (0, 1)))
    )


def _mean_correlation(some: Floats, others: Floats | None, ranges: Floats) -> Array:
    distances = _distances(some, some if others is None else others)
    return np.array([np.exp(-distances / reach).mean() for reach in ranges])


def _log_likelihoods(errors: Floats, correlations: Floats) -> Floats:
    """For each of SHARES, with the unknown mean and variance integrated out."""
    spreads, axes = np.linalg.eigh(correlations)
    precisions = 1 / (np.outer(SHARES, spreads) + 1 - SHARES[:, None])
    values, ones = (errors - errors.mean()) @ axes, axes.sum(axis=0)
    information = precisions @ ones**2
    squares = np.maximum(
        precisions @ values**2 - (precisions @ (values * ones)) ** 2 / information, 1e-300
    )
    return np.asarray(
        (np.log(precisions).sum(axis=1) - np.log(information) - (len(errors) - 1) * np.log(squares))
        / 2
    )
