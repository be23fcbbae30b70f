"""Sources on one grid: imagery, masks, finished maps and example pictures."""
