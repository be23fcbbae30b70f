import os
import pkgutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from making import read_map, run

import standwise
from standwise import StandwiseError
from standwise.io.writing.table_writer import write_table
from standwise.jobs.studies import fits, fitting
from standwise.jobs.training.plot_problem import PlotProblem
from standwise.memory import budget
from standwise.parallel import worker_count
from standwise.pipeline.features.texture import Glcm

GRID = """
[features]
bands = "bands"
texture = ["bands", "glcm:window={window},bands=nir"]
[experiments.grid]
learners = ["linear", "rf:trees=10"]
windows = [3, 9]
"""
ONE = '[experiments.one]\nfeatures = "bands"\nlearners = "linear"\n'


def scores(result):
    return result.results.drop(columns="seconds")


def test_a_scenario_scores_what_its_mapping_command_scores(
    forest, write_study, run_study, tmp_path, monkeypatch
):
    monkeypatch.setattr("standwise.pipeline.validation.MAX_REPEATS", 1)
    result = run_study(write_study(GRID, "folds = 4\nseed = 7"))
    assert len(result.results) == 6
    row = result.results.set_index("scenario").loc["texture, rf:trees=10, window 3"]
    alone = standwise.biomass(
        forest.image,
        forest.sheet,
        **forest.options | {"model": "rf:trees=10"},
        features=["bands", "glcm:window=3,bands=nir"],
        folds=4,
        seed=7,
        validation="grouped",
        no_map=True,
        output=tmp_path / "alone",
    )
    assert row["n"] == 60
    for name in ("r2", "rmse", "bias"):
        assert row[name] == pytest.approx(alone.metrics[name], abs=1e-5)
    saved = pd.read_csv(tmp_path / "out/results.csv")
    np.testing.assert_allclose(saved["r2"], result.results["r2"].astype(float))


def test_the_best_scenario_is_a_model_that_predict_takes(forest, write_study, run_study, tmp_path):
    result = run_study(write_study(GRID))
    best = result.results.loc[result.results["r2"].idxmax(), "scenario"]
    assert best in result.summary[1]
    mapped = standwise.predict(result.model, forest.image, output=tmp_path / "map")
    truth = forest.grown.biomass_map(20)
    assert np.corrcoef(read_map(mapped.map)[0].ravel(), truth.ravel())[0, 1] > 0.7


def test_each_feature_is_computed_once_for_all_scenarios(write_study, run_study, monkeypatch):
    fill, calls = Glcm.fill, []
    monkeypatch.setattr(Glcm, "fill", lambda *given: calls.append(given[0].window) or fill(*given))
    monkeypatch.setattr("standwise.jobs.studies.maps.Mapmaker.best_model", lambda *_: None)
    run_study(write_study(GRID, "repeats = 2"))
    assert sorted(calls) == [3] * 60 + [9] * 60


def test_features_that_share_a_name_are_kept_apart(write_study, run_study):
    text = """[experiments.e]
    features = ["formula:x=nir", "formula:x=blue", "bands:bands=blue"]
    learners = "linear"
    """
    first, second, blue = run_study(write_study(text)).results["r2"]
    assert first != second == blue


def test_all_scenarios_are_tested_on_the_same_plots(write_study, run_study, monkeypatch):
    tested, attempt = {}, fitting.attempt

    def watching(fit):
        assert not set(fit.groups[fit.owners]) & set(fit.groups[fit.test_owners])
        tested.setdefault(fit.seed, set()).add(tuple(np.unique(fit.test_owners)))
        return attempt(fit)

    monkeypatch.setattr(fitting, "attempt", watching)
    text = GRID + "resolutions = [1, 2]\ntraining_sizes = [20, 40]"
    results = run_study(write_study(text, "repeats = 3\ntest_share = 0.25")).results
    assert [len(splits) for splits in tested.values()] == [1, 1, 1]
    assert len(set.union(*tested.values())) == 3
    assert (results["n"] == 15).all()
    assert (results["trained"] == results["training_size"]).all()


