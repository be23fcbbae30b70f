import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import standwise
from standwise import simulation


def by_fft(window, side, detrend, normalise):
    """One window's spectrum; infinity marks pixels beyond the image."""
    valid = np.isfinite(window)
    if np.isnan(window).sum() > 0.25 * (~np.isinf(window)).sum() or np.ptp(window[valid]) == 0:
        return np.full(min(29, side // 2), np.nan)
    filled = np.where(valid, window - window[valid].mean(), 0)
    if detrend:
        plane = np.c_[np.ones(side**2), np.indices(filled.shape).reshape(2, -1).T]
        filled -= (plane @ np.linalg.lstsq(plane, filled.ravel())[0]).reshape(side, side)
    power = np.abs(np.fft.fft2(filled)) ** 2 / side**2 / (filled.var() if normalise else 1)
    cycles = np.fft.fftfreq(side, 1 / side)
    rings = np.round(np.hypot.outer(cycles, cycles))
    return np.array([power[rings == ring].mean() for ring in range(1, min(29, side // 2) + 1)])


def test_the_test_wave():
    wave = np.tile(np.cos(2 * np.pi * 10 * np.arange(100) / 100), (100, 1))
    expected = np.eye(29)[9] * 178.571
    for band in (wave, wave.T + 5):
        np.testing.assert_allclose(standwise.r_spectra(band, 100).ravel(), expected, atol=1e-3)


@given(
    side=st.sampled_from([6, 7, 8, 25, 32, 58, 61, 64]),
    stride=st.sampled_from([None, 1, 5]),
    detrend=st.booleans(),
    normalise=st.booleans(),
    missing=st.sampled_from([0, 0.22]),
    seed=st.integers(0, 99),
)
def test_spectra_agree_with_numpys_fft(side, stride, detrend, normalise, missing, seed):
    random = np.random.default_rng(seed)
    band = (500 + random.normal(size=(side + 9, 2 * side + 3)).cumsum(axis=0)).astype(np.float32)
    band[:side, :side] = 0.1
    band[random.random(band.shape) < missing] = np.nan
    ours, step = standwise.r_spectra(band, side, stride, detrend, normalise), stride or side
    padded = np.pad(band.astype(float), side // 2, constant_values=np.inf)
    for row, column in [(0, 0), *random.integers(0, ours.shape[1:], (6, 2))]:
        window = padded[row * step + step // 2 :, column * step + step // 2 :][:side, :side]
        np.testing.assert_allclose(
            ours[:, row, column], by_fft(window, side, detrend, normalise), rtol=2e-3
        )


def test_the_ordination_is_a_pca_of_standardised_rings():
    band = np.random.default_rng(0).normal(size=(200, 240)).cumsum(axis=1)
    spectra = standwise.r_spectra(band, 20).reshape(10, -1).T.astype(float)
    theirs, ours = PCA(3).fit(scale(spectra)), standwise.foto(band, 20)
    np.testing.assert_allclose(ours.explained, theirs.explained_variance_ratio_, rtol=1e-5)
    np.testing.assert_allclose(
        ours.indices.reshape(3, -1).T, theirs.transform(scale(spectra)), atol=1e-4
    )
    moving = standwise.foto(band, 20, stride=1)
    np.testing.assert_array_equal(moving.indices[:, 10::20, 10::20], ours.indices)


def test_the_first_axis_follows_crown_size():
    images, radii = [], []
    for seed, crown_scale in enumerate([0.6, 1, 1.6]):
        forest = simulation.grow_forest(300, seed=seed, crown_scale=crown_scale)
        view = simulation.render(forest, 1.0)
        seen = np.where(view.top_tree >= 0, forest.crown_radius_m[view.top_tree], np.nan)
        images.append(view.image[:3].mean(axis=0))
        blocks = np.ma.masked_invalid(seen).reshape(6, 50, 6, 50)
        # A clearing's edge is coarse grain too, so only closed canopy is compared.
        radii.append(np.ma.masked_where(blocks.count(axis=(1, 3)) < 2000, blocks.mean(axis=(1, 3))))
    first = standwise.foto(np.vstack(images), 50).indices[0]
    assert abs(np.ma.corrcoef(first.ravel(), np.ma.log(np.ma.vstack(radii)).ravel())[0, 1]) > 0.7


def test_a_window_larger_than_the_image_is_refused():
    with pytest.raises(standwise.StandwiseError, match="from 6 to 40 pixels"):
        standwise.foto(np.zeros((40, 90)), 50)
