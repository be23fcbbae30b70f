"""The steps that every mapping command shares, before and after it takes its samples."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from standwise.assessment.applicability import Applicability
from standwise.commands.options import MappingOptions
from standwise.errors import Problems
from standwise.io.scenes.scene import Scene
from standwise.io.writing.json_writer import write_json
from standwise.io.writing.table_writer import write_table
from standwise.jobs.mapping.applying import Applied, Ground, apply_model
from standwise.jobs.mapping.design_estimates import FieldSample
from standwise.jobs.opening import scene_of, stage_run, stands_of, written
from standwise.jobs.stands import Stands
from standwise.jobs.training.checks import checking_request
from standwise.jobs.training.recipes import AUTO, Recipe
from standwise.learners.predictor import Predictor
from standwise.pipeline.conditions import Condition
from standwise.pipeline.features.encoder import Encoder, running_on
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.matching import describe_imagery
from standwise.pipeline.model import Model, bands_in_use, without_unused
from standwise.pipeline.model_file import save_model
from standwise.pipeline.objects import Segments
from standwise.pipeline.survey import Survey
from standwise.pipeline.targets import Classes, Quantity
from standwise.pipeline.validation import Validation
from standwise.report import wording
from standwise.report.map_summary import map_lines
from standwise.report.mapping import write_report
from standwise.report.page import Section
from standwise.report.runs import Run, Training
from standwise.report.trust import total_line
from standwise.results import MappingResult

OUTPUTS = ("map.tif", "report.html", "model.standwise", "validation.csv", "metrics.json")


@contextmanager
def beginning(
    request: MappingOptions, inputs: Sequence[Any], resources: ExitStack
) -> Iterator[tuple[Scene, Path, Stands | None]]:
    """The scene at its own resolution, the folder to write in, and any stands.

    Read the labels in the block, so that their mistakes are reported with those of the options.
    """
    with checking_request(request, inputs):
        resources.enter_context(running_on(request.device))
        native = scene_of(inputs[0], request, resources, inputs[1])
        with Problems() as problems:
            stands = None
            with problems.checking():
                stands = stands_of(request, native)
            yield native, stage_run(OUTPUTS, request, native, inputs[1:], resources), stands


@dataclass(frozen=True)
class Setup:
    """The scene at its working resolution, and the recipe that was fitted to it."""

    request: MappingOptions
    survey: Survey
    cell_m: float | None
    recipe: Recipe
    stands: Stands | None

    @property
    def scene(self) -> Scene:
        return self.survey.scene

    def prune_and_fit_applicability(
        self, validation: Validation, of_chips: bool = False
    ) -> tuple[Stack, Predictor, Applicability]:
        """Return the features in use, the predictor on them, and their area of applicability."""
        every, (rows, folds) = self.recipe.stack, validation.known
        # A cover that was never seen need not differ in what tells the known ones apart, so for
        # chips all features count alike, but for the encoder's, which would drown the others.
        plain = [each for each in every.features if of_chips and not isinstance(each, Encoder)]
        judged = [name for feature in plain for name in feature.names]
        stack, predictor = without_unused(every, validation.predictor, judged)
        judged, importance = judged or stack.names, validation.importance
        columns = np.flatnonzero(np.isin(every.names, judged))
        weights = None if of_chips or importance is None else importance[columns]
        return (
            stack,
            predictor,
            Applicability.fit(rows[:, columns], folds, judged, weights, of_chips),
        )

    def model(
        self,
        target: Quantity | Classes,
        validation: Validation,
        conditions: Sequence[Condition] = (),
        **fields: Any,
    ) -> Model:
        stack, predictor, applicability = self.prune_and_fit_applicability(
            validation, "chips" in fields
        )
        bands = bands_in_use(stack, conditions, fields.get("canopy_rule"))
        return Model(
            applicability=applicability,
            target=target,
            imagery=describe_imagery(self.survey, bands),
            cell_m=self.cell_m,
            stack=stack,
            learner=self.request.model or AUTO,
            predictor=predictor,
            conditions=list(conditions),
            **fields,
        )


def finish(
    command: str,
    setup: Setup,
    model: Model,
    training: Training,
    notes: Sequence[str],
    scratch: Path,
    segments: Segments | None = None,
    more: Sequence[Section] = (),
    sample: FieldSample | None = None,
    label_warning: str | None = None,
) -> MappingResult:
    """Write the model, its scores, the map and the report."""
    request, scene = setup.request, setup.scene
    save_model(model, scratch / "model.standwise")
    write_table(training.table, scratch / "validation.csv")
    ground = Ground(scene, setup.survey.mask, setup.stands, segments, sample)
    applied = Applied() if request.no_map else apply_model(model, ground, scratch, request)
    mapped = applied.mapped
    metrics = training.metrics | {
        "target": model.target.name,
        "model": model.learner,
        "beats_guessing": model.target.beats_guessing,
        "map": mapped and mapped.recorded(),
    }
    write_json(metrics, scratch / "metrics.json")
    notes = [*notes, *applied.notes, *scene.notes()]
    run = Run(
        request.command_line(command), model, scene, mapped, notes, applied.totals, label_warning
    )
    write_report(run, scratch, training, more)
    folder = Path(request.output).expanduser()
    return MappingResult(
        summary=[
            *model.stack.findings(),
            *wording.score_lines(model.target, metrics),
            *map_lines(model, mapped),
            *total_line(applied.totals),
        ],
        warning="\n".join(filter(None, [label_warning, wording.warning(model.target, mapped)]))
        or None,
        notes=notes,
        files=written(scratch, folder),
        map=folder / "map.tif" if mapped else None,
        report=folder / "report.html",
        model=folder / "model.standwise",
        mapped=mapped,
        totals=applied.totals,
        metrics=metrics,
        validation=training.table,
    )
