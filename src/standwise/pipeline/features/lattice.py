"""For features that give one value to a whole window, and so are computed only every few pixels."""

from typing import NamedTuple, Self

import numpy as np

from standwise.arrays import Floats, Integers
from standwise.io.grid import Window


class Lattice(NamedTuple):
    """The squares that a block's pixels lie in. They are the scene's, so that tiles share them."""

    rows: Floats  # the squares' centres, in the block's pixels
    columns: Floats
    places: tuple[Integers, Integers]  # the square of each of the block's rows, and columns

    @classmethod
    def over(cls, window: Window, stride: int) -> Self:
        down, across = (np.arange(*span) // stride for span in window.ranges)
        rows, columns = (
            (np.arange(squares[0], squares[-1] + 1) + 0.5) * stride - start
            for squares, start in ((down, window.top), (across, window.left))
        )
        return cls(rows, columns, (down - down[0], across - across[0]))

    def list_centres(self) -> tuple[Floats, Floats]:
        """Return the row and the column of every square's centre, each as (rows, columns)."""
        rows, columns = np.meshgrid(self.rows, self.columns, indexing="ij")
        return rows, columns

    def spread(self, values: Floats) -> Floats:
        """From (planes, rows, columns) of squares to the same of pixels."""
        return values[:, self.places[0]][:, :, self.places[1]]


def window_starts(centres: Floats, side: int) -> Integers:
    """The first pixel of the window that is nearest to each centre. Of two, the earlier."""
    return np.ceil(centres - side / 2 - 0.500001).astype(int)
