"""Growing the trees of a forest by exact splits (CART, Breiman et al. 1984).

Squared error and Gini impurity are one criterion here. Each row adds an amount to one output: its
value to the only output, or 1 to its class. The best split has the largest sum, over both sides, of
squared totals / rows.
"""

from typing import NamedTuple

import numpy as np

from standwise.arrays import Array, Floats
from standwise.compiled import inlined, kernel
from standwise.learners.sorting import SPARE, dense_ranks, sort_order
from standwise.learners.trees import TreeEnsemble

# Rows drawn for one call of the kernel, over all its trees. It cannot be interrupted.
BATCH_ROWS = 100_000


class _Rows(NamedTuple):
    """What one tree learns from. Its rows are reordered so that each node's lie together."""

    numbers: Array  # in the table
    counts: Array  # how often each was drawn
    outputs: Array
    amounts: Array


class _Nodes(NamedTuple):
    """The arrays of a `TreeEnsemble`, but with each leaf's number of entries for its start."""

    roots: Array
    features: Array
    thresholds: Array
    children: Array
    leaf_sizes: Array
    leaf_outputs: Array
    leaf_values: Array


def grow_forest(
    table: Floats,
    targets: Array,
    classes: int,
    trees: int,
    draws: int,
    mtry: int,
    node_size: int,
    random: np.random.Generator,
) -> TreeEnsemble:
    """`targets` are class codes, or a quantity if `classes` is 0."""
    table, ranks = np.ascontiguousarray(table, np.float32), dense_ranks(table)
    # Squares of values far from zero would drown the differences between them.
    lowest = 0.0 if classes else targets.min()
    outputs = (targets if classes else np.zeros(len(table))).astype(np.int32)
    amounts = np.ones(len(table)) if classes else targets - lowest
    batches, splits, leaves, size = [], 0, 0, -(-BATCH_ROWS // draws)
    for first in range(0, trees, size):
        drawn = random.integers(len(table), size=(min(size, trees - first), draws), dtype=np.int32)
        drawn.sort()
        settings = classes or 1, mtry, node_size, int(random.integers(2**63)), splits, leaves
        batches.append(_grow(table, ranks, outputs, amounts, drawn, *settings))
        splits, leaves = splits + len(batches[-1].features), leaves + len(batches[-1].leaf_sizes)
    nodes = _Nodes(*map(np.concatenate, zip(*batches, strict=True)))
    return TreeEnsemble(
        inputs=table.shape[1],
        outputs=classes or 1,
        roots=nodes.roots,
        features=nodes.features,
        thresholds=nodes.thresholds,
        children=nodes.children.reshape(-1, 2),
        leaf_starts=np.concatenate([[0], np.cumsum(nodes.leaf_sizes)]),
        leaf_outputs=nodes.leaf_outputs,
        leaf_values=nodes.leaf_values + lowest,
    )


@inlined
def _pick(state: Array, count: int) -> int:
    """A random number below `count`, from the high bits of Knuth's MMIX generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64((state[0] >> np.uint64(32)) * np.uint64(count) >> np.uint64(32))  # type: ignore[return-value]


@inlined
def _take_drawn(drawn: Array, outputs: Array, amounts: Floats, rows: _Rows) -> int:
    """List each row of a sorted draw once. Returns how many there are."""
    size = 0
    for at in range(len(drawn)):
        row = drawn[at]
        if at == 0 or row != drawn[at - 1]:
            rows.numbers[size], rows.outputs[size] = row, outputs[row]
            rows.counts[size] = rows.amounts[size] = 0
            size += 1
        rows.counts[size - 1] += 1
        rows.amounts[size - 1] += amounts[row]
    return size


@kernel
def _best_split(
    ranks: Array,
    rows: _Rows,
    start: int,
    end: int,
    sums: Floats,
    count: float,
    mtry: int,
    features: Array,
    state: Array,
    scratch: Array,
) -> tuple[int, int, int]:
    """A feature, and the rows just below and above its best gap; feature −1 if the rows are alike.

    `sums` holds the node's totals, and room for those of the left side.
    """
    numbers, counts = rows.numbers[start:end], rows.counts[start:end]
    outputs, amounts = rows.outputs[start:end], rows.amounts[start:end]
    totals, lefts, keys, order = sums[0], sums[1], scratch[0], scratch[1]
    size, squares = np.uint64(end - start), 0.0
    for total in totals:
        squares += total * total
    best, best_feature, below, above = -np.inf, -1, 0, 0
    for tried in range(len(features)):
        # Where all the features drawn are constant, more are tried.
        if tried >= mtry and best_feature >= 0:
            break
        other = tried + _pick(state, len(features) - tried)
        feature = features[other]
        features[other], features[tried] = features[tried], feature
        for at in range(size):
            keys[at] = ranks[feature, numbers[at]]
        sort_order(scratch, end - start, ranks.shape[1])
        for output in range(np.uint64(len(lefts))):
            lefts[output] = 0
        left_count, left_squares, right_squares = 0.0, 0.0, squares
        row, latest = np.uint32(order[0]), 0.0
        for at in range(np.uint64(1), size):
            output, amount, following = outputs[row], amounts[row], np.uint32(order[at])
            # A lone output's total need not wait for memory.
            left = latest if len(lefts) == 1 else lefts[output]
            lefts[output] = latest = left + amount
            left_squares += amount * (amount + 2 * left)
            right_squares += amount * (amount - 2 * (totals[output] - left))
            left_count += counts[row]
            # The score is a fraction, compared without dividing.
            upper = left_squares * (count - left_count) + right_squares * left_count
            lower = left_count * (count - left_count)
            if (upper > best * lower) & (keys[row] != keys[following]):
                best, best_feature = upper / lower, feature
                below, above = np.int64(numbers[row]), np.int64(numbers[following])  # type: ignore[assignment]
            row = following
    return best_feature, below, above


@inlined
def _partition(ranks: Array, highest: int, rows: _Rows, start: int, end: int) -> int:
    """Bring forward the rows that rank no higher than this. Returns where the others start."""
    middle = start
    for at in range(start, end):
        # Always swapping leaves nothing to mispredict.
        here, there = np.uint64(at), np.uint64(middle)
        middle += ranks[rows.numbers[here]] <= highest
        rows.numbers[here], rows.numbers[there] = rows.numbers[there], rows.numbers[here]
        rows.counts[here], rows.counts[there] = rows.counts[there], rows.counts[here]
        rows.outputs[here], rows.outputs[there] = rows.outputs[there], rows.outputs[here]
        rows.amounts[here], rows.amounts[there] = rows.amounts[there], rows.amounts[here]
    return middle


@kernel
def _grow(
    table: Floats,
    ranks: Array,
    outputs: Array,
    amounts: Floats,
    drawn: Array,
    width: int,
    mtry: int,
    node_size: int,
    seed: int,
    first_split: int,
    first_leaf: int,
) -> _Nodes:
    """A tree for each line of `drawn`, with splits and leaves numbered on from the firsts."""
    (trees, draws), most = drawn.shape, drawn.size
    links = np.empty(trees + 2 * most, np.int32)  # the roots, then each split's two children
    split_features, thresholds = np.empty(most, np.int32), np.empty(most, np.float32)
    leaf_sizes, leaf_outputs = np.zeros(most, np.int32), np.empty(most, np.int32)
    leaf_values = np.empty(most)
    rows = _Rows(
        np.empty(draws, np.uint32), np.empty(draws), np.empty(draws, np.uint32), np.empty(draws)
    )
    features, state = np.arange(len(ranks)), np.full(1, seed, np.uint64)
    sums, scratch = np.empty((2, width)), np.zeros((4, draws + SPARE), np.int32)
    splits = leaves = entries = 0
    for tree in range(trees):
        waiting = [(0, _take_drawn(drawn[tree], outputs, amounts, rows), tree)]
        while waiting:
            start, end, link = waiting.pop()
            count, differs, first = 0.0, False, rows.numbers[start]
            for output in range(width):
                sums[0, output] = 0
            for at in range(np.uint64(start), np.uint64(end)):
                row = rows.numbers[at]
                count += rows.counts[at]
                sums[0, rows.outputs[at]] += rows.amounts[at]
                differs |= (outputs[row] != outputs[first]) | (amounts[row] != amounts[first])
            feature, below, above = -1, 0, 0
            if differs and end - start > node_size:
                feature, below, above = _best_split(
                    ranks, rows, start, end, sums, count, mtry, features, state, scratch
                )
            if feature < 0:
                for output in range(width):
                    if sums[0, output] != 0 or width == 1:
                        leaf_outputs[entries] = output
                        leaf_values[entries] = sums[0, output] / count
                        leaf_sizes[leaves] += 1
                        entries += 1
                links[link] = ~(first_leaf + leaves)
                leaves += 1
                continue
            low, high = table[below, feature], table[above, feature]
            halfway = np.float32((np.float64(low) + np.float64(high)) / 2)
            split_features[splits], thresholds[splits] = feature, halfway if halfway < high else low
            middle = _partition(ranks[feature], ranks[feature, below], rows, start, end)
            waiting.append((middle, end, trees + 2 * splits + 1))
            waiting.append((start, middle, trees + 2 * splits))
            links[link] = first_split + splits
            splits += 1
    return _Nodes(
        links[:trees].copy(),
        split_features[:splits].copy(),
        thresholds[:splits].copy(),
        links[trees : trees + 2 * splits].copy(),
        leaf_sizes[:leaves].copy(),
        leaf_outputs[:entries].copy(),
        leaf_values[:entries].copy(),
    )
