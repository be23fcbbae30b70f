"""`study`: a grid of experiments, on the road of the mapping commands."""

import logging
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from standwise.commands.study import StudyRequest, StudyResult
from standwise.errors import StandwiseError, counted, listed
from standwise.io.input_registry import get_registry
from standwise.io.paths import existing_file
from standwise.io.writing.locks import hold_folder
from standwise.io.writing.outputs import staged
from standwise.io.writing.table_writer import write_table
from standwise.jobs.studies import gathering, store
from standwise.jobs.studies.dry_run import dry_run
from standwise.jobs.studies.file import Mistakes, read_study
from standwise.jobs.studies.fits import Fitted
from standwise.jobs.studies.fitting import run_fits
from standwise.jobs.studies.folder import (
    FIGURES,
    FILES,
    MAPS,
    OUTPUTS,
    RESULTS,
    check_folder,
    check_inputs,
    check_results_replaceable,
)
from standwise.jobs.studies.grid import lay_out_grid
from standwise.jobs.studies.maps import Mapmaker, check_maps, file_stem
from standwise.jobs.studies.plan import Plan, plan_study
from standwise.jobs.studies.requests import files_in
from standwise.jobs.studies.scoring import Scores
from standwise.jobs.studies.statistics import read_statistics
from standwise.jobs.studies.views import open_views
from standwise.memory import as_many_processes_as_fit
from standwise.pipeline.features.encoder import running_on
from standwise.report.studies.page import StudyReport, write_study_report

# Saving takes no more than one part in this many of the time.
SAVING_SHARE = 50
log = logging.getLogger(__name__)


def run(request: StudyRequest, resources: ExitStack) -> StudyResult:
    if request.init is not None:
        from standwise.jobs.studies.starting import write_paper

        return write_paper(request)
    if request.study is None or request.simulate:
        raise StandwiseError(
            "Name a study file. To write one, run standwise study --init dong2020 -o STUDY.toml"
            + ", which takes --simulate." * request.simulate
        )
    if request.output is None and not request.dry_run:
        raise StandwiseError("Name a folder for the results with -o.")
    file = read_study(existing_file(request.study), request.changes)
    grid = lay_out_grid(file, request.skip, request.quick, request.device)
    folder = Path(request.output or "").expanduser()
    if not request.dry_run:
        resources.enter_context(hold_folder(folder))
        check_folder(folder, request.overwrite)

    resources.enter_context(running_on(request.device))
    mistakes = Mistakes(file.path)
    described = read_statistics(file, list(request.skip), mistakes)
    scratch = Path(resources.enter_context(tempfile.TemporaryDirectory()))
    views = open_views(grid.scenarios, mistakes, scratch, resources)
    mistakes.check()
    inputs = [each.path for each in described]
    inputs += [path for view in views for path in files_in(view.request)]
    if request.output is not None:
        check_inputs(folder, inputs)
    if not request.dry_run:
        check_results_replaceable(folder)
        # The maps read the labels again, and must find those that the fits learned from.
        get_registry().watch_inputs(inputs)
    plan = plan_study(grid, views, file.study.seed, mistakes)
    check_maps(grid, plan, mistakes)
    if request.dry_run:
        with as_many_processes_as_fit():
            return dry_run(request, grid, plan, folder)

    kept = resources.enter_context(store.open_store(folder))
    if (stale := kept.keys() - plan.fits.keys()) and not request.overwrite:
        raise StandwiseError(store.discarding(folder, len(stale)))
    fitted: dict[str, Fitted | str] = dict(kept.load(plan.fits))
    if earlier := len(fitted):
        log.info("Going on from %s of %s.", f"{earlier:,}", counted(len(plan.fits), "fit"))
    scores = Scores(grid, plan, fitted)
    with as_many_processes_as_fit():
        seconds = _fit(request, plan, fitted, scores, kept, folder)
    kept.forget(stale)

    gathered, mapmaker = gathering.gather(grid, plan, scores), Mapmaker(folder, kept)
    for findings in [] if request.no_map else gathered.findings:
        findings.maps.extend(mapmaker.maps(findings, grid.experiments[findings.experiment]))
    main = next(name for name in file.study.data if name in plan.materials)
    winner = gathering.overall_winner(gathered, grid, main, file.study.score)
    model = mapmaker.best_model(winner.best.outcome.case) if winner else None
    # --no-map leaves the maps of an earlier run, unless its results have been discarded.
    if stale or not request.no_map:
        mapmaker.remove_unused()

    counts = [(len(plan.cases), "scenario"), (len(plan.fits), "fit")]
    report = StudyReport(
        title=file.study.title,
        command=request.command_line("study"),
        is_quick=request.quick,
        key_figures=[(f"{count:,}", noun + "s" * (count != 1)) for count, noun in counts],
        winner=winner,
        findings=gathered.findings,
        described=described,
        failures=gathered.failures | mapmaker.failures,
        notes=[*gathering.data_notes(plan), *mapmaker.notes],
    )
    _publish(report, gathered, model, folder, inputs)
    written = (*FILES, FIGURES, *[MAPS] * (not request.no_map))
    return StudyResult(
        summary=[
            f"{' and '.join(counted(*each) for each in counts)}.",
            *(winner.lines if winner else ()),
        ],
        files=[folder / name for name in written if (folder / name).exists()],
        notes=list(report.notes),
        failure=_failure(report),
        fits=len(plan.fits),
        fitted=len(plan.fits) - earlier,
        fitting_seconds=seconds,
        results=scores.table(),
        report=folder / "report.html",
        model=folder / "model.standwise" if model else None,
    )


def _fit(
    request: StudyRequest,
    plan: Plan,
    fitted: dict[str, Fitted | str],
    scores: Scores,
    kept: store.Store,
    folder: Path,
) -> float:
    """Run the fits that are not done, saving as they finish. Gives the seconds that they took."""
    waiting = [each for key, each in plan.fits.items() if key not in fitted]
    seconds = due = 0.0
    try:
        for key, result in run_fits(waiting, request.device):
            fitted[key] = result
            if isinstance(result, Fitted):
                kept.save(key, result)
                seconds += result.seconds
            if (began := time.monotonic()) >= due:
                kept.commit()
                # Windows refuses while the table is open in Excel. That must not end the study.
                with suppress(StandwiseError):
                    _write_results(scores, folder)
                due = began + SAVING_SHARE * (time.monotonic() - began)
    finally:
        kept.commit()
        _write_results(scores, folder)
    return seconds


def _write_results(scores: Scores, output_directory: Path) -> None:
    with staged(output_directory, [RESULTS], overwrite=True) as staging_directory:
        write_table(scores.table(), staging_directory / RESULTS)


def _publish(
    report: StudyReport,
    gathered: gathering.Gathered,
    model: Path | None,
    folder: Path,
    inputs: Sequence[Path],
) -> None:
    with (
        staged(folder, OUTPUTS, overwrite=True, inputs=inputs, tidy=True) as scratch,
        staged(
            folder / FIGURES, ["png", "pdf"], overwrite=True, inputs=inputs, tidy=True
        ) as figures,
    ):
        stem = partial(file_stem, taken=set())
        write_study_report(report, scratch / "report.html", lambda title: figures / stem(title))
        for name, table in gathering.further_tables(gathered).items():
            write_table(table, scratch / name)
        if model:
            shutil.copyfile(model, scratch / "model.standwise")


def _failure(report: StudyReport) -> str | None:
    count, failed = len(report.failures), listed(report.failure_lines, 5, "\n  ")
    return f"{count:,} failed, and the rest went on:\n  {failed}" if count else None
