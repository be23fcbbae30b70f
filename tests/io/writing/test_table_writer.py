"""Our own tables keep users' text unchanged and inert."""

import csv

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from standwise.errors import StandwiseError
from standwise.io.labels.vectors import read_vectors
from standwise.io.tables.table import read_table
from standwise.io.writing.table_writer import write_table
from standwise.io.writing.vector_writer import write_shapes

TEXTS = st.text("aZ07é林 ,;|\t\r\n\"'=+-@#.<>&", max_size=8)
NUMBERS = st.floats(-1e12, 1e12, allow_subnormal=False)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(rows=st.lists(st.tuples(TEXTS, NUMBERS), min_size=1, max_size=5))
@example(rows=[("<r>a & b</r>", 1.234), ("'=1", 0), ("'-3", 0), ("\t", 0), ("{=A1}", 0)])
def test_round_trip(tmp_path_factory, suffix, rows):
    path = tmp_path_factory.getbasetemp() / f"round_trip{suffix}"
    frame = pd.DataFrame(rows, columns=["=plot", "agb"])
    write_table(frame, path)
    table = read_table(path, [["=plot"], ["agb"]])
    assert table.text("=plot") == [text.strip() for text, _ in rows]
    assert_allclose(table.numbers("agb"), frame["agb"], rtol=1e-15)


def test_csv_is_plain_and_inert(tmp_path):
    names = pd.Categorical(["=1+1", "-3.5", "@é"])
    frame = pd.DataFrame({"id": names, "+agb": [-1.5, np.nan, 2]}, index=[3, 3, 1])
    write_table(frame, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["id", "'+agb"], ["'=1+1", "-1.5"], ["-3.5", ""], ["'@é", "2.0"]]
    assert list(frame["id"]) == list(names)


def test_failed_writes_name_the_cause_and_leave_nothing(tmp_path):
    frame = pd.DataFrame({"agb": [1]})
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(StandwiseError, match=r"Use a \.csv or \.xlsx"):
        write_table(frame, tmp_path / "out.ods")
    with pytest.raises(StandwiseError, match="Cannot write"):
        write_table(frame, tmp_path / "folder.csv")
    with pytest.raises(StandwiseError, match="Excel cannot hold"):
        write_table(pd.DataFrame({"agb": np.zeros(2**20)}), tmp_path / "out.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["folder.csv"]


def test_a_geopackage_keeps_columns_whose_names_it_reserves(tmp_path):
    frame = pd.DataFrame({"fid": ["x"], "Geom": ["y"], "name": ["a"], "NAME": ["b"]})
    write_shapes(tmp_path / "a.gpkg", "plots", frame, shapely.points([[1, 2]]), None)
    found = read_vectors(tmp_path / "a.gpkg").table.frame.iloc[0].to_dict()
    assert found == {"fid_given": "x", "Geom_given": "y", "name": "a", "NAME_given": "b"}
