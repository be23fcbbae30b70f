"""The section of a study's report on one experiment."""

import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from standwise.assessment.comparing import Gain, gain
from standwise.assessment.held_out import HeldOut, mean_score
from standwise.io.tables.table import read_table
from standwise.report import charts, maps
from standwise.report.confusion import MAX_DRAWN_CLASSES, confusion_picture
from standwise.report.page import Part, Picture, Pictures, Section
from standwise.report.studies import quantity_charts, score_charts, tables
from standwise.report.studies.findings import Best, Findings, Map, Outcome, describe, shortened
from standwise.report.studies.tables import two
from standwise.report.wording import figure

MAX_LEARNERS, MAX_CURVES, MAX_SNAPSHOTS, MAX_GAINS, MAX_MATRICES = 6, 7, 3, 120, 3


def experiment_section(findings: Findings) -> Section:
    outcomes, is_single = findings.outcomes, len(findings.outcomes) == 1
    parts: list[Part] = [*filter(None, [findings.about]), findings.splitting]
    if not (is_single and len(outcomes[0].honest) == 1):
        parts.append(Pictures(score_charts.score_boxes(findings)))
    parts += [*tables.scenario_table(findings), *tables.best_table(findings)]
    pictures = [*_gains(findings), *_transfer(findings), *_curves(findings)]
    parts += [Pictures([each]) for each in pictures]
    parts += _classes(findings) if findings.labels.names else _quantity(findings)
    for each in findings.maps:
        parts += _map(findings, each)
    return Section(findings.title, parts)


def _spread[Item](items: Sequence[Item], most: int) -> list[Item]:
    places = np.unique(np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int))
    return [items[place] for place in places]


def _gains(findings: Findings) -> list[Picture]:
    """Over the first feature set and unit. Sizes such as the window are chosen blind."""
    compared = [axis for axis in ("features", "unit") if axis in findings.varied]
    shared = [axis for axis in ("learner", "site", "training_size") if axis in findings.varied]
    groups, level = findings.labels.groups, findings.level
    panels: dict[str, score_charts.Ranges] = defaultdict(lambda: defaultdict(dict))
    baselines: dict[str, list[HeldOut]] = {}
    every = list(findings.grouped([*compared, *shared]).values())
    for some in every[:MAX_GAINS]:
        name, place, panel = (
            describe({axis: value for axis, value in some[0].axes.items() if axis in axes})
            for axes in (shared, compared[:1], compared[1:])
        )
        repeats = Best.of(some, groups, level).blind
        is_baseline = all(some[0].axes[axis] == findings.values(axis)[0] for axis in compared)
        if is_baseline and len(baselines) < len(score_charts.SERIES):
            baselines[name] = repeats
        if name in baselines:
            panels[panel][name][place] = gain(repeats, baselines[name], groups, level)
    drawn = sum(len(found) for series in panels.values() for found in series.values())
    if drawn == len(baselines):
        return []
    baseline = describe({axis: findings.values(axis)[0] for axis in compared})
    caption = (
        f"{findings.measure}, on the same splits. Lines are 90% intervals, from resampling whole "
        f"{findings.labels.noun}s."
    )
    if findings.along and findings.along not in shared:
        caption += f" The {findings.along} is chosen blind."
    caption += f" Only {drawn} of {len(every)} are drawn." * (drawn < len(every))
    label = f"{findings.measure}, less that of {shortened(baseline, 44)}"
    return [score_charts.intervals(f"Gain over {baseline}", caption, label, panels, has_zero=True)]


def _transfer(findings: Findings) -> list[Picture]:
    if "site" not in findings.varied:
        return []
    sites = findings.labels.sites
    tested = [site for site in findings.values("site") if site in sites]
    tested += sorted(set(sites) - {"", *tested})
    groups = findings.alike_but_for("site")
    if len(groups) > 1 and len(tested) == len(findings.values("site")):
        return []  # an experiment that is merely done at each site
    pictures = []
    for name, some in list(groups.items())[:MAX_MATRICES]:
        scores = [
            [
                mean_score([r.among(sites == site) for r in each.at_every_site], findings.level)
                for site in tested
            ]
            for each in some
        ]
        title = ": ".join(filter(None, ["Training site against test site", name]))
        caption = f"{findings.measure}. Each column has the same held-out {findings.labels.noun}s."
        trained = [str(each.axes["site"]) for each in some]
        palest = 0.4 * bool(findings.labels.names)
        pictures.append(
            charts.transfer_matrix(
                trained, tested, np.array(scores), findings.measure, title, caption, palest
            )
        )
    return pictures


