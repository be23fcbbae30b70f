"""`study --simulate`: a simulated forest, as the files that each paper's study names."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from standwise import simulation
from standwise.errors import StandwiseError
from standwise.io.writing import simulated
from standwise.io.writing.outputs import staged
from standwise.parallel import display
from standwise.simulation import labelling
from standwise.simulation.imagery import hyperspectral

RGB, SITES = ("red", "green", "blue"), ("north", "south", "west")
WAVELENGTHS_NM = np.arange(500.0, 825, 8)


def simulate_inputs(paper: str, folder: Path, overwrite: bool, scale: float = 1) -> None:
    """`scale` shrinks the forest's side."""
    if folder.exists() and not overwrite:
        raise StandwiseError(f"{folder} already exists. Add --overwrite, or choose another -o.")
    with (
        staged(folder, ["image.tif", "plots.csv"], overwrite) as scratch,
        display.get()("Growing a forest", None),
    ):
        MAKERS[paper](scratch, folder, scale)


def _write_plots(scratch: Path, forest: simulation.Forest, count: int, radius_m: float) -> None:
    plots = simulation.survey(forest, count, radius_m=radius_m)
    stems = np.array([len(each) for each in plots.stems])
    diameters = np.array([forest.dbh_cm[each].sum() for each in plots.stems]) / np.maximum(stems, 1)
    simulated.write_plots(
        scratch / "plots.csv",
        plots,
        stems_ha=(stems * 1e4 / (math.pi * radius_m**2)).round(),
        mean_dbh_cm=diameters.round(1),
    )
    simulated.write_stems(scratch / "trees.csv", plots, forest)


def _dong(scratch: Path, folder: Path, scale: float) -> None:
    forest = simulation.grow_forest(600 * scale)
    view = simulation.render(forest, 1.2)
    simulated.write_image(scratch / "image.tif", view, forest)
    simulated.write_land_cover(scratch / "land_cover.gpkg", forest, view, 10, round(14 * scale))
    _write_plots(scratch, forest, round(45 * scale), 11.28)


def _meng(scratch: Path, folder: Path, scale: float) -> None:
    forest = simulation.grow_forest(1000 * scale)
    colours = simulated.photograph(simulation.render(forest, 1))
    simulated.write_raster(scratch / "photograph.tif", colours, 1, forest, RGB)
    simulated.write_cloud(scratch / "lidar.laz", simulation.scan(forest, 2 * scale))
    _write_plots(scratch, forest, round(74 * scale), 13.8)


def _sothe(scratch: Path, folder: Path, scale: float) -> None:
    forest = simulation.grow_forest(200 * scale)
    view, names = simulation.render(forest), tuple(f"{nm:g} nm" for nm in WAVELENGTHS_NM)
    cube = hyperspectral(view, WAVELENGTHS_NM)
    simulated.write_raster(scratch / "hyperspectral.tif", cube, view.pixel_m, forest, names)
    simulated.write_raster(
        scratch / "chm.tif", view.canopy_height[None], view.pixel_m, forest, ("chm",)
    )
    simulated.write_cloud(scratch / "lidar.laz", simulation.scan(forest, 25))
    crowns = labelling.clear_crowns(forest, view, round(16 * scale))
    simulated.write_crowns(scratch / "crowns.gpkg", crowns, forest)


def _watanabe(scratch: Path, folder: Path, scale: float) -> None:
    for seed, site in enumerate((*SITES, None)):
        forest = simulation.grow_forest(200 * scale, seed=seed)
        view = simulation.render(forest, 0.13)
        if site:
            simulated.write_examples(
                folder / "pictures" / site, forest, view, 112, round(8 * scale), True
            )
    simulated.write_raster(scratch / "wide_area.tif", simulated.photograph(view), 0.13, forest, RGB)


MAKERS: dict[str, Callable[[Path, Path, float], None]] = {
    "dong2020": _dong,
    "meng2016": _meng,
    "sothe2020": _sothe,
    "watanabe2020": _watanabe,
}
