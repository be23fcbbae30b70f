"""A picture with its map tinted over it, for sources that a GIS cannot place."""

import math
from pathlib import Path

import numpy as np
import rasterio
from matplotlib.font_manager import FontProperties, findfont
from PIL import Image, ImageColor, ImageDraw, ImageFont

from standwise.io.scenes.previews import colour_bands
from standwise.io.scenes.scene import Scene
from standwise.io.writing.colours import class_colours
from standwise.parallel import in_parallel
from standwise.report.fonts import find_font_families
from standwise.report.photos import stretch
from standwise.results import MapSummary

MAX_SIDE, MIN_LEGEND_WIDTH = 2048, 320
TINT = 0.42


def write_overlay(scene: Scene, class_map: Path, mapped: MapSummary, path: Path) -> None:
    native = scene.sources[0].native_grid()
    step = math.ceil(max(native.window.shape) / MAX_SIDE)
    small = scene.at(step * scene.grid.metres_per_unit)
    labels, whole = colour_bands(small), small.grid.window
    values = np.empty((len(labels), *whole.shape), np.float32)
    tiles = list(whole.split(512))
    for block in in_parallel(lambda tile: small.read(tile, labels), tiles, "Drawing the overlay"):
        values[block.window.slices_in(whole)] = block.values
    photograph = Image.fromarray(stretch([values])[0][..., :3])

    with rasterio.open(class_map) as dataset:
        # The last cells may overhang the picture.
        rows, columns = np.multiply(whole.shape, small.grid.pixel_m / mapped.cell_m)
        shape = np.minimum(dataset.shape, 2 * MAX_SIDE)
        rows, columns = np.minimum([rows, columns], dataset.shape) * shape / dataset.shape
        codes = Image.fromarray(dataset.read(1, out_shape=tuple(shape)))
    codes = codes.resize(photograph.size, Image.Resampling.NEAREST, (0, 0, columns, rows))
    colours = class_colours(mapped.legend)
    palette = [(0, 0, 0, 0), *((*ImageColor.getrgb(each), round(255 * TINT)) for each in colours)]
    tint = Image.fromarray(np.array(palette, np.uint8)[np.asarray(codes)])
    photograph.paste(tint, mask=tint)
    if photograph.width >= MIN_LEGEND_WIDTH:
        key = {name: colour for name, colour in zip(mapped.legend, colours, strict=True) if name}
        _draw_legend(photograph, key)
    photograph.save(path, compress_level=1)


def _draw_legend(image: Image.Image, key: dict[str, str]) -> None:
    size = max(12, image.width // 60)
    font, draw, line = ImageFont.load_default(size), ImageDraw.Draw(image), size * 3 // 2
    if not (text := "".join(key)).isascii():
        families, _ = find_font_families(text)
        font = ImageFont.truetype(findfont(FontProperties(families[:2][-1:])), size)
    width = max(draw.textlength(name, font) for name in key)
    draw.rectangle((0, 0, width + 2.4 * size, line * len(key) + size // 2), "white")
    for number, (name, colour) in enumerate(key.items()):
        top = number * line + size // 2
        draw.rectangle((size // 2, top, size * 3 // 2, top + size), colour)
        draw.text((2 * size, top + size / 2), name, "black", font, "lm")
