"""Tables as users save and type them give the clean file's values, or name their fault."""

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from standwise.errors import StandwiseError
from standwise.io.tables.table import Table, read_table

WANTED = [["plot", "plot_id"], ["agb"]]
CLEAN = "plot,species,agb\n007,NA,1234.5\n7,Épicéa commun,-2.25\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=WANTED, name="plots.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, wanted)

    return read


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        with xlsxwriter.Workbook(tmp_path / "plots.xlsx") as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    for position, cell in enumerate(row, 1):
                        if cell == "#DIV/0!":
                            sheet.write_formula(number, position, "=1/0", None, cell)
                        else:
                            sheet.write(number, position, cell)
        return tmp_path / "plots.xlsx"

    return workbook


SPELLINGS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace("Épicéa commun", '"Épicéa commun"').replace(",", "  "),
    "wide digits": CLEAN.replace("1234.5", "\uff11\uff12\uff13\uff14\uff0e\uff15"),
    "padded with nul": CLEAN.replace("NA", "NA\0") + "\n" * 99,
    "declared separator": "sep=;\n" + SEMICOLONS,
    "quoted decimal commas": CLEAN.replace("1234.5", '"1.234,5"').replace("-2.25", '"−2,25"'),
    "padded quotes": CLEAN.replace(",NA,", ', "NA" ,'),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "combining accents": CLEAN.replace("é", "e\u0301"),
    "no-break space": CLEAN.replace(" ", "\xa0"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "titles": "Survey, spring; 2019\nAGB\n# each, plot, agb\n\n" + SEMICOLONS,
    "comment naming columns": "# has, plot, agb\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "one trailing separator": CLEAN.replace("1234.5", "1234.5,"),
    "repeated header": CLEAN.replace("\n7", "\n\ufeffplot,species,agb\n7"),
    "units": CLEAN.replace("agb\n", "agb\n-,text,Mg/ha\n"),
    "dashes and a code fence": "```\n" + CLEAN.replace("agb\n", "agb\n,-,-\n") + "```\n",
    "total": CLEAN + "Total:,,1232.25\n",
    "subtotals": CLEAN.replace("\n7", "\n007 Total,,1234.5\n7") + "Grand Total,,1232.25\n",
    "footnotes": CLEAN + "\nMeasured in June, by two crews\nSource: survey\n",
    "letter case": CLEAN.replace("plot,species,agb", " Plot ID ,SPECIES,Agb"),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_table(read, content):
    table = read(content)
    assert table.frame.shape == (2, 3)
    assert table.text(table.column("plot", "plot_id")) == ["007", "7"]
    assert table.text(table.column("species")) == ["NA", "Épicéa commun"]
    assert table.numbers(table.column("agb")).tolist() == [1234.5, -2.25]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "plots.csv is empty"),
        ("\n \n", "is empty"),
        ("plot,agb\n,\n", "no rows below"),
        (bytes(range(256)) * 4, "not text"),
        (b"PK\x03\x04 cut short", "cannot be opened as a workbook"),
        (CLEAN.encode("utf-16")[:-1], "damaged"),
        ("Survey\nplot;mass;x\nA;1,5;2,5\n", "no column 'agb'. Its columns are: plot, mass, x"),
        ("plot,agb\nA,1\nB,2,5\nC,3,5\n", "more cells than column names in rows 3, 4"),
        ("plot,agb,note\nA,1,\nB,2,5,\n", "more cells than column names in row 3"),
        ('plot,agb\nA,1\n"B,2\nC,3\n', "row 3: a quotation mark"),
        ('plot,agb\n"A,1\n' + "C,3\n" * 40_000, "row 2: a quotation mark"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_faulty_files_name_the_cause(read, content, message):
    with pytest.raises(StandwiseError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (["Épicéa", "Hêtre", "Chêne pédonculé", "Mélèze"], "cp1252"),
        (["Świerk", "Dąb szypułkowy", "Jodła", "Modrzew"], "cp1250"),
        (["소나무", "잣나무", "신갈나무"], "cp949"),
        (["马尾松", "杉木", "毛竹", "青冈"], "gbk"),
    ],
)
def test_a_legacy_encoding_is_read_and_the_guess_is_noted(read, names, encoding):
    text = "plot,agb\n" + "".join(f"{name},{at / 4}\n" for at, name in enumerate(names * 10))
    table = read(text.encode(encoding))
    assert table.text("plot") == names * 10 and names[0] in table.notes[0]
    assert not read(text).notes


