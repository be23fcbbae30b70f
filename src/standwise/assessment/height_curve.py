"""A tree mass as a power of canopy height, which constrains a model away from its plots."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from standwise.arrays import Floats
from standwise.values import Value

MIN_TREE_HEIGHT_M = 2.0
EXPONENTS = np.linspace(1, 3, 21)
# The curve is extrapolated to this multiple of the plots' greatest value.
MAX_EXTRAPOLATION = 1.5
# Treeless plots with more than this fraction of the mean value contradict the curve.
MAX_TREELESS_FRACTION = 0.25
MIN_CORRELATION_T = 2.5
# The curve replaces the model between this quantile of the plots' heights and this fraction below.
LOW_QUANTILE, LOW_TRANSITION = 0.2, 0.3


class HeightCurve(Value):
    """`factor` × height ^ `exponent`, with a variance proportional to that value.

    Height is the quadratic mean over a plot's area, with pixels under `MIN_TREE_HEIGHT_M` as zero.
    Unlike the plain mean, it gives a half-felled plot about half the mass.
    """

    factor: NonNegativeFloat
    exponent: Annotated[float, Field(ge=1, le=3)]
    # The largest of the plots' residuals, each divided by the root of its fitted value.
    max_residual: NonNegativeFloat
    low_height_m: PositiveFloat  # below it, the model has too few plots to be trusted
    max_value: NonNegativeFloat

    @classmethod
    def fit(cls, heights_m: Floats, values: Floats) -> Self | None:
        """Fit by quasi-Poisson likelihood. Return None if no plot has trees."""
        has_trees = heights_m > 0
        heights_m, values = heights_m[has_trees].astype(float), values[has_trees]
        if not values.any():
            return None
        powers = heights_m ** EXPONENTS[:, None]
        best = int((np.log(powers / powers.sum(axis=1, keepdims=True)) @ values).argmax())
        factor = values.sum() / powers[best].sum()
        fitted = factor * powers[best]
        # Below a tenth of the mean, one small tree would set the limit for every height.
        residuals = (values - fitted) / np.sqrt(np.maximum(fitted, 0.1 * values.mean()))
        return cls(
            factor=factor,
            exponent=EXPONENTS[best],
            max_residual=max(float(residuals.max()), 0),
            low_height_m=float(np.quantile(heights_m, LOW_QUANTILE)),
            max_value=MAX_EXTRAPOLATION * float(values.max()),
        )

    def compute_values(self, heights_m: Floats) -> Floats:
        return np.minimum(self.factor * heights_m**self.exponent, self.max_value)

    def constrain_estimates(
        self, estimates: Floats, heights_m: Floats, relative_dissimilarity: Floats
    ) -> Floats:
        """Return estimates that fall to zero with the canopy.

        The curve gradually replaces the model below the plots' heights, and between one and two
        times the applicability threshold: there the model's response is arbitrary. No estimate
        exceeds the upper envelope of the plots around the curve.
        """
        curve = self.compute_values(heights_m)
        lowness = (1 - heights_m / self.low_height_m) / LOW_TRANSITION
        weights = np.clip(np.maximum(relative_dissimilarity - 1, lowness), 0, 1)
        blended = estimates + weights * (curve - estimates)
        return np.asarray(np.clip(blended, 0, curve + self.max_residual * np.sqrt(curve)))


def is_zero_without_trees(heights_m: Floats, values: Floats, is_tree_mass: bool) -> bool:
    """Return whether a quantity vanishes with the canopy.

    A known tree mass does unless the plots contradict it. Any other quantity must rise
    significantly with height, along a line that starts near or below zero.
    """
    limit, treeless_values = MAX_TREELESS_FRACTION * values.mean(), values[heights_m == 0]
    if values.min() < 0 or (len(treeless_values) and np.median(treeless_values) > limit):
        return False
    if is_tree_mass or not np.ptp(heights_m):
        return is_tree_mass
    correlation = np.corrcoef(heights_m, values)[0, 1]
    t_statistic = correlation * np.sqrt((len(values) - 2) / max(1 - correlation**2, 1e-12))
    intercept = values.mean() - correlation * values.std() / heights_m.std() * heights_m.mean()
    return bool(t_statistic > MIN_CORRELATION_T and intercept < limit)
