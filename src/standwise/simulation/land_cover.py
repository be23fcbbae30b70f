"""Lakes, fields, roads, buildings, clear-cuts and cloud, added to a grown forest."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from standwise.arrays import Booleans, Floats, Integers
from standwise.errors import StandwiseError, listed
from standwise.simulation.forest import Forest
from standwise.simulation.grids import (
    cells_across,
    compute_pixel_centres,
    require_positive,
    smooth_noise,
)
from standwise.simulation.sky import HIDDEN_OPACITY, draw_sky
from standwise.simulation.surfaces import LAND_CELL_M, Cover, LandCover, draw_surface

FIELDS = (Cover.PLOUGHED, Cover.CROP, Cover.PASTURE)
DEFAULT_COVERS = (Cover.WATER, *FIELDS, Cover.ROAD, Cover.ROOF)
MAX_FRACTION = 0.9
# Roads and roofs each take at most this fraction of the treeless area, if other covers fill it.
MAX_BUILT_FRACTION = 0.12


def add_land_cover(
    forest: Forest,
    treeless_fraction: float = 1 / 3,
    *,
    covers: Iterable[Cover] = DEFAULT_COVERS,
    seed: int | None = None,
) -> Forest:
    """Return `forest` with `treeless_fraction` of its area converted to `covers`.

    Shapes, spectra and textures are drawn from `seed`, by default the forest's. Trees whose stems
    stand on converted land are removed, and the others keep their appearance. Land that an earlier
    call converted is kept, and does not count towards `treeless_fraction`.
    """
    covers = tuple(dict.fromkeys(covers))
    if not covers or not set(covers) <= set(_SHAPES):
        names = listed(cover.name for cover in _SHAPES)
        raise StandwiseError(f"covers must hold one or more of {names}, not {covers}.")
    layout = _Layout(forest, forest.seed if seed is None else seed)
    _require_fraction("treeless_fraction", treeless_fraction, layout.is_forest.mean())
    remaining_count = total_count = round(treeless_fraction * layout.is_forest.size)

    extensive = [cover for cover in covers if cover not in (Cover.ROAD, Cover.ROOF)]
    built = [cover for cover in covers if cover not in extensive]
    for cover in built:
        fraction = MAX_BUILT_FRACTION * layout.rng.uniform(0.4, 1) if extensive else 1 / len(built)
        remaining_count -= layout.convert_cells(cover, round(fraction * total_count))
    if extensive:
        fractions = layout.rng.dirichlet(np.full(len(extensive), 4))
        for cover, fraction in zip(extensive, fractions, strict=True):
            layout.convert_cells(cover, round(fraction * remaining_count))

    land_cover = LandCover(tuple(layout.surfaces), layout.surface_index)
    keep_mask = land_cover.get_surface_index(forest.x, forest.y, forest.size_m) < 0
    return replace(forest.select_stems(keep_mask), land_cover=land_cover)


def add_clear_cut(forest: Forest, fraction: float, *, seed: int | None = None) -> Forest:
    """Return `forest` with `fraction` of its area felled, and the same trees elsewhere."""
    return add_land_cover(forest, fraction, covers=[Cover.CLEAR_CUT], seed=seed)


def add_cloud(forest: Forest, cloud_fraction: float = 0.1, *, seed: int | None = None) -> Forest:
    """Return `forest` with cloud over `cloud_fraction` of it, and about as much cloud shadow.

    Only the image changes: trees, canopy heights and laser scans are as before.
    """
    _require_fraction("cloud_fraction", cloud_fraction)
    rng = np.random.default_rng([forest.seed if seed is None else seed, 5])
    return replace(forest, sky=draw_sky(rng, forest.size_m, cloud_fraction))


def map_cover(forest: Forest, pixel_m: float = 0.5, *, include_sky: bool = True) -> Integers:
    """Return the uint8 `Cover` code at each pixel's centre, on the grid of `render`.

    `FOREST` includes the forest's own gaps and young stands. Crowns may overhang the other covers.
    With `include_sky=False`, the codes are those of the land under any cloud and cloud shadow.
    """
    require_positive(pixel_m=pixel_m)
    x, y = compute_pixel_centres(forest.size_m, pixel_m)
    codes = np.zeros((y.size, x.size), np.uint8)
    if land_cover := forest.land_cover:
        codes[:] = land_cover.get_cover(land_cover.get_surface_index(x, y, forest.size_m))
    if forest.sky and include_sky:
        cloud_opacity, _, shadow_opacity = forest.sky.sample_rasters(x, y, forest.size_m)
        codes[shadow_opacity > HIDDEN_OPACITY] = Cover.CLOUD_SHADOW
        codes[cloud_opacity > HIDDEN_OPACITY] = Cover.CLOUD
    return codes


def _require_fraction(name: str, fraction: float, available_fraction: float = 1) -> None:
    max_fraction = MAX_FRACTION * available_fraction
    if not 0 < fraction <= max_fraction:
        raise StandwiseError(
            f"{name} must be above 0 and at most {max_fraction:.2g}, not {fraction}."
        )


class _Layout:
    """The land cover under construction."""

    def __init__(self, forest: Forest, seed: int) -> None:
        previous, cell_count = forest.land_cover, cells_across(forest.size_m, LAND_CELL_M)
        self.size_m = forest.size_m
        self.x, self.y = compute_pixel_centres(forest.size_m, LAND_CELL_M)
        self.surfaces = list(previous.surfaces) if previous else []
        self.rng = np.random.default_rng([seed, 4, len(self.surfaces)])
        self.surface_index: Integers = (
            previous.surface_index.copy() if previous else np.full((cell_count,) * 2, -1, np.int32)
        )

    @property
    def is_forest(self) -> Booleans:
        return self.surface_index < 0

    def convert_cells(self, cover: Cover, cell_count: int) -> int:
        """Convert `cell_count` forest cells to patches of `cover`, and return `cell_count`."""
        remaining_count = cell_count
        while remaining_count > 0:
            distance = _SHAPES[cover](self)
            cells = np.flatnonzero((distance < 1) & self.is_forest)
            # The last patch shrinks towards its centre, to meet the count exactly.
            cells = cells[np.argsort(distance.flat[cells], kind="stable")[:remaining_count]]
            if cells.size:
                self.surface_index.flat[cells] = len(self.surfaces)
                self.surfaces.append(draw_surface(self.rng, cover))
                remaining_count -= cells.size
        return cell_count

    def draw_axes(self) -> tuple[Floats, Floats]:
        """Return each cell's coordinates along and across random axes, from a random origin."""
        (east, north), angle = self.rng.uniform(0, self.size_m, 2), self.rng.uniform(0, math.pi)
        x, y = (self.x - east).astype(np.float32), (self.y - north).astype(np.float32)
        cosine, sine = math.cos(angle), math.sin(angle)
        return x * cosine + y * sine, y * cosine - x * sine


