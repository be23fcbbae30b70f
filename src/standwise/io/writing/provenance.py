"""Whether an existing file is an unedited result of standwise, which --overwrite may replace."""

from collections.abc import Mapping
from enum import Enum, auto
from pathlib import Path

from standwise.io.writing.checksums import RASTER_SUFFIXES, compute_checksum
from standwise.io.writing.recognition import (
    has_original_legend,
    has_output_format,
    is_simulated_input,
)

LISTING = ".standwise-files"
# `assess`, `change` and `study` write these before their report, and do not list them.
REPORTED_NAMES = ("metrics.json", "validation.csv", "areas.csv", "change.csv", "results.csv")
# Copying a directory gives its files new modification times, in any order.
COPY_TOLERANCE_S = 2


class Provenance(Enum):
    UNEDITED = auto()
    UNVERIFIED = auto()  # it has the format of a result, but an edit cannot be ruled out
    EDITED = auto()
    FOREIGN = auto()


def read_listing(directory: Path) -> list[str]:
    """Return the names of the files that the last model run or study wrote in `directory`."""
    listing = directory / LISTING
    return listing.read_text(encoding="utf-8").splitlines() if listing.exists() else []


def determine_provenance(path: Path, manifest: Mapping[str, list[str]]) -> Provenance:
    """Classify `path` by its checksum in `manifest`, or without one by its format and mtime."""
    if not path.is_file():
        return Provenance.FOREIGN
    if path.name in manifest:
        is_match = compute_checksum(path) in manifest[path.name]
        return Provenance.UNEDITED if is_match else Provenance.EDITED
    if path.name.endswith(".aux.xml"):
        return Provenance.UNEDITED if has_original_legend(path) else Provenance.UNVERIFIED
    if is_simulated_input(path):
        return Provenance.UNVERIFIED
    if not has_output_format(path):
        return Provenance.FOREIGN
    if path.suffix.lower() in (*RASTER_SUFFIXES, ".standwise", ".toml"):
        return Provenance.UNEDITED  # an edit would have changed the format
    return _compare_modification_times(path)


def _compare_modification_times(path: Path) -> Provenance:
    """Compare `path` with the last file that its run wrote."""
    report = path.with_name("report.html")
    if path.name in read_listing(path.parent):
        last_file = path.with_name(LISTING)
    elif path.name in REPORTED_NAMES and report.is_file():
        last_file = report
    else:
        return Provenance.UNEDITED if path.suffix == ".html" else Provenance.UNVERIFIED
    if path.stat().st_mtime_ns <= last_file.stat().st_mtime_ns:
        # A file that was edited and then copied can also be the older of the two.
        return Provenance.UNEDITED if path.suffix == ".html" else Provenance.UNVERIFIED
    siblings = {last_file, report, path.with_name("model.standwise"), *path.parent.glob("*.tif")}
    latest_time = max(file.stat().st_mtime for file in siblings - {path} if file.is_file())
    # Opening a GeoPackage in QGIS updates its modification time.
    if path.suffix == ".gpkg" or path.stat().st_mtime <= latest_time + COPY_TOLERANCE_S:
        return Provenance.UNVERIFIED
    return Provenance.EDITED
