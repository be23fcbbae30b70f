"""scikit-learn's estimator conventions, once for all learners."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from standwise.arrays import Array, Floats
from standwise.learners.patches import Patches
from standwise.learners.predictor import Predictor
from standwise.specs import check_options


@dataclass(repr=False, eq=False)
class Learner(BaseEstimator):
    """A subclass is a dataclass of its options, and writes `_fit`, which sets `predictor_`."""

    random_state: int | None = field(default=0, kw_only=True)
    predictor_: Predictor = field(init=False)

    @property
    def margin(self) -> int:
        """The pixels that it sees on every side of a sample. With any, X is `Patches`."""
        return 0

    @property
    def is_slow(self) -> bool:
        """Whether one fit is too slow, even on a small table, to repeat a cross-validation."""
        return False

    def clone_with_seed(self, seed: int | None) -> Self:
        """Return an unfitted copy whose `random_state` is `seed`."""
        copy: Self = clone(self)
        copy.random_state = seed
        return copy

    def fit(self, X: ArrayLike | Patches, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from a row per sample. Any tuning keeps the rows of one group together."""
        check_options(self)
        if isinstance(X, Patches):
            table, labels = X, np.asarray(y)
        else:
            table, labels = validate_data(self, X, y, dtype=np.float32)
        members = np.arange(len(table)) if groups is None else np.asarray(groups)
        self._fit(table, self._encode(labels), members)
        return self

    def _encode(self, labels: Array) -> Array:
        raise NotImplementedError

    def _fit(self, table: Any, targets: Array, groups: Array) -> None:
        raise NotImplementedError

    def _outputs(self, X: ArrayLike | Patches) -> Floats:
        check_is_fitted(self)
        if isinstance(X, Patches):
            return self.predictor_.predict_rows(X)
        return self.predictor_.predict_rows(validate_data(self, X, dtype=np.float32, reset=False))


class Regressor(RegressorMixin, Learner):
    def _encode(self, labels: Array) -> Array:
        return labels.astype(np.float64)

    def predict(self, X: ArrayLike | Patches) -> Floats:
        return self._outputs(X)[:, 0]


class Classifier(ClassifierMixin, Learner):
    classes_: Array

    def _encode(self, labels: Array) -> Array:
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        return codes

    def predict_proba(self, X: ArrayLike | Patches) -> Floats:
        """A column for each of `classes_`."""
        return self._outputs(X)

    def predict(self, X: ArrayLike | Patches) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
