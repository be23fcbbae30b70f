import json
from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from making import (
    at,
    box,
    noise,
    read_map,
    write_raster,
    write_shapes,
)
from sklearn.metrics import cohen_kappa_score, f1_score

import standwise
from standwise import StandwiseError
from standwise.io.writing import simulated


@pytest.fixture(scope="module")
def crowns(forest):
    """150 of the crowns that the image shows best, as circles."""
    grown, seen = forest.grown, forest.view.top_tree
    trees = np.flatnonzero(np.bincount(seen[seen >= 0], minlength=len(grown.x)) >= 18)
    trees = np.random.default_rng(0).permutation(trees)[:150]
    centres = shapely.points(grown.x[trees] + simulated.WEST, grown.y[trees] + simulated.SOUTH)
    names = [grown.species[index].name for index in grown.species_index[trees]]
    return gpd.GeoDataFrame(
        {"species": names},
        geometry=shapely.buffer(centres, 0.7 * grown.crown_radius_m[trees]),
        crs=simulated.EPSG,
    )


def species(forest, labels, output, **options):
    options = {"target": "species", "model": "lda", "classify_all": True, **options}
    return standwise.species(forest.image, labels, output=output, **options)


predict = partial(standwise.predict, classify_all=True)


def names_of(path):
    with rasterio.open(path) as dataset:
        codes, tags = dataset.read(1), dataset.tags(1)
    return np.array([None, *(tags.get(f"CLASS_{code}") for code in range(1, codes.max() + 1))])[
        codes
    ]


def true_names(forest):
    names = np.array([each.name for each in forest.grown.species])[forest.grown.species_index]
    return np.where(forest.view.top_tree >= 0, names[forest.view.top_tree], None)


def test_the_map_its_legend_and_its_scores(forest, crowns, tmp_path):
    result = species(forest, crowns, tmp_path / "a", probabilities=True)
    table, metrics = (
        pd.read_csv(tmp_path / "a" / "validation.csv"),
        json.loads((tmp_path / "a" / "metrics.json").read_text()),
    )
    assert metrics["kappa"] == pytest.approx(
        cohen_kappa_score(table["observed"], table["predicted"])
    )
    assert metrics["macro_f1"] == pytest.approx(
        f1_score(table["observed"], table["predicted"], average="macro")
    )
    assert metrics["kappa"] > 0.6 and metrics["per_sample"]["n"] > 10 * metrics["n"]
    trees = forest.view.top_tree >= 0
    assert (names_of(result.map) == true_names(forest))[trees].mean() > 0.5
    probabilities, codes = read_map(tmp_path / "a" / "probabilities.tif"), read_map(result.map)[0]
    assert (codes[~trees] > 0).mean() < 0.25 < 0.9 < (codes[trees] > 0).mean()
    np.testing.assert_array_equal((probabilities.argmax(axis=0) + 1)[codes > 0], codes[codes > 0])
    with rasterio.open(result.map) as dataset:
        assert dataset.colormap(1)[1] != dataset.colormap(1)[2]
    assert f"<Category>{metrics['classes'][0]}<" in (tmp_path / "a" / "map.tif.aux.xml").read_text()

    name = metrics["classes"][1]
    masked = predict(
        result.model,
        forest.image,
        mask=f"{result.map}:{name.upper()}",
        tile_size=77,
        output=tmp_path / "b",
    )
    np.testing.assert_array_equal(read_map(masked.map), np.where(read_map(result.map) == 2, 2, 0))


LEARNERS = ["rf:trees=30", "svm", "wsvm", "logistic", "ann:epochs=6", "cnn-dong:patch=5,epochs=10"]


@pytest.mark.parametrize("model", LEARNERS)
def test_each_learner_finds_species_and_its_saved_model_maps_the_same(
    forest, crowns, tmp_path, model
):
    corner = gpd.GeoSeries([shapely.box(0, 0, 90, 70)]).translate(simulated.WEST, simulated.SOUTH)
    options = {"model": model, "features": "bands", "max_pixels": 8, "folds": 2}
    result = species(forest, crowns, tmp_path / "a", mask=corner, **options)
    assert result.metrics["kappa"] > 0.3
    again = predict(result.model, forest.image, mask=corner, tile_size=37, output=tmp_path / "b")
    np.testing.assert_array_equal(read_map(again.map), read_map(result.map))
    assert ("Learning curves" in result.report.read_text(encoding="utf-8")) == ("epochs" in model)


@pytest.mark.parametrize(
    "options", [{"model": "rf:trees=30"}, {"model": "svm", "select": "sffs", "max_pixels": 6}]
)
def test_shuffled_labels_score_at_chance(forest, crowns, tmp_path, options):
    shuffled = crowns.assign(species=np.random.default_rng(0).permutation(crowns["species"]))
    result = species(forest, shuffled, tmp_path, no_map=True, **options)
    assert abs(result.metrics["kappa"]) < 0.12 and abs(result.metrics["per_sample"]["kappa"]) < 0.1
    assert "no better than chance" in result.warning


