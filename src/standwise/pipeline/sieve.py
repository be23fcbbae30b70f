"""The small patches of a raster that is read tile by tile, measured whole across the tiles."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from standwise.arrays import Booleans, Integers
from standwise.assessment.folds import joined_groups
from standwise.io.grid import Window
from standwise.parallel import in_parallel

CORE = np.s_[1:-1, 1:-1]


class Sieve:
    """A patch is pixels of one value above 0 that touch at a side or a corner.

    Only the patches on the tiles' borders are remembered, so memory follows their length.
    """

    def __init__(
        self, read: Callable[[Window], Integers], windows: Sequence[Window], fewest: float
    ) -> None:
        self.read, self.fewest = read, fewest
        borders = list(in_parallel(self._border, windows, "Measuring patches"))
        tiles = np.repeat(np.arange(len(borders)), [each.shape[1] for each in borders])
        places, labels, sizes = np.hstack(borders)
        whole = np.empty(0, int)
        if len(places):
            # Tiles overlap by two pixels, and pieces that hold the same pixel are one patch.
            pieces = tiles << 32 | labels
            patches = joined_groups([places, pieces], np.empty((2, 0), int))
            once = np.unique(pieces, return_index=True)[1]
            whole = np.bincount(patches[once], sizes[once])[patches]
        starts = np.searchsorted(tiles, np.arange(1, len(windows)))
        self._whole = dict(
            zip(windows, np.split(np.array([labels, whole], int), starts, axis=1), strict=True)
        )

    def _label(self, window: Window) -> tuple[Integers, Integers]:
        """Patch numbers with a margin of one pixel, and each one's pixels within the tile."""
        values = self.read(window.padded(1))
        labels, count = np.zeros(values.shape, np.int32), 0
        for value, box in enumerate(ndimage.find_objects(values), 1):
            if box:
                inside = values[box] == value
                found, more = ndimage.label(inside, np.ones((3, 3)))
                labels[box][inside] = found[inside] + count
                count += more
        return labels, np.bincount(labels[CORE].ravel(), minlength=count + 1)

    def _border(self, window: Window) -> Integers:
        labels, sizes = self._label(window)
        on_border = labels > 0
        on_border[2:-2, 2:-2] = False
        rows, columns = np.nonzero(on_border)
        places = (rows + window.top) << 32 | (columns + window.left)
        return np.array([places, labels[on_border], sizes[labels[on_border]]], np.int64)

    def too_small(self, window: Window) -> Booleans:
        labels, sizes = self._label(window)
        crossing, whole = self._whole[window]
        sizes[crossing] = whole
        return np.asarray((sizes < self.fewest)[labels[CORE]] & (labels[CORE] > 0))
