"""Files that are stored in whole rows: striped TIFFs, JPEG, PNG and ENVI.

Every tile across such a file needs the same rows, which are too many to hold in memory. So rows are
decoded once, by whichever thread comes first, and laid out in a scratch file for reading by window.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from standwise.arrays import Array
from standwise.io.grid import Window
from standwise.io.rasters.spill import Spill

# Rows are kept in slabs of this many at most, cut into chunks of as many columns.
CHUNK = 64
BATCH_BYTES = 8 << 20
# Fewer rows than this are a glance at the file, and not worth keeping.
FEWEST_ROWS = 17

Decode = Callable[[Sequence[int], Window], Array]


@dataclass(frozen=True)
class Strips:
    path: str
    whole: Window
    bands: int
    dtype: np.dtype[Any]
    strip_rows: int  # that GDAL decodes at once
    in_order: bool  # whether a row can be reached only through those above it
    _next_top: dict[tuple[int, ...], int] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.whole, self.bands, self.dtype, self.strip_rows, self.in_order
        return Strips, (self.path, *fields)

    @property
    def row_bytes(self) -> int:
        return self.whole.columns * self.bands * self.dtype.itemsize

    @property
    def is_costly(self) -> bool:
        """Whether even one pixel takes long to reach."""
        return self.in_order or self.strip_rows * self.row_bytes > 4 * BATCH_BYTES

    @property
    def batch_rows(self) -> int:
        wanted = min(CHUNK, BATCH_BYTES // self.row_bytes)
        return self.strip_rows * max(1, wanted // self.strip_rows)

    def suit(self, window: Window) -> bool:
        return self.is_costly or (
            window.rows >= FEWEST_ROWS and window.columns < self.whole.columns
        )

    def read(self, indexes: Sequence[int], window: Window, decode: Decode, spill: Spill) -> Array:
        """Index 0, which stands alone, is the file's mask."""
        # A few bands are decoded together, as one reading may want others than the last.
        together = self.bands <= 8 and indexes[0]
        kept = tuple(range(1, self.bands + 1) if together else indexes)
        places = np.array(indexes) - 1 if together else slice(None)
        values = np.empty((len(indexes), *window.shape), self.dtype)
        first, skipped = divmod(window.left, CHUNK)
        count = -(-(skipped + window.columns) // CHUNK)

        def copy(slab: Window, chunks: Array) -> None:
            part = slab.within(window)
            rows = chunks[:, places, part.top - slab.top :][:, :, : part.rows].transpose(1, 2, 0, 3)
            joined = rows.reshape(len(indexes), part.rows, -1)
            values[part.slices_in(window)] = joined[..., skipped : skipped + window.columns]

        def fetch(batch: Window) -> bool:
            for slab in _slabs(batch):
                if slab.within(window).size:
                    chunks = np.empty((count, len(kept), slab.rows, CHUNK), self.dtype)
                    if not spill.get((self.path, kept, slab.top), first * chunks[0].nbytes, chunks):
                        return False
                    copy(slab, chunks)
            return True

        def make(batch: Window) -> None:
            start = self._next_top.get(kept, 0) if self.in_order else batch.top
            room = self.row_bytes * (self.whole.rows if self.in_order else batch.rows)
            for each in self._batches(start if start <= batch.top else 0, batch.top + 1):
                rows = decode(kept, each)
                for slab in _slabs(each):
                    chunks = _chunked(rows[slab.slices_in(each)], self.dtype)
                    spill.put((self.path, kept, slab.top), chunks, room)
                    if slab.within(window).size:
                        copy(slab, chunks[first : first + count])
                self._next_top[kept] = each.top + each.rows

        def fill(batch: Window, wait: bool) -> bool:
            if fetch(batch):
                return True
            claim = spill.claim(self.path if self.is_costly else (self.path, batch.top))
            if not claim.acquire(wait or self.in_order):
                return False
            try:
                if not fetch(batch):
                    make(batch)
            finally:
                claim.release()
            return True

        # Threads that want the same rows share them out, and then wait for each other.
        batches = self._batches(*window.ranges[0])
        for batch in [batch for batch in batches if not fill(batch, wait=False)]:
            fill(batch, wait=True)
        return values

    def _batches(self, top: int, bottom: int) -> list[Window]:
        """The runs of rows that are decoded together."""
        rows = self.batch_rows
        return [
            Window(start, 0, rows, self.whole.columns).within(self.whole)
            for start in range(top - top % rows, bottom, rows)
        ]


def _slabs(batch: Window) -> list[Window]:
    tops = range(*batch.ranges[0], CHUNK)
    return [Window(top, 0, CHUNK, batch.columns).within(batch) for top in tops]


def _chunked(rows: Array, dtype: np.dtype[Any]) -> Array:
    """(chunks, bands, rows, CHUNK), in which the columns of any window lie together."""
    full, rest = divmod(rows.shape[2], CHUNK)
    chunks = np.empty((full + bool(rest), *rows.shape[:2], CHUNK), dtype)
    body = rows[..., : full * CHUNK].reshape(*rows.shape[:2], full, CHUNK)
    chunks[:full] = body.transpose(2, 0, 1, 3)
    chunks[full:, ..., :rest], chunks[full:, ..., rest:] = rows[..., full * CHUNK :], 0
    return chunks
