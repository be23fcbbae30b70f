"""The report's sections on intervals, applicability and totals."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from standwise.errors import listed
from standwise.pipeline.targets import Quantity
from standwise.report.page import Part, Section, Table
from standwise.report.runs import Run
from standwise.report.wording import figure, heading, percent

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_ROWS = 200
METHODS = {
    "model-assisted": (
        "The model-assisted estimate corrects the map by the plots' errors, and rests on their "
        "being the probability sample that you declared."
    ),
    "model-based": (
        "Model-based intervals carry the model's error and errors that are correlated in space, "
        "and assume that the plots are typical of the ground."
    ),
}
LEFT_OUT = (
    "The intervals leave out errors in tree measurements or a reference map, allometric "
    "equations, the carbon fraction and boundaries, and any growth between survey and flight. They "
    "are not made to meet any carbon standard."
)


def interval_text(target: Quantity, metrics: dict[str, Any]) -> list[str]:
    if not (found := metrics.get("intervals")):
        return []
    coverage = (
        ""
        if found["coverage"] is None
        else f" They held {found['coverage']:.0%} of the held-out {target.noun}s."
    )
    return [
        f"The map's lower and upper bands are {found['confidence']:.0%} intervals for one cell: ± "
        f"{figure(found['half_width'], target.units)} for a typical one, and wider where the "
        f"estimate is higher or the land is less like the {target.noun}s.{coverage}"
    ]


def _span(row: dict[str, Any], name: str) -> str:
    if np.isnan(row[name]):
        return "none"
    if np.isnan(row[f"{name}_upper"]):
        return f"{figure(row[name])} (no interval)"
    return f"{figure(row[name])} ({figure(row[f'{name}_lower'])} to {figure(row[f'{name}_upper'])})"


def _unbroken(text: str) -> str:
    """A narrow column may break a line before a bracket, but not inside one."""
    value, bracket, interval = text.partition("(")
    return value + bracket + interval.replace(" ", "\N{NO-BREAK SPACE}")


def total_line(totals: DataFrame | None) -> list[str]:
    if totals is None or "total" not in totals:
        return []
    has_stands = totals["stand"].iloc[-1] != totals["stand"].iloc[0]
    whole = _format_total(
        totals.iloc[0].to_dict(), "Total of the whole map" if has_stands else "Total"
    )
    if not has_stands:
        return [whole]
    return [_format_total(totals.iloc[-1].to_dict(), "Total of all stands"), whole]


def _format_total(row: dict[str, Any], title: str) -> str:
    if np.isnan(row["total"]):
        return f"{title}: none ({row['remark'].rstrip('.')})."
    area = ""
    if row["share_unmapped"] > 0.005:
        area = f" on {figure(row['mapped_ha'])} of {figure(row['area_ha'])} ha"
    if np.isnan(row["total_upper"]):
        total = figure(row["total"], row["total_units"])
        return f"{title}: {total}{area}, with too few plots for an interval."
    return (
        f"{title}: {_span(row, 'total')} {row['total_units']}{area}; "
        f"{row['confidence']:.0%} interval, {row['method']}."
    )


def totals_section(run: Run) -> list[Section]:
    totals, target = run.totals, run.model.target
    if totals is None or not isinstance(target, Quantity):
        return []
    rows = totals.iloc[np.r_[: min(len(totals), MAX_ROWS) - 1, -1]].to_dict("records")
    unit, area = rows[0].get("total_units"), run.scene.grid.area_unit
    titles = {
        "mean": heading("Mean", target.units),
        "total": f"Total, {unit}",
        "carbon": "Carbon, Mg",
    }
    shown = {name: title for name, title in titles.items() if name in totals}
    cells = [
        [
            row["stand"] + ("" if row["method"] == "model-based" else f", {row['method']}"),
            figure(row[f"mapped_{area}"]),
            figure(row[f"no_estimate_{area}"]),
            percent(row["share_unmapped"]),
            percent(row["share_outside_applicability"]) if row[f"mapped_{area}"] else "",
            *(_unbroken(_span(row, name)) for name in shown),
        ]
        for row in rows
    ]
    methods = [text for method, text in METHODS.items() if method in set(totals["method"])]
    parts: list[Part] = [
        f"Over the mapped ground, with {rows[0]['confidence']:.0%} intervals. totals.xlsx has "
        "every row and column.",
        Table(
            cells,
            [
                "",
                f"Mapped, {area}",
                f"No estimate, {area}",
                "Unmapped",
                "Outside applicability",
                *shown.values(),
            ],
        ),
        *_explain_remarks(rows),
        " ".join([*methods, LEFT_OUT]),
    ]
    if not target.units:
        parts.append("The target's unit was not given (--units), so there is a mean but no total.")
    return [Section("Totals", parts)]


def _explain_remarks(rows: list[dict[str, Any]]) -> list[str]:
    stands_by_remark = defaultdict(list)
    for row in rows:
        if row["remark"]:
            stands_by_remark[row["remark"].rstrip(".")].append(row["stand"])
    return [f"For {listed(stands)}: {remark}." for remark, stands in stands_by_remark.items()]
