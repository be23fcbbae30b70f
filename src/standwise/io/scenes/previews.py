"""Small views of scenes and maps, for the report."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio

from standwise.arrays import Array, Floats
from standwise.io.grid import Bounds, Window
from standwise.io.rasters.bands import find_band
from standwise.io.scenes.layout import Layout
from standwise.io.scenes.scene import Scene
from standwise.parallel import in_parallel

SIDE, DOT_SIDE = 900, 32
# A picture of the whole scene is not worth reading more than this for.
MAX_PIXELS_READ = 120_000_000
# Cameras and satellites with four to this many bands mostly begin with blue, green and red.
MAX_BANDS_FROM_BLUE = 6

# A map's band by number or name, or a function of its bands: `lambda band: band(3) - band(2)`.
BandChoice = int | str | Callable[[Callable[[int | str], Floats]], Array]


class Patch(NamedTuple):
    """Values over one piece of a layout, which they may overhang."""

    values: Floats
    bounds: Bounds  # in the scene's pixels


def colour_bands(scene: Scene) -> list[str]:
    """Three band labels to show as red, green and blue: true colour if the bands are known."""
    bands = scene.sources[0].bands
    for roles in (("red", "green", "blue"), ("nir", "red", "green")):
        found = [band.label for role in roles if (band := find_band(bands, role))]
        if len(found) == 3:
            return found
    if len(bands) < 3:
        return [bands[0].label]
    if len(bands) == 3:  # as a GIS shows them
        return [band.label for band in bands]
    if len(bands) <= MAX_BANDS_FROM_BLUE:  # plants stay green even if red comes first
        return [band.label for band in bands[2::-1]]
    return [bands[len(bands) * sixth // 6].label for sixth in (5, 3, 1)]


def scene_patches(scene: Scene, layout: Layout) -> list[Patch] | None:
    """The main source on each piece, unless it is large and has no overviews."""
    grid, source = scene.grid, scene.sources[0]
    # The source's own pixels may be finer than the ones that features use.
    finest = min(1, source.native_grid().transform.a / grid.transform.a)
    step = finest * math.ceil(max(layout.page.shape) / SIDE / finest)
    coarse = grid.at(grid.pixel_m * step)
    files = [file.overview(coarse.transform.a / file.pixel_size(grid.crs)) for file in source.files]
    if sum(file.cost for file in files) > MAX_PIXELS_READ:
        return None
    small, labels = Scene([replace(source, files=files)], coarse), colour_bands(scene)
    windows = [Window.covering(*np.divide(piece.bounds, step)) for piece in layout.pieces]
    images = {window: np.empty((len(labels), *window.shape), np.float32) for window in windows}
    parts = [(window, part) for window in images for part in window.split(SIDE // 3)]

    def read(job: tuple[Window, Window]) -> tuple[Window, Window, Floats]:
        return *job, small.read(job[1], labels).values

    for window, part, values in in_parallel(read, parts, "Drawing the image"):
        images[window][part.slices_in(window)] = values
    return [Patch(images[each], tuple(np.multiply(each.bounds, step))) for each in windows]


def map_patches(path: Path, layout: Layout, band: BandChoice = 1) -> list[Patch]:
    """A map of the layout's scene on each piece, no finer than a figure shows. Nodata is NaN."""
    patches = []
    with rasterio.open(path) as dataset:
        to_cells = ~dataset.transform @ layout.grid.transform
        for piece in layout.pieces:
            left, top, right, bottom = piece.bounds
            window = Window.covering(*to_cells @ (left, top), *to_cells @ (right, bottom))
            window = window.within(Window(0, 0, *dataset.shape))
            if layout.kind == "dots":
                step = _halvings(max(window.shape) / DOT_SIDE)
            else:
                step = _halvings(max(layout.page.shape) * to_cells.a / (1.5 * SIDE))
            values = np.full((1, 1), np.nan, np.float32)
            if window.size:
                values = _read_choice(dataset, band, window, step)
            left, top, right, bottom = window.bounds
            patches.append(Patch(values, (*~to_cells @ (left, top), *~to_cells @ (right, bottom))))
    return patches


def _halvings(reduction: float) -> int:
    """The least power of two that reduces so much, to match a map's overviews."""
    return 1 << math.ceil(math.log2(max(reduction, 1)))


def _read_choice(dataset: Any, choice: BandChoice, window: Window, step: int) -> Floats:
    shape, gaps = (math.ceil(window.rows / step), math.ceil(window.columns / step)), []

    def read(band: int | str) -> Floats:
        index = dataset.descriptions.index(band) + 1 if isinstance(band, str) else band
        values: Floats = dataset.read(
            index, window=window.ranges, out_shape=shape, out_dtype=np.float32
        )
        values[values == dataset.nodata] = np.nan
        gaps.append(np.isnan(values))
        return values

    values = choice(read) if callable(choice) else read(choice)
    # A comparison would turn nodata into False.
    return np.where(reduce(np.logical_or, gaps), np.nan, values).astype(np.float32)


def map_preview(path: Path) -> Floats:
    """A map's first band, reduced to about the size of a figure."""
    with rasterio.open(path) as dataset:
        step = _halvings(max(dataset.shape) / (1.5 * SIDE))
        shape = math.ceil(dataset.height / step), math.ceil(dataset.width / step)
        return np.asarray(dataset.read(1, out_shape=shape))
