"""Support vector machines: their options, and the search for the settings left open."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from standwise.arrays import Array, Floats, Integers
from standwise.errors import StandwiseError
from standwise.learners.duals import Duals, finite_matrix
from standwise.learners.estimator import Classifier, Learner, Regressor
from standwise.learners.kernel_functions import KernelFunction
from standwise.learners.smo import TOLERANCE, sums_at
from standwise.learners.support_vectors import (
    Machines,
    SupportClasses,
    SupportQuantity,
    class_scores,
)
from standwise.learners.svm_search import Axis, Setting, calibrate, descend, sigest
from standwise.learners.tuning import Reach, Scaling, draw_rows, held_out_sets, limits
from standwise.learners.weighted_sums import LinearClasses

FOLDS = 5
SEARCH_ROWS = 1500
COSTS = Axis(tuple(4.0**power for power in range(-2, 6)), start=3)
GAMMA_SHARES = Axis(tuple(4.0**power for power in range(-4, 3)), start=4)  # of sigest's
EPSILONS = Axis((0.01, 0.1, 0.3), start=1)
# With a high C the solver creeps on, long after its predictions have settled.
STEPS_A_ROW, MOST_STEPS = 20, 10_000_000
# A gap wider than this, in margins or standard deviations, shows in the predictions.
WIDEST_GAP = 0.5
UNCALIBRATED_SLOPE = 1.0
# float32 doubles the speed of a large machine, where it moves decisions less than the solver might.
SINGLE_FROM_VECTORS, SINGLE_TOLERANCE, PROBES = 1000, TOLERANCE / 4, 256


class _Trial(NamedTuple):
    """The rows of a search, in the order of their folds."""

    terms: Floats
    targets: Array
    weights: Floats
    groups: Array
    folds: list[slice]


@dataclass(repr=False, eq=False)
class _Svm(Learner):
    kernel: Annotated[
        Literal["rbf", "linear", "polynomial", "sigmoid"], Field(description="the kernel")
    ] = "rbf"
    c: Annotated[
        float | None, Field(gt=0, le=1e6, description="the cost of an error, C (searched)")
    ] = None
    gamma: Annotated[
        Annotated[float, Field(gt=0, le=1e6)] | Literal["sigest", "auto"] | None,
        Field(
            description="the kernel's scale: a number, sigest, or auto for 1/features (searched)"
        ),
    ] = None
    degree: Annotated[int, Field(ge=1, le=10, description="of the polynomial kernel")] = 3
    coef0: Annotated[
        float | None,
        Field(ge=-100, le=100, description="the kernel's constant (polynomial 1, sigmoid 0)"),
    ] = None
    draws: Annotated[int, Field(ge=2, description="most samples drawn for the fit")] = 10_000

    def _function(self, gamma: float) -> KernelFunction:
        if self.kernel == "linear":
            return KernelFunction("polynomial", 1.0, 0.0, 1)
        coef0 = self.kernel == "polynomial" if self.coef0 is None else self.coef0
        return KernelFunction(self.kernel, gamma, float(coef0), self.degree)

    def _steps(self, rows: int) -> int:
        return MOST_STEPS

    def _axes(self, terms: Floats, random: np.random.Generator) -> tuple[Axis, Axis]:
        """The values of C and gamma to choose from."""
        typical = sigest(terms, random)
        costs = COSTS
        gammas = Axis(tuple(typical * share for share in GAMMA_SHARES.values), GAMMA_SHARES.start)
        if self.kernel == "linear":
            # Its values grow with the number of features, where gamma holds the others near 1.
            costs = Axis(tuple(typical * cost for cost in COSTS.values), COSTS.start)
            gammas = Axis((1.0,))
        elif self.gamma:
            rules = {"sigest": typical, "auto": 1 / terms.shape[1]}
            gammas = Axis((rules[self.gamma] if isinstance(self.gamma, str) else self.gamma,))
        return Axis((self.c,)) if self.c else costs, gammas

    def _decider(
        self, trial: _Trial, duals: Duals
    ) -> Callable[[Setting], Iterator[tuple[slice, Floats]]]:
        """For a setting, each fold's rows and their decisions, by machines fitted without them."""
        matrix = lru_cache(2)(lambda gamma: finite_matrix(self._function(gamma), trial.terms))
        weights = np.tile(trial.weights, (len(trial.folds), 1))
        for line, fold in zip(weights, trial.folds, strict=True):
            line[fold] = 0

        def decide(setting: Setting) -> Iterator[tuple[slice, Floats]]:
            values, steps = matrix(setting.gamma), self._steps(len(trial.terms))
            solved = duals.solve_folds(values, setting.c * weights, setting.epsilon, steps)
            for fold, coefficients, intercepts in zip(trial.folds, *solved[:2], strict=True):
                sums = sums_at(
                    values, fold.start, fold.stop, duals.starts, duals.rows, coefficients
                )
                yield fold, sums + intercepts[:, None]

        return decide

    def _machines(
        self, table: Floats, scaling: Scaling, duals: Duals, weights: Floats, setting: Setting
    ) -> Machines:
        function, terms = self._function(setting.gamma), scaling.apply(table)
        solved, intercepts, gap = duals.solve(
            function, terms, setting.c * weights, setting.epsilon, self._steps(len(terms))
        )
        if self.c and gap > WIDEST_GAP:
            raise StandwiseError(
                f"The SVM was not solved in {MOST_STEPS:,} steps. Give a lower c than {self.c:g}, "
                "or leave c out."
            )
        coefficients = csr_array((solved, duals.rows, duals.starts)).T.tocsr()
        coefficients.eliminate_zeros()
        supports = np.flatnonzero(np.diff(coefficients.indptr))
        vectors, coefficients = terms[supports], coefficients[supports]
        if self.kernel == "linear":
            # A linear machine's vectors add up to one.
            vectors, coefficients = coefficients.T @ vectors, csr_array(np.eye(len(intercepts)))
        fields = {
            "means": scaling.means,
            "factors": scaling.factors,
            "kernel": function.kind,
            "gamma": function.gamma,
            "coef0": function.coef0,
            "degree": function.degree,
            "vectors": vectors,
            "starts": coefficients.indptr,
            "machines": coefficients.indices,
            "coefficients": coefficients.data,
            "intercepts": intercepts,
        }
        double = Machines(**fields)
        if self.kernel != "rbf" or len(vectors) < SINGLE_FROM_VECTORS:
            return double
        # Large coefficients cancel each other, and leave float32's rounding behind.
        single = Machines(**fields, single_precision=True)
        probes = table[:: max(1, len(table) // PROBES)][:PROBES].T
        (_, exact), (_, rounded) = next(double.decide(probes)), next(single.decide(probes))
        return single if np.abs(exact - rounded).max() < SINGLE_TOLERANCE else double


def _trial(
    terms: Floats, targets: Array, weights: Floats, groups: Array, rows: Integers, random: Any
) -> _Trial:
    # A group costs as much as in the final fit, however few of its rows are drawn, so that the C
    # which suits the search suits that fit.
    thinning = (len(groups) / len(set(groups))) / (len(rows) / len(set(groups[rows])))
    parts = [rows[held_out] for held_out in held_out_sets(groups[rows], FOLDS, random)]
    rows = np.concatenate(parts or [rows])
    folds = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, parts)]))]
    return _Trial(terms[rows], targets[rows], weights[rows] * thinning, groups[rows], folds)


