"""Run standwise, and wait to be killed at a chosen moment: `pausing.py MOMENT ARGUMENTS...`."""

import sys
from itertools import count
from pathlib import Path

from standwise.cli.main import main
from standwise.io.writing import cog, journal


def pause():
    print("paused", flush=True)
    sys.stdin.read()
    sys.exit(1)


def in_a_tile():
    add, calls = journal.Journal.add, count(1)

    def add_half(self, record):
        if next(calls) == 4:
            add(self, record[: len(record) // 2])
            pause()
        return add(self, record)

    journal.Journal.add = add_half


def in_the_file():
    write = cog.write_tiff
    cog.write_tiff = lambda *parts: write(*parts[:-1], lambda *span: pause())


def in_the_swap():
    replace = Path.replace

    def replace_then_pause(self, target):
        replace(self, target)
        if self.suffix == ".tif" and self != target:
            pause()

    Path.replace = replace_then_pause


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    main()
