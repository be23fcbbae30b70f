"""The one place where work is spread over threads or a cluster, and its progress shown."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import count
from threading import Event
from typing import Any, cast

# Given a step's title and its number of parts, a context whose value is told of progress: the
# parts that have just ended, and the epochs trained so far.
Display = Callable[[str, int | None], AbstractContextManager[Callable[[int, int], None]]]
# A generator function that stands in for `in_parallel`.
Spread = Callable[[Callable[[Any], Any], Iterable[Any], str], Iterator[Any]]


def _no_display(title: str, total: int | None) -> AbstractContextManager[Any]:
    return nullcontext(lambda parts, epochs: None)


display: ContextVar[Display] = ContextVar("display", default=_no_display)
worker_count: ContextVar[int] = ContextVar("worker_count", default=1)
cluster: ContextVar[Spread | None] = ContextVar("cluster", default=None)
carried: ContextVar[tuple[Callable[[], AbstractContextManager[Any]], ...]] = ContextVar(
    "carried", default=()
)
_in_task = ContextVar("in_task", default=False)
on_epoch: ContextVar[Callable[[], None]] = ContextVar("on_epoch", default=lambda: None)


def epoch_done() -> None:
    """Networks call this as they train, so that a long fit shows progress and can be stopped."""
    on_epoch.get()()


@contextmanager
def setting[Item](variable: ContextVar[Item], value: Item) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def use_workers(workers: int | None) -> AbstractContextManager[None]:
    """Give `in_parallel` this many threads: by default, the cores that this process may use."""
    from joblib import cpu_count

    return setting(worker_count, workers or cpu_count())


def in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], title: str
) -> Iterator[Result]:
    """Results in the items' order, with only a few waiting in memory at any time."""
    from threadpoolctl import threadpool_limits

    if _in_task.get():
        yield from map(function, items)
        return
    workers = worker_count.get()
    pool = ThreadPoolExecutor(workers)
    waiting: deque[Future[Result]] = deque()
    total = len(items) if isinstance(items, Sized) else None
    epochs, stopping = count(1), Event()
    with display.get()(title, total) as advance, threadpool_limits(1):

        def epoch() -> None:
            if stopping.is_set():
                raise CancelledError
            advance(0, next(epochs))

        def run(item: Item) -> Result:
            on_epoch.set(epoch)
            return function(item)

        try:
            for item in items:
                waiting.append(pool.submit(copy_context().run, run, item))
                if len(waiting) > 2 * workers:
                    yield waiting.popleft().result()
                    advance(1, 0)
            while waiting:
                yield waiting.popleft().result()
                advance(1, 0)
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)


def on_workers[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], title: str
) -> Generator[Result]:
    """As `in_parallel`, for work that may leave this machine: all of it must pickle.

    Each item gets one thread, and shows no progress of its own.
    """
    spread = cluster.get() or in_parallel
    return cast(Generator[Result], spread(partial(_as_task, function), items, title))


def _as_task[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    with setting(_in_task, True), setting(cluster, None), setting(display, _no_display):
        return function(item)


@contextmanager
def everywhere(context: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
    """Enter a context here, and around every task on a cluster. `context` must pickle."""
    with context(), setting(carried, (*carried.get(), context)):
        yield
