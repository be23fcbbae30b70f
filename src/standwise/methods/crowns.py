"""Tree crowns from a canopy height model: local maxima, and a watershed around them."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from scipy.ndimage import gaussian_filter

from standwise.arrays import Booleans, Floats, Integers
from standwise.compiled import inlined, kernel
from standwise.errors import StandwiseError
from standwise.limits import TALLEST_TREE_M
from standwise.methods.images import as_band

SIDES = ((-1, 0), (0, -1), (0, 1), (1, 0))
NO_TREE, BEYOND = 0, -1
# A pixel's depth holds its height and its place. Those from the height of −inf on are no canopy.
PIXEL_BITS, OFF_CANOPY = 2**32 - 1, 0x7F800000 << 32


@dataclass(frozen=True)
class CrownRules:
    min_height: Annotated[float, Field(description="the lowest part of any crown, m")] = 2.0
    window: Annotated[float, Field(description="a top is highest in a circle this wide, m")] = 1.5
    growth: Annotated[float, Field(description="what a metre of height adds to the window")] = 0.1
    smooth: Annotated[float, Field(description="the SD of a Gaussian blur, m")] = 0.3
    base: Annotated[float, Field(description="a crown ends at this share of its top's height")] = (
        0.4
    )
    max_radius: Annotated[float, Field(description="a crown's reach from its top, m")] = 15.0

    def __post_init__(self) -> None:
        limits = {
            "min_height": TALLEST_TREE_M,
            "window": 50,
            "growth": 1,
            "smooth": 10,
            "base": 1,
            "max_radius": 100,
        }
        for name, most in limits.items():
            if not 0 <= (value := getattr(self, name)) <= most:
                raise StandwiseError(f"{name} must be from 0 to {most:g}, not {value:g}.")

    def window_radii(self, heights: Any, pixel_m: float) -> Any:
        """In pixels. A window always holds the eight neighbours."""
        width_m = self.window + self.growth * np.minimum(heights, TALLEST_TREE_M)
        return np.maximum(width_m / 2 / pixel_m, 1.5)

    def blur_radius(self, pixel_m: float) -> int:
        return math.ceil(3 * self.smooth / pixel_m)

    def reach(self, pixel_m: float) -> int:
        """How far away, in pixels, a height can decide whether a pixel is a top."""
        widest = float(self.window_radii(TALLEST_TREE_M, pixel_m))
        return self.blur_radius(pixel_m) + math.ceil(widest)


class Crowns(NamedTuple):
    labels: Integers  # from 1, in the reading order of the tops
    tops: Integers  # (crowns, 2): row and column
    is_whole: Booleans  # false where ground beyond the array could change the crown


def find_crowns(chm: ArrayLike, pixel_m: float, **rules: float) -> Integers:
    """Label each tree's crown from 1, and leave gaps and nodata 0. Heights are in metres.

    A treetop is the highest point of the blurred canopy in a circle `window + growth × height`
    wide. Each pixel joins the top that it drains to when the canopy is turned upside down. A crown
    then stops at `min_height`, at `base` times its top's height, and at `max_radius`.

    >>> find_crowns([[0, 8, 9, 6, 5, 7, 8, 1]], pixel_m=1).tolist()
    [[0, 1, 1, 1, 2, 2, 2, 0]]
    """
    if not 0 < pixel_m < math.inf:
        raise StandwiseError(f"pixel_m must be above 0, not {pixel_m}.")
    return delineate(as_band(chm), pixel_m, CrownRules(**rules)).labels


def delineate(chm: Floats, pixel_m: float, rules: CrownRules, is_part: bool = False) -> Crowns:
    """With `is_part`, the canopy goes on beyond the array, and nothing is assumed about it."""
    known = np.isfinite(chm)
    blur = {
        "sigma": rules.smooth / pixel_m,
        "radius": rules.blur_radius(pixel_m),
        "mode": "constant",
    }
    total = gaussian_filter(np.where(known, chm, 0), output=float, **blur)
    cover = gaussian_filter(known, output=float, **blur)
    # float32 hides the rounding of the blur, which would put false tops on a flat roof.
    surface = np.full(chm.shape, -np.inf, np.float32)
    np.divide(total, cover, out=surface, where=known & (chm >= rules.min_height))
    canopy = np.isfinite(surface)

    beyond = np.full(chm.shape, is_part)
    reach = rules.reach(pixel_m)
    beyond[reach:-reach, reach:-reach] = False
    is_top = _local_maxima(surface, rules.window_radii(surface.clip(0), pixel_m)) & ~beyond
    tops = np.argwhere(is_top)
    markers = np.where(beyond & canopy, BEYOND, NO_TREE).astype(np.int32)
    markers[is_top] = np.arange(1, len(tops) + 1)

    basins = _watershed(surface, markers)
    labels, is_whole = _trim(surface, basins, tops, rules.base, rules.max_radius / pixel_m)
    return Crowns(labels, tops, is_whole)


@inlined
def _is_highest(surface: Floats, row: int, column: int, radius: float) -> bool:
    height, reach = surface[row, column], int(radius)
    for i in range(max(row - reach, 0), min(row + reach + 1, surface.shape[0])):
        for j in range(max(column - reach, 0), min(column + reach + 1, surface.shape[1])):
            is_higher = surface[i, j] > height or (
                surface[i, j] == height and (i, j) < (row, column)
            )
            if is_higher and (i - row) ** 2 + (j - column) ** 2 <= radius**2:
                return False
    return True


@kernel
def _local_maxima(surface: Floats, radii: Floats) -> Booleans:
    is_top = np.zeros(surface.shape, np.bool_)
    for row in range(surface.shape[0]):
        for column in range(surface.shape[1]):
            if surface[row, column] > -np.inf and _is_highest(surface, row, column, 1.5):
                is_top[row, column] = _is_highest(surface, row, column, radii[row, column])
    return is_top


@inlined
def _root(parent: Integers, pixel: int) -> int:
    while parent[pixel] != pixel:
        parent[pixel] = parent[parent[pixel]]
        pixel = parent[pixel]
    return pixel


def _watershed(surface: Floats, markers: Integers) -> Integers:
    """Join each pixel to its higher neighbours, highest first, but never two marked basins.

    This is a spanning forest under a strict order of edges, so it is unique. Marking more pixels
    as BEYOND can only take ground from a top's basin: what the basin keeps is certain.
    """
    # A depth sorts from the highest pixel down, and among equal heights the earlier pixel first.
    bits = (np.pad(surface, 1, constant_values=-np.inf) + np.float32(0)).view(np.int32).ravel()
    depths = np.where(bits < 0, bits & 0x7FFFFFFF, -bits).astype(np.int64) << 32
    depths |= np.arange(len(depths))
    marks, columns = np.pad(markers, 1).ravel(), surface.shape[1] + 2
    parent, passes = _drain(depths, marks, columns)
    _join_basins(depths, marks, columns, parent, np.sort(passes))
    return marks.reshape(-1, columns)[1:-1, 1:-1].copy()


@kernel
def _drain(depths: Integers, marks: Integers, columns: int) -> tuple[Integers, Integers]:
    """Each pixel's basin, and the depths of the pixels at which two basins might join.

    An unmarked pixel always joins its highest neighbour, so that needs no sorting.
    """
    parent = np.arange(len(depths), dtype=np.int32)
    for pixel in range(columns, len(depths) - columns):
        if depths[pixel] < OFF_CANOPY and marks[pixel] == NO_TREE:
            highest = depths[pixel]
            for down, right in SIDES:
                highest = min(highest, depths[pixel + down * columns + right])
            parent[pixel] = highest & PIXEL_BITS
    for pixel in range(len(depths)):
        parent[pixel] = _root(parent, pixel)
    passes, count = np.empty(len(depths), np.int64), 0
    for pixel in range(columns, len(depths) - columns):
        if depths[pixel] < OFF_CANOPY:
            mine, joins = parent[pixel], False
            for down, right in SIDES:
                other = pixel + down * columns + right
                is_open = (marks[mine] == NO_TREE) | (marks[parent[other]] == NO_TREE)
                joins |= (depths[other] < depths[pixel]) & (parent[other] != mine) & is_open
            passes[count] = depths[pixel]
            count += joins
    return parent, passes[:count]


@kernel
def _join_basins(
    depths: Integers, marks: Integers, columns: int, parent: Integers, passes: Integers
) -> None:
    """Go down the passes, then give every pixel the mark of its basin."""
    for depth in passes:
        pixel, last = depth & PIXEL_BITS, -(2**63)
        while True:
            highest = depth
            for down, right in SIDES:
                other = depths[pixel + down * columns + right]
                if last < other < highest:
                    highest = other
            if highest == depth:
                break
            mine, theirs, last = _root(parent, pixel), _root(parent, highest & PIXEL_BITS), highest
            if marks[mine] == NO_TREE:
                parent[mine] = theirs
            elif marks[theirs] == NO_TREE:
                parent[theirs] = mine
    for pixel in range(len(marks)):
        marks[pixel] = marks[_root(parent, pixel)]


@kernel
def _trim(
    surface: Floats, basins: Integers, tops: Integers, base: float, radius: float
) -> tuple[Integers, Booleans]:
    """Spread from each top through its basin, as far as the limits allow."""
    rows, columns = surface.shape
    labels, is_whole = np.zeros(surface.shape, np.int32), np.ones(len(tops), np.bool_)
    for crown in range(len(tops)):
        top_row, top_column = tops[crown, 0], tops[crown, 1]
        lowest = base * surface[top_row, top_column]
        labels[top_row, top_column] = crown + 1
        reached = [(top_row, top_column)]
        while reached:
            row, column = reached.pop()
            for down, right in SIDES:
                i, j = row + down, column + right
                if not (0 <= i < rows and 0 <= j < columns) or labels[i, j]:
                    continue
                if (i - top_row) ** 2 + (j - top_column) ** 2 > radius**2:
                    continue
                if basins[i, j] == BEYOND:
                    is_whole[crown] = False
                elif basins[i, j] == crown + 1 and surface[i, j] >= lowest:
                    labels[i, j] = crown + 1
                    reached.append((i, j))
    return labels, is_whole
