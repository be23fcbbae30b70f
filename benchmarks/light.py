"""Totals from `predict` under other light, against the simulated truth.

Run as `python -m benchmarks.light`. It prints the table of docs/predict.md.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import standwise
from standwise import simulation
from standwise.io.writing import simulated
from standwise.simulation import change_light

SIZE_M, PLOT_COUNT, SEEDS = 500, 60, (40, 41)
LIGHTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Unchanged": lambda image: image,
    "Gain 0.95": partial(change_light, gain=0.95),
    "Gain 0.9": partial(change_light, gain=0.9),
    "Gain 0.8": partial(change_light, gain=0.8),
    "Gain 1.25": partial(change_light, gain=1.25),
    "Gains 0.8, 0.85, 0.88, 1": partial(change_light, gain=(0.8, 0.85, 0.88, 1)),
    "Haze of 0.3% reflectance": partial(change_light, haze=30),
    "Haze of 3% in blue to 1% in infrared, gain 0.85": partial(
        change_light, gain=0.85, haze=(300, 220, 160, 100)
    ),
    "Gamma 0.8": partial(change_light, gamma=0.8),
    "Gamma 1.25": partial(change_light, gamma=1.25),
    "Red and blue swapped": lambda image: image[[2, 1, 0, 3]],
}


def score_total(model: Path, image: Path, true_total: float) -> tuple[list[str], float]:
    """Return the run's outcomes, and its total's relative error or NaN."""
    try:
        with patch("standwise.jobs.predict.write_report"):
            result = standwise.predict(
                model, image, output=image.parent / "map", overwrite=True, workers=1
            )
    except standwise.StandwiseError:
        return ["no total"], np.nan
    row = result.totals.iloc[0]
    outcomes = ["corrected"] * result.summary[0].startswith("Corrected")
    if np.isnan(row.get("total_lower", np.nan)):
        return [*outcomes, "no total"], np.nan
    is_covered = row["total_lower"] <= true_total <= row["total_upper"]
    return [*outcomes, "holds" if is_covered else "misses"], row["total"] / true_total - 1


def score_lights(directory: Path) -> None:
    counts = {name: Counter() for name in LIGHTS}
    errors = {name: [] for name in LIGHTS}
    image, plots = directory / "image.tif", directory / "plots.csv"
    for seed in SEEDS:
        forest, other = (simulation.grow_forest(SIZE_M, seed=each) for each in (seed, seed + 10))
        simulated.write_image(image, simulation.render(forest), forest)
        simulated.write_plots(plots, simulation.survey(forest, PLOT_COUNT, seed=seed))
        model = standwise.biomass(
            image, plots, target="agb_mg_ha", plot_radius=11.28, units="Mg/ha", no_map=True,
            output=directory / str(seed), workers=1,
        ).model  # fmt: skip
        felled = simulation.add_clear_cut(forest, 0.5), simulation.add_clear_cut(other, 0.2)
        for land in (forest, other, *felled):
            view = simulation.render(land)
            for name, apply_light in LIGHTS.items():
                values = apply_light(view.image)
                simulated.write_raster(image, values, view.pixel_m, land, simulation.BAND_NAMES)
                outcomes, error = score_total(model, image, land.biomass_kg.sum() / 1000)
                counts[name].update(outcomes)
                errors[name].append(error)

    columns = "corrected", "holds", "misses", "no total"
    print("| Light | Corrected | Interval holds | Misses | No total | Largest error |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in LIGHTS:
        largest = max(filter(np.isfinite, errors[name]), key=abs, default=None)
        cells = [str(counts[name][column]) for column in columns]
        print(f"| {name} | {' | '.join(cells)} | {'' if largest is None else f'{largest:+.0%}'} |")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        score_lights(Path(temporary_directory))
