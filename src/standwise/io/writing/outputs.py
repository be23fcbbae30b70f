"""Results are published together, and replace only unedited results, and only on request."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from standwise.errors import StandwiseError, listed
from standwise.io.input_registry import InputChangedError, InputRegistry, get_registry
from standwise.io.writing.checksums import compute_checksum, read_manifest, update_manifest
from standwise.io.writing.legends import LEGEND_SUFFIXES
from standwise.io.writing.locks import hold_folder, scratch_folder
from standwise.io.writing.provenance import (
    LISTING,
    Provenance,
    determine_provenance,
    read_listing,
)
from standwise.io.writing.swap import PLAN, SWAP, roll_back_swap, swap_files

# A GIS leaves these beside a file. Stale ones would show the old pixels, classes or rows.
SIDE_SUFFIXES = (*LEGEND_SUFFIXES, ".ovr", "-wal", "-shm")
# Files of finished tiles. They are never published, and outlive a run that fails.
JOURNAL_SUFFIX = ".journal"
UNPUBLISHED = "unpublished-results"
log = logging.getLogger(__name__)


@contextmanager
def staged(
    output_directory: Path,
    names: Sequence[str],
    overwrite: bool,
    inputs: Sequence[Path] = (),
    tidy: bool = False,
) -> Iterator[Path]:
    """Yield a staging directory whose files move into `output_directory` on success.

    `names` are checked before the work starts. `inputs` are protected, in addition to those in the
    input registry. With `tidy`, the directory keeps a listing of what was written, so that a later
    run removes what it does not replace.
    """
    # A run whose files are all named after its first one shares the directory with other runs.
    prefix = f"{Path(names[0]).stem}." if names else ""
    lock_name = names[0] if prefix and all(name.startswith(prefix) for name in names) else None
    staging_directory, registry = scratch_folder(output_directory, lock_name), get_registry()
    with hold_folder(output_directory, lock_name), ExitStack() as cleanup:
        registry.add_inputs(inputs)
        _check_staging_directory(staging_directory, registry)
        try:
            _clear_staging(staging_directory, output_directory)
            cleanup.callback(registry.reserve_outputs(output_directory / name for name in names))
            listed_names = _list_last_outputs(output_directory, registry) if tidy else []
            stale_names = listed_names if overwrite else []
            _check_with_legends(output_directory, [*names, *stale_names], overwrite)
            staging_directory.mkdir(exist_ok=True)
            yield staging_directory
            registry.check_unchanged()
            try:
                _publish(staging_directory, output_directory, overwrite, tidy, registry)
            except (OSError, StandwiseError) as error:
                _keep_unpublished(staging_directory, output_directory, error)
                raise
        except BaseException as error:
            with suppress(OSError):
                if isinstance(error, InputChangedError):
                    _remove_journals(staging_directory)
                _clear_staging(staging_directory, output_directory)
            if list_journals(staging_directory):
                log.info(
                    "Finished tiles are kept in %s. A run with the same inputs and settings goes "
                    "on from them.", staging_directory,
                )  # fmt: skip
            raise
        with suppress(OSError):
            _remove_journals(staging_directory)
            _clear_staging(staging_directory, output_directory)
        if any(staging_directory.glob(f"*{JOURNAL_SUFFIX}")):
            log.info("%s still holds the finished tiles of another command.", staging_directory)


def results_in(staging_directory: Path) -> list[Path]:
    """Return the files that will be published."""
    return sorted(path for path in staging_directory.iterdir() if path.suffix != JOURNAL_SUFFIX)


def get_journal_path(staging_directory: Path, step: str, key_digest: str) -> Path:
    return staging_directory / f"{get_registry().command}-{step}-{key_digest}{JOURNAL_SUFFIX}"


def list_journals(staging_directory: Path, step: str = "*") -> list[Path]:
    """Return the journals of the running command. Those of other commands are not its to delete."""
    return list(staging_directory.glob(get_journal_path(staging_directory, step, "*").name))


def check_replaceable(directory: Path, names: Sequence[str], overwrite: bool) -> list[str]:
    """Raise unless each of `names` is absent, or with `overwrite`, an unedited and unlocked result.

    Return the names of results for which an edit cannot be ruled out.
    """
    paths = [directory / name for name in dict.fromkeys(names)]
    paths = [path for path in paths if path.exists(follow_symlinks=False)]
    if paths and not overwrite:
        raise StandwiseError(
            f"{directory} already holds {listed(path.name for path in paths)}. Add --overwrite, "
            "or choose another -o."
        )
    for path in paths:
        if path.is_dir():
            raise StandwiseError(f"{path} is a folder, and cannot be replaced.")
        _check_unlocked(path)
    manifest = read_manifest(directory)
    provenances = {path: determine_provenance(path, manifest) for path in paths}
    reasons = {
        Provenance.EDITED: "was edited after standwise wrote it",
        Provenance.FOREIGN: "was not written by standwise, or was edited since",
    }
    if errors := [
        f"{path} {reasons[kind]}" for path, kind in provenances.items() if kind in reasons
    ]:
        raise StandwiseError(
            f"{listed(errors, separator='; ')}. --overwrite replaces only unedited results: move "
            f"or delete {'it' if len(errors) == 1 else 'them'}, or choose another -o."
        )
    return [path.name for path, kind in provenances.items() if kind is Provenance.UNVERIFIED]


def _check_with_legends(directory: Path, names: Sequence[str], overwrite: bool) -> list[str]:
    """Apply `check_replaceable` to `names` and to the legend files that are removed with them."""
    legend_names = [name + suffix for name in names for suffix in LEGEND_SUFFIXES]
    return [
        *check_replaceable(directory, names, overwrite),
        *check_replaceable(directory, sorted({*legend_names} - {*names}), overwrite=True),
    ]


def _check_unlocked(path: Path) -> None:
    """Rename `path` to itself, which Windows refuses while another program has the file open."""
    try:
        path.replace(path)
    except PermissionError as error:
        raise StandwiseError(
            f"{path} cannot be replaced. Close it if it is open in another program, or choose "
            "another -o."
        ) from error


def _check_staging_directory(staging_directory: Path, registry: InputRegistry) -> None:
    """Raise if clearing `staging_directory` would delete anything but our own temporary files."""
    is_link = staging_directory.is_symlink() or staging_directory.is_junction()
    if is_link or staging_directory.is_file():
        raise StandwiseError(
            f"{staging_directory} is a {'link' if is_link else 'file'}, but standwise needs that "
            "name for its temporary directory. Remove it, or choose another -o."
        )
    if input_paths := list(filter(registry.is_input, staging_directory.rglob("*"))):
        raise StandwiseError(
            f"{input_paths[0]} is an input, but its directory is temporary. Move it elsewhere."
        )


def _clear_staging(staging_directory: Path, output_directory: Path) -> None:
    """Undo an incomplete swap, and remove all staged files but the journals."""
    if not staging_directory.exists():
        return
    roll_back_swap(staging_directory, output_directory)
    for path in list(staging_directory.iterdir()):
        if path.is_symlink() or path.is_junction():
            path.unlink()
        elif path.suffix != JOURNAL_SUFFIX:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    if not any(staging_directory.iterdir()):
        staging_directory.rmdir()


def _remove_journals(staging_directory: Path) -> None:
    # Release 0.1.0 named its journals by step alone, and no other release can use them.
    unusable = [
        path for step in ("map", "segments") for path in staging_directory.glob(f"{step}-*")
    ]
    for path in (*list_journals(staging_directory), *unusable):
        if path.suffix == JOURNAL_SUFFIX:
            path.unlink()


def _list_last_outputs(directory: Path, registry: InputRegistry) -> list[str]:
    """Return the files that the last run wrote in `directory`, except this run's inputs."""
    names = read_listing(directory)
    return [
        path.name
        for path in directory.iterdir()
        if path.name in names and path.is_file() and not _is_input_or_sidecar(path, registry)
    ]


