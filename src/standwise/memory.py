"""The memory budget of a run, and its shares."""

import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path, PurePosixPath

import psutil
from pydantic import ByteSize, TypeAdapter, ValidationError

from standwise.errors import StandwiseError
from standwise.parallel import setting, worker_count

MB = 10**6
DEFAULT_SHARE = 0.5
MIN_BUDGET = 500 * MB
PROGRAM_BYTES = 400 * MB  # Python, its libraries, the compiled kernels and the report
# Shares of the rest. What remains is for reading, and for the sample of the image.
TILE_SHARE, CACHE_SHARE, POINT_SHARE = 1 / 2, 1 / 6, 1 / 8
# More cache than this makes nothing faster, and GDAL would fill it.
MAX_GDAL_CACHE = 256 << 20

_budget: ContextVar[int | None] = ContextVar("memory_budget", default=None)


def use_memory(text: str | int | None) -> AbstractContextManager[None]:
    """Set the budget from `--memory`: by default, half of what this process may use."""
    return setting(_budget, None if text is None else _parse(text))


def budget() -> int:
    """In bytes."""
    return _budget.get() or _default()


def working_bytes(share: float = 1) -> int:
    """A share of what the budget leaves for data."""
    return int(share * (budget() - PROGRAM_BYTES))


def as_many_processes_as_fit() -> AbstractContextManager[None]:
    """Use fewer workers if each is a process, which loads the whole program again."""
    return setting(worker_count, min(worker_count.get(), budget() // PROGRAM_BYTES))


def gdal_cache_bytes() -> int:
    return min(working_bytes(CACHE_SHARE), MAX_GDAL_CACHE)


def budget_for(working: float) -> str:
    """The `--memory` that leaves this much for data."""
    needed = PROGRAM_BYTES + working
    return f"{math.ceil(needed / 100 / MB) / 10:g}GB"


class _Turns:
    """Bytes that threads hold for a while. One that would pass the limit waits for the others."""

    def __init__(self) -> None:
        self._held, self._freed = 0, threading.Condition()

    @contextmanager
    def __call__(self, size: int, limit: int) -> Iterator[None]:
        with self._freed:
            self._freed.wait_for(lambda: not self._held or self._held + size <= limit)
            self._held += size
        try:
            yield
        finally:
            with self._freed:
                self._held -= size
                self._freed.notify_all()


taking_turns = _Turns()


def in_words(size: float) -> str:
    return f"{size / MB:,.0f} MB" if size < 1000 * MB else f"{size / 1000 / MB:,.1f} GB"


def _parse(text: str | int) -> int:
    try:
        size = int(TypeAdapter(ByteSize).validate_python(text))
    except ValidationError:
        raise StandwiseError(f"Write --memory like 4GB or 500MB, not '{text}'.") from None
    if size < MIN_BUDGET:
        raise StandwiseError(
            f"--memory must be {in_words(MIN_BUDGET)} or more, with its unit, not '{text}'."
        )
    return size


@cache
def _default() -> int:
    allowed = min([psutil.virtual_memory().total, *group_limits()])
    return max(int(DEFAULT_SHARE * allowed), MIN_BUDGET)


def group_limits(root: Path = Path("/")) -> list[int]:
    """What Linux's control groups allow this process, as in a container or a SLURM job."""
    limits, mount = [], root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers not in ("", "memory"):
                continue
            group = PurePosixPath(name.lstrip("/"))
            file = "memory.limit_in_bytes" if controllers else "memory.max"
            for each in (group, *group.parents):
                with suppress(OSError, ValueError):  # no limit is written as "max"
                    limits.append(int((mount / controllers / each / file).read_text()))
    return limits
