"""Sothe's CNN at every pixel beside batched patches, and training beside a plain DataLoader."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler

from benchmarks import scenes
from benchmarks.measuring import Row, seconds
from standwise import simulation
from standwise.learners.networks import estimators
from standwise.learners.networks.crops import Scaling
from standwise.learners.networks.layers import Layer, Layers, patch_of, shapes_of
from standwise.learners.networks.recipe import Recipe, Samples, held_out
from standwise.learners.networks.training import FEWEST_STEPS, initial_weights, train
from standwise.learners.patches import Patches

TILE, BANDS = 512, 25
SEEDS = (0, 1, 2)
PLAIN_SECONDS = 30
Curve = list[tuple[float, float]]  # seconds, and the held-out loss then


def plain_network(layers: Layers, inputs: int) -> nn.Sequential:
    """The same layers, as PyTorch's tutorials would write them."""
    modules: list[nn.Module] = []
    for layer, (width, size, _, depth) in zip(layers, shapes_of(layers, inputs), strict=True):
        if not width:
            modules.append(nn.MaxPool2d(size, 2))
            continue
        modules.append(nn.Conv2d(depth, width, size))
        if layer.norm:
            modules.append(nn.BatchNorm2d(width))
        if layer.slope != 1:
            modules.append(nn.LeakyReLU(layer.slope, inplace=True))
        if layer.dropout:
            modules.append(nn.Dropout(layer.dropout))
    return nn.Sequential(*modules, nn.Flatten())


def mapping() -> Iterator[Row]:
    random = np.random.default_rng(0)
    planes = random.standard_normal((BANDS, TILE + 32, TILE + 32), np.float32)
    rows, columns = random.integers(16, TILE, (2, 32))
    learner = estimators.SotheCnnClassifier(epochs=1, batch=8, device="cpu")
    network = learner.fit(Patches([planes], 0 * rows, rows, columns), np.arange(32) % 16).predictor_
    ours = seconds(lambda: network.predict_planes(planes)) / TILE**2 * 1e6

    windows = torch.from_numpy(planes).unfold(1, 33, 1).unfold(2, 33, 1).permute(1, 2, 0, 3, 4)
    model = plain_network(network.layers, BANDS).eval()

    @torch.inference_mode()
    def patches(batch: int, layout: torch.memory_format) -> float:
        model.to(memory_format=layout)
        parts = [part for row in windows[:2] for part in row.split(batch)]
        spent = seconds(
            lambda: [model(part.contiguous(memory_format=layout)).softmax(1) for part in parts]
        )
        return spent / (2 * TILE) * 1e6

    layouts = torch.contiguous_format, torch.channels_last
    theirs = min(patches(batch, layout) for batch in (32, 128) for layout in layouts)
    yield Row("33 × 33 CNN on 25 bands, s/Mpx", ours, "batched patches", theirs, "150x")


class PlainPatches(Dataset):
    """Patches cut from an image that is scaled beforehand, then flipped and rotated."""

    def __init__(self, samples: Samples, scaling: Scaling, patch: int, flips: bool) -> None:
        (image,) = samples.patches.blocks
        self.image = torch.from_numpy(((image.T - scaling.mean) * scaling.gain).T.copy())
        self.samples, self.patch, self.flips = samples, patch, flips

    def __len__(self) -> int:
        return len(self.samples.patches)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, np.generic]:
        places = self.samples.patches
        top, left = places.row[index] - self.patch // 2, places.column[index] - self.patch // 2
        pixels = self.image[:, top : top + self.patch, left : left + self.patch]
        if self.flips:
            turn = int(torch.randint(8, ()))
            pixels = (pixels.flip(1) if turn > 3 else pixels).rot90(turn, (1, 2))
        return pixels, self.samples.targets[index]


