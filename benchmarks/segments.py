"""Region merging against GRASS at a similar number of segments, and on 100 million pixels."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import scenes
from benchmarks.measuring import Row, command, peer_script, seconds
from standwise.commands.segment import segment
from standwise.io.writing.simulated import write_raster
from standwise.methods.merging import merge_regions
from standwise.simulation.canopy import canopy_surface

SIDE, LARGE_SIDE = scenes.SIDE, 10_000


def grass(path: Path, count: int) -> tuple[str, float | None]:
    """The peer's name with its number of segments, and its seconds for labels alone."""
    if (program := shutil.which("grass")) is None:
        return "GRASS i.segment", None
    script = sys.executable, peer_script("grass_segment.py"), path, str(count)
    session = [program, "--tmp-location", path, "--exec", *script]
    theirs, time = subprocess.check_output(session, stderr=subprocess.DEVNULL).split()[-2:]
    return f"GRASS i.segment, {int(theirs):,} regions", float(time) / SIDE**2 * 1e6


def rows(folder: Path) -> Iterator[Row]:
    image, path = scenes.image()[:, :SIDE, :SIDE], scenes.write_mosaic(folder / "image.tif", SIDE)
    options = {"output": folder / "segments.gpkg", "overwrite": True, "workers": 1}
    count, mpx = merge_regions(image).max(), SIDE**2 / 1e6
    peer = grass(path, count)
    ours = seconds(lambda: merge_regions(image)) / mpx
    yield Row(f"Region merging, 4 bands, {count:,} regions, s/Mpx", ours, *peer, "4x")
    ours = seconds(lambda: segment(path, **options)) / mpx
    yield Row("The same by tiles, from file to polygons, s/Mpx", ours, *peer, "4x")

    chm = canopy_surface(scenes.forest(), 0.5)[0][None, : 2 * SIDE, : 2 * SIDE]
    write_raster(folder / "chm.tif", chm, 0.5, scenes.forest(), ("chm",))
    ours = seconds(lambda: segment(folder / "chm.tif", **options)) / chm.size * 1e6
    yield Row("Crowns at 0.5 m, from file to polygons, s/Mpx", ours)

    large = scenes.write_mosaic(folder / "large.tif", LARGE_SIDE)
    time, peak = command("segment", large, "-o", folder / "large.gpkg")
    work = f"`segment`, {LARGE_SIDE**2 / 1e6:.3g} Mpx, all cores"
    yield Row(f"{work}, s", time)
    yield Row(f"{work}, peak GB", peak, target="4")
