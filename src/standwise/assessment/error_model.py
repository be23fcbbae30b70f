"""Prediction intervals whose width follows the estimate and the dissimilarity."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat

from standwise.arrays import Floats, Integers
from standwise.assessment.intervals import half_width
from standwise.values import Float64s, Value

# A few dozen plots say little about either exponent, so each has a normal prior: (mean, SD).
ESTIMATE_PRIOR, DISSIMILARITY_PRIOR = (1.0, 0.15), (0.5, 0.25)
EXPONENTS = np.linspace(0, 1.5, 16)
# The error at an estimate of zero is that at this fraction of the mean.
ESTIMATE_OFFSET = 0.4
MIN_RELATIVE_DISSIMILARITY = 0.5
Exponent = Annotated[float, Field(ge=0, le=2)]


class ErrorModel(Value):
    """Normalised conformal intervals: each held-out error is divided by its expected scale.

    The scale is a power of the estimate, measured from `origin` in units of `unit`, times a power
    of the dissimilarity relative to the applicability threshold.
    """

    origin: float
    unit: PositiveFloat
    estimate_exponent: Exponent
    dissimilarity_exponent: Exponent
    min_dissimilarity: PositiveFloat  # below it, the scale no longer falls
    scaled_errors: Float64s

    @classmethod
    def fit(cls, observed: Floats, predicted: Floats, relative_dissimilarity: Floats) -> Self:
        """Fit to held-out predictions. The exponents are posterior means under Laplace errors."""
        origin = min(float(observed.min()), 0)
        model = cls(
            origin=origin,
            unit=float(observed.mean()) - origin or 1.0,
            estimate_exponent=0,
            dissimilarity_exponent=0,
            min_dissimilarity=MIN_RELATIVE_DISSIMILARITY,
            scaled_errors=np.empty(0),
        )
        errors = np.abs(predicted - observed)
        logarithms = np.log(model._compute_bases(predicted, relative_dissimilarity))
        exponents = np.stack(np.meshgrid(EXPONENTS, EXPONENTS), axis=-1).reshape(-1, 2)
        log_scales = exponents @ logarithms
        mean_errors = np.maximum((errors * np.exp(-log_scales)).mean(axis=1), 1e-300)
        means, deviations = np.transpose([ESTIMATE_PRIOR, DISSIMILARITY_PRIOR])
        log_posteriors = (
            -len(errors) * np.log(mean_errors)
            - log_scales.sum(axis=1)
            - (((exponents - means) / deviations) ** 2).sum(axis=1) / 2
        )
        best = np.average(exponents, axis=0, weights=np.exp(log_posteriors - log_posteriors.max()))
        return model.model_copy(
            update={
                "estimate_exponent": float(best[0]),
                "dissimilarity_exponent": float(best[1]),
                "scaled_errors": np.sort(errors * np.exp(-best @ logarithms)),
            }
        )

    def compute_half_widths(
        self, estimates: Floats, relative_dissimilarity: Floats, confidence: float
    ) -> Floats:
        """Return the half-width of each interval. It is infinite if there are too few errors."""
        level, distance = self._compute_bases(estimates, relative_dissimilarity)
        scales = level**self.estimate_exponent * distance**self.dissimilarity_exponent
        return np.asarray(half_width(self.scaled_errors, confidence) * scales)

    def _compute_bases(self, estimates: Floats, relative_dissimilarity: Floats) -> list[Floats]:
        return [
            ESTIMATE_OFFSET + np.maximum(estimates - self.origin, 0) / self.unit,
            np.maximum(relative_dissimilarity, self.min_dissimilarity),
        ]


def compute_held_out_half_widths(
    observed: Floats,
    predicted: Floats,
    relative_dissimilarity: Floats,
    folds: Integers,
    confidence: float,
) -> Floats:
    """Return each plot's half-width from the other folds alone, so that coverage is a fair test."""
    half_widths = np.empty(len(folds))
    for fold in np.unique(folds):
        is_test = folds == fold
        model = ErrorModel.fit(
            observed[~is_test], predicted[~is_test], relative_dissimilarity[~is_test]
        )
        half_widths[is_test] = model.compute_half_widths(
            predicted[is_test], relative_dissimilarity[is_test], confidence
        )
    return half_widths
