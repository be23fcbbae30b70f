"""The commands that make maps with a model."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from standwise.commands.base import command
from standwise.commands.options import (
    Length,
    MappingOptions,
    OutputFolder,
    PredictionOptions,
    SegmentsOption,
    Source,
)
from standwise.commands.plots import StemOptions
from standwise.commands.request import IMAGERY, LABELS, MODEL, TREES, TRUST, Flag, Request
from standwise.inputs import FilePath, TableInput
from standwise.results import MappingResult, PredictionResult


@dataclass(frozen=True)
class DemoRequest(Request):
    """Simulate a forest, and map it end to end."""

    kind: Annotated[str, Flag("What to map: biomass, species or cover.")] = "biomass"
    _: KW_ONLY
    output: OutputFolder = "demo"
    seed: Annotated[int, Flag("Another seed grows another forest.", "N", minimum=0)] = 0


@dataclass(frozen=True)
class BiomassRequest(MappingOptions, StemOptions):
    """Map a quantity such as biomass from imagery and field plots.

    Writes map.tif, report.html, model.standwise, validation.csv and metrics.json. The scores come
    from plots that the model did not see. By default a map cell has the plots' area.
    """

    source: Source
    labels: Annotated[
        Any, Flag("The plots, as a vector file or a sheet with coordinates; or a reference raster.")
    ]
    _: KW_ONLY
    target: Annotated[str | None, Flag("The column to map.", "COL")] = None
    units: Annotated[str | None, Flag("The target's unit, such as Mg/ha.", "UNIT")] = None
    block: Annotated[
        Length,
        Flag(
            "The side of a reference raster's validation blocks, in metres.", "SIZE", panel=LABELS
        ),
    ] = None
    strata: Annotated[
        Any,
        Flag(
            "For a stratified --design, the strata as polygons (by default, --stands).",
            "PATH",
            panel=TRUST,
        ),
    ] = None
    stems: Annotated[
        TableInput | None,
        Flag("A tree list that gives the plots' biomass, by --equation.", "FILE", panel=TREES),
    ] = None


@dataclass(frozen=True)
class SpeciesRequest(MappingOptions, SegmentsOption):
    """Map tree species or land cover from labelled crowns, stems or polygons.

    Writes map.tif, report.html, model.standwise, validation.csv and metrics.json, and with
    segments, crowns.gpkg. The scores come from labels that the model did not see.
    """

    source: Source
    labels: Annotated[Any, Flag("A vector file, a sheet with coordinates, or a class raster.")]
    _: KW_ONLY
    target: Annotated[str | None, Flag("The column of classes.", "COL")] = None
    min_labels: Annotated[
        int, Flag("Leave out classes with fewer labels than this.", "N", minimum=1, panel=LABELS)
    ] = 2
    keep: Annotated[
        Sequence[str],
        Flag(
            'Use only pixels that meet a condition, such as "chm>2". Repeat for more.',
            "TEST",
            repeat=True,
            panel=IMAGERY,
        ),
    ] = ()
    background: Annotated[
        str | None,
        Flag(
            "A class to learn but not score; 'auto' samples it from what --keep leaves out.",
            "CLASS",
            panel=LABELS,
        ),
    ] = None
    by: Annotated[
        str | None,
        Flag(
            "Classify each pixel, or segments by vote or by their means.",
            "pixel|vote|object",
            panel=MODEL,
        ),
    ] = None
    select: Annotated[
        str | None, Flag("Choose features inside each fold: sffs.", "SPEC", panel=MODEL)
    ] = None


@dataclass(frozen=True)
class PredictRequest(PredictionOptions, SegmentsOption):
    """Apply a saved model to other imagery.

    Writes map.tif and report.html. Bands are matched by role or wavelength, and the imagery is
    resampled to the resolution that the model learned from. Its light is compared with that of the
    training imagery, and corrected where the two have enough land in common.
    """

    model: Annotated[FilePath, Flag("A model.standwise file.")]
    source: Source
    _: KW_ONLY
    scale: Annotated[
        float | None,
        Flag(
            "Multiply the source's values to match the model's imagery. 1 uses them as they are, "
            "with no comparison of scale or light.",
            "FACTOR",
            panel=IMAGERY,
        ),
    ] = None


demo = command(DemoRequest, MappingResult, "demo")
biomass = command(BiomassRequest, MappingResult, "biomass")
species = command(SpeciesRequest, MappingResult, "species")
predict = command(PredictRequest, PredictionResult, "predict")