def test_the_pixel_split_flatters_noise_and_stands_beside_the_honest_score(
    forest, write_study, run_study, tmp_path
):
    plots = pd.read_csv(forest.sheet)
    plots["agb_mg_ha"] = np.random.default_rng(0).uniform(50, 250, len(plots))
    plots.to_csv(tmp_path / "noise.csv", index=False)
    text = '[experiments.e]\nfeatures = "glcm:window=37"\nlearners = "rf:trees=20"'
    top = 'protocols = ["pixel-split", "best-fold"]'
    study = write_study(text, top, 'cell = "pixel"\nmax_pixels = 25', tmp_path / "noise.csv")
    [row] = run_study(study).results.to_dict("records")
    assert row["sample_r2"] < 0.05
    assert row["pixel_split_r2"] > 0.5
    assert row["best_fold_r2"] > row["r2"]


def test_a_finished_study_is_not_fitted_again_and_may_grow(write_study, run_study):
    first = run_study(write_study(GRID))
    again = run_study(write_study(GRID))
    assert (first.fitted, again.fitted) == (30, 0)
    pd.testing.assert_frame_equal(first.results, again.results)
    wider = run_study(write_study(GRID.replace("[3, 9]", "[3, 5, 9]")))
    assert (wider.fits, wider.fitted) == (40, 10)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"folds": 4},
        {"data.plots.plot_radius": 10},
        {"data.plots.resolution": 2},
        {"experiments.one.learners": "linear:penalty=5"},
        {"experiments.one.features": "bands:bands=red+nir"},
    ],
)
def test_a_changed_setting_reuses_nothing(write_study, run_study, change, tmp_path):
    study = write_study(ONE)
    before = run_study(study)
    with pytest.raises(StandwiseError, match="other data or settings"):
        run_study(study, changes=change)
    assert pd.read_csv(tmp_path / "out/results.csv")["r2"][0] == before.results["r2"][0]
    after = run_study(study, changes=change, overwrite=True)
    assert after.fitted == after.fits
    assert after.results["r2"][0] != before.results["r2"][0]


