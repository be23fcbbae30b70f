"""How often nominal 90% intervals hold the truth, over 200 surveys of simulated forests."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
from scipy.spatial import KDTree
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import standwise
from benchmarks.measuring import Row
from standwise import simulation
from standwise.assessment.areas import estimate_areas
from standwise.assessment.folds import grouped_folds
from standwise.assessment.sampling import allocate
from standwise.assessment.spatial_folds import spatial_folds
from standwise.assessment.totals import Residuals, sample_mean
from standwise.io.writing.simulated import write_image

FORESTS, SURVEYS, PLOTS, STANDS = 10, 20, 60, 25
SIZE_M, CELL_M, CONFIDENCE = 800, 20, 0.9
POINTS, FEWEST_POINTS = 300, 50
CLASSES = {"half": 0.5, "30%": 0.3, "15%": 0.15, "5%": 0.05}
PLACES = (np.indices((SIZE_M // CELL_M,) * 2).reshape(2, -1).T + 0.5) * CELL_M


def cells_of(seed: int, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Every cell's features and true biomass. A plot is a cell."""
    forest = simulation.grow_forest(SIZE_M, seed=100 + seed)
    write_image(folder / "image.tif", simulation.render(forest), forest)
    features = ["bands", "ndvi", "glcm:bands=red+nir", "spread:bands=red+nir"]
    standwise.features(
        folder / "image.tif",
        features=features,
        cell=CELL_M,
        output=folder / "f.tif",
        overwrite=True,
    )
    with rasterio.open(folder / "f.tif") as dataset:
        return dataset.read().reshape(dataset.count, -1).T, forest.biomass_map(CELL_M).ravel()


def held_out_errors(
    learner: object, table: np.ndarray, truth: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    return cross_val_predict(learner, table, truth, cv=PredefinedSplit(folds)) - truth


def random_survey(
    table: np.ndarray, truth: np.ndarray, learner: object, random: np.random.Generator
) -> dict[str, float]:
    plots, each = random.choice(len(truth), PLOTS, replace=False), np.arange(PLOTS)
    errors = held_out_errors(learner, table[plots], truth[plots], grouped_folds(each, 10, 0))
    missed = learner.fit(table[plots], truth[plots]).predict(table) - truth
    assisted, alone = (
        sample_mean(values, each, each * 0, np.ones(1), CONFIDENCE)
        for values in (errors, truth[plots])
    )
    residuals = Residuals.fit(errors, PLACES[plots], PLOTS, CELL_M**2 / 1e4)
    stands = KDTree(random.uniform(0, SIZE_M, (STANDS, 2))).query(PLACES)[1]

    def holds(cells: np.ndarray) -> bool:
        spread = PLACES[random.choice(cells, 200)] + random.uniform(-0.5, 0.5, (200, 2)) * CELL_M
        return abs(missed[cells].mean()) <= residuals.half_width(
            len(cells) * residuals.plot_ha, spread, PLACES[plots], CONFIDENCE
        )

    return {
        "Map total, model-assisted": abs(missed.mean() - assisted.mean) <= assisted.half_width,
        "Map total, model-based": holds(np.arange(len(truth))),
        "Stands of about 2.6 ha": np.mean(
            [holds(np.flatnonzero(stands == stand)) for stand in np.unique(stands)]
        ),
        "Model-assisted width over plots-only width": assisted.half_width / alone.half_width,
    }


def clustered_survey(
    table: np.ndarray, truth: np.ndarray, learner: object, random: np.random.Generator
) -> dict[str, float]:
    plots = np.unique(KDTree(PLACES).query(random.uniform(0, SIZE_M, (6, 2)), PLOTS // 6)[1])
    each = np.arange(len(plots))
    grouped = grouped_folds(each, 10, 0)
    spatial = spatial_folds(PLACES[plots], each, PLACES, 10)
    true_rmse = np.sqrt(
        np.mean((learner.fit(table[plots], truth[plots]).predict(table) - truth) ** 2)
    )
    found = {}
    for name, folds in (("grouped", grouped), ("spatial", grouped if spatial is None else spatial)):
        errors = held_out_errors(learner, table[plots], truth[plots], folds)
        ratio = np.sqrt(np.mean(errors**2)) / true_rmse
        found[f"Clustered plots, {name} RMSE over the true one: mean log"] = np.log(ratio)
        found[f"Clustered plots, {name}: mean size of that log"] = abs(np.log(ratio))
        found[f"Clustered plots, {name}: mean distance from 1"] = abs(ratio - 1)
    return found


def class_survey(
    table: np.ndarray, truth: np.ndarray, learner: object, random: np.random.Generator
) -> dict[str, float]:
    """Classes of biomass, mapped from plots, with areas from a sample stratified by the map."""
    plots = random.choice(len(truth), PLOTS, replace=False)
    limits = np.quantile(truth, np.cumsum(list(CLASSES.values()))[:-1])
    estimate = learner.fit(table[plots], truth[plots]).predict(table)
    observed, mapped = np.digitize([truth, estimate], limits)
    _, strata, sizes = np.unique(mapped, return_inverse=True, return_counts=True)
    # As if each cell were many pixels, so that even a rare class gets its points.
    counts = allocate(POINTS * sizes, POINTS, FEWEST_POINTS)
    points = np.concatenate(
        [random.choice(np.flatnonzero(strata == at), count) for at, count in enumerate(counts)]
    )
    found = estimate_areas(observed[points], mapped[points], strata[points], sizes, len(CLASSES))
    lower, upper = found.areas.interval(CONFIDENCE).T
    areas = np.bincount(observed)
    holds = (lower <= areas) & (areas <= upper)
    return {"Class areas": holds.mean()} | {
        f"Area of a class on {name} of the ground": each
        for name, each in zip(CLASSES, holds, strict=True)
    }


def rows(folder: Path) -> Iterator[Row]:
    random, found = np.random.default_rng(0), defaultdict(list)
    surveys = {
        random_survey: random,
        clustered_survey: random,
        class_survey: np.random.default_rng(1),
    }
    learners = standwise.ForestRegressor(trees=30), standwise.LinearRegressor()
    for seed in range(FORESTS):
        table, truth = cells_of(seed, folder)
        for number in range(SURVEYS):
            for survey, draws in surveys.items():
                for name, value in survey(table, truth, learners[number % 2], draws).items():
                    found[name].append(value)
    yield from (Row(name, float(np.mean(values))) for name, values in found.items())
