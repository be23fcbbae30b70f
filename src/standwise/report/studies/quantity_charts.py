"""Charts of a study of a quantity: predictions against observations, and the field data."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from standwise.arrays import Floats
from standwise.assessment.held_out import HeldOut
from standwise.report.charts import draw_agreement
from standwise.report.drawing import ACCENT, WIDTH, canvas, picture
from standwise.report.page import Picture
from standwise.report.studies.findings import Labels, Map, Outcome, shortened, wrapped

if TYPE_CHECKING:
    from pandas import DataFrame


def by_label(outcome: Outcome) -> tuple[Floats, Floats, Floats]:
    """Over the repeats: what was observed, the mean prediction, and the SD among its pixels."""
    whole = HeldOut.joined(outcome.honest)
    places = np.unique(whole.labels, return_inverse=True)[1]
    observed, predicted, variances = (
        np.bincount(places, values) / np.bincount(places)
        for values in (whole.observed, whole.predicted, whole.samples[:, 1])
    )
    return observed, predicted, np.sqrt(variances)


def agreement(labels: Labels, outcomes: Sequence[Outcome]) -> Picture:
    columns = min(len(outcomes), 3)
    rows, has_spread = math.ceil(len(outcomes) / columns), False
    with canvas(max(4.6, 3 * columns), rows * (3.1 if columns > 1 else 4.2)) as figure:
        for number, outcome in enumerate(outcomes, 1):
            axes = figure.add_subplot(rows, columns, number)
            observed, predicted, spread = by_label(outcome)
            if has_bars := bool(spread.any()) and len(observed) <= 1000:
                axes.hlines(
                    observed, predicted - spread, predicted + spread, ACCENT, lw=0.7, alpha=0.5
                )
            has_spread |= has_bars
            draw_agreement(axes, observed, predicted, labels.units or "")
            axes.set_title(wrapped(outcome.name, 26 if columns > 1 else 44), size=10, loc="left")
        caption = f"Each {labels.noun}'s mean prediction over the repeats in which it was held out."
        caption += " Bars reach one standard deviation of its pixels' predictions." * has_spread
        return picture(figure, "Observed against predicted", caption)


def by_epoch(labels: Labels, outcomes: Sequence[Outcome]) -> Picture:
    columns = max(len(each.snapshots) for each in outcomes) - 1
    with canvas(9, 2.4 * len(outcomes)) as figure:
        for row, outcome in enumerate(outcomes):
            observed, *epochs = outcome.snapshots
            for column, predicted in enumerate(epochs, 1):
                axes = figure.add_subplot(len(outcomes), columns, row * columns + column)
                draw_agreement(axes, observed[1:], predicted[1:], "")
                axes.set_title(
                    f"{wrapped(outcome.name, 20)}\nepoch {predicted[0]:.0f}", size=9, loc="left"
                )
        caption = f"Held-out {labels.sample_noun}s of the first split, as the network learns."
        return picture(figure, "Predictions by epoch", caption)


def histograms(columns: DataFrame) -> Picture:
    across = min(columns.shape[1], 3)
    rows = math.ceil(columns.shape[1] / across)
    with canvas(max(WIDTH, 3 * across), 2.4 * rows) as figure:
        for number, (name, values) in enumerate(columns.items(), 1):
            axes = figure.add_subplot(rows, across, number)
            axes.hist(
                values.dropna(),
                bins="doane" if values.count() > 2 else 1,
                color=ACCENT,
                rwidth=0.92,
            )
            axes.set(xlabel=str(name)[:40], ylabel="Count")
        return picture(figure, "Distributions", "")


def between_maps(other: Floats, own: Floats, made: Map) -> Picture:
    with canvas(4.6, 4.2) as figure:
        axes = figure.add_subplot()
        draw_agreement(axes, other, own, "")
        axes.set(xlabel=shortened(made.scenario, 48), ylabel=shortened(made.compared_with, 48))
        return picture(figure, "One map against the other", "")
