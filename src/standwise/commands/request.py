"""One run of a command: how its fields become flags, and its values a command line."""

import dataclasses
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, get_args, get_type_hints

from standwise.errors import StandwiseError


@dataclass(frozen=True)
class Flag:
    """How a field appears on the command line. A field that is not keyword-only is an argument."""

    help: str
    metavar: str | None = None
    names: tuple[str, ...] = ()  # by default, the field's name
    repeat: bool = False
    minimum: int | None = None
    panel: str = "Options"


IMAGERY, LABELS, MODEL, RUNNING, TREES = "Imagery", "Labels", "Model", "Running", "Tree list"
TRUST = "Intervals and totals"


@dataclass(frozen=True, kw_only=True)
class Request:
    """One run of a command."""

    overwrite: Annotated[bool, Flag("Replace earlier results.", panel=RUNNING)] = False
    workers: Annotated[
        int | None, Flag("Threads to use (all cores).", "N", minimum=1, panel=RUNNING)
    ] = None

    def __post_init__(self) -> None:
        for field, _, flag in flags(type(self)):
            value = getattr(self, field.name)
            if flag.minimum is not None and value is not None and value < flag.minimum:
                raise StandwiseError(
                    f"{flag.names[0]} must be {flag.minimum} or more, not {value}."
                )
            if flag.repeat and isinstance(value, str):
                object.__setattr__(self, field.name, [value])

    def _given(self) -> Iterator[tuple[dataclasses.Field[Any], Flag, Any]]:
        """Each value that is not a default, with a repeated option's values one by one."""
        for field, _, flag in flags(type(self)):
            value = getattr(self, field.name)
            if isinstance(value, Mapping):
                yield from ((field, flag, pair) for pair in value.items())
            elif flag.repeat:
                yield from ((field, flag, item) for item in value or ())
            elif not (isinstance(value, str | int | float | None) and value == field.default):
                yield field, flag, value

    def given(self, options: type[Request]) -> list[str]:
        """The flags, among some options, that were set."""
        names = {field.name for field in dataclasses.fields(options)}
        return [flag.names[0] for field, flag, _ in self._given() if field.name in names]

    def command_line(self, command: str) -> str:
        """The command that repeats this run. Data passed in memory shows as a placeholder."""
        from standwise.io.urls import without_secrets

        def word(value: Any) -> str:
            if isinstance(value, list | tuple):
                return ",".join(map(word, value))
            return str(value) if isinstance(value, str | int | float | os.PathLike) else "DATA"

        words = ["standwise", command]
        for field, flag, value in self._given():
            words += [flag.names[-1]] * bool(field.kw_only)
            if flag.repeat and isinstance(value, tuple):
                words.append("=".join(map(word, value)))
            elif value is not True:
                words.append(word(value))
        words = [without_secrets(each) for each in words]
        return " ".join(map(_for_windows, words)) if os.name == "nt" else shlex.join(words)


def _for_windows(word: str) -> str:
    r"""`list2cmdline` quotes only for spaces, and the shell would take a > as its own.

    >>> print(*map(_for_windows, ["chm>2", "my plots.csv", r"C:\plots.csv"]))
    "chm>2" "my plots.csv" C:\plots.csv
    """
    if re.search(r"[<>|&^();']", word):
        return '"' + subprocess.list2cmdline([f" {word}"])[2:]
    return subprocess.list2cmdline([word])


# A study makes a request for each of up to 20,000 scenarios, and this is most of the cost of one.
_type_hints: Callable[..., dict[str, Any]] = cache(get_type_hints)


def flags(request: type[Request]) -> list[tuple[dataclasses.Field[Any], Any, Flag]]:
    """Each field with its type and flag: arguments first, then the options that are required."""
    hints = _type_hints(request, include_extras=True)
    found = []
    for field in dataclasses.fields(request):
        kind, flag = get_args(hints[field.name])
        names = flag.names or ("--" + field.name.replace("_", "-"),)
        found.append((field, kind, dataclasses.replace(flag, names=names)))
    panels = ["Options", IMAGERY, LABELS, MODEL, TRUST, RUNNING, TREES]
    return sorted(
        found,
        key=lambda item: (
            item[0].kw_only,
            item[0].kw_only and item[0].default is not dataclasses.MISSING,
            panels.index(item[2].panel),
        ),
    )
