"""Each check of a tree list gives the right value, or a stop that names the option that does."""

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from making import SHARED, needs_real_data

import standwise
from standwise.errors import StandwiseError
from standwise.io.writing import simulated

AREA_M2 = 500
OPTIONS = {"equation": "0.1*D^2.4", "plot_area": AREA_M2}


@pytest.fixture
def trees():
    """Three plots of 30 stems, with a basal area near 30 m²/ha."""
    rng = np.random.default_rng(7)
    dbh = (22 * np.exp(rng.normal(0, 0.35, 90))).round(1)
    height = (2.1 * dbh**0.66 * np.exp(rng.normal(0, 0.06, 90))).round(1)
    plots = np.repeat(["N1", "N2", "N3"], 30)
    return pd.DataFrame({"plot": plots, "tag": np.arange(90) + 500, "dbh": dbh, "height": height})


@pytest.fixture
def run(tmp_path):
    def run_plots(source, **options):
        if isinstance(source, pd.DataFrame):
            source.to_csv(tmp_path / "trees.csv", index=False)
            source = tmp_path / "trees.csv"
        (tmp_path / "plots.csv").unlink(missing_ok=True)
        return standwise.plots(source, output=tmp_path / "plots.csv", **OPTIONS | options)

    return run_plots


def assert_biomass(result, trees, rtol=1e-3, area_m2=AREA_M2):
    expected = (0.1 * trees["dbh"] ** 2.4 * 10 / area_m2).groupby(trees["plot"]).sum()
    np.testing.assert_allclose(result.plots["agb_mg_ha"], expected, rtol=rtol)


def test_the_notes_give_each_columns_role_and_unit(run, trees):
    notes = run(trees.rename(columns={"height": "height_m"})).notes
    assert "Plots have an area of 500 m², from --plot-area." in notes
    roles = next(note for note in notes if note.startswith("Read trees.csv"))
    for part in ("'dbh' as the diameter in cm (assumed)", "height in m.", "Not used: tag"):
        assert part in roles


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("dbh", 10),
        ("Diam", 0.01),
        ("DIAM", 1),
        ("DBH at 1.3 m", 1),
        ("dbh (millimetres)", 10),
        ("Circonferenza", np.pi),
        ("Stammumfang [mm]", 10 * np.pi),
    ],
)
def test_the_name_or_the_values_settle_the_unit(run, trees, name, factor):
    sheet = trees.assign(dbh=trees["dbh"] * factor).rename(columns={"dbh": name})
    assert_biomass(run(sheet.round(3), dbh_column=name), trees)


@pytest.mark.parametrize(
    ("name", "factor", "option", "value"),
    [
        ("dbh", 1 / 2.54, "dbh_unit", "in"),
        ("dbh", np.pi, "dbh_type", "girth"),
        ("dbh_cm", 10, "dbh_unit", "mm"),
        ("ukubwa", np.pi, "dbh_type", "girth"),
    ],
)
def test_a_doubtful_unit_stops_with_its_option(run, trees, name, factor, option, value):
    sheet = trees.assign(dbh=trees["dbh"] * factor).rename(columns={"dbh": name})
    with pytest.raises(StandwiseError, match=f"--{option.replace('_', '-')} {value}"):
        run(sheet, dbh_column=name)
    assert_biomass(run(sheet, dbh_column=name, **{option: value}), trees)


def test_inches_with_no_heights_are_suspected_on_acres(run, trees):
    sheet = trees.assign(dbh=trees["dbh"] / 2.54).drop(columns="height")
    with pytest.raises(StandwiseError, match="--dbh-unit in"):
        run(sheet, plot_area="0.125ac")


def test_a_row_of_units_gives_inches_and_hectares(run, trees):
    sheet = trees.assign(dbh=trees["dbh"] / 2.54, area=AREA_M2 / 1e4).drop(columns="height")
    sheet = pd.concat([pd.DataFrame([{"dbh": "inches", "area": "ha"}]), sheet])[sheet.columns]
    assert_biomass(run(sheet, plot_area=None), trees)


def test_a_unit_typed_beside_every_number_is_honoured(run, trees):
    sheet = trees.assign(dbh=(trees["dbh"] / 2.54).map("{:.4f} in".format)).drop(columns="height")
    assert_biomass(run(sheet), trees)
    sheet.loc[0, "dbh"] = "25 cm"
    with pytest.raises(StandwiseError, match="not a number"):
        run(sheet)


