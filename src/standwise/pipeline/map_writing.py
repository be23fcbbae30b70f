"""From a map's tiles to its files. Workers compress, and the one writer only stores and copies."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from standwise.arrays import Array, Floats
from standwise.io.grid import Window
from standwise.io.scenes.findings import Findings
from standwise.io.writing.cog import Cog, CogWriter, check_room
from standwise.io.writing.legends import write_attribute_table
from standwise.io.writing.tiff import INDEX_BYTES
from standwise.pipeline.mapping import Mapper, Tile
from standwise.pipeline.resuming import resumable
from standwise.results import MapSummary

# A tile's figures, which JSON can hold, and its window and values in each file, or in none.
TileParts = tuple[Any, Sequence[tuple[Window, Array]]]


@dataclass(frozen=True)
class Raster:
    """One file of a map. `encode` makes its bands from a tile's values."""

    path: Path
    names: Sequence[str]
    encode: Callable[[Floats], Array] = lambda values: values
    units: str | None = None
    # With these, its one band holds their codes from 1. An unused code has an empty name.
    classes: Sequence[str] = ()
    shows_ground: bool = False  # its last band is the tile's `ground`
    is_deflated: bool = False


def write_tiles(
    compute: Callable[[Window], TileParts],
    windows: Sequence[Window],
    cogs: Sequence[Cog],
    key: Any,
    findings: Sequence[Findings],
    title: str,
    add_up: Callable[[Any], object],
) -> None:
    """Write the files, going on from the tiles of an earlier run that had the same key.

    `add_up` is given the figures of every tile, old or new.
    """
    pyramids = [cog.pyramid for cog in cogs]

    def compress(window: Window) -> tuple[Any, list[bytes]]:
        figures, parts = compute(window)
        pieces = [
            (file, piece)
            for file, part in enumerate(parts)
            for piece in pyramids[file].pieces(*part)
        ]
        labels = [(file, each.level, each.window, each.is_whole) for file, each in pieces]
        return (figures, labels), [piece.content for _, piece in pieces]

    files = [
        (cog.grid.state(), cog.names, cog.classes, cog.pyramid.side, cog.pyramid.is_deflated)
        for cog in cogs
    ]
    share = sum(window.size for window in windows) / cogs[0].grid.window.size
    raw = share * sum(each.levels[0].size * each.bands * each.dtype.itemsize for each in pyramids)
    raw += INDEX_BYTES * sum(each.block_count for each in pyramids)
    with resumable(cogs[0].path.parent, "map", [key, files]) as progress:
        check_room(cogs[0].path, round(raw), progress.kept_bytes)
        writers = [CogWriter(cog, progress.journal) for cog in cogs]
        with closing(progress.tiles(compress, windows, findings, title)) as tiles:
            for (figures, labels), spans in tiles:
                add_up(figures)
                for (file, level, window, is_whole), span in zip(labels, spans, strict=True):
                    writers[file].note(level, window, is_whole, *span)
        for writer in writers:
            writer.finish()


def mapper_key(mapper: Mapper) -> list[Any]:
    """All that a mapper's tiles depend on, but for what its functions hold."""
    return [mapper.scene, mapper.stack, mapper.cell_m, mapper.mask, mapper.margin, mapper.chip]


def write_map(
    compute: Callable[[Window], Tile],
    mapper: Mapper,
    rasters: Sequence[Raster],
    tile_pixels: int | None,
    key: Any,
) -> MapSummary:
    """Write COGs of the tiles that `compute` gives on the mapper's grid. Summarise the first.

    `key` is what the pixels depend on beyond `mapper_key`: plain values, arrays, stored values, and
    things with a fingerprint.
    """
    grid, classes = mapper.grid, rasters[0].classes
    cogs = [
        Cog(each.path, grid, each.names, each.units, each.classes, each.is_deflated)
        for each in rasters
    ]

    def run(window: Window) -> TileParts:
        tile = compute(window)
        if tile.values is None:
            return [0], []
        encoded = [raster.encode(tile.values) for raster in rasters]
        is_mapped = np.isfinite(tile.values[0])
        # Sums of float32 would change with the tiles' size.
        ground = (is_mapped if tile.ground is None else tile.ground).astype(float)
        if rasters[0].shows_ground:
            shown = np.where(is_mapped, ground, np.nan)[None]
            encoded[0] = np.concatenate([encoded[0], shown], dtype=np.float32)
        first, weights = encoded[0][0][is_mapped], ground[is_mapped]
        outside = weights @ (tile.values[-1][is_mapped] == 0) if mapper.judge else 0
        by_class = np.bincount(first, weights, len(classes) + 1)[1:] if classes else np.empty(0)
        excluded = 0 if tile.excluded is None else tile.excluded.sum(dtype=float)
        left_out = ground[~is_mapped].sum()
        sums = [weights.sum(), left_out, excluded, outside, weights @ first, *by_class]
        if classes:
            sums += np.bincount(first, minlength=len(classes) + 1)[1:].tolist()
        # A tile that a mask has cropped is padded again, so that it fills its blocks.
        parts = [
            (window, cog.pyramid.placed(window, [(tile.window, bands)]))
            for cog, bands in zip(cogs, encoded, strict=True)
        ]
        return np.array(sums).tolist(), parts

    sums = np.zeros(5 + 2 * len(classes))

    def add_up(figures: Any) -> None:
        sums[:] += figures

    windows, key = mapper.windows(tile_pixels), [mapper_key(mapper), key]
    write_tiles(run, windows, cogs, key, mapper.scene.findings, "Mapping", add_up)
    areas, pixel_counts = np.split(sums, [5 + len(classes)])
    if classes:
        write_attribute_table(rasters[0].path, classes, pixel_counts.astype(int).tolist())
    mapped, left_out, excluded, outside, total, *by_class = (areas * grid.pixel_ha).tolist()
    return MapSummary(
        cell_m=grid.pixel_m,
        mapped_ha=mapped,
        left_out_ha=left_out,
        mean=total / mapped if mapped and not classes else None,
        outside_ha=outside,
        no_estimate_ha=excluded,
        class_ha={name: area for name, area in zip(classes, by_class, strict=True) if name},
        legend=list(classes),
        has_scale=grid.has_scale,
    )
