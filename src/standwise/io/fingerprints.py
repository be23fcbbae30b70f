"""Digests that tell whether inputs have changed since an earlier run."""

import glob
import hashlib
import os
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from standwise.errors import StandwiseError
from standwise.io import urls
from standwise.io.input_registry import get_registry
from standwise.io.paths import data_file
from standwise.io.rasters.handles import Handles

# Files that change how another is read. Their names replace its suffix, or follow it.
SIDE_SUFFIXES = (".prj", ".hdr", ".wld", ".tfw", ".jgw", ".pgw", ".j2w", ".dbf", ".shx", ".cpg")
SIDE_ENDINGS = (".aux.xml", ".msk", ".ovr", ".hdr", "-wal")


def digest(*parts: Any) -> str:
    """Of values whose `repr` shows all of them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def fingerprint(given: Any) -> str:
    """A digest that changes when an input does: a file, folder, glob, URL or list of them.

    Files are known by their paths, sizes and times, and by those of their side files. A choice
    after a colon, as in `cover.tif:forest`, counts too. What does not exist is known by its name.
    """
    if isinstance(given, list | tuple):
        return digest(*map(fingerprint, given))
    if urls.is_url(given):
        return digest(_url_stamp(given))
    path = Path(given).expanduser().absolute()
    if path.is_file():
        return digest(_stamps(path))
    if path.is_dir():
        found = list(path.rglob("*"))
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        before, _, choice = str(path).rpartition(":")
        if not found and len(before) > 1:
            return digest(fingerprint(before), choice)
    files = sorted(file for file in found if file.is_file() and file.name[0] != ".")
    return digest(str(path), [_stamps(file) for file in files])


def _stamps(path: Path) -> list[Any]:
    stats, source_urls = stat_dependencies(path)
    # A copy can preserve mtime, but not ctime. On Windows, ctime is the time of creation.
    stamps = [
        (name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()
    ]
    return [*stamps, *map(_url_stamp, source_urls)]


def stat_dependencies(path: Path) -> tuple[dict[str, os.stat_result], list[str]]:
    """Return the stats of `path`, its sidecars and a VRT's local sources, and a VRT's URLs."""
    stats: dict[str, os.stat_result] = {}
    source_urls: list[str] = []
    queue, visited_vrts = [path], set()
    for file in queue:
        name, stem = str(file), str(file).removesuffix(file.suffix)
        names = [name, *(name + ending for ending in SIDE_ENDINGS)]
        names += [stem + cased for suffix in SIDE_SUFFIXES for cased in (suffix, suffix.upper())]
        with suppress(StandwiseError):
            names.append(str(data_file(file)))
        for candidate in names:
            with suppress(OSError):
                stats[candidate] = os.stat(candidate)  # noqa: PTH116  (faster, for many tiles)
        if file.suffix.lower() == ".vrt" and name in stats and file.resolve() not in visited_vrts:
            visited_vrts.add(file.resolve())
            with closing(Handles()) as handles, handles.borrow(name) as dataset:
                sources = dataset.files
            source_urls += filter(urls.is_url, sources)
            queue += [Path(source) for source in sources if not urls.is_url(source)]
    return stats, source_urls


def _url_stamp(url: str) -> Any:
    """The address is taken without its signature, which may be renewed between two runs."""
    answer = urls.ask(url)
    if answer and (answer.etag or answer.modified):
        get_registry().watch_url(url, answer)
    # A query may also choose the file, and two files can share a size and a date.
    if answer and (answer.etag or answer.modified) and "?" not in url:
        return urls.without_secrets(url), answer

    # GDAL alone may hold the keys, and it shows no dates: the header and one block must do.
    def read_stamp(dataset: Any) -> Any:
        rows, columns = (
            (size - 1) // side
            for size, side in zip(dataset.shape, dataset.block_shapes[0], strict=True)
        )
        # Compressed blocks move when any before them changes.
        places = [
            dataset.get_tag_item(f"BLOCK_{what}_{columns}_{rows}", "TIFF", dataset.count)
            for what in ("OFFSET", "SIZE")
        ]
        middle = dataset.read(1, window=dataset.block_window(1, rows // 2, columns // 2))
        pixels = hashlib.sha256(middle).hexdigest()
        return urls.without_secrets(url), answer, dataset.profile, dataset.tags(), places, pixels

    with closing(Handles()) as handles:
        return handles.read(url, None, read_stamp)
