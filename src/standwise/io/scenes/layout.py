"""Where the pieces of a scene go in a figure. All sizes are in the scene's pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from standwise.io.grid import Grid, Window, merge_windows

MAX_PIECES = 100
# True places are given up only if the pieces come out this many times wider.
MIN_ENLARGEMENT = 2
# Too many pieces to pack are drawn as dots if they cover less than this share of the ground.
MAX_DOTTED_SHARE = 0.03
GAP = 0.08  # between packed pieces, as a share of a typical one's side
ASPECT = 1.15  # of the space that packed pieces are fitted into


@dataclass(frozen=True)
class Layout:
    kind: Literal["whole", "packed", "dots"]
    grid: Grid
    pieces: Sequence[Window]  # where they truly lie
    places: Sequence[Window]  # where they are drawn

    @classmethod
    def whole(cls, grid: Grid) -> Self:
        return cls("whole", grid, [grid.window], [grid.window])

    @property
    def page(self) -> Window:
        return Window.enclosing(self.places) if self.kind == "packed" else self.grid.window


def lay_out(grid: Grid, windows: Sequence[Window]) -> Layout:
    """For imagery that covers these windows of a grid."""
    inside = [each for window in windows if (each := window.within(grid.window)).size]
    pieces = merge_windows(inside) if inside else []
    if len(pieces) > MAX_PIECES:
        if sum(piece.size for piece in pieces) < MAX_DOTTED_SHARE * grid.window.size:
            return Layout("dots", grid, pieces, pieces)
    elif len(pieces) > 1:
        # Pieces of like height share a row; otherwise they run from north to south.
        tallest = max(piece.rows for piece in pieces)
        pieces.sort(key=lambda piece: (round(math.log2(tallest / piece.rows)), piece))
        places = _pack(pieces)
        if MIN_ENLARGEMENT * _width_needed(Window.enclosing(places)) <= _width_needed(grid.window):
            return Layout("packed", grid, pieces, places)
    return Layout.whole(grid)


def _pack(pieces: Sequence[Window]) -> list[Window]:
    """In rows, of the width that lets the pieces be drawn largest."""
    gap = math.ceil(GAP * np.median([math.sqrt(piece.size) for piece in pieces]))

    def in_rows(width: int) -> list[Window]:
        places, top, left, bottom = [], 0, 0, 0
        for piece in pieces:
            if left and left + piece.columns > width:
                top, left = bottom + gap, 0
            places.append(Window(top, left, *piece.shape))
            left, bottom = left + piece.columns + gap, max(bottom, top + piece.rows)
        return places

    widths = np.cumsum([piece.columns + gap for piece in pieces]).tolist()
    return min(map(in_rows, widths), key=lambda places: _width_needed(Window.enclosing(places)))


def _width_needed(page: Window) -> float:
    return max(page.columns, ASPECT * page.rows)
