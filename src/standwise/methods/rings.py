"""The outlines of labelled pixels. GDAL's polygonizer would take as long as the segmentation."""

import numpy as np

from standwise.arrays import Integers
from standwise.compiled import kernel

# West, south, east and north: anticlockwise on a map. A ring keeps its region on the left.
DOWN, RIGHT = (0, 1, 0, -1), (-1, 0, 1, 0)
# The pixel ahead and to the left of a corner, for each heading. That to the right is the previous.
AHEAD_ROW, AHEAD_COLUMN = (0, 0, -1, -1), (-1, 0, 0, -1)


def trace_rings(labels: Integers) -> tuple[Integers, Integers, Integers]:
    """Corners (row, column), and the offsets of rings and of polygons, as in a ragged array.

    There is a polygon for each label from 1, whose pixels must be joined by their sides.
    """
    corners, rings = _walk(np.pad(labels, 1))
    # A label's first ring is its shell, because that runs along its first pixel.
    owners, starts, lengths = rings[np.argsort(rings[:, 0], kind="stable")].T
    ring_offsets = np.append(0, np.cumsum(lengths))
    order = np.arange(len(corners)) + np.repeat(starts - ring_offsets[:-1], lengths)
    return corners.take(order, axis=0) - 1, ring_offsets, np.cumsum(np.bincount(owners))


@kernel
def _walk(labels: Integers) -> tuple[Integers, Integers]:
    """Every ring's corners, and a row for each ring: its label, first corner and length."""
    has_top_walked = np.zeros(labels.shape, np.bool_)
    corners, rings = [0][:0], [0][:0]
    for first_row in range(1, labels.shape[0] - 1):
        for first_column in range(1, labels.shape[1] - 1):
            label = labels[first_row, first_column]
            is_top_side = label > 0 and label != labels[first_row - 1, first_column]
            if not is_top_side or has_top_walked[first_row, first_column]:
                continue
            start, row, column, heading = len(corners), first_row, first_column, 0
            while True:
                right = (heading + 3) % 4
                # Where the region meets itself at a corner, turning right parts the ground outside
                # into a shell and a hole, so that no ring touches itself.
                if labels[row + AHEAD_ROW[right], column + AHEAD_COLUMN[right]] == label:
                    turned = right
                elif labels[row + AHEAD_ROW[heading], column + AHEAD_COLUMN[heading]] == label:
                    turned = heading
                else:
                    turned = (heading + 1) % 4
                if turned != heading:
                    corners.extend((row, column))
                heading, row, column = turned, row + DOWN[turned], column + RIGHT[turned]
                if heading == 0:
                    has_top_walked[row, column] = True
                    if row == first_row and column == first_column:
                        break
            corners.extend((corners[start], corners[start + 1]))
            rings.append(label)
            rings.extend((start // 2, (len(corners) - start) // 2))
    return np.array(corners).reshape(-1, 2), np.array(rings).reshape(-1, 3)