def _is_input_or_sidecar(path: Path, registry: InputRegistry) -> bool:
    raster_name, extension, _ = path.name.partition(".tif")
    return registry.is_input(path) or registry.is_input(path.with_name(raster_name + extension))


def _publish(
    staging_directory: Path, directory: Path, overwrite: bool, tidy: bool, registry: InputRegistry
) -> None:
    new_names = [path.name for path in results_in(staging_directory)]
    checksums = {name: [compute_checksum(staging_directory / name)] for name in new_names}
    # The work may have written more files than it declared, and the user may have edited some.
    registry.reserve_outputs(directory / name for name in new_names)()
    stale_names = _list_last_outputs(directory, registry) if tidy and overwrite else []
    replaced_names = list(dict.fromkeys([*new_names, *stale_names]))
    backup_names = {
        name: _find_free_path(directory / name, ".bak").name
        for name in _check_with_legends(directory, replaced_names, overwrite)
        if compute_checksum(directory / name) not in checksums.get(name, [])
    }
    if tidy:
        (staging_directory / LISTING).write_text("\n".join(new_names), encoding="utf-8")
    old_names = [
        name
        for name in _add_sidecars([*replaced_names, *[LISTING] * tidy])
        if (directory / name).is_file() and name not in backup_names
    ]
    # Both versions of a file are accepted during the swap, which a kill may interrupt.
    manifest = read_manifest(directory)
    pending = {
        name: list(dict.fromkeys([*manifest.get(name, []), *checksums[name]]))
        for name in new_names
        if name in manifest or name not in (*old_names, *backup_names)
    }
    update_manifest(directory, pending)
    swap_files(
        staging_directory, directory, [*new_names, *[LISTING] * tidy], old_names, backup_names
    )
    update_manifest(directory, {name: [] for name in (*old_names, *backup_names)} | checksums)
    for name, backup_name in backup_names.items():
        log.info("The earlier %s has no checksum, so it is kept as %s.", name, backup_name)


def _add_sidecars(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name + suffix for name in names for suffix in ("", *SIDE_SUFFIXES)))


def _keep_unpublished(staging_directory: Path, directory: Path, error: Exception) -> None:
    """Move finished results where no later run clears them, and raise an error that says where."""
    with suppress(OSError):
        roll_back_swap(staging_directory, directory)
    if all(path.name.startswith(".") for path in results_in(staging_directory)):
        return
    # One rename needs no free space, and cannot be left half done.
    destination = staging_directory.rename(_find_free_path(directory / UNPUBLISHED))
    with suppress(OSError):
        staging_directory.mkdir()
        for path in list(destination.glob(f"*{JOURNAL_SUFFIX}")):
            path.rename(staging_directory / path.name)
        if not (destination / SWAP / PLAN).exists():
            shutil.rmtree(destination / SWAP, ignore_errors=True)
    cause = str(error)
    if isinstance(error, OSError):
        hint = " Is it open in another program?" * isinstance(error, PermissionError)
        file_name = Path(error.filename or "").name
        cause = f"{directory / file_name} cannot be written: {error.strerror or error}.{hint}"
    raise StandwiseError(f"{cause} The finished results are in {destination}.") from error


def _find_free_path(path: Path, suffix: str = "") -> Path:
    numbers = ("" if number == 1 else f"-{number}" for number in count(1))
    candidates = (path.with_name(f"{path.name}{number}{suffix}") for number in numbers)
    return next(
        candidate for candidate in candidates if not candidate.exists(follow_symlinks=False)
    )
