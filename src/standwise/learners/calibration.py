"""Calibration of class probabilities on held-out predictions. It preserves the classes' order."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from standwise.arrays import Floats, Integers
from standwise.values import Value

MIN_PROBABILITY = 1e-12
MIN_EXPONENT, MAX_EXPONENT, MAX_UNIFORM_WEIGHT = 0.02, 4.0, 0.95
MAX_FIT_VALUES = 50_000
MEAN_GAP_PENALTY = 100


class Calibration(Value):
    """Temperature scaling, mixed with the uniform distribution to soften probabilities of 1."""

    exponent: Annotated[float, Field(gt=0, le=MAX_EXPONENT)]  # the inverse temperature
    uniform_weight: Annotated[float, Field(ge=0, lt=1)]

    @classmethod
    def fit(cls, probabilities: Floats, observed: Integers, label_count: int) -> Self:
        """Minimise the log loss of all classes plus that of the most likely class being right.

        A penalty keeps the mean probability of the most likely class at the accuracy.
        `probabilities` is (samples, classes), from `label_count` independent labels. An `observed`
        code beyond the last column is a class that the model lacks.
        """
        from scipy.optimize import minimize

        step = -(-probabilities.size // MAX_FIT_VALUES)
        planes, observed = probabilities[::step].T.astype(np.float64), observed[::step]
        class_count, top = len(planes), (planes.argmax(axis=0), np.arange(len(observed)))
        truth = np.equal.outer(np.arange(class_count), observed).astype(np.float64)
        # Laplace smoothing: a few labels that are all right do not justify certainty.
        smoothing = 2 / (label_count + 2)
        truth = (1 - smoothing) * truth + smoothing / class_count

        def compute_loss(parameters: Floats) -> float:
            calibrated = _transform(planes, np.exp(parameters[0]), parameters[1])
            calibrated = calibrated.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
            is_right, confidence = truth[top], calibrated[top]
            binary = is_right * np.log(confidence) + (1 - is_right) * np.log1p(-confidence)
            log_loss = -np.mean((truth * np.log(calibrated)).sum(axis=0) + binary)
            return float(log_loss + MEAN_GAP_PENALTY * np.mean(confidence - is_right) ** 2)

        bounds = [np.log([MIN_EXPONENT, MAX_EXPONENT]), (1e-4, MAX_UNIFORM_WEIGHT)]
        log_exponent, weight = minimize(compute_loss, [-0.5, 0.05], bounds=bounds).x
        return cls(exponent=min(np.exp(log_exponent), MAX_EXPONENT), uniform_weight=weight)

    def apply(self, probabilities: Floats) -> Floats:
        """Return calibrated probabilities. Classes are on the first axis, and NaN is preserved."""
        calibrated = _transform(probabilities, self.exponent, self.uniform_weight)
        # Rounding can tie the two most likely classes, so the original winner is raised by one ulp.
        winners = probabilities.argmax(axis=0)[None]
        np.put_along_axis(calibrated, winners, np.nextafter(calibrated.max(axis=0), 1)[None], 0)
        return calibrated


def _transform(probabilities: Floats, exponent: float, uniform_weight: float) -> Floats:
    powers = np.maximum(probabilities, MIN_PROBABILITY) ** float(exponent)
    scale = (1 - float(uniform_weight)) / powers.sum(axis=0)
    return np.asarray(powers * scale + float(uniform_weight) / len(powers))


def calibrate_out_of_fold(probabilities: Floats, observed: Integers, folds: Integers) -> Floats:
    """Calibrate each fold's rows of `probabilities`, (labels, classes), on the other folds."""
    calibrated = probabilities.copy()
    for fold in np.unique(folds):
        if (is_other := folds != fold).any():
            fitted = Calibration.fit(probabilities[is_other], observed[is_other], is_other.sum())
            calibrated[~is_other] = fitted.apply(probabilities[~is_other].T).T
    return calibrated
