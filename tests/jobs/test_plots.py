import math

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from making import NORTH, SHARED, UTM, WEST, box, needs_real_data, write_shapes
from scipy import stats

import standwise
from standwise.commands.plots import StemOptions, plots
from standwise.errors import StandwiseError
from standwise.io.writing import simulated
from standwise.jobs.stems.areas import ListedPlots
from standwise.jobs.stems.plot_values import compute_plot_values
from standwise.jobs.stems.tree_list import read_tree_list

# With this equation and area, a stem of D cm adds D² / 100 Mg/ha.
SIMPLE = {"equation": "0.1*D^2", "plot_area": 100}


@pytest.fixture
def sheet(tmp_path):
    def write(rows, name="stems.csv"):
        (tmp_path / name).write_text(rows.replace(" | ", "\n") + "\n", encoding="utf-8")
        return tmp_path / name

    return write


def values(stems, areas=None, **options):
    options = StemOptions(**SIMPLE | options)
    return compute_plot_values(read_tree_list(stems, options), options, ListedPlots(areas))


def biomass(stems, areas=None, **options):
    table = values(stems, areas, **options).plots
    return dict(zip(table["plot_id"], table["agb_mg_ha"].round(6), strict=True))


def test_totals_by_hand(sheet):
    stems = sheet("Plot,DBH,Status | A,10,live | A,30,Live | A,50,standing dead | A,4,L | B,20,D")
    a, b = values(stems, min_dbh=5).plots.to_dict("records")
    assert (a["agb_mg_ha"], a["stems_ha"], a["mean_dbh_cm"], a["n_stems"]) == (10, 200, 20, 2)
    assert a["basal_area_m2_ha"] == pytest.approx(100 * math.pi * (0.05**2 + 0.15**2))
    assert (b["agb_mg_ha"], b["stems_ha"]) == (0, 0)
    assert biomass(stems, include_dead=True) == {"A": 35.16, "B": 4}


@pytest.mark.parametrize(
    ("column", "cell", "options"),
    [
        ("dbh_mm", 254, {}),
        ("DBH (in)", 10, {}),
        ("DBHin", 10, {}),
        ("D", 0.254, {"dbh_unit": "m"}),
        ("girth_cm", 25.4 * math.pi, {}),
        ("Durchmesser in mm", 254, {"dbh_column": "durchmesser in mm"}),
    ],
)
def test_units_of_diameter(sheet, column, cell, options):
    assert biomass(sheet(f"plot,{column} | A,{cell}"), **options) == {"A": 6.4516}


def test_units_of_height_and_density(sheet):
    stems = sheet("plot,dbh,height_ft,wd_kg_m3 | A,20,50,600")
    assert biomass(stems, equation="D*H*WD") == {"A": pytest.approx(20 * 15.24 * 0.06)}


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("plot,dbh | A,254 | A,300", {}, "--dbh-unit"),
        ("plot,dbh | A,0.25 | A,0.3", {}, "--dbh-unit"),
        ("plot,dbh,count | A,40,100", {}, "basal area"),
        ("plot,dbh,h | A,30,80", {"equation": "D*H"}, "--height-unit"),
        ("plot,dbh,d | A,30,3", {}, "Choose one with --dbh-column"),
        ("plot,size | A,30", {}, "--dbh-column"),
        ("plot,dbh,area | A,30,400", {"plot_area": None}, "area is not known"),
        ("plot,dbh | A,30", {"plot_area": "0.04"}, "under 1 m²"),
        ("plot,dbh,status | A,30,1", {}, "--dead-values"),
        ("plot,dbh | A,30", {"equation": "jenkin"}, "Did you mean"),
        ("plot,dbh | A,30", {"equation": "jenkins"}, "needs species"),
        ("plot,dbh,species | A,30,HET", {"equation": "jenkins"}, "most stems.*HET"),
        ("plot,dbh | A,30", {"equation": "a*D^2"}, "uses a"),
        ("plot,dbh | A,30", {"equation": "D - 40.0"}, "negative"),
        ("plot,dbh,h | A,30,20", {"equation": "chave"}, "wood densities"),
        ("plot,dbh,wd | A,30,0.6", {"equation": "chave"}, "--height-sample"),
        ("plot,dbh,wd | A,30,0.6", {"equation": "chave-no-height"}, "--stress-index"),
        ("plot,dbh | A,4 | B,3", {"equation": "dong"}, "--count-column"),
    ],
)
def test_refusals(sheet, rows, options, message):
    with pytest.raises(StandwiseError, match=message):
        values(sheet(rows), **options)


