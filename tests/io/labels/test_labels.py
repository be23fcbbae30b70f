import json
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from making import NORTH, UTM, WEST, box, noise, read_scene, write_raster, write_shapes
from pyproj import CRS, Transformer

from standwise import StandwiseError
from standwise.io.labels.places import read_labels

X, Y = WEST + np.array([10.5, 40.25]), NORTH - np.array([20.0, 7.5])
LONGITUDE, LATITUDE = Transformer.from_crs(UTM, 4326, always_xy=True).transform(X, Y)


@pytest.fixture
def scene(tmp_path):
    return read_scene(write_raster(tmp_path / "a.tif", noise(50, 50)))[1]


@pytest.mark.parametrize(
    ("name", "columns", "saving", "options"),
    [
        ("p.csv", {"x": X, "y": Y}, {}, {}),
        ("p.csv", {"Easting": X, "NORTHING": Y}, {"sep": ";", "decimal": ","}, {}),
        ("p.txt", {"Lat": LATITUDE, "Long": LONGITUDE}, {"sep": "\t"}, {}),
        ("p.csv", {"x": [1, 2], "y": [1, 2], "lon": LONGITUDE, "lat": LATITUDE}, {}, {}),
        ("p.csv", {"x": LONGITUDE, "y": LATITUDE}, {}, {"crs": CRS(4326)}),
        ("p.xlsx", {"o": X, "n": Y}, {"startrow": 3}, {"xy": ["o", "n"]}),
    ],
)
def test_sheets_give_the_same_places(tmp_path, scene, name, columns, saving, options):
    frame = pd.DataFrame({"Plot ID": ["007", "7"], "AGB": [1.5, 2], **columns})
    save = frame.to_excel if name.endswith("xlsx") else frame.to_csv
    save(tmp_path / name, index=False, **saving)
    labels = read_labels(tmp_path / name, scene, ["agb"], **options)
    np.testing.assert_allclose(
        shapely.get_coordinates(labels.shapes), np.c_[X, Y], atol=1e-3, rtol=0
    )
    assert labels.ids == ["007", "7"]


@pytest.mark.parametrize(("name", "crs"), [("p.gpkg", 2264), ("p.shp", 3857), ("p.geojson", 4326)])
def test_vector_files_are_reprojected(tmp_path, scene, name, crs):
    gpd.GeoDataFrame({"agb": [1]}, geometry=[box(5, 5, 20)], crs=UTM).to_crs(crs).to_file(
        tmp_path / name
    )
    (shape,) = read_labels(tmp_path / name, scene, ["agb"]).shapes
    assert shape.hausdorff_distance(box(5, 5, 20)) < 0.01


def test_a_crossed_outline_is_repaired(scene):
    corners = shapely.get_coordinates(box(5, 5, 20))[[0, 2, 1, 3]]
    frame = gpd.GeoDataFrame(geometry=[shapely.Polygon(corners)], crs=UTM)
    assert read_labels(frame, scene).shapes[0].area == pytest.approx(200)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"x": Y, "y": X}, "swapped"),
        ({"lon": LATITUDE, "lat": LONGITUDE}, "swapped"),
        ({"x": X + 999, "y": Y}, "outside a.tif"),
        ({"a": X + 999, "b": Y}, "--xy"),
    ],
)
def test_places_off_the_image_are_explained(scene, columns, words):
    with pytest.raises(StandwiseError, match=words):
        read_labels(pd.DataFrame(columns), scene)


@pytest.fixture
def shapefile(tmp_path):
    (tmp_path / "my plots").mkdir()
    return write_shapes(tmp_path / "my plots" / "p.shp", [box(5, 5, 20)], plot=["Épicéa"])


def test_a_zipped_folder_of_a_shapefile_is_read(tmp_path, scene, shapefile):
    shapefile.with_name("._p.shp").write_text("as macOS adds")
    archive = shutil.make_archive(tmp_path / "a", "zip", tmp_path, "my plots")
    assert read_labels(archive, scene).ids == ["Épicéa"]


def test_a_shapefile_can_lose_its_encoding_but_not_its_index(scene, shapefile):
    shapefile.with_suffix(".cpg").unlink()
    assert read_labels(shapefile, scene).ids == ["Épicéa"]
    shapefile.with_suffix(".shx").unlink()
    with pytest.raises(StandwiseError, match=r"lacks its \.shx"):
        read_labels(shapefile, scene)


def test_geojson_in_metres_with_an_open_ring(tmp_path, scene):
    ring = shapely.get_coordinates(box(5, 5, 20))[:4].tolist()
    (tmp_path / "p.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    assert read_labels(tmp_path / "p.geojson", scene).shapes[0].equals(box(5, 5, 20))


def test_placemarks_go_by_their_names(tmp_path, scene):
    points = shapely.points(LONGITUDE, LATITUDE)
    path = write_shapes(tmp_path / "p.kml", points, 4326, Name=["north", "south"])
    assert read_labels(path, scene).ids == ["north", "south"]


def test_a_sheet_may_have_a_column_called_crs(scene):
    assert read_labels(pd.DataFrame({"x": X, "y": Y, "crs": UTM}), scene).ids == ["row 1", "row 2"]
