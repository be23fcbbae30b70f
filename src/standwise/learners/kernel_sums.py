"""The inner loops of support vector machines: products, kernel and weighted sum in one pass.

Each pixel has a vector lane of its own and meets the support vectors in one order, so its result
does not depend on its neighbours or its place in a tile.
"""

from typing import Any

import numpy as np

from standwise.arrays import Array, Floats, Integers
from standwise.compiled import inlined, kernel
from standwise.learners.exponential import DOUBLE, SINGLE, exp2
from standwise.simd import (
    HAS_AVX512,
    Lanes,
    aligned_zeros,
    convert,
    load,
    multiply_add,
    repeat,
    store,
    where,
)

EXPONENTIAL, POWER, TANH = range(3)
SHAPES = {"rbf": EXPONENTIAL, "polynomial": POWER, "sigmoid": TANH}
# Support vectors that share one pass over the inputs: their products fill 12 registers.
PANEL = 6
# Panels that stay in cache while all the pixels pass.
PANELS = 32
MATRIX_PANELS = 2  # few, since each of their vectors writes to a line of its own
# Standard deviations. Clipping here keeps a stray fill value from overflowing a power.
FARTHEST = 1e6
SINGLE_LANES, DOUBLE_LANES = (32, 16) if HAS_AVX512 else (16, 8)


@inlined
def _multiply(block: Floats, panel: Floats, products: Floats, lanes: int, real: Any) -> None:
    """(inputs, lanes) pixels by (inputs, PANEL) support vectors."""
    p0 = p1 = p2 = p3 = p4 = p5 = repeat(real(0), lanes)
    for feature in range(np.uint64(len(panel))):
        values = load(block, np.int64(feature) * lanes, lanes)
        first = np.int64(feature) * PANEL
        p0 = multiply_add(values, panel.flat[first], p0)
        p1 = multiply_add(values, panel.flat[first + 1], p1)
        p2 = multiply_add(values, panel.flat[first + 2], p2)
        p3 = multiply_add(values, panel.flat[first + 3], p3)
        p4 = multiply_add(values, panel.flat[first + 4], p4)
        p5 = multiply_add(values, panel.flat[first + 5], p5)
    store(products, 0, p0)
    store(products, lanes, p1)
    store(products, 2 * lanes, p2)
    store(products, 3 * lanes, p3)
    store(products, 4 * lanes, p4)
    store(products, 5 * lanes, p5)


@kernel
def gather(
    columns: Floats, pixels: Integers, means: Floats, factors: Floats, blocks: Floats
) -> Floats:
    """Fill (blocks, inputs, lanes) with standardised pixels. Returns their squared lengths."""
    count, _, lanes = blocks.shape
    squares = np.zeros((count, lanes))
    for feature in range(len(columns)):
        for block in range(count):
            some = pixels[block * lanes : (block + 1) * lanes]
            for lane in range(len(some)):
                value = (columns[feature, some[lane]] - means[feature]) * factors[feature]
                blocks[block, feature, lane] = min(max(value, -FARTHEST), FARTHEST)
                squares[block, lane] += np.float64(blocks[block, feature, lane]) ** 2
    return squares


@inlined
def _shape(
    products: Floats,
    vector_terms: Floats,
    panel: int,
    pixel_term: Lanes,
    form: tuple[int, int],
    lanes: int,
    precision: Any,
) -> None:
    """Turn a panel's products into kernel values, in place."""
    shape, degree = form
    for member in range(PANEL):
        value = load(products, member * lanes, lanes)
        value = value + vector_terms[np.uint64(panel * PANEL + member)] + pixel_term
        if shape == POWER:
            base = value
            for _ in range(degree - 1):
                value = value * base
        elif shape == TANH:
            value = where(value < 120, value, 120)
            value = 1 - 2 / (exp2(value, lanes, precision) + 1)
        else:
            value = exp2(value, lanes, precision)
        store(products, member * lanes, value)


@inlined
def _add_up(arrays: Any, form: tuple[int, int], lanes: int, precision: Any) -> None:
    blocks, pixel_terms, panels, vector_terms, starts, machines, coefficients, sums = arrays
    products = aligned_zeros(PANEL * lanes, precision[0])
    for first in range(0, len(panels), PANELS):
        for block in range(len(blocks)):
            pixel_term = load(pixel_terms, block * lanes, lanes)
            first_sum = block * sums.shape[1] * lanes
            for panel in range(first, min(first + PANELS, len(panels))):
                _multiply(blocks[block], panels[panel], products, lanes, precision[0])
                _shape(products, vector_terms, panel, pixel_term, form, lanes, precision)
                # Adding in a loop of its own lets the processor overlap the exponentials above.
                for member in range(PANEL):
                    vector = panel * PANEL + member
                    wide = convert(load(products, member * lanes, lanes), np.float64)
                    begin, end = starts[np.uint64(vector)], starts[np.uint64(vector + 1)]
                    for entry in range(np.uint64(begin), np.uint64(end)):
                        place = first_sum + machines[entry] * lanes
                        total = multiply_add(wide, coefficients[entry], load(sums, place, lanes))
                        store(sums, place, total)


@kernel
def add_in_single(arrays: tuple[Array, ...], form: tuple[int, int]) -> None:
    """Add coefficient × shape(pixel · vector + vector term + pixel term) to each machine's sums.

    `form` is the shape and, for a power, its degree.
    """
    _add_up(arrays, form, SINGLE_LANES, SINGLE)


@kernel
def add_in_double(arrays: tuple[Array, ...], form: tuple[int, int]) -> None:
    _add_up(arrays, form, DOUBLE_LANES, DOUBLE)


@kernel
def fill_matrix(arrays: tuple[Array, ...], form: tuple[int, int], matrix: Floats) -> None:
    """Kernel values as (vectors, pixels), worked out in float64 and kept in float32."""
    blocks, pixel_terms, panels, vector_terms = arrays
    products = aligned_zeros(PANEL * DOUBLE_LANES, np.float64)
    for first in range(0, len(panels), MATRIX_PANELS):
        for block in range(len(blocks)):
            pixel_term = load(pixel_terms, block * DOUBLE_LANES, DOUBLE_LANES)
            for panel in range(first, min(first + MATRIX_PANELS, len(panels))):
                _multiply(blocks[block], panels[panel], products, DOUBLE_LANES, np.float64)
                _shape(products, vector_terms, panel, pixel_term, form, DOUBLE_LANES, DOUBLE)
                for member in range(PANEL):
                    values = load(products, member * DOUBLE_LANES, DOUBLE_LANES)
                    place = (panel * PANEL + member) * matrix.shape[1] + block * DOUBLE_LANES
                    store(matrix, place, convert(values, np.float32))
