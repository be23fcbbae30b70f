"""The bytes of a Cloud-Optimised BigTIFF, around blocks that are already compressed.

GDAL's own driver visits every pixel of the bounding box, and cannot take compressed blocks. It
still writes the tags that describe the data, on a small sample file.
"""

import struct
from collections.abc import Callable, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from standwise.arrays import Integers
from standwise.io.grid import Window

SUBFILE_TYPE, WIDTH, HEIGHT, BLOCK_OFFSETS, BLOCK_SIZES = 254, 256, 257, 324, 325
# Of the tags from here up, GeoTIFF's and GDAL's, an overview repeats only nodata.
FIRST_PRIVATE, NODATA = 32768, 42113
LONG, LONG8 = 4, 16
TYPE_BYTES = {1: 1, 2: 1, 3: 2, LONG: 4, 5: 8, 12: 8, LONG8: 8}
ENTRY = struct.Struct("<HHQ8s")
# By this text GDAL knows a COG, and that it can fetch a block without its place in the index.
LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
PREAMBLE = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n" % len(LAYOUT) + LAYOUT
INDEX_BYTES = 12  # for each block, with data or without
INDEX_CHUNK = 1 << 16


class Tag(NamedTuple):
    kind: int
    length: int
    content: bytes  # its values if they fit in 8 bytes, and otherwise where they are


class Level(NamedTuple):
    window: Window
    # A row for each block that has data, in reading order: top, left, place in the store, bytes.
    blocks: Integers


def write_tiff(
    file: BinaryIO,
    sample: bytes,
    side: int,
    levels: Sequence[Level],
    fetch: Callable[[int, int], bytes],
) -> None:
    """Directories, then the index of blocks, then the blocks from the smallest overview up."""
    tags = _tags_of(sample)
    shared = {code: tag for code, tag in tags.items() if code < FIRST_PRIVATE or code == NODATA}
    directories = [tags, *(shared | {SUBFILE_TYPE: _long(1)} for _ in levels[1:])]
    starts = [_even(16 + len(PREAMBLE))]
    for directory in directories:
        starts.append(starts[-1] + len(_directory(directory, 0, 0)))
    across = [-(-level.window.columns // side) for level in levels]
    counts = [-(-level.window.rows // side) * n for level, n in zip(levels, across, strict=True)]
    indexes = (starts[-1] + INDEX_BYTES * np.cumsum([0, *counts])).tolist()
    spans = [int(level.blocks[:, 3].sum()) + 8 * len(level.blocks) for level in levels]

    file.write(struct.pack("<2sHHHQ", b"II", 43, 8, 0, starts[0]) + PREAMBLE)
    for at, ((window, blocks), count) in enumerate(zip(levels, counts, strict=True)):
        numbers, sizes = blocks[:, 0] // side * across[at] + blocks[:, 1] // side, blocks[:, 3]
        offsets = indexes[-1] + sum(spans[at + 1 :]) + np.cumsum(sizes + 8) - sizes - 4
        own = {
            WIDTH: _long(window.columns),
            HEIGHT: _long(window.rows),
            BLOCK_OFFSETS: _index(file, indexes[at], LONG8, count, numbers, offsets),
            BLOCK_SIZES: _index(file, indexes[at] + 8 * count, LONG, count, numbers, sizes),
        }
        following = starts[at + 1] if at + 1 < len(levels) else 0
        file.seek(starts[at])
        file.write(_directory(directories[at] | own, starts[at], following))
    file.seek(indexes[-1])
    for level in reversed(levels):
        for place, size in level.blocks[:, 2:]:
            content = fetch(int(place), int(size))
            file.writelines([struct.pack("<I", size), content, content[-4:]])


def _tags_of(sample: bytes) -> dict[int, Tag]:
    """Each with its values."""
    (start,) = struct.unpack_from("<Q", sample, 8)
    tags = {}
    for number in range(struct.unpack_from("<Q", sample, start)[0]):
        code, kind, length, content = ENTRY.unpack_from(sample, start + 8 + number * ENTRY.size)
        if (size := length * TYPE_BYTES[kind]) > 8:
            content = sample[int.from_bytes(content, "little") :][:size]
        tags[code] = Tag(kind, length, content)
    return tags


def _directory(tags: dict[int, Tag], start: int, following: int) -> bytes:
    """The entries, and after them the values that are too long for an entry."""
    entries, values = struct.pack("<Q", len(tags)), b""
    for code, (kind, length, content) in sorted(tags.items()):
        if len(content) > 8:
            place = start + 16 + len(tags) * ENTRY.size + len(values)
            values += content.ljust(_even(len(content)), b"\0")
            content = struct.pack("<Q", place)
        entries += ENTRY.pack(code, kind, length, content)
    return entries + struct.pack("<Q", following) + values


def _index(
    file: BinaryIO, start: int, kind: int, count: int, numbers: Integers, values: Integers
) -> Tag:
    """Write a value for every block. It is 0 for those with no data, which are nodata to GDAL."""
    file.seek(start)
    for first in range(0, count, INDEX_CHUNK):
        chunk = np.zeros(min(INDEX_CHUNK, count - first), f"<u{TYPE_BYTES[kind]}")
        present = slice(*np.searchsorted(numbers, [first, first + INDEX_CHUNK]))
        chunk[numbers[present] - first] = values[present]
        file.write(chunk.data)
    fits = count * TYPE_BYTES[kind] <= 8
    return Tag(kind, count, chunk.tobytes() if fits else struct.pack("<Q", start))


def _long(value: int) -> Tag:
    return Tag(LONG, 1, struct.pack("<I", value))


def _even(number: int) -> int:
    return number + number % 2
