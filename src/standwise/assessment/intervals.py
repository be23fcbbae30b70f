"""Conformal prediction intervals, from one held-out residual for each plot."""

import math

import numpy as np

from standwise.arrays import Floats


def half_width(residuals: Floats, confidence: float) -> float:
    """The error that a new plot stays within. Infinite if there are too few residuals to say.

    >>> half_width(np.arange(1.0, 20), 0.9)
    18.0
    """
    rank = math.ceil(confidence * (len(residuals) + 1) - 1e-9)
    return float(np.sort(np.abs(residuals))[rank - 1]) if rank <= len(residuals) else math.inf


def fewest_plots(confidence: float) -> int:
    return math.ceil(confidence / (1 - confidence) - 1e-9)