def test_missing_file(tmp_path):
    with pytest.raises(StandwiseError, match=r"Cannot read .*absent\.csv"):
        read_table(tmp_path / "absent.csv", WANTED)


def test_bad_cells_are_listed_together_by_the_rows_that_users_see(read):
    table = read("Survey\n\nplot,agb\nA,12 cm\n\nB,n/a\nC,inf\nD,-\nE\nF,3\n")
    values, unreadable = table.parse_numbers("agb")
    assert_array_equal(values, [np.nan] * 5 + [3])
    assert unreadable == {4: "12 cm", 7: "inf"}
    with pytest.raises(StandwiseError, match="row 4: 12 cm; row 7: inf"):
        table.numbers("agb")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 234,5", 1234.5),
        ("1\u202f234", 1234),
        ("1’234.5", 1234.5),
        ("1,234,567", 1234567),
        ("47,00,523.5", 4700523.5),
        ("0,123", 0.123),
        ("1,5E+03", 1500),
        ("+.5", 0.5),
        *[(text, None) for text in ("1,2,3", "1_000", "12 15", "01.02.2024", "1e999", "e5", "<5")],
    ],
)
def test_spellings_of_numbers(read, text, value):
    values, unreadable = read(f"plot;agb\nA;{text}\n").parse_numbers("agb")
    assert (None if unreadable else values[0]) == value


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("plot,agb\nA,1.234\n", 1.234),
        ("agb\n1.234\n", 1.234),
        ("agb\n1,234\n2,5\n", 1.234),
        ("agb;x\n1,234;2,5\n", 1.234),
        ("agb;x\n1.234;2,5\n", 1234),
        ('agb,x\n"1,234",2.5\n', 1234),
        ("agb;x\n1,234;2.5\n3,5;2.5\n", 1.234),
    ],
)
def test_other_numbers_show_the_decimal_mark(read, content, value):
    assert read(content, [["agb"]]).numbers("agb")[0] == value


@pytest.mark.parametrize(
    "content",
    [
        'plot,agb\nA,"1,234"\n',
        "plot;agb\nA;1.234\n",
        'plot,agb,subplots\nA,1.234,"1,2"\n',
        "plot;agb\nA;1,234\nB;2.5\nC;2,5\n",
        "plot;agb\n1.1;1,234\nA;2\nB;3\n",
    ],
)
def test_an_ambiguous_number_is_never_guessed(read, content):
    with pytest.raises(StandwiseError, match=r"row 2: 1.234 \(1234 or 1\.234\?\)"):
        read(content).numbers("agb")


def test_repeated_and_unnamed_columns_are_kept(read):
    table = read(",plot,agb,agb,d,D\n0,A,1,2,3,4\n")
    assert table.text("unnamed (column 1)") == ["0"]
    assert table.numbers(table.column("agb (column 4)")) == [2]
    assert table.find("height", "D") == "D"
    assert table.find("height") is None
    with pytest.raises(StandwiseError, match="several columns that could be 'agb'"):
        table.find("agb")


def test_a_late_accent_decides_the_encoding(read):
    content = "plot,agb\n" + "north,1\n" * 30_000 + "Forêt,2\n"
    assert read(content).text("plot")[-1] == "Forêt"


