"""Whether two images differ in light or only in content, and whether the light can be corrected."""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from standwise.arrays import Floats
from standwise.methods.light_fit import Curves, LightFit, PatchMatcher
from standwise.methods.patch_statistics import PatchStatistics

# Stands in the same light differ in level by about this fraction, over about this distance.
STAND_LEVEL_SD, STAND_WIDTH_M = 0.08, 100
# The smallest changes of level that count: in the same pixels, and on other land of any extent.
MIN_EXACT_CHANGE, MIN_LEVEL_CHANGE, LEVEL_Z = 0.01, 0.025, 2.5
# Decreases in `LightFit.loss`. A fit to other land in the same light achieves up to 0.04, and
# more for a single stand.
MIN_IMPROVEMENT, STAND_IMPROVEMENT = 0.05, 0.05
# Smaller decreases that support a measured change of level, and that raise a suspicion.
LEVEL_IMPROVEMENT, SUSPECTED_IMPROVEMENT = 0.015, 0.025
# A gamma is preferred to an offset only if it fits better by this much.
POWER_IMPROVEMENT = 0.002
# With this `compute_coverage`, the image holds the reference's range of land, not one stand that
# could be made to resemble any other.
CORRECTION_COVERAGE, PARTIAL_COVERAGE = 0.7, 0.5
MIN_MATCHED_FRACTION = 0.1
# The worst-matched fraction of an image is fitted separately, to detect a second light.
PART_FRACTION, PART_IMPROVEMENT, MIN_PART_PATCHES = 0.25, 0.15, 64


class LightStatus(Enum):
    SAME = auto()
    CORRECTABLE = auto()
    AMBIGUOUS = auto()  # either the light or all of the land differs
    SUSPECTED = auto()  # the same on weak evidence, for a reference of examples only
    MIXED = auto()  # a part of the image differs in light from the rest
    REORDERED = auto()  # the bands match in another order
    UNMATCHED = auto()  # almost nothing matches, in any light


@dataclass(frozen=True)
class LightChange:
    status: LightStatus
    curves: Curves  # the best correction; for MIXED, that of the differing part
    level_ratios: Floats  # the image's values over the reference's, on similar land
    contrast_ratios: Floats  # the same for differences between values
    is_scale_confirmed: bool  # enough patches match with no correction
    band_order: list[int] | None = None  # for REORDERED: the index of each reference band


def assess_light_change(
    reference: PatchStatistics,
    patches: PatchStatistics,
    stand_error: float,
    are_examples: bool = False,
) -> LightChange:
    """Compare `patches` with `reference`, given the `compute_stand_error` of their areas.

    `are_examples` marks a reference of selected examples, whose mean level is no landscape's.
    """
    matcher = PatchMatcher(reference)
    unchanged = matcher.score_curves(patches, matcher.identity)

    def describe_fit(
        status: LightStatus, fit: LightFit, order: list[int] | None = None
    ) -> LightChange:
        ratios = matcher.compute_level_ratios(fit), matcher.compute_contrast_ratios(fit)
        is_scale_confirmed = unchanged.matched_fraction >= MIN_MATCHED_FRACTION
        return LightChange(status, fit.curves, *ratios, is_scale_confirmed, order)

    if not unchanged.losses.any():
        return describe_fit(LightStatus.SAME, unchanged)
    fit = matcher.fit_linear(patches)
    status = _classify_fit(matcher, unchanged, fit, stand_error, are_examples)
    if status is not LightStatus.SAME and matcher.band_count > 1 and not matcher.is_exact(fit):
        order, reordered = matcher.fit_band_order(patches)
        is_better = min(fit.loss, unchanged.loss) - reordered.loss > MIN_IMPROVEMENT
        if is_better and matcher.compute_coverage(reordered) >= PARTIAL_COVERAGE:
            return describe_fit(LightStatus.REORDERED, reordered, order)
    if status is LightStatus.SAME:
        fit = unchanged
    elif status is LightStatus.CORRECTABLE:
        power_fit = matcher.fit_power(patches, fit)
        fit = power_fit if fit.loss - power_fit.loss > POWER_IMPROVEMENT else fit
    is_accepted = status in (LightStatus.SAME, LightStatus.CORRECTABLE)
    if is_accepted and (part_fit := _fit_second_light(matcher, patches, fit, stand_error)):
        return describe_fit(LightStatus.MIXED, part_fit)
    return describe_fit(status, fit)


def compute_stand_error(*areas_m2: float) -> float:
    """Return the standard error of a difference of means over `areas_m2`, in SDs of one stand."""
    return STAND_WIDTH_M * math.sqrt(sum(1 / area_m2 for area_m2 in areas_m2))


def compute_level_tolerance(stand_error: float) -> float:
    """Return the log ratio of levels that other land can have in the same light."""
    return MIN_LEVEL_CHANGE + LEVEL_Z * STAND_LEVEL_SD * stand_error


def _classify_fit(
    matcher: PatchMatcher,
    unchanged: LightFit,
    fit: LightFit,
    stand_error: float,
    are_examples: bool,
) -> LightStatus:
    level_change = np.abs(np.log(np.maximum(matcher.compute_level_ratios(fit), 1e-6))).max()
    improvement = unchanged.loss - fit.loss
    if matcher.is_exact(fit):
        change = max(level_change, np.abs(np.log(matcher.compute_contrast_ratios(fit))).max() / 2)
        is_changed = change >= MIN_EXACT_CHANGE and improvement > 0
        return LightStatus.CORRECTABLE if is_changed else LightStatus.SAME

    coverage = matcher.compute_coverage(fit)
    # A small change of level barely lowers the loss, but large areas measure it precisely.
    tolerance = compute_level_tolerance(stand_error)
    if are_examples or improvement < LEVEL_IMPROVEMENT:
        tolerance = math.inf
    if coverage >= CORRECTION_COVERAGE and (
        level_change > tolerance or improvement > MIN_IMPROVEMENT
    ):
        return LightStatus.CORRECTABLE
    if max(fit.matched_fraction, unchanged.matched_fraction) < MIN_MATCHED_FRACTION:
        return LightStatus.UNMATCHED
    if improvement > MIN_IMPROVEMENT + STAND_IMPROVEMENT * stand_error or (
        level_change > 2 * tolerance and coverage >= PARTIAL_COVERAGE
    ):
        return LightStatus.AMBIGUOUS
    if are_examples and improvement > SUSPECTED_IMPROVEMENT:
        return LightStatus.SUSPECTED
    return LightStatus.SAME


def _fit_second_light(
    matcher: PatchMatcher, patches: PatchStatistics, fit: LightFit, stand_error: float
) -> LightFit | None:
    """Return the fit to the worst-matched groups, if they are similar land in other light."""
    groups = np.unique(patches.groups, return_inverse=True)[1]
    group_losses = np.bincount(groups, fit.losses) / np.bincount(groups)
    part_count = round(PART_FRACTION * len(groups))
    if part_count < MIN_PART_PATCHES:
        return None
    indices = np.argsort(-group_losses[groups], kind="stable")[:part_count]
    part_fit = matcher.fit_linear(patches.select_patches(indices))
    improvement = fit.losses[indices].mean() - part_fit.loss
    is_better = improvement > PART_IMPROVEMENT + STAND_IMPROVEMENT * stand_error
    is_similar = matcher.compute_coverage(part_fit) >= PARTIAL_COVERAGE
    return part_fit if is_better and is_similar else None
