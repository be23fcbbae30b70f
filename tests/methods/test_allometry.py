import math
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit

from standwise.errors import StandwiseError
from standwise.methods.allometry import HeightCurve, published, published_names
from standwise.methods.allometry.fia import find_ambiguous_codes
from standwise.methods.allometry.taxa import Densities

NO_HEIGHT = math.exp(-1.803 - 0.976 * 0.1 + 0.976 * math.log(0.6) - 0.0299 * math.log(30) ** 2)


@pytest.mark.parametrize(
    ("name", "species", "kg"),
    [
        ("dong2020", "", 0.1939 * 30**1.5654),
        ("wang2006", "Quercus mongolica", 10**2.002 * 30**2.456 / 1000),
        ("chave2014", "", 0.0673 * (0.6 * 900 * 25) ** 0.976),
        ("chave2014-no-height", "", NO_HEIGHT * 30**2.673),
        ("Jenkins 2003", "Picea rubens Sarg.", math.exp(-2.0773) * 30**2.3323),
        ("chojnacky", "Carya ovata", math.exp(-2.5095) * 30**2.6175),
    ],
)
def test_published_formulas(name, species, kg):
    equation = published(name)
    assert equation.biomass_kg(30, equation.match(species).group, 25, 0.6, 0.1) == pytest.approx(kg)


@pytest.mark.parametrize(
    ("equation", "name", "density", "group", "kind"),
    [
        ("jenkins", "Acer saccharum Marshall var. saccharum", math.nan, "mo", "listed"),
        ("jenkins", "acer_saccharinum", math.nan, "mb", "listed"),
        ("jenkins", "Juniperus virginiana", math.nan, "cl", "listed"),
        ("jenkins", "Prunus serotina", math.nan, "mh", "listed"),
        ("jenkins", "Maackia amurensis", math.nan, "mh", "general"),
        ("jenkins", "Pinaceae sp.", math.nan, "pi", "general"),
        ("jenkins", "SP", math.nan, "sp", "listed"),
        ("jenkins", "Sp. 1", math.nan, "mh", "unknown"),
        ("chojnacky", "Abies balsamea", math.nan, "abies-light", "listed"),
        ("chojnacky", "Abies balsamea", 0.35, "abies-dense", "listed"),
        ("chojnacky", "Ostrya virginiana", math.nan, "betulaceae-densest", "listed"),
        ("chojnacky", "Betula sp.", math.nan, "betulaceae-dense", "listed"),
        ("chojnacky", "Quercus virginiana", math.nan, "fagaceae-evergreen", "listed"),
        ("wang", "Larix olgensis", math.nan, "Larix gmelinii", "relative"),
    ],
)
def test_names_find_their_groups(equation, name, density, group, kind):
    match = published(equation).match(name, density)
    assert (published(equation).groups[match.group].name, match.kind) == (group, kind)


def test_jenkins_matches_fia_coefficients_by_name_code_and_symbol():
    table = pd.read_csv(files("nsvb") / "data" / "REF_SPECIES.csv").query("SPCD < 999")
    table = table.dropna(subset="JENKINS_TOTAL_B1")
    expected = np.exp(table.JENKINS_TOTAL_B1 + table.JENKINS_TOTAL_B2 * math.log(30))
    is_named = ~table.GENUS.str.match("Tree|Family")
    equation = published("jenkins")
    for names in (table.SPCD.astype(str), table.SPECIES_SYMBOL, table.GENUS + " " + table.SPECIES):
        actual = equation.biomass_kg(30, [equation.match(name).group for name in names])
        np.testing.assert_allclose(actual[is_named], expected[is_named])


@pytest.mark.parametrize(
    ("name", "a", "b"),
    [
        ("Juniperus osteosperma (Torr.) Little", -2.7096, 2.1942),
        ("Juniperus virginiana", -2.6327, 2.4757),
        ("PIED", -3.2007, 2.5339),
        ("814", -3.0304, 2.4982),
        ("curlleaf mountain-mahogany", -2.9255, 2.4109),
        ("Acer grandidentatum", -2.047, 2.3852),  # Chojnacky has no woodland equation for maples
        ("Abies lasiocarpa", -2.3123, 2.3482),
        ("Abies lasiocarpa var. arizonica", -3.1774, 2.6426),
    ],
)
def test_chojnacky_uses_fia_woodland_flag_and_density(name, a, b):
    equation = published("chojnacky")
    actual = equation.biomass_kg(30, equation.match(name).group)
    assert actual == pytest.approx(math.exp(a) * 30**b)


@pytest.mark.parametrize(
    ("name", "kind", "rank"),
    [
        ("Quercus emoryi", "listed", "species"),
        ("Quercus mongolica", "listed", "genus"),
        ("Callitropsis sp.", "listed", "family"),
        ("299", "general", "division"),
        ("999", "unknown", None),
        ("ACSA", "unknown", None),
    ],
)
def test_match_reports_rank(name, kind, rank):
    assert published("jenkins").match(name)[1:3] == (kind, rank)


@pytest.mark.parametrize(
    ("names", "column_name", "expected"),
    [
        ("12 97", "SPCD", ""),
        ("12 97 316", "species", ""),
        ("10 11 12 14", "species", "10 11 12 14"),
        ("1 12 97 316", "species", "12 97 316"),
        ("PIPU PIPO", "species", "PIPU"),
        ("PIPU POTR5", "species", ""),
    ],
)
def test_find_ambiguous_codes_rejects_possible_local_codes(names, column_name, expected):
    assert find_ambiguous_codes(names.split(), [column_name]) == set(expected.split())


def test_wang_has_no_general_group():
    assert published("wang").match("Ulmus japonica").group == -1


@pytest.mark.parametrize("name", published_names())
@given(st.lists(st.floats(3, 200), min_size=2, max_size=8, unique_by=round))
def test_mass_grows_with_diameter_and_ignores_other_trees(name, diameters):
    equation, diameters = published(name), np.sort(np.round(diameters))
    groups = np.arange(len(equation.groups))[:, None]
    mass = equation.biomass_kg(diameters, groups, 20, 0.6, 0)
    assert (np.diff(mass) > 0).all()
    np.testing.assert_allclose(equation.biomass_kg(diameters[:1], groups, 20, 0.6, 0), mass[:, :1])


@pytest.mark.parametrize("name", ["wang", "jenkins", "chojnacky"])
def test_every_group_gives_a_30_cm_tree_a_likely_mass(name):
    equation = published(name)
    mass = equation.biomass_kg(30, np.arange(len(equation.groups)))
    assert ((mass > 100) & (mass < 700)).all()


def test_densities_fall_back_to_the_genus():
    densities = Densities([("Inga alba", 0.5), ("Inga edulis", 0.7), ("Acer rubrum", 0.49)])
    assert [densities.of(name) for name in ("Inga alba Willd.", "Inga sp.")] == [0.5, 0.6]
    assert math.isnan(densities.of("Quercus alba"))


def test_height_curve_matches_an_unconstrained_fit():
    rng = np.random.default_rng(0)
    dbh = rng.uniform(5, 90, 300)
    height = 45 * dbh / (24 + dbh) + rng.normal(0, 1.5, 300)
    (top, half), _ = curve_fit(lambda d, top, half: top * d / (half + d), dbh, height, (30, 10))
    curve = HeightCurve.fit(dbh, height)
    np.testing.assert_allclose(curve(dbh), top * dbh / (half + dbh), rtol=1e-4)
    assert curve.residual_m == pytest.approx(1.5, rel=0.1)
    with pytest.raises(StandwiseError, match="5 trees"):
        HeightCurve.fit(dbh[:5], height[:5])
