"""Random forests (Breiman 2001): their options and defaults."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from standwise.arrays import Array, Floats
from standwise.errors import StandwiseError
from standwise.learners.estimator import Classifier, Learner, Regressor
from standwise.learners.growing import grow_forest


@dataclass(repr=False, eq=False)
class _Forest(Learner):
    trees: Annotated[int, Field(ge=1, le=20_000, description="number of trees")] = 500
    mtry: Annotated[
        int | None,
        Field(ge=1, description="features tried at a split (a third; for classes, the root)"),
    ] = None
    node_size: Annotated[
        int | None, Field(ge=1, description="largest node left unsplit (5; for classes, 1)")
    ] = None
    draws: Annotated[int, Field(ge=2, description="most samples drawn for one tree")] = 5000

    def _grow(self, table: Floats, targets: Array, classes: int, mtry: int, node_size: int) -> None:
        if (self.mtry or mtry) > table.shape[1]:
            raise StandwiseError(f"mtry is {self.mtry}, but there are {table.shape[1]} features.")
        self.predictor_ = grow_forest(
            table,
            targets,
            classes,
            trees=self.trees,
            draws=min(self.draws, len(table)),
            mtry=self.mtry or max(mtry, 1),
            node_size=self.node_size or node_size,
            random=np.random.default_rng(self.random_state),
        )


class ForestRegressor(Regressor, _Forest):
    """A forest for a quantity, with the defaults of R's randomForest."""

    def _fit(self, table: Floats, targets: Array, groups: Array) -> None:
        self._grow(table, targets, 0, table.shape[1] // 3, 5)


class ForestClassifier(Classifier, _Forest):
    """A forest for classes, whose probabilities are the mean of its leaves' class shares."""

    def _fit(self, table: Floats, targets: Array, groups: Array) -> None:
        self._grow(table, targets, int(targets.max()) + 1, int(table.shape[1] ** 0.5), 1)
