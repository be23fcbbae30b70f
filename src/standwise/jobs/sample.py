"""`sample`: random points in each class of a map, to be labelled."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from standwise.arrays import Array, Integers
from standwise.assessment.sampling import Draw, allocate
from standwise.commands.assess import SampleRequest, SampleResult
from standwise.errors import StandwiseError, counted, listed
from standwise.io.grid import Grid, Window
from standwise.io.projections import LONGITUDE_LATITUDE, is_earthly, project
from standwise.io.scenes.map_bands import open_band, shared_tiles
from standwise.io.writing.table_writer import write_table
from standwise.io.writing.vector_writer import write_shapes
from standwise.jobs.assessing.class_maps import (
    ClassMap,
    Naming,
    check_zero,
    one_list,
    rename,
    resolve_zero,
    separate_unknown,
)
from standwise.jobs.opening import stage
from standwise.parallel import in_parallel

LABEL_COLUMN = "reference"
MAX_POINTS = 100_000
# Points that are denser than this label the same ground.
MIN_M2_PER_POINT = 1


def design_columns(area_unit: str) -> tuple[str, ...]:
    """They carry the design with the points, and are how `assess` knows such a sample."""
    return "stratum", f"stratum_{area_unit}", "stratum_points", f"sampled_{area_unit}"


def run(request: SampleRequest, resources: ExitStack) -> SampleResult:
    path = Path(request.output).expanduser()
    if path.suffix.lower() not in (".gpkg", ".csv", ".xlsx"):
        raise StandwiseError(
            "A sample is written as a GeoPackage and a sheet: end -o with .gpkg, .csv or .xlsx."
        )
    if request.samples > MAX_POINTS:
        raise StandwiseError(f"--samples can be at most {MAX_POINTS:,}.")
    is_package = path.suffix.lower() == ".gpkg"
    package, sheet = (
        (path, path.with_suffix(".csv")) if is_package else (path.with_suffix(".gpkg"), path)
    )
    band = open_band(request.map, resources, request.crs)
    scratch = stage(
        path.parent, [package.name, sheet.name], request.overwrite, [request.map], resources
    )
    naming, grid = Naming.of(band), band.scene.grid
    separate_unknown([naming])
    notes = rename([naming], request.map_classes, "--map-classes")
    notes += resolve_zero([naming], request.zero)
    check_zero([naming])
    classes = one_list(naming.names.values())
    mapped = ClassMap(band, naming.numbers(classes))
    sizes = mapped.pixel_counts(len(classes), request.tile_size)
    if request.samples < (fewest := int(sizes.clip(max=2).sum())):
        raise StandwiseError(f"Each class needs two points, so --samples must be {fewest} or more.")
    min_counts = _compute_min_counts(request.min_per_class, sizes, classes, naming, grid)
    counts = allocate(sizes, request.samples, min_counts)
    if (counts < sizes.clip(max=min_counts)).any():
        notes.append(
            f"{request.samples:,} points are too few to give every class {request.min_per_class} "
            "(see --samples)."
        )

    cells = _draw(mapped, counts, request)
    # In random order, so that neither the order nor tiredness tells on one class.
    rows, columns, strata = cells[
        :, np.random.default_rng(request.seed).permutation(cells.shape[1])
    ]
    crs = band.source.files[0].crs
    x, y = grid.transform @ (columns + 0.5, rows + 0.5)
    x, y = project(x, y, grid.crs, crs)
    frame = pd.DataFrame(
        {"id": np.arange(1, len(x) + 1), LABEL_COLUMN: "", "x": x.round(9), "y": y.round(9)}
    )
    if is_earthly(crs):
        frame["lon"], frame["lat"] = np.round(project(x, y, crs, LONGITUDE_LATITUDE), 8)
    exact = grid.told_area(np.append(sizes, sizes.sum()) * grid.pixel_ha)
    areas = np.array([float(f"{area:.10g}") for area in exact])
    design = np.array(classes, object)[strata], areas[strata], counts[strata], areas[-1]
    frame = frame.assign(**dict(zip(design_columns(grid.area_unit), design, strict=True)))
    points = write_shapes(scratch / package.name, "sample", frame, shapely.points(x, y), crs)
    write_table(frame, scratch / sheet.name)
    shares = (f"{name} {count}" for name, count in zip(classes, counts, strict=True) if count)
    return SampleResult(
        summary=[
            f"{counted(len(frame), 'point')}: {listed(shares, 30)}.",
            f"Write each point's true class in the column {LABEL_COLUMN} of either file, without "
            "looking at the map or the stratum. Move, add and drop none. Then pass it to "
            "`standwise assess`.",
        ],
        notes=[*notes, *band.notes()],
        files=[package, sheet],
        points=points,
    )


def _compute_min_counts(
    min_per_class: int, sizes: Integers, classes: list[str], naming: Naming, grid: Grid
) -> Integers:
    """Return each class's minimum of points, which serves to estimate that class's accuracy."""
    min_counts = np.full(len(classes), min_per_class)
    if grid.has_scale:
        min_counts = np.minimum(min_counts, sizes * grid.pixel_m**2 // MIN_M2_PER_POINT)
    # Unknown ground has no accuracy. It is sampled by its area, for the classes that it hides.
    min_counts[np.array(classes) == naming.unknown_name] = 0
    return min_counts.clip(min=2).astype(int)


def _draw(mapped: ClassMap, counts: Integers, request: SampleRequest) -> Integers:
    """(row, column, class) by points. Within a class, every pixel has the same chance."""
    grid = mapped.band.scene.grid
    read, (windows, _) = mapped.on(grid), shared_tiles([mapped.band], grid, request.tile_size)
    draws = {code: Draw(int(count), request.seed) for code, count in enumerate(counts) if count}

    def candidates(window: Window) -> list[Array]:
        classes, found = read(window).ravel(), []
        order = np.argsort(classes, kind="stable")
        starts = np.searchsorted(classes[order], np.arange(len(counts) + 1, dtype=classes.dtype))
        for code, draw in draws.items():
            rows, columns = np.divmod(order[starts[code] : starts[code + 1]], window.columns)
            found.append(
                draw.candidates(rows + window.top, columns + window.left, np.full(len(rows), code))
            )
        return found

    for found in in_parallel(candidates, windows, "Drawing points"):
        for draw, some in zip(draws.values(), found, strict=True):
            draw.add(some)
    return np.hstack([draw.cells() for draw in draws.values()]).astype(int)
