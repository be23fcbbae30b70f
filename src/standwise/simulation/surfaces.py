"""Treeless surfaces: their cover codes, and random spectra and textures for each."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from standwise.arrays import Floats, Integers
from standwise.simulation.grids import cell_at

LAND_CELL_M = 0.5


class Cover(IntEnum):
    """The codes of `map_cover`. Cloud and cloud shadow hide one of the others."""

    FOREST = 0
    WATER = 1
    PLOUGHED = 2
    CROP = 3
    PASTURE = 4
    ROAD = 5
    ROOF = 6
    CLEAR_CUT = 7
    CLOUD = 8
    CLOUD_SHADOW = 9


@dataclass(frozen=True, eq=False)
class Surface:
    """The appearance of one lake, field, road or roof."""

    cover: Cover
    spectrum: Floats  # reflectance in blue, green, red and near infrared
    second_spectrum: Floats  # mixed in by patches and rows: shallows, soil, wear
    patchiness: float  # the standard deviation of the second spectrum's fraction
    speckle: float  # the standard deviation of log brightness, at a grain of about 1 m
    row_amplitude: float  # of the second spectrum's fraction: furrows, crop rows, ripples
    row_spacing_m: float
    row_angle: float
    height_m: float


@dataclass(frozen=True, eq=False)
class LandCover:
    """Treeless land on a north-up grid of `LAND_CELL_M`."""

    surfaces: tuple[Surface, ...]
    surface_index: Integers  # into `surfaces`, -1 for forest

    def get_surface_index(self, x: Floats, y: Floats, size_m: float) -> Integers:
        return np.asarray(self.surface_index[cell_at(x, y, size_m, LAND_CELL_M)])

    def get_cover(self, surface_index: Integers) -> Integers:
        codes = [*(surface.cover for surface in self.surfaces), Cover.FOREST]
        return np.asarray(np.array(codes, np.uint8)[surface_index])

    def get_height(self, surface_index: Integers) -> Floats:
        heights = [*(surface.height_m for surface in self.surfaces), 0]
        return np.asarray(np.array(heights, np.float32)[surface_index])


type _Spectrum = tuple[float, float, float, float]
type _Range = tuple[float, float]


@dataclass(frozen=True)
class _SurfaceRanges:
    """A surface's spectra are random mixtures of these. The values are plausible, not measured."""

    spectra: tuple[_Spectrum, ...]
    second_spectra: tuple[_Spectrum, ...]
    patchiness: _Range
    speckle: _Range
    row_amplitude: _Range = (0, 0)
    row_spacing_m: _Range = (1, 1)
    height_m: _Range = (0, 0)


# Clear, peaty, algal and silty.
_WATER = (
    (0.035, 0.035, 0.018, 0.008),
    (0.012, 0.014, 0.014, 0.012),
    (0.030, 0.062, 0.034, 0.035),
    (0.060, 0.090, 0.090, 0.045),
)
# Dark and moist, brown, red, and pale and dry.
_SOIL = (
    (0.035, 0.048, 0.060, 0.11),
    (0.070, 0.100, 0.130, 0.21),
    (0.055, 0.100, 0.170, 0.25),
    (0.140, 0.190, 0.240, 0.32),
)
_CROP = ((0.025, 0.060, 0.030, 0.52), (0.040, 0.110, 0.055, 0.55), (0.045, 0.095, 0.075, 0.36))
_GRASS = ((0.035, 0.085, 0.045, 0.45), (0.048, 0.095, 0.075, 0.32), (0.075, 0.120, 0.130, 0.30))
# New asphalt, old asphalt, concrete and gravel.
_PAVING = (
    (0.050, 0.055, 0.058, 0.07),
    (0.110, 0.125, 0.135, 0.16),
    (0.220, 0.250, 0.270, 0.31),
    (0.130, 0.170, 0.210, 0.27),
)
# Slate, clay tile, bare metal, green paint and blue paint.
_ROOFING = (
    (0.055, 0.060, 0.065, 0.08),
    (0.060, 0.090, 0.210, 0.30),
    (0.380, 0.400, 0.410, 0.42),
    (0.060, 0.120, 0.065, 0.13),
    (0.200, 0.130, 0.080, 0.22),
)
_SLASH = ((0.060, 0.085, 0.110, 0.22), (0.095, 0.125, 0.155, 0.27))

_RANGES = {
    Cover.WATER: _SurfaceRanges(_WATER, _WATER, (0.03, 0.25), (0, 0.04), (0, 0.08), (2, 8)),
    Cover.PLOUGHED: _SurfaceRanges(_SOIL, _SOIL, (0.05, 0.3), (0.02, 0.1), (0.05, 0.3), (1.2, 6)),
    Cover.CROP: _SurfaceRanges(
        _CROP, _SOIL, (0.02, 0.15), (0.02, 0.08), (0, 0.25), (1.2, 6), (0.2, 1.4)
    ),
    Cover.PASTURE: _SurfaceRanges(
        _GRASS, _GRASS + _SOIL[1:2], (0.1, 0.35), (0.03, 0.12), height_m=(0.05, 0.4)
    ),
    Cover.ROAD: _SurfaceRanges(_PAVING, _PAVING, (0.02, 0.12), (0.01, 0.05)),
    Cover.ROOF: _SurfaceRanges(
        _ROOFING, _ROOFING, (0, 0.08), (0.01, 0.05), (0, 0.1), (1, 4), (3, 12)
    ),
    Cover.CLEAR_CUT: _SurfaceRanges(
        _SLASH, _SOIL[:2] + _GRASS, (0.15, 0.35), (0.08, 0.2), (0, 0.2), (12, 25)
    ),
}


def draw_surface(rng: np.random.Generator, cover: Cover) -> Surface:
    """Draw a random appearance for one patch of `cover`."""
    ranges = _RANGES[cover]

    def draw_spectrum(spectra: tuple[_Spectrum, ...]) -> Floats:
        mixture = rng.dirichlet(np.full(len(spectra), 0.3)) @ np.array(spectra)
        return np.asarray(mixture * rng.lognormal(0, 0.15) * rng.lognormal(0, 0.04, 4), np.float32)

    return Surface(
        cover=cover,
        spectrum=draw_spectrum(ranges.spectra),
        second_spectrum=draw_spectrum(ranges.second_spectra),
        patchiness=rng.uniform(*ranges.patchiness),
        speckle=rng.uniform(*ranges.speckle),
        row_amplitude=rng.uniform(*ranges.row_amplitude),
        row_spacing_m=rng.uniform(*ranges.row_spacing_m),
        row_angle=rng.uniform(0, math.pi),
        height_m=rng.uniform(*ranges.height_m),
    )


def compute_reflectance(
    surface: Surface, x: Floats, y: Floats, patch_noise: Floats, speckle_noise: Floats
) -> Floats:
    """Return (bands, points) reflectance at `x` and `y`, from two noise fields of unit variance."""
    across_rows_m = x * math.cos(surface.row_angle) + y * math.sin(surface.row_angle)
    rows = surface.row_amplitude * (1 + np.sin(2 * np.pi * across_rows_m / surface.row_spacing_m))
    fraction = np.clip(surface.patchiness * (1 + patch_noise) + rows, 0, 1)
    mixed = np.outer(surface.spectrum, 1 - fraction) + np.outer(surface.second_spectrum, fraction)
    return np.asarray(mixed * np.exp(surface.speckle * speckle_noise))
