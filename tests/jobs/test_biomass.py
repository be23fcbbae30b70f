import json
import shlex

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from making import (
    NORTH,
    SHARED,
    WEST,
    at,
    box,
    needs_real_data,
    noise,
    read_map,
    run,
    write_raster,
    write_shapes,
)
from scipy import ndimage
from sklearn.metrics import r2_score

import standwise
from standwise import StandwiseError
from standwise.io.writing import simulated
from standwise.pipeline.model_file import load_model


def biomass(forest, output, labels=None, **options):
    labels = forest.sheet if labels is None else labels
    return standwise.biomass(forest.image, labels, output=output, **{**forest.options, **options})


def test_the_five_outputs_agree_with_each_other_and_the_truth(forest, mapped):
    folder = mapped.map.parent
    assert sorted(path.name for path in folder.glob("[!.]*")) == [
        "map.tif",
        "metrics.json",
        "model.standwise",
        "report.html",
        "totals.csv",
        "totals.xlsx",
        "validation.csv",
    ]
    table, metrics = (
        pd.read_csv(folder / "validation.csv"),
        json.loads((folder / "metrics.json").read_text()),
    )
    assert list(table["id"]) == list(forest.plots.ids)
    assert metrics["n"] == metrics["per_sample"]["n"] == 60
    assert metrics["r2"] == pytest.approx(r2_score(table["observed"], table["predicted"]))
    assert metrics["r2"] > 0.4 > 0 > metrics["mean_only"]["r2"]
    with rasterio.open(mapped.map) as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (dataset.res, dataset.crs.to_epsg()) == ((20, 20), simulated.EPSG)
        assert r2_score(forest.grown.biomass_map(20).ravel(), dataset.read(1).ravel()) > 0.4
    assert mapped.mapped.mapped_ha + mapped.mapped.no_estimate_ha == pytest.approx(16)
    assert mapped.mapped.no_estimate_ha < 0.2


@pytest.mark.parametrize(
    "options",
    [
        {
            "cell": "pixel",
            "features": ["bands", "glcm:window=13,directions=each"],
            "max_pixels": 20,
        },
        {"cell": 17.3, "resolution": 1.7},
    ],
)
def test_tile_size_and_workers_change_nothing(forest, tmp_path, options):
    options = {"layers": {"chm": forest.chm}, **options}
    one = biomass(forest, tmp_path / "a", workers=1, **options)
    other = biomass(forest, tmp_path / "b", workers=3, tile_size=75, **options)
    np.testing.assert_array_equal(read_map(one.map), read_map(other.map))
    assert one.model.read_bytes() == other.model.read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "cell": "pixel",
            "features": ["bands", "glcm:window=37"],
            "plot_radius": None,
            "plot_side": 5,
        },
    ],
)
def test_random_biomass_scores_at_chance_and_is_said_to(forest, tmp_path, options):
    scores = []
    for seed in range(3):
        plots = pd.read_csv(forest.sheet).assign(
            agb_mg_ha=np.random.default_rng(seed).normal(200, 50, 60)
        )
        result = biomass(forest, tmp_path / str(seed), plots, no_map=True, **options)
        scores += [result.metrics["r2"], result.metrics["per_sample"]["r2"]]
        assert "no better than the mean" in result.warning
        assert (
            "no better than the mean" in result.report.read_text(encoding="utf-8").split("<h2>")[0]
        )
    assert np.mean(scores) < 0.02
    assert result.metrics["per_sample"]["n"] == 60 * (25 if options else 1)


