"""A source: one raster or many tiles with the same bands."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
from rasterio.io import MemoryFile

from standwise.errors import StandwiseError, counted, listed
from standwise.inputs import Image, SourceInput
from standwise.io.fingerprints import digest
from standwise.io.grid import PICTURE_TRANSFORM, Grid, Window
from standwise.io.input_registry import get_registry
from standwise.io.paths import RASTER_SUFFIXES, data_file, file_name, matching_files
from standwise.io.projections import parse_crs, same_crs
from standwise.io.rasters.alpha import last_band_is_mask
from standwise.io.rasters.bands import (
    MASK_NAME,
    SKIP_NAME,
    Band,
    describe_bands,
    find_band,
)
from standwise.io.rasters.handles import Handles
from standwise.io.rasters.lookups import Palette
from standwise.io.rasters.pixels import NARROW
from standwise.io.rasters.raster import RasterFile
from standwise.io.scenes.band_contents import configure_values
from standwise.io.scenes.findings import Findings
from standwise.io.scenes.source_file import SourceFile
from standwise.io.scenes.tiles import tiles_of
from standwise.io.urls import is_url
from standwise.limits import MAX_BANDS, MAX_GRID_SIDE, check_limit
from standwise.methods.images import as_floats, with_band_axis


@dataclass(frozen=True)
class Source:
    name: str
    files: Sequence[SourceFile]
    bands: list[Band]
    declared: list[Band]  # what the files themselves call these bands
    findings: Findings = field(default_factory=Findings, kw_only=True)
    # The bands before any were replaced by the indicators of their classes.
    stored_bands: list[Band] = field(default_factory=list, kw_only=True)

    @property
    def rasters(self) -> list[RasterFile]:
        return [file for file in self.files if isinstance(file, RasterFile)]

    @property
    def fingerprint(self) -> str:
        return digest([file.state() for file in self.files], self.bands)

    @property
    def is_categorical(self) -> bool:
        return all(band.class_code is not None for band in self.bands)

    def notes(self) -> list[str]:
        """What was masked, dropped or converted, in the files read so far."""
        first, notes = self.rasters[0], []
        if alpha := first.nodata.alpha:
            notes.append(f"Band {alpha} of {self.name} is used as a mask, not as data.")
        if first.bad_bands:
            notes.append(f"{self.name} marks band {listed(first.bad_bands)} as bad: left out.")
        if empty := [label for (label,) in self.findings.of("empty band")]:
            notes.append(
                f"No data was found in band {listed(empty)} of {self.name}, so it is left out of "
                "the features that name no band."
            )
        if self.findings.of("assumed metres"):
            notes.append(f"The CRS of {self.name} is in feet, but its heights are taken as metres.")
        fractions: dict[tuple[Any, ...], float] = defaultdict(float)
        for key, fraction in sorted(self.findings.of("collar").items()):
            fractions[key[:3]] += fraction
        if collars := [f"{key[0]} ({fraction:.0%})" for key, fraction in fractions.items()]:
            notes.append(f"Blank, unflown borders were masked in {listed(collars)}.")
        if codes := sorted({key[-1] for key in self.findings.of("code")}):
            notes.append(f"{listed(codes)} in {self.name} is taken as nodata, though not declared.")
        if factors := {f for file in self.rasters for f in file.unit_factors.tolist()} - {1}:
            notes.append(
                f"{self.name} declares a unit of length, and its values were converted to metres "
                f"(× {listed(f'{factor:.4g}' for factor in sorted(factors))})."
            )
        if codes := [f"{code:g}" for (code,) in sorted(self.findings.of("unknown class"))]:
            notes.append(
                f"Code {listed(codes)} of {self.name} is in none of the known classes, so its "
                "pixels are nodata. To map them, train on a layer and labels that include it."
            )
        if labels := [band.label for band in self.bands if band.class_code is not None]:
            notes.append(
                f"{self.name} holds class codes, so each class is a band of its cover from 0 to 1: "
                f"{listed(labels)}. If it holds a quantity, give its "
                "band a unit, as with gdal_edit -units."
            )
        return notes

    def use_picture_axes(self) -> None:
        """Mirror the files that have no CRS and y = row, to the y = -row of a picture."""
        for file in self.rasters:
            if file.crs is None and file.transform.is_rectilinear and file.transform.e > 0:
                file.transform, file.is_picture = PICTURE_TRANSFORM @ file.transform, True

    def align(self, other: Source) -> Source:
        """Return a layer, mask or reference, on a picture's axes if this source is a picture."""
        if self.files[0].is_picture:
            other.use_picture_axes()
        return other

    def beside(self, given: Any) -> Any:
        """A layer or mask. A bare array of this source's shape is put on its ground."""
        first = self.files[0]
        if isinstance(given, np.ndarray) and given.shape[-2:] == first.window.shape:
            is_plain_picture = first.is_picture and first.transform == PICTURE_TRANSFORM
            return Image(given, None if is_plain_picture else first.transform)
        return given

    def place_of(self, band: str | None) -> int:
        """Among its bands, the one named. Without a name or a choice, it is the first."""
        if band is None or len(self.bands) == 1:
            return 0
        if (found := find_band(self.bands, band)) is None:
            raise StandwiseError(
                f"{self.name} has no band '{band}'. It has {describe_bands(self.bands)}."
            )
        return self.bands.index(found)

    def rescale(self, factor: float) -> None:
        for file in self.rasters:
            file.scales, file.offsets = file.scales * factor, file.offsets * factor

    def native_grid(self) -> Grid:
        """A metric grid over all the files. Where it can, it keeps the first file's pixels."""
        first = self.files[0]
        if first.is_picture:
            scale = first.picture_m or 1, bool(first.picture_m)
            return Grid(None, first.transform, *first.window.shape, *scale, is_picture=True)
        crs, metres_per_unit = first.metric_crs()
        sizes = sorted(file.pixel_size(crs) for file in self.files)
        size = sizes[(len(sizes) - 1) // 2]
        if not same_crs(first.crs, crs):
            size = float(f"{size:.3g}")
        bounds = shapely.bounds([file.outline(crs) for file in self.files])
        if crs is None and size < 1e-3 and np.abs(bounds).max() <= 360:
            raise StandwiseError(
                f"{self.name} has no CRS, and seems to be in degrees: add --crs EPSG:4326."
            )
        corners = bounds.reshape(-1, 2)
        if not np.isfinite(bounds).all() or np.ptp(corners, axis=0).max() / size > MAX_GRID_SIDE:
            raise StandwiseError(f"{self.name} spans too much of the Earth for one metric grid.")
        lattice = Affine(size, 0, bounds[0, 0], 0, -size, bounds[0, 3])
        left, top = ~lattice @ (bounds[:, 0].min(), bounds[:, 3].max())
        right, bottom = ~lattice @ (bounds[:, 2].max(), bounds[:, 1].min())
        # A sliver of a pixel, left by rounding in a file's coordinates, adds no row or column.
        window = Window.covering(left + 0.01, top + 0.01, right - 0.01, bottom - 0.01)
        transform = lattice @ Affine.translation(window.left, window.top)
        return Grid(crs, transform, *window.shape, metres_per_unit)


def open_source(
    given: SourceInput,
    resources: ExitStack,
    crs: CRS | None = None,
    bands: Sequence[Band] | None = None,
    layer: str = "",
    is_imagery: bool = True,
    is_mask: bool = False,
) -> Source:
    """`crs` is for files that have none.

    Only imagery is searched for alpha bands and black or white collars, and has its palette and
    its unit of length applied. In a mask, no isolated value is taken for undeclared nodata.
    """
    if isinstance(given, np.ndarray):
        given = Image(given)
    if isinstance(given, Image):
        name = layer or "the array"
        paths, handles = [name], Handles(_in_memory(given))
    else:
        (name, paths), handles = _raster_paths(given), Handles()
    resources.callback(handles.close)
    files = tiles_of(name, [RasterFile(path, handles, crs) for path in paths])

    get_registry().add_inputs(file.path for file in files if not isinstance(given, Image))
    declared = files[0].bands
    alpha = _alpha_band(files, bands) if is_imagery else None
    chosen = _named(name, declared, bands, alpha)
    indexes = [
        index
        for index, band in enumerate(chosen, 1)
        if index != alpha and band.name != SKIP_NAME and index not in files[0].bad_bands
    ]
    if not indexes:
        raise StandwiseError(f"{name} has no band left to use.")
    update = {"layer": layer, "name": ""} if layer and len(indexes) == 1 else {"layer": layer}
    kept = [chosen[index - 1].model_copy(update=update) for index in indexes]
    source = Source(name, files, kept, [declared[index - 1] for index in indexes])
    for file in files:
        file.indexes, file.nodata.alpha, file.findings = indexes, alpha, source.findings
    if not is_mask:
        configure_values(files, kept, name, is_imagery)
    return _apply_palette(source) if is_imagery and not (layer or bands) else source


def _apply_palette(source: Source) -> Source:
    """Read an indexed-colour image as its colours. Quantities and classes keep their values."""
    first = source.rasters[0]
    if not first.palette or first.is_quantity(source.bands[0]) or first.legend():
        return source
    content = first.infer_band_content(source.bands[0], first.indexes[0])
    if content in ("length", "quantity") or (first.palette.is_ramp and not first.palette.is_grey):
        return source
    for file in source.rasters:
        if not file.palette:
            raise StandwiseError(f"{first.name} has a palette, but {file.name} has none.")
        file.lookup = file.palette
    if all(file.palette and file.palette.is_grey for file in source.rasters):
        return source
    bands = [Band(name=name) for name in ("red", "green", "blue")]
    return replace(source, bands=bands, declared=bands)


def remove_palette(source: Source) -> Source:
    """Return `source` with its stored values in place of its palette's colours."""
    if not source.rasters or not isinstance(source.rasters[0].lookup, Palette):
        return source
    for file in source.rasters:
        file.lookup = None
    return replace(source, bands=source.rasters[0].bands, declared=source.rasters[0].bands)


def _raster_paths(given: Any) -> tuple[str, list[str]]:
    items = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(item, str | PathLike) for item in items):
        raise StandwiseError(
            f"A source is a path, an array or an Image, not a {type(given).__name__}."
        )
    found = []
    for item in items:
        if is_url(item):
            found.append(item)
        else:
            found += [data_file(path).absolute() for path in matching_files(item, RASTER_SUFFIXES)]
    if not found:
        raise StandwiseError(f"There are no rasters in {listed(items)}.")
    return listed(map(file_name, items), 3), list(dict.fromkeys(map(str, found)))


