"""Work by tiles that goes on from where an earlier run stopped."""

import hashlib
import json
import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from standwise.errors import StandwiseError, counted
from standwise.io.grid import Window
from standwise.io.input_registry import get_registry
from standwise.io.scenes.findings import Findings
from standwise.io.writing.journal import Journal, make_record
from standwise.io.writing.outputs import get_journal_path, list_journals
from standwise.parallel import on_workers
from standwise.values import Value
from standwise.version import VERSION

# From a window: a note that JSON can hold, and any number of byte strings.
TileWork = Callable[[Window], tuple[Any, Sequence[bytes]]]
log = logging.getLogger(__name__)


class Progress:
    def __init__(self, journal: Journal, kept_bytes: int) -> None:
        self.journal, self.kept_bytes = journal, kept_bytes
        self.is_worth_keeping = kept_bytes > 0

    def tiles(
        self, work: TileWork, windows: Sequence[Window], findings: Sequence[Findings], title: str
    ) -> Generator[tuple[Any, list[tuple[int, int]]]]:
        """Each tile's note, and the place and size in the journal of each of its byte strings.

        Tiles that are already finished come first, whatever size they were made at. `findings`
        are those of the sources that `work` reads, and gain every tile's.
        """

        def taken(entry: Any, place: int) -> tuple[Any, list[tuple[int, int]]]:
            _, note, found, sizes = entry
            for kept, some in zip(findings, found, strict=True):
                for finding in some:
                    kept.add(*finding)
            self.is_worth_keeping |= bool(sizes)
            return note, list(zip(np.cumsum([place, *sizes]).tolist(), sizes, strict=False))

        finished = []
        for entry, place in self.journal.recover():
            finished.append(Window(*entry[0]))
            yield taken(entry, place)
        left = unfinished(windows, finished)
        if finished:
            done = counted(len(finished), "finished tile")
            log.info("%s goes on from %s, with %s to do.", title, done, f"{len(left):,}")

        def record(window: Window) -> bytes:
            try:
                with ExitStack() as watches:
                    found = [watches.enter_context(each.watching()) for each in findings]
                    note, contents = work(window)
            except StandwiseError as error:
                where = f"row {window.top}, column {window.left}"
                raise StandwiseError(f"The tile at {where} failed. {error}") from error
            return make_record([window, note, found, list(map(len, contents))], contents)

        with closing(on_workers(record, left, title)) as records:
            for each in records:
                yield taken(*self.journal.add(each))


@contextmanager
def resumable(scratch: Path, step: str, key: Any) -> Iterator[Progress]:
    """The progress of one step of a run. `key` holds all that the step's results depend on."""
    text = json.dumps([VERSION, key], default=_plain)
    # The key describes the files as they are now, which must be as they were when opened.
    get_registry().check_unchanged(include_urls=False)
    path = get_journal_path(scratch, step, hashlib.sha256(text.encode()).hexdigest()[:24])
    for stale in set(list_journals(scratch, step)) - {path}:
        log.info("An earlier run's tiles came from other inputs or settings, so they are not used.")
        stale.unlink()
    path.touch()
    progress = None
    try:
        with path.open("r+b") as file:
            yield (progress := Progress(Journal(file), path.stat().st_size))
    finally:
        if progress and not progress.is_worth_keeping:
            path.unlink()


def _plain(value: Any) -> Any:
    if isinstance(value, Value):
        return value.model_dump()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.dtype.str, value.shape, hashlib.sha256(np.ravel(value).data).hexdigest()
    return value.fingerprint


def unfinished(windows: Sequence[Window], finished: Sequence[Window]) -> list[Window]:
    """What is left of the windows. The tiles' size may have changed with the memory or workers."""
    done = set(finished)
    left, others = [each for each in windows if each not in done], list(done - set(windows))
    if not others:
        return left
    tree, found = shapely.STRtree([shapely.box(*each.bounds) for each in others]), []
    for window in left:
        parts = [window]
        for hit in sorted(others[at] for at in tree.query(shapely.box(*window.bounds))):
            parts = [rest for part in parts for rest in _without(part, hit)]
        found += parts
    return found


def _without(window: Window, other: Window) -> list[Window]:
    if not (hole := window.within(other)).size:
        return [window]
    (left, top, right, bottom), (_, _, after, below) = window.bounds, hole.bounds
    around = [
        Window(top, left, hole.top - top, window.columns),
        Window(hole.top, left, hole.rows, hole.left - left),
        Window(hole.top, after, hole.rows, right - after),
        Window(below, left, bottom - below, window.columns),
    ]
    return [part for part in around if part.size]
