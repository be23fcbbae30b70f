import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from standwise.io.grid import Window
from standwise.pipeline.areas import Areas


@given(quarters=st.integers(4, 40), seed=st.integers(0, 99))
def test_cells_that_cut_pixels_equal_cells_of_finer_pixels(quarters, seed):
    random = np.random.default_rng(seed)
    areas = Areas.of_cells(Window(0, 0, 3, 2), quarters / 4)
    plane = random.integers(0, 12, areas.window.shape).astype(np.float32)
    plane[random.random(plane.shape) < 0.3] = np.nan
    fine = plane.repeat(4, 0).repeat(4, 1)
    shares = np.array([0, 0.1, 0.5, 1])
    found = np.concatenate([areas.mean(plane[None]), areas.distribution(plane, shares)])
    for row, column in np.ndindex(3, 2):
        cell = fine[row * quarters :, column * quarters :][:quarters, :quarters]
        values = cell[np.isfinite(cell)]
        if len(values) < cell.size / 2:
            assert np.isnan(found[:, row, column]).all()
            continue
        expected = [
            values.mean(),
            values.std(),
            *np.quantile(values, shares, method="inverted_cdf"),
        ]
        np.testing.assert_allclose(found[:, row, column], expected, atol=1e-5)


@given(radius=st.floats(0.05, 12), x=st.floats(-3, 3), y=st.floats(0, 1))
def test_a_plots_weights_are_its_share_of_each_pixel(radius, x, y):
    ring = shapely.Point(x, y).buffer(radius) - shapely.Point(x, y).buffer(radius / 3)
    areas = Areas.of_polygon(ring)
    rows, columns = np.meshgrid(*(np.arange(*span) for span in areas.window.ranges), indexing="ij")
    exact = shapely.area(
        shapely.intersection(shapely.box(columns, rows, columns + 1, rows + 1), ring)
    )
    np.testing.assert_allclose(areas.weights, exact, atol=1e-9)
