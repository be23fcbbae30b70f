"""All that touches GDAL or the user's files."""
