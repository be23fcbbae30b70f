"""A model's outputs on a few blocks of a scene, to measure what a correction would change."""

from collections.abc import Sequence

import numpy as np

from standwise.arrays import Floats
from standwise.io.grid import Window
from standwise.io.scenes.scene import Scene
from standwise.jobs.mapping.applying import adapt_to_chips
from standwise.parallel import in_parallel
from standwise.pipeline.mapping import Mapper
from standwise.pipeline.model import Model
from standwise.pipeline.survey import Survey

MAX_CELL_BLOCKS, MAX_PIXEL_BLOCKS = 32, 12


def select_sample_windows(model: Model, survey: Survey) -> list[Window]:
    """Return the windows of some of the survey's blocks, evenly spread."""
    blocks = survey.blocks
    count = min(len(blocks), MAX_CELL_BLOCKS if model.cell_m else MAX_PIXEL_BLOCKS)
    return [blocks[index * len(blocks) // count].window for index in range(count)]


def sample_predictions(
    model: Model, scene: Scene, windows: Sequence[Window], device: str
) -> Floats:
    """Return the predictor's (outputs, cells) values under `windows`, NaN where it has none."""
    predictor = model.predictor.on(device)
    mapper = Mapper(
        scene, model.stack, model.cell_m, predictor.predict_planes, None, predictor.margin
    )
    if model.chips:
        mapper = adapt_to_chips(mapper, predictor, model.chips.side)
    return _map_windows(mapper, windows, predictor.outputs)


def sample_dissimilarity(model: Model, scene: Scene, windows: Sequence[Window]) -> Floats:
    """Return the dissimilarity of each cell under `windows`, NaN where it has none."""
    columns = [model.stack.names.index(name) for name in model.applicability.features]

    def compute_dissimilarity(planes: Floats) -> Floats:
        # Every pixel of a pixel map would cost more than the map's own applicability does.
        step = 1 if model.cell_m else 4
        values = np.full((1, *planes.shape[1:]), np.nan, np.float32)
        sampled = planes[columns, ::step, ::step]
        values[0, ::step, ::step] = model.applicability.dissimilarity(sampled)
        return values

    chip = model.chips.side if model.chips else None
    mapper = Mapper(scene, model.stack, model.cell_m, compute_dissimilarity, chip=chip)
    return np.asarray(_map_windows(mapper, windows, 1)[0])


def _map_windows(mapper: Mapper, windows: Sequence[Window], band_count: int) -> Floats:
    tile_windows = [
        Window.covering(*np.divide(window.bounds, mapper.cell_pixels)).within(mapper.grid.window)
        for window in windows
    ]
    tiles = in_parallel(mapper, tile_windows, "Comparing the light")
    values = [tile.values.reshape(band_count, -1) for tile in tiles if tile.values is not None]
    return np.concatenate([np.empty((band_count, 0), np.float32), *values], axis=1)
