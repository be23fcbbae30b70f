"""`species` maps only canopy when the labels are trees, on a scene with a known layout."""

import numpy as np
import pytest
import rasterio
from making import SHARED, box, needs_real_data, read_map, write_raster, write_shapes

import standwise
from standwise import StandwiseError

# Strips of 10 pixels: two kinds of tree, then bare ground. Values are blue, green, red and nir.
OAK, PINE, SOIL = (0.03, 0.08, 0.04, 0.45), (0.02, 0.05, 0.03, 0.28), (0.07, 0.1, 0.11, 0.24)
DEAD = (0.09, 0.1, 0.13, 0.19)
IS_CANOPY = np.broadcast_to(np.arange(30) < 20, (60, 30))
SPECIES = ("Quercus robur", "Pinus nigra")
BAND_NAMES = ("blue", "green", "red", "nir")


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("standwise.jobs.training.road.write_report", lambda *_, **__: None)


def write_image(directory, band_count=3, second=PINE, gains=1, names=BAND_NAMES):
    spectra = np.transpose([OAK, second, SOIL]) * np.reshape(gains, (-1, 1))
    values = spectra.repeat(10, axis=1)[:, None] * np.random.default_rng(0).normal(
        1, 0.02, (4, 60, 30)
    )
    values = values[:band_count].astype(np.float32)
    return write_raster(directory / "image.tif", values, names=names and names[:band_count])


def write_heights(directory, height_m=15.0, terrain_m=0):
    heights = (IS_CANOPY * height_m + 0.1 + terrain_m).astype(np.float32)
    return write_raster(directory / "layer.tif", heights)


