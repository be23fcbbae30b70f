"""Spectral indices, as formulas over band roles (`nir`) and wavelengths in nm (`w750`)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from standwise.arrays import Floats
from standwise.errors import StandwiseError, listed
from standwise.methods.formulas import Formula
from standwise.methods.images import as_floats
from standwise.specs import unknown

# These take precedence over the catalogue's indices of the same names.
INDICES = {
    # Dong et al. 2020
    "dvi": "nir - red",
    "ndvi": "(nir - red) / (nir + red)",
    "ndwi": "(green - nir) / (green + nir)",
    "rvi": "nir / red",
    # Sothe et al. 2020
    "ndvi750": "(w750 - w650) / (w750 + w650)",
    "pri": "(w535 - w565) / (w535 + w565)",
    "psri": "(w679 - w506) / w750",
    "pssr": "w819 / w679",
    # For colour photographs
    "exg": "2 * green - red - blue",
    "gcc": "green / (red + green + blue)",
    "gli": "(2 * green - red - blue) / (2 * green + red + blue)",
    "ngrdi": "(green - red) / (green + red)",
    "vari": "(green - red) / (green + red - blue)",
    "luminance": "0.299 * red + 0.587 * green + 0.114 * blue",
}
# The catalogue's optical bands, by our names. It also has radar and thermal ones.
CATALOGUE_BANDS = {
    "A": "coastal",
    "B": "blue",
    "G": "green",
    "G1": "w531",
    "Y": "yellow",
    "R": "red",
    "RE1": "w705",
    "RE2": "w740",
    "RE3": "w783",
    "N": "nir",
    "N2": "w865",
    "S1": "swir1",
    "S2": "swir2",
}
# spyndex 0.12 has a sign error in each of these. The first two are Kaufman and Tanré's (1992), in
# which red is corrected by gamma * (blue - red), and the last is that of Feyisa et al. (2014).
CORRECTED_FORMULAS = {
    "ARVI": "(N - (R - gamma * (B - R))) / (N + (R - gamma * (B - R)))",
    "SARVI": "(1 + L) * (N - (R - gamma * (B - R))) / (N + (R - gamma * (B - R)) + L)",
    "AWEInsh": "4 * (G - S1) - (0.25 * N + 2.75 * S2)",
}
# spyndex has one default per symbol, so that SAVI would take EVI's L. These are the per-index
# defaults in the catalogue's output/v1/constants.json that differ from it, by spyndex's symbols.
INDEX_CONSTANTS: dict[str, dict[str, float]] = {
    "BWDRVI": {"alpha": 0.01},
    "GSAVI": {"L": 0.5},
    "IBI": {"L": 0.5},
    "MNLI": {"L": 0.5},
    "NDPI": {"alpha": 0.74},
    "NDTI4RE": {"gamma": 0.4},
    "NDVI4RE": {"alpha": 0.2, "beta": 0.2},
    "NDWIns": {"alpha": 2.0},
    "OCVI": {"cexp": 1.0},
    "RVI4RE": {"alpha": 0.3, "beta": 0.3},
    "SARVI": {"L": 0.5, "gamma": 1.0},
    "SAVI": {"L": 0.5},
    "SAVI4RE": {"alpha": 0.2, "beta": 0.2},
    "SNDTI": {"L": 0.6},
    "SNDTI4RE": {"gamma": 0.4},
    "STI4RE": {"gamma": 0.4},
    "WCI1": {"epsilon": 1e-10},
    "WCI2": {"epsilon": 1e-10},
    "sNIRvNDPI": {"alpha": 0.74},
}


@dataclass(frozen=True)
class Index:
    name: str
    template: str
    constants: Mapping[str, float | None] = field(default_factory=dict)
    title: str = ""

    def resolve_constants(self, given: Mapping[str, float] | None = None) -> dict[str, float]:
        """Return each constant's value: that in `given`, by lower-case name, or its default."""
        values = {name.lower(): value for name, value in self.constants.items()}
        for name in given or {}:
            if name not in values:
                raise unknown(f"option of {self.name}", name, [*values, "scale"])
        values |= given or {}
        if missing := [f"{name}=NUMBER" for name, value in values.items() if value is None]:
            raise StandwiseError(f"{self.name} needs the options {listed(missing)}.")
        return {name: cast(float, values[name.lower()]) for name in self.constants}

    def formula(self, given: Mapping[str, float] | None = None) -> str:
        """Return the formula with the values of `resolve_constants` substituted."""
        constants = self.resolve_constants(given)
        return renamed(self.template, {name: f"({value})" for name, value in constants.items()})


