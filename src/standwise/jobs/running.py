"""What surrounds every job: threads or a cluster, GDAL's settings, open files, and plain errors."""

import errno
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import rasterio

from standwise.commands.options import SchedulerOption
from standwise.commands.request import Request
from standwise.errors import StandwiseError
from standwise.io.input_registry import track_inputs
from standwise.io.tables.text import track_encoding_guesses, use_encoding
from standwise.memory import gdal_cache_bytes, use_memory
from standwise.parallel import everywhere, use_workers
from standwise.quiet import quietly
from standwise.results import Result


def run_job(name: str, request: Request) -> Result:
    try:
        with ExitStack() as resources:
            resources.enter_context(use_workers(request.workers))
            resources.enter_context(use_encoding(getattr(request, "encoding", None)))
            encoding_notes = resources.enter_context(track_encoding_guesses())
            memory = getattr(request, "memory", None)
            resources.enter_context(everywhere(partial(_within_budget, memory)))
            resources.enter_context(quietly())
            if isinstance(request, SchedulerOption) and request.scheduler is not None:
                resources.enter_context(_cluster(request.scheduler))
            result = run_command(name, request)
            result.notes.extend([n for n in encoding_notes.values() if n not in result.notes])
    except OSError as error:
        hint = " Is it open in another program?" if isinstance(error, PermissionError) else ""
        if error.errno == errno.ENOSPC:
            hint = " Free some space, and run the same command again."
        place = f"{error.filename}: " if error.filename else ""
        raise StandwiseError(f"{place}{error.strerror or error}.{hint}") from error
    return result


def run_command(name: str, request: Request) -> Result:
    """Run the command `name` and publish its results, with the current workers and budget."""
    job = import_module(f"standwise.jobs.{name}")
    with track_inputs(name), ExitStack() as resources:
        result: Result = job.run(request, resources)
    return result


@contextmanager
def _within_budget(memory: str | None) -> Iterator[None]:
    # GDAL's cache would otherwise take a twentieth of the machine's memory.
    with use_memory(memory), rasterio.Env(GDAL_CACHEMAX=gdal_cache_bytes()):
        yield


def _cluster(scheduler: Any) -> AbstractContextManager[None]:
    if not find_spec("distributed"):
        raise StandwiseError(
            '--scheduler needs Dask: run pip install ".[cluster]" in the standwise checkout.'
        )
    from standwise.cluster import use_cluster

    return use_cluster(scheduler)
