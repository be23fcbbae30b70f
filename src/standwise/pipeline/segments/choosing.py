"""From a method's spec, or none, to a segmenter that is fitted to a scene."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from standwise.errors import StandwiseError, listed
from standwise.io.scenes.masks import Mask
from standwise.io.scenes.scene import Scene
from standwise.limits import TALLEST_TREE_M
from standwise.methods.crowns import CrownRules
from standwise.methods.images import grey_range
from standwise.methods.merging import COMPACTNESS, SCALE, SHAPE, Criterion
from standwise.pipeline.features.channels import ChannelNames, choose_channels, find_channel
from standwise.pipeline.heights import check_height_unit, height_label, is_height_model
from standwise.pipeline.segments.crowns import CrownFinder
from standwise.pipeline.segments.outlines import Planes, Segments
from standwise.pipeline.segments.regions import RegionMerger
from standwise.pipeline.surface_check import check_height_band, check_single_band
from standwise.pipeline.survey import Survey
from standwise.specs import Spec, unknown


@dataclass(frozen=True)
class RegionOptions:
    scale: Annotated[float, Field(description="larger gives larger regions")] = SCALE
    shape: Annotated[float, Field(description="the weight of outline against colour")] = SHAPE
    compactness: Annotated[float, Field(description="of round against smooth")] = COMPACTNESS
    bands: ChannelNames = ()
    weights: Annotated[tuple[float, ...], Field(description="one for each band (1)")] = ()

    def fit(self, survey: Survey) -> RegionMerger:
        channels = choose_channels(self.bands, survey)
        names = [channel.name for channel in channels]
        if len(set(names)) < len(names):
            raise StandwiseError(f"bands={'+'.join(self.bands)} repeats a band. Use weights.")
        if self.weights and len(self.weights) != len(names):
            raise StandwiseError(f"Give a weight for each of {listed(names)}, or choose bands.")
        ranges = [grey_range(channel.sample(survey)) for channel in channels]
        weights = self.weights or None
        criterion = Criterion.of(self.scale, self.shape, self.compactness, weights, ranges)
        return RegionMerger(Planes(survey.scene, channels, survey.mask), criterion)


@dataclass(frozen=True)
class CrownOptions(CrownRules):
    band: Annotated[str, Field(description="the band or layer of canopy heights")] = ""

    def fit(self, survey: Survey) -> CrownFinder:
        channel = find_channel(self.band or height_label(survey), survey)
        for label in channel.labels * channel.is_band:
            check_height_unit(label, survey)
        if (highest := max(map(survey.bright_value, channel.labels))) > TALLEST_TREE_M:
            raise StandwiseError(
                f"{channel.name} reaches {highest:.4g}, so it is not canopy height in metres. "
                "Crowns need heights above the ground, not elevations."
            )
        if channel.is_band:
            check_height_band(survey.scene, channel.labels[0])
        return CrownFinder(Planes(survey.scene, [channel], survey.mask), self)


METHODS: dict[str, type[RegionOptions | CrownOptions]] = {
    "regions": RegionOptions,
    "crowns": CrownOptions,
}


def is_method(given: object) -> bool:
    """Whether this is a method's spec, as `crowns` and `regions:scale=20` are, and not a path."""
    return isinstance(given, str) and given.partition(":")[0].strip().lower() in METHODS


def plan_segments(
    scene: Scene, method: str | None, mask: Mask | None
) -> tuple[RegionMerger | CrownFinder, list[str]]:
    """The segmenter, and notes for the user. By default, a height model gives crowns."""
    survey = Survey(scene, True, mask)
    spec = Spec.parse(
        method or ("crowns" if is_height_model(scene.sources[0], survey) else "regions")
    )
    if method is None and spec.name == "regions":
        check_single_band(scene, "For regions of like elevation, add --method regions.")
    if spec.name not in METHODS:
        raise unknown("method of segmentation", spec.typed_name, METHODS)
    options: RegionOptions | CrownOptions = spec.build(METHODS[spec.name])
    segmenter = options.fit(survey)
    return segmenter, _gap_notes(segmenter.planes, survey)


def segment_scene(
    scene: Scene, method: str | None, mask: Mask | None, tile_size: int | None, scratch: Path
) -> Iterator[Segments]:
    """Batches of segments, whose order and ids depend on neither tiles nor workers.

    A bad `method` is refused at once; the work starts with the first batch. Working files lie in
    `scratch` until the last batch is taken.
    """
    return plan_segments(scene, method, mask)[0].segments(tile_size, scratch)


def _gap_notes(planes: Planes, survey: Survey) -> list[str]:
    main = [band.label for band in survey.scene.sources[0].bands]
    present = lacking = 0
    for block in survey.blocks:
        has_image = np.isfinite(block.spectra(main)).any(axis=0)
        has_all = np.isfinite([channel.read(block) for channel in planes.channels]).all(axis=0)
        present += int(has_image.sum())
        lacking += int((has_image & ~has_all).sum())
    if not lacking:
        return []
    names = listed((channel.name for channel in planes.channels), separator=" or ")
    return [
        f"About {100 * lacking / present:.2g}% of the image lacks {names}, and has no segments."
    ]
