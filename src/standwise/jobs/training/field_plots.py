"""The labels of a quantity: field plots, plots with a tree list, or a reference raster's cells."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import shapely

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.assessment.units import total_of
from standwise.commands.mapping import BiomassRequest
from standwise.commands.plots import StemOptions
from standwise.commands.request import Request
from standwise.errors import Problems, StandwiseError, listed
from standwise.io.grid import Grid
from standwise.io.labels import references
from standwise.io.labels.places import Labels, Measured
from standwise.io.labels.repeated_plots import merge_repeated_plots
from standwise.io.names import name_key
from standwise.io.scenes.scene import Scene
from standwise.jobs.opening import labels_of
from standwise.jobs.stands import Stands, read_stands
from standwise.jobs.training.labelled import Labelled
from standwise.lengths import Length
from standwise.pipeline.resolution import parse_cell
from standwise.pipeline.samples import with_area
from standwise.specs import unknown

# Plots that share more of their ground than this share trees, so one must not test the other.
MAX_OVERLAP = 0.05
STEM_UNITS = {
    "agb_mg_ha": "Mg/ha",
    "basal_area_m2_ha": "m2/ha",
    "stems_ha": "stems/ha",
    "mean_dbh_cm": "cm",
}
REFERENCE_NOUN = "cell"


def read_plots(request: BiomassRequest, scene: Scene, resources: ExitStack) -> Labelled:
    unused = set(request.given(StemOptions)) - set(request.given(Request))
    with Problems() as problems:
        if request.stems is None and unused:
            problems.add(f"{listed(sorted(unused))} is for a tree list: add --stems FILE.")
        if references.is_reference(request.labels):
            return _reference_cells(request, scene, resources)
        if request.block is not None:
            problems.add("--block is for a reference raster. To keep plots together, use --group.")
        read = _measured_plots if request.stems is None else _plots_from_stems
        return read(request, scene)


def _measured_plots(request: BiomassRequest, scene: Scene) -> Labelled:
    labels = _labels(request, scene, request.target and Measured(request.target))
    table = labels.table
    if request.target is None:
        raise StandwiseError(
            f"Name the column to map with --target: {listed(table.frame.columns, 30)}."
        )
    column = table.column(request.target)
    values = table.numbers(column)
    units = table.get_unit(column)
    stated, requested = total_of(units), total_of(request.units)
    if stated and requested and stated.per_hectare != requested.per_hectare:
        raise StandwiseError(
            f"{table.name} gives {column} in {units}, but --units is {request.units}."
        )
    plots = Labelled.of(
        labels, column, "plot", values, request.group, scene, stratum_column(request)
    )
    return replace(plots, units=units)


def _labels(request: BiomassRequest, scene: Scene, target: str | None = None) -> Labels:
    columns = list(filter(None, [target, request.group, stratum_column(request)]))
    labels = labels_of(request.labels, request, request.crs, scene, columns)
    if target is None and request.stems is None:
        return labels
    column = target and labels.table.column(target)
    return merge_repeated_plots(
        labels, column, bool(request.id), bool(request.group), scene.grid.metres_per_unit
    )


def stratum_column(request: BiomassRequest) -> str:
    return (request.design or "").partition(":")[2]


def read_strata(request: BiomassRequest, plots: Labelled, scene: Scene) -> Stands | None:
    given = request.stands if request.strata is None else request.strata
    column = stratum_column(request)
    if not column:
        if request.strata is not None:
            raise StandwiseError("--strata goes with --design stratified:COL.")
        return None
    if given is None:
        raise StandwiseError(
            "A stratified design needs the strata's areas: add --strata, with polygons that have "
            f"{column}."
        )
    strata = read_stands(given, scene, column)
    indices = {name_key(name): index for index, name in enumerate(strata.names)}
    if strays := sorted(name for name in set(plots.strata) if name_key(name) not in indices):
        raise StandwiseError(
            f"Plots are in the strata {listed(map(repr, strays))}, but the polygons are "
            f"{listed(strata.names)}."
        )
    own = strata.shapes[[indices[name_key(name)] for name in plots.strata]]
    if (astray := ~shapely.intersects(own, plots.shapes)).any():
        raise StandwiseError(
            f"These plots lie outside the stratum that their {column} names: "
            f"{listed(plots.ids[astray])}."
        )
    return strata


def _plots_from_stems(request: BiomassRequest, scene: Scene) -> Labelled:
    from standwise.jobs.stems.areas import ListedPlots, compute_size_option
    from standwise.jobs.stems.plot_values import compute_plot_values
    from standwise.jobs.stems.tree_list import read_tree_list

    target = (request.target or "agb_mg_ha").lower()
    with Problems() as problems:
        if target not in STEM_UNITS:
            problems.add(unknown("--target of a tree list", target, STEM_UNITS))
        elif request.units not in (None, STEM_UNITS[target]):
            problems.add(f"A tree list gives {target} in {STEM_UNITS[target]}: leave --units out.")
        with problems.checking():
            labels = _labels(request, scene)
            areas_m2 = _areas_m2(labels, scene.grid)
        trees = read_tree_list(request.stems, request)
    radius_m, side_m = (
        Length.parse(size, "m").metres(scene.grid.pixel_m)
        if size and scene.grid.has_scale
        else None
        for size in (request.plot_radius, request.plot_side)
    )
    listed_plots = ListedPlots(areas_m2, labels.table, compute_size_option(radius_m, side_m))
    computed = compute_plot_values(trees, request, listed_plots)
    values = computed.plots[target].to_numpy(float)
    plots = Labelled.of(
        labels, target, "plot", values, request.group, scene, stratum_column(request)
    )
    return replace(
        plots.noting(*computed.notes), units=STEM_UNITS[target], warning=computed.warning
    )


def _areas_m2(labels: Labels, grid: Grid) -> dict[str, float]:
    """By plot name; NaN where a plot is a bare point, or drawn on a picture of unknown scale."""
    ids, counts = np.unique(labels.ids, return_counts=True)
    if (counts > 1).any():
        raise StandwiseError(
            f"{labels.table.name} has more than one plot called {listed(ids[counts > 1])}."
        )
    areas: Floats = shapely.area(labels.shapes) * grid.metres_per_unit**2
    is_known = (areas > 0) & grid.has_scale
    return dict(zip(labels.ids, np.where(is_known, areas, np.nan).tolist(), strict=True))


def _reference_cells(request: BiomassRequest, scene: Scene, resources: ExitStack) -> Labelled:
    if request.group or request.design or request.stems is not None:
        raise StandwiseError(
            "--group, --design and --stems are for plots. A reference raster is split by --block."
        )
    reference = references.open_reference(request.labels, scene, resources)
    pixel_m = scene.grid.pixel_m
    cell_m = parse_cell(request.cell or "pixel", pixel_m) or references.default_cell_m(
        reference, scene
    )
    block_m = None if request.block is None else Length.parse(request.block, "m").metres(pixel_m)
    labels = references.reference_cells(
        reference, request.target, scene, cell_m, request.samples, block_m, request.seed
    )
    column = labels.table.frame.columns[0]
    cells = Labelled.of(
        labels, column, REFERENCE_NOUN, labels.table.numbers(column), references.BLOCK_COLUMN, scene
    )
    return cells.noting(
        f"Scores and intervals measure agreement with {reference.name}, and leave out its own "
        "error."
    )


def plot_side_m(plots: Labelled, grid: Grid) -> float:
    """The side of a square with the plots' median area."""
    return math.sqrt(np.median(shapely.area(plots.shapes))) * grid.metres_per_unit


def overlapping(plots: Labelled, grid: Grid) -> Integers:
    """(2, pairs) of plots that share ground, or as points, a pixel."""
    shapes = np.array([with_area(shape) for shape in grid.to_pixels(plots.shapes)])
    pairs = shapely.STRtree(shapes).query(shapes, predicate="intersects")
    first, second = shapes[pairs]
    shared = shapely.area(shapely.intersection(first, second))
    return np.asarray(
        pairs[:, shared >= MAX_OVERLAP * np.minimum(shapely.area(first), shapely.area(second))]
    )


def within_reach(shapes: Array, reach: float) -> Callable[[Booleans], Booleans]:
    """Given held-out cells, find those whose feature windows cover the centre of one."""
    seer, seen = shapely.STRtree(shapely.centroid(shapes)).query(
        shapely.buffer(shapes, reach, join_style="mitre"), predicate="contains"
    )
    return lambda held_out: np.isin(np.arange(len(shapes)), seer[held_out[seen]])
