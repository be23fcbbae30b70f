"""totals.csv: what the map holds, in all and stand by stand, with intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from standwise.arrays import Array
from standwise.assessment.totals import Estimate
from standwise.assessment.units import CO2_PER_CARBON, Total, total_of
from standwise.commands.options import PredictionOptions
from standwise.errors import listed
from standwise.io.grid import Grid, transformed
from standwise.jobs.mapping.design_estimates import FieldSample, estimate_from_design
from standwise.jobs.stands import Stands
from standwise.pipeline.mapping import Mapper
from standwise.pipeline.model import Model
from standwise.pipeline.quantity_mapping import QuantityMapper
from standwise.pipeline.targets import Classes, Quantity
from standwise.pipeline.zones import EMPTY, Zone, measure_zones
from standwise.results import MapSummary

if TYPE_CHECKING:
    from pandas import DataFrame

# Totals sample places tile by tile, so their tiles must not follow the memory or the workers.
TOTALS_TILE = 512
# Held-out errors already include this much land outside applicability.
USUAL_OUTSIDE_FRACTION = 0.25
WHOLE, ALL_STANDS = "whole map", "all stands"
OFF_MAP = "off the map"
NO_ESTIMATE = "unlike the training data throughout"
EXTRAPOLATED = "much is outside applicability, so the interval is wider"
FAILED_MODEL = "the model is no better than the mean"


@dataclass(frozen=True)
class Totals:
    table: DataFrame
    notes: list[str]


def write_totals(
    model: Model,
    mapper: Mapper,
    mapped: MapSummary,
    output_directory: Path,
    options: PredictionOptions,
    stands: Stands | None,
    sample: FieldSample | None,
    no_total_reason: str | None,
) -> Totals:
    """Write a row for the whole map, then one for each stand, and last one for their union."""
    import pandas as pd

    from standwise.io.writing.table_writer import write_table

    path, grid, scene = output_directory / "map.tif", mapper.grid, mapper.scene

    def measure(shapes: Sequence[Any]) -> list[Zone]:
        if isinstance(mapper, QuantityMapper):
            return measure_zones(path, grid, [], shapes, mapper if model.cell_m else None)
        # A class map does not say how much of an edge cell is on the image.
        footprint = transformed(scene.footprint, scene.grid.transform)
        return measure_zones(path, grid, [], shapely.intersection(shapes, footprint))

    if isinstance(model.target, Classes):
        whole = Zone.of_classes([mapped.class_ha.get(name, 0) for name in mapped.legend])
    else:
        whole = measure_zones(path, grid, mapper.reached(TOTALS_TILE), [None])[0]
        whole = replace(whole, no_estimate=mapped.no_estimate_ha)
    names, zones = [WHOLE], [whole]
    areas = [mapped.mapped_ha + mapped.left_out_ha + mapped.no_estimate_ha]
    if stands:
        union, stand_zones = shapely.union_all(stands.shapes), measure(list(stands.shapes))
        *stand_areas, union_area = shapely.area([*stands.shapes, union]).tolist()
        is_disjoint = math.isclose(sum(stand_areas), union_area, rel_tol=1e-6)
        names += [*stands.names, ALL_STANDS]
        zones += [*stand_zones, sum(stand_zones, EMPTY) if is_disjoint else measure([union])[0]]
        areas += [area * grid.metres_per_unit**2 / 1e4 for area in (*stand_areas, union_area)]
    rows = [_extent(*fields, grid) for fields in zip(names, areas, zones, strict=True)]
    notes = list(stands.notes) if stands else []
    if empty := [name for name, zone in zip(names, zones, strict=True) if _is_off_map(zone)]:
        notes.append(f"These stands lie off the map, and have no estimate: {listed(empty, 40)}.")
    if isinstance(model.target, Classes):
        rows = [_class_row(*pair, mapped.legend, grid) for pair in zip(rows, zones, strict=True)]
    else:
        designed = {}
        if sample and sample.is_probability_sample:
            pixel_side, confidence = scene.grid.transform.a, options.confidence
            designed = estimate_from_design(sample, whole, measure, pixel_side, confidence, notes)
        reason = no_total_reason or (None if model.target.beats_guessing else FAILED_MODEL)
        rows = _create_quantity_rows(model, grid, rows, zones, sample, designed, reason, options)
        notes += _explain_missing_totals(model.target, grid, rows)
    table = pd.DataFrame(rows)
    for name in ("totals.csv", "totals.xlsx"):
        write_table(table, output_directory / name)
    return Totals(table, notes)


def _create_quantity_rows(
    model: Model,
    grid: Grid,
    extents: list[dict[str, Any]],
    zones: list[Zone],
    sample: FieldSample | None,
    designed: dict[str, Estimate],
    no_total_reason: str | None,
    options: PredictionOptions,
) -> list[dict[str, Any]]:
    """Return model-based rows, with any design-based estimates in place of the whole map's."""
    target = model.target
    assert isinstance(target, Quantity)
    total = total_of(target.units) if grid.has_scale else None
    plots_m = None if sample is None else _centres(sample.shapes) * grid.metres_per_unit
    entries = [(0, method, estimate, "") for method, estimate in designed.items()]
    for index in range(bool(designed), len(zones)):
        zone, estimate = zones[index], Estimate(math.nan, math.nan)
        if not zone.mapped:
            remark = OFF_MAP if _is_off_map(zone) else NO_ESTIMATE
        elif no_total_reason:
            remark = no_total_reason
        else:
            estimate = _estimate_zone(model, zone, plots_m, grid, options.confidence)
            remark = EXTRAPOLATED if _compute_extrapolated_fraction(zone) else ""
        entries.append((index, "model-based", estimate, remark))
    return [
        _quantity_row(extents[index], method, estimate, target, total, options)
        | {f"no_estimate_{grid.area_unit}": grid.told_area(zones[index].no_estimate)}
        | {"remark": remark}
        for index, method, estimate, remark in entries
    ]


