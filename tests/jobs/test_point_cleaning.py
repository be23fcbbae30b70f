"""Headers, classes and points that would give wrong heights if they were trusted."""

import struct

import laspy
import numpy as np
import pytest
import rasterio
from laspy.vlrs.known import GeoKeyDirectoryVlr, GeoKeyEntryStruct, WktCoordinateSystemVlr
from making import UTM, WEST, at, read_map, write_raster
from pyproj import CRS

import standwise
from standwise import StandwiseError

SOUTH, SIDE_M, TREE_HEIGHT_M, FOOT_M = 4_000_000, 48, 24, 0.3048


def compute_terrain(x, y):
    return 500 + 0.2 * (x - WEST) + np.sin((y - SOUTH) / 15)


def make_fields(ground_fraction=0.4):
    """Return points on a slope, under a canopy from 12 m to `TREE_HEIGHT_M`."""
    rng, count = np.random.default_rng(0), 9000
    x, y = rng.uniform(0.01, SIDE_M - 0.01, (2, count)).round(2) + np.array([[WEST], [SOUTH]])
    is_ground = rng.random(count) < ground_fraction
    heights = np.where(is_ground, 0, rng.uniform(12, 30, count).clip(max=TREE_HEIGHT_M))
    z = (compute_terrain(x, y) + heights).round(2)
    return {"x": x, "y": y, "z": z, "classification": np.where(is_ground, 2, 4)}


def append_points(fields, count, height_m, classification):
    x, y = np.random.default_rng(1).uniform(1, SIDE_M - 1, (2, count)) + np.array([[WEST], [SOUTH]])
    z, classes = compute_terrain(x, y) + height_m, np.full(count, classification)
    extra = {"x": x, "y": y, "z": z, "classification": classes}
    return {name: np.append(values, extra[name]) for name, values in fields.items()}


def write_cloud(path, fields, wkt=UTM, keys=None, point_format=6, mask=slice(None), offset_m=0):
    header = laspy.LasHeader(point_format=point_format, version="1.4")
    header.scales, header.offsets = np.full(3, 0.01), np.array([WEST, SOUTH, 0]) + offset_m
    header.global_encoding.wkt = point_format >= 6
    if wkt:
        header.vlrs.append(WktCoordinateSystemVlr(wkt if "[" in wkt else CRS(wkt).to_wkt()))
    if keys:
        record = GeoKeyDirectoryVlr()
        record.geo_keys = [GeoKeyEntryStruct(key, 0, 1, value) for key, value in keys.items()]
        record.geo_keys_header.number_of_keys = len(keys)
        header.vlrs.append(record)
    cloud = laspy.LasData(header)
    for name, values in fields.items():
        setattr(cloud, name, values[mask])
    path.parent.mkdir(exist_ok=True)
    cloud.write(path)
    return path


def run_points(path, **options):
    return standwise.points(path, output=path.parent / f"{path.stem}_out", workers=1, **options)


def assert_true_heights(result):
    """Check the tallest point of the cloud, and that of its median cell."""
    assert np.nanmax(read_map(result.chm)) == pytest.approx(TREE_HEIGHT_M, abs=0.5)
    assert np.nanmedian(read_map(result.metrics)[0]) == pytest.approx(TREE_HEIGHT_M, abs=0.2)


NESTED_WKT = CRS(UTM).to_wkt("WKT1_ESRI")[:-1] + ',VERTCS["h",VDATUM["d"],UNIT["Foot",0.3048]]]'


@pytest.mark.parametrize(
    ("z_unit_m", "header"),
    [
        (1, {"keys": {3072: 2992, 3076: 9002, 4099: 9002}}),
        (FOOT_M, {"wkt": UTM + "+8228", "keys": {3072: 32617, 4099: 9001}}),
        (1, {"wkt": "EPSG:2992+8228", "keys": {3072: 32617}, "point_format": 1}),
        (FOOT_M, {"wkt": UTM + "+8228", "point_format": 1}),
        (FOOT_M, {"wkt": NESTED_WKT}),
        (FOOT_M, {"wkt": 'COMPD_CS["x",PROJCS["x",UNIT["m",1]],VERT_CS["x",UNIT["ft",0.3048]]]'}),
    ],
)
def test_points_takes_units_from_selected_record(tmp_path, z_unit_m, header):
    fields = make_fields()
    fields["z"] /= z_unit_m
    result = run_points(write_cloud(tmp_path / "a.las", fields, **header))
    assert_true_heights(result)
    assert read_map(result.chm).shape == (1, SIDE_M, SIDE_M)


