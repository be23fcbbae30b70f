"""Plot sheets with several rows for one plot: its corners, its censuses, or copies of a row."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.assessment.folds import joined_groups
from standwise.errors import StandwiseError, counted, listed
from standwise.io.labels.places import Labels
from standwise.io.labels.vectors import drop_unlocated
from standwise.io.names import name_keys

# Intersection over the larger outline, from which two rows are one plot. A plot that keeps its
# name may have been located again, a few metres away.
NAMESAKE_OVERLAP, ANONYMOUS_OVERLAP = 0.5, 0.95
# Of its bounding rectangle, a circle fills 0.79, and a square that lacks a corner 0.5.
MIN_RECTANGLE_FILL = 0.7
# Corners by GPS enclose an area within this factor of the nominal one.
MAX_AREA_RATIO = 1.5
CORNER_COUNT = 4
# With a smaller fraction of its rows at a shared position, a sheet is not a series of censuses.
MIN_REPEATED_FRACTION = 0.25
# Under canopy, GPS positions of one plot in two years can be this far apart.
MAX_RELOCATION_M = 30
# Each row is compared with this many of the nearest, so that dense points cost linear time.
NEIGHBOUR_COUNT = 12
# Subplots do not overlap, so outlines of one name that share this fraction are one plot.
RELOCATED_OVERLAP = 0.25
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_CENSUS_COLUMN = re.compile(r"census|visit|campaign")
_DATE_COLUMN = re.compile(
    r"^(?!.*(plant|establ|origin)).*(year|yr|date|jahr|datum|ann[eé]e|\ba[nñ]o\b|fecha|年)"
)
_COMPASS_SUFFIX = re.compile(r"[\W_]*(?<![a-z])([ns][ewo]|[ul][lr])$", re.IGNORECASE)
_INDEX_SUFFIX = re.compile(r"[\W_]+[a-z]*\d?$|(?<=\d)[a-z]\d?$", re.IGNORECASE)


def merge_repeated_plots(
    labels: Labels,
    target: str | None,
    has_id_option: bool,
    has_group_option: bool,
    metres_per_unit: float,
) -> Labels:
    """Return one label for each plot, or stop if a plot has several values of `target`.

    `target` is None if a tree list gives the values.
    """
    # Adjoining plots share corners, so positions under different names are compared last.
    labels = _merge_corners(_merge_copies(labels, target, by_name=True), target, has_id_option)
    # Subplots may share the coordinates of their plot, and then --group says so.
    if not has_group_option:
        labels = _merge_copies(labels, target, by_name=False)
    _check_relocated_plots(labels, target, has_group_option, MAX_RELOCATION_M / metres_per_unit)
    return labels


def _check_relocated_plots(
    labels: Labels, target: str | None, has_group_option: bool, max_distance: float
) -> None:
    """Stop if plots have several censuses, each with a position of its own."""
    values = _read_values(labels, target)
    rows = np.flatnonzero(np.isfinite(values) & (shapely.get_num_coordinates(labels.shapes) > 0))
    names = name_keys(labels.ids)
    stems, censuses, columns = _read_censuses(labels, target)
    if has_group_option:
        stems = names
    has_censuses = len(set(censuses) - {""}) > 1
    if len(rows) < 2 or (not has_censuses and len(set(names)) == len(names)):
        return
    pairs = rows[_list_neighbour_pairs(labels.shapes[rows], max_distance)]
    if target:
        pairs = pairs[:, values[pairs[0]] != values[pairs[1]]]
    is_namesake = stems[pairs[0]] == stems[pairs[1]]
    is_other_census = (censuses[pairs[0]] != censuses[pairs[1]]) & (censuses[pairs] != "").all(0)
    if (is_repeat := is_namesake & is_other_census).any():
        raise _create_census_error(labels, pairs[:, is_repeat], columns, target)
    # A name or a year alone is evidence only where many outlines overlap.
    pairs = pairs[:, is_namesake | (is_other_census & (not has_group_option))]
    shapes = labels.shapes[pairs]
    overlaps = shapely.area(shapely.intersection(*shapes))
    pairs = pairs[:, overlaps > RELOCATED_OVERLAP * shapely.area(shapes).max(axis=0)]
    # Of the stems that share their plot's name, only some are close together.
    is_repeated = pd.Series(np.isin(rows, pairs)).groupby(stems[rows]).transform("all")
    if is_repeated.sum() > MIN_REPEATED_FRACTION * len(rows):
        raise _create_census_error(labels, pairs, columns, target)


def _list_neighbour_pairs(shapes: Array, max_distance: float) -> Integers:
    """Return (2, pair count) indices of the nearest centres within `max_distance`, in order."""
    centres = shapely.get_coordinates(shapely.centroid(shapes))
    _, neighbours = KDTree(centres).query(
        centres, NEIGHBOUR_COUNT, distance_upper_bound=max_distance
    )
    firsts, ranks = np.nonzero(neighbours < len(centres))
    pairs = np.sort([firsts, neighbours[firsts, ranks]], axis=0)
    return np.unique(pairs[:, pairs[0] < pairs[1]], axis=1)


def _read_censuses(labels: Labels, target: str | None) -> tuple[Array, Array, list[str]]:
    """Return each row's name without its year, its census or "", and any column of censuses."""
    names = name_keys(labels.ids)
    stems, years = np.array([_YEAR.sub("", name) for name in names], str), _extract_years(names)
    # Serial numbers that pass 2000 are not in every name, or are more numerous than the stems.
    if (years == "").mean() > 0.1 or not 1 < len(set(years)) < len(set(stems)):
        stems, years = names, np.full(len(names), "")
    for column in labels.table.frame.columns:
        is_census = _CENSUS_COLUMN.search(column.lower())
        if column != target and (is_census or _DATE_COLUMN.search(column.lower())):
            codes, texts = labels.table.factorize(column)
            censuses = _extract_years(texts)
            if is_census and not any(censuses):
                censuses = texts.astype(str)
            if 1 < len(set(censuses) - {""}) <= len(names) / 2:
                return stems, censuses[codes], [column]
    return stems, years, []


