"""Local Moran, FOTO and MNF on arrays, and GLCM through the command, in s per million pixels."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import standwise
from benchmarks import scenes, textures
from benchmarks.measuring import Row, command, peer_script, peer_seconds, seconds
from standwise.io.writing.simulated import write_raster


def saved(band: np.ndarray, folder: Path) -> Path:
    write_raster(folder / "band.tif", band[None], 1, scenes.forest(), ("band",))
    return folder / "band.tif"


def per_mpx(time: float | None, pixels: int) -> float | None:
    return time and time / pixels * 1e6


def moran(folder: Path, window: int, target: str) -> Row:
    band = scenes.image()[3].astype(np.float32)
    theirs = peer_seconds("Rscript", peer_script("terra_moran.R"), saved(band, folder), window)
    ours = seconds(lambda: standwise.moran(band, window))
    return Row(
        f"Local Moran, window {window}, s/Mpx",
        per_mpx(ours, band.size),
        "R terra",
        per_mpx(theirs, band.size),
        target,
    )


def foto(folder: Path, band: np.ndarray, method: str, target: str) -> Row:
    theirs = peer_seconds("python", peer_script("fototex_foto.py"), saved(band, folder), 25, method)
    ours = seconds(lambda: standwise.foto(band, 25, stride=1 if method == "moving" else None))
    return Row(
        f"FOTO, window 25, {method}, s/Mpx",
        per_mpx(ours, band.size),
        "fototex",
        per_mpx(theirs, band.size),
        target,
    )


def mnf() -> Row:
    random = np.random.default_rng(0)
    cube = np.tensordot(random.random((128, 4), np.float32), scenes.image()[:, :700, :700], 1)
    cube += 20 * random.standard_normal(cube.shape, np.float32)
    ours, theirs = seconds(lambda: standwise.mnf(cube, 8)), None
    try:
        import spectral
    except ImportError:
        pass
    else:
        pixels = np.ascontiguousarray(cube.transpose(1, 2, 0))
        theirs = seconds(
            lambda: spectral.mnf(
                spectral.calc_stats(pixels), spectral.noise_from_diffs(pixels)
            ).reduce(pixels, num=8),
            2,
        )
    return Row(
        "MNF, 128 bands, s/Mpx",
        per_mpx(ours, cube[0].size),
        "Spectral Python",
        per_mpx(theirs, cube[0].size),
        "3x",
    )


def glcm_command(folder: Path) -> Row:
    image = scenes.write_mosaic(folder / "image.tif", 4096, bands=1)
    job = (
        "features",
        image,
        "-f",
        "glcm:window=37",
        "--workers",
        1,
        "--overwrite",
        "-o",
        folder / "glcm.tif",
    )
    ours = per_mpx(min(command(*job)[0] for _ in range(2)), 4096**2)
    theirs = textures.xarray_spatial(scenes.image()[3], 37, folder)
    return Row(
        "`features -f glcm:window=37`, 17 Mpx, one worker, s/Mpx",
        ours,
        "xarray-spatial",
        theirs,
        "40x",
    )


def rows(folder: Path) -> Iterator[Row]:
    yield moran(folder, 5, "10x")
    yield moran(folder, 53, "300x")
    band = scenes.image()[3].astype(np.float32)
    yield foto(folder, np.tile(band, (4, 4)), "block", "10x")
    yield foto(folder, band[:500, :500], "moving", "25x")
    yield mnf()
    yield glcm_command(folder)
