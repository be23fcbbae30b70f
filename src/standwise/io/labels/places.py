"""Labelled places (plots, crowns) from vector files or sheets, put on a scene's grid."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from standwise.arrays import Array, Booleans, Integers
from standwise.errors import Problems, StandwiseError, closest, listed
from standwise.inputs import TableInput
from standwise.io.labels.coordinates import LONGITUDE_NAMES, X_NAMES, SheetLocator
from standwise.io.labels.target_codes import find_coded_values
from standwise.io.labels.vectors import Places, drop_unlocated, read_places
from standwise.io.names import name_keys
from standwise.io.paths import existing_file
from standwise.io.projections import LONGITUDE_LATITUDE, project_shapes, same_crs, utm_zone
from standwise.io.tables.stems import PLOT_NAMES
from standwise.io.tables.table import Table, read_table
lazy from standwise.io.scenes.scene import Scene

ID_NAMES = (*PLOT_NAMES, "id", "name")


class Measured(str):
    """The name of a column that must hold numbers."""


@dataclass(frozen=True)
class Labels:
    table: Table
    ids: list[str]
    shapes: Array  # in the scene's map coordinates; None where a row has no place
    centres: Array | None = None  # the shapes as they were before a plot size was applied

    def with_plot_size(self, radius: float | None, side: float | None) -> Labels:
        """Points become circles or north-aligned squares, in map units."""
        shapes = self.shapes.copy()
        points = shapely.get_dimensions(shapes) == 0
        if not points.any():
            raise StandwiseError(f"A plot size is for points, but {self.table.name} has outlines.")
        if radius:
            shapes[points] = shapely.buffer(shapes[points], radius, quad_segs=32)
        elif side:
            shapes[points] = shapely.buffer(shapes[points], side / 2, cap_style="square")
        return Labels(self.table, self.ids, shapes, self.shapes)

    def select_rows(self, indices: Integers) -> Labels:
        return Labels(
            replace(self.table, frame=self.table.frame.iloc[indices]),
            [self.ids[index] for index in indices],
            self.shapes[indices],
            None if self.centres is None else self.centres[indices],
        )

    def add_notes(self, *notes: str) -> Labels:
        return replace(self, table=replace(self.table, notes=(*self.table.notes, *notes)))


def read_labels(
    given: TableInput,
    scene: Scene,
    columns: Sequence[str] = (),
    crs: CRS | None = None,
    id_column: str | None = None,
    xy: Sequence[str] | None = None,
    sheet: str | None = None,
    id_names: Sequence[str] | None = None,
    filters: Sequence[tuple[str, str]] = (),
    has_plot_size: bool = False,
) -> Labels:
    """`columns` must be present. `crs` is for coordinates that come with none.

    `filters` holds (column, value) pairs that rows must match. Errors in the columns, the numbers
    and the coordinates are reported together.
    """
    names = [*columns, *filter(None, [id_column]), *(column for column, _ in filters)]
    required_columns = [[name] for name in names]
    table, places = _open(given, required_columns, xy, sheet)
    if not len(table.frame):
        raise StandwiseError(f"{table.name} has no rows.")
    if filters:
        indices = _filter_rows(table, filters)
        table = replace(table, frame=table.frame.iloc[indices])
        places = places and Places(table, places.shapes[indices], places.crs)
    named = table.find(id_column) if id_column else table.find(*(id_names or ID_NAMES))
    ids = _ids(table, named, is_chosen=bool(id_column))
    assumed_crs, notes = crs or scene.image_crs, list[str]()
    with Problems() as problems:
        with problems.checking():
            table.require(required_columns)
        for column in columns:
            if isinstance(column, Measured):
                _check_measured(table, column, ids, problems)
        if places:
            shapes = scene.project_shapes(places.shapes, places.crs or assumed_crs)
        else:
            reading, notes = SheetLocator(table, scene, crs).locate(xy, not has_plot_size, problems)
            places, shapes = reading.places, reading.shapes
        if (is_line := shapely.get_dimensions(shapes) == 1).any():
            raise StandwiseError(
                f"{table.name} holds lines that are not closed: {listed(np.array(ids)[is_line])}. "
                "Labels must be points, polygons or closed lines."
            )
        if not _on_scene(shapes, scene).any():
            raise StandwiseError(_why_off_scene(places, assumed_crs, scene))
    return Labels(table, ids, drop_unlocated(shapes)).add_notes(*notes)


def _open(
    given: TableInput, wanted: Sequence[Sequence[str]], xy: Sequence[str] | None, sheet: str | None
) -> tuple[Table, Places | None]:
    """The table, and its shapes unless it is a sheet."""
    if places := read_places(given, "the labels", wanted, sheet):
        return places.table, places
    if isinstance(given, pd.DataFrame):
        return Table.from_frame(given, "the labels"), None
    path = existing_file(given)
    if xy:
        return read_table(path, [*wanted, *([name] for name in xy)], sheet, partly=True), None
    x_names = X_NAMES + LONGITUDE_NAMES
    # Any error that is not about the coordinates' names is raised again by the second read.
    with suppress(StandwiseError):
        if (table := read_table(path, [*wanted, x_names], sheet, partly=True)).find(*x_names):
            return table, None
    return read_table(path, wanted, sheet, partly=True), None


def _filter_rows(table: Table, filters: Sequence[tuple[str, str]]) -> Integers:
    """Return the indices of rows that have, in each filtered column, one of its values."""
    masks: dict[str, Booleans] = {}
    for name, value in filters:
        codes, texts = table.factorize(column := table.column(name))
        if not (is_match := name_keys(texts) == name_keys([value])).any():
            raise StandwiseError(
                f"--label-filter {name}={value} matches no row of {table.name}, where {column} is "
                f"{listed(sorted(texts))}."
            )
        masks[column] = masks.get(column, False) | is_match[codes]
    if not len(indices := np.flatnonzero(np.all(list(masks.values()), axis=0))):
        raise StandwiseError(f"No row of {table.name} matches every --label-filter.")
    return indices


def _check_measured(table: Table, name: str, ids: list[str], problems: Problems) -> None:
    """If the name is misspelt, the column that was probably meant is checked."""
    if (column := table.find(name) or closest(name, table.frame.columns)) is None:
        return
    with problems.checking():
        table.numbers(column)
    with problems.checking():
        check_target_codes(table, column, table.parse_numbers(column)[0], ids)


def check_target_codes(table: Table, column: str, values: Array, ids: Sequence[str]) -> None:
    """Stop if any of `values`, which are those of `column`, is not a measurement."""
    if not (is_coded := find_coded_values(values, column)).any():
        return
    rows, others = table.frame.index[is_coded], values[~is_coded & np.isfinite(values)]
    codes = listed((f"{code:.10g}" for code in np.unique(values[is_coded])), 4)
    names = (
        name if name == f"row {row}" else f"{name} (row {row})"
        for name, row in zip(np.array(ids)[is_coded], rows, strict=True)
    )
    context = f", and otherwise {others.min():g} to {others.max():g}" if len(others) else ""
    has_short_codes = np.isin(values[is_coded], (-1, -9)).all()
    hint = f" If {column} can be negative, name it {column}_change." if has_short_codes else ""
    raise StandwiseError(
        f"{table.name}: {column} is {codes} for {listed(names)}{context}. That looks like a code "
        "for a missing value, or another unit: leave those cells empty, or correct them."
        f"{hint}"
    )


def _ids(table: Table, column: str | None, is_chosen: bool) -> list[str]:
    texts = table.text(column) if column else [""] * len(table.frame)
    # GIS programs add an id column, and leave it empty or 0. A waypoint has only a name.
    if not is_chosen and len(texts) > 1 and len(set(texts)) == 1:
        names = table.text(found) if (found := table.find("name")) else []
        texts = names if len(set(names)) == len(texts) else [""] * len(texts)
    return table.or_row_numbers(texts)


def _on_scene(shapes: Array, scene: Scene) -> Booleans:
    return scene.meets(drop_unlocated(shapes))


def _why_off_scene(places: Places, assumed: CRS | None, scene: Scene) -> str:
    def fits(shapes: Any, crs: CRS | None) -> bool:
        return bool(_on_scene(scene.project_shapes(shapes, crs), scene).any())

    if shapely.is_missing(places.shapes).all():
        return f"No row of {places.table.name} has usable coordinates."
    crs, image = places.crs or assumed, scene.sources[0].files[0]
    swapped = shapely.transform(places.shapes, lambda points: points[:, ::-1])
    if fits(swapped, crs):
        hint = "They would fit with x and y swapped."
    elif places.crs is None and fits(places.shapes, LONGITUDE_LATITUDE):
        hint = "They would fit as longitude and latitude: add --crs EPSG:4326."
    elif places.crs is None and fits(swapped, LONGITUDE_LATITUDE):
        hint = "They would fit as longitude and latitude, swapped: add --crs EPSG:4326 and --xy."
    elif scene.grid.is_picture:
        hint = "The image has no georeference, so places must be given as column and row, or -row."
    elif zone := _fitting_zone(places, scene):
        hint = f"They would fit if the image were in {zone.name}: add --crs {zone.srs}."
    else:
        x, y = shapely.get_coordinates(places.shapes)[0]
        east, north = image.outline(None).centroid.coords[0]
        theirs, ours = (each.name if each else "no CRS" for each in (places.crs, image.crs))
        hint = (
            f"The first is at {x:.8g}, {y:.8g} ({theirs}); the image lies around {east:.8g}, "
            f"{north:.8g} ({ours}). If either has no CRS of its own, give it with --crs."
        )
    return f"All the places in {places.table.name} lie outside {scene.name}. {hint}"


def _fitting_zone(places: Places, scene: Scene) -> CRS | None:
    """The places' UTM zone, if an image that names no CRS has its coordinates."""
    files = scene.sources[0].files
    # Such an image is opened in its labels' CRS, if they have a projected one.
    if places.crs is None or not same_crs(files[0].crs, places.crs):
        return None
    shapes = places.shapes[~shapely.is_missing(places.shapes)]
    first = project_shapes(shapes[0].centroid, places.crs, LONGITUDE_LATITUDE)
    if not (abs(first.x) <= 360 and abs(first.y) <= 90):
        return None
    zone = utm_zone(first.x, first.y)
    outline = shapely.union_all([file.outline(None) for file in files])
    return zone if outline.intersects(project_shapes(shapes, places.crs, zone)).any() else None
