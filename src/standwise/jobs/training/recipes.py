"""The features and the learner that a request names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from standwise.commands.options import MappingOptions
from standwise.learners.registry import make_learner
from standwise.pipeline.features.registry import parse_feature
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.survey import Survey

if TYPE_CHECKING:
    from standwise.learners.estimator import Learner

AUTO = "auto"


@dataclass(frozen=True)
class Recipe:
    """What to learn from, and how."""

    features: list[str]
    stack: Stack
    learner: Learner
    notes: Sequence[str] = ()


def fit_stack(features: Sequence[str], survey: Survey) -> Stack:
    return Stack.fit([parse_feature(text) for text in features], survey)


def is_auto(text: str | None) -> bool:
    return (text or AUTO).strip().lower() == AUTO


def learner_of(request: MappingOptions, text: str, classifies: bool) -> Learner:
    return make_learner(text, request.seed, classifies, request.device)


def named_learner(request: MappingOptions, classifies: bool) -> Learner | None:
    """None for `auto`."""
    if request.model is None or is_auto(request.model):
        return None
    return learner_of(request, request.model, classifies)


def with_repeats(learner: Learner, request: MappingOptions, classifies: bool) -> Learner:
    from standwise.learners.repeats import RepeatedClassifier, RepeatedRegressor

    if request.repeats == 1:
        return learner
    repeated = RepeatedClassifier if classifies else RepeatedRegressor
    return repeated(learner, request.repeats, random_state=request.seed)
