"""Decide the units of a tree list's diameters and heights, and whether the diameters are girths."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from standwise.arrays import Booleans, Floats, Integers
from standwise.commands.plots import StemOptions
from standwise.io.tables import terms
from standwise.io.tables.columns import Column, normalise_words
from standwise.io.tables.measures import DIAMETER, HEIGHT
from standwise.io.tables.stems import Stems
from standwise.jobs.stems.plausibility import StandStatistics

# The prior cost of another reading than the stated one, on the scale of `compute_cost`.
_UNSTATED_COST = 0.5  # the header gives no unit
_MISNAMED_TYPE_COST = 1.5  # girths under a diameter's name, or the reverse
_MISNAMED_UNIT_COST = 3.0  # the header gives another unit, or millimetres have decimals
_SUSPECTED_COST = -0.3  # the stated reading stands only if the values favour it
# A metric unit is inferred, and not asked about, if it is this much better, from this many stems.
_DECISIVE_COST, _MIN_DECISIVE_COUNT = 6.0, 10
_MIN_SAMPLE_COUNT = 5
_ALTERNATIVE_MARGIN = 1.0
_IMPERIAL, _MILLIMETRES = (
    re.compile(r"\b(inch(es)?|feet|ft)\b"),
    re.compile(r"\b(mm|millimet\w+)\b"),
)
_MAX_DENSITY_INDEX, _MAX_BASAL_AREA = 6000, 1000


@dataclass(frozen=True)
class Reading:
    dbh_unit: str
    dbh_type: str
    height_unit: str

    @property
    def diameter_factor(self) -> float:
        return DIAMETER.units[self.dbh_unit] / (math.pi if self.dbh_type == "girth" else 1)

    @property
    def height_factor(self) -> float:
        return HEIGHT.units[self.height_unit]


@dataclass(frozen=True)
class Measurements:
    """The listed values of the stems that count, with what is known about their sampling."""

    dbh_column: Column
    height_column: Column | None
    diameters: Floats
    heights: Floats
    stems_ha: Floats
    plot_indices: Integers
    mask: Booleans
    is_imperial: bool = False  # whether the areas are in acres or square feet


def decide_units(
    stems: Stems, options: StemOptions, values: Measurements, needs_heights: bool
) -> Reading:
    """Return the most plausible reading, and add a question unless the evidence settles it."""
    dbh_column, height_column = values.dbh_column, values.height_column
    dbh_unit, height_unit = _get_stated_units(stems, options, dbh_column, height_column)
    dbh_type = options.dbh_type or _get_named_type(dbh_column)
    stated = Reading(dbh_unit or "cm", dbh_type or "diameter", height_unit or "m")
    mask = values.mask & (values.diameters > 0) & (values.plot_indices >= 0)
    if not mask.any():
        return stated
    # A few impossible values are bad rows, and say nothing about the unit.
    mask &= values.diameters < 50 * np.quantile(values.diameters[mask], 0.5, method="lower")
    diameters = values.diameters[mask]
    statistics = StandStatistics.compute(
        diameters, values.heights[mask], values.stems_ha[mask], values.plot_indices[mask]
    )
    has_sample = len(diameters) >= _MIN_SAMPLE_COUNT
    context = _read_context(stems)
    has_imperial_unit = values.is_imperial or dbh_unit == "in" or height_unit == "ft"
    is_imperial = (has_sample and has_imperial_unit) or _IMPERIAL.search(context) is not None
    unit_costs = _list_unit_costs(DIAMETER.units, dbh_unit, options.dbh_unit, is_imperial)
    if dbh_unit is None:
        sizes = diameters * stated.diameter_factor
        if (diameters % 1 > 0).mean() > 0.5:
            unit_costs["mm"] = _MISNAMED_UNIT_COST
        # Whole millimetres start at a threshold, but a stand of giants has small trees too.
        elif np.median(sizes) > (100 if sizes.min() >= 45 else 180):
            unit_costs["mm"] = _SUSPECTED_COST
        if _MILLIMETRES.search(context):
            unit_costs["mm"] = _SUSPECTED_COST
        if has_sample and statistics.dominant_diameter * stated.diameter_factor < 5:
            unit_costs["m"] = _SUSPECTED_COST
    type_cost = _MISNAMED_TYPE_COST if dbh_type else _SUSPECTED_COST
    if dbh_type == "diameter" and terms.GIRTH.search(context):
        type_cost = _SUSPECTED_COST
    type_costs = {} if options.dbh_type else dict.fromkeys(("diameter", "girth"), type_cost)
    type_costs[stated.dbh_type] = 0.0
    height_costs = {stated.height_unit: 0.0}
    if statistics.height_count:
        height_costs = _list_unit_costs(HEIGHT.units, height_unit, options.height_unit, is_imperial)
    costs = {}
    for keys in product(unit_costs, type_costs, height_costs):
        reading = Reading(*keys)
        stand = statistics.convert(reading.diameter_factor, reading.height_factor)
        prior_cost = unit_costs[keys[0]] + type_costs[keys[1]] + height_costs[keys[2]]
        if (reading.dbh_unit, reading.height_unit) == ("in", "ft") and not (
            dbh_unit or height_unit
        ):
            prior_cost = min(prior_cost, _UNSTATED_COST + type_costs[keys[1]])
        # Two changes that cancel, such as girths in inches, need evidence of their own.
        if (
            0.5 < reading.diameter_factor / stated.diameter_factor < 2
            and keys[0] != stated.dbh_unit
        ):
            continue
        is_thinner = reading.diameter_factor < stated.diameter_factor
        costs[reading] = (
            stand.compute_cost() + prior_cost + is_thinner * stand.compute_sparsity_cost()
        )
    best = min(costs, key=lambda reading: (costs[reading], reading != stated))
    alternatives = [
        reading
        for reading in sorted(costs, key=costs.__getitem__)
        if costs[reading] < min(costs[stated], costs[best] + _ALTERNATIVE_MARGIN)
    ]
    # A reading that adds a needless change to a better one is not an alternative.
    changes = [set(vars(reading).items()) - set(vars(stated).items()) for reading in alternatives]
    alternatives = [
        r for i, r in enumerate(alternatives) if not any(c < changes[i] for c in changes[:i])
    ]
    is_decisive = (
        alternatives == [best]
        and costs[stated] - costs[best] >= _DECISIVE_COST
        and costs[best] < _UNSTATED_COST * 2 + _ALTERNATIVE_MARGIN
        and len(diameters) >= _MIN_DECISIVE_COUNT
        and best.dbh_type == stated.dbh_type
        and (best.dbh_unit == stated.dbh_unit or (dbh_unit is None and best.dbh_unit != "in"))
        and (
            best.height_unit == stated.height_unit
            or (height_unit is None and best.height_unit != "ft")
        )
    )
    changes_diameters = any(
        reading.diameter_factor != stated.diameter_factor for reading in alternatives
    )
    stand = statistics.convert(stated.diameter_factor, stated.height_factor)
    if alternatives and not is_decisive and (changes_diameters or needs_heights):
        stems.questions.append(_format_question(values, stated, alternatives, stand))
    elif not alternatives and (
        stand.basal_area > _MAX_BASAL_AREA
        or (stand.density_index > _MAX_DENSITY_INDEX and options.dbh_unit is None)
    ):
        stems.questions.append(
            f"The median basal area is {stand.basal_area:,.0f} m²/ha, where 10 to 80 is usual. "
            "Check the plots' area and any counts. If they are right, give --dbh-unit."
        )
    _record_roles(stems, values, stated, best, (dbh_unit, height_unit))
    return best


def _get_stated_units(
    stems: Stems, options: StemOptions, dbh_column: Column, height_column: Column | None
) -> tuple[str | None, str | None]:
    """Return the units that the options, the header or the FIA's format state."""
    table = stems.table
    is_fia = dbh_column.words == "dia" and table.find("SPCD", "STATUSCD", "PLT_CN") is not None
    if options.dbh_unit:
        dbh_unit: str | None = DIAMETER.parse_unit(options.dbh_unit, "--dbh-unit")
    else:
        dbh_unit = DIAMETER.get_unit(table, dbh_column.name) or ("in" if is_fia else None)
    if options.height_unit:
        return dbh_unit, HEIGHT.parse_unit(options.height_unit, "--height-unit")
    if height_column is None:
        return dbh_unit, None
    return dbh_unit, HEIGHT.get_unit(table, height_column.name) or ("ft" if is_fia else None)


