"""What the user is told about a cloud, from what reading it has found."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from standwise.errors import StandwiseError, counted, listed
from standwise.io.clouds.cloud import MAX_DEPTH, Cloud
from standwise.io.projections import same_crs
from standwise.limits import TALLEST_TREE_M
from standwise.methods.point_rows import METRE
from standwise.methods.terrain import REACH

MAX_DATUM_OFFSET_M = 0.5
MAX_IMPOSSIBLE_FRACTION = 0.1  # of the points: far under the terrain, or higher than any tree


def cloud_notes(cloud: Cloud) -> list[str]:
    """What was assumed or dropped, in the files read so far."""
    found = cloud.findings.of("file")
    read = {file: facts for file in cloud.files if (facts := found.get((str(file.path),)))}
    unplaced = [file for file in cloud.files if file.file.crs is None]
    unit = "metres" if cloud.metres_per_unit == 1 else f"units of {cloud.metres_per_unit:.4g} m"
    by_file: dict[str, Sequence[Any]] = {
        f"No CRS can be read from {{}}: coordinates are taken to be in {unit}. "
        "--crs gives one.": unplaced,
        f"Points of {{}} were moved to {cloud.crs and cloud.crs.name}.": [
            file for file in cloud.files if not same_crs(file.file.crs, cloud.crs)
        ],
        "No vertical unit is stated in {}: z is taken to be in feet, like x and y.": [
            file
            for file in cloud.files
            if not file.file.states_z_unit and file.file.metres_per_z != 1
        ],
        "In {}, z is height above the ground already, so the terrain is 0.": [
            file for file, facts in read.items() if facts["holds heights"]
        ],
        "There is no ground class in {}, so a filter found the ground. It needs points under "
        "the trees: for a cloud made from photographs, give --dtm.": [
            file
            for file, facts in read.items()
            if not (facts["has ground"] or facts["holds heights"] or cloud.dtm)
        ],
        "The ground class of {} lies above other points, so it was ignored"
        f"{'' if cloud.dtm else ', and a filter found the ground'}.": [
            file
            for file, facts in read.items()
            if facts["has ground"] and not (facts["has valid ground"] or facts["holds heights"])
        ],
        "The power-line classes of {} have too many points for wires, and count as vegetation.": [
            file for file, facts in read.items() if facts["has trees in power line classes"]
        ],
    }
    notes = [
        text.replace("{}", listed((file.name for file in files), 3))
        for text, files in by_file.items()
        if files
    ]
    if cloud.empty_files:
        notes.append(f"There are no points in {listed(cloud.empty_files, 3)}.")
    lacking = f"outside {cloud.dtm.name}" if cloud.dtm else f"over {REACH // METRE} m from ground"
    dropped = {
        "classed as noise": sum(facts["noise"] for facts in read.values()),
        "withheld": sum(facts["withheld"] for facts in read.values()),
        "classed as wires or towers": sum(
            facts["power lines"]
            for facts in read.values()
            if not facts["has trees in power line classes"]
        ),
        "repeated by overlapping files": _total(cloud, "duplicates"),
        f"over {MAX_DEPTH // METRE} m under the terrain": _total(cloud, "underground"),
        "isolated far above or below the rest": _total(cloud, "outliers"),
        lacking: _total(cloud, "groundless"),
    }
    if reasons := [f"{counted(n, 'point')} {why}" for why, n in dropped.items() if n]:
        notes.append(f"Left out: {', '.join(reasons)}.")
    if building_count := sum(facts["buildings"] for facts in read.values()):
        notes.append(
            f"The height is 0 at {counted(building_count, 'point')} classed as building or bridge."
        )
    in_gaps = _total(cloud, "in gaps")
    if in_gaps > 0.05 * sum(file.file.count for file in read):
        notes.append(
            f"The terrain under {counted(in_gaps, 'point')} is extrapolated: they lie beyond "
            "the ground points, or in wide gaps between them."
        )
    return notes


def check_heights(cloud: Cloud) -> None:
    """Raise if the heights computed so far show the terrain or the vertical unit to be wrong."""
    _check_datum(cloud)
    counts = np.reshape(list(cloud.findings.of("heights").values()), (-1, 3)).sum(axis=0)
    under_fraction, high_fraction = counts[1:] / max(counts[0], 1)
    if max(under_fraction, high_fraction) <= MAX_IMPOSSIBLE_FRACTION:
        return
    position = (
        f"{MAX_DEPTH // METRE} m under"
        if under_fraction > high_fraction
        else f"{TALLEST_TREE_M:g} m above"
    )
    hint = (
        f"{cloud.dtm.name} and the cloud may differ in vertical datum or unit."
        if cloud.dtm
        else "Its ground class or its vertical unit may be wrong: give a terrain model with --dtm, "
        "or the unit with --crs, as in --crs EPSG:26917+6360."
    )
    raise StandwiseError(
        f"{max(under_fraction, high_fraction):.0%} of the points of {cloud.name} lie over "
        f"{position} the terrain. {hint}"
    )


def _check_datum(cloud: Cloud) -> None:
    """Raise if the given terrain model disagrees with the open ground read so far."""
    heights = np.concatenate([np.empty(0), *cloud.findings.of("open ground").values()])
    if cloud.dtm is None or len(heights) < 10:
        return
    if abs(offset := np.median(heights)) > MAX_DATUM_OFFSET_M:
        raise StandwiseError(
            f"On open ground the cloud lies {abs(offset):.1f} m "
            f"{'above' if offset > 0 else 'below'} {cloud.dtm.name}, so every height would be "
            f"wrong by as much. The two may differ in vertical datum or unit: add {offset:+.2f} m "
            "to the terrain model, or leave out --dtm if the cloud has points on the ground."
        )


def _total(cloud: Cloud, kind: str) -> int:
    return sum(cloud.findings.of(kind).values())