def test_a_changed_input_reuses_nothing_even_with_its_size_and_time_kept(
    forest, write_study, run_study, tmp_path
):
    sheet = tmp_path / "plots.csv"
    lines = forest.sheet.read_text().splitlines()
    sheet.write_text("\n".join(lines))
    study, stamp = write_study(ONE, sheet=sheet), sheet.stat()
    before, model = run_study(study), (tmp_path / "out/model.standwise").read_bytes()
    lines[1] = lines[1][:-1] + str((int(lines[1][-1]) + 5) % 10)
    sheet.write_text("\n".join(lines))
    os.utime(sheet, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    after = run_study(study, overwrite=True)
    assert after.fitted == after.fits
    assert after.results["rmse"][0] != before.results["rmse"][0]
    assert after.model.read_bytes() != model


def test_a_failed_scenario_is_recorded_and_the_rest_go_on(write_study, tmp_path):
    study = write_study(ONE.replace('"linear"', '["rf:mtry=99", "linear"]'))
    done = run("study", study, "-o", tmp_path / "out", "--workers", 1)
    assert done.exit_code == 1
    assert "bands, rf:mtry=99: mtry is 99" in done.output
    results = pd.read_csv(tmp_path / "out/results.csv")
    assert results["error"].notna().tolist() == results["r2"].isna().tolist() == [True, False]
    assert "mtry is 99" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert (tmp_path / "out/model.standwise").exists()
    figures = tmp_path / "out/figures"
    assert (figures / "one-residuals.png").read_bytes().startswith(b"\x89PNG")
    assert (figures / "one-residuals.pdf").read_bytes().startswith(b"%PDF")


def test_failures_that_share_a_message_are_listed_once(write_study, tmp_path):
    learners = [f"rf:mtry=99,trees={trees}" for trees in range(5, 11)] + ["rf:mtry=98"]
    study = write_study(ONE.replace('"linear"', str(learners)))
    result = standwise.study(study, output=tmp_path / "out", workers=1)
    assert result.failure.startswith("7 failed")
    for text in (result.failure, result.report.read_text(encoding="utf-8")):
        assert text.count("mtry is 99") == text.count("mtry is 98") == text.count("6 alike") == 1


def test_no_kind_of_error_in_a_fit_or_a_map_stops_the_rest(write_study, run_study, monkeypatch):
    fit = fits._run
    monkeypatch.setattr(fits, "_run", lambda each: fit(each) if each.inputs.shape[1] > 1 else {}[0])
    monkeypatch.setattr("standwise.jobs.biomass.run", lambda *_: 1 / 0)
    result = run_study(write_study(ONE.replace('"bands"', '["ndvi", "bands"]')))
    assert result.results["error"].tolist() == ["KeyError: 0", ""]
    assert "The best model: ZeroDivisionError" in result.failure
    assert result.report.exists()


def test_a_table_that_is_locked_for_a_while_does_not_end_the_study(
    write_study, run_study, monkeypatch
):
    refusals = [StandwiseError("Close it if it is open in Excel.")]

    def locked_at_first(*given):
        if refusals:
            raise refusals.pop()
        write_table(*given)

    monkeypatch.setattr("standwise.jobs.study.write_table", locked_at_first)
    assert run_study(write_study(ONE)).fitted == 5


def test_a_dry_run_counts_the_fits_and_writes_nothing(write_study, run_study, tmp_path):
    result = run_study(write_study(GRID, "repeats = 3\nfolds = 4"), dry_run=True)
    assert result.fits == 6 * 3 * 4
    assert result.fitting_seconds > 0
    assert not (tmp_path / "out").exists()


def test_the_memory_budget_holds_for_features_fits_and_maps(write_study, run_study, monkeypatch):
    path, seen = (
        write_study('[experiments.e]\nfeatures = "bands"\nlearners = "linear"\nmaps = "best"'),
        {},
    )
    with pytest.raises(StandwiseError, match="A budget of 500 MB is too small"):
        run_study(path, memory="500MB", workers=5000)

    def watch(name):
        real = pkgutil.resolve_name(name)

        def watched(*arguments):
            seen[real.__name__] = budget(), worker_count.get()
            return real(*arguments)

        monkeypatch.setattr(name, watched)

    watch("standwise.jobs.study.run_fits")
    watch("standwise.jobs.training.road.apply_model")
    assert not run_study(path, memory="700MB", workers=2).failure
    assert seen == {"run_fits": (700e6, 1), "apply_model": (700e6, 2)}


def test_a_dry_run_tells_of_scenarios_that_cannot_run(write_study, run_study):
    text = ONE + ONE.replace("one", "tiny") + "options.plot_radius = 50"  # they all overlap
    [note] = [n for n in run_study(write_study(text), dry_run=True).notes if "would fail" in n]
    assert note.startswith("tiny: bands, linear")


def test_namesakes_keep_their_splits_when_a_view_drops_one(
    forest, write_study, run_study, tmp_path, monkeypatch
):
    plots = pd.read_csv(forest.sheet)
    plots["name"] = np.arange(len(plots)) % 30
    plots.to_csv(tmp_path / "twice.csv", index=False)
    tested, attempt, sample = {}, fitting.attempt, PlotProblem.sample

    def watching(fit):
        tested.setdefault(len(fit.targets), []).append(set(fit.targets[fit.test_owners]))
        assert not set(fit.groups[fit.owners]) & set(fit.groups[fit.test_owners])
        return attempt(fit)

    def losing_some(problem, *given):
        kept = np.arange(60) >= 10 * (problem.request.resolution == 2)
        return sample(replace(problem, plots=problem.plots.keeping(kept, "lost")), *given)

    monkeypatch.setattr(fitting, "attempt", watching)
    monkeypatch.setattr(PlotProblem, "sample", losing_some)
    monkeypatch.setattr(
        "standwise.jobs.study.write_study_report",
        lambda report, path, _: path.write_text(report.findings[0].splitting),
    )
    result = run_study(
        write_study(ONE + "resolutions = [1, 2]", "", 'id = "name"', tmp_path / "twice.csv")
    )
    assert all(some <= every for some, every in zip(tested[50], tested[60], strict=True))
    assert "Some can use only 50 of the plots" in result.report.read_text()


def test_the_winner_is_chosen_among_scenarios_that_were_tested_alike(write_study, run_study):
    poor = ONE.replace('"bands"', '["formula:x=blue/green", "formula:x=red/green"]')
    result = run_study(write_study(poor + ONE.replace("one", "other") + "test_share = 0.5"))
    assert result.results["r2"].idxmax() == 2
    assert result.summary[1].startswith("Best of 2 scenarios: formula")
    assert "other splits did not compete" in result.summary[2]


def test_sites_give_a_transfer_table(forest, write_study, run_study, tmp_path):
    plots = pd.read_csv(forest.sheet)
    plots["area"] = np.where(np.arange(len(plots)) % 2, "east", "west")
    # The same forest weighs 500 more in the east, which only a model trained there can know.
    plots["agb_mg_ha"] += 500 * (plots["area"] == "east")
    plots.to_csv(tmp_path / "sites.csv", index=False)
    study = write_study(
        ONE + 'sites = ["each", "all"]', "", 'site = "area"', tmp_path / "sites.csv"
    )
    results = run_study(study).results
    assert results["site"].tolist() == ["east", "west", "all"]
    assert results["n"].tolist() == [30, 30, 60]
    bias = pd.read_csv(tmp_path / "out/transfer.csv").set_index(["trained_on", "tested_on"])["bias"]
    assert bias["east", "west"] == pytest.approx(500, abs=50)
    assert bias["west", "east"] == pytest.approx(-500, abs=50)
    assert bias["east", "east"] == pytest.approx(0, abs=30)

    plots.replace("east", "all").to_csv(tmp_path / "sites.csv", index=False)
    with pytest.raises(StandwiseError, match=r"one\.sites: A site is called all"):
        run_study(study)


def test_a_dask_cluster_gives_what_one_thread_gives(write_study, run_study, tmp_path):
    distributed = pytest.importorskip("distributed")
    study = write_study(ONE.replace('"linear"', '["linear", "rf:trees=5", "rf:mtry=99"]'))
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=50,
        ) as cluster,
    ):
        shared = run_study(study, scheduler=cluster.scheduler_address, output=tmp_path / "shared")
        assert cluster.scheduler.n_tasks >= shared.fits == 15
    assert "mtry is 99" in shared.failure
    pd.testing.assert_frame_equal(scores(shared), scores(run_study(study)))