def _read_context(stems: Stems) -> str:
    """Return the words of the titles, the footnotes and the columns that may state units."""
    texts = [stems.table.caption]
    for column in stems.list_unused_columns():
        if re.search(r"\b(units?|unidad\w*|einheit|measure\w*)\b", column.words):
            texts += list(column.texts[:10] + " ") * (column.value_count <= 10)
            texts += ["inches"] * ("in" in column.texts[:10])
    if stems.table.find("STATUSCD", "PLT_CN"):
        texts.append("inches")
    return normalise_words(" ".join(texts))


def _get_named_type(column: Column) -> str | None:
    if column.has_term(terms.GIRTH):
        # 'DBH (from girth)' may be either.
        return None if column.has_term(terms.DIAMETER) else "girth"
    is_diameter = (
        column.has_term(terms.DIAMETER) or column.table.find(*DIAMETER.spellings()) == column.name
    )
    return "diameter" if is_diameter else None


def _list_unit_costs(
    units: Mapping[str, float], stated_unit: str | None, option: str | None, is_imperial: bool
) -> dict[str, float]:
    """Return the prior cost of each unit. An option is never doubted."""
    if stated_unit is not None:
        return ({} if option else dict.fromkeys(units, _MISNAMED_UNIT_COST)) | {stated_unit: 0.0}
    imperial_cost = _SUSPECTED_COST if is_imperial else _UNSTATED_COST
    # Few surveys record heights in decimetres.
    costs = {
        "in": imperial_cost,
        "ft": imperial_cost,
        "dm": 3 * _UNSTATED_COST,
        next(iter(units)): 0.0,
    }
    return {unit: costs.get(unit, _UNSTATED_COST) for unit in units}


