"""Determine the area that each stem was sampled on, by one rule for every command."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from standwise.arrays import Booleans, Floats
from standwise.commands.plots import StemOptions
from standwise.errors import StandwiseError, closest, listed
from standwise.io.tables import terms
from standwise.io.tables.columns import Column
from standwise.io.tables.measures import AREA, HEIGHT, parse_area
from standwise.io.tables.stems import Stems, parse_column_names, quote_argument
from standwise.io.tables.table import Table
from standwise.jobs.stems.stem_plots import PlotAssignment
from standwise.jobs.stems.tree_identity import is_step_function

# Stated areas differ by rounding; outlines also by slope and by the error of their corners.
_STATED_TOLERANCE, _OUTLINE_TOLERANCE = 0.02, 0.15
_QUALIFIER = re.compile(
    r"\b(sub\w*|sampl\w+|nest\w*|total|of|de|la|da|in|sq\w*|m|ft|ha|ac|acres|2)\b"
)


@dataclass(frozen=True)
class ListedPlots:
    """What a command knows about the plots apart from the tree list."""

    outline_areas_m2: Mapping[str, float] | None = None  # by id for all plots; NaN with no outline
    table: Table | None = None  # with a row for each of those plots, in their order
    size_option: tuple[str, float] | None = None  # --plot-radius or --plot-side, and its area in m²


@dataclass(frozen=True)
class SampledAreas:
    plot_areas_m2: Floats
    stem_areas_m2: Floats  # these differ from their plot's only in nested plots
    is_imperial: bool = False


@dataclass(frozen=True)
class _Source:
    label: str
    areas_m2: Floats  # by plot
    column: Column | None = None
    tolerance: float = _STATED_TOLERANCE
    stem_areas_m2: Floats | None = field(default=None, kw_only=True)


def compute_size_option(radius_m: float | None, side_m: float | None) -> tuple[str, float] | None:
    """Return the option that gives the plots' size, with the area in m² that it implies."""
    if radius_m:
        return "--plot-radius", math.pi * radius_m**2
    return ("--plot-side", side_m**2) if side_m else None


def determine_areas(
    stems: Stems,
    options: StemOptions,
    plots: PlotAssignment,
    listed_plots: ListedPlots,
    diameters: Floats,
    counts: Floats,
    mask: Booleans,
) -> SampledAreas:
    """Return the areas for the stems in `mask`. Sources that conflict add a question."""
    mask = mask & (plots.indices >= 0)
    plot_columns = _list_plot_columns(stems, options, listed_plots.table)
    area_m2 = parse_area(options.plot_area)
    is_chosen = options.plot_area is not None and area_m2 is None
    if is_chosen:
        columns = _find_chosen_columns(stems, listed_plots.table, str(options.plot_area))
    else:
        columns = [
            c for c in [*plot_columns, *stems.list_unused_columns()] if _is_area_column(stems, c)
        ]
    sources = [_read_source(stems, column, plots, counts, mask) for column in columns]
    nested = next((source for source in sources if source.stem_areas_m2 is not None), None)
    if nested and nested.column and not is_chosen:
        is_varied = nested.column.count_values_by_group(plots.indices, mask) > 1
        varied_ids = listed(np.array(plots.ids)[np.flatnonzero(is_varied)])
        name = quote_argument(nested.column.name)
        stems.questions.append(
            f"{stems.table.name}: {name} varies within {varied_ids}. Correct it, or for nested "
            f"plots, where it is each stem's own, add --plot-area {name}. If it is not an area, "
            f"add --ignore-columns {name}."
        )
    if not nested:
        sources = _list_option_sources(options, area_m2, listed_plots, len(plots.ids)) + sources
        if options.plot_area is None and not listed_plots.size_option:
            outlines = np.array(list((listed_plots.outline_areas_m2 or {}).values()), float)
            if len(outlines):
                sources.append(_Source("the outline", outlines, tolerance=_OUTLINE_TOLERANCE))
    areas, used_sources = _merge_sources(stems, plots.ids, sources, check=not nested)
    stem_areas = np.append(areas, np.nan)[plots.indices]
    if nested and nested.stem_areas_m2 is not None:
        stem_areas, used_sources = nested.stem_areas_m2, [nested]
        stems.fault(f"no {nested.label}", mask & np.isnan(stem_areas) & ~stems.faulty())
    elif not is_chosen:
        _check_other_columns(stems, plot_columns, columns, areas, stem_areas, diameters)
    for source in sources:
        if source.column and source.column.table is stems.table:
            stems.roles[source.column.name] = f"the {'stem' if nested else 'plot'}'s sampled area"
    if used_sources and np.isfinite(areas).any():
        low, high = np.nanmin(np.append(areas, stem_areas[mask])), np.nanmax(areas)
        extent = f"{low:,.5g}" + f" to {high:,.5g}" * (round(high) != round(low))
        labels = " and ".join(source.label for source in used_sources)
        stems.notes.append(f"Plots have an area of {extent} m², from {labels}.")
    is_unknown = np.isnan(areas) & np.isin(
        np.arange(len(areas)), plots.indices[mask & ~stems.faulty()]
    )
    if is_unknown.any():
        unitless = [
            c.name for c in [*plot_columns, *stems.list_unused_columns()] if _has_area_name(c)
        ]
        hint = f" To use '{unitless[0]}', name it with its unit, like area_ha." if unitless else ""
        stems.questions.append(
            f"The area is not known for plots {listed(np.array(plots.ids)[is_unknown])}. Give "
            "--plot-area (such as 400m2, 0.04ha or a column), --plot-radius, --plot-side, or plot "
            "outlines. On a picture with no georeference, only --plot-area tells it." + hint
        )
    labels = f"{options.plot_area} {' '.join(c.words for c in columns)}".lower()
    is_imperial = re.search(r"(?<![a-z])(ac|acres?|ft|tpa)(?![a-z])", labels) is not None
    return SampledAreas(areas, stem_areas, is_imperial)


