"""The report on the difference between two class maps."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from standwise.arrays import Array
from standwise.io.grid import Grid
from standwise.report.maps import class_map
from standwise.report.page import Code, Page, Pictures, Section, Table, Verdict, closing_sections
from standwise.report.wording import figure

HEADLINE = "A difference of maps is not an estimate of change."
REASON = (
    "Two maps that are each 95% right can disagree on nearly 10% of ground that never changed. "
    "For an estimate, draw a sample from map.tif with `standwise sample`, label it, and pass it to "
    "`standwise assess`."
)
CAUTION = f"{HEADLINE} {REASON}"
NEXT_STEPS = (
    "standwise sample map.tif -o sample.gpkg\nstandwise assess map.tif sample.gpkg -o estimate"
)


@dataclass(frozen=True)
class Changes:
    before: str
    after: str
    grid: Grid
    by_transition: dict[str, float]  # areas are in the grid's unit
    changed: float
    table: pd.DataFrame

    @property
    def total(self) -> float:
        return sum(self.by_transition.values())


def lines(changes: Changes) -> list[str]:
    grid, unit = changes.grid, changes.grid.area_unit
    support = f"{grid.pixel_m:.4g}{' m pixels' if grid.has_scale else '-pixel cells'}"
    return [
        f"The maps differ on {figure(changes.changed)} of {figure(changes.total, unit)} "
        f"({changes.changed / changes.total:.1%}), in {support}.",
        *(
            f"{name}: stable {figure(stable, unit)}, gain {figure(gain, unit)}, loss "
            f"{figure(loss, unit)}."
            for name, _, _, stable, gain, loss in changes.table.itertuples(index=False)
        ),
    ]


def page(changes: Changes, codes: Array, notes: Sequence[str], command: str) -> Page:
    unit = changes.grid.area_unit
    by_class = [
        [name, *map(figure, areas)] for name, *areas in changes.table.itertuples(index=False)
    ]
    mapped = [
        [name, figure(area), f"{area / changes.total:.1%}"]
        for name, area in changes.by_transition.items()
        if area
    ]
    advice = "Label each point with a class of this map, judging from imagery of both dates."
    sections = [
        Section(
            "Map",
            [Pictures([class_map(codes, changes.grid, list(changes.by_transition), "Change")])],
        ),
        Section(
            f"Areas as mapped, {unit}",
            [
                Table(by_class, ["Class", "Before", "After", "Stable", "Gain", "Loss"]),
                Table(mapped, ["On the map", "Area", "Share"]),
            ],
        ),
        Section("From here to an estimate", [Code(NEXT_STEPS), advice]),
        *closing_sections(notes, command),
    ]
    key_figures = [
        (figure(changes.changed, unit), "where the maps differ"),
        (f"{changes.changed / changes.total:.1%}", "of the ground compared"),
        (figure(changes.total, unit), "compared"),
    ]
    verdict = Verdict("fair", HEADLINE, REASON.replace("`", ""))
    return Page(
        "Change between two maps",
        f"From {changes.before} to {changes.after}",
        verdict,
        sections,
        key_figures,
    )