@dataclass(repr=False, eq=False)
class _Svr(_Svm):
    epsilon: Annotated[
        float | None,
        Field(ge=0, le=10, description="error ignored, in standard deviations (searched)"),
    ] = None
    reach: Reach = 0.5


class SvmRegressor(Regressor, _Svr):
    """Epsilon regression, with features and target standardised as in R's e1071."""

    setting_: Setting

    def _fit(self, table: Floats, targets: Array, groups: Array) -> None:
        random, bounds = np.random.default_rng(self.random_state), limits(targets, self.reach)
        rows = draw_rows(groups, self.draws, random)
        table, targets, groups = table[rows], targets[rows], groups[rows]
        scaling = Scaling.of(table)
        mean, spread = targets.mean(), targets.std(ddof=1) if np.ptp(targets) else 1.0
        terms, response = scaling.apply(table), (targets - mean) / spread

        self.setting_ = self._search(terms, response, groups, random)
        duals, weights = Duals.of_quantity(response), np.ones(len(terms))
        self.predictor_ = SupportQuantity(
            inputs=table.shape[1],
            outputs=1,
            machines=self._machines(table, scaling, duals, weights, self.setting_),
            mean=mean,
            spread=spread,
            limits=bounds,
        )

    def _steps(self, rows: int) -> int:
        """A C that was given gets all the steps."""
        return MOST_STEPS if self.c else STEPS_A_ROW * max(rows, SEARCH_ROWS)

    def _search(self, terms: Floats, response: Floats, groups: Array, random: Any) -> Setting:
        epsilons = EPSILONS if self.epsilon is None else Axis((self.epsilon,))
        axes = (*self._axes(terms, random), epsilons)
        rows = draw_rows(groups, SEARCH_ROWS, random)
        trial = _trial(terms, response, np.ones(len(terms)), groups, rows, random)
        decide = self._decider(trial, Duals.of_quantity(trial.targets))

        def loss(setting: Setting) -> float:
            errors = (decisions[0] - trial.targets[fold] for fold, decisions in decide(setting))
            return float(sum(error @ error for error in errors))

        if all(len(axis.values) == 1 for axis in axes):
            return Setting(*(axis.values[0] for axis in axes))
        return descend(loss, axes)


