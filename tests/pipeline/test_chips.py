"""Overlapping chips, against slices of the array."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from standwise.io.grid import Window
from standwise.pipeline.areas import Areas
from standwise.pipeline.chips import MANY_CHIPS, chips_a_picture


@given(st.integers(4, 13), st.integers(1, 13), st.integers(1, 6), st.integers(1, 6))
def test_each_chip_is_summarised_over_its_own_pixels(chip, stride, rows, columns):
    stride = min(stride, chip)
    areas = Areas.of_chips(Window(2, 3, rows, columns), stride, chip)
    plane = np.random.default_rng(0).random(areas.window.shape, np.float32)
    chips = np.lib.stride_tricks.sliding_window_view(plane, (chip, chip))[::stride, ::stride]
    np.testing.assert_allclose(areas.mean(plane[None])[0], chips.mean((2, 3)), rtol=1e-5)
    spread, top = areas.distribution(plane, np.array([1.0]))
    np.testing.assert_allclose(spread, chips.std((2, 3)), rtol=1e-4)
    np.testing.assert_array_equal(top, chips.max((2, 3)))
    cell_centres = (2 + np.arange(rows) + 0.5) * stride
    np.testing.assert_allclose(areas.centres()[0][:, 0] + areas.window.top, cell_centres, atol=0.5)


def test_large_pictures_are_thinned_unless_chips_are_scarce():
    def most(*sides):
        return chips_a_picture([Window(0, 0, side, side) for side in sides], 10, 10)

    assert most(*[30] * 300, 1000) == 9
    assert most(10, 10, 10, 100) == 100
    assert most(*[3000] * 10) == MANY_CHIPS // 10
