"""An equation is a formula with coefficients for each group of species."""

import math
import re
import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from standwise.arrays import Booleans, Floats, Integers
from standwise.errors import StandwiseError, listed
from standwise.methods.allometry import fia
from standwise.methods.allometry.taxa import DIVISIONS, Rank, get_rank, lineage, taxon_key
from standwise.methods.formulas import Formula
from standwise.specs import unknown

EVERY_TREE = "all"
# What a formula may call each measurement, in any letter case.
VARIABLES = {"d": "D", "dbh": "D", "h": "H", "height": "H", "wd": "WD", "rho": "WD", "e": "E"}


@dataclass(frozen=True)
class Group:
    """Trees that share coefficients. The formula gives kg, and was fitted from d_min to d_max."""

    name: str
    formula: Formula
    coefficients: Mapping[str, float] = field(default_factory=dict)
    taxa: Sequence[str] = ()
    d_min: float = 0
    d_max: float = math.inf
    wd_below: float = math.inf
    jenkins_code: int | None = None  # takes the species with this JENKINS_SPGRPCD in FIA's table
    woodland_families: Sequence[str] = ()  # takes FIA's woodland species of these families
    uses_root_collar: bool = False  # D is the diameter at the root collar

    def __post_init__(self) -> None:
        if strange := [name for name, meaning in self.variables.items() if meaning is None]:
            raise StandwiseError(
                f"The formula '{self.formula.text}' uses {listed(strange)}. It can use D (cm), "
                "H (m), WD (g/cm3), E, and the columns of a --coefficients table."
            )

    @property
    def variables(self) -> dict[str, str | None]:
        names = [name for name in self.formula.names if name not in self.coefficients]
        return {name: VARIABLES.get(name.lower()) for name in names}

    def includes_species(self, species: fia.Species, lineage_keys: Sequence[str]) -> bool:
        """Return whether FIA's table assigns `species` to this group."""
        return species.jenkins_code == self.jenkins_code or (
            species.is_woodland
            and any(family.casefold() in lineage_keys for family in self.woodland_families)
        )


class Match(NamedTuple):
    group: int  # the position in `Equation.groups`, or -1 for none
    # A relative is another species of the genus; a general group takes any conifer or broadleaf.
    kind: Literal["listed", "relative", "general", "unknown"]
    rank: Rank | Literal["group"] | None = None  # the level at which the name matched
    latin_name: str = ""  # set where the name was a code or a common name


