"""An experiment's tables. A figure that flatters never stands without the honest one."""

import math
from collections.abc import Sequence

import numpy as np

from standwise.assessment.comparing import best_on_test, class_tests
from standwise.assessment.held_out import HeldOut, Level, mean_score
from standwise.report.page import Part, Table
from standwise.report.studies.findings import Best, Findings, Outcome, finite_scores, spoken
from standwise.report.wording import figure, heading

MAX_OPEN_ROWS, MAX_ROWS = 24, 1000


def two(score: float) -> str:
    return f"{score:z.2f}" if math.isfinite(score) else "–"


def folded(rows: Sequence[Sequence[str]], header: Sequence[str], what: str) -> Table:
    if len(rows) > MAX_ROWS:
        return Table(rows[:MAX_ROWS], header, f"The first {MAX_ROWS:,} of {len(rows):,} {what}")
    return Table(rows, header, f"All {len(rows):,} {what}" * (len(rows) > MAX_OPEN_ROWS))


def _with_spread(repeats: Sequence[HeldOut], level: Level) -> str:
    scores = finite_scores(repeats, level)
    spread = f" ± {np.std(scores, ddof=1):.2f}" if len(scores) > 1 else ""
    return two(mean_score(repeats, level)) + spread


def _others(findings: Findings, outcome: Outcome) -> dict[str, str]:
    """The scores that the papers give beside R² or accuracy."""
    scores = [each.scores(findings.level) for each in outcome.honest]

    def mean(name: str) -> float:
        values = [each[name] for each in scores if math.isfinite(each[name])]
        return float(np.mean(values)) if values else math.nan

    if findings.labels.names:
        return {"Kappa": two(mean("kappa")), "Macro-F1": two(mean("macro_f1"))}
    return {
        heading("RMSE", findings.labels.units): figure(rmse)
        if math.isfinite(rmse := mean("rmse"))
        else "–",
        "RMSE / mean": two(mean("rmse_over_mean")),
        "RMSE / SD": two(mean("rmse_over_sd")),
    }


def scenario_table(findings: Findings) -> list[Part]:
    labels, level, outcomes = findings.labels, findings.level, findings.outcomes
    shuffles, folds = (
        any(getattr(each, key) for each in outcomes) for key in ("shuffled", "best_folds")
    )
    levels: list[Level] = ["label", "sample"] if labels.sample_noun != labels.noun else ["label"]
    rows = []
    for each in outcomes:
        row = {
            "Scenario": each.name,
            "Tested": f"{np.mean([len(r.labels) for r in each.honest]):,.0f}",
        }
        row |= _others(findings, each)
        row |= {labels.measure(at): _with_spread(each.honest, at) for at in levels}
        if shuffles:
            row[f"{findings.shuffle} (flatters)"] = _with_spread(each.shuffled, "sample")
        if folds:
            row["best-fold (flatters)"] = _with_spread(each.best_folds, level)
        rows.append(row)
    said = ["Means over the repeats, ± their standard deviation."] * (len(outcomes[0].honest) > 1)
    if len(levels) > 1:
        noun = labels.noun if level == "label" else labels.sample_noun
        said.append(f"Scores that name no unit are by {noun}.")
    table = folded([list(row.values()) for row in rows], list(rows[0]), "scenarios")
    return [" ".join(said), table] if said else [table]


def best_table(findings: Findings) -> list[Part]:
    """The best size, or failing one the best features, for each choice of all the rest."""
    over = findings.along or next(
        (a for a in ("features", "learner") if a in findings.varied), None
    )
    # More training data is expected to win, and is not a choice.
    if over is None or over == "training_size":
        return []
    level, rows = findings.level, []
    for name, some in findings.alike_but_for(over).items():
        best = Best.of(some, findings.labels.groups, level)
        row = {"": name or "All", f"Best {spoken(over)}": str(best.outcome.axes.get(over, "–"))}
        row[f"{findings.measure}, chosen blind"] = two(best.blind_score)
        if "best-on-test" in findings.protocols:
            row["best-on-test (flatters)"] = two(best.on_test)
            row |= {f"Its {key}": value for key, value in _others(findings, best.outcome).items()}
        rows.append(row)
    text = (
        f"The best was partly lucky. Chosen blind is what choosing is worth: each fifth of the "
        f"{findings.labels.noun}s is scored with the choice that did best on the other four."
    )
    table = folded([list(row.values()) for row in rows], list(rows[0]), "choices")
    return [text, table, *_shuffled_best(findings, over)]


def _shuffled_best(findings: Findings, over: str) -> list[Part]:
    """As a paper that used both protocols would have printed it."""
    if "best-on-test" not in findings.protocols:
        return []
    rows = []
    for name, some in findings.alike_but_for(over).items():
        if some := [each for each in some if each.shuffled]:
            best = some[best_on_test([each.shuffled for each in some], "sample")]
            scores = (two(mean_score(each, "sample")) for each in (best.honest, best.shuffled))
            rows.append([name or "All", str(best.axes.get(over, "–")), *scores])
    measure = findings.labels.measure("sample")
    header = ["", f"Best {spoken(over)}", measure, f"{findings.shuffle} (flatters)"]
    text = f"What {findings.shuffle} would pick, beside its honest score:"
    return [text, folded(rows, header, "choices")] if rows else []


def z_table(findings: Findings) -> list[Part]:
    best, level, labels, rows = findings.best.outcome, findings.level, findings.labels, []
    first = best.honest[0]
    for each in findings.pooled.outcomes:
        # A chip that few pictures can hold may leave no labels in common.
        if each is not best and np.isin(each.honest[0].labels, first.labels).any():
            z, p = class_tests(first, each.honest[0], labels.groups, level)
            kappa = each.honest[0].class_scores(level).kappa
            rows.append([each.name, two(kappa), two(z), f"{p:.3f}" if p >= 0.001 else "< 0.001"])
    if not rows:
        return []
    text = (
        f"Each scenario against the best, {best.name} (kappa "
        f"{two(first.class_scores(level).kappa)}), "
        "in the first repeat. The papers call a z above 1.96 significant, but it takes everything "
        f"counted to be independent. The paired p-value swaps whole {labels.noun}s. Neither allows "
        "for the number of comparisons."
    )
    return [text, folded(rows, ["Scenario", "Kappa", "z of kappa", "Paired p"], "z tests")]


def class_table(findings: Findings) -> list[Part]:
    """Recall and precision: of every scenario if the classes are few, or else of the best."""
    names, level = findings.labels.names, findings.level
    if len(names) > 3:
        scores = HeldOut.joined(findings.best.outcome.honest).class_scores(level)
        pairs = zip(names, scores.producers_accuracy, scores.users_accuracy, strict=True)
        rows = [[name, two(recall), two(precision)] for name, recall, precision in pairs]
        header = [findings.best.outcome.name, "Recall (producer's)", "Precision (user's)"]
        return [folded(rows, header, "classes")]
    rows = []
    for each in findings.outcomes:
        scores = HeldOut.joined(each.honest).class_scores(level)
        rows.append([each.name, *map(two, [*scores.producers_accuracy, *scores.users_accuracy])])
    header = [f"{what} of {name}" for what in ("Recall", "Precision") for name in names]
    return [folded(rows, ["Scenario", *header], "scenarios' recall and precision")]