def _extract_years(texts: Array) -> Array:
    return np.array([match[0] if (match := _YEAR.search(text)) else "" for text in texts], str)


def _read_values(labels: Labels, target: str | None) -> Floats:
    table = labels.table
    return table.parse_numbers(target)[0] if target else np.zeros(len(labels.ids))


def _merge_copies(labels: Labels, target: str | None, by_name: bool) -> Labels:
    values = _read_values(labels, target)
    names = pd.factorize(name_keys(labels.ids))[0] if by_name else np.zeros(len(values), int)
    is_usable = np.isfinite(values) & ~shapely.is_missing(labels.shapes)
    compared = np.flatnonzero(is_usable & (np.bincount(names)[names] > 1))
    min_overlap = NAMESAKE_OVERLAP if by_name else ANONYMOUS_OVERLAP
    pairs = compared[_list_coincident_pairs(labels.shapes[compared], names[compared], min_overlap)]
    if pairs.size and len(np.unique(pairs)) <= MIN_REPEATED_FRACTION * is_usable.sum():
        # Stems or subplots that share their plot's name are sometimes close together.
        sites = pd.Series(joined_groups([np.arange(len(names))], pairs))
        site_counts = sites.where(is_usable).groupby(names).transform("nunique").to_numpy()
        pairs = pairs[:, site_counts[pairs[0]] == 1]
    if not pairs.size:
        return labels
    differences = {
        column: codes[pairs[0]] != codes[pairs[1]]
        for column in labels.table.frame.columns
        for codes in [labels.table.factorize(column)[0]]
    }
    if target:
        is_conflict = values[pairs[0]] != values[pairs[1]]
    else:
        is_conflict = np.any(list(differences.values()) or [np.ones(pairs.shape[1], bool)], axis=0)
    if is_conflict.any():
        columns = [name for name, mask in differences.items() if mask[is_conflict].all()]
        raise _create_census_error(labels, pairs[:, is_conflict], columns, target)
    copies = np.unique(pairs[1])
    note = (
        f"Left out {counted(len(copies), 'row')} of {labels.table.name} repeating the position and "
        f"value of an earlier row: {listed(labels.table.frame.index[copies])}."
    )
    return labels.select_rows(np.setdiff1d(np.arange(len(names)), copies)).add_notes(note)


