"""Users' names come out of every command as they went in, and nothing runs or reformats them."""

import base64
import csv
import json
import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pytest
import rasterio
from making import box, noise, run, write_raster, write_shapes
from PIL import Image

from standwise.io.tables.table import read_table

CLASSES = ["=1+1", "<b>Ash & 'é'</b>", "$x^$ [/red]", '@林 "a";=2', "-a\nb", "+_&amp;{0}"]
COLUMN = '=<i>"ç"</i> $a^$ [/b]'
# Windows allows fewer marks in a file's name.
FILE = "=é林 'a' &amp; $x^$ [b] {0}" + '<i a="b">' * (os.name != "nt")
IDS = [f"{name}{number}" for number in range(3) for name in CLASSES]
QUICK = "--folds", 2, "--workers", 1


class Page(HTMLParser):
    """What a browser would show of a report."""

    def __init__(self, path):
        super().__init__()
        self.text, self.figures = "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        kind, _, content = (dict(attributes).get("src") or "").partition(";base64,")
        if "svg" in kind:
            self.figures += ElementTree.fromstring(base64.b64decode(content)).itertext()

    def handle_data(self, data):
        self.text += data


def assert_shown(names, text):
    assert [name for name in names if name not in text] == []


def assert_inert(folder):
    """No cell of any table is one that a spreadsheet would compute or misspell."""
    for path in folder.glob("*.csv"):
        content = path.read_bytes()
        assert content.isascii() or content.startswith(b"\xef\xbb\xbf")
        # LibreOffice also splits at semicolons and tabs, outside quotes.
        assert not re.search(b"[;\t]", re.sub(b'"[^"]*"', b"", content))
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert [cell for cell in cells if re.match(r"[=+@]|-[^\d]", cell)] == []
    for path in folder.glob("*.xlsx"):
        cells = [cell for row in openpyxl.load_workbook(path).active for cell in row]
        assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)


def read_back(path, column):
    table = read_table(path, [[column]])
    return table.text(table.column(column))


def command(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.output
    output = arguments[arguments.index("-o") + 1]
    assert_inert(output if output.is_dir() else output.parent)
    return result.output


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """An image with a stripe for each class, three labels in each stripe, and two stands."""
    folder = tmp_path_factory.mktemp("text") / FILE
    folder.mkdir()
    values = noise(3, 24, 48) // 16 + np.arange(20, 230, 40, dtype=np.uint8).repeat(8)
    image = write_raster(folder / f"{FILE}.tif", values)
    shapes = [box(8 * (at % 6) + 1, 8 * (at // 6) + 1, 6) for at in range(18)]
    columns = {"id": IDS, COLUMN: CLASSES * 3, f"{COLUMN} t": np.arange(18) % 6 * 9.5 + 1}
    labels = write_shapes(folder.parent / "l.gpkg", shapes, **columns)
    stands = [box(8 * at, 0, 8, 24) for at in range(6)]
    stands = write_shapes(folder.parent / "s.gpkg", stands, stand=CLASSES)
    return image, labels.rename(folder / f"{FILE}.gpkg"), stands


@pytest.fixture(scope="module")
def classified(inputs):
    image, labels, stands = inputs
    folder = image.parent / "species"
    options = "--target", COLUMN, "--stands", stands, "--segments", labels, "--probabilities"
    learning = "--model", "lda", "-f", "bands", "--classify-all", *QUICK
    return folder, command("species", image, labels, "-o", folder, *options, *learning)


def assert_legend(path, names):
    with rasterio.open(path) as dataset:
        assert set(dataset.tags(1).values()) >= set(names)
    categories = ElementTree.parse(f"{path}.aux.xml").iter("Category")
    assert {category.text for category in categories} >= set(names)


def test_species(classified):
    folder, shown = classified
    page = Page(folder / "report.html")
    assert_shown([*CLASSES, COLUMN, FILE], page.text)
    assert_shown("\n".join(CLASSES).split("\n"), "".join(page.figures))
    assert_shown([*CLASSES, FILE], shown)
    assert_legend(folder / "map.tif", CLASSES)
    with rasterio.open(folder / "probabilities.tif") as dataset:
        assert_shown(CLASSES, dataset.descriptions)
    assert read_back(folder / "validation.csv", "id") == IDS
    assert read_back(folder / "validation.csv", "observed") == CLASSES * 3
    for name in ("totals.csv", "totals.xlsx"):
        assert read_back(folder / name, "stand")[1:-1] == CLASSES
        columns = read_table(folder / name, [["stand"]]).frame.columns
        assert_shown([f"{each} (ha)" for each in CLASSES], columns)
    assert list(pd.read_excel(folder / "totals.xlsx")["stand"])[1:-1] == CLASSES
    with (folder / "crowns.gpkg").open("rb") as file:
        crowns = gpd.read_file(file)
    assert list(crowns["class"]) == list(crowns[COLUMN]) == CLASSES * 3
    assert set(json.loads((folder / "metrics.json").read_bytes())["classes"]) == set(CLASSES)


def test_biomass_and_predict(inputs, tmp_path):
    image, labels, stands = inputs
    target, units = f"{COLUMN} t", "<u>$t$</u>/ha"
    shared = "--stands", stands, "--layer", f"{CLASSES[1]}={image}"
    options = "--target", target, "--units", units, "--model", "linear", "-f", "bands", *QUICK
    command("biomass", image, labels, "-o", tmp_path / "a", *options, *shared)
    command("predict", tmp_path / "a" / "model.standwise", image, "-o", tmp_path / "b", *shared)
    assert read_back(tmp_path / "a" / "validation.csv", "id") == IDS
    assert_shown([units], "".join(Page(tmp_path / "a" / "report.html").figures))
    for folder in (tmp_path / "a", tmp_path / "b"):
        assert_shown([target, units, FILE, *CLASSES], Page(folder / "report.html").text)
        assert read_back(folder / "totals.xlsx", "stand")[1:-1] == CLASSES
        with rasterio.open(folder / "map.tif") as dataset:
            assert (dataset.descriptions[0], dataset.units[0]) == (target, units)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".gpkg"])
def test_a_sample_comes_back_to_assess_with_its_names(classified, tmp_path, suffix):
    mapped, sample = classified[0] / "map.tif", tmp_path / f"{FILE}{suffix}"
    assert_shown(CLASSES, command("sample", mapped, "-o", sample, "--samples", 18))
    shown = command("assess", mapped, sample, "--target", "stratum", "-o", tmp_path / "a")
    assert_shown(CLASSES, shown)
    assert_shown([*CLASSES, FILE], Page(tmp_path / "a" / "report.html").text)
    assert set(read_back(tmp_path / "a" / "areas.csv", "class")) == set(CLASSES)
    table = tmp_path / "a" / "validation.csv"
    assert read_back(table, "observed") == read_back(table, "predicted")


def test_change(classified, tmp_path):
    mapped = classified[0] / "map.tif"
    command("change", mapped, mapped, "-o", tmp_path)
    assert_shown(CLASSES, Page(tmp_path / "report.html").text)
    assert_shown(CLASSES, " ".join(read_table(tmp_path / "change.csv", []).frame.iloc[:, 0]))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_features_at_labels(inputs, tmp_path, suffix):
    output = tmp_path / f"{FILE}{suffix}"
    command("features", inputs[0], "--at", inputs[1], "-f", "bands", "-o", output)
    assert (read_back(output, "id"), read_back(output, COLUMN)) == (IDS, CLASSES * 3)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".gpkg"])
