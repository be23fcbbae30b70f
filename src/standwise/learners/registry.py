"""Every learner by its name in --model."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from standwise.errors import StandwiseError, listed
from standwise.specs import Spec, unknown

if TYPE_CHECKING:
    from standwise.learners.estimator import Learner

# Named, not imported: fitting libraries take seconds to load. Each has a class for a quantity,
# for classes, or both.
LEARNERS = {
    "rf": ("forest", "ForestRegressor", "ForestClassifier"),
    "linear": ("linear", "LinearRegressor", None),
    "svm": ("svm", "SvmRegressor", "SvmClassifier"),
    "wsvm": ("weighted_svm", None, "WeightedSvmClassifier"),
    "lda": ("linear_classes", None, "DiscriminantClassifier"),
    "logistic": ("linear_classes", None, "LogisticClassifier"),
    "ann": ("networks.estimators", "AnnRegressor", "AnnClassifier"),
    "cnn-dong": ("networks.estimators", "DongCnnRegressor", "DongCnnClassifier"),
    "cnn-sothe": ("networks.estimators", "SotheCnnRegressor", "SotheCnnClassifier"),
    "lenet": ("networks.estimators", "LeNetRegressor", "LeNetClassifier"),
}


def make_learner(text: str, seed: int, classifies: bool = False, device: str = "auto") -> Learner:
    spec = Spec.parse(text)
    offered = {
        name: entry[1 + classifies] for name, entry in LEARNERS.items() if entry[1 + classifies]
    }
    if spec.name not in LEARNERS:
        raise unknown("model", spec.name, offered)
    if spec.name not in offered:
        task = "classes" if classifies else "a quantity"
        raise StandwiseError(f"{spec.name} cannot map {task}. The choices are {listed(offered)}.")
    kind: type[Learner] = resolve_name(
        f"standwise.learners.{LEARNERS[spec.name][0]}:{offered[spec.name]}"
    )
    fixed: dict[str, Any] = {"device": device} if hasattr(kind, "device") else {}
    return spec.build(kind, random_state=seed, **fixed)
