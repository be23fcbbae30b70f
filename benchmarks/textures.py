"""GLCM at 32 levels in four directions, in seconds per million pixels."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import standwise
from benchmarks import scenes
from benchmarks.measuring import Row, peer_script, peer_seconds, seconds
from standwise.io.writing.simulated import write_raster
from standwise.methods.images import grey_range

# Peers are timed on a part of the image, which is quicker and favours them: their edges are cheap.
PEER_SIDE = 512


def grey(band: np.ndarray) -> np.ndarray:
    """The levels that we use, so that a peer does the same work."""
    low, high = grey_range(band.astype(float))
    return np.clip(32 * (band - low) / (high - low), 0, 31).astype(np.uint8)[:PEER_SIDE, :PEER_SIDE]


def per_mpx(time: float | None) -> float | None:
    return time and time / PEER_SIDE**2 * 1e6


def xarray_spatial(band: np.ndarray, window: int, folder: Path) -> float | None:
    np.save(folder / "band.npy", grey(band))
    script = peer_script("xarray_spatial_glcm.py")
    return per_mpx(peer_seconds("python", script, folder / "band.npy", window))


def grass(band: np.ndarray, window: int, folder: Path) -> float | None:
    path = folder / "band.tif"
    write_raster(path, grey(band)[None], 1, scenes.forest(), ("grey",))
    session = "--tmp-location", path, "--exec", sys.executable, peer_script("grass_module.py"), path
    module = "r.texture", "input=image", "output=t", f"size={window}"
    # The six of our statistics that GRASS has, and the sum average, which is twice our mean.
    return per_mpx(
        peer_seconds("grass", *session, *module, "method=asm,contrast,corr,var,idm,entr,sa")
    )


def rows(folder: Path) -> Iterator[Row]:
    band = scenes.image()[3]
    for window in (5, 13, 37, 53):
        ours = seconds(lambda window=window: standwise.glcm(band, window)) / band.size * 1e6
        work = f"GLCM, window {window}, s/Mpx"
        if window == 5:
            yield Row(work, ours, "GRASS r.texture", grass(band, window, folder), "50x")
        target = "50x" if window == 5 else "100x"
        yield Row(work, ours, "xarray-spatial", xarray_spatial(band, window, folder), target)
