"""Whole `biomass` runs with default options, against a simulated truth that covers the scene."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio

from benchmarks.measuring import Row, command
from standwise import simulation
from standwise.io.writing import simulated
from standwise.simulation.surfaces import Cover

# No constant of the land filter or the intervals was chosen on these seeds.
SEEDS, INTERVAL_SEED_OFFSET = range(100, 110), 10
SIZE_M, CELL_M, PIXEL_M, PLOT_COUNT = 800, 20, 0.5, 100


def map_forest(forest: simulation.Forest, directory: Path, is_photograph: bool) -> dict:
    """Run the command on plots in forest, and return the map's bands and its first total."""
    view = simulation.render(forest, PIXEL_M)
    plots = simulation.survey(forest, PLOT_COUNT, seed=forest.seed, forest_only=True)
    image, sheet, output = directory / "image.tif", directory / "plots.csv", directory / "output"
    if is_photograph:
        colours = simulated.photograph(view)
        simulated.write_raster(image, colours, PIXEL_M, forest, ("red", "green", "blue"))
    else:
        simulated.write_image(image, view, forest)
    simulated.write_plots(sheet, plots)
    options = "--target", "agb_mg_ha", "--units", "Mg/ha", "--plot-radius", plots.radius_m
    command("biomass", image, sheet, *options, "-o", output, "--overwrite")
    with rasterio.open(output / "map.tif") as dataset:
        bands = dict(zip(dataset.descriptions, dataset.read(), strict=True))
    return bands | {"totals": pd.read_csv(output / "totals.csv").iloc[0]}


def score_treeless_scene(seed: int, directory: Path, is_photograph: bool) -> dict[str, float]:
    forest = simulation.add_land_cover(simulation.grow_forest(SIZE_M, seed=seed))
    result = map_forest(forest, directory, is_photograph)
    cell_count, side = SIZE_M // CELL_M, round(CELL_M / PIXEL_M)
    is_forest = simulation.map_cover(forest, PIXEL_M) == Cover.FOREST
    forest_fraction = is_forest.reshape(cell_count, side, cell_count, side).mean(axis=(1, 3))
    estimates, ground = result["agb_mg_ha"], np.nan_to_num(result["ground"])
    totals, true_total = result["totals"], forest.biomass_kg.sum() / 1000
    return {
        "Cells over 90% treeless, Mg/ha": np.nan_to_num(estimates[forest_fraction < 0.1]).mean(),
        "Forest cells with no estimate, %": 100 * np.isnan(estimates[forest_fraction > 0.9]).mean(),
        "Forest area with no estimate, %": 100
        * np.maximum(forest_fraction - ground, 0).sum()
        / forest_fraction.sum(),
        "Error of the total, %": 100 * abs(totals["total"] / true_total - 1),
        "Interval misses the total, %": 100
        * (not totals["total_lower"] <= true_total <= totals["total_upper"]),
    }


def score_cell_intervals(seed: int, directory: Path) -> dict[str, float]:
    forest = simulation.grow_forest(SIZE_M, seed=seed)
    result, truth = map_forest(forest, directory, False), forest.biomass_map(CELL_M)
    has_estimate = np.isfinite(result["agb_mg_ha"])
    is_held = ((result["lower"] <= truth) & (truth <= result["upper"]))[has_estimate]
    estimates = result["agb_mg_ha"][has_estimate]
    thirds = np.digitize(estimates, np.quantile(estimates, [1 / 3, 2 / 3]))
    subsets = {f"{name} third": thirds == i for i, name in enumerate(("low", "middle", "high"))}
    subsets["outside applicability"] = result["inside"][has_estimate] == 0
    return {f"Coverage, {name}, %": 100 * is_held[mask].mean() for name, mask in subsets.items()}


def rows(directory: Path) -> Iterator[Row]:
    cases = {
        "Four bands": lambda seed: score_treeless_scene(seed, directory, False),
        "Photograph": lambda seed: score_treeless_scene(seed, directory, True),
        "All forest": lambda seed: score_cell_intervals(seed + INTERVAL_SEED_OFFSET, directory),
    }
    for title, score in cases.items():
        scores = defaultdict(list)
        for seed in SEEDS:
            for name, value in score(seed).items():
                scores[name].append(value)
        for name, values in scores.items():
            extremes = f"from {min(values):.3g} to {max(values):.3g}"
            yield Row(f"{title}: {name}", float(np.mean(values)), extremes, float("nan"))
