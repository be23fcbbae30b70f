"""GLCM textures as a feature."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from standwise.arrays import Floats
from standwise.io.scenes.scene import Block
from standwise.lengths import Length
from standwise.limits import MAX_GREY_LEVELS
from standwise.methods.glcm import ANGLES, STATISTICS, check_window, fill_textures
from standwise.methods.images import grey_range
from standwise.pipeline.features.channels import (
    ChannelFeature,
    ChannelNames,
    OddWindows,
    choose_channels,
)
from standwise.pipeline.survey import Survey
from standwise.specs import unknown
from standwise.values import require

DEFAULT_LEVELS = 32
Levels = Annotated[int, Field(ge=2, le=MAX_GREY_LEVELS, description="grey levels, 2 to 256")]
Directions = Annotated[
    Literal["mean", "each"], Field(description="mean of the four directions, or each")
]


class Glcm(ChannelFeature):
    kind: Literal["glcm"] = "glcm"
    window: int
    levels: Levels
    value_range: tuple[float, float]
    directions: Directions
    statistics: tuple[str, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_window(self.window)
        require(self.value_range[0] < self.value_range[1], "an empty grey range")
        require(self.statistics and set(self.statistics) <= set(STATISTICS), "unknown statistics")
        return self

    @property
    def names(self) -> list[str]:
        levels = "" if self.levels == DEFAULT_LEVELS else f"_l{self.levels}"
        angles = [f"_{angle}deg" for angle in ANGLES] if self.directions == "each" else [""]
        return [
            f"{self.channel.name}_{statistic}_w{self.window}{levels}{angle}"
            for statistic in self.statistics
            for angle in angles
        ]

    @property
    def margin(self) -> int:
        return self.window // 2

    @property
    def scratch_planes(self) -> int:
        return 12 if self.statistics == STATISTICS else 12 + len(self.names) + 8 * len(ANGLES)

    def fill(self, block: Block, out: Floats) -> None:
        band = self.channel.read(block, self.margin)
        if self.statistics == STATISTICS:
            fill_textures(band, self.window, self.levels, self.value_range, out)
            return
        every = np.empty((8, len(out) // len(self.statistics), *out.shape[1:]), np.float32)
        planes = every.reshape(-1, *out.shape[1:])
        fill_textures(band, self.window, self.levels, self.value_range, planes)
        out[:] = every[[STATISTICS.index(name) for name in self.statistics]].reshape(out.shape)


@dataclass(frozen=True)
class GlcmSpec:
    """Grey-level co-occurrence textures in a moving window (Haralick 1973)."""

    window: OddWindows = (Length(5, in_pixels=False),)
    levels: Levels = DEFAULT_LEVELS
    bands: ChannelNames = ()
    directions: Directions = "mean"
    statistics: Annotated[tuple[str, ...], Field(description="any of the eight")] = STATISTICS

    def fit(self, survey: Survey) -> list[Glcm]:
        windows = [length.pixels(survey.scene.grid.pixel_m, odd=True) for length in self.window]
        for window in windows:
            check_window(window)
        statistics = tuple(dict.fromkeys(name.lower() for name in self.statistics))
        for name in statistics:
            if name not in STATISTICS:
                raise unknown("GLCM statistic", name, STATISTICS)
        channels = choose_channels(self.bands, survey)
        ranges = [channel.summary(survey, grey_range) for channel in channels]
        return [
            Glcm(
                channel=channel,
                window=window,
                levels=self.levels,
                value_range=value_range,
                directions=self.directions,
                statistics=statistics,
            )
            for window in windows
            for channel, value_range in zip(channels, ranges, strict=True)
        ]
