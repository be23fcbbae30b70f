"""A class map against a probability sample: areas and accuracies that allow for its errors."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from standwise.arrays import Array, Floats, Integers
from standwise.assessment.areas import estimate_areas
from standwise.assessment.class_scores import confusion_matrix, score_confusion
from standwise.commands.assess import AssessRequest
from standwise.errors import StandwiseError, listed
from standwise.io.writing.table_writer import write_table
from standwise.jobs.assessing.class_maps import ClassMap
from standwise.jobs.assessing.references import Assessment, Places, is_our_sample
from standwise.jobs.sample import design_columns
from standwise.report import assessment_classes as report
from standwise.report.page import Picture
from standwise.specs import unknown

DESIGNS = ("random", "systematic", "stratified")
# One point gives no variance, which matters little in a stratum with less of the ground than this.
NEGLIGIBLE_SHARE = 0.001


def check_design(request: AssessRequest) -> None:
    if request.design not in (None, *DESIGNS):
        raise unknown("--design", request.design or "", DESIGNS)
    if not 0.5 <= request.confidence < 1:
        raise StandwiseError(
            f"--confidence is a share such as 0.9 or 0.95, not {request.confidence:g}."
        )


def assess_sample(
    request: AssessRequest,
    mapped: ClassMap,
    places: Places,
    table: pd.DataFrame,
    classes: list[str],
    pictures: Sequence[Picture],
    scratch: Path,
) -> Assessment:
    """`table` holds the observed and predicted class of each point that was kept."""
    observed, predicted = (
        pd.Index(classes).get_indexer(table[column]) for column in ("observed", "predicted")
    )
    grid = mapped.band.scene.grid
    unit = grid.area_unit
    on_map = grid.told_area(mapped.pixel_counts(len(classes), request.tile_size) * grid.pixel_ha)
    notes, drawn = [], len(places.kept)
    if is_our_sample(places.table):
        if request.design not in (None, "stratified"):
            raise StandwiseError(
                f"{places.name} is a stratified sample. Leave out --design {request.design}."
            )
        names, strata, sizes, drawn = _recorded_strata(places, unit)
        if not np.isclose(sizes.sum(), on_map.sum(), rtol=0.005):
            notes.append(
                f"The sample stands for {sizes.sum():,.2f} {unit}, and this map covers "
                f"{on_map.sum():,.2f} {unit}. The estimates hold for the ground that was sampled."
            )
    else:
        present = np.flatnonzero(on_map)
        names = np.array(classes)[present]
        strata = np.searchsorted(present, predicted)
        sizes = on_map[present]
        # An even sample is sharpened by taking the classes as strata, if it has points in them all.
        if request.design != "stratified" and _is_thin(strata, sizes).any():
            names = np.array(["the map"])
            strata = np.zeros_like(strata)
            sizes = on_map.sum(keepdims=True)
    if (thin := _is_thin(strata, sizes)).any():
        raise StandwiseError(
            f"Estimating areas needs two labelled points in every stratum, and {places.name} "
            f"lacks them in {listed(names[thin])}."
        )

    estimates = estimate_areas(observed, predicted, strata, sizes, len(classes))
    lower, upper = estimates.areas.interval(request.confidence).T
    areas = pd.DataFrame(
        {
            "class": classes,
            f"mapped_{unit}": on_map,
            f"area_{unit}": estimates.areas.values,
            f"standard_error_{unit}": estimates.areas.standard_errors,
            f"lower_{unit}": lower,
            f"upper_{unit}": upper,
        }
    )
    write_table(areas, scratch / "areas.csv")
    counted = asdict(score_confusion(confusion_matrix(observed, predicted, len(classes))))
    metrics = asdict(score_confusion(estimates.shares * len(table)))
    del metrics["kappa_variance"]  # its formula is for points of equal weight
    metrics |= {
        "classes": classes,
        "confusion": counted["confusion"],
        "area_shares": estimates.shares.tolist(),
        "design": request.design or "stratified",
        "confidence": request.confidence,
        "areas": areas.to_dict("records"),
        "intervals": {
            "overall_accuracy": estimates.overall_accuracy.interval(request.confidence)[0].tolist(),
            "users_accuracy": estimates.users_accuracy.interval(request.confidence).tolist(),
            "producers_accuracy": estimates.producers_accuracy.interval(
                request.confidence
            ).tolist(),
        },
        "per_sample": counted,
    }
    warning = None
    if len(table) < drawn:
        warning = (
            f"Only {len(table):,} of the sample's {drawn:,} points count. The estimates hold only "
            "if the others are missing by chance, and not because they were hard to label."
        )
    page = report.area_page(mapped.band.name, places.name, metrics, unit, pictures, warning)
    return Assessment(
        metrics,
        table.assign(stratum=names[strata]),
        page,
        report.area_lines(metrics, unit),
        notes,
        warning,
    )


def _is_thin(strata: Integers, areas: Floats) -> Array:
    return np.asarray(
        np.bincount(strata, minlength=len(areas)) < 1 + (areas > NEGLIGIBLE_SHARE * areas.sum())
    )


def _recorded_strata(places: Places, unit: str) -> tuple[Array, Integers, Floats, int]:
    """As `sample` wrote them: names, each point's stratum, areas, and the points drawn."""
    table, columns = places.table, design_columns(unit)
    if not all(map(table.find, columns)):
        raise StandwiseError(
            f"{table.name} was drawn on another map, and only one of the two maps has a scale, so "
            "their areas cannot be compared. Draw a sample on this map."
        )
    name, *figures = map(table.column, columns)
    names, firsts, strata = np.unique(table.text(name), return_index=True, return_inverse=True)
    areas, points, total = recorded = np.array([table.numbers(column) for column in figures])
    if not (recorded > 0).all() or not np.allclose(recorded, recorded[:, firsts][:, strata]):
        raise StandwiseError(
            f"{table.name}: the columns {listed(columns)} are no longer as `sample` wrote them."
        )
    if (added := np.bincount(strata) > points[firsts]).any():
        raise StandwiseError(
            f"{table.name} has more points in {listed(names[added])} than were drawn, so it is no "
            "longer a probability sample. Remove those added, or draw a larger sample."
        )
    if not np.isclose(areas[firsts].sum(), total[0], rtol=1e-4):
        raise StandwiseError(
            f"{table.name} has lost all the points of a stratum, so areas cannot be estimated. "
            "Put them back."
        )
    return names, strata[places.kept], areas[firsts], int(points[firsts].sum())
