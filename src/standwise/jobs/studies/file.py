"""The study file: its keys, and how it is read and checked."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from standwise.errors import Problems, StandwiseError
from standwise.io.names import name_key
from standwise.io.tables.text import decode_text
from standwise.specs import unknown

MAX_FILE_BYTES, MAX_VALUES = 1_000_000, 10_000
# Far beyond any study, and well short of what would exhaust the memory or Python's stack.
MAX_VALUES_IN_ALL, MAX_DEPTH, MAX_INCLUSIONS = 200_000, 10, 200
Key = tuple[str, ...]


def _listed(value: Any) -> Any:
    """One value stands for a list of it, and a table for a range."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    start, end, step = (value.get(key, 1) for key in ("from", "to", "step"))
    is_whole = all(type(each) is int for each in (start, end, step))
    if set(value) | {"step"} != {"from", "to", "step"} or not is_whole or step < 1 or end < start:
        raise ValueError("write a range of whole numbers as { from = 3, to = 53, step = 2 }")
    if (end - start) // step >= MAX_VALUES:
        raise ValueError(f"a range may hold {MAX_VALUES:,} values")
    return list(range(start, end + 1, step))


def _number_or_text(value: Any) -> Any:
    if type(value) not in (int, float, str):
        raise ValueError("it should be a number or a text")
    return value


def normalise_keyword(value: Any) -> Any:
    return name_key(value) if isinstance(value, str) else value


def _by_set(value: Any) -> Any:
    return value if isinstance(value, dict) else {"other": value}


Many, Plain = BeforeValidator(_listed), BeforeValidator(normalise_keyword)
Count = Annotated[int, Field(ge=1, le=10**9)]
Texts = Annotated[list[str], Many]
Values = Annotated[list[Annotated[Any, BeforeValidator(_number_or_text)]], Many]
Protocol = Literal["pixel-split", "chip-shuffle", "best-fold", "best-on-test"]


class Testing(BaseModel):
    """How scenarios are tested: for the whole study, or for one experiment."""

    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())

    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    folds: Annotated[int, Field(ge=2, le=1000)] = 5
    test_share: Annotated[float, Field(ge=0.01, le=0.99)] | None = None  # in place of folds
    test_samples: Count | None = None
    score: Annotated[Literal["label", "sample"], Plain] = "label"
    protocols: Annotated[list[Annotated[Protocol, Plain]], Many] = []


class Experiment(Testing):
    about: str = ""
    data: Annotated[Texts, AfterValidator(lambda names: list(dict.fromkeys(names)))] = []
    options: dict[str, Any] = {}

    features: Texts = []
    learners: Texts = []
    windows: Values = []
    patches: Values = []
    chips: Values = []
    resolutions: Values = []
    training_sizes: Annotated[list[Annotated[int, Field(ge=2, le=10**9)]], Many] = []
    units: Annotated[list[Annotated[Literal["pixel", "vote", "object"], Plain]], Many] = []
    sites: Texts = []
    vary: dict[str, Values] = {}
    together: Texts = []

    curves: bool = False
    maps: Annotated[Literal["none", "best", "all"], Plain] = "none"
    map_repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    map_mask: str | None = None
    compare_with: str | None = None
    compare_cells: Annotated[int, Field(ge=2, le=10**9)] | None = None


class Statistics(BaseModel):
    model_config = Testing.model_config

    file: str
    columns: Annotated[Texts, Field(min_length=1)]
    sheet: str | None = None
    encoding: str | None = None


class Study(Testing):
    title: str = "Study"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    data: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    features: dict[str, Annotated[Texts, Field(min_length=1)]] = {}
    learners: dict[str, Annotated[dict[str, str], BeforeValidator(_by_set)]] = {}
    experiments: Annotated[dict[str, Experiment], Field(min_length=1)]
    statistics: dict[str, Statistics] = {}


