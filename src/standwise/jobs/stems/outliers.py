"""Detect missing-value codes and typing errors among a tree list's diameters and heights."""

import numpy as np
import pandas as pd

from standwise.arrays import Booleans, Floats, Integers
from standwise.io.tables.stems import Stems
from standwise.jobs.stems.plausibility import compute_relative_heights, sum_density_index

_SENTINELS = (99, 99.9, 99.99, 888, 999, 999.9, 999.99, 8888, 9999, 9999.9, 99999)
_MIN_STEM_COUNT = 8


def find_sentinels(values: Floats) -> Booleans:
    """Return a mask of values such as 999 that stand apart from the measurements."""
    is_code = np.isin(values, _SENTINELS)
    measured = values[(values > 0) & ~is_code]
    is_sentinel = np.zeros(len(values), bool)
    for code in np.unique(values[is_code]) if len(measured) else ():
        count = np.count_nonzero(values == code)
        neighbour_count = np.count_nonzero(np.abs(measured / code - 1) < 0.15)
        is_isolated = code > (1.5 if len(measured) >= _MIN_STEM_COUNT else 4) * measured.max()
        # No measurement equals a code of four digits by chance.
        if is_isolated or code > 999 or count >= max(3, int(neighbour_count)):
            is_sentinel |= values == code
    return is_sentinel


def report_diameter_outliers(
    stems: Stems,
    column: str,
    listed_values: Floats,
    dbh_cm: Floats,
    height_m: Floats,
    mask: Booleans,
) -> None:
    """Add a fault for the thickest stems if they look like misplaced decimal points."""
    rows = np.flatnonzero(mask & (dbh_cm > 0))
    if len(rows) < _MIN_STEM_COUNT:
        return
    rows = rows[np.argsort(-dbh_cm[rows], kind="stable")]
    top_count = max(2, len(rows) // 20)
    gaps = dbh_cm[rows[:top_count]] / dbh_cm[rows[1 : top_count + 1]]
    has_decimals = (listed_values[rows] % 1 > 0).mean() > 0.5
    relative_heights = compute_relative_heights(dbh_cm, height_m)
    is_outlier = np.zeros(len(stems), bool)
    for rank in np.flatnonzero(gaps >= 1.5):
        top, others = rows[: rank + 1], rows[rank + 1 :]
        other_heights = height_m[others][height_m[others] > 0]
        is_whole = listed_values[top] % 1 == 0
        if has_decimals:
            is_suspect = (is_whole & (gaps[rank] >= 2.5)) | (gaps[rank] >= 6)
        else:
            is_suspect = (dbh_cm[top] >= 150) & (gaps[rank] >= 4)
        if len(other_heights) >= _MIN_STEM_COUNT:
            # A true giant is among the tallest trees, and a mistyped stem is not.
            is_short = relative_heights[top] < 0.33 * np.nanmedian(relative_heights[others])
            is_short &= height_m[top] < other_heights.max() * 1.15
            is_short &= is_whole | (gaps[rank] >= 3)
            is_suspect = np.where(height_m[top] > 0, is_short, is_suspect)
        is_outlier[top] |= is_suspect & (dbh_cm[top] >= 80)
    if is_outlier.any():
        hint = f"if true, add --max-dbh {np.ceil(dbh_cm[rows[0]]):g}"
        stems.fault(f"{column} is far above all others ({hint})", is_outlier, stems.text(column))


def report_height_outliers(
    stems: Stems, column: str, dbh_cm: Floats, height_m: Floats, mask: Booleans
) -> None:
    """Add a fault for heights that no tree of that diameter reaches. A broken tree can be short."""
    relative_heights = np.where(mask, compute_relative_heights(dbh_cm, height_m), np.nan)
    if np.isfinite(relative_heights).sum() >= _MIN_STEM_COUNT:
        limit = max(4.0, 4 * float(np.nanmedian(relative_heights)))
        is_outlier = (relative_heights > limit) & (height_m > 20)
        stems.fault(f"{column} is too great for the diameter", is_outlier, stems.text(column))


def report_plot_outliers(
    stems: Stems,
    ids: list[str],
    dbh_cm: Floats,
    height_m: Floats,
    stems_ha: Floats,
    plot_indices: Integers,
    mask: Booleans,
    needs_heights: bool,
) -> None:
    """Add a fault for plots that differ from the others as they would in another unit."""
    mask = mask & (dbh_cm > 0) & (plot_indices >= 0)
    values = {"dbh": dbh_cm, "relative_height": compute_relative_heights(dbh_cm, height_m)}
    by_plot = pd.DataFrame(values)[mask].groupby(plot_indices[mask])
    if by_plot.ngroups < 2:
        return
    plots = pd.DataFrame(
        {
            "min_dbh": by_plot["dbh"].min(),
            "max_dbh": by_plot["dbh"].max(),
            "height": by_plot["relative_height"]
            .median()
            .where(by_plot["relative_height"].count() >= 5),
        }
    )
    plots["density"] = sum_density_index(dbh_cm[mask], stems_ha[mask], plot_indices[mask])[
        plots.index
    ]
    # The lower median, so that one of two plots can be the outlier.
    ratios = plots / plots.quantile(0.5, interpolation="lower")
    stem_counts = by_plot.size()
    has_girths = (ratios["height"] < 0.6) | (ratios["height"].isna() & (ratios["min_dbh"] > 2.3))
    is_outlier = (stem_counts >= 3) & (
        ((plots["density"] > 6000) & (ratios["density"] > 10))
        | ((plots["density"] > 2200) & (ratios["density"] > 3.5) & has_girths & (stem_counts >= 8))
        | ((plots["max_dbh"] < 1.5) & (ratios["max_dbh"] < 0.05) & (ratios["density"] < 0.005))
        | ((plots["height"] > 2.3) & (ratios["height"] > 2.4) & needs_heights)
    )
    stems.fault(
        "the plot seems to have another unit or area than the rest (--max-dbh confirms its values)",
        mask & np.isin(plot_indices, plots.index[is_outlier]),
        np.array([*ids, ""], object)[plot_indices],
    )
