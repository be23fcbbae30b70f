"""`--model auto`: a blend of the candidates that do best on groups held out of the training rows.

With few labels, the best of a short list is partly luck. So the choice is repeated on resamples of
the groups, and each candidate is weighted by how often it was wanted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from standwise.arrays import Array, Floats, Integers
from standwise.errors import StandwiseError
from standwise.learners.blend import Blend, members_of
from standwise.learners.estimator import Classifier, Learner, Regressor
from standwise.learners.tuning import draw_rows, held_out_sets, label_means, label_numbers

FOLDS = 5
TRIAL_ROWS = 4000
RESAMPLES, PICKS = 200, 3
# Each member costs mapping time, so those that add little are dropped.
MAX_MEMBERS, MIN_WEIGHT = 3, 0.12


@dataclass(frozen=True)
class Candidate:
    name: str
    learner: Learner
    columns: Sequence[int]
    quicker: Learner | None = None  # a cheaper form of it, for the trials


class Ranked(NamedTuple):
    name: str
    score: float  # R², or accuracy, by label
    weight: float
    is_close: bool  # within one paired standard error of the best


@dataclass(repr=False, eq=False)
class _Choosing(Learner):
    candidates: Sequence[Candidate]

    def _fit(self, table: Floats, targets: Array, groups: Array) -> None:
        random = np.random.default_rng(self.random_state)
        classes = int(targets.max()) + 1 if isinstance(self, Classifier) else 0
        rows = draw_rows(groups, TRIAL_ROWS, random, targets if classes else None)
        trials = self._trials(table[rows], targets[rows], groups[rows], classes, random)
        weights, self.ranking_ = {0: 1.0}, []
        if trials:
            labels = label_numbers(groups[rows], targets[rows])
            firsts = rows[np.unique(labels, return_index=True)[1]]
            truth = np.eye(classes)[targets[firsts]] if classes else targets[firsts, None]
            errors = np.stack([label_means(trial, labels) - truth for trial in trials.values()])
            owners = np.unique(groups[firsts], return_inverse=True)[1]
            shares = blend_weights(errors, owners, random)
            weights = {number: share for number, share in zip(trials, shares, strict=True) if share}
            names = [self.candidates[number].name for number in trials]
            self.ranking_ = _ranking(names, errors, truth, owners, shares)
        members = []
        for number, weight in weights.items():
            candidate = self.candidates[number]
            fitted = self._clone(candidate.learner)
            fitted.fit(table[:, candidate.columns], targets, groups)
            members += members_of(fitted.predictor_, candidate.columns, weight=weight)
        self.predictor_ = Blend(inputs=table.shape[1], outputs=classes or 1, members=members)

    def _clone(self, learner: Learner) -> Learner:
        return learner.clone_with_seed(self.random_state)

    def _trials(
        self,
        table: Floats,
        targets: Array,
        groups: Array,
        classes: int,
        random: np.random.Generator,
    ) -> dict[int, Floats]:
        """Held-out predictions, by candidate. One that cannot fit these rows is passed over."""
        folds = held_out_sets(groups, FOLDS, random)
        trials: dict[int, Floats] = {}
        for number, candidate in enumerate(self.candidates if folds else ()):
            own, predictions = table[:, candidate.columns], np.zeros((len(table), classes or 1))
            try:
                for held_out in folds:
                    learner = self._clone(candidate.quicker or candidate.learner)
                    learner.fit(own[~held_out], targets[~held_out], groups[~held_out])
                    outputs = np.ix_(held_out, getattr(learner, "classes_", [0]))
                    predictions[outputs] = learner.predictor_.predict_rows(own[held_out])
            except StandwiseError:
                continue
            trials[number] = predictions
        return trials


class ChoosingRegressor(Regressor, _Choosing):
    """Blends candidates for a quantity. `ranking_` lists them, best first."""


class ChoosingClassifier(Classifier, _Choosing):
    """Blends candidates' class probabilities. `ranking_` lists them, best first."""


def choosing(candidates: Sequence[Candidate], classifies: bool, seed: int) -> Learner:
    """The first candidate is used where there are too few groups to compare any."""
    return (ChoosingClassifier if classifies else ChoosingRegressor)(candidates, random_state=seed)


def blend_weights(errors: Floats, groups: Integers, random: np.random.Generator) -> Floats:
    """Bagged greedy blending (Caruana et al. 2004), from errors as (candidates, labels,
    outputs).
    """
    count, size = len(errors), groups.max() + 1
    products = np.zeros((size, count, count))
    np.add.at(products, groups, np.einsum("alk,blk->lab", errors, errors))
    draws = random.multinomial(size, np.full(size, 1 / size), RESAMPLES)
    products = np.tensordot(draws, products, 1)
    picks = np.zeros((RESAMPLES, count))
    for _ in range(PICKS):
        # What adding each candidate adds to the squared error of the sum.
        added = 2 * np.einsum("ra,rab->rb", picks, products) + np.einsum("raa->ra", products)
        picks[np.arange(RESAMPLES), added.argmin(axis=1)] += 1
    weights = picks.mean(axis=0) / PICKS
    floor = max(np.sort(weights)[-MAX_MEMBERS:][0], min(MIN_WEIGHT, weights.max()))
    weights[weights < floor] = 0
    return np.asarray(weights / weights.sum())


def _ranking(
    names: list[str], errors: Floats, truth: Floats, groups: Integers, weights: Floats
) -> list[Ranked]:
    if truth.shape[1] > 1:
        losses, scale = ((errors + truth).argmax(axis=2) != truth.argmax(axis=1)) * 1.0, 1.0
    else:
        losses, scale = errors[..., 0] ** 2, float(truth.var()) or 1.0
    order = np.argsort(losses.mean(axis=1), kind="stable")
    gaps = np.array([np.bincount(groups, loss - losses[order[0]]) for loss in losses])
    is_close = gaps.sum(axis=1) <= gaps.std(axis=1, ddof=1) * np.sqrt(gaps.shape[1])
    return [
        Ranked(names[at], 1 - losses[at].mean() / scale, float(weights[at]), bool(is_close[at]))
        for at in order
    ]
