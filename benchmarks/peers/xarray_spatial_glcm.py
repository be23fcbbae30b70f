"""Seconds for xarray-spatial's six GLCM statistics. Arguments: a .npy band and a window."""

import sys
import time

import numpy as np
import xarray as xr
from xrspatial import glcm_texture

STATISTICS = ["contrast", "dissimilarity", "homogeneity", "energy", "correlation", "entropy"]
band = xr.DataArray(np.load(sys.argv[1]).astype(float), dims=("y", "x"))
options = {"metric": STATISTICS, "window_size": int(sys.argv[2]), "levels": 32}
glcm_texture(band[:60, :60].copy(), **options)
start = time.perf_counter()
glcm_texture(band, **options)
print(time.perf_counter() - start)