def _curves(findings: Findings) -> list[Picture]:
    watched = [each for each in findings.outcomes if each.curves]
    if not watched:
        return []
    pictures = [score_charts.learning_curves(findings, _spread(watched, MAX_CURVES))]
    if not findings.labels.names:
        pictures.append(quantity_charts.by_epoch(findings.labels, _spread(watched, MAX_SNAPSHOTS)))
    return pictures


def _quantity(findings: Findings) -> list[Part]:
    labels, shown = findings.labels, findings.best_by_learner[:MAX_LEARNERS]
    scatter = quantity_charts.agreement(labels, shown)
    if len(shown) > 1:
        return [Pictures([scatter])]
    observed, predicted, _ = quantity_charts.by_label(shown[0])
    return [Pictures([scatter, charts.residuals(observed, predicted, labels.units or "")])]


def _classes(findings: Findings) -> list[Part]:
    names, level = findings.labels.names, findings.level
    parts = [*tables.class_table(findings), *tables.z_table(findings)]
    if not 2 < len(names) <= MAX_DRAWN_CLASSES:
        return parts

    def f_scores(outcome: Outcome) -> list[float]:
        return HeldOut.joined(outcome.honest).class_scores(level).f1

    best = findings.best_by_learner[:MAX_LEARNERS]
    series = {}
    for winner, (name, some) in zip(
        best, findings.pooled.grouped(["learner"]).items(), strict=False
    ):
        every = np.array(list(map(f_scores, some)))
        ranges = map(
            Gain, f_scores(winner), np.fmin.reduce(every), np.fmax.reduce(every), strict=False
        )
        series[name] = dict(zip(names, ranges, strict=True))
    caption = "Dots are each learner's best scenario, and lines span all of its scenarios."
    parts.append(
        Pictures([score_charts.intervals("F score by class", caption, "F score", {"": series})])
    )
    for each in best:
        matrix = np.array(HeldOut.joined(each.honest).class_scores(level).confusion)
        title = f"Confusion over all repeats: {each.name}"
        parts.append(Pictures([confusion_picture(names, matrix, title)]))
    return parts


def _map(findings: Findings, made: Map) -> list[Part]:
    metrics = json.loads((made.folder / "metrics.json").read_text(encoding="utf-8"))
    path, labels = made.folder / "map.tif", findings.labels
    caption = f"In {made.folder.parent.name}/{made.folder.name}, with a report of its own."
    if labels.names:
        legend, title = metrics["map"]["legend"], f"Map: {made.scenario}"
        pictures = [maps.class_band_map(path, made.scene, legend, title, caption)]
    else:
        caption = f"{', '.join(filter(None, [labels.target, labels.units]))}. {caption}"
        mean = f"Mean of {made.repeats} fits" if made.repeats > 1 else "Map"
        pictures = [maps.band_map(path, made.scene, f"{mean}: {made.scenario}", caption)]
        if made.repeats > 1:
            title = f"Their SD: {made.scenario}"
            caption = "How much the fits disagree, not their error."
            pictures.append(maps.band_map(path, made.scene, title, caption, band="sd"))
    return [Pictures(pictures, paired=True), *_comparison(findings, made)]


def _comparison(findings: Findings, made: Map) -> list[Part]:
    if made.comparison is None:
        return []
    metrics = json.loads((made.comparison / "metrics.json").read_text(encoding="utf-8"))
    text = f"Against the map of {made.compared_with}, on {metrics['n']:,} cells: "
    caveat = " That is agreement, not accuracy: both maps are models."
    if findings.labels.names:
        return [f"{text}{metrics['overall_accuracy']:.0%} alike.{caveat}"]
    r2 = "undefined" if metrics["r2"] is None else two(metrics["r2"])
    text += f"R² {r2}, RMSE {figure(metrics['rmse'], findings.labels.units)}.{caveat}"
    table = read_table(made.comparison / "validation.csv", [["observed"], ["predicted"]])
    other, own = map(table.numbers, ("observed", "predicted"))
    return [text, Pictures([quantity_charts.between_maps(other, own, made)], paired=True)]
