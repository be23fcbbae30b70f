"""Samples for learners that see the pixels around each sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from standwise.arrays import Array, Floats, Integers


@dataclass(frozen=True)
class Patches:
    """Places in blocks of feature planes. Patches are cut on demand, so neighbours share pixels.

    Each block reaches at least the learner's margin beyond its samples, with NaN for nodata and
    beyond the image. An even patch has one pixel more above and left of its sample than below and
    right.
    """

    blocks: Sequence[Floats]  # each (features, rows, columns), float32
    block: Integers  # for each sample: its block, and its row and column there
    row: Integers
    column: Integers

    def __len__(self) -> int:
        return len(self.block)

    def __getitem__(self, chosen: Array) -> Patches:
        return replace(
            self, block=self.block[chosen], row=self.row[chosen], column=self.column[chosen]
        )

    def centres(self) -> Floats:
        """(samples, features) at the samples' own pixels."""
        table = np.empty((len(self), len(self.blocks[0])), np.float32)
        order = np.argsort(self.block, kind="stable")
        blocks, starts = np.unique(self.block[order], return_index=True)
        for block, samples in zip(blocks, np.split(order, starts)[1:], strict=True):
            table[samples] = self.blocks[block][:, self.row[samples], self.column[samples]].T
        return table
