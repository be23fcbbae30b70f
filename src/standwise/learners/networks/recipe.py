"""What the training loop takes and gives, without PyTorch."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.learners.patches import Patches

HELD_OUT_ONE_IN = 5


class Recipe(NamedTuple):
    optimiser: Literal["adam", "sgd"]
    rate: float
    epochs: int
    patience: int
    batch: int
    draws: int
    flips: bool
    device: str
    threads: int

    def rate_in(self, epoch: int) -> float:
        """Adam keeps its rate. SGD's falls tenfold after each third of the epochs."""
        return self.rate / 10.0 ** (3 * epoch // self.epochs if self.optimiser == "sgd" else 0)


class Samples(NamedTuple):
    patches: Patches
    targets: Array  # a standardised quantity as float32, or class codes as int64
    groups: Array
    weights: Floats


@dataclass
class History:
    """Learning curves: each epoch's cross-entropy, or squared error of the standardised target."""

    training: list[float] = field(default_factory=list)
    held_out: list[float] = field(default_factory=list)  # empty if no group was held out
    best: int = 0  # the epoch whose weights were kept, from 0


def held_out(groups: Array, classes: Integers, random: np.random.Generator) -> Booleans:
    """The samples of every fifth group of each class. No class is held out altogether."""
    _, firsts, codes = np.unique(groups, return_index=True, return_inverse=True)
    is_held = np.zeros(len(firsts), bool)
    for label in np.unique(classes):
        members = random.permutation(np.flatnonzero(classes[firsts] == label))
        is_held[members[HELD_OUT_ONE_IN // 2 :: HELD_OUT_ONE_IN]] = True
    # A group may mix classes, and be the only one to have one of them.
    is_held[codes[~np.isin(classes, classes[~is_held[codes]])]] = False
    return is_held[codes]
