"""`features`: feature rasters, or a table of features at labelled places."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from standwise.commands.features import FeaturesRequest
from standwise.errors import StandwiseError, counted, listed
from standwise.io.scenes.scene import Scene
from standwise.jobs.opening import labels_of, mask_of, scene_of, stage_results
from standwise.pipeline.features.listing import describe_features
from standwise.pipeline.features.registry import SPECS, parse_feature
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.map_writing import Raster, write_map
from standwise.pipeline.mapping import Mapper
from standwise.pipeline.resolution import parse_cell, working_resolution
from standwise.pipeline.samples import summarise_places
from standwise.pipeline.survey import Survey
from standwise.results import FeaturesResult

if TYPE_CHECKING:
    from pandas import DataFrame

    from standwise.io.labels.places import Labels


def run(request: FeaturesRequest, resources: ExitStack) -> FeaturesResult:
    if request.list:
        return FeaturesResult(summary=describe_features(), files=[], names=list(SPECS))
    if request.source is None or request.output is None or not request.features:
        raise StandwiseError(
            "Give a SOURCE, -f FEATURE and -o FILE, or --list to see the features."
        )
    path = _output_path(request, Path(request.output).expanduser())
    specs = [parse_feature(text) for text in request.features]
    native = scene_of(request.source, request, resources, request.at)
    # FOTO and MNF are fitted to the scene, and a page beside the output shows how.
    has_page = any(isinstance(spec, (SPECS["foto"], SPECS["mnf"])) for spec in specs)
    files = [path, path.with_name(f"{path.name}.html")][: 1 + has_page]
    scratch = stage_results(
        path.parent, [file.name for file in files], request, native, [request.at], resources
    )
    labels = None if request.at is None else labels_of(request.at, request, request.crs, native, [])
    cell_m = parse_cell(request.cell or "pixel", native.grid.pixel_m)
    scene = native.at(working_resolution(request.resolution or "1px", native.grid.pixel_m, cell_m))
    mask = mask_of(request, scene, resources)
    stack = Stack.fit(specs, Survey(scene, cell_m is None and labels is None, mask))

    table = None
    notes: list[str] = []
    if labels is None:
        mapper = Mapper(scene, stack, cell_m, lambda planes: planes, mask)
        rasters = [Raster(scratch / path.name, stack.names)]
        write_map(mapper, mapper, rasters, request.tile_size, key="features")
        grid = mapper.grid
        size = f"{grid.columns:,} × {grid.rows:,} at {grid.told_length(grid.pixel_m)}"
    else:
        from standwise.io.writing.table_writer import write_table

        table, notes = _table(scene, stack, labels)
        write_table(table, scratch / path.name)
        size = counted(len(table), "row")
    if has_page:
        from standwise.report.features import write_features_page

        write_features_page(scene, stack, request.command_line("features"), scratch / files[1].name)
    return FeaturesResult(
        summary=[
            *stack.findings(),
            f"{counted(len(stack.names), 'feature')}, {size}: {listed(stack.names, 8)}.",
        ],
        notes=[*notes, *scene.notes()],
        files=files,
        names=stack.names,
        table=table,
    )


def _output_path(request: FeaturesRequest, path: Path) -> Path:
    suffixes = (".tif", ".tiff") if request.at is None else (".csv", ".xlsx")
    if path.suffix.lower() not in suffixes:
        what = "Without --at, features are a raster" if request.at is None else "--at gives a table"
        raise StandwiseError(f"{what}: end -o with {' or '.join(suffixes)}.")
    if request.at is not None and (request.cell is not None or request.mask is not None):
        raise StandwiseError("--cell and --mask shape a raster, so they do not go with --at.")
    return path


def _table(scene: Scene, stack: Stack, labels: Labels) -> tuple[DataFrame, list[str]]:
    """The labels' own columns, then the features; and notes on what is missing or renamed."""
    import pandas as pd

    from standwise.io.labels.copied_columns import copy_columns

    own = copy_columns(labels.table, labels.ids)
    values = summarise_places(scene, stack, labels.shapes)
    names = [f"{name}_image" if name in own.columns else name for name in stack.names]
    notes = list(labels.table.notes) + [
        f"{name[:-6]} is already a column, so the feature is {name}."
        for name in names
        if name not in stack.names
    ]
    if (lacking := np.isnan(values).any(axis=1)).any():
        ids = listed(np.array(labels.ids, object)[lacking], 40)
        notes.append(
            f"Features are empty where there is data on less than half of the place: {ids}."
        )
    return pd.concat([own, pd.DataFrame(values, columns=names)], axis=1), notes
