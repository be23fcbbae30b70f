"""What a model maps, and how well it did for labels that it had not seen."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from standwise.arrays import Floats
from standwise.assessment.totals import Residuals
from standwise.learners.calibration import Calibration
from standwise.limits import MAX_CLASSES
from standwise.values import Float64s, Value

MAX_LUCK_P = 0.1


class Quantity(Value):
    kind: Literal["quantity"] = "quantity"
    name: str
    noun: str  # what one label is: a plot or a cell
    n: int
    units: str | None
    observed_range: tuple[float, float]
    r2: float
    r2_interval: tuple[float, float]
    rmse: float
    rmse_of_mean: float
    luck_p: float
    errors: Float64s  # held out, one for each place, in order of size
    residuals: Residuals

    @property
    def floor(self) -> float:
        """What was never negative is given no negative bound."""
        return 0.0 if self.observed_range[0] >= 0 else -math.inf

    @property
    def outputs(self) -> int:
        return 1

    @property
    def beats_guessing(self) -> bool:
        """Whether the model did better than the mean, by more than the luck of the sample."""
        return self.r2 > 0 and self.rmse < self.rmse_of_mean and self.luck_p < MAX_LUCK_P


class Classes(Value):
    kind: Literal["classes"] = "classes"
    name: str
    noun: str  # a crown, a label or a picture
    n: int
    names: Annotated[list[str], Field(min_length=2, max_length=MAX_CLASSES)]
    accuracy: float
    accuracy_interval: tuple[float, float]
    accuracy_of_commonest: float
    kappa: float
    kappa_interval: tuple[float, float]
    macro_f1: float
    calibration: Calibration | None = None  # for the map's unit: pixel, chip, vote or object
    needs_canopy_mask: bool = False  # the labels were trees, and the model has no conditions

    def calibrate(self, planes: Floats) -> Floats:
        """Calibrate the class probabilities that lead `planes`, and keep any further planes."""
        if self.calibration is None:
            return planes
        calibrated = self.calibration.apply(planes[: self.outputs])
        return np.concatenate([calibrated, planes[self.outputs :]])

    @property
    def outputs(self) -> int:
        return len(self.names)

    @property
    def beats_guessing(self) -> bool:
        return self.kappa_interval[0] > 0
