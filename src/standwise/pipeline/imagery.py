"""The description of the training imagery that a model stores."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from standwise.io.rasters.bands import Band
from standwise.methods.patch_statistics import TEXTURE_LAGS, TONE_COUNT, PatchStatistics
from standwise.values import Float32s, Int32s, Value, require

Metres = Annotated[float, Field(ge=1e-4, le=1e6)]
# Imagery this much brighter or darker throughout is on another scale, not in other light.
MAX_BRIGHTNESS_RATIO = 3
MAX_LIGHT_BANDS, MAX_PATCH_COUNT = 12, 1024
PATCH_SIDES = (16, 8)  # in pixels; the second is for imagery too small for the first
MAX_LOG_SEMIVARIANCE = 10
READER_VERSION = 2


class LightSample(Value):
    """The `PatchStatistics` of one optical source. It holds no pixels and no coordinates."""

    labels: Annotated[list[str], Field(min_length=1, max_length=MAX_LIGHT_BANDS)]
    patch_side: int
    pixel_count: Annotated[int, Field(gt=0, lt=1 << 53)]  # that the patches were drawn from
    tones: Float32s
    textures: Float32s
    groups: Int32s

    @property
    def statistics(self) -> PatchStatistics:
        return PatchStatistics(self.tones, self.textures, self.groups)

    @model_validator(mode="after")
    def _check(self) -> Self:
        shape = (self.groups.size, len(self.labels))
        require(self.patch_side in PATCH_SIDES, f"patch_side must be one of {PATCH_SIDES}")
        require(
            self.groups.shape == shape[:1]
            and self.tones.shape == (*shape, TONE_COUNT)
            and self.textures.shape == (*shape, len(TEXTURE_LAGS)),
            "the light sample's arrays have the wrong shapes",
        )
        require(shape[0] <= MAX_PATCH_COUNT, f"more than {MAX_PATCH_COUNT} patches")
        require(len(np.unique(self.groups)) > 1, "the patches need two or more groups")
        require(np.abs(self.textures).max() < MAX_LOG_SEMIVARIANCE, "textures are out of range")
        require((np.median(self.tones[..., 1], axis=0) > 0).all(), "median tones must be positive")
        return self


class Imagery(Value):
    """What the training imagery was like, so that other imagery can be matched to it."""

    bands: list[Band]
    declared: list[str]  # the main source's band names before --bands
    checksums: list[int]  # of its files, if --bands renamed their bands
    bright_values: dict[str, float]  # of the bands in use
    resolution_m: Metres
    has_scale: bool  # if not, the model's lengths are in a picture's pixels, and only called metres
    # The coarsest file's pixel size over `resolution_m`, if --resolution was finer than it.
    upsampling: Annotated[float, Field(ge=1, le=1e6)] = 1
    # One for each optical source that was large enough. Format 1 has none.
    light_samples: list[LightSample] = Field(default_factory=list)
    # 1 numbered bands by position whatever their descriptions, and ignored units and palettes.
    reader_version: Annotated[int, Field(ge=1, le=READER_VERSION)] = 1

    @model_validator(mode="after")
    def _check(self) -> Self:
        layers = {band.label: band.layer for band in self.bands}
        sampled = [label for sample in self.light_samples for label in sample.labels]
        require(set(sampled) <= set(layers), "a light sample has an unknown band")
        require(len(set(sampled)) == len(sampled), "a band is in the light samples twice")
        for sample in self.light_samples:
            sample_layers = {layers[label] for label in sample.labels}
            require(len(sample_layers) == 1, "a light sample has bands of several sources")
        return self
