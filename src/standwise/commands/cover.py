"""The command that learns from folders of example pictures."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

from standwise.commands.base import command
from standwise.commands.options import Length, MappingOptions
from standwise.commands.request import IMAGERY, LABELS, MODEL, Flag
from standwise.inputs import FilePath, SourceInput
from standwise.results import MappingResult


@dataclass(frozen=True, kw_only=True)
class _PlacelessOptions(MappingOptions):
    """These mean nothing for pictures, so they are fixed: a class variable is not an option."""

    carbon_fraction: ClassVar[Any] = 1  # type: ignore[misc]
    cell: ClassVar[Any] = None  # type: ignore[misc]
    design: ClassVar[Any] = None  # type: ignore[misc]
    dtm: ClassVar[Any] = None  # type: ignore[misc]
    id: ClassVar[Any] = None  # type: ignore[misc]
    label_filter: ClassVar[Any] = ()  # type: ignore[misc]
    layers: ClassVar[Any] = ()  # type: ignore[misc]
    max_pixels: ClassVar[Any] = None  # type: ignore[misc]
    plot_radius: ClassVar[Any] = None  # type: ignore[misc]
    plot_side: ClassVar[Any] = None  # type: ignore[misc]
    samples: ClassVar[Any] = None  # type: ignore[misc]
    sheet: ClassVar[Any] = None  # type: ignore[misc]
    validation: ClassVar[Any] = "grouped"  # type: ignore[misc]
    xy: ClassVar[Any] = None  # type: ignore[misc]


@dataclass(frozen=True)
class CoverRequest(_PlacelessOptions):
    """Map vegetation cover from folders of example pictures, which are chopped into chips.

    Writes map.tif, probabilities.tif, report.html, model.standwise, validation.csv and
    metrics.json, and for a source with no georeference, overlay.png. The scores come from pictures
    that the model did not see.
    """

    source: Annotated[
        SourceInput, Flag("A raster or picture, or a folder or quoted glob of tiles.")
    ]
    pictures: Annotated[FilePath, Flag("A folder that holds CLASS/ or SITE/CLASS/ folders.")]
    _: KW_ONLY
    chip: Annotated[
        Length,
        Flag("A chip's side, as 56 (pixels) or 7m. By default it fits the pictures.", "SIZE"),
    ] = None
    stride: Annotated[
        Length, Flag("The side of a map cell, as 14 (pixels) or 2m; by default a chip's.", "SIZE")
    ] = None
    picture_resolution: Annotated[
        Length,
        Flag("The pictures' pixel size in metres; by default the source's.", "SIZE", panel=IMAGERY),
    ] = None
    overlap: Annotated[
        float, Flag("How much neighbouring training chips share.", "SHARE", panel=LABELS)
    ] = 0.5
    max_chips: Annotated[
        int | None, Flag("The most chips taken from one picture.", "N", minimum=1, panel=LABELS)
    ] = None
    group: Annotated[
        str | None,
        Flag(
            "Pictures share a fold if they share a site, or a value in this column of --table.",
            "site|COL",
            panel=LABELS,
        ),
    ] = None
    table: Annotated[
        FilePath | None,
        Flag(
            "A sheet with a 'file' column; by default PICTURES/pictures.csv.", "FILE", panel=LABELS
        ),
    ] = None
    name_pattern: Annotated[
        str | None,
        Flag(
            "Pictures share a fold if this regular expression finds the same text in their names.",
            "REGEX",
            panel=LABELS,
        ),
    ] = None
    model: Annotated[
        str | None,
        Flag(
            "The learner: auto (the default), lenet, svm, logistic, rf or another, with any "
            "options, as in lenet:epochs=10.",
            "SPEC",
            panel=MODEL,
        ),
    ] = None
    folds: Annotated[
        int | None,
        Flag("Cross-validation folds (5; by site, up to 10).", "N", minimum=2, panel=MODEL),
    ] = None


cover = command(CoverRequest, MappingResult, "cover")
