"""The ways in which files store their pixels: strips, empty blocks, and damage."""

import os
import pickle
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from making import UTM, WEST, at, noise, read_map, read_scene, write_raster

import standwise
from standwise import StandwiseError
from standwise.io.grid import Window
from standwise.io.rasters import strips
from standwise.io.rasters.handles import MAX_IDLE
from standwise.io.rasters.pixels import Pixels
from standwise.io.rasters.spill import Spill
from standwise.io.scenes.scene import open_scene
from standwise.memory import use_memory

DEFLATED = {"compress": "deflate", "zlevel": 1}
LAYOUTS = {
    "rows.tif": (3, np.uint8, DEFLATED),
    "odd.tif": (2, np.uint16, {**DEFLATED, "blockysize": 100, "interleave": "band"}),
    "cube.tif": (9, np.uint8, {"blockysize": 3}),
    "one-strip.tif": (3, np.uint8, {**DEFLATED, "blockysize": 2100}),
    "one-deep-strip.tif": (2, np.uint16, {**DEFLATED, "blockysize": 2100}),
    "picture.png": (3, np.uint8, {"driver": "PNG", "zlevel": 1}),
    "picture.jpg": (3, np.uint8, {"driver": "JPEG"}),
}


@pytest.fixture
def decoded(monkeypatch):
    """The windows that GDAL is asked for."""
    windows, decode = [], Pixels._decode
    monkeypatch.setattr(
        Pixels, "_decode", lambda *given: (windows.append(given[2]), decode(*given))[1]
    )
    return windows


def read_by_tiles(scene, side=200, margin=9, threads=3):
    labels = [band.label for band in scene.bands]
    values = np.empty((len(labels), *scene.grid.window.shape), np.float32)

    def read(window):
        values[window.slices_in(scene.grid.window)] = scene.read(window, labels, margin).inner

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, scene.grid.window.split(side)))
    return values


@pytest.mark.parametrize("name", LAYOUTS)
def test_rows_are_decoded_once_for_all_tiles_and_threads(tmp_path, monkeypatch, decoded, name):
    monkeypatch.setattr(strips, "BATCH_BYTES", 200_000)
    bands, dtype, options = LAYOUTS[name]
    path = write_raster(tmp_path / name, noise(bands, 2100, 1100, dtype=dtype), **options)
    with ExitStack() as resources:
        scene = open_scene(path, resources)
        values, sent = read_by_tiles(scene), pickle.dumps(scene)
    np.testing.assert_array_equal(values, read_map(path))
    # GDAL decodes whole rows, however few columns are asked for. The rest are looks at the edges.
    assert 2100 <= sum(window.rows for window in decoded) < 2100 + 200
    corner = pickle.loads(sent).read(Window(0, 0, 40, 40), [scene.bands[0].label])
    np.testing.assert_array_equal(corner.values[0], values[0, :40, :40])


def test_the_scratch_file_settles_at_a_few_rows_of_tiles(tmp_path, monkeypatch, decoded):
    monkeypatch.setattr("standwise.io.rasters.spill.FIRST_SPILL_BYTES", 1000)
    values, mask = noise(1, 6000, 1100), noise(6000, 1100, seed=1) > 9
    with rasterio.open(write_raster(tmp_path / "a.tif", values, **DEFLATED), "r+") as dataset:
        dataset.write_mask(mask)
    with ExitStack() as resources:
        scene = open_scene(tmp_path / "a.tif", resources)
        found = read_by_tiles(scene, threads=1)
        np.testing.assert_array_equal(found, np.where(mask, values, np.nan))
        scratch = scene.sources[0].files[0].handles.spill._file.seek(0, os.SEEK_END)
    assert scratch < 2 * values.nbytes / 3
    assert sum(window.rows for window in decoded) < 2 * 6000 * 1.3


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(1, 60)), max_size=80))
def test_a_spill_gives_back_what_was_put_or_nothing(puts):
    spill, held = Spill(), {}
    spill._capacity = 100
    for key, size in puts:
        values = held.setdefault(key, noise(size, seed=key))
        spill.put(key, values)
        for other, expected in held.items():
            out = np.empty_like(expected[1:])
            assert (out == expected[1:]).all() if spill.get(other, 1, out) else other != key
    spill.close()


def test_a_strip_too_large_for_the_budget_is_refused(tmp_path):
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 9000, 9000, 1, UTM, at(), "uint16",
        blockysize=9000, sparse_ok=True, **DEFLATED,
    ):  # fmt: skip
        pass
    with use_memory("500MB"), pytest.raises(StandwiseError, match=r"a.tif .* --memory 1\.1GB"):
        read_scene(tmp_path / "a.tif")


