"""The parts of a VRT that its sources cover."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np

from standwise.arrays import Array, Booleans
from standwise.io.grid import Window, merge_windows, overlapping

# Below this fraction of cover, a VRT is read as scattered tiles.
MAX_SPARSE_FRACTION = 0.5


@dataclass(frozen=True)
class Coverage:
    """GDAL fills the rest of a VRT with its nodata value or, if it declares none, with 0."""

    windows: list[Window]
    full_window: Window

    @classmethod
    def from_dataset(cls, dataset: Any) -> Self | None:
        """Return None unless the dataset is a VRT whose pixels all come from listed rectangles."""
        if dataset.driver != "VRT":
            return None
        root = ElementTree.fromstring(dataset.tags(ns="xml:VRT")["xml:VRT"])
        bands = root.findall("VRTRasterBand")
        if any(element.get("subClass") for element in (root, *bands)):
            return None
        sources = [child for band in bands for child in band if child.tag.endswith("Source")]
        full_window, windows = Window(0, 0, *dataset.shape), set()
        for source in sources:
            if (rectangle := source.find("DstRect")) is None:
                return None
            left, top, width, height = (
                float(rectangle.attrib[name]) for name in ("xOff", "yOff", "xSize", "ySize")
            )
            windows.add(Window.covering(left, top, left + width, top + height).within(full_window))
        return cls(sorted(window for window in windows if window.size), full_window)

    @cached_property
    def extents(self) -> list[Window]:
        """Disjoint rectangles around the sources. A dense VRT has one, its full window."""
        covered_pixels = sum(window.size for window in self.windows)
        if covered_pixels >= MAX_SPARSE_FRACTION * self.full_window.size:
            return [self.full_window]
        return merge_windows(self.windows)

    @cached_property
    def _bounds(self) -> Array:
        return np.array([window.bounds for window in self.windows])

    @cached_property
    def _extent_bounds(self) -> Array:
        return np.array([extent.bounds for extent in self.extents])

    def select_extents(self, window: Window) -> list[Window]:
        return [self.extents[index] for index in overlapping(self._extent_bounds, window.bounds)]

    def intersects(self, window: Window) -> bool:
        return bool(overlapping(self._bounds, window.bounds))

    def find_uncovered(self, window: Window) -> Booleans:
        mask = np.ones(window.shape, bool)
        for index in overlapping(self._bounds, window.bounds):
            mask[self.windows[index].within(window).slices_in(window)] = False
        return mask