@dataclass(frozen=True)
class StudyFile:
    path: Path
    study: Study
    changed: Sequence[Key]

    def folder_of(self, key: Key) -> Path:
        """Where a path at this key starts from: beside the file, or where --set was typed."""
        is_changed = any(key[: len(each)] == each[: len(key)] for each in self.changed)
        return Path() if is_changed else self.path.parent


class Skipped(Exception):
    """A step whose mistake has been recorded."""


class Mistakes:
    """Everything that is wrong with a file, each under its key, to be reported at once."""

    def __init__(self, path: Path) -> None:
        self._name, self._found = path.name, dict[Key, object]()

    def add(self, key: Key, message: object) -> None:
        self._found.setdefault(key, message)

    @contextmanager
    def at(self, *key: str) -> Iterator[None]:
        try:
            yield
        except StandwiseError as error:
            self.add(key, error)
            raise Skipped from None

    def add_all(self, key: Key, error: ValidationError) -> None:
        for each in error.errors():
            place = (*key, *(part for part in each["loc"] if isinstance(part, str)))
            self.add(place, _reason(place, each))

    def check(self) -> None:
        # A fault in a set is met again in every set that includes it.
        firsts: dict[object, str] = {}
        for key, message in self._found.items():
            same = str(message) if key[0] == "features" else key
            firsts.setdefault(same, f"{self._name}, {'.'.join(key)}: {message}")
        with Problems() as problems:
            for line in firsts.values():
                problems.add(line)


def _reason(key: Key, error: Any) -> str:
    if error["type"] == "missing":
        return "This is needed, and is missing."
    if error["type"] == "extra_forbidden":
        tables: dict[str, type[BaseModel]] = {"experiments": Experiment, "statistics": Statistics}
        return str(unknown("key", key[-1], tables.get(key[0], Study).model_fields))
    if error["type"] in ("dict_type", "model_type"):
        return f"This should be a table, as in [{'.'.join(key[:1])}.NAME]."
    text = error["msg"].removeprefix("Value error, ").replace("Input should", "It should")
    return f"{text[0].upper()}{text[1:]}, but it is {error['input']!r:.60}."


def read_study(path: Path, changes: Mapping[str, Any] | Sequence[str] = ()) -> StudyFile:
    content = _normalised(_parse(path))
    changed = [_change(content, key, value) for key, value in _pairs(changes)]
    mistakes = Mistakes(path)
    _check_sizes(content, mistakes)
    try:
        study = Study.model_validate(_normalised(content))
    except ValidationError as error:
        mistakes.add_all((), error)
    mistakes.check()
    for key, part in [
        ((), study),
        *((("experiments", n), e) for n, e in study.experiments.items()),
    ]:
        if {"folds", "test_share"} <= part.model_fields_set:
            mistakes.add((*key, "folds"), "Give folds or test_share, not both.")
    _check_inclusions(study.features, mistakes)
    mistakes.check()
    experiments = {name: _inheriting(each, study) for name, each in study.experiments.items()}
    return StudyFile(path, study.model_copy(update={"experiments": experiments}), changed)


def _check_sizes(content: dict[str, Any], mistakes: Mistakes) -> None:
    """Refuse what is too deep, too many or too large to be checked, or to be shown in a message."""
    count = 0
    waiting: list[tuple[Key, int, Any]] = [((key,), 1, value) for key, value in content.items()]
    while waiting and count <= MAX_VALUES_IN_ALL:
        key, depth, value = waiting.pop()
        if depth > MAX_DEPTH:
            mistakes.add(key[:3], "This has too many lists or tables within each other.")
        elif isinstance(value, dict):
            waiting += [((*key, str(name)), depth + 1, each) for name, each in value.items()]
            with suppress(ValueError):
                count += len(_listed(value))
        elif isinstance(value, list):
            waiting += [(key, depth + 1, each) for each in value]
        elif isinstance(value, int) and abs(value) >= 2**63:
            mistakes.add(key, "This number is too large.")
        if count > MAX_VALUES_IN_ALL:
            mistakes.add(
                key, f"The ranges of a study may hold {MAX_VALUES_IN_ALL:,} values in all."
            )
    mistakes.check()


