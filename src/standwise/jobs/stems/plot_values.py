"""Compute values per hectare from a tree list, for any command that takes one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from standwise.arrays import Booleans, Floats
from standwise.commands.plots import StemOptions
from standwise.errors import counted, listed
from standwise.io.tables.stems import Stems
from standwise.io.tables.table import Table
from standwise.jobs.stems.areas import ListedPlots
from standwise.jobs.stems.audit import AuditedTrees, audit_trees
from standwise.jobs.stems.tree_list import TreeList
from standwise.methods.allometry import Equation


@dataclass(frozen=True)
class PlotValues:
    """`plots` has a row per plot, in the order given; `trees` a row per row of `table`."""

    plots: pd.DataFrame
    trees: pd.DataFrame
    table: Table
    equation: Equation
    notes: list[str]
    warning: str | None


def compute_plot_values(
    tree_list: TreeList, options: StemOptions, listed_plots: ListedPlots
) -> PlotValues:
    """Return the biomass, stem density and basal area of each plot.

    A listed plot with no trees is zero, and a tree in a plot that is not listed is a bad row. A
    plot that has only bad rows, or only rows of another census, has NaN values.
    """
    stems, equation = tree_list.stems, tree_list.equation
    audited = audit_trees(tree_list, options, listed_plots)
    plots = _sum_by_plot(audited)
    _add_notes(stems, audited.trees, plots, equation, options)
    notes = [*stems.notes, stems.describe_roles()]
    warning = "\n".join(stems.warnings) or None
    return PlotValues(plots, audited.trees, tree_list.source_table, equation, notes, warning)


def _sum_by_plot(audited: AuditedTrees) -> pd.DataFrame:
    trees, indices, weights = audited.trees, audited.plots.indices, audited.stems_ha
    is_used = (trees["left_out"] == "").to_numpy()
    dbh_cm = trees["dbh_cm"].to_numpy()

    def sum_values(values: Floats, mask: Booleans = is_used) -> Floats:
        mask = mask & (indices >= 0)
        return np.bincount(indices[mask], values[mask], len(audited.plots.ids)).astype(float)

    def count_rows(mask: pd.Series) -> Floats:
        return sum_values(np.ones(len(trees)), mask.to_numpy())

    density = sum_values(weights)
    values = pd.DataFrame(
        {
            "agb_mg_ha": sum_values(weights * trees["agb_kg"].to_numpy()) / 1000,
            "stems_ha": density,
            "basal_area_m2_ha": sum_values(weights * np.pi * (dbh_cm / 200) ** 2),
            "mean_dbh_cm": sum_values(weights * dbh_cm) / np.where(density > 0, density, np.nan),
        },
    )
    bad_row_counts = count_rows(trees["left_out"] == "bad row")
    is_outside_census = (count_rows(trees["left_out"] == "other census") > 0) & (
        count_rows(~trees["left_out"].isin(["other census", "duplicate"])) == 0
    )
    values.loc[((density == 0) & (bad_row_counts > 0)) | is_outside_census] = np.nan
    values.insert(0, "plot_id", audited.plots.ids)
    values.insert(1, "area_m2", audited.plot_areas_m2)
    stem_counts = sum_values(audited.counts)
    outside_counts = sum_values(audited.counts, trees["outside_range"].to_numpy())
    return values.assign(
        n_stems=stem_counts if (stem_counts % 1).any() else stem_counts.astype(int),
        n_unusable=bad_row_counts.astype(int),
        n_outside_range=outside_counts.round().astype(int),
    )


def _add_notes(
    stems: Stems, trees: pd.DataFrame, plots: pd.DataFrame, equation: Equation, options: StemOptions
) -> None:
    """Account for the rows that were left out, and for stems beyond the equation's range."""
    reasons = {
        "dead": "dead or excluded",
        "too thin": f"under {options.min_dbh:g} cm" if options.min_dbh else "below breast height",
        "duplicate": "duplicates",
        "other census": "of another census",
    }
    for reason, description in reasons.items():
        if count := int((trees["left_out"] == reason).sum()):
            stems.notes.append(f"Left out {counted(count, 'row')}: {description}.")
    if (is_marker := (trees["left_out"] == "no tree").to_numpy()).any():
        stems.notes.append(f"Found no tree in {stems.rows(is_marker)}.")
    if len(empty_ids := plots["plot_id"][plots["stems_ha"] == 0]):
        stems.notes.append(
            f"No stems count in {listed(empty_ids, 40)}, so the values there are zero."
        )
    if len(unknown_ids := plots["plot_id"][plots["stems_ha"].isna()]):
        stems.warnings.append(f"No stem could be used in {listed(unknown_ids, 40)}: left empty.")
    used_count = (trees["left_out"] == "").sum()
    if not used_count:
        stems.warnings.append(f"No stem of {stems.table.name} was counted.")
    elif (is_outside := trees["outside_range"].to_numpy()).any():
        fraction = trees["agb_kg"][is_outside].sum() / trees["agb_kg"].sum()
        (stems.warnings if fraction > 0.25 else stems.notes).append(
            f"{equation.name} was used beyond the diameters that it was fitted to for "
            f"{fraction:.1%} of the biomass, in {counted(is_outside.sum(), 'row')} of "
            f"{used_count:,}: {stems.rows(is_outside).partition(' ')[2]}."
        )
