"""The model file: a zip of versioned JSON and plain arrays. It holds no code, and none is run."""

import json
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from standwise import limits, memory
from standwise.arrays import Array
from standwise.errors import StandwiseError
from standwise.pipeline.model import Model
from standwise.values import require
from standwise.version import VERSION

FORMAT = 2
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,  # and the next, from an array's header
    SyntaxError,
    OverflowError,
    EOFError,
    KeyError,
    TypeError,
    ValueError,
    RuntimeError,
    MemoryError,
    OSError,
)


def save_model(model: Model, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:

        def entry(name: str) -> Any:
            # A fixed date makes equal models equal files.
            header = zipfile.ZipInfo(name)
            header.compress_type, header.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
            return archive.open(header, "w", force_zip64=True)

        def store(array: Array) -> dict[str, str]:
            name = f"arrays/{len(archive.namelist())}.npy"
            with entry(name) as file:
                np.save(file, array, allow_pickle=False)
            return {"$array": name}

        content = {"format": FORMAT, "standwise": VERSION, "model": model.model_dump()}
        text = json.dumps(content, default=store, indent=1)
        with entry("model.json") as file:
            file.write(text.encode())
        _check_limits(archive, "The model")


def load_model(path: Path) -> Model:
    """Every shape and index is checked here, before any kernel sees it."""
    try:
        content = _unpack(path)
        if content["format"] > FORMAT:
            raise StandwiseError(
                f"{path.name} was saved by standwise {content['standwise']} in a newer format. "
                "Upgrade standwise to use it."
            )
        if content["format"] == 1:
            _migrate_format_1(content["model"])
        return Model.model_validate(content["model"])
    except StandwiseError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        reason = first["msg"].removeprefix("Value error, ")
        raise StandwiseError(f"{path.name} is damaged: {reason} ({place or 'model'}).") from None
    except _DAMAGE as error:
        raise StandwiseError(f"{path.name} is damaged, or is not a model file: {error}.") from None


def _migrate_format_1(fields: dict[str, Any]) -> None:
    """Add a quantity's error model: one width inside applicability, and a rising one outside."""
    if fields["target"]["kind"] == "quantity":
        fields["error_model"] = {
            "origin": 0,
            "unit": 1,
            "estimate_exponent": 0,
            "dissimilarity_exponent": 1,
            "min_dissimilarity": 1,
            "scaled_errors": fields["target"]["errors"],
        }


def _check_limits(archive: zipfile.ZipFile, name: str) -> int:
    """Returns the unpacked size."""
    entries, holder = archive.infolist(), f"{name} unpacks to"
    unpacked, text = sum(entry.file_size for entry in entries), archive.getinfo("model.json")
    limits.check_limit(len(entries) - 1, limits.MAX_MODEL_ARRAYS, holder, "arrays")
    limits.check_limit(unpacked, limits.MAX_MODEL_BYTES, holder, "bytes")
    limits.check_limit(text.file_size, limits.MAX_MODEL_JSON_BYTES, holder, "bytes of text")
    return unpacked


def _unpack(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        unpacked = _check_limits(archive, path.name)
        if unpacked > limits.MAX_MODEL_JSON_BYTES:
            ratio, holder = unpacked // path.stat().st_size, f"{path.name} unpacks to"
            limits.check_limit(ratio, limits.MAX_MODEL_PACKING, holder, "times its size")
        if unpacked > memory.working_bytes():
            raise StandwiseError(
                f"{path.name} unpacks to {memory.in_words(unpacked)}: give --memory "
                f"{memory.budget_for(2 * unpacked)} or more."
            )
        # The size that an entry states binds only these methods, and only reads of a given length.
        methods = {entry.compress_type for entry in archive.infolist()}
        require(methods <= {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}, "an unknown compression")
        unread = set(archive.namelist())

        def fetch(fields: dict[str, Any]) -> Any:
            if "$array" not in fields:
                return fields
            unread.remove(fields["$array"])  # read once, so that the limit holds
            with archive.open(fields["$array"]) as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
                # The checksum is tested at the end of an entry. Narrow types would be widened.
                require(not file.read(1) and array.itemsize >= 4, "a malformed array")
                return array

        with archive.open("model.json") as file:
            text = file.read(limits.MAX_MODEL_JSON_BYTES)
        return json.loads(text, object_hook=fetch)
