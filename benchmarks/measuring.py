"""Timing, and the rows of the table."""

import math
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    peer: str = ""
    theirs: float | None = None  # None where the peer is not installed
    target: str = ""

    def __str__(self) -> str:
        if self.theirs is None:
            theirs, ratio = "skipped" if self.peer else "", ""
        elif math.isnan(self.theirs):  # the peer's cell says it all
            theirs = ratio = ""
        else:
            ratio = self.theirs / self.ours
            theirs, ratio = f"{self.theirs:.3g}", f"{ratio:.{0 if ratio > 20 else 1}f}x"
        return (
            f"| {self.work} | {self.ours:.3g} | {self.peer} | {theirs} | {ratio} | {self.target} |"
        )


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best wall time of several runs, so that compiling and first reads are left out."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peer_seconds(program: str, *arguments: object) -> float | None:
    """Run a peer's script, which prints its own seconds last. None if it cannot run."""
    if (found := shutil.which(program)) is None:
        return None
    done = subprocess.run([found, *map(str, arguments)], capture_output=True, text=True)
    return None if done.returncode else float(done.stdout.split()[-1])


def peer_script(name: str) -> Path:
    return Path(__file__).with_name("peers") / name


def command(*arguments: object) -> tuple[float, float]:
    """Run standwise in a new process. Returns wall seconds and peak memory in GB (Linux)."""
    report_peak = "lambda: print(*[line for line in open('/proc/self/status') if 'VmHWM' in line])"
    script = f"import atexit; atexit.register({report_peak}); import standwise.__main__"
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return time.perf_counter() - start, int(done.stdout.split()[-2]) * 1024 / 1e9
