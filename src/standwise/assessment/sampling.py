"""Random cells of rasters that are read tile by tile, and how many to take from each class."""

import numpy as np

from standwise.arrays import Array, Floats, Integers


def random_ranks(rows: Integers, columns: Integers, seed: int) -> Floats:
    """A uniform number for each cell that depends only on its place, and so not on the tiling.

    The cells of lowest rank are a simple random sample. The mixing is SplitMix64's.
    """
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    bits = (rows.astype(np.uint64) << 32 | columns.astype(np.uint64)) * 0x9E3779B97F4A7C15 + start
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return np.asarray(((bits ^ bits >> 31) >> 11) / 2.0**53)


def lowest(ranks: Floats, most: int) -> Integers:
    """Where the lowest ranks are, in no order."""
    return np.arange(len(ranks)) if len(ranks) <= most else np.argpartition(ranks, most)[:most]


class Draw:
    """A simple random sample of cells, each as a column of (rank, row, column, values ...)."""

    def __init__(self, most: int, seed: int) -> None:
        self.most, self.seed = most, seed
        self._kept: Array | None = None

    def candidates(self, rows: Integers, columns: Integers, *values: Array) -> Array:
        """Those of a tile's cells that could be drawn. Safe to call from any thread."""
        ranks = random_ranks(rows, columns, self.seed)
        kept = lowest(ranks, self.most)
        return np.array([each[kept] for each in (ranks, rows, columns, *values)], np.float64)

    def add(self, candidates: Array) -> None:
        both = candidates if self._kept is None else np.hstack([self._kept, candidates])
        self._kept = both[:, lowest(both[0], self.most)]

    def cells(self) -> Array:
        """(row, column, values ...) by cells, in reading order."""
        assert self._kept is not None
        return self._kept[1:, np.lexsort(self._kept[2:0:-1])]


def allocate(sizes: Integers, total: int, fewest: int | Integers) -> Integers:
    """Points for each stratum: `fewest` as far as they go round, and the rest by size.

    >>> allocate(np.array([9000, 900, 100, 3]), 200, 20).tolist()
    [157, 20, 20, 3]
    """
    counts = np.minimum(sizes, np.minimum(fewest, total // int(np.count_nonzero(sizes))))
    for _ in range(min(total, int(sizes.sum())) - int(counts.sum())):
        claims = np.where(counts < fewest, sizes.sum() * (fewest - counts), 0) + sizes / (
            counts + 0.5
        )
        counts[np.where(counts < sizes, claims, -1).argmax()] += 1
    return np.asarray(counts)
