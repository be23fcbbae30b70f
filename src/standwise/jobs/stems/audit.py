"""Audit a tree list and compute each stem's mass, or stop once with every open question."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.commands.plots import StemOptions
from standwise.errors import Problems, counted, listed
from standwise.io.tables import terms
from standwise.io.tables.columns import Column, normalise_words
from standwise.io.tables.measures import CROWN
from standwise.io.tables.stems import Stems, parse_column_names
from standwise.jobs.stems.areas import ListedPlots, determine_areas
from standwise.jobs.stems.censuses import select_census
from standwise.jobs.stems.duplicates import find_duplicates, find_repeated_trees
from standwise.jobs.stems.estimates import compute_plot_uncertainty, estimate_diameters
from standwise.jobs.stems.multiplicity import check_further_diameters, read_counts
from standwise.jobs.stems.outliers import report_plot_outliers
from standwise.jobs.stems.repeated_plots import check_repeated_plots
from standwise.jobs.stems.sizes import Sizes, read_sizes
from standwise.jobs.stems.species_names import assign_groups, read_names
from standwise.jobs.stems.statuses import find_live_stems
from standwise.jobs.stems.stem_plots import PlotAssignment
from standwise.jobs.stems.tree_biomass import MassModel, fill_heights, read_wood_densities
from standwise.jobs.stems.tree_list import STEM_SOURCE_COLUMN, TreeList

M2_PER_HA = 10_000
BREAST_HEIGHT_M = 1.3
# Dry mass per cm² of squared diameter lies well within this; grams or tonnes do not.
_KG_PER_CM2_RANGE = 0.002, 20


@dataclass(frozen=True)
class AuditedTrees:
    trees: pd.DataFrame  # a row per stem, with its mass or the reason why it is left out
    plots: PlotAssignment
    plot_areas_m2: Floats
    counts: Floats  # the stems that each row stands for
    stems_ha: Floats  # the same per hectare


def audit_trees(
    tree_list: TreeList, options: StemOptions, listed_plots: ListedPlots
) -> AuditedTrees:
    """Return the audited stems, or raise one error with all the questions and bad rows."""
    stems = tree_list.stems
    with Problems() as problems:
        with problems.checking():
            audited = _run_checks(tree_list, options, listed_plots)
        for question in stems.questions:
            problems.add(question)
        if stems.faults and options.skip_bad_rows:
            stems.warnings.append(f"{stems.fault_report()}\nThey were left out.")
        elif stems.faults:
            hint = "Correct them, or add --skip-bad-rows to leave them out."
            problems.add(f"{stems.fault_report()}\n{hint}")
    return audited


def _run_checks(
    tree_list: TreeList, options: StemOptions, listed_plots: ListedPlots
) -> AuditedTrees:
    """Each step goes on from its likeliest answer, so that later steps can add their questions."""
    stems, equation = tree_list.stems, tree_list.equation
    dbh_column = stems.columns[tree_list.dbh_column]
    _check_ignored_columns(tree_list, options, listed_plots)
    names = read_names(stems, options.species_column, equation, tree_list.species)
    _reserve_chosen_columns(stems, options)
    outlines = listed_plots.outline_areas_m2
    plots = PlotAssignment(
        stems, options.plot_column, None if outlines is None else list(outlines), dbh_column.numbers
    )
    is_live = np.ones(len(stems), bool)
    if not options.include_dead:
        is_live = find_live_stems(stems, options.status_column, options.dead_values, plots.indices)
    is_duplicate = find_duplicates(stems, plots.indices, dbh_column.numbers, options.duplicates)
    is_in_census = select_census(stems, options, plots.indices, dbh_column.numbers, ~is_duplicate)
    is_duplicate |= find_repeated_trees(
        stems, plots.indices, dbh_column.numbers, is_in_census & ~is_duplicate, options.duplicates
    )
    is_listed = is_in_census & ~is_duplicate
    check_repeated_plots(stems, options, plots.indices, dbh_column.numbers, is_listed)
    plots.report_unassigned(is_live & is_listed, is_in_census)
    check_further_diameters(stems, dbh_column, is_chosen=bool(options.dbh_column))
    counts = read_counts(
        stems,
        options,
        dbh_column.numbers,
        equation.uses_plot_mean,
        plots.indices,
        is_live & is_listed,
    )
    is_empty_plot = _find_empty_plots(dbh_column, names, counts, plots.indices, is_listed)
    is_present = is_live & is_listed & (counts != 0) & ~is_empty_plot
    areas = determine_areas(
        stems, options, plots, listed_plots, dbh_column.numbers, counts, is_present
    )
    stems_ha = counts * M2_PER_HA / areas.stem_areas_m2
    sizes = read_sizes(
        stems,
        options,
        dbh_column.name,
        needs_heights="H" in equation.needs,
        mask=is_present,
        stems_ha=stems_ha,
        plot_indices=plots.indices,
        is_imperial=areas.is_imperial,
    )
    if options.max_dbh is None and not stems.questions:
        mask = is_present & ~stems.faulty()
        report_plot_outliers(
            stems,
            plots.ids,
            sizes.dbh_cm,
            sizes.height_m,
            stems_ha,
            plots.indices,
            mask,
            "H" in equation.needs,
        )
    is_marker = _find_markers(stems, sizes, names, counts, plots.indices, is_listed) | is_empty_plot
    if outlines is None:
        plots.report_footnotes(is_marker)
    trees = _compute_stem_masses(
        tree_list, options, plots, sizes, names, counts, stems_ha, is_present & ~is_marker
    )
    reasons = {
        "duplicate": is_duplicate,
        "bad row": stems.faulty(),
        "other census": ~is_in_census,
        "dead": ~is_live,
        "no tree": (counts == 0) | is_marker,
        "too thin": trees["agb_kg"].isna().to_numpy(),
    }
    left_out = np.select(list(reasons.values()), list(reasons), "")
    trees.loc[left_out != "", "agb_kg"] = np.nan
    trees.insert(0, "plot_id", np.array([*plots.ids, ""], object)[plots.indices])
    stems.roles.pop(STEM_SOURCE_COLUMN, None)
    stems.columns.pop(STEM_SOURCE_COLUMN, None)
    return AuditedTrees(
        trees.assign(left_out=left_out), plots, areas.plot_areas_m2, counts, stems_ha
    )


def _check_ignored_columns(
    tree_list: TreeList, options: StemOptions, listed_plots: ListedPlots
) -> None:
    table = tree_list.source_table
    for name in parse_column_names(table, options.ignore_columns):
        if listed_plots.table is None or listed_plots.table.find(name) is None:
            table.column(name)


def _reserve_chosen_columns(stems: Stems, options: StemOptions) -> None:
    """Keep the columns that options name from being examined for another role."""
    for name, role in (
        (options.height_column, "the height"),
        (options.wood_density_column, "the wood density"),
        (options.count_column, "the count"),
        (options.census_column, "the census"),
        (options.status_column, "the status"),
        (stems.table.find(str(options.plot_area or "--")), "the area"),
    ):
        if name:
            stems.roles.setdefault(stems.table.column(name), role)


def _find_empty_plots(
    dbh_column: Column, names: Array, counts: Floats, plot_indices: Integers, mask: Booleans
) -> Booleans:
    """Return the only rows of their plots that have a diameter of 0, or 'none' as the species."""
    row_counts = np.bincount(plot_indices[mask] + 1, minlength=plot_indices.max() + 2)
    is_zero = dbh_column.numbers == 0
    is_empty = mask & (row_counts[plot_indices + 1] == 1) & ~(counts > 1)
    is_empty &= is_zero | (~dbh_column.is_filled & (names != ""))
    is_empty[is_empty] = [
        bool(terms.NO_TREE.fullmatch(normalise_words(n))) for n in names[is_empty]
    ]
    return np.asarray(is_empty)


def _find_markers(
    stems: Stems, sizes: Sizes, names: Array, counts: Floats, plot_indices: Integers, mask: Booleans
) -> Booleans:
    """Return the rows that hold nothing about a tree, as field sheets record an empty plot."""
    is_blank: Booleans = (
        np.isnan(sizes.dbh_cm) & np.isnan(sizes.height_m) & (names == "") & ~(counts > 1)
    )
    is_blank &= mask & ~stems.faulty()
    if not is_blank.any():
        return is_blank
    row_counts = np.bincount(plot_indices[mask] + 1, minlength=plot_indices.max() + 2)
    is_unused_line = np.full(len(stems), (names != "").mean() > 0.5)
    for column in stems.list_unused_columns(terms.TAG):
        is_unused_line &= ~column.is_filled
    return np.asarray(is_blank & ((row_counts[plot_indices + 1] == 1) | is_unused_line))


def _compute_stem_masses(
    tree_list: TreeList,
    options: StemOptions,
    plots: PlotAssignment,
    sizes: Sizes,
    names: Array,
    counts: Floats,
    stems_ha: Floats,
    is_present: Booleans,
) -> pd.DataFrame:
    """Return each row's measurements and its mass, which is NaN for a stem that does not count."""
    stems, equation = tree_list.stems, tree_list.equation
    is_measured = is_present & (sizes.dbh_cm > 0) & ~stems.faulty()
    is_estimated = is_present & np.isnan(sizes.dbh_cm) & ~stems.faulty()
    is_estimated &= ~(sizes.height_m < BREAST_HEIGHT_M)
    dbh_cm, estimates = sizes.dbh_cm, None
    if is_estimated.any():
        estimates = estimate_diameters(dbh_cm, sizes.height_m, plots.indices, is_measured)
        dbh_cm = np.where(is_estimated, estimates.dbh_cm, dbh_cm)
        stems.fault(f"no {tree_list.dbh_column}", is_estimated & np.isnan(dbh_cm))
    mask = is_present & (dbh_cm >= options.min_dbh - 1e-9)
    densities = read_wood_densities(
        stems, names, tree_list.species.densities, mask, equation, options
    )
    groups = assign_groups(stems, names, densities, mask, equation, options.unknown_species)
    mask &= ~stems.faulty()
    needs_height = "H" in equation.needs
    height_m = fill_heights(
        stems, dbh_cm, sizes.height_m, mask & needs_height, is_measured, options
    )
    applied_cm = dbh_cm
    if equation.uses_plot_mean:
        sums = pd.DataFrame(np.where(mask, [dbh_cm * counts, counts], 0).T)
        sums = sums.groupby(plots.indices).transform("sum")
        applied_cm = (sums[0] / sums[1]).to_numpy()
    model = MassModel(equation, applied_cm, height_m, densities, options.stress_index)
    masses = np.where(mask, model.compute_masses(groups.indices), np.nan)
    stems.fault("the equation gives a negative or undefined mass", mask & ~(masses >= 0))
    _check_mass_unit(stems, masses[mask], applied_cm[mask])

    weights = np.where(np.isnan(stems_ha), counts, stems_ha)
    if estimates is not None and (is_estimated & mask).any():
        estimated_masses = np.where(is_estimated, masses * weights, 0)
        # A row with neither a diameter nor a height may not be a tree of this list at all.
        uncertainty = compute_plot_uncertainty(
            masses * weights,
            estimated_masses * estimates.relative_error,
            estimated_masses * ~estimates.is_from_height,
            plots.indices,
        )
        _report_missing_diameters(tree_list, options, is_estimated & mask, uncertainty)
    if groups.is_guessed.any():
        errors = (
            model.compute_group_errors(groups.indices, groups.is_guessed & mask, mask) * weights
        )
        uncertainty = compute_plot_uncertainty(masses * weights, 0 * errors, errors, plots.indices)
        _report_unknown_species(stems, options, plots, names, groups.is_guessed, uncertainty)

    mask &= ~stems.faulty()
    trees = {"row": stems.table.frame.index, "dbh_cm": dbh_cm, "height_m": height_m}
    trees["dbh_estimated"] = is_estimated
    trees["height_estimated"] = np.isnan(sizes.height_m) & ~np.isnan(height_m)
    if name := CROWN.find(stems.table):
        trees["crown_diameter_m"] = stems.columns[name].numbers * CROWN.get_factor(
            stems.table, name
        )
    if "WD" in equation.needs:
        trees["wood_density"] = densities
    if equation.needs_species:
        labels = np.array([group.name for group in equation.groups])
        trees["equation_group"] = np.where(mask, labels[groups.indices], "")
    trees["agb_kg"] = masses
    trees["outside_range"] = mask & equation.outside_range(applied_cm, groups.indices)
    return pd.DataFrame(trees)