def test_spellings_merge_and_rare_classes_count_as_wrong(forest, crowns, tmp_path):
    typed = crowns.copy()
    typed.loc[::5, "species"] = " " + typed.loc[::5, "species"].str.upper()
    typed.loc[1, "species"], typed.loc[2:3, "species"] = "", "NA"
    result = species(forest, typed, tmp_path, no_map=True, min_labels=3)
    metrics, table = result.metrics, result.validation
    assert metrics["classes"] == [*sorted(set(crowns["species"])), "NA"]
    assert any("NA (2)" in note for note in result.notes) and metrics["n"] == len(table) == 149
    right_count = (table["observed"] == table["predicted"]).sum()
    assert metrics["overall_accuracy"] == pytest.approx(right_count / 149)
    assert metrics["without_rare_classes"]["overall_accuracy"] == pytest.approx(right_count / 147)
    assert list(table["observed"][table["fold"].isna()]) == ["NA", "NA"]


@pytest.mark.parametrize("by", ["vote", "object"])
def test_labels_in_one_segment_count_their_own_pixels_once(tmp_path, by):
    shapes = [box(left, top, 3) for left in range(0, 60, 10) for top in (1, 5)]
    result = standwise.species(
        write_raster(tmp_path / "a.tif", noise(10, 60)),
        write_shapes(tmp_path / "l.gpkg", shapes, kind=list("aabb" * 3)),
        segments=write_shapes(tmp_path / "s.gpkg", [box(left, 0, 10) for left in range(0, 60, 10)]),
        target="kind",
        by=by,
        features="bands",
        model="lda",
        no_map=True,
        output=tmp_path / "o",
    )
    assert result.metrics["per_sample"]["n"] == 12 * 9


@pytest.mark.parametrize("by", ["vote", "object"])
def test_crown_probabilities_match_accuracy_on_new_crowns(tmp_path, by):
    """Each crown is one flat value, so votes are unanimous, and the two classes overlap."""
    random = np.random.default_rng(0)
    codes = random.integers(2, size=(30, 30))
    values = np.kron(random.normal(codes, 1), np.ones((2, 2))).astype(np.float32)
    shapes = [box(2 * column, 2 * row, 2) for row, column in np.ndindex(30, 30)]
    result = standwise.species(
        write_raster(tmp_path / "a.tif", values),
        write_shapes(tmp_path / "l.gpkg", shapes[::2], kind=codes.ravel()[::2]),
        segments=write_shapes(tmp_path / "s.gpkg", shapes, truth=codes.ravel().astype(str)),
        target="kind",
        by=by,
        features="bands",
        model="rf:trees=3",
        output=tmp_path / "o",
    )
    new_crowns, held_out = gpd.read_file(tmp_path / "o" / "crowns.gpkg")[1::2], result.validation
    accuracy = np.mean(new_crowns["class"] == new_crowns["truth"])
    assert new_crowns["probability"].mean() == pytest.approx(accuracy, abs=0.06)
    assert held_out["probability"].mean() == pytest.approx(accuracy, abs=0.06)


def test_a_class_that_a_fold_lacks_keeps_its_column(tmp_path):
    """Each class is one flat value, so only the lone crown of the first class can be wrong."""
    names = ["a", *"bc" * 5]
    image = write_raster(
        tmp_path / "a.tif",
        np.repeat([10 * ord(name) for name in names], 4)[None].repeat(4, 0).astype("f4"),
    )
    labels = write_shapes(tmp_path / "l.gpkg", [box(4 * at, 0, 4) for at in range(11)], kind=names)
    result = standwise.species(
        image,
        labels,
        target="kind",
        min_labels=1,
        features="bands",
        model="rf:trees=9",
        output=tmp_path / "o",
    )
    assert list(result.validation["predicted"]) == ["b", *names[1:]]
    assert list(names_of(result.map)[0, ::4]) == names


def test_the_smaller_label_takes_shared_pixels(tmp_path):
    shapes = [
        shape for left in range(0, 40, 10) for shape in (box(left, 0, 8), box(left + 2, 2, 3))
    ]
    labels = write_shapes(tmp_path / "l.gpkg", shapes, kind=["big", "small"] * 4)
    result = standwise.species(
        write_raster(tmp_path / "a.tif", noise(9, 40)),
        labels,
        target="kind",
        model="lda",
        no_map=True,
        output=tmp_path / "o",
    )
    assert np.sum(result.metrics["per_sample"]["confusion"], axis=0).tolist() == [4 * 55, 4 * 9]


def test_a_class_raster_is_labels_by_its_patches(forest, tmp_path):
    heights = forest.view.canopy_height.reshape(40, 10, 40, 10)
    classes = np.select(
        [heights.min(axis=(1, 3)) > 5, heights.max(axis=(1, 3)) < 3], [4, 9]
    ).astype(np.uint8)
    classes[::2] = classes[:, ::2] = 0
    raster = write_raster(
        tmp_path / "c.tif",
        classes,
        at(10, simulated.WEST, simulated.SOUTH + 400),
        simulated.EPSG,
        nodata=0,
    )
    result = species(forest, raster, tmp_path / "o", target=None, no_map=True)
    assert (result.metrics["classes"], result.metrics["n"]) == (
        ["4", "9"],
        np.count_nonzero(classes),
    )
    assert result.metrics["overall_accuracy"] > 0.95


