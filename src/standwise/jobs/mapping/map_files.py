"""Which rasters a model's map is written as, and what each holds."""

from pathlib import Path

import numpy as np

from standwise.arrays import Array, Floats
from standwise.commands.options import PredictionOptions
from standwise.io.writing.legends import DISTINCT_UNKNOWN, UNKNOWN, numbered
from standwise.pipeline.map_bands import MapBands
from standwise.pipeline.map_writing import Raster
from standwise.pipeline.quantity_bands import QuantityBands
from standwise.pipeline.targets import Classes, Quantity

TRUST = ("dissimilarity", "inside")


def create_quantity_raster(bands: QuantityBands, output_directory: Path) -> Raster:
    model = bands.outputs.model
    assert isinstance(model.target, Quantity)
    has_cells = model.cell_m is not None
    names = [*bands.names, *TRUST, *["ground"] * has_cells]
    path = output_directory / "map.tif"
    return Raster(path, names, units=model.target.units, shows_ground=has_cells, is_deflated=True)


def create_class_rasters(bands: MapBands, folder: Path, options: PredictionOptions) -> list[Raster]:
    model, target, names = bands.model, bands.model.target, bands.names
    assert isinstance(target, Classes)
    marks_unknown = not options.classify_all
    unknown_name = DISTINCT_UNKNOWN if UNKNOWN in target.names else UNKNOWN
    legend, codes = numbered([*target.names, *[unknown_name] * marks_unknown])

    def encode(values: Floats) -> Array:
        best = codes[values[: target.outputs].argmax(axis=0)]
        if marks_unknown:
            best[values[-1] == 0] = codes[-1]
        return np.where(np.isnan(values[0]), 0, best).astype(np.uint8)[None]

    rasters = [Raster(folder / "map.tif", [target.name], encode, classes=legend)]
    if options.probabilities or model.repeats > 1 or model.chips:
        rasters.append(
            Raster(
                folder / "probabilities.tif",
                names,
                lambda values: target.calibrate(values[: len(names)]),
            )
        )
    return [*rasters, Raster(folder / "applicability.tif", TRUST, lambda values: values[-2:])]
