"""Which pictures share a fold."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from standwise.arrays import Array, Booleans, Integers
from standwise.assessment.folds import NO_PAIRS, grouped_folds, joined_groups, leaves_one_class
from standwise.assessment.tallies import MIN_GROUPS
from standwise.commands.cover import CoverRequest
from standwise.errors import StandwiseError, listed
from standwise.io.names import name_key
from standwise.io.paths import existing_file
from standwise.io.tables.table import Table, read_table
from standwise.jobs.training.cover_pictures import Library
from standwise.jobs.training.label_vocabulary import is_sampling_unit
from standwise.jobs.training.sampling_units import merge_groups
from standwise.pipeline.validation import Design

FOLDS, SITE_FOLDS = 5, 10
FILE_COLUMNS = ("file", "filename", "picture", "path", "image")
TABLE_NAME = "pictures.csv"
# What follows a photograph's name in that of a picture cut from it: _1, -r2, (3), _crop4, or a.
CUT_SUFFIX = re.compile(r"([\W_]+[^\W\d_]{0,6}\d+\W*|[\W_]+[^\W\d_]|(?<=\d)[^\W\d_])$")


class Groups(NamedTuple):
    photographs: Integers  # pictures that are copies, or were cut from one photograph
    whole: Integers  # what no fold splits: those, and with --group site, their sites
    by_site: bool
    notes: list[str]

    def of(self, kept: Booleans) -> Groups:
        return self._replace(photographs=self.photographs[kept], whole=self.whole[kept])


def group_pictures(request: CoverRequest, library: Library) -> Groups:
    ids, sites = library.column("id"), library.column("site")
    digests = np.array([picture.digest.hex() for picture in library.pictures])
    columns = [name.strip() for name in (request.group or "").split(",") if name.strip()]
    by_site = any(sites) and "site" in map(str.lower, columns)
    own = ("picture", "site") if by_site else ("picture",)
    columns = [name for name in columns if name.lower() not in own]
    if request.table is not None and not columns:
        raise StandwiseError("Name the column of --table that groups the pictures: --group COL.")
    keys = [digests, *(_from_table(request, ids, column) for column in columns)]
    if request.name_pattern is not None:
        keys.append(_from_names(request.name_pattern, ids))
    photographs, notes = joined_groups(keys, NO_PAIRS), list[str]()
    if not request.group and request.name_pattern is None:
        photographs, notes = _group_by_photograph(request, library, photographs)
    whole = joined_groups([photographs, sites], NO_PAIRS) if by_site else photographs

    copies = [" = ".join(names) for names in _sharing(digests, ids) if len(names) > 1]
    notes += [f"These pictures are copies, and share a fold: {listed(copies, 6)}."] * bool(copies)
    labels = library.column("label")
    if torn := [
        " = ".join(names)
        for names, classes in zip(_sharing(digests, ids), _sharing(digests, labels), strict=True)
        if len(set(classes)) > 1
    ]:
        notes.append(f"Copies are filed under different classes: {listed(torn, 6)}.")
    if by_site:
        joined = [sorted(set(names)) for names in _sharing(whole, sites) if len(set(names)) > 1]
        notes += [f"{listed(names)} share pictures, so they share a fold." for names in joined]
    return Groups(photographs, whole, by_site, notes)


def _group_by_photograph(
    request: CoverRequest, library: Library, groups: Integers
) -> tuple[Integers, list[str]]:
    """Join pictures by the first evidence of a shared photograph that leaves enough groups."""
    sites, labels = library.column("site"), library.column("label")
    for description, names in _list_photograph_names(request, library):
        # Numbering may restart at each site.
        keys = np.array([repr(pair) for pair in zip(sites, names, strict=True)])
        if (merged := merge_groups(groups, keys, sites, labels)) is not None:
            return merged, [
                f"Pictures that {description} are taken to be cut from one photograph, and share a "
                f"fold: {merged.max() + 1:,} groups. --group picture separates them."
            ]
    return groups, []


def _list_photograph_names(request: CoverRequest, library: Library) -> Iterator[tuple[str, Array]]:
    """Yield a description and each picture's photograph, from the table and then the file names."""
    ids, path = library.column("id"), Path(request.pictures).expanduser() / TABLE_NAME
    # The table was not asked for, so one that cannot be read or matched is no error.
    with suppress(StandwiseError):
        table = read_table(existing_file(path), [FILE_COLUMNS])
        for column in filter(is_sampling_unit, table.frame.columns):
            with suppress(StandwiseError):
                yield f"have the same {column} in {TABLE_NAME}", _match_rows(table, ids, column)
    stems = list(map(_get_stem_without_class, ids, library.column("label"), strict=True))
    once = [CUT_SUFFIX.sub("", stem) for stem in stems]
    twice = [CUT_SUFFIX.sub("", prefix) for prefix in once]  # for a row and a column
    for prefixes in (twice, once):
        # A name with no suffix is a bare counter, and each class may reuse its numbers.
        names = np.where(np.not_equal(prefixes, stems), prefixes, ids)
        yield "have the same start of the file name", names


