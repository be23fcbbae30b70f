"""Make the files that later releases must still open: python tests/released/make.py

It replaces the folder of the current model format. Once a release has used that format, leave its
folder alone: raise `FORMAT`, and this makes a new one beside it.
"""

import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import standwise
from standwise import simulation
from standwise.io.writing import simulated
from standwise.pipeline.model import Model
from standwise.pipeline.model_file import FORMAT, load_model, save_model
from standwise.simulation import labelling

FOLDER = Path(__file__).resolve().parent / str(FORMAT)
TRAINING_M, MAPPED_M, PLOTS = 240, 60, 40
CHM, LIDAR = {"layers": ["chm=chm.tif"]}, {"layers": ["lidar=lidar.laz"]}
BY_PIXEL, BRIEFLY = {"cell": "pixel", "resolution": 2}, "epochs=6,draws=500"
# For each model: its command, its learner, its features, and any other options.
CASES = {
    "rf-quantity": ("biomass", "rf:trees=8", "bands ndvi glcm:window=5,bands=nir", {}),
    "linear-quantity": ("biomass", "linear:log=both", "points:metrics=meng", LIDAR),
    "svm-quantity": ("biomass", "svm", "spread percentiles foto:window=20", {}),
    "auto-quantity": ("biomass", "auto", "", {}),
    "repeats-quantity": ("biomass", "rf:trees=3,draws=200", "bands", {"repeats": 3, **BY_PIXEL}),
    "ann-quantity": ("biomass", f"ann:{BRIEFLY}", "bands", {}),
    "cnn-dong-quantity": ("biomass", f"cnn-dong:patch=5,{BRIEFLY}", "bands", BY_PIXEL),
    "cnn-sothe-quantity": ("biomass", f"cnn-sothe:patch=25,{BRIEFLY}", "bands", BY_PIXEL),
    "lenet-quantity": ("biomass", f"lenet:patch=14,{BRIEFLY}", "bands", BY_PIXEL),
    "rf-classes": ("species", "rf:trees=8", "bands", {"keep": ["chm>2", "ndvi>=0.3"], **CHM}),
    "svm-vote": ("species", "svm:draws=200", "mnf:components=3", {"by": "vote", **CHM}),
    "wsvm-classes": ("species", "wsvm:draws=200", "normalised formula:ratio=nir/red", {}),
    "lda-object": ("species", "lda", "bands", {"by": "object", "segments": "regions"}),
    "logistic-classes": (
        "species", "logistic", "bands moran:bands=nir geary:bands=red getis:bands=green", {},
    ),
    "auto-classes": ("species", "auto", "bands", {}),
    "repeats-classes": ("species", "lda", "bands ndvi", {"repeats": 2, "select": "sffs"}),
    "ann-classes": ("species", f"ann:{BRIEFLY}", "bands", {}),
    "cnn-dong-classes": ("species", f"cnn-dong:patch=5,{BRIEFLY}", "bands", {}),
    "cnn-sothe-classes": ("species", f"cnn-sothe:patch=25,{BRIEFLY}", "bands", {}),
    "svm-chips": ("cover", "svm", "bands glcm:window=3,bands=green,directions=each", {}),
    "lenet-chips": ("cover", f"lenet:patch=14,{BRIEFLY}", "bands", {}),
}  # fmt: skip
COMMANDS = {
    "biomass": (
        "image.tif", "plots.csv", {"target": "agb_mg_ha", "units": "Mg/ha", "plot_side": 20},
    ),
    "species": ("image.tif", "crowns.gpkg", {"target": "species"}),
    "cover": ("photograph.tif", "pictures", {"chip": 14, "stride": 7, "picture_resolution": 1}),
}  # fmt: skip
STUDY = """title = "Does texture help?"
folds = 3
repeats = 2

[data.plots]
command = "biomass"
source = "image.tif"
labels = "plots.csv"
target = "agb_mg_ha"
plot_side = 20

[features]
Colour = ["bands"]
Texture = ["Colour", "glcm:window={window},bands=nir,statistics=contrast+entropy"]

[learners]
Line = "linear:penalty=0.1"

[experiments.windows]
windows = [3, 5]
"""


