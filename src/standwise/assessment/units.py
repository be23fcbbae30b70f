"""What a target's unit allows: only a per-area quantity has a total, and only a mass has carbon."""

import re
import unicodedata
from typing import NamedTuple

HECTARES_IN = {
    "ha": 1,
    "hectare": 1,
    "m2": 1e-4,
    "km2": 100,
    "ac": 0.40468564224,
    "acre": 0.40468564224,
}
# A lower-case mg is meant as Mg: nobody weighs a forest in milligrams.
MEGAGRAMS_IN = {"mg": 1, "t": 1, "tonne": 1, "tonnes": 1, "kg": 1e-3, "g": 1e-6}
CO2_PER_CARBON = 44 / 12


class Total(NamedTuple):
    unit: str
    per_hectare: float  # the total on one hectare whose value is 1
    is_mass: bool


def total_of(units: str | None) -> Total | None:
    """
    >>> total_of("kg/m²")
    Total(unit='Mg', per_hectare=10.0, is_mass=True)
    """
    text = unicodedata.normalize("NFKC", units or "").replace("^", "").replace("−", "-").strip()
    text = re.sub(r"[ .·](k?m)-2$", r"/\g<1>2", re.sub(r"[ .·](ha|ac|acre)-1$", r"/\1", text))
    found = re.fullmatch(r"(.+?) ?(?:/| per ) ?(\w+)", text)
    if not found or found[2].lower() not in HECTARES_IN:
        return None
    amount, per_hectare = found[1], 1 / HECTARES_IN[found[2].lower()]
    if amount.lower() in MEGAGRAMS_IN:
        return Total("Mg", per_hectare * MEGAGRAMS_IN[amount.lower()], is_mass=True)
    return Total(amount, per_hectare, is_mass=False)
