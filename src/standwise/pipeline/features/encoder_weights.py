"""Finding an encoder's weights, which a model file names but does not hold."""

import hashlib
import json
import logging
import os
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from standwise.errors import StandwiseError
from standwise.values import Value

DEFAULT_WEIGHTS = "facebook/dinov2-small"
FOLDER_VARIABLE = "STANDWISE_ENCODER"
PREPROCESSOR = "preprocessor_config.json"
# Safetensors hold only numbers, where PyTorch's own files can hold code.
FILES = ("config.json", PREPROCESSOR, "*.safetensors", "*.safetensors.index.json")
log = logging.getLogger(__name__)


class Weights(Value):
    name: str  # on the hub, or a folder's full path
    revision: str | None  # the hub's commit; a folder has none
    checksum: str  # SHA-256 of its files, by which a copy elsewhere is known


def find_weights(name: str | None, revision: str | None) -> Weights:
    _require_libraries()
    local = name or os.environ.get(FOLDER_VARIABLE)
    if local and (Path(local).expanduser().is_dir() or not name):
        folder = Path(local).expanduser().resolve()
        weights = Weights(name=str(folder), revision=None, checksum=_checksum(folder))
    else:
        name = name or DEFAULT_WEIGHTS
        folder = _fetch_snapshot(name, revision)
        weights = Weights(name=name, revision=folder.name, checksum=_checksum(folder))
    if not (folder / PREPROCESSOR).is_file():
        log.info("%s has no %s, so colours are scaled as for ImageNet.", weights.name, PREPROCESSOR)
    return weights


def folder_of(weights: Weights) -> Path:
    """Where exactly these weights are on this computer."""
    _require_libraries()
    copy = Path(os.environ.get(FOLDER_VARIABLE) or weights.name).expanduser()
    if _matches_checksum(copy, weights.checksum):
        return copy
    folder = Path(weights.name)
    if weights.revision:
        folder = _find_snapshot(weights.name, weights.revision, weights.checksum)
    if not _matches_checksum(folder, weights.checksum):
        raise StandwiseError(
            f"The encoder that the model learned with, {weights.name}, is gone or has changed. "
            f"Set {FOLDER_VARIABLE} to a folder that holds the same weights."
        )
    return folder


def _require_libraries() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise StandwiseError(
            'The encoder needs PyTorch and transformers: run pip install ".[nn]" in the standwise '
            "checkout."
        )


@cache
def _find_snapshot(name: str, revision: str, checksum: str) -> Path:
    """Return the cached snapshot if it has the files of `checksum`, or else a complete one."""
    directory = _find_cached_snapshot(name, revision)
    if directory and _matches_checksum(directory, checksum):
        return directory
    return _fetch_snapshot(name, revision)


@cache
def _fetch_snapshot(name: str, revision: str | None) -> Path:
    """Return a complete snapshot. The hub is asked only for what is not in its cache.

    Other programs cache only the files that they use, and an interrupted download leaves some.
    """
    from huggingface_hub import snapshot_download

    directory = _find_cached_snapshot(name, revision)
    if directory and _has_weights(directory) and _has_settled_preprocessor(name, directory):
        return directory
    log.info("Fetching the encoder %s from Hugging Face.", name)
    try:
        commit = directory.name if directory else revision
        directory = Path(snapshot_download(name, revision=commit, allow_patterns=list(FILES)))
        # With no network, that call returns the incomplete snapshot again, and this one raises.
        _fetch_preprocessor(name, directory)
    except Exception as error:  # the hub passes on the errors of whichever client it uses
        cause = type(error).__name__
    else:
        if _has_weights(directory):
            return directory
        cause = "it has no complete safetensors weights"
    raise StandwiseError(
        f"The encoder {name} is not a folder, and could not be fetched from Hugging Face "
        f"({cause}). With no network, copy its config.json, preprocessor_config.json and "
        f"model.safetensors to a folder, and set {FOLDER_VARIABLE} to that folder, or in training "
        "give -f encoder:weights=FOLDER."
    )


def _find_cached_snapshot(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import snapshot_download

    try:
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=list(FILES), local_files_only=True
            )
        )
    except OSError, ValueError:  # it is not cached, or `name` is not a valid repository id
        return None


def _has_weights(directory: Path) -> bool:
    """Return whether `directory` has a configuration and every shard of the weights."""
    names = {path.name for path in directory.glob("*.safetensors") if path.is_file()}
    index_paths = list(directory.glob("*.safetensors.index.json"))
    try:
        shards = {
            shard
            for path in index_paths
            for shard in json.loads(path.read_bytes())["weight_map"].values()
        }
    except ValueError, KeyError:
        return False
    return bool(names) and shards <= names and (directory / "config.json").is_file()


def _has_settled_preprocessor(name: str, snapshot: Path) -> bool:
    """Return whether the preprocessor file is cached, or the cache knows that there is none."""
    from huggingface_hub import try_to_load_from_cache

    return (snapshot / PREPROCESSOR).is_file() or (
        try_to_load_from_cache(name, PREPROCESSOR, revision=snapshot.name) is not None
    )


def _fetch_preprocessor(name: str, snapshot: Path) -> None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    if not _has_settled_preprocessor(name, snapshot):
        with suppress(RemoteEntryNotFoundError):
            hf_hub_download(name, PREPROCESSOR, revision=snapshot.name)


def find_preprocessor(directory: Path, checksum: str) -> Path | None:
    """Return the preprocessor file in `directory`, if it is among the files of `checksum`."""
    path = directory / PREPROCESSOR
    return path if path.is_file() and _checksum(directory) == checksum else None


def _matches_checksum(directory: Path, checksum: str) -> bool:
    """A model that was trained without the preprocessor file also accepts a copy that has it."""
    return _has_weights(directory) and (
        _checksum(directory) == checksum or _checksum(directory, PREPROCESSOR) == checksum
    )


def _checksum(directory: Path, excluded_name: str = "") -> str:
    if not _has_weights(directory):
        raise StandwiseError(
            f"{directory} holds no encoder: it needs config.json and model.safetensors."
        )
    files = [file for pattern in FILES for file in sorted(directory.glob(pattern))]
    return _digest(
        tuple((file, file.stat().st_mtime_ns) for file in files if file.name != excluded_name)
    )


@cache
def _digest(files: tuple[tuple[Path, int], ...]) -> str:
    digest = hashlib.sha256()
    for path, _ in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
