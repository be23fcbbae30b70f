"""A channel is one plane made from bands pixel by pixel: a band itself, or an index."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from standwise.arrays import Floats
from standwise.errors import StandwiseError, listed
from standwise.io.rasters.bands import (
    ROLES,
    Band,
    clean_name,
    describe_bands,
    find_band,
    nearest_band,
)
from standwise.io.scenes.scene import Block
from standwise.methods.formulas import Formula
from standwise.methods.indices import INDICES, Index, find_index, needs_reflectance, renamed
from standwise.pipeline.features.base import Feature
from standwise.pipeline.survey import Survey
from standwise.specs import PixelLength
from standwise.values import Value, require

ChannelNames = Annotated[
    tuple[str, ...], Field(description="bands or indices (all bands; of more than 8, three)")
]
OddWindows = Annotated[tuple[PixelLength, ...], Field(description="odd sides in pixels, or metres")]
MAX_DEFAULT_BANDS = 8
MAX_REFLECTANCE = 2  # glints and clouds pass 1
VISIBLE = "visible"
# Kept apart from the channels, because a parsed formula does not pickle.
_parse = lru_cache(maxsize=1024)(Formula)


class Channel(Value):
    name: str
    formula: str
    bands: dict[str, str]  # the band label for each name in the formula
    # A catalogue index's constants, for reports. `formula` already contains their values.
    constants: dict[str, float] = Field(default={}, exclude_if=lambda constants: not constants)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.bands and set(self._parsed.names) == set(self.bands), "unknown bands")
        return self

    @property
    def _parsed(self) -> Formula:
        return _parse(self.formula)

    @property
    def labels(self) -> list[str]:
        return list(self.bands.values())

    def read(self, block: Block, margin: int = 0) -> Floats:
        planes = {name: block.band(label, margin) for name, label in self.bands.items()}
        return planes[self.formula] if self.is_band else self._parsed(planes)

    @property
    def is_band(self) -> bool:
        return self.formula in self.bands

    def sample(self, survey: Survey) -> Floats:
        return np.concatenate([self.read(block).ravel() for block in survey.blocks])

    def summary[Learned](self, survey: Survey, summarise: Callable[[Floats], Learned]) -> Learned:
        return survey.once((self, summarise), lambda: summarise(self.sample(survey)))


class ChannelFeature(Feature):
    """A feature that is computed from one channel."""

    channel: Channel

    @property
    def bands(self) -> list[str]:
        return self.channel.labels

    def findings(self) -> list[str]:
        constants = [f"{name} = {value:g}" for name, value in self.channel.constants.items()]
        return [f"{self.channel.name} uses {', '.join(constants)}."] if constants else []


def formula_channel(name: str, formula: str, bands: Sequence[Band]) -> Channel:
    found = {symbol: _band_for(symbol, bands) for symbol in Formula(formula).names}
    if not found:
        raise StandwiseError(f"The formula '{formula}' uses no band.")
    if missing := [symbol for symbol, band in found.items() if band is None]:
        wanted = listed(re.sub(r"^w(\d+)$", r"within 20 nm of \1 nm", symbol) for symbol in missing)
        raise StandwiseError(f"{name} needs the band {wanted}. {_choices(bands)}")
    matches = {symbol: band for symbol, band in found.items() if band}
    _check_distinct_bands(name, matches, bands)
    labels = {symbol: band.label for symbol, band in matches.items()}
    return Channel(name=name, formula=formula, bands=labels)


def _check_distinct_bands(name: str, matches: Mapping[str, Band], bands: Sequence[Band]) -> None:
    """Stop if one band is the nearest to two wavelengths, whose difference would then be 0."""
    centres: dict[Band, set[float]] = defaultdict(set)
    for symbol, band in matches.items():
        word = clean_name(symbol.rpartition(".")[2])
        if re.fullmatch(r"w\d+", word):
            centres[band].add(float(word[1:]))
        elif word in ROLES:
            centres[band].add(ROLES[word][0])
    for band, wavelengths in centres.items():
        if len(wavelengths) > 1:
            centre = band.wavelength_nm or ROLES.get(band.name, [0])[0]
            nearest, *others = sorted(wavelengths, key=lambda nm: abs(nm - centre))
            raise StandwiseError(
                f"{name} needs a band near {listed(f'{nm:g} nm' for nm in others)}, other than "
                f"{describe_bands([band])}, which stands for {nearest:g} nm. {_choices(bands)}"
            )


def _band_for(symbol: str, bands: Sequence[Band]) -> Band | None:
    # Drone cameras have one red-edge band, which stands for the catalogue's first.
    return find_band(bands, symbol) or (find_band(bands, "rededge") if symbol == "w705" else None)


def index_channel(index: Index, options: Mapping[str, float], survey: Survey) -> Channel:
    """`options` sets the index's constants, and `scale`, which turns values into reflectance."""
    bands, constants = survey.scene.bands, dict(options)
    scale = constants.pop("scale", None)
    is_narrow = all(nearest_band(bands, nm, nm - 6, nm + 6) for nm in (650, 750))
    if index.name == "ndvi" and is_narrow and all(band.name != "nir" for band in bands):
        index = Index("ndvi", INDICES["ndvi750"])
    name = index.name.lower() + "".join(f"_{key}{value:g}" for key, value in constants.items())
    channel = formula_channel(name, index.formula(constants), bands)
    channel = channel.model_copy(update={"constants": index.resolve_constants(constants)})
    if scale is not None:
        scaled = renamed(
            channel.formula, {symbol: f"({symbol} * {scale})" for symbol in channel.bands}
        )
        return channel.model_copy(update={"formula": scaled})
    if needs_reflectance(Formula(channel.formula)):
        brightest = max(map(survey.bright_value, channel.labels))
        if brightest > MAX_REFLECTANCE:
            raise StandwiseError(
                f"{index.name} needs reflectance from 0 to 1, but the bands reach {brightest:.4g}. "
                f"Give the factor that converts them, as in {index.name}:scale=0.0001."
            )
    return channel


