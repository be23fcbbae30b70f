"""Read each stem's species from a tree list, and assign it to a group of the equation."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.errors import StandwiseError, counted, listed
from standwise.io.tables import terms
from standwise.io.tables.species_tables import SpeciesTable
from standwise.io.tables.stems import CODE_NAMES, SPECIES_NAMES, Stems, quote_argument
from standwise.methods.allometry import Equation
from standwise.methods.allometry.equations import published_names
from standwise.methods.allometry.fia import find_ambiguous_codes

_MATCH_NOTES = {
    "relative": "Used another species of the genus for",
    "general": "Used a general group for",
    "column": "Used another column to identify",
    "unknown": "Did not know the names of",
}
_MAX_NAME_COUNT = 5000


@dataclass(frozen=True)
class SpeciesGroups:
    indices: Integers  # into the equation's groups, or -1
    is_guessed: Booleans  # the stems that took the general group for want of a known name


def read_names(
    stems: Stems, chosen: str | None, equation: Equation, species: SpeciesTable
) -> Array:
    """Return each stem's group if the list gives one, or else its name, joined to its genus."""
    column = stems.find(chosen, *SPECIES_NAMES, *CODE_NAMES)
    if column and not (chosen or equation.needs_species or "WD" in equation.needs):
        # A column called just 'code' may be a status, and must not escape that check.
        column = None if column.lower() == "code" else column
    names = stems.text(column)
    if column:
        stems.roles[column] = "the species"
    if genus_column := stems.table.find("genus"):
        stems.roles[genus_column] = "the genus"
        is_epithet = column is None or column == stems.table.find("species")
        codes, pairs = pd.factorize(stems.text(genus_column) + "\t" + names)
        joined_names = [
            f"{genus} {name}".strip() if is_epithet and len(name.split()) < 2 else name or genus
            for genus, _, name in (pair.partition("\t") for pair in pairs)
        ]
        names = np.array(joined_names, object)[codes]
    if equation.group_column and not chosen and (column := stems.table.find(equation.group_column)):
        stems.roles[column] = "the species group (--species-column overrides it)"
        groups = stems.text(column)
        names = np.where(groups != "", groups, names)
    codes, distinct_names = pd.factorize(names)
    return np.asarray(np.array(list(map(species.name_of, distinct_names)), object)[codes])


def assign_groups(
    stems: Stems,
    names: Array,
    densities: Floats,
    mask: Booleans,
    equation: Equation,
    stand_in: str | None,
) -> SpeciesGroups:
    """Assign the stems in `mask` to groups, with notes on the loose matches."""
    is_guessed = np.zeros(len(stems), bool)
    if not equation.needs_species:
        return SpeciesGroups(np.zeros(len(stems), np.intp), is_guessed)
    groups, kinds = _match_names(stems, equation, names, densities)
    labels = np.where(names == "", "no name", names)
    is_unknown = mask & (kinds == "unknown")
    # In the user's own table, the row for other species is a choice and not a guess.
    has_own_default = equation.name not in published_names()
    if is_unknown.any() and stand_in is None:
        _identify_from_other_columns(stems, equation, densities, groups, kinds, mask)
        is_unknown = mask & (kinds == "unknown")
    if stand_in is not None:
        if (match := equation.match(stand_in)).kind == "unknown":
            choices = listed((group.name for group in equation.groups), 40)
            raise StandwiseError(f"{equation.name} has no '{stand_in}'. It has {choices}.")
        groups[is_unknown] = match.group
    elif is_unknown.sum() > mask.sum() / 2 or (is_unknown.any() and (names == "").all()):
        _ask_for_species(stems, equation, labels[is_unknown], has_names=(names != "").any())
        groups[is_unknown] = 0
    elif not has_own_default:
        is_guessed = is_unknown & (groups >= 0)
    stems.fault("no equation for the species (see --unknown-species)", mask & (groups < 0), labels)
    is_woodland = np.array([group.uses_root_collar for group in equation.groups])[groups]
    if woodland_count := (mask & is_woodland & (groups >= 0)).sum():
        stems.notes.append(
            f"Used a woodland equation for {counted(woodland_count, 'stem')}. It takes the "
            "diameter at the root collar, as FIA records it."
        )
    for kind, prefix in _MATCH_NOTES.items():
        if (is_kind := mask & (kinds == kind) & (groups >= 0)).any():
            tally = Counter(zip(labels[is_kind], groups[is_kind], strict=True)).most_common()
            items = (f"{name} ({n}, as {equation.groups[i].name})" for (name, i), n in tally)
            stems.notes.append(f"{prefix} {counted(is_kind.sum(), 'stem')}: {listed(items, 20)}.")
    return SpeciesGroups(groups, is_guessed)


