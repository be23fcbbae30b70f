"""The report of a mapping run: the sections that all kinds of map share."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from standwise.errors import counted
from standwise.io.rasters.bands import describe_bands
from standwise.pipeline.model import Model
from standwise.pipeline.targets import Classes
from standwise.report import charts, classes, maps, quantity
from standwise.report.features import feature_sections
from standwise.report.map_summary import extent, map_lines
from standwise.report.page import Bars, Code, Page, Pictures, Section, Table, Verdict, notes_section
from standwise.report.runs import Run, Training
from standwise.report.trust import totals_section
from standwise.report.wording import figure, heading, verdict, warning
from standwise.results import MapSummary

TOP_FEATURES = 12
UNMEASURED = "The accuracy of this map has not been measured."
ASSESS_HINT = "To measure it, run standwise assess with reference data from this image."


def write_report(
    run: Run, folder: Path, training: Training | None = None, more: Sequence[Section] = ()
) -> None:
    """Without `training`, the report is on a saved model applied to new imagery."""
    target = run.model.target
    if isinstance(target, Classes):
        key_figures = classes.key_figures(target)
        particular = classes.sections(run, target, training)
    else:
        key_figures = quantity.key_figures(run, target)
        particular = quantity.sections(run, target, training)
    if training is None:
        key_figures = _list_map_figures(run)
    if run.mapped:
        key_figures.append((extent(run.mapped.mapped_ha, run.mapped), "mapped"))
    sections = [_map_section(run, folder, training), *particular, *totals_section(run), *more]
    if training:
        subtitle = f"From {run.scene.name} and {training.source}"
        sections += [
            *_choice_section(run, training),
            *_importance_section(run, training),
            *_learning_section(training),
        ]
    else:
        subtitle = f"A saved model applied to {run.scene.name}"
    sections += feature_sections(run.scene, run.model.stack)
    sections += [*notes_section(run.notes), _inputs_section(run, training)]
    banner = _build_training_verdict(run) if training else _build_prediction_verdict(run)
    Page(f"Map of {target.name}", subtitle, banner, sections, key_figures).write(
        folder / "report.html"
    )


def build_light_sections(corrections: Sequence[str]) -> list[Section]:
    detail = "The map is made from the corrected values. The image above is shown uncorrected."
    return [Section("Correction of light", [*corrections, detail])] if corrections else []


def describe_prediction_warning(model: Model, mapped: MapSummary | None) -> str | None:
    """Return why a saved model's map should not be relied on, without quoting its scores."""
    if mapped and mapped.outside_ha > mapped.mapped_ha / 2:
        return warning(model.target, mapped)
    if verdict(model.target).tone == "poor":
        return (
            f"The model scored poorly on its training {model.target.noun}s. Do not rely on the map."
        )
    return None


def _build_prediction_verdict(run: Run) -> Verdict:
    if text := describe_prediction_warning(run.model, run.mapped):
        return Verdict("poor", UNMEASURED, f"{text} {ASSESS_HINT}")
    detail = "The model was scored only on its training labels, in the report of that run."
    return Verdict("fair", UNMEASURED, f"{detail} {ASSESS_HINT}")


def _build_training_verdict(run: Run) -> Verdict:
    """Example pictures have no location on the map, so their score is not the map's accuracy."""
    scored = verdict(run.model.target)
    if run.label_warning:
        detail = f"{scored.detail} {run.label_warning}"
        scored = replace(scored, tone="poor" if scored.tone == "poor" else "fair", detail=detail)
    if not (run.model.chips and run.mapped) or scored.tone == "poor":
        return scored
    detail = f"The scores are for the example pictures. {scored.detail} {ASSESS_HINT}"
    return replace(scored, tone="fair", headline=UNMEASURED, detail=detail)


def _list_map_figures(run: Run) -> list[tuple[str, str]]:
    """Return the key figures that describe the map itself, and not the model's training."""
    target, mapped = run.model.target, run.mapped
    assert mapped is not None
    figures = [(f"{mapped.outside_ha / mapped.mapped_ha:.0%}", "unlike the training data")]
    if not isinstance(target, Classes) and mapped.mean is not None:
        figures.insert(0, (figure(mapped.mean, target.units), "mean of the map"))
    return figures


