"""One band of a finished map, anyone's, and the grid on which two such bands are compared."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from affine import Affine

from standwise.arrays import Floats
from standwise.errors import StandwiseError
from standwise.io.grid import PICTURE_TRANSFORM, Grid, Window
from standwise.io.projections import parse_crs, same_crs
from standwise.io.rasters.class_names import read_legend
from standwise.io.scenes.placement import Mosaic, Placement, Recode, values_at_once
from standwise.io.scenes.previews import MAX_PIXELS_READ, SIDE
from standwise.io.scenes.scene import Scene
from standwise.io.scenes.source import Source, open_source
from standwise.io.scenes.source_file import SourceFile
from standwise.limits import MAX_CLASSES
from standwise.parallel import in_parallel

TILE_SIDE = 1024
Reader = Callable[[Window], Floats]


class _Nearest(Placement):
    """Each cell takes the file's pixel at its centre, so that no class code is ever averaged."""

    def __init__(self, file: SourceFile, grid: Grid) -> None:
        super().__init__(file, grid)
        self.split, self.ratio = 1, grid.transform.a / file.pixel_size(grid.crs)

    def read(
        self, window: Window, bands: Sequence[int], recode: Recode
    ) -> tuple[Floats, Floats | None]:
        if not self.is_warped and abs(self.to_file.a - 1) + abs(self.to_file.e - 1) < 1e-6:
            return super().read(window, bands, recode)
        values = np.empty((len(bands), *window.shape), np.float32)
        for part in window.split(max(1, int(math.sqrt(values_at_once()) / self.ratio))):
            values[part.slices_in(window)] = self._warp(part, bands)
        return recode(values), None


@dataclass(frozen=True)
class MapBand:
    source: Source  # of this band alone
    legend: dict[int, str]
    has_colours: bool
    units: str | None
    remarks: Sequence[str]

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def has_place(self) -> bool:
        """False for a picture, and for a map made from one."""
        return not self.source.files[0].is_picture

    @cached_property
    def scene(self) -> Scene:
        return Scene([self.source], self.source.native_grid())

    def notes(self) -> list[str]:
        return [*self.remarks, *self.scene.notes()]

    def averaged(self, grid: Grid) -> Reader:
        mosaic = Mosaic(self.source, grid)
        return lambda window: mosaic.read(window, [0])[0]

    def nearest(self, grid: Grid) -> Reader:
        mosaic = Mosaic(self.source, grid)
        mosaic.placements = [_Nearest(each.file, grid) for each in mosaic.placements]
        return lambda window: mosaic.read(window, [0])[0]

    @cached_property
    def codes(self) -> list[int] | None:
        """The values present, or None if they are too many or not whole numbers."""

        def distinct(part: tuple[SourceFile, Window]) -> Floats:
            values = part[0].read(part[1], [0])
            return np.unique(values[np.isfinite(values)])

        found = np.empty(0)
        parts = [
            (file, tile)
            for file in self.source.files
            for extent in file.extents
            for tile in extent.split(TILE_SIDE)
        ]
        for some in in_parallel(distinct, parts, f"Reading {self.name}"):
            found = np.union1d(found, some)
            if len(found) > MAX_CLASSES or (found % 1).any():
                return None
        if not len(found):
            raise StandwiseError(f"{self.name} holds no data.")
        return [int(code) for code in found]

    def preview(self, grid: Grid) -> Floats | None:
        """About a figure's worth of pixels over a grid, unless that takes too much reading."""
        coarse = grid.at(grid.pixel_m * math.ceil(max(grid.window.shape) / SIDE))
        files = self.source.files
        if sum(file.cost for file in files) > MAX_PIXELS_READ and self.has_place:
            files = [
                file.overview(coarse.transform.a / file.pixel_size(grid.crs)) for file in files
            ]
        if sum(file.cost for file in files) > MAX_PIXELS_READ:
            return None
        return replace(self, source=replace(self.source, files=files)).nearest(coarse)(
            coarse.window
        )


