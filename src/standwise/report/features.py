"""What fitting FOTO and MNF found, for reports."""

from pathlib import Path

import numpy as np

from standwise.io.grid import Window
from standwise.io.scenes.scene import Scene
from standwise.methods.foto import explained
from standwise.pipeline.features.foto import Foto
from standwise.pipeline.features.mnf import Mnf
from standwise.pipeline.features.stack import Stack
from standwise.report.drawing import ACCENT, CONTRAST, SOFT, WIDTH, canvas, picture
from standwise.report.map_frame import length
from standwise.report.page import Page, Part, Picture, Pictures, Section, closing_sections
from standwise.report.photos import photo, stretch

# The places along each axis from which example windows are taken.
QUANTILES = (0.01, 0.15, 0.38, 0.62, 0.85, 0.99)
MAX_SECTIONS = 4


def feature_sections(scene: Scene, stack: Stack) -> list[Section]:
    sections: list[Section] = []
    for feature in stack.features:
        if isinstance(feature, Foto) and feature.fitted and len(sections) < MAX_SECTIONS:
            sections.append(_ordination(scene, feature))
        elif isinstance(feature, Mnf):
            sections.append(
                Section(
                    "Minimum noise fraction", [*feature.findings(), Pictures([_scree(feature)])]
                )
            )
    return sections


def write_features_page(scene: Scene, stack: Stack, command: str, path: Path) -> None:
    sections = [*feature_sections(scene, stack), *closing_sections([], command)]
    Page(f"Features of {scene.name}", "As fitted to this image", None, sections).write(path)


def _ordination(scene: Scene, feature: Foto) -> Section:
    assert feature.axes is not None
    (corners, scores), shares = feature.fitted, explained(feature.axes)
    places = np.round(np.multiply(QUANTILES, scores.shape[1] - 1)).astype(int)
    examples = np.argsort(scores, axis=1)[:3, places]
    windows = [
        Window(top, left, feature.window, feature.window)
        for top, left in corners[:, examples.ravel()].T.tolist()
    ]
    images = stretch(
        [feature.channel.read(scene.read(window, feature.bands))[None] for window in windows]
    )
    letters = [chr(ord("A") + number) for number in range(examples.size)]

    x, y = scores[[0, min(1, len(scores) - 1)]]
    with canvas(WIDTH, 4) as figure:
        axes = figure.add_subplot()
        axes.scatter(x, y, s=8, color=SOFT, alpha=0.5, linewidths=0, rasterized=True)
        box = {"boxstyle": "circle,pad=0.2", "facecolor": ACCENT, "linewidth": 0}
        for letter, at in zip(letters, examples[:2].flat, strict=False):
            axes.text(
                x[at], y[at], letter, color="white", ha="center", va="center", size=9, bbox=box
            )
        second = min(2, len(shares))
        axes.set(
            xlabel=f"Axis 1 ({shares[0]:.0%})", ylabel=f"Axis {second} ({shares[second - 1]:.0%})"
        )
        side = length(feature.window * scene.grid.pixel_m, scene.grid, digits=3)
        caption = f"{scores.shape[1]:,} windows, {side} wide. Letters mark the examples below."
        ordination = picture(figure, "Ordination", caption)
    parts: list[Part] = [*feature.findings(), Pictures([ordination])]
    for axis, chosen in enumerate(examples):
        row = slice(axis * len(chosen), (axis + 1) * len(chosen))
        captions = [f"{scores[axis, at]:+.1f}" for at in chosen]
        parts += [
            f"Windows along axis {axis + 1}, from low to high:",
            Pictures(
                list(map(photo, images[row], letters[row], captions, strict=False)), small=True
            ),
        ]
    return Section(f"Canopy grain (FOTO, window {feature.window})", parts)


def _scree(feature: Mnf) -> Picture:
    values, kept = np.maximum(feature.axes.eigenvalues, 0.1), len(feature.names)
    with canvas(WIDTH, 3) as figure:
        axes = figure.add_subplot()
        numbers = np.arange(1, len(values) + 1)
        axes.axhline(1, color=SOFT, linestyle="--", linewidth=1)
        axes.plot(numbers, values, color=ACCENT)
        axes.scatter(numbers[:kept], values[:kept], color=CONTRAST, s=18, zorder=3)
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelleft=False)
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel="Component", ylabel="Eigenvalue")
        return picture(
            figure, "Eigenvalues", "Dots are the components kept. The dashed line is pure noise."
        )
