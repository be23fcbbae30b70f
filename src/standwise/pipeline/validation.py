"""Cross-validation and the final fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.assessment.folds import grouped_folds, leaves_one_class
from standwise.assessment.scores import score_quantity
from standwise.errors import StandwiseError
from standwise.learners.blend import Blend, members_of
from standwise.learners.predictor import Predictor
from standwise.learners.tuning import draw_rows, label_means
from standwise.parallel import in_parallel
from standwise.pipeline.samples import Samples

if TYPE_CHECKING:
    from standwise.learners.estimator import Learner

KNOWN_ROWS = 1000
# Held-out rows, over all folds, that each feature is disturbed in; fewer for many features.
IMPORTANCE_ROWS, IMPORTANCE_VALUES = 1500, 100_000
IMPORTANCE_BATCH = 31  # features whose disturbed copies of the rows are predicted together
# Cross-validation is repeated while the labels and the rows of all repeats fit these budgets.
MAX_REPEATS, REPEAT_LABEL_BUDGET, REPEAT_ROW_BUDGET = 9, 299, 3000
MIN_REPEATS = 3  # the fewest that have a median, and all that a secondary score gets
STABLE_SCORE_RANGE = 0.02  # repeats end once their scores span no more than this


@dataclass(frozen=True)
class Design:
    """For each label: what to learn, and how it may be split. Classes are codes from 0."""

    targets: Array
    groups: Integers
    folds: Integers
    classes: int = 0  # none for a quantity
    # Given the labels held out, those too close to them to be trained on.
    too_close: Callable[[Booleans], Booleans] | None = None
    # Given a seed, another random assignment of folds. None if the folds are fixed.
    assign_folds: Callable[[int], Integers] | None = None

    @classmethod
    def from_groups(
        cls, targets: Array, groups: Integers, fold_count: int, seed: int, class_count: int = 0
    ) -> Self:
        """Assign whole groups to folds at random, stratified by class if there are classes."""
        classes = targets if class_count else None
        assign_folds = partial(grouped_folds, groups, fold_count, classes=classes)
        return cls(targets, groups, assign_folds(seed), class_count, assign_folds=assign_folds)

    def reassign_folds(self, seed: int) -> Self:
        """Return the design with the folds of `seed`, unless they are fixed or cannot be used."""
        if self.assign_folds is None:
            return self
        folds = self.assign_folds(seed)
        is_unusable = self.classes and leaves_one_class(folds, self.targets)
        return self if is_unusable else replace(self, folds=folds)

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    def usable(self, held_out: Booleans) -> Booleans:
        """The labels that a model may learn from, if it is to be tested on these."""
        usable = ~held_out & ~self.too_close(held_out) if self.too_close else ~held_out
        if not usable.any():
            raise StandwiseError("Every label lies within a feature's window of a held-out one.")
        return usable


@dataclass(frozen=True)
class CrossValidation:
    """The repeat with the median score."""

    design: Design  # with that repeat's folds
    per_sample: Floats  # (samples, outputs), each from the model that did not see its fold
    repeat_scores: list[float]  # R² or accuracy of every repeat, ascending
    repeats: list[tuple[Design, Floats]]  # the design and the predictions of each

    def select_median(self, scores: Sequence[float]) -> Self:
        """Return the repeat with the median of `scores`, which are in the order of `repeats`."""
        design, per_sample = self.repeats[np.argsort(scores, kind="stable")[len(scores) // 2]]
        return replace(self, design=design, per_sample=per_sample, repeat_scores=sorted(scores))

    def summarise_repeats(self) -> dict[str, Any]:
        """Return the entries of metrics.json that describe the repeats."""
        key, scores = "accuracy_range" if self.design.classes else "r2_range", self.repeat_scores
        return {"validation_repeats": len(scores), key: [scores[0], scores[-1]]}


@dataclass(frozen=True)
class Validation(CrossValidation):
    fitted: Learner  # on all the samples
    predictor: Predictor
    known: tuple[Floats, Integers]  # some training rows and their folds, to measure novelty by
    importance: Floats | None  # the relative rise in held-out error when a feature is shuffled


class _Fold(NamedTuple):
    fitted: Learner | None
    predictions: Floats
    errors: Floats


def validate(
    learner: Learner,
    samples: Samples,
    design: Design,
    seed: int,
    tests: Samples | None = None,
    score: Callable[[Floats], float] | None = None,
) -> Validation:
    """Cross-validate, with repeats if the labels are few, and fit `learner` to all samples.

    Held-out labels are predicted from their own samples, or from `tests` where given. `score` maps
    held-out predictions to the headline score; by default it is that of each label's mean.
    """
    tests = tests or samples
    final, *folds = _run_folds(learner, samples, design, seed, tests, in_full=True)
    assert final.fitted is not None
    errors = np.sum([fold.errors for fold in folds], axis=0)
    first = _pooled(folds, design, tests)
    median = _repeat_folds(learner, samples, design, seed, tests, first, score, MAX_REPEATS)
    rows = draw_rows(samples.owners, KNOWN_ROWS, np.random.default_rng(seed))
    return Validation(
        **vars(median),
        fitted=final.fitted,
        predictor=of_all_classes(final.fitted, design.classes),
        known=(samples.table[rows], median.design.folds[samples.owners[rows]]),
        importance=errors[1:] / max(errors[0], 1e-30) if len(errors) else None,
    )


def cross_validate(
    learner: Learner,
    samples: Samples,
    design: Design,
    seed: int,
    tests: Samples | None = None,
    score: Callable[[Floats], float] | None = None,
) -> CrossValidation:
    """Compute a secondary score: as `validate`, with no final fit and fewer repeats."""
    tests = tests or samples
    first = _predict_held_out(learner, samples, design, seed, tests)
    return _repeat_folds(learner, samples, design, seed, tests, first, score, MIN_REPEATS)


def count_repeats(learner: Learner, label_count: int, row_count: int) -> int:
    """Return the largest odd number of cross-validations that fits the budgets."""
    count = min(MAX_REPEATS, REPEAT_LABEL_BUDGET // label_count, REPEAT_ROW_BUDGET // row_count)
    return 1 if learner.is_slow or count < MIN_REPEATS else count - 1 + count % 2


def _repeat_folds(
    learner: Learner,
    samples: Samples,
    design: Design,
    seed: int,
    tests: Samples,
    first_predictions: Floats,
    score: Callable[[Floats], float] | None,
    max_count: int,
) -> CrossValidation:
    """Add repeats with other folds and learner seeds, two at a time, and return the median."""
    score = score or partial(_score_label_means, design, tests.owners)
    repeats, scores = [(design, first_predictions)], [score(first_predictions)]
    count = min(max_count, count_repeats(learner, len(design.targets), len(samples.owners)))
    for seed_pair in np.random.default_rng(seed).integers(2**31, size=(count // 2, 2)).tolist():
        for repeat_seed in seed_pair:
            reassigned = design.reassign_folds(repeat_seed)
            reseeded = learner.clone_with_seed(repeat_seed)
            per_sample = _predict_held_out(reseeded, samples, reassigned, repeat_seed, tests)
            repeats.append((reassigned, per_sample))
            scores.append(score(per_sample))
        if np.ptp(scores) <= STABLE_SCORE_RANGE:
            break
    return CrossValidation(*repeats[0], scores, repeats).select_median(scores)


def _score_label_means(design: Design, label_indices: Integers, per_sample: Floats) -> float:
    means = label_means(per_sample, label_indices)
    if design.classes:
        return float(np.mean(means.argmax(axis=1) == design.targets))
    return score_quantity(design.targets, means[:, 0]).r2


def _predict_held_out(
    learner: Learner, samples: Samples, design: Design, seed: int, tests: Samples
) -> Floats:
    return _pooled(_run_folds(learner, samples, design, seed, tests, in_full=False), design, tests)


def _pooled(folds: list[_Fold], design: Design, tests: Samples) -> Floats:
    per_sample = np.empty((len(tests.owners), design.classes or 1))
    for number, fold in enumerate(folds):
        per_sample[design.folds[tests.owners] == number] = fold.predictions
    return per_sample


def _run_folds(
    learner: Learner, samples: Samples, design: Design, seed: int, tests: Samples, in_full: bool
) -> list[_Fold]:
    from sklearn.base import clone

    def run(fold: int) -> _Fold:
        held_out = design.folds == fold
        rows = design.usable(held_out)[samples.owners]
        owners = samples.owners[rows]
        fitted = clone(learner).fit(
            samples.inputs[rows], design.targets[owners], design.groups[owners]
        )
        if not held_out.any():
            return _Fold(fitted, np.empty(0), np.empty(0))
        predictor, rows = of_all_classes(fitted, design.classes), held_out[tests.owners]
        random = np.random.default_rng([seed, fold])
        errors = (
            _disturbed_errors(predictor, tests, rows, design, random) if in_full else np.empty(0)
        )
        return _Fold(None, predictor.predict_rows(tests.inputs[rows]), errors * rows.mean())

    # No label is in fold -1, so that is the final fit. It is the longest, and goes first.
    return list(in_parallel(run, range(-in_full, design.fold_count), "Validating and fitting"))


def of_all_classes(fitted: Learner, classes: int) -> Predictor:
    """Keep probabilities in step with their classes where a fold lacked some."""
    predictor = fitted.predictor_
    if predictor.outputs >= classes:
        return predictor
    members = members_of(predictor, classes=fitted.classes_.tolist())
    return Blend(inputs=predictor.inputs, outputs=classes, members=members)


def _disturbed_errors(
    predictor: Predictor,
    samples: Samples,
    held_out: Booleans,
    design: Design,
    random: np.random.Generator,
) -> Floats:
    """The squared error, then its rise with each feature shuffled. Empty for a CNN.

    Values are borrowed from all rows, since one fold may have too few to shuffle.
    """
    if predictor.margin:
        return np.empty(0)
    features = samples.table.shape[1]
    count = max(1, round(min(IMPORTANCE_ROWS, IMPORTANCE_VALUES / features) * held_out.mean()))
    rows = np.sort(random.choice(np.flatnonzero(held_out), count))
    targets = design.targets[samples.owners[rows]]
    truth = np.eye(design.classes)[targets] if design.classes else targets[:, None]
    donors = samples.table[random.integers(len(samples.table), size=count)]
    used = predictor.used_columns if isinstance(predictor, Blend) else range(features)

    errors = np.zeros(1 + features)
    for columns in np.array_split(np.array(used), -(-len(used) // IMPORTANCE_BATCH)):
        # Each row as it is, and then a copy for each feature.
        tables = np.repeat(samples.table[rows, None], 1 + len(columns), axis=1)
        tables[:, 1 + np.arange(len(columns)), columns] = donors[:, columns]
        predicted = predictor.predict_as_pixels(tables.reshape(-1, features))
        squares = (predicted.reshape(count, 1 + len(columns), -1) - truth[:, None]) ** 2
        errors[1 + columns] = np.mean(squares[:, 1:] - squares[:, :1], axis=(0, 2))
    errors[0] = squares[:, 0].mean()
    return errors