def plain_curve(
    layers: Layers, recipe: Recipe, taught: Samples, held: Samples, scaling: Scaling, seed: int
) -> Curve:
    """From the same first weights as ours. Its clock stops while it is scored; ours does not."""
    torch.manual_seed(seed)
    model = plain_network(layers, len(scaling.mean))
    weights, _ = initial_weights(layers, len(scaling.mean), np.random.default_rng(seed))
    convolutions = [module for module in model if isinstance(module, nn.Conv2d)]
    for module, weight in zip(convolutions, filter(len, weights), strict=True):
        module.weight.data = torch.from_numpy(weight.transpose(0, 3, 1, 2).copy())
        nn.init.zeros_(module.bias)
    if recipe.optimiser == "sgd":
        optimiser = torch.optim.SGD(model.parameters(), recipe.rate, momentum=0.9)
    else:
        optimiser = torch.optim.Adam(model.parameters(), recipe.rate)

    def losses(pixels: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        if targets.is_floating_point():
            return (model(pixels)[:, 0] - targets) ** 2
        return nn.functional.cross_entropy(model(pixels), targets, reduction="none")

    sampler = WeightedRandomSampler(taught.weights, FEWEST_STEPS * recipe.batch)
    patch = patch_of(layers)
    loader = DataLoader(PlainPatches(taught, scaling, patch, True), recipe.batch, sampler=sampler)
    checks = list(DataLoader(PlainPatches(held, scaling, patch, False), 64))
    curve, spent = [], 0.0
    while spent < PLAIN_SECONDS:
        start = time.perf_counter()
        model.train()
        for pixels, targets in loader:
            optimiser.zero_grad()
            losses(pixels, targets).mean().backward()
            optimiser.step()
        spent += time.perf_counter() - start
        model.eval()
        with torch.no_grad():
            checked = torch.cat([losses(*batch) for batch in checks])
        curve.append((spent, float(np.average(checked, weights=held.weights))))
        if len(curve) - np.argmin([loss for _, loss in curve]) > 4 * recipe.patience:
            break
    return curve


def our_curve(
    layers: Layers, recipe: Recipe, taught: Samples, held: Samples, scaling: Scaling, seed: int
) -> Curve:
    times, start = [], time.perf_counter()

    def note_time(weights: object) -> None:
        times.append(time.perf_counter() - start)

    random = np.random.default_rng(seed)
    _, history = train(layers, recipe, taught, held, scaling, random, note_time)
    return list(zip(times, history.held_out, strict=True))


def race(
    work: str, learner: estimators.NetworkLearner, patches: Patches, targets: np.ndarray, groups
) -> Row:
    """Seconds to come within 5% of the least held-out loss that both reach, the mean of 3 seeds."""
    is_quantity = targets.dtype.kind == "f"
    classes = np.zeros(len(targets), int) if is_quantity else targets
    if is_quantity:
        targets = ((targets - targets.mean()) / targets.std()).astype(np.float32)
    layers = [*learner._hidden(), Layer(size=1, width=int(classes.max()) + 1)]
    recipe = Recipe(**{name: getattr(learner, name) for name in Recipe._fields})
    scaling = estimators._scaling(patches.centres())
    weights = 1 / np.bincount(classes)[classes]
    times, least = [], []
    for seed in SEEDS:
        held = held_out(groups, classes, np.random.default_rng(seed))
        parts = [Samples(patches[at], targets[at], groups[at], weights[at]) for at in (~held, held)]
        curves = [run(layers, recipe, *parts, scaling, seed) for run in (our_curve, plain_curve)]
        least.append([min(loss for _, loss in curve) for curve in curves])
        goal = 1.05 * max(least[-1])
        times.append([next(when for when, loss in curve if loss <= goal) for curve in curves])
    (ours, theirs), (our_loss, their_loss) = np.mean(times, axis=0), np.mean(least, axis=0)
    work = f"{work}, s to the same loss (least {our_loss:.2f}; peer's {their_loss:.2f})"
    return Row(work, ours, "DataLoader loop", theirs, "2x")


def biomass_race() -> Row:
    """5 × 5 pixels a plot, as in Dong's study."""
    plots = simulation.survey(scenes.forest(), 150, seed=7)
    down, across = np.indices((5, 5)).reshape(2, -1) - 2
    rows = ((scenes.forest().size_m - plots.y) / scenes.PIXEL_M).astype(int)[:, None] + down
    columns = (plots.x / scenes.PIXEL_M).astype(int)[:, None] + across
    groups = np.arange(150).repeat(25)
    image = scenes.image().astype(np.float32)
    patches = Patches([image], 0 * groups, rows.ravel(), columns.ravel())
    learner = estimators.DongCnnRegressor(device="cpu")
    return race("cnn-dong on 150 plots", learner, patches, plots.biomass_mg_ha[groups], groups)


def species_race() -> Row:
    """Every pixel of 150 crowns, at 0.5 m."""
    forest = simulation.grow_forest(400, seed=7)
    view = simulation.render(forest, 0.5)
    inner = view.top_tree[16:-16, 16:-16]
    trees, sizes = np.unique(inner[inner >= 0], return_counts=True)
    chosen = np.random.default_rng(7).choice(trees[sizes >= 40], 150, replace=False)
    rows, columns = np.nonzero(np.isin(inner, chosen))
    groups = inner[rows, columns]
    patches = Patches([view.image.astype(np.float32)], 0 * rows, rows + 16, columns + 16)
    species = forest.species_index[groups].astype(np.int64)
    learner = estimators.SotheCnnClassifier(device="cpu")
    return race("cnn-sothe on 150 crowns", learner, patches, species, groups)


def rows(folder: Path) -> Iterator[Row]:
    yield from mapping()
    yield biomass_race()
    yield species_race()
