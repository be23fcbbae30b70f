"""Tests of scale and light that need only a model's `bright_values` and applicability samples.

The tests of light serve models with no light sample: those of format 1, or of very small images.
"""

import math
import statistics
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from standwise.io.scenes.scene import Corrections
from standwise.io.scenes.source import Source
from standwise.jobs.mapping.map_samples import sample_dissimilarity, select_sample_windows
from standwise.methods.light_change import compute_level_tolerance, compute_stand_error
from standwise.methods.tone_curves import ToneCurve
from standwise.pipeline.light_comparison import compute_area_m2, find_used_labels
from standwise.pipeline.light_samples import list_optical_labels
from standwise.pipeline.model import Model
from standwise.pipeline.survey import Survey

# A correction that lowers the median dissimilarity below this ratio is evidence of other light.
MIN_DISSIMILARITY_RATIO = 0.87


@dataclass(frozen=True)
class BrightValues:
    """The 99th percentiles of a source's bands in use, by the source's labels. None is zero."""

    model: Model
    survey: Survey
    source: Source
    expected: dict[str, float]  # in the training imagery
    actual: dict[str, float]

    @classmethod
    def measure_source(cls, model: Model, survey: Survey, source: Source) -> Self:
        expected, actual = {}, {}
        for label, alias in find_used_labels(model, survey.scene, source).items():
            trained, measured = model.imagery.bright_values[label], survey.bright_value(alias)
            if trained > 0 and measured > 0:
                expected[alias], actual[alias] = trained, measured
        return cls(model, survey, source, expected, actual)

    @property
    def ratios(self) -> dict[str, float]:
        return {label: self.actual[label] / value for label, value in self.expected.items()}

    @property
    def median_ratio(self) -> float:
        return statistics.median(list(self.ratios.values()) or [1])

    def find_swapped_pair(self) -> tuple[str, str] | None:
        """Return two changed bands that each have the other's expected value."""
        for first, second in combinations(self._list_changed_labels(), 2):
            exchanged = (
                self.actual[first] / self.expected[second],
                self.actual[second] / self.expected[first],
            )
            are_opposite = (self.ratios[first] > 1) != (self.ratios[second] > 1)
            if are_opposite and all(map(self._is_usual, exchanged)):
                return first, second
        return None

    def find_light_correction(self) -> Corrections | None:
        """Return a correction that makes the scene more like the applicability samples, if any.

        A gain or an offset that restores the percentiles does so for imagery in other light. After
        a clear-cut or on other land, it makes the remaining forest less like the samples.
        """
        if not self._list_changed_labels():
            return None
        labels, ratios = self._list_optical_labels(), self.ratios
        candidates: list[Corrections] = [
            {label: ToneCurve(1 / ratios[label]) for label in labels},
            {label: ToneCurve(1, self.expected[label] - self.actual[label]) for label in labels},
        ]
        # Bare land raises some percentiles, and leaves the lowest ratio to show a common gain.
        if not self._is_usual(min_ratio := min(ratios[label] for label in labels)):
            candidates.append(dict.fromkeys(labels, ToneCurve(1 / min_ratio)))
        scene, windows = self.survey.scene, select_sample_windows(self.model, self.survey)

        def measure_dissimilarity(corrections: Corrections) -> float:
            values = sample_dissimilarity(self.model, scene.apply_corrections(corrections), windows)
            return float(np.nanmedian(values)) if np.isfinite(values).any() else math.inf

        dissimilarities = list(map(measure_dissimilarity, candidates))
        if min(dissimilarities) >= MIN_DISSIMILARITY_RATIO * measure_dissimilarity({}):
            return None
        return candidates[int(np.argmin(dissimilarities))]

    def _list_optical_labels(self) -> list[str]:
        labels = list_optical_labels(self.source, self.survey)
        return [label for label in labels if label in self.expected]

    def _list_changed_labels(self) -> list[str]:
        ratios = self.ratios
        return [label for label in self._list_optical_labels() if not self._is_usual(ratios[label])]

    def _is_usual(self, ratio: float) -> bool:
        """Return whether other land in the same light can have this ratio."""
        pixel_count = sum(block.window.size for block in self.survey.blocks)
        stand_error = compute_stand_error(compute_area_m2(self.survey.scene, pixel_count))
        return abs(math.log(ratio)) <= compute_level_tolerance(stand_error)