def _format_question(
    values: Measurements, stated: Reading, alternatives: list[Reading], stand: StandStatistics
) -> str:
    subject = f"'{values.dbh_column.name}' as a {stated.dbh_type} in {stated.dbh_unit}"
    facts = f"the 90th percentile of diameter is {stand.dominant_diameter:,.1f} cm"
    if values.height_column and stand.height_count:
        subject += f" and '{values.height_column.name}' in {stated.height_unit}"
        facts += f" and that of height {stand.dominant_height:,.1f} m"
    if stand.basal_area > 0:
        facts += f", with a basal area of {stand.basal_area:,.1f} m²/ha"
    fields = [
        name
        for name in vars(stated)
        if any(vars(r)[name] != vars(stated)[name] for r in alternatives)
    ]

    def format_options(reading: Reading) -> str:
        return " ".join(f"--{name.replace('_', '-')} {vars(reading)[name]}" for name in fields)

    choices = " or ".join(map(format_options, alternatives[:3]))
    return (
        f"What was measured, in which unit? With {subject}, {facts}. The values also fit "
        f"{choices}. Add the right options, or {format_options(stated)} to confirm this "
        "reading (and check the plots' area)."
    )


def _record_roles(
    stems: Stems,
    values: Measurements,
    stated: Reading,
    reading: Reading,
    stated_units: tuple[str | None, str | None],
) -> None:
    def describe(unit: str, default_unit: str, stated_unit: str | None) -> str:
        if unit != default_unit:
            return f"{unit} (inferred from the values)"
        return unit if stated_unit else f"{unit} (assumed)"

    dbh_unit = describe(reading.dbh_unit, stated.dbh_unit, stated_units[0])
    stems.roles[values.dbh_column.name] = f"the {reading.dbh_type} in {dbh_unit}".replace(
        "in in", "in inches"
    )
    if values.height_column and values.height_column.name in stems.roles:
        height_unit = describe(reading.height_unit, stated.height_unit, stated_units[1])
        stems.roles[values.height_column.name] = f"the height in {height_unit}"
