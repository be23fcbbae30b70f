"""Collars: the constant fill around the flown area, which many files do not declare as nodata."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from standwise.arrays import Array, Booleans
from standwise.io.grid import Window
from standwise.io.rasters.alpha import spread_indices
from standwise.io.rasters.pixels import Pixels
from standwise.io.rasters.sentinels import is_missing_code
from standwise.limits import TALLEST_TREE_M

# A collar runs along the image's edge for this long at least; the shadow of a tree does not.
MIN_CONTACT_M, MIN_CONTACT_PIXELS = 40, 64
MAX_MAP_SIDE = 2048
MAX_PROBE_BANDS = 8
# Up to this size, reading whole columns is faster than probing them.
MAX_SMALL_PIXELS = 1 << 19
WHITE = {"uint8": 255, "uint16": 65535}
# A constant region is not fill in an image of fewer values, such as a drawing or a class map.
MIN_DISTINCT_VALUES = 9
MIN_ISLAND_COUNT = 5
# JPEG rings within 16-pixel blocks. In 8-bit levels from the fill, averaged over the bands, most of
# that fringe is within the first bound, and its peaks are within the second.
FRINGE_WIDTH, FRINGE_CORE_LEVEL, FRINGE_PEAK_LEVEL = 16, 8, 32
FRINGE_GROWTH_STEPS = 4
_SQUARE = np.ones((3, 3), bool)


@dataclass(frozen=True)
class Collar:
    """A coarse map of where pixels with the fill value are unflown ground rather than shadow."""

    fill: Array  # a value for every band of the file
    extent: Window  # the part of the file that `coarse_mask` spans
    coarse_mask: Booleans
    fraction: float
    has_fringe: bool

    def resample_mask(self, window: Window) -> Booleans:
        """Return `coarse_mask` over a window of the file. It is False outside `extent`."""
        inside, mask = window.within(self.extent), np.zeros(window.shape, bool)
        if inside.size:
            rows, columns = (
                (np.arange(*span) - start) * coarse // fine
                for span, start, coarse, fine in zip(
                    inside.ranges, self.extent[:2], self.coarse_mask.shape, self.extent.shape,
                    strict=True,
                )
            )  # fmt: skip
            mask[inside.slices_in(window)] = self.coarse_mask[rows][:, columns]
        return mask

    def find_fringe(self, pixels: Pixels, indexes: Sequence[int], window: Window) -> Booleans:
        """Return the nearly blank pixels of the collar, and the ringing that adjoins them."""
        from scipy import ndimage

        padded = window.padded(FRINGE_GROWTH_STEPS + 2).within(pixels.whole)
        levels = _measure_levels(pixels.read(indexes, padded), self.fill[0])
        core = (levels <= FRINGE_CORE_LEVEL) & self.resample_mask(padded)
        if not core.all():
            core = ndimage.binary_erosion(core, _SQUARE, border_value=1)
            core = ndimage.binary_dilation(
                core, _SQUARE, FRINGE_GROWTH_STEPS + 1, mask=levels <= FRINGE_PEAK_LEVEL
            )
        return np.asarray(core[window.slices_in(padded)])


@dataclass(frozen=True)
class CollarSearch:
    """The kinds of fill that a file may have."""

    pixels: Pixels
    indexes: Sequence[int]
    pixel_m: float
    colours: Sequence[int]  # black or white, which need no further evidence in several bands
    nodata: float | None
    is_optical: bool  # otherwise, the only other fill is a negative constant

    @property
    def _probe_indexes(self) -> list[int]:
        return [self.indexes[at] for at in spread_indices(len(self.indexes), MAX_PROBE_BANDS)]

    def find_collar(self, extent: Window) -> Collar | None:
        """Return the regions of `extent` that are constant in every band along its edge."""
        contact = min(max(MIN_CONTACT_M / self.pixel_m, MIN_CONTACT_PIXELS), *extent.shape)
        step = math.ceil(max(extent.shape) / MAX_MAP_SIDE)
        coarse = None
        for fill in self._find_edge_fills(extent, contact, step):
            if coarse is None:
                indexes = self._probe_indexes
                shape = len(indexes), *(math.ceil(length / step) for length in extent.shape)
                coarse = self.pixels.read_decimated(indexes, extent, shape)
            if collar := self._map_collar(fill, coarse, extent, contact, step):
                return collar
        return None

    def _find_edge_fills(self, extent: Window, contact: float, step: int) -> Iterator[Array]:
        """Yield the candidate fills. Probing the edges spares most files a full read."""
        pixels = self.pixels.reduced(step) if extent == self.pixels.whole else self.pixels
        edge = pixels.whole if pixels is not self.pixels else extent
        contact *= edge.rows / extent.rows
        probes = _list_edge_probes(edge, contact)
        indexes = self._probe_indexes
        values = np.hstack([pixels.read(indexes, at).reshape(len(indexes), -1) for at, _ in probes])
        sizes = [window.size for window, _ in probes]
        lengths = np.repeat([length for _, length in probes], sizes)
        for colour in self.colours:
            if lengths @ (values == colour).all(axis=0) >= contact / 2:
                yield np.full(self.pixels.count, colour, self.pixels.dtype)

        is_candidate = (values != 0) if self.is_optical else (values < 0)
        is_candidate &= ~is_missing_code(values) & ~np.isin(
            values, [*self.colours, self.nodata or 0]
        )
        candidates = np.flatnonzero(is_candidate.all(axis=0))
        if lengths[candidates].sum() < contact / 2 or self.pixels.dtype == np.uint8:
            return
        sums = values[:, candidates].sum(axis=0, dtype=float)
        _, first_indices, groups = np.unique(sums, return_index=True, return_inverse=True)
        totals = np.bincount(groups, lengths[candidates])
        if totals.max() >= contact / 2:
            index, ends = candidates[first_indices[totals.argmax()]], np.cumsum(sizes)
            probe = int(np.searchsorted(ends, index, "right"))
            window = probes[probe][0]
            row, column = divmod(int(index - ends[probe] + window.size), window.columns)
            pixel = Window(window.top + row, window.left + column, 1, 1)
            yield pixels.read(range(1, pixels.count + 1), pixel).ravel()

    def _map_collar(
        self, fill: Array, coarse: Array, extent: Window, contact: float, step: int
    ) -> Collar | None:
        from scipy import ndimage

        probe_fill = fill[np.array(self._probe_indexes) - 1]
        blank = (coarse == probe_fill[:, None, None]).all(axis=0)
        collar = _select_edge_regions(blank, contact / step)
        if not collar.any():
            return None
        is_colour = probe_fill[0] in self.colours
        if not is_colour and not _is_out_of_range(probe_fill, coarse[:, ~blank], self.nodata):
            return None
        if is_colour and len(coarse) == 1 and _is_measurement(coarse[0], blank, collar, fill[0]):
            return None
        radius, has_fringe = 2 * (step > 1), False
        if is_colour and self.pixels.dtype == np.uint8:
            levels = _measure_levels(coarse, fill[0])
            is_faint = levels <= FRINGE_CORE_LEVEL
            if blank.all() or np.median(levels[~blank]) > FRINGE_PEAK_LEVEL:
                has_fringe = self.pixels.is_lossy
            elif fill[0] and _has_faint_border(collar, is_faint):  # overexposed ground
                return None
        if has_fringe:
            # The overview that the coarse map came from has a fringe of its own.
            radius += FRINGE_WIDTH * (step > 1) + math.ceil((FRINGE_WIDTH + 2) / step)
        mask = ndimage.maximum_filter(collar, 2 * radius + 1) if radius else collar
        if has_fringe:
            # A sliver of collar along the image's edge is all fringe, with no exact fill.
            is_outer = np.ones_like(mask)
            is_outer[radius:-radius, radius:-radius] = False
            slivers = _select_edge_regions(is_faint & is_outer, contact / step)
            mask |= ndimage.maximum_filter(slivers, 2 * FRINGE_GROWTH_STEPS + 1)
        masked = mask & is_faint if has_fringe else collar
        return Collar(fill, extent, mask, float(masked.mean()), has_fringe)


def _list_edge_probes(extent: Window, contact: float) -> list[tuple[Window, float]]:
    """Return windows on the edge, each with the length of edge that one of its pixels samples."""
    top, left, height, width = extent
    columns = sorted({left, left + width - 1})
    probes = [(Window(row, left, 1, width), 1.0) for row in sorted({top, top + height - 1})]
    if extent.size <= MAX_SMALL_PIXELS:
        return probes + [(Window(top, column, height, 1), 1.0) for column in columns]
    rows = spread_indices(height, min(32, 2 + int(4 * height / contact)))
    return probes + [
        (Window(top + row, column, 1, 1), height / len(rows)) for row in rows for column in columns
    ]


def _select_edge_regions(mask: Booleans, min_contact: float) -> Booleans:
    from scipy import ndimage

    regions, count = ndimage.label(mask)
    edge = np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]])
    return np.asarray((np.bincount(edge, minlength=count + 1) >= min_contact)[regions] & mask)


def _is_out_of_range(fill: Array, values: Array, nodata: float | None) -> bool:
    """Return whether `fill` lies far outside the range of the image's other `values`."""
    values = values[:, :: values.shape[1] // 100_000 + 1]
    values = values[:, ~(is_missing_code(values) | (values == nodata)).any(axis=0)].astype(float)
    if len(np.unique(values.sum(axis=0))) < MIN_DISTINCT_VALUES:
        return False
    low, high = np.percentile(values, [0.5, 99.5])
    lowest_fill, highest_fill = float(fill.min()), float(fill.max())
    is_negative_code = highest_fill < 0 and low > highest_fill / 4
    return bool(is_negative_code or max(low - highest_fill, lowest_fill - high) > high - low)


def _is_measurement(band: Array, blank: Booleans, collar: Booleans, colour: float) -> bool:
    """Return whether the blank pixels of a single band are values, such as treeless ground."""
    from scipy import ndimage

    if collar.sum() < 0.98 * blank.sum():  # they also lie inland
        return True
    if colour or blank.all():
        return False
    if np.percentile(band[~blank], 99) <= TALLEST_TREE_M:
        return True
    # A flown area is in one piece, whereas the crowns of a woodland are islands.
    return bool(ndimage.label(~blank)[1] >= MIN_ISLAND_COUNT)


def _measure_levels(values: Array, colour: float) -> Array:
    """Return the distance of 8-bit pixels from black or white, averaged over the bands."""
    means = values.sum(axis=0, dtype=np.uint32) // len(values)
    return np.asarray(255 - means if colour else means)


def _has_faint_border(collar: Booleans, is_faint: Booleans) -> bool:
    """Return whether most pixels that adjoin `collar` are nearly its colour."""
    from scipy import ndimage

    border = ndimage.maximum_filter(collar, 3) & ~collar
    return bool(border.any() and is_faint[border].mean() > 0.5)