def test_fia_columns_are_read_in_their_own_units_and_codes(run, trees):
    status = np.resize([1, 1, 1, 2, 3], 90)
    sheet = pd.DataFrame(
        {
            "PLOT": trees["plot"],
            "STATUSCD": status,
            "DIA": trees["dbh"] / 2.54,
            "HT": trees["height"] / 0.3048,
            "TPA_UNADJ": 4046.8564224 / AREA_M2,
        }
    )
    result = run(sheet, plot_area=None)
    assert_biomass(result, trees[status == 1])
    np.testing.assert_allclose(result.trees["height_m"], trees["height"])


@pytest.mark.parametrize(
    ("name", "live", "dead"),
    [
        ("remarks", "", "standing dead"),
        ("Zustand", "lebend", "abgestorben"),
        ("tree_condition", "A", "D"),
        ("muerto", "no", "sí"),
        ("survived", 1, 0),
        ("vigour", "good", "dead"),
    ],
)
def test_a_status_is_found_by_its_name_or_its_values(run, trees, name, live, dead):
    is_live = np.arange(90) % 4 > 0
    assert_biomass(run(trees.assign(**{name: np.where(is_live, live, dead)})), trees[is_live])


@pytest.mark.parametrize(
    ("name", "live", "dead"),
    [("code", 1, 4), ("x1", "L", "D"), ("alive", "x", ""), ("status", 0, 1)],
)
def test_an_unclear_status_stops_until_its_codes_are_given(run, trees, name, live, dead):
    is_live = np.arange(90) % 4 > 0
    sheet = trees.assign(**{name: np.where(is_live, live, dead)})
    with pytest.raises(StandwiseError, match=f"--status-column {name} and --dead-values"):
        run(sheet)
    assert_biomass(run(sheet, status_column=name, dead_values=str(dead) or "blank"), trees[is_live])
    assert_biomass(run(sheet, ignore_columns=name), trees)
    with pytest.raises(StandwiseError, match="matches no value"):
        run(sheet, status_column=name, dead_values="9")


def test_a_mostly_false_flag_with_an_unknown_name_stops(run, trees):
    with pytest.raises(StandwiseError, match="--dead-values"):
        run(trees.assign(kufa=np.arange(90) % 6 == 0), status_column="kufa")


def test_columns_that_only_resemble_a_status_are_ignored(run, trees):
    sheet = trees.assign(
        _status="submitted_via_web",
        crown_status=np.resize(list("CCCDIS"), 90),
        dead_top=np.resize([False, False, True], 90),
        condition=np.resize(["good", "good", "fair", "poor"], 90),
    )
    assert_biomass(run(sheet), trees)


@pytest.mark.parametrize(
    ("name", "first", "last", "year"),
    [
        ("visit", "T0", "T1", "T0"),
        ("when", "28/12/2015", "03/05/2020", 2015),
        ("k", 1, 2, 1),
        ("surveyed", "2020-03-01", "2020-06-15", "2020-03-01"),
    ],
)
def test_one_census_must_be_chosen(run, trees, name, first, last, year):
    earlier = trees.assign(dbh=(trees["dbh"] * 0.95).round(1))
    sheet = pd.concat([trees.assign(**{name: last}), earlier.assign(**{name: first})])
    with pytest.raises(StandwiseError, match=f"'{name}' divides plots.*--census last"):
        run(sheet)
    assert_biomass(run(sheet, census="last"), trees)
    assert_biomass(run(sheet, census=year), earlier)


def test_a_plot_outside_the_chosen_census_is_empty_and_not_zero(run, trees):
    result = run(trees.assign(year=np.repeat([2019, 2019, 2021], 30)), census=2019)
    assert result.plots["agb_mg_ha"].isna().tolist() == [False, False, True]


def test_a_census_over_new_year_is_one_census(run, trees):
    assert_biomass(run(trees.assign(date=np.resize(["30/12/2020", "02/01/2021"], 90))), trees)


@pytest.mark.parametrize("name", ["site", "Revier"])
def test_plot_names_that_restart_at_each_site_stop(run, trees, name):
    other = trees.assign(dbh=trees["dbh"].to_numpy()[::-1], tag=trees["tag"] + 100)
    sheet = pd.concat([trees.assign(**{name: "East"}), other.assign(**{name: "West"})])
    sheet = sheet.drop(columns="height")
    with pytest.raises(StandwiseError, match=f"--plot-column {name},plot"):
        run(sheet)
    expected = sheet.assign(plot=sheet[name] + "-" + sheet["plot"])
    assert_biomass(run(sheet, plot_column=f"{name},plot"), expected)


