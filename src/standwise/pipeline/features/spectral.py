"""Bands, indices and brightness-normalised spectra, pixel by pixel."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from standwise.arrays import Floats
from standwise.io.scenes.scene import Block
from standwise.methods.indices import Index, normalise_brightness
from standwise.pipeline.features.base import Feature
from standwise.pipeline.features.channels import (
    ChannelFeature,
    expand_class_layers,
    find_channel,
    formula_channel,
    index_channel,
    spectrum_labels,
)
from standwise.pipeline.survey import Survey


class Spectral(ChannelFeature):
    kind: Literal["spectral"] = "spectral"

    @property
    def names(self) -> list[str]:
        return [self.channel.name]

    def fill(self, block: Block, out: Floats) -> None:
        out[0] = self.channel.read(block)


@dataclass(frozen=True)
class BandsSpec:
    """The bands' own values."""

    bands: Annotated[tuple[str, ...], Field(description="bands or indices (all bands)")] = ()

    def fit(self, survey: Survey) -> list[Spectral]:
        bands = survey.scene.bands
        names = self.bands or [band.label for band in bands if survey.has_data(band.label)]
        return [
            Spectral(channel=find_channel(name, survey))
            for name in expand_class_layers(names, survey)
        ]


@dataclass(frozen=True)
class IndexSpec:
    index: Index
    options: Mapping[str, float]

    def fit(self, survey: Survey) -> list[Spectral]:
        return [Spectral(channel=index_channel(self.index, self.options, survey))]


@dataclass(frozen=True)
class FormulaSpec:
    """Your own indices, each as NAME=FORMULA over roles, band names or wavelengths (w750)."""

    formulas: Mapping[str, str]

    def fit(self, survey: Survey) -> list[Spectral]:
        bands = survey.scene.bands
        return [Spectral(channel=formula_channel(*item, bands)) for item in self.formulas.items()]


class Normalised(Feature):
    kind: Literal["normalised"] = "normalised"
    labels: Annotated[list[str], Field(min_length=2)]

    @property
    def names(self) -> list[str]:
        return [f"{label}_normalised" for label in self.labels]

    @property
    def bands(self) -> list[str]:
        return self.labels

    @property
    def scratch_planes(self) -> int:
        return 8 + 2 * len(self.labels)

    def fill(self, block: Block, out: Floats) -> None:
        out[:] = normalise_brightness(block.spectra(self.labels))


@dataclass(frozen=True)
class NormalisedSpec:
    """Each pixel's spectrum scaled to length 1, so that sun and shade matter less."""

    bands: Annotated[tuple[str, ...], Field(description="bands (all of the source's)")] = ()

    def fit(self, survey: Survey) -> list[Normalised]:
        return [Normalised(labels=spectrum_labels(self.bands, survey))]
