"""Scenes and masks that go to other processes, and the fingerprints that know them again."""

import os
import pickle
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from making import UTM, at, box, noise, write_raster, write_shapes

from standwise import Image, simulation
from standwise.io.fingerprints import fingerprint
from standwise.io.scenes.masks import open_mask
from standwise.io.scenes.scene import open_scene
from standwise.io.writing import simulated
from standwise.pipeline.conditions import Condition, ConditionMask
from standwise.pipeline.survey import Survey

ELSEWHERE = """
import pickle, sys
scene, mask = pickle.load(sys.stdin.buffer)
window, labels = scene.grid.window, [band.label for band in scene.bands]
found = scene.read(window, labels).values, mask.read(window), scene.fingerprint, mask.fingerprint
pickle.dump(found, sys.stdout.buffer)
"""
VRT = """<VRTDataset rasterXSize="8" rasterYSize="8"><VRTRasterBand dataType="Byte" band="1">
<SimpleSource><SourceFilename relativeToVRT="1">{}</SourceFilename></SimpleSource>
</VRTRasterBand></VRTDataset>"""


def touch(path):
    os.utime(path, ns=(0, path.stat().st_mtime_ns + 10**9))


def test_a_scene_and_its_masks_read_the_same_in_another_process(tmp_path, monkeypatch):
    grown = simulation.grow_forest(60, seed=1)
    simulated.write_image(tmp_path / "image.tif", simulation.render(grown, 1.0), grown)
    simulated.write_cloud(tmp_path / "cloud.laz", simulation.scan(grown, 4))
    monkeypatch.chdir(tmp_path)
    with ExitStack() as resources:
        place = open_scene("image.tif", resources).grid.transform
        layers = {"lidar": "cloud.laz", "extra": Image(noise(60, 60), place)}
        scene = open_scene("image.tif", resources, layers)
        tall = Condition.parse("lidar.chm>10", Survey(scene, True))
        mask = ConditionMask(scene, [tall], open_mask(noise(60, 60) > 99, scene, resources))
        window, labels = scene.grid.window, [band.label for band in scene.bands]
        values, chosen = scene.read(window, labels).values, mask.read(window)
        sent = pickle.dumps((scene, mask))
        reply = subprocess.check_output(
            [sys.executable, "-c", ELSEWHERE], input=sent, cwd=tmp_path.parent
        )
        found = pickle.loads(reply)
        assert found[2:] == (scene.fingerprint, mask.fingerprint)
    assert len(sent) < 50_000  # the decoded points alone take 230,000 bytes
    assert 0.1 < chosen.mean() < 0.9
    np.testing.assert_array_equal(found[0], values)
    np.testing.assert_array_equal(found[1], chosen)


def test_a_scenes_fingerprint_follows_its_inputs_and_their_reading(tmp_path):
    path = write_raster(tmp_path / "a.tif", noise(3, 20, 20), crs=None)
    with ExitStack() as resources:

        def opened(source=path, **options):
            return open_scene(source, resources, **options)

        first, rescaled = opened().fingerprint, opened()
        rescaled.sources[0].rescale(2)
        scenes = [
            opened(),
            opened().at(2),
            opened(crs=UTM),
            opened(bands="nir,red,green"),
            opened(bands="red,skip,blue"),
            opened(layers={"chm": noise(20, 20)}),
            opened(layers={"chm": noise(20, 20, seed=1)}),
            opened(Image(noise(3, 20, 20), at())),
            rescaled,
        ]
        assert len({scene.fingerprint for scene in scenes}) == len(scenes)
        assert scenes[0].fingerprint == first
        assert opened(Image(noise(3, 20, 20), at())).fingerprint == scenes[-2].fingerprint
        touch(path)
        assert opened().fingerprint != first


def test_a_masks_fingerprint_follows_its_shapes_and_classes(tmp_path):
    path = write_raster(tmp_path / "a.tif", noise(20, 20))
    shapes = [write_shapes(tmp_path / f"{side}.gpkg", [box(0, 0, side)]) for side in (5, 6)]
    with ExitStack() as resources:
        scene = open_scene(path, resources)
        masks = [*shapes, path, f"{path}:3", f"{path}:4", shapes[0]]
        assert len({open_mask(mask, scene, resources).fingerprint for mask in masks}) == 5


@pytest.mark.parametrize(
    ("given", "changed"),
    [
        ("plots.shp", "plots.dbf"),
        ("tiles", "tiles/a.tif"),
        ("tiles/*.tif", "tiles/a.tif.aux.xml"),
        ("tiles/a.tif:3", "tiles/a.tif"),
        ("outer.vrt", "tiles/a.tif"),
    ],
)
def test_an_inputs_fingerprint_covers_the_files_behind_it(tmp_path, given, changed):
    (tmp_path / "tiles").mkdir()
    write_raster(tmp_path / "tiles/a.tif", noise(8, 8))
    (tmp_path / "tiles/a.tif.aux.xml").write_text("<PAMDataset/>")
    (tmp_path / "inner.vrt").write_text(VRT.format("tiles/a.tif"))
    (tmp_path / "outer.vrt").write_text(VRT.format("inner.vrt"))
    write_shapes(tmp_path / "plots.shp", [box(0, 0, 5)], name=["a"])
    before = fingerprint(tmp_path / given)
    (tmp_path / "plots.csv").write_text("unrelated")
    assert fingerprint(str(tmp_path / given)) == before
    touch(tmp_path / changed)
    assert fingerprint(tmp_path / given) != before