def _list_plot_columns(stems: Stems, options: StemOptions, table: Table | None) -> list[Column]:
    ignored_names = parse_column_names(stems.table, options.ignore_columns)
    if table is None:
        return []
    ignored_names = [table.find(name) or name for name in ignored_names]
    return [Column(table, name) for name in table.frame.columns if name not in ignored_names]


def _find_chosen_columns(stems: Stems, plot_table: Table | None, name: str) -> list[Column]:
    columns = [stems.columns[match] for match in filter(None, [stems.table.find(name)])]
    if plot_table is not None and (match := plot_table.find(name)):
        columns.append(Column(plot_table, match))
    if not columns:
        names = [*stems.columns, *(plot_table.frame.columns if plot_table else ())]
        hint = f" Did you mean '{match}'?" if (match := closest(name, names)) else ""
        raise StandwiseError(f"--plot-area {name} is neither an area nor a column.{hint}")
    return columns


def _has_area_name(column: Column) -> bool:
    """Whether the name is of a plot's area or radius, unlike 'basal_area' or 'crown_radius'."""
    if not (column.has_term(terms.AREA) or column.has_term(terms.RADIUS)):
        return False
    remainder = column.words
    for term in (terms.AREA, terms.RADIUS, terms.PLOT, _QUALIFIER):
        remainder = term.sub("", remainder)
    return not remainder.strip() and column.is_numeric


def _is_area_column(stems: Stems, column: Column) -> bool:
    """A column called just 'area' could be in any unit, or not be the plot's at all."""
    if column.has_term(terms.EXPANSION_FACTOR):
        # In a list of plots, 'stems_ha' is a result.
        return column.table is stems.table and column.is_numeric
    measure = HEIGHT if column.has_term(terms.RADIUS) else AREA
    return _has_area_name(column) and measure.get_unit(column.table, column.name) is not None


def _convert_to_areas(column: Column, values: Floats) -> Floats:
    if column.has_term(terms.EXPANSION_FACTOR):
        unit = "ac" if re.search(r"\b(tpa|ac|acres?)\b", column.words) else "ha"
        return AREA.units[unit] / np.where(values > 0, values, np.nan)
    if column.has_term(terms.RADIUS):
        return np.pi * (values * HEIGHT.get_factor(column.table, column.name)) ** 2
    return values * AREA.get_factor(column.table, column.name)


def _read_source(
    stems: Stems, column: Column, plots: PlotAssignment, counts: Floats, mask: Booleans
) -> _Source:
    label = f"'{column.name}' in {column.table.name}"
    is_stem_column = column.table is stems.table
    if is_stem_column:
        areas = _convert_to_areas(column, stems.numbers(column.name, 1, 0, math.inf, mask))
        if column.has_term(terms.EXPANSION_FACTOR):
            # The factor is for one stem, or for all that the row stands for.
            areas = min(areas, areas * counts, key=lambda values: len(set(values[mask].round(-1))))
    else:
        areas = _convert_to_areas(column, column.table.numbers(column.name))
    if ((areas[mask] if is_stem_column else areas) < 1).any():
        raise StandwiseError(f"{label} has areas under 1 m². Name a column of hectares area_ha.")
    if not is_stem_column:
        return _Source(label, areas, column)
    by_plot = pd.Series(np.where(mask, areas, np.nan)).groupby(plots.indices)
    low, high = by_plot.agg(["min", "max"]).reindex(range(len(plots.ids))).to_numpy().T
    # A plot with only dead stems still has an area.
    any_area = pd.Series(areas).groupby(plots.indices).max().reindex(range(len(plots.ids)))
    is_nested = (high > low * (1 + _STATED_TOLERANCE)).any()
    high = np.where(np.isnan(high), any_area, high)
    return _Source(label, high, column, stem_areas_m2=areas if is_nested else None)


