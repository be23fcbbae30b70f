"""Each paper's study, in miniature, on a simulated forest."""

import importlib.util

import numpy as np
import pytest
import rasterio
from making import read_map, run

import standwise
from standwise.jobs.studies.file import read_study
from standwise.jobs.studies.grid import lay_out_grid
from standwise.jobs.studies.simulating import simulate_inputs

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="PyTorch is not installed"
)


@pytest.fixture
def miniature(tmp_path, monkeypatch):
    # Saving every figure, and the maps' own reports, would take most of the time.
    monkeypatch.setattr("standwise.jobs.training.road.write_report", lambda *arguments: None)
    monkeypatch.setattr("standwise.report.drawing._save", lambda _, stem, legend: stem.touch())
    limits = {"trees": 5, "epochs": 2, "draws": 300}
    monkeypatch.setattr("standwise.jobs.studies.scenarios.QUICK_LEARNERS", limits)

    def study(paper, scale, changes=(), **options):
        [path] = standwise.study(init=paper, output=tmp_path / "study.toml").files
        simulate_inputs(paper, tmp_path / f"{paper}-data", overwrite=False, scale=scale)
        whole = lay_out_grid(read_study(path), (), False, "cpu")
        output = tmp_path / "out"
        result = standwise.study(
            path, changes=changes, quick=True, workers=1, output=output, **options
        )
        assert result.failure is None
        figures = {path.name for path in (output / "figures").iterdir()}
        return whole, result.results, figures, output

    return study


def scenarios(grid, experiment):
    return {each.name: each for each in grid.scenarios if each.experiment == experiment}


def test_dong(miniature):
    changes = {
        "repeats": 1,
        "experiments.cnn.patches": [5, 9],
        "experiments.features.windows": [3, 19],
        "experiments.land_cover.vary.mtry": [2, 14],
        "experiments.maps.windows": [9, 7, 5, 5],
        "experiments.maps.patches": 5,
    }
    whole, results, figures, output = miniature("dong2020", 0.35, changes)
    assert len(scenarios(whole, "features")) == 3 * (2 + 4 * 26)
    assert len(scenarios(whole, "cnn")) == 13
    assert (
        scenarios(whole, "features")["GLCM, RF, window 37"].request.model == "rf:trees=2000,mtry=41"
    )
    row = results.set_index("scenario").loc["GLCM, RF, window 19"]
    assert row["pixel_split_r2"] > 0.8 > row["sample_r2"]
    assert row["samples"] == 25 * row["n"]
    assert figures >= {
        "features-scores-by-window",
        "cnn-predictions-by-epoch",
        "cnn-learning-curves",
    }

    [cover] = output.glob("maps/land-cover*/map.tif")
    maps = list(output.glob("maps/maps-*/map.tif"))
    assert len(maps) == 4
    with rasterio.open(maps[0]) as dataset:
        assert "sd" in dataset.descriptions
        # Of forest, open ground and young growth, only the first is mapped.
        has_estimate, is_forest = np.isfinite(dataset.read(1)), read_map(cover)[0] == 1
        assert not has_estimate[~is_forest].any() and has_estimate[is_forest].mean() > 0.97


def test_meng(miniature):
    changes = {"experiments.foto.windows": "50m", "data.photograph.cell": 50}
    _, results, figures, output = miniature("meng2016", 0.5, changes)
    assert (results["best_fold_r2"] > results["r2"]).all()
    assert figures >= {
        "foto-residuals",
        "foto-one-map-against-the-other",
        "statistics-trees-distributions",
    }
    [lidar] = output.glob("maps/lidar-*/map.tif")
    assert read_map(lidar)[0].shape == (50, 50)
    assert "of the variance" in (output / "report.html").read_text(encoding="utf-8")


def test_sothe(miniature):
    changes = {
        "experiments.datasets.features": ["VNIR", "FSJM", "full"],
        "experiments.cnn.features": "VNIR_CHM",
        "experiments.cnn.learners": ["CNN", "wSVM"],
        "experiments.cnn.maps": "none",
        "features.FSJM": ["full", "sffs:most=4"],
    }
    skip = ["trees", "weighted", "crown_maps"]
    whole, results, figures, output = miniature("sothe2020", 0.6, changes, skip=skip)
    assert len(scenarios(whole, "datasets")) == 13 * 2 * 3
    datasets = results[results["experiment"] == "datasets"]
    assert datasets["samples"].nunique() == 1
    by_object = datasets["unit"] == "object"
    assert datasets["trained"][by_object].max() < datasets["trained"][~by_object].min()
    assert datasets["sample_overall_accuracy"].max() > 0.8
    assert "background" not in (output / "classes.csv").read_text(encoding="utf-8")
    assert figures >= {
        "datasets-gain-over-vnir-pixel",
        "datasets-f-score-by-class",
        "area1-separability",
    }
    assert "z of kappa" in (output / "report.html").read_text(encoding="utf-8")


def test_watanabe(miniature):
    changes = {
        "data.pictures.chip": 16,
        "data.pictures.max_chips": 30,
        "experiments.resolution.chips": [28, 16, 14],
        "experiments.chip.chips": [16, 20],
        "experiments.training_size.training_sizes": [20, 100],
    }
    _, results, figures, output = miniature("watanabe2020", 0.5, changes)
    assert set(results["site"].dropna()) == {"north", "south", "west", "all"}
    learning = results[results["experiment"] == "learning"]
    assert learning["chip_shuffle_overall_accuracy"].notna().all()
    sized = results[results["experiment"] == "training_size"]
    assert (sized["trained"] == sized["training_size"]).all()
    assert figures >= {"learning-learning-curves", "transfer-training-site-against-test-site"}
    assert len(list(output.glob("maps/wide-area*/map.tif"))) == 1


def test_init_replaces_no_file_and_names_the_papers(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text("mine")
    assert "--overwrite" in run("study", "--init", "dong2020", "-o", path).output
    assert path.read_text() == "mine"
    assert "Did you mean meng2016?" in run("study", "--init", "meng", "-o", path).output
