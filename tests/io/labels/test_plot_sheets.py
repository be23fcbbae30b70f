import numpy as np
import openpyxl
import pandas as pd
import pytest
import shapely
from making import NORTH, WEST, write_raster

from standwise import StandwiseError, assess, biomass, features, plots
from standwise.io.labels.copied_columns import copy_columns
from standwise.io.labels.places import Labels
from standwise.io.labels.repeated_plots import merge_repeated_plots
from standwise.io.labels.target_codes import find_coded_values
from standwise.io.tables.table import Table

PLOT_COUNT = 8
VALUES = np.array([52.3, 80.1, 131.9, 0, 240.6, 95.5, 177.2, 310.8])
CENTRES = pd.DataFrame(
    {"plot": list("ABCDEFGH"), "x": WEST + 5 + 10 * np.arange(8), "y": NORTH - 5, "agb": VALUES}
)


@pytest.fixture
def image(tmp_path):
    """Adjoining plots of 10 m, each with its own value."""
    return write_raster(tmp_path / "a.tif", np.kron(VALUES, np.ones((10, 10))).astype("f4"))


def score(image, sheet, **options):
    output = image.parent / "out"
    return assess(image, sheet, target="agb", output=output, overwrite=True, **options).metrics


def create_corner_rows():
    offsets = [(-5, -5), (5, 5), (5, -5), (-5, 5)]
    corners = [CENTRES.assign(x=CENTRES.x + dx, y=CENTRES.y + dy) for dx, dy in offsets]
    return pd.concat(corners).sort_index(kind="stable")


@pytest.mark.parametrize("codes", [[999], [9999.9] * 2, [-1], [-99, -9], [131_900], [999, 9999]])
def test_find_coded_values_flags_codes(codes):
    values = np.append(VALUES, codes)
    assert values[find_coded_values(values)].tolist() == codes


@pytest.mark.parametrize(
    "values",
    [
        [*VALUES, 5190.4],
        [*VALUES / 1000, 300],
        [*VALUES, -3.2],
        [*VALUES - 100, -99],
        [*range(0, 100, 9)],
        [*range(100, 1000, 31)],
        [-2, -1, 0, 1, 2, 3, 4, 4],
        [0] * 50 + [*VALUES],
        [-7, -3, *range(15, 44)],
        [-1, *range(2, 20)],
        [-9, -1, *range(20)],
        [*range(30), 100, 100, 100],
    ],
)
def test_find_coded_values_keeps_measurements(values):
    assert not find_coded_values(np.array(values, float)).any()


def test_find_coded_values_flags_codes_near_other_values():
    for values in ([*VALUES * 2.3, 999], [*range(15, 40), -1], [*range(3, 40), *[-1] * 5]):
        assert set(np.array(values)[find_coded_values(np.array(values, float))]) == {values[-1]}


@pytest.mark.parametrize(("value", "column"), [(-1, "agb_change"), (99, "Cover")])
def test_find_coded_values_uses_column_name(value, column):
    values = np.append(VALUES / 10, value)
    assert find_coded_values(values, "height")[-1]
    assert not find_coded_values(values, column).any()


def test_find_coded_values_keeps_simulated_skewed_samples():
    random = np.random.default_rng(0)
    for _ in range(500):
        values = random.lognormal(4, random.uniform(0.2, 1.2), random.integers(6, 200))
        assert not find_coded_values(values.round(1)).any()


def test_coded_target_stops_with_its_row(image):
    sheet = CENTRES.assign(agb=np.where(VALUES == 0, -1, VALUES))
    with pytest.raises(StandwiseError, match=r"agb is -1 for D \(row 4\)"):
        score(image, sheet)
    with pytest.raises(StandwiseError, match=r"agb is -1 for D \(row 4\)"):
        biomass(image, sheet, target="agb", plot_side=10, output=image.parent / "b")


def test_corner_rows_become_outlines(image):
    corners = create_corner_rows()
    sparse = corners.assign(agb=corners.agb.where(np.arange(len(corners)) % 4 == 2))
    for sheet in (sparse.sample(frac=1, random_state=0), corners.drop(columns="plot")):
        metrics = score(image, sheet)
        assert (metrics["n"], metrics["rmse"]) == (PLOT_COUNT, pytest.approx(0, abs=1e-4))


def test_corner_rows_stop_if_incomplete_or_of_other_size(image):
    with pytest.raises(StandwiseError, match="those of A are not the corners"):
        score(image, create_corner_rows()[1:])
    with pytest.raises(StandwiseError, match=r"4 positions for each plot.*--plot-side"):
        score(image, create_corner_rows(), plot_side=4)


def test_subplots_that_share_name_stay_separate(image):
    assert score(image, CENTRES.assign(plot=list("AAAABBBB")), plot_side=10)["n"] == PLOT_COUNT


