"""Held-out scores of the default run on real forests, beside the best single recipe of the papers.

Each is a mean over seeds, with grouped folds. It needs the data sets in ../shared/data.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import standwise
from benchmarks.measuring import Row

DATA = Path(__file__).parents[2] / "shared" / "data"
SEEDS = 3
DONG = ["bands", "glcm:window=37"]
DONGS = {
    "Dong's RF": {"features": DONG, "model": "rf:trees=200"},
    "Dong's SVR": {"features": DONG, "model": "svm"},
}
MENGS = {"Meng's regression": {"features": ["points:metrics=meng"], "model": "linear"}}
WATANABES = {"Watanabe's SVM": {"model": "svm"}, "Watanabe's LeNet": {"model": "lenet"}}


def sothes(*more: str) -> dict[str, dict[str, Any]]:
    features = ["bands", "glcm:window=5", *more]
    models = {"SVM": "svm", "RF": "rf", "weighted SVM": "wsvm"}
    return {f"Sothe's {name}": {"features": features, "model": models[name]} for name in models}


def squared_errors(table: pd.DataFrame) -> pd.Series:
    return (table["predicted"] - table["observed"]) ** 2 / table["observed"].var(ddof=0)


def wrong_labels(table: pd.DataFrame) -> pd.Series:
    return table["predicted"] != table["observed"]


def wrong_chips(table: pd.DataFrame, site: str = "") -> pd.Series:
    table = table[table["site"] == site] if site else table
    return (table["chips"] - table["chips_right"]) / table["chips"].mean()


class Case(NamedTuple):
    name: str
    run: Callable[..., Any]
    recipes: dict[str, dict[str, Any]]
    # Each label's loss, from validation.csv, such that the score is 1 less their mean.
    loss: Callable[[pd.DataFrame], pd.Series] = squared_errors
    seeds: int = SEEDS


def quantity_cases(folder: Path) -> Iterator[Case]:
    biomass = partial(standwise.biomass, validation="grouped")
    plots = partial(biomass, target="agb_mg_ha")
    bartlett, neon, mlbs = (
        DATA / name
        for name in ("bartlett-landscape", "neon-biomass-plots", "mlbs-multispectral-plots")
    )
    run = partial(plots, bartlett / "chm_stands", bartlett / "plots.gpkg", group="stand")
    yield Case("Bartlett, canopy heights, R²", run, DONGS)
    run = partial(plots, neon / "TEAK/laz", neon / "TEAK/plots.gpkg")
    yield Case("Teakettle, lidar, R²", run, DONGS | MENGS)
    tahoe, kootenay = DATA / "tahoe-cir-lidar", DATA / "kootenay-drone"
    heights = standwise.features(
        tahoe / "tahoe_lidar_highesthit.tif",
        layers={"ground": tahoe / "tahoe_lidar_bareearth.tif"},
        features=["formula:height=b1-ground"],
        output=folder / "heights.tif",
    ).files[0]
    options = {"bands": "nir,red,green", "cell": "25px", "block": "100px"}
    run = partial(biomass, tahoe / "tahoe_highrez.tif", heights, **options)
    yield Case("Tahoe, height from colour infrared, R²", run, DONGS)
    rasters = kootenay / "kootenayOrtho.tif", kootenay / "kootenayCHM.tif"
    run = partial(biomass, *rasters, cell=10, block=30)
    yield Case("Kootenay, height from colour, R²", run, DONGS)
    options = {"group": "neon_plot", "layers": {"chm": mlbs / "chm"}}
    run = partial(plots, mlbs / "ms8", mlbs / "plots.gpkg", **options)
    yield Case("Mountain Lake, 8 bands and heights, R²", run, DONGS)
    for site in ("HARV", "OSBS", "TEAK"):
        run = partial(plots, neon / site / "rgb", neon / site / "plots.gpkg")
        yield Case(f"{site}, photographs, R²", run, DONGS)


def class_cases() -> Iterator[Case]:
    species = partial(standwise.species, validation="grouped")
    idtrees, rotterdam, baker, pines = (
        DATA / name
        for name in ("idtrees-mlbs", "worldview2-rotterdam", "baker-lake", "indian-pines")
    )
    case = partial(Case, loss=wrong_labels)
    run = partial(species, rotterdam / "ms*.tif", rotterdam / "training.gpkg", target="cover")
    yield case("Rotterdam, accuracy by rectangle", run, sothes())
    run = partial(species, baker, baker / "BakerLake_2017_clipped.gpkg", target="Niveau_3")
    yield case("Baker Lake, accuracy by polygon", run, sothes())
    options = {"target": "name", "min_labels": 3}
    run = partial(species, pines / "indian_pines.tif", pines / "fields.gpkg", **options)
    yield case("Indian Pines, accuracy by field", run, sothes("mnf:components=8"))
    options = {"target": "taxonID", "min_labels": 10}
    run = partial(species, idtrees / "HSI", idtrees / "crowns.gpkg", **options)
    yield case("IDTReeS, accuracy by crown", run, sothes("mnf:components=8"), seeds=1)


def cover_cases() -> Iterator[Case]:
    cover = partial(standwise.cover, group="site")
    trees, river = DATA / "neon-dead-trees", DATA / "ste-marguerite"
    run = partial(cover, trees / "to_map/SOAP_061.png", trees, chip=28)
    yield Case("Dead trees at a new site, by chip", run, WATANABES, wrong_chips)
    run = partial(cover, min((river / "to_map").glob("*.jpg")), river, max_chips=36)
    loss = partial(wrong_chips, site="flight_b")
    yield Case("Sainte-Marguerite, flight a to b, by chip", run, WATANABES, loss)


def losses(case: Case, folder: Path, **recipe: Any) -> np.ndarray:
    """Each label's loss, averaged over the seeds."""
    options = {"no_map": True, "output": folder / "run", "overwrite": True, **recipe}
    runs = (case.run(seed=seed, **options).validation for seed in range(case.seeds))
    return np.mean([case.loss(run) for run in runs], axis=0)


def rows(folder: Path) -> Iterator[Row]:
    if not DATA.is_dir():
        print(f"skipped: there is no {DATA}")
        return
    for case in (*quantity_cases(folder), *class_cases(), *cover_cases()):
        ours = losses(case, folder)
        theirs = {name: losses(case, folder, **recipe) for name, recipe in case.recipes.items()}
        best = min(theirs, key=lambda recipe: theirs[recipe].mean())
        error = (ours - theirs[best]).std(ddof=1) / np.sqrt(len(ours))
        yield Row(
            case.name,
            1 - ours.mean(),
            f"{best}: {1 - theirs[best].mean():.3f}, paired SE {error:.3f}",
            float("nan"),
        )
