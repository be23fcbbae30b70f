"""A scene: a source and its layers on one metric grid, read lazily by window."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import shapely
from pyproj import CRS

from standwise.arrays import Array, Booleans, Floats
from standwise.errors import StandwiseError, listed
from standwise.inputs import SourceInput
from standwise.io.fingerprints import digest
from standwise.io.grid import Grid, Window
from standwise.io.paths import is_cloud
from standwise.io.projections import is_earthly, parse_crs, project_shapes
from standwise.io.rasters.bands import Band, clean_name, given_bands
from standwise.io.scenes.class_layers import expand_if_categorical
from standwise.io.scenes.findings import Findings
from standwise.io.scenes.picture_axes import orient_shapes
from standwise.io.scenes.placement import Mosaic
from standwise.io.scenes.source import Source, open_source
from standwise.methods.tone_curves import ToneCurve

if TYPE_CHECKING:
    from standwise.io.clouds.source import CloudSource

# Resampling cannot bring back the texture of pixels that were this much finer.
MAX_COARSENING = 1.5
type Corrections = Mapping[str, ToneCurve]  # by the scene's own band labels


@dataclass(frozen=True)
class Block:
    """Some bands of a window, with a margin around it."""

    window: Window
    margin: int
    labels: Sequence[str]
    values: Floats
    scene: Scene

    @property
    def inner(self) -> Floats:
        """Every band, without the margin."""
        return self.values[self.window.slices_in(self.window.padded(self.margin))]

    def spectra(self, labels: Sequence[str]) -> Floats:
        """Some bands, without the margin."""
        if labels == self.labels:
            return self.inner
        places = {label: place for place, label in enumerate(self.labels)}
        return self.inner[[places[label] for label in labels]]

    def beyond_image(self, margin: int) -> Booleans:
        """The pixels that no file of the main source reaches."""
        padded = self.window.padded(margin)
        beyond = np.ones(padded.shape, bool)
        for placement in self.scene.mosaics[0].meeting(padded):
            for extent in placement.extents:
                if (part := extent.within(padded)).size:
                    beyond[part.slices_in(padded)] = False
        return beyond

    def band(self, label: str, margin: int = 0) -> Floats:
        inner = self.window.padded(margin).slices_in(self.window.padded(self.margin))
        return self.values[self.labels.index(label)][inner]  # type: ignore[no-any-return]


class Scene:
    def __init__(
        self,
        sources: Sequence[Source],
        grid: Grid,
        aliases: Mapping[str, str] | None = None,
        corrections: Corrections | None = None,
    ) -> None:
        """`aliases` gives, for a model's band labels, the scene's labels for the same bands.

        `corrections` are applied to the values that `read` returns.
        """
        self.sources, self.grid, self.aliases = sources, grid, aliases or {}
        self.corrections = corrections or {}
        self.bands: list[Band] = [band for source in sources for band in source.bands]
        self.mosaics = [Mosaic(source, grid) for source in sources]
        self._places = {
            band.label: (layer, place)
            for layer, source in enumerate(sources)
            for place, band in enumerate(source.bands)
        }
        for mosaic in self.mosaics[1:]:
            if not any(each.outline.intersects(self.footprint) for each in mosaic.placements):
                raise StandwiseError(
                    f"The layer {mosaic.source.name} does not overlap {self.name}."
                )

    @property
    def name(self) -> str:
        return self.sources[0].name

    @property
    def image_crs(self) -> CRS | None:
        """That of the main source's own files, which inputs that name none are taken to share."""
        return self.sources[0].files[0].crs

    @property
    def fingerprint(self) -> str:
        """A digest that changes when any input does, or the way in which it is read."""
        sources = [source.fingerprint for source in self.sources]
        settings = sorted(self.aliases.items()), sorted(self.corrections.items())
        return digest(sources, self.grid.state(), *settings)

    @property
    def windows(self) -> list[Window]:
        """Where the main source has files."""
        return [extent for each in self.mosaics[0].placements for extent in each.extents]

    @cached_property
    def footprint(self) -> Any:
        """The main source's outline, in pixels."""
        outlines = [placement.outline for placement in self.mosaics[0].placements]
        return shapely.union_all(shapely.make_valid(outlines))

    def project_shapes(self, shapes: Array, crs: CRS | None) -> Array:
        """Return a user's shapes in map coordinates. On a picture, their y may be row or -row."""
        if self.grid.is_picture:
            return orient_shapes(shapes, self.grid)
        return np.asarray(project_shapes(shapes, crs, self.grid.crs))

    def meets(self, shapes: Array) -> Booleans:
        """Which shapes, in map coordinates, touch the footprint."""
        shapely.prepare(self.footprint)
        return np.asarray(shapely.intersects(self.footprint, self.grid.to_pixels(shapes)))

    def occupied(self, window: Window) -> Window | None:
        """The part of a window that the main source's files reach, unless it is known to be empty.

        Only the files' indexes are read, so this costs next to nothing.
        """
        parts = [window.within(each.window) for each in self.mosaics[0].meeting(window)]
        if not parts or all(mosaic.is_empty(window) for mosaic in self.mosaics):
            return None
        return Window.enclosing(parts)

    def at(self, pixel_m: float, aliases: Mapping[str, str] | None = None) -> Scene:
        return Scene(self.sources, self.grid.at(pixel_m), aliases, self.corrections)

    def apply_corrections(self, corrections: Corrections) -> Scene:
        """Return a copy that reads the bands in `corrections` through their curves."""
        corrected = copy(self)
        corrected.corrections = {**self.corrections, **corrections}
        return corrected

    def read(self, window: Window, labels: Sequence[str], margin: int = 0) -> Block:
        places = np.array([self._places[self.aliases.get(label, label)] for label in labels])
        parts, order = [], []
        for layer in np.unique(places[:, 0]):
            chosen = np.flatnonzero(places[:, 0] == layer)
            parts.append(
                self.mosaics[layer].read(window.padded(margin), places[chosen, 1].tolist())
            )
            order += [labels[at] for at in chosen.tolist()]

        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        for plane, label in zip(values, order, strict=True):
            if curve := self.corrections.get(self.aliases.get(label, label)):
                plane[:] = curve.correct_values(plane)
        return Block(window, margin, order, values, self)

    @property
    def clouds(self) -> list[CloudSource]:
        return [cast("CloudSource", source) for source in self.sources if not source.rasters]

    def points(self, label: str, window: Window) -> tuple[Floats, Floats, Floats, Booleans]:
        """The points, around a window, of the cloud whose canopy is this band."""
        for cloud in self.clouds:
            if cloud.bands[0].label == self.aliases.get(label, label):
                return cloud.points(self.grid, window)
        raise StandwiseError(f"The model needs a point cloud for {label}, not a raster.")

    @property
    def findings(self) -> list[Findings]:
        return [source.findings for source in self.sources]

    def measure_upsampling(self) -> list[float]:
        """Return the pixel size of each file of the main source, over the grid's."""
        grid = self.grid
        return [file.pixel_size(grid.crs) / grid.transform.a for file in self.sources[0].files]

    def notes(self) -> list[str]:
        notes = [note for source in self.sources for note in source.notes()]
        grid = self.grid
        coarse = [
            file.name
            for file, ratio in zip(self.sources[0].files, self.measure_upsampling(), strict=True)
            if ratio > MAX_COARSENING
        ]
        if coarse:
            notes.append(
                f"The pixels of {listed(coarse)} are coarser than the {grid.pixel_m:.3g} m that "
                "features are computed at, so each is repeated."
            )
        if not grid.has_scale:
            notes.append(
                f"{self.name} has no georeference, so areas are in the picture's pixels (px), and "
                "a metre stands for one of them."
            )
        elif self.grid.is_picture:
            notes.append(
                f"{self.name} has no georeference: the picture's pixels are taken to be "
                f"{grid.metres_per_unit:.3g} m wide."
            )
        elif self.grid.crs is None:
            notes.append(
                f"{self.name} has no CRS (see --crs): its coordinates are taken as metres."
            )
        elif not is_earthly(self.grid.crs):
            notes.append(
                f"{self.name} has a local CRS ({self.grid.crs.name}), which the results keep. If "
                "its coordinates are those of a map projection, name that with --crs."
            )
        elif any(placement.is_warped for placement in self.mosaics[0].placements):
            notes.append(
                f"{self.name} was redrawn north-up on a metric grid, {self.grid.crs.name}."
            )
        return notes


