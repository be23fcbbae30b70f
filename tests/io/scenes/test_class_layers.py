"""Layers of class codes, which are read as the cover of each class."""

from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import rasterio
from making import NORTH, UTM, WEST, at, noise, read_map, read_scene, write_raster

import standwise
from standwise import StandwiseError
from standwise.io.scenes import class_layers
from standwise.io.scenes.scene import Scene, open_scene

SOILS = np.kron(noise(8, 8) % 3, np.ones((5, 5), np.uint8))
STANDS = np.kron(np.arange(16).reshape(4, 4) * 7 % 16, np.ones((10, 10))).astype(np.int16)


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "a.tif", noise(2, 40, 40))


def write_classes(path, codes, legend):
    with rasterio.open(write_raster(path, codes), "r+") as dataset:
        dataset.update_tags(1, **{f"CLASS_{code}": name for code, name in legend.items()})
    return path


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_class_layer_gives_fractions_in_cells(tmp_path, image, dtype):
    layers = {"soil": write_raster(tmp_path / "b.tif", np.array([11, 41, 90], dtype)[SOILS])}
    result = standwise.features(
        image, layers=layers, features="bands:bands=soil", cell=10, output=tmp_path / "f.tif"
    )
    assert result.names == ["soil.class_11", "soil.class_41", "soil.class_90"]
    expected = [(index == SOILS).reshape(4, 10, 4, 10).mean(axis=(1, 3)) for index in range(3)]
    np.testing.assert_allclose(read_map(tmp_path / "f.tif"), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("chm", SOILS * 9),
        ("elevation", 200 + np.indices((40, 40), np.int16)[0] // 8),
        ("slope", noise(40, 40) % 20),
        ("water", SOILS // 2),
        ("stand_age", np.array([12, 45, 80], np.uint8)[SOILS]),
        ("v", 10 + 5 * STANDS % 100),
    ],
)
def test_whole_number_quantity_stays_one_band(tmp_path, image, name, values):
    actual, _ = read_scene(image, layers={name: write_raster(tmp_path / "b.tif", values)})
    np.testing.assert_array_equal(actual[2:], [values])


def test_source_with_legend_gives_named_classes(tmp_path):
    actual, scene = read_scene(write_classes(tmp_path / "b.tif", SOILS // 2, {0: "Red", 1: "Oak"}))
    assert [band.label for band in scene.bands] == ["class_red", "class_oak"]
    np.testing.assert_array_equal(actual, [SOILS < 2, SOILS == 2])


def test_model_matches_classes_by_name(tmp_path, image):
    rows, columns = np.indices((8, 8)).reshape(2, -1)
    biomass = np.array([50.0, 300, 120])[SOILS[::5, ::5]]
    plots = pd.DataFrame(
        {"x": WEST + 5 * columns + 2.5, "y": NORTH - 5 * rows - 2.5, "agb": biomass.ravel()}
    )
    soil = write_classes(tmp_path / "b.tif", SOILS + 1, {1: "sand", 2: "loam", 3: "peat"})
    standwise.biomass(
        image, plots, target="agb", plot_side=5, layers={"soil": soil}, features="bands:bands=soil",
        model="linear", no_map=True, output=tmp_path / "model",
    )  # fmt: skip
    model = tmp_path / "model" / "model.standwise"
    recoded = write_classes(tmp_path / "c.tif", 9 - SOILS, {9: "Sand", 8: "Loam", 7: "Peat"})
    standwise.predict(model, image, layers={"soil": recoded}, output=tmp_path / "map")
    np.testing.assert_allclose(read_map(tmp_path / "map" / "map.tif")[0], biomass, rtol=0.03)
    unnamed = write_raster(tmp_path / "d.tif", 9 - SOILS, at())
    with pytest.raises(StandwiseError, match="none of the classes"):
        standwise.predict(model, image, layers={"soil": unnamed}, output=tmp_path / "other")


@pytest.mark.parametrize(
    ("name", "values", "crs"),
    [
        (
            "landcover",
            111 + 10 * np.kron(noise(8, 8, dtype=np.int16) % 60, np.ones((5, 5), "i2")),
            UTM,
        ),
        ("soil", 1 + np.indices((40, 40), np.int16)[0] // 3, UTM),
        ("v", SOILS * 9, f"{UTM}+8228"),
    ],
)
def test_class_layer_has_indicator_for_each_code(tmp_path, image, name, values, crs):
    actual, _ = read_scene(image, layers={name: write_raster(tmp_path / "b.tif", values, crs=crs)})
    np.testing.assert_array_equal(actual[2:], [values == code for code in np.unique(values)])


def test_legend_names_that_differ_by_symbol_stay_distinct(tmp_path):
    legend = {0: "Pine < 10 m", 1: "Pine > 10 m", 2: "Oak"}
    actual, _ = read_scene(write_classes(tmp_path / "b.tif", SOILS, legend))
    np.testing.assert_array_equal(actual, [code == SOILS for code in legend])


def test_class_outside_sample_has_indicator(tmp_path, image, monkeypatch):
    monkeypatch.setattr(class_layers, "PATCH_SIDE", 15)
    monkeypatch.setattr(class_layers, "MAX_PATCH_COUNT", 4)
    values = SOILS.copy()
    values[20, 20] = 90
    _, scene = read_scene(image, layers={"soil": write_raster(tmp_path / "b.tif", values)})
    assert scene.bands[-1].label == "soil.class_90"


def test_named_band_of_layer_becomes_indicators(tmp_path, image):
    values = np.stack([SOILS, noise(40, 40)])
    layers = {"site": write_raster(tmp_path / "b.tif", values + 1, names=["soil", "elevation"])}
    with ExitStack() as resources:
        scene = open_scene(image, resources, layers)
        main, layer = scene.sources
        labels = [band.label for band in layer.bands]
        assert labels == [*(f"site.soil_class_{code}" for code in (1, 2, 3)), "site.elevation"]
        matched = Scene([main, class_layers.match_classes(layer, layer.bands, main)], scene.grid)
        actual = matched.read(scene.grid.window, labels).values
        np.testing.assert_array_equal(
            actual, [*(code == SOILS for code in range(3)), values[1] + 1]
        )
        assert (
            class_layers.match_classes(layer, layer.stored_bands, main).bands == layer.stored_bands
        )


def test_class_unknown_to_model_is_nodata(tmp_path, image):
    values = SOILS.copy()
    values[:, :10] = 90
    with ExitStack() as resources:
        scene = open_scene(image, resources, {"soil": write_raster(tmp_path / "b.tif", values)})
        main, layer = scene.sources
        matched = Scene(
            [main, class_layers.match_classes(layer, layer.bands[:3], main)], scene.grid
        )
        actual = matched.read(scene.grid.window, ["soil.class_0"]).values[0]
        np.testing.assert_array_equal(np.isnan(actual), values == 90)
        assert "Code 90 of b.tif" in matched.notes()[0]
