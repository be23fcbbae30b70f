"""What `assess` compares a map with: labelled places, or the cells of a raster."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import shapely

from standwise.arrays import Array, Booleans, Integers
from standwise.assessment.sampling import Draw
from standwise.commands.assess import AssessRequest
from standwise.errors import StandwiseError, counted, listed
from standwise.io.grid import Grid, Window
from standwise.io.labels.places import ID_NAMES, Labels
from standwise.io.labels.references import cell_ids, is_reference
from standwise.io.names import name_keys
from standwise.io.scenes.map_bands import MapBand, common_grid, open_band, shared_tiles
from standwise.io.tables.table import Table
from standwise.jobs.opening import labels_of
from standwise.jobs.sample import LABEL_COLUMN, design_columns
from standwise.jobs.training import crowns
from standwise.lengths import Length
from standwise.report.page import Page

MIN_COMPARED = 2
# More cells than this are all scored, but only this many are listed and drawn.
MAX_LISTED = 100_000
DEFAULT_BLOCKS, MAX_BLOCKS = 100, 20_000


@dataclass(frozen=True)
class Assessment:
    metrics: dict[str, Any]
    table: pd.DataFrame
    page: Page
    summary: list[str]
    notes: list[str]
    warning: str | None = None


@dataclass
class Places:
    """Labels, and which of them still count."""

    labels: Labels
    column: str
    kept: Booleans
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def table(self) -> Table:
        return self.labels.table

    @property
    def ids(self) -> Array:
        return np.array(self.labels.ids, object)

    def replace_labels(self, labels: Labels) -> None:
        self.labels, self.kept = labels, np.ones(len(labels.ids), bool)

    def leave_out(self, faulty: Booleans, noun: str, fault: str) -> None:
        if (lost := self.kept & faulty).any():
            self.notes.append(
                f"Left out {counted(int(lost.sum()), noun)} {fault}: {listed(self.ids[lost], 40)}."
            )
        self.kept = self.kept & ~faulty
        if self.kept.sum() < MIN_COMPARED:
            raise StandwiseError(
                f"{self.name} has too few {noun}s to compare. {' '.join(self.notes)}".strip()
            )

    def in_pixels(self, grid: Grid, noun: str) -> Array:
        self.leave_out(shapely.is_missing(self.labels.shapes), noun, "with no coordinates")
        return np.asarray(grid.to_pixels(self.labels.shapes))

    def groups(self, column: str | None) -> Integers:
        if column is None:
            return np.arange(len(self.kept))
        names = name_keys(self.table.text(self.table.column(column)))
        if (blank := self.kept & (names == "")).any():
            raise StandwiseError(f"{self.name}: {column} is empty for {listed(self.ids[blank])}.")
        return np.unique(names, return_inverse=True)[1]


def is_our_sample(table: Table) -> bool:
    return any(all(map(table.find, design_columns(unit))) for unit in ("ha", "px"))


def open_reference(
    request: AssessRequest, mapped: MapBand, resources: ExitStack
) -> MapBand | Places:
    if is_reference(request.reference):
        unused = "group", "design", "plot_radius", "plot_side", "id", "xy", "sheet", "label_filter"
        refuse(request, unused, "labelled places, not a reference raster")
        return open_band(request.reference, resources, request.crs, request.target, mapped)
    refuse(request, ("samples", "block"), "a reference raster, not labelled places")
    columns = list(filter(None, [request.target, request.group]))
    id_names = (*ID_NAMES[:-2], *crowns.ID_NAMES, "name")
    labels = labels_of(request.reference, request, request.crs, mapped.scene, columns, id_names)
    table = labels.table
    if request.target is None and not is_our_sample(table):
        raise StandwiseError(
            "Name the column to compare the map with, using --target: "
            f"{listed(table.frame.columns, 30)}."
        )
    column = table.column(request.target or LABEL_COLUMN)
    if not any(table.text(column)):
        raise StandwiseError(
            f"{table.name}: the column {column} is empty. Fill it in, or name another with "
            "--target."
        )
    return Places(labels, column, np.ones(len(labels.ids), bool))


def refuse(request: AssessRequest, options: Sequence[str], purpose: str) -> None:
    for option in options:
        value = getattr(request, option)
        if value is not None and not (isinstance(value, tuple | list) and not value):
            raise StandwiseError(f"--{option.replace('_', '-')} is for {purpose}.")


class Cells:
    """The ground that rasters share: its tiles, its spatial blocks, and a random draw from it."""

    def __init__(self, request: AssessRequest, bands: Sequence[MapBand], coarsest: bool) -> None:
        self.names = listed((band.name for band in bands), separator=" and ")
        self.grid = grid = common_grid(bands, coarsest)
        self.windows, area = shared_tiles(bands, grid, request.tile_size)
        self.block = math.ceil(math.sqrt(area / DEFAULT_BLOCKS))
        if request.block is not None:
            self.block = Length.parse(request.block, "m").pixels(grid.pixel_m)
            if area / self.block**2 > MAX_BLOCKS:
                raise StandwiseError(
                    f"--block {request.block} makes over {MAX_BLOCKS:,} blocks. Choose larger ones."
                )
        self.asked = request.samples
        self.draw = Draw(request.samples or MAX_LISTED, request.seed)

    def places(self, valid: Booleans, window: Window) -> tuple[Integers, Integers]:
        rows, columns = np.nonzero(valid)
        return rows + window.top, columns + window.left

    def blocks(self, rows: Array, columns: Array) -> Integers:
        across = self.grid.columns // self.block + 1
        return np.asarray(rows // self.block * across + columns // self.block, np.int64)

    def notes(self, available: int, noun: str) -> list[str]:
        if available < MIN_COMPARED:
            raise StandwiseError(f"{self.names} both have data in only {counted(available, noun)}.")
        if self.asked and available < self.asked:
            return [f"Only {counted(available, noun)} can be compared, so all are."]
        if not self.asked and available > MAX_LISTED:
            return [
                f"All {available:,} {noun}s are scored. validation.csv lists {MAX_LISTED:,} of "
                "them, drawn at random."
            ]
        return []

    def table(self, rows: Array, columns: Array, **values: Array) -> pd.DataFrame:
        ids = cell_ids(rows, columns)
        x, y = self.grid.transform @ (columns + 0.5, rows + 0.5)
        return pd.DataFrame({"id": ids, **values, "x": x.round(4), "y": y.round(4)})

    def method(self, noun: str) -> str:
        unit = "px" if self.grid.is_picture else "m"
        chosen = f"{noun}s drawn at random" if self.asked else f"every {noun} where both have data"
        return (
            f"The rasters are compared at {self.grid.pixel_m:.4g} {unit}, on {chosen}. Intervals "
            f"are 90%, from resampling blocks of {self.block * self.grid.pixel_m:,.4g} {unit}."
        )
