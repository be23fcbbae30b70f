"""A class map, or two, against a class raster or labelled places."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from standwise.arrays import Array, Booleans, Integers
from standwise.assessment.tallies import MIN_GROUPS, Tally
from standwise.commands.assess import AssessRequest
from standwise.errors import StandwiseError, counted, listed
from standwise.io.grid import Window
from standwise.io.labels.date_classes import check_no_date_classes
from standwise.io.names import name_key
from standwise.io.scenes.map_bands import TILE_SIDE, MapBand, open_band
from standwise.io.scenes.masks import centres_inside
from standwise.jobs.assessing.areas import assess_sample
from standwise.jobs.assessing.class_identity import (
    check_code_pairing,
    check_decoded_names,
    check_synonyms,
)
from standwise.jobs.assessing.class_maps import (
    NO_CLASS,
    ClassMap,
    Naming,
    check_zero,
    match,
    one_list,
    rename,
    resolve_zero,
    separate_unknown,
)
from standwise.jobs.assessing.references import Assessment, Cells, Places, is_our_sample, refuse
from standwise.jobs.training.crowns import undissolved
from standwise.parallel import in_parallel
from standwise.pipeline.samples import with_area
from standwise.report import assessment_classes as report
from standwise.report.maps import class_map
from standwise.report.page import Picture
from standwise.specs import unknown

REMEDY = "--classes or --map-classes"


@dataclass(frozen=True)
class _Compared:
    noun: str
    method: str
    units: Tally  # of labels, or of a raster's pixels
    pixels: Tally
    table: pd.DataFrame
    notes: list[str]


def assess_classes(
    request: AssessRequest,
    mapped: MapBand,
    reference: MapBand | Places,
    scratch: Path,
    resources: ExitStack,
) -> Assessment:
    bands = [mapped]
    if request.against is not None:
        bands.append(open_band(request.against, resources, request.crs, beside=mapped))
    namings, theirs, notes = _namings(request, bands, reference)
    classes = one_list(name for naming in (*namings, theirs) for name in naming.names.values())
    maps = [
        ClassMap(band, naming.numbers(classes)) for band, naming in zip(bands, namings, strict=True)
    ]
    if unmapped := [
        name for name in one_list(theirs.names.values()) if not namings[0].look_up(name)
    ]:
        notes.append(
            f"The map has no class {listed(unmapped)}, so it is wrong wherever the reference has. "
            "See --classes and --ignore."
        )

    if isinstance(reference, MapBand):
        truth = ClassMap(reference, theirs.numbers(classes))
        compared, drawn = _against_raster(request, maps, truth, classes), [*maps, truth]
        _check_identity(compared.units, classes, namings, theirs)
    else:
        is_sample = request.design is not None or is_our_sample(reference.table)
        if is_sample:
            refuse(
                request, ["against", "group", "ignore"], "labels that are not a probability sample"
            )
        elif len((labels := undissolved(reference.labels, reference.column)).ids) > len(
            reference.kept
        ):
            reference.replace_labels(labels)
        compared = _against_labels(request, maps, reference, theirs.numbers(classes), classes)
        drawn = maps
        _check_identity(compared.units, classes, namings, theirs)
        if is_sample:
            found = assess_sample(
                request,
                maps[0],
                reference,
                compared.table,
                classes,
                _pictures(maps, classes),
                scratch,
            )
            return replace(found, notes=[*notes, *found.notes])

    metrics = compared.units.scores(len(classes), request.seed)
    metrics["classes"] = classes
    by_pixel = compared.pixels.counts.sum() != metrics["n"]
    metrics["per_sample"] = (
        compared.pixels.scores(len(classes), request.seed) if by_pixel else dict(metrics)
    )
    metrics["commonest_only"] = float(np.sum(metrics["confusion"], axis=0).max() / metrics["n"])
    if (unknown_name := namings[0].unknown_name) and name_key(unknown_name) not in theirs.keys:
        share = sum(metrics["confusion"][classes.index(unknown_name)]) / metrics["n"]
        if 0 < share < 1:
            rest = metrics["overall_accuracy"] / (1 - share)
            notes.append(
                f"The map calls {share:.1%} {unknown_name}, which counts as wrong. On the rest, "
                f"accuracy is {rest:.2f}."
            )
    if len(maps) > 1:
        metrics["against"] = _second_map(compared.units, len(classes), request.seed) | {
            "map": bands[1].name
        }
        if by_pixel:
            metrics["against"]["per_sample"] = _second_map(
                compared.pixels, len(classes), request.seed
            )
    if metrics["groups"] < MIN_GROUPS:
        notes.append(
            f"Intervals need at least {MIN_GROUPS} labels, groups or blocks, so there are none."
        )
    page = report.class_page(
        mapped.name,
        reference.name,
        compared.noun,
        compared.method,
        metrics,
        _pictures(drawn, classes),
    )
    return Assessment(
        metrics,
        compared.table,
        page,
        report.class_lines(compared.noun, metrics),
        [*notes, *compared.notes],
    )


def _second_map(tally: Tally, classes: int, seed: int) -> dict[str, Any]:
    return tally.scores(classes, seed, map_number=1) | tally.compared(classes, seed)


def _namings(
    request: AssessRequest, bands: Sequence[MapBand], reference: MapBand | Places
) -> tuple[list[Naming], Naming, list[str]]:
    """Return the classes of the maps, those of the reference, and notes."""
    namings = [Naming.of(band) for band in bands]
    if isinstance(reference, MapBand):
        theirs = Naming.of(reference)
    else:
        names = {text: text for text in reference.table.text(reference.column) if text}
        theirs = Naming(reference.name, names, [reference.name.partition(", sheet '")[0]])
    separate_unknown([*namings, theirs])
    notes = [
        *rename(namings, request.map_classes, "--map-classes"),
        *rename([theirs], request.classes, "--classes"),
    ]
    ignored_values = {name: theirs.look_up(name) for name in map(str, request.ignore)}
    if isinstance(reference, MapBand):
        notes += resolve_zero([*namings, theirs], request.zero)
        has_lone_zero = theirs.names.get("0") == "0" and not any(n.look_up("0") for n in namings)
        if has_lone_zero and request.zero is None:
            del theirs.names["0"]
            notes.append(
                f"The map has no class 0, so 0 in {reference.name} is taken as unlabelled."
            )
        if namings[0].has_legend and "0" in namings[0].keys:
            theirs.is_zero_settled = True
    else:
        is_labelled = "0" in theirs.names and not any("0" in v for v in ignored_values.values())
        notes += resolve_zero(namings, request.zero or ("class" if is_labelled else None))
        map_keys = namings[0].keys
        unmapped = [name for name in theirs.names.values() if name_key(name) not in map_keys]
        ignored = {value for values in ignored_values.values() for value in values}
        check_no_date_classes([name for name in unmapped if name not in ignored], reference.name)
    notes += filter(None, [match(namings[0], other, REMEDY) for other in (theirs, *namings[1:])])
    for name, values in ignored_values.items():
        if not (values := values or theirs.look_up(name)):
            raise unknown("class for --ignore", name, dict.fromkeys(theirs.names.values()))
        theirs.names = {value: kept for value, kept in theirs.names.items() if value not in values}
    if not theirs.names:
        raise StandwiseError(f"--ignore leaves no class of {reference.name}.")
    check_decoded_names([*namings, theirs])
    return namings, theirs, notes


def _check_identity(
    tally: Tally, classes: Sequence[str], namings: Sequence[Naming], reference: Naming
) -> None:
    """Stop if the confusion shows that a map and the reference differ in codes or names."""
    for naming, predicted in zip(namings, tally.predicted, strict=True):
        matrix = np.zeros((len(classes), len(classes)), int)
        np.add.at(matrix, (predicted, tally.observed), tally.counts)
        if "0" in classes and (matrix + matrix.T)[classes.index("0")].any():
            check_zero([naming, reference])
        check_code_pairing(matrix, classes, naming, reference, REMEDY)
        check_synonyms(matrix, classes, naming, reference)


def _pictures(maps: Sequence[ClassMap], classes: Sequence[str]) -> list[Picture]:
    grid = maps[0].band.scene.grid
    previews = ((each, each.band.preview(grid)) for each in maps)
    return [
        class_map(each.classes_of(values) + 1, grid, classes, each.band.name)
        for each, values in previews
        if values is not None
    ]


def _named(classes: Sequence[str], observed: Array, predicted: Array) -> dict[str, Array]:
    names = np.array(classes, object)
    columns = zip(
        ("observed", "predicted", "predicted_by_other"), (observed, *predicted), strict=False
    )
    return {column: names[codes.astype(int)] for column, codes in columns}


def _against_raster(
    request: AssessRequest, maps: Sequence[ClassMap], truth: ClassMap, classes: Sequence[str]
) -> _Compared:
    cells = Cells(request, [*(each.band for each in maps), truth.band], coarsest=False)
    readers = [each.on(cells.grid) for each in (truth, *maps)]

    def compare(window: Window) -> tuple[Tally, Array, int]:
        planes = np.array([read(window) for read in readers])
        valid = (planes != NO_CLASS).all(axis=0)
        places, values = cells.places(valid, window), planes[:, valid]
        tally = Tally.of(cells.blocks(*places), values[0], values[1:])
        return tally, cells.draw.candidates(*places, *values), int((planes[0] != NO_CLASS).sum())

    tallies, labelled = [], 0
    for tally, candidates, count in in_parallel(compare, cells.windows, "Comparing"):
        tallies.append(tally)
        labelled += count
        cells.draw.add(candidates)
    tally = Tally.joined(tallies)
    available = int(tally.counts.sum())
    notes = cells.notes(available, "pixel")
    if labelled > available:
        notes.append(
            f"Left out {labelled - available:,} of {counted(labelled, 'labelled pixel')}, which "
            "are not mapped."
        )
    drawn = cells.draw.cells()
    if request.samples:
        tally = Tally.of(cells.blocks(*drawn[:2]), drawn[2], drawn[3:])
    table = cells.table(drawn[0], drawn[1], **_named(classes, drawn[2], drawn[3:]))
    return _Compared("pixel", cells.method("pixel"), tally, tally, table, notes)


def _against_labels(
    request: AssessRequest,
    maps: Sequence[ClassMap],
    places: Places,
    numbers: dict[str, int],
    classes: Sequence[str],
) -> _Compared:
    texts = places.table.text(places.column)
    observed = np.array([numbers.get(text, NO_CLASS) for text in texts])
    places.leave_out(np.array(texts) == "", "label", f"with no {places.column}")
    places.leave_out(observed == NO_CLASS, "label", "of ignored classes")
    grid = maps[0].band.scene.grid
    shapes, readers = places.in_pixels(grid, "label"), [each.on(grid) for each in maps]

    def count(label: int) -> Tally:
        return _under(shapes[label], grid.window, readers, label, observed[label])

    pixels = Tally.joined(
        list(in_parallel(count, np.flatnonzero(places.kept).tolist(), "Reading the map"))
    )
    places.leave_out(~np.isin(np.arange(len(shapes)), pixels.groups), "label", "on no mapped pixel")
    votes = np.zeros((len(maps), len(shapes), len(classes)), int)
    for map_votes, predicted in zip(votes, pixels.predicted, strict=True):
        np.add.at(map_votes, (pixels.groups, predicted), pixels.counts)
    kept, groups = places.kept, places.groups(request.group)
    predicted = votes[:, kept].argmax(axis=2)
    table = pd.DataFrame(
        {
            "id": places.ids[kept],
            **_named(classes, observed[kept], predicted),
            "pixels": votes[0, kept].sum(axis=1),
        }
    )
    method = (
        "A polygon is given the commonest class of the pixels whose centres it holds, and a point "
        "the class of its pixel. Intervals are 90%, from resampling whole "
        f"{'groups of ' * bool(request.group)}labels."
    )
    by_label = Tally.of(groups[kept], observed[kept], predicted)
    return _Compared(
        "label", method, by_label, replace(pixels, groups=groups[pixels.groups]), table, []
    )


def _under(
    shape: Any,
    whole: Window,
    readers: Sequence[Callable[[Window], Integers]],
    label: int,
    observed: int,
) -> Tally:
    tallies = []
    for window, inside in _pixels_of(shape, whole):
        values = np.array([read(window)[inside] for read in readers])
        values = values[:, (values != NO_CLASS).all(axis=0)]
        tallies.append(
            Tally.of(np.full(values.shape[1], label), np.full(values.shape[1], observed), values)
        )
    return Tally.joined(tallies)


def _pixels_of(shape: Any, whole: Window) -> Iterator[tuple[Window, Booleans]]:
    """Tile by tile. A polygon that holds no pixel's centre gets the pixel that it is in."""
    is_tiny = True
    if shape.geom_type != "Point":
        shape = with_area(shape)
        for window in Window.covering(*shape.bounds).within(whole).split(TILE_SIDE):
            if (inside := centres_inside(shape, window)).any():
                is_tiny = False
                yield window, inside
    if is_tiny:
        point = shape.representative_point()
        yield Window(math.floor(point.y), math.floor(point.x), 1, 1), np.ones((1, 1), bool)
