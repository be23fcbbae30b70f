"""The tone curves that align one image's patches with another's.

Each patch is paired with the reference patch that it most resembles, and only close pairs count.
So the fit compares like with like: it ignores a clear-cut or a lake, which have no close pair, and
does not depend on the proportions of stands. This is iterative closest point registration, in a
space of patch statistics.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from standwise.arrays import Booleans, Floats, Integers
from standwise.methods.patch_statistics import PatchStatistics
from standwise.methods.tone_curves import ToneCurve

# Added before taking logarithms, as fractions of a band's median level.
LEVEL_FLOOR, SPREAD_FLOOR = 0.1, 0.02
# Patches that differ by less than this are alike, however uniform the reference is.
LEVEL_NOISE, SHAPE_NOISE = 0.01, 0.02
METRIC_ITERATIONS = 2
MAX_ITERATIONS, CONVERGED_STEP = 25, 1e-3
# Pairs this much closer than usual, in squared distance, are the same pixels.
EXACT_RATIO = 0.05
# A flat band has no curve that matches its spread, so steps and exponents are bounded.
MAX_STEP, MAX_EXPONENT = 0.5, 3

type Curves = list[ToneCurve]  # one for each band
type _Step = Callable[[ToneCurve, float, float, float], ToneCurve]


@dataclass(frozen=True)
class LightFit:
    curves: Curves
    features: Floats  # of the corrected patches, in the reference's metric
    losses: Floats  # for each patch: 0 if identical to its pair, 0.5 at the limit of a match

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    @property
    def matched_fraction(self) -> float:
        return float((self.losses < 0.5).mean())


class PatchMatcher:
    """Pairs patches with those of a reference, which has at least two groups."""

    def __init__(self, reference: PatchStatistics) -> None:
        self.reference, self.band_count = reference, reference.tones.shape[1]
        self.levels = np.maximum(np.median(reference.tones[..., 1], axis=0), 1e-30).astype(float)
        self.identity = [ToneCurve()] * self.band_count
        self._features = features = self._compute_features(reference, self.identity)
        self._centre = features.mean(axis=0)
        noise = np.full(features.shape[1], SHAPE_NOISE)
        noise[: self.band_count] = LEVEL_NOISE
        # The metric whitens the differences between similar patches at different locations.
        is_neighbour = reference.groups[:, None] == reference.groups
        differences = features - self._centre
        for _ in range(METRIC_ITERATIONS + 1):
            covariance = differences.T @ differences / len(differences) + np.diag(noise**2)
            self._whitening = np.linalg.cholesky(np.linalg.inv(covariance))
            self._whitened = self._whiten(features)
            nearest, distances = _find_nearest(self._whitened, self._whitened, is_neighbour)
            differences = (features - features[nearest])[distances <= np.quantile(distances, 0.9)]
        # Squared distances: the median and the 90th percentile of the reference's own pairs.
        self._usual_distance = max(float(np.median(distances)), len(noise) / 4)
        self._match_distance = max(float(np.quantile(distances, 0.9)), len(noise) / 2)

    def score_curves(self, patches: PatchStatistics, curves: Curves) -> LightFit:
        features = self._whiten(self._compute_features(patches, curves))
        distances = _find_nearest(features, self._whitened)[1]
        return LightFit(curves, features, distances / (distances + self._match_distance))

    def fit_linear(self, patches: PatchStatistics) -> LightFit:
        """Fit gains and offsets, starting both from no change and from equal medians."""
        starts = self.identity, self._match_medians(patches)
        fits = (self._refine(patches, start, _step_linear) for start in starts)
        return min(fits, key=lambda fit: fit.loss)

    def fit_power(self, patches: PatchStatistics, linear_fit: LightFit) -> LightFit:
        """Fit gains and exponents, starting from the levels of `linear_fit`."""
        ratios = np.maximum(self.compute_level_ratios(linear_fit), 1e-3)
        return self._refine(
            patches, [ToneCurve(1 / ratio) for ratio in ratios.tolist()], _step_power
        )

    def fit_band_order(self, patches: PatchStatistics) -> tuple[list[int], LightFit]:
        """Return the best order of two or more bands other than their own, and the fit for it.

        The candidates are each exchange of two bands, each rotation, and the reverse order.
        """
        indices = list(range(self.band_count))
        orders = [indices[::-1], *(indices[shift:] + indices[:shift] for shift in indices[1:])]
        if self.band_count > 3:  # three visible bands rotated, before a near infrared one
            orders += [[*visible, *indices[3:]] for visible in ((1, 2, 0), (2, 0, 1))]
        for first, second in combinations(indices, 2):
            orders.append([{first: second, second: first}.get(index, index) for index in indices])

        def score_order(order: list[int]) -> float:
            reordered = patches.select_bands(order)
            starts = self.identity, self._match_medians(reordered)
            return min(self.score_curves(reordered, start).loss for start in starts)

        order = min(orders, key=score_order)
        return order, self.fit_linear(patches.select_bands(order))

    def compute_coverage(self, fit: LightFit) -> float:
        """Return the fraction of the reference's patches that match one of the fit's."""
        distances = _find_nearest(self._whitened, fit.features)[1]
        return float((distances < self._match_distance).mean())

    def is_exact(self, fit: LightFit) -> bool:
        """Return whether a quarter of the corrected patches are the reference's own pixels."""
        exact_distance = EXACT_RATIO * self._usual_distance
        exact_loss = exact_distance / (exact_distance + self._match_distance)
        return bool(np.quantile(fit.losses, 0.25) < exact_loss)

    def compute_level_ratios(self, fit: LightFit) -> Floats:
        """Return each band's value before correction, over the reference's, at its median level."""
        values = map(ToneCurve.invert_value, fit.curves, self.levels, strict=True)
        return np.asarray(np.fromiter(values, float) / self.levels)

    def compute_contrast_ratios(self, fit: LightFit) -> Floats:
        """Return the same ratio for differences between values, which haze does not change."""
        slopes = map(ToneCurve.compute_slope, fit.curves, self.levels, strict=True)
        return np.asarray(1 / np.fromiter(slopes, float))

    def _compute_features(self, patches: PatchStatistics, curves: Curves) -> Floats:
        """Return each band's log level, log spread and asymmetry, then the mean textures."""
        bands = patches.tones.swapaxes(0, 1).astype(float)
        tones = (
            np.stack(list(map(ToneCurve.correct_values, curves, bands, strict=True)), 1)
            / self.levels[:, None]
        )
        dark, middle, light = np.moveaxis(tones, -1, 0)
        spread = np.maximum(light - dark, 0) + SPREAD_FLOOR
        asymmetry = np.clip((middle - dark + SPREAD_FLOOR / 2) / spread, 0, 1)
        level = np.maximum(middle, 0) + LEVEL_FLOOR
        textures = patches.textures.mean(axis=1)
        return np.concatenate([np.log(level), np.log(spread), asymmetry, textures], axis=1)

    def _whiten(self, features: Floats) -> Floats:
        return np.asarray((features - self._centre) @ self._whitening, np.float32)

    def _match_medians(self, patches: PatchStatistics) -> Curves:
        expected, actual = (
            np.median(each.tones[..., 2] - each.tones[..., 0], axis=0).astype(float)
            for each in (self.reference, patches)
        )
        gains = np.divide(expected, actual, np.ones(self.band_count), where=expected * actual > 0)
        offsets = self.levels - gains * np.median(patches.tones[..., 1], axis=0)
        return list(map(ToneCurve, gains.tolist(), offsets.tolist(), strict=True))

    def _refine(self, patches: PatchStatistics, curves: Curves, step_curve: _Step) -> LightFit:
        """Iterate until close pairs agree on average in each band's level and spread.

        A regression of one side on the other would shrink the gains, since pairs are noisy.
        """
        count = self.band_count
        for _ in range(MAX_ITERATIONS):
            features = self._compute_features(patches, curves)
            nearest, distances = _find_nearest(self._whiten(features), self._whitened)
            scale = max(3 * float(np.quantile(distances, 0.25)), 1e-3 * self._usual_distance)
            weights = (1 + distances / scale) ** -3
            actual, expected = (
                np.average(each[:, : 2 * count], axis=0, weights=weights)
                for each in (features, self._features[nearest])
            )
            steps = np.clip(expected - actual, -MAX_STEP, MAX_STEP)
            levels, new_levels = (
                np.maximum(np.exp(each[:count]) - LEVEL_FLOOR, SPREAD_FLOOR) * self.levels
                for each in (actual, actual + steps)
            )
            arguments = np.array([levels, new_levels, np.exp(steps[count:])]).tolist()
            curves = list(map(step_curve, curves, *arguments, strict=True))
            if np.abs(steps).max() < CONVERGED_STEP:
                break
        return self.score_curves(patches, curves)


def _step_linear(curve: ToneCurve, level: float, new_level: float, factor: float) -> ToneCurve:
    """Return a curve that gives `new_level` for `level`, with `factor` times the slope."""
    return ToneCurve(curve.gain * factor, (curve.offset - level) * factor + new_level)


def _step_power(curve: ToneCurve, level: float, new_level: float, factor: float) -> ToneCurve:
    """Return the same as `_step_linear`, by changing the exponent in place of the offset."""
    exponent = curve.exponent * factor * level / new_level
    exponent = min(max(exponent, 1 / MAX_EXPONENT), MAX_EXPONENT)
    return ToneCurve(new_level / curve.invert_value(level) ** exponent, 0.0, exponent)


def _find_nearest(
    points: Floats, candidates: Floats, is_excluded: Booleans | None = None
) -> tuple[Integers, Floats]:
    """Return the index of each point's nearest candidate, and their squared distance."""
    scores = points @ candidates.T
    scores -= (candidates**2).sum(axis=1) / 2
    if is_excluded is not None:
        np.putmask(scores, is_excluded, -np.inf)
    nearest = scores.argmax(axis=1)
    return nearest, ((points - candidates[nearest]) ** 2).sum(axis=1)
