"""`demo`: a simulated forest, written as ordinary files and mapped by the ordinary command."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio

from standwise import simulation
from standwise.arrays import Array, Integers
from standwise.assessment.scores import score_quantity
from standwise.commands.cover import CoverRequest
from standwise.commands.mapping import BiomassRequest, DemoRequest, SpeciesRequest
from standwise.commands.options import MappingOptions
from standwise.io.writing import simulated
from standwise.io.writing.outputs import check_replaceable, staged
from standwise.io.writing.provenance import read_listing
from standwise.jobs.running import run_command
from standwise.jobs.training import road
from standwise.parallel import display
from standwise.results import MappingResult
from standwise.simulation import labelling
from standwise.specs import unknown

IMAGE, PICTURES = "simulated_forest.tif", "pictures"
INPUTS = (
    IMAGE, "plots.csv", "trees.csv", "lidar.laz", "true_biomass.tif",
    "chm.tif", "crowns.gpkg", "true_classes.tif",
)  # fmt: skip
SIZE_M, CELL_M, PLOTS = 800, 20, 100
CLASS_SIZE_M, CROWNS_A_SPECIES = 320, 30
SITES = ("north", "south")
PHOTO_PIXEL_M, PICTURE_SIDE, PICTURES_A_COVER, CHIP = 0.25, 56, 10, 28
log = logging.getLogger(__name__)


class _Demo(NamedTuple):
    request: MappingOptions
    check: Callable[[Array, MappingResult], str]  # the map's first band against the truth


def run(request: DemoRequest, resources: ExitStack) -> MappingResult:
    makers = {"biomass": _biomass, "species": _species, "cover": _cover}
    if request.kind not in makers:
        raise unknown("demo", request.kind, makers)
    folder = Path(request.output).expanduser()
    check_replaceable(folder, [*road.OUTPUTS, *read_listing(folder)], request.overwrite)
    inputs = folder / "inputs"
    options = {"output": folder, "overwrite": request.overwrite, "workers": request.workers}
    with (
        staged(inputs, INPUTS, request.overwrite) as scratch,
        display.get()("Growing a forest", None),
    ):
        demo = makers[request.kind](scratch, inputs, request.seed, options)

    log.info("This forest is simulated. Its image, labels and truth are in %s.", inputs)
    log.info("Running:\n\n  %s\n", demo.request.command_line(request.kind))
    result = run_command(request.kind, demo.request)
    assert isinstance(result, MappingResult)
    with rasterio.open(result.map) as dataset:
        return replace(result, summary=[*result.summary, demo.check(dataset.read(1), result)])


def _biomass(scratch: Path, inputs: Path, seed: int, options: dict[str, Any]) -> _Demo:
    forest = simulation.grow_forest(SIZE_M, seed=seed)
    plots = simulation.survey(forest, PLOTS, seed=seed)
    truth = forest.biomass_map(CELL_M).astype(np.float32)
    simulated.write_image(scratch / IMAGE, simulation.render(forest), forest)
    simulated.write_plots(scratch / "plots.csv", plots)
    simulated.write_stems(scratch / "trees.csv", plots, forest)
    simulated.write_cloud(scratch / "lidar.laz", simulation.scan(forest, 2, seed=seed))
    simulated.write_raster(
        scratch / "true_biomass.tif", truth[None], CELL_M, forest, ("agb_mg_ha",)
    )

    def check(mapped: Array, _: MappingResult) -> str:
        scores = score_quantity(truth.ravel(), np.nan_to_num(mapped).ravel())
        return (
            f"Against every cell's true biomass: R² {scores.r2:.2f}, RMSE {scores.rmse:.1f} Mg/ha."
        )

    options = {"target": "agb_mg_ha", "units": "Mg/ha", "plot_radius": plots.radius_m, **options}
    return _Demo(
        BiomassRequest(inputs / IMAGE, inputs / "plots.csv", design="random", **options), check
    )


def _species(scratch: Path, inputs: Path, seed: int, options: dict[str, Any]) -> _Demo:
    forest = simulation.grow_forest(CLASS_SIZE_M, seed=seed)
    view = simulation.render(forest)
    simulated.write_image(scratch / IMAGE, view, forest)
    simulated.write_raster(
        scratch / "chm.tif", view.canopy_height[None], view.pixel_m, forest, ("chm",)
    )
    simulated.write_crowns(
        scratch / "crowns.gpkg", labelling.clear_crowns(forest, view, CROWNS_A_SPECIES), forest
    )
    # The extra entry is the one that ground pixels, numbered -1, pick up.
    truth = np.append(forest.species_index, -1)[view.top_tree]
    names = [species.name for species in forest.species]
    check = _write_truth(scratch, truth, names, view.pixel_m, forest, "canopy pixel's true species")
    layers = [f"chm={inputs / 'chm.tif'}"]
    options = {"target": "species", "layers": layers, "keep": ["chm>2"], **options}
    return _Demo(SpeciesRequest(inputs / IMAGE, inputs / "crowns.gpkg", **options), check)


def _cover(scratch: Path, inputs: Path, seed: int, options: dict[str, Any]) -> _Demo:
    """The pictures come from two other forests, so the map is of a site that was never seen."""
    for number, site in enumerate(SITES, 1):
        forest = simulation.grow_forest(CLASS_SIZE_M, seed=seed + number)
        view, folder = simulation.render(forest, PHOTO_PIXEL_M), inputs / PICTURES / site
        simulated.write_examples(
            folder, forest, view, PICTURE_SIDE, PICTURES_A_COVER, options["overwrite"]
        )
    forest = simulation.grow_forest(CLASS_SIZE_M, seed=seed)
    view = simulation.render(forest, PHOTO_PIXEL_M)
    colours, shares = simulated.photograph(view), labelling.cover_planes(forest, view)
    simulated.write_raster(
        scratch / IMAGE, colours, PHOTO_PIXEL_M, forest, ("red", "green", "blue")
    )
    starts = np.arange(0, shares.shape[1], CHIP)
    truth = np.add.reduceat(np.add.reduceat(shares, starts, 1), starts, 2).argmax(axis=0)
    check = _write_truth(
        scratch, truth, labelling.COVERS, CHIP * PHOTO_PIXEL_M, forest, "cell's main cover"
    )
    # The support vector machine needs no download.
    options = {
        "chip": CHIP,
        "picture_resolution": PHOTO_PIXEL_M,
        "group": "site",
        "model": "svm",
        **options,
    }
    return _Demo(CoverRequest(inputs / IMAGE, inputs / PICTURES, **options), check)


def _write_truth(
    folder: Path,
    truth: Integers,
    names: Sequence[str],
    pixel_m: float,
    forest: simulation.Forest,
    noun: str,
) -> Callable[[Array, MappingResult], str]:
    """`truth` indexes the names, with -1 for none. Returns the check of a map against it."""
    codes = (truth + 1).astype(np.uint8)
    simulated.write_classes(folder / "true_classes.tif", codes, pixel_m, forest, names)

    def check(mapped: Array, result: MappingResult) -> str:
        assert result.mapped
        called, true = np.array(["", *result.mapped.class_ha]), np.array(["", *names])
        both = (mapped > 0) & (codes > 0)
        accuracy = np.mean(called[mapped[both]] == true[codes[both]])
        return f"Against every {noun}: accuracy {accuracy:.2f}."

    return check
