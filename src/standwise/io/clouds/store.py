"""Decoded points, sorted into squares of the ground: in memory while few, and then on disk."""

import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from pyproj import CRS

from standwise.arrays import Array, Integers
from standwise.compiled import kernel
from standwise.errors import StandwiseError
from standwise.io.clouds.boxes import Box
from standwise.io.clouds.files import PART_POINTS, CloudFile, Part
from standwise.io.projections import project, same_crs
from standwise.memory import POINT_SHARE, working_bytes
from standwise.methods.point_filters import count_collinear_points, count_false_ground_cells
from standwise.methods.point_rows import BUILDING, FIRST_RETURN, GROUND, METRE, grouped

SQUARE = 32 * METRE
MEMORY_BYTES = 256 << 20
# Headers round their bounds, so points may lie this far outside them.
HEADER_SLACK = METRE
NEAR_ZERO = METRE // 2
MAX_Z = 2**30
# What is done with a point. The first three are stored apart, and a building is stored as OTHER.
OTHER_KIND, GROUND_KIND, POWER_LINE_KIND, BUILDING_KIND, NOISE_KIND = range(5)
STORED_KIND_COUNT = 3
# Point formats 0 to 5 reserve the classes from 13. Wires are commonly put in 13 and 14 all the
# same, but the others have been seen to hold trees.
LEGACY_CLASS_KINDS = {
    2: GROUND_KIND,
    6: BUILDING_KIND,
    7: NOISE_KIND,
    9: GROUND_KIND,  # water
    13: POWER_LINE_KIND,
    14: POWER_LINE_KIND,
    18: NOISE_KIND,
}
CLASS_KINDS = LEGACY_CLASS_KINDS | {15: POWER_LINE_KIND, 16: POWER_LINE_KIND, 17: BUILDING_KIND}
# Wires and towers intercept few pulses, so classes with more of a file's points are suspect.
MAX_POWER_LINE_FRACTION = 0.15
CHECKED_SQUARE_COUNT, MAX_FALSE_GROUND_FRACTION, MIN_FALSE_GROUND_CELLS = 32, 0.02, 5


class Run(NamedTuple):
    """Stored points. Their coordinates count from the corner of a square."""

    source: Array | int  # an array, or a position in the scratch file
    length: int


