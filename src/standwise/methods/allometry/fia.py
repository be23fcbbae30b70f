"""The US Forest Service's species table, FIA's REF_SPECIES, as the `nsvb` package ships it."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from statistics import mode
from typing import Literal, NamedTuple

from standwise.methods.allometry.taxa import DIVISIONS, Densities, taxon_key

# Codes below this are the species of the continental inventory; the rest are urban and tropical.
FIRST_EXTENDED_CODE = 1000
# FIA's codes for unidentified trees. 999 is any live tree, so it has no taxon.
_UNIDENTIFIED_TAXA = {299: DIVISIONS[0], 998: DIVISIONS[1], 999: ""}
_NUMERIC_CODE = re.compile(r"(\d{1,4})(?:\.0*)?")
_SYMBOL = re.compile(r"([A-Z]{4,5})\d{0,3}")
_FIA_HEADER = re.compile(r"spcd|(?<![a-z])fia(?![a-z])", re.IGNORECASE)


class Species(NamedTuple):
    """One row of the table: a species, a variety, or the unidentified species of a genus."""

    code: int  # SPCD
    symbol: str  # of the USDA PLANTS database
    common_name: str
    name: str  # the Latin name, without ranks such as "var."
    division: str
    jenkins_code: int  # JENKINS_SPGRPCD, or 0 where the table has none
    is_woodland: bool  # FIA measures these at the root collar
    wood_density: float  # oven-dry mass over green volume in g/cm3, or NaN

    @property
    def genus(self) -> str:
        return self.name.partition(" ")[0]


class SpeciesMatch(NamedTuple):
    species: Species
    rank: Literal["species", "genus"]


@cache
def read_species() -> tuple[Species, ...]:
    """Return the table's rows in order of code."""
    with (files("nsvb") / "data" / "REF_SPECIES.csv").open(encoding="utf-8") as stream:
        return tuple(sorted(map(_parse_row, csv.DictReader(stream))))


def _parse_row(row: dict[str, str]) -> Species:
    code = int(float(row["SPCD"]))
    if row["GENUS"].startswith("Family "):
        name = row["GENUS"].removeprefix("Family ")
    else:
        parts = (row[column] for column in ("GENUS", "SPECIES", "VARIETY", "SUBSPECIES"))
        name = " ".join(part.strip() for part in parts if part not in ("", "spp."))
    return Species(
        code=code,
        symbol=row["SPECIES_SYMBOL"],
        common_name=row["COMMON_NAME"],
        name=_UNIDENTIFIED_TAXA.get(code, name),
        division={"S": DIVISIONS[0], "H": DIVISIONS[1]}.get(row["SFTWD_HRDWD"], ""),
        jenkins_code=int(float(row["JENKINS_SPGRPCD"] or 0)),
        is_woodland=row["WOODLAND"] == "Y",
        wood_density=float(row["WOOD_SPGR_GREENVOL_DRYWT"] or math.nan),
    )


def translate_code(code: str) -> str:
    """Return the Latin name for an SPCD, a PLANTS symbol or FIA's common name, or else "".

    >>> [translate_code(code) for code in ("316", "ACSA3", "Utah juniper", "ACSA")]
    ['Acer rubrum', 'Acer saccharum', 'Juniperus osteosperma', '']
    """
    species = _index_by_code().get(_normalise_code(code))
    return species.name if species else ""


