"""Rasters by URL, from a server on this machine."""

import base64
import os
import re
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
from making import NORTH, WEST, noise, read_map, read_scene, run, write_raster

import standwise
from standwise import StandwiseError
from standwise.io.fingerprints import fingerprint
from standwise.io.rasters.handles import Handles
from standwise.io.urls import without_secrets

SECRET = "s3cr3t"
VRT = """<VRTDataset rasterXSize="64" rasterYSize="64"><VRTRasterBand dataType="Byte" band="1">
<SimpleSource><SourceFilename>/vsicurl/{}</SourceFilename></SimpleSource>
</VRTRasterBand></VRTDataset>"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """In a process of its own, as GDAL may wait for it while holding Python's lock."""
    folder = tmp_path_factory.mktemp("served")
    script = Path(__file__).parents[1] / "range_server.py"
    with (
        subprocess.Popen([sys.executable, script], cwd=folder, stdout=subprocess.PIPE) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in ("no_proxy", "NO_PROXY"):
            patch.setenv(name, "127.0.0.1")
        patch.setenv("GDAL_HTTP_RETRY_DELAY", "0.01")
        host = f"127.0.0.1:{int(process.stdout.readline())}"
        yield SimpleNamespace(folder=folder, host=host, url=f"http://{host}")
        process.terminate()


def requests(server):
    """Since the last call: each request's path, the bytes sent, and its authorisation."""
    log = server.folder / "log"
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return [line.split("\t") for line in lines]


def publish(server, path, name, **options):
    rasterio.shutil.copy(path, server.folder / name, driver="COG", **options)
    return server.folder / name


def vrt_of(url, folder):
    (folder / "a.vrt").write_text(VRT.format(url))
    return folder / "a.vrt"


def test_a_cog_and_its_layer_map_the_same_as_the_files(server, forest, tmp_path):
    publish(server, forest.image, "image.tif", blocksize=128)
    publish(server, forest.chm, "chm.tif", blocksize=128)
    requests(server)
    places = {"file": f"{server.folder}/{{}}", "url": f"{server.url}/{{}}?sig={SECRET}"}
    for name, place in places.items():
        result = standwise.biomass(
            place.format("image.tif"), forest.sheet, layers={"chm": place.format("chm.tif")},
            mask=place.format("chm.tif"), features=["bands", "glcm:bands=nir"],
            output=tmp_path / name, **forest.options,
        )  # fmt: skip
    np.testing.assert_array_equal(*(read_map(tmp_path / name / "map.tif") for name in places))
    assert {path for path, *_ in requests(server)} == {
        f"/{name}.tif?sig={SECRET}" for name in ("image", "chm")
    }
    assert SECRET not in " ".join([*result.summary, *result.notes])
    for path in (tmp_path / "url").iterdir():
        assert SECRET.encode() not in path.read_bytes(), path.name


def test_training_reads_a_small_share_of_a_cog(server, tmp_path):
    write_raster(tmp_path / "a.tif", np.tile(noise(1, 1024, 1024), (8, 8)), tiled=True)
    path = publish(server, tmp_path / "a.tif", "large.tif", blocksize=128, compress="none")
    x, y = np.random.default_rng(0).uniform(50, 8000, (2, 20))
    standwise.biomass(
        f"{server.url}/large.tif", pd.DataFrame({"x": WEST + x, "y": NORTH - y, "agb": x / 20}),
        target="agb", plot_side=20, features="bands", model="linear", no_map=True,
        output=tmp_path / "out",
    )  # fmt: skip
    sent = sum(int(size) for name, size, _ in requests(server) if name == "/large.tif")
    assert 0 < sent < 0.12 * path.stat().st_size


def test_passwords_are_sent_and_a_busy_server_is_asked_again(server, forest):
    path = publish(server, forest.chm, "busy.tif")
    requests(server)
    url = f"http://me:{SECRET}@{server.host}/busy.tif"
    np.testing.assert_array_equal(read_scene(url)[0], read_scene(path)[0])
    fingerprint(url)
    key = base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert {login for *_, login in requests(server)} == {f"Basic {key}"}


@pytest.mark.parametrize("request_index", range(4))
@pytest.mark.parametrize(("compress", "in_vrt"), [("none", False), ("lzw", False), ("none", True)])
def test_cut_transfer_is_repeated(server, tmp_path, request_index, compress, in_vrt):
    name, values = f"drop{request_index}{compress}{in_vrt}.tif", noise(1, 64, 64, dtype=np.float64)
    path = write_raster(server.folder / name, values, compress=compress, blockysize=8)
    Path(f"{path}.cuts").write_text(str(request_index))
    url = f"{server.url}/{name}"
    image, scene = read_scene(vrt_of(url, tmp_path) if in_vrt else url)
    np.testing.assert_array_equal(image, values)
    assert in_vrt or scene.grid.crs.to_epsg() == 32617


def test_transfer_cut_within_tags_keeps_scale(server):
    path = write_raster(server.folder / "tagged.tif", values := noise(1, 200, 200))
    with rasterio.open(path, "r+") as dataset:  # this moves the tags to the end of the file
        dataset.scales = [2]
        dataset.update_tags(HISTORY="x" * 30_000)
    Path(f"{path}.cuts").write_text("1")
    np.testing.assert_array_equal(read_scene(f"{server.url}/tagged.tif")[0], values * 2.0)


def test_transfer_that_is_always_cut_names_connection(server):
    path = write_raster(server.folder / "dropping.tif", noise(3, 200, 200))
    Path(f"{path}.cuts").write_text(" ".join(map(str, range(1, 200))))
    with pytest.raises(StandwiseError, match="connection to the server keeps dropping"):
        read_scene(f"{server.url}/dropping.tif")


def test_server_that_refuses_head_is_read(server):
    write_raster(server.folder / "get-only.tif", values := noise(1, 64, 64))
    np.testing.assert_array_equal(read_scene(url := f"{server.url}/get-only.tif?sig=1")[0], values)
    assert fingerprint(url) == fingerprint(url)


def test_a_bucket_is_read_through_its_endpoint(server, forest, monkeypatch):
    settings = {
        "AWS_S3_ENDPOINT": server.host, "AWS_HTTPS": "NO", "AWS_VIRTUAL_HOSTING": "FALSE",
        "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true", "CPL_AWS_AUTODETECT_EC2": "YES",
        "CPL_AWS_EC2_API_ROOT_URL": server.url, "AWS_CONFIG_FILE": os.devnull,
        "CPL_AWS_CREDENTIALS_FILE": os.devnull,
    }  # fmt: skip
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    (server.folder / "bucket").mkdir()
    path = publish(server, forest.chm, "bucket/chm.tif")
    requests(server)
    values, scene = read_scene("s3://bucket/chm.tif")
    np.testing.assert_array_equal(values, read_scene(path)[0])
    assert scene.name == "chm.tif"
    assert fingerprint("s3://bucket/chm.tif") == fingerprint("s3://bucket/chm.tif")
    assert {name for name, *_ in requests(server)} == {"/bucket/chm.tif"}


def test_a_urls_fingerprint_follows_the_file_and_not_the_signature(server):
    path = write_raster(server.folder / "changing.tif", noise(8, 8))
    before = fingerprint(f"{server.url}/changing.tif?sig=1")
    assert fingerprint(f"{server.url}/changing.tif?sig=2") == before
    os.utime(path, (0, 1000))
    assert fingerprint(f"{server.url}/changing.tif?sig=2") != before


def test_files_that_differ_in_their_query_have_their_own_fingerprints(server):
    found = set()
    for number in (0, 1):
        os.utime(write_raster(server.folder / "get", noise(8, 8, seed=number)), (0, 1000))
        found.add(fingerprint(f"{server.url}/get?id={number}"))
    assert len(found) == 2


@pytest.mark.parametrize("in_vrt", [False, True])
def test_a_replaced_file_gives_its_new_pixels(server, tmp_path, in_vrt):
    url = f"{server.url}/replaced{in_vrt}.tif"
    for seed in (0, 1):
        write_raster(server.folder / f"replaced{in_vrt}.tif", values := noise(1, 64, 64, seed=seed))
        source = vrt_of(url, tmp_path) if in_vrt else url
        np.testing.assert_array_equal(read_scene(source)[0], values)


def test_a_damaged_tile_of_a_vrt_is_named_without_its_secrets(server, tmp_path):
    os.truncate(write_raster(server.folder / "tile.tif", noise(1, 64, 64)), 3000)
    with pytest.raises(StandwiseError, match=r"tile\.tif") as refusal:
        read_scene(vrt_of(f"{server.url}/tile.tif?key=a/{SECRET}", tmp_path))
    assert SECRET not in str(refusal.value)


def test_a_link_that_expires_during_a_run_is_explained(server, forest):
    path = publish(server, forest.image, "lent.tif", blocksize=128)
    with closing(Handles()) as handles, pytest.raises(StandwiseError, match="link is still good"):  # noqa: SIM117
        with handles.borrow(f"{server.url}/lent.tif") as dataset:
            Path(f"{path}.expired").touch()
            dataset.read()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.tif", "missing.tif answers 404 Not Found. Check the address"),
        ("private.tif", "answers 403 Forbidden. Check your access"),
        ("whole.tif", "does not send parts of files"),
        ("text.tif", "text.tif cannot be read"),
        ("cut.tif", "cut.tif cannot be read"),
        ("cloud.laz", "Only rasters are read by URL: download cloud.laz first"),
    ],
)
def test_a_bad_url_is_explained_without_its_secrets(server, forest, name, message):
    publish(server, forest.image, "whole.tif")
    os.truncate(publish(server, forest.image, "cut.tif"), 200_000)
    (server.folder / "text.tif").write_text("Please log in.")
    with pytest.raises(StandwiseError, match=re.escape(message)) as refusal:
        read_scene(f"http://me:{SECRET}@{server.host}/{name}?key=a/b&sig={SECRET}")
    assert SECRET not in str(refusal.value)


