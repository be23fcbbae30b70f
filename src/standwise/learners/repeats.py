"""Many fits of one learner, whose mean is the map and whose spread shows how stable it is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from standwise.arrays import Array
from standwise.learners.blend import Blend, members_of
from standwise.learners.estimator import Classifier, Learner, Regressor

# As in Dong et al. 2020, each run trains on three quarters of the plots.
TRAINING_SHARE = 0.75


@dataclass(repr=False, eq=False)
class _Repeated(Learner):
    learner: Learner
    repeats: int = 10

    @property
    def margin(self) -> int:
        return self.learner.margin

    @property
    def is_slow(self) -> bool:
        return True

    def _fit(self, table: Any, targets: Array, groups: Array) -> None:
        random, names = np.random.default_rng(self.random_state), np.unique(groups)
        members = []
        for _ in range(self.repeats):
            chosen = random.permutation(names)[: max(2, round(TRAINING_SHARE * len(names)))]
            rows = np.isin(groups, chosen)
            fitted = self.learner.clone_with_seed(int(random.integers(2**31)))
            fitted.fit(table[rows], targets[rows], groups[rows])
            members += members_of(fitted.predictor_, classes=getattr(fitted, "classes_", None))
        outputs = int(targets.max()) + 1 if isinstance(self, Classifier) else 1
        self.last_fit_ = fitted
        self.predictor_ = Blend(
            inputs=fitted.predictor_.inputs, outputs=outputs, members=members, repeats=self.repeats
        )


class RepeatedRegressor(Regressor, _Repeated):
    """The mean of `repeats` fits, each with its own seed and its own share of the groups."""


class RepeatedClassifier(Classifier, _Repeated):
    """The mean probabilities of `repeats` fits, each with its own seed and share of the groups."""
