"""One run names all that is wrong with its input, before any long work."""

import numpy as np
import pandas as pd
import pytest
from making import NORTH, WEST, noise, run, write_raster

from standwise.errors import Problems, StandwiseError


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "image.tif", noise(3, 60, 60))


def problems_of(*arguments, output):
    result = run(*arguments, "-o", output)
    assert result.exit_code == 1 and not output.exists()
    heading, *problems = result.stderr.split("\n- ")
    assert heading == f"Error: {len(problems)} things need mending:"
    return problems


def assert_each_named(problems, *words):
    assert len(problems) == len(words), problems
    assert all(word in problem for word, problem in zip(words, problems, strict=True)), problems


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_the_faults_of_a_plot_sheet(image, tmp_path, suffix):
    places, sheet = np.arange(8) * 5 + 10.5, tmp_path / f"plots{suffix}"
    frame = pd.DataFrame(
        {
            "plot": list("abcdefgh"),
            "x": [*(NORTH - places[1:]), "?"],
            "y": WEST + places,
            "biomass": [1, "2 t", "l2", 4, "5..1", -9999, 7, 8],
        }
    )
    (frame.to_csv if suffix == ".csv" else frame.to_excel)(sheet, index=False)
    options = "--target", "biomas", "--group", "site", "--plot-radius", 2
    assert_each_named(
        problems_of("biomass", image, sheet, *options, output=tmp_path / "out"),
        "no column 'biomas' (did you mean 'biomass'?) and no column 'site'",
        "row 3: 2 t; row 4: l2; row 6: 5..1",
        "-9999 for f",
        "row 9: ?",
        "x and y swapped",
    )


def test_the_faults_of_a_command_line(image, tmp_path):
    options = "-f glmc -f glcm:levels=1 --model rf:tres=5 --plot-radius big --layer chm=no.tif"
    arguments = "biomass", image, tmp_path / "absent.csv", *options.split()
    assert_each_named(
        problems_of(*arguments, output=tmp_path / "out"),
        "absent.csv",
        "no.tif",
        "Did you mean glcm?",
        "levels=1",
        "Did you mean trees?",
        "--plot-radius: 'big'",
    )


@pytest.fixture
def sheet(tmp_path):
    places = np.arange(8) * 5 + 10.5
    columns = {"x": WEST + places, "y": NORTH - places, "agb": range(8), "kind": list("ab") * 4}
    pd.DataFrame(columns | {"typed": [1, "l2", *range(6)]}).to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


@pytest.fixture
def pictures(tmp_path):
    for number in range(8):
        (folder := tmp_path / "pictures" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        write_raster(folder / f"{number}.tif", noise(3, 16, 16, seed=number))
    return tmp_path / "pictures"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("biomass --target typed -f glmc --model rff", ["glcm?", "rf?", "row 3: l2"]),
        ("biomass --target mass --cell big", ["--cell: 'big'", "no column 'mass'"]),
        ("biomass --target typed --plot-radius big", ["--plot-radius: 'big'", "row 3: l2"]),
        ("biomass --target typed --plot-radius 2 --plot-side 2", ["not both", "row 3: l2"]),
        ("biomass --target typed --block 9", ["--block is for", "row 3: l2"]),
        ("biomass --target typed --mask absent.tif", ["absent.tif", "row 3: l2"]),
        ("biomass --target agb --plot-side 2 --mask absent.tif -f glmc", ["absent.tif", "glcm?"]),
        ("biomass --target agb -f glmc", ["glcm?", "gives plots as points"]),
        ("species --target sort --by voter --model rff", ["rf?", "vote?", "no column 'sort'"]),
        ("species --target sort --select sfs", ["sffs?", "no column 'sort'"]),
        ("species --target kind --background auto -f glmc", ["glcm?", "add --keep"]),
        ("species --target sort --cell big", ["--cell: 'big'", "no column 'sort'"]),
    ],
)
def test_options_and_the_sheet_are_judged_in_one_round(image, sheet, tmp_path, options, words):
    command, *options = options.split()
    assert_each_named(problems_of(command, image, sheet, *options, output=tmp_path / "o"), *words)


