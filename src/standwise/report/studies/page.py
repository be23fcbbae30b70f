"""A study's report, whose figures are also saved as files."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from standwise.assessment.comparing import Gain
from standwise.assessment.describing import described
from standwise.assessment.held_out import Level
from standwise.errors import counted, listed
from standwise.learners.separability import jm_importance
from standwise.parallel import display, setting
from standwise.report.class_profiles import JM_TEXT, class_profiles
from standwise.report.drawing import figure_files, undrawn_characters
from standwise.report.features import feature_sections
from standwise.report.page import (
    Bullets,
    Code,
    Page,
    Part,
    Pictures,
    Section,
    Table,
    Verdict,
    notes_section,
)
from standwise.report.studies.experiment import experiment_section
from standwise.report.studies.findings import Best, Described, Findings, Labels
from standwise.report.studies.quantity_charts import histograms
from standwise.report.studies.score_charts import intervals
from standwise.report.studies.tables import folded, two
from standwise.report.wording import figure

RANKED_FEATURES, MAX_FAILURES = 30, 200
PROTOCOLS = {
    "pixel-split": "pixels are dealt at random, so a test pixel's neighbours, which share its "
    "label and most of its window, are trained on.",
    "chip-shuffle": "overlapping chips are dealt at random, so nearly every test pixel is also "
    "trained on.",
    "best-fold": "only the fold that scored best is reported.",
    "best-on-test": "the winner is picked by the scores that are then reported for it.",
}


@dataclass(frozen=True)
class Winner:
    best: Best
    labels: Labels
    level: Level
    leaves_some_out: bool  # for having other splits
    has_other_data: bool

    @property
    def lines(self) -> list[str]:
        best, measure = self.best, self.labels.measure(self.level)
        others = " Experiments with other splits did not compete." * self.leaves_some_out
        others += f" Only the first data set, {self.labels.name}, competes." * self.has_other_data
        if best.candidates == 1:
            return [f"{best.outcome.name}.", f"{measure}: {two(best.on_test)}.{others}"]
        return [
            f"Best of {best.candidates:,} scenarios: {best.outcome.name}.",
            f"{measure}: {two(best.blind_score)} when the winner is chosen blind, which is the "
            f"fair figure. This one scored {two(best.on_test)}, with any luck that made it the "
            f"best.{others}",
        ]


@dataclass(frozen=True)
class StudyReport:
    title: str
    command: str
    is_quick: bool
    key_figures: Sequence[tuple[str, str]]
    winner: Winner | None
    findings: Sequence[Findings]
    described: Sequence[Described]
    failures: Mapping[str, str]
    notes: list[str]  # drawing may add one

    @property
    def failure_lines(self) -> list[str]:
        """Each message once, with what it ended."""
        ended = defaultdict(list)
        for name, error in self.failures.items():
            ended[error].append(name)
        return [
            f"{names[0]}: {error}"
            if len(names) == 1
            else f"{len(names):,} alike ({listed(names, 3, '; ')}): {error}"
            for error, names in ended.items()
        ]


def write_study_report(report: StudyReport, path: Path, figure_path: Callable[[str], Path]) -> None:
    """`figure_path` gives the file, less its suffix, for a figure's title."""
    sections = []

    def saving(prefix: str) -> AbstractContextManager[None]:
        return setting(figure_files, lambda title: figure_path(f"{prefix} {title}"))

    if lines := report.failure_lines:
        shown = lines[:MAX_FAILURES] + ["The rest are in results.csv."] * (
            len(lines) > MAX_FAILURES
        )
        sections.append(Section(counted(len(report.failures), "failure"), [Bullets(shown)]))
    if used := [
        name for name in PROTOCOLS if any(name in each.protocols for each in report.findings)
    ]:
        text = (
            "These give higher scores than a map will earn. Each stands beside the honest figure."
        )
        lines = [f"{name}: {PROTOCOLS[name]}" for name in used]
        sections.append(Section("Protocols that flatter", [text, Bullets(lines)]))
    characters: set[str] = set()
    with (
        setting(undrawn_characters, characters),
        display.get()("Drawing", len(report.findings)) as advance,
    ):
        for findings in report.findings:
            with saving(findings.title):
                sections.append(experiment_section(findings))
            advance(1, 0)
        seen = set()
        for labels in {each.labels.name: each.labels for each in report.findings}.values():
            with saving(labels.name):
                # Data sets may see the same plots through different imagery.
                if labels.names or labels.values.tobytes() not in seen:
                    sections.append(_data_section(labels))
                sections += feature_sections(labels.scene, labels.stack)
            seen.add(labels.values.tobytes())
        for each in report.described:
            with saving(f"statistics {each.title}"):
                sections.append(Section(f"Statistics: {each.title}", _statistics(each.columns)))
    if characters:
        report.notes.append(
            f"No installed font has {listed(sorted(characters), 6)}, so the PNG and PDF figures "
            "show boxes in their place. Install one, such as Noto Sans CJK, and run the same "
            "command again: finished fits are kept."
        )
    sections += notes_section(report.notes)
    parts: list[Part] = ["To repeat this study:", Code(report.command)]
    if report.winner:
        parts += ["To map with the best scenario:", Code(report.winner.best.outcome.command)]
    sections.append(Section("Commands", parts))
    subtitle = "A quick run, with a thinned grid and small models." * report.is_quick
    Page(report.title, subtitle, _verdict(report), sections, report.key_figures).write(path)