class SvmClassifier(Classifier, _Svm):
    """One machine for each pair of classes, with probabilities calibrated on held-out groups."""

    setting_: Setting

    def _class_weights(self, classes: Integers) -> Floats:
        return np.ones(classes.max() + 1)

    def _sample_weights(self, terms: Floats, classes: Integers, random: Any) -> Floats:
        return np.ones(len(terms))

    def _fit(self, table: Floats, targets: Array, groups: Array) -> None:
        inputs = table.shape[1]
        if not targets.any():
            self.predictor_ = LinearClasses(
                inputs=inputs, outputs=1, weights=np.zeros((1, inputs)), intercepts=np.zeros(1)
            )
            return
        random = np.random.default_rng(self.random_state)
        rows = draw_rows(groups, self.draws, random, targets)
        table, classes, groups = table[rows], targets[rows], groups[rows]
        scaling = Scaling.of(table)
        terms, class_weights = scaling.apply(table), self._class_weights(classes)
        weights = class_weights[classes] * self._sample_weights(terms, classes, random)

        axes = (*self._axes(terms, random), Axis((0.0,)))
        rows = draw_rows(groups, SEARCH_ROWS, random, classes)
        trial = _trial(terms, classes, weights, groups, rows, random)
        calibrated = self._calibrator(trial, class_weights)
        self.setting_ = descend(lambda setting: calibrated(setting)[1], axes)
        duals = Duals.of_classes(classes, len(class_weights))
        self.predictor_ = SupportClasses(
            inputs=inputs,
            outputs=len(class_weights),
            machines=self._machines(table, scaling, duals, weights, self.setting_),
            slope=calibrated(self.setting_)[0],
        )

    def _calibrator(
        self, trial: _Trial, class_weights: Floats
    ) -> Callable[[Setting], tuple[float, float]]:
        """For a setting, the slope of its probabilities and their held-out error."""
        classes, count = trial.targets, len(class_weights)
        decide, pairs = (
            self._decider(trial, Duals.of_classes(classes, count)),
            np.triu_indices(count, 1),
        )

        @cache
        def calibrated(setting: Setting) -> tuple[float, float]:
            scores = np.full((len(classes), count), -np.inf)
            for fold, decisions in decide(setting):
                seen = np.bincount(np.delete(classes, fold), minlength=count) > 0
                if seen.sum() > 1:
                    known = decisions[seen[pairs[0]] & seen[pairs[1]]]
                    scores[fold, seen] = class_scores(known, int(seen.sum())).T
            # A row whose class its fold never saw says nothing about the final machine.
            fair = np.isfinite(scores[np.arange(len(classes)), classes])
            if not fair.any():
                return UNCALIBRATED_SLOPE, 0.0
            groups = len(set(trial.groups[fair]))
            return calibrate(scores[fair], classes[fair], class_weights[classes[fair]], groups)

        return calibrated
