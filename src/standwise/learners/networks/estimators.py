"""The papers' networks as estimators. Each learns a quantity or classes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import AfterValidator, Field

from standwise.arrays import Array, Floats
from standwise.errors import StandwiseError
from standwise.learners.estimator import Classifier, Learner, Regressor
from standwise.learners.networks import layers, require_torch
from standwise.learners.networks.crops import Scaling
from standwise.learners.networks.layers import Layer
from standwise.learners.networks.network import LARGEST_PATCH, Network, require_no_margin
from standwise.learners.networks.recipe import History, Recipe, Samples, held_out
from standwise.learners.patches import Patches
from standwise.specs import Spec, options_of
from standwise.values import require

Epochs = Annotated[int, Field(ge=1, description="most passes over the samples")]
Patience = Annotated[
    int, Field(ge=0, description="epochs to wait for a better held-out loss (0 holds nothing out)")
]
BatchSize = Annotated[int, Field(ge=2, description="samples in a step")]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False, description="learning rate")]
Flips = Annotated[bool, Field(description="flip and rotate patches at random")]


def _odd(patch: int) -> int:
    require(patch % 2, "Input should be odd")
    return patch


@dataclass(repr=False, eq=False)
class NetworkLearner(Learner):
    """A subclass lists its hidden layers, and sets its paper's defaults."""

    epochs: Epochs = 500
    patience: Patience = 20
    batch: BatchSize = 64
    rate: Rate = 3e-4
    draws: Annotated[int, Field(ge=1, description="most samples drawn for one epoch")] = 15_000
    balance: Annotated[bool, Field(description="give every class the same weight")] = True
    device: str = field(default="auto", kw_only=True)
    threads: int = field(default=1, kw_only=True)
    # Called with the learner as it stands after each epoch. It has no say in the training.
    watcher: Callable[[Learner], None] | None = field(default=None, kw_only=True)
    history_: History = field(init=False)
    optimiser: ClassVar[Literal["adam", "sgd"]] = "adam"

    def __post_init__(self) -> None:
        require_torch()

    def _hidden(self) -> list[Layer]:
        raise NotImplementedError

    @property
    def margin(self) -> int:
        return layers.patch_of(self._hidden()) // 2

    @property
    def is_slow(self) -> bool:
        return True

    def _fit(self, table: Floats | Patches, targets: Array, groups: Array) -> None:
        from standwise.learners.networks.training import train

        # In Python, options have not been through the checks that `--model` gets.
        given = [f"{option.name}={getattr(self, option.name)}" for option in options_of(type(self))]
        Spec.parse(f"model:{','.join(given)}").build(type(self))
        if not isinstance(table, Patches):
            require_no_margin(self.margin)
            rows = np.arange(len(table))
            table = Patches([np.ascontiguousarray(table.T[:, :, None])], 0 * rows, rows, 0 * rows)
        if not 0 < len(table) == len(targets) == len(groups):
            raise StandwiseError("A network needs samples, each with one label and one group.")
        if not np.isfinite(targets).all():
            raise StandwiseError("Some labels are missing or infinite. Leave those samples out.")

        floor = 0.0 if isinstance(self, Regressor) and targets.min() >= 0 else None
        if isinstance(self, Classifier):
            classes, outputs, target = targets, len(self.classes_), None
            targets = targets.astype(np.int64)
        else:
            classes, outputs = np.zeros(len(targets), int), 1
            target = float(targets.mean()), float(targets.std())
            targets = ((targets - target[0]) / (target[1] or 1)).astype(np.float32)

        def samples(chosen: Array) -> Samples:
            codes = classes[chosen]
            weights = 1 / np.bincount(codes)[codes] if self.balance else np.ones(len(codes))
            return Samples(table[chosen], targets[chosen], groups[chosen], weights)

        random = np.random.default_rng(self.random_state)
        held = held_out(groups, classes, random) & (self.patience > 0)
        stack = (*self._hidden(), Layer(size=1, width=outputs))
        scaling = _scaling(table.centres())
        recipe = Recipe(**{name: getattr(self, name) for name in Recipe._fields})

        def keep(weights: tuple[list[Floats], list[Floats]]) -> None:
            self.predictor_ = Network(
                inputs=len(scaling.mean),
                outputs=outputs,
                layers=stack,
                weights=tuple(weights[0]),
                biases=tuple(weights[1]),
                mean=scaling.mean,
                gain=scaling.gain,
                target=target,
                floor=floor,
            ).on(self.device)

        def show(weights: tuple[list[Floats], list[Floats]]) -> None:
            if self.watcher:
                keep(weights)
                self.watcher(self)

        checked = samples(held) if held.any() else None
        best, self.history_ = train(stack, recipe, samples(~held), checked, scaling, random, show)
        keep(best)


