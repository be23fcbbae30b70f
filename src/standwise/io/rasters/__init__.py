"""One raster file: its pixels, bands and gaps."""
