"""The dual problems behind support vector machines, solved in memory that grows with the rows."""

from itertools import combinations, pairwise
from typing import NamedTuple, Self

import numpy as np

from standwise.arrays import Floats, Integers
from standwise.errors import StandwiseError
from standwise.learners import smo
from standwise.learners.kernel_functions import KernelFunction
from standwise.learners.smo import LANES, TOLERANCE, State

# Up to this many rows, one kernel matrix serves all machines. Beyond, each works on a set of rows
# at a time, and solves it until its gap has shrunk to a share of the whole gap.
WHOLE_ROWS = 2000
WORKING_ROWS, WORKING_STEPS, GAP_SHARE = 1024, 8192, 0.1
UPDATING_ROWS = 96  # whose kernel values against all rows are held at once


class Solution(NamedTuple):
    coefficients: Floats  # of each entry
    intercepts: Floats  # of each machine
    gap: float  # the widest that is left in any machine


class Duals(NamedTuple):
    """Machines over the rows of one table. A machine's entries run from its start to the next."""

    starts: Integers
    rows: Integers
    targets: Floats
    is_quantity: bool

    @classmethod
    def of_quantity(cls, values: Floats) -> Self:
        return cls(np.array([0, len(values)]), np.arange(len(values)), values, True)

    @classmethod
    def of_classes(cls, classes: Integers, count: int) -> Self:
        """A machine for each pair, in the order (0, 1), (0, 2) … The first class is positive."""
        members = [np.flatnonzero(classes == code) for code in range(count)]
        sides = [side for pair in combinations(members, 2) for side in pair]
        sizes = [len(side) for side in sides]
        signs = np.tile([1.0, -1.0], len(sides) // 2).repeat(sizes)
        return cls(np.cumsum([0, *sizes])[::2].copy(), np.concatenate(sides), signs, False)

    def _bounds(self, costs: Floats) -> tuple[Floats, Floats]:
        costs = costs.take(self.rows, axis=-1)
        if self.is_quantity:
            return -costs, costs
        return np.minimum(costs * self.targets, 0), np.maximum(costs * self.targets, 0)

    def solve_folds(self, matrix: Floats, costs: Floats, epsilon: float, steps: int) -> Solution:
        """A line for each line of (folds, rows) costs. A cost of 0 leaves a row out."""
        entries = self.starts, self.rows, self.targets
        return Solution(
            *smo.solve_each(matrix, *entries, *self._bounds(costs), float(epsilon), steps)
        )

    def solve(
        self, function: KernelFunction, terms: Floats, costs: Floats, epsilon: float, steps: int
    ) -> Solution:
        if len(terms) <= WHOLE_ROWS:
            solved = self.solve_folds(finite_matrix(function, terms), costs[None], epsilon, steps)
            return Solution(solved.coefficients[0], solved.intercepts[0], solved.gap)
        whole = State(np.zeros(len(self.rows)), self.targets.copy(), *self._bounds(costs))
        ends, epsilon = [], float(epsilon)
        for start, end in pairwise(self.starts):
            own, state = terms[self.rows[start:end]], State(*(each[start:end] for each in whole))
            if len(own) <= WHOLE_ROWS:
                state, _ = _improved(function, own, state, epsilon, TOLERANCE, steps)
                whole.coefficients[start:end] = state.coefficients
            else:
                _solve_by_sets(function, own, state, epsilon, steps)
            ends.append(smo.intercept_and_gap(state, epsilon))
        intercepts, gaps = np.transpose(ends)
        return Solution(whole.coefficients, intercepts, gaps.max())


def finite_matrix(function: KernelFunction, terms: Floats) -> Floats:
    matrix = function.matrix(terms)
    if function.kind == "polynomial" and not np.isfinite(matrix).all():
        raise StandwiseError("The polynomial kernel overflows. Give svm a lower gamma or degree.")
    return matrix


def _solve_by_sets(
    function: KernelFunction, terms: Floats, state: State, epsilon: float, steps: int
) -> None:
    """Improve the rows that are furthest from optimal, while the others stand still."""
    packed, newest = function.pack_rows(terms), np.empty(0, int)
    while steps > 0:
        gains, losses = smo.slopes(state, epsilon)
        if (gap := gains.max() - losses.min()) < TOLERANCE:
            break
        # Keeping the last set's newcomers stops the sets from undoing each other's work.
        gains[newest], losses[newest] = -np.inf, np.inf
        side = (WORKING_ROWS - len(newest)) // 2
        fresh = np.union1d(np.argpartition(-gains, side)[:side], losses.argpartition(side)[:side])
        working, newest = np.union1d(newest, fresh), fresh[: WORKING_ROWS // 2]
        before = State(*(each[working] for each in state))
        limits = max(TOLERANCE, GAP_SHARE * float(gap)), WORKING_STEPS
        after, taken = _improved(function, terms[working], before, epsilon, *limits)
        changes = after.coefficients - before.coefficients
        if not len(moved := np.flatnonzero(changes)):
            break
        state.coefficients[working] = after.coefficients
        # Kernel values must be rounded as the set's were, or with a high C the sets never agree.
        for some in np.array_split(moved, -(-len(moved) // UPDATING_ROWS)):
            values, lines = function.matrix(terms[working[some]], packed), np.arange(len(some))
            ends = np.array([0, len(some)])
            state.residuals[:] -= smo.sums_at(values, 0, len(terms), ends, lines, changes[some])[0]
        steps -= taken


def _improved(
    function: KernelFunction,
    terms: Floats,
    state: State,
    epsilon: float,
    tolerance: float,
    steps: int,
) -> tuple[State, int]:
    """A new state, and the steps that it took."""
    padding = np.zeros(-len(terms) % LANES)
    padded = State(*(np.concatenate([each, padding]) for each in state))
    taken = smo.solve(finite_matrix(function, terms), padded, epsilon, tolerance, steps)
    return State(*(each[: len(terms)] for each in padded)), taken
