"""Open rasters, lent to one thread at a time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import rasterio
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile

from standwise.errors import StandwiseError
from standwise.io import urls
from standwise.io.paths import VECTOR_SUFFIXES, file_name
from standwise.io.rasters.lost_tags import check_tags
from standwise.io.rasters.spill import Spill

MAX_IDLE = 32
MAX_ATTEMPT_COUNT = 4


class _TransferError(StandwiseError):
    """A read failed although the file's server answers, so another attempt may succeed."""


class Handles:
    """A handle that two threads share returns wrong pixels with no error, so each has its own.

    With `memory`, every path stands for that file. A pickled copy opens its own handles.
    """

    def __init__(self, memory: MemoryFile | bytes | None = None) -> None:
        self.memory = MemoryFile(memory) if isinstance(memory, bytes) else memory
        self.spill = Spill()
        self._idle: list[tuple[tuple[str, int | None], Any]] = []
        self._lock = threading.Lock()
        self._failed_opens: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Handles, (None if self.memory is None else bytes(self.memory.getbuffer()),)

    def read[Result](
        self, path: str, overview: int | None, function: Callable[[Any], Result]
    ) -> Result:
        """Call `function` on the open dataset, and again on a new handle if a transfer fails.

        GDAL itself repeats a request that is refused, but not one that is cut off in its body.
        """
        for _ in range(MAX_ATTEMPT_COUNT):
            try:
                with self.borrow(path, overview) as dataset:
                    return function(dataset)
            except _TransferError as error:
                message = str(error)
        raise StandwiseError(
            f"{message.rstrip('.')}. It failed {MAX_ATTEMPT_COUNT} times: either the connection to "
            "the server keeps dropping, or the file is damaged. Run the command again, or download "
            "the file."
        )

    @contextmanager
    def borrow(self, path: str, overview: int | None = None) -> Iterator[Any]:
        key = path, overview
        with self._lock:
            place = next((at for at, (idle, _) in enumerate(self._idle) if idle == key), None)
            dataset = None if place is None else self._idle.pop(place)[1]
        try:
            settings = _settings(path)
            if path in self._failed_opens:
                settings |= urls.NO_HEAD_REQUESTS
            with rasterio.Env(**settings) if settings else nullcontext(), check_tags():
                dataset = dataset or self._open(path, overview)
                yield dataset
        except RasterioError as error:
            paths = [path]
            if dataset is not None and not dataset.closed:
                paths += dataset.files if dataset.driver == "VRT" else []
                dataset.close()  # its cache may hold half-read blocks
            fault = urls.fault(path) if urls.is_remote(path) else None
            cause = fault or urls.hiding_secrets_of(paths, str(error.__cause__ or error))
            if dataset is None and file_name(path).lower().endswith(tuple(VECTOR_SUFFIXES)):
                cause = fault or "a raster, such as a GeoTIFF, is required here, not a vector file."
            message = f"{file_name(path)} cannot be read: {cause}"
            if fault or not any(map(urls.is_remote, paths)):
                raise StandwiseError(message) from None
            if dataset is None or len(paths) > 1:  # a VRT opens its sources as it reads them
                self._failed_opens.add(path)
            raise _TransferError(message) from None
        finally:
            with self._lock:
                if dataset is not None and not dataset.closed:
                    self._idle.append((key, dataset))
                if len(self._idle) > MAX_IDLE:
                    self._idle.pop(0)[1].close()

    def _open(self, path: str, overview: int | None) -> Any:
        if self.memory is not None:
            return rasterio.open(self.memory.name)
        options = {} if overview is None else {"overview_level": overview}
        return rasterio.open(urls.gdal_path(path) if urls.is_url(path) else path, **options)

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()
        self.spill.close()
        if self.memory is not None:
            self.memory.close()


def _settings(path: str) -> dict[str, str]:
    settings = urls.gdal_settings(path)
    if path.lower().endswith((".jpg", ".jpeg")):
        # libjpeg only warns of damage, and fills the rest of the picture with grey.
        settings["GDAL_ERROR_ON_LIBJPEG_WARNING"] = "TRUE"
    return settings