def test_the_sheet_that_holds_the_columns_is_found(workbook):
    rows = [[], ["Survey"], ["Plot", "AGB"], [7, 1.234], [], ["007", "2,5"], ["C", "#DIV/0!"]]
    table = read_table(workbook(Empty=[], Notes=[["plot", "crew"]], Plots=rows), WANTED)
    assert table.name == "plots.xlsx, sheet 'Plots'"
    assert list(table.frame.columns) == ["Plot", "AGB"]
    assert table.text("Plot") == ["7", "007", "C"]
    values, unreadable = table.parse_numbers("AGB")
    assert_array_equal(values, [1.234, 2.5, np.nan])
    assert unreadable == {7: "#DIV/0!"}


def test_several_fitting_sheets_need_a_choice(workbook):
    path = workbook(North=[["plot", "agb"], ["A", 1]], South=[["plot", "agb"], ["B", 2]])
    with pytest.raises(StandwiseError, match=r"North, South\. Choose one with --sheet"):
        read_table(path, WANTED)
    with pytest.raises(StandwiseError, match="no sheet 'East'"):
        read_table(path, WANTED, "East")
    assert read_table(path, WANTED, "south").text("plot") == ["B"]


def test_typed_frames():
    columns = {
        " id": [7.0, np.nan, 2.5],
        "count": pd.array([1, None, 3], dtype="Int64"),
        "agb": ["1,5", None, np.float32(1.234)],
        "height": [1.234, np.inf, 3],
    }
    table = Table.from_frame(pd.DataFrame(columns, index=[5, 5, 9]), "plots")
    assert table.text("id") == ["7", "", "2.5"]
    assert_array_equal(table.numbers("count"), [1, np.nan, 3])
    assert table.numbers("agb") == pytest.approx([1.5, np.nan, 1.234], nan_ok=True)
    assert table.parse_numbers("height")[1] == {2: "inf"}


SIX_PLOTS = "plot,x,agb\n" + "".join(f"P{n},{10 * n},{n * n + 1}.5\n" for n in range(1, 7))


@pytest.mark.parametrize(
    "footer", ["Summe,,100\n", ",,100\n", "合計,,100\n平均,,16.67\n", "Keskiarvo,,16.67\n"]
)
def test_summary_rows_are_recognised_by_their_values(read, footer):
    table = read(SIX_PLOTS + footer)
    assert table.text("plot") == [f"P{n}" for n in range(1, 7)]
    assert "row 8" in table.notes[0]


@pytest.mark.parametrize(
    "row",
    [
        "P7,,\n",
        "Old Growth,,\n",
        "P7,35,16.7\n",
        "P7,70,100\n",
        "Plot by the north road,,9\n",
        "Total,7,1\nTotal,8,2\n",
    ],
)
def test_a_last_plot_is_not_taken_for_a_summary(read, row):
    assert len(read(SIX_PLOTS + row).frame) == 6 + row.count("\n")


def test_a_row_of_units_gives_the_units(read):
    table = read("plot,agb,dbh\n,kg/ha,(mm)\nA,1,2\nplot,agb,dbh\n,kg/ha,(mm)\nB,3,4\n")
    assert table.units == {"agb": "kg/ha", "dbh": "mm"}
    assert table.numbers("dbh").tolist() == [2, 4]


def test_arcgis_null_is_missing_in_numbers_and_in_text(read):
    table = read("plot,species,agb\nA,<Null>,<Null>\nB,oak,2\n")
    assert_array_equal(table.numbers("agb"), [np.nan, 2])
    assert table.text("species") == ["", "oak"]


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "merged.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B1:C1", "Survey of plot agb")
        sheet.merge_range("B2:B3", "plot")
        sheet.write_column("C2", ["agb", "t/ha", 1, 2, 3])
        sheet.merge_range("B4:B5", "A")
        sheet.write("B6", "B")
    table = read_table(tmp_path / "merged.xlsx", WANTED)
    assert (table.text("plot"), table.units) == (["A", "A", "B"], {"agb": "t/ha"})