def test_groups_repeats_and_overlaps_never_straddle_a_fold(forest, tmp_path):
    plots = pd.read_csv(forest.sheet).assign(stand=np.arange(60) // 2)

    plots.loc[10, ["plot_id", "x", "y"]] = (
        plots.loc[20, "plot_id"],
        plots.loc[20, "x"],
        plots.loc[20, "y"] + 25,
    )
    plots.loc[30, ["x", "y"]] = plots.loc[40, ["x", "y"]].to_numpy() + 3
    folds = biomass(forest, tmp_path, plots, group="Stand", no_map=True).validation["fold"]
    assert folds.groupby(plots["stand"]).nunique().max() == 1
    assert (folds[10], folds[30]) == (folds[20], folds[40])


def test_plot_numbers_may_restart_and_points_in_one_pixel_stay_together(tmp_path):
    image = write_raster(tmp_path / "a.tif", noise(9, 1300))
    points = [
        box(150 * (number // 2) + 5 + number % 2 / 100, 4, 0.5).centroid for number in range(16)
    ]
    plots = write_shapes(tmp_path / "p.gpkg", points, plot=[1, 2] * 8, agb=range(16))
    result = standwise.biomass(
        image, plots, target="agb", cell="pixel", model="rf:trees=3", output=tmp_path / "o"
    )
    assert result.metrics["groups"] == 8


def test_a_map_written_among_the_tiles_is_not_read_as_one(forest, tmp_path):
    (tmp_path / "tile.tif").write_bytes(forest.chm.read_bytes())
    options = {"output": tmp_path, "overwrite": True, **forest.options}
    maps = [read_map(standwise.biomass(tmp_path, forest.sheet, **options).map) for _ in range(2)]
    np.testing.assert_array_equal(*maps)


def test_a_cell_that_is_a_plot_gets_that_plots_features(tmp_path):
    """Biomass here is the cell's mean, so a fully grown forest all but repeats it."""
    means = np.random.default_rng(0).uniform(10, 200, (8, 8))
    image = write_raster(tmp_path / "a.tif", means.repeat(10, 0).repeat(10, 1).astype("f4"), at(2))
    shapes = [box(20 * column, 20 * row, 20) for row, column in np.ndindex(8, 8)]
    plots = write_shapes(tmp_path / "p.gpkg", shapes, agb=means.ravel())
    result = standwise.biomass(
        image,
        plots,
        target="agb",
        output=tmp_path / "o",
        features="bands",
        model="rf:trees=30,node_size=1",
    )
    np.testing.assert_allclose(read_map(result.map)[0], means, atol=6)


def test_unusable_plots_are_left_out_by_name(forest, tmp_path):
    plots = pd.read_csv(forest.sheet)
    plots.loc[0, "agb_mg_ha"] = plots.loc[1, "x"] = np.nan
    plots.loc[2, "x"], plots.loc[3, "x"] = 0, simulated.WEST - 5
    result = biomass(forest, tmp_path, plots, no_map=True)
    assert result.metrics["n"] == 56
    assert [note.rsplit(" ", 1)[1] for note in result.notes] == ["P01.", "P02.", "P03.", "P04."]


@pytest.mark.parametrize("kind", ["polygons", "raster", "classes"])
def test_a_mask_limits_the_map(forest, mapped, tmp_path, kind):
    west, north = simulated.WEST + 100, simulated.SOUTH + 400
    classes = np.full((40, 30), 2 if kind == "classes" else 0, np.uint8)
    classes[:, :10] = 7
    mask = write_raster(tmp_path / "m.tif", classes, at(10, west, north), simulated.EPSG)
    if kind == "polygons":
        strip = shapely.box(west, north - 400, west + 100, north)
        mask = gpd.GeoDataFrame(geometry=[strip], crs=simulated.EPSG).to_crs(4326)
    result = standwise.predict(
        mapped.model,
        forest.image,
        output=tmp_path / "o",
        mask=f"{mask}:7" if kind == "classes" else mask,
    )
    expected = np.full((6, 20, 20), np.nan, np.float32)
    expected[..., 5:10] = read_map(mapped.map)[..., 5:10]
    np.testing.assert_array_equal(read_map(result.map), expected)


def test_ground_that_a_layer_misses_is_left_out_and_reported(forest, tmp_path):
    heights = forest.view.canopy_height.copy()
    heights[:100] = np.nan
    result = biomass(forest, tmp_path, layers={"chm": heights})
    assert np.isnan(read_map(result.map)[0]).sum(axis=1).tolist() == [20] * 5 + [0] * 15
    assert result.mapped.left_out_ha == pytest.approx(4, abs=0.1)


def test_tiles_far_apart_are_mapped_where_they_are(tmp_path):
    corners = np.random.default_rng(0).choice(2500, (8, 2), replace=False) * 20
    for number, (left, top) in enumerate(corners):
        write_raster(
            tmp_path / f"{number}.tif",
            noise(3, 200, 200, seed=number),
            at(0.1, WEST + left, NORTH - top),
        )
    plots = write_shapes(
        tmp_path / "p.gpkg", [box(*corner, 20) for corner in corners], agb=range(8)
    )
    result = standwise.biomass(
        tmp_path, plots, target="agb", output=tmp_path / "o", model="rf:trees=5"
    )
    cells = np.argwhere(np.isfinite(read_map(result.map)[0]))
    assert sorted(cells.tolist()) == sorted(((corners - corners.min(0))[:, ::-1] // 20).tolist())


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (None, {"target": "biomass"}, "no column 'biomass'.*agb_mg_ha"),
        (None, {"group": "stand"}, "no column 'stand'"),
        (None, {"plot_radius": None}, "--plot-radius"),
        (None, {"features": ["glcm:window=4"]}, "odd"),
        (None, {"features": ["glcm:bands=swir1"]}, "has blue, green, red, nir"),
        (None, {"bands": "a,b,c,d", "features": ["ndvi"]}, "needs the band nir, red"),
        (None, {"bands": "red,green"}, "lists 2.*4 bands"),
        (None, {"cell": "pixel", "features": ["spread"]}, "not single pixels"),
        (None, {"cell": 0.2}, "must span"),
        (None, {"model": "rf:mtry=500"}, "mtry"),
        (None, {"model": "xgboost"}, "not a known model"),
        (None, {"layers": ["chm=nowhere.tif"]}, "no file or folder nowhere.tif"),
        (None, {"workers": 0}, "--workers"),
        (lambda plots: plots.head(3), {}, "Too few plots"),
        (lambda plots: plots.assign(x=plots["x"] + 5000), {}, "outside image.tif"),
        (lambda plots: plots.assign(agb_mg_ha=5), {}, "the same agb_mg_ha"),
        (lambda plots: plots.assign(agb_mg_ha=[-9999, *range(59)]), {}, "P01.*missing value"),
        (lambda plots: plots.assign(stand="a"), {"group": "stand"}, "single group"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(forest, tmp_path, change, options, words):
    labels = change(pd.read_csv(forest.sheet)) if change else None
    with pytest.raises(StandwiseError, match=words):
        biomass(forest, tmp_path / "out", labels, **options)
    assert not list(tmp_path.iterdir())


def test_results_are_replaced_only_on_request_and_only_whole(forest, tmp_path):
    biomass(forest, tmp_path)
    (tmp_path / "crowns.gpkg").write_text("kept")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    for options, words in (
        ({}, "--overwrite"),
        ({"overwrite": True, "model": "rf:mtry=999"}, "mtry"),
        ({"overwrite": True, "mask": tmp_path / "map.tif"}, "is an input"),
    ):
        with pytest.raises(StandwiseError, match=words):
            biomass(forest, tmp_path, **options)
        assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
    biomass(forest, tmp_path, overwrite=True, no_map=True)
    assert {path.name for path in tmp_path.iterdir()} == set(before) - {
        "map.tif",
        "totals.csv",
        "totals.xlsx",
    }


def test_names_stay_text_in_the_report(forest, tmp_path):
    name = '<script>"é" $x^$'
    plots = pd.read_csv(forest.sheet).rename(columns={"agb_mg_ha": name})
    plots.loc[0, "plot_id"] = "<img src=x>"
    page = biomass(forest, tmp_path, plots, target=name).report.read_text(encoding="utf-8")
    assert "<script" not in page and "<img src=x" not in page
    assert "&lt;script&gt;&#34;é&#34; $x^$" in page and "&lt;img src=x&gt;" in page


def test_the_demo_prints_a_command_that_repeats_it(tmp_path, monkeypatch):
    monkeypatch.setattr("standwise.jobs.demo.SIZE_M", 400)
    monkeypatch.setattr("standwise.jobs.demo.PLOTS", 30)
    shown = run("demo", "-o", tmp_path / "my demo").output
    assert "simulated" in shown
    first = read_map(tmp_path / "my demo" / "map.tif")
    (line,) = [line for line in shown.splitlines() if "standwise biomass" in line]
    assert run(*shlex.split(line.replace("\\", "/"))[1:], "--overwrite").exit_code == 0
    np.testing.assert_array_equal(read_map(tmp_path / "my demo" / "map.tif"), first)


@needs_real_data
def test_real_canopy_heights_with_plots_in_feet(tmp_path):
    folder = SHARED / "bartlett-landscape"
    result = standwise.biomass(
        folder / "chm_stands",
        folder / "plots.gpkg",
        target="agb_mg_ha",
        group="stand",
        model="rf:trees=100",
        output=tmp_path,
    )
    assert (result.metrics["n"], result.metrics["folds"], result.mapped.cell_m) == (32, 8, 30)
    assert result.metrics["r2"] > 0.6


@pytest.mark.parametrize("model", ["linear", "svm", "ann:epochs=150", "cnn-dong:patch=9,epochs=25"])
def test_each_learner_finds_biomass_and_its_saved_model_maps_the_same(forest, tmp_path, model):
    options = {"layers": {"chm": forest.chm}}
    result = biomass(forest, tmp_path / "a", model=model, folds=3, max_pixels=40, **options)
    assert result.metrics["r2"] > 0.4
    again = standwise.predict(
        result.model, forest.image, tile_size=150, output=tmp_path / "b", **options
    )
    np.testing.assert_array_equal(read_map(again.map), read_map(result.map))


def test_repeats_map_the_mean_and_spread_of_their_fits(forest, tmp_path):
    result = biomass(forest, tmp_path, model="linear", repeats=4, features="bands")
    cells = forest.view.image.reshape(4, 20, 20, 20, 20).mean(axis=(2, 4))
    fits = [
        member.predictor.predict_planes(cells)[0]
        for member in load_model(result.model).predictor.members
    ]
    assert len(fits) == 4 and np.std(fits, axis=0).mean() > 1
    # Clearings, and the cells next to them, are not estimated from the means of their bands.
    is_closed = ndimage.minimum_filter(forest.grown.biomass_map(20), 3) > 80
    assert is_closed.sum() > 50
    np.testing.assert_allclose(
        read_map(result.map)[[0, 3]][:, is_closed],
        [np.mean(fits, axis=0)[is_closed], np.std(fits, axis=0, ddof=1)[is_closed]],
        atol=0.01,
    )
