import errno
import io
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from making import UTM, at, box, noise, read_map, run, write_raster
from tiled_jobs import NAMES, assert_same, jobs, no_reports, watching  # noqa: F401

import standwise
from standwise import StandwiseError
from standwise.io.grid import Window
from standwise.io.writing.checksums import MANIFEST
from standwise.io.writing.journal import Journal, make_record
from standwise.io.writing.locks import hold_folder
from standwise.pipeline.resuming import unfinished

# ruff: noqa: F811


@pytest.fixture(autouse=True)
def announcements(caplog):
    caplog.set_level("INFO", "standwise")


@contextmanager
def stopped(after):
    def stop(done):
        if done == after:
            raise KeyboardInterrupt

    with watching(stop), pytest.raises(KeyboardInterrupt):
        yield


@contextmanager
def killed(moment, *arguments):
    """The body runs while the other process is paused. Yields what it has printed."""
    command = [sys.executable, Path(__file__).parents[1] / "pausing.py", moment, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), **pipes) as process:
        try:
            said = ""
            while (line := process.stdout.readline()) != "paused\n":
                assert line, said
                said += line
            yield said
        finally:
            process.kill()


def test_a_run_killed_at_several_moments_resumes_to_the_same_pixels(jobs, forest, tmp_path):
    features, expected = jobs("features")
    earlier = features(tmp_path, features=["bands"]).files[0]
    before = earlier.read_bytes()
    command = ["features", forest.image, "-f", "glcm:window=5,bands=nir", "--tile-size", 128]
    command += ["-o", earlier]

    with killed("in_a_tile", *command, "--overwrite"):
        with pytest.raises(StandwiseError, match=r"Another run is writing .*f\.tif"):
            features(tmp_path, overwrite=True)
        standwise.features(forest.image, features=["ndvi"], output=tmp_path / "other.tif")
    with killed("in_the_file", *command, "--overwrite", "--workers", 1) as said:
        assert "goes on from 3 finished tiles, with 13 to do" in said
    assert earlier.read_bytes() == before
    with killed("in_the_swap", *command, "--overwrite") as said:
        assert "from 16 finished tiles, with 0 to do" in said
    assert "--overwrite" in run(*command).stderr
    assert earlier.read_bytes() == before

    assert "from 16 finished tiles" in run(*command, "--overwrite").stdout
    assert earlier.read_bytes() == expected.files[0].read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"f.tif", "other.tif", MANIFEST}


@pytest.mark.parametrize("name", NAMES)
def test_every_command_goes_on_after_ctrl_c(jobs, tmp_path, caplog, name):
    job, expected = jobs(name)
    with stopped(after=3):
        job(output=tmp_path, workers=2)
    assert [path.name[:11] for path in tmp_path.iterdir()] == [".unfinished"]
    assert "Finished tiles are kept" in caplog.text
    assert_same(job(output=tmp_path, workers=1), expected)
    assert "goes on from 3 finished tiles" in caplog.text
    if name in ("points", "cloud"):
        assert "4 points classed as noise, 4 points isolated" in expected.notes[0]


def test_a_full_disk_loses_only_the_tile_being_written(jobs, tmp_path, monkeypatch):
    features, expected = jobs("features")
    add = Journal.add

    def add_until_full(journal, record):
        if journal.read(2 * len(record), 1):
            add(journal, record[:-1])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return add(journal, record)

    with monkeypatch.context() as patch, pytest.raises(StandwiseError, match="Free some space"):
        patch.setattr(Journal, "add", add_until_full)
        features(tmp_path)
    assert len(list(tmp_path.rglob("*.journal"))) == 1 and not list(tmp_path.rglob("*.tif"))
    assert_same(features(tmp_path), expected)


def test_finished_tiles_of_another_size_are_kept(jobs, tmp_path, caplog):
    features, expected = jobs("features")
    with stopped(after=5):
        features(tmp_path, tile_size=90)
    assert_same(features(tmp_path, tile_size=256), expected)
    assert "goes on from 5 finished tiles" in caplog.text


@pytest.mark.parametrize(
    "change", [None, "image", "layer", "mask", "bands", "features", "cell", "version"]
)
def test_a_changed_input_or_setting_starts_afresh(tmp_path, caplog, monkeypatch, change):
    image = write_raster(tmp_path / "image.tif", noise(2, 64, 64))
    options = {
        "layers": {"chm": noise(64, 64)},
        "mask": gpd.GeoSeries([box(0, 0, 60)], crs=UTM),
        "bands": "red,nir",
        "features": ["ndvi", "bands"],
        "tile_size": 16,
    }
    with stopped(after=6):
        standwise.features(image, output=tmp_path / "out" / "f.tif", **options)
    if change == "image":
        write_raster(image, noise(2, 64, 64, seed=1))
    if change == "version":
        monkeypatch.setattr("standwise.pipeline.resuming.VERSION", "99")
    options |= {
        "layer": {"layers": {"chm": noise(64, 64, seed=1)}},
        "mask": {"mask": gpd.GeoSeries([box(3, 3, 57)], crs=UTM)},
        "bands": {"bands": "nir,red"},
        "features": {"features": ["bands", "ndvi"]},
        "cell": {"cell": 2},
    }.get(change, {})
    again, fresh = (
        standwise.features(image, output=tmp_path / name / "f.tif", **options)
        for name in ("out", "fresh")
    )
    assert_same(again, fresh)
    assert ("goes on from 6" in caplog.text) == (change is None)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("predict", {"confidence": 0.8}),
        ("predict", {"scale": 1.1}),
        ("biomass", {"seed": 1}),
        (
            "crowns",
            {
                "segments": gpd.GeoDataFrame(
                    geometry=[box(0, 0, 48, 96), box(48, 0, 48, 96)], crs=UTM
                )
            },
        ),
    ],
)
def test_so_does_a_changed_model_and_the_stale_tiles_go(jobs, tmp_path, caplog, name, change):
    job, _ = jobs(name)
    journals = []
    for options in ({}, change):
        with stopped(after=2):
            job(output=tmp_path, **options)
        journals += tmp_path.rglob("*.journal")
    assert len(set(journals)) == 2 and not journals[0].exists()
    assert "finished tiles" not in caplog.text and "not used" in caplog.text