def test_bad_rows_are_listed_together_by_sheet_and_row(tmp_path):
    rows = {"plot": ["A", "A", "A", "", "A", "B"], "dbh": [10, -3, "1O", 20, None, 5000]}
    book = tmp_path / "field.xlsx"
    pd.DataFrame(rows).to_excel(book, sheet_name="Trees", startrow=2, index=False)
    with pytest.raises(StandwiseError) as caught:
        values(book)
    for part in ("Trees", "5 ('-3')", "row 6 ('1O')", "plot: row 7", "dbh: row 8", "9 ('5000')"):
        assert part in str(caught.value)
    kept = values(book, skip_bad_rows=True)
    np.testing.assert_equal(kept.plots["agb_mg_ha"].to_numpy(), [1, np.nan])
    assert kept.plots["n_unusable"].tolist() == [3, 1]
    assert "row 6" in kept.warning


def test_a_stem_with_no_diameter_is_not_an_empty_plot(sheet):
    stems = sheet("plot,species,dbh | A,oak,10 | A,oak, | B,oak, | C,,")
    with pytest.raises(StandwiseError, match="no dbh: rows 3, 4"):
        values(stems)
    result = values(stems, skip_bad_rows=True)
    np.testing.assert_equal(result.plots["agb_mg_ha"].to_numpy(), [1, np.nan, 0])
    assert "rows 3, 4" in result.warning


def test_plot_names(sheet):
    areas = {"007": 100, "A 1": 200, "empty": 100}
    stems = sheet("plot,dbh | 007,10 | a1,20")
    assert biomass(stems, areas, plot_area=None) == {"007": 1, "A 1": 2, "empty": 0}
    assert "'a1' as 'A 1'" in values(stems, areas).notes[0]
    stems = sheet("plot,dbh | 007,10 | 7,20")
    assert biomass(stems) == {"007": 1, "7": 4}
    with pytest.raises(StandwiseError, match=r"different plots\): row 3"):
        values(stems, areas)


def test_nested_plots(sheet):
    stems = sheet("plot,dbh,area_ha | A,10,0.01 | A,40,0.1")
    assert biomass(stems, plot_area="area_ha") == {"A": 2.6}
    with pytest.raises(StandwiseError, match="varies within A"):
        values(stems, plot_area=None)


def test_bamboo_from_culms_or_from_count_and_mean(sheet):
    expected = {"A": pytest.approx(2 * 0.1939 * 4**1.5654 / 25 * 10, abs=1e-6)}
    for rows in ("plot,dbh | A,3 | A,5", "plot,N,D | A,2,4"):
        assert biomass(sheet(rows), equation="dong2020", plot_area=25) == expected


def test_trees_beyond_the_fitted_range_are_counted(sheet):
    stems = sheet("plot,species,dbh | A,Pinus koraiensis,29 | A,Pinus koraiensis,60")
    result = values(stems, equation="wang2006")
    assert result.plots["n_outside_range"].tolist() == [1]
    assert "1 row of 2: 3" in result.warning


def test_spcd_column_selects_fia_groups(sheet):
    result = values(sheet("plot,SPCD,dbh | A,106,30 | A,202,30"), equation="jenkins")
    expected = [np.exp(-0.7152) * 30**1.7029, np.exp(-2.2304) * 30**2.4435]
    np.testing.assert_allclose(result.trees["agb_kg"], expected, rtol=1e-4)


def test_own_coefficients_and_codes(sheet):
    stems = sheet("plot,species,dbh | A,FASY,10 | A,Picea abies,20 | A,Ilex,30")
    codes = sheet("code,species | fasy,Fagus sylvatica", "codes.csv")
    table = sheet("species,a,b | Fagus,1,2 | Picea abies L.,2,1 | other,3,0", "ab.csv")
    options = {"equation": "a*D^b", "coefficients": table, "species_table": codes}
    assert values(stems, **options).trees["agb_kg"].tolist() == [100, 40, 3]
    formulas = sheet("species,formula | FASY,D^2 | Picea,2*D", "formulas.csv")
    with pytest.raises(StandwiseError, match=r"row 4 \('Ilex'\)"):
        values(stems, equation=formulas)
    assert biomass(stems, equation=formulas, unknown_species="Picea") == {"A": 20}
    sheet("species,a,b | Fagus,1, | Ilex,1,2 | ilex,1,2", "ab.csv")
    with pytest.raises(StandwiseError, match="row 2 has no b; row 4 repeats"):
        values(stems, **options)


def test_missing_heights_follow_the_measured_ones():
    dbh = np.arange(10.0, 50)
    truth = 40 * dbh / (20 + dbh)
    stems = pd.DataFrame({"plot": "A", "dbh": dbh, "h": np.where(dbh % 2, truth, np.nan)})
    trees = values(stems, equation="D*H", plot_area="1ha").trees
    np.testing.assert_allclose(trees["agb_kg"], dbh * truth, rtol=1e-5)
    assert trees["height_estimated"].sum() == 20


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from("ABC"), st.floats(1, 60)), min_size=1, max_size=12))
def test_totals_equal_a_plain_sum(rows):
    expected = {name: sum(d * d for plot, d in rows if plot == name) / 1000 for name in "ABC"}
    stems = pd.DataFrame(rows, columns=["plot", "dbh"])
    found = biomass(stems, dict.fromkeys("ABC", 1000), plot_area=None)
    assert found == pytest.approx(expected, abs=1e-6)


