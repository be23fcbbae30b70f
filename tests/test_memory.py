"""The memory budget, the worker count, and the stated limits."""

import builtins
import io
import json
import os
import re
import threading
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from making import UTM, at, noise, read_map, read_scene, write_raster

import standwise
from standwise import Image, StandwiseError, limits, memory
from standwise.io.grid import Window
from standwise.io.scenes.scene import open_scene
from standwise.parallel import use_workers, worker_count
from standwise.pipeline.areas import Areas
from standwise.pipeline.features.registry import parse_feature
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.model_file import load_model
from standwise.pipeline.survey import Survey


@pytest.fixture(scope="module")
def cube():
    with ExitStack() as resources:
        yield open_scene(Image(noise(24, 260, 260, dtype=np.uint16), at(), UTM), resources)


def fitted(scene, text):
    return Stack.fit([parse_feature(text)], Survey(scene, by_pixel=True))


@pytest.mark.parametrize(("text", "size"), [("4GB", 4e9), ("500 MB", 5e8), ("2gib", 2**31)])
def test_a_budget_is_read_as_typed(text, size):
    with memory.use_memory(text):
        assert memory.budget() == size
        assert memory.gdal_cache_bytes() < size / 4


@pytest.mark.parametrize("text", ["4", "lots", "-1GB", "10MB", ""])
def test_a_budget_that_cannot_be_meant_is_refused(text):
    with pytest.raises(StandwiseError, match="--memory"), memory.use_memory(text):
        pass


@pytest.mark.parametrize(
    ("group", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "2000"}),
        ("3:cpu:/\n2:memory:/docker/a", {"memory/memory.limit_in_bytes": "2000"}),
    ],
)
def test_a_containers_memory_limit_is_found(tmp_path, group, files):
    assert memory.group_limits(tmp_path) == []
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": group, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory.group_limits(tmp_path) == [2000]


def test_the_default_budget_is_half_of_a_containers(monkeypatch):
    monkeypatch.setattr(memory, "group_limits", lambda: [1200 * memory.MB])
    assert memory._default.__wrapped__() == 600 * memory.MB


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
@pytest.mark.parametrize(("cores", "quota", "workers"), [(3, "max", 3), (64, "500000", 5)])
def test_the_default_workers_follow_affinity_and_a_containers_quota(
    monkeypatch, cores, quota, workers
):
    limit, exists, open_file = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
    monkeypatch.setattr(os.path, "exists", lambda path: path == limit or exists(path))
    monkeypatch.setattr(
        builtins,
        "open",
        lambda path, *more, **options: (
            io.StringIO(f"{quota} 100000") if path == limit else open_file(path, *more, **options)
        ),
    )
    with use_workers(None):
        assert worker_count.get() == workers


def test_tiles_follow_the_features_the_margin_the_workers_and_the_budget(cube):
    def side(text, budget="8GB", workers=2):
        with memory.use_memory(budget), use_workers(workers):
            stack = fitted(cube, text)
            return stack.sizing.fitting_side(stack.tile_side, in_cells=False)

    many = "glcm:window=5+7+9+11,directions=each"
    assert side("glcm:window=37") == 512
    assert side("moran:window=401") == 1024
    assert 512 > side(many) > side(many, workers=32) > side(many, "500MB", 8)


@pytest.mark.parametrize(
    "text",
    [
        "bands",
        "normalised",
        "mnf",
        "glcm:window=37",
        "glcm:directions=each,statistics=mean",
        "geary:window=101",
        "foto:window=60,spectra=true",
    ],
)
@pytest.mark.parametrize("in_cells", [False, True])
def test_a_tile_takes_no_more_than_was_reckoned(cube, text, in_cells):
    stack, window = fitted(cube, text), Window(0, 0, 192, 192)
    areas = Areas.of_cells(Window(0, 0, 12, 12), 16) if in_cells else None
    stack.compute(stack.read(cube, window), areas)
    tracemalloc.start()
    stack.compute(stack.read(cube, window), areas)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    reckoned = stack.sizing.tile_bytes(192, in_cells)
    assert reckoned / 8 < peak < reckoned


