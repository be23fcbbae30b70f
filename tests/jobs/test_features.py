from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from making import (
    at,
    box,
    noise,
    read_map,
    run,
    write_raster,
    write_shapes,
)

import standwise
from standwise import StandwiseError
from standwise.pipeline.features.registry import SPECS


def test_rasters_equal_the_array_functions(forest, tmp_path):
    specs = [
        "ndvi",
        "glcm:window=9,bands=nir",
        "moran:window=7,bands=red",
        "getis:window=7,bands=red",
        "mnf:components=2",
        "foto:window=20,bands=nir",
    ]
    result = run(
        "features",
        forest.image,
        *(word for spec in specs for word in ("-f", spec)),
        "-o",
        tmp_path / "f.tif",
    )
    assert "MNF eigenvalues" in result.output and "of the variance" in result.output
    image = _, _, red, nir = forest.view.image
    expected = [
        [standwise.spectral_index("ndvi", red=red, nir=nir)],
        standwise.glcm(nir, 9),
        [standwise.moran(red, 7), standwise.getis(red, 7)],
        standwise.mnf(image, 2).scores,
        standwise.foto(nir, 20, stride=1).indices,
    ]
    with rasterio.open(tmp_path / "f.tif") as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert dataset.descriptions[:2] + dataset.descriptions[-1:] == (
            "ndvi",
            "nir_mean_w9",
            "nir_foto3_w20",
        )
        np.testing.assert_allclose(dataset.read(), np.concatenate(expected), atol=1e-4, rtol=1e-5)
    assert "Windows along axis 1" in (tmp_path / "f.tif.html").read_text(encoding="utf-8")


def test_foto_in_cells_and_plots_is_the_window_centred_on_them(tmp_path):
    band = noise(120, 140)
    source, blocks = write_raster(tmp_path / "a.tif", band), standwise.foto(band, 20).indices
    standwise.features(source, features="foto:window=20", cell=20, output=tmp_path / "f.tif")
    np.testing.assert_allclose(read_map(tmp_path / "f.tif"), blocks, atol=1e-4)
    plot = write_shapes(tmp_path / "p.gpkg", [box(40, 20, 20).centroid.buffer(4)])
    table = standwise.features(
        source, features="foto:window=20", at=plot, output=tmp_path / "f.csv"
    ).table
    np.testing.assert_allclose(table.iloc[0], blocks[:, 1, 2], atol=1e-4)


def test_a_table_has_each_labels_columns_then_its_means(tmp_path):
    values = noise(2, 40, 40, dtype=np.float32)
    source = write_raster(tmp_path / "a.tif", values, at(0.5), names=("height", "cover"))
    shapes = [box(5, 2, 4, 3), box(500, 0, 5), shapely.centroid(box(1, 1, 0.5)), box(3.1, 3.1, 0.1)]
    labels = write_shapes(
        tmp_path / "p.gpkg", shapes, id=["007", "far", "=1+1", "tiny"], height=range(4)
    )
    result = standwise.features(source, features="bands", at=labels, output=tmp_path / "t.csv")
    table = pd.read_csv(tmp_path / "t.csv", dtype={"id": str})
    assert list(table.columns) == ["id", "height", "height_image", "cover"]
    assert list(table["id"]) == ["007", "far", "'=1+1", "tiny"]
    expected = [values[1, 4:10, 10:18].mean(), np.nan, values[1, 2, 2], values[1, 6, 6]]
    np.testing.assert_allclose(table["cover"], expected, rtol=1e-6)
    assert "far" in result.notes[1]


def test_sothes_indices_take_the_nearest_wavelengths(tmp_path):
    wavelengths = [819, 506, 535, 565, 652, 679, 748, 900]
    values = noise(8, 5, 5, dtype=np.float32)
    band = dict(zip(wavelengths, values, strict=True))
    standwise.features(
        values,
        bands=wavelengths,
        features=["ndvi", "pri", "psri", "pssr", "visible"],
        output=tmp_path / "f.tif",
    )
    expected = [
        (band[748] - band[652]) / (band[748] + band[652]),
        (band[535] - band[565]) / (band[535] + band[565]),
        (band[679] - band[506]) / band[748],
        band[819] / band[679],
        values[1:6].mean(axis=0),
    ]
    np.testing.assert_allclose(read_map(tmp_path / "f.tif"), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("specs", "words"),
    [
        (["glcm:window=8"], "3, 5, 7"),
        (["foto:window=401"], "from 6 to 400"),
        (["haralick"], "choices are bands"),
        (["moran:size=3"], "choices are window, bands"),
        (["pri"], "535 nm.*has blue, green, red, nir"),
        (["evi"], "scale=0.0001"),
        (["savi:k=1"], "choices are l, scale"),
        (["formula:x=nir/swir"], "needs the band swir"),
        (["formula:x=open('f')"], "cannot be read"),
        (["ndvi", "formula:ndvi=nir"], "both be called ndvi"),
    ],
)
def test_mistakes_name_the_choices(forest, tmp_path, specs, words):
    with pytest.raises(StandwiseError, match=words):
        standwise.features(forest.image, features=specs, output=tmp_path / "f.tif")
    assert not list(tmp_path.iterdir())


def test_size_is_stated_and_a_full_disk_stops_the_run(forest, tmp_path, monkeypatch):
    monkeypatch.setattr("standwise.io.writing.cog.LARGE_BYTES", 1e6)
    assert (
        "will take up to"
        in run("features", forest.image, "-f", "bands", "-o", tmp_path / "a.tif").output
    )
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1e6))
    result = run("features", forest.image, "-f", "bands", "-o", tmp_path / "b.tif")
    assert result.exit_code == 1 and "GB is free" in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"a.tif", ".standwise-checksums"}


def test_the_list_shows_every_feature_with_its_options():
    shown = run("features", "--list").output
    assert all(f"\n{name} " in shown for name in SPECS)
    assert "grey levels, 2 to 256 [32]" in shown and "EVI" in shown


def test_features_reports_index_constants(tmp_path):
    values = np.array([0.1, 0.4], np.float32)[:, None, None] * np.ones((5, 5), np.float32)
    result = standwise.features(
        values, bands=["red", "nir"], features=["savi", "savi:L=0.25"], output=tmp_path / "f.tif"
    )
    np.testing.assert_allclose(read_map(tmp_path / "f.tif")[:, 0, 0], [0.45, 0.5], rtol=1e-6)
    assert {"savi uses L = 0.5.", "savi_l0.25 uses L = 0.25."} <= set(result.summary)
