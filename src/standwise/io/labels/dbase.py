"""Shapefiles and bare dBASE tables, whose text may be in an undeclared encoding."""

from contextlib import suppress
from functools import partial
from typing import Any

import pyogrio

from standwise.io.tables.text import (
    create_decoding_error,
    detect_encoding,
    get_requested_encoding,
    record_encoding_guess,
)

# Maps every byte to one character, so the bytes can be recovered.
_RAW_ENCODING = "ISO-8859-1"


def read_dbase_layer(address: str, file_name: str, has_cpg: bool) -> tuple[Any, tuple[str, ...]]:
    """Return the frame at a GDAL `address`, and a note if its encoding was guessed.

    The encoding is the first of: UTF-8 if the text is valid in it, that of the .cpg file,
    `--encoding`, the code page in the table's header, and a guess.
    """
    read = partial(pyogrio.read_dataframe, address, on_invalid="fix")
    with suppress(UnicodeDecodeError):
        return read(encoding="UTF-8"), ()
    # GDAL reports UTF-8 for every encoding that it converts itself.
    is_declared = pyogrio.read_info(address)["encoding"] == "UTF-8"
    if is_declared and has_cpg:
        return read(), ()
    if is_declared and not get_requested_encoding():
        # Many programs write the same code page whatever the text, so it counts as a guess.
        encoding, frame = "its header's code page", read()
    else:
        raw_text = _join_text(read(encoding=_RAW_ENCODING, read_geometry=False))
        encoding = detect_encoding(raw_text.encode(_RAW_ENCODING))
        try:
            frame = read(encoding=encoding)
        except UnicodeError:
            raise create_decoding_error(file_name, encoding) from None
    return frame, record_encoding_guess(file_name, encoding, _join_text(frame))


def _join_text(frame: Any) -> str:
    columns = (frame[name].tolist() for name in frame.columns if frame[name].dtype.kind == "O")
    cells = (cell for column in columns for cell in column if isinstance(cell, str))
    return "\n".join([*frame.columns, *cells])