def _map_section(run: Run, folder: Path, training: Training | None) -> Section:
    target, shapes = run.model.target, training.shapes if training else None
    title = "The image" if shapes is None else f"{target.noun.capitalize()}s on the image"
    image = maps.image_map(run.scene, shapes, title)
    if not run.mapped:
        return Section("Map", [Pictures([image]), "No map was asked for."])
    path, more = folder / "map.tif", []
    if isinstance(target, Classes):
        main = maps.class_band_map(path, run.scene, run.mapped.legend, target.name)
    else:
        low, high = target.observed_range
        caption = f"The {target.noun}s range from {figure(low)} to {figure(high, target.units)}."
        main = maps.band_map(path, run.scene, heading(target.name, target.units), caption)
        if run.model.repeats > 1:
            caption = (
                "How much the fits disagree. It shows where the model is unstable, not its error."
            )
            more.append(
                maps.band_map(
                    path,
                    run.scene,
                    heading(f"Standard deviation of {run.model.repeats} fits", target.units),
                    caption,
                    band="sd",
                )
            )
    path = folder / "applicability.tif" if isinstance(target, Classes) else path
    caption = (
        "Orange ground is unlike any that the model learned from, and the scores say nothing of it."
    )
    more.append(
        maps.band_map(
            path,
            run.scene,
            "Dissimilarity",
            caption,
            band="dissimilarity",
            threshold=run.model.applicability.threshold,
        )
    )
    lines = " ".join(map_lines(run.model, run.mapped))
    return Section("Map", [Pictures([main, image]), lines, Pictures(more, paired=True)])


def _importance_section(run: Run, training: Training) -> list[Section]:
    rises = training.validation.importance
    if rises is None:
        return []
    top = [at for at in np.argsort(-rises, kind="stable")[:TOP_FEATURES] if rises[at] > 0]
    bars = [
        (
            training.feature_names[at],
            rises[at] / rises.max(),
            f"+{100 * rises[at]:,.{int(rises[at] < 0.1)}f}%",
        )
        for at in top
    ]
    text = (
        "How much the held-out squared error rises when one feature is shuffled. Features that "
        "say the same thing cover for each other, so each shows less than it knows."
    )
    if not run.model.target.beats_guessing:
        text += " The model is no better than guessing, so this ranking is mostly noise."
    return [Section("Feature importance", [text, Bars(bars) if bars else "No feature helped."])]


def _choice_section(run: Run, training: Training) -> list[Section]:
    ranking = training.learned("ranking_")
    if not ranking:
        return []
    close = sum(each.is_close for each in ranking)
    text = (
        "These candidates were compared on the training data, and the map blends the best. The "
        "comparison was made anew inside every fold, so the scores above include it; the scores "
        "here serve only to rank."
    )
    if close > 1:
        text += f" {close} candidates differ by less than the noise, and their order means little."
    rows = [
        [
            each.name,
            f"{each.score:z.2f}",
            "yes" if each.is_close else "",
            f"{each.weight:.0%}" if each.weight else "",
        ]
        for each in ranking
    ]
    score = "Accuracy" if isinstance(run.model.target, Classes) else "R²"
    return [
        Section(
            "Choice of model",
            [text, Table(rows, ["Candidate", score, "Within noise of the best", "Weight"])],
        )
    ]


def _learning_section(training: Training) -> list[Section]:
    history = training.learned("history_")
    if history is None:
        return []
    losses = charts.losses_by_epoch(history.training, history.held_out, history.best)
    return [Section("Training", [Pictures([losses])])]


def _inputs_section(run: Run, training: Training | None) -> Section:
    model, grid = run.model, run.scene.grid
    rows = [
        [
            "Layer" if number else "Image",
            f"{source.name}: {counted(len(source.files), 'file')}; {describe_bands(source.bands)}",
        ]
        for number, source in enumerate(run.scene.sources)
    ]
    rows += [
        ["Coordinates", grid.crs.name if grid.crs else "none"],
        ["Resolution", grid.told_length(grid.pixel_m)],
        ["Map cell", grid.told_length(model.cell_m) if model.cell_m else "one pixel"],
        [
            "Features",
            f"{len(model.stack.names)}" + (f": {'  '.join(training.features)}" if training else ""),
        ],
        ["Model", model.learner],
    ]
    return Section("Inputs and settings", [Table(rows), "To repeat this run:", Code(run.command)])
