"""`change`: where two class maps differ."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd

from standwise.arrays import Array, Floats, Integers
from standwise.commands.assess import ChangeRequest, ChangeResult
from standwise.errors import StandwiseError, listed
from standwise.io.grid import Grid, Window
from standwise.io.names import name_key
from standwise.io.scenes.map_bands import MapBand, common_grid, open_band, shared_tiles
from standwise.io.scenes.previews import map_preview
from standwise.io.writing.cog import check_room, write_cog
from standwise.io.writing.legends import write_attribute_table
from standwise.io.writing.table_writer import write_table
from standwise.jobs.assessing.class_identity import (
    check_code_pairing,
    check_decoded_names,
    is_paired_by_code,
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
from standwise.jobs.opening import check_not_a_training_run, stage
from standwise.limits import MAX_CLASSES
from standwise.parallel import in_parallel
from standwise.pipeline.sieve import Sieve
from standwise.report import change as report
from standwise.report.wording import figure
from standwise.specs import unknown

OUTPUTS = ("map.tif", "change.csv", "report.html")
NAMING_OPTIONS = "--before-classes and --after-classes"
MAX_SAMPLED_TILES = 32
Transitions = dict[tuple[int, int], str]  # the name for each class before and after


def run(request: ChangeRequest, resources: ExitStack) -> ChangeResult:
    folder = Path(request.output).expanduser()
    before = open_band(request.before, resources, request.crs)
    bands = before, open_band(request.after, resources, request.crs, beside=before)
    grid = common_grid(bands, coarsest=True)
    check_not_a_training_run(folder, "model.standwise")
    scratch = stage(folder, OUTPUTS, request.overwrite, [request.before, request.after], resources)
    namings, notes = _name_classes(request, bands)
    classes = one_list(name for naming in namings for name in naming.names.values())
    if is_paired_by_code(*namings):
        matrix = _sample_confusion(bands, namings, classes, grid)
        check_code_pairing(matrix, classes, *namings, NAMING_OPTIONS)
    if lone := [
        name for name in classes if not all(name_key(name) in each.keys for each in namings)
    ]:
        notes.append(f"Only one of the maps has {listed(lone)}, so all of that shows as change.")
    numbers = [naming.numbers(classes) for naming in namings]
    if request.target is None:
        transitions = _all_transitions(classes)
    else:
        followed = _followed(str(request.target), namings[0], classes)
        numbers = [
            {code: int(at not in followed) for code, at in each.items() if at != NO_CLASS}
            for each in numbers
        ]
        classes = ["+".join(classes[at] for at in followed)]
        rest = "stable rest" if name_key(classes[0]) == "other" else "stable other"
        transitions = {(0, 0): f"stable {classes[0]}", (1, 0): "gain", (0, 1): "loss", (1, 1): rest}

    maps = [ClassMap(band, each) for band, each in zip(bands, numbers, strict=True)]
    hectares, sieved_ha, lone_ha = _write_map(request, maps, grid, transitions, scratch / "map.tif")
    areas, unit = grid.told_area(hectares), grid.area_unit
    if sieved_ha:
        notes.append(
            f"{figure(grid.told_area(sieved_ha), unit)} of change in patches under "
            f"{request.min_patch:g} {'m²' if grid.has_scale else unit} keep their earlier class."
        )
    if lone_ha:
        notes.append(
            f"Left out {figure(grid.told_area(lone_ha), unit)} where the maps overlap but only one "
            "has data."
        )
    notes += [*before.notes(), *bands[1].remarks]
    stable, earlier, later = areas.diagonal(), areas.sum(axis=1), areas.sum(axis=0)
    columns = {
        f"before_{unit}": earlier,
        f"after_{unit}": later,
        f"stable_{unit}": stable,
        f"gain_{unit}": later - stable,
        f"loss_{unit}": earlier - stable,
    }
    table = pd.DataFrame(
        {"class": classes} | {name: each[: len(classes)].round(8) for name, each in columns.items()}
    )
    write_table(table, scratch / "change.csv")
    by_class = {name: float(areas[pair]) for pair, name in transitions.items()}
    changed = max(float(areas.sum() - stable.sum()), 0)
    changes = report.Changes(before.name, bands[1].name, grid, by_class, changed, table)
    report.page(
        changes, map_preview(scratch / "map.tif"), notes, request.command_line("change")
    ).write(scratch / "report.html")
    return ChangeResult(
        summary=report.lines(changes),
        notes=notes,
        warning=report.CAUTION,
        files=[folder / name for name in OUTPUTS],
        map=folder / "map.tif",
        report=folder / "report.html",
        class_ha={name: float(hectares[pair]) for pair, name in transitions.items()},
        table=table,
    )


def _name_classes(
    request: ChangeRequest, bands: Sequence[MapBand]
) -> tuple[tuple[Naming, Naming], list[str]]:
    """Return the classes of both maps, without ground that is unknown or nodata, and notes."""
    before, after = namings = Naming.of(bands[0]), Naming.of(bands[1])
    separate_unknown(namings)
    notes = [
        *rename([before], request.before_classes, "--before-classes"),
        *rename([after], request.after_classes, "--after-classes"),
        *rename(namings, request.map_classes, "--map-classes"),
        *resolve_zero(namings, request.zero),
    ]
    for name in {naming.unknown_name for naming in namings} - {None}:
        notes.append(f"Ground that either map calls {name} is treated as having no data.")
    for naming in namings:
        if naming.unknown_name:
            del naming.names[str(naming.unknown_code)]
    notes += filter(None, [match(before, after, NAMING_OPTIONS)])
    check_zero(namings)
    check_decoded_names(namings)
    return namings, notes


def _sample_confusion(
    bands: Sequence[MapBand], namings: Sequence[Naming], classes: Sequence[str], grid: Grid
) -> Integers:
    """Count the pixels by class before and after, in tiles spread over the shared ground."""
    readers = [
        ClassMap(b, n.numbers(classes)).on(grid) for b, n in zip(bands, namings, strict=True)
    ]
    windows, size = shared_tiles(bands, grid, None)[0], len(classes) + 1

    def count_pairs(window: Window) -> Integers:
        before, after = (read(window).astype(np.int32).ravel() + 1 for read in readers)
        return np.bincount(before * size + after, minlength=size**2)

    sampled_windows = windows[:: len(windows) // MAX_SAMPLED_TILES + 1]
    counts = sum(in_parallel(count_pairs, sampled_windows, "Matching the classes"))
    return np.reshape(counts, (size, size))[1:, 1:]


def _all_transitions(classes: Sequence[str]) -> Transitions:
    if len(classes) ** 2 > MAX_CLASSES:
        raise StandwiseError(
            f"{len(classes)} classes can change in too many ways for one map. Choose one with "
            f"--class: {listed(classes, 40)}."
        )
    stable = {(at, at): f"stable {name}" for at, name in enumerate(classes)}
    return stable | {
        (old, new): f"{classes[old]} to {classes[new]}"
        for old, new in permutations(range(len(classes)), 2)
    }


def _followed(text: str, naming: Naming, classes: Sequence[str]) -> list[int]:
    """The classes that --class names, or else gives by the earlier map's codes."""
    places = naming.numbers(classes) | {name_key(name): at for at, name in enumerate(classes)}
    words = [text] if name_key(text) in places else text.split("+")
    for word in words:
        if name_key(word) not in places:
            raise unknown("class", word, classes)
    return sorted({places[name_key(word)] for word in words})


