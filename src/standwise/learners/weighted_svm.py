"""The class- and sample-weighted SVM, after Nguyen, Demir and Dalponte (2019).

The weights are those given here. They could not be checked against the paper.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.cluster.vq import kmeans, vq
from sklearn.cluster import kmeans_plusplus

from standwise.arrays import Floats, Integers
from standwise.learners.svm import SvmClassifier


@dataclass(repr=False, eq=False)
class WeightedSvmClassifier(SvmClassifier):
    """An error costs C × its class's weight × its sample's weight.

    Rare classes count for more, and samples unlike the rest of their class for less.
    """

    class_weights: Annotated[bool, Field(description="weigh rare classes up")] = True
    sample_weights: Annotated[bool, Field(description="weigh untypical samples down")] = True

    def _class_weights(self, classes: Integers) -> Floats:
        return weights_by_rarity(classes) if self.class_weights else super()._class_weights(classes)

    def _sample_weights(
        self, terms: Floats, classes: Integers, random: np.random.Generator
    ) -> Floats:
        weights = np.ones(len(terms))
        if self.sample_weights:
            for code in range(classes.max() + 1):
                weights[classes == code] = weights_by_cluster(terms[classes == code], random)
        return weights


def weights_by_rarity(classes: Integers) -> Floats:
    """The largest class's size over each class's own, raised to at least the mean of those.

    >>> weights_by_rarity(np.repeat([0, 1, 2], [60, 30, 10])).tolist()
    [3.0, 3.0, 6.0]
    """
    sizes = np.bincount(classes)
    ratios = sizes.max() / sizes
    return np.asarray(np.maximum(ratios, ratios.mean()))


def weights_by_cluster(terms: Floats, random: np.random.Generator) -> Floats:
    """For the n rows of one class: its cluster's size over the largest, of √(n / 2) by k-means."""
    count = max(1, round((len(terms) / 2) ** 0.5))
    seeds, _ = kmeans_plusplus(terms, count, random_state=int(random.integers(2**32)))
    # scikit-learn's own k-means starts threads. A single number here would be taken for a count.
    centres = kmeans(terms, seeds)[0] if count > 1 else seeds
    members = vq(terms, centres)[0]
    sizes = np.bincount(members)
    return np.asarray(sizes[members] / sizes.max())
