"""The sentences on a map's area and content, for the terminal and the report."""

from standwise.errors import listed
from standwise.io.writing.legends import get_unknown_name
from standwise.lengths import picture_pixels
from standwise.pipeline.model import Model
from standwise.pipeline.targets import Classes, Quantity
from standwise.report.wording import figure
from standwise.results import MapSummary


def extent(hectares: float, mapped: MapSummary) -> str:
    """A picture of unknown scale has no hectares to speak of."""
    return figure(hectares, "ha") if mapped.has_scale else f"{picture_pixels(hectares):,.0f} px"


def get_reported_mean(target: Quantity, mapped: MapSummary) -> float | None:
    """Return the map's mean, unless the model is too poor for it to be an estimate."""
    return mapped.mean if target.beats_guessing else None


def map_lines(model: Model, mapped: MapSummary | None) -> list[str]:
    if mapped is None:
        return []
    pixels = f"{model.imagery.resolution_m:.3g} m pixels"
    support = f"{mapped.cell_m:.4g} m cells, from {pixels}" if model.cell_m else pixels
    if not mapped.has_scale:
        support = f"{mapped.cell_m:.4g}-pixel cells"
    if isinstance(model.target, Classes):
        largest = sorted(mapped.class_ha.items(), key=lambda item: -item[1])
        shares = (f"{name} {area / mapped.mapped_ha:.0%}" for name, area in largest if area)
        content = f"; {listed(shares, 6)}"
    else:
        mean = get_reported_mean(model.target, mapped)
        content = "" if mean is None else f"; the mean is {figure(mean, model.target.units)}"
    lines = [f"Mapped {extent(mapped.mapped_ha, mapped)} in {support}{content}."]
    if mapped.outside_ha:
        name = get_unknown_name(mapped.legend)
        is_marked = mapped.class_ha.get(name, 0) >= 0.999 * mapped.outside_ha
        marked = f", and is mapped as {name}; --classify-all names it" * is_marked
        lines.append(
            f"{mapped.outside_ha / mapped.mapped_ha:.1%} of it is unlike the training data "
            f"(outside applicability){marked}."
        )
    if mapped.no_estimate_ha:
        lines.append(
            f"A further {extent(mapped.no_estimate_ha, mapped)} is far outside the training data, "
            "as water, fields, roads and cloud are. It has no estimate, and is in no total."
        )
    if mapped.left_out_ha:
        reason = (
            f"with too little data around it for a {'cell' if model.chips else model.target.noun}"
            if model.cell_m
            else "where a feature is missing"
        )
        lines.append(f"Left out {extent(mapped.left_out_ha, mapped)} of imagery, {reason}.")
    return lines
