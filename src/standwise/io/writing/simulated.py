"""A simulated forest as the ordinary files that a user would have."""

from collections.abc import Sequence
from pathlib import Path

import laspy
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from PIL import Image
from pyproj import CRS

from standwise.arrays import Array, Integers
from standwise.io.grid import Grid, transformed
from standwise.io.writing.cog import write_cog
from standwise.io.writing.outputs import staged
from standwise.io.writing.table_writer import write_table
from standwise.io.writing.vector_writer import append_polygons
from standwise.simulation import BAND_NAMES, Forest, Plots, PointCloud, View, labelling

# Open ocean in UTM zone 26N, so that nobody takes the forest for a real one.
EPSG, WEST, SOUTH = 32626, 500_000.0, 5_200_000.0
WHITE = 1500  # the stored reflectance that a photograph shows as white


def _transform(pixel_m: float, forest: Forest) -> Affine:
    return Affine(pixel_m, 0, WEST, 0, -pixel_m, SOUTH + forest.size_m)


def write_raster(
    path: Path, values: Array, pixel_m: float, forest: Forest, names: tuple[str, ...]
) -> None:
    count, height, width = values.shape
    transform = _transform(pixel_m, forest)
    with rasterio.open(
        path, "w", "GTiff", width, height, count, f"EPSG:{EPSG}", transform, values.dtype,
        tiled=True, compress="deflate", zlevel=1, photometric="MINISBLACK",
    ) as dataset:  # fmt: skip
        dataset.write(values)
        dataset.descriptions = names


def write_classes(
    path: Path, codes: Array, pixel_m: float, forest: Forest, names: Sequence[str]
) -> None:
    grid = Grid(CRS.from_epsg(EPSG), _transform(pixel_m, forest), *codes.shape)
    with write_cog(path, grid, ["class"], classes=names) as write:
        write(grid.window, codes[None])


def write_image(path: Path, view: View, forest: Forest) -> None:
    write_raster(path, view.image, view.pixel_m, forest, BAND_NAMES)


def photograph(view: View) -> Array:
    """Red, green and blue bytes, as an ordinary camera would give."""
    return np.asarray(255 * np.clip(view.image[2::-1] / WHITE, 0, 1) ** 0.8).astype(np.uint8)


def write_picture(path: Path, colours: Array) -> None:
    Image.fromarray(colours.transpose(1, 2, 0)).save(path)


def write_examples(
    folder: Path, forest: Forest, view: View, side: int, count: int, overwrite: bool
) -> None:
    """A folder of pictures for each cover."""
    colours, names = photograph(view), [f"{number + 1:02}.png" for number in range(count)]
    for cover, plane in zip(labelling.COVERS, labelling.cover_planes(forest, view), strict=True):
        with staged(folder / cover, names, overwrite) as scratch:
            for name, (top, left) in zip(names, labelling.purest(plane, side, count), strict=True):
                write_picture(scratch / name, colours[:, top : top + side, left : left + side])


def write_land_cover(path: Path, forest: Forest, view: View, side: int, count: int) -> None:
    """Squares of forest, young growth and open ground."""
    planes = labelling.stature_planes(view)
    corners = [corner for plane in planes for corner in labelling.purest(plane, side, count)]
    top, left = np.transpose(corners)
    squares = transformed(
        shapely.box(left, top, left + side, top + side), _transform(view.pixel_m, forest)
    )
    columns = {"class": np.repeat(np.array(labelling.STATURES, object), count)}
    append_polygons(path, "land_cover", squares, columns, CRS.from_epsg(EPSG))


def write_crowns(path: Path, stems: Integers, forest: Forest) -> None:
    """The middle of each crown, as a careful hand would draw it."""
    centres = shapely.points(forest.x[stems] + WEST, forest.y[stems] + SOUTH)
    names = np.array([species.name for species in forest.species], object)
    columns = {"crown_id": stems, "species": names[forest.species_index[stems]]}
    shapes = shapely.buffer(centres, 0.6 * forest.crown_radius_m[stems])
    append_polygons(path, "crowns", shapes, columns, CRS.from_epsg(EPSG))


def write_plots(path: Path, plots: Plots, **more: Array) -> None:
    columns = {
        "plot_id": plots.ids,
        "x": (plots.x + WEST).round(2),
        "y": (plots.y + SOUTH).round(2),
        "agb_mg_ha": plots.biomass_mg_ha.round(1),
    }
    write_table(pd.DataFrame(columns | more), path)


def write_stems(path: Path, plots: Plots, forest: Forest) -> None:
    stems = np.concatenate(plots.stems)
    names = np.array([species.name for species in forest.species])
    columns = {
        "plot_id": np.repeat(plots.ids, [len(each) for each in plots.stems]),
        "species": names[forest.species_index[stems]],
        "dbh_cm": forest.dbh_cm[stems].round(1),
        "height_m": forest.height_m[stems].round(1),
        "crown_diameter_m": (2 * forest.crown_radius_m[stems]).round(1),
    }
    write_table(pd.DataFrame(columns), path)


def write_cloud(path: Path, cloud: PointCloud) -> None:
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.scales, header.offsets = np.full(3, 0.01), np.array([WEST, SOUTH, 0])
    header.add_crs(CRS.from_epsg(EPSG))
    points = laspy.LasData(header)
    points.x, points.y, points.z = cloud.x + WEST, cloud.y + SOUTH, cloud.z
    points.return_number, points.number_of_returns = cloud.return_number, cloud.number_of_returns
    points.classification = cloud.classification
    points.write(path)
