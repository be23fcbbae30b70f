"""Sources of class codes, which are read as one indicator band for each class.

The mean of two codes is a third class or none, whereas the mean of an indicator is the fraction of
a pixel, cell or plot that its class covers.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import shapely

from standwise.arrays import Floats
from standwise.errors import StandwiseError, listed
from standwise.io.grid import Window, transformed
from standwise.io.rasters.alpha import spread_indices
from standwise.io.rasters.bands import Band, clean_name
from standwise.io.rasters.lookups import ClassIndicators
from standwise.io.rasters.raster import RasterFile
from standwise.io.scenes.source import Source
from standwise.limits import MAX_CLASSES

PATCH_SIDE, MAX_PATCH_COUNT = 128, 64
# The mean of two codes is linear in their fractions, so they need no indicators.
MIN_CODE_COUNT = 3
# Without a legend, more codes than these are a quantity.
MAX_SCATTERED_CODES, MAX_PATCHY_CODES, MAX_PALETTE_CODES = 8, 32, 64
MIN_EQUAL_NEIGHBOUR_FRACTION = 0.75
MIN_UNIT_STEP_FRACTION = 0.9
SCAN_SIDE = 1024
# Without these, "pine < 10 m" and "pine > 10 m" would have one name.
SYMBOL_WORDS = str.maketrans({"<": " lt ", ">": " gt ", "≤": " le ", "≥": " ge ", "+": " plus "})


def expand_if_categorical(source: Source, main: Source) -> Source:
    """Return `source` with each band of class codes replaced by one for each class on `main`.

    The main source itself is categorical only if it has a legend.
    """
    if not source.rasters or source.rasters[0].lookup:
        return source
    # Testing the first file spares reopening every tile.
    has_legend = len(source.bands) == 1 and source.rasters[0].legend()
    legend = _read_legend(source) if has_legend else {}
    if source is main and not legend:
        return source
    indicators = {}
    for position, band in enumerate(source.bands):
        prefix = f"{band.name}_" if len(source.bands) > 1 else ""
        bands: dict[str, Band] = {}
        for code in _find_class_codes(source, position, main, bool(legend)):
            name = prefix + _format_class_name(code, legend)
            bands.setdefault(name, Band(name=name, layer=band.layer, class_code=code))
        indicators[position] = list(bands.values())
    return _expand_classes(source, indicators, legend)


def _find_class_codes(source: Source, position: int, main: Source, has_legend: bool) -> list[int]:
    """Return every code on `main` of the band at `position`, or none if it holds a quantity."""
    first, band = source.rasters[0], source.bands[position]
    index = first.indexes[position]
    content = first.infer_band_content(band, index)
    is_named = content == "classes"
    if len(source.bands) > 1:
        if not is_named or first.scales[index - 1] != 1 or first.length_units[index - 1]:
            return []
    elif first.is_quantity(band) or (content and not (is_named or has_legend)):
        return []
    max_count = MAX_PALETTE_CODES if first.palette else MAX_PATCHY_CODES
    if has_legend or is_named:
        max_count = MAX_CLASSES
    patches, codes = [], np.empty(0)
    for patch in _read_patches(source, position, main):
        patches.append(patch)
        codes = np.union1d(codes, patch[np.isfinite(patch)])
        if len(codes) > max_count or (codes % 1).any():
            return []
    is_declared = has_legend or (is_named and len(codes) <= MAX_PATCHY_CODES)
    if not (is_declared or _has_class_pattern(first, codes, patches, is_named)):
        return []
    # The sample can miss a rare class.
    for plane in _read_overlap(source, position, main):
        codes = np.union1d(codes, plane[np.isfinite(plane) & ~np.isin(plane, codes)])
        if len(codes) > MAX_CLASSES or (codes % 1).any():
            return []
    return list(map(int, codes)) if has_legend or len(codes) >= MIN_CODE_COUNT else []


def match_classes(source: Source, trained: Sequence[Band], main: Source) -> Source:
    """Return `source` with the classes of a model's bands, or as numbers if the model used those.

    Classes are matched by name where both have legends, and otherwise by code.
    """
    if not (trained and source.rasters):
        return source
    if source.stored_bands:
        for file in source.rasters:
            file.lookup = None
        source = replace(source, bands=source.stored_bands, stored_bands=[])
    classes = [band for band in trained if band.class_code is not None]
    if not classes:
        return source
    legend: dict[int, str] = {}
    if len(source.bands) == 1:
        indicators = {0: classes if len(classes) == len(trained) else []}
        if any(band.name != _format_class_name(band.class_code or 0, {}) for band in classes):
            legend = _read_legend(source)
    else:
        indicators = {
            position: [band for band in classes if band.name.startswith(f"{stored.name}_class_")]
            for position, stored in enumerate(source.bands)
        }
    for position, bands in indicators.items():
        patches = _read_patches(source, position, main) if bands else ()
        codes = np.concatenate([np.empty(0), *(patch[np.isfinite(patch)] for patch in patches)])
        known_codes = [code for band in bands for code in _list_codes(band, legend) or ()]
        if len(codes) and ((codes % 1).any() or np.isin(codes, known_codes).mean() < 0.5):
            raise StandwiseError(
                f"Most of {source.name} is in none of the classes that the model was trained on: "
                f"{listed(band.name for band in bands)}. Give a class map with the same legend."
            )
    return _expand_classes(source, indicators, legend)


def _list_codes(band: Band, legend: dict[int, str]) -> tuple[int, ...] | None:
    """Return the codes of an indicator's class, or None for another band."""
    if band.class_code is None:
        return None
    if not legend:
        return (band.class_code,)
    candidates = sorted({*legend, band.class_code})
    return tuple(code for code in candidates if _format_class_name(code, legend) == band.name)


