"""The finished tiles of a run, in one file that only grows.

Each record carries a checksum, so one that a kill, a full disk or a power cut left incomplete is
known, and nothing need be forced to the disk while the run goes.
"""

import json
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

HEAD = struct.Struct("<IQ")  # the checksum and length of what follows
NOTE_LENGTH = struct.Struct("<Q")


def make_record(note: Any, contents: Sequence[bytes]) -> bytes:
    """A note that JSON can hold, and some bytes. The costly part of writing, so workers do it."""
    text = json.dumps(note).encode()
    parts, checksum = [NOTE_LENGTH.pack(len(text)), text, *contents], 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([HEAD.pack(checksum, sum(map(len, parts))), *parts])


class Journal:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def recover(self) -> Iterator[tuple[Any, int]]:
        """As `add`, for each sound record. The first that is not, and all after it, are cut off."""
        start, size = 0, self._file.seek(0, 2)
        while start + HEAD.size <= size:
            checksum, length = HEAD.unpack(self.read(start, HEAD.size))
            if not NOTE_LENGTH.size <= length <= size - start - HEAD.size:
                break
            body = self.read(start + HEAD.size, length)
            if zlib.crc32(body) != checksum:
                break
            yield _opened(memoryview(body), start + HEAD.size)
            start += HEAD.size + length
        self._file.truncate(start)

    def add(self, record: bytes) -> tuple[Any, int]:
        """Returns the record's note, and the place of its bytes."""
        start = self._file.seek(0, 2)
        self._file.write(record)
        self._file.flush()
        return _opened(memoryview(record)[HEAD.size :], start + HEAD.size)

    def spill(self, content: bytes) -> int:
        """Keep bytes for this run only, after the last record. Returns their place."""
        start = self._file.seek(0, 2)
        self._file.writelines([HEAD.pack(0, 0), content])
        return start + HEAD.size

    def read(self, place: int, size: int) -> bytes:
        self._file.seek(place)
        return self._file.read(size)


def _opened(body: memoryview, place: int) -> tuple[Any, int]:
    end = NOTE_LENGTH.size + NOTE_LENGTH.unpack_from(body)[0]
    return json.loads(bytes(body[NOTE_LENGTH.size : end])), place + end
