"""`assess`: a map against a raster, plots, labelled places or a probability sample."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from standwise.commands.assess import AssessRequest, AssessResult
from standwise.io.scenes.map_bands import MapBand, open_band
from standwise.io.writing.json_writer import write_json
from standwise.io.writing.table_writer import write_table
from standwise.jobs.assessing.areas import check_design
from standwise.jobs.assessing.classes import assess_classes
from standwise.jobs.assessing.quantity import assess_quantity
from standwise.jobs.assessing.references import Places, is_our_sample, open_reference, refuse
from standwise.jobs.opening import check_not_a_training_run, stage
from standwise.report.page import closing_sections
from standwise.specs import unknown

OUTPUTS = ("report.html", "metrics.json", "validation.csv", "difference.tif", "areas.csv")
CLASS_OPTIONS = ("against", "classes", "map_classes", "ignore", "design", "zero")
# Whole numbers with more different values than this are taken for heights or biomass.
MAX_UNNAMED_CLASSES = 30


def run(request: AssessRequest, resources: ExitStack) -> AssessResult:
    if request.kind not in (None, "classes", "quantity"):
        raise unknown("--kind of map", request.kind or "", ["classes", "quantity"])
    check_design(request)
    folder = Path(request.output).expanduser()
    mapped = open_band(request.map, resources, request.crs, request.band)
    reference = open_reference(request, mapped, resources)
    inputs = request.map, request.reference, request.against
    check_not_a_training_run(folder, "model.standwise")
    scratch = stage(folder, OUTPUTS, request.overwrite, inputs, resources)

    has_classes, guess = _has_classes(request, mapped, reference)
    if has_classes:
        refuse(request, ["units"], "a map of a quantity, and this one holds classes (see --kind)")
        found = assess_classes(request, mapped, reference, scratch, resources)
    else:
        refuse(request, CLASS_OPTIONS, "a class map, and this one holds a quantity (see --kind)")
        found = assess_quantity(request, mapped, reference, scratch)

    remarks = (
        reference.remarks
        if isinstance(reference, MapBand)
        else [*reference.table.notes, *reference.notes]
    )
    notes = [*guess, *mapped.notes(), *remarks, *found.notes]
    metrics = found.metrics | {"kind": "classes" if has_classes else "quantity"}
    write_json(metrics, scratch / "metrics.json")
    write_table(found.table, scratch / "validation.csv")
    sections = [*found.page.sections, *closing_sections(notes, request.command_line("assess"))]
    replace(found.page, sections=sections).write(scratch / "report.html")
    return AssessResult(
        summary=found.summary,
        notes=notes,
        warning=found.warning,
        files=[folder / name for name in OUTPUTS if (scratch / name).exists()],
        report=folder / "report.html",
        metrics=metrics,
        validation=found.table,
    )


def _has_classes(
    request: AssessRequest, mapped: MapBand, reference: MapBand | Places
) -> tuple[bool, list[str]]:
    """Whether the map holds classes, with a note if that is only a guess."""
    if request.kind:
        return request.kind == "classes", []
    if mapped.legend or mapped.has_colours:
        return True, []
    if mapped.units or request.units or mapped.codes is None:
        return False, []
    if (
        any(getattr(request, option) not in (None, (), []) for option in CLASS_OPTIONS[1:])
        or request.against is not None
    ):
        return True, []
    if isinstance(reference, MapBand):
        is_named = bool(reference.legend or reference.has_colours)
        values = reference.codes
    else:
        numbers, words = reference.table.parse_numbers(reference.column)
        numbers = numbers[np.isfinite(numbers)]
        is_named = len(words) > len(numbers) or is_our_sample(reference.table)
        values = None if (numbers % 1).any() else np.unique(numbers).tolist()
    if is_named or values is None:
        return is_named, []
    count = len({*mapped.codes, *values})
    taken, other = (
        ("classes", "quantity") if count <= MAX_UNNAMED_CLASSES else ("a quantity", "classes")
    )
    return taken == "classes", [
        f"The map and the reference hold {count} different whole numbers, which are taken as "
        f"{taken}. If that is wrong, add --kind {other}."
    ]
