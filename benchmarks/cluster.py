"""Dong's map on two Dask workers against two threads, and what each step of a map costs."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import rasterio
from distributed import Client, LocalCluster

import standwise
from benchmarks import forests, scenes
from benchmarks.measuring import Row, seconds
from standwise.cluster import use_cluster
from standwise.io.grid import Window
from standwise.io.writing.blocks import Pyramid
from standwise.io.writing.journal import Journal, make_record
from standwise.io.writing.simulated import write_plots
from standwise.parallel import display, on_workers, setting

SIDE, TILE, SENT_TILES = 6144, 512, 400
TILE_MPX = TILE**2 / 1e6


def step_seconds(work: Callable[[], object]) -> Counter[str]:
    """Wall time by the title of each step that shows progress."""
    times: Counter[str] = Counter()

    @contextmanager
    def timed(title: str, total: int | None) -> Iterator[Callable[[int, int], None]]:
        start = time.perf_counter()
        yield lambda parts, epochs: None
        times[title] += time.perf_counter() - start

    with setting(display, timed):
        work()
    return times


def tile_costs(path: Path, client: Client) -> tuple[float, float, float, float]:
    """For a million pixels of a map: megabytes, and seconds to compress, transfer and store."""
    window = Window(0, 0, TILE, TILE)
    with rasterio.open(path) as dataset:
        values, pyramid = dataset.read(window=window.ranges), Pyramid(dataset.shape, dataset.count)

    def compress() -> bytes:
        return make_record(None, [piece.content for piece in pyramid.pieces(window, values)])

    record = compress()

    def transfer() -> None:
        with use_cluster(client):
            for _ in on_workers(lambda _: record, range(SENT_TILES), "Sending"):
                pass

    def store() -> None:
        with path.with_name("tiles").open("w+b") as file:
            journal = Journal(file)
            for _ in range(SENT_TILES):
                journal.add(record)
            os.fsync(file.fileno())

    costs = (
        len(record) / 1e6,
        seconds(compress),
        *(seconds(f) / SENT_TILES for f in (transfer, store)),
    )
    return tuple(cost / TILE_MPX for cost in costs)


def rows(folder: Path) -> Iterator[Row]:
    image, mpx = scenes.write_mosaic(folder / "image.tif", SIDE), SIDE**2 / 1e6
    small = scenes.write_mosaic(folder / "small.tif", scenes.SIDE)
    write_plots(folder / "plots.csv", forests.plots())
    model = standwise.biomass(
        small, folder / "plots.csv", target="agb_mg_ha", plot_side=6, cell="pixel", model="rf",
        features=["bands", "glcm:window=37,directions=each"], output=folder / "trained",
    ).model  # fmt: skip

    def predict(source: Path = image, **options: object) -> None:
        standwise.predict(model, source, output=folder / "map", overwrite=True, **options)

    threads = seconds(lambda: predict(workers=2), 1) / mpx
    steps = step_seconds(lambda: predict(workers=1))
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):  # fmt: skip
        predict(small, scheduler=client)  # so that the workers' imports are left out too
        workers = seconds(lambda: predict(scheduler=client, workers=2), 1) / mpx
        size, compress, transfer, store = tile_costs(folder / "map" / "map.tif", client)

    work = f"Dong's map, {mpx:.0f} Mpx, two Dask workers, s/Mpx"
    yield Row(work, workers, "two threads", threads, "0.85x")
    yield Row("Worker: read and compute, s/Mpx", steps["Mapping"] / mpx - compress - store)
    yield Row("Worker: compress, s/Mpx", compress)
    yield Row("Sent to the writer, MB/Mpx", size)
    yield Row("Writer: schedule and receive over loopback, s/Mpx", transfer)
    yield Row("Writer: store on disk, s/Mpx", store)
    finishing = steps["Adding overviews"] + steps["Writing map.tif"]
    yield Row("Afterwards: last overviews and copy, s/Mpx", finishing / mpx)
    yield Row("Afterwards: totals, s/Mpx", steps["Totals"] / mpx)
