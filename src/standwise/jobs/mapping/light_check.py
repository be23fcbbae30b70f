"""What a run does about imagery in other light: correct it, give no total, or stop."""

from dataclasses import dataclass, field

import numpy as np

from standwise.arrays import Floats
from standwise.errors import StandwiseError, listed
from standwise.io.scenes.scene import Corrections, Scene
from standwise.io.scenes.source import Source
from standwise.jobs.mapping.bright_values import BrightValues
from standwise.jobs.mapping.map_samples import sample_predictions, select_sample_windows
from standwise.methods.light_change import LightStatus
from standwise.pipeline.imagery import MAX_BRIGHTNESS_RATIO
from standwise.pipeline.light_comparison import LightComparison, compare_light
from standwise.pipeline.model import Model
from standwise.pipeline.survey import Survey
from standwise.pipeline.targets import Classes

MAX_LISTED_BANDS = 4
# How a user declares that the values need no comparison.
PREDICT_OVERRIDE = "pass --scale 1"
COVER_OVERRIDE = "train with --no-map and run predict with --scale 1"
# A class map depends on the light if a correction moves this fraction of it between classes, or
# halves or doubles a class that holds `MIN_CLASS_FRACTION` of it.
MAX_CLASS_SHIFT, MIN_CLASS_FRACTION = 0.1, 0.08
# On weak evidence of other light, only a shift of this size stops the run.
MAX_SUSPECTED_SHIFT = 0.25
MIN_LEVEL_RATIO = 0.1


@dataclass(frozen=True)
class LightCheck:
    scene: Scene  # with any corrections
    summary: list[str] = field(default_factory=list)  # a sentence for each corrected source
    no_total_reason: str | None = None


@dataclass(frozen=True)
class _Difference:
    """A difference from the training imagery that cannot be corrected."""

    cause: str
    corrections: Corrections  # the best candidate
    is_suspected: bool = False


def check_saved_model(model: Model, survey: Survey, device: str) -> LightCheck:
    """Compare the survey's scene with a saved model's training imagery.

    Raises `StandwiseError` if the values are on another scale, the bands are in another order, or
    a class map depends on a difference that cannot be corrected.
    """
    comparisons, differences = _compare_sources(model, survey, PREDICT_OVERRIDE), []
    for source, comparison in zip(survey.scene.sources, comparisons, strict=True):
        # Cloud or roofs raise the brightest values, so matching land is the better evidence.
        if comparison and comparison.change.is_scale_confirmed:
            continue
        bright_values = BrightValues.measure_source(model, survey, source)
        if comparison and comparison.change.status is LightStatus.CORRECTABLE:
            _check_scale(bright_values, float(np.median(comparison.change.contrast_ratios)))
            continue
        # A single band may be a height or the like, which can truly be low throughout.
        can_be_low = comparison is None and len(source.bands) == 1
        _check_scale(bright_values, bright_values.median_ratio, can_be_low)
        if not model.imagery.light_samples and (
            difference := _compare_bright_values(bright_values)
        ):
            differences.append(difference)
    hint = f"Train on labels in this imagery, or {PREDICT_OVERRIDE} if its light is the same."
    return _resolve_differences(model, survey, comparisons, differences, device, hint)


def check_example_pictures(model: Model, survey: Survey, device: str) -> LightCheck:
    """Do the same for the source of `cover`, whose scale `check_scales` has compared."""
    comparisons = _compare_sources(model, survey, COVER_OVERRIDE)
    hint = (
        "Add pictures cut from this image to each class or, if its light is the same as theirs, "
        f"{COVER_OVERRIDE}."
    )
    return _resolve_differences(model, survey, comparisons, [], device, hint)


def _compare_sources(model: Model, survey: Survey, override: str) -> list[LightComparison | None]:
    """Return a comparison for each source, and stop on bands in another order."""
    comparisons = [compare_light(model, survey, source) for source in survey.scene.sources]
    for source, comparison in zip(survey.scene.sources, comparisons, strict=True):
        if comparison and (order := comparison.change.band_order):
            labels = comparison.labels
            true_labels = {labels[index]: label for label, index in zip(labels, order, strict=True)}
            raise StandwiseError(_describe_band_order(source, true_labels, override))
    return comparisons


def _resolve_differences(
    model: Model,
    survey: Survey,
    comparisons: list[LightComparison | None],
    other_differences: list[_Difference],
    device: str,
    hint: str,
) -> LightCheck:
    scene, summary, differences = survey.scene, [], list(other_differences)
    for source, comparison in zip(scene.sources, comparisons, strict=True):
        if comparison and comparison.is_correctable:
            scene = scene.apply_corrections(comparison.corrections)
            summary.append(_describe_corrections(source, comparison.corrections))
        elif comparison and comparison.change.status is not LightStatus.SAME:
            # A fit that blackens the image is no candidate light, and says nothing of the classes.
            is_degenerate = min(comparison.change.level_ratios) < MIN_LEVEL_RATIO
            if not (is_degenerate and isinstance(model.target, Classes)):
                differences.append(_describe_difference(source, comparison))

    for difference in differences:
        if not isinstance(model.target, Classes):
            return LightCheck(scene, summary, f"{difference.cause} {hint}")
        if effect := _describe_class_shift(model, model.target, survey, scene, difference, device):
            raise StandwiseError(f"{difference.cause} {effect} {hint}")
    return LightCheck(scene, summary)