def test_stands_are_judged_in_the_same_round(image, sheet, tmp_path):
    arguments = "biomass", image, sheet, "--target", "typed", "--stands", sheet
    assert_each_named(problems_of(*arguments, output=tmp_path / "o"), "no shapes", "row 3: l2")


@pytest.mark.parametrize(
    ("option", "word"),
    [("--model rff", "rf?"), ("--chip big", "--chip: 'big'"), ("--overlap nan", "--overlap")],
)
def test_options_and_the_table_of_pictures_likewise(image, pictures, tmp_path, option, word):
    (pictures / "pictures.csv").write_text("file,photo\n0.tif,1\n")
    arguments = "cover", image, pictures, "--group", "flight", *option.split()
    assert_each_named(problems_of(*arguments, output=tmp_path / "o"), word, "no column 'flight'")


@pytest.mark.parametrize(
    "options",
    [
        "biomass --target agb --plot-side 3",
        "biomass --target agb --plot-side 3 --cell pixel",
        "species --target kind",
        "cover",
    ],
)
def test_a_feature_that_no_label_has_is_named(image, sheet, pictures, tmp_path, options):
    command, *options = options.split()
    labels = pictures if command == "cover" else sheet
    features = "-f", "bands", "-f", "formula:never=log(-red)", "--bands", "red,green,blue"
    result = run(command, image, labels, *options, *features, "-o", tmp_path / "o")
    assert "has a value for the feature never. Check that its bands" in result.stderr


def test_a_window_that_is_too_wide_is_named_and_one_that_fits_is_not(sheet, tmp_path):
    values = noise(160, 160)
    values[60:, :80] = values[:80, 60:] = 0
    image = write_raster(tmp_path / "tiles.tif", values, nodata=0, names=["red"])
    options = "--target", "agb", "--plot-side", 3, "-o", tmp_path / "o"
    result = run(
        "biomass", image, sheet, "-f", "foto:window=8+150,bands=red,spectra=true", *options
    )
    assert "for the feature red_ring1_w150 (and 28 more). Choose a window" in result.stderr


def test_no_feature_is_blamed_for_plots_on_nodata(sheet, tmp_path):
    values = noise(120, 120)
    values[:60] = 0
    image = write_raster(tmp_path / "holed.tif", values, nodata=0)
    options = "--target", "agb", "--plot-side", 3, "-f", "bands", "-o", tmp_path / "o"
    assert (
        "Most plots miss the imagery: 8 of the 8" in run("biomass", image, sheet, *options).stderr
    )


def test_the_faults_of_a_tree_list_and_its_tables(tmp_path):
    for name, text in {
        "trees": "plot,species,dbh\nA,oak,30",
        "plots": "plot,area_ha\nA,0.1\nA,0.1",
        "equations": "species,formula,a\noak,a*D^,1\nash,a*D^2,one",
    }.items():
        (tmp_path / f"{name}.csv").write_text(text)
    options = "--plots", tmp_path / "plots.csv", "--equation", tmp_path / "equations.csv"
    arguments = "plots", tmp_path / "trees.csv", *options, "--height-column", "top"
    assert_each_named(
        problems_of(*arguments, output=tmp_path / "out.csv"),
        "repeats A",
        "a*D^",
        "row 3: one",
        "no column 'top'",
    )


def test_bad_rows_come_with_a_missing_area(tmp_path):
    (tmp_path / "trees.csv").write_text("plot,dbh\nA,30\nA,3O")
    arguments = "plots", tmp_path / "trees.csv", "--equation", "0.1*D^2"
    problems = problems_of(*arguments, output=tmp_path / "out.csv")
    assert_each_named(problems, "--plot-area", "row 3 ('3O')")


def test_a_lone_problem_keeps_its_words_and_a_bug_is_not_hidden():
    with pytest.raises(StandwiseError, match=r"^Only this\.$"), Problems() as problems:
        problems.add("Only this.")
        problems.add(StandwiseError("Only this."))
    with pytest.raises(ZeroDivisionError), Problems() as problems:
        problems.add("A mistake.")
        with problems.checking():
            raise ZeroDivisionError
