"""Maps for the report: a result, and labels on the image. Those of one scene share a layout."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize, TwoSlopeNorm
from matplotlib.patheffects import withStroke

from standwise.arrays import Array, Floats
from standwise.io.grid import Grid, Window, transformed
from standwise.io.scenes.layout import MAX_DOTTED_SHARE, Layout, lay_out
from standwise.io.scenes.previews import BandChoice, Patch, map_patches, scene_patches
from standwise.io.scenes.scene import Scene
from standwise.io.writing.colours import class_colours
from standwise.report.drawing import CONTRAST, INK, SOFT, canvas, picture
from standwise.report.map_frame import centres, figure_size, frame, rectangle, remark
from standwise.report.page import Picture
from standwise.report.photos import bands_shown, stretch

SQUARES = {"s": 22, "marker": "s", "linewidths": 0}


def band_map(
    path: Path,
    scene: Scene,
    title: str,
    caption: str = "",
    band: BandChoice = 1,
    threshold: float | None = None,
) -> Picture:
    """A quantity from a map of the scene. Values are orange above a threshold, purple below."""
    layout = lay_out(scene.grid, scene.windows)
    return _quantity(map_patches(path, layout, band), layout, title, caption, threshold)


def class_band_map(
    path: Path, scene: Scene, names: Sequence[str], title: str, caption: str = ""
) -> Picture:
    """Classes from a map of the scene. Class k has code k + 1."""
    layout = lay_out(scene.grid, scene.windows)
    return _classes(map_patches(path, layout, 1), layout, names, title, caption)


def value_map(
    values: Floats, grid: Grid, title: str, caption: str, diverging: bool = False
) -> Picture:
    """`values` covers the grid, perhaps more coarsely."""
    patches = [Patch(values, grid.window.bounds)]
    return _quantity(patches, Layout.whole(grid), title, caption, 0 if diverging else None)


def class_map(codes: Array, grid: Grid, names: Sequence[str], title: str) -> Picture:
    """`codes` covers the grid, perhaps more coarsely. Class k has code k + 1, and 0 is nodata."""
    patches = [Patch(np.where(codes == 0, np.nan, codes), grid.window.bounds)]
    drawn = _classes(patches, Layout.whole(grid), names, title, "")
    in_view = [each for code, each in enumerate(drawn.legend, 1) if (codes == code).any()]
    return replace(drawn, legend=in_view)


def image_map(scene: Scene, shapes: Array | None, title: str) -> Picture:
    """The source, with any labels on it."""
    layout = lay_out(scene.grid, scene.windows)
    patches = None if layout.kind == "dots" else scene_patches(scene, layout)
    with canvas(*figure_size(layout)) as figure:
        axes, below = frame(figure, layout)
        below.set_axis_off()
        if patches:
            images = stretch([patch.values for patch in patches])
            _show(
                axes,
                layout,
                list(map(Patch, images, (patch.bounds for patch in patches), strict=False)),
            )
            caption = f"From {scene.name}. {bands_shown(scene)}"
        else:
            caption = f"The outline of {scene.name}."
            if layout.kind == "dots":
                axes.scatter(*centres(layout), color=SOFT, **SQUARES)
            else:
                _mark(axes, layout, shapely.get_parts(scene.footprint), SOFT)
        if shapes is not None:
            shapes = scene.grid.to_pixels(shapes)
            if np.sqrt(np.median(shapely.area(shapes))) > max(layout.page.shape) / 100:
                _mark(axes, layout, shapes, "#ffd23f")
            else:
                _mark(axes, layout, shapely.centroid(shapes), CONTRAST)
        return picture(figure, title, f"{caption} {remark(layout)}".strip(), "jpeg")


def _quantity(
    patches: Sequence[Patch], layout: Layout, title: str, caption: str, middle: float | None
) -> Picture:
    valid = np.concatenate([values[np.isfinite(values)] for values, _ in patches])
    low, high = np.percentile(valid, [1, 99]) if valid.size else (0, 1)
    if middle is None:
        pad = 0 if high > low else 0.1 * abs(low) or 1
        style = {"cmap": "viridis", "norm": Normalize(low - pad, high + pad)}
    else:
        reach = max(middle - low, high - middle) or 1
        # What cannot be negative gets no negative end.
        start = max(middle - reach, 0) if middle > 0 and low >= 0 else middle - reach
        # The middle is nearly white, so a gap must be darker than the page's usual background.
        colours = colormaps["PuOr_r"].with_extremes(bad="#b4bbb7")
        style = {"cmap": colours, "norm": TwoSlopeNorm(middle, start, middle + reach)}
    with canvas(*figure_size(layout)) as figure:
        axes, below = frame(figure, layout)
        drawn, note = _draw(axes, layout, patches, np.median, style)
        bar = figure.colorbar(drawn, cax=below, orientation="horizontal", extend="both")
        bar.outline.set_visible(False)
        if middle:
            below.set_xscale("linear")
            below.axvline(middle, color=INK)
        return picture(figure, title, f"{caption} {note}".strip(), "jpeg")


def _classes(
    patches: Sequence[Patch], layout: Layout, names: Sequence[str], title: str, caption: str
) -> Picture:
    colours = class_colours(names)
    style = {"cmap": ListedColormap(colours), "norm": Normalize(0.5, len(names) + 0.5)}
    with canvas(*figure_size(layout)) as figure:
        axes, below = frame(figure, layout)
        below.set_axis_off()
        _, note = _draw(axes, layout, patches, _commonest, style)
        legend = [entry for entry in zip(colours, names, strict=True) if entry[1]]
        return picture(figure, title, f"{caption} {note}".strip(), "jpeg", legend)


def _commonest(codes: Floats) -> int:
    return int(np.bincount(codes.astype(int)).argmax())


def _draw(
    axes: Any,
    layout: Layout,
    patches: Sequence[Patch],
    typical: Callable[[Floats], Any],
    style: dict[str, Any],
) -> tuple[Any, str]:
    """What was drawn, and any remark for the caption."""
    if layout.kind == "dots":
        valid = (values[np.isfinite(values)] for values, _ in patches)
        typicals = [typical(each) if each.size else np.nan for each in valid]
        drawn = axes.scatter(*centres(layout), c=typicals, **SQUARES, **style)
        return drawn, f"{remark(layout)} Its colour is that of its typical cell."
    values, (left, top, right, bottom) = patches[0]
    is_sparse = values.size > 10_000 and np.isfinite(values).mean() < MAX_DOTTED_SHARE
    if layout.kind == "packed" or not is_sparse:
        has_gaps = any(np.isnan(patch.values).any() for patch in patches)
        note = "Pale grey ground is not mapped. " * has_gaps + remark(layout)
        return _show(axes, layout, patches, interpolation="nearest", **style), note
    rows, columns = np.nonzero(np.isfinite(values))
    x = left + (columns + 0.5) * (right - left) / values.shape[1]
    y = top + (rows + 0.5) * (bottom - top) / len(values)
    drawn = axes.scatter(x, y, c=values[rows, columns], clip_on=False, **SQUARES, **style)
    return drawn, "The cells are scattered, so they are drawn larger than they are."


def _show(axes: Any, layout: Layout, patches: Sequence[Patch], **style: Any) -> Any:
    for patch, piece, place in zip(patches, layout.pieces, layout.places, strict=True):
        (left, top), (right, bottom) = (
            _move(piece, place) @ corner for corner in (patch.bounds[:2], patch.bounds[2:])
        )
        drawn = axes.imshow(patch.values, extent=(left, right, bottom, top), **style)
        drawn.set_clip_path(rectangle(place, transform=axes.transData))
    return drawn


def _mark(axes: Any, layout: Layout, shapes: Array, colour: str) -> None:
    """Points as dots and polygons as outlines, each moved with the pieces that it meets."""
    if layout.kind == "dots":
        layout = Layout.whole(layout.grid)
    tree, dots = shapely.STRtree(shapes), []
    for piece, place in zip(layout.pieces, layout.places, strict=True):
        moved = transformed(shapes[tree.query(shapely.box(*piece.bounds))], _move(piece, place))
        dots.append(shapely.get_coordinates(moved[shapely.get_dimensions(moved) == 0]))
        rings = shapely.get_rings(shapely.get_parts(moved))
        lines = LineCollection(list(map(shapely.get_coordinates, rings)), colors=colour, lw=0.9)
        lines.set_path_effects([withStroke(linewidth=1.6, foreground=INK, alpha=0.6)])
        # A plot may run along the very edge of its tile.
        reach = place.padded(math.ceil(min(place.shape) / 50))
        axes.add_collection(lines).set_clip_path(rectangle(reach, transform=axes.transData))
    axes.scatter(*np.concatenate(dots).T, s=22, color=colour, edgecolors="white", linewidths=0.6)


def _move(piece: Window, place: Window) -> Affine:
    return Affine.translation(place.left - piece.left, place.top - piece.top)
