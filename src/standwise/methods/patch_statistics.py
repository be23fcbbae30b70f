"""Statistics of small image patches, whose response to a gain and an offset is known exactly."""

from dataclasses import dataclass

import numpy as np

from standwise.arrays import Floats, Integers

TONE_COUNT = 3
TEXTURE_LAGS = (1, 2, 4)
# Keeps the logarithm of a flat patch's semivariance finite.
SEMIVARIANCE_FLOOR = 0.02


@dataclass(frozen=True)
class PatchStatistics:
    tones: (
        Floats  # (patches, bands, 3): means of the darkest quarter, middle half, lightest quarter
    )
    textures: Floats  # (patches, bands, lags): log semivariance of the standardised band
    groups: Integers  # neighbouring patches have the same arbitrary id

    def select_patches(self, indices: Integers) -> PatchStatistics:
        return PatchStatistics(self.tones[indices], self.textures[indices], self.groups[indices])

    def select_bands(self, indices: list[int]) -> PatchStatistics:
        return PatchStatistics(self.tones[:, indices], self.textures[:, indices], self.groups)


def compute_patch_statistics(patches: Floats, groups: Integers) -> PatchStatistics:
    """Summarise finite (patches, bands, side, side) values, whose side is even and above 4.

    Under a gain and an offset, tones change as pixels do, and textures do not change.
    """
    pixels = patches.reshape(*patches.shape[:2], -1)
    quarters = np.sort(pixels).reshape(*patches.shape[:2], 4, -1).mean(axis=-1)
    tones = np.stack([quarters[..., 0], quarters[..., 1:3].mean(axis=-1), quarters[..., 3]], -1)
    # Scaled first, so that the squares of very large or small values stay in range.
    spread = tones[..., 2] - tones[..., 0]
    scaled = (patches - tones[..., 1, None, None]) / np.where(spread, spread, np.inf)[
        ..., None, None
    ]
    variance = np.maximum(scaled.var(axis=(2, 3)), 1e-12)
    semivariances = [
        _compute_mean_square(scaled[:, :, lag:] - scaled[:, :, :-lag]) / 4
        + _compute_mean_square(scaled[..., lag:] - scaled[..., :-lag]) / 4
        for lag in TEXTURE_LAGS
    ]
    textures = np.log(SEMIVARIANCE_FLOOR + np.stack(semivariances, -1) / variance[..., None])
    return PatchStatistics(tones, textures, groups)


def _compute_mean_square(values: Floats) -> Floats:
    return np.asarray(np.einsum("pbij,pbij->pb", values, values) / values[0, 0].size)
