"""Whole commands, on all cores: start-up, the demo, and how time and memory grow with the input."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from affine import Affine

from benchmarks import scenes
from benchmarks.measuring import Row, command
from standwise import simulation
from standwise.io.writing.simulated import EPSG, SOUTH, WEST

PIXEL_M = 0.5
SMALL, LARGE = (10_000, 10_000), (31_623, 31_623)  # rows and columns
WIDE = 2_500, 40_000
CUBE_BANDS, CUBE_SIDES = 369, (640, 1280)
TILES, TILE_SIDE, SPREAD_M = 2000, 200, 50_000
DEFLATED = {"compress": "deflate", "zlevel": 1, "bigtiff": "if_safer", "num_threads": "all_cpus"}


def rows(folder: Path) -> Iterator[Row]:
    yield Row("`--help`, s", min(command("--help")[0] for _ in range(3)), target="0.3")
    demo = min(command("demo", "-o", folder / "demo", "--overwrite")[0] for _ in range(2))
    yield Row("`demo`, s", demo, target="30")
    for part in (_growth, _strips, _scattered, _cube):
        yield from part(folder)
        for path in folder.glob("*.tif"):
            path.unlink()


def _growth(folder: Path) -> Iterator[Row]:
    found = []
    for shape in (SMALL, LARGE):
        image = _write(folder / "image.tif", scenes.image(), shape, tiled=True)
        job, size = _biomass(image, shape, folder), _size(shape)
        time, _ = command(*job, "--model", "rf", "--no-map", "-o", folder / "scores")
        yield Row(f"`biomass --model rf --no-map`, {size}, 60 plots, s", time, target="15")
        if not found:
            yield from _both(f"`biomass`, {size}, 60 plots", command(*job, "-o", folder / "model"))
        found.append(_predict(folder, image))
        yield from _both(f"`predict`, {size}", found[-1])
    yield from _ratios(f"{_size(LARGE)} against {_size(SMALL)}", *found, "11", "1.2")


def _strips(folder: Path) -> Iterator[Row]:
    found = []
    for kind in ("tiled", "striped"):
        image = _write(folder / f"{kind}.tif", scenes.image(), WIDE, tiled=kind == "tiled")
        found.append(_predict(folder, image))
        yield from _both(f"`predict`, {_size(WIDE)}, {WIDE[1]:,} columns, {kind}", found[-1])
    yield from _ratios("Striped against tiled", *found, "1.5", "1.2")


def _scattered(folder: Path) -> Iterator[Row]:
    """The same pixels as one image, and as tiles at random places."""
    side = round(TILE_SIDE * TILES**0.5)
    whole = _predict(folder, _write(folder / "whole.tif", scenes.image(), (side, side), tiled=True))
    (tiles := folder / "tiles").mkdir()
    random, across = np.random.default_rng(0), int(SPREAD_M / PIXEL_M / TILE_SIDE)
    for place in random.choice(across**2, TILES, replace=False):
        top, left = random.integers(0, scenes.SIDE - TILE_SIDE, 2)
        corner = [TILE_SIDE * int(step) for step in divmod(place, across)]
        _write(tiles / f"{place}.tif", scenes.image()[:, top:, left:], (TILE_SIDE,) * 2, corner)
    found = _predict(folder, tiles)
    shutil.rmtree(tiles)
    work = f"{TILES:,} tiles of {TILE_SIDE} × {TILE_SIDE} over {SPREAD_M / 1000:g} km"
    yield from _both(f"`predict`, {work}", found)
    yield from _ratios("Those tiles against one image of their area", whole, found, "", "")


def _cube(folder: Path) -> Iterator[Row]:
    random, found = np.random.default_rng(0), []
    mixing = random.dirichlet(np.ones(4), CUBE_BANDS).astype(np.float32)
    spectra = np.tensordot(mixing, scenes.image()[:, :256, :256], 1).astype(np.uint16)
    spectra += random.integers(0, 16, spectra.shape, np.uint16)
    for side in CUBE_SIDES:
        cube = _write(folder / "cube.tif", spectra, (side, side), interleave="band", compress=None)
        job = "features", cube, "-f", "mnf", "-o", folder / "mnf.tif", "--overwrite"
        if not found:
            command(*job)  # compiles its kernels
        found.append(command(*job))
        size = f"{CUBE_BANDS} bands, {_size((side, side))}"
        yield from _both(f"`features -f mnf`, {size}", found[-1])
    growth = (CUBE_SIDES[1] / CUBE_SIDES[0]) ** 2
    yield from _ratios(f"A cube {growth:g} times as large", *found, f"{1.1 * growth:g}", "1.2")


def _write(path: Path, pattern: np.ndarray, shape, corner=(0, 0), **options) -> Path:
    """A pattern repeated to any shape, with its corner at a row and column of the ground."""
    (height, width), (bands, step, _) = shape, pattern.shape
    transform = Affine(PIXEL_M, 0, WEST, 0, -PIXEL_M, SOUTH) @ Affine.translation(*corner[::-1])
    row = pattern[:, :height].take(np.arange(width), axis=2, mode="wrap")
    with rasterio.open(
        path, "w", "GTiff", width, height, bands, f"EPSG:{EPSG}", transform, pattern.dtype,
        **DEFLATED | options,
    ) as dataset:  # fmt: skip
        if bands == len(simulation.BAND_NAMES):
            dataset.descriptions = simulation.BAND_NAMES
        for top in range(0, height, step):
            part = row[:, : height - top]
            dataset.write(part, window=((top, top + part.shape[1]), (0, width)))
    return path


def _biomass(image: Path, shape: tuple[int, int], folder: Path) -> tuple[object, ...]:
    random = np.random.default_rng(0)
    down, east = random.uniform(20, np.multiply(shape, PIXEL_M) - 20, (60, 2)).T
    plots = {"x": WEST + east, "y": SOUTH - down, "agb": random.uniform(0, 400, 60)}
    pd.DataFrame(plots).to_csv(sheet := folder / "plots.csv", index=False)
    return "biomass", image, sheet, "--target", "agb", "--plot-side", 20, "--overwrite"


def _predict(folder: Path, source: Path) -> tuple[float, float]:
    model = folder / "model" / "model.standwise"
    return command("predict", model, source, "-o", folder / "map", "--overwrite")


def _size(shape: tuple[int, int]) -> str:
    return f"{float(f'{shape[0] * shape[1] / 1e6:.2g}'):,g} Mpx"


def _both(work: str, found: tuple[float, float]) -> Iterator[Row]:
    yield Row(f"{work}, s", found[0])
    yield Row(f"{work}, peak GB", found[1], target="1.5")


def _ratios(work: str, first, second, time_target: str, memory_target: str) -> Iterator[Row]:
    yield Row(f"{work}, ratio of times", second[0] / first[0], target=time_target)
    yield Row(f"{work}, ratio of peaks", second[1] / first[1], target=memory_target)
