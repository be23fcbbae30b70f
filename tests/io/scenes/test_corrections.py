import pickle
from contextlib import ExitStack

import numpy as np
import pytest
from making import NORTH, WEST, at, write_raster

from standwise.io.scenes.scene import open_scene
from standwise.methods.tone_curves import ToneCurve


@pytest.fixture
def resources():
    with ExitStack() as stack:
        yield stack


def test_apply_corrections_changes_values_and_fingerprint_of_copy(tmp_path, resources):
    values = np.arange(1, 33, dtype=np.uint8).reshape(2, 4, 4)
    scene = open_scene(write_raster(tmp_path / "a.tif", values), resources)
    corrected = scene.apply_corrections({"b2": ToneCurve(2, -1)})
    on_worker = pickle.loads(pickle.dumps(corrected.at(1.0, {"red": "b2"})))
    resources.callback(on_worker.sources[0].rasters[0].handles.close)
    block = on_worker.read(scene.grid.window, ["red", "b1"])
    assert np.array_equal(block.band("red"), 2 * values[1] - 1)
    assert np.array_equal(block.band("b1"), values[0])
    assert np.array_equal(scene.read(scene.grid.window, ["b2"]).values[0], values[1])
    assert corrected.fingerprint != scene.fingerprint


def test_rescale_keeps_undeclared_nodata_missing(tmp_path, resources):
    scene = open_scene(write_raster(tmp_path / "a.tif", np.float32([[3, -9999]])), resources)
    scene.sources[0].rescale(2)
    np.testing.assert_array_equal(scene.read(scene.grid.window, ["b1"]).values, [[[6, np.nan]]])


def test_open_scene_uses_coarsest_resolution_of_mixed_tiles(tmp_path, resources):
    paths = [
        write_raster(
            tmp_path / f"{index}.tif",
            np.ones((round(8 / pixel_m),) * 2, np.float32),
            at(pixel_m, WEST + 8 * index, NORTH),
        )
        for index, pixel_m in enumerate((0.5, 0.5, 2))
    ]
    scene = open_scene(paths, resources)
    assert scene.grid.pixel_m == 2 and scene.grid.window.shape == (4, 12) and not scene.notes()
