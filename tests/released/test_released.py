"""What earlier releases wrote must still open, and give the same answers. See make.py."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio

import standwise
from standwise.jobs.studies.store import open_store
from standwise.learners.blend import Blend
from standwise.learners.kinds import SINGLE_PREDICTORS
from standwise.learners.registry import LEARNERS
from standwise.pipeline.features.encoder import Encoder
from standwise.pipeline.features.registry import KINDS
from standwise.pipeline.model_file import FORMAT, load_model
from standwise.pipeline.targets import Classes
from standwise.specs import Spec

HERE = Path(__file__).parent
MODELS = sorted(HERE.glob("*/models/*"))
each_format = pytest.mark.parametrize(
    "folder", [HERE / str(n + 1) for n in range(FORMAT)], ids=lambda path: path.name
)
# Another processor rounds differently, which can also tip a rare pixel over a tree's threshold.
TOLERANCE, TIPPED_SHARE = 1e-3, 0.005


def assert_same_raster(path, expected_path):
    with rasterio.open(path) as found, rasterio.open(expected_path) as expected:
        for name in "crs", "transform", "shape", "descriptions", "dtypes":
            assert getattr(found, name) == getattr(expected, name), name
        # Format 1 had one interval width, and an estimate however far outside applicability.
        is_format_1 = expected_path.parts[-4] == "1" and expected.count > 2
        is_known = True
        if is_format_1 and "inside" in expected.descriptions:
            is_known = expected.read(1 + expected.descriptions.index("inside")) != 0
        for name, band, wanted in zip(
            found.descriptions, found.read(), expected.read(), strict=True
        ):
            assert np.isfinite(wanted).any()
            reach = TOLERANCE * np.nanmax(np.abs(wanted))
            is_same = np.isclose(band, wanted, rtol=0, atol=reach, equal_nan=True)
            assert (~is_same & is_known).mean() <= TIPPED_SHARE, f"{path.name}: {name}"


def assert_same_table(table, expected_path):
    """Later releases may add columns."""
    expected = pd.read_csv(expected_path).filter(regex="^(?!.*seconds)")
    pd.testing.assert_frame_equal(table[expected.columns], expected, rtol=TOLERANCE, atol=1e-4)


@pytest.mark.parametrize("folder", MODELS, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_a_saved_model_gives_the_same_maps(folder, tmp_path, monkeypatch):
    model = load_model(folder / "model.standwise")
    if model.predictor.kind == "network":
        pytest.importorskip("torch")
    if not folder.name.startswith("auto"):  # the report takes longer than the map
        monkeypatch.setattr("standwise.jobs.predict.write_report", lambda *_: None)
    monkeypatch.chdir(folder.parents[1] / "inputs")
    call = json.loads((folder / "predict.json").read_text(encoding="utf-8"))
    result = standwise.predict(folder / "model.standwise", output=tmp_path, device="cpu", **call)

    for path in {folder / "map.tif", *folder.glob("*.tif")}:
        assert_same_raster(tmp_path / path.name, path)
    if isinstance(model.target, Classes):
        assert result.mapped.legend[: len(model.target.names)] == model.target.names
    elif not model.target.beats_guessing:
        assert result.totals["total"].isna().all()
    elif not (result.mapped.no_estimate_ha or result.totals["remark"].any()):
        assert_same_table(pd.read_csv(tmp_path / "totals.csv"), folder / "totals.csv")


def test_every_learner_and_feature_has_a_saved_model():
    models = [load_model(folder / "model.standwise") for folder in MODELS]
    learners = {(Spec.parse(each.learner).name, each.target.kind) for each in models}
    assert learners >= {
        (name, kind)
        for name, (_, *estimators) in (LEARNERS | {"auto": "all"}).items()
        for kind, estimator in zip(("quantity", "classes"), estimators, strict=True)
        if estimator
    }
    assert {type(each.predictor) for each in models} == {*SINGLE_PREDICTORS, Blend}
    # The encoder's weights lie outside the model file, and are too large to keep here.
    features = {type(feature) for each in models for feature in each.stack.features}
    assert features == set(KINDS) - {Encoder}
    assert {each.by for each in models} == {"pixel", "vote", "object"}
    assert any(each.conditions for each in models) and any(each.chips for each in models)
    assert {each.target.kind for each in models if each.repeats > 1} == {"quantity", "classes"}


@each_format
def test_a_finished_study_opens_and_runs_again_to_the_same_scores(folder, tmp_path):
    shutil.copytree(folder / "study", tmp_path, dirs_exist_ok=True)
    output = tmp_path / "output"
    with open_store(output) as store:
        kept = store.load(store.keys())
    plots = pd.read_csv(tmp_path / "plots.csv")
    for fit in kept.values():
        assert fit.held_out.observed == pytest.approx(plots["agb_mg_ha"][fit.held_out.labels])
    load_model(output / "model.standwise")
    # Fits are known by their release, so a later one makes them anew.
    result = standwise.study(tmp_path / "study.toml", output=output, overwrite=True)
    assert result.fits == len(kept)
    assert_same_table(pd.read_csv(output / "results.csv"), folder / "study/output/results.csv")


@each_format
def test_a_labelled_sample_gives_the_same_areas(folder, tmp_path):
    class_map, sheet = folder / "models/wsvm-classes/map.tif", folder / "sample/sample.csv"
    metrics = standwise.assess(class_map, sheet, output=tmp_path).metrics
    assert metrics["design"] == "stratified"
    assert_same_table(pd.DataFrame(metrics["areas"]), folder / "sample/areas.csv")