def _verdict(report: StudyReport) -> Verdict:
    if not (winner := report.winner):
        return Verdict("poor", "No scenario of the main data could be run.", "The reasons follow.")
    headline, detail = winner.lines
    best, guess = winner.best, 0.0
    if winner.labels.names:
        counts = sum(
            np.bincount(r.observed, r.weights(winner.level), r.classes) for r in best.blind
        )
        guess = float(np.max(counts) / np.sum(counts))
    if not best.blind_score > guess:
        plain = "naming the commonest class" if winner.labels.names else "the mean"
        return Verdict("poor", headline, f"{detail} That is no better than {plain}.")
    is_strong = best.blind_score > (1 + guess) / 2 and not report.failures
    return Verdict("good" if is_strong else "fair", headline, detail)


def _statistics(columns: pd.DataFrame) -> list[Part]:
    table = described(dict(columns.items()))
    rows = [
        [
            str(name),
            f"{row['n']:,.0f}",
            *(figure(x) if np.isfinite(x) else "–" for x in row.iloc[1:]),
        ]
        for name, row in table.iterrows()
    ]
    return [Table(rows, ["", *table.columns]), Pictures([histograms(columns)])]


def _data_section(labels: Labels) -> Section:
    if not labels.names:
        parts = _statistics(pd.DataFrame({labels.target: labels.values}))
        return Section(f"The data: {labels.name}", parts)
    names, columns = labels.all_names, labels.stack.names
    counts = (np.bincount(each, minlength=len(names)) for each in (labels.values, labels.targets))
    rows = [[name, f"{a:,}", f"{b:,}"] for name, a, b in zip(names, *counts, strict=True)]
    header = ["Class", *(f"{noun.capitalize()}s" for noun in (labels.noun, labels.sample_noun))]
    distances = jm_importance(labels.table, labels.targets)
    ranked = {
        columns[at]: Gain(distances[at], 0, distances[at])
        for at in np.argsort(-distances, kind="stable")[:RANKED_FEATURES]
    }
    parts = [
        folded(rows, header, "classes"),
        *class_profiles(labels.scene, names, columns, labels.table, labels.targets),
        Pictures([intervals("Separability", JM_TEXT, "JM distance", {"": {"": ranked}})]),
    ]
    return Section(f"The data: {labels.name}", parts)
