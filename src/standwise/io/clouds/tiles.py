"""A cloud's files as one set of points, with its outliers and its ground."""

import threading
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from standwise.arrays import Array
from standwise.compiled import kernel
from standwise.io.clouds.boxes import Box
from standwise.io.clouds.duplicates import merge_square
from standwise.io.clouds.store import SQUARE, Run, Store, StoredFile
from standwise.io.grid import overlapping
from standwise.io.scenes.findings import Findings
from standwise.methods.low_noise import LOW_NOISE_MARGIN, find_low_noise
from standwise.methods.point_filters import FILTER_MARGIN, VOXEL, is_ground, isolated, lowest_points
from standwise.methods.point_rows import GROUND, METRE, no_points
from standwise.parallel import in_parallel

# The ground filter runs once on each block of a fixed lattice, whatever rectangles are asked for.
FILTER_BLOCK, FILTER_READ = 256 * METRE, 64 * METRE


class Tiles:
    """Points are returned as the rows of `point_rows`, counted from the corner of the box."""

    def __init__(self, files: list[StoredFile], store: Store, findings: Findings) -> None:
        self.files, self._store, self._findings = files, store, findings
        self._boxes = np.array([file.box for file in files])
        self._filtered: dict[Box, Run] = {}
        self._merged: dict[Box, tuple[Run, int] | None] = {}
        self._lock = threading.Lock()
        self._block_locks: dict[Box, threading.Lock] = defaultdict(threading.Lock)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tiles, (self.files, self._store, self._findings)

    def near(self, box: Box) -> list[StoredFile]:
        return [self.files[at] for at in overlapping(self._boxes, box)]

    def _runs(self, box: Box, only_ground: bool) -> list[tuple[Box, Run]]:
        runs: list[tuple[Box, Run]] = []
        for file in self.near(box):
            runs += file.runs(box, only_ground)
            self.note_file(file)
        return runs

    def _gather(self, box: Box, only_ground: bool) -> Array:
        """Return the points in `box`, with each one that files repeat only once."""
        runs = self._runs(box, only_ground)
        if len(self.near(box)) < 2:
            return self._store.gather(runs, box)
        merged = {
            square: result[0] for square in dict(runs) if (result := self._merge_square(square))
        }
        runs = [(square, run) for square, run in runs if square not in merged]
        points = self._store.gather([*runs, *merged.items()], box)
        return points.compress(points[:, 3] & GROUND, axis=0) if only_ground and merged else points

    def _merge_square(self, square: Box) -> tuple[Run, int] | None:
        if square not in self._merged:
            self._merged[square] = merge_square(square, self.near(square), self._store)
        if result := self._merged[square]:
            self._findings.add("duplicates", [*map(int, square)], result[1])
        return result

    def count_points_by_square(self) -> Counter[tuple[int, int]]:
        """Return the number of distinct points in use, by the column and row of each square."""
        counts: Counter[tuple[int, int]] = Counter()
        file_counts: Counter[tuple[int, int]] = Counter()
        for file in self.files:
            kinds = file.select_runs(only_ground=False)
            file_counts.update(set().union(*kinds))
            for runs_by_square in kinds:
                for key, runs in runs_by_square.items():
                    counts[key] += sum(run.length for run in runs)
        keys = [key for key, file_count in file_counts.items() if file_count > 1]
        squares = [Box(*(SQUARE * edge for edge in (x, y, x + 1, y + 1))) for x, y in keys]
        results = in_parallel(self._merge_square, squares, "Comparing tiles") if keys else []
        for key, result in zip(keys, results, strict=True):
            counts[key] -= result[1] if result else 0
        return counts

    def note_file(self, file: StoredFile) -> None:
        """Add what decoding it found."""
        facts = {
            "noise": file.load().counts["noise"],
            "withheld": file.counts["withheld"],
            "holds heights": bool(file.holds_heights),
            "has ground": bool(file.ground),
            "has valid ground": file.has_valid_ground,
            "buildings": file.counts["buildings"],
            "power lines": file.counts["power lines"],
            "has trees in power line classes": file.has_trees_in_power_line_classes,
        }
        self._findings.add("file", [str(file.path)], facts)

    def points(self, box: Box) -> Array:
        """All but the outliers, in a box that is snapped to voxels."""
        outer = box.padded(VOXEL)
        points = self._gather(outer, only_ground=False)
        for file in self.near(outer):
            if file.ground and not file.has_valid_ground:
                points[file.box.relative_to(outer).holds(*points.T[:2]), 3] &= ~GROUND
        is_outlier = isolated(points, *outer.size)
        places = points[np.flatnonzero(is_outlier), :3] + np.array([*outer[:2], 0])
        for place, count in zip(*np.unique(places, axis=0, return_counts=True), strict=True):
            self._findings.add("outliers", place.tolist(), int(count))
        return _trim(points, is_outlier, VOXEL, *box.size)

    def ground(self, box: Box) -> Array:
        """Ground points: by class, or by the filter for files without a valid ground class."""
        outer = box.padded(LOW_NOISE_MARGIN)
        classed = self._gather(outer, only_ground=True)
        if len(classed):
            is_noise = find_low_noise(classed, *outer.size)
            classed = _trim(classed, is_noise, LOW_NOISE_MARGIN, *box.size)
        runs = []
        for block in box.snapped(FILTER_BLOCK).split(FILTER_BLOCK):
            if any(not file.has_valid_ground for file in self.near(block.within(box))):
                with self._lock:
                    lock = self._block_locks[block]
                with lock:
                    if block not in self._filtered:
                        found = self._filter(block)
                        [self._filtered[block]] = self._store.put(found, np.array([0, len(found)]))
                runs.append((block, self._filtered[block]))
        return np.concatenate([classed, self._store.gather(runs, box)]) if runs else classed

    def _filter(self, block: Box) -> Array:
        outer = block.padded(FILTER_MARGIN)
        parts = [
            lowest_points(self.points(part), *part.size)
            + np.array([*part.relative_to(outer)[:2], 0, 0], np.int32)
            for part in outer.split(FILTER_READ)
        ]
        lowest = np.concatenate(parts)
        if not len(lowest):
            return no_points()
        lowest = lowest[~find_low_noise(lowest, *outer.size)]
        wanted = np.zeros(len(lowest), bool)
        for file in self.near(block):
            if not file.has_valid_ground:
                wanted |= file.box.within(block).relative_to(outer).holds(*lowest.T[:2])
        shift = np.array([FILTER_MARGIN, FILTER_MARGIN, 0, 0], np.int32)
        return np.asarray(lowest[wanted & is_ground(lowest)] - shift)


@kernel
def _trim(points: Array, is_outlier: Array, margin: int, width: int, height: int) -> Array:
    """Drop the outliers and a border of `margin` ticks, in place."""
    used = 0
    for at in range(len(points)):
        x, y = points[at, 0] - margin, points[at, 1] - margin
        points[used, 0], points[used, 1] = x, y
        points[used, 2], points[used, 3] = points[at, 2], points[at, 3]
        used += (x >= 0) & (x < width) & (y >= 0) & (y < height) & ~is_outlier[at]
    return points[:used]