def test_crs_option_supplies_vertical_unit(tmp_path):
    fields = make_fields()
    fields["z"] /= FOOT_M
    path, options = write_cloud(tmp_path / "a.las", fields), {"crs": UTM + "+8228"}
    standwise.features(path, features="bands", output=tmp_path / "f.tif", **options)
    assert np.nanmax(read_map(tmp_path / "f.tif")) == pytest.approx(TREE_HEIGHT_M, abs=0.5)
    with pytest.raises(StandwiseError, match="states a vertical unit of 1 m"):
        run_points(write_cloud(tmp_path / "b.las", fields, UTM + "+5703"), **options)


@pytest.mark.parametrize(("crs", "band_unit"), [(UTM + "+8228", None), (UTM, "ft")])
def test_points_converts_declared_dtm_unit(tmp_path, crs, band_unit):
    transform = at(2, WEST, SOUTH + SIDE_M)
    terrain = compute_terrain(*transform @ tuple(np.indices((24, 24))[::-1] + 0.5))
    dtm = write_raster(tmp_path / "dtm.tif", terrain / FOOT_M, transform, crs=crs)
    if band_unit:
        with rasterio.open(dtm, "r+") as dataset:
            dataset.units = [band_unit]
    assert_true_heights(run_points(write_cloud(tmp_path / "a.las", make_fields()), dtm=dtm))


@pytest.mark.parametrize("offset_m", [-200, 40])
def test_points_rejects_impossible_heights_without_open_ground(tmp_path, offset_m):
    transform = at(2, WEST, SOUTH + SIDE_M)
    terrain = compute_terrain(*transform @ tuple(np.indices((24, 24))[::-1] + 0.5))
    dtm = write_raster(tmp_path / "dtm.tif", terrain + offset_m, transform)
    with pytest.raises(StandwiseError, match=r"100% of the points.*vertical datum or unit"):
        run_points(write_cloud(tmp_path / "a.las", make_fields(0)), dtm=dtm)


@pytest.mark.parametrize(("point_format", "code"), [(1, 6), (1, 13), (6, 15), (6, 17)])
def test_points_excludes_structures_from_canopy(tmp_path, point_format, code):
    fields = append_points(make_fields(), 200, 40, code)
    result = run_points(write_cloud(tmp_path / "a.las", fields, point_format=point_format))
    assert_true_heights(result)
    assert "200 points classed as" in result.notes[0]
    is_building = code in (6, 17)
    assert (np.nanmax(read_map(result.dsm) - read_map(result.dtm)) > 39) == is_building


@pytest.mark.parametrize(("point_format", "count"), [(1, 200), (6, 3000)])
def test_points_keeps_trees_in_tower_class(tmp_path, point_format, count):
    fields = append_points(make_fields(), count, 30, 15)
    result = run_points(write_cloud(tmp_path / "a.las", fields, point_format=point_format))
    assert np.nanmax(read_map(result.chm)) == pytest.approx(30, abs=0.5)


def test_points_excludes_wires_that_hold_many_points(tmp_path):
    fields = append_points(make_fields(), 3000, 0, 14)
    fields["y"][-3000:], fields["z"][-3000:] = SOUTH + np.tile([11, 15, 19], 1000), 550
    assert_true_heights(run_points(write_cloud(tmp_path / "a.las", fields)))


@pytest.mark.parametrize("is_classified", [False, True])
@pytest.mark.parametrize("depths_m", [6, np.linspace(3, 8, 10)], ids=["equal", "varied"])
def test_points_removes_low_noise(tmp_path, is_classified, depths_m):
    fields = append_points(make_fields(), 10, -depths_m, 2)
    if not is_classified:
        fields["classification"][:] = 1
    path = write_cloud(tmp_path / "a.las", fields)
    result = run_points(path)
    assert_true_heights(result)
    assert result.notes[-1] == "Left out: 10 points over 2 m under the terrain."
    tiled = standwise.points(path, output=tmp_path / "tiled", tile_size=30)
    np.testing.assert_array_equal(read_map(tiled.chm), read_map(result.chm))


