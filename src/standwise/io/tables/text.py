"""Users' text files, in whatever encoding they were saved, and the `--encoding` option."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from pathlib import PurePath

lazy import chardet

from standwise.errors import StandwiseError, listed
from standwise.io.paths import VECTOR_SUFFIXES
from standwise.parallel import setting

# Those that spreadsheets save. Among all, a sheet with few accents too often fits an obsolete one.
_ENCODINGS = [
    *["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman"],
    *["gb18030", "big5hkscs", "cp932", "cp949", "cp874", *(f"cp125{n}" for n in range(9))],
]
_requested_encoding: ContextVar[str | None] = ContextVar("requested_encoding", default=None)
# By file name, the note on each encoding that this run has guessed.
_guess_notes: ContextVar[dict[str, str] | None] = ContextVar("guess_notes", default=None)


@contextmanager
def use_encoding(encoding: str | None) -> Iterator[None]:
    """Decode text that is not Unicode as `encoding`. None keeps the current choice."""
    if encoding is not None:
        try:
            "a".encode(encoding := str(encoding))
        except LookupError, ValueError:
            raise StandwiseError(
                f"--encoding {encoding} is not a known encoding, such as cp1252, cp1251 or gbk."
            ) from None
    with setting(_requested_encoding, encoding or _requested_encoding.get()):
        yield


@contextmanager
def track_encoding_guesses() -> Iterator[dict[str, str]]:
    """Yield the notes on guessed encodings by file name, and append them to any error.

    A wrong guess shows up far from the read, as a missing column, a failed join or an unknown name.
    """
    notes: dict[str, str] = {}
    with setting(_guess_notes, notes):
        try:
            yield notes
        except StandwiseError as error:
            error.args = ("\n".join([str(error), *notes.values()]),)
            raise


def list_doubtful_names(names: Iterable[str], file_name: str) -> list[str]:
    """Return the `names`, read from `file_name`, whose spelling depends on a guessed encoding."""
    is_guessed = file_name in (_guess_notes.get() or {})
    return [name for name in names if is_guessed and not name.isascii()]


def get_requested_encoding() -> str | None:
    return _requested_encoding.get()


def detect_encoding(data: bytes) -> str:
    """Return the Unicode encoding of `data`, or else that of `--encoding`, or else a guess."""
    detected = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    encoding = detected["encoding"] or "utf-8"
    return encoding if _is_unicode(encoding) else _requested_encoding.get() or encoding


def decode_text(data: bytes, file_name: str) -> tuple[str, tuple[str, ...]]:
    """Return the text of a file, and a note if its encoding was guessed."""
    encoding = detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeError:
        raise create_decoding_error(file_name, encoding) from None
    return text, record_encoding_guess(file_name, encoding, text)


def create_decoding_error(file_name: str, encoding: str) -> StandwiseError:
    if PurePath(file_name).suffix.lower() in VECTOR_SUFFIXES and _is_unicode(encoding):
        return StandwiseError(
            f"{file_name} is a vector file, but a sheet (such as .csv) is required here. "
            "Export its attribute table as one."
        )
    if encoding == _requested_encoding.get():
        return StandwiseError(f"{file_name} cannot be decoded with --encoding {encoding}.")
    return StandwiseError(f"{file_name} is not text, or is damaged or cut short. Save it again.")


def record_encoding_guess(file_name: str, encoding: str, text: str) -> tuple[str, ...]:
    """Return a note that quotes `text`, unless `encoding` is Unicode or was requested."""
    if _is_unicode(encoding) or _requested_encoding.get() or text.isascii():
        return ()
    cells = (match[0].strip() for match in re.finditer(r"[^,;|\t\r\n]+", text))
    examples = dict.fromkeys(islice((cell for cell in cells if not cell.isascii()), 200))
    note = (
        f"{file_name} is not UTF-8, and its encoding was guessed to be {encoding}: "
        f"{listed(list(examples)[:3])[:100]}. If that is misspelt, name the encoding with "
        "--encoding, such as cp1252 (Western European), cp1250, cp1251, gbk or cp932."
    )
    if (notes := _guess_notes.get()) is not None:
        notes[file_name] = note
    return (note,)


def _is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith(("utf", "ascii"))
