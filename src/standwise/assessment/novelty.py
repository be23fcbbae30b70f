"""Detection of land whose colour or roughness is far from that of every training plot."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator

from standwise.arrays import Booleans, Floats, Integers
from standwise.assessment.applicability import compute_held_out_distances, compute_nearest_distances
from standwise.values import Float32s, Value, require

# Descriptors are band values, then this many measures of roughness.
ROUGHNESS_COUNT = 2
MAX_SAMPLE_COUNT, MAX_REFERENCE_COUNT = 400, 1500
DISTANCE_QUANTILE = 0.95
# The rarest blocks of the plots, such as a grassy gap or a track, are no samples of wooded land.
# Rarity is the radius that holds the second fraction of the blocks.
RARE_FRACTION, NEIGHBOUR_FRACTION = 0.03, 0.02
# A block is a seed if its distance or its roughness passes the first multiple of the limit. It
# joins a neighbouring region if it passes the second.
SEED_DISTANCE, GROWTH_DISTANCE = 1.8, 1.1
SEED_ROUGHNESS, GROWTH_ROUGHNESS = 0.6, 0.7
# Values are compared as logarithms above this fraction of their typical value, and linearly below.
LINEAR_FRACTION = 0.1
# Relative differences below this are never significant, however uniform the plots are.
NOISE_FLOOR = 0.02
# A region is novel only if this many blocks within this radius are. One odd crown is not.
REGION_RADIUS, MIN_DISTANT_BLOCKS, MIN_FAMILIAR_BLOCKS = 3, 12, 24
GROWTH_STEP_COUNT = 3
MARGIN_BLOCKS = REGION_RADIUS + GROWTH_STEP_COUNT


class NoveltyDetector(Value):
    """A nearest-neighbour test of surface descriptors, with a lower limit on their roughness.

    Unlike the area of applicability, it weights no descriptor by its importance for the target:
    water need not differ from forest in what separates young stands from old ones.
    Crowns cast shadows, so land much smoother than the smoothest wooded plot has no trees.
    """

    scales: Float32s  # (descriptors,)
    whitening: Float32s  # (descriptors, descriptors)
    samples: Float32s  # (samples, descriptors), whitened
    open_samples: Float32s  # the same, from any plots with almost no trees
    threshold: NonNegativeFloat  # a high quantile of the held-out distances
    min_roughness: NonNegativeFloat  # that of the smoothest plot

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = self.scales.size
        is_consistent = (
            self.scales.shape == self.samples.shape[1:] == self.open_samples.shape[1:] == (count,)
            and self.whitening.shape == (count, count)
            and count > ROUGHNESS_COUNT
        )
        require(is_consistent and self.samples.size, "the novelty arrays have the wrong shapes")
        require((self.scales > 0).all(), "the novelty scales must be positive")
        return self

    @classmethod
    def fit(
        cls,
        plot_descriptors: Sequence[Floats],
        plot_folds: Integers,
        is_stocked: Booleans,
        open_descriptors: Floats,
    ) -> Self:
        """Fit to one (descriptors, blocks) array for each wooded plot, from two or more folds.

        `open_descriptors` holds the blocks of the other plots. As samples of wooded land, they
        would let every field pass for forest. Only plots that `is_stocked` marks set the roughness.
        """
        descriptors = np.concatenate(plot_descriptors, axis=1)
        folds = np.repeat(plot_folds, [array.shape[1] for array in plot_descriptors])
        typical_values = np.ones(len(descriptors))
        typical_values[-ROUGHNESS_COUNT:] = np.median(descriptors[-ROUGHNESS_COUNT:], axis=1)
        scales = LINEAR_FRACTION * np.maximum(typical_values, NOISE_FLOOR)
        logarithms = np.arcsinh(descriptors / scales[:, None])
        is_common = _find_common_points((_fit_whitening(logarithms) @ logarithms).T)
        whitening = _fit_whitening(logarithms[:, is_common])
        points = (whitening @ logarithms).T
        indices = np.flatnonzero(is_common)[
            _select_farthest_points(points[is_common], MAX_SAMPLE_COUNT)
        ]
        distances = compute_held_out_distances(points, folds, points[indices], folds[indices])
        open_points = (whitening @ np.arcsinh(open_descriptors / scales[:, None])).T
        plot_roughness = [np.median(_compute_roughness(array)) for array in plot_descriptors]
        return cls(
            scales=scales,
            whitening=whitening,
            samples=points[indices],
            open_samples=open_points[_select_farthest_points(open_points, MAX_SAMPLE_COUNT // 4)],
            threshold=float(np.quantile(distances, DISTANCE_QUANTILE)),
            min_roughness=float(np.array(plot_roughness)[is_stocked].min()),
        )

    def classify_blocks(self, descriptors: Floats) -> tuple[Booleans, Booleans]:
        """Return the blocks that are like no plot, and those that are like open plots only.

        The result is valid from `MARGIN_BLOCKS` inside the array's border.
        """
        logarithms = np.arcsinh(descriptors / self.scales[:, None, None])
        # A matrix product would round differently with the tile's shape.
        points = np.zeros_like(logarithms)
        for weights, plane in zip(self.whitening.T, logarithms, strict=True):
            points += weights[:, None, None] * plane
        distances = compute_nearest_distances(points, self.samples)
        roughness = _compute_roughness(descriptors)

        is_distant = distances > SEED_DISTANCE * self.threshold
        is_seed = is_distant | (roughness < SEED_ROUGHNESS * self.min_roughness)
        is_open = np.zeros_like(is_seed)
        if not _filter_regions(is_seed, MIN_DISTANT_BLOCKS).any():
            return is_open, is_open
        # Growth takes in the shadows that trees cast on a field, and thin cloud around thick.
        can_join = distances > GROWTH_DISTANCE * self.threshold
        can_join |= roughness < GROWTH_ROUGHNESS * self.min_roughness
        if len(self.open_samples):
            open_distances = compute_nearest_distances(points[:, can_join], self.open_samples)
            is_open[can_join] = open_distances <= SEED_DISTANCE * self.threshold
        # A small region of a familiar colour is a gap or a shadow, such as the plots have too.
        is_novel = _filter_regions(is_distant & ~is_open, MIN_DISTANT_BLOCKS)
        is_novel |= _filter_regions(is_seed & ~is_open, MIN_FAMILIAR_BLOCKS)
        is_novel = _grow_regions(is_novel, can_join & ~is_open)
        if len(self.open_samples):
            is_open = (
                _grow_regions(_filter_regions(is_seed, MIN_FAMILIAR_BLOCKS), can_join) & ~is_novel
            )
        return is_novel, is_open


def _filter_regions(mask: Booleans, min_count: int) -> Booleans:
    return mask & (count_neighbours(mask, REGION_RADIUS) >= min_count)


def _grow_regions(seeds: Booleans, can_join: Booleans) -> Booleans:
    for _ in range(GROWTH_STEP_COUNT):
        seeds = seeds | (can_join & (count_neighbours(seeds, 1) >= 2))
    return seeds


def count_neighbours(mask: Booleans, radius: int) -> Integers:
    """Return the number of true elements in the square of `radius` around each element."""
    counts = np.pad(mask, radius).astype(np.uint8)
    for _ in range(2):
        length = len(counts) - 2 * radius
        counts = sum(counts[offset : offset + length] for offset in range(2 * radius + 1)).T  # type: ignore[union-attr]
    return counts


def _compute_roughness(descriptors: Floats) -> Floats:
    return np.asarray(np.sqrt(descriptors[-ROUGHNESS_COUNT:].prod(axis=0)))


def _fit_whitening(values: Floats) -> Floats:
    covariance = np.cov(values) + NOISE_FLOOR**2 * np.eye(len(values))
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)))


def _find_common_points(points: Floats) -> Booleans:
    from scipy.spatial import KDTree

    references = points[:: len(points) // MAX_REFERENCE_COUNT + 1]
    rank = max(2, round(NEIGHBOUR_FRACTION * len(references)))
    radii = KDTree(references).query(points, [rank])[0][:, 0]
    return np.asarray(radii <= np.quantile(radii, 1 - RARE_FRACTION))


def _select_farthest_points(points: Floats, max_count: int) -> Integers:
    """Return the indices of points that cover the rest, so that thinning keeps rare colours."""
    if len(points) <= max_count:
        return np.arange(len(points))
    indices, distances = [0], np.full(len(points), np.inf)
    for _ in range(max_count - 1):
        distances = np.minimum(distances, ((points - points[indices[-1]]) ** 2).sum(axis=1))
        indices.append(int(distances.argmax()))
    return np.array(indices)
