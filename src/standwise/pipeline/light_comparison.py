"""A scene's light against that of a model's training imagery, source by source."""

from dataclasses import dataclass

import numpy as np

from standwise.io.scenes.scene import Corrections, Scene
from standwise.io.scenes.source import Source
from standwise.methods.light_change import (
    LightChange,
    LightStatus,
    assess_light_change,
    compute_stand_error,
)
from standwise.methods.tone_curves import ToneCurve
from standwise.pipeline.light_samples import sample_patches
from standwise.pipeline.model import Model
from standwise.pipeline.survey import Survey

# With fewer patches, the two parameters of each band could fit any land.
MIN_PATCH_COUNT, MIN_PATCHES_PER_BAND = 9, 3
# For a picture with no scale: that of an aerial photograph.
ASSUMED_PIXEL_M = 0.1


@dataclass(frozen=True)
class LightComparison:
    labels: list[str]  # the scene's own, for the bands of `change`
    change: LightChange
    corrections: Corrections  # also for bands in use that were not compared, by interpolation

    @property
    def is_correctable(self) -> bool:
        is_complete = len(self.corrections) == len(self.labels)
        return self.change.status is LightStatus.CORRECTABLE and is_complete


def find_used_labels(model: Model, scene: Scene, source: Source) -> dict[str, str]:
    """Return the source's label for each of the model's bands in use that `source` supplies."""
    source_labels = {band.label for band in source.bands}
    aliases = ((label, scene.aliases.get(label, label)) for label in model.imagery.bright_values)
    return {label: alias for label, alias in aliases if alias in source_labels}


def compute_area_m2(scene: Scene, pixel_count: int) -> float:
    return pixel_count * (scene.grid.pixel_m if scene.grid.has_scale else ASSUMED_PIXEL_M) ** 2


def compare_light(model: Model, survey: Survey, source: Source) -> LightComparison | None:
    """Return None if the model has no light sample for `source`, or the scene is too small."""
    scene = survey.scene
    used = find_used_labels(model, scene, source)
    samples = (each for each in model.imagery.light_samples if used.keys() & set(each.labels))
    if (reference := next(samples, None)) is None:
        return None
    source_labels = {band.label for band in source.bands}
    aliases = [scene.aliases.get(label, label) for label in reference.labels]
    indices = [
        index
        for index, alias in enumerate(aliases)
        if alias in source_labels and survey.has_data(alias)
    ]
    labels = [aliases[index] for index in indices]
    sample = sample_patches(survey, labels, reference.patch_side) if labels else None
    min_count = max(MIN_PATCH_COUNT, MIN_PATCHES_PER_BAND * len(labels))
    if sample is None or len(sample.statistics.groups) < min_count:
        return None
    areas_m2 = (compute_area_m2(scene, each.pixel_count) for each in (reference, sample))
    change = assess_light_change(
        reference.statistics.select_bands(indices),
        sample.statistics,
        compute_stand_error(*areas_m2),
        are_examples=model.chips is not None,
    )

    positions = {
        scene.aliases.get(band.label, band.label): index
        for index, band in enumerate(model.imagery.bands)
    }
    compared = [positions[label] for label in labels]
    parameters = np.transpose(change.curves)
    corrections = {
        label: ToneCurve(*(float(np.interp(positions[label], compared, row)) for row in parameters))
        for label in [*labels, *used.values()]
    }
    return LightComparison(labels, change, corrections)
