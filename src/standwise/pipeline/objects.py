"""Maps by segment: each segment takes one class, by its pixels' vote or by its mean features."""

import hashlib
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from standwise.arrays import Array, Floats, Integers
from standwise.io.grid import Window
from standwise.io.scenes.scene import Scene
from standwise.pipeline.heights import height_band
from standwise.pipeline.map_writing import mapper_key
from standwise.pipeline.mapping import Mapper, Tile
from standwise.pipeline.resuming import resumable


def votes(probabilities: Floats) -> Floats:
    """One vote for the likeliest class along the first axis, and a trace to settle ties."""
    winners = np.nan_to_num(probabilities).argmax(axis=0)
    ballots = np.equal.outer(np.arange(len(probabilities)), winners)
    return np.asarray(ballots * (1 - 1e-6) + probabilities * 1e-6)


class Segments:
    def __init__(
        self, shapes: Array, scene: Scene, columns: dict[str, Array] | None = None
    ) -> None:
        """`shapes` are in the scene's map coordinates, and `columns` are the user's own."""
        self.shapes, self.scene, self.columns = shapes, scene, columns or {}
        self._tree = shapely.STRtree(scene.grid.to_pixels(shapes))

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for shape in self.shapes:
            digest.update(shapely.to_wkb(shape) or b"none")
        return digest.hexdigest()

    def numbers(self, window: Window) -> Integers:
        """Each pixel's segment, or -1. Where segments overlap, the smaller takes the pixel."""
        near = np.sort(self._tree.query(shapely.box(*window.bounds)))
        if not len(near):
            return np.full(window.shape, -1)
        near = near[np.argsort(-shapely.area(self._tree.geometries[near]), kind="stable")]
        pairs = zip(self._tree.geometries[near], near.tolist(), strict=True)
        corner = Affine.translation(window.left, window.top)
        return np.asarray(rasterize(pairs, window.shape, fill=-1, transform=corner, dtype="int32"))

    def main_segment(self, shapes: Array) -> Integers:
        """For each shape, the segment that covers most of it, or -1."""
        in_pixels = self.scene.grid.to_pixels(shapes)
        owners, segments = self._tree.query(in_pixels, predicate="intersects")
        shared = shapely.area(
            shapely.intersection(in_pixels[owners], self._tree.geometries[segments])
        )
        main = np.full(len(shapes), -1)
        for owner, segment in zip(
            *(each[np.argsort(shared, kind="stable")] for each in (owners, segments)), strict=True
        ):
            main[owner] = segment
        return main

    def summarise(
        self, mapper: Mapper, planes: int, tile_pixels: int | None, scratch: Path, key: Any
    ) -> tuple[Floats, Floats]:
        """Each segment's means of the mapper's planes, and its greatest height; NaN if unknown."""
        band = height_band(self.scene)

        def add_up(window: Window) -> tuple[None, list[bytes]]:
            numbers = self.numbers(window)
            if (numbers < 0).all() or (tile := mapper(window)).values is None:
                return None, []
            numbers = numbers[tile.window.slices_in(window)]
            counted = (numbers >= 0) & np.isfinite(tile.values).all(axis=0)
            present, codes = np.unique(numbers[counted], return_inverse=True)
            sums = [
                np.bincount(codes),
                *(np.bincount(codes, plane[counted]) for plane in tile.values),
            ]
            tops = np.full(len(present), np.nan)
            if band:
                np.fmax.at(
                    tops, codes, self.scene.read(tile.window, [band.label]).values[0][counted]
                )
            return None, [np.array([present, tops, *sums], float).tobytes()]

        totals, heights = (
            np.zeros((len(self.shapes), 1 + planes)),
            np.full(len(self.shapes), np.nan),
        )
        windows, findings = mapper.windows(tile_pixels), self.scene.findings
        with (
            resumable(scratch, "segments", [mapper_key(mapper), self, key]) as progress,
            closing(progress.tiles(add_up, windows, findings, "Classifying segments")) as tiles,
        ):
            for span in (span for _, spans in tiles for span in spans):
                table = np.frombuffer(progress.journal.read(*span)).reshape(3 + planes, -1)
                present = table[0].astype(int)
                totals[present] += table[2:].T
                heights[present] = np.fmax(heights[present], table[1])
        with np.errstate(invalid="ignore"):
            return (totals[:, 1:] / totals[:, :1]).astype(np.float32), heights


@dataclass(frozen=True)
class Painter:
    """Tiles in which each pixel has its segment's values."""

    segments: Segments
    values: Floats  # (segments, planes)
    mapper: Mapper

    def __call__(self, window: Window) -> Tile:
        numbers = self.segments.numbers(window)
        planes = np.where(numbers >= 0, self.values.T[:, numbers], np.float32(np.nan))
        if self.mapper.mask:
            planes[:, ~self.mapper.mask.read(window)] = np.nan
        return Tile(window, planes if np.isfinite(planes).any() else None)