def test_a_budget_too_small_names_what_would_do(cube):
    text = "moran:window=801"
    with memory.use_memory("600MB"), use_workers(8), pytest.raises(StandwiseError) as refusal:
        fitted(cube, text)
    budget, workers = re.search(r"--memory (\S+), --workers (\d+)", str(refusal.value)).groups()
    for enough in ((budget, 8), ("600MB", int(workers))):
        with memory.use_memory(enough[0]), use_workers(enough[1]):
            stack = fitted(cube, text)
    with memory.use_memory("600MB"), pytest.raises(StandwiseError, match="9,000 × 9,000"):
        stack.read(cube, Window(0, 0, 9000, 9000))


def test_work_that_would_pass_the_budget_waits_its_turn():
    entered = threading.Event()

    def work(size):
        with memory.taking_turns(size, 10):
            entered.set()

    with ThreadPoolExecutor(1) as pool, memory.taking_turns(6, 10):
        pool.submit(work, 4).result()
        entered.clear()
        pool.submit(work, 50)
        assert not entered.wait(0.1)
    assert entered.is_set()


def test_the_budget_changes_no_pixel(forest, tmp_path):
    for budget, workers in (("8GB", 1), ("500MB", 24)):
        standwise.features(
            forest.image, features=["bands", "glcm:window=9"], resolution=1.3, memory=budget,
            workers=workers, output=tmp_path / f"{workers}.tif",
        )  # fmt: skip
    np.testing.assert_array_equal(read_map(tmp_path / "1.tif"), read_map(tmp_path / "24.tif"))


def test_too_many_bands_or_features_are_refused(cube, tmp_path):
    values = noise(limits.MAX_BANDS + 1, 2, 2)
    for source in (values, write_raster(tmp_path / "a.tif", values)):
        with pytest.raises(StandwiseError, match="2,001 bands, and the limit is 2,000"):
            read_scene(source)
    windows = "+".join(map(str, range(3, 502, 2)))
    with pytest.raises(StandwiseError, match="features, and the limit is 20,000"):
        fitted(cube, f"glcm:window={windows},directions=each")


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("entry", "method", "stated", "message"),
    [
        (npy(np.zeros(5)), zipfile.ZIP_DEFLATED, 4_100_000_000, "limit is 4,000,000,000"),
        (npy(np.zeros(5)), zipfile.ZIP_DEFLATED, 3_000_000_000, "times its size"),
        (npy(np.zeros(1)) + bytes(20_000_000), zipfile.ZIP_DEFLATED, 1000, "damaged"),
        (npy(np.zeros(5)), zipfile.ZIP_BZIP2, None, "unknown compression"),
        (npy(np.zeros(5, np.int8)), zipfile.ZIP_DEFLATED, None, "malformed array"),
    ],
    ids=["huge", "bomb", "understated", "bzip2", "narrow"],
)
def test_a_model_file_is_refused_before_it_takes_memory(tmp_path, entry, method, stated, message):
    with zipfile.ZipFile(path := tmp_path / "m.standwise", "w", method) as archive:
        archive.writestr("model.json", json.dumps({"format": 1, "model": {"$array": "a"}}))
        archive.writestr("a", entry)
        archive.getinfo("a").file_size = stated or len(entry)
    tracemalloc.start()
    with pytest.raises(StandwiseError, match=message):
        load_model(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000


def test_the_docs_state_every_limit():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
    for name, limit in vars(limits).items():
        if name.startswith("MAX_"):
            assert f"| {limit:,} " in page, name


def test_region_merging_keeps_to_the_budget(tmp_path, monkeypatch):
    image, allowed = write_raster(tmp_path / "a.tif", noise(3, 32, 32)), []
    monkeypatch.setattr(
        "standwise.pipeline.segments.regions._grouped",
        lambda tiles, counts, most: allowed.append(most) or [tiles],
    )
    for budget in ("500MB", "600MB"):
        standwise.segment(image, memory=budget, output=tmp_path / f"{budget}.gpkg")
    assert allowed[1] == pytest.approx(2 * allowed[0], abs=1)


def test_a_scene_too_tall_is_refused(tmp_path):
    tiles = [
        write_raster(tmp_path / f"{north}.tif", noise(4, 4), at(0.001, north=north))
        for north in (1e6, 4e6)
    ]
    with pytest.raises(StandwiseError, match="spans too much"):
        read_scene(tiles)
