"""Checks that the records which a LAS or LAZ header claims fit in its file.

laspy trusts the counts, and would loop over billions of absent records.
"""

import struct
from pathlib import Path

HEADER_BYTES, VLR_HEADER_BYTES, EVLR_HEADER_BYTES = 375, 54, 60
COMPRESSED_FLAG = 0x80
MAX_POINTS_PER_BYTE = 1000  # LAZ needs several bytes for a real point


def has_complete_records(path: Path) -> bool:
    """Return whether the file is long enough for its VLRs, points and extended VLRs."""
    file_bytes = path.stat().st_size
    with path.open("rb") as stream:

        def read_integer(byte_offset: int, signed: bool) -> int:
            stream.seek(byte_offset)
            return int.from_bytes(stream.read(8), "little", signed=signed)

        header = stream.read(HEADER_BYTES).ljust(HEADER_BYTES, b"\0")
        points_start, vlr_count, format_id, record_bytes, point_count = struct.unpack_from(
            "<IIBHI", header, 96
        )
        evlr_offset = evlr_count = 0
        if header[25] >= 4:  # the minor version
            evlr_offset, evlr_count, point_count = struct.unpack_from("<QIQ", header, 235)
        if not vlr_count * VLR_HEADER_BYTES <= points_start <= file_bytes:
            return False

        points_end = points_start + point_count * record_bytes
        if point_count and format_id & COMPRESSED_FLAG:
            # Compressed points begin with the offset of the chunk table that follows them.
            points_end = max(points_start, read_integer(points_start, signed=True)) + 8
        if points_end > file_bytes or point_count > MAX_POINTS_PER_BYTE * file_bytes:
            return False

        for index in range(evlr_count):
            if evlr_offset + (evlr_count - index) * EVLR_HEADER_BYTES > file_bytes:
                return False
            evlr_offset += EVLR_HEADER_BYTES + read_integer(evlr_offset + 20, signed=False)
        return not evlr_count or evlr_offset <= file_bytes
