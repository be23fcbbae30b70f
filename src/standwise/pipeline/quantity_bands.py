"""The bands of a quantity's map: the constrained estimate, its interval and its applicability."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from standwise.arrays import Booleans, Floats
from standwise.assessment.intervals import fewest_plots
from standwise.pipeline.map_bands import MapBands
from standwise.pipeline.model import Model
from standwise.pipeline.targets import Quantity

# Land gets no estimate beyond this multiple of the applicability threshold, if it is also further
# from every plot than plots are from each other on average. A few clustered plots set a threshold
# that much ordinary forest passes.
MAX_RELATIVE_DISSIMILARITY, MIN_FAR_DISSIMILARITY = 2.5, 1.0


def explain_missing_intervals(model: Model, confidence: float) -> str | None:
    """Return why the map has no `lower` and `upper` bands, or None if it has them."""
    target, cell_m, plot_m = model.target, model.cell_m, model.plot_side_m
    assert isinstance(target, Quantity)
    noun = target.noun
    if cell_m is None:
        return (
            f"A pixel map has no intervals: errors were measured on whole {noun}s, not on pixels."
        )
    if not 0.5 < (cell_m / plot_m) ** 2 < 2:
        return (
            f"The map has no intervals: errors were measured at the {noun}s' size, "
            f"{plot_m:.3g} m a side, and differ for cells of {cell_m:.3g} m."
        )
    if len(target.errors) < fewest_plots(confidence):
        return (
            f"The map has no intervals: {confidence:.1%} needs {fewest_plots(confidence)} {noun}s, "
            f"and there are {len(target.errors)}."
        )
    return None


@dataclass(frozen=True)
class QuantityBands:
    """Computes the estimate, any bounds, any `sd`, `dissimilarity` and `inside`, in that order."""

    outputs: MapBands
    confidence: float

    @cached_property
    def _has_intervals(self) -> bool:
        return explain_missing_intervals(self.outputs.model, self.confidence) is None

    @property
    def names(self) -> list[str]:
        estimate, *spread = self.outputs.names
        return [estimate, *["lower", "upper"] * self._has_intervals, *spread]

    def compute_bands(
        self, planes: Floats, summaries: Floats, is_required: Booleans, heights_m: Floats | None
    ) -> Floats:
        """Return all bands but the bounds, from the predictor's input and each output's features.

        Land far outside applicability has a dissimilarity, but a NaN estimate.
        """
        model = self.outputs.model
        estimates, *spreads = self.outputs(planes)
        is_known = is_required & np.isfinite(estimates)
        dissimilarity, inside = np.where(is_known, self.outputs.judge(summaries, is_known), np.nan)
        relative = model.applicability.divide_by_threshold(dissimilarity)
        is_far = (relative > MAX_RELATIVE_DISSIMILARITY) & (dissimilarity > MIN_FAR_DISSIMILARITY)
        if model.canopy_rule and heights_m is not None:
            curve = model.canopy_rule.curve
            constrained = curve.constrain_estimates(estimates, heights_m, relative)
            estimates = np.where(np.isnan(heights_m), estimates, constrained)
            # The curve estimates any canopy but one far taller than the plots'.
            is_far &= ~(curve.compute_values(heights_m) < 0.999 * curve.max_value)
            inside = np.where(is_known & (heights_m == 0), 1, inside)
        estimates = np.where(is_far, np.nan, estimates)
        return np.array([estimates, *spreads, dissimilarity, inside], np.float32)

    def insert_bounds(self, values: Floats) -> Floats:
        """Return the result of `compute_bands` with any `lower` and `upper` bands."""
        if not self._has_intervals:
            return values
        model, estimates = self.outputs.model, values[0]
        assert isinstance(model.target, Quantity) and model.error_model
        relative = model.applicability.divide_by_threshold(values[-2])
        # Land that is known to be treeless is inside, whatever its dissimilarity.
        relative = np.where(values[-1] == 1, np.minimum(relative, 1), relative)
        half_widths = model.error_model.compute_half_widths(estimates, relative, self.confidence)
        bounds = np.maximum(estimates - half_widths, model.target.floor), estimates + half_widths
        return np.array([estimates, *bounds, *values[1:]], np.float32)
