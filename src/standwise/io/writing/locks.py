"""One run at a time for each output. The system drops a lock when its process dies."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout

from standwise.errors import StandwiseError
from standwise.parallel import setting

_held: ContextVar[frozenset[Path]] = ContextVar("held_locks", default=frozenset())


def scratch_folder(folder: Path, file: str | None = None) -> Path:
    """Where the holder of a lock keeps its unfinished work."""
    return folder / (f".unfinished-{file}-run" if file else ".unfinished-run")


@contextmanager
def hold_folder(folder: Path, file: str | None = None) -> Iterator[None]:
    """Create an output folder, and keep other runs out of it, or with `file`, off that one file.

    A run may take a lock that it already holds. A new folder that stays empty is removed.
    """
    if folder.exists() and not folder.is_dir():
        raise StandwiseError(f"{folder} is a file, but the results need a folder.")
    path = Path(f"{scratch_folder(folder.resolve(), file)}.lock")
    if path in _held.get():
        yield
        return
    with ExitStack() as undo:
        for each in reversed((folder, *folder.parents)):
            if not each.exists():
                undo.callback(_remove_if_empty, each)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            undo.enter_context(hold_lock(path, blocking=False))
        except Timeout:
            raise StandwiseError(
                f"Another run is writing {folder / file if file else f'in {folder}'}. "
                "Wait for it to end, or choose another -o."
            ) from None
        undo.enter_context(setting(_held, _held.get() | {path}))
        yield


@contextmanager
def hold_lock(path: Path, blocking: bool) -> Iterator[None]:
    """Hold the lock file `path`, and remove it afterwards."""
    with FileLock(path, blocking=blocking):
        try:
            yield
        finally:
            _unlink(path)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _unlink(lock: Path) -> None:
    """While it is still held, so that no run can lock a file that is about to go.

    Windows refuses, and there filelock removes the file itself.
    """
    with suppress(OSError):
        lock.unlink()
