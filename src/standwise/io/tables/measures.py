"""Columns of measurements, found by their usual names and read in the unit that the name gives."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from standwise.errors import StandwiseError, listed
from standwise.inputs import TableInput
from standwise.io.paths import existing_file
from standwise.io.tables.table import Table, read_table
from standwise.lengths import LONGEST, NUMBER
from standwise.specs import unknown

_UNIT_WORDS = {"inch": "in", "inches": "in", "feet": "ft", "acres": "ac", "sqm": "m2"}


@dataclass(frozen=True)
class Measure:
    option: str  # the one that names the column
    names: Sequence[str]
    units: Mapping[str, float]  # the size of each unit in ours

    def spellings(self, bare: bool = True) -> list[str]:
        units = [*self.units, *(word for word, u in _UNIT_WORDS.items() if u in self.units)]
        with_units = [f"{name}_{unit}" for name in self.names for unit in units]
        return [*self.names, *with_units] if bare else with_units

    def find(self, table: Table, chosen: str | None = None, bare: bool = True) -> str | None:
        """Return the chosen column, or the only measurement that has a usual name."""
        if chosen:
            return table.column(chosen)
        columns = list(dict.fromkeys(filter(None, map(table.find, self.spellings(bare)))))
        # Beside a diameter, CBH is the crown base height.
        columns = [c for c in columns if not c.lower().startswith("cbh")] or columns
        if not all(_is_conversion(table, columns[0], other) for other in columns[1:]):
            raise StandwiseError(
                f"{table.name} has the columns {listed(columns)}. Choose one with {self.option}."
            )
        return max(columns, key=lambda c: bool(self.get_unit(table, c)), default=None)

    def get_unit(self, table: Table, column: str) -> str | None:
        """Return the unit that the table states, or that is in a name such as 'Height (ft)'."""
        words = _split_unit_words(column)
        # Before another word, as in 'DBH in 2020', 'in' is not a unit.
        candidates = [word for word in words[1:-1] if word != "in"] + words[1:][-1:]
        named_unit = next((word for word in reversed(candidates) if word in self.units), None)
        if "".join(words) not in self.names:
            for name in self.names:
                suffix = "".join(words).removeprefix(name.replace("_", ""))
                if (unit := _UNIT_WORDS.get(suffix, suffix)) in self.units and len(words[0]) > 1:
                    named_unit = unit
        if (stated_unit := table.get_unit(column)) is None:
            return named_unit
        row_unit = "".join(_split_unit_words(stated_unit))
        if row_unit not in self.units:
            raise unknown(f"unit for '{column}' in {table.name}", stated_unit, self.units)
        if named_unit and self.units[named_unit] != self.units[row_unit]:
            raise StandwiseError(
                f"{table.name}: the values of '{column}' are marked as {stated_unit}. "
                "Correct the name or the unit."
            )
        return row_unit

    def get_factor(self, table: Table, column: str) -> float:
        """Return the factor that converts the column's values to the first of `units`."""
        unit = self.get_unit(table, column)
        return self.units[unit] if unit else 1.0

    def parse_unit(self, unit: str, option: str) -> str:
        """Return the key in `units` of a unit that was passed to `option`."""
        key = "".join(_split_unit_words(unit))
        if key not in self.units:
            raise unknown(f"unit for {option}", unit, self.units)
        return key


_UNIT_SPELLINGS = {
    r"centimet(er|re)s?|厘米|см": "cm",
    r"millimet(er|re)s?|毫米|мм": "mm",
    r"met(er|re)s?|米|м": "m",
    r"inch(es)?|pulg(adas)?|pol(egadas)?|zoll|pouces": "in",
    r"feet|foot|pies": "ft",
    r"hectares?": "ha",
    r"acres?": "ac",
    r"sq\.? ?m|qm": "m2",
    r"sq\.? ?ft": "ft2",
}


def _split_unit_words(text: str) -> list[str]:
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", unicodedata.normalize("NFKC", text)).lower()
    text = re.sub(r"[(\[](\"|”)[)\]]", " in", text)
    text = re.sub(r"[(\[]in[)\]](.+)", r"\1 in", text)
    # The height of measurement, as in 'DBH at 1.3 m', is not the unit.
    text = re.sub(r"(at )?1[.,]3\d? ?m\b|130 ?cm\b(?=.*\b(mm|cm|in)\b)|4\.5 ?(ft|feet)\b", "", text)
    for spelling, unit in _UNIT_SPELLINGS.items():
        text = re.sub(rf"\b({spelling})\b", unit, text)
    text = re.sub(r"\b(k?g)\W*(c?m)\W*3", r"\1\g<2>3", text)
    return re.findall(r"[^\W_]+", text.replace("^", ""))


def _is_conversion(table: Table, first: str, second: str) -> bool:
    """Whether two columns hold one measurement in different units."""
    first_values, second_values = (table.parse_numbers(name)[0] for name in (first, second))
    is_measured = first_values > 0
    if is_measured.sum() < 5 or (is_measured != (second_values > 0)).any():
        return False
    log_ratios = np.log(first_values[is_measured] / second_values[is_measured])
    deviation = np.abs(log_ratios - np.median(log_ratios))
    return bool(np.median(deviation) < 0.01 and abs(np.median(log_ratios)) > 0.5)


GIRTHS = ("gbh", "cbh", "girth", "circumference")
DIAMETER = Measure(
    "--dbh-column",
    ("dbh", "d", "diameter", "diam", "dia", "stem_diameter", "mean_dbh", "average_dbh", *GIRTHS),
    {"cm": 1, "mm": 0.1, "m": 100, "in": 2.54},
)
HEIGHT = Measure(
    "--height-column",
    ("height", "h", "ht", "tree_height", "total_height"),
    {"m": 1, "dm": 0.1, "cm": 0.01, "ft": 0.3048},
)
CROWN = Measure("a new name for the others", ("crown_diameter", "crown_width"), HEIGHT.units)
WOOD_DENSITY = Measure(
    "--wood-density-column",
    ("wd", "wood_density", "wsg", "rho", "specific_gravity", "meanwd"),
    {"gcm3": 1, "kgm3": 0.001},
)
AREA = Measure(
    "--plot-area",
    ("plot_area", "area", "plot_size"),
    {"m2": 1, "ha": 10_000, "ac": 4046.8564224, "ft2": 0.09290304},
)
WOOD_DENSITY_RANGE = 0.05, 1.5


def parse_area(given: str | float | None) -> float | None:
    """Square metres, or None if this is not an area and so may name a column.

    >>> parse_area("0.04 ha"), parse_area(25), parse_area("size")
    (400.0, 25.0, None)
    """
    found = re.fullmatch(rf"(-?{NUMBER}) ?([a-z]+2?)?", str(given).lower().replace("²", "2"))
    if not found:
        return None
    area = float(found[1]) * AREA.units[AREA.parse_unit(found[2] or "m2", "--plot-area")]
    if area < 1:
        raise StandwiseError(
            f"--plot-area {given} is under 1 m². Write its unit, as in 400m2 or 0.04ha."
        )
    if area > LONGEST**2:
        raise StandwiseError(f"--plot-area {given} is larger than the Earth.")
    return area


def open_table(
    given: TableInput,
    name: str,
    wanted: Sequence[Sequence[str]],
    sheet: str | None = None,
    partly: bool = False,
) -> Table:
    """A file's table, or a frame under this name."""
    if isinstance(given, pd.DataFrame):
        if given.empty:
            raise StandwiseError(f"There are no rows in {name}.")
        return Table.from_frame(pd.DataFrame(given), name)
    return read_table(existing_file(given), wanted, sheet, partly)
