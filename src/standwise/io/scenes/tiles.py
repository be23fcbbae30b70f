"""Checking that some files are tiles of one image."""

import math

import numpy as np
import shapely

from standwise.errors import StandwiseError
from standwise.io.rasters.bands import Band, describe_bands
from standwise.io.rasters.raster import RasterFile

# Files that share more of their ground than this are products of one place, not tiles.
MAX_SHARED = 0.9
MAX_BRIGHTNESS_RATIO = 4
MAX_COMPARED_VALUES = 1 << 20
REMEDY = "Pick one kind with a glob, and add another with --layer."


def tiles_of(name: str, files: list[RasterFile]) -> list[RasterFile]:
    """The files, less any results that were written among them. A mixture is an error."""
    files = [file for file in files if not file.is_result] or files
    first = files[0]
    if len(files) == 1:
        return files
    for file in files:
        if not _alike(file.bands, first.bands):
            raise StandwiseError(
                f"The tiles of {name} have different bands: {first.name} has "
                f"{describe_bands(first.bands)}; {file.name} has {describe_bands(file.bands)}. "
                + REMEDY
            )
        if file.is_picture:
            raise StandwiseError(
                f"{file.name} has no georeference, so it cannot be a tile of {name}."
            )
    files = _drop_duplicates(files)
    _check_scales(files)
    return files


def _drop_duplicates(files: list[RasterFile]) -> list[RasterFile]:
    """Return one of each set of identical files. Others that cover one place are an error."""
    outlines = shapely.make_valid([file.outline(files[0].crs) for file in files])
    pairs = shapely.STRtree(outlines).query(outlines)
    pairs = pairs[:, pairs[0] < pairs[1]]
    shared = shapely.area(shapely.intersection(*outlines[pairs]))
    duplicates = set()
    for one, other in pairs[:, shared > MAX_SHARED * shapely.area(outlines[pairs]).max(axis=0)].T:
        if other not in duplicates and not _is_identical(files[one], files[other]):
            raise StandwiseError(
                f"{files[one].name} and {files[other].name} cover the same ground, so they are not "
                f"tiles of one image. {REMEDY}"
            )
        duplicates.add(other)
    return [file for index, file in enumerate(files) if index not in duplicates]


def _is_identical(first: RasterFile, second: RasterFile) -> bool:
    grids = [(file.crs, file.transform, file.window) for file in (first, second)]
    if grids[0] != grids[1]:
        return False
    bands = range(len(first.bands))
    return all(
        np.array_equal(first.read(window, bands), second.read(window, bands), equal_nan=True)
        for extent in {*first.extents, *second.extents}
        for window in extent.split(math.isqrt(MAX_COMPARED_VALUES // len(bands)))
    )


def _check_scales(files: list[RasterFile]) -> None:
    """Tiles stored in different ways must still hold values on one scale."""
    kinds = {(file.dtype, file.scales[0]): file for file in files}.values()
    if len(kinds) == 1:
        return
    peaks = {file: float(np.fmax.reduce(np.abs(file.centre()), axis=None)) for file in kinds}
    ordered = sorted((file for file in kinds if peaks[file] > 0), key=peaks.__getitem__)
    if ordered and peaks[ordered[-1]] > MAX_BRIGHTNESS_RATIO * peaks[ordered[0]]:
        low, high = (
            f"{file.name} ({file.dtype}) reaches {peaks[file]:.4g}"
            for file in (ordered[0], ordered[-1])
        )
        raise StandwiseError(f"The tiles' values are on different scales: {low}, but {high}.")


def _alike(some: list[Band], others: list[Band]) -> bool:
    """Whether nothing that two files declare sets their bands apart."""
    if len(some) != len(others):
        return False
    return len(some) == 1 or all(
        (one.name == other.name or f"b{index}" in (one.name, other.name))
        and math.isclose(
            one.wavelength_nm or other.wavelength_nm or 0,
            other.wavelength_nm or one.wavelength_nm or 0,
            abs_tol=10,
        )
        for index, (one, other) in enumerate(zip(some, others, strict=True), 1)
    )
