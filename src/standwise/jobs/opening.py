"""From a request's options to its open inputs and its output folder."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from standwise.commands.options import LabelOptions, PredictionOptions, SceneOptions
from standwise.errors import Problems, StandwiseError
from standwise.inputs import FilePath, SourceInput, TableInput
from standwise.io.projections import is_earthly, parse_crs
from standwise.io.scenes.masks import Mask, open_masks
from standwise.io.scenes.scene import Scene, open_scene
from standwise.io.writing.legends import LEGEND_SUFFIXES
from standwise.io.writing.outputs import results_in, staged
from standwise.jobs.stands import Stands, read_stands
from standwise.lengths import Length

if TYPE_CHECKING:
    from standwise.io.labels.places import Labels


def scene_of(
    source: SourceInput, options: SceneOptions, resources: ExitStack, labels: Any = None
) -> Scene:
    """A source with no CRS, or a local one, takes that of its labels, as it must share it."""

    def in_crs(crs: Any) -> Scene:
        return open_scene(
            source, resources, options.named_layers(), options.bands, crs, options.dtm
        )

    scene = in_crs(options.crs)
    if labels is None or is_earthly(scene.grid.crs) or scene.grid.is_picture:
        return scene
    from standwise.io.labels.vectors import projected_crs

    crs = projected_crs(labels)
    return in_crs(crs) if crs else scene


def mask_of(options: SceneOptions, scene: Scene, resources: ExitStack) -> Mask | None:
    return None if options.mask is None else open_masks(options.mask, scene, resources)


def stands_of(options: PredictionOptions, scene: Scene) -> Stands | None:
    return None if options.stands is None else read_stands(options.stands, scene, options.stand_id)


def labels_of(
    given: TableInput,
    options: LabelOptions,
    crs: Any,
    scene: Scene,
    columns: Sequence[str],
    id_names: Sequence[str] | None = None,
) -> Labels:
    """The labels on the scene, with points grown to plots if a size was given."""
    # pandas is slow to load, and `predict` needs none.
    from standwise.io.labels.places import read_labels

    xy = options.xy.split(",") if isinstance(options.xy, str) else options.xy
    if xy is not None and len(xy) != 2:
        raise StandwiseError("--xy takes two column names, as in --xy east,north.")
    filters = [text.partition("=")[::2] for text in options.label_filter]
    if not all(column and value for column, value in filters):
        raise StandwiseError("Write --label-filter as COL=VALUE, such as year=2024.")
    grid, assumed = scene.grid, parse_crs(str(crs)) if crs else None
    with Problems() as problems:
        if options.plot_radius is not None and options.plot_side is not None:
            problems.add("Give --plot-radius or --plot-side, not both.")
        with problems.checking():
            radius, side = (
                None
                if size is None
                else Length.parse(size, "m").metres(grid.pixel_m) / grid.metres_per_unit
                for size in (options.plot_radius, options.plot_side)
            )
        has_plot_size = options.plot_radius is not None or options.plot_side is not None
        labels = read_labels(
            given, scene, columns, assumed, options.id, xy, options.sheet, id_names, filters,
            has_plot_size,
        )  # fmt: skip
    return labels.with_plot_size(radius, side) if radius or side else labels


def check_not_a_training_run(folder: Path, sign: str) -> None:
    """Its report must outlive --overwrite. `sign` is a file of its that the caller never writes."""
    if (folder / sign).exists():
        raise StandwiseError(f"{folder} holds a training run's results. Choose another -o.")
    if (folder / "fits.sqlite").exists():
        raise StandwiseError(f"{folder} holds a study's results. Choose another -o.")


def stage(
    folder: Path,
    names: Sequence[str],
    overwrite: bool,
    inputs: Iterable[Any],
    resources: ExitStack,
    tidy: bool = False,
) -> Path:
    """A scratch folder whose files are published if all goes well, and never over an input."""
    paths = [Path(each).expanduser() for each in inputs if isinstance(each, str | PathLike)]
    return resources.enter_context(staged(folder, names, overwrite, paths, tidy))


def stage_results(
    folder: FilePath,
    names: Sequence[str],
    options: SceneOptions,
    scene: Scene,
    other_inputs: Sequence[Any],
    resources: ExitStack,
    tidy: bool = False,
) -> Path:
    """As `stage`, with the scene's files and the mask among the inputs."""
    inputs = [Path(file.path) for source in scene.sources for file in source.files]
    for given in (*other_inputs, *(options.mask or ())):
        if isinstance(given, str | PathLike):
            inputs += [Path(given), Path(str(given).rpartition(":")[0] or given)]
    return stage(Path(folder).expanduser(), names, options.overwrite, inputs, resources, tidy)


def stage_run(
    names: Sequence[str],
    options: PredictionOptions,
    scene: Scene,
    inputs: Sequence[Any],
    resources: ExitStack,
) -> Path:
    """As `stage_results`, for a run with a model, whose files depend on the model."""
    segments, by = (getattr(options, name, None) for name in ("segments", "by"))
    by_segment = segments is not None or by in ("vote", "object")
    names = [*names, "totals.csv", "totals.xlsx", *["crowns.gpkg"] * by_segment]
    return stage_results(
        options.output, names, options, scene, [*inputs, options.stands], resources, tidy=True
    )


def written(scratch: Path, folder: Path) -> list[Path]:
    """Where a run's files will be, the map first."""
    names = sorted(
        (path.name for path in results_in(scratch) if not path.name.endswith(LEGEND_SUFFIXES)),
        key=lambda name: (name != "map.tif", name),
    )
    return [folder / name for name in names]
