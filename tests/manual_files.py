"""The files that the manual's examples name, from one small simulated forest."""

import numpy as np
import pandas as pd
import shapely
from making import write_shapes

import standwise
from standwise import simulation
from standwise.io.writing import simulated
from standwise.simulation import labelling

SIDE_M, PLOTS, CRS = 180, 16, f"EPSG:{simulated.EPSG}"
TREES = np.array(["spruce", "pine", "birch", "aspen", "oak"])  # as the simulator orders them


def write_manual_files(folder):
    forest = simulation.grow_forest(SIDE_M, seed=1)
    view = simulation.render(forest, 1.0)
    for name in ("mosaic.tif", "next_year.tif"):
        simulated.write_image(folder / name, view, forest)
    simulated.write_raster(folder / "chm.tif", view.canopy_height[None], 1.0, forest, ("chm",))
    simulated.write_cloud(folder / "lidar.laz", simulation.scan(forest, 1))
    _write_biomass(folder, forest)
    _write_species(folder, forest, view)
    _write_cover(folder)


def _circles(x, y, radius):
    return shapely.buffer(shapely.points(x + simulated.WEST, y + simulated.SOUTH), radius)


def _write_biomass(folder, forest):
    plots = simulation.survey(forest, PLOTS, seed=1)
    simulated.write_plots(folder / "plots.csv", plots, agb=plots.biomass_mg_ha)
    simulated.write_stems(folder / "trees.csv", plots, forest)
    outlines = _circles(plots.x, plots.y, plots.radius_m)
    write_shapes(folder / "plots.gpkg", outlines, CRS, plot_id=plots.ids, agb=plots.biomass_mg_ha)
    for name, cell_m in (("biomass.tif", 20), ("lidar_biomass.tif", 10)):
        values = forest.biomass_map(cell_m).astype(np.float32)[None]
        simulated.write_raster(folder / name, values, cell_m, forest, ("agb",))


def _write_species(folder, forest, view):
    stems = labelling.clear_crowns(forest, view, 4)
    crowns = _circles(forest.x[stems], forest.y[stems], 0.6 * forest.crown_radius_m[stems])
    write_shapes(folder / "crowns.gpkg", crowns, CRS, species=TREES[forest.species_index[stems]])
    codes = (np.append(forest.species_index, -1)[view.top_tree] + 1).astype(np.uint8)
    for name, year in (("2020.tif", codes[::-1]), ("2025.tif", codes)):
        simulated.write_classes(folder / name, year, 1.0, forest, list(TREES))
    points = standwise.sample(folder / "2025.tif", output=folder / "drawn.gpkg", samples=50).points
    guesses = pd.Series(np.roll(points["stratum"], 1), points.index)
    points.assign(reference=guesses).to_file(folder / "labelled_sample.gpkg")


def _write_cover(folder):
    for seed, (site, photo) in enumerate(
        {"north": "photo.tif", "south": "other_photo.tif"}.items()
    ):
        forest = simulation.grow_forest(70, seed=seed)
        view = simulation.render(forest, 0.25)
        colours = simulated.photograph(view)
        simulated.write_raster(folder / photo, colours, 0.25, forest, ("red", "green", "blue"))
        simulated.write_examples(folder / "pictures" / site, forest, view, 42, 3, False)