def _explain_missing_totals(target: Quantity, grid: Grid, rows: list[dict[str, Any]]) -> list[str]:
    notes = []
    if rows[0]["remark"] == FAILED_MODEL:
        notes.append(
            "If the plots are a probability sample, --design gives a total that needs no model."
        )
    elif not grid.has_scale:
        notes.append("There is a mean but no total: the picture has no scale.")
    elif target.units and "total" not in rows[0]:
        notes.append(
            f"There is a mean but no total: '{target.units}' is not per ha, m2, km2 or acre."
        )
    return notes


def _is_off_map(zone: Zone) -> bool:
    return not (zone.mapped or zone.no_estimate)


def _centres(shapes: Array) -> Array:
    return np.asarray(shapely.get_coordinates(shapely.centroid(shapes)))


def _extent(name: str, area_ha: float, zone: Zone, grid: Grid) -> dict[str, Any]:
    return {
        "stand": name,
        f"area_{grid.area_unit}": grid.told_area(area_ha),
        f"mapped_{grid.area_unit}": grid.told_area(zone.mapped),
        "share_unmapped": round(max(1 - zone.mapped / area_ha, 0), 6),
        "share_outside_applicability": zone.outside / zone.mapped if zone.mapped else math.nan,
    }


def _class_row(row: dict[str, Any], zone: Zone, classes: list[str], grid: Grid) -> dict[str, Any]:
    extent = {key: value for key, value in row.items() if key != "share_outside_applicability"}
    return extent | {
        f"{name} ({grid.area_unit})": grid.told_area(zone.by_code[code])
        if zone.mapped
        else math.nan
        for code, name in enumerate(classes, 1)
        if name
    }


def _compute_extrapolated_fraction(zone: Zone) -> float:
    """Return how far the area outside applicability exceeds the usual, from 0 to 1."""
    excess = zone.outside / zone.mapped - USUAL_OUTSIDE_FRACTION
    return max(excess, 0) / (1 - USUAL_OUTSIDE_FRACTION)


def _estimate_zone(
    model: Model, zone: Zone, plots_m: Array | None, grid: Grid, confidence: float
) -> Estimate:
    assert isinstance(model.target, Quantity) and model.error_model
    # Land that canopy heights show to be treeless adds no error.
    modelled_ha = zone.mapped - zone.zero * bool(model.canopy_rule)
    if modelled_ha < 1e-9 * zone.mapped:
        return Estimate(0, 0)
    places_m = zone.places[:, 1:] * grid.metres_per_unit
    half_width = model.target.residuals.half_width(modelled_ha, places_m, plots_m, confidence)
    if extrapolated_fraction := _compute_extrapolated_fraction(zone):
        # An extrapolation errs in one direction throughout, so nothing averages out.
        mean_dissimilarity = np.array(zone.dissimilarity / zone.outside)
        plot_half_width = model.error_model.compute_half_widths(
            np.array(zone.total / modelled_ha),
            model.applicability.divide_by_threshold(mean_dissimilarity),
            confidence,
        )
        half_width = math.hypot(half_width, extrapolated_fraction * plot_half_width)
        half_width = half_width if math.isfinite(half_width) else math.nan
    return Estimate(zone.total / zone.mapped, half_width * modelled_ha / zone.mapped)


def _quantity_row(
    row: dict[str, Any],
    method: str,
    estimate: Estimate,
    target: Quantity,
    total: Total | None,
    options: PredictionOptions,
) -> dict[str, Any]:
    """Totals are over the mapped part."""
    mean, reach = estimate
    bounds = {
        "": mean,
        "_lower": float(np.maximum(mean - reach, target.floor)),
        "_upper": mean + reach,
    }
    factors = {"mean": 1.0}
    if total:
        factors["total"] = row["mapped_ha"] * total.per_hectare
    if total and total.is_mass:
        factors["carbon"] = factors["total"] * options.carbon_fraction
        factors["co2e"] = factors["carbon"] * CO2_PER_CARBON
    values = {
        name + end: factor * value
        for name, factor in factors.items()
        for end, value in bounds.items()
    }
    units = {"units": target.units or ""} | ({"total_units": total.unit} if total else {})
    return row | {"method": method, "confidence": options.confidence} | values | units
