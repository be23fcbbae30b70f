"""Every command from the shell, on a small input and on one of 40 Mpx, ten times a usual one.

The imagery is unlike that of the other suites: float reflectance, a third of it nodata.
"""

from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine
from scipy import ndimage

from benchmarks.measuring import Row, command
from standwise import simulation
from standwise.io.writing import simulated
from standwise.simulation import labelling

PIXEL_M, PATTERN, SIDES = 0.5, 640, (640, 6400)
STUDY = """
repeats = 3
[data.plots]
command = "biomass"
source = "float.tif"
labels = "plots.csv"
target = "agb_mg_ha"
plot_radius = 11.28
[experiments.windows]
features = ["bands", "glcm:window={window}"]
learners = ["linear", "svm"]
windows = [5, 21]
"""


def write_inputs(folder: Path, side: int) -> None:
    """One forest, repeated. Labels lie in its first copy, and plots' trees and points grow too."""
    forest, copies = simulation.grow_forest(PATTERN * PIXEL_M, seed=31), side // PATTERN
    view, random = simulation.render(forest, PIXEL_M), np.random.default_rng(31)
    transform = Affine(PIXEL_M, 0, simulated.WEST, 0, -PIXEL_M, simulated.SOUTH + forest.size_m)
    crs = f"EPSG:{simulated.EPSG}"

    def write(
        name: str, values: np.ndarray, names: tuple[str, ...], nodata: float | None = None
    ) -> None:
        with rasterio.open(
            folder / name, "w", "GTiff", side, side, len(values), crs, transform, values.dtype,
            nodata, tiled=True, compress="deflate", zlevel=1, num_threads="all_cpus",
        ) as dataset:  # fmt: skip
            dataset.write(np.tile(values, (1, copies, copies)))
            dataset.descriptions = names

    clouds = ndimage.gaussian_filter(random.normal(size=(PATTERN, PATTERN)), 12, mode="wrap")
    reflectance = np.where(clouds > np.quantile(clouds, 2 / 3), np.nan, view.image / 1e4)
    write("float.tif", reflectance.astype(np.float32), simulation.BAND_NAMES, np.nan)
    write("photo.tif", simulated.photograph(view), ("red", "green", "blue"))
    write("chm.tif", view.canopy_height[None], ("chm",))
    stature = np.clip(view.canopy_height, 0, 29.9).astype(np.uint8) + 1
    write("before.tif", stature[None], ("class",), 0)
    write("after.tif", np.roll(stature, 3, axis=1)[None], ("class",), 0)

    plots = simulation.survey(forest, 60, seed=31)
    simulated.write_plots(folder / "plots.csv", plots)
    simulated.write_stems(folder / "trees.csv", plots, forest)
    header, *stems = (folder / "trees.csv").read_text(encoding="utf-8").splitlines()
    rows = (f"{copy}-{stem}" for copy in range(copies**2) for stem in stems)
    (folder / "trees.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    simulated.write_cloud(folder / "lidar.laz", simulation.scan(forest, 10 * copies, seed=31))
    simulated.write_examples(folder / "pictures", forest, view, 40, 12, overwrite=True)

    trees = labelling.clear_crowns(forest, view, 80)
    sizes = np.argsort(np.argsort(forest.height_m[trees])) * 5 // len(trees)
    centres = shapely.points(forest.x[trees] + simulated.WEST, forest.y[trees] + simulated.SOUTH)
    names = [
        f"{species} {size}"
        for species, size in zip(forest.species_index[trees], sizes, strict=True)
    ]
    outlines = shapely.buffer(centres, 0.6 * forest.crown_radius_m[trees])
    gpd.GeoDataFrame({"kind": names}, geometry=outlines, crs=crs).to_file(folder / "crowns.gpkg")
    (folder / "study.toml").write_text(STUDY, encoding="utf-8")


# Each ends in its output. A word with a dot or a slash in it is a path in the folder.
COMMANDS = {
    "biomass": "biomass float.tif plots.csv --target agb_mg_ha --plot-side 20 -o biomass/",
    "predict": "predict biomass/model.standwise float.tif -o predict/",
    "species, 20 classes": "species float.tif crowns.gpkg --target kind -o species/",
    "cover --model svm": "cover photo.tif pictures/ --chip 20 --model svm -o cover/",
    "features, 64 levels": "features float.tif -f glcm:window=21,levels=64,bands=nir -o f.tif",
    "features, 256 levels": "features float.tif -f glcm:window=21,levels=256,bands=nir -o f.tif",
    "points, 1 and 10 million": "points lidar.laz -o points/",
    "plots": "plots trees.csv --equation jenkins2003 --plot-area 400 -o values.csv",
    "segment, crowns": "segment chm.tif -o segments.gpkg",
    "segment, regions": "segment float.tif -o segments.gpkg",
    "assess, 30 classes": "assess after.tif before.tif --kind classes -o assess/",
    "assess, a quantity": "assess chm.tif chm.tif -o heights/",
    "sample": "sample before.tif -o sample.gpkg",
    "change": "change before.tif after.tif --target 20 -o change/",
    "study": "study study.toml -o study/",
}


def arguments(name: str, folder: Path) -> list[str]:
    words = COMMANDS[name].split()
    return [*(str(folder / w) if "." in w or "/" in w else w for w in words), "--overwrite"]


def rows(folder: Path) -> Iterator[Row]:
    for side in SIDES:
        (inputs := folder / str(side)).mkdir()
        write_inputs(inputs, side)
    for name in COMMANDS:
        for side in SIDES:
            time, peak = command(*arguments(name, folder / str(side)))
            yield Row(f"{name}, {side**2 / 1e6:.2g} Mpx, s (peak {peak:.2f} GB)", time)