# Each shape is a distance from its centre, scaled to 1 at its edge.


def _draw_lake(layout: _Layout) -> Floats:
    (along, across), rng = layout.draw_axes(), layout.rng
    radius_m, elongation = layout.size_m * rng.uniform(0.08, 0.2), rng.uniform(1, 1.6)
    shore = smooth_noise(rng, len(along), 0.4 * radius_m / LAND_CELL_M)
    distance = np.hypot(along / elongation, across * elongation) / radius_m
    return np.asarray(distance * np.exp(rng.uniform(0.08, 0.25) * shore))


def _draw_field(layout: _Layout) -> Floats:
    (along, across), rng = layout.draw_axes(), layout.rng
    half_length_m, half_width_m = layout.size_m * rng.uniform(0.06, 0.18, 2)
    skewed = along + rng.uniform(-0.3, 0.3) * across
    return np.asarray(np.maximum(np.abs(skewed) / half_length_m, np.abs(across) / half_width_m))


def _draw_road(layout: _Layout) -> Floats:
    (along, across), rng = layout.draw_axes(), layout.rng
    bend_m, half_width_m = layout.size_m * rng.uniform(0.15, 0.4), rng.uniform(2.5, 8)
    offset_m = across - rng.uniform(0, 0.4) * bend_m * np.sin(along / bend_m)
    # Inside the road, distance runs along it, so that a partial road is shorter, not narrower.
    return np.where(np.abs(offset_m) < half_width_m, np.abs(along) / (2 * layout.size_m), 1)


def _draw_building(layout: _Layout) -> Floats:
    (along, across), rng = layout.draw_axes(), layout.rng
    half_length_m, half_width_m = rng.uniform(6, 30), rng.uniform(4, 14)
    return np.asarray(np.maximum(np.abs(along) / half_length_m, np.abs(across) / half_width_m))


_SHAPES: dict[Cover, Callable[[_Layout], Floats]] = {
    Cover.WATER: _draw_lake,
    **dict.fromkeys(FIELDS, _draw_field),
    Cover.ROAD: _draw_road,
    Cover.ROOF: _draw_building,
    Cover.CLEAR_CUT: _draw_field,
}
