# Seconds for terra's local Moran. Arguments: a raster and a window.
arguments <- commandArgs(trailingOnly = TRUE)
band <- terra::rast(arguments[1]) + 0
side <- as.integer(arguments[2])
weights <- matrix(1, side, side)
weights[side %/% 2 + 1, side %/% 2 + 1] <- 0
invisible(terra::autocor(terra::aggregate(band, 8), matrix(1, 3, 3), global = FALSE))
cat(system.time(terra::autocor(band, weights, method = "moran", global = FALSE))[["elapsed"]])
