"""`study --dry-run`: the fits counted, and a few timed to tell how long all would take."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from standwise.commands.study import StudyRequest, StudyResult
from standwise.errors import counted, listed
from standwise.jobs.studies import store
from standwise.jobs.studies.fits import attempt
from standwise.jobs.studies.gathering import data_notes
from standwise.jobs.studies.grid import Grid
from standwise.jobs.studies.plan import Plan, Planned
from standwise.parallel import in_parallel, use_workers, worker_count

# A fit is timed with one of these and with this many, and each further one takes as long.
TIMED_WITH = {"trees": 50, "epochs": 3}


def dry_run(request: StudyRequest, grid: Grid, plan: Plan, folder: Path) -> StudyResult:
    done: set[str] = set()
    if request.output is not None and (folder / store.NAME).exists():
        with store.open_store(folder) as kept:
            done = kept.keys()
    waiting = [each for key, each in plan.fits.items() if key not in done]
    seconds, workers = _estimate_seconds(waiting), worker_count.get()
    lines = []
    for name in grid.experiments:
        cases = [case for case in plan.cases if case.scenario.experiment == name]
        fits = sum(len(trial.fits) for case in cases for trial in case.trials)
        lines.append(f"{name}: {counted(len(cases), 'scenario')}, {counted(fits, 'fit')}")
    to_do = f", of which {len(waiting):,} are still to do" * (len(waiting) < len(plan.fits))
    lines += [
        f"{counted(len(plan.fits), 'different fit')} in all{to_do}.",
        f"They would take about {_duration(seconds / workers)} on {counted(workers, 'core')}, "
        "less if networks stop early. Maps and the best model come on top.",
    ]
    doomed = [
        f"{case.scenario.experiment}: {case.scenario.name} would fail. {error}"
        for case in plan.cases
        if (error := next(filter(None, (trial.error for trial in case.trials)), ""))
    ]
    notes = [*data_notes(plan), *filter(None, [listed(doomed, 5, "\n")])]
    if stale := done - plan.fits.keys():
        notes.append(store.discarding(folder, len(stale)))
    return StudyResult(
        summary=lines, files=[], notes=notes, fits=len(plan.fits), fitting_seconds=seconds
    )


def _duration(seconds: float) -> str:
    """
    >>> _duration(0.2), _duration(200), _duration(9000)
    ('1 second', '3 minutes', '2 hours')
    """
    units = {"day": 86_400, "hour": 3600, "minute": 60}
    unit = next((name for name, length in units.items() if seconds >= 2 * length), "second")
    return counted(max(1, round(seconds / units.get(unit, 1))), unit)


def _estimate_seconds(planned: Sequence[Planned]) -> float:
    """On one core. Each learner is timed on a small, a middling and a large case of each view."""
    kinds = defaultdict(list)
    for each in planned:
        kinds[each.case.material, each.case.scenario.axes["learner"]].append(each)
    timed: dict[str, tuple[Planned, float]] = {}
    for some in kinds.values():
        some.sort(key=lambda each: len(each.case.columns) * len(each.rows.training))
        sixths = (1, 3, 5) if len({each.case for each in some}) > 1 else (3,)
        for sixth in sixths:
            chosen = some[len(some) * sixth // 6]
            stands_for = len(some) / len(sixths) + timed.get(chosen.key, (chosen, 0))[1]
            timed[chosen.key] = chosen, stands_for
    # The first fit of a learner also loads its libraries.
    firsts = {type(each.case.recipe.learner): each for each, _ in timed.values()}
    list(in_parallel(lambda each: _seconds(each, 1), firsts.values(), "Loading the learners"))
    # Threads would wait for each other's Python, which the study's own processes do not.
    with use_workers(1):
        seconds = in_parallel(
            lambda pair: _whole_seconds(pair[0]) * pair[1], timed.values(), "Timing some fits"
        )
        return sum(seconds)


def _whole_seconds(planned: Planned) -> float:
    """What a fit pays only once, such as sorting or scaling, is counted only once."""
    some, share = _seconds(planned, math.inf)
    if share == 1:
        return some
    least, least_share = _seconds(planned, 1)
    return some + max(some - least, 0) * (1 - share) / (share - least_share)


def _seconds(planned: Planned, most: float) -> tuple[float, float]:
    """The time with fewer trees or epochs, and their share of the whole number."""
    from sklearn.base import clone

    fit, share = planned.fit(), 1.0
    learner = clone(fit.learner)
    for name, value in learner.get_params().items():
        if few := TIMED_WITH.get(name.rpartition("__")[2]):
            learner.set_params(**{name: min(value, few, most)})
            share *= min(value, few, most) / value
    fitted = attempt(replace(fit, learner=learner))[1]
    return 0 if isinstance(fitted, str) else fitted.seconds, share