def _expand_classes(
    source: Source, indicators: Mapping[int, Sequence[Band]], legend: dict[int, str]
) -> Source:
    """Replace each band of `source` that has `indicators`, which are keyed by its position."""
    if not any(indicators.values()):
        return source
    pairs = [
        (position, band)
        for position, stored in enumerate(source.bands)
        for band in indicators[position] or [stored]
    ]
    positions, bands = zip(*pairs, strict=True)
    lookup = ClassIndicators(positions, tuple(_list_codes(band, legend) for band in bands))
    for file in source.rasters:
        file.lookup = lookup
    return replace(source, bands=list(bands), stored_bands=source.bands)


def _read_legend(source: Source) -> dict[int, str]:
    legend: dict[int, str] = {}
    for file in source.rasters:
        if any(legend.setdefault(code, name) != name for code, name in file.legend().items()):
            raise StandwiseError(f"The tiles of {source.name} give one code different class names.")
    return legend


def _format_class_name(code: int, legend: dict[int, str]) -> str:
    """The prefix keeps a class such as `red` or `height` from being taken for that band."""
    name = clean_name(legend.get(code, "").translate(SYMBOL_WORDS))
    return f"class_{name or str(code).replace('-', 'minus_')}"


def _list_overlaps(source: Source, main: Source) -> list[tuple[RasterFile, Window]]:
    """Return the extents of the source's files, clipped to the main source's bounds."""
    crs = source.files[0].crs
    bounds = shapely.total_bounds([file.outline(crs) for file in main.files])
    extents = []
    for file in source.rasters:
        overlap = file.window
        if np.isfinite(bounds).all() and file.crs == crs:
            overlap = Window.covering(*transformed(shapely.box(*bounds), ~file.transform).bounds)
        extents += [(file, extent.within(overlap)) for extent in file.extents]
    return [(file, extent) for file, extent in extents if extent.size]


def _read_overlap(source: Source, position: int, main: Source) -> Iterator[Floats]:
    """Yield every window of one band that a file of the main source intersects."""
    crs = source.files[0].crs
    outlines = [file.outline(crs, extent) for file in main.files for extent in file.extents]
    tree = shapely.STRtree(outlines)
    for file, extent in _list_overlaps(source, main):
        for window in extent.split(SCAN_SIDE):
            if len(tree.query(file.outline(crs, window))) and not file.is_empty(window):
                yield file.read(window, [position])[0]


def _read_patches(source: Source, position: int, main: Source) -> Iterator[Floats]:
    """Yield evenly spread patches of one band, where it overlaps the main source's bounds."""
    if not (extents := _list_overlaps(source, main)):
        return
    count = math.isqrt(max(MAX_PATCH_COUNT // len(extents), 1))
    for index in spread_indices(len(extents), MAX_PATCH_COUNT):
        file, extent = extents[index]
        rows, columns = (
            spread_indices(math.ceil(length / PATCH_SIDE), count) for length in extent.shape
        )
        for row in rows:
            for column in columns:
                top, left = extent.top + row * PATCH_SIDE, extent.left + column * PATCH_SIDE
                window = Window(top, left, PATCH_SIDE, PATCH_SIDE).within(extent)
                yield file.read(window, [position])[0]


def _has_class_pattern(
    file: RasterFile, codes: Floats, patches: Sequence[Floats], is_named: bool
) -> bool:
    """Return whether whole numbers without a legend are few, or lie in uniform patches.

    `is_named` is whether a name says that they are classes.
    """
    if len(codes) < MIN_CODE_COUNT:
        return False
    is_evenly_spaced = np.gcd.reduce(np.diff(codes).astype(np.int64)) > 1  # as ages in steps of 5
    if is_evenly_spaced and len(codes) > MAX_SCATTERED_CODES and not (is_named or file.palette):
        return False
    planes = [plane for patch in patches for plane in (patch, patch.T)]
    first = np.concatenate([plane[1:].ravel() for plane in planes])
    second = np.concatenate([plane[:-1].ravel() for plane in planes])
    # Treeless ground would make a quantity look uniform.
    steps = np.abs(first - second)[np.isfinite(first + second) & ((first != 0) | (second != 0))]
    if not steps.any():
        return False
    is_smooth = np.mean(steps[steps > 0] == 1) >= MIN_UNIT_STEP_FRACTION
    if is_smooth and codes[-1] > MAX_SCATTERED_CODES:  # a rounded surface, such as elevation
        return False
    if file.dtype.kind != "f" and len(codes) <= MAX_SCATTERED_CODES:
        return True
    min_fraction = 0.5 if file.palette else MIN_EQUAL_NEIGHBOUR_FRACTION
    return bool(np.mean(steps == 0) >= min_fraction)
