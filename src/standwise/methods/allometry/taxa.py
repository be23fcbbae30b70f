"""Latin names, from the species up to conifers or broadleaves."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from statistics import fmean
from typing import Any, Literal

DIVISIONS = ("conifers", "broadleaves")
type Rank = Literal["species", "genus", "family", "division"]
_NO_EPITHET = {"sp", "spp", "species", "indet"}


def taxon_key(name: str) -> str:
    """A name without its case, punctuation, and marks of hybrids or doubt.

    >>> taxon_key("Populus x canadensis"), taxon_key("ACER_sp.")
    ('populus canadensis', 'acer')
    """
    words = re.findall(r"[^\W_]+", name.casefold())
    kept = words[:1] + [word for word in words[1:] if word not in {"x", "cf", "aff", *_NO_EPITHET}]
    return " ".join(kept) or name.strip()


def lineage(name: str) -> list[str]:
    """The keys that a name falls under, narrowest first.

    >>> lineage("Acer rubrum L.")
    ['acer rubrum l', 'acer rubrum', 'acer', 'aceraceae', 'broadleaves']
    """
    words = taxon_key(name).split()
    keys = list(dict.fromkeys(" ".join(words[:count]) for count in (len(words), 2, 1)))
    while keys[-1] in _parents():
        keys.append(_parents()[keys[-1]])
    return keys


def get_rank(key: str) -> Rank:
    """Return the taxonomic rank of a key from `lineage`."""
    if key in DIVISIONS:
        return "division"
    return "species" if " " in key else "family" if key.endswith("aceae") else "genus"


class Densities:
    """Wood densities by name. A species not listed takes the mean of its genus, or its family."""

    def __init__(self, known: Iterable[tuple[str, float]]) -> None:
        self._values: dict[str, list[float]] = defaultdict(list)
        for name, density in known:
            for key in lineage(name):
                if key not in DIVISIONS:
                    self._values[key].append(density)

    def of(self, name: str) -> float:
        found = (fmean(self._values[key]) for key in lineage(name) if key in self._values)
        return next(found, float("nan"))


@cache
def _taxa() -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "taxa.toml").read_text(encoding="utf-8"))


@cache
def _parents() -> dict[str, str]:
    parents = {}
    for division in DIVISIONS:
        for family, genera in _taxa()[division].items():
            parents[family.lower()] = division
            parents |= dict.fromkeys(genera.lower().split(), family.lower())
    return parents