GAPS = {
    "sparse": (0, {"nodata": 0, "sparse_ok": True}),
    "written": (0, {"nodata": 0, "interleave": "band"}),
    "undeclared": (np.nan, {}),
    "collar": (0, {}),
    "warped": (0, {"nodata": 0, "transform": at() @ at().rotation(10)}),
}


@pytest.mark.parametrize("kind", GAPS)
def test_empty_blocks_are_not_decoded_and_flat_ones_are_kept(tmp_path, monkeypatch, decoded, kind):
    fill, options = GAPS[kind]
    values = np.full((3, 1000, 1000), fill, np.float32 if kind == "undeclared" else np.uint8)
    values[:, 300:350, 250:390] = noise(3, 50, 140)
    values[:, 576:704, 576:704] = 7  # packs to as few bytes as an empty block
    values[2, 801, 130] = 1
    blocks = {"tiled": True, "blockxsize": 64, "blockysize": 64, **DEFLATED}
    path = write_raster(tmp_path / "a.tif", values, **blocks, **options)
    with ExitStack() as resources:
        scene = open_scene(path, resources)
        scene.read(Window(500, 500, 9, 9), [scene.bands[0].label])
        decoded.clear()
        found = read_by_tiles(scene, 70, 3)
        assert sum(window.size for window in decoded) < 0.4 * values[0].size
        assert sum(map(bool, map(scene.occupied, scene.grid.window.split(50)))) < 100
        monkeypatch.setattr("standwise.io.rasters.raster.RasterFile.is_empty", lambda *_: False)
        np.testing.assert_array_equal(found, read_by_tiles(scene, 300, 0))
    assert np.isfinite(found[2]).sum() == pytest.approx(50 * 140 + 128**2 + 1, rel=0.002)


def test_missing_blocks_of_a_file_without_nodata_are_zeros(tmp_path):
    values = np.zeros((1, 600, 600), np.float32)
    values[0, 0, 0] = 5
    path = write_raster(tmp_path / "a.tif", values, tiled=True, sparse_ok=True)
    np.testing.assert_array_equal(read_scene(path)[0], values)


def test_scattered_tiles_keep_few_files_open_and_skip_the_gaps(tmp_path):
    for number in range(3 * MAX_IDLE):
        write_raster(tmp_path / f"{number}.tif", noise(8, 8), at(west=WEST + 500 * number))
    with ExitStack() as resources:
        scene = open_scene(tmp_path, resources)
        assert np.isfinite(read_by_tiles(scene, 5000, 0)).sum() == 3 * MAX_IDLE * 64
        held = [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]
        assert len(held) <= MAX_IDLE
        assert scene.occupied(Window(0, 300, 8, 400)) == Window(0, 500, 8, 8)
        assert scene.occupied(Window(0, 100, 8, 300)) is None


DAMAGED = {
    "tiles": (np.uint8, {"tiled": True}),
    "strips": (np.uint16, {"predictor": 2, "interleave": "band"}),
    "floats": (np.float32, {"predictor": 3, "tiled": True}),
    "one strip": (np.uint8, {"blockysize": 2304}),
}


@pytest.mark.parametrize("kind", DAMAGED)
def test_damage_anywhere_in_deflated_pixels_is_named(tmp_path, monkeypatch, kind):
    dtype, options = DAMAGED[kind]
    values = (noise(2, 2304, 256) % 9 + 1).astype(dtype)
    path = write_raster(tmp_path / "tile.tif", values, **DEFLATED, **options)
    with monkeypatch.context() as patch:
        if kind != "one strip":  # sound blocks are known by their sums, and not unpacked again
            patch.delattr(zlib, "decompressobj")
        np.testing.assert_array_equal(read_scene(path)[0], values)
    sound = path.read_bytes()
    for start in np.linspace(0.1, 0.9, 6) * len(sound):
        for junk in (bytes(300), noise(5).tobytes()):
            path.write_bytes(sound[: int(start)] + junk + sound[int(start) + len(junk) :])
            with pytest.raises(StandwiseError, match=r"tile\.tif"):
                read_scene(path)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b.tif", {"tiled": True, **DEFLATED}),
        ("b.tif", {}),
        ("b.img", {"driver": "ENVI"}),
        ("b.jpg", {"driver": "JPEG"}),
        ("b.png", {"driver": "PNG"}),
    ],
)
def test_a_tile_that_is_cut_short_stops_the_run(tmp_path, name, options):
    (folder := tmp_path / "tiles").mkdir()
    write_raster(folder / "a.tif", noise(600, 600), at(west=WEST - 600))
    os.truncate(path := write_raster(folder / name, noise(600, 600), **options), 100_000)
    with pytest.raises(StandwiseError, match=path.name):
        standwise.features(folder, features="bands", output=tmp_path / "f.tif")
    assert not (tmp_path / "f.tif").exists()
