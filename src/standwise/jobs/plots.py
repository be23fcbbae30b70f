"""`plots`: a tree list to a file of plot values, with summary statistics."""

from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd
import shapely

from standwise.assessment.describing import described
from standwise.commands.plots import PlotsRequest, PlotsResult
from standwise.errors import Problems, StandwiseError, counted, listed
from standwise.io.labels.coordinates import LONGITUDE_NAMES, X_NAMES
from standwise.io.labels.copied_columns import copy_columns
from standwise.io.labels.plot_list import PlotList, read_plot_list
from standwise.io.projections import LONGITUDE_LATITUDE, project_shapes
from standwise.io.tables.table import Table
from standwise.io.writing.outputs import staged
from standwise.io.writing.table_writer import write_table
from standwise.io.writing.vector_writer import write_shapes
from standwise.jobs.stems.areas import ListedPlots, compute_size_option
from standwise.jobs.stems.plot_values import PlotValues, compute_plot_values
from standwise.jobs.stems.tree_list import read_tree_list
from standwise.lengths import Length

PLOT_VARIABLES = {
    "agb_mg_ha": "Plot biomass (Mg/ha)",
    "stems_ha": "Plot density (stems/ha)",
    "basal_area_m2_ha": "Plot basal area (m²/ha)",
    "mean_dbh_cm": "Plot mean DBH (cm)",
}
TREE_VARIABLES = {
    "dbh_cm": "Tree DBH (cm)",
    "height_m": "Tree height (m)",
    "crown_diameter_m": "Crown diameter (m)",
}


def run(request: PlotsRequest, resources: ExitStack) -> PlotsResult:
    files = [Path(name).expanduser() for name in (request.output, request.trees) if name]
    as_shapes = files[0].suffix.lower() == ".gpkg"
    if request.plots is None:
        sheet, column = request.stems_sheet or request.sheet, request.plot_column or request.id
        request = replace(request, stems_sheet=sheet, plot_column=column)
    with Problems() as problems:
        with problems.checking():
            scratch = _stage(files, request, resources)
        with problems.checking():
            listed_plots, plot_list = _read_plots(request)
            if as_shapes and (plot_list is None or plot_list.shapes is None):
                problems.add("A .gpkg needs shapes: give a vector file as --plots, or write .csv.")
        tree_list = read_tree_list(request.stems, request)
    values = compute_plot_values(tree_list, request, listed_plots)

    notes, plots, trees = list(values.notes), values.plots, values.trees
    if plot_list is not None:
        notes += plot_list.table.notes
        plots = _with_own_columns(plots, plot_list.table, notes)
    if as_shapes and plot_list is not None and plot_list.shapes is not None:
        plots = write_shapes(scratch[0], "plots", plots, plot_list.shapes, plot_list.crs)
    else:
        plots = _with_centres(plots, plot_list)
        write_table(plots, scratch[0])
    if request.trees:
        trees = _with_own_columns(trees, values.table, notes)
        write_table(trees, scratch[1])
    statistics = _statistics(values)
    counts = counted(round(plots["n_stems"].sum()), "stem"), counted(len(plots), "plot")
    headline = f"{' in '.join(counts)}, by {values.equation.name} ({values.equation.source})."
    table = statistics.to_string(float_format="{:.2f}".format, na_rep="-")
    return PlotsResult(
        summary=[headline, *table.splitlines()],
        files=files,
        notes=notes,
        warning=values.warning,
        plots=plots,
        trees=trees,
        statistics=statistics,
    )


def _stage(files: list[Path], request: PlotsRequest, resources: ExitStack) -> list[Path]:
    """Where to write each file, so that it appears only if the run ends well."""
    for path, suffixes in zip(files, ([".csv", ".xlsx", ".gpkg"], [".csv", ".xlsx"]), strict=False):
        if path.suffix.lower() not in suffixes:
            raise StandwiseError(f"Cannot write {path.name}. Use one of {listed(suffixes)}.")
    if len({path.resolve() for path in files}) < len(files):
        raise StandwiseError("-o and --trees name the same file.")
    others = (value for name, value in vars(request).items() if name not in ("output", "trees"))
    inputs = [Path(value).expanduser() for value in others if _is_file_name(value)]
    return [
        resources.enter_context(staged(path.parent, [path.name], request.overwrite, inputs))
        / path.name
        for path in files
    ]


def _is_file_name(given: object) -> bool:
    return isinstance(given, str | PathLike) and Path(given).suffix[1:].isalpha()


def _read_plots(request: PlotsRequest) -> tuple[ListedPlots, PlotList | None]:
    sizes = request.plot_radius, request.plot_side
    if None not in sizes:
        raise StandwiseError("Give --plot-radius or --plot-side, not both.")
    radius, side = (None if size is None else _metres(size) for size in sizes)
    size_option = compute_size_option(radius, side)
    if request.plots is None:
        return ListedPlots(size_option=size_option), None
    plot_list = read_plot_list(request.plots, request.id, request.sheet)
    outline_areas = dict(zip(plot_list.ids, plot_list.measure_outlines(), strict=True))
    listed_plots = ListedPlots(outline_areas, plot_list.table, size_option)
    return listed_plots, plot_list.with_outlines(radius, side) if size_option else plot_list


def _metres(size: str | float) -> float:
    length = Length.parse(size, "m")
    if length.in_pixels:
        raise StandwiseError(f"There is no image to measure {size} on. Give metres.")
    return length.amount


def _with_own_columns(ours: pd.DataFrame, table: Table, notes: list[str]) -> pd.DataFrame:
    """Our columns, then the user's. Those of theirs that share a name and differ are renamed."""
    theirs, renamed = {}, []
    taken = Table("", ours)
    for column, cells in copy_columns(table, ours["plot_id"].tolist()).items():
        name = column
        if same := taken.find(column):
            if Table("", pd.DataFrame({same: cells})).text(same) == taken.text(same):
                continue
            while taken.find(name) or name in table.frame.columns:
                name += "_given"
            renamed.append(f"{column} as {name}")
        theirs[name] = cells
    if renamed:
        notes.append(f"Kept the columns of {table.name}, with {listed(renamed)}.")
    return pd.concat([ours, pd.DataFrame(theirs)], axis=1)


def _with_centres(plots: pd.DataFrame, plot_list: PlotList | None) -> pd.DataFrame:
    if plot_list is None or plot_list.shapes is None:
        return plots
    if plot_list.table.find(*X_NAMES, *LONGITUDE_NAMES):
        return plots
    centres = project_shapes(shapely.centroid(plot_list.shapes), plot_list.crs, LONGITUDE_LATITUDE)
    x, y = ("lon", "lat") if plot_list.crs else ("x", "y")
    return plots.assign(**{x: shapely.get_x(centres), y: shapely.get_y(centres)})


def _statistics(values: PlotValues) -> pd.DataFrame:
    """Estimated diameters and heights are not measurements."""
    trees = values.trees[values.trees["left_out"] == ""]
    trees = trees.assign(
        dbh_cm=trees["dbh_cm"].mask(trees["dbh_estimated"]),
        height_m=trees["height_m"].mask(trees["height_estimated"]),
    )
    variables = {label: values.plots[name] for name, label in PLOT_VARIABLES.items()}
    if len(trees) == values.plots["n_stems"].sum():  # else rows are tallies, not trees
        variables |= {label: trees[name] for name, label in TREE_VARIABLES.items() if name in trees}
    return described(variables)
