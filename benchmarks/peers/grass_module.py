"""Seconds for one GRASS module, run in a session on a raster imported as `image`.

Arguments: the raster, then the module and its options.
"""

import subprocess
import sys
import time

subprocess.run(["r.in.gdal", f"input={sys.argv[1]}", "output=image", "-o", "--quiet"], check=True)
listing = subprocess.run(["g.list", "raster"], check=True, capture_output=True, text=True)
subprocess.run(["g.region", f"raster={listing.stdout.split()[0]}"], check=True)
start = time.perf_counter()
subprocess.run([*sys.argv[2:], "--quiet"], check=True)
print(time.perf_counter() - start)
