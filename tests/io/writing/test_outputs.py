"""What --overwrite may replace, and what survives a failure."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
from making import UTM, box, noise, read_map, write_raster, write_shapes

import standwise
from standwise import StandwiseError
from standwise.io.input_registry import track_inputs
from standwise.io.writing import checksums
from standwise.io.writing.checksums import MANIFEST
from standwise.io.writing.outputs import get_journal_path, staged

VRT = """<VRTDataset rasterXSize="32" rasterYSize="32"><SRS>EPSG:32617</SRS>
<GeoTransform>500000,1,0,4000000,0,-1</GeoTransform><VRTRasterBand dataType="Float32" band="1">
<SimpleSource><SourceFilename relativeToVRT="1">{}</SourceFilename></SimpleSource>
</VRTRasterBand></VRTDataset>"""
TOTALS = "stand,share_unmapped\r\nall,0\r\n"


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "image.tif", noise(32, 32))


@pytest.fixture
def class_map(tmp_path):
    return write_raster(tmp_path / "classes.tif", noise(32, 32) % 2 + 1)


def write_features(source, output, **options):
    return standwise.features(source, features=["bands"], output=output, overwrite=True, **options)


def write_sample(class_map, output, **options):
    options = {"samples": 10, "min_per_class": 2, "overwrite": True} | options
    return standwise.sample(class_map, output=output, **options)


def publish_texts(directory, texts, tidy=True, during_work=lambda: None):
    with staged(directory, list(texts), overwrite=True, tidy=tidy) as staging_directory:
        for name, text in texts.items():
            (staging_directory / name).write_text(text, newline="")
        during_work()


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def lock_file(monkeypatch, locked_path):
    replace = Path.replace

    def replace_unless_locked(source, destination):
        if source == locked_path:
            raise PermissionError(13, "Permission denied", str(source))
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)


@pytest.mark.parametrize("role", ["source", "mask"])
def test_overwrite_refuses_own_result_behind_nested_vrt(image, tmp_path, role):
    [output] = write_features(image, tmp_path / "f.tif").files
    (tmp_path / "inner.vrt").write_text(VRT.format("f.tif"))
    (tmp_path / "outer.vrt").write_text(VRT.format("inner.vrt"))
    before = read_tree(tmp_path)
    with pytest.raises(StandwiseError, match=r"f\.tif is an input"):
        write_features(**{"source": image, role: tmp_path / "outer.vrt"}, output=output)
    assert read_tree(tmp_path) == before


def test_overwrite_refuses_foreign_files(image, class_map, tmp_path):
    write_shapes(tmp_path / "estate.gpkg", [box(0, 0, 5)], owner=["Ana"])
    (tmp_path / "notes.csv").write_bytes(b"id,height\r\n1,20\r\n")
    before = read_tree(tmp_path)
    for write in (
        lambda: write_features(image, class_map),
        lambda: standwise.segment(image, output=tmp_path / "estate.gpkg", overwrite=True),
        lambda: write_sample(class_map, tmp_path / "notes.gpkg"),
    ):
        with pytest.raises(StandwiseError, match="not written by standwise"):
            write()
    assert read_tree(tmp_path) == before


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize("change", ["sheet", "points", "layer"])
def test_overwrite_refuses_edited_sample(class_map, tmp_path, change, has_manifest):
    package, sheet = write_sample(class_map, tmp_path / "s.xlsx").files
    if not has_manifest:
        (tmp_path / MANIFEST).unlink()
    if change == "sheet":
        pd.read_excel(sheet, engine="calamine").assign(reference="oak").to_excel(sheet, index=False)
    elif change == "points":
        gpd.read_file(package).assign(reference="oak").to_file(package, layer="sample")
    else:
        gpd.GeoSeries([box(0, 0, 5)], crs=UTM).to_file(package, layer="tracks")
    before = read_tree(tmp_path)
    with pytest.raises(StandwiseError, match="edited"):
        write_sample(class_map, sheet)
    assert read_tree(tmp_path) == before


@pytest.mark.parametrize("has_manifest", [True, False])
def test_overwrite_replaces_results_that_were_copied_and_viewed(class_map, tmp_path, has_manifest):
    write_sample(class_map, tmp_path / "first/s.xlsx")
    write_features(class_map, tmp_path / "first/f.tif")
    directory = shutil.copytree(tmp_path / "first", tmp_path / "copy", copy_function=shutil.copy)
    if not has_manifest:
        (directory / MANIFEST).unlink()
    with closing(sqlite3.connect(directory / "s.gpkg")) as database:
        database.execute("PRAGMA journal_mode = WAL")  # as QGIS does
    (directory / "s.gpkg-wal").touch()
    with rasterio.open(directory / "f.tif") as dataset:
        dataset.stats()
    write_sample(class_map, directory / "s.xlsx", samples=12)
    write_features(class_map, directory / "f.tif", cell=2)
    assert len(gpd.read_file(directory / "s.gpkg")) == 12
    assert read_map(directory / "f.tif").shape == (1, 16, 16)
    backups = set() if has_manifest else {"s.gpkg.bak", "s.xlsx.bak"}
    names = {path.name for path in directory.iterdir()}
    assert names == {"f.tif", "s.gpkg", "s.xlsx", MANIFEST, *backups}


@pytest.mark.parametrize("has_manifest", [True, False])
def test_overwrite_refuses_large_raster_edited_in_place(tmp_path, monkeypatch, has_manifest):
    monkeypatch.setattr(checksums, "MAX_FULLY_HASHED_BYTES", 20_000)
    monkeypatch.setattr(checksums, "SAMPLE_BYTES", 4)
    image = write_raster(tmp_path / "image.tif", noise(600, 600))
    [output] = write_features(image, tmp_path / "f.tif").files
    write_features(image, output)
    if not has_manifest:
        (tmp_path / MANIFEST).unlink()
    with rasterio.open(output, "r+", IGNORE_COG_LAYOUT_BREAK=True) as dataset:
        dataset.write(np.zeros((1, 9, 9), np.float32), window=((300, 309), (300, 309)))
    with pytest.raises(StandwiseError, match="edited"):
        write_features(image, output)


def test_edit_that_keeps_size_and_mtime_is_detected_before_work(tmp_path):
    publish_texts(tmp_path, {"a.txt": "1", "b.txt": "1"})
    stat = (tmp_path / "b.txt").stat()
    (tmp_path / "b.txt").write_text("2")
    os.utime(tmp_path / "b.txt", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    with pytest.raises(StandwiseError, match=r"b\.txt was edited"):
        publish_texts(tmp_path, {"a.txt": "3"}, during_work=pytest.fail)


def test_listed_file_without_checksum_is_kept_or_refused(tmp_path):
    publish_texts(tmp_path, {"totals.csv": TOTALS})
    (tmp_path / MANIFEST).unlink()
    publish_texts(tmp_path, {"totals.csv": TOTALS + "north,0\r\n"})
    assert (tmp_path / "totals.csv.bak").read_bytes() == TOTALS.encode()
    (tmp_path / MANIFEST).unlink()
    later = (tmp_path / "totals.csv").stat().st_mtime + 60
    os.utime(tmp_path / "totals.csv", (later, later))
    with pytest.raises(StandwiseError, match="was edited"):
        publish_texts(tmp_path, {"totals.csv": TOTALS})


def test_overwrite_removes_legend_files_of_replaced_raster(tmp_path):
    names = ["map.tif", "map.tif.vat.dbf", "map.tif.vat.cpg"]
    publish_texts(tmp_path, dict.fromkeys(names, "classes"), tidy=False)
    publish_texts(tmp_path, {"map.tif": "quantity"})
    assert [path.name for path in tmp_path.glob("map.*")] == ["map.tif"]


@pytest.mark.parametrize("suffix", [".aux.xml", ".vat.dbf"])
def test_overwrite_keeps_attribute_table_of_user(tmp_path, suffix):
    table = "<P><GDALRasterAttributeTable><F>thin in 2028</F></GDALRasterAttributeTable></P>"
    publish_texts(tmp_path, {"map.tif": "1"}, tidy=False)
    (sidecar := tmp_path / f"map.tif{suffix}").write_text(table)
    publish_texts(tmp_path, {"map.tif": "2", sidecar.name: "<P/>"}, tidy=False)
    assert Path(f"{sidecar}.bak").read_text() == table
    sidecar.write_text(table)
    with pytest.raises(StandwiseError, match="was edited"):
        publish_texts(tmp_path, {"map.tif": "3"}, tidy=False, during_work=pytest.fail)


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege")
def test_linked_directory_is_never_cleared(image, tmp_path):
    (archive := tmp_path / "archive").mkdir()
    (archive / "thesis.txt").write_text("mine")
    (link := tmp_path / ".unfinished-f.tif-run").symlink_to(archive)
    with pytest.raises(StandwiseError, match="is a link"):
        write_features(image, tmp_path / "f.tif")
    link.unlink()
    link.mkdir()
    (link / ".swap").symlink_to(archive)
    write_features(image, tmp_path / "f.tif")
    assert (archive / "thesis.txt").read_text() == "mine"


def test_input_in_staging_directory_is_not_cleared(image, tmp_path):
    (tmp_path / ".unfinished-f.tif-run").mkdir()
    source = image.rename(tmp_path / ".unfinished-f.tif-run/f.tif")
    with pytest.raises(StandwiseError, match="is an input"):
        write_features(source, tmp_path / "f.tif")
    assert source.exists()


def test_other_commands_keep_finished_tiles(class_map, tmp_path):
    directory = tmp_path / "out"
    with (
        pytest.raises(KeyboardInterrupt),
        track_inputs("predict"),
        staged(directory, ["map.tif", "report.html"], overwrite=False) as staging_directory,
    ):
        (journal := get_journal_path(staging_directory, "map", "0")).write_text("tiles")
        raise KeyboardInterrupt
    write_sample(class_map, directory / "s.csv")
    with track_inputs("assess"):
        publish_texts(directory, {"report.html": "", "metrics.json": ""}, tidy=False)
    assert journal.read_text() == "tiles"


def test_predict_refuses_study_directory(mapped, forest, tmp_path):
    model = shutil.copy(mapped.model, tmp_path)
    (tmp_path / "fits.sqlite").touch()
    with pytest.raises(StandwiseError, match="study's results"):
        standwise.predict(model, forest.image, output=tmp_path, overwrite=True)


def test_locked_output_is_named_before_work(tmp_path, monkeypatch):
    publish_texts(tmp_path, {"a.txt": "old", "b.txt": "old"})
    lock_file(monkeypatch, tmp_path / "b.txt")
    with pytest.raises(StandwiseError, match=r"b\.txt cannot be replaced"):
        publish_texts(tmp_path, {"a.txt": "new"}, during_work=pytest.fail)


@pytest.mark.parametrize("event", ["lock", "edit", "failed swap"])
def test_finished_results_survive_failure_to_publish(tmp_path, monkeypatch, event):
    publish_texts(tmp_path, {"a.txt": "old", "b.txt": "old"})
    during_work = {
        "lock": lambda: lock_file(monkeypatch, tmp_path / "b.txt"),
        "edit": lambda: (tmp_path / "b.txt").write_text("edited"),
        "failed swap": lambda: lock_file(monkeypatch, tmp_path / ".unfinished-run/b.txt"),
    }[event]
    with pytest.raises(StandwiseError, match=r"b\.txt .* are in .*unpublished-results"):
        publish_texts(tmp_path, {"a.txt": "new", "b.txt": "new"}, during_work=during_work)
    monkeypatch.undo()
    assert (tmp_path / "a.txt").read_text() == "old"
    assert (tmp_path / "b.txt").read_text() == ("edited" if event == "edit" else "old")
    (tmp_path / "b.txt").unlink()
    publish_texts(tmp_path, {"a.txt": "newer", "b.txt": "newer"})
    assert [path.read_text() for path in tmp_path.glob("unpublished-results/*.txt")] == ["new"] * 2
