import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from making import at, read_map, run, write_raster

import standwise
from standwise import StandwiseError
from standwise.io.writing import simulated
from standwise.pipeline.model_file import load_model
from standwise.simulation import BAND_NAMES


def copy_of(values, path, names=BAND_NAMES, pixel=1.0):
    corner = at(pixel, simulated.WEST, simulated.SOUTH + 400)
    return write_raster(path, values, corner, simulated.EPSG, names, photometric="MINISBLACK")


@pytest.mark.parametrize("variant", ["same", "reordered", "wavelengths", "finer", "rescaled"])
def test_other_copies_of_the_image_give_the_same_map(forest, mapped, tmp_path, variant):
    image, path = forest.view.image, tmp_path / "copy.tif"
    source, options = {
        "same": lambda: (forest.image, {}),
        "reordered": lambda: (copy_of(image[::-1], path, BAND_NAMES[::-1]), {}),
        "wavelengths": lambda: (copy_of(image[::-1], path, None), {"bands": "840,660,555,480"}),
        "finer": lambda: (copy_of(image.repeat(2, 1).repeat(2, 2), path, pixel=0.5), {}),
        "rescaled": lambda: (copy_of(image.astype("f4") / 4096, path), {"scale": 4096}),
    }[variant]()
    result = standwise.predict(mapped.model, source, output=tmp_path / "out", **options)
    np.testing.assert_array_equal(read_map(result.map), read_map(mapped.map))


@pytest.mark.parametrize(
    ("bands", "names", "divisor", "words"),
    [
        (3, BAND_NAMES[:3], 1, "needs the band nir"),
        (4, None, 1, "--bands"),
        (4, BAND_NAMES, 20, "another scale"),
    ],
)
def test_the_wrong_imagery_is_refused(forest, mapped, tmp_path, bands, names, divisor, words):
    source = copy_of(forest.view.image[:bands] // divisor, tmp_path / "copy.tif", names)
    with pytest.raises(StandwiseError, match=words):
        standwise.predict(mapped.model, source, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_names_and_layers_given_in_training_are_asked_for(forest, tmp_path):
    first, second = (
        copy_of(forest.view.image[::step], tmp_path / f"{step}.tif", None) for step in (1, -1)
    )
    layers = {"chm": forest.chm}
    trained = standwise.biomass(
        first,
        forest.sheet,
        output=tmp_path / "t",
        bands=BAND_NAMES,
        layers=layers,
        **forest.options,
    )
    with pytest.raises(StandwiseError, match="--layer chm=PATH"):
        standwise.predict(trained.model, first, output=tmp_path / "p")
    with pytest.raises(StandwiseError, match="--bands blue,green,red,nir"):
        standwise.predict(trained.model, second, output=tmp_path / "p", layers=layers)
    with pytest.raises(StandwiseError, match="another scale"):
        in_feet = {"chm": forest.view.canopy_height / 0.3048}
        standwise.predict(trained.model, first, output=tmp_path / "p", layers=in_feet)
    with pytest.raises(StandwiseError, match="training run"):
        standwise.predict(trained.model, first, output=tmp_path / "t", overwrite=True)
    again = standwise.predict(trained.model, first, output=tmp_path / "p", layers=layers)
    np.testing.assert_array_equal(read_map(again.map), read_map(trained.map))


def test_damage_anywhere_in_a_model_file_is_refused_or_harmless(mapped, tmp_path):
    whole, path = mapped.model.read_bytes(), tmp_path / "bad.standwise"
    expected = load_model(mapped.model).predictor.thresholds
    random, refused = np.random.default_rng(0), 0
    for place in [*random.integers(len(whole), size=100), *range(len(whole) - 200, len(whole), 3)]:
        flipped = bytes([whole[place] ^ 1 << place % 8])
        path.write_bytes(whole[:place] + (flipped + whole[place + 1 :] if place % 5 else b""))
        try:
            np.testing.assert_array_equal(load_model(path).predictor.thresholds, expected)
        except StandwiseError as error:
            refused += "bad.standwise" in str(error)
    assert refused > 100


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda content: content.update(format=99), "newer format"),
        (lambda content: content["model"]["stack"]["features"].pop(), "features do not fit"),
        (lambda content: content["model"]["stack"]["features"][5].update(window=4), "odd"),
        (lambda content: content["model"]["predictor"].update(kind="pickle"), "unknown kind"),
        (lambda content: content["model"]["predictor"].update(inputs=2), "outside the model"),
    ],
)
def test_an_edited_model_file_is_checked(mapped, tmp_path, edit, words):
    with zipfile.ZipFile(mapped.model) as old, zipfile.ZipFile(tmp_path / "m", "w") as new:
        content = json.loads(old.read("model.json"))
        edit(content)
        for name in old.namelist():
            new.writestr(name, json.dumps(content) if name == "model.json" else old.read(name))
    with pytest.raises(StandwiseError, match=words):
        load_model(tmp_path / "m")


def test_a_corrupt_image_fails_by_name_and_leaves_no_map(forest, mapped, tmp_path):
    whole = copy_of(forest.view.image, tmp_path / "whole.tif", None).read_bytes()
    (tmp_path / "torn.tif").write_bytes(whole[:300_000])
    result = run(
        "predict",
        mapped.model,
        tmp_path / "torn.tif",
        "-o",
        tmp_path / "out",
        "--bands",
        ",".join(BAND_NAMES),
    )
    assert result.exit_code == 1 and "torn.tif cannot be read" in result.stderr
    assert not (tmp_path / "out").exists()


def loaded_by(code):
    script = f"import sys, standwise\n{code}\nprint(*sys.modules)"
    output = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(output.stdout.split())


def test_each_entry_loads_only_what_it_needs(forest, mapped, tmp_path):
    assert "numpy" not in loaded_by("import standwise.cli.main")
    assert "rasterio" not in loaded_by("standwise.glcm, standwise.ForestRegressor")
    assert "scipy.ndimage" not in loaded_by("import standwise.io.scenes.scene")
    assert "numba" not in loaded_by("import standwise.jobs.plots")
    paths = str(mapped.model), str(forest.image)
    assert "sklearn" not in loaded_by(f"standwise.predict(*{paths}, output={str(tmp_path)!r})")