def test_plots(inputs, tmp_path, suffix):
    stems, output, trees = inputs[0].parent / "s.csv", tmp_path / f"{FILE}{suffix}", "t.xlsx"
    pd.DataFrame({"plot": IDS[1:], "dbh": 12, COLUMN: IDS[1:]}).to_csv(stems, index=False)
    options = "--plots", inputs[1], "--equation", "0.1*D^2", "--trees", tmp_path / trees
    assert_shown([IDS[0], FILE], command("plots", stems, "-o", output, *options))
    assert read_back(tmp_path / trees, COLUMN) == IDS[1:]
    command("features", inputs[0], "--at", output, "-f", "bands", "-o", tmp_path / "again.csv")
    assert read_back(tmp_path / "again.csv", "plot_id") == IDS
    assert read_back(tmp_path / "again.csv", COLUMN) == CLASSES * 3


@pytest.mark.filterwarnings("ignore:.*geotransform")
def test_cover(tmp_path):
    names = [FILE, "@$x^$"]
    for number in range(12):
        folder = tmp_path / "pictures" / f"-{names[number // 6]}" / names[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        values = noise(16, 16, 3, seed=number) // 4 + np.uint8(number % 2 * 100)
        Image.fromarray(values).save(folder / f"+{number}.png")
    Image.fromarray(noise(32, 32, 3) // 2).save(source := tmp_path / f"{FILE}.png")
    output, options = tmp_path / "out", ("--model", "lda", "-f", "bands", "--chip", 8, *QUICK)
    command("cover", source, tmp_path / "pictures", "-o", output, *options)
    assert_shown(names, Page(output / "report.html").text)
    assert_legend(output / "map.tif", names)
    assert set(read_back(output / "validation.csv", "site")) == {f"-{name}" for name in names}


def test_messages_quote_names_as_they_are(inputs, tmp_path):
    result = run("species", *inputs[:2], "--target", "[bold]:smile:", "-o", tmp_path / "out")
    assert_shown(["[bold]:smile:", COLUMN, FILE], result.stderr)


def test_control_codes_in_a_table_never_reach_the_terminal(tmp_path):
    (tmp_path / "s.csv").write_text("plot,dbh\n" + "Forêt 1,30\n" * 40 + "\x1b[2Jb\0,\n", "utf-8")
    options = "--equation", "0.1*D^2", "--plot-area", 400, "-o", tmp_path / "out" / "p.csv"
    shown = command("plots", tmp_path / "s.csv", *options)
    assert "[2Jb" in shown and not {"\x1b", "\0"} & set(shown)


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no control codes in a name")
def test_control_codes_in_a_file_s_name_never_reach_the_terminal(tmp_path):
    trees, output = (tmp_path / f"{name}\x1b]0;title\x9b.csv" for name in ("trees", "plots"))
    command = "plots", trees, "--equation", "0.1*D^2.4", "--plot-area", 400, "-o", output
    refused = run(*command)
    trees.write_text("dbh\n20\n30\n", encoding="utf-8")
    done = run(*command)
    assert (refused.exit_code, done.exit_code) == (1, 0)
    assert r"trees\x1b]0;title\x9b.csv" in refused.output
    assert not {"\x1b", "\x9b"} & set(refused.output + done.output)


def test_a_terminal_that_lacks_a_letter_still_gets_the_result(tmp_path):
    """As on Windows, when the output goes to a file."""
    (tmp_path / "s.csv").write_text("plot,dbh\na,30\n林,\n", "utf-8")
    arguments = "plots", "s.csv", "--equation", "0.1*D^2", "--plot-area", "400", "-o", "p.csv"
    result = subprocess.run(
        [sys.executable, "-m", "standwise", *arguments],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert result.returncode == 0 and b"Wrote p.csv" in result.stdout