def _check_scale(bright_values: BrightValues, ratio: float, can_be_low: bool = False) -> None:
    """Stop if `ratio` shows another scale, such as 16-bit values or heights in centimetres."""
    source = bright_values.source
    if ratio > MAX_BRIGHTNESS_RATIO or (ratio < 1 / MAX_BRIGHTNESS_RATIO and not can_be_low):
        expected, actual = (
            listed((f"{value:.4g}" for value in values.values()), MAX_LISTED_BANDS)
            for values in (bright_values.expected, bright_values.actual)
        )
        hint = "Convert them" if source.bands[0].layer else "Convert them with --scale FACTOR"
        raise StandwiseError(
            f"The values are on another scale: {source.name} reaches {actual}, where the model's "
            f"imagery reached {expected}. {hint}, or {PREDICT_OVERRIDE} if they are right."
        )


def _compare_bright_values(bright_values: BrightValues) -> _Difference | None:
    source, ratios = bright_values.source, bright_values.ratios
    if pair := bright_values.find_swapped_pair():
        true_labels = dict([pair, pair[::-1]])
        raise StandwiseError(_describe_band_order(source, true_labels, PREDICT_OVERRIDE))
    if (corrections := bright_values.find_light_correction()) is None:
        return None
    cause = (
        f"{source.name} differs from the training imagery in light ({_format_ratios(ratios)}), "
        "and the model stores too few statistics to correct it. If release 0.1.0 saved it, train "
        "it again."
    )
    # The percentiles of selected pictures are weak evidence of a whole image's.
    return _Difference(cause, corrections, is_suspected=bright_values.model.chips is not None)


def _describe_difference(source: Source, comparison: LightComparison) -> _Difference:
    status = comparison.change.status
    ratios = _format_ratios(
        dict(zip(comparison.labels, comparison.change.level_ratios, strict=True))
    )
    if status is LightStatus.UNMATCHED:
        cause = f"Almost none of {source.name} resembles the training imagery, in any light."
    elif status is LightStatus.MIXED:
        cause = (
            f"A part of {source.name} differs from the rest in light or colour ({ratios}), as in "
            "a mosaic of two flights. Map each part as a source of its own."
        )
    elif status is LightStatus.CORRECTABLE:
        cause = (
            f"{source.name} differs from the training imagery in light ({ratios}), and the model "
            "uses too many bands to correct each."
        )
    else:
        cause = (
            f"{source.name} differs from the training imagery ({ratios}), and they have too "
            "little land in common to tell other light from other vegetation."
        )
    return _Difference(cause, comparison.corrections, status is LightStatus.SUSPECTED)


def _describe_class_shift(
    model: Model,
    target: Classes,
    survey: Survey,
    scene: Scene,
    difference: _Difference,
    device: str,
) -> str | None:
    """Return how the class areas depend on the candidate correction, or None if they do not."""
    windows = select_sample_windows(model, survey)

    def compute_class_fractions(scene: Scene) -> Floats:
        probabilities = sample_predictions(model, scene, windows, device)
        codes = probabilities[:, np.isfinite(probabilities[0])].argmax(axis=0)
        return np.bincount(codes, minlength=target.outputs) / max(len(codes), 1)

    before = compute_class_fractions(scene)
    after = compute_class_fractions(scene.apply_corrections(difference.corrections))
    changes, larger = np.abs(after - before), np.maximum(before, after)
    if difference.is_suspected:
        is_shifted = changes.sum() / 2 > MAX_SUSPECTED_SHIFT
    else:
        is_halved = (larger >= MIN_CLASS_FRACTION) & (changes > larger / 2)
        is_shifted = changes.sum() / 2 > MAX_CLASS_SHIFT or is_halved.any()
    if not is_shifted:
        return None
    index = int(changes.argmax())
    return (
        f"The map depends on it: {target.names[index]} is about {before[index]:.0%} of the image "
        f"as it is, and {after[index]:.0%} if the light is matched."
    )


def _describe_band_order(source: Source, true_labels: dict[str, str], override: str) -> str:
    """`true_labels` gives, for some of the source's labels, that of the band which it holds."""
    swaps = [
        f"{stated} looks like {true}" for stated, true in true_labels.items() if stated != true
    ]
    if source.bands[0].layer:
        hint = "Reorder the bands of that file"
    elif any(band.is_numbered for band in source.bands) or source.bands != source.declared:
        hint = "Reorder them or name them with --bands"
    else:
        names = (true_labels.get(band.label, band.label) for band in source.bands)
        hint = f"Add --bands {','.join(names)}"
    return (
        f"The bands of {source.name} are not in the training imagery's order: {listed(swaps)}. "
        f"{hint}, or {override} if they are right."
    )


def _describe_corrections(source: Source, corrections: Corrections) -> str:
    terms = (
        f"{gain:#.3g} x {label} {'-' if offset < 0 else '+'} {abs(offset):.3g}"
        if exponent == 1
        else f"{gain:#.3g} x {label}^{exponent:.3f}"
        for label, (gain, offset, exponent) in corrections.items()
    )
    return f"Corrected {source.name} to the training imagery's light: {listed(terms)}."


def _format_ratios(ratios: dict[str, float]) -> str:
    changes = (f"{label} {ratio - 1:+z.0%}" for label, ratio in ratios.items())
    return listed(changes, MAX_LISTED_BANDS)
