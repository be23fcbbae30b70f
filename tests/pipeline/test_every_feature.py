"""What every registered image feature must do. Point metrics are in test_cloud_sources."""

from contextlib import ExitStack

import numpy as np
import pytest
from making import UTM, at, read_map
from tiny_encoder import tiny_encoder  # noqa: F401

import standwise
from standwise.io.scenes.scene import open_scene
from standwise.pipeline.areas import Areas
from standwise.pipeline.features.points import PointMetrics
from standwise.pipeline.features.registry import KINDS, SPECS, parse_feature
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.model_file import load_model
from standwise.pipeline.survey import Survey
from standwise.simulation import BAND_NAMES

EXAMPLES = {
    "formula": ["formula:ratio=nir/red,top=max(red,green)"],
    "glcm": [
        "glcm:window=7,bands=luminance+ndvi",
        "glcm:bands=4,directions=each,statistics=asm+mean",
    ],
    "encoder": ["encoder:size=8,window=9,stride=6", "encoder:size=8,bands=ndvi"],
    "foto": ["foto:window=12", "foto:window=15,stride=4,spectra=true,detrend=true"],
}
TEXTS = [text for name in SPECS if name != "points" for text in EXAMPLES.get(name, [name])] + [
    "ndvi",
    "evi:scale=1e-4",
]
CASES = [
    (text, cell)
    for text in TEXTS
    for cell in ("pixel", 10.5)
    if cell != "pixel" or text not in ("spread", "percentiles")
]
pytestmark = pytest.mark.usefixtures("tiny_encoder")
GAP = np.s_[:, 30:63, 40:75]


@pytest.fixture(scope="module")
def image(forest):
    values = forest.view.image[:, :110, :130].copy()
    values[GAP] = 0
    return values


def compute(values, nodata, text, cell, path, **options):
    source = standwise.Image(values, at(), UTM, nodata)
    standwise.features(
        source, features=[text], cell=cell, bands=BAND_NAMES, output=path, overwrite=True, **options
    )
    return read_map(path)


@pytest.mark.parametrize(("text", "cell"), CASES)
def test_tiles_storage_and_the_nodata_value_change_nothing(
    image, tmp_path, monkeypatch, text, cell
):
    monkeypatch.setattr("standwise.report.features.feature_sections", lambda *_: [])
    path = tmp_path / "f.tif"
    whole = compute(image, 0, text, cell, path)
    step = 1 if cell == "pixel" else cell
    assert np.isnan(whole[:, int(45 / step), int(55 / step)]).all()
    assert np.isfinite(whole[:, 0, : int(120 / step)]).all()
    np.testing.assert_array_equal(
        compute(image, 0, text, cell, path, tile_size=29, workers=3), whole
    )
    floats = image.astype(np.float32)
    floats[GAP] = -9999
    np.testing.assert_array_equal(compute(floats, -9999, text, cell, path), whole)


def test_a_saved_model_gives_the_same_planes(forest, tmp_path):
    texts = [text for text in TEXTS if "statistics" not in text]
    result = standwise.biomass(
        forest.image, forest.sheet, features=texts, output=tmp_path, no_map=True, **forest.options
    )
    saved = load_model(result.model).stack
    assert {type(feature) for feature in saved.features} == set(KINDS) - {PointMetrics}
    with ExitStack() as resources:
        scene = open_scene(forest.image, resources)
        fresh = Stack.fit([parse_feature(text) for text in texts], Survey(scene, by_pixel=False))
        areas = Areas.of_cells(scene.grid.at(20).window, 20)
        planes = [stack.compute(stack.read(scene, areas.window), areas) for stack in (saved, fresh)]
    np.testing.assert_array_equal(*planes)
    assert "Ordination" in result.report.read_text(encoding="utf-8")
