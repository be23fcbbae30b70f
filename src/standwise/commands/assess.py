"""The commands that work on finished maps: `assess`, `sample` and `change`."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from standwise.commands.base import command
from standwise.commands.options import (
    CrsOption,
    EncodingOption,
    LabelOptions,
    Length,
    OutputFolder,
    Seed,
    TileOption,
)
from standwise.commands.request import LABELS, Flag
from standwise.inputs import FilePath, SourceInput
from standwise.results import Result

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, kw_only=True)
class MapOptions(CrsOption, EncodingOption, TileOption):
    map_classes: Annotated[
        Any, Flag("Names or merges the classes of the maps, as in 1=oak,2=pine.", "LIST")
    ] = None
    zero: Annotated[
        str | None, Flag("What an unnamed 0 in a class raster means.", "nodata|class")
    ] = None


@dataclass(frozen=True)
class AssessRequest(MapOptions, LabelOptions):
    """Score any map against a raster, field plots, labelled places or a probability sample.

    Writes report.html, metrics.json and validation.csv, and for two rasters of a quantity,
    difference.tif. A labelled sample from `standwise sample` also gives each class's area,
    corrected for the map's errors.
    """

    map: Annotated[SourceInput, Flag("A raster of a quantity or of classes.")]
    reference: Annotated[Any, Flag("A raster, a vector file, or a sheet with coordinates.")]
    _: KW_ONLY
    output: OutputFolder
    target: Annotated[
        str | None, Flag("The reference's column, or its band.", "COL", panel=LABELS)
    ] = None
    band: Annotated[str | None, Flag("The map's band, by name or number (the first).", "NAME")] = (
        None
    )
    kind: Annotated[
        str | None, Flag("What the map holds, if that is not plain.", "classes|quantity")
    ] = None
    units: Annotated[str | None, Flag("A quantity's unit, such as Mg/ha.", "UNIT")] = None
    against: Annotated[
        Any, Flag("A second class map, to test whether the two differ in accuracy.", "OTHER_MAP")
    ] = None
    classes: Annotated[
        Any,
        Flag(
            "Names or merges the reference's classes, as in 1=water,2=forest.", "LIST", panel=LABELS
        ),
    ] = None
    ignore: Annotated[
        Any,
        Flag(
            "A class of the reference to leave out. Repeat for more.",
            "CLASS",
            repeat=True,
            panel=LABELS,
        ),
    ] = ()
    samples: Annotated[
        int | None,
        Flag(
            "Score this many random cells of a reference raster (all).",
            "N",
            minimum=2,
            panel=LABELS,
        ),
    ] = None
    block: Annotated[
        Length,
        Flag(
            "The side in metres of the blocks that a raster's intervals resample.",
            "SIZE",
            panel=LABELS,
        ),
    ] = None
    group: Annotated[
        str | None,
        Flag(
            "Labels that share a value in this column are resampled together.", "COL", panel=LABELS
        ),
    ] = None
    design: Annotated[
        str | None,
        Flag(
            "Declares the labels a probability sample of the map: random, systematic, or "
            "stratified by the map's classes.",
            "KIND",
            panel=LABELS,
        ),
    ] = None
    confidence: Annotated[
        float, Flag("The level of the intervals from a probability sample.", "SHARE", panel=LABELS)
    ] = 0.9
    seed: Seed = 0


@dataclass(frozen=True, kw_only=True)
class AssessResult(Result):
    report: Path
    metrics: dict[str, Any]  # as in metrics.json
    validation: DataFrame  # as in validation.csv


@dataclass(frozen=True)
class SampleRequest(MapOptions):
    """Draw random points from each class of a map, to label and then pass to `assess`.

    Writes a GeoPackage and a sheet of the same points. Fill in the column `reference` of either.
    """

    map: Annotated[SourceInput, Flag("A class map.")]
    _: KW_ONLY
    output: Annotated[
        FilePath,
        Flag("A .gpkg, .csv or .xlsx file. The other goes beside it.", "FILE", ("--output", "-o")),
    ]
    samples: Annotated[int, Flag("Points in all.", "N", minimum=2)] = 500
    min_per_class: Annotated[
        int, Flag("Points for even the rarest class, as far as they go round.", "N", minimum=2)
    ] = 50
    seed: Seed = 0


@dataclass(frozen=True, kw_only=True)
class SampleResult(Result):
    points: DataFrame  # a GeoDataFrame


@dataclass(frozen=True)
class ChangeRequest(MapOptions):
    """Map where two class maps differ: stable ground, gain and loss.

    Writes map.tif, change.csv and report.html. A difference of maps is not an estimate of change,
    since it holds the errors of both. For one, pass map.tif to `sample` and `assess`.
    """

    before: Annotated[SourceInput, Flag("The earlier class map.")]
    after: Annotated[SourceInput, Flag("The later class map.")]
    _: KW_ONLY
    output: OutputFolder
    target: Annotated[
        str | None,
        Flag(
            "The class to follow, or several as oak+pine. Without it, every change of class is "
            "mapped.",
            "CLASS",
            ("--target", "--class"),
        ),
    ] = None
    before_classes: Annotated[Any, Flag("As --map-classes, for the earlier map alone.", "LIST")] = (
        None
    )
    after_classes: Annotated[Any, Flag("As --map-classes, for the later map alone.", "LIST")] = None
    min_patch: Annotated[
        float,
        Flag("Patches of change under this many square metres count as stable.", "M2", minimum=0),
    ] = 0


@dataclass(frozen=True, kw_only=True)
class ChangeResult(Result):
    map: Path
    report: Path
    class_ha: dict[str, float]  # of each class of the map of change
    table: DataFrame  # as in change.csv


assess = command(AssessRequest, AssessResult, "assess")
sample = command(SampleRequest, SampleResult, "sample")
change = command(ChangeRequest, ChangeResult, "change")
