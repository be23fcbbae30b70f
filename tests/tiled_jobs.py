"""A small run of each command that works by tiles, and what it gives when left alone."""

from contextlib import contextmanager
from functools import cache, partial
from itertools import count

import geopandas as gpd
import laspy
import numpy as np
import pytest
from making import NORTH, UTM, WEST, at, box, noise, read_map, write_raster
from PIL import Image
from pyproj import CRS

import standwise
from standwise.parallel import display, setting

NAMES = ("features", "predict", "biomass", "species", "crowns", "cover", "points", "cloud")


def write_cloud(path):
    """With an outlier in each corner, and four points of noise, for the notes to count."""
    random = np.random.default_rng(0)
    x, y, height = random.uniform(0, [[64], [64], [12]], (3, 20_000))
    is_ground = random.random(len(x)) < 0.3
    height[is_ground] = 0
    x[:4], y[:4], height[:4], is_ground[:4] = [5, 5, 60, 60], [5, 60, 5, 60], 400, False
    header = laspy.LasHeader(point_format=6)
    header.offsets = np.array([WEST, NORTH, 0])
    header.add_crs(CRS(UTM))
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = WEST + x, NORTH - y, 100 + height
    cloud.classification = np.where(np.arange(len(x)) % 5000 == 9, 7, np.where(is_ground, 2, 1))
    cloud.write(path)
    return path


@pytest.fixture(scope="session")
def jobs(forest, mapped, tmp_path_factory):
    """By name: a function of the output folder and any options, and its undisturbed result."""
    folder = tmp_path_factory.mktemp("jobs")
    values = noise(3, 96, 96) // 2 + 1
    values[0, :, 48:] += 100
    image = write_raster(folder / "image.tif", values, at())
    places = [(left, top) for left in range(2, 96, 16) for top in range(2, 96, 16)]
    names = ["heath" if left < 48 else "bog" for left, _ in places]
    crowns = gpd.GeoDataFrame({"kind": names}, geometry=[box(*at, 12) for at in places], crs=UTM)
    for number, (left, top) in enumerate(places[::4]):
        path = folder / "pictures" / names[4 * number] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(values[:, top : top + 12, left : left + 12].transpose(1, 2, 0)).save(path)
    quick = {"model": "lda", "folds": 2, "features": ["bands"], "tile_size": 32}
    species = partial(standwise.species, image, crowns, target="kind", probabilities=True, **quick)
    cloud = write_cloud(folder / "cloud.las")
    runs = {
        "features": lambda output, **options: standwise.features(
            forest.image,
            output=output / "f.tif",
            **{"features": ["glcm:window=5,bands=nir"], "tile_size": 128, **options},
        ),
        "predict": partial(standwise.predict, mapped.model, forest.image, tile_size=100),
        "biomass": partial(
            standwise.biomass, forest.image, forest.sheet, tile_size=100, folds=2, **forest.options
        ),
        "species": species,
        "crowns": partial(species, by="vote", segments=crowns),
        "cover": partial(standwise.cover, image, folder / "pictures", chip=8, **quick),
        "points": partial(standwise.points, cloud, tile_size=32),
        # Nothing but its tiles reads the cloud.
        "cloud": lambda output, **options: standwise.features(
            cloud, output=output / "f.tif", features=["bands:bands=chm"], tile_size=20, **options
        ),
    }

    @cache
    def job(name):
        return runs[name], runs[name](output=folder / name)

    return job


@pytest.fixture(autouse=True)
def no_reports(monkeypatch):
    for module in ("training.road", "predict"):
        monkeypatch.setattr(f"standwise.jobs.{module}.write_report", lambda *_, **__: None)


def assert_same(result, expected):
    assert [path.name for path in result.files] == [path.name for path in expected.files]
    for ours, theirs in zip(result.files, expected.files, strict=True):
        if ours.suffix == ".tif":
            np.testing.assert_array_equal(read_map(ours), read_map(theirs))
        elif ours.suffix == ".csv":
            assert ours.read_bytes() == theirs.read_bytes()
    assert (result.summary, result.notes) == (expected.summary, expected.notes)
    assert getattr(result, "mapped", None) == getattr(expected, "mapped", None)
    assert not list(result.files[0].parent.glob(".unfinished*"))


def watching(action):
    """Call `action` with the number of tiles done so far: 0 before the first, then after each."""
    done = count()

    @contextmanager
    def shown(title, total):
        is_tiles = title in ("Mapping", "Measuring heights", "Classifying segments")
        if is_tiles:
            action(next(done))
        yield lambda parts, epochs: is_tiles and action(next(done))

    return setting(display, shown)