def test_statistics_and_files(sheet, tmp_path):
    dbh = [10, 12, 15, 21, 40]
    stems = sheet("plot,dbh | " + " | ".join(f"00{d % 2},{d}" for d in dbh))
    options = {"equation": "0.1*D^2", "plot_side": 10, "output": tmp_path / "plots.xlsx"}
    result = plots(stems, trees=tmp_path / "trees.csv", **options)
    row = result.statistics.loc["Tree DBH (cm)"]
    assert row["CV %"] == pytest.approx(100 * stats.variation(dbh, ddof=1))
    assert row["skewness"] == pytest.approx(stats.skew(dbh, bias=False))
    assert row["kurtosis"] == pytest.approx(stats.kurtosis(dbh, bias=False))
    written = pd.read_excel(options["output"], dtype={"plot_id": str}, engine="openpyxl")
    written = written.set_index("plot_id")
    assert written["agb_mg_ha"].to_dict() == pytest.approx({"000": 18.44, "001": 6.66})
    assert pd.read_csv(tmp_path / "trees.csv")["row"].tolist() == [2, 3, 4, 5, 6]
    with pytest.raises(StandwiseError, match="--overwrite"):
        plots(stems, **options)
    with pytest.raises(StandwiseError, match="is an input"):
        plots(stems, **options | {"output": stems, "overwrite": True})


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:2264"])
def test_outlines_give_ground_areas(sheet, tmp_path, crs):
    shapes = gpd.GeoSeries([box(0, 0, 20), box(50, 0, 10)], crs=UTM).to_crs(crs)
    outlines = write_shapes(tmp_path / "in.gpkg", shapes, crs, plot=["A", "B"], agb_mg_ha=[7, 8])
    output = tmp_path / "out.gpkg"
    plots(sheet("plot,dbh | A,20"), equation="0.1*D^2", plots=outlines, output=output)
    written = gpd.read_file(output)
    np.testing.assert_allclose(written["agb_mg_ha"], [1, 0], rtol=2e-3)
    assert written["agb_mg_ha_given"].tolist() == [7, 8]


def test_points_become_outlines(sheet, tmp_path):
    centres = gpd.GeoDataFrame({"plot": ["A"]}, geometry=[shapely.Point(WEST, NORTH)], crs=UTM)
    options = {"plots": centres.to_crs(4326), "plot_radius": 10, "output": tmp_path / "o.gpkg"}
    result = plots(sheet("plot,dbh | A,20"), equation="0.1*D^2", **options)
    assert result.plots.to_crs(UTM).area[0] == pytest.approx(math.pi * 100, rel=1e-3)


def test_output_goes_straight_to_a_map(forest, tmp_path):
    stems, output = tmp_path / "stems.csv", tmp_path / "plots.csv"
    simulated.write_stems(stems, forest.plots, forest.grown)
    radius = forest.plots.radius_m
    plots(stems, equation="0.1*D^2.4", plots=forest.sheet, plot_radius=radius, output=output)
    options = forest.options | {"features": "bands", "no_map": True, "folds": 2}
    mapped = standwise.biomass(forest.image, output, output=tmp_path / "map", **options)
    assert np.corrcoef(mapped.validation["observed"], forest.plots.biomass_mg_ha)[0, 1] > 0.9


@needs_real_data
def test_nouragues_equals_the_published_values():
    path = SHARED / "nouragues-allometry" / "trees_published_agb.csv"
    result = values(path, equation="chave2014", height_column="H_model", plot_area="1ha")
    np.testing.assert_allclose(result.trees["agb_kg"], pd.read_csv(path)["AGB"] * 1000, atol=1e-6)
    totals = [456.394, 541.975, 386.519, 284.952]
    np.testing.assert_allclose(result.plots["agb_mg_ha"], totals, rtol=0, atol=0.001)


@needs_real_data
@pytest.mark.parametrize(
    ("folder", "options"),
    [
        ("neon-biomass-plots/HARV", {}),
        ("neon-biomass-plots/OSBS", {"species_column": "species"}),
        ("neon-biomass-plots/TEAK", {}),
        ("mlbs-multispectral-plots", {"species_column": "species"}),
        ("bartlett-landscape", {"species_column": "species", "status_column": "counted"}),
    ],
)
def test_jenkins_equals_the_totals_supplied(tmp_path, folder, options):
    files = {"plots": SHARED / folder / "plots.gpkg", "output": tmp_path / "plots.csv"}
    table = plots(SHARED / folder / "trees.csv", equation="jenkins", **files, **options).plots
    for column in ("agb_mg_ha", "basal_area_m2_ha"):
        np.testing.assert_allclose(table[column], table[f"{column}_given"], rtol=0, atol=0.006)
