"""Whether a source's bands record light or measure something, which sets its nodata and units."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from standwise.io.grid import Window
from standwise.io.rasters.alpha import spread_indices
from standwise.io.rasters.bands import ROLES, Band, is_height_name
from standwise.io.rasters.raster import RasterFile
from standwise.limits import TALLEST_TREE_M

MAX_SAMPLED_TILES = 8
PATCH_SIDE, PATCHES_PER_AXIS, MIN_PERCENTAGE_COUNT = 64, 3, 9
MILLIMETRE_M, DECIMETRE_M = 0.001, 0.1


def configure_values(
    files: Sequence[RasterFile], bands: Sequence[Band], name: str, is_imagery: bool
) -> None:
    """Set the nodata rules and `unit_factors` of the files of the source called `name`."""
    is_single, is_main = len(bands) == 1, not bands[0].layer
    has_role = any(band.name in ROLES or band.wavelength_nm for band in bands)
    file_names = f"{name} {files[0].name}" if is_single else ""
    height_flags = [is_height_name(f"{band.label} {file_names}") for band in bands]
    is_height = any(height_flags) and not has_role
    if is_imagery and is_single and is_main and not (is_height or has_role):
        is_height = _has_height_tiles(files)
    has_low_values = is_imagery and is_single and (is_height or _has_percentages(files))
    contents = [
        "length" if is_named else files[0].infer_band_content(band, index)
        for band, index, is_named in zip(bands, files[0].indexes, height_flags, strict=True)
    ]
    for file in files:
        if is_imagery and file.is_unit_from_crs:
            # A vertical CRS is copied to every product of a survey, whatever its values are.
            may_be_classes = not is_main and file.dtype.kind != "f"
            for index, content in zip(file.indexes, contents, strict=True):
                if content != "length" and (content or may_be_classes):
                    file.length_units[index - 1] = None
        units = [file.length_units[index - 1] for index in file.indexes]
        # In a measurement such as height, 0 is a value.
        is_measurement = file.is_result or is_height or (any(units) and not has_role)
        may_be_optical = is_imagery and not (is_measurement or file.palette)
        file.nodata.configure(
            len(bands),
            is_optical=may_be_optical and not is_single,
            has_low_values=has_low_values,
            may_be_photograph=may_be_optical and is_main and file.dtype.kind != "f",
        )
        for index, unit, is_named, content in zip(
            file.indexes, units, height_flags, contents, strict=True
        ):
            # Another length, such as a map of diameters in centimetres, keeps its unit.
            if unit and unit <= DECIMETRE_M and content != "length" and (content or file.is_result):
                continue
            # A layer in millimetres may be rainfall, which is left as it is.
            if is_imagery and unit and (unit > MILLIMETRE_M or is_named or (is_single and is_main)):
                file.unit_factors[index - 1] = unit


def _has_height_tiles(files: Sequence[RasterFile]) -> bool:
    """Return whether tiles hold whole metres. A treeless tile cannot show that by itself."""
    if len(files) == 1 or files[0].dtype.kind == "f" or files[0].palette:
        return False
    indices = spread_indices(len(files), MAX_SAMPLED_TILES)
    values = np.concatenate([files[index].centre().ravel() for index in indices])
    values = values[(values > 0) & (values != 255)]
    return bool(len(values) and np.percentile(values, 99) <= TALLEST_TREE_M)


def _has_percentages(files: Sequence[RasterFile]) -> bool:
    """Return whether a sample of one 8-bit band has many values up to 100, and else only 255."""
    first = files[0]
    if first.dtype != np.uint8 or first.is_result or first.nodata.values[0] == 255:
        return False
    if first.palette and not first.palette.is_ramp:
        return False
    is_present = np.zeros(256, bool)
    for index in spread_indices(len(files), MAX_SAMPLED_TILES):
        file = files[index]
        if file.dtype != np.uint8:
            return False
        tops, lefts = (
            spread_indices(max(length - PATCH_SIDE, 0) + 1, PATCHES_PER_AXIS)
            for length in file.window.shape
        )
        for top, left in product(tops, lefts):
            window = Window(top, left, PATCH_SIDE, PATCH_SIDE).within(file.window)
            is_present[file.pixels.read(file.indexes, window)] = True
            if is_present[101:255].any():
                return False
    return bool(is_present[:101].sum() >= MIN_PERCENTAGE_COUNT)