def _scaling(table: Floats) -> Scaling:
    """A feature that is constant or absent at the samples is not scaled."""
    known = np.ma.masked_invalid(table.astype(np.float64))
    mean, deviation = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    varies = deviation > 1e-7 * np.abs(mean) + 1e-30
    return Scaling(mean.astype(np.float32), (1 / np.where(varies, deviation, 1)).astype(np.float32))


class _Ann(NetworkLearner):
    flips = False

    def _hidden(self) -> list[Layer]:
        return layers.dong_ann()


@dataclass(repr=False, eq=False)
class _DongCnn(NetworkLearner):
    patch: Annotated[
        int,
        Field(ge=5, le=53, description="side of the patch in pixels, odd"),
        AfterValidator(_odd),
    ] = 13
    flips: Flips = True

    def _hidden(self) -> list[Layer]:
        return layers.dong_cnn(self.patch)


@dataclass(repr=False, eq=False)
class _SotheCnn(NetworkLearner):
    epochs: Epochs = 100
    patience: Patience = 10
    batch: BatchSize = 128
    rate: Rate = 1e-3
    patch: Annotated[
        int,
        Field(ge=25, le=129, description="side of the patch in pixels, cut to 25, 33, 41..."),
    ] = 33
    flips: Flips = True

    def _hidden(self) -> list[Layer]:
        return layers.sothe_cnn(self.patch)


@dataclass(repr=False, eq=False)
class _LeNet(NetworkLearner):
    epochs: Epochs = 30
    patience: Patience = 10
    rate: Rate = 0.01
    patch: Annotated[
        int,
        Field(
            ge=14, le=LARGEST_PATCH, description="side of the patch in pixels, cut to 14, 16, 20..."
        ),
    ] = 28
    flips: Flips = True
    optimiser = "sgd"

    def _hidden(self) -> list[Layer]:
        return layers.lenet(self.patch)


class AnnRegressor(Regressor, _Ann):
    """Dong's nine fully connected layers, for a quantity from a row of features."""


class AnnClassifier(Classifier, _Ann):
    """Dong's nine fully connected layers, for classes."""


class DongCnnRegressor(Regressor, _DongCnn):
    """Dong's eight convolutions, for a quantity at the centre of a patch."""


class DongCnnClassifier(Classifier, _DongCnn):
    """Dong's eight convolutions, for classes."""


class SotheCnnRegressor(Regressor, _SotheCnn):
    """Sothe's five convolutions and three pools, for a quantity."""


class SotheCnnClassifier(Classifier, _SotheCnn):
    """Sothe's five convolutions and three pools, for the species at the centre of a patch."""


@dataclass(repr=False, eq=False)
class LeNetRegressor(Regressor, _LeNet):
    """Watanabe's LeNet, for a quantity. Squared error is unstable at the paper's rate."""

    rate: Rate = 0.001


class LeNetClassifier(Classifier, _LeNet):
    """Watanabe's LeNet, for the class of a chip."""