def _list_option_sources(
    options: StemOptions, area_m2: float | None, listed_plots: ListedPlots, plot_count: int
) -> list[_Source]:
    """With --plot-area, a radius or a side gives only the outline."""
    if area_m2 is not None:
        return [_Source("--plot-area", np.full(plot_count, area_m2))]
    if options.plot_area is None and listed_plots.size_option:
        option, size_area_m2 = listed_plots.size_option
        return [_Source(option, np.full(plot_count, size_area_m2))]
    return []


def _merge_sources(
    stems: Stems, ids: list[str], sources: list[_Source], check: bool
) -> tuple[Floats, list[_Source]]:
    """Return each plot's area from the first source that has one, and the sources used."""
    areas = np.full(len(ids), np.nan)
    used_sources: list[_Source] = []
    for source in sources:
        is_conflict = np.abs(np.log(source.areas_m2 / areas)) > source.tolerance
        if check and is_conflict.any():
            index = int(is_conflict.argmax())
            first = next(s for s in used_sources if s.areas_m2[index] == areas[index])
            stems.questions.append(
                f"Two areas conflict in {listed(np.array(ids)[is_conflict], 6)}: {first.label} "
                f"gives {ids[index]} {areas[index]:,.5g} m², and {source.label} gives "
                f"{source.areas_m2[index]:,.5g} m². {_format_area_hint(first, source)}"
            )
        if (is_new := np.isnan(areas) & np.isfinite(source.areas_m2)).any():
            areas[is_new] = source.areas_m2[is_new]
            used_sources.append(source)
    return areas, used_sources


def _format_area_hint(first: _Source, second: _Source) -> str:
    names = [quote_argument(source.column.name) for source in (first, second) if source.column]
    if len(names) > len({name.casefold() for name in names}):
        return "Correct one of them."
    return f"Add --plot-area {names[-1]} to use that column, or --ignore-columns {names[-1]}."


def _check_other_columns(
    stems: Stems,
    plot_columns: list[Column],
    used_columns: list[Column],
    areas: Floats,
    stem_areas: Floats,
    diameters: Floats,
) -> None:
    """Ask about a column with no unit or an unknown name whose values look like other areas."""
    for column in [*plot_columns, *stems.list_unused_columns()]:
        if column in used_columns:
            continue
        is_stem_column = column.table is stems.table
        name = quote_argument(column.name)
        if column.has_term(terms.BASAL_AREA_FACTOR):
            stems.questions.append(
                f"'{column.name}' is a basal area factor, so the plots have no fixed area. Give "
                "each stem a column trees_per_ha, of the factor divided by the stem's basal area, "
                f"and add --plot-area trees_per_ha. Otherwise add --ignore-columns {name}."
            )
            continue
        is_named = _has_area_name(column)
        has_levels = is_stem_column and 1 < column.value_count <= 5
        # In nested plots, the area rises with the diameter in steps.
        is_nested = (
            has_levels
            and not column.has_term(terms.OTHER_DIMENSION)
            and is_step_function(column, diameters)
        )
        is_candidate = is_named or is_nested or (has_levels and not stems.has_english_names)
        expected = stem_areas if is_stem_column else areas
        if (
            is_nested and len(stems) > 10 and re.search(r"area|plot.?size|radius", column.words)
        ) or (is_candidate and _has_other_areas(column, expected, is_named, is_nested)):
            stems.questions.append(
                f"'{column.name}' in {column.table.name} looks like another plot area: "
                f"{column.describe_values()}. Add --plot-area {name} if it is in m², or rename it "
                f"like area_ha, radius_m or trees_per_ha. Otherwise add --ignore-columns {name}."
            )


def _has_other_areas(column: Column, expected: Floats, is_named: bool, is_nested: bool) -> bool:
    """Whether some of the values are like the `expected` areas in m², but not all equal them."""
    values = column.numbers
    is_known = (values > 0) & np.isfinite(expected)
    if not is_known.any():
        return False
    values, expected = values[is_known], expected[is_known]
    readings = [values * AREA.units[unit] for unit in ("m2", "ha", "ac")]
    if column.has_term(terms.RADIUS):
        readings = [np.pi * values**2]
    elif is_nested and len(values) > 10:
        readings += [np.pi * values**2, AREA.units["ha"] / values, AREA.units["ac"] / values]
    errors = np.abs(np.log(np.array(readings) / expected))
    if (errors.max(axis=1) <= _STATED_TOLERANCE).any():
        return False
    is_similar = is_named and (np.median(errors, axis=1) < math.log(10)).any()
    # 1 is a code far more often than it is a hectare.
    return bool(is_similar or ((errors < 0.005) & (values != 1)).any())