def _match_names(
    stems: Stems, equation: Equation, names: Array, densities: Floats
) -> tuple[Integers, Array]:
    codes, pairs = pd.factorize(pd.MultiIndex.from_arrays([names, np.nan_to_num(densities)]))
    ambiguous_names = find_ambiguous_codes(names, stems.table.frame.columns)
    matches = [
        equation.match(name, density or math.nan, read_codes=name not in ambiguous_names)
        for name, density in pairs
    ]
    translations = {
        f"{name} as {match.latin_name}": None
        for (name, _), match in zip(pairs, matches, strict=True)
        if match.latin_name
    }
    if translations:
        stems.notes.append(f"Read species by FIA's table: {listed(translations, 20)}.")
    return (
        np.array([match.group for match in matches])[codes],
        np.array([match.kind for match in matches], object)[codes],
    )


def _identify_from_other_columns(
    stems: Stems,
    equation: Equation,
    densities: Floats,
    groups: Integers,
    kinds: Array,
    mask: Booleans,
) -> None:
    """Update `groups` and `kinds` from another column of names, such as the genus or the family."""
    for column in stems.columns.values():
        is_name = column.has_term(terms.SPECIES) or column.name == stems.table.find(
            equation.group_column or ""
        )
        rows = np.flatnonzero(mask & (kinds == "unknown") & column.is_filled)
        if not (is_name and len(rows)) or column.value_count > _MAX_NAME_COUNT:
            continue
        if column.is_numeric and column.words != "spcd":
            continue
        other_groups, other_kinds = _match_names(
            stems, equation, column.texts[column.codes[rows]], densities[rows]
        )
        # A local code means what it means in the rows that also have a known name.
        is_known = mask & (kinds == "listed") & column.is_filled
        by_code = pd.Series(groups[is_known]).groupby(column.codes[is_known]).agg(["min", "max"])
        coded_groups = by_code["min"][by_code["min"] == by_code["max"]].reindex(column.codes[rows])
        # A code such as PI can equal a group's name by chance.
        is_latin = np.array([len(text) > 4 for text in column.texts])[column.codes[rows]]
        is_matched = (other_kinds != "unknown") & (
            is_latin | (column.words == "spcd") | ("group" in column.words)
        )
        new_groups = np.where(is_matched, other_groups, coded_groups.fillna(-1).to_numpy(int))
        rows = rows[new_groups >= 0]
        groups[rows], kinds[rows] = new_groups[new_groups >= 0], "column"
        if len(rows):
            stems.roles.setdefault(column.name, "the species of stems with no known name")


def _ask_for_species(stems: Stems, equation: Equation, labels: Array, has_names: bool) -> None:
    if has_names:
        stems.questions.append(
            f"{equation.name} does not know the species of most stems in {stems.table.name}: "
            f"{listed(dict.fromkeys(labels))}. Choose a column of names with "
            "--species-column, translate codes with --species-table, or give --unknown-species."
        )
        return
    candidates = stems.list_unused_columns(terms.SPECIES)
    example = f" {quote_argument(candidates[0].name)}" if candidates else ""
    stems.questions.append(
        f"{equation.name} needs species. Name a column of {stems.table.name} "
        f"({listed(stems.columns, 30)}) with --species-column{example}, translate any codes with "
        "--species-table, or give one species for all with --unknown-species."
    )
