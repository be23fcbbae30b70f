"""The form shared by --feature and --model: `name` or `name:key=value,key=value`.

A feature's or learner's options are the fields of a dataclass. Their annotations check what the
user typed, and their descriptions document it.
"""

import dataclasses
import re
from collections.abc import Iterable
from functools import cache
from numbers import Integral
from typing import (
    Annotated,
    Any,
    NamedTuple,
    Self,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

from pydantic import PlainValidator, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from standwise.errors import Problems, StandwiseError, closest, listed
from standwise.lengths import Length

PixelLength = Annotated[Length, PlainValidator(lambda text: Length.parse(text, bare="px"))]


class Spec(NamedTuple):
    name: str
    options: dict[str, str]
    typed_name: str  # before it was put in lower case

    @classmethod
    def parse(cls, text: str) -> Self:
        if re.search("[\0\ud800-\udfff]", text):
            raise StandwiseError(f"{text!a} holds bytes that are not text. Type it again.")
        name, _, rest = text.partition(":")
        options: dict[str, str] = {}
        # A comma starts a new option only before a key; others belong to a formula or a list.
        for item in filter(str.strip, re.split(r",(?=\s*(?:\w+\s*=|$))", rest)):
            key, equals, value = (part.strip() for part in item.partition("="))
            if not (key and equals and value):
                raise StandwiseError(f"In '{text}', write '{item.strip()}' as key=value.")
            if key.lower() in options:
                raise StandwiseError(f"'{text}' gives {key} twice.")
            options[key.lower()] = value
        return cls(name.strip().lower(), options, name.strip())

    def build[Built](self, kind: type[Built], **fixed: Any) -> Built:
        """The dataclass with these options. `fixed` sets fields that users do not."""
        known = _by_name(cast(Any, kind))
        values = {}
        with Problems() as problems:
            for key, text in self.options.items():
                with problems.checking():
                    if key not in known:
                        raise unknown(f"option of {self.name}", key, known)
                    values[key] = self._checked(kind, known[key], text)
        return kind(**values, **fixed)

    def _checked(self, kind: Any, option: Option, text: str) -> Any:
        is_list = get_origin(get_args(option.annotation)[0]) is tuple
        value = [item.strip() for item in re.split("[+,]", text)] if is_list else text
        return _validated(kind, option.name, value, f"{self.name}:{option.name}={text}")


def check_options(built: Any) -> None:
    """For a dataclass that was made in Python, with no spec to check it."""
    kind: Any = type(built)
    for name in _by_name(kind):
        value = getattr(built, name)
        shown = f"{kind.__name__}({name}={value!r})"
        meant = _validated(kind, name, value, shown)
        # The check converts "no" and 20.0, but the value in use stays as it was given.
        if meant != value or (type(meant) is int and not isinstance(value, Integral)):
            raise StandwiseError(f"{shown}: in Python, write {meant!r}.")


def _validated(kind: Any, name: str, value: Any, shown: str) -> Any:
    try:
        return _adapter(kind, name).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
        raise StandwiseError(f"{shown}: {reason}.") from None


class Option(NamedTuple):
    name: str
    annotation: Any
    default: Any
    description: str


def options_of(kind: Any) -> list[Option]:
    """The fields that users may set: those annotated with a description."""
    hints = get_type_hints(kind, include_extras=True)
    return [
        Option(field.name, hints[field.name], field.default, extra.description)
        for field in dataclasses.fields(kind)
        for extra in get_args(hints[field.name])
        if isinstance(extra, FieldInfo) and extra.description
    ]


# A study builds its specs once for each of up to 20,000 scenarios.
@cache
def _by_name(kind: Any) -> dict[str, Option]:
    return {option.name: option for option in options_of(kind)}


@cache
def _adapter(kind: Any, name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_by_name(kind)[name].annotation)


def unknown(what: str, name: str, choices: Iterable[str]) -> StandwiseError:
    names = list(choices)
    guess = f" Did you mean {close}?" if (close := closest(name, names)) else ""
    known = f"The choices are {listed(names, 40)}." if names else "It has none."
    return StandwiseError(f"'{name}' is not a known {what}.{guess} {known}")
