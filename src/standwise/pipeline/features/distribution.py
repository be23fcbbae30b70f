"""How a band's values spread within a plot or cell."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from standwise.arrays import Floats
from standwise.errors import StandwiseError
from standwise.io.scenes.scene import Block
from standwise.pipeline.areas import Areas
from standwise.pipeline.features.channels import (
    ChannelFeature,
    ChannelNames,
    choose_channels,
)
from standwise.pipeline.survey import Survey

Percents = tuple[Annotated[float, Field(ge=0, le=100)], ...]
NEEDS_AREAS = (
    "Spread and percentiles describe plots and cells, not single pixels: set --cell to a size."
)


class Distribution(ChannelFeature):
    kind: Literal["distribution"] = "distribution"
    percents: Percents  # with none, it gives the standard deviation

    @property
    def names(self) -> list[str]:
        suffixes = [f"p{percent:g}" for percent in self.percents] or ["sd"]
        return [f"{self.channel.name}_{suffix}" for suffix in suffixes]

    def fill(self, block: Block, out: Floats) -> None:
        raise StandwiseError(NEEDS_AREAS)

    def summarise(self, block: Block, areas: Areas) -> Floats:
        values = areas.distribution(self.channel.read(block), np.array(self.percents, float) / 100)
        return values[1:] if self.percents else values


def _fit(bands: tuple[str, ...], percents: Percents, survey: Survey) -> list[Distribution]:
    if survey.by_pixel:
        raise StandwiseError(NEEDS_AREAS)
    channels = choose_channels(bands, survey)
    return [Distribution(channel=channel, percents=percents) for channel in channels]


@dataclass(frozen=True)
class SpreadSpec:
    """The standard deviation within each plot or cell."""

    bands: ChannelNames = ()

    def fit(self, survey: Survey) -> list[Distribution]:
        return _fit(self.bands, (), survey)


@dataclass(frozen=True)
class PercentilesSpec:
    """Percentiles within each plot or cell."""

    at: Annotated[Percents, Field(description="from 0 to 100")] = (10, 50, 90)
    bands: ChannelNames = ()

    def fit(self, survey: Survey) -> list[Distribution]:
        return _fit(self.bands, self.at, survey)