def _check_inclusions(sets: dict[str, list[str]], mistakes: Mistakes) -> None:
    """Sets that each include the last two would take ages to spell out."""
    counts: dict[str, int] = {}
    for name, items in sets.items():
        counts[name] = sum(1 + counts[each] for each in set(items) if each in counts)
        if counts[name] > MAX_INCLUSIONS:
            text = f"It includes other sets over {MAX_INCLUSIONS} times. Name their features."
            mistakes.add(("features", name), text)
            return


def _inheriting(experiment: Experiment, study: Study) -> Experiment:
    own = experiment.model_fields_set
    own = own | {"test_share"} if "folds" in own else own
    return experiment.model_copy(
        update={key: getattr(study, key) for key in Testing.model_fields if key not in own}
    )


def _parse(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise StandwiseError(f"{path.name} is too large to be a study file.")
    text, _ = decode_text(path.read_bytes(), path.name)
    text = re.sub(r"\A\s*```\w*|```\s*\Z", "", text)  # a code fence, copied with an example
    try:
        # Text pasted from a page or a word processor brings no-break spaces.
        return tomllib.loads(text.replace("\xa0", " ").replace("\r\n", "\n").replace("\r", "\n"))
    except (ValueError, RecursionError) as error:
        hint = " Put a Windows path in single quotes, as in 'C:\\data'." * ("\\" in text)
        raise StandwiseError(f"{path.name} is not valid TOML: {error}.{hint}") from None


def _key(text: str) -> str:
    return text.strip().lower().replace("-", "_").replace(" ", "_")


def _keyed(table: Any, place: str) -> Any:
    """Our own keys may be typed in any case, and with hyphens as on the command line."""
    if not isinstance(table, dict):
        return table
    keyed = {_key(key): value for key, value in table.items()}
    if len(keyed) < len(table):
        keys = list(map(_key, table))
        raise StandwiseError(f"{place}{max(keys, key=keys.count)} is given twice.")
    if isinstance(keyed.get("options"), dict):
        keyed["options"] = _keyed(keyed["options"], f"{place}options.")
    return keyed


def _normalised(content: dict[str, Any]) -> dict[str, Any]:
    content = dict(_keyed(content, ""))
    for key in ("data", "experiments", "statistics"):
        if isinstance(named := content.get(key), dict):
            content[key] = {name: _keyed(each, f"{key}.{name}.") for name, each in named.items()}
    return content


def _pairs(changes: Mapping[str, Any] | Sequence[str]) -> list[tuple[str, Any]]:
    if isinstance(changes, Mapping):
        return [(key, str(v) if isinstance(v, Path) else v) for key, v in changes.items()]
    pairs: list[tuple[str, Any]] = []
    for change in changes:
        key, equals, text = change.partition("=")
        if not (key.strip() and equals):
            raise StandwiseError(f"Write --set {change} as KEY=VALUE.")
        if any(_key(key) == _key(earlier_key) for earlier_key, _ in pairs):
            raise StandwiseError(f"--set gives {key.strip()} twice. Give it one value or list.")
        try:
            pairs.append((key, tomllib.loads(f"value = {text}")["value"]))
        except ValueError, RecursionError:
            pairs.append((key, text.strip() or None))
    return pairs


def _change(content: dict[str, Any], dotted: str, value: Any) -> Key:
    """Set a key, or with None, remove it."""
    table, key = content, []
    *parents, last = dotted.strip().split(".")
    for part in parents:
        key.append(part if part in table or _key(part) not in table else _key(part))
        table = table.setdefault(key[-1], {})
        if not isinstance(table, dict):
            raise StandwiseError(f"--set {dotted}: {'.'.join(key)} is not a table.")
    is_name = last in table or key in (["features"], ["learners"]) or key[-1:] == ["layers"]
    last = last if is_name else _key(last)
    if value is not None:
        table[last] = value
    elif table.pop(last, None) is None:
        raise StandwiseError(f"--set {dotted}: there is no such key to remove.")
    return (*key, last)