def renamed(formula: str, names: Mapping[str, str]) -> str:
    return re.sub(r"\b[A-Za-z]\w*", lambda word: names.get(word[0], word[0]), formula)


@cache
def catalogue() -> dict[str, Index]:
    """The optical indices of Awesome Spectral Indices (Montero et al. 2023), from spyndex."""
    import spyndex

    defaults = {name: constant.default for name, constant in spyndex.constants.items()}
    return {
        name: Index(
            name,
            renamed(CORRECTED_FORMULAS.get(name, entry.formula), CATALOGUE_BANDS),
            {symbol: defaults[symbol] for symbol in entry.bands if symbol in defaults}
            | INDEX_CONSTANTS.get(name, {}),
            entry.long_name,
        )
        for name, entry in spyndex.indices.items()
        if set(entry.bands) <= {*CATALOGUE_BANDS, *defaults} and name.lower() not in INDICES
    }


def find_index(name: str) -> Index | None:
    """Letter case matters only where the catalogue has two names that differ in nothing else."""
    if name.lower() in INDICES:
        return Index(name.lower(), INDICES[name.lower()])
    if name in catalogue():
        return catalogue()[name]
    alike = [index for index in catalogue().values() if index.name.lower() == name.lower()]
    if len(alike) > 1:
        choices = listed(f"{index.name} ({index.title})" for index in alike)
        raise StandwiseError(f"'{name}' could be {choices}. Type one with its capitals.")
    return alike[0] if alike else None


def needs_reflectance(formula: Formula) -> bool:
    """Whether a formula mixes bands with constants, and so holds for one scale only."""
    bands = dict(
        zip(formula.names, np.random.default_rng(0).uniform(0.1, 0.9, (99, 16)), strict=False)
    )
    with np.errstate(all="ignore"):
        ratios = formula({name: 7 * values for name, values in bands.items()}) / formula(bands)
    ratios = ratios[np.isfinite(ratios)]
    return not np.allclose(ratios, ratios[:1])


def spectral_index(index: str, /, **bands: ArrayLike) -> Floats:
    """An index by name, or a formula, from bands given by role. NaN where it is undefined.

    >>> spectral_index("ndvi", nir=[0.6, 0], red=[0.2, 0])
    array([0.5, nan], dtype=float32)
    """
    known = find_index(index)
    formula = Formula(known.formula() if known else index)
    if missing := [name for name in formula.names if name not in bands]:
        raise StandwiseError(f"'{index}' needs {listed(missing)}, but was given {listed(bands)}.")
    return formula({name: as_floats(bands[name]) for name in formula.names}).astype(np.float32)


def normalise_brightness(image: ArrayLike) -> Floats:
    """Each pixel's spectrum scaled to length 1, which makes sunlit and shaded leaves alike.

    >>> normalise_brightness([[3, 30], [4, 40]])
    array([[0.6, 0.6],
           [0.8, 0.8]], dtype=float32)
    """
    bands = as_floats(image).astype(np.float32, copy=False)
    squares = np.zeros(bands.shape[1:], np.float32)
    for band in bands:  # in a fixed order, so that tiles agree to the last bit
        squares += band * band
    with np.errstate(invalid="ignore"):
        return np.asarray(bands / np.sqrt(squares))
