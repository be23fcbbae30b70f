"""One fit of a study, with all that it needs, so that it can run in any process or machine."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from standwise.arrays import Array, Floats, Integers
from standwise.assessment.held_out import HeldOut
from standwise.errors import StandwiseError
from standwise.jobs.training.class_metrics import (
    label_shares,
    remove_background_code,
    without_background,
)
from standwise.learners.patches import Patches
from standwise.pipeline.validation import of_all_classes

if TYPE_CHECKING:
    from standwise.learners.estimator import Learner

WATCHED_SAMPLES, SNAPSHOTS = 500, 4
LEAST_CHANCE = 1e-12  # a class that was never trained on has none, and so an endless loss


@dataclass(frozen=True)
class Fitted:
    held_out: HeldOut
    trained: int
    seconds: float
    # For a network that was watched, (epochs, 3): the training loss, test loss and test score.
    curve: Floats = field(default_factory=lambda: np.empty((0, 3)))
    # And for a quantity, rows of an epoch and its predictions. Epoch 0 is what was observed.
    snapshots: Floats = field(default_factory=lambda: np.empty((0, 1)))


@dataclass(frozen=True)
class Fit:
    key: str
    learner: Learner
    seed: int
    targets: Array  # by label, as are the next two
    groups: Integers
    sizes: Integers | None  # the pixels that a vote or an object speaks for
    classes: int
    background: int | None
    by_vote: bool
    inputs: Floats | Patches
    owners: Integers
    test_inputs: Floats | Patches
    test_owners: Integers
    watched: Integers  # the test rows that a network is scored on after each epoch, if any


def attempt(fit: Fit) -> tuple[str, Fitted | str]:
    """The key, with the result or why there is none."""
    try:
        return fit.key, _run(fit)
    except Exception as error:  # whatever a library raises, the other scenarios go on
        return fit.key, reason(error)


def reason(error: Exception) -> str:
    return str(error) if isinstance(error, StandwiseError) else f"{type(error).__name__}: {error}"


def _run(fit: Fit) -> Fitted:
    began, epochs = time.perf_counter(), list[Floats]()
    learner = fit.learner.clone_with_seed(fit.seed)
    watched = fit.watched[:: len(fit.watched) // WATCHED_SAMPLES + 1]

    def predicted(fitted: Learner, rows: Any = slice(None)) -> Floats:
        return of_all_classes(fitted, fit.classes).predict_rows(fit.test_inputs[rows])

    if len(watched):
        learner.set_params(watcher=lambda fitted: epochs.append(predicted(fitted, watched)))
    learner.fit(fit.inputs, fit.targets[fit.owners], fit.groups[fit.owners])
    held_out = _judged(fit, predicted(learner))
    curves = _curves(fit, np.array(epochs), watched, learner.history_.training) if epochs else ()
    return Fitted(held_out, len(fit.owners), time.perf_counter() - began, *curves)


def _judged(fit: Fit, per_sample: Floats) -> HeldOut:
    if not np.isfinite(per_sample).all():
        raise StandwiseError("The model gave no prediction for some samples.")
    if not fit.classes:
        return HeldOut.of_quantity(fit.targets, per_sample[:, 0], fit.test_owners)
    labels, owners = np.unique(fit.test_owners, return_inverse=True)
    probabilities = without_background(per_sample, fit.background)
    called = label_shares(probabilities, owners, fit.by_vote).argmax(axis=1)
    counts = np.zeros((len(labels), probabilities.shape[1]), int)
    if fit.sizes is None:
        np.add.at(counts, (owners, probabilities.argmax(axis=1)), 1)
    else:
        counts[np.arange(len(labels)), called] = fit.sizes[labels]
    return HeldOut(labels, _scored_codes(fit, labels), called, counts, counts.shape[1])


def _scored_codes(fit: Fit, labels: Integers) -> Integers:
    return remove_background_code(fit.targets[labels], fit.background)


def _curves(
    fit: Fit, epochs: Floats, watched: Integers, training: list[float]
) -> tuple[Floats, ...]:
    """`epochs` is (epochs, samples, outputs)."""
    labels = fit.test_owners[watched]
    if fit.classes:
        shares = np.array([without_background(each, fit.background) for each in epochs])
        truth = _scored_codes(fit, labels)
        losses = -np.log(shares[:, np.arange(len(truth)), truth].clip(LEAST_CHANCE)).mean(axis=1)
        return (np.c_[training, losses, (shares.argmax(axis=2) == truth).mean(axis=1)],)
    observed, predictions = fit.targets[labels], epochs[:, :, 0]
    errors = ((predictions - observed) ** 2).mean(axis=1)
    # In the training loss's own units.
    losses = errors / (fit.targets[fit.owners].var() or 1)
    shown = np.unique(np.geomspace(1, len(epochs), SNAPSHOTS).round().astype(int))
    return (
        np.c_[training, losses, 1 - errors / (observed.var() or np.nan)],
        np.c_[[0, *shown], np.vstack([observed, predictions[shown - 1]])],
    )
