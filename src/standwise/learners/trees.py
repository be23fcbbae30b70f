"""Decision forests as plain arrays, and the kernel that predicts from them.

Neighbouring pixels take nearly the same path through a tree. So a tree is walked once for a block
of 8 × 8 pixels, with a 64-bit mask of the pixels at each node; one vector comparison splits it.
"""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from standwise.arrays import Array, Floats
from standwise.compiled import inlined, kernel
from standwise.learners.patches import Patches
from standwise.learners.predictor import Predictor
from standwise.simd import aligned_zeros, from_bits, load, repeat, store, to_bits, where
from standwise.values import Float32s, Float64s, Int32s, require

SIDE = 8
PIXELS = SIDE * SIDE
# Blocks gathered at once, so that each plane is read in long runs.
BLOCKS = 64
# Trees walked together, level by level: enough independent work to hide memory latency.
TREES = 48
# As many blocks as fit the fastest cache pass through those trees in turn.
CACHED_PLANES = 160
# Rows of a table that pass through one tree together.
ROWS = 2048
# What follows a split's offset in a block.
THRESHOLD, LEFT, RIGHT = np.arange(1, 4, dtype=np.uint64)


class TreeEnsemble(Predictor):
    """The mean of many trees, for a quantity (one output) or class probabilities.

    Splits and leaves are numbered across all trees. A link of 0 or more names a split, and a
    negative link names leaf `~link`.
    """

    kind: Literal["trees"] = "trees"
    roots: Int32s  # (trees,) links
    features: Int32s  # (splits,)
    thresholds: Float32s  # (splits,) values up to the threshold go left
    children: Int32s  # (splits, 2) links
    # Most leaves hold one class, so they list their outputs that are not zero.
    leaf_starts: Int32s  # (leaves + 1,) into the two arrays below
    leaf_outputs: Int32s
    leaf_values: Float64s

    @model_validator(mode="after")
    def _check(self) -> Self:
        """The kernel trusts every index, so a damaged file must stop here."""
        splits, leaves, entries = (
            self.features.size,
            self.leaf_starts.size - 1,
            self.leaf_values.size,
        )
        require(
            self.roots.ndim == 1
            and self.roots.size > 0
            and self.features.shape == self.thresholds.shape == (splits,)
            and self.children.shape == (splits, 2)
            and self.leaf_starts.shape == (leaves + 1,)
            and self.leaf_outputs.shape == self.leaf_values.shape == (entries,),
            "the trees' arrays have the wrong shapes",
        )
        links = np.concatenate([self.roots, self.children.ravel()])
        require(
            np.array_equal(np.sort(links), np.arange(-leaves, splits))
            and np.all((self.children < 0) | (self.children > np.arange(splits)[:, None])),
            "the nodes do not form trees",
        )
        require(
            np.all((self.features >= 0) & (self.features < self.inputs))
            and np.all((self.leaf_outputs >= 0) & (self.leaf_outputs < self.outputs))
            and self.leaf_starts[0] == 0
            and self.leaf_starts[-1] == entries
            and np.all(self.leaf_starts[1:] > self.leaf_starts[:-1])
            and (self.outputs > 1 or entries == leaves),
            "a node points outside the model",
        )
        return self

    @cached_property
    def _splits(self) -> Array:
        """Each split's four numbers side by side, so that a visit touches one cache line."""
        columns = [self.features * PIXELS, self.thresholds.view(np.int32), *self.children.T]
        return np.stack(columns, axis=1).ravel()

    def predict_planes(self, planes: Floats) -> Floats:
        out = np.empty((self.outputs, *planes.shape[1:]))
        leaves = self.leaf_starts, self.leaf_outputs, self.leaf_values
        _predict(np.ascontiguousarray(planes, np.float32), self.roots, self._splits, *leaves, out)
        return out

    def predict_rows(self, table: Floats | Patches) -> Floats:
        """The rows of a table need not be alike, so they would share little of a walk."""
        table = np.ascontiguousarray(table, np.float32).reshape(len(table), self.inputs)
        sums = np.zeros((len(table), self.outputs))
        leaves = self.leaf_starts, self.leaf_outputs, self.leaf_values
        _predict_rows(table, self.roots, self._splits, *leaves, sums)
        sums[~np.isfinite(table).all(axis=1)] = np.nan
        return sums / len(self.roots)


