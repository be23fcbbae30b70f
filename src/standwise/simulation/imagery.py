"""An aerial photograph of the forest, taken from straight above with the sun in the south-east."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from standwise.arrays import Booleans, Floats, Integers
from standwise.simulation.canopy import canopy_surface
from standwise.simulation.forest import Forest
from standwise.simulation.grids import compute_pixel_centres, require_positive, smooth_noise
from standwise.simulation.surfaces import compute_reflectance

BAND_NAMES = ("blue", "green", "red", "nir")
REFLECTANCE_SCALE = 10_000
SUN_ELEVATION = math.radians(55)
GRASS = (0.044, 0.086, 0.064, 0.33)
SOIL = (0.066, 0.094, 0.100, 0.22)
# The share of light left in shade: the sky is blue, and leaves pass near infrared on.
DIFFUSE_LIGHT = (0.42, 0.31, 0.28, 0.36)
HAZE = (0.010, 0.005, 0.007, 0.002)
SENSOR_NOISE = 0.001


@dataclass(frozen=True, eq=False)
class View:
    """North-up rasters of the forest on one grid."""

    pixel_m: float
    image: Integers  # uint16 (4, rows, cols) in the order of BAND_NAMES: reflectance x 10,000
    canopy_height: Floats  # float32 metres above ground, of crowns, crops and roofs
    top_tree: Integers  # int32 index of the stem seen, -1 for none


def render(forest: Forest, pixel_m: float = 0.5) -> View:
    """Photograph the forest. The same forest always gives the same view.

    The canopy is sampled at pixel centres, so for pixels wider than crowns, average a finer view.
    """
    require_positive(pixel_m=pixel_m)
    rng = np.random.default_rng([forest.seed, 1])
    height, top_tree = canopy_surface(forest, pixel_m)
    on_ground = top_tree < 0

    def noise(grain_m: float) -> Floats:
        return smooth_noise(rng, len(height), grain_m / pixel_m)

    # Clumps of foliage grow with the tree, and roughen both its shading and its shadow.
    is_treeless, treeless_reflectance = _render_land_cover(forest, pixel_m, on_ground)
    surface = height + noise(0.7) * (0.08 + 0.016 * height) * ~is_treeless
    sunlight = _facing_sun(surface, pixel_m) * _unshadowed(surface, pixel_m)
    if forest.sky:
        x, y = compute_pixel_centres(forest.size_m, pixel_m)
        cloud_opacity, cloud_reflectance, shadow = forest.sky.sample_rasters(x, y, forest.size_m)
        sunlight *= 1 - shadow
    hollow_m = ndimage.gaussian_filter(height, 2 / pixel_m) - surface
    skylight = np.clip(0.95 - 0.09 * hollow_m, 0.45, 1.1)
    # Broad changes of vigour keep brightness from giving biomass away.
    mottle = np.exp(0.07 * noise(0.4) + 0.05 * noise(60))
    mottle[is_treeless] = 1
    bare = np.clip(0.35 + 0.25 * noise(14) + 0.18 * noise(2), 0, 1)[on_ground]

    colours = _tree_colours(forest, rng)
    image = np.empty((len(BAND_NAMES), *height.shape), dtype=np.uint16)
    for band, diffuse in enumerate(DIFFUSE_LIGHT):
        # The extra entry is the one that ground pixels, numbered -1, pick up.
        reflectance = np.append(colours[:, band], GRASS[band]).astype(np.float32)[top_tree]
        reflectance[on_ground] += bare * (SOIL[band] - GRASS[band])
        reflectance[is_treeless] = treeless_reflectance[band]
        reflectance *= mottle * (diffuse * skylight + (1 - diffuse) * sunlight)
        if forest.sky:
            reflectance += cloud_opacity * (cloud_reflectance - reflectance)
        recorded = ndimage.gaussian_filter(reflectance, 0.5) + HAZE[band]
        recorded += SENSOR_NOISE * rng.standard_normal(height.shape, dtype=np.float32)
        # Zero stays free to mean nodata.
        image[band] = np.clip(recorded * REFLECTANCE_SCALE, 1, REFLECTANCE_SCALE)
    return View(pixel_m, image, height, top_tree)


def hyperspectral(view: View, wavelengths_nm: Floats) -> Integers:
    """Narrow bands drawn between the four broad ones, with a red edge. They add only noise."""
    knots_nm, rng = (480, 550, 670, 690, 750), np.random.default_rng(len(view.top_tree))
    shares = [np.interp(wavelengths_nm, knots_nm, row) for row in np.eye(4)[:, [0, 1, 2, 2, 3]]]
    cube = np.tensordot(shares, view.image, (0, 0)).astype(np.float32)
    cube += SENSOR_NOISE * REFLECTANCE_SCALE * rng.standard_normal(cube.shape, np.float32)
    return np.clip(cube, 1, REFLECTANCE_SCALE).astype(np.uint16)


def _render_land_cover(
    forest: Forest, pixel_m: float, on_ground: Booleans
) -> tuple[Booleans, Floats]:
    """Return where treeless land is seen, and the (bands, pixels) reflectance of those pixels."""
    land_cover = forest.land_cover
    if land_cover is None:
        return np.zeros_like(on_ground), np.empty((len(BAND_NAMES), 0))
    x, y = np.broadcast_arrays(*compute_pixel_centres(forest.size_m, pixel_m))
    surface_index = land_cover.get_surface_index(x, y, forest.size_m)
    is_treeless = on_ground & (surface_index >= 0)
    rng = np.random.default_rng([forest.seed, 6])
    broad, medium, fine = (smooth_noise(rng, len(x), grain_m / pixel_m) for grain_m in (25, 4, 0.8))
    fields = np.array([field[is_treeless] for field in (x, y, 0.8 * broad + 0.6 * medium, fine)])
    surface_index = surface_index[is_treeless]
    reflectance = np.empty((len(BAND_NAMES), len(surface_index)))
    for index, surface in enumerate(land_cover.surfaces):
        selected = surface_index == index
        reflectance[:, selected] = compute_reflectance(surface, *fields[:, selected])
    return is_treeless, reflectance


def _tree_colours(forest: Forest, rng: np.random.Generator) -> Floats:
    """Each stem's spectrum: its species', a little brighter or darker, yellower or bluer."""
    spectra = np.array([species.spectrum for species in forest.species])[forest.species_index]
    brightness, yellowing = rng.standard_normal((2, forest.grown_count, 1))[:, forest.stem_ids]
    varied = np.exp(0.09 * brightness + yellowing * np.array([0, 0.04, 0.09, -0.03]))
    return np.asarray(spectra * varied)


def _facing_sun(surface: Floats, pixel_m: float) -> Floats:
    """Direct light on each slope, relative to level ground."""
    south, east = (ndimage.sobel(surface, axis) / (8 * pixel_m) for axis in (0, 1))
    rise_to_sun = (south + east) / math.sqrt(2)
    lambert = (1 - rise_to_sun / math.tan(SUN_ELEVATION)) / np.sqrt(1 + south**2 + east**2)
    # Leaves point every way, so a crown's far side is dimmer but never black.
    return np.asarray(0.35 + 0.75 * np.maximum(lambert, 0))


def _unshadowed(surface: Floats, pixel_m: float) -> Floats:
    """1 in the sun and 0 in cast shadow, from one sweep along the diagonal rays."""
    drop_m = math.sqrt(2) * pixel_m * math.tan(SUN_ELEVATION)
    shadow_top = surface.copy()
    for row in range(len(surface) - 2, -1, -1):
        shadow_top[row, :-1] = np.maximum(surface[row, :-1], shadow_top[row + 1, 1:] - drop_m)
    # Light fades over the first metres, since the edge of a crown is porous.
    return np.asarray(np.clip(1 - (shadow_top - surface) / 2, 0, 1))
