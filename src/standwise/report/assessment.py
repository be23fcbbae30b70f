"""The report of `assess` on a map of a quantity, and the parts that all its reports share."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from standwise.arrays import Floats
from standwise.errors import counted
from standwise.io.grid import Grid
from standwise.io.scenes.map_bands import MapBand
from standwise.report import charts, maps
from standwise.report.page import (
    Page,
    Part,
    Picture,
    Pictures,
    Section,
    Table,
    Verdict,
)
from standwise.report.wording import FAIR_R2, GOOD_R2, bias, figure, heading, percent

MAX_DOTS = 10_000
INDEPENDENCE = "The scores flatter the map if it was trained on this reference."


def tone(score: float, good: float, fair: float) -> Literal["good", "fair", "poor"]:
    return "good" if score >= good else "fair" if score >= fair else "poor"


def decimal(score: float) -> str:
    return f"{score:z.2f}" if math.isfinite(score) else "undefined"


def value_maps(bands: Sequence[MapBand], grid: Grid) -> list[Picture]:
    previews = ((band.name, band.preview(grid)) for band in bands)
    return [
        maps.value_map(values, grid, name, "") for name, values in previews if values is not None
    ]


def difference_map(values: Floats, grid: Grid, units: str | None) -> Picture:
    title = heading("Map minus reference", units)
    return maps.value_map(values, grid, title, "Orange is where the map is higher.", diverging=True)


def quantity_lines(noun: str, metrics: dict[str, Any]) -> list[str]:
    return [
        f"{counted(metrics['n'], noun)}: R² {decimal(metrics['r2'])}, RMSE "
        f"{figure(metrics['rmse'], metrics['units'])} "
        f"({percent(metrics['rmse_over_mean'])} of the reference's mean), bias {bias(metrics)}."
    ]


def quantity_page(
    mapped: str,
    reference: str,
    noun: str,
    method: str,
    metrics: dict[str, Any],
    table: pd.DataFrame,
    pictures: Sequence[Picture],
) -> Page:
    units, (low, high) = metrics["units"], metrics["r2_interval"]
    dots = table.sample(min(len(table), MAX_DOTS), random_state=0)
    observed, predicted = dots["observed"].to_numpy(), dots["predicted"].to_numpy()
    unit = f"({units})" if units else "value"
    drawn = charts.agreement_and_residuals(observed, predicted, unit)
    row = [
        f"{metrics['n']:,}",
        decimal(metrics["r2"]),
        figure(metrics["rmse"]),
        figure(metrics["mae"]),
        bias(metrics),
        percent(metrics["rmse_over_mean"]),
        decimal(metrics["rmse_over_sd"]),
    ]
    errors = (heading(name, units) for name in ("RMSE", "MAE", "Bias"))
    scores = Table([[f"By {noun}", *row]], ["", "n", "R²", *errors, "RMSE / mean", "RMSE / SD"])
    sections = [
        Section("Scores", [f"{method} {INDEPENDENCE}", scores, Pictures(drawn)]),
        _ranges(metrics, noun, len(table)),
    ]
    if pictures:
        scales = f"Values are in {units}. " * bool(units) + "Each map has its own scale of colours."
        sections.append(Section("Maps", [scales, Pictures(pictures)]))
    headline = "The map is no closer to the reference than the reference's own mean."
    if math.isnan(metrics["r2"]):
        headline = "The reference does not vary, so only the size of the errors can be judged."
    elif metrics["r2"] > 0:
        headline = f"The map explains {metrics['r2']:.0%} of the variation between {noun}s."
    detail = quantity_lines(noun, metrics)[0]
    if np.isfinite(low):
        detail += f" The 90% interval of R² is {low:z.2f} to {high:z.2f}."
    key_figures = [
        (decimal(metrics["r2"]), "R²"),
        (figure(metrics["rmse"], units), "typical error (RMSE)"),
        (bias(metrics), "bias: map minus reference"),
        (f"{metrics['n']:,}", f"{noun}s"),
    ]
    verdict = Verdict(tone(metrics["r2"], GOOD_R2, FAIR_R2), headline, detail)
    return Page(f"Assessment of {mapped}", f"Against {reference}", verdict, sections, key_figures)


def _ranges(metrics: dict[str, Any], noun: str, listed: int) -> Section:
    rows = [
        [
            f"{figure(each['low'])} to {figure(each['high'])}",
            f"{each['n']:,}",
            figure(each["observed"]),
            bias(each),
            figure(each["rmse"]),
        ]
        for each in metrics["bias_by_range"]
    ]
    parts: list[Part] = [
        "Any imperfect map is drawn towards the mean: too high where the reference is low, and too "
        "low where it is high. A bias that falls steeply in the top ranges shows saturation, where "
        "the imagery no longer tells more from less.",
        Table(rows, [heading("Reference value", metrics["units"]), "n", "Mean", "Bias", "RMSE"]),
    ]
    if listed < metrics["n"]:
        parts.append(f"From {counted(listed, noun)} drawn at random.")
    return Section("Bias by range", parts)