def find_ambiguous_codes(names: Iterable[str], column_names: Iterable[str]) -> set[str]:
    """Return the `names` of one tree list that are in FIA's table but may be a survey's own codes.

    Numbers are SPCDs if one of `column_names` says so, or if all are in the table and unlike a
    home-made numbering. A symbol such as PIMO is also a common abbreviation of another species. It
    is a PLANTS symbol if the list has one with a numeric suffix, or if every species that it could
    abbreviate has the same genus and Jenkins group.

    >>> sorted(find_ambiguous_codes(["10", "20", "100", "PIMO", "PIPO"], ["species"]))
    ['10', '100', '20', 'PIMO']
    """
    keys = {name: _normalise_code(name) for name in set(names)}
    listed_keys = {name: key for name, key in keys.items() if key in _index_by_code()}
    if any(_FIA_HEADER.search(str(column_name)) for column_name in column_names):
        return set()
    ambiguous = set()
    numbers = {int(key) for key in keys.values() if key.isdecimal()}
    if not _is_spcd_set(numbers):
        ambiguous |= {name for name, key in listed_keys.items() if key.isdecimal()}
    symbols = {name: key for name, key in listed_keys.items() if _SYMBOL.fullmatch(key)}
    if all(symbol.isalpha() for symbol in symbols.values()):
        ambiguous |= {name for name, symbol in symbols.items() if _has_homonyms(symbol)}
    return ambiguous


def _is_spcd_set(numbers: set[int]) -> bool:
    # Home-made numberings are consecutive or round, and so are parts of FIA's.
    return (
        len(numbers) >= 3
        and all(str(number) in _index_by_code() for number in numbers)
        and max(numbers) - min(numbers) > 5 * len(numbers)
        and sum(number % 10 != 0 for number in numbers) > len(numbers) / 2
    )


def _has_homonyms(symbol: str) -> bool:
    candidates = [_index_by_code()[symbol]] + [
        species
        for species in read_species()
        if species.code < FIRST_EXTENDED_CODE and species.symbol.rstrip("0123456789") == symbol
    ]
    return len({(species.genus, species.jenkins_code) for species in candidates}) > 1


def find_species(name: str) -> SpeciesMatch | None:
    """Return the row for a Latin name's variety, or else its species, or else its genus.

    >>> find_species("Abies lasiocarpa (Hook.) Nutt. var. arizonica").species.code
    18
    """
    words = taxon_key(name).split()
    binomial = " ".join(words[:2])
    keys = [" ".join(words), *(f"{binomial} {word}" for word in words[2:]), binomial, *words[:1]]
    for key in keys:
        if species := _index_by_name().get(key):
            return SpeciesMatch(species, "species" if " " in key else "genus")
    return None


def get_wood_density(name: str) -> float:
    """Return the density in g/cm3 of a Latin name's row, or the mean of its genus or family."""
    match = find_species(name)
    if match and not math.isnan(match.species.wood_density):
        return match.species.wood_density
    return _collect_densities().of(name)


def _normalise_code(code: str) -> str:
    code = code.strip()
    if number := _NUMERIC_CODE.fullmatch(code):
        return str(int(number[1]))
    return " ".join(re.findall(r"[^\W_]+", code.upper()))


@cache
def _index_by_code() -> dict[str, Species]:
    by_common_name = defaultdict(list)
    for species in read_species():
        if species.code < FIRST_EXTENDED_CODE:
            by_common_name[_normalise_code(species.common_name)].append(species)
    index = {name: rows[0] for name, rows in by_common_name.items() if len(rows) == 1}
    for species in read_species():
        index[str(species.code)] = index[species.symbol] = species
    return index


@cache
def _index_by_name() -> dict[str, Species]:
    index: dict[str, Species] = {}
    by_genus = defaultdict(list)
    for species in read_species():
        if species.code not in _UNIDENTIFIED_TAXA:
            index.setdefault(taxon_key(species.name), species)
            if species.jenkins_code:
                by_genus[species.genus.casefold()].append(species)
    # A species that is listed only by variety takes the row of its first variety.
    for key, species in list(index.items()):
        index.setdefault(" ".join(key.split()[:2]), species)
    # A genus without a row of its own takes the most frequent group of its species.
    for genus, rows in by_genus.items():
        jenkins_code = mode(species.jenkins_code for species in rows)
        typical = next(species for species in rows if species.jenkins_code == jenkins_code)
        index.setdefault(genus, typical._replace(name=typical.genus, wood_density=math.nan))
    return index


@cache
def _collect_densities() -> Densities:
    return Densities(
        (species.name, species.wood_density)
        for species in read_species()
        if not math.isnan(species.wood_density)
    )
