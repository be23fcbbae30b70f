"""The report's sections on a map of classes."""

import numpy as np

from standwise.pipeline.targets import Classes
from standwise.report.class_profiles import profile_sections
from standwise.report.confusion import class_parts, overall_table
from standwise.report.map_summary import extent
from standwise.report.page import Section, Table
from standwise.report.photos import close_ups
from standwise.report.runs import Run, Training
from standwise.report.wording import describe_rare_classes, fold_text

CLOSE_UPS = 12
JUDGED = {
    "pixel": (
        "Each is given the class that is likeliest over all its samples, which is right more "
        "often than single cells of the map are."
    ),
    "vote": "Each is given the class that most pixels of its main segment vote for.",
    "object": "Each is given the class of its main segment's mean features.",
}


def key_figures(target: Classes) -> list[tuple[str, str]]:
    return [
        (f"{target.accuracy:.0%}", f"of held-out {target.noun}s right"),
        (f"{target.kappa:z.2f}", "kappa"),
        (f"{target.macro_f1:.2f}", "mean F score of the classes"),
        (f"{target.n:,}", f"{target.noun}s"),
    ]


def sections(run: Run, target: Classes, training: Training | None) -> list[Section]:
    found = []
    if run.mapped:
        rows = [
            [name, extent(area, run.mapped), f"{area / run.mapped.mapped_ha:.1%}"]
            for name, area in run.mapped.class_ha.items()
        ]
        caution = "These are counts of mapped pixels, so they carry the map's errors."
        found.append(Section("Area by class", [Table(rows, ["Class", "Area", "Share"]), caution]))
    if training:
        metrics, noun = training.metrics, target.noun
        scored = {f"By {noun}": metrics}
        if "grouped" in metrics:
            scored[f"By {noun}, grouped folds"] = metrics["grouped"]
        if "without_rare_classes" in metrics:
            scored[f"By {noun}, without rare classes"] = metrics["without_rare_classes"]
        if metrics["per_sample"]["n"] != metrics["n"]:
            scored["By sample (pixel or chip)"] = metrics["per_sample"]
        method = (
            f"{fold_text(noun, metrics)} {JUDGED[run.model.by]} Intervals are 90%, from resampling "
            f"whole {noun}s or their groups."
        )
        found.append(
            Section(
                "How far to trust it",
                [
                    method,
                    *describe_rare_classes(noun, metrics),
                    overall_table(scored),
                    *class_parts(metrics["classes"], metrics),
                ],
            )
        )
        if training.shapes is not None:
            found += [_doubtful(run, training), *profile_sections(run, target, training)]
    return found


def _doubtful(run: Run, training: Training) -> Section:
    assert training.shapes is not None
    table = training.table
    # A label of a rare class has no fold, and its probability of 0 says nothing about the label.
    learned = np.flatnonzero(table["fold"].notna())
    probabilities = table["probability_of_observed"].to_numpy()[learned]
    worst = learned[np.argsort(probabilities, kind="stable")[:CLOSE_UPS]]
    captions = [
        f"labelled {row.observed} ({row.probability_of_observed:.0%}), predicted {row.predicted} "
        f"({row.probability:.0%})"
        for row in table.iloc[worst].itertuples()
    ]
    text = (
        "The model believed these least. Some may be mislabelled, misplaced, or hidden under a "
        "neighbour."
    )
    pictures = close_ups(run.scene, training.shapes[worst], list(table["id"].iloc[worst]), captions)
    return Section("The most doubtful labels", [text, pictures])
