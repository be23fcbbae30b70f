"""Libraries' warnings that tell a user nothing."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from rasterio.errors import NotGeoreferencedWarning


@contextmanager
def quietly() -> Iterator[None]:
    """For the whole process, so not to be entered by each thread."""
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        yield