def _check_mass_unit(stems: Stems, masses: Floats, dbh_cm: Floats) -> None:
    low, high = _KG_PER_CM2_RANGE
    if (masses > 0).any() and not low < np.nanmedian(masses / dbh_cm**2) < high:
        stems.questions.append(
            f"The median stem, of {np.median(dbh_cm):.3g} cm, weighs "
            f"{np.nanmedian(masses):.3g} kg. "
            "--equation must give kg, from D in cm and H in m: convert the units in the formula."
        )


def _report_missing_diameters(
    tree_list: TreeList, options: StemOptions, is_estimated: Booleans, uncertainty: Floats
) -> None:
    stems, name = tree_list.stems, tree_list.dbh_column
    is_uncertain = is_estimated & (uncertainty > options.tolerance)
    if is_uncertain.any():
        percent = np.ceil(uncertainty[is_uncertain].max())
        stems.fault(
            f"an estimate could move a plot by {percent:g}% (--tolerance {percent:g} accepts that) "
            f"where there is no {name}",
            is_uncertain,
        )
    if (is_accepted := is_estimated & ~is_uncertain).any():
        stems.notes.append(
            f"Estimated {counted(is_accepted.sum(), 'missing diameter')} from the height or from "
            f"the plot's other stems, in {stems.rows(is_accepted)}. That could move a plot by up "
            f"to {uncertainty[is_accepted].max():.1f}%."
        )


def _report_unknown_species(
    stems: Stems,
    options: StemOptions,
    plots: PlotAssignment,
    names: Array,
    is_guessed: Booleans,
    uncertainty: Floats,
) -> None:
    is_uncertain = is_guessed & (uncertainty > options.tolerance)
    if is_uncertain.any():
        percent = np.ceil(uncertainty[is_uncertain].max())
        labels = (repr(name) if name else "no name" for name in dict.fromkeys(names[is_uncertain]))
        plot_ids = np.array(plots.ids)[np.unique(plots.indices[is_uncertain])]
        stems.questions.append(
            f"Unknown species ({listed(labels)}) could move {listed(plot_ids, 6)} by up to "
            f"{percent:g}%. Correct the names, translate them with --species-table, choose a "
            f"stand-in with --unknown-species, or accept that with --tolerance {percent:g}."
        )