def open_band(
    given: Any,
    resources: ExitStack,
    crs: Any,
    band: str | None = None,
    beside: MapBand | None = None,
) -> MapBand:
    """`crs` is for a file with none. `beside` is the map that this one will be compared with."""
    assumed = parse_crs(str(crs)) if crs else beside.source.files[0].crs if beside else None
    source = open_source(
        beside.source.beside(given) if beside else given, resources, assumed, is_imagery=False
    )
    if source.files[0].transform.a == source.files[0].transform.e:
        source.use_picture_axes()
    first, place, remarks = source.rasters[0], _place(source, band), []
    if band is None and len(source.bands) > 1 and not first.is_result:
        remarks.append(f"{source.name} has {len(source.bands)} bands, and the first is used.")
    index, legend = first.indexes[place], dict[int, str]()
    for file in source.rasters:
        file.indexes = [index]
        with file.opened() as dataset:
            names = read_legend(dataset) if index == 1 else {}
            has_colours = dataset.colorinterp[index - 1].name == "palette"
            units = dataset.units[index - 1]
        if any(legend.setdefault(code, name) != name for code, name in names.items()):
            raise StandwiseError(f"The tiles of {source.name} give one code different class names.")
    source = replace(source, bands=[source.bands[place]], declared=[source.declared[place]])
    opened = MapBand(source, legend, has_colours, units or None, remarks)
    return _laid_over(opened, beside) if beside else opened


def _place(source: Source, band: str | None) -> int:
    name = None if band is None else str(band)
    if name and name.isdecimal() and 1 <= int(name) <= len(source.bands):
        return int(name) - 1
    return source.place_of(name)


def _laid_over(band: MapBand, main: MapBand) -> MapBand:
    """Without a georeference, only their sizes can show that two rasters cover the same ground."""
    file, other = band.source.files[0], main.source.files[0]
    are_plain_pictures = (
        not band.has_place and file.transform == other.transform == PICTURE_TRANSFORM
    )
    if band.has_place == main.has_place and not are_plain_pictures:
        return band
    if file.window != other.window or len(band.source.files) + len(main.source.files) > 2:
        sizes = (f"{each.window.columns} × {each.window.rows}" for each in (other, file))
        raise StandwiseError(
            f"{(main if band.has_place else band).name} has no georeference, so {main.name} and "
            f"{band.name} must be of one size, not {' and '.join(sizes)} pixels."
        )
    file.transform, file.crs, file.is_picture = other.transform, other.crs, other.is_picture
    file.picture_m = other.picture_m
    return replace(
        band, remarks=[*band.remarks, f"{band.name} is laid over {main.name} pixel for pixel."]
    )


def common_grid(bands: Sequence[MapBand], coarsest: bool) -> Grid:
    """The ground that the bands share, on the grid of the largest or smallest pixels."""
    grid = bands[0].scene.grid
    for band in bands[1:]:
        file = band.source.files[0]
        ratio = file.pixel_size(grid.crs) / grid.transform.a
        if math.isfinite(ratio) and (ratio > 1.005 if coarsest else 0 < ratio < 0.995):
            keeps_pixels = same_crs(file.crs, band.scene.grid.crs)
            grid = (
                band.scene.grid if keeps_pixels else grid.at(float(f"{ratio * grid.pixel_m:.3g}"))
            )
    shared = _shared_ground(bands, grid)
    if not shared.area:
        places = "; ".join(f"{band.name} lies around {_centre(band)}" for band in bands)
        raise StandwiseError(f"The rasters do not overlap: {places}.")
    top, left, rows, columns = Window.covering(*shared.bounds).within(grid.window)
    return replace(
        grid, transform=grid.transform @ Affine.translation(left, top), rows=rows, columns=columns
    )


def _centre(band: MapBand) -> str:
    file = band.source.files[0]
    x, y = file.transform @ (file.window.columns / 2, file.window.rows / 2)
    return f"{x:.8g}, {y:.8g} ({file.crs.name if file.crs else 'no CRS'})"


def _shared_ground(bands: Sequence[MapBand], grid: Grid) -> Any:
    outlines = ([each.outline for each in Mosaic(band.source, grid).placements] for band in bands)
    return shapely.intersection_all(
        [shapely.union_all(shapely.make_valid(each)) for each in outlines]
    )


def shared_tiles(
    bands: Sequence[MapBand], grid: Grid, side: int | None
) -> tuple[list[Window], float]:
    """The tiles that every band reaches, and the area in pixels of the ground that they share."""
    shared, side = _shared_ground(bands, grid), side or TILE_SIDE
    parts = [Window.covering(*part.bounds) for part in shapely.get_parts(shared) if part.area]
    return grid.tiles([part.within(grid.window) for part in parts], side), shared.area
