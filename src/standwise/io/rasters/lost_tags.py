"""TIFF tags that could not be read, of which libtiff only warns.

A file or a transfer that ends within its tags would otherwise open without its scale, nodata value
or georeference.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rasterio.errors import RasterioIOError

_WARNING = re.compile(r'IO error during reading of "((?:GDAL|Geo|Color|JPEG|Strip|Tile)\w*)"')
_lost_tags: ContextVar[list[str] | None] = ContextVar("lost_tags", default=None)


def _record_lost_tag(record: logging.LogRecord) -> bool:
    if (tags := _lost_tags.get()) is not None and (match := _WARNING.search(record.getMessage())):
        tags.append(match[1])
    return True


# rasterio passes on GDAL's warnings only through this logger.
logging.getLogger("rasterio._env").addFilter(_record_lost_tag)


@contextmanager
def check_tags() -> Iterator[None]:
    """Raise `RasterioIOError` on exit if this thread opened a TIFF with an unreadable tag."""
    tags: list[str] = []
    with _lost_tags.set(tags):
        yield
    if tags:
        raise RasterioIOError(f"it ends within its tag {tags[0]}")
