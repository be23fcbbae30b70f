"""A list of features, computed together for training and mapping alike."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Annotated, Self

import numpy as np
from pydantic import Field, SerializeAsAny, model_validator

from standwise import memory
from standwise.arrays import Floats
from standwise.errors import StandwiseError
from standwise.io.grid import Window
from standwise.io.scenes.scene import Block, Scene
from standwise.limits import MAX_FEATURES, check_limit
from standwise.pipeline.areas import Areas
from standwise.pipeline.features.base import Feature, FeatureSpec
from standwise.pipeline.features.registry import KINDS
from standwise.pipeline.features.sizing import MIN_TILE_SIDE, Sizing
from standwise.pipeline.survey import Survey
from standwise.values import Value, by_kind


class Stack(Value):
    features: Annotated[
        list[Annotated[SerializeAsAny[Feature], by_kind(KINDS)]], Field(min_length=1)
    ]

    @classmethod
    def fit(cls, specs: Sequence[FeatureSpec], survey: Survey) -> Self:
        """A feature that is asked for twice is computed once."""
        fitted: dict[str, Feature] = {}
        for spec in specs:
            for feature in survey.once(spec, partial(spec.fit, survey)):
                fitted.setdefault(feature.identity, feature)
        _check_count(fitted.values())
        stack = cls(features=list(fitted.values()))
        if repeated := [name for name, count in Counter(stack.names).items() if count > 1]:
            raise StandwiseError(
                f"Two different features would both be called {repeated[0]}. Keep one."
            )
        stack.sizing.check_tile(MIN_TILE_SIDE, not survey.by_pixel)
        return stack

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_count(self.features)
        return self

    @cached_property
    def names(self) -> list[str]:
        return [name for feature in self.features for name in feature.names]

    @cached_property
    def bands(self) -> list[str]:
        return list(dict.fromkeys(band for feature in self.features for band in feature.bands))

    @cached_property
    def margin(self) -> int:
        return max(feature.margin for feature in self.features)

    def findings(self) -> list[str]:
        findings = (finding for feature in self.features for finding in feature.findings())
        return list(dict.fromkeys(findings))

    @cached_property
    def sizing(self) -> Sizing:
        return Sizing(
            bands=len(self.bands),
            features=len(self.names),
            margin=self.margin,
            scratch_planes=max(feature.scratch_planes for feature in self.features),
            summary_planes=max(feature.summary_planes for feature in self.features),
        )

    @property
    def tile_side(self) -> int:
        return self.sizing.quickest_side

    def read(self, scene: Scene, window: Window) -> Block:
        self.sizing.check_alone(window, self.sizing.block_bytes(window))
        return scene.read(window, self.bands, self.margin)

    def compute(self, block: Block, areas: Areas | None = None) -> Floats:
        """(names, rows, columns) of the block's pixels, or else of the areas.

        Polygons and cells can be larger than tiles, and then fewer are computed at once.
        """
        size = block.values.nbytes + self.sizing.scratch_bytes(block.window, areas is not None)
        size += 4 * len(self.names) * block.window.size * (areas is None)
        self.sizing.check_alone(block.window, size)
        with memory.taking_turns(size, memory.working_bytes(memory.TILE_SHARE)):
            if areas is not None:
                return np.concatenate([each.summarise(block, areas) for each in self.features])
            counts = [len(feature.names) for feature in self.features]
            planes = np.empty((sum(counts), *block.window.shape), np.float32)
            for feature, count, end in zip(self.features, counts, accumulate(counts), strict=True):
                feature.fill(block, planes[end - count : end])
            return planes


def _check_count(features: Iterable[Feature]) -> None:
    remedy = "Use fewer windows or bands, or -f mnf."
    for count in accumulate(len(feature.names) for feature in features):
        check_limit(count, MAX_FEATURES, "There are at least", "features", remedy)
