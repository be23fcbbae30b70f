"""The sentences that the terminal and the report share."""

import math
from typing import Any

from standwise.errors import counted
from standwise.pipeline.targets import Classes, Quantity
from standwise.report.page import Verdict
from standwise.results import MapSummary

GOOD_R2, FAIR_R2 = 0.6, 0.3
GOOD_KAPPA, FAIR_KAPPA = 0.7, 0.35


def _decimals(value: float) -> int:
    return min(max(0, 2 - math.floor(math.log10(abs(value)))), 8) if value else 0


def figure(value: float, units: str | None = None) -> str:
    """Three significant digits, without an exponent or rounding whole numbers."""
    return f"{value:,.{_decimals(value)}f}{' ' + units if units else ''}"


def heading(name: str, units: str | None) -> str:
    return f"{name}, {units}" if units else name


def bias(scores: dict[str, Any]) -> str:
    """With its sign, and as many decimals as the RMSE."""
    return f"{scores['bias']:+z,.{_decimals(scores['rmse'])}f}"


def percent(share: float) -> str:
    return f"{share:.0%}" if math.isfinite(share) else "undefined"


def verdict(target: Quantity | Classes) -> Verdict:
    return _class_verdict(target) if isinstance(target, Classes) else _quantity_verdict(target)


def _class_verdict(target: Classes) -> Verdict:
    low, high = target.accuracy_interval
    # With no mistakes to resample, the interval has no width, which is not certainty.
    interval = f" (90% interval {low:.0%} to {high:.0%})" * (round(low, 2) < round(high, 2))
    detail = (
        f"Of {counted(target.n, target.noun)} that it had not seen, it named {target.accuracy:.0%} "
        f"rightly{interval}. Always guessing the commonest class scores "
        f"{target.accuracy_of_commonest:.0%}. Kappa is {target.kappa:z.2f}."
    )
    if not target.beats_guessing:
        return Verdict(
            "poor", "The model is no better than chance.", f"{detail} Do not rely on the map."
        )
    headline = f"The model is right for {target.accuracy:.0%} of the {target.noun}s."
    if target.kappa >= GOOD_KAPPA:
        return Verdict("good", headline, detail)
    advice = "Check each class's own accuracy before you rely on it."
    return Verdict("fair" if target.kappa >= FAIR_KAPPA else "poor", headline, f"{detail} {advice}")


def _quantity_verdict(target: Quantity) -> Verdict:
    errors = (
        f"For {counted(target.n, target.noun)} that it had not seen, its typical error (RMSE) was "
        f"{figure(target.rmse, target.units)}, against {figure(target.rmse_of_mean, target.units)} "
        "for guessing the mean."
    )
    low, high = target.r2_interval
    r2 = f"R² is {target.r2:z.2f} (90% interval {low:z.2f} to {high:z.2f})."
    if not target.beats_guessing:
        luck = " beyond what luck could explain" if target.r2 > 0 else ""
        return Verdict(
            "poor",
            f"The model is no better than the mean{luck}.",
            f"{errors} {r2} Do not rely on the map's pattern. Canopy heights from lidar, or more "
            "plots, usually help most.",
        )
    headline = f"The model explains {target.r2:.0%} of the variation between {target.noun}s"
    if low <= 0:
        r2 += (
            f" The model knows more than luck could explain, but these {target.noun}s cannot say "
            "how much more."
        )
    elif target.r2 >= GOOD_R2:
        return Verdict("good", f"{headline}.", f"{errors} {r2}")
    advice = "Use the map for broad patterns, not for single cells."
    if target.r2 >= FAIR_R2:
        return Verdict("fair", f"{headline}.", f"{errors} {r2} {advice}")
    return Verdict("poor", f"{headline}, which is little.", f"{errors} {r2} {advice}")


def warning(target: Quantity | Classes, mapped: MapSummary | None) -> str | None:
    if mapped and mapped.outside_ha > mapped.mapped_ha / 2:
        return "Most of the map is unlike the training data, so the scores do not hold for it."
    said = verdict(target)
    return f"{said.headline} {said.detail}" if said.tone == "poor" else None


def fold_text(noun: str, metrics: dict[str, Any]) -> str:
    text = (
        f"The {noun}s were split into {metrics['folds']} folds, and each fold was predicted by a "
        "model fitted to the others."
    )
    if (repeat_count := metrics["validation_repeats"]) > 1:
        name, key = ("R²", "r2_range") if "r2_range" in metrics else ("accuracy", "accuracy_range")
        low, high = metrics[key]
        text += (
            f" That was done {repeat_count} times, with {name} from {low:z.2f} to {high:z.2f}, and "
            "the median one is reported."
        )
    if metrics["groups"] < metrics["n"]:
        text += f" They form {metrics['groups']} groups or spatial blocks, and none was split."
    if "grouped" not in metrics:
        return f"{text} The scores hold for ground like that of the {noun}s."
    return (
        f"{text} The {noun}s are clustered, so whole clusters were held out, as far from the "
        f"training {noun}s as most of the map is. Grouped folds leave close neighbours to learn "
        f"from, so their score holds only near the {noun}s."
    )


def _grouped_line(metrics: dict[str, Any], key: str, name: str) -> list[str]:
    if "grouped" not in metrics:
        return []
    return [
        f"Those folds are spatial. Grouped ones, with near neighbours to learn from, give {name} "
        f"{metrics['grouped'][key]:z.2f}."
    ]


def describe_rare_classes(label_type: str, metrics: dict[str, Any]) -> list[str]:
    if not (scores := metrics.get("without_rare_classes")):
        return []
    return [
        f"The scores count {counted(metrics['n'] - scores['n'], label_type)} of rare classes as "
        f"wrong. The other {scores['n']:,} have accuracy {scores['overall_accuracy']:.2f}."
    ]


def _describe_pixel_accuracy(metrics: dict[str, Any]) -> list[str]:
    pixels = metrics["per_sample"]
    if "chip" in metrics or pixels["n"] == metrics["n"]:
        return []
    return [f"By pixel, as the map is: accuracy {pixels['overall_accuracy']:.2f}."]


def score_lines(target: Quantity | Classes, metrics: dict[str, Any]) -> list[str]:
    if isinstance(target, Classes):
        return [
            f"{target.name}, {counted(target.n, target.noun)} of {len(metrics['classes'])} classes "
            f"in {metrics['folds']} folds: accuracy {target.accuracy:.2f}, "
            f"kappa {target.kappa:z.2f}, macro-F1 {target.macro_f1:.2f}.",
            *describe_rare_classes(target.noun, metrics),
            *_describe_pixel_accuracy(metrics),
            f"Guessing the commonest class: accuracy {target.accuracy_of_commonest:.2f}.",
            *_grouped_line(metrics, "overall_accuracy", "accuracy"),
        ]
    return [
        f"{target.name}, {counted(target.n, target.noun)} in {metrics['folds']} folds: "
        f"R² {target.r2:z.2f}, RMSE {figure(target.rmse, target.units)} "
        f"({percent(metrics['rmse_over_mean'])} of the mean, {metrics['rmse_over_sd']:.2f} SD), "
        f"bias {bias(metrics)}.",
        f"Predicting the mean: R² {metrics['mean_only']['r2']:z.2f}, "
        f"RMSE {figure(target.rmse_of_mean, target.units)}.",
        *_grouped_line(metrics, "r2", "R²"),
    ]