def test_processes_give_what_one_thread_gives(write_study, run_study, tmp_path, monkeypatch):
    study = write_study(GRID)
    monkeypatch.setattr(fitting, "THREAD_SECONDS", 0)
    shared = run_study(study, workers=2, output=tmp_path / "shared")
    pd.testing.assert_frame_equal(scores(shared), scores(run_study(study)))


@pytest.mark.parametrize("stop", ["kill", "interrupt"])
def test_a_stopped_study_goes_on_where_it_was(write_study, run_study, tmp_path, stop):
    if stop == "interrupt" and os.name == "nt":
        pytest.skip("Windows cannot send Ctrl-C to one process.")
    study = write_study(ONE.replace('"linear"', '"rf:trees=30"'), "repeats = 60\ntest_share = 0.3")
    results = tmp_path / "out/results.csv"
    # A shell starts a background job, such as these tests may be, with Ctrl-C ignored.
    start = "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    start += "runpy.run_module('standwise', run_name='__main__')"
    command = [sys.executable, "-c", start, "study", study, "-o", results.parent]
    with subprocess.Popen([*command, "--workers", "1"], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (results.exists() and len(pd.read_csv(results)) >= 12):
            time.sleep(0.02)
        process.kill() if stop == "kill" else process.send_signal(signal.SIGINT)
    assert process.returncode
    assert not (tmp_path / "out/report.html").exists()
    saved = len(pd.read_csv(results))
    resumed = run_study(study)
    assert resumed.fitted <= 60 - saved
    pd.testing.assert_frame_equal(
        scores(resumed), scores(run_study(study, output=tmp_path / "whole"))
    )
