"""Options that commands share, each declared once for the command line and Python alike.

This module loads nothing heavy, so that `--help` is instant.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from standwise.commands.request import IMAGERY, LABELS, MODEL, RUNNING, TRUST, Flag, Request
from standwise.errors import StandwiseError
from standwise.inputs import FilePath, SourceInput

Source = Annotated[
    SourceInput, Flag("A raster or point cloud, or a folder or quoted glob of tiles.")
]
OutputFolder = Annotated[FilePath, Flag("The folder for the results.", "DIR", ("--output", "-o"))]
Seed = Annotated[int, Flag("Seeds every random choice.", "N", minimum=0, panel=RUNNING)]
Device = Annotated[str, Flag("Where networks run: auto, cpu, cuda or mps.", "NAME", panel=RUNNING)]
Length = str | float | None


@dataclass(frozen=True, kw_only=True)
class CrsOption(Request):
    crs: Annotated[
        str | int | None,
        Flag("The CRS of inputs that have none, such as EPSG:32617.", "CRS", panel=IMAGERY),
    ] = None


@dataclass(frozen=True, kw_only=True)
class EncodingOption(Request):
    encoding: Annotated[
        str | None,
        Flag(
            "The encoding of text files and shapefiles that are not UTF-8, such as cp1252 or gbk.",
            "NAME",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class MemoryOption(Request):
    memory: Annotated[
        str | None,
        Flag("The memory to work in, such as 4GB (half of the machine's).", "SIZE", panel=RUNNING),
    ] = None


@dataclass(frozen=True, kw_only=True)
class TileOption(MemoryOption):
    tile_size: Annotated[
        int | None,
        Flag(
            "Pixels a side of a tile. Results do not depend on it.", "N", minimum=1, panel=RUNNING
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class SchedulerOption(Request):
    # An address or, from Python, a `distributed.Client`.
    scheduler: Annotated[
        Any,
        Flag(
            "Work on the Dask cluster at this address, as tcp://host:8786.",
            "ADDRESS",
            panel=RUNNING,
        ),
    ] = None

    def _given(self) -> Iterator[tuple[dataclasses.Field[Any], Flag, Any]]:
        for field, flag, value in super()._given():
            is_client = field.name == "scheduler" and hasattr(value, "scheduler")
            yield field, flag, getattr(value.scheduler, "address", value) if is_client else value


@dataclass(frozen=True, kw_only=True)
class GridOptions(Request):
    cell: Annotated[
        Length, Flag("The side of a map cell in metres, or 'pixel'.", "SIZE|pixel", panel=MODEL)
    ] = None
    resolution: Annotated[
        Length, Flag("The pixel size to compute features at, in metres.", "SIZE", panel=IMAGERY)
    ] = None


@dataclass(frozen=True, kw_only=True)
class SceneOptions(CrsOption, EncodingOption, TileOption):
    layers: Annotated[
        Mapping[str, SourceInput] | Sequence[str],
        Flag(
            "Another source, such as chm=heights.tif.",
            "NAME=PATH",
            ("--layer",),
            True,
            panel=IMAGERY,
        ),
    ] = ()
    bands: Annotated[
        str | Path | Sequence[str | float] | None,
        Flag(
            "The source's bands in order, as roles (blue,green,red,nir) or wavelengths, or a file "
            "of wavelengths.",
            "LIST",
            panel=IMAGERY,
        ),
    ] = None
    dtm: Annotated[
        SourceInput | None,
        Flag("A terrain model to measure a point cloud's heights from.", "PATH", panel=IMAGERY),
    ] = None
    mask: Annotated[
        Any,
        Flag(
            "Map only inside these polygons, or where this raster is not 0. Repeat to intersect.",
            "PATH",
            repeat=True,
            panel=IMAGERY,
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mask is not None:
            masks = list(self.mask) if isinstance(self.mask, list | tuple) else [self.mask]
            object.__setattr__(self, "mask", masks or None)

    def named_layers(self) -> Mapping[str, SourceInput]:
        if isinstance(self.layers, Mapping):
            return self.layers
        named = {}
        for text in self.layers:
            name, _, path = text.partition("=")
            if not (name and path) or name in named or "://" in name:
                from standwise.io.urls import without_secrets

                shown = without_secrets(text)
                raise StandwiseError(f"Write --layer {shown} as NAME=PATH, with a name of its own.")
            named[name] = path
        return named


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(GridOptions):
    features: Annotated[
        Sequence[str],
        Flag(
            "A feature, such as bands, ndvi or glcm:window=37,bands=red+nir. Repeat for more.",
            "SPEC",
            ("--feature", "-f"),
            True,
            panel=MODEL,
        ),
    ] = ()


@dataclass(frozen=True, kw_only=True)
class LabelOptions(Request):
    plot_radius: Annotated[
        Length,
        Flag("Points are the centres of circles of this radius, in metres.", "SIZE", panel=LABELS),
    ] = None
    plot_side: Annotated[
        Length,
        Flag("Points are the centres of squares of this side, in metres.", "SIZE", panel=LABELS),
    ] = None
    id: Annotated[str | None, Flag("The column that names each label.", "COL", panel=LABELS)] = None
    xy: Annotated[
        str | Sequence[str] | None,
        Flag("A sheet's coordinate columns, if their names are unusual.", "X,Y", panel=LABELS),
    ] = None
    sheet: Annotated[
        str | None, Flag("The workbook's sheet or the vector file's layer.", "NAME", panel=LABELS)
    ] = None
    label_filter: Annotated[
        Sequence[str],
        Flag(
            "Use only the labels with this value, as in year=2024. Repeat for more.",
            "COL=VALUE",
            repeat=True,
            panel=LABELS,
        ),
    ] = ()


@dataclass(frozen=True, kw_only=True)
class PredictionOptions(SceneOptions, SchedulerOption):
    output: OutputFolder
    probabilities: Annotated[bool, Flag("For classes, also write probabilities.tif.")] = False
    classify_all: Annotated[
        bool,
        Flag(
            "For classes, give no 'unknown' where the image is unlike the training data.",
            panel=TRUST,
        ),
    ] = False
    confidence: Annotated[float, Flag("The confidence of intervals.", "SHARE", panel=TRUST)] = 0.9
    stands: Annotated[Any, Flag("Polygons to give totals for.", "PATH", panel=TRUST)] = None
    stand_id: Annotated[
        str | None, Flag("The column that names each stand.", "COL", panel=TRUST)
    ] = None
    carbon_fraction: Annotated[
        float, Flag("The share of dry mass that is carbon.", "SHARE", panel=TRUST)
    ] = 0.47
    device: Device = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.5 <= self.confidence < 1:
            raise StandwiseError(f"--confidence is a share such as 0.9, not {self.confidence:g}.")
        if not 0 < self.carbon_fraction <= 1:
            raise StandwiseError(
                f"--carbon-fraction is a share such as 0.47, not {self.carbon_fraction:g}."
            )


@dataclass(frozen=True, kw_only=True)
class SegmentsOption(Request):
    segments: Annotated[
        Any,
        Flag(
            "A vector file of segments, or a method such as crowns or regions:scale=30.",
            "PATH|SPEC",
            panel=MODEL,
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class MappingOptions(PredictionOptions, FeatureOptions, LabelOptions):
    group: Annotated[
        str | None,
        Flag("Labels that share a value in this column share a fold.", "COL", panel=LABELS),
    ] = None
    samples: Annotated[
        int, Flag("The most labels drawn from a reference raster.", "N", minimum=6, panel=LABELS)
    ] = 2000
    model: Annotated[
        str | None,
        Flag(
            "The learner: auto (the default), rf, linear, svm, wsvm, lda, logistic, ann, "
            "cnn-dong, cnn-sothe or lenet, with any options, as in rf:trees=500.",
            "SPEC",
            panel=MODEL,
        ),
    ] = None
    repeats: Annotated[
        int,
        Flag("Fit this many models, and map their mean and spread.", "N", minimum=1, panel=MODEL),
    ] = 1
    folds: Annotated[
        int | None, Flag("Cross-validation folds (10; by pixel, 5).", "N", minimum=2, panel=MODEL)
    ] = None
    validation: Annotated[
        str | None,
        Flag(
            "spatial holds out clusters of labels, and is the default unless there is a --design.",
            "grouped|spatial",
            panel=MODEL,
        ),
    ] = None
    design: Annotated[
        str | None,
        Flag(
            "Declare a probability sample: random, systematic or stratified:COL.",
            "KIND",
            panel=TRUST,
        ),
    ] = None
    max_pixels: Annotated[
        int | None, Flag("The most pixels sampled from one label.", "N", minimum=1, panel=MODEL)
    ] = None
    seed: Seed = 0
    no_map: Annotated[bool, Flag("Write everything but the map.", panel=RUNNING)] = False
