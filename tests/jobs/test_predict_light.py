"""`predict` on imagery in other light, and on other land in the same light."""

import numpy as np
import pytest
from making import SHARED, at, box, needs_real_data, read_map, write_raster, write_shapes
from PIL import Image as Picture

import standwise
from standwise import Image, StandwiseError, simulation
from standwise.io.writing import simulated
from standwise.jobs import predict
from standwise.pipeline.imagery import LightSample
from standwise.pipeline.model_file import load_model, save_model
from standwise.simulation import BAND_NAMES, change_light

DEAD_TREES = SHARED / "neon-dead-trees"


@pytest.fixture
def predict_array(tmp_path, monkeypatch):
    """A function that maps an array, and returns the result and the `Ground` that was mapped."""
    grounds, apply_model = [], predict.apply_model

    def record_ground(model, ground, *arguments):
        grounds.append(ground)
        return apply_model(model, ground, *arguments)

    monkeypatch.setattr(predict, "apply_model", record_ground)
    monkeypatch.setattr(predict, "write_report", lambda *_: None)

    def run_predict(model, values, pixel_m=1.0, bands=BAND_NAMES, **options):
        transform = at(pixel_m, simulated.WEST, simulated.SOUTH + 400)
        source = Image(values, transform, f"EPSG:{simulated.EPSG}")
        result = standwise.predict(
            model, source, bands=bands, output=tmp_path / "map", overwrite=True, **options
        )
        return result, grounds[-1]

    return run_predict


@pytest.fixture(scope="module")
def other_forest():
    return simulation.grow_forest(400, seed=7)


@pytest.fixture(scope="module")
def other_image(other_forest):
    return simulation.render(other_forest, 1.0).image


@pytest.fixture(scope="module")
def felled_image(forest):
    return simulation.render(simulation.add_clear_cut(forest.grown, 0.4), 1.0).image


def remove_light_samples(model_path, directory):
    model, path = load_model(model_path), directory / "model.standwise"
    imagery = model.imagery.model_copy(update={"light_samples": []})
    save_model(model.model_copy(update={"imagery": imagery}), path)
    return path


@pytest.mark.parametrize(
    "light",
    [{"gain": 0.95}, {"gain": (1.25, 1.1, 0.9, 0.8), "haze": (200, 150, 100, 50)}, {"gamma": 0.8}],
)
def test_predict_restores_map_under_other_light(forest, mapped, predict_array, light):
    result, _ = predict_array(mapped.model, change_light(forest.view.image, **light))
    assert result.summary[0].startswith("Corrected the array")
    assert np.nanmean(np.abs(read_map(result.map)[0] - read_map(mapped.map)[0])) < 3
    assert result.mapped.mean == pytest.approx(mapped.mapped.mean, rel=0.01)


def test_predict_corrects_light_on_other_forest(mapped, other_forest, other_image, predict_array):
    result, _ = predict_array(mapped.model, change_light(other_image, 0.8, haze=200))
    row, true_mean = result.totals.iloc[0], other_forest.biomass_map(400).item()
    assert result.summary[0].startswith("Corrected")
    assert row["mean_lower"] < true_mean < row["mean_upper"]


def test_predict_recovers_gain_despite_clear_cut(mapped, felled_image, predict_array):
    _, ground = predict_array(mapped.model, change_light(felled_image, 0.8))
    gains, offsets, _ = np.transpose(list(ground.scene.corrections.values()))
    assert gains == pytest.approx(1.25, abs=0.01) and np.abs(offsets).max() < 10


@pytest.mark.parametrize("land", ["crop", "other forest", "clear-cut", "cloud"])
def test_predict_leaves_other_land_uncorrected(
    forest, mapped, other_image, felled_image, predict_array, land
):
    values = {
        "crop": lambda: forest.view.image[:, 37:200, 151:333],
        "other forest": lambda: other_image,
        "clear-cut": lambda: felled_image,
        "cloud": lambda: simulation.render(simulation.add_cloud(forest.grown), 1.0).image,
    }[land]()
    _, ground = predict_array(mapped.model, values)
    assert not ground.scene.corrections and ground.no_total_reason is None


def test_predict_gives_no_total_for_mosaic_of_two_lights(forest, mapped, predict_array):
    values = forest.view.image.copy()
    values[:, :160] = change_light(values[:, :160], 0.8)
    _, ground = predict_array(mapped.model, values)
    assert "differs from the rest" in ground.no_total_reason


def test_predict_stops_on_swapped_bands(mapped, other_image, predict_array):
    with pytest.raises(StandwiseError, match="blue looks like red"):
        predict_array(mapped.model, other_image[[2, 1, 0, 3]])


def test_predict_scale_1_skips_comparison(forest, mapped, predict_array):
    _, ground = predict_array(mapped.model, change_light(forest.view.image, 0.9), scale=1)
    assert not ground.scene.corrections and ground.no_total_reason is None