def train(directory, image, class_names=SPECIES, column="c", sides=(4,) * 6, **options):
    """Label each strip with squares of `sides` metres, and map."""
    shapes = [
        box(10 * strip + 1 + index % 2 * 4, 1 + index // 2 * 4, side)
        for strip in range(len(class_names))
        for index, side in enumerate(sides)
    ]
    labels = write_shapes(
        directory / "a.gpkg", shapes, **{column: np.repeat(class_names, len(sides))}
    )
    defaults = {"features": ["bands"], "model": "lda", "classify_all": True, "folds": 2}
    options = defaults | {"target": column, "output": directory / "run"} | options
    return standwise.species(image, labels, **options)


def read_mapped_mask(result):
    return read_map(result.map)[0] > 0


@pytest.mark.parametrize(
    ("class_names", "layer", "height_m"),
    [(SPECIES, "chm", 15), (("1", "2"), "hoehe", 15), (SPECIES, "chm", 1.2)],
)
def test_heights_exclude_ground(tmp_path, class_names, layer, height_m):
    layers = {layer: write_heights(tmp_path, height_m)}
    result = train(tmp_path, write_image(tmp_path), class_names, layers=layers)
    np.testing.assert_array_equal(read_mapped_mask(result), IS_CANOPY)


@pytest.mark.parametrize(
    "options", [{}, {"gains": (900, 900, 1200, 300)}, {"names": None}], ids=str
)
def test_near_infrared_excludes_ground(tmp_path, options):
    is_mapped = read_mapped_mask(train(tmp_path, write_image(tmp_path, 4, **options)))
    assert not is_mapped[~IS_CANOPY].any() and is_mapped[IS_CANOPY].mean() > 0.95


def test_elevation_layer_is_not_used_as_canopy_height(tmp_path):
    layers = {"height": write_heights(tmp_path, terrain_m=800)}
    assert not read_mapped_mask(train(tmp_path, write_image(tmp_path, 4), layers=layers))[
        :, 20:
    ].any()


def test_leafless_class_stops_near_infrared_rule(tmp_path):
    image = write_image(tmp_path, 4, second=DEAD)
    with pytest.raises(StandwiseError, match="cannot tell dead from bare ground"):
        train(tmp_path, image, ("live", "dead"), "crown_state")
    layers = {"chm": write_heights(tmp_path)}
    result = train(tmp_path, image, ("live", "dead"), "crown_state", layers=layers)
    np.testing.assert_array_equal(read_mapped_mask(result), IS_CANOPY)


@pytest.mark.parametrize(
    "labels",
    [
        {},
        {"class_names": ("Stieleiche", "Kiefer")},
        {"class_names": ("QURO", "PINI")},
        {"class_names": ("1", "2"), "column": "Espèce"},
        {"class_names": ("1", "2"), "sides": np.linspace(2, 4, 26)},
    ],
)
def test_tree_labels_on_colour_alone_stop(tmp_path, labels):
    with pytest.raises(StandwiseError, match=r"are trees.*--layer chm=PATH.*--mask"):
        train(tmp_path, write_image(tmp_path), **labels)


@pytest.mark.parametrize(
    ("class_names", "band_count", "has_heights"),
    [
        ((*SPECIES, "Boden"), 3, False),
        ((*SPECIES, "x"), 3, True),
        (("1", "2", "3"), 3, False),
        (("1", "2", "3"), 4, False),
    ],
)
def test_land_cover_labels_map_all_pixels(tmp_path, class_names, band_count, has_heights):
    layers = {"chm": write_heights(tmp_path)} if has_heights else {}
    result = train(tmp_path, write_image(tmp_path, band_count), class_names, layers=layers)
    assert read_mapped_mask(result).all()


def test_boundary_mask_keeps_canopy_rule(tmp_path):
    mask = write_shapes(tmp_path / "mask.gpkg", [box(-10, -10, 1000)])
    layers = {"chm": write_heights(tmp_path)}
    result = train(tmp_path, write_image(tmp_path), layers=layers, mask=mask)
    np.testing.assert_array_equal(read_mapped_mask(result), IS_CANOPY)


def test_mask_separates_canopy_in_colour_imagery(tmp_path):
    mask = write_shapes(tmp_path / "mask.gpkg", [box(0, 0, 20, 60)])
    result = train(tmp_path, write_image(tmp_path), mask=mask)
    np.testing.assert_array_equal(read_mapped_mask(result), IS_CANOPY)


def test_model_trained_without_map_keeps_canopy_rule(tmp_path):
    image, layers = write_image(tmp_path), {"chm": write_heights(tmp_path)}
    model = train(tmp_path, image, layers=layers, no_map=True).model
    result = standwise.predict(model, image, layers=layers, output=tmp_path / "predicted")
    np.testing.assert_array_equal(read_mapped_mask(result), IS_CANOPY)


@needs_real_data
def test_teakettle_ground_gets_no_species(tmp_path):
    heights = SHARED / "neon-crowns/TEAK/chm"
    result = standwise.species(
        SHARED / "neon-biomass-plots/TEAK/rgb",
        SHARED / "neon-species-crowns/TEAK_crowns.gpkg",
        target="species",
        layers={"chm": heights},
        features=["bands"],
        model="lda",
        resolution=0.5,
        output=tmp_path,
    )
    ground, canopy = [], []
    with rasterio.open(result.map) as mapped:
        for path in sorted(heights.glob("*.tif"))[:3]:
            with rasterio.open(path) as tile:
                rows, columns = np.indices(tile.shape).reshape(2, -1)[:, ::7]
                codes = np.ravel(list(mapped.sample(zip(*tile.xy(rows, columns), strict=True))))
                is_ground = tile.read(1)[rows, columns] < 2
            ground += list(codes[is_ground] > 0)
            canopy += list(codes[~is_ground] > 0)
    assert np.mean(ground) < 0.1 < 0.9 < np.mean(canopy)


def test_predict_requires_canopy_for_model_trained_on_colour_alone(tmp_path):
    image = write_image(tmp_path)
    model = train(tmp_path, image, no_map=True).model
    with pytest.raises(StandwiseError, match="--layer chm=PATH"):
        standwise.predict(model, image, output=tmp_path / "stopped")
    layers = {"chm": write_heights(tmp_path)}
    result = standwise.predict(model, image, layers=layers, output=tmp_path / "predicted")
    np.testing.assert_array_equal(read_mapped_mask(result), IS_CANOPY)


def test_pixel_probabilities_match_accuracy(tmp_path):
    """The two strips are alike, so any pixel outside the labels is right half of the time."""
    layers, image = {"chm": write_heights(tmp_path)}, write_image(tmp_path, second=OAK)
    train(tmp_path, image, layers=layers, model="rf:trees=3", probabilities=True)
    probabilities = read_map(tmp_path / "run" / "probabilities.tif")[:, 20:, :20]
    assert probabilities.max(axis=0).mean() == pytest.approx(0.5, abs=0.06)