def _write_map(
    request: ChangeRequest,
    maps: Sequence[ClassMap],
    grid: Grid,
    transitions: Transitions,
    path: Path,
) -> tuple[Floats, float, float]:
    """Hectares by class before and after, those in small patches, and those on one map only."""
    readers = [each.on(grid) for each in maps]
    windows, _ = shared_tiles([each.band for each in maps], grid, request.tile_size)
    classes = max(transitions)[0] + 1
    codes = np.zeros((classes + 1, classes + 1), np.uint8)  # the last row and column are NO_CLASS
    pairs = tuple(np.transpose(list(transitions)))
    codes[pairs] = np.arange(1, len(transitions) + 1)

    def changes(window: Window) -> Integers:
        before, after = (read(window) for read in readers)
        return np.where(before != after, codes[before, after], 0)

    fewest = request.min_patch / grid.pixel_m**2 - 1e-6
    sieve = Sieve(changes, windows, fewest) if fewest > 1 else None

    def compare(window: Window) -> tuple[Window, Array, Array]:
        before, after = (read(window) for read in readers)
        small = sieve.too_small(window) if sieve else np.zeros(window.shape, bool)
        tile = codes[before, np.where(small, before, after)]
        lone = (before == NO_CLASS) != (after == NO_CLASS)
        return (
            window,
            tile,
            np.r_[
                np.bincount(tile.ravel(), minlength=len(transitions) + 1)[1:],
                small.sum(),
                lone.sum(),
            ],
        )

    check_room(path, sum(window.size for window in windows))
    totals = np.zeros(len(transitions) + 2, int)
    with write_cog(path, grid, ["change"], classes=list(transitions.values())) as write:
        for window, tile, counts in in_parallel(compare, windows, "Comparing"):
            write(window, tile[None])
            totals += counts
        if not totals[:-2].any():
            raise StandwiseError(
                f"{maps[0].band.name} and {maps[1].band.name} have data in no pixel in common."
            )
    write_attribute_table(path, list(transitions.values()), totals[:-2].tolist())
    hectares = np.zeros((classes, classes))
    hectares[pairs] = totals[:-2] * grid.pixel_ha
    return hectares, totals[-2] * grid.pixel_ha, totals[-1] * grid.pixel_ha