@pytest.mark.parametrize("earlier_names", [list("ABCDEFGH"), list("ijklmnop")])
def test_two_censuses_stop_until_one_is_chosen(image, earlier_names):
    earlier = CENTRES.assign(plot=earlier_names, agb=VALUES + 9, Jahr=2015, x=CENTRES.x + 0.1)
    sheet = pd.concat([earlier, CENTRES.assign(Jahr=2025)])
    with pytest.raises(StandwiseError, match='--label-filter "Jahr=2025"'):
        biomass(image, sheet, target="agb", plot_side=10, output=image.parent / "b")
    metrics = score(image, sheet, plot_side=10, label_filter="jahr=2025")
    assert (metrics["n"], metrics["rmse"]) == (PLOT_COUNT, pytest.approx(0, abs=1e-4))


@pytest.mark.parametrize(
    ("earlier", "later", "options"),
    [
        ({"year": 2010}, {"year": 2024}, {}),
        ({"plot": CENTRES["plot"] + "_2010"}, {"plot": CENTRES["plot"] + "_2024"}, {}),
        ({}, {}, {"plot_side": 6}),
        (
            {"plot": list("ijklmnop"), "date": "2010-05-01"},
            {"date": "2024-06-01"},
            {"plot_side": 6},
        ),
    ],
)
def test_censuses_at_moved_positions_stop(image, earlier, later, options):
    moved = CENTRES.assign(**earlier, agb=VALUES + 9, y=CENTRES.y + 4)
    with pytest.raises(StandwiseError, match="more than one plot at the same position"):
        score(image, pd.concat([moved, CENTRES.assign(**later)]), **options)


@pytest.mark.parametrize(
    "names",
    [range(2001, 2009), [f"{stem}-{part}" for stem in "AB" for part in ("NW", "NE", "SW", "SE")]],
)
def test_names_like_years_or_corners_stay_separate(image, names):
    sheet = CENTRES.assign(plot=list(names), year=[2020, 2021] * 4)
    assert score(image, sheet, plot_side=10)["n"] == PLOT_COUNT


@pytest.mark.parametrize("suffixes", [["-SW", "-NE", "-SE", "-NW"], ["_1", "_2", "_3", "_4"]])
def test_corners_with_distinct_names_become_outlines(image, suffixes):
    corners = create_corner_rows()
    corners["plot"] += np.tile(suffixes, PLOT_COUNT)
    metrics = score(image, corners.sample(frac=1, random_state=0), plot_side=10)
    assert (metrics["n"], metrics["rmse"]) == (PLOT_COUNT, pytest.approx(0, abs=1e-4))


def test_serial_numbers_past_2000_are_not_years():
    numbers = np.arange(1500, 2500)
    table = Table.from_frame(pd.DataFrame({"agb": numbers}), "a.csv")
    labels = Labels(table, [f"P{number}" for number in numbers], shapely.points(numbers, 0))
    assert len(merge_repeated_plots(labels, "agb", False, False, 1).ids) == len(numbers)


def test_copied_row_counts_once(image):
    assert score(image, pd.concat([CENTRES, CENTRES[:1]]))["n"] == PLOT_COUNT


def test_features_copies_numbers_as_numbers(tmp_path, image):
    (tmp_path / "a.txt").write_text(
        "name\tx\ty\tvolume\tslope\tstand\n"
        f"1\t{WEST + 1},5\t{NORTH - 1}\t1,250\t3\t007\n"
        f"2\t{WEST + 2}\t{NORTH - 1}\t12,125\tflat\t8\n"
        f"3\t{WEST + 3}\t{NORTH - 1}\t\t4,5\t9\n"
    )
    features(image, at=tmp_path / "a.txt", features="bands", output=tmp_path / "a.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.values)
    assert [(row[0], *row[3:6]) for row in rows[1:]] == [
        ("1", 1.25, 3, "007"),
        ("2", 12.125, "flat", "8"),
        ("3", None, 4.5, "9"),
    ]


def test_copying_stops_on_unsettled_decimal_mark(tmp_path, image):
    (tmp_path / "a.csv").write_text(f"x;y;volume\n{WEST + 1};{NORTH - 1};1,250\n")
    with pytest.raises(StandwiseError, match=r"1250 or 1\.250"):
        features(image, at=tmp_path / "a.csv", features="bands", output=tmp_path / "b.csv")
    (tmp_path / "a.csv").write_text("plot;volume\nA;1,250\n")
    stems = pd.DataFrame({"plot": ["A"], "dbh_cm": [20]})
    with pytest.raises(StandwiseError, match=r"1250 or 1\.250"):
        plots(
            stems,
            plots=tmp_path / "a.csv",
            equation="D^2",
            plot_area=400,
            output=tmp_path / "b.csv",
        )


@pytest.mark.parametrize("texts", [["3.1", "3.10", "3.100", "3.2"], ["3,1", "3,10", "3,200"]])
def test_copy_columns_keeps_distinct_texts_of_one_number(texts):
    table = Table.from_frame(pd.DataFrame({"compartment": texts}), "a.csv")
    assert copy_columns(table)["compartment"].tolist() == texts