def test_a_speckled_wall_to_wall_raster_teaches_its_stands(tmp_path):
    random, truth = (
        np.random.default_rng(0),
        np.repeat([3, 7, 7, 7, 20, 0], 25)[None].repeat(120, 0),
    )
    speckled = np.where(
        random.random(truth.shape) < 0.03, random.choice([3, 7, 20], truth.shape), truth
    )
    image = write_raster(tmp_path / "a.tif", random.normal(truth, 0.5).astype("f4"))
    labels = write_raster(tmp_path / "c.tif", speckled.astype(np.uint8))
    result = standwise.species(image, labels, model="lda", features="bands", output=tmp_path / "o")
    assert result.metrics["classes"] == ["3", "7", "20"]
    assert (read_map(result.map)[0] == truth)[truth > 0].mean() > 0.98


def test_crowns_drawn_twice_share_a_fold(forest, crowns, tmp_path):
    twice = pd.concat([crowns, crowns.assign(geometry=crowns.translate(1, 0))], ignore_index=True)
    table = species(forest, twice.assign(id=twice.index), tmp_path, no_map=True).validation
    assert table["fold"].groupby(table["id"].astype(int) % 150).nunique().max() == 1


def test_ground_is_masked_and_background_is_learned_but_not_scored(forest, crowns, tmp_path):
    options = {"layers": {"chm": forest.chm}, "keep": "chm>2", "background": "auto"}
    result = species(forest, crowns, tmp_path / "a", **options)
    assert (
        result.metrics["classes"] == sorted(set(crowns["species"])) and result.metrics["n"] == 150
    )
    assert "background" in result.mapped.class_ha
    again = predict(result.model, forest.image, layers=options["layers"], output=tmp_path / "b")
    np.testing.assert_array_equal(read_map(again.map)[0] > 0, forest.view.canopy_height > 2)


@pytest.mark.parametrize(
    ("by", "own", "layer"),
    [("vote", False, "chm"), ("object", False, "ndsm"), ("vote", True, "chm")],
)
def test_segments_get_one_class_each(forest, crowns, tmp_path, by, own, layer):
    segments = crowns.geometry.to_frame().assign(id=np.arange(150, 0, -1)) if own else "crowns"
    options = {
        "layers": {layer: forest.chm},
        "segments": segments,
        "features": ["bands", "normalised"],
    }
    result = species(forest, crowns, tmp_path / "a", by=by, **options)
    assert result.metrics["kappa"] > 0.5
    table = gpd.read_file(tmp_path / "a" / "crowns.gpkg")
    assert (table["probability"] >= table["runner_up_probability"]).all() and (
        table["class"] != table["runner_up"]
    ).all()
    assert list(table["id"][:2]) == ([150, 149] if own else [1, 2])
    np.testing.assert_allclose(table["area_m2"], table.area)
    x, y = shapely.get_coordinates(table.representative_point()).T
    rows, columns = (
        (simulated.SOUTH + 400 - y - 1e-3).astype(int),
        (x - simulated.WEST - 1e-3).astype(int),
    )
    assert (names_of(result.map)[rows, columns] == table["class"]).mean() > 0.95
    assert (table["height_m"] >= forest.view.canopy_height[rows, columns] - 1e-3).mean() > 0.95
    again = predict(
        result.model,
        forest.image,
        layers=options["layers"],
        segments=segments if own else None,
        tile_size=150,
        output=tmp_path / "b",
    )
    np.testing.assert_array_equal(read_map(again.map), read_map(result.map))


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"species": "oak"}, {}, r"same species \(oak\)"),
        ({"species": None}, {}, "species is empty"),
        ({}, {"target": None}, "--target: species"),
        ({}, {"model": "linear"}, "cannot map classes"),
        ({}, {"keep": "chm"}, 'like "chm>2"'),
        ({}, {"by": "crown"}, "pixel, vote, object"),
        ({}, {"background": "soil"}, "not a known class"),
    ],
)
def test_mistakes_are_named(forest, crowns, tmp_path, change, options, words):
    with pytest.raises(StandwiseError, match=words):
        species(forest, crowns.assign(**change), tmp_path / "o", **options)


def test_scarce_background_is_kept_whatever_min_labels_says(forest, crowns, tmp_path):
    heights = np.full_like(forest.view.canopy_height, 10)
    heights[0, [0, 40, 80]] = 0
    simulated.write_raster(tmp_path / "chm.tif", heights[None], 1, forest.grown, ("chm",))
    options = {"layers": {"chm": tmp_path / "chm.tif"}, "keep": "chm>2", "background": "auto"}
    result = species(forest, crowns, tmp_path / "a", min_labels=10, no_map=True, **options)
    assert result.metrics["n"] == 150
