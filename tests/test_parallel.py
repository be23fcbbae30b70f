import time
from contextlib import nullcontext
from contextvars import copy_context
from threading import Event

import pytest

from standwise.parallel import display, epoch_done, in_parallel, use_workers


def test_epochs_reach_the_display():
    told = []

    def run():
        display.set(lambda title, total: nullcontext(lambda *progress: told.append(progress)))
        list(in_parallel(lambda _: [epoch_done(), epoch_done()], range(2), "Fitting"))

    copy_context().run(run)
    assert [epochs for _, epochs in told if epochs] == [1, 2, 3, 4]
    assert sum(parts for parts, _ in told) == 2


def test_a_failure_stops_other_fits_at_their_next_epoch():
    started, finished = Event(), []

    def fit(number):
        if number == 0:
            started.wait(10)
            raise ValueError("diverged")
        for _ in range(1000):
            started.set()
            time.sleep(0.01)
            epoch_done()
        finished.append(number)

    with use_workers(2), pytest.raises(ValueError, match="diverged"):
        list(in_parallel(fit, range(2), "Fitting"))
    assert started.is_set() and not finished
