"""Open a tree list and the files that its options name, and find its measurement columns."""

import re
from dataclasses import dataclass, replace

import pandas as pd

from standwise.commands.plots import StemOptions
from standwise.errors import Problems, StandwiseError, listed
from standwise.inputs import TableInput
from standwise.io.tables import terms
from standwise.io.tables.columns import Column
from standwise.io.tables.measures import DIAMETER, HEIGHT, open_table, parse_area
from standwise.io.tables.species_tables import SpeciesTable, read_equation, read_species_table
from standwise.io.tables.stems import Stems, parse_column_names, quote_argument
from standwise.io.tables.table import Table
from standwise.methods.allometry import Equation
from standwise.specs import unknown

# Added by --extra-stems: the name of the column that each row's diameter came from.
STEM_SOURCE_COLUMN = "stem tag"
_CHOICES = {"dbh_type": ("diameter", "girth"), "duplicates": ("drop", "keep")}


@dataclass(frozen=True)
class TreeList:
    stems: Stems
    source_table: Table  # every column as it was read, with a row per stem
    dbh_column: str
    equation: Equation
    species: SpeciesTable


def read_tree_list(source: TableInput, options: StemOptions) -> TreeList:
    """Open the tree list, the equation and the species table, and report all their errors."""
    with Problems() as problems:
        with problems.checking():
            equation = read_equation(options.equation, options.coefficients)
            if "E" in equation.needs and options.stress_index is None:
                problems.add(f"{equation.name} needs the site's E: add --stress-index.")
        with problems.checking():
            species = read_species_table(options.species_table)
        _validate_options(options, problems)
        table = open_tree_table(source, options.dbh_column, options.stems_sheet)
        for option, value in vars(options).items():
            if option.endswith("_column") or option == "extra_stems":
                is_list = option in ("plot_column", "extra_stems")
                for name in parse_column_names(table, value) if is_list else filter(None, [value]):
                    with problems.checking():
                        table.column(name)
        ignored_names = [table.find(n) for n in parse_column_names(table, options.ignore_columns)]
        frame = table.frame.drop(columns=list(filter(None, ignored_names)))
        stems = Stems(replace(table, frame=frame), list(table.notes))
        dbh_column = find_diameter_column(stems, options.dbh_column)
    extra_names = [table.column(name) for name in parse_column_names(table, options.extra_stems)]
    if extra_names:
        stems, table = _expand_extra_stems(stems, table, dbh_column, extra_names)
    return TreeList(stems, table, dbh_column, equation, species)


def _validate_options(options: StemOptions, problems: Problems) -> None:
    with problems.checking():
        parse_area(options.plot_area)
    for measure, unit, option in (
        (DIAMETER, options.dbh_unit, "--dbh-unit"),
        (HEIGHT, options.height_unit, "--height-unit"),
    ):
        if unit is not None:
            with problems.checking():
                measure.parse_unit(unit, option)
    for name, choices in _CHOICES.items():
        if (value := getattr(options, name)) not in (None, *choices):
            problems.add(unknown(f"--{name.replace('_', '-')}", value, choices))


def open_tree_table(source: TableInput, dbh_column: str | None, sheet: str | None) -> Table:
    names = [dbh_column] if dbh_column else DIAMETER.spellings()
    try:
        return open_table(source, "the tree list", [names], sheet, partly=True)
    except StandwiseError as error:
        # The reader would list spellings, and name the option for the labels' sheet.
        spellings = " or ".join(map(repr, DIAMETER.spellings()[:4]))
        message = str(error).replace(spellings, "of diameters (name it with --dbh-column)")
        raise StandwiseError(message.replace(" --sheet", " --stems-sheet")) from None


def find_diameter_column(stems: Stems, chosen: str | None) -> str:
    """Return the diameter column. A guess lets the audit go on, and adds a question."""
    name = DIAMETER.find(stems.table, chosen)
    if name is None:
        message = (
            f"{stems.table.name} has no column of diameters with a usual name. Its columns are: "
            f"{listed(stems.columns, 40)}."
        )
        candidates = list_measurement_columns(stems, terms.DIAMETER, terms.GIRTH)
        if not candidates:
            raise StandwiseError(
                f"{message} Name it with --dbh-column, say whether it holds a diameter or a girth "
                "with --dbh-type, and name any of --plot-column, --species-column, "
                "--height-column and --status-column."
            )
        name = candidates[0].name
        stems.questions.append(
            f"{message} If it is '{name}', add --dbh-column {quote_argument(name)}."
        )
    column = stems.columns[name]
    stems.roles[name] = "the diameter"
    stems.has_english_names = column.has_term(terms.ENGLISH_DIAMETER) and all(
        normalised.words.isascii() for normalised in stems.columns.values()
    )
    return name


def list_measurement_columns(stems: Stems, *patterns: re.Pattern[str]) -> list[Column]:
    """Return the unused numeric columns whose names have one of `patterns`."""
    return [
        column
        for column in stems.list_unused_columns()
        if any(map(column.has_term, patterns))
        and not column.has_term(terms.OTHER_DIMENSION)
        and column.is_numeric
    ]


def _expand_extra_stems(
    stems: Stems, table: Table, dbh_column: str, extra_names: list[str]
) -> tuple[Stems, Table]:
    """Give each further stem a copy of its tree's row, with its own diameter."""
    frame = table.frame
    parts = [frame.assign(**{STEM_SOURCE_COLUMN: dbh_column})]
    for name in dict.fromkeys(name for name in extra_names if name != dbh_column):
        descriptions = [
            (Column(table, key).has_term(terms.GIRTH), DIAMETER.get_unit(table, key))
            for key in (dbh_column, name)
        ]
        if descriptions[1] not in (descriptions[0], (False, None), (descriptions[0][0], None)):
            raise StandwiseError(
                f"--extra-stems {name} must hold the same measurement, in the same unit, as "
                f"{dbh_column}. Convert it in the sheet."
            )
        values, unreadable = table.parse_numbers(name)
        has_stem = (abs(values) > 0) | frame.index.isin(unreadable)
        cells = {dbh_column: frame[name], STEM_SOURCE_COLUMN: name}
        parts.append(frame.assign(**cells)[has_stem])
    frame = pd.concat(parts).sort_index(kind="stable")
    working_frame = frame[[*stems.columns, STEM_SOURCE_COLUMN]]
    expanded = replace(stems, table=replace(stems.table, frame=working_frame))
    expanded.roles |= dict.fromkeys(extra_names, "further stems") | {dbh_column: "the diameter"}
    return expanded, replace(table, frame=frame.drop(columns=STEM_SOURCE_COLUMN))
