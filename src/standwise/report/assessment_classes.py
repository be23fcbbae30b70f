"""The reports of `assess` on a class map: against labels, and against a probability sample."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from standwise.errors import counted
from standwise.report.assessment import INDEPENDENCE, decimal, tone
from standwise.report.confusion import class_parts, overall_table
from standwise.report.page import Page, Part, Picture, Pictures, Section, Table, Verdict
from standwise.report.wording import FAIR_KAPPA, GOOD_KAPPA, figure, percent

SIGNIFICANT = 0.05


def _span(bounds: Sequence[float], shown: Callable[[float], str]) -> str:
    return (
        f"{shown(bounds[0])} to {shown(bounds[1])}" if math.isfinite(bounds[0]) else "no interval"
    )


def _accuracy(scores: dict[str, Any]) -> str:
    bounds = scores.get("intervals", {}).get("overall_accuracy", [math.nan])
    level = (
        f"{100 * scores.get('confidence', 0.9):g}% interval " if math.isfinite(bounds[0]) else ""
    )
    return f"{scores['overall_accuracy']:.2f} ({level}{_span(bounds, decimal)})"


def _p(value: float) -> str:
    return "undefined" if math.isnan(value) else "< 0.001" if value < 0.001 else f"{value:.3f}"


def _score_line(noun: str, scores: dict[str, Any]) -> str:
    return (
        f"{counted(scores['n'], noun)}: accuracy {_accuracy(scores)}, kappa "
        f"{decimal(scores['kappa'])}, macro-F1 {scores['macro_f1']:.2f}."
    )


def _difference(other: dict[str, Any]) -> str:
    lead = other["accuracy_difference"]
    found = f"It is {'more' if lead > 0 else 'less'} accurate than {other['map']}"
    if other["paired_p"] >= SIGNIFICANT:
        found = f"Its difference from {other['map']} could be chance"
    return (
        f"{found} (accuracy {lead:+z.3f}; paired p {_p(other['paired_p'])}; kappa z "
        f"{decimal(other['kappa_z'])})."
    )


def class_lines(noun: str, metrics: dict[str, Any]) -> list[str]:
    lines = [_score_line(noun, metrics)]
    if metrics["per_sample"]["n"] != metrics["n"]:
        lines.append(_score_line("pixel", metrics["per_sample"]))
    return [*lines, _difference(metrics["against"])] if "against" in metrics else lines


def _levels(noun: str, scores: dict[str, Any]) -> dict[str, dict[str, Any]]:
    pixels = scores.get("per_sample", scores)
    return {f"By {noun}": scores} | ({"By pixel": pixels} if pixels["n"] != scores["n"] else {})


def class_page(
    mapped: str,
    reference: str,
    noun: str,
    method: str,
    metrics: dict[str, Any],
    pictures: Sequence[Picture],
) -> Page:
    scope = (
        "They hold for ground like the reference's, which need not be like the whole map. "
        f"{INDEPENDENCE}"
    )
    sections = [
        Section(
            "Scores",
            [
                f"{method} {scope}",
                overall_table(_levels(noun, metrics)),
                *class_parts(metrics["classes"], metrics),
            ],
        )
    ]
    if "against" in metrics:
        sections.append(_against(noun, metrics["against"]))
    detail = (
        f"{' '.join(class_lines(noun, metrics))} Always guessing the commonest class scores "
        f"{metrics['commonest_only']:.2f}."
    )
    headline = f"The map is right for {metrics['overall_accuracy']:.0%} of the {noun}s."
    verdict = Verdict(tone(metrics["kappa"], GOOD_KAPPA, FAIR_KAPPA), headline, detail)
    return _page(mapped, reference, noun, verdict, metrics, sections, pictures)


def _page(
    mapped: str,
    reference: str,
    noun: str,
    verdict: Verdict,
    metrics: dict[str, Any],
    sections: list[Section],
    pictures: Sequence[Picture],
) -> Page:
    key_figures = [
        (percent(metrics["overall_accuracy"]), "overall accuracy"),
        (decimal(metrics["kappa"]), "kappa"),
        (decimal(metrics["macro_f1"]), "mean F score of the classes"),
        (f"{metrics['n']:,}", f"{noun}s"),
    ]
    drawn = [Section("Maps", [Pictures(pictures)])] if pictures else []
    return Page(
        f"Assessment of {mapped}", f"Against {reference}", verdict, [*sections, *drawn], key_figures
    )


def _against(noun: str, other: dict[str, Any]) -> Section:
    levels = _levels(noun, other)
    rows = [
        [
            name,
            f"{each['accuracy_difference']:+z.3f}",
            _p(each["paired_p"]),
            decimal(each["kappa_z"]),
            _p(each["kappa_p"]),
        ]
        for name, each in levels.items()
    ]
    parts: list[Part] = [
        f"Both maps are scored only where both have data. These are the scores of {other['map']}:",
        overall_table(levels),
        Table(rows, ["", "Lead in accuracy", "Paired p", "Kappa z", "p of z"]),
        "Rely on the paired test, which compares the maps label by label, or block by block. The "
        "kappa z test (significant above 1.96) is shown because papers report it. It takes every "
        "pixel as independent, so on pixels it finds almost any difference significant.",
    ]
    return Section(f"Compared with {other['map']}", parts)


def _areas(metrics: dict[str, Any], unit: str) -> list[list[str]]:
    """Each class, its mapped and estimated area, and the interval."""
    return [
        [
            each["class"],
            figure(each[f"mapped_{unit}"]),
            figure(each[f"area_{unit}"]),
            _span((each[f"lower_{unit}"], each[f"upper_{unit}"]), figure),
        ]
        for each in metrics["areas"]
    ]


def area_lines(metrics: dict[str, Any], unit: str) -> list[str]:
    return [
        f"{counted(metrics['n'], 'point')} of a {metrics['design']} sample: accuracy by area "
        f"{_accuracy(metrics)}.",
        *(
            f"{name}: {area} {unit} ({interval}); the map shows {mapped}."
            for name, mapped, area, interval in _areas(metrics, unit)
        ),
    ]


def area_page(
    mapped: str,
    reference: str,
    metrics: dict[str, Any],
    unit: str,
    pictures: Sequence[Picture],
    warning: str | None,
) -> Page:
    names, level = metrics["classes"], f"{100 * metrics['confidence']:g}% interval"
    areas = Table(
        _areas(metrics, unit), ["Class", f"Mapped ({unit})", f"Estimated ({unit})", level]
    )
    accuracies = [
        [
            name,
            *(
                f"{percent(metrics[key][code])} ({_span(metrics['intervals'][key][code], percent)})"
                for key in ("users_accuracy", "producers_accuracy")
            ),
        ]
        for code, name in enumerate(names)
    ]
    counts = [[name, *map(str, row)] for name, row in zip(names, metrics["confusion"], strict=True)]
    sections = [
        Section(
            "Area of each class",
            [
                "Counting a map's pixels carries its errors into the areas. These estimates "
                "correct for them, by weighting each point by the ground that it stands for "
                "(Olofsson et al. 2014).",
                areas,
                "The intervals cover the luck of the sample, not mistakes in its labels. They "
                "are too narrow for a rare class that hides in a large one where no point happened "
                "on it. Where the points show no spread there is no interval, which does not mean "
                "certainty.",
            ],
        ),
        Section(
            "Accuracy, weighted by area",
            [
                "User's accuracy is the share of what was mapped as a class that truly is. "
                "Producer's accuracy is the share of a class that was found. "
                f"Each has its {level}.",
                Table(accuracies, ["Class", "User's accuracy", "Producer's accuracy"]),
                "The points, by mapped class (rows) and true class (columns):",
                Table(counts, ["Mapped as", *names]),
            ],
        ),
    ]
    headline = f"The map is right on {metrics['overall_accuracy']:.0%} of its area."
    verdict = Verdict(
        tone(metrics["kappa"], GOOD_KAPPA, FAIR_KAPPA),
        headline,
        f"{area_lines(metrics, unit)[0]} {warning or ''}",
    )
    return _page(mapped, reference, "point", verdict, metrics, sections, pictures)
