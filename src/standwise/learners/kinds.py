"""The predictors that a model file can hold, alone or as members of a blend."""

from standwise.learners.networks.network import Network
from standwise.learners.support_vectors import SupportClasses, SupportQuantity
from standwise.learners.trees import TreeEnsemble
from standwise.learners.weighted_sums import LinearClasses, LinearQuantity

SINGLE_PREDICTORS = (
    TreeEnsemble,
    LinearQuantity,
    LinearClasses,
    SupportQuantity,
    SupportClasses,
    Network,
)