def _list_coincident_pairs(shapes: Array, names: Integers, min_overlap: float) -> Integers:
    """Return (2, pair count) indices that link shapes of one name on the same ground.

    The earlier row of a pair comes first.
    """
    # Equal shapes are linked to the first of them alone, or their pairs would grow quadratically.
    bounds, areas = shapely.bounds(shapes), shapely.area(shapes)
    keys = np.column_stack([names, bounds, areas])
    _, firsts, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    pairs = firsts[shapely.STRtree(shapes[firsts]).query(shapes[firsts])]
    pairs = pairs[:, (pairs[0] < pairs[1]) & (names[pairs[0]] == names[pairs[1]])]
    # The overlap of bounding boxes rules out most pairs at little cost.
    box_sizes = bounds[pairs, 2:].min(axis=0) - bounds[pairs, :2].max(axis=0)
    pairs = pairs[:, box_sizes.prod(axis=1) > min_overlap * areas[pairs].max(axis=0)]
    overlaps = shapely.area(shapely.intersection(*shapes[pairs]))
    pairs = pairs[:, overlaps > min_overlap * areas[pairs].max(axis=0)]
    copies = np.flatnonzero(firsts[inverse] != np.arange(len(shapes)))
    return np.hstack([pairs, [firsts[inverse][copies], copies]])


def _create_census_error(
    labels: Labels, pairs: Integers, columns: list[str], target: str | None
) -> StandwiseError:
    table, ids = labels.table, np.array(labels.ids)
    first, second = pairs[:, np.lexsort(pairs[::-1])[0]]
    choices = {name: table.factorize(name)[1] for name in columns if name != target}
    column = min(choices, key=lambda name: len(choices[name]), default=None)
    hint = "Keep one row for each plot."
    if column and len(choices[column]) <= len(ids) / 2:
        hint = (
            f"They differ in {column} ({listed(sorted(choices[column]), 6)}). Choose the census "
            f'that matches the imagery, as in --label-filter "{column}={max(choices[column])}".'
        )
    if ids[first] != ids[second]:
        hint += " If they are subplots that share their plot's coordinates, add --group COL."
    return StandwiseError(
        f"{table.name} has more than one plot at the same position"
        f"{f', with different {target}' if target else ''}: "
        f"{listed(dict.fromkeys(ids[np.unique(pairs)]), 6)} (such as rows "
        f"{table.frame.index[first]} and {table.frame.index[second]}). {hint}"
    )


def _merge_corners(labels: Labels, target: str | None, has_id_option: bool) -> Labels:
    points = labels.shapes if labels.centres is None else labels.centres
    if not (shapely.get_type_id(points) <= shapely.GeometryType.POINT).all():
        return labels
    values = _read_values(labels, target)
    named = _strip_corner_suffixes(labels, points, values, has_id_option) if target else labels
    rows = pd.DataFrame({"name": name_keys(named.ids), "value": values})
    by_name = rows.groupby("name", sort=False)["value"]
    is_repeated = by_name.transform("size") > 1
    # Subplots have values of their own, except where all of a cluster is treeless.
    is_informative = is_repeated & ((by_name.transform("max") != 0) | (target is None))
    is_constant = by_name.transform("nunique") <= 1
    if (
        is_repeated.mean() > 0.5
        and is_informative.any()
        and is_constant[is_informative].mean() > 0.8
    ):
        labels, plot_indices = named, by_name.ngroup().to_numpy()
        if not is_constant.all():
            names = dict.fromkeys(np.array(labels.ids)[~is_constant])
            raise StandwiseError(
                f"{labels.table.name} repeats each plot's {target} at several positions, but has "
                f"different values for {listed(names)}."
            )
    elif target and not has_id_option and _has_corner_runs(points, values):
        plot_indices = np.arange(len(values)) // CORNER_COUNT
    else:
        return labels
    outlines = _build_outlines(points, plot_indices)
    # The value may be in only one of a plot's rows.
    order = np.lexsort([np.isnan(values), plot_indices])
    merged = labels.select_rows(order[np.unique(plot_indices[order], return_index=True)[1]])
    _check_outlines(labels, merged, outlines, np.bincount(plot_indices))
    note = (
        f"{labels.table.name} has a row for each corner, so its {len(labels.ids):,} rows are the "
        f"outlines of {counted(len(outlines), 'plot')}."
    )
    return replace(merged, shapes=outlines, centres=None).add_notes(note)


