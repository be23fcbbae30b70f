"""What tells the classes apart: their spectra, their heights, and each feature's separability."""

from collections.abc import Sequence

import numpy as np

from standwise.arrays import Floats, Integers
from standwise.errors import counted
from standwise.io.rasters.bands import ROLES, Band
from standwise.io.scenes.scene import Scene
from standwise.io.writing.colours import class_colours
from standwise.learners.blend import Blend
from standwise.learners.separability import MAX_JM, jm_importance
from standwise.pipeline.heights import height_band
from standwise.pipeline.targets import Classes
from standwise.report.confusion import MAX_DRAWN_CLASSES
from standwise.report.drawing import INK, SLANTED, WIDTH, canvas, picture
from standwise.report.page import Bars, Part, Picture, Pictures, Section, Table
from standwise.report.runs import Run, Training

TOP_FEATURES, MAX_NAMED_BANDS = 15, 16
DRAWN_POINT_METRICS = ("zmax", "zq5")
JM_TEXT = (
    "The features that best separate the classes on their own, by the Jeffries-Matusita "
    "distance averaged over all pairs of classes. At 0 the classes look alike, and at "
    f"{MAX_JM:.2f} they never overlap."
)


def profile_sections(run: Run, target: Classes, training: Training) -> list[Section]:
    table, codes = training.samples, training.sample_classes
    if table is None or codes is None:
        return []
    distances = jm_importance(table, codes)
    parts = class_profiles(run.scene, target.names, list(training.feature_names), table, codes)
    top = np.argsort(-distances, kind="stable")[:TOP_FEATURES]
    names = training.feature_names
    bars = Bars([(names[at], distances[at] / MAX_JM, f"{distances[at]:.2f}") for at in top])
    return [
        Section("What tells the classes apart", [*parts, JM_TEXT, bars]),
        *_selected(training, distances),
    ]


def class_profiles(
    scene: Scene, classes: Sequence[str], features: list[str], table: Floats, codes: Integers
) -> list[Part]:
    """Spectra and heights by class, as far as the features hold them."""
    colours = class_colours(classes)
    by_class = [table[codes == code] for code in range(len(classes))]
    if len(by_class) > MAX_DRAWN_CLASSES:
        return []
    spectra = _spectra(scene.sources[0].bands, features, by_class, classes, colours)
    band = height_band(scene)
    heights = [
        _heights(name, [rows[:, column] for rows in by_class], classes, colours)
        for column, name in enumerate(features)
        if (band and name == band.label) or name.rpartition(".")[2] in DRAWN_POINT_METRICS
    ]
    drawn = [spectra, *heights] if spectra else heights
    return [Pictures(drawn)] if drawn else []


def _spectra(
    bands: Sequence[Band],
    features: list[str],
    by_class: list[Floats],
    names: Sequence[str],
    colours: list[str],
) -> Picture | None:
    """From the bands' own values, or failing those, their normalised ones."""
    suffix = max(("", "_normalised"), key=lambda end: sum(b.label + end in features for b in bands))
    bands = [band for band in bands if band.label + suffix in features]
    if len(bands) < 2:
        return None
    measured = all(band.wavelength_nm for band in bands)
    if measured or all(band.name in ROLES for band in bands):
        bands.sort(key=lambda band: band.wavelength_nm or ROLES[band.name][0])
    x = np.array([band.wavelength_nm for band in bands] if measured else range(1, len(bands) + 1))
    columns = [features.index(band.label + suffix) for band in bands]
    few = len(x) <= MAX_NAMED_BANDS
    # A line across bands that were left out would show values that nobody measured.
    gaps = np.flatnonzero(np.diff(x) > (np.inf if few else 4 * np.median(np.diff(x)))) + 1
    with canvas(WIDTH, 3.4) as figure:
        axes = figure.add_subplot()
        for rows, colour in zip(by_class, colours, strict=True):
            line = np.insert(np.c_[x, rows[:, columns].mean(axis=0)], gaps, np.nan, axis=0)
            axes.plot(*line.T, color=colour, linewidth=1.3, marker="o" if few else "", markersize=4)
        axes.set(
            xlabel="Wavelength (nm)" if measured else "Band",
            ylabel="Normalised value" if suffix else "Value",
        )
        if few and not measured:
            axes.set_xticks(x, [band.label for band in bands], **SLANTED)
        caption = "The mean of each class's samples."
        return picture(
            figure, "Class spectra", caption, legend=list(zip(colours, names, strict=True))
        )


def _heights(
    feature: str, heights: list[Floats], names: Sequence[str], colours: list[str]
) -> Picture:
    order = np.argsort([np.median(each) for each in heights], kind="stable")
    with canvas(WIDTH, 1 + 0.3 * len(names)) as figure:
        axes = figure.add_subplot()
        drawn = axes.boxplot(
            [heights[code] for code in order],
            orientation="horizontal",
            whis=(5, 95),
            widths=0.6,
            showfliers=False,
            patch_artist=True,
            tick_labels=[names[code][:24] for code in order],
            medianprops={"color": INK},
        )
        for box, code in zip(drawn["boxes"], order, strict=True):
            box.set(facecolor=colours[code], alpha=0.7, linewidth=0)
        axes.set(xlabel="Height (m)")
        caption = "Boxes hold the middle half of the samples, and whiskers 90%."
        return picture(figure, f"Heights by class: {feature}", caption)


def _selected(training: Training, distances: Floats) -> list[Section]:
    fitted, predictor = training.validation.fitted, training.validation.predictor
    last = getattr(fitted, "last_fit_", None)
    if not isinstance(predictor, Blend) or not any(hasattr(x, "selected_") for x in (fitted, last)):
        return []
    kept = sorted(predictor.used_columns, key=lambda column: -distances[column])
    fits = f", in at least one of {predictor.repeats} fits" if predictor.repeats > 1 else ""
    text = (
        f"Selection kept {len(kept)} of {counted(len(distances), 'feature')}{fits}. Each fold made "
        "its own choice, so the scores allow for the choosing. A feature that is weak alone can "
        "be kept for what it adds to the others."
    )
    rows = [[training.feature_names[column], f"{distances[column]:.2f}"] for column in kept]
    return [Section("Selected features", [text, Table(rows, ["Feature", "JM distance alone"])])]
