"""What a study writes in its folder, and what it must not replace there."""

from collections.abc import Iterable
from pathlib import Path

from standwise.errors import StandwiseError
from standwise.io.writing.outputs import check_replaceable
from standwise.io.writing.provenance import LISTING, read_listing
from standwise.jobs.studies import store

RESULTS, FIGURES, MAPS, BEST = "results.csv", "figures", "maps", "best"
OUTPUTS = ("report.html", "model.standwise", "classes.csv", "transfer.csv")
FILES, FOLDERS = (RESULTS, *OUTPUTS), (FIGURES, MAPS, BEST)


def check_folder(folder: Path, overwrite: bool) -> None:
    """A study goes on in a folder of its own, unless another command has written there since."""
    is_own = (folder / store.NAME).exists() and set(read_listing(folder)) <= set(OUTPUTS)
    if not (is_own or overwrite):
        check_replaceable(folder, (*FILES, *FOLDERS), overwrite=False)


def check_results_replaceable(directory: Path) -> None:
    """Raise before any fit if a table, report or figure of an earlier run is edited or locked."""
    check_replaceable(directory, FILES, overwrite=True)
    check_replaceable(directory / FIGURES, read_listing(directory / FIGURES), overwrite=True)


def check_inputs(folder: Path, inputs: Iterable[Path]) -> None:
    for path in inputs:
        place, own = path.resolve(), folder.resolve()
        # A run's folder is known by its listing: the user may keep a maps/ of their own.
        is_in_run = (place.parent / LISTING).exists() and (
            place.parent == own / BEST or place.parent.parent == own / MAPS
        )
        if is_in_run or (place.parent == own and place.name in FILES):
            raise StandwiseError(f"{path} is an input, and would be replaced. Choose another -o.")
