"""What reading a source finds out about it, such as the points that were dropped.

Each tile hands in its own findings with its pixels, so that the notes of a resumed run, or of one
on a cluster, are those of a plain run.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from standwise.io.unshared import PerThread

# A kind, a place and a value. JSON can hold them all.
Finding = tuple[str, tuple[Any, ...], Any]


class _Watch(PerThread):
    found: dict[tuple[str, tuple[Any, ...]], Any] | None = None


class Findings:
    """Kept by place, so tiles that overlap count nothing twice. A pickled copy is empty."""

    def __init__(self) -> None:
        self._by_kind: dict[str, dict[tuple[Any, ...], Any]] = {}
        self._watch = _Watch()

    def __reduce__(self) -> tuple[Any, ...]:
        return Findings, ()

    def add(self, kind: str, place: Any, value: Any) -> None:
        self._by_kind.setdefault(kind, {})[tuple(place)] = value
        if self._watch.found is not None:
            self._watch.found[kind, tuple(place)] = value

    def of(self, kind: str) -> dict[tuple[Any, ...], Any]:
        return self._by_kind.get(kind, {})

    @contextmanager
    def watching(self) -> Iterator[list[Finding]]:
        """A list that, at the end, holds what this thread has found meanwhile."""
        found: list[Finding] = []
        self._watch.found = {}
        try:
            yield found
            found += [(*key, value) for key, value in self._watch.found.items()]
        finally:
            self._watch.found = None
