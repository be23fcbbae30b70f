from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache

import laspy
import numpy as np
import pytest
import rasterio
from laspy.vlrs.known import GeoKeyEntryStruct
from making import SHARED, UTM, WEST, at, needs_real_data, read_map, write_raster
from pyproj import CRS, Transformer

from standwise import StandwiseError, simulation
from standwise.commands.points import points
from standwise.io.clouds import files, store
from standwise.io.clouds.cloud import open_cloud
from standwise.io.paths import is_cloud
from standwise.methods.point_metrics import POINT_METRICS

SOUTH, SIDE = 4_000_000, 120


@cache
def forest():
    return simulation.grow_forest(SIDE, seed=3)


def ground(x, y):
    return forest().ground(x - WEST, y - SOUTH)


def scan(**changes):
    made = simulation.scan(forest(), 3)
    x, y = (made.x.clip(0.01, SIDE - 0.01).round(2) + WEST, made.y.clip(0.01).round(2) + SOUTH)
    fields = {"classification": made.classification, "return_number": made.return_number}
    return {"x": x, "y": y, "z": made.z.round(2), **fields, **changes}


def write(path, fields, crs=UTM, point_format=6, keep=slice(None), scale=0.01, keys=()):
    header = laspy.LasHeader(point_format=point_format)
    header.scales = np.array([scale, scale, max(scale, 1e-4)])
    header.offsets = np.array([fields["x"].min() // 1, fields["y"].min() // 1, 0])
    if crs:
        header.add_crs(CRS(crs))
    for key, value in keys:
        header.vlrs[0].geo_keys.append(GeoKeyEntryStruct(key, 0, 1, value))
        header.vlrs[0].geo_keys_header.number_of_keys += 1
    cloud = laspy.LasData(header)
    for name, values in fields.items():
        setattr(cloud, name, np.broadcast_to(values, fields["x"].shape)[keep])
    path.parent.mkdir(exist_ok=True)
    cloud.write(path)
    return path


def rasters(result):
    return [read_map(path) for path in result.files]


def terrain_error(result):
    with rasterio.open(result.dtm) as dataset:
        x, y = dataset.transform @ tuple(np.indices(dataset.shape)[::-1] + 0.5)
        return np.abs(dataset.read(1) - ground(x, y))


def table(found):
    return np.array(sorted(zip(found.x, found.y, found.height, found.is_first, strict=True)))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("points")
    return points(write(folder / "cloud.laz", scan()), output=folder / "out")


def test_rasters_match_the_simulated_truth(plain):
    fields = scan()
    assert np.percentile(terrain_error(plain), 95) < 0.1
    pixels = (SOUTH + SIDE - fields["y"]).astype(int), (fields["x"] - WEST).astype(int)
    dsm, chm = np.full((2, SIDE, SIDE), np.nan)
    np.fmax.at(dsm, pixels, fields["z"])
    np.fmax.at(chm, pixels, fields["z"] - ground(fields["x"], fields["y"]))
    np.testing.assert_allclose(read_map(plain.dsm)[0], dsm, atol=1e-3)
    assert np.nanpercentile(np.abs(read_map(plain.chm)[0] - chm), 95) < 0.1
    with rasterio.open(plain.metrics) as dataset:
        assert (dataset.descriptions, dataset.res, dataset.crs) == (POINT_METRICS, (10, 10), UTM)
        tallest = np.nanmax(read_map(plain.chm).reshape(12, 10, 12, 10), axis=(1, 3))
        np.testing.assert_array_equal(dataset.read(1), tallest)
    assert not plain.notes and not plain.warning


@pytest.mark.parametrize("has_classes", [True, False])
def test_tiles_files_threads_and_scratch_change_no_pixel(tmp_path, monkeypatch, has_classes):
    fields = scan()
    x, y = fields["x"] - WEST, fields["y"] - SOUTH
    is_classed = (np.hypot(x - 60, y - 70) > 33) & has_classes
    fields["classification"] = np.where(is_classed, fields["classification"], 1)
    sizes = {"resolution": 0.7, "cell": 9}
    whole = points(write(tmp_path / "a.las", fields), output=tmp_path / "a", workers=1, **sizes)
    for part in range(4):
        keep = np.flatnonzero((x > 47) + 2 * (y > 71) == part)[::-1]
        write(tmp_path / "tiles" / f"{part}.laz", fields, point_format=1, keep=keep)
    monkeypatch.setattr(store, "MEMORY_BYTES", 100_000)
    for module in (files, store):
        monkeypatch.setattr(module, "PART_POINTS", 7000)
    cut = points(tmp_path / "tiles", output=tmp_path / "b", workers=3, tile_size=37, **sizes)
    for one, other in zip(rasters(whole), rasters(cut), strict=True):
        np.testing.assert_array_equal(one, other)
    assert set((tmp_path / "b").iterdir()) == {*cut.files, tmp_path / "b/.standwise-checksums"}


def test_rectangles_agree_and_read_only_nearby_files_once(tmp_path, monkeypatch):
    write(tmp_path / "near.laz", scan())
    write(tmp_path / "far.laz", scan(x=scan()["x"] + 5000))
    reads, read = [], files.CloudFile.read
    monkeypatch.setattr(
        files.CloudFile, "read", lambda file, part: reads.append(file.name) or read(file, part)
    )
    corners = [(WEST + 40 * column, SOUTH + 40 * row) for row, column in np.ndindex(3, 3)]
    with ExitStack() as resources, ThreadPoolExecutor(4) as pool:
        cloud = open_cloud(tmp_path, resources)
        assert not reads and is_cloud(tmp_path)
        parts = list(pool.map(cloud.heights, [(x, y, x + 40, y + 40) for x, y in corners]))
        whole = table(cloud.heights((WEST - 990, SOUTH - 990, WEST + 2000, SOUTH + 2000)))
        assert not len(cloud.heights((0, 0, 10, 10)).x)
    assert reads == ["near.laz"] and len(whole) == len(scan()["x"])
    assert sorted(np.concatenate([table(part) for part in parts]).tolist()) == whole.tolist()


@pytest.mark.parametrize(
    ("xy_unit", "z_unit", "options"),
    [
        (0.3048, 0.3048, {"crs": "+proj=utm +zone=17 +datum=WGS84 +units=ft"}),
        (1, 1200 / 3937, {"crs": UTM + "+6360"}),
        (1, 0.3048, {"point_format": 1, "keys": [(4099, 9002)]}),
        (0.3048, 0.3048, {"point_format": 1, "keys": [(3076, 9002)]}),
    ],
)
def test_feet_give_the_same_metres(tmp_path, plain, xy_unit, z_unit, options):
    fields = scan()
    fields.update(x=fields["x"] / xy_unit, y=fields["y"] / xy_unit, z=fields["z"] / z_unit)
    result = points(write(tmp_path / "a.las", fields, scale=1e-4, **options), output=tmp_path)
    for feet, metres in list(zip(rasters(result), rasters(plain), strict=True))[:3]:
        np.testing.assert_allclose(feet, metres, atol=1e-3)
    np.testing.assert_allclose(read_map(result.metrics), read_map(plain.metrics), atol=0.05)


def test_degrees_are_moved_to_utm(tmp_path):
    fields = scan()
    to_degrees = Transformer.from_crs(UTM, 4326, always_xy=True)
    fields["x"], fields["y"] = to_degrees.transform(fields["x"], fields["y"])
    result = points(write(tmp_path / "a.las", fields, 4326, scale=1e-8), output=tmp_path)
    assert np.nanpercentile(terrain_error(result), 95) < 0.1
    assert "UTM zone 17N" in result.notes[0]


@pytest.mark.parametrize("point_format", [1, 6])
def test_noise_is_dropped_and_counted(tmp_path, plain, point_format):
    fields = {name: np.append(values, values[:7]) for name, values in scan().items()}
    fields["z"][-7:] += [1, 2, 3, 4, 150, 4000, -60]
    fields["classification"][-7:] = [7, 18, 18, 5, 1, 1, 1]
    fields["withheld"] = np.arange(len(fields["z"]))[::-1] == 3
    path = write(tmp_path / "a.las", fields, point_format=point_format)
    result = points(path, output=tmp_path, tile_size=30)
    for noisy, clean in zip(rasters(result), rasters(plain), strict=True):
        np.testing.assert_array_equal(noisy, clean)
    assert result.notes == [
        "Left out: 3 points classed as noise, 1 point withheld, "
        "3 points isolated far above or below the rest."
    ]


def test_the_filter_finds_unclassed_ground(tmp_path):
    result = points(write(tmp_path / "a.las", scan(classification=0)), output=tmp_path)
    assert np.percentile(terrain_error(result), 95) < 0.2
    assert "a filter found the ground" in result.notes[0]


@pytest.mark.parametrize("changes", [{}, {"classification": 1}])
def test_heights_are_left_as_they_are(tmp_path, changes):
    fields = scan(**changes)
    fields["z"] = (fields["z"] - ground(fields["x"], fields["y"])).round(2)
    result = points(write(tmp_path / "a.las", fields), output=tmp_path)
    np.testing.assert_array_equal(read_map(result.chm), read_map(result.dsm).clip(0))
    assert "already" in result.notes[0] and not read_map(result.dtm).any()


@pytest.mark.parametrize("offset", [0, 30])
def test_a_given_terrain_model_is_used_and_checked(tmp_path, offset):
    fields = scan(classification=0)
    x, y = fields["x"], fields["y"]
    fields["z"] = ground(x, y) + np.where(y > SOUTH + 20, 15 + 3 * np.sin(x), 0)
    transform = at(2, WEST - 10, SOUTH + SIDE + 10)
    values = ground(*transform @ tuple(np.indices((70, 55))[::-1] + 0.5)) - offset
    dtm = write_raster(tmp_path / "given.tif", values, transform)
    cloud = write(tmp_path / "a.las", fields)
    if offset:
        with pytest.raises(StandwiseError, match=r"30\.0 m above given\.tif"):
            points(cloud, output=tmp_path, dtm=dtm)
        assert not (tmp_path / "chm.tif").exists()
        return
    result = points(cloud, output=tmp_path, dtm=dtm)
    assert np.nanmedian(terrain_error(result)) == pytest.approx(0, abs=0.005)
    assert np.nanmax(read_map(result.chm)) == pytest.approx(18, abs=0.1)
    assert result.notes == [f"Left out: {(x >= WEST + 100).sum():,} points outside given.tif."]


@pytest.mark.parametrize("name", ["cut.las", "cut.laz"])
@pytest.mark.parametrize("share", [0, 0.0002, 0.5, 0.99])
def test_a_truncated_file_is_named(tmp_path, name, share):
    write(tmp_path / "tiles" / "sound.laz", scan(x=scan()["x"] + SIDE))
    path = write(tmp_path / "tiles" / name, scan())
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(StandwiseError, match=f"{name} is cut short"):
        points(path.parent, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_file_cut_after_its_points_is_named(tmp_path):
    cloud = laspy.read(write(tmp_path / "a.las", scan()))
    cloud.evlrs.append(laspy.VLR("survey", 1, record_data=bytes(100)))
    cloud.write(tmp_path / "a.las")
    with ExitStack() as resources:
        open_cloud(tmp_path, resources)
        (tmp_path / "a.las").write_bytes((tmp_path / "a.las").read_bytes()[:-1])
        with pytest.raises(StandwiseError, match="las is cut short"):
            open_cloud(tmp_path, resources)


def test_unusable_inputs_are_refused(tmp_path):
    def refused(message, cloud, **options):
        with pytest.raises(StandwiseError, match=message):
            points(cloud, output=tmp_path / "out", **options)

    refused("no LAS or LAZ files", tmp_path)
    path = write(tmp_path / "a.las", scan())
    write(tmp_path / "a.laz", scan())
    refused("copies of one tile", tmp_path)
    refused("not a length", path, cell="wide")
    refused("too much for one raster", path, resolution="0.0001m")
    elsewhere = write_raster(tmp_path / "far.tif", np.ones((5, 5)), at(west=WEST + 9000))
    refused("does not overlap", path, dtm=elsewhere)
    refused("no points", write(tmp_path / "b.las", scan(), keep=slice(0)))
    refused("withheld or classed as noise", write(tmp_path / "b.las", scan(classification=7)))
    content = bytearray(path.read_bytes())
    content[179:187] = np.float64(WEST + 50).tobytes()  # the header's greatest x
    path.write_bytes(content)
    refused("outside the bounds in its header", path)


@needs_real_data
def test_every_real_format_gives_heights(tmp_path):
    for path in (SHARED / "lidar-formats").glob("*.laz"):
        assert 3 < np.nanmax(read_map(points(path, output=tmp_path / path.stem).chm)) < 60


@needs_real_data
def test_copc_read_in_parts_gives_every_point(monkeypatch):
    monkeypatch.setattr(files, "PART_POINTS", 7000)
    file = files.CloudFile(SHARED / "lidar-formats" / "autzen_test.copc.laz", None)
    parts = [file.read(part)["Z"] for part in file.parts]
    assert len(parts) > 1
    np.testing.assert_array_equal(np.concatenate(parts), laspy.read(file.path).Z)


@needs_real_data
def test_the_alpine_canopy_matches_its_authors(tmp_path):
    folder = SHARED / "french-alps-lidar"
    result = points(folder / "las_chablais3.laz", output=tmp_path)
    with rasterio.open(folder / "chablais3_chm.tif") as theirs, rasterio.open(result.chm) as ours:
        difference = theirs.read(1, masked=True) - ours.read(1, window=ours.window(*theirs.bounds))
    assert np.nanmedian(np.abs(difference.compressed())) < 0.1
