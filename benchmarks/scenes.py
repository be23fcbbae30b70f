"""The simulated inputs that the suites share."""

from functools import cache
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

from standwise import simulation
from standwise.io.writing import simulated

PIXEL_M, SIDE = 1.2, 1024  # Dong's pixel size


@cache
def forest() -> simulation.Forest:
    return simulation.grow_forest(SIDE * PIXEL_M, seed=7)


@cache
def image() -> np.ndarray:
    """(4, SIDE, SIDE) uint16."""
    return simulation.render(forest(), PIXEL_M).image[:, :SIDE, :SIDE]


def write_mosaic(path: Path, side: int, pixel_m: float = PIXEL_M, bands: int = 4) -> Path:
    """The image repeated to any size, as a tiled and compressed GeoTIFF."""
    transform = Affine(pixel_m, 0, simulated.WEST, 0, -pixel_m, simulated.SOUTH + forest().size_m)
    with rasterio.open(
        path, "w", "GTiff", side, side, bands, f"EPSG:{simulated.EPSG}", transform, "uint16",
        tiled=True, compress="deflate", zlevel=1, bigtiff="if_safer", num_threads="all_cpus",
    ) as dataset:  # fmt: skip
        dataset.descriptions = simulation.BAND_NAMES[-bands:]
        for top in range(0, side, SIDE):
            for left in range(0, side, SIDE):
                part = image()[-bands:, : side - top, : side - left]
                dataset.write(
                    part, window=((top, top + part.shape[1]), (left, left + part.shape[2]))
                )
    return path
