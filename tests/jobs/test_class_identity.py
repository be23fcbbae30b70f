import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyogrio
import pytest
import rasterio
from making import NORTH, WEST, at, box, read_map, write_raster, write_shapes

from standwise import StandwiseError, assess, change, plots, sample, species

# Two common classes and two rare ones, in rows.
CODES = np.repeat(np.uint8([1, 2, 3, 4]), [9, 9, 1, 1])[:, None].repeat(20, axis=1)
NAMES = ["oak", "pine", "ash", "elm"]


@pytest.fixture
def write_map(tmp_path):
    def write(name, codes=CODES, names=(), nodata=0, **profile):
        path = write_raster(tmp_path / name, np.uint8(codes), nodata=nodata, **profile)
        with rasterio.open(path, "r+") as dataset:
            dataset.update_tags(1, **{f"CLASS_{code}": n for code, n in enumerate(names, 1)})
        return path

    return write


@pytest.fixture
def options(tmp_path):
    return {"output": tmp_path / "out", "overwrite": True}


def create_labels(names):
    """One label in each row of the map."""
    classes = np.array(names, object)[CODES[:, 0] - 1]
    return pd.DataFrame({"x": WEST + 0.5, "y": NORTH - 0.5 - np.arange(20), "kind": classes})


@pytest.mark.parametrize("names", [(), NAMES])
def test_swapped_rare_codes_stop_until_named(write_map, options, names):
    maps = write_map("a.tif", names=names), write_map("b.tif", np.array([0, 1, 2, 4, 3])[CODES])
    with pytest.raises(StandwiseError, match=r"number its classes differently.*--after-classes"):
        change(*maps, **options)
    with pytest.raises(StandwiseError, match=r"number its classes differently.*--classes"):
        assess(*maps, **options)
    legends = {
        "before_classes": "1=oak,2=pine,3=ash,4=elm",
        "after_classes": "1=oak,2=pine,4=ash,3=elm",
    }
    assert change(*maps, **legends, **options).table["loss_ha"].sum() == 0


def test_change_accepts_real_change_between_bare_maps(write_map, options):
    after = np.where(np.arange(20)[:, None] < 5, 2, CODES)
    result = change(write_map("a.tif"), write_map("b.tif", after), **options)
    table = pyogrio.read_dataframe(f"{result.map}.vat.dbf").set_index("Class_Name")
    assert (result.class_ha["1 to 2"], table.loc["1 to 2", "Count"]) == (0.01, 100)


def test_map_classes_code_leaves_named_map_alone(write_map, options):
    maps = write_map("a.tif", names=NAMES), write_map("b.tif", 5 - CODES)
    result = change(*maps, map_classes="4=oak,3=pine,2=ash,1=elm", **options)
    assert result.table["loss_ha"].sum() == 0


def test_undeclared_zero_stops_until_option_is_set(write_map, options):
    columns = np.arange(20)
    maps = [
        write_map(name, CODES * has_class, nodata=None)
        for name, has_class in {"a.tif": columns < 15, "b.tif": columns >= 5}.items()
    ]
    for command in (assess, change):
        with pytest.raises(StandwiseError, match="--zero nodata"):
            command(*maps, **options)
    with pytest.raises(StandwiseError, match="--zero nodata"):
        assess(*maps, ignore="0", **options)
    metrics = assess(*maps, zero="nodata", **options).metrics
    assert (metrics["n"], metrics["overall_accuracy"]) == (200, 1)


def test_zero_needs_no_option_in_binary_or_named_map(write_map, options):
    binary = write_map("a.tif", CODES == 1, nodata=None)
    assert change(binary, binary, **options).class_ha["stable 0"] == pytest.approx(0.022)
    named = write_map("b.tif", CODES % 4, NAMES[:3], nodata=None)
    assert change(named, named, **options).table["class"].tolist() == ["ash", "oak", "pine"]


def test_field_unknown_stays_apart_from_unclassified_ground(tmp_path, write_map, options):
    path = write_map("a.tif", names=["oak", "Unknown", "ash", "unknown"])
    table = change(path, path, **options).table
    assert table.set_index("class")["before_ha"].to_dict() == pytest.approx(
        {"ash": 0.002, "oak": 0.018, "Unknown": 0.018}
    )
    strata = sample(path, output=tmp_path / "s.csv", samples=40).points["stratum"]
    assert set(strata) == {"oak", "Unknown", "ash", "unknown (unclassified)"}
    labels = create_labels(["oak", "Unknown", "ash", "Unknown"])
    assert assess(path, labels, target="kind", **options).metrics["overall_accuracy"] == 0.95


def test_assess_stops_on_class_garbled_before_saving(write_map, options):
    path = write_map("a.tif", names=["chêne", *NAMES[1:]])
    labels = create_labels(["chÃªne", *NAMES[1:]])
    with pytest.raises(StandwiseError, match='--classes "chÃªne=chêne"'):
        assess(path, labels, target="kind", **options)
    result = assess(path, labels, target="kind", classes="chÃªne=chÃªne", **options)
    assert result.metrics["overall_accuracy"] == 0.55


@pytest.mark.parametrize("date", [datetime.datetime(2026, 5, 10), "10-May", "10.05.2026"])
def test_date_among_classes_stops(write_map, options, date):
    path = write_map("a.tif", names=["40+", "21-40", "5-10", "0-4"])
    labels = create_labels(["40+", "21-40", date, "0-4"])
    with pytest.raises(StandwiseError, match="dates among its classes"):
        assess(path, labels, target="kind", **options)
    with pytest.raises(StandwiseError, match="dates among its classes"):
        species(write_map("b.tif"), labels, target="kind", **options)


def test_sample_formats_reference_as_text(tmp_path, write_map):
    sample(write_map("a.tif", names=NAMES), output=tmp_path / "s.xlsx", samples=20)
    sheet = openpyxl.load_workbook(tmp_path / "s.xlsx").active
    assert (sheet["B1"].value, sheet.column_dimensions["B"].number_format) == ("reference", "@")


def test_sample_gives_no_minimum_to_unknown_or_tiny_class(tmp_path, write_map):
    codes = np.kron(CODES, np.ones((10, 10), "u1"))
    codes[180:190, 30:] = 1
    path = write_map("a.tif", codes, [*NAMES[:3], "unknown"], transform=at(0.1))
    counts = sample(path, output=tmp_path / "s.csv", samples=200).points["stratum"].value_counts()
    assert (counts["ash"], counts["unknown"]) == (3, 10)


def test_vector_file_in_wrong_argument_names_required_kind(tmp_path, write_map, options):
    path = write_shapes(tmp_path / "a.gpkg", [box(0, 0, 5)], dbh=[20])
    with pytest.raises(StandwiseError, match="a raster, such as a GeoTIFF, is required"):
        assess(path, write_map("a.tif"), **options)
    with pytest.raises(StandwiseError, match="is a vector file, but a sheet"):
        plots(path, equation="D^2", plot_area=400, output=tmp_path / "a.csv")


def test_species_map_keeps_field_class_named_unknown(tmp_path, options):
    image = write_raster(tmp_path / "a.tif", (CODES * 10 + np.arange(20) / 9).astype("f4") + 0.1)
    labels = create_labels(["water", "unknown", "unknown", "unknown"])[:18]
    result = species(image, labels, target="kind", features="bands", model="lda", **options)
    assert result.mapped.legend == ["unknown", "water", "unknown (unclassified)"]
    table = pyogrio.read_dataframe(f"{result.map}.vat.dbf")
    assert table["Count"].tolist() == np.bincount(read_map(result.map).ravel())[1:].tolist()
