"""`predict`: a saved model on other imagery."""

import math
from contextlib import ExitStack
from pathlib import Path

from standwise.commands.mapping import PredictRequest
from standwise.errors import StandwiseError
from standwise.io.paths import existing_file
from standwise.io.scenes.scene import Scene
from standwise.jobs.mapping.applying import Ground, apply_model
from standwise.jobs.mapping.light_check import LightCheck, check_saved_model
from standwise.jobs.mapping.segmenting import segments_of
from standwise.jobs.opening import (
    check_not_a_training_run,
    mask_of,
    scene_of,
    stage_run,
    stands_of,
    written,
)
from standwise.pipeline.features.encoder import running_on
from standwise.pipeline.matching import match_scene, on_one_scale
from standwise.pipeline.model import Model
from standwise.pipeline.model_file import load_model
from standwise.pipeline.surface_check import check_canopy_layer
from standwise.pipeline.survey import Survey
from standwise.report.map_summary import map_lines
from standwise.report.mapping import build_light_sections, describe_prediction_warning, write_report
from standwise.report.runs import Run
from standwise.report.trust import total_line
from standwise.results import PredictionResult

OUTPUTS = ("map.tif", "report.html")


def run(request: PredictRequest, resources: ExitStack) -> PredictionResult:
    model = load_model(existing_file(request.model))
    folder = Path(request.output).expanduser()
    check_not_a_training_run(folder, "validation.csv")
    native = scene_of(request.source, request, resources)
    check_canopy_layer(native)
    scratch = stage_run(OUTPUTS, request, native, [request.segments], resources)
    resources.enter_context(running_on(request.device))
    model, assumed = on_one_scale(model, native)
    scene = match_scene(model, native, bands_given=request.bands is not None)
    mask, stands = mask_of(request, scene, resources), stands_of(request, scene)
    light = _match_light(model, scene, request)
    scene = light.scene
    segments = None
    if model.by != "pixel":
        given = model.segmenting if request.segments is None else request.segments
        if given is None:
            raise StandwiseError("The model classifies segments of your own: add --segments FILE.")
        segments, _ = segments_of(given, scene, mask, request.tile_size, scratch)
    elif request.segments is not None:
        raise StandwiseError("The model maps pixels or cells, so it takes no --segments.")
    ground = Ground(scene, mask, stands, segments, no_total_reason=light.no_total_reason)
    applied = apply_model(model, ground, scratch, request)
    mapped = applied.mapped

    notes = [*assumed, *applied.notes, *scene.notes()]
    report_run = Run(request.command_line("predict"), model, scene, mapped, notes, applied.totals)
    write_report(report_run, scratch, None, build_light_sections(light.summary))
    return PredictionResult(
        summary=[*light.summary, *map_lines(model, mapped), *total_line(applied.totals)],
        warning=describe_prediction_warning(model, mapped),
        notes=notes,
        files=written(scratch, folder),
        map=folder / "map.tif",
        report=folder / "report.html",
        mapped=mapped,
        totals=applied.totals,
    )


def _match_light(model: Model, scene: Scene, request: PredictRequest) -> LightCheck:
    """Apply --scale, then compare the light. `--scale 1` declares that no comparison is needed."""
    if request.scale == 1:
        return LightCheck(scene)
    if request.scale is not None:
        if not 0 < request.scale < math.inf:
            raise StandwiseError(f"--scale must be above zero, not {request.scale}.")
        scene.sources[0].rescale(request.scale)
    return check_saved_model(model, Survey(scene, by_pixel=True), request.device)
