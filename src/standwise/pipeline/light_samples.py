"""Patch statistics of a scene's optical bands, by which its light is compared with another's."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from standwise.arrays import Integers
from standwise.io.rasters.bands import ROLES
from standwise.io.scenes.scene import Block
from standwise.io.scenes.source import Source
from standwise.limits import TALLEST_TREE_M
from standwise.methods.patch_statistics import PatchStatistics, compute_patch_statistics
from standwise.pipeline.heights import is_height_model
from standwise.pipeline.imagery import (
    MAX_LIGHT_BANDS,
    MAX_PATCH_COUNT,
    PATCH_SIDES,
    LightSample,
)
from standwise.pipeline.survey import Survey

MIN_REFERENCE_PATCHES, MIN_REFERENCE_GROUPS = 64, 4
GROUP_SIDE_PATCHES = 4
# The R2 low-discrepancy sequence. It ranks patches by row and column alone, so that an image and
# its copy give the same patches, evenly spread.
_RANK_WEIGHTS = np.array([0.7548776662466927, 0.5698402909980532])
# A photograph has almost no pixel at zero, and heights have many.
MAX_ZERO_FRACTION = 0.01


class PatchSample(NamedTuple):
    statistics: PatchStatistics
    pixel_count: int  # about how many pixels the patches were drawn from


def list_optical_labels(source: Source, survey: Survey) -> list[str]:
    """Return the labels of the bands that record light. Heights and other measures do not."""
    bands = [band for band in source.bands if survey.has_data(band.label)]
    if named := [band.label for band in bands if band.name in ROLES or band.wavelength_nm]:
        return named
    if len(source.bands) > 1:
        numbered = [band.label for band in bands if band.is_numbered]
        return numbered if len(numbered) >= 3 else []
    # One unnamed band is panchromatic only if it holds digital numbers that cannot be heights.
    if not (bands and source.rasters) or bands[0].layer or source.rasters[0].dtype.kind != "u":
        return []
    label = bands[0].label
    is_panchromatic = (
        not is_height_model(source, survey)
        and survey.bright_value(label) > TALLEST_TREE_M
        and np.mean(survey.values(label) == 0) < MAX_ZERO_FRACTION
    )
    return [label] if is_panchromatic else []


def describe_light(survey: Survey, used_labels: Collection[str]) -> list[LightSample]:
    """Return a sample of each source that has an optical band in `used_labels`."""
    samples = []
    for source in survey.scene.sources:
        labels = list_optical_labels(source, survey)
        used = [label for label in labels if label in used_labels]
        if not used:
            continue
        # Unused bands also help to tell light from land, where there is room for them.
        labels = labels if len(labels) <= MAX_LIGHT_BANDS else used
        indices = np.linspace(0, len(labels) - 1, min(len(labels), MAX_LIGHT_BANDS))
        if sample := _sample_reference(survey, [labels[round(index)] for index in indices]):
            samples.append(sample)
    return samples


def _sample_reference(survey: Survey, labels: list[str]) -> LightSample | None:
    for side in PATCH_SIDES:
        if (sample := sample_patches(survey, labels, side)) is None:
            continue
        tones, groups = sample.statistics.tones, sample.statistics.groups
        is_enough = (
            len(groups) >= MIN_REFERENCE_PATCHES and groups.max() + 1 >= MIN_REFERENCE_GROUPS
        )
        # An absorption band may have no signal. Decibels and standard scores are not light at all.
        indices = np.flatnonzero(np.median(tones[..., 1], axis=0) > 0).tolist()
        if is_enough and len(indices) > len(labels) / 2:
            return LightSample(
                labels=[labels[index] for index in indices],
                patch_side=side,
                pixel_count=sample.pixel_count,
                **vars(sample.statistics.select_bands(indices)),
            )
    return None


def sample_patches(survey: Survey, labels: Sequence[str], side: int) -> PatchSample | None:
    """Summarise up to `MAX_PATCH_COUNT` squares of `side` pixels that have no nodata."""
    blocks, stride = survey.blocks, side // 2
    corners = [_find_complete_patches(block, labels, stride) for block in blocks]
    block_indices = np.repeat(np.arange(len(blocks)), [len(each) for each in corners])
    if not len(block_indices):
        return None
    local_corners = np.concatenate(corners)
    origins = np.array([(block.window.top, block.window.left) for block in blocks])
    scene_corners = local_corners + origins[block_indices]
    ranks = (scene_corners // stride * _RANK_WEIGHTS).sum(axis=1) % 1
    selected = np.argsort(ranks, kind="stable")[:MAX_PATCH_COUNT]

    band_indices = [blocks[0].labels.index(label) for label in labels]
    patches = np.array(
        [
            blocks[index].values[band_indices, top : top + side, left : left + side]
            for index, (top, left) in zip(
                block_indices[selected].tolist(), local_corners[selected].tolist(), strict=True
            )
        ]
    )
    # Groups are numbered in order of rank, so that their ids hold no location.
    cells = scene_corners[selected] // (GROUP_SIDE_PATCHES * side)
    _, first_indices, inverse = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    groups = np.argsort(np.argsort(first_indices))[inverse]
    return PatchSample(compute_patch_statistics(patches, groups), len(ranks) * stride**2)


def _find_complete_patches(block: Block, labels: Sequence[str], stride: int) -> Integers:
    """Return the (row, column) in `block` of each square of two strides that has no nodata."""
    rows, columns = (length // stride for length in block.window.shape)
    is_finite = np.isfinite(block.spectra(labels)).all(axis=0)[: rows * stride, : columns * stride]
    is_full = is_finite.reshape(rows, stride, columns, stride).all(axis=1).all(axis=2)
    is_complete = is_full[1:, 1:] & is_full[1:, :-1] & is_full[:-1, 1:] & is_full[:-1, :-1]
    return np.argwhere(is_complete) * stride
