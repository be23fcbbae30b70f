"""An input that changes during a run, or before it resumes, never gives a mixed map."""

import os

import numpy as np
import pytest
from making import at, read_map, write_raster
from tiled_jobs import watching

import standwise
from standwise import StandwiseError
from standwise.io import urls
from standwise.io.fingerprints import fingerprint
from standwise.io.input_registry import get_registry, track_inputs

needs_ctime = pytest.mark.skipif(os.name == "nt", reason="Windows reports no change time")


def write_tile(path, value, west=500_000):
    return write_raster(path, np.full((64, 64), value, np.float32), at(west=west))


def rewrite_keeping_mtime(path, value):
    stat = path.stat()
    write_tile(path, value)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert path.stat().st_size == stat.st_size


def write_features(source, output, after_second_tile=lambda: None, **options):
    with watching(lambda tile_count: tile_count == 2 and after_second_tile()):
        standwise.features(
            source, features=["bands"], output=output, tile_size=16, workers=1, **options
        )
    return read_map(output)


@pytest.mark.parametrize("change", ["rename", "layer", pytest.param("mtime", marks=needs_ctime)])
def test_input_changed_during_run_stops_it(tmp_path, change):
    (tmp_path / "tiles").mkdir()
    west = write_tile(tmp_path / "tiles/west.tif", 3)
    east = write_tile(tmp_path / "tiles/east.tif", 3, 500_064)
    layer, update = write_tile(tmp_path / "chm.tif", 3), write_tile(tmp_path / "u.tif", 7, 500_064)
    changed_path, change_input = {
        "rename": (east, lambda: update.replace(east)),
        "layer": (layer, lambda: write_tile(layer, 7)),
        "mtime": (west, lambda: rewrite_keeping_mtime(west, 7)),
    }[change]
    with pytest.raises(StandwiseError, match=f"{changed_path.name} changed during the run"):
        write_features(west.parent, tmp_path / "out/f.tif", change_input, layers={"chm": layer})
    assert not (tmp_path / "out").exists()


def test_viewing_or_linking_input_does_not_stop_run(tmp_path):
    image, sidecar = write_tile(tmp_path / "image.tif", 3), tmp_path / "image.tif.aux.xml"
    sidecar.write_text("<PAMDataset/>")

    def view_and_link():
        sidecar.write_text("<PAMDataset></PAMDataset>")
        (tmp_path / "backup.tif").hardlink_to(image)

    assert (write_features(image, tmp_path / "f.tif", view_and_link) == 3).all()


@needs_ctime
def test_resume_discards_tiles_of_input_with_same_size_and_mtime(tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    image = write_tile(tmp_path / "image.tif", 3)
    with pytest.raises(KeyboardInterrupt):
        write_features(image, tmp_path / "f.tif", interrupt)
    rewrite_keeping_mtime(image, 7)
    assert (write_features(image, tmp_path / "f.tif") == 7).all()


def test_url_with_new_etag_is_reported_but_expired_one_is_not(monkeypatch):
    responses = [
        urls.Answer(206, "", "", '"first"', None),
        urls.Answer(403, "Forbidden"),
        urls.Answer(206, "", "", '"second"', None),
    ]
    monkeypatch.setattr(urls, "ask", lambda url: responses.pop(0))
    with track_inputs("features"):
        fingerprint("http://127.0.0.1/image.tif")
        get_registry().check_unchanged()
        with pytest.raises(StandwiseError, match=r"image\.tif changed"):
            get_registry().check_unchanged()
