"""Writing Cloud-Optimised GeoTIFFs, window by window."""

import logging
import shutil
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.io import MemoryFile

from standwise.arrays import Array, Integers
from standwise.errors import StandwiseError
from standwise.io.grid import PICTURE_AXES_TAG, PICTURE_SCALE_TAG, Grid, Window
from standwise.io.writing.blocks import Piece, Pyramid
from standwise.io.writing.journal import Journal
from standwise.io.writing.legends import write_category_names, write_legend
from standwise.io.writing.tiff import Level, write_tiff
from standwise.limits import MAX_RASTER_BLOCKS, check_limit
from standwise.parallel import display, in_parallel
from standwise.version import VERSION

LARGE_BYTES = 500e6
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cog:
    """A file of float32 bands or, with `classes`, of one band of their codes from 1."""

    path: Path
    grid: Grid
    names: Sequence[str]
    units: str | None = None
    classes: Sequence[str] = ()
    # Every viewer reads DEFLATE, which class rasters always use. ZSTD is faster for float stacks.
    is_deflated: bool = False

    def __post_init__(self) -> None:
        holder = f"{self.path.name} would span"
        remedy = "Run each site alone, or use larger pixels or cells."
        check_limit(self.pyramid.block_count, MAX_RASTER_BLOCKS, holder, "blocks", remedy)

    @property
    def pyramid(self) -> Pyramid:
        return Pyramid(
            self.grid.window.shape,
            len(self.names),
            bool(self.classes),
            self.is_deflated or bool(self.classes),
        )

    def sample(self) -> bytes:
        """A TIFF of one empty block, with this file's tags."""
        sample = self._sample("STANDARD")
        with MemoryFile(sample) as memory, memory.open() as dataset:
            # GeoTIFF's own keys cannot describe some projections, such as Equal Earth.
            return self._sample("ESRI_PE") if self.grid.crs and not dataset.crs else sample

    def _sample(self, keys: str) -> bytes:
        pyramid, side = self.pyramid, self.pyramid.side
        with MemoryFile() as memory:
            with memory.open(
                "GTiff", side, side, pyramid.bands, self.grid.crs, self.grid.transform,
                pyramid.dtype, pyramid.nodata,
                photometric="PALETTE" if self.classes else "MINISBLACK", interleave="pixel",
                tiled=True, blockxsize=side, blockysize=side, sparse_ok=True, bigtiff="yes",
                compress="deflate" if pyramid.is_deflated else "zstd",
                predictor=1 if self.classes else 3, endianness="little",
                geotiff_keys_flavor=keys,
            ) as dataset:  # fmt: skip
                dataset.descriptions = tuple(self.names)
                dataset.update_tags(TIFFTAG_SOFTWARE=f"standwise {VERSION}")
                if self.grid.is_picture:
                    dataset.update_tags(**{PICTURE_AXES_TAG: "x = column, y = -row"})
                if self.grid.is_picture and self.grid.has_scale:
                    dataset.update_tags(**{PICTURE_SCALE_TAG: self.grid.metres_per_unit})
                dataset.set_band_unit(1, self.units or "")
                if self.classes:
                    write_legend(dataset, self.classes)
            return bytes(memory.getbuffer())


class CogWriter:
    """Knows where in a journal a file's pieces lie, and puts them together at the end."""

    def __init__(self, cog: Cog, journal: Journal) -> None:
        self._cog, self._journal = cog, journal
        # By level and whether whole: each piece's window, place and size. There may be millions.
        self._index: dict[tuple[int, bool], array[int]] = defaultdict(lambda: array("q"))

    def note(
        self, level: int, window: Sequence[int], is_whole: bool, place: int, size: int
    ) -> None:
        self._index[level, is_whole].extend([*window, place, size])

    def add(self, pieces: Iterable[Piece]) -> None:
        for level, window, is_whole, content in pieces:
            self.note(level, window, is_whole, self._journal.spill(content), len(content))

    def finish(self) -> None:
        cog, pyramid, levels = self._cog, self._cog.pyramid, []
        for number, window in enumerate(pyramid.levels):
            waiting = self._waiting(number)
            for pieces in in_parallel(
                lambda job: pyramid.joined(*job), waiting, "Adding overviews"
            ):
                self.add(pieces)
            blocks = self._taken(number, is_whole=True)[:, [0, 1, 4, 5]]
            levels.append(Level(window, blocks[np.lexsort([blocks[:, 1], blocks[:, 0]])]))
        total = sum(len(level.blocks) for level in levels)
        with display.get()(f"Writing {cog.path.name}", total) as advance:

            def fetch(place: int, size: int) -> bytes:
                advance(1, 0)
                return self._journal.read(place, size)

            with cog.path.open("wb") as file:
                write_tiff(file, cog.sample(), pyramid.side, levels, fetch)
        if cog.classes:
            write_category_names(cog.path, cog.classes)

    def _taken(self, level: int, is_whole: bool) -> Integers:
        return np.array(self._index.pop((level, is_whole), []), np.int64).reshape(-1, 6)

    def _waiting(self, level: int) -> Iterator[tuple[Window, list[Piece]]]:
        """Each block that no one tile filled, with its parts."""
        pyramid, rows = self._cog.pyramid, self._taken(level, is_whole=False)
        keys = (rows[:, 0] // pyramid.side) << 32 | (rows[:, 1] // pyramid.side)
        order = np.argsort(keys)
        starts = np.unique(keys[order], return_index=True)[1]
        for group in np.split(order, starts)[1:]:
            parts = [
                Piece(level, Window(*window), False, self._journal.read(place, size))
                for *window, place, size in rows[group].tolist()
            ]
            yield pyramid.blocks(level, parts[0].window)[0], parts


def check_room(path: Path, raw_bytes: int, kept_bytes: int = 0) -> None:
    """State the size of a large raster, and stop at once if the disk cannot hold it.

    `kept_bytes` of its tiles are on the disk already.
    """
    # Overviews add a third, and the compressed tiles are kept until the file is whole.
    final, needed = raw_bytes * 4 / 3, raw_bytes * 7 / 3
    free = shutil.disk_usage(path.parent).free
    if needed - kept_bytes > free:
        raise StandwiseError(
            f"Writing {path.name} may need {(needed - kept_bytes) / 1e9:,.1f} GB, and "
            f"{free / 1e9:,.1f} GB is free. Choose another disk, a larger --cell, or fewer "
            "features."
        )
    if final > LARGE_BYTES:
        sizes = final / 1e9, needed / 1e9
        log.info(
            "%s will take up to %.1f GB, and about %.1f GB while it is written.", path.name, *sizes
        )


@contextmanager
def write_cog(
    path: Path,
    grid: Grid,
    names: Sequence[str],
    units: str | None = None,
    classes: Sequence[str] = (),
) -> Iterator[Callable[[Window, Array], None]]:
    """Yield a function that writes windows, which must not overlap. The rest is nodata."""
    cog = Cog(path, grid, names, units, classes)
    with tempfile.TemporaryFile(dir=path.parent) as file:
        writer = CogWriter(cog, Journal(file))
        yield lambda window, values: writer.add(cog.pyramid.pieces(window, values))
        writer.finish()
