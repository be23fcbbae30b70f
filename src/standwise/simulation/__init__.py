"""A simulated forest with known biomass, and what a camera, a lidar and a crew would record.

Coordinates are metres east (x) and north (y) of the forest's south-west corner. Grids are north-up
and start at the north-west corner, (0, size_m).
"""

from standwise.simulation.cloud import PointCloud, scan
from standwise.simulation.forest import Forest, grow_forest
from standwise.simulation.imagery import BAND_NAMES, View, render
from standwise.simulation.land_cover import add_clear_cut, add_cloud, add_land_cover, map_cover
from standwise.simulation.light import change_light
from standwise.simulation.plots import Plots, survey
from standwise.simulation.species import Species
from standwise.simulation.surfaces import Cover

__all__ = [
    "BAND_NAMES",
    "Cover",
    "Forest",
    "Plots",
    "PointCloud",
    "Species",
    "View",
    "add_clear_cut",
    "add_cloud",
    "add_land_cover",
    "change_light",
    "grow_forest",
    "map_cover",
    "render",
    "scan",
    "survey",
]
