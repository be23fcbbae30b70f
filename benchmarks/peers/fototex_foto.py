"""Seconds for fototex's spectra and PCA. Arguments: a raster, a window, and block or moving."""

import sys
import time

from fototex.foto import Foto

if __name__ == "__main__":
    foto = Foto(sys.argv[1], method=sys.argv[3], in_memory=True)
    start = time.perf_counter()
    foto.run(int(sys.argv[2]), nb_processes=1)
    print(time.perf_counter() - start)