@dataclass(frozen=True)
class Equation:
    name: str
    groups: Sequence[Group]
    source: str = "your own"
    general: str | None = None  # the group for names that are not known
    group_column: str | None = None  # what tree lists call a column of these groups
    uses_plot_mean: bool = False  # D is the plot's mean diameter, not the stem's
    uses_fia_table: bool = False  # species are looked up in FIA's table before `Group.taxa`

    @property
    def needs(self) -> set[str | None]:
        """Which of D, H, WD and E the formulas use."""
        return {meaning for group in self.groups for meaning in group.variables.values()}

    @property
    def needs_species(self) -> bool:
        return [group.name for group in self.groups] != [EVERY_TREE]

    def match(self, name: str, wood_density: float = math.nan, read_codes: bool = True) -> Match:
        """Return the group with this name, or that of the narrowest taxon that includes it.

        `name` is a Latin name. With `read_codes`, it may also be an SPCD, a PLANTS symbol or FIA's
        common name, unless the equation has a group of that name.

        >>> jenkins = published("jenkins2003")
        >>> [jenkins.groups[jenkins.match(name).group].name for name in ("Acer saccharum", "106")]
        ['mo', 'wo']
        """
        if not self.needs_species:
            return Match(0, "listed", "group")
        # A group's own name must be exact: 'sp' is Jenkins's spruce, but 'Sp. 1' is unidentified.
        if (index := self._by_name.get(name.casefold())) is not None:
            return Match(index, "listed", "group")
        match = self._match_taxon(name, wood_density)
        # Symbols such as ABIES are genus names too, and need no translation.
        if read_codes and match.kind == "unknown" and (latin_name := fia.translate_code(name)):
            return self._match_taxon(latin_name, wood_density)._replace(latin_name=latin_name)
        return match

    def _match_taxon(self, name: str, wood_density: float) -> Match:
        keys = lineage(name)
        if self.uses_fia_table and (row := fia.find_species(name)):
            if not row.species.jenkins_code:
                row = fia.find_species(row.species.genus) or row
            for index, group in enumerate(self.groups):
                if group.includes_species(row.species, keys):
                    return Match(index, "listed", row.rank)
            if keys[-1] not in DIVISIONS and row.species.division:
                keys.append(row.species.division)
        for key in keys:
            if choices := self._by_taxon.get(key):
                if len(choices) > 1 and math.isnan(wood_density):
                    wood_density = fia.get_wood_density(name)
                fitting = (at for at in choices if not wood_density >= self.groups[at].wd_below)
                kind: Literal["general", "listed"] = "general" if key in DIVISIONS else "listed"
                return Match(next(fitting, choices[-1]), kind, get_rank(key))
        # Common names such as 'red oak' and 'red pine' share a word but are not relatives.
        genus = next((key for key in keys[:-1] if " " not in key), None)
        relatives = {at[0] for key, at in self._by_taxon.items() if key.startswith(f"{genus} ")}
        if self.general is None and len(relatives) == 1:
            return Match(relatives.pop(), "relative", "genus")
        return Match(self._by_name[self.general.casefold()] if self.general else -1, "unknown")

    def biomass_kg(
        self,
        dbh_cm: ArrayLike,
        groups: ArrayLike = 0,
        height_m: ArrayLike = math.nan,
        wood_density: ArrayLike = math.nan,
        stress_index: ArrayLike = math.nan,
    ) -> Floats:
        """Dry mass above ground; NaN where an input is missing. `groups` come from `match`.

        >>> published("chave2014").biomass_kg([10.0], height_m=20, wood_density=0.5).round(2)
        array([57.02])
        """
        given = groups, dbh_cm, height_m, wood_density, stress_index
        positions, *columns = np.broadcast_arrays(*(np.asarray(each, float) for each in given))
        measured: dict[Any, Floats] = dict(zip(("D", "H", "WD", "E"), columns, strict=True))
        mass = np.full(positions.shape, np.nan)
        for position in np.unique(positions[positions >= 0]):
            group, here = self.groups[int(position)], positions == position
            values = {name: measured[meaning][here] for name, meaning in group.variables.items()}
            mass[here] = group.formula({**group.coefficients, **values})
        return mass

    def outside_range(self, dbh_cm: Floats, groups: Integers) -> Booleans:
        least, most = np.array([(group.d_min, group.d_max) for group in self.groups])[groups].T
        return np.asarray((dbh_cm < least) | (dbh_cm > most))

    @cached_property
    def _by_taxon(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, group in enumerate(self.groups):
            for name in group.taxa or [group.name]:
                positions.setdefault(taxon_key(name), []).append(position)
        # A name listed with its author also answers to the species alone.
        species = {key: " ".join(key.split()[:2]) for key in positions}
        shared = Counter(species.values())
        return positions | {
            name: positions[key] for key, name in species.items() if shared[name] == 1
        }

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {group.name.casefold(): position for position, group in enumerate(self.groups)}


def published_names() -> list[str]:
    return list(_data_files())


def published(name: str) -> Equation:
    """One of the equations in the `data` folder, by its name or an alias."""
    for own_name, data in _data_files().items():
        if _letters(name) in map(_letters, (own_name, *data["aliases"])):
            formula = Formula(data["formula"])
            groups = [
                Group(
                    group,
                    formula,
                    {key: value for key, value in fields.items() if key in formula.names},
                    **{key: value for key, value in fields.items() if key not in formula.names},
                )
                for group, fields in data["groups"].items()
            ]
            keys = "source", "general", "group_column", "uses_plot_mean", "uses_fia_table"
            return Equation(own_name, groups, **{key: data[key] for key in keys if key in data})
    raise unknown("equation", name, published_names())


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


@cache
def _data_files() -> dict[str, dict[str, Any]]:
    paths = sorted((files(__package__) / "data").iterdir(), key=lambda path: path.name)
    return {
        path.name.removesuffix(".toml"): tomllib.loads(path.read_text(encoding="utf-8"))
        for path in paths
        if path.name.endswith(".toml")
    }
