"""Compute each stem's mass, with estimates for missing heights and wood densities."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.commands.plots import StemOptions
from standwise.errors import StandwiseError, counted, listed
from standwise.io.tables import terms
from standwise.io.tables.measures import HEIGHT, WOOD_DENSITY, WOOD_DENSITY_RANGE
from standwise.io.tables.stems import Stems, quote_argument
from standwise.jobs.stems.sizes import read_sizes
from standwise.jobs.stems.tree_list import (
    find_diameter_column,
    list_measurement_columns,
    open_tree_table,
)
from standwise.methods.allometry import Equation, HeightCurve
from standwise.methods.allometry.taxa import Densities


@dataclass(frozen=True)
class MassModel:
    """An equation with every input but the group."""

    equation: Equation
    dbh_cm: Floats
    height_m: Floats
    densities: Floats
    stress_index: float | None

    def compute_masses(self, groups: Integers) -> Floats:
        stress_index = math.nan if self.stress_index is None else self.stress_index
        return self.equation.biomass_kg(
            self.dbh_cm, groups, self.height_m, self.densities, stress_index
        )

    def compute_group_errors(
        self, groups: Integers, is_guessed: Booleans, mask: Booleans
    ) -> Floats:
        """Return how far each guessed stem's mass would move in another of the list's groups."""
        errors = np.zeros(len(groups))
        if is_guessed.any():
            masses = self.compute_masses(np.where(is_guessed, groups, -1))
            candidates = np.unique(groups[mask & ~is_guessed & (groups >= 0)]).tolist()
            if len(candidates) < 2:
                candidates = [
                    i for i, g in enumerate(self.equation.groups) if not g.uses_root_collar
                ]
            for group in candidates:
                other_masses = self.compute_masses(np.where(is_guessed, group, -1))
                errors = np.fmax(errors, np.abs(other_masses - masses))
        return errors


def read_wood_densities(
    stems: Stems,
    names: Array,
    by_species: Densities,
    mask: Booleans,
    equation: Equation,
    options: StemOptions,
) -> Floats:
    """Return densities from the tree's own row, or else the species table, or --wood-density."""
    densities = np.full(len(stems), np.nan)
    is_required = "WD" in equation.needs
    if not (is_required or any(group.wd_below < math.inf for group in equation.groups)):
        return densities
    low, high = WOOD_DENSITY_RANGE
    if column := WOOD_DENSITY.find(stems.table, options.wood_density_column):
        unit = WOOD_DENSITY.get_unit(stems.table, column)
        if unit is None:
            values = stems.columns[column].numbers
            unit = "kgm3" if (values > 50).sum() > (values > 0).sum() / 2 else "gcm3"
        stems.roles[column] = f"the wood density in {'kg/m³' if unit == 'kgm3' else 'g/cm³'}"
        densities = stems.numbers(column, WOOD_DENSITY.units[unit], low, high, mask)
    codes, distinct_names = pd.factorize(names)
    species_densities = np.array(list(map(by_species.of, distinct_names)))[codes]
    densities = np.where(np.isnan(densities), species_densities, densities)
    is_missing = mask & np.isnan(densities) & ~stems.faulty()
    if (default := options.wood_density) is not None:
        if not low <= default <= high:
            raise StandwiseError(f"--wood-density {default:g} is not in g/cm3, as 0.6 is.")
        densities[is_missing] = default
        if is_missing.any():
            stems.notes.append(f"Gave {counted(is_missing.sum(), 'stem')} the density {default:g}.")
    elif is_required and column is None and options.species_table is None:
        stems.questions.append(
            f"{equation.name} needs wood densities, and {stems.table.name} has no column 'WD'. "
            "Give --wood-density-column, --species-table or --wood-density."
        )
        densities[:] = 0.5  # lets the audit go on
    elif is_required:
        stems.fault("no wood density (see --wood-density)", is_missing)
    return densities


def fill_heights(
    stems: Stems,
    dbh_cm: Floats,
    height_m: Floats,
    mask: Booleans,
    is_measured: Booleans,
    options: StemOptions,
) -> Floats:
    """Return the measured heights, and for other stems those of a curve fitted to them."""
    is_missing = mask & np.isnan(height_m)
    if not is_missing.any():
        return height_m
    pairs = [(dbh_cm[mask & is_measured], height_m[mask & is_measured])]
    if options.height_sample is not None:
        pairs.append(_read_height_sample(stems, options))
    try:
        curve = HeightCurve.fit(*map(np.concatenate, zip(*pairs, strict=True)))
    except StandwiseError as error:
        cause = f"has no height for {counted(is_missing.sum(), 'stem')}. {error}"
        example = ""
        if not any(role.startswith("the height") for role in stems.roles.values()):
            names = listed(stems.columns, 30)
            cause = f"has no column of heights with a usual name. Its columns are: {names}."
            candidates = list_measurement_columns(stems, terms.HEIGHT)
            example = f" {quote_argument(candidates[0].name)}" if candidates else ""
        stems.questions.append(
            f"{stems.table.name} {cause} Give --height-column{example} or --height-sample, or use "
            "an equation without heights, such as chave2014-no-height."
        )
        return np.where(is_missing, 20.0, height_m)  # lets the audit go on
    stems.notes.append(
        f"Estimated {counted(is_missing.sum(), 'height')} as "
        f"D / ({curve.a:.4g} + {curve.b:.4g} D), "
        f"fitted to {curve.trees:,} trees with a residual error of {curve.residual_m:.1f} m."
    )
    return np.where(is_missing, curve(dbh_cm), height_m)


def _read_height_sample(stems: Stems, options: StemOptions) -> tuple[Floats, Floats]:
    assert options.height_sample is not None
    sample = Stems(open_tree_table(options.height_sample, None, None))
    dbh_column = find_diameter_column(sample, None)
    height_column = HEIGHT.find(sample.table) or sample.table.column("height")
    sizes = read_sizes(
        sample,
        StemOptions(height_column=height_column, max_dbh=options.max_dbh),
        dbh_column,
        needs_heights=True,
        mask=np.ones(len(sample), bool),
        stems_ha=np.full(len(sample), np.nan),
        plot_indices=np.zeros(len(sample), np.intp),
    )
    if sample.questions:
        stems.questions.append(
            f"The units of --height-sample {sample.table.name} are in doubt. Name its columns with "
            "their units, as in dbh_mm and height_ft."
        )
    elif sample.faults:
        stems.questions.append(sample.fault_report())
    return sizes.dbh_cm, sizes.height_m