class Store:
    """A pickled copy is empty, and spills to its own machine's temporary folder."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder, self._free_bytes = folder, min(MEMORY_BYTES, working_bytes(POINT_SHARE))
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, ()

    def close(self) -> None:
        if self._file:
            self._file.close()

    __del__ = close

    def put(self, points: Array, starts: Integers) -> list[Run]:
        """Keep the points, as the runs between `starts`."""
        spans = list(zip(starts[:-1].tolist(), np.diff(starts).tolist(), strict=True))
        with self._lock:
            if points.nbytes <= self._free_bytes:
                self._free_bytes -= points.nbytes
                return [Run(points[start : start + length], length) for start, length in spans]
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            end = self._file.seek(0, 2)
            self._file.write(points.data)
        return [Run(end + start * points.strides[0], length) for start, length in spans]

    def gather(self, runs: list[tuple[Box, Run]], box: Box) -> Array:
        """The points in a box, counted from its corner. Each run comes with its square."""
        points = np.empty((sum(run.length for _, run in runs), 4), np.int32)
        used = 0
        for square, (source, length) in runs:
            if isinstance(source, int):
                assert self._file
                position, source = source, np.empty((length, 4), np.int32)
                with self._lock:
                    self._file.seek(position)
                    self._file.readinto(source.data)  # type: ignore[attr-defined]
            x, y = square.left - box.left, square.bottom - box.bottom
            used = _copy_inside(source, x, y, *box.size, points, used)
        return points[:used]


class StoredFile:
    """A file in the cloud's CRS. Each part is decoded once, by the first thread that needs it."""

    def __init__(self, file: CloudFile, crs: CRS | None, unit_m: float, store: Store) -> None:
        self.file, self.name, self.path = file, file.name, file.path
        self.bounds = file.bounds(crs)
        if not np.isfinite(self.bounds).all():
            raise StandwiseError(f"{self.name} lies too far from the other files for one CRS.")
        self._crs, self._ticks_per_unit, self._store = crs, unit_m * METRE, store
        self._arguments = file, crs, unit_m, store
        self.box = Box.of(self.bounds, self._ticks_per_unit).padded(HEADER_SLACK)
        self.part_locks = {part: threading.Lock() for part in file.parts}
        self._lock = threading.Lock()
        self.extents: dict[Part, Box | None] = {}  # of the points kept from each decoded part
        self.counts: Counter[str] = Counter()
        # By column and row: the runs of each stored kind.
        self.ground: dict[tuple[int, int], list[Run]] = defaultdict(list)
        self.others: dict[tuple[int, int], list[Run]] = defaultdict(list)
        self.power_lines: dict[tuple[int, int], list[Run]] = defaultdict(list)
        self._touches_zero: set[tuple[int, int]] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredFile, self._arguments

    @property
    def is_loaded(self) -> bool:
        return len(self.extents) == len(self.part_locks)

    def load(self) -> StoredFile:
        # Threads that want the same file share out its parts, and then wait for each other.
        for wait in () if self.is_loaded else (False, True):
            for part in self.part_locks:
                self.load_part(part, wait)
        return self

    def load_part(self, part: Part, wait: bool = True) -> None:
        if self.part_locks[part].acquire(wait):
            try:
                if part not in self.extents:
                    self.extents[part] = self._decode(part)
            finally:
                self.part_locks[part].release()

    @cached_property
    def has_valid_ground(self) -> bool:
        """Whether the file has a ground class, which a sample of squares shows to be its floor."""
        keys = sorted(self.load().ground)
        false_count = cell_count = 0
        square = Box(0, 0, SQUARE, SQUARE)
        # Evenly spaced keys could all fall in one row of squares.
        for index in np.random.default_rng(0).permutation(len(keys))[:CHECKED_SQUARE_COUNT]:
            runs = [*self.ground[keys[index]], *self.others.get(keys[index], ())]
            points = self._store.gather([(square, run) for run in runs], square)
            counts = count_false_ground_cells(points, SQUARE)
            false_count, cell_count = false_count + counts[0], cell_count + counts[1]
        max_false_count = max(MIN_FALSE_GROUND_CELLS, MAX_FALSE_GROUND_FRACTION * cell_count)
        return bool(keys) and false_count < max_false_count

    @cached_property
    def has_trees_in_power_line_classes(self) -> bool:
        """Whether those classes hold many points, most of which in a sample lie on no line."""
        if self.load().counts["power lines"] <= MAX_POWER_LINE_FRACTION * self.file.count:
            return False
        keys, square = sorted(self.power_lines), Box(0, 0, SQUARE, SQUARE)
        collinear_count = point_count = 0
        for index in np.random.default_rng(0).permutation(len(keys))[:CHECKED_SQUARE_COUNT]:
            runs = [(square, run) for run in self.power_lines[keys[index]]]
            points = self._store.gather(runs, square)
            collinear_count += count_collinear_points(points)
            point_count += len(points)
        return collinear_count <= point_count / 2

    def compute_rounding_tolerance(self, other: StoredFile) -> Array | None:
        """Return how far x, y and z of one point can differ between two files, in ticks.

        It is None if they round coordinates to the same values, or differ in CRS.
        """
        first, second = self.file, other.file
        if not same_crs(first.crs, second.crs):
            return None
        shifts = (first.offsets - second.offsets) / first.scales
        if (
            np.array_equal(first.scales, second.scales)
            and np.abs(shifts - shifts.round()).max() < 1e-3
        ):
            return None
        ticks = np.array([self._ticks_per_unit, self._ticks_per_unit, first.metres_per_z * METRE])
        return np.asarray((first.scales + second.scales) / 2 * ticks + 1)

    @cached_property
    def extent(self) -> Box | None:
        """The bounding box of the stored points, which the header's bounds may far exceed."""
        boxes = np.array([box for box in self.load().extents.values() if box])
        if not len(boxes):
            return None
        return Box(*boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist())

    @cached_property
    def holds_heights(self) -> bool:
        """Whether z is height above the ground already: the ground lies at zero throughout."""
        counts = self.load().counts
        if self.has_valid_ground:
            return counts["ground at zero"] >= 0.98 * counts["ground"]
        is_level = len(self._touches_zero) >= 0.9 * len(self.others) > 0
        return is_level and counts["below zero"] < 0.05 * counts["at zero"]

    def select_runs(self, only_ground: bool) -> list[dict[tuple[int, int], list[Run]]]:
        """Return the runs by square of each kind that is in use."""
        if only_ground:
            return [self.ground] if self.has_valid_ground else []
        kinds = [self.ground, self.others]
        return [*kinds, self.power_lines] if self.has_trees_in_power_line_classes else kinds

    def runs(self, box: Box, only_ground: bool) -> Iterator[tuple[Box, Run]]:
        kinds = self.select_runs(only_ground)
        for square in box.within(self.load().box).snapped(SQUARE).split(SQUARE):
            key = square.left // SQUARE, square.bottom // SQUARE
            for kind in kinds:
                yield from ((square, run) for run in kind.get(key, ()))

    def _decode(self, part: Part) -> Box | None:
        file, records = self.file, self.file.read(part)
        x, y = records["X"], records["Y"]
        scales, offsets = file.scales.copy(), file.offsets.copy()
        if not same_crs(file.crs, self._crs):
            x, y = x * scales[0] + offsets[0], y * scales[1] + offsets[1]
            x, y = project(x, y, file.crs, self._crs)
            scales[:2], offsets[:2] = 1, 0
        if file.has_long_classes:
            fields, masks = ("classification", "classification_flags"), (15, 255, 4)
        else:
            fields, masks = ("raw_classification", "raw_classification"), (7, 31, 128)
        class_kinds = CLASS_KINDS if file.has_long_classes else LEGACY_CLASS_KINDS
        kinds = np.array([class_kinds.get(code, OTHER_KIND) for code in range(256)], np.uint8)
        ticks = np.array([self._ticks_per_unit, self._ticks_per_unit, file.metres_per_z * METRE])
        frame = self.box.snapped(SQUARE)
        points, keys, extent, noise, withheld, buildings = _to_rows(
            x, y, records["Z"], records["bit_fields"], records[fields[0]], records[fields[1]],
            masks, kinds, scales * ticks, offsets * ticks, tuple(frame),
        )  # fmt: skip
        with self._lock:
            self.counts.update(noise=noise, withheld=withheld, buildings=buildings)
        if not len(points):
            return None
        if Box(*extent).within(self.box) != extent:
            raise StandwiseError(
                f"{self.name} has points outside the bounds in its header. If it is not "
                "damaged, rewrite it with `lasinfo -repair` or `pdal translate`."
            )
        self._keep(points, keys, frame)
        return Box(*extent)

    def _keep(self, points: Array, keys: Integers, frame: Box) -> None:
        columns, rows = (side // SQUARE for side in frame.size)
        if STORED_KIND_COUNT * columns * rows <= PART_POINTS:
            names = np.arange(STORED_KIND_COUNT * columns * rows)
        else:  # scattered plots in one file
            names, keys = np.unique(keys, return_inverse=True)
        points, starts = grouped(points, keys, len(names))
        names, starts = names[np.diff(starts) > 0], np.unique(starts)
        runs = self._store.put(points, starts)
        levels = _count_levels(points, starts).tolist()
        with self._lock:
            for name, run, (at_zero, below) in zip(names.tolist(), runs, levels, strict=True):
                row, column = divmod(name // STORED_KIND_COUNT, columns)
                key = frame.left // SQUARE + column, frame.bottom // SQUARE + row
                if name % STORED_KIND_COUNT == GROUND_KIND:
                    self.ground[key].append(run)
                    self.counts["ground"] += run.length
                    self.counts["ground at zero"] += at_zero
                elif name % STORED_KIND_COUNT == POWER_LINE_KIND:
                    self.power_lines[key].append(run)
                    self.counts["power lines"] += run.length
                else:
                    self.others[key].append(run)
                    self.counts["at zero"] += at_zero
                    self.counts["below zero"] += below
                    if at_zero:
                        self._touches_zero.add(key)


@kernel
def _to_rows(
    xs: Array,
    ys: Array,
    zs: Array,
    returns: Array,
    classes: Array,
    flags: Array,
    masks: tuple[int, int, int],
    class_kinds: Array,
    scales: Array,
    offsets: Array,
    frame: tuple[int, ...],
) -> tuple[Array, Integers, tuple[int, int, int, int], int, int, int]:
    """Return the usable points, each one's square and kind, their extent, and three counts.

    The counts are of noise, of withheld points and of points on buildings.
    """
    return_mask, class_mask, withheld_mask = masks
    points, keys = np.empty((len(xs), 4), np.int32), np.empty(len(xs), np.int64)
    columns = (frame[2] - frame[0]) // SQUARE
    left, bottom, right, top = frame[2], frame[3], frame[0], frame[1]
    used = noise = withheld = buildings = 0
    for at in range(len(xs)):
        kind = class_kinds[classes[at] & class_mask]
        if flags[at] & withheld_mask:
            withheld += 1
        elif kind == NOISE_KIND:
            noise += 1
        else:
            x = int(np.rint(xs[at] * scales[0] + offsets[0]))
            y = int(np.rint(ys[at] * scales[1] + offsets[1]))
            z = min(max(np.rint(zs[at] * scales[2] + offsets[2]), -MAX_Z), MAX_Z)
            left, bottom, right, top = min(left, x), min(bottom, y), max(right, x), max(top, y)
            column, row = (x - frame[0]) // SQUARE, (y - frame[1]) // SQUARE
            is_ground, is_building = kind == GROUND_KIND, kind == BUILDING_KIND
            # Clouds from photographs leave the return number at 0.
            is_first = (returns[at] & return_mask) <= 1
            points[used, 0] = x - frame[0] - column * SQUARE
            points[used, 1] = y - frame[1] - row * SQUARE
            points[used, 2] = z
            points[used, 3] = FIRST_RETURN * is_first + GROUND * is_ground + BUILDING * is_building
            stored_kind = OTHER_KIND if is_building else np.int64(kind)
            keys[used] = STORED_KIND_COUNT * (row * columns + column) + stored_kind
            buildings += is_building
            used += 1
    extent = left, bottom, right + 1, top + 1
    return points[:used], keys[:used], extent, noise, withheld, buildings


@kernel
def _count_levels(points: Array, starts: Integers) -> Integers:
    """In each run, the points whose z is about zero, and those below that."""
    counts = np.empty((len(starts) - 1, 2), np.int64)
    for run in range(len(counts)):
        at_zero = below = 0
        for z in points[starts[run] : starts[run + 1], 2]:
            at_zero += abs(z) <= NEAR_ZERO
            below += z < -NEAR_ZERO
        counts[run, 0], counts[run, 1] = at_zero, below
    return counts


@kernel
def _copy_inside(
    source: Array, east: int, north: int, width: int, height: int, points: Array, used: int
) -> int:
    for at in range(len(source)):
        x, y = source[at, 0] + east, source[at, 1] + north
        points[used, 0], points[used, 1] = x, y
        points[used, 2], points[used, 3] = source[at, 2], source[at, 3]
        used += (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return used
