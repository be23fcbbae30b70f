"""What a mapping run hands to its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from standwise.arrays import Array, Floats, Integers
from standwise.io.scenes.scene import Scene
from standwise.pipeline.model import Model
from standwise.pipeline.validation import Validation
from standwise.results import MapSummary

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Run:
    command: str
    model: Model
    scene: Scene
    mapped: MapSummary | None
    notes: Sequence[str]
    totals: DataFrame | None = None
    label_warning: str | None = None


@dataclass(frozen=True)
class Training:
    source: str
    shapes: Array | None  # of each row of the table; None for labels with no place
    table: DataFrame  # as in validation.csv
    metrics: dict[str, Any]
    validation: Validation
    features: Sequence[str]  # as specs
    feature_names: Sequence[str]
    samples: Floats | None = None  # for classes: (samples, features), and each one's class
    sample_classes: Integers | None = None

    def learned(self, attribute: str) -> Any:
        """What the final fit, or the last of its repeats, recorded under this name; or None."""
        fitted = self.validation.fitted
        return getattr(getattr(fitted, "last_fit_", fitted), attribute, None)
