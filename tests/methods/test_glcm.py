import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import graycomatrix, graycoprops

from standwise.errors import StandwiseError
from standwise.methods.glcm import glcm

PROPERTIES = [
    "mean",
    "variance",
    "homogeneity",
    "contrast",
    "dissimilarity",
    "entropy",
    "ASM",
    "correlation",
]
# scikit-image counts rows downwards, so its π/4 is our 135°.
ANGLES = [0, 3 * np.pi / 4, np.pi / 2, np.pi / 4]


def by_scikit_image(band, row, column, window, levels, value_range):
    """(8, 4) statistics of one window. Nodata gets a level of its own, cut out of the matrix."""
    low, high = value_range
    half = window // 2
    patch = band[max(row - half, 0) : row + half + 1, max(column - half, 0) : column + half + 1]
    grey = np.clip(np.floor(levels * (patch.astype(float) - low) / (high - low)), 0, levels - 1)
    grey = np.nan_to_num(grey, nan=levels).astype(np.uint16)
    counts = graycomatrix(grey, [1], ANGLES, levels + 1, symmetric=True)[:levels, :levels]
    values = np.array([graycoprops(counts, name)[0] for name in PROPERTIES])
    # Rounding leaves scikit-image a tiny variance in some flat windows.
    values[7, values[1] < 1e-12] = 1
    values[:, (counts.sum(axis=(0, 1, 2)) == 0) | np.isnan(band[row, column])] = np.nan
    return values


def assert_agrees(band, window, levels, value_range, places):
    each = glcm(band, window, levels, value_range, directions="each").reshape(8, 4, *band.shape)
    averaged = glcm(band, window, levels, value_range)
    for row, column in places:
        expected = by_scikit_image(band, row, column, window, levels, value_range)
        mean = np.ma.masked_invalid(expected).mean(axis=1).filled(np.nan)
        for ours, theirs in ((each[..., row, column], expected), (averaged[:, row, column], mean)):
            scale = np.fmax(np.abs(theirs), 1)
            np.testing.assert_allclose(ours / scale, theirs / scale, rtol=0, atol=1e-5)


def test_haralicks_worked_example():
    image = [[0, 0, 1, 1], [0, 0, 1, 1], [0, 2, 2, 2], [2, 2, 3, 3]]
    across = glcm(image, 7, 4, (0, 4), directions="each")[::4, 1, 1]
    expected = [1.291667, 1.039931, 0.808333, 0.583333, 0.416667, 2.094729, 0.145833, 0.719533]
    np.testing.assert_allclose(across, expected, atol=3e-6)


@given(
    shape=st.tuples(st.integers(1, 45), st.integers(1, 70)),
    window=st.sampled_from([3, 5, 7, 13, 17, 37, 101]),
    levels=st.sampled_from([2, 3, 8, 32, 64]),
    missing=st.sampled_from([0, 0.05, 0.7]),
    seed=st.integers(0, 999),
)
def test_agrees_with_scikit_image(shape, window, levels, missing, seed):
    random = np.random.default_rng(seed)
    band = random.normal(size=shape).cumsum(axis=seed % 2)
    band[: shape[0] // 2, : shape[1] // 2] = 0.5
    band[random.random(shape) < missing] = np.nan
    places = [(0, 0), (shape[0] - 1, shape[1] - 1), *random.integers(0, shape, (6, 2))]
    assert_agrees(band, window, levels, (-4, 5), places)


@pytest.mark.parametrize(("window", "levels"), [(37, 256), (101, 256), (501, 256), (501, 2)])
def test_large_windows_and_many_levels_do_not_overflow(window, levels):
    random = np.random.default_rng(0)
    band = random.choice([0.0, 254.0, 255.0], (620, 560), p=[0.2, 0.1, 0.7])
    band[:280] = 255
    band[570:] = random.integers(0, 256, (50, 560))
    places = [(10, 300), (279, 255), (300, 256), (511, 270), (512, 559), (619, 0)]
    assert_agrees(band, window, levels, (0, 256), places)


def test_a_result_does_not_depend_on_where_the_array_starts():
    band = np.random.default_rng(1).random((600, 330)).astype(np.float32)
    whole = glcm(band, 13, value_range=(0, 1))
    part = glcm(band[101:, 39:], 13, value_range=(0, 1))
    np.testing.assert_array_equal(part[:, 6:, 6:], whole[:, 107:, 45:])


def test_a_flat_band_has_no_holes():
    textures = glcm(np.full((9, 20), 7, np.uint8), 5)
    assert textures.dtype == np.float32
    assert (textures.T == [0, 0, 1, 0, 0, 0, 1, 1]).all()


def test_storage_type_and_scale_do_not_matter():
    band = np.random.default_rng(2).integers(0, 66, (50, 50)).clip(1, 65).astype(np.uint8)
    expected = glcm(band, 5)
    for copy in (band.astype(np.uint16) * 257, band.astype(np.float32) / 255, band / 255):
        np.testing.assert_array_equal(glcm(copy, 5), expected)


def test_masked_pixels_are_nodata():
    band = np.random.default_rng(3).integers(0, 9, (12, 12))
    with_nan = np.where(band == 0, np.nan, band)
    np.testing.assert_array_equal(glcm(np.ma.masked_equal(band, 0), 3), glcm(with_nan, 3))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"window": 4}, "odd"),
        ({"window": 503}, "501"),
        ({"levels": 257}, "2 to 256"),
        ({"value_range": (3, 3)}, "low to high"),
        ({"directions": "all"}, "'mean' or 'each'"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(StandwiseError, match=words):
        glcm(np.zeros((5, 5)), **arguments)
