"""The command that runs a grid of experiments."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from standwise.commands.base import command
from standwise.commands.options import Device, EncodingOption, MemoryOption, SchedulerOption
from standwise.commands.request import RUNNING, Flag
from standwise.inputs import FilePath
from standwise.results import Result

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class StudyRequest(EncodingOption, MemoryOption, SchedulerOption):
    """Compare features, windows and learners on your own data, as the four papers did.

    Writes results.csv, report.html, figures/ and the best scenario's model.standwise. Run it again
    to go on with a study that was stopped. To begin, write a paper's study with --init.
    """

    study: Annotated[FilePath | None, Flag("A TOML file that names the data and the grid.")] = None
    _: KW_ONLY
    output: Annotated[
        FilePath | None,
        Flag("The folder for the results; with --init, the file.", "DIR", ("--output", "-o")),
    ] = None
    init: Annotated[
        str | None,
        Flag("Write the study of dong2020, meng2016, sothe2020 or watanabe2020.", "PAPER"),
    ] = None
    simulate: Annotated[bool, Flag("With --init, also write simulated data to try it on.")] = False
    changes: Annotated[
        Mapping[str, Any] | Sequence[str],
        Flag(
            "Change a key of the file, as in data.plots.source=image.tif. Repeat for more.",
            "KEY=VALUE",
            ("--set",),
            True,
        ),
    ] = ()
    skip: Annotated[
        Sequence[str], Flag("Leave out an experiment. Repeat for more.", "NAME", repeat=True)
    ] = ()
    quick: Annotated[bool, Flag("Thin the grid, and make the forests and networks small.")] = False
    dry_run: Annotated[bool, Flag("Only count the fits, and estimate their time.")] = False
    no_map: Annotated[bool, Flag("Write everything but the maps.", panel=RUNNING)] = False
    device: Device = "auto"


@dataclass(frozen=True, kw_only=True)
class StudyResult(Result):
    fits: int = 0  # in the whole study
    fitted: int = 0  # by this run; the others were done before
    fitting_seconds: float = 0  # on one core each; after --dry-run, an estimate
    results: DataFrame | None = None  # as in results.csv
    report: Path | None = None
    model: Path | None = None


study = command(StudyRequest, StudyResult, "study")