def open_scene(
    source: SourceInput,
    resources: ExitStack,
    layers: Mapping[str, SourceInput] | None = None,
    bands: Any = None,
    crs: Any = None,
    dtm: SourceInput | None = None,
) -> Scene:
    """The scene at the source's own resolution. Its files stay open until `resources` closes."""
    assumed = parse_crs(str(crs)) if crs else None
    vertical_crs = crs  # `assumed` has only the horizontal axes

    def open_one(given: SourceInput, crs: CRS | None, names: Any = None, layer: str = "") -> Source:
        if not is_cloud(given):
            return open_source(
                given, resources, crs, None if names is None else given_bands(names), layer
            )
        if names is not None:
            raise StandwiseError("--bands is for imagery, and the source is a point cloud.")
        from standwise.io.clouds.source import open_cloud_source

        return open_cloud_source(given, resources, crs, dtm, layer, vertical_crs)

    main = open_one(source, assumed, bands)
    main = expand_if_categorical(main, main)
    sources = [main]
    for given_name, layer in (layers or {}).items():
        name = clean_name(given_name)
        taken = {
            name for each in sources for band in each.bands for name in (band.label, band.layer)
        }
        if not name.isidentifier() or name in taken:
            raise StandwiseError(
                f"'{given_name}' cannot name a layer: use a new word, such as chm."
            )
        opened = main.align(open_one(main.beside(layer), main.files[0].crs, layer=name))
        sources.append(expand_if_categorical(opened, main))
    if dtm is not None and all(each.rasters for each in sources):
        raise StandwiseError("--dtm is for point clouds, and none was given.")
    scene = Scene(sources, main.native_grid())
    # Texture is comparable between files only at the resolution of the coarsest.
    if (upsampling := max(scene.measure_upsampling())) > MAX_COARSENING:
        return scene.at(upsampling * scene.grid.pixel_m)
    return scene