def _strip_corner_suffixes(
    labels: Labels, points: Array, values: Floats, has_id_option: bool
) -> Labels:
    """Return `labels` with P1 for the names P1-NW, P1-NE and so on, or P1-1 to P1-4."""
    if len(set(labels.ids)) < len(labels.ids) / 2:
        return labels
    stems = [_COMPASS_SUFFIX.sub("", name) or name for name in labels.ids]
    if len(set(stems)) < len(stems) / 2:
        return replace(labels, ids=stems)
    # Numbered rows with one value may be plots of one stand, unless each four form a rectangle.
    stems = [_INDEX_SUFFIX.sub("", name) or name for name in labels.ids]
    plot_indices = pd.factorize(name_keys(stems))[0]
    if has_id_option or np.median(np.bincount(plot_indices)) != CORNER_COUNT:
        return labels
    has_one_value = pd.Series(values).groupby(plot_indices).nunique().max() <= 1
    if has_one_value and _is_rectangular(_build_outlines(points, plot_indices)).mean() > 0.8:
        return replace(labels, ids=stems)
    return labels


def _is_rectangular(outlines: Array) -> Booleans:
    areas, envelope_areas = shapely.area([outlines, shapely.oriented_envelope(outlines)])
    return np.asarray((areas > 0) & (areas >= MIN_RECTANGLE_FILL * envelope_areas))


def _build_outlines(points: Array, plot_indices: Integers) -> Array:
    order = np.argsort(plot_indices, kind="stable")
    collections = np.full(plot_indices.max() + 1, None)
    shapely.multipoints(points[order], indices=plot_indices[order], out=collections)
    return drop_unlocated(shapely.convex_hull(collections))


def _has_corner_runs(points: Array, values: Floats) -> bool:
    """Return whether every run of four rows has one value of its own, and encloses an area."""
    if len(values) % CORNER_COUNT or len(values) < 3 * CORNER_COUNT:
        return False
    runs = values.reshape(-1, CORNER_COUNT)
    if (runs != runs[:, :1]).any() or len(np.unique(runs)) <= len(runs) / 2:
        return False
    outlines = _build_outlines(points, np.arange(len(values)) // CORNER_COUNT)
    return bool((shapely.area(outlines) > 0).all())


def _check_outlines(labels: Labels, merged: Labels, outlines: Array, row_counts: Integers) -> None:
    is_valid = _is_rectangular(outlines)
    reason = "are not the corners of a rectangle"
    if is_valid.all() and labels.centres is not None:
        ratios = shapely.area(outlines) / np.nanmax(shapely.area(labels.shapes))
        is_valid = (ratios < MAX_AREA_RATIO) & (ratios > 1 / MAX_AREA_RATIO)
        reason = "do not enclose the area that --plot-side or --plot-radius gives"
    if (is_invalid := ~is_valid & ~shapely.is_missing(outlines)).any():
        raise StandwiseError(
            f"{labels.table.name} has {np.median(row_counts):.0f} positions for each plot, and "
            f"those of {listed(np.array(merged.ids)[is_invalid], 6)} {reason}. Give one row for "
            "each plot, or for each of its corners. If the rows are separate plots, name a column "
            "that tells them apart with --id."
        )
