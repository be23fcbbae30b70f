import json

import numpy as np
import pandas as pd
import pytest
import shapely
from making import NORTH, UTM, WEST, box, noise, read_scene, write_raster, write_shapes
from pyproj import CRS, Transformer

from standwise import StandwiseError
from standwise.io.labels.degrees import parse_degrees
from standwise.io.labels.places import read_labels

X, Y = WEST + np.array([310.5, 340.25]), NORTH - np.array([320.0, 307.5])


def transform_to(crs, x=X, y=Y):
    return Transformer.from_crs(UTM, crs, always_xy=True).transform(x, y)


LONGITUDE, LATITUDE = transform_to(4326)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return read_scene(write_raster(tmp_path_factory.mktemp("scene") / "a.tif", noise(700, 700)))[1]


def format_angles(degrees, template):
    return [template.format(int(d), int(d * 60 % 60), d * 3600 % 60) for d in np.abs(degrees)]


def assert_located(labels):
    coordinates = shapely.get_coordinates(shapely.centroid(labels.shapes))
    np.testing.assert_allclose(coordinates, np.c_[X, Y], atol=0.05, rtol=0)


@pytest.mark.parametrize(
    "columns",
    [
        {"centre-Latitude": LATITUDE, "centre-Longitude": LONGITUDE},
        {"lake_lat": LATITUDE, "lake_lon": [f"({-x:.8f})" for x in LONGITUDE]},
        {"经度": LONGITUDE, "纬度": LATITUDE},
        {"Hochwert": Y, "Rechtswert": X, "Breite": LATITUDE, "Länge": LONGITUDE},
        {"x": [3, 4], "y": [1, 2], "Xutm": X, "Yutm": Y},
        {"x": LONGITUDE, "y": LATITUDE},
        {"GPS": [f"{y:.7f}, {x:.7f}" for x, y in zip(LONGITUDE, LATITUDE, strict=True)]},
        {"geom": [f"SRID=3857;Point({x} {y})" for x, y in np.transpose(transform_to(3857))]},
        {
            "latitud": format_angles(LATITUDE, "{}º {}´ {:.3f}´´ N"),  # noqa: RUF001
            "longitud": format_angles(LONGITUDE, "{}º {}´ {:.3f}´´ O"),  # noqa: RUF001
        },
        {
            "lat": format_angles(LATITUDE, "N{} {} {:.3f}"),
            "lon": format_angles(LONGITUDE, "-{}:{}:{:.3f}"),
        },
        {"lat": LATITUDE, "lon": LONGITUDE, "Datum": [2021, 2024]},
    ],
    ids=lambda columns: " ".join(columns),
)
def test_read_labels_finds_coordinates_by_value(tmp_path, scene, columns):
    frame = pd.DataFrame({"agb": [36.1, 81.0], **columns})
    frame.to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    assert_located(read_labels(tmp_path / "a.csv", scene, ["agb"]))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"e": X, "n": Y, "car_e": X + 90, "car_n": Y}, "several sets"),
        ({"xmin": X, "ymin": Y}, "no coordinates"),
        ({"lat": ["36°08'", "36°68'"], "lon": LONGITUDE}, "row 2: 36°68'"),
        ({"wkt": [box(5, 5, 9).wkt, box(5, 5, 9).wkt[:50]]}, "no valid geometry in rows 2"),
    ],
)
def test_read_labels_rejects_ambiguous_coordinates(scene, columns, message):
    with pytest.raises(StandwiseError, match=message):
        read_labels(pd.DataFrame(columns), scene)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("12°30′36″W", -12.51), ("12d30m36s", 12.51), ("12度30.6分", 12.51), ("12,51 e", 12.51)],  # noqa: RUF001
)
def test_parse_degrees_reads_common_forms(text, expected):
    assert parse_degrees(text, "longitude") == pytest.approx(expected)


@pytest.mark.parametrize(
    "text", ["12.5°30'", "-12 E", "12 S", "12 to 14", "1,234 (1234 or 1.234?)"]
)
def test_parse_degrees_rejects_other_text(text):
    assert parse_degrees(text, "longitude") is None


def test_read_labels_applies_declared_datum(scene):
    longitude, latitude = transform_to(4267)
    frame = pd.DataFrame({"lat": latitude, "lon": longitude})
    assert_located(read_labels(frame, scene, crs=CRS(4267)))
    assert_located(read_labels(frame.add_suffix(" (NAD 27)"), scene))
    frame.loc[1] = LATITUDE[1], LONGITUDE[1]
    assert_located(read_labels(frame.assign(geodeticDatum=["NAD 1927", "WGS84"]), scene))
    frame = pd.DataFrame(np.transpose(transform_to(26717)), columns=["x", "y"])
    assert_located(read_labels(frame.assign(EPSG=26717), scene))
    assert_located(read_labels(frame.assign(datum="NAD27"), scene))


@pytest.mark.parametrize(
    ("column", "text"),
    [
        ("datum", "North American Datum of 1927"),
        ("datum", "D_North_American_1927"),
        ("epsg", "4267.0"),
        ("coordinate_system", "+proj=longlat +datum=NAD27"),
    ],
)
def test_read_labels_recognises_long_forms_of_datum(scene, column, text):
    longitude, latitude = transform_to(4267)
    frame = pd.DataFrame({"lat": latitude, "lon": longitude, column: text})
    assert_located(read_labels(frame, scene))


def test_read_labels_stops_on_unknown_datum_without_crs(scene):
    longitude, latitude = transform_to(4267)
    frame = pd.DataFrame({"lat": latitude, "lon": longitude, "datum": "NAD27 CONUS"})
    with pytest.raises(StandwiseError, match=r"NAD27 CONUS.*--crs"):
        read_labels(frame, scene)
    assert_located(read_labels(frame, scene, crs=CRS(4267)))
    frame = pd.DataFrame({"x": X, "y": Y, "Datum": ["Mai 2021", "3.6.2021"], "crs": "UTM"})
    assert_located(read_labels(frame, scene))


def test_read_labels_prefers_outlines_unless_plot_size_is_given(scene):
    squares = shapely.box(X - 5, Y - 5, X + 5, Y + 5)
    frame = pd.DataFrame({"x": X, "y": Y, ".geo": shapely.to_geojson(squares)})
    assert shapely.area(read_labels(frame, scene).shapes).tolist() == [100, 100]
    assert shapely.area(read_labels(frame, scene, has_plot_size=True).shapes).tolist() == [0, 0]


def test_read_labels_fills_nearly_closed_gps_track(tmp_path, scene):
    vertices = shapely.get_coordinates(box(5, 5, 20))
    vertices[-1, 0] -= 1
    track = shapely.MultiLineString([np.transpose(transform_to(4326, *vertices.T))])
    write_shapes(tmp_path / "a.gpx", [track], 4326, name=["A"])
    labels = read_labels(tmp_path / "a.gpx", scene)
    assert (labels.ids, labels.shapes[0].area) == (["A"], pytest.approx(400, abs=0.1))


def test_read_labels_rejects_open_line(tmp_path, scene):
    vertices = shapely.get_coordinates(box(5, 5, 20))[:4].tolist()
    (tmp_path / "a.json").write_text(json.dumps({"type": "LineString", "coordinates": vertices}))
    with pytest.raises(StandwiseError, match="not closed"):
        read_labels(tmp_path / "a.json", scene)
