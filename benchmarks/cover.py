"""Watanabe's LeNet, trained and mapped, beside a plain batched PyTorch loop over chips."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
import torch
from affine import Affine
from torch import nn

from benchmarks.measuring import Row, command, seconds
from benchmarks.networks import plain_network
from standwise import simulation
from standwise.io.writing import simulated
from standwise.jobs.training.cover_recipes import LENET_RATE
from standwise.learners.networks.estimators import LeNetClassifier
from standwise.learners.networks.layers import Layer, lenet
from standwise.learners.patches import Patches

CHIP, STEP, BATCH, EPOCHS, PIXEL_M = 56, 28, 64, 30, 0.25
PICTURES, CHIPS_A_SIDE, MAP_SIDE = 150, 10, 10_000  # 15,000 chips, and 100 Mpx
PICTURE_SIDE = CHIP + (CHIPS_A_SIDE - 1) * STEP
LAYERS = [*lenet(CHIP), Layer(size=1, width=2)]
PEERS = {"batched chips": torch.contiguous_format, "the same, channels last": torch.channels_last}


def example_pictures(colours: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Squares of the photograph, sorted into the greener half and the rest."""
    corners = np.random.default_rng(0).integers(len(colours[0]) - PICTURE_SIDE, size=(PICTURES, 2))
    pictures = [colours[:, y : y + PICTURE_SIDE, x : x + PICTURE_SIDE] for y, x in corners]
    greens = np.array([picture[1].mean() for picture in pictures])
    return pictures, (greens > np.median(greens)).astype(int)


def training(pictures: list[np.ndarray], classes: np.ndarray) -> Iterator[Row]:
    """Every epoch of the plain loop costs the same, so only one is run."""
    owner, row, column = np.indices((len(pictures), CHIPS_A_SIDE, CHIPS_A_SIDE)).reshape(3, -1)
    blocks = [picture.astype(np.float32) for picture in pictures]
    patches = Patches(blocks, owner, row * STEP + CHIP // 2, column * STEP + CHIP // 2)

    def fit(epochs: int) -> None:
        learner = LeNetClassifier(
            epochs=epochs, patience=0, patch=CHIP, rate=LENET_RATE, device="cpu"
        )
        learner.fit(patches, classes[owner], owner)

    fit(1)
    ours = seconds(lambda: fit(EPOCHS), repeats=1)

    chips = torch.from_numpy(np.stack(pictures)).unfold(2, CHIP, STEP).unfold(3, CHIP, STEP)
    chips = chips.permute(0, 2, 3, 1, 4, 5).reshape(-1, 3, CHIP, CHIP)
    targets = torch.from_numpy(classes[owner])

    def epoch(layout: torch.memory_format) -> float:
        model = plain_network(LAYERS, 3).to(memory_format=layout)
        optimiser = torch.optim.SGD(model.parameters(), LENET_RATE, momentum=0.9)
        start = time.perf_counter()
        for batch in torch.randperm(len(chips)).split(BATCH):
            optimiser.zero_grad()
            pixels = ((chips[batch] - 128.0) * 0.0125).contiguous(memory_format=layout)
            nn.functional.cross_entropy(model(pixels), targets[batch]).backward()
            optimiser.step()
        return time.perf_counter() - start

    work = f"LeNet, {len(chips):,} chips of {CHIP} pixels, {EPOCHS} epochs, s"
    for peer, layout in PEERS.items():
        yield Row(work, ours, peer, EPOCHS * epoch(layout), "2x")


def write_mosaic(path: Path, colours: np.ndarray) -> Path:
    transform = Affine(PIXEL_M, 0, simulated.WEST, 0, -PIXEL_M, simulated.SOUTH)
    repeats = -(-MAP_SIDE // colours.shape[1])
    with rasterio.open(
        path, "w", "GTiff", MAP_SIDE, MAP_SIDE, 3, f"EPSG:{simulated.EPSG}", transform, "uint8",
        tiled=True, photometric="RGB",
    ) as dataset:  # fmt: skip
        dataset.write(np.tile(colours, (1, repeats, repeats))[:, :MAP_SIDE, :MAP_SIDE])
    return path


@torch.inference_mode()
def plain_map(mosaic: Path, stride: int, layout: torch.memory_format) -> float:
    """Seconds for the whole mosaic, from ten rows of chips. It writes nothing."""
    model = plain_network(LAYERS, 3).eval().to(memory_format=layout)
    with rasterio.open(mosaic) as dataset:
        start = time.perf_counter()
        for top in range(0, 10 * stride, stride):
            strip = torch.from_numpy(dataset.read(window=((top, top + CHIP), (0, MAP_SIDE))))
            for batch in strip.unfold(2, CHIP, stride).permute(2, 0, 1, 3).split(BATCH):
                model(((batch - 128.0) * 0.0125).contiguous(memory_format=layout)).softmax(1)
    return (time.perf_counter() - start) / 10 * MAP_SIDE / stride


def mapping(folder: Path, colours: np.ndarray) -> Iterator[Row]:
    """Ours is the whole `predict` command on one worker, with start-up, files and report."""
    mosaic, model = write_mosaic(folder / "mosaic.tif", colours), folder / "fit" / "model.standwise"
    for stride in (CHIP, STEP):
        _, trained = command(
            "cover", mosaic, folder / "pictures", "--chip", CHIP, "--stride", stride, "--no-map",
            "--model", "lenet:epochs=1", "--folds", 2, "-o", model.parent, "--overwrite",
        )  # fmt: skip
        ours, mapped = command(
            "predict", model, mosaic, "--workers", 1, "--device", "cpu",
            "-o", folder / "map", "--overwrite",
        )  # fmt: skip
        work = f"LeNet map of {MAP_SIDE**2 / 1e6:.0f} Mpx, stride {stride}, s"
        for peer, layout in PEERS.items():
            yield Row(work, ours, peer, plain_map(mosaic, stride, layout), "2.5x")
    yield Row("Peak GB of `cover` and `predict`", max(trained, mapped), target="2")


def rows(folder: Path) -> Iterator[Row]:
    colours = simulated.photograph(simulation.render(simulation.grow_forest(500, seed=7), PIXEL_M))
    pictures, classes = example_pictures(colours)
    for number, (picture, code) in enumerate(zip(pictures, classes, strict=True)):
        path = folder / "pictures" / ("dull", "green")[code] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        simulated.write_picture(path, picture)
    yield from training(pictures, classes)
    yield from mapping(folder, colours)