def _in_memory(image: Image) -> MemoryFile:
    """An array as a GeoTIFF in memory, so that it takes the same road as a file."""
    masked = np.ma.is_masked(image.values) or image.values.dtype in (np.bool_, np.float16)
    values = with_band_axis(as_floats(image.values) if masked else np.asarray(image.values))
    if not isinstance(image.transform, Affine | None):
        raise StandwiseError("An Image's transform must be an Affine: see Affine.from_gdal.")
    count, height, width = values.shape
    check_limit(count, MAX_BANDS, "The array has", "bands", "Its shape is (bands, rows, columns).")
    crs = parse_crs(str(image.crs)) if image.crs else None
    memory = MemoryFile()
    with memory.open(
        "GTiff", width, height, count, crs, image.transform, values.dtype, image.nodata,
        photometric="MINISBLACK", interleave="band", tiled=width > NARROW,
    ) as dataset:  # fmt: skip
        dataset.write(values)
    return memory


def _alpha_band(files: list[RasterFile], given: Sequence[Band] | None) -> int | None:
    count = len(files[0].bands)
    if given and len(given) == count:
        return next((at for at, band in enumerate(given, 1) if band.name == MASK_NAME), None)
    for file in files:
        if (is_mask := last_band_is_mask(file.pixels)) is not None:
            return count if is_mask else None
    return None


def _named(
    name: str, declared: list[Band], given: Sequence[Band] | None, alpha: int | None
) -> list[Band]:
    """The user's names and wavelengths, where given, over the file's."""
    if given is None:
        return declared
    if len(given) != len(declared) and not (alpha and len(given) == len(declared) - 1):
        data_bands = counted(len(declared) - bool(alpha), "band")
        raise StandwiseError(f"--bands lists {len(given)}, but {name} has {data_bands}.")
    has_own_numbers = any(
        band.is_numbered and band.name != f"b{index}" for index, band in enumerate(declared, 1)
    )
    merged = [
        Band(
            # Giving a band's wavelength does not change the number that the file gives it.
            name=old.name if new.wavelength_nm and has_own_numbers else new.name,
            wavelength_nm=new.wavelength_nm or old.wavelength_nm,
        )
        for new, old in zip(given, declared, strict=False)
    ]
    return merged + declared[len(given) :]
