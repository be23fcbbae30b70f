"""The one training loop. All its randomness comes from the generator that it is given."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import chain
from math import ceil, inf, isfinite

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from standwise.arrays import Array, Floats, Integers
from standwise.errors import StandwiseError
from standwise.learners.networks.crops import TURNS, Batch, Crops, Scaling, cheapest_crops
from standwise.learners.networks.devices import find_device, mixed_precision, working_on
from standwise.learners.networks.forward import Stack
from standwise.learners.networks.layers import Layer, Layers, Step, shapes_of
from standwise.learners.networks.recipe import History, Recipe, Samples
from standwise.parallel import epoch_done

# In a batch, however many samples each holds: fewer give batch norm and the gradient too narrow
# a view.
FEWEST_CROPS = 16
# So that patience means something where all the samples fit in a batch or two.
FEWEST_STEPS = 8
# Guessing scores about 1 for a standardised quantity, and ln(classes) for classes.
DIVERGED_LOSS = 1000.0
LONGEST_AVERAGE = 100  # steps
NORM_EPSILON, NORM_MOMENTUM = 1e-5, 0.1
Weights = tuple[list[Floats], list[Floats]]


def initial_weights(layers: Layers, inputs: int, random: np.random.Generator) -> Weights:
    """He's initialisation, with a last layer small enough to start from an even guess."""
    weights = []
    for layer, shape in zip(layers, shapes_of(layers, inputs), strict=True):
        deviation = (2 / (1 + layer.slope**2) / np.prod(shape[1:])) ** 0.5
        # Batch norm undoes the weights' scale, and small weights turn faster.
        deviation *= 0.4 if layer.norm else 1
        weights.append(random.standard_normal(shape, np.float32) * np.float32(deviation))
    weights[-1] *= 0.1
    return weights, [np.zeros(layer.width, np.float32) for layer in layers]


class Trainee(Stack):
    """A stack that learns, with batch norm and dropout."""

    def __init__(
        self, layers: Layers, inputs: int, random: np.random.Generator, device: torch.device
    ) -> None:
        super().__init__(layers, *initial_weights(layers, inputs, random), device)
        self.random, self.steps = random, 0
        # For each batch norm: running mean and variance, then shift and scale.
        self.norms = {
            index: [torch.full((layer.width,), start, device=device) for start in (0.0, 1.0) * 2]
            for index, layer in enumerate(layers)
            if layer.norm
        }
        self.parameters = []
        for index, layer in enumerate(layers):
            if layer.norm:
                self.parameters += [self.weights[index], *self.norms[index][2:]]
            elif layer.width:
                self.parameters += [self.weights[index], self.biases[index]]
        for parameter in self.parameters:
            parameter.requires_grad_()
        state = [*self.weights, *self.biases, *chain(*self.norms.values())]
        self.averages = {tensor: tensor.detach().clone() for tensor in state}

    def _connect(self, index: int, values: Tensor) -> Tensor:
        sums = functional.linear(values, self.weights[index].flatten(1), self.biases[index])
        return self._activate(index, sums)

    def _pool(self, layer: Layer, values: Tensor, step: Step) -> Tensor:
        planes = values.permute(0, 3, 1, 2)
        pooled = functional.max_pool2d(planes, layer.size, step.stride, dilation=step.dilation)
        return pooled.permute(0, 2, 3, 1)

    def _activate(self, index: int, sums: Tensor) -> Tensor:
        layer = self.layers[index]
        if layer.norm:
            mean, variance, shift, scale = self.norms[index]
            # The first steps are averaged evenly, so the starting values leave no trace.
            momentum = max(NORM_MOMENTUM, 1 / self.steps)
            sums = functional.batch_norm(
                sums, mean, variance, scale, shift, True, momentum, NORM_EPSILON
            )
        values = super()._activate(index, sums)
        if layer.dropout:
            kept = self.random.random(tuple(values.shape), np.float32) >= layer.dropout
            values = values * self.tensor(kept / np.float32(1 - layer.dropout))
        return values

    @torch.no_grad()
    def average(self) -> None:
        """Follow the last tenth or so of the steps, which evens out the noise of narrow batches."""
        share = 1 / min(1 + self.steps / 10, LONGEST_AVERAGE)
        for tensor, average in self.averages.items():
            average.lerp_(tensor, share)

    def folded(self) -> Weights:
        """A copy of the averaged weights and biases, which predicts without batch norm."""

        def averaged(tensors: list[Tensor]) -> list[Floats]:
            return [self.averages[tensor].cpu().numpy().copy() for tensor in tensors]

        weights, biases = averaged(self.weights), averaged(self.biases)
        for index, norm in self.norms.items():
            mean, variance, shift, scale = averaged(norm)
            factor = scale / np.sqrt(variance + NORM_EPSILON)
            weights[index] *= factor[:, None, None, None]
            biases[index] = shift - mean * factor
        return weights, biases


