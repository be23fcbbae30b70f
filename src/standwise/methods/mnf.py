"""The minimum noise fraction transform (Green et al. 1988)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from standwise.arrays import Booleans, Floats
from standwise.errors import StandwiseError
from standwise.methods.axes import Axes, with_fixed_signs
from standwise.methods.images import as_floats
from standwise.methods.products import centred_products

BLOCK_VALUES = 1 << 19
# Bands that repeat or combine others leave directions with no noise at all.
NOISE_FLOOR = 1e-6


class Mnf(NamedTuple):
    scores: Floats  # (components, rows, columns)
    eigenvalues: Floats  # of all components; near 1, a component is noise
    used_bands: Booleans


def mnf(image: ArrayLike, components: int = 8) -> Mnf:
    """Components of a (bands, rows, columns) image, ordered by their ratio of signal to noise.

    Choose it to reduce a hyperspectral image. Noise is estimated from diagonal neighbours. Bands
    that are constant or mostly nodata are left out.
    """
    cube = as_floats(image)
    if cube.ndim != 3:
        raise StandwiseError(f"An image has the shape (bands, rows, columns), not {cube.shape}.")
    # Most images show at a glance that every band is sound.
    glance = cube[:, :: max(1, cube.shape[1] // 32)].reshape(len(cube), -1)
    is_sound = np.isfinite(glance).all() and np.ptp(glance, axis=1).all()
    used = usable_bands(glance if is_sound else cube.reshape(len(cube), -1))
    cube = cube if used.all() else cube[used]
    step = max(2, BLOCK_VALUES // cube[:, 0].size)
    strips = (
        block_moments(cube[:, top : top + step + 1], step, cube.shape[2])
        for top in range(0, cube.shape[1], step)
    )
    axes = fit_mnf(strips, components)
    return Mnf(axes.project(cube), axes.eigenvalues, used)


def usable_bands(pixels: Floats) -> Booleans:
    """Of (bands, pixels): those that vary, and have at least half as much data as the fullest."""
    counts = np.array([np.count_nonzero(np.isfinite(band)) for band in pixels])
    varies = np.fmax.reduce(pixels, axis=1) > np.fmin.reduce(pixels, axis=1)
    if not varies.any():
        raise StandwiseError("MNF needs bands that vary, and these are constant or empty.")
    return np.asarray(varies & (counts >= counts[varies].max() / 2))


@dataclass(frozen=True)
class Moments:
    """Enough to give a covariance, and to be merged without loss of precision."""

    count: int
    mean: Floats
    products: Floats  # about the mean

    @classmethod
    def of(cls, pixels: Floats) -> Self:
        """From float32 (bands, pixels). Incomplete pixels are left out."""
        total = pixels @ np.ones(pixels.shape[1], np.float32)
        if not np.isfinite(total).all():
            pixels = pixels.compress(np.isfinite(pixels).all(axis=0), axis=1)
            total = pixels.sum(axis=1)
        mean = total / max(pixels.shape[1], 1)
        return cls(pixels.shape[1], mean.astype(np.float64), centred_products(pixels, mean))

    def __add__(self, other: Moments) -> Moments:
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        between = np.outer(gap, gap * (self.count * share))
        return Moments(count, self.mean + gap * share, self.products + other.products + between)

    @property
    def covariance(self) -> Floats:
        return self.products / (self.count - 1)


def block_moments(block: Floats, rows: int, columns: int) -> tuple[Moments, Moments]:
    """Of a block's first rows and columns: their values, and their diagonal differences.

    One further row and column, where there is one, completes the differences.
    """
    differences = np.subtract(block[:, :-1, :-1], block[:, 1:, 1:], dtype=np.float32)
    values = block[:, :rows, :columns].astype(np.float32)
    return Moments.of(values.reshape(len(block), -1)), Moments.of(
        differences.reshape(len(block), -1)
    )


def fit_mnf(blocks: Iterable[tuple[Moments, Moments]], components: int) -> Axes:
    if components < 1:
        raise StandwiseError(f"MNF needs 1 component or more, not {components}.")
    stream = iter(blocks)
    signal, differences = next(stream)
    for more_signal, more_differences in stream:
        signal, differences = signal + more_signal, differences + more_differences
    if differences.count <= len(signal.mean):
        raise StandwiseError(
            f"MNF of {len(signal.mean)} bands needs more complete pixels than {signal.count}."
        )
    # Standardising first lets one floor serve bands of any scale.
    sd = np.sqrt(np.diag(signal.covariance))
    sd[sd == 0] = 1
    noise, directions = np.linalg.eigh(differences.covariance / 2 / np.outer(sd, sd))
    whitening = directions / np.sqrt(np.maximum(noise, NOISE_FLOOR)) / sd[:, None]
    eigenvalues, vectors = np.linalg.eigh(whitening.T @ signal.covariance @ whitening)
    weights = with_fixed_signs((whitening @ vectors).T[::-1][:components])
    return Axes(mean=signal.mean, weights=weights, eigenvalues=np.maximum(eigenvalues[::-1], 0))
