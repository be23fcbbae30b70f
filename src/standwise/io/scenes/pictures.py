"""Example pictures as one scene, in which they lie far apart and answer to the source's bands."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from affine import Affine
from PIL import Image, ImageOps

from standwise.arrays import Array, Booleans, Floats
from standwise.errors import StandwiseError
from standwise.io.grid import Grid, Window
from standwise.io.rasters.bands import Band, find_band
from standwise.io.scenes.picture_folders import TIFF_SUFFIXES
from standwise.io.scenes.scene import Scene
from standwise.io.scenes.source import Source, open_source
from standwise.io.scenes.source_file import SourceFile
from standwise.io.unshared import PerThread

RGB = ("red", "green", "blue")
LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)
# Pictures start on multiples of this, and at least this far apart: no window spans two.
GAP_PIXELS = 4096
AS_GREY = -1


class _Decoded(NamedTuple):
    values: Array  # (bands, rows, columns)
    transparent: Booleans | None
    bands: list[Band]
    pixel_m: float | None


@dataclass(frozen=True)
class Picture:
    """What is known of a picture without holding its pixels."""

    path: Path
    shape: tuple[int, int]
    bands: list[Band]
    pixel_m: float | None  # if it is georeferenced
    digest: bytes  # equal for copies, even flipped or turned

    def places_of(self, source: Source) -> dict[str, int]:
        """For each of the source's bands that the picture has, which of its own that is."""
        labels = [band.label for band in source.bands]
        colours = [band.label for role in RGB if (band := find_band(source.bands, role))]
        if len(self.bands) == 1:
            return dict.fromkeys(labels if len(labels) == 1 else colours, 0)
        if len(labels) == 1:
            return {labels[0]: AS_GREY} if tuple(band.name for band in self.bands) == RGB else {}
        by_role = {
            found.label: place
            for place, band in enumerate(self.bands)
            if not band.is_numbered and (found := find_band(source.bands, band.name))
        }
        # A picture with as many bands as the source was most likely cut from it.
        if len(self.bands) == len(labels) and (
            self.bands == source.declared or len(by_role) < len(labels)
        ):
            return {label: place for place, label in enumerate(labels)}
        return by_role


def examine(path: Path) -> Picture:
    """Decode the whole picture, so that a broken one is found before any long work."""
    values, _, bands, pixel_m = _decode(path)
    digest = hashlib.sha256(repr(sorted(values.shape[1:])).encode())
    for plane in values:
        digest.update(np.sort(plane, axis=None, kind="stable").data)
    return Picture(path, (values.shape[1], values.shape[2]), bands, pixel_m, digest.digest())


def _decode(path: Path) -> _Decoded:
    try:
        if path.suffix.lower() in TIFF_SUFFIXES and (decoded := _decode_raster(path)):
            return decoded
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored) or stored
            if path.suffix.lower() == ".png" and _is_deep_png(path):
                return _decode_raster(path) or _decode_photograph(image)
            return _decode_photograph(image)
    except StandwiseError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise StandwiseError(f"{path.name} cannot be read: {error}") from error


def _is_deep_png(path: Path) -> bool:
    """Pillow would cut 16-bit colour to 8 bits."""
    with path.open("rb") as file:
        header = file.read(25)
    return header.startswith(b"\x89PNG") and header[24] == 16


def _decode_photograph(image: Image.Image) -> _Decoded:
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    has_alpha = image.has_transparency_data
    values = np.atleast_3d(np.asarray(image.convert(mode + "A" * has_alpha))).transpose(2, 0, 1)
    bands = [Band(name=name) for name in (RGB if mode == "RGB" else ["b1"])]
    return _Decoded(values[: len(bands)], values[-1] == 0 if has_alpha else None, bands, None)


def _decode_raster(path: Path) -> _Decoded | None:
    """Any number and depth of bands, with their nodata. None for a palette."""
    with ExitStack() as resources:
        source = open_source(path, resources)
        (file,) = source.rasters
        with file.opened() as dataset:
            if dataset.colorinterp[0].name == "palette":
                return None
        pixel_m = None if file.crs is None else source.native_grid().pixel_m
        values = file.read(file.window, range(len(source.bands)))
        return _Decoded(values, None, source.bands, pixel_m)


class _PictureFile(SourceFile):
    crs = None

    def __init__(
        self, picture: Picture, places: list[int], transform: Affine, last: PerThread
    ) -> None:
        self.path, self.transform = str(picture.path.absolute()), transform
        self.window, self._places, self._last = Window(0, 0, *picture.shape), places, last

    def read(self, window: Window, bands: Sequence[int]) -> Floats:
        # Each thread works through one picture at a time, and keeps only that one decoded.
        if getattr(self._last, "path", None) != self.path:
            self._last.decoded, self._last.path = _decode(Path(self.path)), self.path
        decoded, inside = self._last.decoded, window.within(self.window)
        values = np.full((len(bands), *window.shape), np.nan, np.float32)
        if not inside.size:
            return values
        here, out = inside.slices_in(self.window), values[inside.slices_in(window)]
        part = decoded.values[here]
        for plane, place in zip(out, (self._places[band] for band in bands), strict=True):
            plane[:] = np.tensordot(LUMINANCE, part, 1) if place == AS_GREY else part[place]
        if decoded.transparent is not None:
            out[:, decoded.transparent[here]] = np.nan
        return values


def scene_of_pictures(
    name: str,
    pictures: Sequence[Picture],
    sizes_m: Sequence[float],
    source: Source,
    pixel_m: float,
) -> tuple[Scene, list[Window]]:
    """The pictures in a column, resampled from their pixel sizes to one; and where each lies.

    The scene has those of the source's bands that every picture has.
    """
    places = [picture.places_of(source) for picture in pictures]
    bands = [band for band in source.bands if all(band.label in each for each in places)]
    if not bands:
        raise StandwiseError(f"The pictures in {name} have no band in common.")
    files, windows, top, last = [], [], 0, PerThread()
    for picture, own, size in zip(pictures, places, sizes_m, strict=True):
        transform = Affine(size, 0, 0, 0, -size, -top * pixel_m)
        files.append(_PictureFile(picture, [own[band.label] for band in bands], transform, last))
        windows.append(Window(top, 0, *shape_at(picture, size, pixel_m)))
        top += GAP_PIXELS * (math.ceil(windows[-1].rows / GAP_PIXELS) + 1)
    columns = max(window.columns for window in windows) + 1
    grid = Grid(None, Affine.scale(pixel_m, -pixel_m), top, columns, is_picture=True)
    return Scene([Source(name, files, bands, bands)], grid), windows


def shape_at(picture: Picture, size_m: float, pixel_m: float) -> tuple[int, int]:
    rows, columns = (math.floor(length * size_m / pixel_m + 1e-6) for length in picture.shape)
    return rows, columns
