"""Fitting the land filter and the canopy rule to the imagery under the plots."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from affine import Affine

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.assessment.height_curve import HeightCurve, is_zero_without_trees
from standwise.assessment.novelty import NoveltyDetector
from standwise.io.grid import Window, transformed
from standwise.io.scenes.masks import centres_inside
from standwise.io.scenes.scene import Block, Scene
from standwise.parallel import in_parallel
from standwise.pipeline.heights import find_canopy_band
from standwise.pipeline.land_rules import (
    CanopyRule,
    LandFilter,
    SurfaceSampler,
    compute_block_side,
    square_tree_heights,
)
from standwise.pipeline.survey import Survey

MAX_BAND_COUNT, MAX_PLOT_COUNT, MAX_BLOCKS_PER_PLOT = 5, 200, 100
# Of a larger plot, only a central square of this many pixels a side is read.
MAX_WINDOW_SIDE = 512
MIN_BLOCK_COUNT = 100
# A plot with less than this fraction of the plots' mean value is open land.
MAX_OPEN_FRACTION = 0.1
# Under this fraction, a plot may be mostly open, and says nothing of a canopy's roughness.
MIN_STOCKED_FRACTION = 0.3
TREE_MASS_NAME = re.compile(r"agb|biomas|basal|volum", re.IGNORECASE)
OTHER_MASS_NAME = re.compile(r"soil|grass|herb|litter|shrub|understor|fuel|forage", re.IGNORECASE)


def fit_land_filter(
    survey: Survey, model_bands: Sequence[str], shapes: Array, values: Floats, folds: Integers
) -> LandFilter | None:
    """Return None if the model uses no optical imagery, or the plots hold too few pixels."""
    scene, bands = survey.scene, _select_optical_bands(survey, model_bands)
    if not bands:
        return None
    indices = np.sort(np.random.default_rng(0).permutation(len(shapes))[:MAX_PLOT_COUNT])
    polygons, values, folds = scene.grid.to_pixels(shapes[indices]), values[indices], folds[indices]
    side = compute_block_side(scene.grid.pixel_m)
    sampler = SurfaceSampler(bands=bands, band_means=np.ones(len(bands)), block_side=side)

    def read_plot(polygon: Any) -> Block:
        return scene.read(_get_central_window(polygon), bands, sampler.get_margin(0))

    def sum_bands(polygon: Any) -> Floats:
        values = np.abs(read_plot(polygon).spectra(bands))
        return np.array([np.nansum(values, axis=(1, 2)), np.isfinite(values).sum(axis=(1, 2))])

    sums, counts = np.sum(list(in_parallel(sum_bands, polygons, "Sampling the plots")), axis=0)
    if not sums.all():
        return None
    sampler = SurfaceSampler(bands=bands, band_means=sums / counts, block_side=side)

    def describe_plot(polygon: Any) -> Floats:
        block = read_plot(polygon)
        descriptors, lattice = sampler.compute_descriptors(block, block.window)
        is_inside = _find_covered_pixels(transformed(polygon, Affine.scale(1 / side)), lattice)
        columns = descriptors[:, is_inside & np.isfinite(descriptors).all(axis=0)]
        return columns[:, :: columns.shape[1] // MAX_BLOCKS_PER_PLOT + 1]

    descriptors = list(in_parallel(describe_plot, polygons, "Sampling the plots"))
    block_counts = np.array([array.shape[1] for array in descriptors])
    is_open = (values.min() >= 0) & (values < MAX_OPEN_FRACTION * values.mean())
    wooded = np.flatnonzero(~is_open & (block_counts > 0))
    if block_counts[wooded].sum() < MIN_BLOCK_COUNT or len(set(folds[wooded])) < 2:
        return None
    is_stocked = (values.min() < 0) | (
        values[wooded] >= MIN_STOCKED_FRACTION * values[wooded].mean()
    )
    open_descriptors = np.hstack(descriptors)[:, is_open.repeat(block_counts)]
    return LandFilter(
        sampler=sampler,
        detector=NoveltyDetector.fit(
            [descriptors[index] for index in wooded], folds[wooded], is_stocked, open_descriptors
        ),
        open_value=float(values[is_open].mean()) if is_open.any() else 0,
    )


def apply_open_value(
    land_filter: LandFilter, scene: Scene, shapes: Array, predicted: Floats
) -> Floats:
    """Return predictions with the value that the map gives to open land, at plots on such land.

    A model-assisted total needs the map's own errors. The filter saw these plots' labels, so the
    result must not be scored.
    """

    def is_open(polygon: Any) -> bool:
        window = _get_central_window(polygon)
        block = scene.read(window, land_filter.sampler.bands, land_filter.margin)
        masks = land_filter.classify_pixels(block, window, finds_open=True)
        return masks is not None and masks[2][_find_covered_pixels(polygon, window)].mean() > 0.75

    if not len(land_filter.detector.open_samples):
        return predicted
    open_mask = list(in_parallel(is_open, scene.grid.to_pixels(shapes), "Sampling the plots"))
    return np.where(open_mask, land_filter.open_value, predicted)


@dataclass(frozen=True)
class PlotCanopy:
    """Each plot's quadratic mean tree height, and its value of a tree mass."""

    band: str
    heights_m: Floats
    values: Floats

    def fit_rule(self) -> CanopyRule | None:
        curve = HeightCurve.fit(self.heights_m, self.values)
        return CanopyRule(band=self.band, curve=curve) if curve else None

    def constrain_held_out(
        self, predicted: Floats, relative_dissimilarity: Floats, folds: Integers
    ) -> Floats:
        """Return held-out predictions as the map would give them, by a curve of the other folds."""
        constrained = predicted.copy()
        for fold in np.unique(folds):
            is_test = folds == fold
            if curve := HeightCurve.fit(self.heights_m[~is_test], self.values[~is_test]):
                constrained[is_test] = curve.constrain_estimates(
                    predicted[is_test], self.heights_m[is_test], relative_dissimilarity[is_test]
                )
        return constrained


