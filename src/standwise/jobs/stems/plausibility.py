"""Score readings of a tree list's units against what forests can be like.

A reading is a pair of factors that convert the listed sizes to cm and the listed heights to m. Its
cost is a negative log-likelihood: zero within the range of real stands, and rising quadratically
with the logarithm of the distance from that range.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from standwise.arrays import Floats, Integers

# H = 2 D^0.66 gives 9 m at 10 cm, 19 m at 30 cm and 66 m at 200 cm.
_HEIGHT_COEFFICIENT, _HEIGHT_EXPONENT = 2.0, 0.66
# Reineke's stand density index counts each stem as (D / 25 cm)^1.6 stems per hectare.
_REINEKE_EXPONENT = 1.6


def compute_relative_heights(dbh_cm: Floats, height_m: Floats) -> Floats:
    """Return each height divided by that of a typical forest tree of the same diameter."""
    return np.asarray(height_m / (_HEIGHT_COEFFICIENT * dbh_cm**_HEIGHT_EXPONENT))


@dataclass(frozen=True)
class StandStatistics:
    """Statistics of the values as listed, before any conversion. NaN where data are missing."""

    dominant_diameter: float
    dominant_height: float
    relative_height: float
    height_count: int
    density_index: float
    basal_area: float

    @classmethod
    def compute(
        cls, diameters: Floats, heights: Floats, stems_ha: Floats, plot_indices: Integers
    ) -> Self:
        """`stems_ha` is the number of stems per hectare that each row stands for."""
        has_height = heights > 0
        return cls(
            float(np.quantile(diameters, 0.9)),
            float(np.quantile(heights[has_height], 0.9)) if has_height.any() else math.nan,
            _compute_median(compute_relative_heights(diameters, heights)[has_height]),
            int(has_height.sum()),
            _compute_median(sum_density_index(diameters, stems_ha, plot_indices)),
            _compute_median(np.bincount(plot_indices, stems_ha * np.pi * (diameters / 200) ** 2)),
        )

    def convert(self, diameter_factor: float, height_factor: float) -> Self:
        return type(self)(
            self.dominant_diameter * diameter_factor,
            self.dominant_height * height_factor,
            self.relative_height * height_factor / diameter_factor**_HEIGHT_EXPONENT,
            self.height_count,
            self.density_index * diameter_factor**_REINEKE_EXPONENT,
            self.basal_area * diameter_factor**2,
        )

    def compute_cost(self) -> float:
        """Return how implausible a stand with these values in cm and m is. Sparse ones are not."""
        density = 250.0 if math.isnan(self.density_index) else self.density_index
        # Only dense stands grow slender trees, and only open ones grow thick, short trees.
        max_relative_height = _interpolate(density, (170, 450), (1.3, 1.55))
        min_relative_height = _interpolate(density, (900, 2000), (0.15, 0.7))
        sampling_margin = math.exp(0.4 / math.sqrt(max(self.height_count, 1)))
        # Redwoods reach twice the density index of other forests.
        max_density = _interpolate(self.dominant_diameter, (120, 200), (1500, 2800))
        if self.height_count:
            max_density = _interpolate(self.dominant_height, (35, 55), (1500, 2800))
        return (
            _compute_excess_cost(self.relative_height / max_relative_height / sampling_margin, 0.2)
            + _compute_excess_cost(
                min_relative_height / self.relative_height / sampling_margin, 0.25
            )
            + _compute_excess_cost(density / max_density, 0.4)
            + _compute_excess_cost(self.basal_area / max(120, 1.2 * self.dominant_diameter), 0.4)
            + _compute_excess_cost(self.dominant_diameter / 250, 0.45)
            + _compute_excess_cost(1.2 / self.dominant_diameter, 0.5)
            + _compute_excess_cost(self.dominant_height / 85, 0.25)
            + _compute_excess_cost(1.5 / self.dominant_height, 0.5)
        )

    def compute_sparsity_cost(self) -> float:
        """Return the cost of a nearly empty stand, which is no reason to reject a stated unit."""
        return _compute_excess_cost(40 / self.density_index, 1.0)


def sum_density_index(dbh_cm: Floats, stems_ha: Floats, plot_indices: Integers) -> Floats:
    return np.bincount(plot_indices, stems_ha * (dbh_cm / 25) ** _REINEKE_EXPONENT).astype(float)


def _compute_median(values: Floats) -> float:
    values = values[values > 0]
    return float(np.median(values)) if len(values) else math.nan


def _interpolate(x: float, x_range: tuple[float, float], y_range: tuple[float, float]) -> float:
    return float(np.interp(math.log(x), np.log(x_range), y_range))


def _compute_excess_cost(ratio: float, log_scale: float) -> float:
    return 0.5 * (math.log(ratio) / log_scale) ** 2 if ratio > 1 else 0.0
