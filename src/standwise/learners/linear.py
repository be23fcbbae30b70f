"""Linear regression: plain or ridge-penalised, on the values or their logarithms."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from standwise.arrays import Array, Booleans, Floats
from standwise.errors import StandwiseError, counted
from standwise.learners.estimator import Learner, Regressor
from standwise.learners.tuning import Reach, Scaling, held_out_sets, limits
from standwise.learners.weighted_sums import LinearQuantity

PENALTIES = np.logspace(3, -6, 28)  # the strongest first, so that it wins a tie
UNTUNED_PENALTY = 0.1
FOLDS = 10
SHIFT_SHARE = 0.01


@dataclass(repr=False, eq=False)
class _Linear(Learner):
    penalty: Annotated[
        float | None,
        Field(ge=0, le=1e12, description="ridge penalty; 0 is plain least squares (searched)"),
    ] = None
    log: Annotated[
        Literal["none", "target", "both"],
        Field(description="take logarithms of the target, or of both target and features"),
    ] = "none"
    reach: Reach = 0.5


class LinearRegressor(Regressor, _Linear):
    """Minimises mean squared error + penalty × Σ weight², on standardised features.

    A fit to log(target) predicts the median. Snowdon's (1991) ratio of mean observed to mean
    predicted corrects it to the mean, and unlike exp(σ²/2) it holds where some plots are empty.
    """

    penalty_: float

    def _fit(self, table: Floats, targets: Array, groups: Array) -> None:
        terms: Floats = table.astype(np.float64)
        shifts, floors = _shifts(terms), np.zeros(terms.shape[1])
        if self.log == "both":
            # A pixel at 0 would otherwise have a logarithm far beyond all that were seen.
            floors = np.maximum((terms.min(axis=0) + shifts) / 2, 0)
            terms[:, floors > 0] = np.log((terms + shifts)[:, floors > 0])
        scaling = Scaling.of(terms)
        terms = scaling.apply(terms)
        self._check(targets, int(np.count_nonzero(scaling.factors)))

        logged = self.log != "none" and bool(targets.any())
        target_shift = float(_shifts(targets)) if logged else 0.0
        response = np.log(targets + target_shift) if logged else targets
        axes = None
        if terms.shape[1] > len(terms):
            # The penalty ignores rotation, so the few axes that the rows span give the same fit.
            axes, turned = np.linalg.qr(terms.T)
            terms = turned.T
        self.penalty_, held_out = self._search(terms, response, groups)
        weights = _ridge(terms.T @ terms, terms.T @ response, len(terms), [self.penalty_])[:, 0]

        factor, (low, high) = None, limits(targets, self.reach)
        if logged:
            # A penalised fit can pass through its own rows, which then show no bias to correct.
            fitted = terms @ weights + response.mean() if held_out is None else held_out
            medians = np.exp(np.minimum(fitted, np.log(high + target_shift)))
            factor = float((targets.mean() + target_shift) / medians.mean())
        weights = (weights if axes is None else axes @ weights) * scaling.factors
        self.predictor_ = LinearQuantity(
            inputs=table.shape[1],
            outputs=1,
            weights=weights,
            intercept=float(response.mean() - weights @ scaling.means),
            shifts=shifts,
            floors=floors,
            factor=factor,
            target_shift=target_shift,
            limits=(low, high),
        )

    def _check(self, targets: Floats, features: int) -> None:
        if self.log != "none" and targets.min() < 0:
            raise StandwiseError(
                f"The target goes down to {targets.min():g}, and a negative value has no "
                "logarithm. Leave out the option log."
            )
        if self.penalty == 0 and features >= len(targets):
            raise StandwiseError(
                f"Plain least squares cannot fit {counted(features, 'feature')} to "
                f"{counted(len(targets), 'sample')}. Leave out penalty=0, or use fewer features."
            )

    def _search(
        self, terms: Floats, response: Floats, groups: Array
    ) -> tuple[float, Floats | None]:
        """The penalty, and its predictions for held-out groups where there are any."""
        folds = held_out_sets(groups, FOLDS, np.random.default_rng(self.random_state))
        if self.penalty == 0 or not folds:
            return UNTUNED_PENALTY if self.penalty is None else self.penalty, None
        penalties = PENALTIES if self.penalty is None else np.array([self.penalty])
        predictions = _held_out_predictions(terms, response, folds, penalties)
        best = ((predictions - response[:, None]) ** 2).sum(axis=0).argmin()
        return float(penalties[best]), predictions[:, best]


def _shifts(values: Floats) -> Array:
    """What is added before a logarithm: nothing, unless the lowest value is 0."""
    return np.where(values.min(axis=0) == 0, SHIFT_SHARE * values.mean(axis=0), 0.0)


def _held_out_predictions(
    terms: Floats, response: Floats, folds: list[Booleans], penalties: Floats
) -> Floats:
    """(rows, penalties). A fold's products are the whole table's less those of its own rows."""
    predictions = np.empty((len(terms), len(penalties)))
    products, totals = terms.T @ terms, terms.sum(axis=0)
    for held_out in folds:
        tested, count = terms[held_out], int((~held_out).sum())
        centre, level = (totals - tested.sum(axis=0)) / count, response[~held_out].mean()
        own_products = products - tested.T @ tested - count * np.outer(centre, centre)
        moments = terms.T @ np.where(held_out, 0, response - level)
        weights = _ridge(own_products, moments, count, penalties)
        predictions[held_out] = (tested - centre) @ weights + level
    return predictions


def _ridge(products: Floats, moments: Floats, rows: int, penalties: Floats | list[float]) -> Floats:
    """(features, penalties) from centred X'X and X'y, with one decomposition for all."""
    variances, axes = np.linalg.eigh(products / rows)
    # Along other axes, features repeat each other to within float32 rounding.
    kept = variances > 1e-11 * max(variances[-1], 1)
    along = axes[:, kept].T @ moments / rows
    return np.asarray(axes[:, kept] @ (along[:, None] / (variances[kept, None] + penalties)))
