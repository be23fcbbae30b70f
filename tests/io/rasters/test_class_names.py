import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import rasterio.shutil
from making import read_map, write_raster

from standwise import features
from standwise.io.rasters.class_names import read_legend
from standwise.io.tables.text import use_encoding
from standwise.io.writing.legends import write_attribute_table

CODES = np.repeat(np.uint8([1, 2, 4]), 12).reshape(6, 6)
LEGEND = {1: "Forêt", 2: "eau", 4: "Forêt"}


def read_names(path):
    with rasterio.open(path) as dataset:
        return read_legend(dataset)


def write_pam_table(path, fields, rows, attributes=""):
    """`fields` holds each column's name, type and usage, in GDAL's codes."""
    header = "".join(
        f'<FieldDefn index="{index}"><Name>{name}</Name><Type>{kind}</Type>'
        f"<Usage>{usage}</Usage></FieldDefn>"
        for index, (name, kind, usage) in enumerate(fields)
    )
    body = "".join(
        f'<Row index="{index}">{"".join(f"<F>{cell}</F>" for cell in row)}</Row>'
        for index, row in enumerate(rows)
    )
    path.with_name(f"{path.name}.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1"><GDALRasterAttributeTable {attributes}>{header}{body}'
        "</GDALRasterAttributeTable></PAMRasterBand></PAMDataset>",
        "utf-8",
    )


@pytest.fixture
def path(tmp_path):
    return write_raster(tmp_path / "a.tif", CODES)


def test_read_legend_picks_names_among_generic_columns(tmp_path, path):
    fields = [("colour", 2, 0), ("group", 2, 0), ("VALUE", 1, 0), ("libelle", 2, 0)]
    rows = [(f"#00000{code}", "all", code, name) for code, name in LEGEND.items()]
    write_pam_table(path, fields, rows)
    assert read_names(path) == LEGEND
    for name, driver in {"inside.tif": "GTiff", "erdas.img": "HFA"}.items():
        rasterio.shutil.copy(path, tmp_path / name, driver=driver)
        assert read_names(tmp_path / name) == LEGEND


def test_read_legend_counts_rows_and_drops_unclassified(path):
    rows = [["Unclassified"], ["Forêt"], ["eau"], [""], ["Forêt"]]
    write_pam_table(path, [("Class_Names", 2, 2)], rows, 'Row0Min="0" BinSize="1"')
    assert read_names(path) == LEGEND


def test_read_legend_ignores_ranges_and_counts(path):
    write_pam_table(path, [("low", 1, 3), ("high", 1, 4), ("name", 2, 2)], [(0, 5, "short")])
    assert read_names(path) == {}
    write_pam_table(path, [("Value", 0, 5), ("Count", 1, 1)], [(1, 12)])
    assert read_names(path) == {}


def test_read_legend_decodes_arcgis_table_and_envi_header(tmp_path, path):
    table = pd.DataFrame({"VALUE": list(LEGEND), "COUNT": 12, "COVER": LEGEND.values()})
    pyogrio.write_dataframe(table, f"{path}.vat.dbf", driver="ESRI Shapefile", encoding="cp1252")
    assert read_names(path) == LEGEND
    envi = write_raster(tmp_path / "b.dat", CODES, driver="ENVI")
    with envi.with_suffix(".hdr").open("a", encoding="cp850") as header:
        header.write("class names = {Unclassified, Forêt, eau}\n")
    with use_encoding("cp850"):
        assert read_names(envi) == {1: "Forêt", 2: "eau"}


def test_read_legend_reads_qgis_style_and_cf_flags(path):
    entries = "".join(f'<paletteEntry value="{k}" label="{v}"/>' for k, v in LEGEND.items())
    path.with_suffix(".qml").write_text(f"<q><colorPalette>{entries}</colorPalette></q>", "utf-8")
    assert read_names(path) == LEGEND
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(1, flag_values="{1,2}", flag_meanings="tree water")
    assert read_names(path) == {1: "tree", 2: "water"}


@pytest.mark.parametrize(
    ("labels", "is_legend"),
    [
        ({1: "oak", 2: "pine"}, False),
        ({code: f"{code}.0" for code in range(36)}, False),
        ({code: f"{code} years" for code in range(36)}, False),
        ({code: f"{code} type{code}" for code in range(36)}, True),
    ],
)
def test_read_legend_ignores_qgis_style_of_quantity(tmp_path, labels, is_legend):
    path = write_raster(tmp_path / "age.tif", np.arange(36, dtype="u1").reshape(6, 6))
    entries = "".join(f'<paletteEntry value="{k}" label="{v}"/>' for k, v in labels.items())
    path.with_suffix(".qml").write_text(f"<q><colorPalette>{entries}</colorPalette></q>", "utf-8")
    assert read_names(path) == (labels if is_legend else {})


def test_mask_selects_every_code_of_name(tmp_path, path):
    write_pam_table(path, [("Value", 0, 5), ("Class", 2, 2)], LEGEND.items())
    image = write_raster(tmp_path / "b.tif", np.ones((6, 6), "f4"))
    features(image, features="bands", mask=f"{path}:forêt", output=tmp_path / "c.tif")
    assert np.array_equal(np.isfinite(read_map(tmp_path / "c.tif")[0]), CODES != 2)


def test_write_attribute_table_round_trips(path):
    write_attribute_table(path, ["杉", "water", "", "=1+1"], [12, 10**12, 0, 12])
    assert read_names(path) == {1: "杉", 2: "water", 4: "=1+1"}
    row = pyogrio.read_dataframe(f"{path}.vat.dbf").iloc[1]
    assert row.tolist() == [2, 10**12, "water", 0x00, 0x72, 0xB2]
