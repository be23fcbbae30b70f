"""An exponential for vectors, which gives each lane the same result wherever it lies."""

from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from standwise.compiled import inlined
from standwise.simd import Lanes, multiply_add, reinterpret, repeat, where


def _exp2_series(degree: int) -> tuple[float, ...]:
    series = Chebyshev.interpolate(np.exp2, degree, domain=[-0.5, 0.5]).convert(kind=Polynomial)
    return tuple(map(float, series.coef[::-1]))


# The types, the length of the mantissa, and a series that is accurate enough.
SINGLE = np.float32, np.int32, 23, _exp2_series(6)
DOUBLE = np.float64, np.int64, 52, _exp2_series(9)


@inlined
def exp2(powers: Lanes, lanes: int, precision: Any) -> Lanes:
    """2 to the power, for powers below 128. Those below −120 count as −120."""
    real, integer, bits, series = precision
    powers = where(powers > -120, powers, -120)
    # Adding this rounds to a whole number, and leaves that number in the lowest bits.
    rounder = 1.5 * (1 << bits)
    rounded = powers + rounder
    fraction = powers - (rounded - rounder)
    value = repeat(real(series[0]), lanes)
    for term in range(1, len(series)):
        value = multiply_add(value, fraction, series[term])
    return reinterpret(reinterpret(value, integer) + (reinterpret(rounded, integer) << bits), real)