def train(
    layers: Layers,
    recipe: Recipe,
    taught: Samples,
    held_out: Samples | None,
    scaling: Scaling,
    random: np.random.Generator,
    show: Callable[[Weights], None],
) -> tuple[Weights, History]:
    """The weights of the epoch with the least held-out loss, or without any, of the last."""
    device = find_device(recipe.device)
    crops = cheapest_crops(taught.patches, layers, taught.groups, recipe.batch / FEWEST_CROPS)
    examiner = None if held_out is None else _Examiner(layers, held_out, recipe.draws, random)
    with working_on(device, recipe.threads), torch.enable_grad():
        trainee = Trainee(layers, len(scaling.mean), random, device)
        optimiser = _optimiser(recipe, trainee.parameters)

    history, least = History(), inf
    for epoch in range(recipe.epochs):
        optimiser.param_groups[0]["lr"] = recipe.rate_in(epoch)
        with working_on(device, recipe.threads), torch.enable_grad():
            batches = _batches(crops, taught.weights, recipe, scaling, random)
            loss = _learn(trainee, optimiser, taught.targets, batches)
            weights = trainee.folded()
            checked = examiner.loss(Stack(layers, *weights, device), scaling) if examiner else 0
        if not (loss < DIVERGED_LOSS and isfinite(checked)):
            raise StandwiseError(
                f"Training diverged in epoch {epoch + 1}. Try a lower rate, such as "
                f"rate={recipe.rate / 10:g}, and check the features for undeclared nodata."
            )
        history.training.append(loss)
        if examiner:
            history.held_out.append(checked)
        if checked < least or not examiner:
            least, best, history.best = checked, weights, epoch
        show(weights)
        epoch_done()
        if examiner and epoch - history.best >= recipe.patience:
            break
    return best, history


def _optimiser(recipe: Recipe, parameters: list[Tensor]) -> torch.optim.Optimizer:
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(parameters, recipe.rate, momentum=0.9, fused=True)
    return torch.optim.Adam(parameters, recipe.rate, fused=True)


def _batches(
    crops: Crops, weights: Floats, recipe: Recipe, scaling: Scaling, random: np.random.Generator
) -> Iterator[tuple[Batch, Floats]]:
    """An epoch's batches, each with its samples' shares of the loss.

    A crop is drawn in proportion to its samples' weight, which they then divide between them. So
    each sample counts by its own weight, however the crops fall.
    """
    held = len(weights) / len(crops)
    size = max(ceil(recipe.batch / held), FEWEST_CROPS)
    size = min(size, recipe.batch, TURNS * len(crops))
    steps = max(ceil(min(len(weights), recipe.draws) / (size * held)), FEWEST_STEPS)
    totals = np.bincount(crops.crop, weights)
    shares = (weights / totals[crops.crop] / size).astype(np.float32)
    for chosen in _draw(totals, steps * size, random).reshape(steps, size):
        turns = random.integers(TURNS, size=size) if recipe.flips else None
        batch = crops.batch(chosen, scaling, turns)
        yield batch, shares[batch.samples]


def _draw(weights: Array, count: int, random: np.random.Generator) -> Integers:
    """Systematic sampling: each item is drawn within one of its expected number of times."""
    order = random.permutation(len(weights))
    ends = np.cumsum(weights[order])
    marks = (np.arange(count) + random.random()) / count * ends[-1]
    return random.permutation(order[np.searchsorted(ends, marks)])


def _learn(
    trainee: Trainee,
    optimiser: torch.optim.Optimizer,
    targets: Array,
    batches: Iterator[tuple[Batch, Floats]],
) -> float:
    losses = []
    for batch, shares in batches:
        trainee.steps += 1
        # Without convolutions, converting the weights costs more than it saves.
        with mixed_precision(trainee.device) if trainee.head else nullcontext():
            outputs = trainee.at_samples(batch)
        loss = _losses(outputs, trainee.tensor(targets[batch.samples])) @ trainee.tensor(shares)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        trainee.average()
        losses.append(loss.detach())
    return float(torch.stack(losses).mean())


def _losses(outputs: Tensor, targets: Tensor) -> Tensor:
    if targets.is_floating_point():
        return (outputs[:, 0].float() - targets).square()
    return functional.cross_entropy(outputs.float(), targets, reduction="none")


class _Examiner:
    """The loss on held-out samples: the same ones in each epoch, and not too many."""

    def __init__(
        self, layers: Layers, samples: Samples, most: int, random: np.random.Generator
    ) -> None:
        self.samples = samples
        self.crops = cheapest_crops(samples.patches, layers, samples.groups)
        order = random.permutation(len(self.crops))
        self.chosen = order[: np.searchsorted(np.cumsum(self.crops.sizes[order]), most) + 1]

    def loss(self, stack: Stack, scaling: Scaling) -> float:
        total = weight = 0.0
        for batch in self.crops.batches(self.chosen, scaling):
            targets = stack.tensor(self.samples.targets[batch.samples])
            weights = self.samples.weights[batch.samples]
            total += _losses(stack.at_samples(batch), targets).cpu().numpy() @ weights
            weight += float(weights.sum())
        return float(total / weight)
