"""What surrounds a map: its scale bar, north arrow and locator. Axes count the scene's pixels."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from standwise.arrays import Array
from standwise.io.grid import Grid, Window
from standwise.io.scenes.layout import Layout
from standwise.report.drawing import INK, WIDTH

BACKGROUND = "#eef1ef"
LEGEND_INCHES, LOCATOR_INCHES = 0.55, 1.25
MAX_NUMBERED = 9
LABEL_BOX = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 3}


def figure_size(layout: Layout) -> tuple[float, float]:
    height = float(np.clip(WIDTH * layout.page.rows / layout.page.columns, 1.5, 6))
    return WIDTH, height + (LOCATOR_INCHES if layout.kind == "packed" else LEGEND_INCHES)


def remark(layout: Layout) -> str:
    """For the caption."""
    count = len(layout.pieces)
    return {
        "whole": "",
        "packed": f"The {count} separate pieces are moved together, at one scale; "
        "the inset shows where they lie.",
        "dots": f"Each of the {count:,} separate pieces is a square, larger than life.",
    }[layout.kind]


def centres(layout: Layout) -> Array:
    """(x, y) of where the pieces truly lie."""
    bounds = np.transpose([piece.bounds for piece in layout.pieces])
    return np.asarray((bounds[:2] + bounds[2:]) / 2)


def rectangle(window: Window, **style: Any) -> Rectangle:
    return Rectangle((window.left, window.top), window.columns, window.rows, **style)


def frame(figure: Figure, layout: Layout) -> tuple[Any, Any]:
    """Axes for the map, and axes below them for a legend."""
    # Fixed places, so that maps side by side line up.
    figure.set_layout_engine("none")
    inch, packed = 1 / figure.get_figheight(), layout.kind == "packed"
    foot = (LOCATOR_INCHES if packed else LEGEND_INCHES) * inch
    axes = _ground(figure, (0, foot, 1, 1 - foot), layout.page, 0.06 * (layout.kind == "dots"))
    below = figure.add_axes((0.05, 0.27 * inch, 0.55 if packed else 0.9, 0.16 * inch))
    bar = _scale_bar(axes, layout.grid, layout.page)
    if not packed:
        if not layout.grid.is_picture:
            corner = {"transform": axes.transAxes, "ha": "right", "va": "top"}
            axes.text(0.98, 0.98, "↑ N", bbox=LABEL_BOX, **corner)
        return axes, below

    # Nothing is left over a piece but its number.
    axes.set(facecolor="white", anchor="SW")
    bar.set_bbox_to_anchor((0, foot - 0.55 * inch), figure.transFigure)
    bar.set_clip_on(False)
    figure.text(0.6, foot - 0.3 * inch, "" if layout.grid.is_picture else "↑ N", ha="right")
    for place in layout.places:
        axes.add_patch(rectangle(place, color=BACKGROUND, linewidth=0, zorder=-1))
    locator = _ground(figure, (0.64, 0.02 * inch, 0.36, foot - 0.1 * inch), layout.grid.window, 0)
    _draw_locator(locator, axes, layout)
    return axes, below


def _draw_locator(locator: Any, axes: Any, layout: Layout) -> None:
    grid, (x, y) = layout.grid, centres(layout)
    # The ground is widened to fill the box, with room below for its size.
    inches = locator.get_position(original=True).size * locator.figure.get_size_inches()
    half = 0.72 * max(grid.columns / inches[0], grid.rows / inches[1]) * inches
    middle = grid.columns / 2, grid.rows / 2 + 0.14 * half[1]
    locator.set_xlim(middle[0] - half[0], middle[0] + half[0])
    locator.set_ylim(middle[1] + half[1], middle[1] - half[1])
    locator.scatter(x, y, s=7, marker="s", color=INK, linewidths=0)
    width, height = (length(side * grid.pixel_m, grid, 2) for side in (grid.columns, grid.rows))
    size = f"{width} × {height}"
    locator.text(0.5, 0.02, size, transform=locator.transAxes, ha="center", va="bottom", size=9)
    if len(layout.pieces) <= MAX_NUMBERED:
        near = {"textcoords": "offset points", "size": 9}
        for number, (place, *centre) in enumerate(zip(layout.places, x, y, strict=True), 1):
            locator.annotate(number, centre, (3, 0), va="center", **near)
            corner = place.left, place.top
            axes.annotate(number, corner, (3, -3), va="top", bbox=LABEL_BOX, zorder=5, **near)


def _ground(figure: Figure, place: Any, shown: Window, padding: float) -> Any:
    axes, pad = figure.add_axes(place), padding * max(shown.shape)
    axes.set(xlim=(-pad, shown.columns + pad), ylim=(shown.rows + pad, -pad), xticks=[], yticks=[])
    axes.set(aspect="equal", facecolor=BACKGROUND, autoscale_on=False)
    axes.spines[:].set_visible(False)
    return axes


def _scale_bar(axes: Any, grid: Grid, shown: Window) -> Any:
    longest = shown.columns * grid.pixel_m / 4
    power = 10 ** math.floor(math.log10(longest))
    metres = max(step * power for step in (1, 2, 5) if step * power <= longest)
    label, style = length(metres, grid), {"size_vertical": max(shown.shape) / 150, "color": INK}
    bar = AnchoredSizeBar(
        axes.transData, metres / grid.pixel_m, label, "lower left", 0.4, 0.5, 3, **style
    )
    bar.patch.set(alpha=0.8, linewidth=0)
    return axes.add_artist(bar)


def length(metres: float, grid: Grid, digits: int = 1) -> str:
    metres = float(f"{metres:.{digits}g}")
    if not grid.has_scale:
        return f"{metres:g} pixels"
    return f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
