"""Dong's best map: 4 bands, 132 features at window 37 and 500 trees, for every pixel."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import forests, scenes, textures
from benchmarks.measuring import Row, command
from standwise.io.writing.simulated import write_plots

SIDE = 6144


def chained_peers(folder: Path) -> float | None:
    """Seconds per million pixels for the peers' computing alone, with no files."""
    forest, planes = forests.fitted(37)
    times = [textures.xarray_spatial(band, 37, folder) for band in scenes.image()]
    per_tree = forests.daal4py(forest, forests.as_table(planes))
    return None if None in (*times, per_tree) else sum(times) + per_tree * forests.TREES / 1000


def rows(folder: Path) -> Iterator[Row]:
    image = scenes.write_mosaic(folder / "image.tif", SIDE)
    write_plots(folder / "plots.csv", forests.plots())
    small = scenes.write_mosaic(folder / "small.tif", scenes.SIDE)
    features = "-f", "bands", "-f", "glcm:window=37,directions=each"
    training = "--target", "agb_mg_ha", "--plot-side", 6, "--cell", "pixel", "--model", "rf"
    command("biomass", small, folder / "plots.csv", *training, *features, "-o", folder / "trained")

    model = folder / "trained" / "model.standwise"
    one, two = (
        command("predict", model, image, "--workers", workers, "-o", folder / str(workers))[0]
        / SIDE**2
        * 1e6
        for workers in (1, 2)
    )
    work = f"Dong's map by `predict`, {SIDE**2 / 1e6:.0f} Mpx"
    yield Row(
        f"{work}, one worker, s/Mpx", one, "xarray-spatial + daal4py", chained_peers(folder), "40x"
    )
    yield Row(f"{work}, two workers, s/Mpx", two, "one worker", one, "1.7x")
