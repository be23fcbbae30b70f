"""Region merging by tiles, with the same result as on the whole image (after Lassalle 2015).

The passes run in rounds. In the first, each tile starts from its pixels and a margin. In later
ones, groups of tiles start from the stored regions and a margin, until all regions fit in memory
together. The kernel tracks which regions the ground beyond a margin could have changed, and if
they include a tile's own, the work is repeated with twice the margin.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from standwise.io.grid import Window
from standwise.memory import TILE_SHARE, working_bytes
from standwise.methods.merging import UNTIL_DONE, Criterion, advance, pixel_graph
from standwise.methods.merging_kernel import BOTTOM, LEFT, MEANS, NONE, RIGHT, SIZE, TOP
from standwise.parallel import in_parallel, worker_count
from standwise.pipeline.segments.outlines import (
    Found,
    Planes,
    Segments,
    in_reading_order,
    trace,
)
from standwise.pipeline.segments.pieces import Cutter, PieceStore

# None of these changes the result.
TILE_SIDE = 512
PIXEL_PASSES, PIXEL_MARGIN = 8, 48
REGION_PASSES, REGION_MARGIN = 8, 256
MAX_GRAPH_BYTES = 1 << 30  # of all workers together, if the budget allows so much


@dataclass(frozen=True)
class RegionMerger:
    planes: Planes
    criterion: Criterion
    noun = "region"

    def segments(self, tile_size: int | None, scratch: Path) -> Iterator[Segments]:
        with TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            store = PieceStore(Path(folder))
            self._merge(store, self.planes.tiles(tile_size or TILE_SIDE))
            yield from in_reading_order(partial(self._outline, store), store.tiles, "Outlining")

    def _merge(self, store: PieceStore, tiles: list[Window]) -> None:
        started = in_parallel(partial(self._merge_pixels, store), tiles, "Merging pixels")
        counts = {tile: count for count, tile in zip(started, tiles, strict=True) if count}
        store.end_round(list(counts))
        room = min(MAX_GRAPH_BYTES, working_bytes(TILE_SHARE))
        # A region's row and three edges, and their copies while pieces are joined.
        most = room // (400 + 40 * len(self.planes.channels))
        is_done = not counts
        while not is_done:
            fits = sum(counts.values()) <= most
            groups = _grouped(store.tiles, counts, most if fits else most // worker_count.get())
            merge = partial(self._merge_group, store, UNTIL_DONE if fits else REGION_PASSES)
            is_done = True
            for new_counts, has_changed in in_parallel(merge, groups, "Merging regions"):
                counts |= new_counts
                is_done &= fits or not has_changed
            store.end_round(store.tiles)

    def _merge_pixels(self, store: PieceStore, tile: Window) -> int:
        """Returns the tile's number of regions."""
        if self.planes.is_masked(tile):
            return 0
        margin = PIXEL_MARGIN
        while True:
            window = tile.padded(margin).within(self.planes.scene.grid.window.padded(1))
            graph, pixels = pixel_graph(self.planes.read(window), window.top, window.left, True)
            pixels = pixels[tile.slices_in(window)]
            if not (valid := pixels != NONE).any():
                return 0
            graph, moved = advance(graph, self.criterion, PIXEL_PASSES)
            cutter, places = Cutter(graph), moved[pixels[valid]]
            if cutter.is_certain(places):
                break
            margin *= 2
        piece = cutter.piece(places)
        pixels[valid] = piece.places
        store.save_pixels(tile, pixels)
        store.save_next(tile, piece._replace(places=np.arange(len(piece.ids), dtype=np.int32)))
        return len(piece.ids)

    def _merge_group(
        self, store: PieceStore, passes: int, tiles: Sequence[Window]
    ) -> tuple[dict[Window, int], bool]:
        """Returns each tile's number of regions, and whether any of them grew."""
        margin = REGION_MARGIN
        while True:
            graph = store.graph(Window.enclosing(tiles).padded(margin))
            old_ids, old_sizes = graph.ids, graph.regions[:, SIZE].copy()
            graph, moved = advance(graph, self.criterion, passes)
            cutter = Cutter(graph)
            counts, has_changed = {}, False
            for tile in tiles:
                old = store.load(tile)
                before = np.searchsorted(old_ids, old.ids)
                if not cutter.is_certain(moved[before]):
                    break
                piece = cutter.piece(moved[before])
                store.save_next(tile, piece._replace(places=piece.places[old.places]))
                counts[tile] = len(piece.ids)
                has_changed |= (graph.regions[moved[before], SIZE] > old_sizes[before]).any()
            else:
                return counts, has_changed
            margin *= 2

    def _outline(self, store: PieceStore, tile: Window) -> Found | None:
        piece, grid = store.load(tile), self.planes.scene.grid
        rows, columns = piece.ids >> 32, piece.ids & 0xFFFFFFFF
        is_mine = (rows >= tile.top) & (columns >= tile.left) & (columns < tile.bounds[2])
        if not is_mine.any():
            return None
        ids, regions = piece.ids[is_mine], piece.regions[is_mine]
        window = Window.covering(
            *regions[:, [LEFT, TOP]].min(axis=0), *regions[:, [RIGHT, BOTTOM]].max(axis=0)
        )
        means = {
            f"mean_{channel.name.replace('.', '_')}": regions[:, column]
            for column, channel in enumerate(self.planes.channels, MEANS)
        }
        shapes = trace(store.labels(window, ids), window, grid)
        return Found(ids, shapes, {grid.area_column: regions[:, SIZE] * grid.pixel_m**2, **means})


def _grouped(tiles: list[Window], counts: Mapping[Window, int], most: int) -> list[list[Window]]:
    """Halve the tiles across their longer side until no group has more than `most` regions."""
    if len(tiles) == 1 or sum(counts[tile] for tile in tiles) <= most:
        return [tiles]
    corners = np.array(tiles)[:, :2]
    along = corners[:, np.ptp(corners, axis=0).argmax()]
    is_first = along <= (along.min() + along.max()) / 2
    halves = ([tiles[at] for at in np.flatnonzero(half)] for half in (is_first, ~is_first))
    return [group for half in halves for group in _grouped(half, counts, most)]