def write_imagery(forest):
    view = simulation.render(forest, 1.0)
    simulated.write_image(Path("image.tif"), view, forest)
    simulated.write_raster(Path("chm.tif"), view.canopy_height[None], 1.0, forest, ("chm",))
    colours = simulated.photograph(view)
    simulated.write_raster(Path("photograph.tif"), colours, 1.0, forest, ("red", "green", "blue"))
    simulated.write_cloud(Path("lidar.laz"), simulation.scan(forest, 2, seed=0))
    return view


def coarsened(fields):
    """Weights of four significant bits pack into a third of the room, and test just as much."""
    if isinstance(fields, dict):
        return {key: coarsened(value) for key, value in fields.items()}
    if isinstance(fields, list | tuple):
        return type(fields)(map(coarsened, fields))
    if isinstance(fields, np.ndarray) and fields.dtype == np.float32 and fields.size > 4000:
        fraction, exponent = np.frexp(fields)
        return np.ldexp(np.round(16 * fraction) / 16, exponent)
    return fields


def make_model(name, folder):
    command, learner, features, options = CASES[name]
    source, labels, shared = COMMANDS[command]
    trained = getattr(standwise, command)(
        source, labels, output=name, model=learner, features=features.split(), folds=2,
        no_map=True, **shared, **options,
    )  # fmt: skip
    fields = load_model(trained.model).model_dump()
    fields["predictor"] = coarsened(fields["predictor"])
    folder.mkdir(parents=True)
    save_model(Model.model_validate(fields), folder / "model.standwise")
    # With nothing left unknown, every pixel tests the predictor. One model tests the default.
    call = {"source": source, "layers": options.get("layers", [])}
    if command != "biomass":
        call |= {"probabilities": True, "classify_all": name != "rf-classes"}
    (folder / "predict.json").write_text(json.dumps(call) + "\n", encoding="utf-8")
    with chdir(folder.parents[1] / "inputs"), tempfile.TemporaryDirectory() as scratch:
        standwise.predict(folder / "model.standwise", output=scratch, **call)
        for pattern in "*.tif", "*.aux.xml", "totals.csv":
            for path in Path(scratch).glob(pattern):
                shutil.copy(path, folder)


def make_study(forest, plots):
    simulated.write_image(Path("image.tif"), simulation.render(forest, 4.0), forest)
    simulated.write_plots(Path("plots.csv"), plots)
    Path("study.toml").write_text(STUDY, encoding="utf-8")
    standwise.study("study.toml", output="output")
    # Nothing reads these back, and they are most of the folder's size.
    shutil.rmtree("output/figures")
    for report in list(Path("output").rglob("report.html")):
        report.unlink()


def make_sample(class_map):
    """A sheet as `sample` wrote it, filled in as if a quarter of the map were wrong."""
    drawn = standwise.sample(class_map, output="sample.csv", samples=60, min_per_class=8)
    sheet = pd.read_csv("sample.csv", dtype=str)
    truth = drawn.points["stratum"].to_numpy(copy=True)
    truth[::4] = np.random.default_rng(0).permutation(truth)[::4]
    sheet.assign(reference=truth).to_csv("sample.csv", index=False)
    Path("sample.gpkg").unlink()
    with tempfile.TemporaryDirectory() as scratch:
        areas = standwise.assess(class_map, "sample.csv", output=scratch).metrics["areas"]
    pd.DataFrame(areas).to_csv("areas.csv", index=False)


def make(made):
    def inside(name):
        (made / name).mkdir(parents=True)
        return chdir(made / name)

    with inside("inputs"):
        write_imagery(simulation.grow_forest(MAPPED_M, seed=2))
    forest = simulation.grow_forest(TRAINING_M, seed=1)
    view, plots = write_imagery(forest), simulation.survey(forest, PLOTS, seed=1)
    simulated.write_plots(Path("plots.csv"), plots)
    simulated.write_crowns(Path("crowns.gpkg"), labelling.clear_crowns(forest, view, 8), forest)
    simulated.write_examples(Path("pictures"), forest, view, 21, 5, overwrite=False)
    for name in CASES:
        print(name, flush=True)
        make_model(name, made / "models" / name)
    with inside("study"):
        make_study(forest, plots)
    with inside("sample"):
        make_sample("../models/wsvm-classes/map.tif")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make(Path(scratch, "made"))
        shutil.rmtree(FOLDER, ignore_errors=True)
        shutil.copytree("made", FOLDER)
