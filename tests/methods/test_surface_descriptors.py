"""Block descriptors and moving windows, against NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from standwise.io.grid import Window
from standwise.methods.surface_descriptors import compute_surface_descriptors
from standwise.methods.window_shifts import find_window_origins
from standwise.pipeline.areas import Areas


def compute_medians(blocks):
    return np.median(sliding_window_view(blocks, (3, 3), axis=(-2, -1)), axis=(-2, -1))


@given(st.integers(2, 6), st.integers(1, 5), st.integers(1, 20))
def test_descriptors_match_numpy(side, rows, columns):
    planes = np.random.default_rng(0).uniform(1, 9, (3, (rows + 2) * side, (columns + 2) * side))
    means = np.array([4.0, 6.0])
    actual = compute_surface_descriptors(planes, [2, 0], means, (side, side), (rows, columns), side)
    blocks = (planes[[2, 0]] / means[:, None, None]).reshape(2, rows + 2, side, columns + 2, side)
    brightness = blocks.mean(axis=(0, 2, 4))
    median = compute_medians(brightness)
    deviations = np.abs(sliding_window_view(brightness, (3, 3)) - median[..., None, None])
    roughness = np.median(deviations, (2, 3)), compute_medians(blocks.mean(axis=0).std(axis=(1, 3)))
    expected = [*compute_medians(blocks.mean(axis=(2, 4))), *(roughness / (median + 0.25))]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_descriptors_are_nan_only_in_blocks_without_data():
    planes = np.ones((1, 20, 20), np.float32)
    planes[0, 8:12, 8:12] = planes[0, 4, 4] = np.nan
    actual = compute_surface_descriptors(planes, [0], np.ones(1), (4, 4), (3, 3), 4)
    np.testing.assert_array_equal(actual[0], [[1, 1, 1], [1, np.nan, 1], [1, 1, 1]])
    with pytest.raises(ValueError, match="outside"):
        compute_surface_descriptors(planes, [0], np.ones(1), (4, 4), (4, 3), 4)


@given(st.integers(1, 20), st.integers(1, 20))
def test_window_moves_flush_with_corner_of_data(valid_rows, valid_columns):
    is_valid = np.zeros((60, 60), bool)
    is_valid[: 20 + valid_rows, : 20 + valid_columns] = True
    cells, origins = np.array([[20, 20, 40, 40]]), np.array([[20, 20]])
    actual = find_window_origins(is_valid, is_valid, cells, origins, 20)
    assert actual.tolist() == [[valid_rows, valid_columns]]


@given(st.sampled_from([2, 4, 6, 10]), st.integers(1, 7), st.integers(1, 7))
def test_overlapping_and_moved_windows_match_slices(spacing, rows, columns):
    plane = np.random.default_rng(0).random((120, 120), np.float32)
    windows = Areas.around_cells(Window(3, 4, rows, columns), spacing, 10)
    windows = windows.move(np.array([[0, columns - 1]]), np.array([[1, 105]]))
    actual = windows.mean(plane[None][windows.window.slices_in(Window(0, 0, 120, 120))])[0]
    tops, lefts = (
        (np.arange(*span) * spacing + spacing // 2 - 5)
        for span in ((3, 3 + rows), (4, 4 + columns))
    )
    means = sliding_window_view(plane, (10, 10)).mean(axis=(2, 3))
    expected = means[np.ix_(tops, lefts)]
    expected[0, -1] = means[1, 105]
    np.testing.assert_allclose(actual, expected, rtol=1e-5)
