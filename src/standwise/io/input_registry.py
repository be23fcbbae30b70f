"""The files that the running command reads, so that none is replaced or changes unnoticed.

`io/paths.py` and `io/scenes/source.py` register each input, and `io/writing/outputs.py` consults
the registry before it publishes. Outside `track_inputs`, nothing is recorded.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from standwise.errors import StandwiseError, listed
from standwise.io import urls
from standwise.parallel import setting

FileId = tuple[int, int]  # device and inode, which links and other spellings of a path share
# A GIS writes these when it only displays a file. Their metadata is read once, on opening.
VIEWER_SUFFIXES = (".aux.xml", "-wal")


class InputChangedError(StandwiseError):
    """An input changed while it was being read, so the results so far are invalid."""


@dataclass
class InputRegistry:
    command: str = ""
    input_ids: set[FileId] = field(default_factory=set)
    output_paths: dict[FileId, Path] = field(default_factory=dict)
    dependencies: dict[str, list[str]] = field(default_factory=dict)
    file_stats: dict[str, os.stat_result] = field(default_factory=dict)
    url_validators: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)

    def add_inputs(self, paths: Iterable[Path | str]) -> None:
        """Protect `paths` and their dependencies. Raise if one is a reserved output."""
        absolute_paths = (str(Path(path).absolute()) for path in paths)
        names = (name for path in absolute_paths for name in self.dependencies.get(path, [path]))
        for file_id in filter(None, map(_read_file_id, names)):
            if file_id in self.output_paths:
                raise _create_input_error(self.output_paths[file_id])
            self.input_ids.add(file_id)

    def watch_inputs(self, paths: Iterable[Path]) -> None:
        """Record the stats of files that are read piecewise, their sidecars and VRT sources."""
        # That module resolves paths, and so imports this one.
        from standwise.io.fingerprints import stat_dependencies

        for path in paths:
            if str(path.absolute()) in self.dependencies:
                continue
            stats, _ = stat_dependencies(path.absolute())
            self.dependencies[str(path.absolute())] = list(stats)
            for name, stat in stats.items():
                if not name.endswith(VIEWER_SUFFIXES):
                    self.file_stats.setdefault(name, stat)

    def watch_url(self, url: str, response: urls.Answer) -> None:
        self.url_validators.setdefault(url, (response.etag, response.modified))

    def is_input(self, path: Path) -> bool:
        return _read_file_id(path) in self.input_ids

    def reserve_outputs(self, paths: Iterable[Path]) -> Callable[[], None]:
        """Raise if one of `paths` is or later becomes an input. Return a function to undo this."""
        reserved = {file_id: path for path in paths if (file_id := _read_file_id(path))}
        for file_id, path in reserved.items():
            if file_id in self.input_ids:
                raise _create_input_error(path)
        self.output_paths |= reserved

        def release_outputs() -> None:
            for file_id in reserved:
                self.output_paths.pop(file_id, None)

        return release_outputs

    def check_unchanged(self, include_urls: bool = True) -> None:
        """Raise `InputChangedError` if a watched file or URL differs from when it was added."""
        changed = [name for name, stat in self.file_stats.items() if _has_changed(name, stat)]
        for url, validators in self.url_validators.items() if include_urls else ():
            response = urls.ask(url)
            # An expired signature or a network error gives no validators, and proves no change.
            current = (response.etag, response.modified) if response else ()
            if any(current) and current != validators:
                changed.append(urls.without_secrets(url))
        if changed:
            raise InputChangedError(
                f"{listed(changed, 5)} changed during the run, so the results could mix old and "
                "new data, and were discarded. Run the command again."
            )


_registry: ContextVar[InputRegistry | None] = ContextVar("input_registry", default=None)


def track_inputs(command: str) -> AbstractContextManager[None]:
    """Give `command` a registry. One that another command runs also protects that one's inputs."""
    return setting(_registry, InputRegistry(command, set(get_registry().input_ids)))


def get_registry() -> InputRegistry:
    return _registry.get() or InputRegistry()


def _read_file_id(path: Path | str) -> FileId | None:
    try:
        stat = os.stat(path)  # noqa: PTH116  (many times faster, for thousands of tiles)
    except OSError:
        return None
    # Some network file systems give every file the inode 0.
    return stat.st_dev, stat.st_ino or hash(os.path.normcase(os.path.realpath(path)))


def _has_changed(name: str, before: os.stat_result) -> bool:
    try:
        after = os.stat(name)  # noqa: PTH116
    except OSError:
        return True
    if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
        return True
    # ctime reveals a write whose mtime was restored, but chmod, chown and ln also update it.
    metadata = {(stat.st_mode, stat.st_uid, stat.st_gid, stat.st_nlink) for stat in (before, after)}
    return before.st_ctime_ns != after.st_ctime_ns and len(metadata) == 1


def _create_input_error(path: Path) -> StandwiseError:
    return StandwiseError(f"{path} is an input, and would be replaced. Choose another -o.")
