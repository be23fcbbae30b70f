"""GRASS i.segment, run in a session: prints its number of segments, then its seconds.

Arguments: the raster and the number of segments to come near. The threshold is bisected, and the
run that came nearest is reported.
"""

import math
import subprocess
import sys
import time


def grass(*words: str) -> str:
    return subprocess.run([*words, "--quiet"], check=True, capture_output=True, text=True).stdout


grass("r.in.gdal", f"input={sys.argv[1]}", "output=image", "-o")  # this also makes the group
grass("g.region", f"raster={grass('g.list', 'raster').split()[0]}")
wanted, low, high, runs = int(sys.argv[2]), 0.01, 0.6, []
for _ in range(6):
    threshold = math.sqrt(low * high)
    options = "group=image", "output=segments", f"threshold={threshold}", "memory=4000"
    start = time.perf_counter()
    grass("i.segment", *options, "--overwrite")
    seconds = time.perf_counter() - start
    count = len(grass("r.stats", "-n", "segments").split())
    runs.append((abs(math.log(count / wanted)), count, seconds))
    if runs[-1][0] < 0.1:
        break
    low, high = (threshold, high) if count > wanted else (low, threshold)
print(*min(runs)[1:])
