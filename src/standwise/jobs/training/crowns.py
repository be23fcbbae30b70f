"""The labels of classes: crowns, stems, land-cover polygons, or the patches of a class raster."""

import re
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import shapely

from standwise.arrays import Array, Booleans
from standwise.assessment.folds import joined_groups
from standwise.commands.mapping import SpeciesRequest
from standwise.errors import StandwiseError, listed
from standwise.io.grid import transformed
from standwise.io.labels import references
from standwise.io.labels.class_rasters import class_patches
from standwise.io.labels.date_classes import check_no_date_classes, is_date
from standwise.io.labels.places import Labels
from standwise.io.names import name_key, name_keys
from standwise.io.scenes.scene import Scene
from standwise.io.tables.table import Table
from standwise.jobs.opening import labels_of
from standwise.jobs.training.background import BACKGROUND
from standwise.jobs.training.labelled import Labelled
from standwise.limits import MAX_CLASSES
from standwise.pipeline.samples import with_area

TWIN_OVERLAP = 0.3  # of the larger one
ID_NAMES = (
    "crown_id",
    "tree_id",
    "individual_id",
    "indvd_id",
    "stem_id",
    "id",
    "tree",
    "crown",
    "tag",
)


def read_crowns(request: SpeciesRequest, scene: Scene, resources: ExitStack) -> Labelled:
    notes: list[str] = []
    if references.is_reference(request.labels):
        reference = references.open_reference(request.labels, scene, resources)
        labels, notes = class_patches(
            reference, request.target or "class", scene, request.samples, request.seed
        )
    else:
        columns = list(filter(None, [request.target, request.group]))
        labels = labels_of(request.labels, request, request.crs, scene, columns, ID_NAMES)
        if request.target is None:
            raise StandwiseError(
                "Name the column of classes with --target: "
                f"{listed(labels.table.frame.columns, 30)}."
            )
    column = labels.table.column(request.target or "class")
    labels = undissolved(labels, column)
    names, merged = _one_spelling(labels.table.text(column))
    if not all(map(is_date, distinct_names := set(names) - {""})):
        check_no_date_classes(sorted(distinct_names), labels.table.name)
    crowns = Labelled.of(labels, column, "label", names, request.group, scene).noting(
        *notes, *merged
    )
    if len(set(crowns.values)) > MAX_CLASSES:
        raise StandwiseError(
            f"{column} has {len(set(crowns.values)):,} classes, and the limit is {MAX_CLASSES}."
        )
    return crowns


def undissolved(labels: Labels, column: str) -> Labels:
    """In a file with one row for each class, every part of a row is a label of its own."""
    names = labels.table.text(column)
    if len(set(names)) < len(names):
        return labels
    parts, rows = shapely.get_parts(labels.shapes, return_index=True)
    ids = [f"{labels.ids[row]} part {number + 1}" for number, row in enumerate(rows)]
    table = Table.from_frame(labels.table.frame.iloc[rows], labels.table.name)
    return Labels(table, ids, parts).add_notes(*labels.table.notes)


def _one_spelling(texts: list[str]) -> tuple[Array, list[str]]:
    """Each class under its commonest spelling, and notes on those that had several."""
    spellings: dict[str, list[str]] = {}
    for text, _ in sorted(Counter(texts).items(), key=lambda item: (-item[1], item[0])):
        spellings.setdefault(name_key(text), []).append(text)
    notes = [
        f"{listed(map(repr, same))} are taken as one class."
        for same in spellings.values()
        if len(same) > 1
    ]
    return np.array([spellings[name_key(text)][0] for text in texts], object), notes


def in_natural_order(names: Array) -> list[str]:
    """Alphabetical, with class 2 before class 10."""
    return sorted(
        set(names), key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(12), name.casefold())
    )


def without_overlaps(crowns: Labelled, scene: Scene) -> Labelled:
    """Cut labels to the image, and give shared ground to the smaller, or else the earlier."""
    shapes = np.array([with_area(shape) for shape in scene.grid.to_pixels(crowns.shapes)])
    names = _joining_twins(shapes, crowns.group_names)
    rank = np.argsort(np.argsort(shapely.area(shapes), kind="stable"))
    losers, winners = shapely.STRtree(shapes).query(shapes, predicate="intersects")
    beaten = rank[winners] < rank[losers]
    cut = shapes.copy()
    for loser, winner in zip(losers[beaten], winners[beaten], strict=True):
        cut[loser] = shapely.difference(cut[loser], shapes[winner])
    beyond = ~shapely.contains(scene.footprint, cut)
    cut[beyond] = shapely.buffer(shapely.intersection(cut[beyond], scene.footprint), 0)
    # A sliver would fall back on the pixel that it lies in, which belongs to another label.
    left = shapely.area(cut) >= np.minimum(shapely.area(shapes), 1) / 2
    return replace(
        crowns, group_names=names, shapes=transformed(cut, scene.grid.transform)
    ).keeping(left, "covered by smaller ones, or barely on the image")


def _joining_twins(shapes: Array, group_names: Array) -> Array:
    """Group names under which two outlines of nearly the same ground share a fold."""
    pairs = shapely.STRtree(shapes).query(shapes, predicate="intersects")
    shared = shapely.area(shapely.intersection(*shapes[pairs]))
    twins = pairs[:, shared >= TWIN_OVERLAP * shapely.area(shapes[pairs]).max(axis=0)]
    return joined_groups([name_keys(group_names)], twins).astype(str).astype(object)


def common_enough(crowns: Labelled, fewest: int) -> tuple[Labelled, Booleans]:
    """The labels of the classes that have enough, and which those are."""
    counts = Counter(crowns.values)
    if counts[BACKGROUND] > 1:  # it is not scored, and a closed canopy has little
        counts[BACKGROUND] += fewest
    rare = listed(
        (f"{name} ({count})" for name, count in counts.most_common() if count < fewest), 60
    )
    kept = np.array([counts[name] >= fewest for name in crowns.values])
    return crowns.keeping(kept, f"of classes with fewer than {fewest} (--min-labels)", rare), kept