def _get_stem_without_class(path: str, class_name: str) -> str:
    pattern = rf"(?<![^\W_]){re.escape(class_name)}(?![^\W\d_])"
    return re.sub(pattern, "", PurePosixPath(path).stem, flags=re.IGNORECASE).strip("_- ")


def _sharing(keys: Array, values: Array) -> list[list[str]]:
    found = defaultdict(list)
    for key, value in zip(keys, values, strict=True):
        found[key].append(value)
    return list(found.values())


def _from_names(pattern: str, ids: Array) -> Array:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise StandwiseError(f"--name-pattern {pattern} is not valid: {error}.") from None
    found = [expression.search(PurePosixPath(name).name) for name in ids]
    if missed := [name for name, match in zip(ids, found, strict=True) if not match]:
        raise StandwiseError(f"--name-pattern {pattern} finds nothing in {listed(missed, 5)}.")
    return np.array([repr(match.groups() or match[0]) for match in found if match])


def _from_table(request: CoverRequest, ids: Array, column: str) -> Array:
    beside = Path(request.pictures).expanduser() / TABLE_NAME
    if request.table is None and not beside.exists():
        layout = "SITE/CLASS/ folders, or " * (column.lower() == "site")
        raise StandwiseError(
            f"--group {column} needs {layout}a --table with the columns file and {column}."
        )
    table = read_table(existing_file(request.table or beside), [FILE_COLUMNS, [column]])
    return _match_rows(table, ids, column)


def _match_rows(table: Table, ids: Array, column: str) -> Array:
    """Return each picture's value, matched by its path within PICTURES or else by its file name."""
    files = [
        str(PurePosixPath(name.replace("\\", "/")))
        for name in table.text(table.column(*FILE_COLUMNS))
    ]
    values: dict[str, set[str]] = defaultdict(set)
    for file, value in zip(files, table.text(table.column(column)), strict=True):
        values[file] |= {name_key(value)} - {""}
    found = [values[name] or values[PurePosixPath(name).name] for name in ids]
    if unclear := [name for name, some in zip(ids, found, strict=True) if len(some) != 1]:
        raise StandwiseError(f"{table.name} needs exactly one {column} for {listed(unclear, 5)}.")
    return np.array([min(some) for some in found])


def design_folds(
    request: CoverRequest, groups: Groups, codes: Integers, names: list[str]
) -> tuple[Design, list[str]]:
    if len(codes) < MIN_GROUPS:
        raise StandwiseError(
            f"{len(codes)} pictures are too few to score a model: give {MIN_GROUPS} or more."
        )
    count = request.folds or (SITE_FOLDS if groups.by_site else FOLDS)
    folds = grouped_folds(groups.whole, count, request.seed, codes)
    unit = "site" if groups.by_site else "picture or group of pictures"
    lone = [name for code, name in enumerate(names) if len(set(folds[codes == code])) < 2]
    if leaves_one_class(folds, codes):
        raise StandwiseError(
            " ".join(
                [
                    f"There is only one {unit} of {listed(lone)}, so none is left to test on.",
                    "Add another, or leave out --group." if request.group else "Add another.",
                    *groups.notes,
                ]
            )
        )
    notes = [
        f"Only one fold has {listed(lone)}, so the model that was tested on it had never seen it. "
        f"That lowers the scores: add another {unit}."
    ] * bool(lone)
    # Sites are too few to tune on or to resample, so within a fold the groups are photographs.
    return Design(codes, groups.photographs, folds, len(names)), notes