def measure_canopy(
    survey: Survey, shapes: Array, values: Floats, target_name: str
) -> PlotCanopy | None:
    """Return None if the scene has no canopy heights, or the target does not vanish with them."""
    if (canopy := find_canopy_band(survey)) is None:
        return None
    band, is_named = canopy
    scene = survey.scene
    heights_m = np.array(
        list(
            in_parallel(
                lambda polygon: _compute_quadratic_mean_height(scene, band, polygon),
                scene.grid.to_pixels(shapes),
                "Canopy heights at the plots",
            )
        )
    )
    is_tree_mass = bool(
        is_named and TREE_MASS_NAME.search(target_name) and not OTHER_MASS_NAME.search(target_name)
    )
    if not np.isfinite(heights_m).all() or not is_zero_without_trees(
        heights_m, values, is_tree_mass
    ):
        return None
    return PlotCanopy(band, heights_m, values)


def _select_optical_bands(survey: Survey, model_bands: Sequence[str]) -> list[str]:
    """Return a few bands of the first source that is imagery, not heights or a one-band layer."""
    canopy = find_canopy_band(survey)
    for index, source in enumerate(survey.scene.sources):
        labels = [
            band.label
            for band in source.bands
            if band.label in model_bands and not (canopy and band.label == canopy[0])
        ]
        if labels and source.rasters and (index == 0 or len(source.bands) >= 3):
            steps = np.linspace(0, len(labels) - 1, min(len(labels), MAX_BAND_COUNT))
            return [labels[round(step)] for step in steps]
    return []


def _get_central_window(polygon: Any) -> Window:
    centre = polygon.representative_point()
    central = Window(int(centre.y), int(centre.x), 0, 0).padded(MAX_WINDOW_SIDE // 2)
    return Window.covering(*polygon.bounds).within(central)


def _find_covered_pixels(polygon: Any, window: Window) -> Booleans:
    """Return the pixels whose centres are in the polygon, or if it is too small for any, all."""
    is_inside = centres_inside(polygon, window)
    return is_inside if is_inside.any() else ~is_inside


def _compute_quadratic_mean_height(scene: Scene, band: str, polygon: Any) -> float:
    total = count = 0.0
    for window in Window.covering(*polygon.bounds).split(MAX_WINDOW_SIDE):
        is_inside = (
            _find_covered_pixels(polygon, window)
            if polygon.area < 4
            else centres_inside(polygon, window)
        )
        squares = square_tree_heights(scene.read(window, [band]).values[0][is_inside])
        total, count = (
            total + np.nansum(squares, dtype=float),
            count + np.isfinite(squares).sum(),
        )
    return math.sqrt(total / count) if count else np.nan
