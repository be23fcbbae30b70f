"""A classifier that chooses its features from its own training rows, and so inside each fold."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from standwise.arrays import Array, Floats
from standwise.learners.blend import Blend, members_of
from standwise.learners.estimator import Classifier, Learner
from standwise.learners.separability import MOST_FEATURES, TOLERANCE, Criterion, sffs
from standwise.specs import Spec, unknown


@dataclass(repr=False, eq=False)
class SelectingClassifier(Classifier):
    """`learner`, on the columns that `sffs` chooses. They are in `selected_` after fitting."""

    learner: Learner
    most: Annotated[int, Field(ge=1, description="the most features to keep")] = MOST_FEATURES
    criterion: Annotated[Criterion, Field(description="JM over the pairs of classes")] = "mean"
    tolerance: Annotated[
        float, Field(ge=0, le=1, description="the JM to give up for a smaller subset")
    ] = TOLERANCE

    @property
    def is_slow(self) -> bool:
        return self.learner.is_slow

    def _fit(self, table: Floats, targets: Array, groups: Array) -> None:
        # A fold can be left with one class, which any column tells as well as another.
        self.selected_ = (
            sffs(table, targets, self.most, self.criterion, self.tolerance).columns
            if targets.any()
            else [0]
        )
        self.last_fit_ = self.learner.clone_with_seed(self.random_state)
        predictor = self.last_fit_.fit(table[:, self.selected_], targets, groups).predictor_
        members = members_of(predictor, self.selected_)
        self.predictor_ = Blend(inputs=table.shape[1], outputs=predictor.outputs, members=members)


def selecting(learner: Learner, spec_text: str) -> Learner:
    """The learner behind a selection such as `sffs` or `sffs:most=20,criterion=minimum`."""
    spec = Spec.parse(spec_text)
    if spec.name != "sffs":
        raise unknown("way to select features", spec.name, ["sffs"])
    return spec.build(SelectingClassifier, learner=learner, random_state=learner.random_state)
