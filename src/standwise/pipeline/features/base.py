"""What every feature provides."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from standwise.arrays import Floats
from standwise.io.scenes.scene import Block
from standwise.pipeline.areas import Areas
from standwise.pipeline.survey import Survey
from standwise.values import Value


class Feature(Value):
    """Named planes, with every constant that they need, as stored in a model file.

    A value may depend only on the pixels within `margin` of it. That is what makes training and
    mapping agree, and tiles meet without seams.
    """

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @property
    @abstractmethod
    def bands(self) -> list[str]:
        """The labels of the bands that it reads."""

    @property
    def margin(self) -> int:
        return 0

    @property
    def scratch_planes(self) -> int:
        """About the most float32 planes, with their margin, that `fill` holds beside its output."""
        return 8

    @property
    def summary_planes(self) -> int:
        """The same for `summarise`."""
        return len(self.names) + self.scratch_planes

    @property
    def identity(self) -> str:
        """The same for two features that compute the same."""
        return json.dumps(self.model_dump(), default=np.ndarray.tolist)

    def findings(self) -> list[str]:
        """What fitting found that the user should know."""
        return []

    @abstractmethod
    def fill(self, block: Block, out: Floats) -> None:
        """Write a float32 plane for each name, over the block's window."""

    def summarise(self, block: Block, areas: Areas) -> Floats:
        """A value for each name and area: by default, the planes' means."""
        planes = np.empty((len(self.names), *block.window.shape), np.float32)
        self.fill(block, planes)
        return areas.mean(planes)


class FeatureSpec(Protocol):
    """A dataclass of the options that users set."""

    def fit(self, survey: Survey) -> Sequence[Feature]:
        """Find the bands and learn the scene-wide constants. No labels are seen here."""
