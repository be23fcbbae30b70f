"""From a model and a scene to the map's files, in training runs and `predict` alike."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from standwise.arrays import Floats
from standwise.commands.options import PredictionOptions
from standwise.errors import StandwiseError
from standwise.io.scenes.masks import Mask
from standwise.io.scenes.scene import Scene
from standwise.jobs.mapping.design_estimates import FieldSample
from standwise.jobs.mapping.map_files import create_class_rasters, create_quantity_raster
from standwise.jobs.mapping.totals import write_totals
from standwise.jobs.stands import Stands
from standwise.learners.networks.network import Network
from standwise.learners.predictor import Predictor
from standwise.parallel import everywhere
from standwise.pipeline.conditions import ConditionMask, resolve_conditions
from standwise.pipeline.features.encoder import running_on
from standwise.pipeline.map_bands import MapBands
from standwise.pipeline.map_writing import write_map
from standwise.pipeline.mapping import Mapper
from standwise.pipeline.model import Model
from standwise.pipeline.objects import Painter, Segments
from standwise.pipeline.quantity_bands import QuantityBands, explain_missing_intervals
from standwise.pipeline.quantity_mapping import QuantityMapper
from standwise.pipeline.targets import Classes, Quantity
from standwise.report.cover_overlay import write_overlay
from standwise.results import MapSummary

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Ground:
    """Where a model is applied."""

    scene: Scene
    mask: Mask | None
    stands: Stands | None
    segments: Segments | None = None
    sample: FieldSample | None = None
    no_total_reason: str | None = None  # if set, the totals have areas but no estimates


@dataclass(frozen=True)
class Applied:
    mapped: MapSummary | None = None
    totals: DataFrame | None = None
    notes: list[str] = field(default_factory=list)


def apply_model(model: Model, ground: Ground, folder: Path, options: PredictionOptions) -> Applied:
    scene, target = ground.scene, model.target
    bands = MapBands(model, model.predictor.on(options.device))
    conditions = resolve_conditions(target, model.conditions, scene, ground.mask)
    wanted = ConditionMask(scene, conditions, ground.mask) if conditions else ground.mask
    margin = bands.predictor.margin
    mapper = Mapper(
        scene, model.stack, model.cell_m, bands, wanted, margin, judge=bands.judge, area=ground.mask
    )
    if model.chips:
        mapper = adapt_to_chips(mapper, bands.predictor, model.chips.side)
    if isinstance(target, Quantity):
        quantity_bands = QuantityBands(bands, options.confidence)
        mapper = QuantityMapper(**vars(mapper), model=model, bands=quantity_bands)
        rasters = [create_quantity_raster(quantity_bands, folder)]
    else:
        rasters = create_class_rasters(bands, folder, options)
    key = [model, options.confidence, options.classify_all, options.device]
    with everywhere(partial(running_on, options.device)):
        if ground.segments is None:
            mapped = write_map(mapper, mapper, rasters, options.tile_size, key)
        else:
            from standwise.jobs.mapping.segmenting import classify_segments

            segments, path = ground.segments, folder / "crowns.gpkg"
            values = classify_segments(bands, mapper, segments, path, options.tile_size, key)
            painter = Painter(segments, values, mapper)
            mapped = write_map(painter, mapper, rasters, options.tile_size, [key, segments, values])
    if not mapped.mapped_ha:
        where = " in the mask" if wanted else ""
        if mapped.no_estimate_ha:
            raise StandwiseError(
                f"The map would be empty: all of {scene.name}{where} is far from the training "
                f"{target.noun}s in colour, texture or height. Train on {target.noun}s in this "
                "imagery."
            )
        raise StandwiseError(
            f"The map would be empty: no {mapped.cell_m:.3g} m cell{where} "
            "has every band that the model needs on half of its area."
        )
    if model.chips and scene.grid.is_picture:
        write_overlay(scene, folder / "map.tif", mapped, folder / "overlay.png")
    if isinstance(target, Classes) and ground.stands is None:
        return Applied(mapped)
    no_total_reason = ground.no_total_reason
    totals = write_totals(
        model, mapper, mapped, folder, options, ground.stands, ground.sample, no_total_reason
    )
    if no_total_reason:
        mapped = replace(mapped, mean=None)
    is_quantity = isinstance(target, Quantity)
    reason = explain_missing_intervals(model, options.confidence) if is_quantity else None
    return Applied(mapped, totals.table, [*filter(None, [reason]), *totals.notes])


def adapt_to_chips(mapper: Mapper, predictor: Predictor, chip: int) -> Mapper:
    stride = round(mapper.cell_pixels)

    def thinned(planes: Floats) -> Floats:
        if isinstance(predictor, Network):
            return predictor.predict_planes(planes, stride)
        return mapper.predict(planes)[:, ::stride, ::stride]

    return replace(mapper, chip=chip, predict=thinned if predictor.margin else mapper.predict)
