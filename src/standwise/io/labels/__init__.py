"""What is known on the ground, from vector files, sheets and reference rasters."""
