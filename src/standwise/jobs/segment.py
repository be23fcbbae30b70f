"""`segment`: regions or tree crowns, as a GeoPackage."""

from contextlib import ExitStack
from pathlib import Path

from standwise.commands.segment import SegmentRequest, SegmentResult
from standwise.errors import StandwiseError, counted, listed
from standwise.io.writing.vector_writer import append_polygons
from standwise.jobs.opening import mask_of, scene_of, stage_results
from standwise.pipeline.resolution import working_resolution
from standwise.pipeline.segments import plan_segments


def run(request: SegmentRequest, resources: ExitStack) -> SegmentResult:
    path = Path(request.output).expanduser()
    if path.suffix.lower() != ".gpkg":
        raise StandwiseError("Segments are written as a GeoPackage: end -o with .gpkg.")
    native = scene_of(request.source, request, resources)
    scratch = stage_results(path.parent, [path.name], request, native, [], resources)
    scene = native.at(working_resolution(request.resolution, native.grid.pixel_m, None))
    segmenter, notes = plan_segments(scene, request.method, mask_of(request, scene, resources))
    noun, bands = segmenter.noun, listed(channel.name for channel in segmenter.planes.channels)

    grid, count, area_m2 = scene.grid, 0, 0.0
    for shapes, columns in segmenter.segments(request.tile_size, scratch):
        append_polygons(scratch / path.name, f"{noun}s", shapes, columns, grid.crs)
        count, area_m2 = count + len(shapes), area_m2 + float(columns[grid.area_column].sum())
    if not count:
        where = scene.name if request.mask is None else f"the masked part of {scene.name}"
        cause = "reaches min_height in" if noun == "crown" else "has data in all of"
        raise StandwiseError(f"There are no {noun}s: no pixel of {where} {cause} {bands}.")
    sizes = (
        f" at {grid.pixel_m:.3g} m, covering {area_m2 / 1e4:,.2f} ha: {area_m2 / count:,.1f} m²"
        if grid.has_scale
        else f", covering {area_m2:,.0f} px: {area_m2 / count:,.1f}"
    )
    return SegmentResult(
        summary=[f"{counted(count, noun)} from {bands}{sizes} each on average."],
        notes=[*notes, *scene.notes()],
        files=[path],
        count=count,
        area_ha=area_m2 / 1e4,
    )
