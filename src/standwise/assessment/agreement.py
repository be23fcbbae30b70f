"""Bias along the range of a quantity."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from standwise.arrays import Floats

MAX_RANGES, VALUES_A_RANGE = 6, 8


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    n: int
    observed: float  # the mean
    bias: float
    rmse: float


def bias_by_range(observed: Floats, predicted: Floats) -> list[Range]:
    """Errors in ranges of the observed value that hold similar numbers. Ties stay together."""
    count = int(np.clip(len(observed) // VALUES_A_RANGE, 1, MAX_RANGES))
    edges = np.unique(np.quantile(observed, np.arange(1, count + 1) / count, method="inverted_cdf"))
    ranges = []
    for low, high in pairwise([-np.inf, *edges]):
        inside = (observed > low) & (observed <= high)
        values, errors = observed[inside], (predicted - observed)[inside]
        means = [float(values.mean()), float(errors.mean()), math.sqrt(np.mean(errors**2))]
        ranges.append(Range(float(values.min()), float(high), len(values), *means))
    return ranges
