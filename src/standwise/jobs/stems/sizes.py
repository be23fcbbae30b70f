"""Read a tree list's diameters in cm and its heights in m."""

from dataclasses import dataclass

import numpy as np

from standwise.arrays import Booleans, Floats, Integers
from standwise.commands.plots import StemOptions
from standwise.errors import counted
from standwise.io.tables import terms
from standwise.io.tables.columns import Column
from standwise.io.tables.measures import HEIGHT
from standwise.io.tables.stems import Stems
from standwise.jobs.stems.outliers import (
    find_sentinels,
    report_diameter_outliers,
    report_height_outliers,
)
from standwise.jobs.stems.tree_list import list_measurement_columns
from standwise.jobs.stems.units import Measurements, decide_units

# Beyond the thickest and the tallest trees known.
MAX_DBH_CM, MAX_HEIGHT_M = 1200, 130


@dataclass(frozen=True)
class Sizes:
    dbh_cm: Floats
    height_m: Floats


def read_sizes(
    stems: Stems,
    options: StemOptions,
    dbh_name: str,
    *,
    needs_heights: bool,
    mask: Booleans,
    stems_ha: Floats,
    plot_indices: Integers,
    is_imperial: bool = False,
) -> Sizes:
    """Return the sizes, with NaN where one is missing or wrong. Only rows in `mask` add faults."""
    dbh_column = stems.columns[dbh_name]
    is_sentinel = find_sentinels(dbh_column.numbers)
    if height_name := HEIGHT.find(stems.table, options.height_column):
        stems.roles[height_name] = "the height"
    height_column = (
        stems.columns[height_name] if height_name else _guess_height_column(stems, dbh_column)
    )
    heights = height_column.numbers if height_column else np.full(len(stems), np.nan)
    is_missing_height = find_sentinels(heights) | (heights <= 0)
    heights = np.where(is_missing_height, np.nan, heights)
    diameters = np.where(is_sentinel, np.nan, dbh_column.numbers)
    measurements = Measurements(
        dbh_column, height_column, diameters, heights, stems_ha, plot_indices, mask, is_imperial
    )
    reading = decide_units(stems, options, measurements, needs_heights)

    if options.max_dbh is not None:
        is_sentinel &= dbh_column.numbers * reading.diameter_factor > options.max_dbh
    max_dbh_cm = options.max_dbh or MAX_DBH_CM
    dbh_cm = stems.numbers(dbh_name, reading.diameter_factor, 1e-6, max_dbh_cm, mask & ~is_sentinel)
    if is_sentinel.any():
        problem = (
            f"{dbh_name} is a missing-value code (empty the cell, or confirm it with --max-dbh)"
        )
        stems.fault(problem, is_sentinel & mask, stems.text(dbh_name))
        dbh_cm[is_sentinel] = np.nan
    height_m = heights * reading.height_factor
    if options.max_dbh is None:
        report_diameter_outliers(stems, dbh_name, diameters, dbh_cm, height_m, mask)
    if not height_name:
        return Sizes(dbh_cm, np.full(len(stems), np.nan))
    is_checked = mask & needs_heights & ~is_missing_height
    height_m = stems.numbers(height_name, reading.height_factor, 1e-6, MAX_HEIGHT_M, is_checked)
    height_m[is_missing_height] = np.nan
    if needs_heights:
        report_height_outliers(stems, height_name, dbh_cm, height_m, is_checked)
    if (is_coded := is_missing_height & mask).any():
        codes = sorted(set(stems.text(height_name)[is_coded]))
        stems.notes.append(
            f"Took {counted(is_coded.sum(), 'height')} of {', '.join(codes[:5])} as not measured."
        )
    return Sizes(dbh_cm, height_m)


def _guess_height_column(stems: Stems, dbh_column: Column) -> Column | None:
    """Return a column that is probably heights. It serves only as evidence of the units."""
    for column in list_measurement_columns(stems, terms.HEIGHT):
        is_pair = (column.numbers > 0) & (dbh_column.numbers > 0)
        logs = np.log([column.numbers[is_pair], dbh_column.numbers[is_pair]])
        if is_pair.sum() >= 5 and np.ptp(logs, axis=1).all() and np.corrcoef(logs)[0, 1] > 0.3:
            return column
    return None
