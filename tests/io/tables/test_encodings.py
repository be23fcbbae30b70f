import shutil

import numpy as np
import pytest
import rasterio
from making import NORTH, WEST, box, write_raster, write_shapes

from standwise import StandwiseError, assess, features, plots, study
from standwise.io.labels.vectors import read_vectors
from standwise.io.tables.text import decode_text, use_encoding

CLASSES = ["Frêne", "Mélèze", "Pin"]


@pytest.fixture
def class_map(tmp_path):
    codes = np.repeat(np.uint8([1, 2, 3]), 40).reshape(12, 10)
    with rasterio.open(write_raster(tmp_path / "map.tif", codes, nodata=0), "r+") as dataset:
        dataset.update_tags(1, **{f"CLASS_{code}": name for code, name in enumerate(CLASSES, 1)})
    return tmp_path / "map.tif"


def write_reference(path, encoding):
    rows = [f"{WEST + 2.5};{NORTH - row - 0.5};{CLASSES[row // 4]}\n" for row in range(12)]
    path.write_text("x;y;species\n" + "".join(rows), encoding)
    return path


def write_shapefile(path, name, encoding, code_page=0):
    """Write a shapefile with no .cpg, and `code_page` as its language driver byte."""
    write_shapes(path, [box(1, 1, 3)], species=["#" * len(name.encode(encoding))])
    path.with_suffix(".cpg").unlink()
    data = bytearray(path.with_suffix(".dbf").read_bytes())
    data[29] = code_page
    encoded = name.encode(encoding)
    path.with_suffix(".dbf").write_bytes(data.replace(b"#" * len(encoded), encoded))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["é", "plot,ñ\n1,2\n", "松", "a,b\n" * 99_999 + "ü"], ids=len)
def test_decode_text_keeps_unicode_despite_option(text, encoding):
    with use_encoding("cp1251"):
        assert decode_text(text.encode(encoding), "a.csv") == (text, ())


def test_encoding_option_rejects_unknown_name_and_undecodable_bytes():
    with pytest.raises(StandwiseError, match="--encoding western"), use_encoding("western"):
        pass
    with pytest.raises(StandwiseError, match="--encoding utf-8"), use_encoding("utf-8"):
        decode_text("Mélèze".encode("cp1252"), "a.csv")


def test_assess_stops_on_garbled_class_until_encoding_is_set(tmp_path, class_map):
    # No detector is offered this code page, so the guess is always wrong.
    reference = write_reference(tmp_path / "reference.csv", "cp850")
    with pytest.raises(StandwiseError, match=r"(?s)guessed to be \w+.*--encoding"):
        assess(class_map, reference, target="species", output=tmp_path / "a")
    result = assess(class_map, reference, target="species", encoding="cp850", output=tmp_path / "a")
    assert result.metrics["overall_accuracy"] == 1
    assert not any("guessed" in note for note in result.notes)


def test_missing_column_error_names_guessed_encoding(tmp_path):
    stems = tmp_path / "stems.csv"
    stems.write_text("plot,diamètre\nA,20\nA,30\n", "cp850")
    options = {"equation": "D^2", "plot_area": 100, "dbh_column": "diamètre"}
    with pytest.raises(StandwiseError, match=r"(?s)no column.*guessed to be.*--encoding"):
        plots(stems, output=tmp_path / "out.csv", **options)
    result = plots(stems, output=tmp_path / "out.csv", encoding="cp850", **options)
    assert result.plots["agb_mg_ha"].tolist() == pytest.approx([130])


@pytest.mark.parametrize("code_page", [0, 87])
def test_shapefile_without_cpg_uses_option_or_notes_guess(tmp_path, class_map, code_page):
    path = write_shapefile(tmp_path / "plots.shp", "ヒノキ", "cp932", code_page)
    options = {"at": path, "features": ["bands"], "output": tmp_path / "a.csv", "overwrite": True}
    assert any("--encoding" in note for note in features(class_map, **options).notes)
    assert features(class_map, encoding="cp932", **options).table["species"][0] == "ヒノキ"


def test_zipped_shapefile_cpg_overrides_option(tmp_path):
    (tmp_path / "plots").mkdir()
    write_shapefile(tmp_path / "plots" / "a.shp", "ель", "cp1251")
    (tmp_path / "plots" / "a.cpg").write_text("1251")
    shutil.make_archive(tmp_path / "plots", "zip", tmp_path, "plots")
    with use_encoding("cp1252"):
        table = read_vectors(tmp_path / "plots.zip").table
    assert (table.text("species"), table.notes) == (["ель"], ())


def test_study_uses_encoding_of_file_and_of_each_input(tmp_path):
    write_raster(tmp_path / "a.tif", np.arange(400, dtype="f4").reshape(20, 20))
    rows = "".join(f"{WEST + 2 * i + 1},{NORTH - 2 * i - 1},{i + 20}\n" for i in range(9))
    (tmp_path / "plots.csv").write_text(f"x,y,volume sèche\n{rows}", "cp850")
    (tmp_path / "study.toml").write_text(
        '[data.a]\ncommand = "biomass"\nsource = "a.tif"\nlabels = "plots.csv"\nplot_side = 2\n'
        'target = "volume sèche"\nencoding = "cp850"\n'
        '[statistics.b]\nfile = "plots.csv"\ncolumns = "volume sèche"\nencoding = "cp850"\n'
        '[experiments.c]\nfeatures = "bands"\nlearners = "linear"\n',
        "cp1252",
    )
    assert study(tmp_path / "study.toml", dry_run=True, encoding="cp1252", workers=1).fits == 5
