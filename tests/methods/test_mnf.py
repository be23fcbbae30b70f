import numpy as np
import pytest
import spectral
from scipy.ndimage import gaussian_filter

import standwise


def cube(bands, rows=70, columns=60):
    """Three smooth patterns, mixed into many noisy bands."""
    random = np.random.default_rng(0)
    patterns = gaussian_filter(random.normal(size=(3, rows, columns)), (0, 3, 3)) * [
        [[900]],
        [[500]],
        [[300]],
    ]
    mixed = np.tensordot(random.random((bands, 3)), patterns, 1)
    return (
        2000 + mixed + random.normal(size=mixed.shape) * random.uniform(1, 9, (bands, 1, 1))
    ).astype(np.float32)


@pytest.mark.parametrize("bands", [5, 400])
def test_agrees_with_spectral_python(bands):
    image = cube(bands)
    pixels = image.transpose(1, 2, 0).astype(float)
    theirs = spectral.mnf(spectral.calc_stats(pixels), spectral.noise_from_diffs(pixels))
    ours = standwise.mnf(image, 3)
    np.testing.assert_allclose(ours.eigenvalues, np.real(theirs.napc.eigenvalues), rtol=1e-3)
    scores = np.real(theirs.reduce(pixels, num=3)).transpose(2, 0, 1)
    signs = np.sign((scores * ours.scores).sum(axis=(1, 2), keepdims=True))
    np.testing.assert_allclose(ours.scores, scores * signs, atol=1e-3)


def test_bad_bands_and_nodata_change_nothing_else():
    image = cube(12)
    image[:, :9] = np.nan
    sparse = np.where(np.indices(image.shape[1:])[0] == 30, image[0], np.nan)
    damaged = np.concatenate([image, [image[0] * 0 + 7, image[0] * np.nan, sparse, image[3]]])
    clean, found = standwise.mnf(image[:, 9:], 3), standwise.mnf(damaged, 3)
    assert np.flatnonzero(~found.used_bands).tolist() == [12, 13, 14]
    assert np.isnan(found.scores[:, :9]).all()
    np.testing.assert_allclose(np.abs(found.scores[:, 9:]), np.abs(clean.scores), atol=1e-3)
