"""Intervals, applicability and totals, through the commands."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from making import at, box, read_map, write_raster, write_shapes

import standwise
from standwise import StandwiseError, simulation
from standwise.io.writing import simulated
from standwise.io.writing.legends import write_category_names
from standwise.pipeline.model_file import load_model


def biomass(forest, output, labels=None, source=None, **options):
    options = {**forest.options, "model": "linear", **options}
    return standwise.biomass(
        source or forest.image, forest.sheet if labels is None else labels, output=output, **options
    )


def bands(path):
    with rasterio.open(path) as dataset:
        return dict(zip(dataset.descriptions, dataset.read(), strict=True))


def polygons(boxes, **columns):
    shapes = gpd.GeoSeries([shapely.box(*each) for each in boxes], crs=simulated.EPSG)
    return gpd.GeoDataFrame(columns, geometry=shapes.translate(simulated.WEST, simulated.SOUTH))


def test_cell_intervals_hold_the_truth_and_never_go_negative(forest, mapped):
    found, truth = bands(mapped.map), forest.grown.biomass_map(20)
    assert list(found) == ["agb_mg_ha", "lower", "upper", "dissimilarity", "inside", "ground"]
    assert 0.8 < ((found["lower"] <= truth) & (truth <= found["upper"])).mean() < 0.98
    assert found["lower"].min() == 0
    table = mapped.validation
    assert (
        mapped.metrics["intervals"]["coverage"]
        == table["observed"].between(table["lower"], table["upper"]).mean()
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cell": "pixel", "max_pixels": 9, "features": "bands"}, "pixel map"),
        ({"confidence": 0.99}, "needs 99 plots"),
        ({"cell": 50}, "plots' size"),
    ],
)
def test_a_map_without_intervals_says_why(forest, tmp_path, options, words):
    result = biomass(forest, tmp_path, **options)
    assert "lower" not in bands(result.map) and any(words in note for note in result.notes)


def test_totals_are_the_maps_own_sums(forest, tmp_path):
    stands = polygons(
        [(0, 300, 110, 400), (380, 0, 420, 20), (900, 0, 950, 50)], stand=["=A", "edge", "off"]
    )
    result = biomass(
        forest,
        tmp_path,
        source=forest.chm,
        units="kg/m2",
        stands=stands.to_crs(4326),
        carbon_fraction=0.5,
    )
    values, totals = read_map(result.map)[0], result.totals.set_index("stand")
    part, edge = (values[:5, :5].sum() + values[:5, 5].sum() / 2) * 0.4, values[-1, -1] * 0.4
    np.testing.assert_allclose(
        totals["total"], [values.sum() * 0.4, part, edge, np.nan, part + edge], rtol=1e-4
    )
    np.testing.assert_allclose(totals["share_unmapped"][:4], [0, 0, 0.5, 1], atol=1e-4)
    np.testing.assert_allclose(totals["co2e"], totals["total"] * 0.5 * 44 / 12)
    widths = totals["mean_upper"] - totals["mean"]
    assert 0 < widths["whole map"] < widths["=A"] < widths["edge"] and np.isnan(widths["off"])
    assert any("off the map" in note for note in result.notes)
    assert list(pd.read_excel(tmp_path / "totals.xlsx", engine="openpyxl")["stand"]) == list(
        totals.index
    )


def test_a_unit_is_never_assumed(forest, mapped, tmp_path):
    assert "total" not in mapped.totals
    totals = biomass(forest, tmp_path, units="m2/ha").totals
    assert "total" in totals and "carbon" not in totals


def test_a_declared_design_gives_the_model_assisted_estimate(forest, tmp_path):
    result = biomass(forest, tmp_path / "a", design="random", layers={"chm": forest.chm})
    totals, table = result.totals.set_index("method"), result.validation
    expected = result.mapped.mean + (table["observed"] - table["predicted"]).mean()
    assert list(totals["mean"]) == pytest.approx([expected, table["observed"].mean()])
    widths = totals["mean_upper"] - totals["mean_lower"]
    assert (
        widths["model-assisted"] < 0.7 * widths["plots only"]
        and result.metrics["validation"] == "grouped"
    )

    plots = pd.read_csv(forest.sheet).assign(side=np.where(forest.plots.x < 100, "west", "east"))
    strata = polygons([(0, 0, 100, 400), (100, 0, 400, 400)], side=["west", "east"])
    result = biomass(
        forest, tmp_path / "b", plots, source=forest.chm, design="stratified:side", strata=strata
    )
    means = plots.groupby("side")["agb_mg_ha"].mean()
    assert result.totals["mean"][1] == pytest.approx(means["west"] / 4 + means["east"] * 3 / 4)
    with pytest.raises(StandwiseError, match="--strata"):
        biomass(forest, tmp_path / "c", plots, design="stratified:side")


def test_clustered_plots_are_validated_by_cluster(forest, tmp_path):
    plots = simulation.survey(forest.grown, 32, clusters=4, radius_m=6, seed=2)
    simulated.write_plots(tmp_path / "plots.csv", plots)
    result = biomass(forest, tmp_path / "o", tmp_path / "plots.csv", plot_radius=6, no_map=True)
    assert result.validation["fold"].groupby(plots.cluster).nunique().mean() < 2.5
    assert result.metrics["grouped"]["rmse"] != result.metrics["rmse"]
    assert "whole clusters" in result.report.read_text(encoding="utf-8")


def test_ground_unlike_the_labels_is_unknown_also_in_predict(tmp_path):
    truth = np.repeat([10.0, 20, 90], 32)[None].repeat(64, 0)
    image = write_raster(
        tmp_path / "a.tif",
        np.random.default_rng(0).normal(truth, 1, (3, 64, 96)).astype("f4"),
        at(),
    )
    labels = write_shapes(
        tmp_path / "l.gpkg",
        [box(left, top, 8) for left in (8, 40) for top in range(0, 64, 12)],
        kind=[*"aaaaaabbbbbb"],
    )
    result = standwise.species(
        image, labels, target="kind", model="lda", features="bands", output=tmp_path / "o"
    )
    np.testing.assert_array_equal(read_map(result.map)[0], np.searchsorted([10, 20, 90], truth) + 1)
    assert result.mapped.class_ha["unknown"] == pytest.approx(result.mapped.outside_ha)
    again = standwise.predict(
        result.model, image, classify_all=True, tile_size=21, output=tmp_path / "p"
    )
    assert read_map(again.map).max() == 2
    np.testing.assert_array_equal(
        *(read_map(tmp_path / name / "applicability.tif") for name in "op")
    )


def test_the_automatic_choice_finds_signal_but_not_noise_and_maps_only_what_it_uses(
    forest, tmp_path
):
    options = {"model": None, "folds": 3, "layers": {"chm": forest.chm}, "no_map": True}
    result = biomass(forest, tmp_path / "a", **options)
    assert result.metrics["r2"] > 0.75 and "Choice of model" in result.report.read_text(
        encoding="utf-8"
    )
    model = load_model(result.model)
    used = {model.stack.names[column] for column in model.predictor.used_columns}
    assert all(used.intersection(feature.names) for feature in model.stack.features)
    noise = pd.read_csv(forest.sheet).assign(agb_mg_ha=np.random.default_rng(0).normal(200, 40, 60))
    assert biomass(forest, tmp_path / "b", noise, **options).metrics["r2"] < 0.05


def test_totals_count_true_hectares_where_a_mask_cuts_cells(forest, mapped, tmp_path):
    strips = polygons([(left, 0, left + 28, 400) for left in (6, 206)] + [(104, 0, 108, 400)])
    result = standwise.predict(
        mapped.model, forest.image, mask=strips, stands=strips, output=tmp_path
    )
    whole, *stands, union = result.totals.to_dict("records")
    assert whole["area_ha"] == pytest.approx(2.4) and result.mapped.left_out_ha == 0
    assert [row["mapped_ha"] + row["no_estimate_ha"] for row in stands] == pytest.approx(
        [1.12, 1.12, 0.16]
    )
    assert (whole["mean"], whole["mapped_ha"]) == pytest.approx((union["mean"], union["mapped_ha"]))


def test_remeasured_plots_count_once_for_intervals(forest, tmp_path):
    plots = pd.concat([pd.read_csv(forest.sheet).head(6)] * 3)
    assert any("there are 6" in note for note in biomass(forest, tmp_path, plots).notes)


def test_unknown_ground_is_not_change(tmp_path):
    for name, codes in (("a.tif", [1, 1, 2, 2]), ("b.tif", [1, 3, 1, 2])):
        path = write_raster(
            tmp_path / name, np.repeat(np.uint8(codes), 10)[None].repeat(10, 0), nodata=0
        )
        write_category_names(path, ["oak", "pine", "unknown"])
    result = standwise.change(
        tmp_path / "a.tif", tmp_path / "b.tif", target="oak", output=tmp_path / "o"
    )
    assert (result.class_ha["loss"], result.class_ha["gain"]) == pytest.approx((0, 0.01))
