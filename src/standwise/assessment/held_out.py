"""A model's predictions for labels that it did not see, in a form that scores at two levels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.assessment.class_scores import ClassScores, confusion_matrix, score_confusion
from standwise.assessment.scores import pooled_scores

# A label is a plot, crown or picture, and a sample is one of its pixels or chips.
Level = Literal["label", "sample"]
QUANTITY_SCORES = ("r2", "rmse", "rmse_over_mean", "rmse_over_sd", "bias")
CLASS_SCORES = ("overall_accuracy", "kappa", "macro_f1")


@dataclass(frozen=True)
class HeldOut:
    """A row for each label. Classes are codes from 0."""

    labels: Integers
    observed: Array
    predicted: Array
    # For classes, how many of the label's samples were called each class. For a quantity, the
    # number of its samples and the variance of their predictions.
    samples: Array
    classes: int = 0

    @classmethod
    def of_quantity(cls, observed: Floats, per_sample: Floats, owners: Integers) -> Self:
        """`observed` is by label, and `owners` gives each sample's."""
        labels, places, sizes = np.unique(owners, return_inverse=True, return_counts=True)
        means = np.bincount(places, per_sample) / sizes
        variances = np.bincount(places, (per_sample - means[places]) ** 2) / sizes
        return cls(labels, observed[labels], means, np.c_[sizes, variances])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(part._columns for part in parts), strict=True)
        labels, observed, predicted, samples = map(np.concatenate, columns)
        return cls(labels, observed, predicted, samples, parts[0].classes)

    @property
    def _columns(self) -> tuple[Array, ...]:
        return self.labels, self.observed, self.predicted, self.samples

    def among(self, chosen: Booleans) -> Self:
        """`chosen` covers all the labels, held out or not."""
        labels, observed, predicted, samples = (each[chosen[self.labels]] for each in self._columns)
        return type(self)(labels, observed, predicted, samples, self.classes)

    def weights(self, level: Level) -> Array:
        if level == "label":
            return np.ones(len(self.labels))
        return np.asarray(self.samples.sum(axis=1) if self.classes else self.samples[:, 0])

    def losses(self, level: Level) -> Array:
        """Each label's wrong calls, or its sum of squared errors."""
        if not self.classes:
            spread = self.samples[:, 1] * (level == "sample")
            return np.asarray(
                self.weights(level) * ((self.predicted - self.observed) ** 2 + spread)
            )
        if level == "label":
            return np.asarray(self.predicted != self.observed, float)
        right = self.samples[np.arange(len(self.labels)), self.observed]
        return np.asarray(self.weights(level) - right)

    def class_scores(self, level: Level) -> ClassScores:
        if level == "label":
            return score_confusion(confusion_matrix(self.observed, self.predicted, self.classes))
        return score_confusion(self.samples.T @ np.eye(self.classes)[self.observed])

    def score(self, level: Level) -> float:
        """R², or the overall accuracy."""
        return self.scores(level)["overall_accuracy" if self.classes else "r2"]

    def scores(self, level: Level) -> Mapping[str, float]:
        """Worked out once, for a study's results.csv and for its report."""
        if level not in self._scored:
            self._scored[level] = self._scores(level)
        return self._scored[level]

    @cached_property
    def _scored(self) -> dict[Level, dict[str, float]]:
        return {}

    def _scores(self, level: Level) -> dict[str, float]:
        names = CLASS_SCORES if self.classes else QUANTITY_SCORES
        if not len(self.labels):
            return dict.fromkeys(names, math.nan)
        sizes, losses = self.weights(level), self.losses(level)
        if self.classes:
            # From whole counts, so that scenarios with as many wrong calls tie exactly.
            accuracy = 1 - float(losses.sum() / sizes.sum())
            found = vars(self.class_scores(level)) | {"overall_accuracy": accuracy}
        else:
            # Each label is a part whose observed value has no variance. Its MAE is not known.
            errors, zeros = self.predicted - self.observed, np.zeros(len(sizes))
            parts = np.c_[sizes, self.observed, zeros, errors, zeros + np.nan, losses / sizes]
            found = vars(pooled_scores(parts))
        return {name: found[name] for name in names}

    def scale(self, level: Level) -> float:
        """The mean loss that scores 0."""
        if self.classes:
            return 1
        weights = self.weights(level)
        centred = self.observed - np.average(self.observed, weights=weights)
        return float(np.average(centred**2, weights=weights)) if np.ptp(self.observed) else 0


def mean_score(repeats: Sequence[HeldOut], level: Level) -> float:
    """Over the repeats that have one. If each tests a single label, they are pooled."""
    scores = [score for each in repeats if not math.isnan(score := each.score(level))]
    if scores:
        return float(np.mean(scores))
    return HeldOut.joined(repeats).score(level) if repeats else math.nan