@kernel
def _gather(planes: Floats, top: int, left: int, blocks: Floats) -> int:
    """Copy a strip into (blocks, features, 64), with NaN beyond its edge. Returns how many."""
    features, rows, columns = planes.shape
    count = min(BLOCKS, (columns - left + SIDE - 1) // SIDE)
    for feature in range(features):
        for y in range(SIDE):
            for block in range(count):
                row, column = top + y, left + block * SIDE
                if row < rows and column + SIDE <= columns:
                    line = load(planes, (feature * rows + row) * columns + column, SIDE)
                    store(blocks, (block * features + feature) * PIXELS + y * SIDE, line)
                    continue
                for x in range(SIDE):
                    inside = row < rows and column + x < columns
                    value = planes[feature, row, column + x] if inside else np.nan
                    blocks[block, feature, y * SIDE + x] = value
    return count


@inlined
def _start(block: Floats, sums: Floats) -> Any:
    """The mask of a block's pixels that have data. Their sums start at 0, and others' at NaN."""
    valid = ~np.uint64(0)
    for feature in range(len(block)):
        values = load(block, feature * PIXELS, PIXELS)
        valid &= to_bits(values - values == 0)
    for output in range(len(sums)):
        store(sums, output * PIXELS, where(from_bits(valid), repeat(0.0, PIXELS), np.nan))
    return valid


@inlined
def _push(link: int, mask: int, links: Array, masks: Array, end: Any, leaf: Any) -> tuple[int, int]:
    """Queue a split at the front of the lists, or a leaf at the back, unless no pixel reached it.

    Whether pixels reach a node cannot be predicted, so nothing here branches.
    """
    links[np.uint64(end)] = links[np.uint64(leaf)] = link
    masks[np.uint64(end)] = masks[np.uint64(leaf)] = mask
    reached, sign = np.int64(mask != 0), np.int64(link) >> 63
    return end + (reached & ~sign), leaf - (reached & sign)


@kernel
def _walk(
    block: Floats, valid: Any, roots: Array, splits: Array, links: Array, masks: Array, lefts: Array
) -> int:
    """List the leaves that a block's pixels reach. They end the lists, from the index returned."""
    start, end, leaf = 0, 0, len(links) - 1
    for root in roots:
        end, leaf = _push(root, valid, links, masks, end, leaf)
    while start < end:
        level, start = range(np.uint64(start), np.uint64(end)), end
        # Comparing in a loop of its own lets the processor overlap many nodes.
        for entry in level:
            split = np.uint64(4 * links[entry])
            threshold = np.int32(splits[split + THRESHOLD]).view(np.float32)
            lefts[entry] = to_bits(load(block, splits[split], PIXELS) <= threshold)
        for entry in level:
            split, left = np.uint64(4 * links[entry]), lefts[entry] & masks[entry]
            right = left ^ masks[entry]
            end, leaf = _push(splits[split + LEFT], left, links, masks, end, leaf)
            end, leaf = _push(splits[split + RIGHT], right, links, masks, end, leaf)
    return leaf + 1


@kernel
def _add_leaves(
    links: Array,
    masks: Array,
    first: int,
    starts: Array,
    outputs: Array,
    values: Array,
    sums: Array,
) -> None:
    if len(sums) == 1:
        # One output's sums can stay in registers.
        total = load(sums, 0, PIXELS)
        for entry in range(np.uint64(first), np.uint64(len(links))):
            value = values[np.uint64(~links[entry])]
            total = where(from_bits(masks[entry]), total + value, total)
        store(sums, 0, total)
        return
    for entry in range(np.uint64(first), np.uint64(len(links))):
        leaf, reached = ~links[entry], from_bits(masks[entry])
        for share in range(starts[leaf], starts[leaf + 1]):
            total = load(sums, outputs[share] * PIXELS, PIXELS)
            store(sums, outputs[share] * PIXELS, where(reached, total + values[share], total))


@kernel
def _predict(
    planes: Floats,
    roots: Array,
    splits: Array,
    leaf_starts: Array,
    leaf_outputs: Array,
    leaf_values: Array,
    out: Floats,
) -> None:
    features, rows, columns = planes.shape
    most = min(BLOCKS, columns // SIDE + 1)
    blocks = aligned_zeros(most * features * PIXELS, np.float32).reshape(most, features, PIXELS)
    sums = aligned_zeros(most * len(out) * PIXELS, np.float64).reshape(most, len(out), PIXELS)
    valid, together = np.empty(most, np.uint64), max(1, CACHED_PLANES // features)
    # A walk meets each node at most once.
    links = np.empty(len(splits) // 4 + len(leaf_starts) + 1, np.int32)
    masks, lefts = np.empty(len(links), np.uint64), np.empty(len(links), np.uint64)
    for top in range(0, rows, SIDE):
        for left in range(0, columns, BLOCKS * SIDE):
            count = _gather(planes, top, left, blocks)
            for block in range(count):
                valid[block] = _start(blocks[block], sums[block])
            for start in range(0, count, together):
                for tree in range(0, len(roots), TREES):
                    some = roots[tree : tree + TREES]
                    for block in range(start, min(start + together, count)):
                        first = _walk(
                            blocks[block], valid[block], some, splits, links, masks, lefts
                        )
                        _add_leaves(
                            links, masks, first, leaf_starts, leaf_outputs, leaf_values, sums[block]
                        )
            for output in range(len(out)):
                for y in range(min(SIDE, rows - top)):
                    for x in range(min(BLOCKS * SIDE, columns - left)):
                        total = sums[x // SIDE, output, y * SIDE + x % SIDE]
                        out[output, top + y, left + x] = total / len(roots)


@kernel
def _predict_rows(
    table: Floats,
    roots: Array,
    splits: Array,
    leaf_starts: Array,
    leaf_outputs: Array,
    leaf_values: Array,
    sums: Floats,
) -> None:
    """Each row walks alone. They step in turn, so that none waits on memory or on a branch."""
    thresholds = splits.view(np.float32)
    links, walking = np.empty(ROWS, np.int32), np.empty(ROWS, np.uint32)
    for first in range(0, len(table), ROWS):
        some, own_sums = table[first : first + ROWS], sums[first : first + ROWS]
        for root in roots:
            for row in range(len(some)):
                links[row], walking[row] = root, row
            count = np.uint64(len(some) if root >= 0 else 0)
            while count:
                steps, count = count, np.uint64(0)
                for at in range(steps):
                    row = walking[at]
                    split = np.uint64(4 * links[row])
                    value = some[row, np.uint32(splits[split]) // PIXELS]
                    side = np.uint64(value > thresholds[split + THRESHOLD])
                    link = links[row] = splits[split + LEFT + side]
                    walking[count] = row
                    count += np.uint64(link >= 0)
            for row in range(len(some)):
                for share in range(leaf_starts[~links[row]], leaf_starts[~links[row] + 1]):
                    own_sums[row, leaf_outputs[share]] += leaf_values[share]
