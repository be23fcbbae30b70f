"""The estimators and selection functions that `standwise` offers by name."""

from standwise.learners.forest import ForestClassifier, ForestRegressor
from standwise.learners.linear import LinearRegressor
from standwise.learners.linear_classes import DiscriminantClassifier, LogisticClassifier
from standwise.learners.networks.estimators import (
    AnnClassifier,
    AnnRegressor,
    DongCnnClassifier,
    DongCnnRegressor,
    LeNetClassifier,
    LeNetRegressor,
    SotheCnnClassifier,
    SotheCnnRegressor,
)
from standwise.learners.separability import jm_importance, sffs
from standwise.learners.svm import SvmClassifier, SvmRegressor
from standwise.learners.weighted_svm import WeightedSvmClassifier

__all__ = [
    "AnnClassifier",
    "AnnRegressor",
    "DiscriminantClassifier",
    "DongCnnClassifier",
    "DongCnnRegressor",
    "ForestClassifier",
    "ForestRegressor",
    "LeNetClassifier",
    "LeNetRegressor",
    "LinearRegressor",
    "LogisticClassifier",
    "SotheCnnClassifier",
    "SotheCnnRegressor",
    "SvmClassifier",
    "SvmRegressor",
    "WeightedSvmClassifier",
    "jm_importance",
    "sffs",
]
