"""From a LAS file to a raster in memory, in seconds per million points, and one large cloud."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import laspy
import numpy as np
from affine import Affine

from benchmarks.measuring import Row, command, peer_script, peer_seconds, seconds
from standwise import simulation
from standwise.io.clouds.cloud import open_cloud
from standwise.io.grid import Grid
from standwise.io.writing.simulated import SOUTH, WEST, write_cloud
from standwise.methods.point_metrics import highest, point_metrics

SIDE_M, PULSES_PER_M2, LARGE_POINTS = 400, 8, 50_000_000


def make_raster(path: Path, kind: str, size_m: float) -> np.ndarray:
    side = round(SIDE_M / size_m)
    grid = Grid(None, Affine(size_m, 0, WEST, 0, -size_m, SOUTH + SIDE_M), side, side)
    bounds = WEST, SOUTH, WEST + SIDE_M, SOUTH + SIDE_M
    with ExitStack() as resources:
        cloud = open_cloud(path, resources)
        if kind == "terrain":  # and every point's height, which lidR is not asked for
            x, y = grid.transform @ tuple(np.indices((side, side))[::-1].reshape(2, -1) + 0.5)
            return cloud.survey(bounds, x, y)[1]
        points = cloud.heights(bounds)
    row, column = points.pixels(grid)
    if kind == "chm":
        return highest(row, column, points.height, (side, side))
    return point_metrics(row * side + column, points.height, points.is_first, side**2)


def write_repeated(path: Path, tile: Path, count: int) -> None:
    """One file of at least `count` points, from copies of a tile side by side."""
    cloud = laspy.read(tile)
    copies = -(-count // len(cloud))
    x, y, step = cloud.X.copy(), cloud.Y.copy(), round(SIDE_M / cloud.header.scales[0])
    with laspy.open(path, "w", header=cloud.header) as writer:
        for copy in range(copies):
            row, column = divmod(copy, round(copies**0.5))
            cloud.X, cloud.Y = x + column * step, y + row * step
            writer.write_points(cloud.points)


def rows(folder: Path) -> Iterator[Row]:
    forest = simulation.grow_forest(SIDE_M, seed=7)
    scan = simulation.scan(forest, PULSES_PER_M2)
    elevations, heights = folder / "elevations.las", folder / "heights.las"
    write_cloud(elevations, scan)
    write_cloud(heights, replace(scan, z=(scan.z - forest.ground(scan.x, scan.y)).clip(0)))
    millions = len(scan.z) / 1e6
    for work, path, kind, size_m, target in (
        ("Point metrics at 5 m", heights, "metrics", 5, "5x"),
        ("Canopy heights at 0.5 m", heights, "chm", 0.5, "5x"),
        ("Terrain model at 1 m", elevations, "terrain", 1, "2x"),
    ):
        ours = seconds(partial(make_raster, path, kind, size_m)) / millions
        theirs = peer_seconds("Rscript", peer_script("lidr_points.R"), path, kind)
        yield Row(f"{work}, s/Mpt", ours, "lidR", theirs and theirs / millions, target)

    write_repeated(folder / "large.las", elevations, LARGE_POINTS)
    time, peak = command("points", folder / "large.las", "-o", folder / "large")
    yield Row(f"`points`, {LARGE_POINTS / 1e6:g} million points, s", time)
    yield Row(f"`points`, {LARGE_POINTS / 1e6:g} million points, peak GB", peak, target="2")
