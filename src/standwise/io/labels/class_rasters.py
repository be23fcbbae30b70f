"""A class raster as labels: its connected patches."""

import math

import numpy as np
import pandas as pd
import shapely
from rasterio.features import shapes as patch_outlines

from standwise.arrays import Array
from standwise.errors import StandwiseError, counted
from standwise.io.labels.places import Labels
from standwise.io.projections import project_shapes
from standwise.io.scenes.scene import Scene
from standwise.io.scenes.source import Source
from standwise.io.scenes.source_file import SourceFile
from standwise.io.tables.table import Table
from standwise.limits import MAX_CLASS_RASTER_PIXELS, MAX_CLASSES, check_limit

# Patches under this size are a classifier's speckle, unless they make up much of their class.
SPECK_PIXELS, MAX_SPECK_SHARE = 9, 0.25
# A patch with more than this share of the labelled ground is cut up, so that it can be tested.
MAX_PATCH_SHARE = 1 / 30


def class_patches(
    reference: Source, column: str, scene: Scene, most: int, seed: int
) -> tuple[Labels, list[str]]:
    """At most `most` labels, shared evenly among the classes, and notes on how they were made."""
    size, remedy = sum(file.window.size for file in reference.files), "Cut out the labelled part."
    check_limit(size, MAX_CLASS_RASTER_PIXELS, f"{reference.name} has", "pixels", remedy)
    patches = pd.concat([_patches(file, scene) for file in reference.files], ignore_index=True)
    notes = []
    is_zero = patches["name"] == "0"
    if is_zero.any() and patches["name"].nunique() > 2:
        patches = patches[~is_zero]
        notes.append(f"0 in {reference.name} is taken as unlabelled ground.")
    is_small = patches["pixels"] < SPECK_PIXELS
    areas = (
        (patches["pixels"] * is_small).groupby(patches["name"]),
        patches.groupby("name")["pixels"],
    )
    is_speck = is_small & (areas[0].transform("sum") < MAX_SPECK_SHARE * areas[1].transform("sum"))
    if is_speck.any():
        patches = patches[~is_speck]
        notes.append(
            f"Left out {counted(int(is_speck.sum()), 'speck')} of under {SPECK_PIXELS} pixels."
        )
    if patches.empty:
        raise StandwiseError(f"{reference.name} holds no labels.")

    shapes = shapely.make_valid(patches["shape"].to_numpy(), method="structure")
    largest = MAX_PATCH_SHARE * shapely.area(shapes).sum()
    pieces = [
        _cut(shape, math.sqrt(largest)) if shape.area > 2 * largest else [shape] for shape in shapes
    ]
    if cut := sum(len(some) > 1 for some in pieces):
        notes.append(
            f"{cut} large patch{'es were' if cut > 1 else ' was'} cut into squares, each a label."
        )
    frame = patches.assign(shape=pieces).explode("shape", ignore_index=True)
    cap = max(most // frame["name"].nunique(), 1)
    frame = frame.sample(frac=1, random_state=seed).groupby("name").head(cap).sort_index()
    table = Table.from_frame(pd.DataFrame({column: frame["name"]}), reference.name)
    return Labels(
        table, [f"patch {number + 1}" for number in frame.index], frame["shape"].to_numpy(copy=True)
    ), notes


def _patches(file: SourceFile, scene: Scene) -> pd.DataFrame:
    codes, legend = file.read(file.window, [0])[0], file.legend()
    known = np.isfinite(codes)
    found = np.unique(codes[known])
    if len(found) > MAX_CLASSES or (found % 1).any():
        raise StandwiseError(
            f"{file.name} holds {len(found):,} different values, which are not class codes."
        )
    traced = list(patch_outlines(np.nan_to_num(codes).astype(np.int32), known, 8, file.transform))
    outlines = np.array([shapely.geometry.shape(outline) for outline, _ in traced], object)
    return pd.DataFrame(
        {
            "name": [legend.get(int(code), f"{code:.0f}") for _, code in traced],
            "pixels": np.round(shapely.area(outlines) / abs(file.transform.determinant)),
            "shape": project_shapes(outlines, file.crs, scene.grid.crs),
        }
    )


def _cut(shape: shapely.Geometry, side: float) -> list[Array]:
    left, bottom, right, top = shape.bounds
    x, y = (
        each.ravel()
        for each in np.meshgrid(np.arange(left, right, side), np.arange(bottom, top, side))
    )
    pieces = shapely.buffer(shapely.intersection(shape, shapely.box(x, y, x + side, y + side)), 0)
    return list(pieces[shapely.area(pieces) > side**2 / 50]) or [shape]
