"""A point cloud, read lazily by rectangle as heights above the ground."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import CRS

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.compiled import kernel
from standwise.errors import StandwiseError, listed
from standwise.inputs import FilePath, SourceInput
from standwise.io.clouds.boxes import Box
from standwise.io.clouds.files import CloudFile
from standwise.io.clouds.georeference import get_vertical_unit
from standwise.io.clouds.store import Store, StoredFile
from standwise.io.clouds.terrain_raster import TerrainRaster
from standwise.io.clouds.tiles import Tiles
from standwise.io.fingerprints import digest, fingerprint
from standwise.io.grid import Bounds, Grid
from standwise.io.paths import CLOUD_SUFFIXES, file_name, matching_files
from standwise.io.projections import metric_crs, parse_crs
from standwise.io.scenes.findings import Findings
from standwise.limits import TALLEST_TREE_M
from standwise.methods.point_filters import VOXEL, open_ground_heights
from standwise.methods.point_rows import BUILDING, FIRST_RETURN, METRE, no_points
from standwise.methods.terrain import MARGIN, MAX_SIDE, REACH, Terrain
from standwise.parallel import in_parallel

PIXEL_SIZES_M, POINTS_PER_PIXEL = (0.5, 1.0, 2.0, 5.0, 10.0), 3
OPEN_GROUND_SAMPLE = 500  # heights from each rectangle
MAX_DEPTH = 2 * METRE  # under the terrain; a deeper point is noise
MIN_PLAUSIBLE_DENSITY_PER_M2 = 0.5  # a header that implies less may have over-wide bounds


@dataclass(frozen=True, eq=False)
class Points:
    """In no particular order."""

    x: Floats  # in the cloud's CRS
    y: Floats
    height: Floats  # metres above the ground, never negative, and 0 on buildings
    elevation: Floats  # metres
    is_first: Booleans

    def pixels(self, grid: Grid) -> tuple[Integers, Integers]:
        """Rows and columns on a grid in the cloud's CRS. A pixel holds its left and top edges."""
        to_map = grid.transform
        return _steps(self.y, to_map.f, to_map.e), _steps(self.x, to_map.c, to_map.a)


