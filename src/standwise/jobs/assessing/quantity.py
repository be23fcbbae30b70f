"""A map of a quantity against plots, or against a raster on the coarser of their grids."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from standwise.arrays import Array, Floats, Integers
from standwise.assessment.agreement import bias_by_range
from standwise.assessment.scores import (
    QuantityScores,
    error_sums,
    pooled_scores,
    r2_interval,
    score_quantity,
)
from standwise.assessment.tallies import MIN_GROUPS
from standwise.commands.assess import AssessRequest
from standwise.errors import StandwiseError
from standwise.io.grid import Window
from standwise.io.labels.places import check_target_codes
from standwise.io.labels.repeated_plots import merge_repeated_plots
from standwise.io.labels.target_codes import MISSING_VALUE_CODES
from standwise.io.scenes.map_bands import MapBand
from standwise.io.scenes.previews import map_preview
from standwise.io.writing.cog import check_room, write_cog
from standwise.jobs.assessing.references import Assessment, Cells, Places
from standwise.limits import MAX_LABEL_PIXELS
from standwise.parallel import in_parallel
from standwise.pipeline.areas import Areas
from standwise.pipeline.samples import with_area
from standwise.report import assessment as report

# Means this many times apart are more likely in different units than that wrong.
SUSPECT_RATIO = 4


def assess_quantity(
    request: AssessRequest, mapped: MapBand, reference: MapBand | Places, scratch: Path
) -> Assessment:
    units = request.units or mapped.units
    if isinstance(reference, Places):
        table, groups = _at_plots(request, mapped, reference)
        scores, noun, notes = _scores(table), "plot", list[str]()
        method = (
            "Each plot is compared with the map's mean over it, and a bare point with the pixel "
            "that it is in. Intervals are 90%, from resampling "
            f"{'groups of ' * bool(request.group)}plots."
        )
        pictures = report.value_maps([mapped], mapped.scene.grid)
    else:
        cells = Cells(request, [mapped, reference], coarsest=True)
        noun = "cell"
        difference = scratch / "difference.tif"
        scores, notes = _difference(cells, mapped, reference, difference, units)
        rows, columns, observed, predicted = cells.draw.cells()
        table = cells.table(rows, columns, observed=observed, predicted=predicted)
        groups = cells.blocks(rows, columns)
        scores = _scores(table) if request.samples else scores
        method = (
            f"{cells.method(noun)} The scores measure agreement, and leave out the reference's "
            "own error."
        )
        pictures = [
            report.difference_map(map_preview(difference), cells.grid, units),
            *report.value_maps([mapped, reference], cells.grid),
        ]

    observed, predicted = table["observed"].to_numpy(), table["predicted"].to_numpy()
    group_count = len(np.unique(groups))
    has_interval = group_count >= MIN_GROUPS and np.ptp(observed) > 0
    metrics = asdict(scores) | {
        "r2_interval": r2_interval(observed, predicted, groups, request.seed)
        if has_interval
        else (math.nan, math.nan),
        "groups": group_count,
        "units": units,
        "bias_by_range": [asdict(each) for each in bias_by_range(observed, predicted)],
        "per_sample": asdict(scores),
    }
    page = report.quantity_page(mapped.name, reference.name, noun, method, metrics, table, pictures)
    return Assessment(
        metrics,
        table,
        page,
        report.quantity_lines(noun, metrics),
        notes,
        _unit_warning(observed, predicted),
    )


def _scores(table: pd.DataFrame) -> QuantityScores:
    return score_quantity(table["observed"].to_numpy(), table["predicted"].to_numpy())


def _unit_warning(observed: Floats, predicted: Floats) -> str | None:
    means = np.abs(predicted).mean(), np.abs(observed).mean()
    if max(means) <= SUSPECT_RATIO * min(means):
        return None
    return (
        f"The map averages {predicted.mean():.3g} and the reference {observed.mean():.3g}. Are "
        "they in the same unit?"
    )


def _at_plots(
    request: AssessRequest, mapped: MapBand, plots: Places
) -> tuple[pd.DataFrame, Integers]:
    plots.table.numbers(plots.column)
    plots.replace_labels(
        merge_repeated_plots(
            plots.labels,
            plots.column,
            bool(request.id),
            bool(request.group),
            mapped.scene.grid.metres_per_unit,
        )
    )
    observed, scene = plots.table.numbers(plots.column), mapped.scene
    plots.leave_out(np.isnan(observed), "plot", f"with no {plots.column}")
    plots.leave_out(
        np.isin(observed, MISSING_VALUE_CODES),
        "plot",
        "with a code for a missing value, such as -9999",
    )
    measured = np.where(plots.kept, observed, np.nan)
    check_target_codes(plots.table, plots.column, measured, plots.labels.ids)
    shapes, read = plots.in_pixels(scene.grid, "plot"), mapped.averaged(scene.grid)

    def mean_over(shape: Any) -> float:
        if not shape.intersects(scene.footprint):
            return math.nan
        if Window.covering(*shape.bounds).size > MAX_LABEL_PIXELS:
            raise StandwiseError(
                f"A polygon of {plots.name} spans more than {MAX_LABEL_PIXELS:,} pixels. Split it."
            )
        areas = Areas.of_polygon(with_area(shape))
        return float(areas.mean(read(areas.window)[None]).item())

    predicted = np.full(len(shapes), np.nan)
    predicted[plots.kept] = list(in_parallel(mean_over, shapes[plots.kept], "Reading the map"))
    plots.leave_out(np.isnan(predicted), "plot", "with less than half their ground mapped")
    table = pd.DataFrame({"id": plots.ids, "observed": observed, "predicted": predicted})
    return table[plots.kept].reset_index(drop=True), plots.groups(request.group)[plots.kept]


def _difference(
    cells: Cells, mapped: MapBand, reference: MapBand, path: Path, units: str | None
) -> tuple[QuantityScores, list[str]]:
    """Write map minus reference, and on the way score every cell and fill the draw."""
    readers = reference.averaged(cells.grid), mapped.averaged(cells.grid)

    def compare(window: Window) -> tuple[Window, Floats, Floats, Array] | None:
        observed, predicted = (read(window) for read in readers)
        difference = predicted - observed
        if not (valid := np.isfinite(difference)).any():
            return None
        pairs = observed[valid], predicted[valid]
        return (
            window,
            difference,
            error_sums(*pairs),
            cells.draw.candidates(*cells.places(valid, window), *pairs),
        )

    check_room(path, 4 * sum(window.size for window in cells.windows))
    sums = []
    with write_cog(path, cells.grid, ["map minus reference"], units) as write:
        for window, difference, tile_sums, candidates in filter(
            None, in_parallel(compare, cells.windows, "Comparing")
        ):
            write(window, difference[None])
            sums.append(tile_sums)
            cells.draw.add(candidates)
        notes = cells.notes(int(sum(each[0] for each in sums)), "cell")
    return pooled_scores(sums), notes
