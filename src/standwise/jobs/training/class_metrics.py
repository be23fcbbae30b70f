"""Held-out class probabilities as metrics.json, validation.csv and the model's own record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from standwise.arrays import Array, Floats, Integers
from standwise.assessment.class_scores import confusion_matrix, score_confusion
from standwise.assessment.tallies import MIN_GROUPS, Tally
from standwise.errors import StandwiseError
from standwise.learners.calibration import Calibration, calibrate_out_of_fold
from standwise.learners.tuning import label_means
from standwise.pipeline.objects import votes
from standwise.pipeline.targets import Classes
from standwise.pipeline.validation import Design

NO_FOLD = -1
HEADLINE_KEYS = ("n", "overall_accuracy", "kappa", "macro_f1")


@dataclass(frozen=True)
class Scored:
    target: Classes
    metrics: dict[str, Any]
    table: pd.DataFrame
    rows: Integers  # the labels in the table


@dataclass(frozen=True, kw_only=True)
class LabelScorer:
    """Scores the labels of a `Design`, followed by those of rare classes, which are all wrong.

    A label's class is the most likely over its samples, or their vote. Background is not scored.
    """

    target_name: str
    label_type: str
    class_names: Sequence[str]  # of the model
    rare_class_names: Sequence[str] = ()  # their codes follow those of `class_names`
    ids: Array
    observed: Integers  # each label's class code
    label_indices: Integers  # each predicted sample's label
    by_vote: bool = False
    pixel_counts: Integers | None = None  # each label's own pixels, if it is judged by a segment
    background: int | None = None

    def compute_accuracy(self, per_sample: Floats) -> float:
        """Return the headline accuracy. `per_sample` may end before the rare classes' samples."""
        observed, predicted = self._predict_labels(per_sample)
        return float(np.sum(observed == predicted) / np.sum(self.observed != self.background))

    def compute_headline(self, per_sample: Floats) -> dict[str, Any]:
        """Return the scores of `HEADLINE_KEYS`, without intervals."""
        return self._score_headline(*self._predict_labels(per_sample))

    def score(self, design: Design, per_sample: Floats) -> Scored:
        """Score the held-out probabilities of every sample, and calibrate them."""
        rows = np.flatnonzero(self.observed != self.background)
        if (scored_count := np.sum(design.targets != self.background)) < MIN_GROUPS:
            raise StandwiseError(
                f"Too few {self.label_type}s: {scored_count} can be scored, and {MIN_GROUPS} are "
                "needed."
            )
        rare_indices = np.arange(len(self.observed) - len(design.targets))
        folds = np.append(design.folds, np.full(len(rare_indices), NO_FOLD))[rows]
        group_count = len(np.unique(design.groups[rows[:scored_count]]))
        # A handful of groups is too few to resample, so the labels stand in for them.
        units = design.groups if group_count >= MIN_GROUPS else np.arange(len(design.groups))
        units = np.append(units, units.max() + 1 + rare_indices)

        probabilities = without_background(per_sample, self.background)
        by_label = label_shares(probabilities, self.label_indices, self.by_vote)[rows]
        observed, predicted = self._scored_codes[rows], by_label.argmax(axis=1)
        if self.pixel_counts is None:
            is_scored = np.isin(self.label_indices, rows)
            labels, calls = self.label_indices[is_scored], probabilities[is_scored].argmax(axis=1)
            samples = Tally.of(units[labels], self._scored_codes[labels], calls[None])
        else:
            samples = Tally.of(units[rows], observed, predicted[None], self.pixel_counts[rows])
        names = self._scored_names
        metrics = {
            **Tally.of(units[rows], observed, predicted[None]).scores(len(names), seed=0),
            "classes": names,
            "commonest_only": float(np.bincount(observed).max() / len(rows)),
            "validation": "grouped",
            "folds": design.fold_count,
            "groups": group_count,
            "per_sample": samples.scores(len(names), seed=0),
        }
        if self.rare_class_names:
            metrics["rare_classes"] = list(self.rare_class_names)
            metrics["without_rare_classes"] = self._score_headline(
                observed[:scored_count], predicted[:scored_count]
            )
        calibrated = calibrate_out_of_fold(by_label, observed, folds)
        calibrated = np.pad(calibrated, [(0, 0), (0, len(self.rare_class_names))])
        table = pd.DataFrame(
            {
                "id": self.ids[rows],
                "fold": pd.Series(folds + 1).astype("Int64").mask(folds == NO_FOLD),
                "observed": np.array(names, object)[observed],
                "predicted": np.array(names, object)[predicted],
                "probability": calibrated.max(axis=1).round(4),
                "probability_of_observed": calibrated[np.arange(len(rows)), observed].round(4),
            }
        )
        return Scored(self._build_target(metrics, per_sample), metrics, table, rows)

    @property
    def _scored_names(self) -> list[str]:
        names = [*self.class_names, *self.rare_class_names]
        return [name for code, name in enumerate(names) if code != self.background]

    @property
    def _scored_codes(self) -> Integers:
        return remove_background_code(self.observed, self.background)

    def _predict_labels(self, per_sample: Floats) -> tuple[Integers, Integers]:
        """Return the observed and predicted codes of the scored labels in `per_sample`."""
        probabilities = without_background(per_sample, self.background)
        by_label = label_shares(probabilities, self.label_indices[: len(per_sample)], self.by_vote)
        rows = np.flatnonzero(self.observed[: len(by_label)] != self.background)
        return self._scored_codes[rows], by_label[rows].argmax(axis=1)

    def _score_headline(self, observed: Integers, predicted: Integers) -> dict[str, Any]:
        scores = score_confusion(confusion_matrix(observed, predicted, len(self._scored_names)))
        return {key: getattr(scores, key) for key in HEADLINE_KEYS}

    def _build_target(self, metrics: dict[str, Any], per_sample: Floats) -> Classes:
        # The map's probabilities are of pixels, chips or segments, and include the background.
        probabilities, observed = per_sample, self.observed[self.label_indices]
        if self.by_vote:
            probabilities = label_shares(per_sample, self.label_indices, by_vote=True)
            observed = self.observed
        return Classes(
            name=self.target_name,
            noun=self.label_type,
            n=metrics["n"],
            names=list(self.class_names),
            accuracy=metrics["overall_accuracy"],
            accuracy_interval=metrics["intervals"]["overall_accuracy"],
            accuracy_of_commonest=metrics["commonest_only"],
            kappa=metrics["kappa"],
            kappa_interval=metrics["intervals"]["kappa"],
            macro_f1=metrics["macro_f1"],
            calibration=Calibration.fit(probabilities, observed, len(self.observed)),
        )


def remove_background_code(codes: Integers, background: int | None) -> Integers:
    """Renumber class codes to match the columns of `without_background`."""
    return codes if background is None else codes - (codes > background)


def without_background(per_sample: Floats, background: int | None) -> Floats:
    probabilities = np.delete(per_sample, [] if background is None else background, axis=1) + 1e-12
    return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))


def label_shares(probabilities: Floats, owners: Integers, by_vote: bool) -> Floats:
    return label_means(votes(probabilities.T).T if by_vote else probabilities, owners)
