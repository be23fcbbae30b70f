"""Named polygons that a map is summed over: stands, or the strata of a sample."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
lazy import pandas as pd

from standwise.arrays import Array
from standwise.errors import StandwiseError, listed
from standwise.io.names import name_key
from standwise.io.scenes.scene import Scene
lazy from standwise.io.tables.table import Table

NAMES = ("stand", "stand_id", "stand_name", "compartment", "parcel", "name", "id")
STAND_WORDS = re.compile(r"stand|compart|parcel|rodal|abteil|talh|block|unit", re.IGNORECASE)
# Row numbers that GIS programs add, and attributes that different stands share.
OTHER_COLUMNS = re.compile(
    r"^(og[cr]_)?fid$|^objectid$|^[og]id$|^index$|owner|species|type|class|cover|date|area|_?age$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Stands:
    names: list[str]
    shapes: Array  # in the scene's map coordinates
    notes: tuple[str, ...] = ()


def read_stands(given: Any, scene: Scene, column: str | None = None) -> Stands:
    """Return a stand for each name. Polygons that share a name are merged."""
    from standwise.io.labels.vectors import read_on_scene

    places = read_on_scene(given, "the stands", scene, [[column]] if column else ())
    table, shapes = places.table, places.shapes
    found, notes = table.column(column) if column else table.find(*NAMES), []
    if found is None and (found := _find_name_column(table)):
        notes.append(f"The stands are named by the column '{found}'. --stand-id picks another.")
    texts = table.text(found) if found else [""] * len(places.shapes)
    names = np.array(table.or_row_numbers(texts), object)
    areas = shapely.area(shapes)
    if (lacking := ~(np.isfinite(areas) & (areas > 0))).any():
        raise StandwiseError(
            f"{table.name} needs a polygon in every row, and has none for {listed(names[lacking])}."
        )
    if not scene.meets(shapes).any():
        raise StandwiseError(f"No polygon of {table.name} lies on {scene.name}.")
    rows_by_key = defaultdict(list)
    for row, name in enumerate(names):
        rows_by_key[name_key(name)].append(row)
    groups = rows_by_key.values()
    merged = [shapely.union_all(shapes[rows]) if rows[1:] else shapes[rows[0]] for rows in groups]
    return Stands([names[rows[0]] for rows in groups], np.array(merged), tuple(notes))


def _find_name_column(table: Table) -> str | None:
    """Return the column that best tells the rows apart, or None if none looks like a name.

    A column whose name says that it names stands comes first, then one that merges no rows.
    Measurements are never names, and nor is text that most rows repeat.
    """
    ranks = {}
    for column in table.frame.columns:
        texts = table.text(column)
        if not all(texts) or OTHER_COLUMNS.search(column):
            continue
        distinct_count, is_named = len(set(texts)), bool(STAND_WORDS.search(column))
        is_unique = distinct_count == len(texts)
        numbers = pd.to_numeric(pd.Series(texts), errors="coerce")
        is_text = bool(numbers.isna().any())
        if is_text:
            is_candidate = is_named or 2 * distinct_count > len(texts)
        else:
            is_candidate = (numbers % 1 == 0).all() and (is_named or is_unique)
        if is_candidate and (distinct_count > 1 or is_unique):
            ranks[column] = is_named, is_unique, is_text, distinct_count
    return max(ranks, key=ranks.__getitem__, default=None)
