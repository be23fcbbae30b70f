"""Small input files, made on the spot."""

import warnings
from contextlib import ExitStack
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from typer.testing import CliRunner

from standwise.cli.main import app
from standwise.io.scenes.scene import open_scene

WEST, NORTH, UTM = 500_000, 4_000_000, "EPSG:32617"
SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_real_data = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the real data sets are not in ../shared/data"
)


def at(pixel=1.0, west=WEST, north=NORTH):
    return Affine(pixel, 0, west, 0, -pixel, north)


def write_raster(path, values, transform=None, crs=UTM, names=None, **profile):
    values = values.reshape(-1, *values.shape[-2:])
    count, height, width = values.shape
    profile = {"driver": "GTiff", "transform": at() if transform is None else transform, **profile}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(
            path,
            "w",
            width=width,
            height=height,
            count=count,
            dtype=values.dtype,
            crs=crs,
            **profile,
        ) as dataset:
            dataset.write(values)
            if names:
                dataset.descriptions = names
    return path


def write_shapes(path, shapes, crs=UTM, **columns):
    gpd.GeoDataFrame(columns, geometry=list(shapes), crs=crs).to_file(path)
    return path


def box(left, top, width, height=None):
    """A rectangle, in metres right and down from (WEST, NORTH)."""
    return shapely.box(
        WEST + left, NORTH - top - (height or width), WEST + left + width, NORTH - top
    )


def noise(*shape, dtype=np.uint8, seed=0):
    """Values from 1 to 254, so that none looks like nodata."""
    return np.random.default_rng(seed).integers(1, 255, shape).astype(dtype)


def read_scene(source, resolution=None, **options):
    """The whole of a scene, and the scene."""
    with ExitStack() as resources, warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        scene = open_scene(source, resources, **options)
        scene = scene.at(resolution) if resolution else scene
        return scene.read(scene.grid.window, [band.label for band in scene.bands]).values, scene


def read_map(path):
    with rasterio.open(path) as dataset:
        return dataset.read()


def run(*arguments):
    """The command line, in this process. A crash is raised; a refusal is returned."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
