"""North-up grids over the forest, and smooth random fields on them."""

import math

import numpy as np
from scipy import ndimage

from standwise.arrays import Floats, Integers
from standwise.errors import StandwiseError


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise StandwiseError(f"{name} must be a positive number, not {value}.")


def cells_across(size_m: float, cell_m: float) -> int:
    """Cells needed to cover a side; rounding keeps 2.1 / 0.3 from needing an eighth."""
    return max(1, math.ceil(round(size_m / cell_m, 6)))


def cell_at(x: Floats, y: Floats, size_m: float, cell_m: float) -> tuple[Integers, Integers]:
    """The row and column that hold each place."""
    last = cells_across(size_m, cell_m) - 1
    rows, cols = (np.minimum(offset / cell_m, last).astype(np.intp) for offset in (size_m - y, x))
    return rows, cols


def compute_pixel_centres(size_m: float, pixel_m: float) -> tuple[Floats, Floats]:
    """Return x as a row and y as a column, which broadcast to the north-up grid of `pixel_m`."""
    offsets_m = np.minimum((np.arange(cells_across(size_m, pixel_m)) + 0.5) * pixel_m, size_m)
    return offsets_m[None, :], size_m - offsets_m[:, None]


def smooth_noise(rng: np.random.Generator, cells: int, grain: float) -> Floats:
    """A square float32 field of about unit variance that varies over `grain` cells."""
    position = np.arange(cells, dtype=np.float32) / max(grain, 1.0)
    knot = position.astype(np.intp)
    weight = (position % 1)[:, None]
    field: Floats = rng.standard_normal((knot[-1] + 2,) * 2, dtype=np.float32)
    # Blurring before interpolation hides the lattice of knots.
    field = ndimage.gaussian_filter(field, 0.7) * np.float32(2.7)
    for _ in range(2):
        field = field.T[knot] * (1 - weight) + field.T[knot + 1] * weight
    return field
