"""Print our time, the peer's time and the ratio, as Markdown tables."""

import argparse
import os
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

SUITES = (
    "textures",
    "forests",
    "whole_map",
    "features",
    "point_clouds",
    "support_vectors",
    "fitting",
    "networks",
    "segments",
    "cover",
    "coverage",
    "land_cover",
    "large_image",
    "commands",
    "functions",
    "studies",
    "cluster",
    "real_data",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--peer-bin", help="a folder of programs to search first for peers")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suite {unknown.pop()}")
    if arguments.peer_bin:
        os.environ["PATH"] = arguments.peer_bin + os.pathsep + os.environ["PATH"]
    # Set before any library loads: ours and the peers each get one thread.
    for name in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{name}_NUM_THREADS"] = "1"

    for suite in arguments.suites or SUITES:
        print(f"\n{suite}\n\n| Work | standwise | Peer | Peer's figure | Ratio | Target |")
        print("|---|--:|---|--:|--:|--:|")
        # Dask leaves malloc settings in the environment, which would slow later suites' commands.
        with TemporaryDirectory() as folder, patch.dict(os.environ):
            for row in import_module(f"benchmarks.{suite}").rows(Path(folder)):
                print(row, flush=True)


main()