def test_a_server_that_is_down_is_named(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(StandwiseError, match=r"127.0.0.1:\d+/a.tif does not answer"):
            read_scene(f"http://127.0.0.1:{deaf.getsockname()[1]}/a.tif")


def test_the_command_line_takes_urls_and_a_masks_classes(server, tmp_path):
    codes = noise(40, 40) % 3 + 1
    write_raster(server.folder / "classes.tif", codes)
    url, path = f"{server.url}/classes.tif?sig={SECRET}", tmp_path / "f.tif"
    done = run("features", url, "-f", "bands", "--mask", f"{url}:2", "-o", path)
    assert SECRET not in done.output
    np.testing.assert_array_equal(read_map(path)[0], np.where(codes == 2, 2, np.nan))


@pytest.mark.parametrize(
    "url", ["https://h/a.tif?x={0}&y=a/b {0}", "/vsicurl/https://u:{0}@h/a.tif", "/vsicurl?url={0}"]
)
def test_secrets_are_taken_out_of_every_form(url):
    assert SECRET not in without_secrets(url.format(SECRET))
    assert without_secrets("tiles/a?.tif") == "tiles/a?.tif"


def test_a_layer_without_a_name_does_not_show_its_signature(forest, tmp_path):
    layers = ["http://127.0.0.1:9/chm.tif?sig=SECRET"]
    with pytest.raises(StandwiseError, match="NAME=PATH") as raised:
        standwise.features(forest.image, layers=layers, features="bands", output=tmp_path / "f.tif")
    assert "SECRET" not in str(raised.value)
