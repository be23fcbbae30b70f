"""A study's data as the mapping commands' own requests."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from standwise.commands.cover import CoverRequest
from standwise.commands.mapping import BiomassRequest, SpeciesRequest
from standwise.commands.options import MappingOptions
from standwise.commands.request import Flag, Request, flags
from standwise.errors import StandwiseError
from standwise.io.paths import may_exist
from standwise.io.urls import is_url
from standwise.jobs.studies.file import Key, Mistakes, StudyFile, normalise_keyword
from standwise.specs import unknown

REQUESTS: dict[str, type[MappingOptions]] = {
    "biomass": BiomassRequest,
    "species": SpeciesRequest,
    "cover": CoverRequest,
}
# What the study itself decides, and where it is set.
DECIDED = {
    "features": "an experiment's features",
    "model": "an experiment's learners",
    "select": 'a feature set that ends in "sffs"',
    "by": "an experiment's units",
    "folds": "folds, at the top or in an experiment",
    "repeats": "repeats, or an experiment's map_repeats",
    "seed": "seed, at the top",
    "validation": "group, which keeps labels together in a split",
    **{
        name: f"--{name.replace('_', '-')}, on the command line"
        for name in ("output", "overwrite", "workers", "scheduler", "device", "no_map", "memory")
    },
}
# These say what the labels are, so all the experiments on some data share them.
OF_THE_LABELS = ("command", "labels", "pictures", "target", "site")
PATH_OR_NAME = ("bands", "segments", "equation")
PLAIN_TYPES = (bool, int, int | None, float, float | None)


@dataclasses.dataclass(frozen=True)
class Data:
    name: str
    command: str
    options: dict[str, Any]
    site: str | None  # the labels' column of sites


def read_data(file: StudyFile, name: str, mistakes: Mistakes) -> Data | None:
    key, given = ("data", name), dict(file.study.data[name])
    command, site = normalise_keyword(str(given.pop("command", ""))), given.pop("site", None)
    if command not in REQUESTS:
        mistakes.add((*key, "command"), unknown("command", command, REQUESTS))
        return None
    if site is not None and (command == "cover" or not isinstance(site, str)):
        text = "This names a column of the labels. The sites of pictures are their folders."
        mistakes.add((*key, "site"), text)
    for field, _, _ in flags(REQUESTS[command]):
        if not field.kw_only and field.name not in given:
            mistakes.add((*key, field.name), f"{command} needs {field.name}, and {name} has none.")
    return Data(name, command, checked_options(file, key, command, given, mistakes), site)


def checked_options(
    file: StudyFile, key: Key, command: str, given: dict[str, Any], mistakes: Mistakes
) -> dict[str, Any]:
    """The options with their paths in full. The faulty ones are left out."""
    known = {field.name: (field, kind, flag) for field, kind, flag in flags(REQUESTS[command])}
    options = {}
    for name, value in given.items():
        name = "layers" if name == "layer" else name
        try:
            if name in DECIDED:
                raise StandwiseError(f"In a study, {name} is set by {DECIDED[name]}.")
            if name in OF_THE_LABELS and key[0] != "data":
                raise StandwiseError(f"For another {name}, add another [data.NAME].")
            if name not in known:
                raise unknown(f"option of {command}", name, sorted(set(known) - set(DECIDED)))
            field, kind, flag = known[name]
            value, folder = _typed(name, kind, flag, value), file.folder_of((*key, name))
            if name == "layers":
                value = {
                    layer: found_path(path, file.folder_of((*key, name, layer)))
                    for layer, path in value.items()
                }
            elif flag.repeat and _is_path(field, flag):
                value = [found_path(path, folder) for path in value]
            elif _is_path(field, flag) or (name in PATH_OR_NAME and _is_file(value, folder)):
                value = found_path(value, folder)
            options[name] = value
        except ValidationError as error:
            mistakes.add_all((*key, name), error)
        except StandwiseError as error:
            mistakes.add((*key, name), error)
    return options


def _typed(name: str, kind: Any, flag: Flag, value: Any) -> Any:
    def as_a(kind: Any) -> Any:
        return TypeAdapter(kind).validate_python(value)

    if name == "layers":
        if not isinstance(value, dict):
            raise StandwiseError('Write layers as a table, as in { chm = "heights.tif" }.')
        return as_a(dict[str, str])
    if kind in PLAIN_TYPES:
        return as_a(kind)
    if flag.repeat:
        return [value] if isinstance(value, str) else as_a(list[str])
    items = value if isinstance(value, list) and flag.metavar in ("LIST", "X,Y") else [value]
    if not items or any(type(item) not in (int, float, str) for item in items):
        raise StandwiseError(f"{name} should be a text or a number, but it is {value!r:.60}.")
    # As the command line would give it.
    return ",".join(map(str, items))


def _is_file(text: str, folder: Path) -> bool:
    return os.path.isfile(folder / text)  # noqa: PTH113  (a long list of bands is no error here)


def found_path(text: str, folder: Path) -> str:
    if any(character < " " for character in text):
        raise StandwiseError(f"Put a Windows path in single quotes: this one reads as {text!r}.")
    if is_url(text):
        return text
    path = os.fspath(folder / os.path.expanduser(text))  # noqa: PTH111  (it never raises)
    if not text.strip() or not may_exist(path):
        raise StandwiseError(f"There is no file or folder {path}.")
    return path


def paths_in(request: Request) -> list[str]:
    """Every input that a request reads, or may."""
    values = [
        value
        for field, _, flag in flags(type(request))
        if _is_path(field, flag) or field.name in PATH_OR_NAME
        for value in (
            getattr(request, field.name) or () if flag.repeat else [getattr(request, field.name)]
        )
    ]
    values += getattr(request, "named_layers", dict)().values()
    return [text for value in values if value and may_exist(text := str(value))]


def files_in(request: Request) -> list[Path]:
    """Those of its inputs that are single files, less any choice after a colon."""
    texts = (each for text in paths_in(request) for each in (text, text.rpartition(":")[0]))
    return [Path(text) for text in texts if _is_file(text, Path())]


def _is_path(field: dataclasses.Field[Any], flag: Flag) -> bool:
    return not field.kw_only or flag.metavar in ("PATH", "FILE")
