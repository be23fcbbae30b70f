"""From `cover`'s options to pictures that fit the source and the chip."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from standwise.arrays import Array, Booleans
from standwise.commands.cover import CoverRequest
from standwise.errors import StandwiseError, counted, listed
from standwise.io.grid import Window
from standwise.io.input_registry import get_registry
from standwise.io.rasters.bands import describe_bands
from standwise.io.scenes.picture_folders import Example, find_examples
from standwise.io.scenes.pictures import Picture, examine, scene_of_pictures, shape_at
from standwise.io.scenes.scene import Scene
from standwise.lengths import Length
from standwise.limits import MAX_CHIP, MAX_CLASSES
from standwise.parallel import in_parallel
from standwise.pipeline.imagery import MAX_BRIGHTNESS_RATIO
from standwise.pipeline.model import MIN_CHIP, Chips
from standwise.pipeline.resolution import working_resolution
from standwise.pipeline.survey import Survey

# Watanabe's sizes and a smaller one. The default is the largest that most of each class can hold.
DEFAULT_CHIPS, SHARE_HOLDING = (56, 28, 14, 8), 0.9
# Reflectance and bytes end here; anything brighter is on a third scale.
FULL_SCALES = (2, 255)
MAX_OVERLAP = 0.95


@dataclass(frozen=True)
class Library:
    """The usable pictures, and what was said of the others."""

    name: str
    examples: Sequence[Example]
    pictures: Sequence[Picture]
    notes: Sequence[str]

    def __len__(self) -> int:
        return len(self.examples)

    def column(self, field: str) -> Array:
        return np.array([getattr(example, field) for example in self.examples], object)

    def keeping(self, kept: Booleans | Sequence[bool], reason: str, remedy: str = "") -> Self:
        kept, labels = np.asarray(kept), self.column("label")
        if kept.all():
            return self
        lost = counted(int((~kept).sum()), "picture")
        note = f"Left out {lost} {reason}: {listed(self.column('id')[~kept])}."
        if emptied := sorted(set(labels) - set(labels[kept])):
            note += f" No picture of {listed(emptied)} is left."
        if len(set(labels[kept])) < 2:
            raise StandwiseError(f"{note} A map needs two classes. {remedy}".strip())
        rows = np.flatnonzero(kept).tolist()
        return replace(
            self,
            examples=[self.examples[row] for row in rows],
            pictures=[self.pictures[row] for row in rows],
            notes=[*self.notes, note],
        )

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=[*self.notes, *notes])

    @property
    def is_grey(self) -> bool:
        return all(len(picture.bands) == 1 for picture in self.pictures)


def read_library(request: CoverRequest, native: Scene) -> Library:
    root, source = Path(request.pictures).expanduser(), native.sources[0]
    examples, notes = find_examples(root)
    get_registry().watch_inputs(example.path for example in examples)
    if len({example.label for example in examples}) > MAX_CLASSES:
        raise StandwiseError(f"{root} holds more than {MAX_CLASSES} classes.")

    def readable(example: Example) -> Picture:
        try:
            return examine(example.path)
        except StandwiseError:
            return Picture(example.path, (0, 0), [], None, b"")

    pictures = list(in_parallel(readable, examples, "Reading the pictures"))
    library = Library(root.resolve().name, examples, pictures, notes)
    library = library.keeping([bool(each.bands) for each in pictures], "that cannot be read")
    library = library.keeping(
        [bool(picture.places_of(source)) for picture in library.pictures],
        f"with none of the bands of {native.name} ({describe_bands(source.bands)})",
        "If the source has their bands, name them in order with --bands.",
    )
    grey = library.column("id")[[len(picture.bands) == 1 for picture in library.pictures]]
    if len(grey) and len(source.bands) > 1:
        library = library.noting(
            "The pictures are grey, so the source's colours tell nothing of the classes."
            if library.is_grey
            else f"Grey pictures teach that their class has no colour: {listed(grey)}."
        )
    return library


@dataclass(frozen=True)
class Layout:
    """The source and the pictures at one resolution, and how both are cut."""

    library: Library
    source: Scene
    sheet: Scene  # of the pictures
    windows: list[Window]  # of each picture in the sheet
    chips: Chips
    step: int  # pixels between training chips
    stride: int  # and between the map's


def lay_out(request: CoverRequest, native: Scene, library: Library) -> Layout:
    given = request.picture_resolution
    picture_m = native.grid.pixel_m
    if given is not None:
        picture_m = Length.parse(given, bare="m").metres(picture_m)
        if not native.grid.has_scale:
            scaled = replace(native.grid, metres_per_unit=picture_m, has_scale=True)
            native = Scene(native.sources, scaled)
    trusts_files = given is None and native.grid.has_scale

    def size_of(picture: Picture) -> float:
        return (trusts_files and picture.pixel_m) or picture_m

    if trusts_files and not all(picture.pixel_m for picture in library.pictures):
        library = library.noting(
            f"The pictures' pixels are taken to be {picture_m:.3g} m wide, like the source's. "
            "If they are not, give --picture-resolution."
        )

    def length(text: str | float, option: str, bare: str) -> Length:
        parsed = Length.parse(text, "m" if bare == "m" else "px")
        if not (parsed.in_pixels or native.grid.has_scale):
            raise StandwiseError(
                f"{native.name} has no georeference, so {option} in metres needs "
                "--picture-resolution."
            )
        return parsed

    # Detail that only one side has would mislead the model, so both get the coarser pixels.
    pixel_m = max(native.grid.pixel_m, statistics.median_low(map(size_of, library.pictures)))
    if request.resolution is not None:
        length(request.resolution, "--resolution", "m")
        pixel_m = working_resolution(request.resolution, native.grid.pixel_m, None)
    source = native.at(pixel_m)
    pixel_m = source.grid.pixel_m

    sides = np.array([min(shape_at(each, size_of(each), pixel_m)) for each in library.pictures])
    chip = _fitting_chip(sides, library.column("label"))
    if request.chip is not None:
        chip = length(request.chip, "--chip", "px").pixels(pixel_m)
    if not MIN_CHIP <= chip <= MAX_CHIP:
        raise StandwiseError(f"--chip must span {MIN_CHIP} to {MAX_CHIP} pixels, not {chip}.")
    stride = chip
    if request.stride is not None:
        stride = length(request.stride, "--stride", "px").pixels(pixel_m)
    if stride > chip:
        raise StandwiseError(f"--stride is {stride} pixels, but must not exceed the chip's {chip}.")
    if not request.no_map and source.grid.rows * source.grid.columns < chip**2 / 2:
        raise StandwiseError(f"{native.name} is smaller than a chip of {chip} pixels.")
    library = library.keeping(
        sides >= chip,
        f"smaller than the chip of {chip} pixels",
        f"Choose a smaller --chip: half of the pictures span {np.median(sides):.0f} pixels.",
    )
    sizes = list(map(size_of, library.pictures))
    sheet, windows = scene_of_pictures(
        library.name, library.pictures, sizes, native.sources[0], pixel_m
    )
    if unused := [band for band in source.bands if band not in sheet.bands]:
        library = library.noting(f"Not every picture has {describe_bands(unused)}: left unused.")
    chips = Chips(side=chip, picture_m=picture_m)
    if not 0 <= request.overlap <= MAX_OVERLAP:
        raise StandwiseError(f"--overlap must be from 0 to {MAX_OVERLAP}, not {request.overlap}.")
    step = max(1, round(chip * (1 - request.overlap)))
    return Layout(library, source, sheet, windows, chips, step, stride)


def _fitting_chip(sides: Array, labels: Array) -> int:
    for chip in DEFAULT_CHIPS:
        if all(np.mean(sides[labels == label] >= chip) >= SHARE_HOLDING for label in set(labels)):
            return chip
    # Some class has only specks, which should not shrink the chip for all.
    return next((chip for chip in DEFAULT_CHIPS if chip <= np.median(sides)), DEFAULT_CHIPS[-1])


def check_scales(pictures: Survey, source: Survey) -> None:
    """Stop on 8-bit pictures of a 16-bit source, and the like."""
    labels = [band.label for band in pictures.scene.bands]
    theirs, ours = (max(map(survey.bright_value, labels)) for survey in (pictures, source))
    ratio = max(theirs, ours) / max(min(theirs, ours), 1e-30)
    gap = f"{source.scene.name} reaches {ours:.4g}, where the pictures reach {theirs:.4g}"
    if ratio > MAX_BRIGHTNESS_RATIO and np.ptp(np.searchsorted(FULL_SCALES, [theirs, ours])):
        raise StandwiseError(
            f"The values are on different scales: {gap}. Cut the pictures from the source as "
            "TIFFs, or convert the source as the pictures were converted."
        )
