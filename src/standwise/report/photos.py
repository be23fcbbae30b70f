"""Imagery as pictures: a common stretch, and close-ups of labels."""

import io
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import shapely
from PIL import Image, ImageDraw

from standwise.arrays import Array, Floats
from standwise.io.grid import Window
from standwise.io.scenes.previews import colour_bands
from standwise.io.scenes.scene import Scene
from standwise.report.page import Picture, Pictures

CLOSE_UP_SIDE = 280


def stretch(images: Sequence[Floats]) -> list[Array]:
    """Images of one or three bands as RGBA bytes, all stretched alike so that they compare."""
    pixels = np.concatenate([image.reshape(len(image), -1) for image in images], axis=1)
    pixels = pixels[:, np.isfinite(pixels).all(axis=0)]
    pixels = pixels[:, :: pixels.shape[1] // 100_000 + 1] if pixels.size else np.eye(len(pixels))
    low, high = np.percentile(pixels, [0.5, 99.5], axis=1)
    if _is_colour_balanced(pixels, low, high):
        low, high = np.full_like(low, low.min()), np.full_like(high, high.max())
    # Bands of like range share one, which keeps a forest green.
    span = np.maximum(high - low, 1e-12)
    span = np.where(span > span.max() / 2.5, span.max(), span)
    # A few white roofs would leave all else dark, so the middle is lifted towards a third.
    middle = np.median((pixels.T - low) / span).clip(0.01, 0.5)
    gamma = float(np.clip(math.log(1 / 3) / math.log(middle), 0.5, 0.8))
    stretched = []
    for image in images:
        colour = np.clip((image.transpose(1, 2, 0) - low) / span, 0, 1) ** gamma
        present = np.isfinite(colour).all(axis=2, keepdims=True)
        colour = np.broadcast_to(np.where(present, colour, 0.93), (*image.shape[1:], 3))
        stretched.append((np.dstack([colour, present]) * 255).astype(np.uint8))
    return stretched


def _is_colour_balanced(pixels: Floats, low: Floats, high: Floats) -> bool:
    """Return whether the bands share one scale, which separate black points would tint.

    Haze is the exception: it raises a band's darkest values by more than the land's contrast.
    """
    contrast = float(np.median(np.median(pixels, axis=1) - low))
    return bool(np.ptp(low) <= contrast and np.ptp(high) <= (high - low).max() / 2)


def bands_shown(scene: Scene) -> str:
    """For a caption: which bands make the picture."""
    labels, bands = colour_bands(scene), scene.sources[0].bands
    if labels == ["red", "green", "blue"]:
        return "True colour."
    if len(labels) == 1:
        return f"Band {labels[0]} is shown in grey." if len(bands) > 1 else "Lighter is higher."
    shown = [next(band for band in bands if band.label == label) for label in labels]
    first, second, third = (
        f"{band.wavelength_nm:.0f} nm" if band.wavelength_nm else band.label for band in shown
    )
    text = f"Red, green and blue show the bands {first}, {second} and {third}"
    if any(band.is_numbered and not band.wavelength_nm for band in shown):
        return f"{text}, which have no names, so colours may not be true."
    return f"{text}."


def photo(colours: Array, title: str = "", caption: str = "", outline: Any = None) -> Picture:
    """A small picture of stretched pixels. The outline is in those pixels."""
    image = Image.fromarray(colours[..., :3]).resize((CLOSE_UP_SIDE,) * 2, Image.Resampling.BICUBIC)
    for ring in shapely.get_rings(shapely.get_parts(outline)):
        points = shapely.get_coordinates(ring) * CLOSE_UP_SIDE / len(colours)
        for colour, width in (("black", 5), ("#ffd23f", 3)):
            ImageDraw.Draw(image).line(points.ravel().tolist(), fill=colour, width=width)
    buffer = io.BytesIO()
    image.save(buffer, "jpeg", quality=85)
    return Picture(buffer.getvalue(), "image/jpeg", title, caption)


def close_ups(
    scene: Scene, shapes: Array, titles: Sequence[str], captions: Sequence[str]
) -> Pictures:
    """Each label's outline on the imagery around it."""
    images, outlines, labels = [], [], colour_bands(scene)
    # The source's own pixels, which may be finer than the ones that features use.
    scene = Scene(scene.sources[:1], scene.sources[0].native_grid())
    view_at = cache(scene.at)
    for shape in scene.grid.to_pixels(shapes):
        left, top, right, bottom = shape.bounds
        side = math.ceil(max(1.3 * (right - left), 1.3 * (bottom - top), 16))
        step = math.ceil(side / (2 * CLOSE_UP_SIDE))
        corner = np.round(np.array([left + right - side, top + bottom - side]) / (2 * step))
        view = view_at(scene.grid.pixel_m * step)
        window = Window(int(corner[1]), int(corner[0]), side // step, side // step)
        images.append(view.read(window, labels).values)
        outlines.append(shapely.transform(shape, lambda xy, by=step, at=corner: xy / by - at))
    return Pictures(
        list(map(photo, stretch(images), titles, captions, outlines, strict=False)), small=True
    )
