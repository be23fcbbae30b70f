"""The area of applicability (Meyer and Pebesma 2021): where features resemble the training data."""

from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator

from standwise.arrays import Booleans, Floats, Integers
from standwise.compiled import kernel
from standwise.simd import aligned_zeros, load, multiply_add, repeat, store, where
from standwise.values import Float32s, Value, require

LANES = 64
# Features are taken in order of importance until they hold this share of its square.
KEPT_WEIGHT, MAX_FEATURES = 0.99, 24
# On pixel maps, four pixels speak for each square of this side.
BLOCK = 8
# Tukey's fences for outliers and for far outliers, in interquartile ranges above the quartile.
FENCE, FAR_FENCE = 1.5, 3.0
MIXTURES = 1000
# Where many plots have identical features, the threshold is 0 and cannot serve as a unit.
MIN_THRESHOLD = 0.05


class Applicability(Value):
    """The dissimilarity of a place is its distance to the nearest training sample.

    Features are standardised and weighted by importance, and distances are in units of the mean
    distance between training samples.
    """

    features: list[str]
    means: Float32s
    factors: Float32s
    samples: Float32s  # (samples, features), already centred and scaled
    threshold: NonNegativeFloat

    @model_validator(mode="after")
    def _check(self) -> Self:
        shape = (len(self.features),)
        fits = self.means.shape == self.factors.shape == self.samples.shape[1:] == shape
        require(fits and self.samples.size, "the applicability's arrays have the wrong shapes")
        return self

    @classmethod
    def fit(
        cls,
        table: Floats,
        folds: Integers,
        names: list[str],
        importance: Floats | None,
        are_examples: bool = False,
    ) -> Self:
        """Outside lies whatever is more dissimilar than held-out samples usually were.

        Examples, picked as pure and typical, lie closer to each other than ordinary ground does to
        them. So mixtures of held-out examples stand for that ground, and only far outliers are out.
        """
        from scipy.spatial.distance import pdist

        sd = table.std(axis=0, dtype=float)
        weights = (
            np.ones(len(names))
            if importance is None or not (importance[sd > 0] > 0).any()
            else importance
        )
        weights = np.where(sd > 0, np.maximum(weights, 0), 0)
        order = np.argsort(-weights, kind="stable")
        shares = np.cumsum(weights[order] ** 2)
        most = len(names) if importance is None else MAX_FEATURES
        kept = order[: min(np.searchsorted(shares, KEPT_WEIGHT * shares[-1]) + 1, most)]
        means, factors = table[:, kept].mean(axis=0), weights[kept] / np.where(sd > 0, sd, 1)[kept]
        factors = factors / (pdist((table[:, kept] - means) * factors).mean() or 1.0)
        samples = (table[:, kept] - means) * factors
        tests, test_folds = _mixtures(samples, folds) if are_examples else (samples, folds)
        held_out = compute_held_out_distances(tests, test_folds, samples, folds)
        fence = FAR_FENCE if are_examples else FENCE
        lower, upper = np.percentile(held_out, [25, 75])
        return cls(
            features=[names[column] for column in kept],
            means=means,
            factors=factors,
            samples=samples,
            threshold=float(min(upper + fence * (upper - lower), held_out.max())),
        )

    def dissimilarity(self, planes: Floats) -> Floats:
        """From (features, ...) in the order of `features`; NaN where any is."""
        scaled = (planes.reshape(len(planes), -1) - self.means[:, None]) * self.factors[:, None]
        return compute_nearest_distances(scaled, self.samples).reshape(planes.shape[1:])

    def compute_held_out_dissimilarity(
        self, table: Floats, folds: Integers, sample_folds: Integers
    ) -> Floats:
        """Return each row's distance to the nearest sample of another fold."""
        points = (table - self.means) * self.factors
        return compute_held_out_distances(points, folds, self.samples, sample_folds)

    def divide_by_threshold(self, dissimilarity: Floats) -> Floats:
        """Return dissimilarity in units of the threshold, so that over 1 is outside."""
        return dissimilarity / np.float32(max(self.threshold, MIN_THRESHOLD))

    def coarse_dissimilarity(self, planes: Floats, columns: list[int], wanted: Booleans) -> Floats:
        """For every pixel, the lower median of four in its block. Blocks start at the corner."""
        rows, width = planes.shape[1:]
        sampled = self.dissimilarity(planes[:, 1 :: BLOCK // 2, 1 :: BLOCK // 2][columns])
        sampled[~wanted[1 :: BLOCK // 2, 1 :: BLOCK // 2]] = np.nan
        blocks = -(-rows // BLOCK), -(-width // BLOCK)
        four = np.full((2 * blocks[0], 2 * blocks[1]), np.nan, np.float32)
        four[: sampled.shape[0], : sampled.shape[1]] = sampled
        four = np.sort(
            four.reshape(blocks[0], 2, blocks[1], 2).transpose(1, 3, 0, 2).reshape(4, *blocks),
            axis=0,
        )
        median = np.where(np.isnan(four[2]), four[0], four[1])
        coarse = median.repeat(BLOCK, axis=0).repeat(BLOCK, axis=1)[:rows, :width]
        # Where the sampled pixels are not wanted, the few that are are measured one by one.
        lacking = np.isnan(coarse) & wanted
        coarse[lacking] = self.dissimilarity(
            np.stack([planes[column][lacking] for column in columns])
        )
        return np.asarray(coarse)


def compute_nearest_distances(points: Floats, samples: Floats) -> Floats:
    """Return the distance from each of (features, ...) to the nearest of (samples, features)."""
    flat = points.reshape(len(points), -1)
    padded = np.zeros((len(flat), -(-flat.shape[1] // LANES) * LANES), np.float32)
    padded[:, : flat.shape[1]] = flat
    distances = np.sqrt(_nearest_squares(padded, samples)[: flat.shape[1]])
    distances[~np.isfinite(flat).all(axis=0)] = np.nan
    return distances.reshape(points.shape[1:])


def compute_held_out_distances(
    points: Floats, folds: Integers, samples: Floats, sample_folds: Integers
) -> Floats:
    """Return the distance from each row of `points` to the nearest sample of another fold."""
    from scipy.spatial.distance import cdist

    distances = np.empty(len(points))
    for fold in np.unique(folds):
        other_samples = samples[sample_folds != fold]
        pairwise = cdist(points[folds == fold], other_samples if len(other_samples) else samples)
        distances[folds == fold] = pairwise.min(axis=1)
    return distances


def _mixtures(samples: Floats, folds: Integers) -> tuple[Floats, Integers]:
    """Pairs of samples from one fold, mixed in random shares, and that fold."""
    random = np.random.default_rng(0)
    first = random.integers(len(samples), size=MIXTURES)
    second = [random.choice(np.flatnonzero(folds == fold)) for fold in folds[first]]
    shares = random.random((MIXTURES, 1))
    return shares * samples[first] + (1 - shares) * samples[second], folds[first]


@kernel
def _nearest_squares(scaled: Floats, samples: Floats) -> Floats:
    features, count = scaled.shape
    out, block = np.empty(count, np.float32), aligned_zeros(features * LANES, np.float32)
    for start in range(0, count, LANES):
        # Lines that lie a power of two apart would push each other out of the cache.
        for feature in range(features):
            store(block, feature * LANES, load(scaled, feature * count + start, LANES))
        least = repeat(np.float32(np.inf), LANES)
        for sample in range(len(samples)):
            total = repeat(np.float32(0), LANES)
            for feature in range(features):
                gap = load(block, feature * LANES, LANES) - samples[sample, feature]
                total = multiply_add(gap, gap, total)
            least = where(total < least, total, least)
        store(out, start, least)
    return out
