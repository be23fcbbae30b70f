"""Radial Fourier spectra of square windows, 16 windows in the lanes of one vector.

FOTO needs 29 frequencies at most, so a direct transform beats an FFT. With c and s for the cosine
and sine transform along each axis, the four frequencies (±p, ±q) hold 4(cc² + cs² + sc² + ss²).
"""

from functools import cache

import numpy as np

from standwise.arrays import Array, Floats, Integers
from standwise.compiled import kernel
from standwise.simd import aligned_zeros, load, multiply_add, repeat, store, where

LANES = 16
MAX_RINGS = 29
MAX_MASKED = 0.25
# Marks pixels beyond the image. They are filled like nodata, but do not make a window faulty.
OUTSIDE = np.inf


def ring_count(window: int) -> int:
    return min(MAX_RINGS, window // 2)


@cache
def _tables(window: int) -> tuple[Floats, Integers, Floats]:
    """The basis as (frequency pairs, positions, 4); and for each term, its ring and weight."""
    rings = ring_count(window)
    frequencies, positions = np.arange(2 * (rings // 2 + 1)), np.arange(window // 2 + 1)

    def copies(values: Integers) -> Floats:
        return np.where((values == 0) | (2 * values == window), 1.0, 2.0)

    angles = 2 * np.pi * np.outer(frequencies, positions) / window
    # A line is folded onto itself, which counts its first and middle position twice.
    basis = np.stack([np.cos(angles) * copies(positions) / 2, np.sin(angles)], axis=1)
    basis = basis.reshape(-1, 4, len(positions)).transpose(0, 2, 1)

    ring = np.rint(np.hypot.outer(frequencies, frequencies)).astype(np.int64)
    cells = np.outer(copies(frequencies), copies(frequencies)) * ((ring >= 1) & (ring <= rings))
    ring = np.where(cells > 0, ring - 1, 0)
    weights = cells / np.bincount(ring.ravel(), cells.ravel())[ring] / window**2
    terms = np.kron(ring, np.ones((2, 2), int)), np.kron(weights, np.ones((2, 2)))
    return (
        np.ascontiguousarray(basis, np.float32),
        terms[0].ravel(),
        terms[1].astype(np.float32).ravel(),
    )


def window_spectra(
    band: Floats, tops: Integers, lefts: Integers, window: int, detrend: bool, normalise: bool
) -> Floats:
    """(rings, windows) for the windows with these corners, which must lie within the band.

    A window that is flat, or over a quarter nodata, is NaN. Other gaps take the window's mean.
    """
    if len(tops) and (
        min(tops.min(), lefts.min()) < 0
        or tops.max() + window > band.shape[0]
        or lefts.max() + window > band.shape[1]
    ):
        raise IndexError("A window lies outside the band.")
    out = np.empty((ring_count(window), len(tops)), np.float32)
    band, starts = np.ascontiguousarray(band, np.float32), tops * band.shape[1] + lefts
    _spectra(band, starts.astype(np.int64), window, *_tables(window), detrend, normalise, out)
    return out


@kernel
def _gather(band: Floats, starts: Array, side: int, pixels: Floats) -> None:
    flat, stride = band.reshape(-1), band.shape[1]
    if len(starts) == LANES and (starts[1:] - starts[:-1] == 1).all():
        for y in range(side):
            for x in range(side):
                store(pixels, (y * side + x) * LANES, load(flat, starts[0] + y * stride + x, LANES))
        return
    for y in range(side):
        for lane in range(len(starts)):
            source, target = (
                np.uint64(starts[lane] + y * stride),
                np.uint64(y * side * LANES + lane),
            )
            for x in range(np.uint64(side)):
                pixels[target + x * np.uint64(LANES)] = flat[source + x]


@kernel
def _centre(pixels: Floats, side: int, detrend: bool, variances: Floats) -> None:
    """Subtract each window's mean or plane, and note its variance: NaN if it is faulty."""
    zero = repeat(np.float32(0), LANES)
    # Summing differences from one of the window's own values keeps a flat window exactly flat.
    base, valid, masked = zero, zero, zero
    for at in range(0, len(pixels), LANES):
        value = load(pixels, at, LANES)
        finite = value - value == 0
        base, valid = where(finite, value, base), where(finite, valid + 1, valid)
        masked = where(value == value, masked, masked + 1)
    total = zero
    for at in range(0, len(pixels), LANES):
        value = load(pixels, at, LANES) - base
        total += where(value - value == 0, value, 0)
    mean, squares, down, across = total / valid, zero, zero, zero
    middle = (side - 1) / 2
    for y in range(side):
        line = zero  # summing by rows keeps float32 precise in large windows
        for x in range(side):
            at = (y * side + x) * LANES
            value = load(pixels, at, LANES) - base
            value = where(value - value == 0, value - mean, 0)
            store(pixels, at, value)
            line += value * value
            if detrend:
                down, across = down + value * (y - middle), across + value * (x - middle)
        squares += line
    left = squares
    if detrend:
        leverage = side * side * (side * side - 1) / 12
        down, across, left = down / leverage, across / leverage, zero
        for y in range(side):
            for x in range(side):
                at = (y * side + x) * LANES
                value = load(pixels, at, LANES) - down * (y - middle) - across * (x - middle)
                store(pixels, at, value)
                left += value * value
    sound = (masked <= (masked + valid) * MAX_MASKED) & (left > squares * 1e-9)
    store(variances, 0, where(sound, left / (side * side), np.nan))


@kernel
def _transform(
    source: Floats, lines: int, side: int, basis: Floats, folded: Floats, out: Floats
) -> None:
    """The cosine and sine transforms of each line, written as (terms, lines)."""
    zero = repeat(np.float32(0), LANES)
    pairs, half, _ = basis.shape
    for line in range(lines):
        for x in range(half):
            first = load(source, (line * side + x) * LANES, LANES)
            second = load(source, (line * side + (side - x if x else 0)) * LANES, LANES)
            store(folded, 2 * x * LANES, first + second)
            store(folded, (2 * x + 1) * LANES, first - second)
        for pair in range(pairs):
            cosine, sine, next_cosine, next_sine = zero, zero, zero, zero
            for x in range(half):
                even, odd = (
                    load(folded, 2 * x * LANES, LANES),
                    load(folded, (2 * x + 1) * LANES, LANES),
                )
                cosine = multiply_add(even, basis[pair, x, 0], cosine)
                sine = multiply_add(odd, basis[pair, x, 1], sine)
                next_cosine = multiply_add(even, basis[pair, x, 2], next_cosine)
                next_sine = multiply_add(odd, basis[pair, x, 3], next_sine)
            for term, value in enumerate((cosine, sine, next_cosine, next_sine)):
                store(out, ((4 * pair + term) * lines + line) * LANES, value)


@kernel
def _spectra(
    band: Floats,
    starts: Array,
    side: int,
    basis: Floats,
    rings: Array,
    weights: Floats,
    detrend: bool,
    normalise: bool,
    out: Floats,
) -> None:
    terms = 4 * len(basis)
    pixels = aligned_zeros(side * side * LANES, np.float32)
    folded = aligned_zeros((side + 2) * LANES, np.float32)
    across = aligned_zeros(terms * side * LANES, np.float32)
    both = aligned_zeros(terms * terms * LANES, np.float32)
    power = aligned_zeros(len(out) * LANES, np.float32)
    variances = aligned_zeros(LANES, np.float32)
    for first in range(0, len(starts), LANES):
        some = starts[first : first + LANES]
        _gather(band, some, side, pixels)
        _centre(pixels, side, detrend, variances)
        _transform(pixels, side, side, basis, folded, across)
        _transform(across, terms, side, basis, folded, both)
        power[:] = 0
        for term in range(terms * terms):
            value, at = load(both, term * LANES, LANES), rings[term] * LANES
            store(power, at, multiply_add(value * value, weights[term], load(power, at, LANES)))
        variance = load(variances, 0, LANES)
        divisor = variance if normalise else variance / variance
        for ring in range(len(out)):
            store(power, ring * LANES, load(power, ring * LANES, LANES) / divisor)
            for lane in range(len(some)):
                out[ring, first + lane] = power[ring * LANES + lane]
