"""The report's sections on a map of a quantity."""

import numpy as np

from standwise.errors import counted
from standwise.pipeline.targets import Quantity
from standwise.report import charts
from standwise.report.map_summary import get_reported_mean
from standwise.report.page import Part, Pictures, Section, Table
from standwise.report.photos import close_ups
from standwise.report.runs import Run, Training
from standwise.report.trust import interval_text
from standwise.report.wording import bias, figure, fold_text, heading, percent

CLOSE_UPS, MAX_TABLE_ROWS = 12, 1000


def key_figures(run: Run, target: Quantity) -> list[tuple[str, str]]:
    figures = [
        (f"{target.r2:z.2f}", f"R² on held-out {target.noun}s"),
        (figure(target.rmse, target.units), "typical error (RMSE)"),
        (f"{target.n:,}", f"{target.noun}s"),
    ]
    if run.mapped and (mean := get_reported_mean(target, run.mapped)) is not None:
        figures.append((figure(mean, target.units), "mean of the map"))
    return figures


def sections(run: Run, target: Quantity, training: Training | None) -> list[Section]:
    if training is None:
        return []
    return [
        _accuracy_section(target, training, by_pixel=run.model.cell_m is None),
        _plots_section(run, target, training),
    ]


def _unit(target: Quantity) -> str:
    return f"({target.units})" if target.units else target.name


def _accuracy_section(target: Quantity, training: Training, by_pixel: bool) -> Section:
    metrics, table = training.metrics, training.table
    observed, predicted = table["observed"].to_numpy(), table["predicted"].to_numpy()
    scored = {"Model": metrics, "Guessing the mean": metrics["mean_only"]}
    method = fold_text(target.noun, metrics)
    if "grouped" in metrics:
        scored["Model, grouped folds"] = metrics["grouped"]
    if by_pixel:
        scored["Model, pixel by pixel"] = metrics["per_sample"]
        method += f" A {target.noun}'s pixels stayed together, and its prediction is their mean."
    errors = (heading(name, target.units) for name in ("RMSE", "Bias"))
    header = ["", "n", "R²", *errors, "RMSE / mean", "RMSE / SD"]
    rows = [
        [
            name,
            f"{scores['n']:,}",
            f"{scores['r2']:z.2f}",
            figure(scores["rmse"]),
            bias(scores),
            percent(scores["rmse_over_mean"]),
            f"{scores['rmse_over_sd']:.2f}",
        ]
        for name, scores in scored.items()
    ]
    drawn = charts.agreement_and_residuals(observed, predicted, _unit(target))
    return Section(
        "How far to trust it",
        [method, Table(rows, header), *interval_text(target, metrics), Pictures(drawn)],
    )


def _plots_section(run: Run, target: Quantity, training: Training) -> Section:
    table, noun = training.table, target.noun
    assert training.shapes is not None
    order = np.argsort(table["observed"].to_numpy(), kind="stable")
    shown = order[np.unique(np.linspace(0, len(order) - 1, CLOSE_UPS).round().astype(int))]
    captions = [
        f"observed {figure(row.observed)}, predicted {figure(row.predicted)}"
        for row in table.iloc[shown].itertuples()
    ]
    parts: list[Part] = [
        f"{counted(len(shown), noun)}, from the lowest value to the highest. Check that the "
        f"outlines lie where the {noun}s were measured.",
        close_ups(run.scene, training.shapes[shown], list(table["id"].iloc[shown]), captions),
    ]
    if len(table) <= MAX_TABLE_ROWS:
        rows = [
            [row.id, str(row.fold), figure(row.observed), figure(row.predicted)]
            for row in table.itertuples()
        ]
        values = (heading(name, target.units) for name in ("Observed", "Predicted"))
        parts.append(Table(rows, [noun.capitalize(), "Fold", *values], f"Every {noun}"))
    return Section(f"The {noun}s", parts)