def test_points_keeps_sparse_ground_under_flat_canopy(tmp_path):
    fields = make_fields(0.015)
    is_canopy = fields["classification"] != 2
    fields["z"] = compute_terrain(fields["x"], fields["y"]) + TREE_HEIGHT_M * is_canopy
    fields["classification"][:] = 1
    result = run_points(write_cloud(tmp_path / "a.las", fields))
    assert np.nanmedian(read_map(result.chm)) == pytest.approx(TREE_HEIGHT_M, abs=0.2)
    assert "under the terrain" not in " ".join(result.notes)


@pytest.mark.parametrize("error", ["swapped", "contaminated", "uniform"])
def test_points_ignores_false_ground_class(tmp_path, error):
    fields = make_fields()
    classes = fields["classification"]
    fields["classification"] = {
        "swapped": 6 - classes,
        "contaminated": np.where(np.arange(len(classes)) % 50, classes, 2),
        "uniform": np.full_like(classes, 2),
    }[error]
    result = run_points(write_cloud(tmp_path / "a.las", fields))
    assert_true_heights(result)
    assert "was ignored" in result.notes[0]


@pytest.mark.parametrize("y_weight", [0, 0.6])
def test_points_keeps_ground_class_at_cliff(tmp_path, y_weight):
    fields = make_fields()
    distances = fields["x"] - WEST + y_weight * (fields["y"] - SOUTH)
    fields["z"] += 25 * ((distances - 24.7) / 2).clip(0, 1)
    result = run_points(write_cloud(tmp_path / "a.las", fields))
    assert not any("was ignored" in note for note in result.notes)


def test_points_removes_repeats_at_other_offsets(tmp_path):
    fields = make_fields()
    x = fields["x"] - WEST
    write_cloud(tmp_path / "tiles" / "a.las", fields, mask=x < 40)
    write_cloud(tmp_path / "tiles" / "b.las", fields, mask=x > 20, offset_m=0.0037)
    expected = f"{((x > 20) & (x < 40)).sum():,} points repeated"
    assert expected in run_points(tmp_path / "tiles").notes[0]


@pytest.mark.parametrize("layout", ["buffered", "flight lines"])
def test_points_counts_overlap_once(tmp_path, layout):
    fields = make_fields()
    expected = run_points(write_cloud(tmp_path / "whole.las", fields), resolution=1)
    x, is_odd = fields["x"] - WEST, np.arange(len(fields["x"])) % 2 > 0
    masks = [x < 44, x > 4, (x > 20) & (x < 30)] if layout == "buffered" else [is_odd, ~is_odd]
    for index, mask in enumerate(masks):
        write_cloud(tmp_path / "tiles" / f"{index}.las", fields, mask=mask)
    actual = run_points(tmp_path / "tiles", resolution=None if layout == "buffered" else 1)
    np.testing.assert_array_equal(read_map(actual.metrics), read_map(expected.metrics))
    count = np.sum(masks) - len(x)
    assert actual.notes == [f"Left out: {count:,} points repeated by overlapping files."] * (
        bool(count)
    )


def patch_header(path, byte_offset, layout, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, byte_offset, *values)
    path.write_bytes(content)
    return path


def test_wide_header_bounds_do_not_change_grid(tmp_path):
    path = write_cloud(tmp_path / "a.las", make_fields())
    patch_header(path, 179, "<4d", WEST + 900, WEST - 100, SOUTH + 1000, SOUTH)
    assert read_map(run_points(path).chm).shape == (1, SIDE_M, SIDE_M)
    standwise.features(path, features="bands", output=tmp_path / "f.tif")
    assert read_map(tmp_path / "f.tif").shape == (1, SIDE_M, SIDE_M)


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize(
    ("byte_offset", "layout", "count"),
    [(100, "<I", 2**31), (243, "<I", 2**31), (247, "<Q", 2**50), (247, "<Q", 3_000_000)],
    ids=["vlrs", "evlrs", "points", "plausible points"],
)
def test_points_rejects_false_record_count(tmp_path, suffix, byte_offset, layout, count):
    path = write_cloud(tmp_path / f"a.{suffix}", make_fields())
    with pytest.raises(StandwiseError, match="cut short or damaged"):
        run_points(patch_header(path, byte_offset, layout, count))
