"""The command that turns tree lists into plot values, and the options of any tree list."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Annotated

from standwise.commands.base import command
from standwise.commands.options import EncodingOption, Length
from standwise.commands.request import LABELS, TREES, Flag, Request
from standwise.inputs import FilePath, TableInput
from standwise.results import Result

if TYPE_CHECKING:
    from pandas import DataFrame

EQUATION = Flag(
    "chave2014, chave2014-no-height, chojnacky2014, dong2020, jenkins2003, wang2006, a formula "
    'for kg such as "0.11*D^2.4", or a table with a formula for each species.',
    "NAME",
    panel=TREES,
)


def _column(holding: str) -> Flag:
    return Flag(f"The tree list's column of {holding}.", "COL", panel=TREES)


@dataclass(frozen=True, kw_only=True)
class StemOptions(Request):
    equation: Annotated[FilePath | None, EQUATION] = None
    coefficients: Annotated[
        TableInput | None,
        Flag("A table of your formula's coefficients by species.", "FILE", panel=TREES),
    ] = None
    plot_area: Annotated[
        str | float | None,
        Flag(
            "The area of a plot (400, 400m2, 0.04ha, 0.1ac), or a column of areas.",
            "AREA|COL",
            panel=TREES,
        ),
    ] = None
    min_dbh: Annotated[
        float, Flag("Leave out stems thinner than this, in cm.", "CM", minimum=0, panel=TREES)
    ] = 0.0
    include_dead: Annotated[bool, Flag("Count dead stems as if they were alive.", panel=TREES)] = (
        False
    )
    skip_bad_rows: Annotated[
        bool, Flag("List the rows that cannot be used and go on without them.", panel=TREES)
    ] = False
    species_table: Annotated[
        TableInput | None,
        Flag(
            "A table of species with their codes, their wood densities, or both.",
            "FILE",
            panel=TREES,
        ),
    ] = None
    unknown_species: Annotated[
        str | None,
        Flag("The species or group that stands in for unknown names.", "NAME", panel=TREES),
    ] = None
    wood_density: Annotated[
        float | None,
        Flag("The wood density of trees that have none, in g/cm3.", "VALUE", panel=TREES),
    ] = None
    stress_index: Annotated[
        float | None, Flag("The site's E, for chave2014-no-height.", "VALUE", panel=TREES)
    ] = None
    height_sample: Annotated[
        TableInput | None,
        Flag(
            "Other trees' diameters and heights, to estimate missing heights from.",
            "FILE",
            panel=TREES,
        ),
    ] = None
    stems_sheet: Annotated[
        str | None, Flag("The workbook's sheet that holds the trees.", "NAME", panel=TREES)
    ] = None
    plot_column: Annotated[str | None, _column("plot names, or several, as in site,plot")] = None
    dbh_column: Annotated[str | None, _column("diameters or girths")] = None
    height_column: Annotated[str | None, _column("heights")] = None
    species_column: Annotated[str | None, _column("Latin names, codes or groups")] = None
    wood_density_column: Annotated[str | None, _column("wood densities")] = None
    count_column: Annotated[str | None, _column("the stems that each row stands for")] = None
    status_column: Annotated[str | None, _column("live and dead, or true to count a stem")] = None
    dead_values: Annotated[
        str | Sequence[str] | None,
        Flag("The statuses that mean dead, such as 0,3,4, or blank.", "LIST", panel=TREES),
    ] = None
    dbh_unit: Annotated[
        str | None, Flag("mm, cm, m or in (the column name's, or cm).", "UNIT", panel=TREES)
    ] = None
    height_unit: Annotated[
        str | None, Flag("m, dm, cm or ft (the column name's, or m).", "UNIT", panel=TREES)
    ] = None
    dbh_type: Annotated[
        str | None,
        Flag("What --dbh-column holds: diameter or girth (as its name says).", "TYPE", panel=TREES),
    ] = None
    max_dbh: Annotated[
        float | None,
        Flag(
            "The largest true diameter, in cm. Larger ones are bad rows.",
            "CM",
            minimum=0,
            panel=TREES,
        ),
    ] = None
    extra_stems: Annotated[
        str | Sequence[str] | None,
        Flag("Columns with the diameters of a tree's further stems.", "COLS", panel=TREES),
    ] = None
    census: Annotated[
        str | int | None,
        Flag(
            "The census to use: each plot's first or last, a year, or a value.",
            "WHICH",
            panel=TREES,
        ),
    ] = None
    census_column: Annotated[str | None, _column("censuses or dates")] = None
    duplicates: Annotated[
        str | None, Flag("What to do with repeated rows: drop or keep.", "ACTION", panel=TREES)
    ] = None
    ignore_columns: Annotated[
        str | Sequence[str] | None,
        Flag("Columns that have no bearing on the result.", "COLS", panel=TREES),
    ] = None
    tolerance: Annotated[
        float,
        Flag(
            "How far missing diameters and unknown species may move a plot, in percent.",
            "PERCENT",
            minimum=0,
            panel=TREES,
        ),
    ] = 5.0


@dataclass(frozen=True)
class PlotsRequest(StemOptions, EncodingOption):
    """Turn a tree list into biomass, stem density and basal area by plot.

    Columns with usual names (plot, dbh, height, species, status) are found, and a unit in a name,
    as in dbh_mm, is honoured. Dead stems are left out. The list is audited first: if its units,
    statuses, censuses or areas are in doubt, the run stops and names the options that settle them.
    """

    stems: Annotated[TableInput, Flag("The tree list: a CSV or Excel file with a row per stem.")]
    _: KW_ONLY
    equation: Annotated[FilePath, EQUATION] = field()
    output: Annotated[
        FilePath, Flag("The plot values: .csv, .xlsx or .gpkg.", "FILE", ("--output", "-o"))
    ]
    plots: Annotated[
        TableInput | None,
        Flag("A sheet or vector file of all the plots, with their areas or outlines.", "FILE"),
    ] = None
    plot_radius: Annotated[Length, Flag("Plots are circles of this radius.", "SIZE")] = None
    plot_side: Annotated[Length, Flag("Plots are squares of this side.", "SIZE")] = None
    trees: Annotated[
        FilePath | None, Flag("Also write each tree's biomass, as .csv or .xlsx.", "FILE")
    ] = None
    id: Annotated[
        str | None, Flag("The column of --plots that names each plot.", "COL", panel=LABELS)
    ] = None
    sheet: Annotated[
        str | None,
        Flag("The sheet or layer of --plots, or else of the tree list.", "NAME", panel=LABELS),
    ] = None


@dataclass(frozen=True, kw_only=True)
class PlotsResult(Result):
    plots: DataFrame  # as in the output
    trees: DataFrame  # as in --trees
    statistics: DataFrame  # a row per variable, as in the summary


plots = command(PlotsRequest, PlotsResult, "plots")
