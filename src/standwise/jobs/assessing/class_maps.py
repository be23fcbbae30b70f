"""Class maps and labels under one list of classes, matched by name or else by code."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from standwise.arrays import Floats, Integers
from standwise.compiled import kernel
from standwise.errors import StandwiseError, listed
from standwise.io.grid import Grid, Window
from standwise.io.names import name_key
from standwise.io.scenes.map_bands import MapBand, shared_tiles
from standwise.io.writing.legends import DISTINCT_UNKNOWN, UNKNOWN, get_unknown_name
from standwise.jobs.training.crowns import in_natural_order
from standwise.limits import MAX_CLASSES
from standwise.parallel import in_parallel
from standwise.specs import unknown

NO_CLASS = -1
MAX_LISTED_CLASSES = 15


@dataclass
class Naming:
    """The class name for each value that an input holds: a raster's code, or a label's text."""

    source: str
    names: dict[str, str]
    file_names: Sequence[str] = ()  # that the names were read from
    unknown_code: str | None = None  # of ground unlike the training data
    has_legend: bool = False
    is_zero_settled: bool = True  # as a class, such as by another nodata value
    is_borrowed: bool = False  # whether its codes took their names from another input
    renamed: set[str] = field(default_factory=set)  # the values that an option has named

    @classmethod
    def of(cls, band: MapBand) -> Naming:
        if band.codes is None:
            raise StandwiseError(
                f"{band.name} is not a class map: it holds fractions, or over {MAX_CLASSES} values."
            )
        # An attribute table may list far more classes than a map of one region holds.
        files = band.source.rasters
        lists_absent = files[0].is_result or len(band.legend) <= MAX_LISTED_CLASSES
        codes = {*band.codes, *(band.legend if lists_absent else ())}
        names = {str(code): band.legend.get(code, str(code)) for code in sorted(codes)}
        unknown_name, rules = get_unknown_name(band.legend.values()), files[0].nodata
        return cls(
            band.name,
            names,
            [file.name for file in files],
            next((code for code, name in names.items() if name == unknown_name), None),
            bool(band.legend),
            rules.has_mask or rules.is_declared,
        )

    @property
    def keys(self) -> set[str]:
        return set(map(name_key, self.names.values()))

    @property
    def is_bare(self) -> bool:
        return all(
            name == value and name.lstrip("-").isdecimal() for value, name in self.names.items()
        )

    @property
    def unknown_name(self) -> str | None:
        """The name of ground unlike the training data, unless an option has made it a class."""
        code = self.unknown_code
        return None if code is None or code in self.renamed else self.names.get(code)

    @property
    def has_unnamed_zero(self) -> bool:
        """Whether a raster has a 0 that could mean no class. In a map of 0 and 1, it is a class."""
        is_unnamed = self.names.get("0") == "0" and "0" not in self.renamed
        return is_unnamed and len(self.names) > 2 and not self.is_zero_settled

    def look_up(self, wanted: str) -> list[str]:
        """The values with this name or, failing any, this code."""
        named = [value for value, name in self.names.items() if name_key(name) == name_key(wanted)]
        if not named and name_key(wanted) == UNKNOWN and self.unknown_code:
            return [self.unknown_code]
        return named or [value for value in self.names if value == wanted.strip()]

    def numbers(self, classes: Sequence[str]) -> dict[str, int]:
        places = {name_key(name): place for place, name in enumerate(classes)}
        return {value: places.get(name_key(name), NO_CLASS) for value, name in self.names.items()}


def separate_unknown(namings: Sequence[Naming]) -> None:
    """Rename ground unlike the training data, if any input has an unknown class from the field."""
    if any(
        name_key(name) == UNKNOWN and value != naming.unknown_code
        for naming in namings
        for value, name in naming.names.items()
    ):
        for naming in namings:
            if naming.unknown_code:
                naming.names[naming.unknown_code] = DISTINCT_UNKNOWN


def resolve_zero(namings: Sequence[Naming], zero: str | None) -> list[str]:
    """Drop each unnamed 0 that --zero, or a legend that omits it, shows to be nodata.

    Return notes on those that a legend decided.
    """
    if zero not in (None, "nodata", "class"):
        raise unknown("--zero", str(zero), ["nodata", "class"])
    notes = []
    for naming in namings:
        if zero == "class":
            naming.is_zero_settled = True
        elif zero == "nodata" and naming.names.get("0") == "0":
            del naming.names["0"]
        elif naming.has_legend and naming.has_unnamed_zero:
            del naming.names["0"]
            notes.append(f"The legend of {naming.source} has no class 0, so 0 is taken as nodata.")
    return notes


def check_zero(namings: Sequence[Naming]) -> None:
    """Stop if nothing shows whether a raster's 0 is a class."""
    if sources := [naming.source for naming in namings if naming.has_unnamed_zero]:
        raise StandwiseError(
            f"0 in {listed(sources, separator=' and ')} has no name, and no nodata value is "
            "declared. Add --zero nodata if it means no class, or --zero class if it is one."
        )


