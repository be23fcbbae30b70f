"""Estimate missing diameters, and measure how far estimates could move a plot's biomass."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from standwise.arrays import Booleans, Floats, Integers

# Mass rises with about this power of the diameter in every published equation.
_MASS_EXPONENT = 2.4
_MIN_PAIR_COUNT, _MIN_PLOT_STEM_COUNT = 8, 5
# In a nearly empty plot, a large relative error is a small one in Mg/ha.
_MIN_FRACTION_OF_MEAN = 0.2


@dataclass(frozen=True)
class DiameterEstimates:
    dbh_cm: Floats  # NaN where nothing allows an estimate
    relative_error: Floats  # the standard deviation of each stem's mass, divided by that mass
    is_from_height: Booleans


def estimate_diameters(
    dbh_cm: Floats, height_m: Floats, plot_indices: Integers, is_measured: Booleans
) -> DiameterEstimates:
    """Estimate every stem's diameter from its height, or else from its plot's measured stems."""
    masses = pd.Series(np.where(is_measured, dbh_cm, np.nan) ** _MASS_EXPONENT)
    by_plot = masses.groupby(plot_indices)
    is_local = by_plot.transform("count").to_numpy() >= _MIN_PLOT_STEM_COUNT
    mean = np.where(is_local, by_plot.transform("mean"), masses.mean())
    deviation = np.where(is_local, by_plot.transform("std"), masses.std())
    estimates, relative_error = mean ** (1 / _MASS_EXPONENT), np.nan_to_num(deviation / mean, nan=1)
    is_pair = is_measured & (height_m > 0)
    is_from_height = np.zeros(len(dbh_cm), bool)
    if is_pair.sum() >= _MIN_PAIR_COUNT and np.ptp(height_m[is_pair]) > 0:
        log_heights, log_diameters = np.log(height_m[is_pair]), np.log(dbh_cm[is_pair])
        line = np.polynomial.Polynomial.fit(log_heights, log_diameters, 1)
        variance = np.var(log_diameters - line(log_heights), ddof=2)
        is_from_height = height_m > 0
        # The second term makes the mass unbiased, and not the diameter.
        log_estimates = line(np.log(height_m[is_from_height])) + _MASS_EXPONENT * variance / 2
        estimates[is_from_height] = np.exp(log_estimates)
        relative_error[is_from_height] = np.sqrt(np.expm1(_MASS_EXPONENT**2 * variance))
    return DiameterEstimates(estimates, relative_error, is_from_height)


def compute_plot_uncertainty(
    masses: Floats, random_errors: Floats, shared_errors: Floats, plot_indices: Integers
) -> Floats:
    """Return, for each row, the percentage by which its plot's total could be wrong.

    `random_errors` are standard deviations, and `shared_errors` add up in full. All are in the unit
    of `masses`, and NaN counts as zero.
    """

    def sum_by_plot(values: Floats) -> Floats:
        return np.bincount(plot_indices + 1, np.nan_to_num(values)).astype(float)

    totals = sum_by_plot(masses)
    errors = np.maximum(2 * np.sqrt(sum_by_plot(random_errors**2)), sum_by_plot(shared_errors))
    floor = _MIN_FRACTION_OF_MEAN * totals[totals > 0].mean() if (totals > 0).any() else 1.0
    return np.asarray(100 * errors / np.maximum(totals, floor))[plot_indices + 1]
