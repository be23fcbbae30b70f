"""Users' own tables by species: equations, codes and wood densities."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from standwise.errors import Problems, StandwiseError, listed
from standwise.inputs import FilePath, TableInput
from standwise.io.names import name_key
from standwise.io.tables.measures import WOOD_DENSITY, WOOD_DENSITY_RANGE, open_table
from standwise.io.tables.stems import CODE_NAMES, SPECIES_NAMES
from standwise.io.tables.table import TABLE_SUFFIXES, Table
from standwise.methods.allometry import Equation, Group, published
from standwise.methods.allometry.equations import EVERY_TREE, VARIABLES
from standwise.methods.allometry.taxa import Densities, taxon_key
from standwise.methods.formulas import Formula

KEY_NAMES = (*SPECIES_NAMES, *CODE_NAMES, "group", "genus")
OTHERS = ("*", "other", "others", "default", EVERY_TREE)
LIMITS = {"d_min": ("d_min", "dbh_min", "min_dbh"), "d_max": ("d_max", "dbh_max", "max_dbh")}


def read_equation(given: FilePath | None, coefficients: TableInput | None) -> Equation:
    """A published equation, a formula with or without coefficients, or a table of formulas."""
    if given is None:
        raise StandwiseError("A tree list needs an --equation, such as chave2014 or jenkins2003.")
    text = str(given)
    is_table = Path(text).suffix.lower() in TABLE_SUFFIXES
    is_name = re.fullmatch(r"[\w -]+", text) is not None
    if coefficients is not None and (is_table or is_name):
        raise StandwiseError('--coefficients goes with a formula, such as --equation "a*D^b".')
    if is_table:
        return _from_table(open_table(given, "the equations", [KEY_NAMES]), None)
    if is_name:
        return published(text)
    if coefficients is None:
        return Equation(text, [Group(EVERY_TREE, Formula(text))])
    return _from_table(open_table(coefficients, "the coefficients", [KEY_NAMES]), text)


def _from_table(table: Table, formula: str | None) -> Equation:
    names = table.text(table.column(*KEY_NAMES))
    if formula:
        texts = [formula] * len(names)
    elif column := table.find("formula", "equation"):
        texts = table.text(column)
    else:
        raise StandwiseError(
            f"{table.name} has no 'formula' column. Add one, or give the formula yourself, as in "
            '--equation "a*D^b" --coefficients FILE.'
        )
    formulas, columns, limits = {}, {}, {}
    with Problems() as problems:
        for text in filter(None, dict.fromkeys(texts)):
            with problems.checking():
                formulas[text] = Formula(text)
        for name in dict.fromkeys(name for each in formulas.values() for name in each.names):
            with problems.checking():
                if found := _coefficient_column(table, name):
                    columns[name] = table.numbers(found)
        for key, usual in LIMITS.items():
            with problems.checking():
                if found := table.find(*usual, *(f"{name}_cm" for name in usual)):
                    limits[key] = table.numbers(found)
    groups, faults, seen = [], [], set()
    for at, (row, name, text) in enumerate(zip(table.frame.index, names, texts, strict=True)):
        key = OTHERS[0] if name.lower() in OTHERS else taxon_key(name)
        used = formulas[text].names if text else []
        values = {name: columns[name][at] for name in used if name in columns}
        cells = {"species": name, "formula": text}
        lacking = [what for what, cell in cells.items() if not cell]
        if lacking := lacking + [what for what, value in values.items() if math.isnan(value)]:
            faults.append(f"row {row} has no {listed(lacking)}")
        elif key in seen:
            faults.append(f"row {row} repeats {name}")
        else:
            fitted = {key: each[at] for key, each in limits.items() if not math.isnan(each[at])}
            groups.append(Group(name, formulas[text], values, (), **fitted))
        seen.add(key)
    if faults:
        raise StandwiseError(f"{table.name}: {listed(faults, 50, '; ')}.")
    general = next((group.name for group in groups if group.name.lower() in OTHERS), None)
    return Equation(table.name, groups, general=general)


def _coefficient_column(table: Table, name: str) -> str | None:
    # Coefficients d and e must not be taken for the measurements D and E, nor the reverse.
    if VARIABLES.get(name.lower()) in ("D", "H", "E"):
        return name if name in table.frame.columns else None
    return table.find(name)


@dataclass(frozen=True)
class SpeciesTable:
    names_by_code: dict[str, str]
    densities: Densities

    def name_of(self, code: str) -> str:
        return self.names_by_code.get(name_key(code), code)


def read_species_table(given: TableInput | None) -> SpeciesTable:
    if given is None:
        return SpeciesTable({}, Densities([]))
    table = open_table(given, "the species table", [SPECIES_NAMES])
    names = table.text(table.column(*SPECIES_NAMES))
    if genus_column := table.find("genus"):
        pairs = zip(table.text(genus_column), names, strict=True)
        names = [name if " " in name else f"{genus} {name}".strip() for genus, name in pairs]
    code_column, density_column = table.find(*CODE_NAMES), WOOD_DENSITY.find(table)
    if not (code_column or density_column):
        raise StandwiseError(f"{table.name} needs a column 'code' or 'wood_density'.")
    by_code: dict[str, str] = {}
    for code, name in zip(table.text(code_column) if code_column else [], names, strict=False):
        if code and name and by_code.setdefault(name_key(code), name) != name:
            raise StandwiseError(f"{table.name} gives the code {code} to two species.")
    densities = np.full(len(names), np.nan)
    if density_column:
        densities = table.numbers(density_column) * WOOD_DENSITY.get_factor(table, density_column)
    least, most = WOOD_DENSITY_RANGE
    if (wrong := (densities < least) | (densities > most)).any():
        raise StandwiseError(
            f"{table.name}: {density_column} is not a density in g/cm3 in rows "
            f"{listed(table.frame.index[wrong])}. For kg/m3, name the column wd_kg_m3."
        )
    known = [pair for pair in zip(names, densities, strict=True) if pair[0] and pair[1] > 0]
    return SpeciesTable(by_code, Densities(known))
