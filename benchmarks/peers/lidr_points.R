# Seconds for lidR to read a LAS file and make one raster in memory, on one thread.
# Arguments: the file, then metrics, chm or terrain.
suppressMessages(library(lidR))
set_lidr_threads(1)
options(lidR.progress = FALSE)
arguments <- commandArgs(trailingOnly = TRUE)

# Sothe's six. standwise computes Meng's 21 as well.
six <- function(z) {
  percentiles <- quantile(z, c(0.9, 0.7, 0.05), names = FALSE)
  list(zmax = max(z), zmean = mean(z), zq90 = percentiles[1], zq70 = percentiles[2],
       zq5 = percentiles[3], zentropy = as.numeric(entropy(z)))
}
work <- function() {
  cloud <- readLAS(arguments[1], select = "xyzc")
  switch(arguments[2],
    metrics = pixel_metrics(cloud, ~six(Z), 5),
    chm = rasterize_canopy(cloud, 0.5, p2r()),
    terrain = rasterize_terrain(cloud, 1, tin())
  )
}
cat("\n", min(replicate(3, system.time(work())[["elapsed"]])), "\n")