def test_a_mistake_keeps_earlier_tiles_and_leaves_nothing_of_its_own(jobs, tmp_path, caplog):
    features, _ = jobs("features")
    with stopped(after=0):
        features(tmp_path / "new" / "out")
    assert not list(tmp_path.iterdir())
    with stopped(after=2):
        features(tmp_path)
    with pytest.raises(StandwiseError, match="swir"):
        features(tmp_path, features=["glcm:bands=swir"])
    features(tmp_path)
    assert "goes on from 2" in caplog.text


def test_a_corrupt_tile_is_named_and_harms_no_earlier_result(tmp_path):
    (tmp_path / "tiles").mkdir()
    for number in range(3):
        path = tmp_path / "tiles" / f"tile{number}.tif"
        write_raster(path, noise(3, 64, 64), at(west=64 * number + 5e5), compress="deflate")
    command = "features", path.parent, "-f", "bands", "-o", tmp_path / "f.tif", "--overwrite"
    assert run(*command).exit_code == 0
    before = (tmp_path / "f.tif").read_bytes()
    path.write_bytes(path.read_bytes()[:-4000] + bytes(4000))
    result = run(*command)
    assert result.exit_code == 1 and "tile2.tif" in result.stderr
    assert (tmp_path / "f.tif").read_bytes() == before


def test_a_resumed_run_reports_the_borders_that_the_first_one_masked(tmp_path):
    values = noise(3, 400, 400)
    values[:, :, :150] = 0
    image = write_raster(tmp_path / "image.tif", values)
    options = {"features": ["bands"], "output": tmp_path / "f.tif", "tile_size": 200}
    with stopped(after=4):
        standwise.features(image, **options)
    assert "borders were masked in image.tif" in standwise.features(image, **options).notes[0]


def test_a_run_that_reads_no_point_still_counts_those_dropped(jobs, tmp_path, caplog):
    features, expected = jobs("cloud")
    with stopped(after=16):
        features(tmp_path)
    assert_same(features(tmp_path), expected)
    assert "with 0 to do" in caplog.text


def test_a_mask_spares_the_tiles_and_the_room_beyond_it(tmp_path, monkeypatch):
    image = write_raster(tmp_path / "image.tif", noise(3, 640, 640))
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1_000_000))
    options = {"features": ["bands"], "tile_size": 64, "output": tmp_path / "f.tif"}
    with pytest.raises(StandwiseError, match="GB is free"):
        standwise.features(image, **options)
    raster = write_raster(tmp_path / "mask.tif", np.ones((40, 40), np.uint8))
    for mask in (gpd.GeoSeries([box(0, 0, 40)], crs=UTM), raster):
        standwise.features(image, mask=mask, overwrite=True, **options)
        assert np.isfinite(read_map(options["output"])).sum() == 3 * 40 * 40


def test_totals_do_not_follow_the_size_of_tiles(mapped, forest, tmp_path):
    with rasterio.open(forest.image) as image:
        mask = gpd.GeoSeries([shapely.box(*image.bounds).centroid.buffer(93)], crs=image.crs)
    results = [
        standwise.predict(
            mapped.model, forest.image, mask=mask, tile_size=side, output=tmp_path / str(side)
        )
        for side in (100, 512)
    ]
    assert results[0].mapped.mapped_ha == pytest.approx(results[1].mapped.mapped_ha, rel=1e-12)
    assert results[0].totals.equals(results[1].totals)


def test_a_held_folder_refuses_other_runs_but_not_its_own(jobs, mapped, forest, tmp_path):
    command = "predict", mapped.model, forest.image, "-o", tmp_path
    with killed("in_a_tile", *command, "--tile-size", 100):
        assert "Another run is writing in" in run(*command).stderr
    predict, expected = jobs("predict")
    with hold_folder(tmp_path):
        result = predict(output=tmp_path)
    assert_same(result, expected)


@given(st.lists(st.binary(max_size=20), max_size=5), st.data())
def test_damage_anywhere_in_a_journal_drops_that_record_and_those_after(contents, data):
    records = [make_record(number, [content]) for number, content in enumerate(contents)]
    whole = b"".join(records)
    place = data.draw(st.integers(0, len(whole)))
    flipped = bytes(byte ^ 1 for byte in whole[place : place + 1]) + whole[place + 1 :]
    file = io.BytesIO(whole[:place] + data.draw(st.sampled_from([b"", flipped])))
    sound = int((np.cumsum(list(map(len, records))) <= place).sum())
    journal = Journal(file)
    found = [journal.read(at, len(contents[number])) for number, at in journal.recover()]
    assert found == contents[:sound] and file.getvalue() == b"".join(records[:sound])


@given(st.integers(3, 30), st.integers(3, 30), st.integers(0, 40))
def test_old_and_remaining_tiles_cover_each_pixel_once(old_side, new_side, done):
    whole, covered = Window(0, 0, 37, 45), np.zeros((37, 45), int)
    finished = list(whole.split(old_side))[:done]
    for window in finished + unfinished(list(whole.split(new_side)), finished):
        covered[window.slices_in(whole)] += 1
    assert (covered == 1).all()
