"""Local Moran, Geary and Getis-Ord statistics as features."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from standwise.arrays import Floats
from standwise.io.scenes.scene import Block
from standwise.lengths import Length
from standwise.limits import MAX_AUTOCORRELATION_WINDOW
from standwise.methods.autocorrelation import Population, Statistic, fill_autocorrelation
from standwise.methods.images import check_odd_window
from standwise.pipeline.features.channels import (
    ChannelFeature,
    ChannelNames,
    OddWindows,
    choose_channels,
)
from standwise.pipeline.survey import Survey


class Autocorrelation(ChannelFeature):
    kind: Literal["autocorrelation"] = "autocorrelation"
    statistic: Statistic
    window: int
    mean: float
    sd: PositiveFloat
    pixels: Annotated[float, Field(ge=2)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_odd_window(self.window, MAX_AUTOCORRELATION_WINDOW, self.statistic)
        return self

    @property
    def names(self) -> list[str]:
        return [f"{self.channel.name}_{self.statistic}_w{self.window}"]

    @property
    def margin(self) -> int:
        return self.window // 2

    def fill(self, block: Block, out: Floats) -> None:
        band, population = (
            self.channel.read(block, self.margin),
            Population(self.mean, self.sd, self.pixels),
        )
        fill_autocorrelation(band, self.window, self.statistic, population, out[0])


@dataclass(frozen=True)
class _Spec:
    statistic: ClassVar[Statistic]
    window: OddWindows = (Length(5, in_pixels=False),)
    bands: ChannelNames = ()

    def fit(self, survey: Survey) -> list[Autocorrelation]:
        windows = [length.pixels(survey.scene.grid.pixel_m, odd=True) for length in self.window]
        for window in windows:
            check_odd_window(window, MAX_AUTOCORRELATION_WINDOW, self.statistic)
        channels = choose_channels(self.bands, survey)
        populations = [channel.summary(survey, Population.of) for channel in channels]
        return [
            Autocorrelation(
                channel=channel,
                statistic=self.statistic,
                window=window,
                mean=population.mean,
                sd=population.sd,
                pixels=population.size / survey.sampled_share,
            )
            for window in windows
            for channel, population in zip(channels, populations, strict=True)
        ]


class MoranSpec(_Spec):
    """Local Moran's I: high in patches of like values, negative at specks."""

    statistic = "moran"


class GearySpec(_Spec):
    """Local Geary's C: high at edges and in fine grain."""

    statistic = "geary"


class GetisSpec(_Spec):
    """The z-score of the Getis-Ord G*: high in bright patches, low in dark ones."""

    statistic = "getis"
