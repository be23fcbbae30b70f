"""The part of a scene to map, from polygons or a raster."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import combinations
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from standwise.arrays import Booleans, Floats
from standwise.errors import StandwiseError, listed
from standwise.io.fingerprints import digest
from standwise.io.grid import Window
from standwise.io.paths import VECTOR_SUFFIXES, existing_file, file_name
from standwise.io.scenes.placement import Mosaic
from standwise.io.scenes.scene import Scene
from standwise.io.scenes.source import open_source
from standwise.io.scenes.source_file import SourceFile
from standwise.io.urls import is_url
from standwise.io.writing.legends import find_codes

MIN_OVERLAP_PIXELS = 0.01


class Mask(Protocol):
    def read(self, window: Window) -> Booleans: ...

    @property
    def fingerprint(self) -> str:
        """A digest that changes when what it reads does."""


def centres_inside(shapes: Any, window: Window) -> Booleans:
    """The pixels of a window whose centres lie in any of some polygons, given in pixels."""
    clipped = np.atleast_1d(shapely.clip_by_rect(shapes, *window.padded(1).bounds))
    clipped = clipped[shapely.area(clipped) > 0]
    if not len(clipped):
        return np.zeros(window.shape, bool)
    corner = Affine.translation(window.left, window.top)
    return np.asarray(rasterize(list(clipped), window.shape, transform=corner, dtype="uint8") > 0)


class PolygonMask:
    def __init__(self, polygons: Any) -> None:
        self.tree = shapely.STRtree(polygons)

    @property
    def fingerprint(self) -> str:
        return digest(shapely.to_wkb(self.tree.geometries).tolist())

    def read(self, window: Window) -> Booleans:
        near = self.tree.query(shapely.box(*window.bounds))
        return centres_inside(self.tree.geometries[near], window)

    def read_rejected(self, window: Window) -> Booleans:
        """Return the pixels in holes. Those beyond the outer rings are only out of scope."""
        near = self.tree.geometries[self.tree.query(shapely.box(*window.bounds))]
        filled = shapely.polygons(shapely.get_exterior_ring(near))
        return centres_inside(filled, window) & ~self.read(window)


class RasterMask:
    """Inside where the first band is one of `codes` or, without them, is data and not 0."""

    def __init__(self, mosaic: Mosaic, codes: list[float]) -> None:
        self.mosaic, self.codes = mosaic, codes

    @property
    def fingerprint(self) -> str:
        return digest(self.mosaic.source.fingerprint, self.mosaic.grid.state(), self.codes)

    def _inside(self, values: Floats) -> Floats:
        inside = np.isin(values, self.codes) if self.codes else np.abs(values) > 0
        return inside.astype(np.float32)

    def read(self, window: Window) -> Booleans:
        return np.asarray(self.mosaic.read(window, [0], self._inside)[0] >= 0.5)

    def read_rejected(self, window: Window) -> Booleans:
        """Return the pixels that have data and are not inside."""
        # Our own maps describe the vegetation, and say nothing of the quality of the imagery.
        if any(file.is_result for file in self.mosaic.source.rasters):
            return np.zeros(window.shape, bool)

        def flag_rejected(values: Floats) -> Floats:
            return np.where(np.isnan(values), 0, 1 - self._inside(values)).astype(np.float32)

        return np.asarray(self.mosaic.read(window, [0], flag_rejected)[0] > 0.5)


class MaskIntersection:
    def __init__(self, masks: Sequence[Mask]) -> None:
        self.masks = masks

    @property
    def fingerprint(self) -> str:
        return digest(sorted(mask.fingerprint for mask in self.masks))

    def read(self, window: Window) -> Booleans:
        inside = np.ones(window.shape, bool)
        for mask in self.masks:
            if inside.any():
                inside &= mask.read(window)
        return inside


def read_rejected(mask: Mask, window: Window) -> Booleans:
    """Return the pixels that `mask` explicitly rejects, as opposed to those beyond its outline."""
    if isinstance(mask, MaskIntersection):
        return np.asarray(np.any([read_rejected(part, window) for part in mask.masks], axis=0))
    if isinstance(mask, PolygonMask | RasterMask):
        return mask.read_rejected(window)
    return np.zeros(window.shape, bool)


def _index_extents(mask: PolygonMask | RasterMask) -> Any:
    if isinstance(mask, PolygonMask):
        return mask.tree
    return shapely.STRtree([placement.outline for placement in mask.mosaic.placements])


def may_reach(mask: Mask | None, windows: Sequence[Window]) -> Booleans:
    """False for the windows that a mask is known to miss, with nothing read."""
    if isinstance(mask, MaskIntersection):
        return np.asarray(np.all([may_reach(part, windows) for part in mask.masks], axis=0))
    if isinstance(mask, PolygonMask):
        tree = mask.tree
    elif isinstance(mask, RasterMask):
        tree = shapely.STRtree([shapely.box(*at.window.bounds) for at in mask.mosaic.placements])
    else:
        return np.ones(len(windows), bool)
    boxes = shapely.box(*np.reshape([window.bounds for window in windows], (-1, 4)).T)
    return np.isin(np.arange(len(windows)), tree.query(boxes, predicate="intersects")[0])


def open_masks(sources: Sequence[Any], scene: Scene, resources: ExitStack) -> Mask:
    """Return the intersection of the masks in `sources`. Raise if two have no area in common."""
    masks = [open_mask(source, scene, resources) for source in sources]
    if len(masks) == 1:
        return masks[0]
    for first, second in combinations(map(_index_extents, masks), 2):
        pairs = second.query(first.geometries, predicate="intersects").T
        overlaps = (first.geometries[i].intersection(second.geometries[j]) for i, j in pairs)
        if not any(overlap.area > MIN_OVERLAP_PIXELS for overlap in overlaps):
            raise StandwiseError(
                "Only the area inside every --mask is mapped, and two of them do not overlap. To "
                "map both, put their polygons in one file, or their tiles in one directory."
            )
    return MaskIntersection(masks)


def open_mask(given: Any, scene: Scene, resources: ExitStack) -> PolygonMask | RasterMask:
    """A vector file or GeoDataFrame of polygons, or a raster.

    After a path, ':NAME' picks a vector file's layer, and ':oak' or ':3+4' a raster's classes.
    """
    from standwise.io.labels.vectors import (
        from_geodataframe,
        polygon_parts,
        read_vectors,
    )

    choice = None
    if is_url(given):
        if found := re.fullmatch(r"(.*\.tiff?(?:\?[^:]*)?):([^/?&=]+)", given, re.IGNORECASE):
            given, choice = found.groups()
    elif isinstance(given, str) and not Path(given).exists():
        path, _, after = given.rpartition(":")
        if len(path) > 1 and Path(path).exists():
            given, choice = path, after
    if isinstance(given, shapely.Geometry):
        raise StandwiseError("A mask's shapes need a CRS: pass them as a GeoSeries.")
    if hasattr(given, "geometry"):
        places = from_geodataframe(given.geometry.to_frame("geometry"), "the mask")
    elif isinstance(given, str | Path) and Path(file_name(given)).suffix.lower() in VECTOR_SUFFIXES:
        places = read_vectors(existing_file(given), layer=choice)
    else:
        given = scene.sources[0].beside(given)
        source = open_source(given, resources, scene.image_crs, is_imagery=False, is_mask=True)
        mosaic = Mosaic(scene.sources[0].align(source), scene.grid)
        _check_overlap([placement.outline for placement in mosaic.placements], scene)
        return RasterMask(mosaic, _codes(choice, source.files[0]))
    polygons = polygon_parts(places.shapes)
    if not len(polygons):
        raise StandwiseError(f"A mask needs polygons, and {places.table.name} has none.")
    polygons = scene.project_shapes(polygons, places.crs or scene.image_crs)
    polygons = scene.grid.to_pixels(polygons[np.isfinite(shapely.bounds(polygons)).all(axis=1)])
    _check_overlap(polygons, scene)
    return PolygonMask(polygons)


def _codes(choice: str | None, file: SourceFile) -> list[float]:
    if not choice:
        return []
    legend = file.legend()
    words = [choice] if find_codes(legend, choice) else choice.split("+")
    try:
        return [float(code) for word in words for code in find_codes(legend, word) or (word,)]
    except ValueError:
        known = f"It has {listed(legend.values())}." if legend else "Give its values as numbers."
        raise StandwiseError(f"{file.name} has no class '{choice}'. {known}") from None


def _check_overlap(shapes: Any, scene: Scene) -> None:
    if not len(shapes) or not shapely.intersects(scene.footprint, shapes).any():
        raise StandwiseError(f"The mask does not overlap {scene.name}.")