def test_predict_stops_on_pixels_too_coarse_for_texture(forest, mapped, predict_array):
    with pytest.raises(StandwiseError, match="Train it again with --resolution 2,"):
        predict_array(mapped.model, forest.view.image[:, ::2, ::2], pixel_m=2.0)


def test_format_1_model_detects_light_but_not_clear_cut(
    forest, mapped, felled_image, predict_array, tmp_path
):
    image, format_1_model = forest.view.image, remove_light_samples(mapped.model, tmp_path)
    assert "red -20%" in predict_array(format_1_model, change_light(image, 0.8))[1].no_total_reason
    assert predict_array(format_1_model, felled_image)[1].no_total_reason is None
    with pytest.raises(StandwiseError, match="blue looks like red"):
        predict_array(format_1_model, image[[2, 1, 0, 3]])


def test_format_1_pixel_model_detects_light(forest, predict_array, tmp_path):
    options = forest.options | {"features": "bands", "model": "linear", "cell": "pixel"}
    trained = standwise.biomass(
        forest.image, forest.sheet, output=tmp_path / "a", max_pixels=20, no_map=True, **options
    )
    model = remove_light_samples(trained.model, tmp_path)
    _, ground = predict_array(model, change_light(forest.view.image, (0.7, 0.7, 0.7, 1)))
    assert "differs from the training imagery in light" in ground.no_total_reason


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
def test_predict_never_rescales_canopy_heights(forest, predict_array, tmp_path, dtype):
    units_per_m = 1 if dtype is np.float32 else 100
    heights = forest.view.canopy_height * units_per_m
    transform = at(1.0, simulated.WEST, simulated.SOUTH + 400)
    source = write_raster(tmp_path / "a.tif", heights.astype(dtype), transform, simulated.EPSG)
    options = forest.options | {"features": "bands", "model": "linear", "no_map": True}
    trained = standwise.biomass(source, forest.sheet, output=tmp_path / "trained", **options)
    _, ground = predict_array(trained.model, (0.8 * heights).astype(dtype), bands=None)
    assert not ground.scene.corrections and ground.no_total_reason is None


def test_predict_report_omits_training_scores(forest, mapped, tmp_path):
    result = standwise.predict(mapped.model, forest.image, output=tmp_path)
    body = result.report.read_text(encoding="utf-8").partition("</style>")[2]
    assert "accuracy of this map has not been measured" in body
    for text in (body, *result.summary, result.warning or ""):
        assert "R²" not in text and "(RMSE)" not in text and "verdict good" not in text


@pytest.mark.parametrize(
    ("field", "edit", "message"),
    [
        ("tones", lambda tones: tones[1:], "wrong shapes"),
        ("tones", np.negative, "must be positive"),
        ("textures", lambda textures: textures + 99, "out of range"),
        ("groups", np.zeros_like, "two or more groups"),
        ("patch_side", lambda side: 0, "patch_side must be"),
    ],
)
def test_light_sample_rejects_damaged_fields(mapped, field, edit, message):
    fields = load_model(mapped.model).imagery.light_samples[0].model_dump()
    with pytest.raises(ValueError, match=message):
        LightSample.model_validate(fields | {field: edit(fields[field])})


@needs_real_data
def test_predict_restores_class_areas_of_real_photograph(predict_array, tmp_path):
    (path,) = DEAD_TREES.glob("to_map/*YELL*")
    with Picture.open(path) as picture:
        values = np.asarray(picture.convert("RGB")).transpose(2, 0, 1)[:, :512, :512]
    # Brightness classes, which any uncorrected gain would shift.
    colours, transform = ("red", "green", "blue"), at(0.1)
    source = write_raster(tmp_path / "a.tif", values, transform, names=colours)
    corners = np.indices((8, 8)).reshape(2, -1).T * 64
    means = np.array([values[:, top : top + 6, left : left + 6].mean() for top, left in corners])
    labels = write_shapes(
        tmp_path / "labels.gpkg",
        [box(left / 10, top / 10, 0.6) for top, left in corners],
        cover=np.where(means > np.median(means), "sunlit", "shaded"),
    )
    options = {"target": "cover", "features": "bands", "model": "lda", "no_map": True}
    model = standwise.species(source, labels, output=tmp_path / "trained", **options).model
    expected, actual = (
        predict_array(model, each, 0.1, colours)[0].mapped.class_ha
        for each in (values, change_light(values, (0.88, 0.85, 0.8)))
    )
    assert actual == pytest.approx(expected, abs=0.002 * sum(expected.values()))


@needs_real_data
def test_cover_stops_when_class_areas_depend_on_light(tmp_path):
    with pytest.raises(StandwiseError, match=r"The map depends on it.*Add pictures cut from this"):
        standwise.cover(
            DEAD_TREES / "to_map" / "SOAP_061.png",
            DEAD_TREES / "YELL",
            model="svm",
            folds=2,
            max_chips=4,
            output=tmp_path / "out",
        )
    assert not (tmp_path / "out").exists()