def find_channel(name: str, survey: Survey) -> Channel:
    """A band by label, role, wavelength or number from 1; `visible`; or an index."""
    bands = survey.scene.bands
    band = find_band(bands, name)
    if band is None and name.isdecimal() and len(name) < 9 and 1 <= int(name) <= len(bands):
        band = bands[int(name) - 1]
    if band is not None:
        return Channel(name=band.label, formula="x", bands={"x": band.label})
    if name.lower() == VISIBLE:
        return _visible_mean(survey)
    if index := find_index(name):
        return index_channel(index, {}, survey)
    raise StandwiseError(f"There is no band or index '{name}'. {_choices(bands)}")


def _visible_mean(survey: Survey) -> Channel:
    """The mean of the main source's bands up to 700 nm, or of all if none is known to be."""
    bands = [band for band in survey.scene.sources[0].bands if survey.has_data(band.label)]
    centres = [band.wavelength_nm or ROLES.get(band.name, [math.inf])[0] for band in bands]
    visible = [band for band, centre in zip(bands, centres, strict=True) if centre <= 700] or bands
    labels = {f"x{number}": band.label for number, band in enumerate(visible)}
    formula = f"sum({','.join(labels)}) / {len(labels)}" if len(labels) > 1 else "x0"
    return Channel(name=VISIBLE, formula=formula, bands=labels)


def _choices(bands: Sequence[Band]) -> str:
    return (
        f"The image has {describe_bands(bands)}. Name its bands in order with --bands, as in "
        "--bands blue,green,red,nir, or give their wavelengths."
    )


def choose_channels(names: Sequence[str], survey: Survey) -> list[Channel]:
    """The channels named, or by default each source's bands, or a few of them if it has many."""
    chosen = names or default_labels(survey, MAX_DEFAULT_BANDS)
    return [find_channel(name, survey) for name in expand_class_layers(chosen, survey)]


def expand_class_layers(names: Sequence[str], survey: Survey) -> list[str]:
    """Replace the name of a categorical layer with the labels of its classes."""
    indicators = [band for band in survey.scene.bands if band.class_code is not None]
    return [
        label
        for name in names
        for label in [band.label for band in indicators if band.layer == name.lower()] or [name]
    ]


def default_labels(survey: Survey, most: int) -> list[str]:
    labels = []
    for source in survey.scene.sources:
        if source.is_categorical and source.bands[0].layer:  # classes have no texture or spread
            continue
        bands = [
            band
            for band in source.bands
            if (band.class_code is None or not band.layer) and survey.has_data(band.label)
        ]
        if len(bands) > most:
            prefix = f"{bands[0].layer}." if bands[0].layer else ""
            roles = [find_band(bands, prefix + role) for role in ("green", "red", "nir")]
            spread = [bands[len(bands) * sixth // 6] for sixth in (1, 3, 5)]
            known = [band for band in roles if band]
            bands = known if len(known) == len(roles) else spread
        labels += [band.label for band in bands]
    return labels


def spectrum_labels(names: Sequence[str], survey: Survey) -> list[str]:
    """The bands named, or by default all of the main source's that hold data."""
    channels = [find_channel(name, survey) for name in names]
    if indices := [channel.name for channel in channels if not channel.is_band]:
        raise StandwiseError(f"{listed(indices)} is not a band. {_choices(survey.scene.bands)}")
    main = [band.label for band in survey.scene.sources[0].bands if survey.has_data(band.label)]
    labels = list(dict.fromkeys(channel.name for channel in channels)) or main
    if len(labels) < 2:
        raise StandwiseError(f"A spectrum needs two bands or more, but there is only {labels[0]}.")
    return labels