@pytest.mark.parametrize(("columns", "count"), [(["plot", "tag", "dbh"], 1), (["plot", "dbh"], 12)])
def test_repeated_rows_stop_until_dropped_or_kept(run, trees, columns, count):
    sheet = pd.concat([trees, trees[35 : 35 + count]])[columns].assign(OBJECTID=range(90 + count))
    with pytest.raises(StandwiseError, match=r"rows? 92.*--duplicates drop"):
        run(sheet)
    assert_biomass(run(sheet, duplicates="drop"), trees)
    assert_biomass(run(sheet, duplicates="keep"), sheet)


def test_shared_tags_and_coarse_classes_are_not_duplicates(run, trees):
    forked = trees.assign(tag=np.arange(90) // 3, dbh=trees["dbh"] // 5 * 5).drop(columns="height")
    assert_biomass(run(forked), forked)
    assert_biomass(run(forked.drop(columns="tag").sort_values(["plot", "dbh"])), forked)
    assert_biomass(run(forked.assign(stems=3)), forked)


def test_further_stems_in_columns_are_added_on_request(run, trees):
    forks = trees[::5].assign(dbh=np.linspace(8, 15, 18).round(1))
    sheet = trees.assign(**{"DBH b": forks["dbh"]})
    with pytest.raises(StandwiseError, match='--extra-stems "DBH b"'):
        run(sheet)
    result = run(sheet, extra_stems=["DBH b"])
    assert_biomass(result, pd.concat([trees, forks]))
    assert result.trees["row"].tolist()[:3] == [2, 2, 3]


def test_a_tally_under_another_name_stops(run, trees):
    sheet = trees.drop(columns="tag").assign(freq=np.resize([1, 1, 2], 90))
    with pytest.raises(StandwiseError, match="--count-column freq"):
        run(sheet)
    assert_biomass(run(sheet, count_column="freq"), sheet.loc[sheet.index.repeat(sheet["freq"])])


@pytest.mark.parametrize(
    ("value", "columns"), [(99.9, []), (999, []), (254, []), (254, ["height"])]
)
def test_a_code_or_a_misplaced_decimal_point_is_a_bad_row(run, trees, value, columns):
    trees.loc[40, "dbh"] = value
    with pytest.raises(StandwiseError, match=r"--max-dbh.*row 42"):
        run(trees.drop(columns=columns))
    assert_biomass(run(trees, skip_bad_rows=True), trees.drop(index=40))
    assert_biomass(run(trees, max_dbh=1000), trees)


def test_a_tall_veteran_is_not_an_outlier(run, trees):
    trees.loc[40, ["dbh", "height"]] = 180, 48
    assert_biomass(run(trees), trees)


def test_one_plot_in_another_unit_stops(run, trees):
    trees.loc[:29, "dbh"] *= 10
    with pytest.raises(StandwiseError, match=r"another unit or area.*'N1'"):
        run(trees.drop(columns="height"))


def test_a_missing_diameter_is_estimated_from_its_height(run, trees):
    index = int((trees["dbh"] - 22).abs().argmin())
    result = run(trees.assign(dbh=trees["dbh"].drop(index=index)))
    assert result.trees["dbh_cm"][index] == pytest.approx(trees["dbh"][index], rel=0.2)
    assert np.flatnonzero(result.trees["dbh_estimated"]).tolist() == [index]
    assert_biomass(result, trees, rtol=0.01)


def test_a_missing_diameter_that_could_move_its_plot_stops(run, trees):
    trees.loc[3, ["dbh", "height"]] = 66, 33
    sheet = trees.assign(dbh=trees["dbh"].drop(index=3))
    with pytest.raises(StandwiseError, match=r"--tolerance \d+.*no dbh: row 5"):
        run(sheet)
    assert_biomass(run(sheet, tolerance=50), trees, rtol=0.1)


def test_unknown_species_are_identified_or_weighed_by_their_effect(run, trees):
    options = {"equation": "jenkins2003"}
    trees["species"], trees["spp"] = np.resize(
        [["Quercus alba", "WO1"], ["Pinus taeda", "LP1"]], (90, 2)
    ).T
    expected = run(trees, **options).plots["agb_mg_ha"]
    unnamed = trees.assign(species=trees["species"].mask(trees.index < 12, ""))
    np.testing.assert_allclose(run(unnamed, **options).plots["agb_mg_ha"], expected)
    with pytest.raises(StandwiseError, match=r"no name\) could move N1 .*--unknown-species"):
        run(unnamed.drop(columns="spp"), **options)
    trees.loc[trees["dbh"].argmin(), "species"] = "unknown"
    actual = run(trees.drop(columns="spp"), **options).plots["agb_mg_ha"]
    np.testing.assert_allclose(actual, expected, rtol=0.005)


def test_two_areas_that_conflict_stop(run, trees):
    plots = pd.DataFrame({"plot": ["N1", "N2", "N3"], "area_ha": [0.05, 0.05, 0.1]})
    with pytest.raises(StandwiseError, match=r"conflict in N3.*--plot-area area_ha"):
        run(trees, plots=plots)
    areas_m2 = np.repeat([500, 500, 1000], 30)
    assert_biomass(run(trees, plots=plots, plot_area="area_ha"), trees, area_m2=areas_m2)
    assert_biomass(run(trees, plots=plots, ignore_columns="area_ha"), trees)
    with pytest.raises(StandwiseError, match=r"'radius'.*another plot area"):
        run(trees.assign(radius=np.where(trees["dbh"] < 15, 5.64, 12.62)))


def test_each_stems_own_area_wins_over_its_plots(run, trees):
    sheet = trees.assign(area_m2=np.where(trees["dbh"] < 15, 100, 500))
    plots = pd.DataFrame({"plot": ["N1", "N2", "N3"], "area_m2": 500})
    assert_biomass(run(sheet, plots=plots, plot_area="area_m2"), trees, area_m2=sheet["area_m2"])


def test_biomass_applies_the_same_rules_and_shows_the_warnings(forest, tmp_path):
    stems = tmp_path / "stems.csv"
    simulated.write_stems(stems, forest.plots, forest.grown)
    stems.write_text(stems.read_text() + f"{forest.plots.ids[0]},,9999,,\n")
    plots = pd.read_csv(forest.sheet).assign(area_m2=800)
    options = forest.options | {"stems": stems, "equation": "0.1*D^2.4", "skip_bad_rows": True}
    options |= {"features": "bands", "no_map": True, "folds": 2, "output": tmp_path / "map"}
    with pytest.raises(StandwiseError, match=r"Two areas conflict.*--plot-area area_m2"):
        standwise.biomass(forest.image, plots, **options)
    result = standwise.biomass(forest.image, plots, plot_area="area_m2", **options)
    masses = 0.1 * pd.read_csv(stems)["dbh_cm"][:-1] ** 2.4
    assert result.validation["observed"].sum() == pytest.approx(masses.sum() * 10 / 800)
    assert "missing-value code" in result.warning
    assert "as the diameter in cm" in result.report.read_text(encoding="utf-8")


def test_a_repeat_group_with_no_plot_column_stops(run, trees, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "form.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["dbh", *trees["dbh"]])
        sheet.write_column("B1", ["form_key", *trees["plot"]])
    with pytest.raises(StandwiseError, match="--plot-column form_key"):
        run(tmp_path / "form.xlsx")


def test_a_plot_named_once_above_its_rows_holds_for_them(run, trees):
    assert_biomass(run(trees.assign(plot=trees["plot"].drop_duplicates())), trees)


def test_one_stop_names_every_option(run, trees):
    sheet = trees.assign(Estado=np.resize([1, 1, 1, 2], 90), dbh=trees["dbh"] / 2.54)
    sheet = pd.concat([sheet.assign(Año=2010), sheet.assign(Año=2020, dbh=sheet["dbh"] * 1.05)])
    sheet = sheet.rename(columns={"plot": "Parcela", "dbh": "DAP", "height": "Altura"})
    with pytest.raises(StandwiseError) as caught:
        run(sheet, equation="0.05*D^2*H", plot_area=None)
    for option in (
        "--dbh-column DAP",
        "--plot-column Parcela",
        "--status-column Estado",
        "--census last",
        "--plot-area",
        "--dbh-unit in",
        "--height-column Altura",
    ):
        assert option in str(caught.value)


@pytest.mark.parametrize(
    "remark", ["dead leader", "stump sprout", "next to snag", "copa morta", "枯梢"]
)
def test_a_remark_about_a_part_of_a_tree_leaves_it_alive(run, trees, remark):
    assert_biomass(run(trees.assign(remarks=np.resize(["", "", remark], 90))), trees)


def test_another_column_does_not_hide_an_unclear_status(run, trees):
    sheet = trees.assign(health="good", status=np.resize([1, 1, 2], 90), notes=[*[""] * 89, "dead"])
    with pytest.raises(StandwiseError, match="--status-column status"):
        run(sheet)


@pytest.mark.parametrize(
    ("name", "live", "dead"),
    [("Is the stem alive?", "Yes", "No"), ("species", "Abies alba", "Dead")],
)
def test_a_status_in_a_question_or_among_the_species_is_read(run, trees, name, live, dead):
    is_live = np.arange(90) % 5 > 0
    assert_biomass(run(trees.assign(**{name: np.where(is_live, live, dead)})), trees[is_live])


def test_a_census_of_a_few_remaining_trees_is_found_by_their_tags(run, trees):
    remaining = trees[::10].assign(dbh=trees["dbh"] + 1)
    sheet = pd.concat([trees.assign(year=98), remaining.assign(year="03")])
    with pytest.raises(StandwiseError, match="'year' divides"):
        run(sheet)
    assert_biomass(run(sheet, census="last"), remaining)


def test_untagged_censuses_in_any_order_are_found_by_their_sizes(run, trees):
    later = trees.assign(dbh=(trees["dbh"] * 1.08).round(1))
    sheet = pd.concat([trees.assign(k="before"), later.assign(k="after")])[["plot", "dbh", "k"]]
    sheet = sheet.sample(frac=1, random_state=0).sort_values("plot")
    with pytest.raises(StandwiseError, match="Choose one with --census VALUE"):
        run(sheet)
    with pytest.raises(StandwiseError, match="order of the censuses"):
        run(sheet, census="last")
    assert_biomass(run(sheet, census="after"), later)


def test_a_list_sorted_by_an_attribute_is_not_several_sites(run, trees):
    sheet = trees.assign(damage=np.resize(["none", "canker"], 90)).sort_values(["damage", "plot"])
    assert_biomass(run(sheet), trees)


def test_a_tally_is_found_by_its_classes(run):
    classes = pd.DataFrame(
        {"plot": np.repeat(list("ABCD"), 9), "dbh": np.tile(np.arange(10, 55, 5), 4)}
    )
    classes["idadi"] = np.resize([2, 1, 4, 1, 3, 2, 1], 36)
    with pytest.raises(StandwiseError, match="--count-column idadi"):
        run(classes)


def test_a_retyped_tree_is_a_duplicate(run, trees):
    sheet = pd.concat([trees, trees[10:12].assign(height=np.nan)])
    with pytest.raises(StandwiseError, match=r"same 'tag' in rows 92, 93"):
        run(sheet)
    assert_biomass(run(sheet, duplicates="drop"), trees)


@pytest.mark.parametrize(("name", "small", "large"), [("w", 100, 20), ("sampledArea", 100, 900)])
def test_a_column_that_steps_with_diameter_may_be_a_second_area(run, trees, name, small, large):
    with pytest.raises(StandwiseError, match="another plot area"):
        run(trees.assign(**{name: np.where(trees["dbh"] < 18, small, large)}))


def test_one_plot_of_girths_stops(run, trees):
    trees.loc[:29, "dbh"] *= np.pi
    with pytest.raises(StandwiseError, match=r"another unit or area.*'N1'"):
        run(trees)


def test_a_title_that_mentions_inches_stops(run, trees, tmp_path):
    text = trees.assign(dbh=trees["dbh"] / 2.54).drop(columns="height").to_csv(index=False)
    (tmp_path / "titled.csv").write_text(f"All sizes in inches\n{text}")
    with pytest.raises(StandwiseError, match="--dbh-unit in"):
        run(tmp_path / "titled.csv")


def test_means_by_plot_are_skipped_and_an_empty_plot_is_zero(run, trees):
    means = trees.groupby("plot", as_index=False)["dbh"].mean()
    sheet = pd.concat([trees, means.assign(plot=means["plot"] + " Average")]).sort_values("plot")
    assert_biomass(run(sheet), trees)
    result = run(pd.concat([trees, pd.DataFrame([{"plot": "N4", "dbh": 0}])]))
    assert result.plots["agb_mg_ha"].iloc[-1] == 0


@needs_real_data
def test_the_french_list_runs_with_the_options_that_its_stop_names(run):
    path = SHARED / "french-alps-lidar" / "chablais3_trees.csv"
    with pytest.raises(StandwiseError, match="--status-column e"):
        run(path, plot_area=2500)
    result = run(path, plot_area=2500, status_column="e", dead_values="0,3,4")
    live = pd.read_csv(path).query("e in (1, 2)")
    assert_biomass(result, live.assign(plot=1, dbh=live["d"]), area_m2=2500)
