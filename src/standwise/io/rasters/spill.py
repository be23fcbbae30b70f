"""Decoded rows that wait in a scratch file for the tiles that need them."""

import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Hashable
from typing import IO

from standwise.arrays import Array
from standwise.errors import StandwiseError

FIRST_SPILL_BYTES, MAX_SPILL_BYTES = 128 << 20, 16 << 30


class Spill:
    """Arrays in a scratch file, the newest over the oldest.

    It grows only when something that it dropped is wanted again, and so settles at a few rows of
    tiles.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._claims = [threading.Lock() for _ in range(61)]
        self._file: IO[bytes] | None = None
        self._offsets: dict[Hashable, int] = {}
        self._oldest_first: deque[Hashable] = deque()
        self._written_before: dict[Hashable, int] = {}
        self._capacity, self._most, self._head, self._written = FIRST_SPILL_BYTES, 0, 0, 0

    def claim(self, key: Hashable) -> threading.Lock:
        """To be held while making something, so that other threads do not make it too."""
        return self._claims[hash(key) % len(self._claims)]

    def put(self, key: Hashable, values: Array, room: int = 0) -> None:
        """`room` is the size of all that will be put with it."""
        with self._lock:
            if key in self._offsets:
                return
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                free = shutil.disk_usage(tempfile.gettempdir()).free
                self._most = min(MAX_SPILL_BYTES, free // 4)
            needed = self._written - self._written_before.get(key, self._written)
            # What was last wanted longer ago than any spill could hold belongs to another pass.
            needed = max(2 * needed * (needed < self._most), 2 * room)
            self._capacity = min(max(self._capacity, needed), self._most)
            if self._head + values.nbytes > self._capacity:
                self._drop(self._head, self._written)
                self._head = 0
            self._drop(self._head, self._head + values.nbytes)
            try:
                self._file.seek(self._head)
                self._file.write(values.data)
                self._file.flush()
            except OSError as error:
                raise StandwiseError(
                    f"{tempfile.gettempdir()} cannot hold the image's rows: {error.strerror}. "
                    "Set TMPDIR to a folder with more room."
                ) from error
            self._offsets[key], self._written_before[key] = self._head, self._written
            self._oldest_first.append(key)
            self._head, self._written = self._head + values.nbytes, self._written + values.nbytes

    def _drop(self, start: int, end: int) -> None:
        while self._oldest_first and start <= self._offsets[self._oldest_first[0]] < end:
            del self._offsets[self._oldest_first.popleft()]

    def get(self, key: Hashable, start: int, out: Array) -> bool:
        """Fill `out` from the byte `start` of an array, if it is still here."""
        with self._lock:
            if self._file is None or key not in self._offsets:
                return False
            self._file.seek(self._offsets[key] + start)
            self._file.readinto(out.data)  # type: ignore[attr-defined]
            return True

    def close(self) -> None:
        if self._file:
            self._file.close()

    __del__ = close
