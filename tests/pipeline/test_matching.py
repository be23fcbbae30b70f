"""Models of release 0.1.0, on files that it read differently."""

from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
from making import noise, write_raster

from standwise.io.rasters.bands import Band
from standwise.io.scenes.scene import open_scene
from standwise.pipeline.imagery import Imagery
from standwise.pipeline.matching import match_scene


def read_for_old_model(source, bands, bright_value, layers=None):
    imagery = Imagery(
        bands=bands, declared=[band.name for band in bands if not band.layer], checksums=[],
        bright_values={band.label: bright_value for band in bands}, resolution_m=1, has_scale=True,
    )  # fmt: skip
    model = SimpleNamespace(
        imagery=imagery, stack=SimpleNamespace(features=[]), predictor=SimpleNamespace(margin=0)
    )
    with ExitStack() as resources:
        scene = match_scene(model, open_scene(source, resources, layers), bands_given=False)
        return scene.read(scene.grid.window, [band.label for band in bands]).values


def test_old_model_keeps_positional_bands_and_numeric_class_layer(tmp_path):
    values, codes = noise(2, 9, 9), noise(1, 9, 9) % 4
    source = write_raster(tmp_path / "a.tif", values, names=["B2", "B1"])
    layers = {"soil": write_raster(tmp_path / "b.tif", codes)}
    bands = [Band(name="b1"), Band(name="b2"), Band(name="", layer="soil")]
    np.testing.assert_array_equal(read_for_old_model(source, bands, 250, layers), [*values, *codes])


@pytest.mark.parametrize(("bright_value", "expected"), [(90, 100), (28, 30.48)])
def test_old_model_gets_heights_in_unit_that_it_learned(tmp_path, bright_value, expected):
    source = write_raster(tmp_path / "a.tif", np.full((9, 9), 100, np.float32))
    with rasterio.open(source, "r+") as dataset:
        dataset.units = ["feet"]
    np.testing.assert_allclose(
        read_for_old_model(source, [Band(name="b1")], bright_value), expected
    )