def rename(namings: Sequence[Naming], given: Any, option: str) -> list[str]:
    """Apply a list such as 1=oak,2=pine, or a mapping. Gives a note on what it did not find."""
    if given is None:
        return []
    items = (
        given.items()
        if isinstance(given, Mapping)
        else (each.partition("=")[::2] for each in str(given).split(","))
    )
    pairs = {str(old).strip(): str(new).strip() for old, new in items}
    if not all([*pairs, *pairs.values()]):
        raise StandwiseError(f"Write {option} as CLASS=NAME pairs, such as 1=water,2=forest.")
    matches = {old: _match_values(namings, old, option) for old in pairs}
    missing = [old for old in pairs if not matches[old]]
    if len(missing) == len(pairs):
        known = listed(dict.fromkeys(namings[0].names.values()), 30)
        raise StandwiseError(f"{option} names no class of {namings[0].source}, which has {known}.")
    for old, new in pairs.items():
        for naming, value in matches[old]:
            naming.names[value] = new
            naming.renamed.add(value)
    return [f"{option} names {listed(missing)}, which was not found."] if missing else []


def _match_values(namings: Sequence[Naming], old: str, option: str) -> list[tuple[Naming, str]]:
    """Return the values that `old` refers to. A code refers to an input's own name only last."""
    matches = [(naming, value) for naming in namings for value in naming.look_up(old)]
    by_name = [(n, value) for n, value in matches if name_key(n.names[value]) == name_key(old)]
    names = {name_key(naming.names[value]): naming.names[value] for naming, value in matches}
    if old.lstrip("-").isdecimal() and by_name:
        return by_name
    if old.lstrip("-").isdecimal() and len(names) > 1:
        raise StandwiseError(
            f"{option}: code {old} is {listed(names.values(), separator=' in one map and ')} in "
            "the other. Give the class by name."
        )
    return matches


def match(main: Naming, other: Naming, remedy: str) -> str | None:
    """Where no name is shared, bare codes take the other's names for them, and a note says so."""
    if main.keys & other.keys:
        return None
    bare, named = (other, main) if other.is_bare else (main, other)
    codes = named.names.keys() - {named.unknown_code}
    if not bare.is_bare or not (shared := [code for code in bare.names if code in codes]):
        held = (
            f"{each.source} has {listed(dict.fromkeys(each.names.values()))}"
            for each in (main, other)
        )
        raise StandwiseError(
            f"No class is shared: {'; '.join(held)}. Give them the same names with {remedy}."
        )
    bare.names |= {code: named.names[code] for code in shared}
    bare.is_borrowed = True
    pairs = listed((f"{code}={named.names[code]}" for code in shared), 30)
    return (
        f"{bare.source} has no class names, so its codes are read as those of {named.source}: "
        f"{pairs}. If they mean something else, say so with {remedy}."
    )


def one_list(names: Iterable[str]) -> list[str]:
    """Each class once, under its first spelling."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(name_key(name), name)
    if len(spellings) > MAX_CLASSES:
        raise StandwiseError(
            f"There are {len(spellings):,} classes, and the limit is {MAX_CLASSES}."
        )
    return in_natural_order(np.array(list(spellings.values()), object))


@dataclass(frozen=True)
class ClassMap:
    band: MapBand
    numbers: dict[str, int]  # each code's place in the common list of classes

    def classes_of(self, values: Floats) -> Integers:
        codes, numbers = np.array(sorted((int(code), at) for code, at in self.numbers.items())).T
        found = _looked_up(values.ravel(), codes.astype(np.float32), numbers.astype(np.int16))
        return found.reshape(values.shape)

    def on(self, grid: Grid) -> Callable[[Window], Integers]:
        read = self.band.nearest(grid)
        return lambda window: self.classes_of(read(window))

    def pixel_counts(self, classes: int, tile_size: int | None) -> Integers:
        """On the map's own grid."""
        grid = self.band.scene.grid
        read, (windows, _) = self.on(grid), shared_tiles([self.band], grid, tile_size)

        def count(window: Window) -> Integers:
            return np.bincount(read(window).ravel() + 1, minlength=classes + 1)[1:]

        return np.asarray(sum(in_parallel(count, windows, "Measuring the classes")))


@kernel
def _looked_up(values: Floats, codes: Floats, numbers: Integers) -> Integers:
    """A binary search of the sorted codes, with no branch to mispredict on a speckled map."""
    found = np.empty(len(values), np.int16)
    for pixel, value in enumerate(values):
        place, left = np.uint64(0), np.uint64(len(codes))
        while left > 1:
            half = left >> np.uint64(1)
            place, left = place + half * np.uint64(codes[place + half] <= value), left - half
        found[pixel] = numbers[place] if codes[place] == value else NO_CLASS
    return found
