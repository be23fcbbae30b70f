"""Default groups, repeated cross-validation, and labels that miss the imagery."""

import numpy as np
import pytest
from making import NORTH, WEST, at, box, write_raster, write_shapes

import standwise
from standwise import StandwiseError
from standwise.learners.registry import make_learner
from standwise.pipeline.samples import Samples
from standwise.pipeline.validation import Design, count_repeats, validate

TILE_SIDE, LABELS_PER_TILE = 20, 4


def write_tiles(directory, tile_count=8, gap=30, nodata_tile_count=0, **columns):
    """Write tiles of random brightness, and labels whose value depends on the tile alone."""
    random, shapes = np.random.default_rng(0), []
    (directory / "tiles").mkdir()
    for index, brightness in enumerate(random.uniform(20, 200, tile_count)):
        left = index * (TILE_SIDE + gap)
        values = random.normal(brightness, 0.1, (TILE_SIDE, TILE_SIDE)).astype(np.float32)
        values[:] = np.nan if index < nodata_tile_count else values
        write_raster(directory / f"tiles/{index}.tif", values, at(1, WEST + left, NORTH))
        shapes += [box(left + x, y, 4) for x in (5, 11) for y in (5, 11)]
    tile_indices = np.repeat(np.arange(tile_count), LABELS_PER_TILE)
    columns |= {
        "mass": random.uniform(0, 300, tile_count)[tile_indices],
        "cover": np.array(["heath", "bog"])[tile_indices % 2],
        "id": [f"n{index}" for index in range(len(shapes))],
    }
    write_shapes(directory / "labels.gpkg", shapes, **columns)
    return tile_indices


def train(directory, command=standwise.biomass, source="tiles", **options):
    target = "mass" if command is standwise.biomass else "cover"
    defaults = {"target": target, "features": ["bands"], "model": "rf:trees=5", "no_map": True}
    return command(
        directory / source,
        directory / "labels.gpkg",
        output=directory / "run",
        overwrite=True,
        **defaults | {"validation": "grouped"} | options,
    )


def has_split_tile(result, tile_indices):
    return result.validation.groupby(tile_indices)["fold"].nunique().max() > 1


@pytest.mark.parametrize("command", [standwise.biomass, standwise.species])
def test_separate_tiles_share_folds_by_default(tmp_path, command):
    tile_indices = write_tiles(tmp_path)
    result = train(tmp_path, command)
    assert result.metrics["groups"] == 8
    assert not has_split_tile(result, tile_indices)
    assert any("same separate image tile" in note for note in result.notes)


def test_default_groups_remove_tile_leakage(tmp_path):
    write_tiles(tmp_path)
    assert train(tmp_path, group="id").metrics["r2"] > 0.5
    assert train(tmp_path).metrics["r2"] < 0.2


@pytest.mark.parametrize(
    ("layout", "options"), [({"gap": 0}, {}), ({"tile_count": 4}, {}), ({}, {"design": "random"})]
)
def test_adjoining_few_or_designed_tiles_are_not_groups(tmp_path, layout, options):
    tile_indices = write_tiles(tmp_path, **layout)
    assert train(tmp_path, **options).metrics["groups"] == len(tile_indices)


@pytest.mark.parametrize(
    ("column", "values", "expected_count"),
    [
        ("Probefläche", np.repeat(list("ABCDEFGH"), 4), 8),
        ("subplot", list("ABCDEFGH") * 4, 32),
        ("soil", np.repeat(list("ABCDEFGH"), 4), 32),
    ],
)
def test_compact_unit_column_sets_groups(tmp_path, column, values, expected_count):
    write_tiles(tmp_path, gap=0, **{column: values})
    assert train(tmp_path, standwise.species).metrics["groups"] == expected_count


@pytest.mark.parametrize("command", [standwise.biomass, standwise.species])
def test_training_stops_when_most_labels_miss_imagery(tmp_path, command):
    write_tiles(tmp_path, nodata_tile_count=2)
    assert train(tmp_path, command, "tiles/[0-5].tif").metrics["n"] == 16
    with pytest.raises(StandwiseError, match="miss the imagery: 20 of the 32"):
        train(tmp_path, command, "tiles/[0-4].tif")


def test_validate_reports_median_repeat_with_its_folds():
    random = np.random.default_rng(0)
    table = random.normal(size=(24, 3)).astype(np.float32)
    targets = table[:, 0] + random.normal(size=24)
    design = Design.from_groups(targets, np.arange(24), 4, seed=0)
    learner = make_learner("rf:trees=5", 0, False)
    validation = validate(learner, Samples(table, np.arange(24)), design, seed=0)
    r2 = 1 - np.mean((validation.per_sample[:, 0] - targets) ** 2) / targets.var()
    assert len(set(validation.repeat_scores)) == 9
    assert r2 == pytest.approx(np.median(validation.repeat_scores))
    assert (validation.known[1] == validation.design.folds).all()


@pytest.mark.parametrize(
    ("label_count", "row_count", "expected"),
    [(20, 20, 9), (45, 45, 5), (99, 99, 3), (100, 100, 1), (20, 2000, 1)],
)
def test_count_repeats_respects_budgets(label_count, row_count, expected):
    assert count_repeats(make_learner("linear", 0, False), label_count, row_count) == expected