class Cloud:
    """Safe to share between threads. A file is decoded once, when a rectangle first comes near."""

    def __init__(
        self,
        name: str,
        files: list[CloudFile],
        resources: ExitStack,
        dtm: SourceInput | None,
        scratch: Path | None,
    ) -> None:
        self.name = name
        self.empty_files = [file.name for file in files if not file.count]
        files = [file for file in files if file.count]
        first = next((file for file in files if file.crs), files[0])
        self.crs, unit = metric_crs(first.crs, *first.extent.mean(axis=0))
        self.metres_per_unit = unit if self.crs else first.metres_per_unit
        self._ticks_per_unit = self.metres_per_unit * METRE
        store = Store(scratch)
        resources.callback(store.close)
        self.files = [StoredFile(file, self.crs, self.metres_per_unit, store) for file in files]
        self.findings = Findings()
        self._tiles = Tiles(self.files, store, self.findings)
        self.bounds = [file.bounds for file in self.files]
        self.dtm = None if dtm is None else TerrainRaster(dtm, resources, self.crs, self.bounds)
        self.point_count = sum(file.count for file in files)

    @property
    def density_per_m2(self) -> float:
        return self.point_count / sum(map(self._measure_area_m2, self.bounds))

    @property
    def pixel_m(self) -> float:
        return pixel_for(self.density_per_m2)

    def _measure_area_m2(self, bounds: Bounds) -> float:
        return float((np.subtract(bounds[2:], bounds[:2]) * self.metres_per_unit).clip(1).prod())

    def _measure_bounds(self, file: StoredFile) -> Bounds:
        """Return the bounds of the file's points if its header's are much wider, or else those."""
        if file.extent is None:
            return file.bounds
        left, bottom, right, top = (edge / self._ticks_per_unit for edge in file.extent)
        bounds = left, bottom, right, top
        is_wide = self._measure_area_m2(file.bounds) > 1.5 * self._measure_area_m2(bounds)
        return bounds if is_wide else file.bounds

    def correct_wide_bounds(self) -> None:
        """Replace over-wide header bounds, decoding only the files whose density is implausible.

        If the sparsest file's bounds prove right, the survey is sparse, and no other is decoded.
        """
        densities = [file.file.count / self._measure_area_m2(file.bounds) for file in self.files]
        for index in np.argsort(densities, kind="stable"):
            if densities[index] >= MIN_PLAUSIBLE_DENSITY_PER_M2:
                return
            self.bounds[index] = self._measure_bounds(self.files[index])
            if self.bounds[index] == self.files[index].bounds:
                return

    @property
    def fingerprint(self) -> str:
        """A digest that changes when any input does, or the way in which it is read."""
        files = [
            (fingerprint(file.path), file.crs and file.crs.srs, file.metres_per_z)
            for file in (stored.file for stored in self.files)
        ]
        return digest(files, self.dtm and self.dtm.fingerprint)

    def load(self) -> None:
        """Decode every file now."""
        parts = [(file, part) for file in self.files for part in file.part_locks]
        list(in_parallel(lambda pair: pair[0].load_part(pair[1]), parts, "Reading points"))
        for file in self.files:
            self._tiles.note_file(file)
        self.bounds = [self._measure_bounds(file) for file in self.files]

    def count_points_by_square(self) -> Counter[tuple[int, int]]:
        return self._tiles.count_points_by_square()

    def heights(self, bounds: Bounds) -> Points:
        """The points with left <= x < right and bottom < y <= top, whose ground is known."""
        return self.survey(bounds, np.empty(0), np.empty(0))[0]

    def survey(self, bounds: Bounds, x: Floats, y: Floats) -> tuple[Points, Floats]:
        """`heights`, and the terrain's elevation in metres at other places within the bounds."""
        wanted = Box.of(bounds, self._ticks_per_unit)
        x, y = np.rint(x * self._ticks_per_unit), np.rint(y * self._ticks_per_unit)
        terrain_m = np.full(len(x), np.nan)
        parts = []
        for box in wanted.snapped(VOXEL).split(MAX_SIDE):
            if not self._tiles.near(box.padded(REACH)):
                continue
            inside = np.flatnonzero(box.holds(x, y))
            places = np.zeros((len(inside), 4), np.int32)
            places[:, 0], places[:, 1] = x[inside] - box.left, y[inside] - box.bottom
            points = self._tiles.points(box)
            under_points, under_places = self._ground_under(box, points, places)
            terrain_m[inside] = under_places / METRE
            parts.append(self._finish(points, under_points, box, wanted))
        if len(parts) == 1:
            return parts[0], terrain_m
        parts.append(self._finish(no_points(), np.empty(0), wanted, wanted))
        joined = ([getattr(part, field.name) for part in parts] for field in fields(Points))
        return Points(*map(np.concatenate, joined)), terrain_m

    def _finish(self, points: Array, ground: Floats, box: Box, wanted: Box) -> Points:
        crop = tuple(wanted.relative_to(box))
        return Points(*_to_heights(points, ground, crop, *box[:2], self._ticks_per_unit))

    def _ground_under(self, box: Box, points: Array, places: Array) -> tuple[Floats, Floats]:
        """The terrain in ticks, under the points and under other places."""
        files = self._tiles.near(box if len(places) == 0 else box.padded(REACH))
        level = [file.box.relative_to(box) for file in files if file.holds_heights]
        if len(level) == len(files):
            return np.zeros(len(points)), np.zeros(len(places))
        is_interpolated = np.ones(len(points), bool)
        if dtm := self.dtm:
            under_points, under_places = (
                METRE * dtm.at(*(rows[:, :2] + np.array(box[:2])).T / self._ticks_per_unit)
                for rows in (points, places)
            )
        else:
            ground = self._tiles.ground(box.padded(MARGIN))
            terrain = Terrain(ground - np.array([MARGIN, MARGIN, 0, 0], np.int32), *box.size)
            (under_points, in_gap), (under_places, _) = terrain.at(points), terrain.at(places)
            self._tally("in gaps", box, points, in_gap & ~np.isnan(under_points))
            is_interpolated = ~in_gap
        for rows, under in ((points, under_points), (places, under_places)):
            for file_box in level:
                under[file_box.holds(rows[:, 0], rows[:, 1])] = 0
        for file_box in level:
            is_interpolated &= ~file_box.holds(points[:, 0], points[:, 1])
        self._tally("groundless", box, points, np.isnan(under_points))
        if dtm:
            heights = open_ground_heights(points, (points[:, 2] - under_points) / METRE)
            sample = heights[:: len(heights) // OPEN_GROUND_SAMPLE + 1].astype(float).round(3)
            self.findings.add("open ground", [*map(int, box)], sample.tolist())
        is_under, under_count, high_count = _drop_underground(points, under_points, is_interpolated)
        if under_count:
            self._tally("underground", box, points, is_under)
        self.findings.add("heights", [*map(int, box)], [len(points), under_count, high_count])
        return under_points, under_places

    def _tally(self, kind: str, box: Box, points: Array, which: Booleans) -> None:
        """Count some points by voxel column."""
        columns, rows = (points.compress(which, axis=0)[:, :2] // VOXEL).T
        across = box.size[0] // VOXEL
        found = np.bincount(rows * across + columns)
        for cell in np.flatnonzero(found).tolist():
            row, column = divmod(cell, across)
            place = int(box.left // VOXEL + column), int(box.bottom // VOXEL + row)
            self.findings.add(kind, place, int(found[cell]))


def pixel_for(density_per_m2: float) -> float:
    """The finest usual pixel size, in metres, that leaves few pixels empty."""
    filled = (size for size in PIXEL_SIZES_M if density_per_m2 * size**2 >= POINTS_PER_PIXEL)
    return next(filled, PIXEL_SIZES_M[-1])


def open_cloud(
    given: FilePath | Sequence[FilePath],
    resources: ExitStack,
    crs: CRS | str | int | None = None,
    dtm: SourceInput | None = None,
    scratch: Path | None = None,
    vertical_crs: CRS | str | int | None = None,
) -> Cloud:
    """Read the headers of a file, folder or glob.

    `crs` is for files that have none. The vertical axis of `vertical_crs`, or else of `crs`, gives
    the unit of files that state none. Points that outgrow memory go to the directory `scratch`,
    or to the system's.
    """
    items = [given] if isinstance(given, str | PathLike) else list(given)
    paths = dict.fromkeys(path for item in items for path in matching_files(item, CLOUD_SUFFIXES))
    if not paths:
        raise StandwiseError(f"There are no LAS or LAZ files in {listed(items)}.")
    name = listed(map(file_name, items), 3)
    assumed, vertical = (
        CRS.from_user_input(value) if value and parse_crs(str(value)) else None
        for value in (crs, vertical_crs or crs)
    )
    files = [CloudFile(path, assumed, get_vertical_unit(vertical)) for path in paths]
    if not any(file.count for file in files):
        raise StandwiseError(f"There are no points in {name}.")
    seen: dict[Any, CloudFile] = {}
    for file in files:
        twin = seen.setdefault((file.count, *file.extent.flat), file)
        if twin is not file and file.count:
            raise StandwiseError(
                f"{twin.name} and {file.name} are copies of one tile. Pick one kind with a glob."
            )
    return Cloud(name, files, resources, dtm, scratch)


@kernel
def _drop_underground(
    points: Array, terrain: Floats, is_interpolated: Booleans
) -> tuple[Booleans, int, int]:
    """Set `terrain` to NaN for the points over `MAX_DEPTH` under it, unless it is extrapolated.

    Returns which those are, their number, and the number that are higher than any tree.
    """
    is_under, under_count, high_count = np.zeros(len(points), np.bool_), 0, 0
    for index in range(len(points)):
        height = points[index, 2] - terrain[index]
        high_count += height > TALLEST_TREE_M * METRE
        if height < -MAX_DEPTH and is_interpolated[index]:
            is_under[index], terrain[index] = True, np.nan
            under_count += 1
    return is_under, under_count, high_count


@kernel
def _to_heights(
    points: Array,
    ground: Floats,
    crop: tuple[int, ...],
    east: int,
    north: int,
    ticks_per_unit: float,
) -> tuple[Floats, Floats, Floats, Floats, Booleans]:
    xs, ys = np.empty(len(points)), np.empty(len(points))
    heights, elevations = np.empty(len(points), np.float32), np.empty(len(points), np.float32)
    is_first = np.empty(len(points), np.bool_)
    used = 0
    for at in range(len(points)):
        x, y, z = points[at, 0], points[at, 1], points[at, 2]
        if crop[0] <= x < crop[2] and crop[1] <= y < crop[3] and not np.isnan(ground[at]):
            xs[used], ys[used] = (x + east) / ticks_per_unit, (y + north) / ticks_per_unit
            heights[used] = 0 if points[at, 3] & BUILDING else max(z - ground[at], 0) / METRE
            elevations[used] = z / METRE
            is_first[used] = points[at, 3] & FIRST_RETURN
            used += 1
    return xs[:used], ys[:used], heights[:used], elevations[:used], is_first[:used]


@kernel
def _steps(values: Floats, origin: float, step: float) -> Integers:
    steps = np.empty(len(values), np.int32)
    # Rounding must not move a point that lies on an edge.
    start, per_unit = origin - np.sign(step) * 1e-7, 1 / step
    for at in range(len(values)):
        steps[at] = np.floor((values[at] - start) * per_unit)
    return steps
