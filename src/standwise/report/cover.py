"""The report's sections on example pictures: their chips, the mistakes, and the sites."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from standwise.arrays import Array, Floats, Integers
from standwise.errors import counted
from standwise.io.grid import Window
from standwise.io.scenes.previews import colour_bands
from standwise.io.scenes.scene import Scene
from standwise.report.charts import transfer_matrix
from standwise.report.drawing import WIDTH, canvas, picture
from standwise.report.page import Part, Pictures, Section, Table
from standwise.report.photos import photo, stretch

SHEET_ROWS, SHEET_COLUMNS, MISTAKES = 4, 8, 12


@dataclass(frozen=True)
class Chopped:
    """The chips that were learned from, with their held-out probabilities."""

    scene: Scene
    windows: Sequence[Window]  # for each picture, as are `ids` and `codes`
    ids: Array
    codes: Integers
    names: list[str]
    side: int
    owners: Integers  # for each chip, as are `corners` and `probabilities`
    corners: Integers
    probabilities: Floats

    def window(self, chip: int) -> Window:
        top, left = self.corners[chip].tolist()
        return Window(top, left, self.side, self.side)

    def read(self, windows: Sequence[Window]) -> list[Array]:
        labels = colour_bands(self.scene)
        return stretch([self.scene.read(window, labels).values for window in windows])


def cover_sections(chopped: Chopped, metrics: dict[str, Any]) -> list[Section]:
    sites = [_sites(metrics["sites"], metrics["by_site"])] if metrics["sites"] else []
    return [*sites, _contact_sheets(chopped), _mistakes(chopped)]


def _contact_sheets(chopped: Chopped) -> Section:
    classes, chosen = chopped.codes[chopped.owners], []
    for code in range(len(chopped.names)):
        chips = np.flatnonzero(classes == code)
        count = min(len(chips), SHEET_ROWS * SHEET_COLUMNS)
        chosen.append(chips[((np.arange(count) + 0.5) * len(chips) / count).astype(int)])
    images, sheets = iter(chopped.read(list(map(chopped.window, np.concatenate(chosen))))), []
    for code, (name, chips) in enumerate(zip(chopped.names, chosen, strict=True)):
        with canvas(WIDTH, WIDTH * SHEET_ROWS / SHEET_COLUMNS) as figure:
            axes = figure.add_subplot()
            for place in range(len(chips)):
                row, column = divmod(place, SHEET_COLUMNS)
                axes.imshow(next(images), extent=(column, column + 0.95, row + 0.95, row))
            axes.set(xlim=(0, SHEET_COLUMNS), ylim=(SHEET_ROWS, 0))
            axes.set_axis_off()
            caption = (
                f"Of {counted(int((classes == code).sum()), 'chip')} from "
                f"{counted(int((chopped.codes == code).sum()), 'picture')}."
            )
            sheets.append(picture(figure, name, caption, "jpeg"))
    text = (
        f"Each chip is {chopped.side} pixels wide and bears its picture's class. Ground of another "
        "kind is mapped as unknown if it looks different enough, and else as the nearest class."
    )
    return Section("What the model learned from", [text, Pictures(sheets)])


def _mistakes(chopped: Chopped) -> Section:
    truth, called = chopped.codes[chopped.owners], chopped.probabilities.argmax(axis=1)
    belief = chopped.probabilities[np.arange(len(truth)), truth]
    wrong = np.flatnonzero(called != truth)
    if not len(wrong):
        return Section("The worst mistakes", ["No held-out chip was mistaken."])
    wrong = wrong[np.argsort(belief[wrong], kind="stable")]
    worst = wrong[np.sort(np.unique(chopped.owners[wrong], return_index=True)[1])[:MISTAKES]]
    views = [_around(chopped.window(chip), chopped.windows[chopped.owners[chip]]) for chip in worst]
    pictures = []
    for chip, view, image in zip(worst, views, chopped.read(views), strict=True):
        owner, (top, left) = chopped.owners[chip], chopped.corners[chip] - view[:2]
        caption = (
            f"{chopped.names[truth[chip]]}, called {chopped.names[called[chip]]}; "
            f"{(chopped.owners[wrong] == owner).sum()} of "
            f"{counted(int((chopped.owners == owner).sum()), 'chip')} wrong"
        )
        outline = shapely.box(left, top, left + chopped.side, top + chopped.side)
        # Long names may break at their separators.
        title = chopped.ids[owner].replace("/", "/\u200b").replace("_", "_\u200b")
        pictures.append(photo(image, title, caption, outline))
    text = (
        "The held-out chips that the model was most surely wrong about, one from each picture. "
        "A picture may be misfiled, or show more than its class: crop it or move it."
    )
    return Section("The worst mistakes", [text, Pictures(pictures, small=True)])


def _around(chip: Window, whole: Window) -> Window:
    """A square of up to three chips a side, within the picture."""
    side = min(3 * chip.rows, *whole.shape)
    top, left = (
        min(max(start - (side - chip.rows) // 2, first), first + length - side)
        for start, first, length in zip(chip[:2], whole[:2], whole.shape, strict=True)
    )
    return Window(top, left, side, side)


def _sites(sites: dict[str, Any], by_site: bool) -> Section:
    rows = [
        [name, f"{share:.2f}"]
        for name, share in zip(sites["names"], sites["held_out"], strict=True)
    ]
    parts: list[Part] = [
        "Each site was tested by a model that had seen none of its pictures."
        if by_site
        else "The scores above mix the sites, so they do not say how the model does at a new one. "
        "For that, add --group site.",
        Table(rows, ["Site", "Accuracy per chip"]),
    ]
    if sites["matrix"]:
        caption = (
            "Accuracy per chip of a model that saw one site only. At its own site it is tested on "
            "held-out pictures. A dash marks a site with too few pictures or classes to train on."
        )
        names, title = sites["names"], "Training site against test site"
        scores, measure = np.array(sites["matrix"]), "Accuracy per chip"
        parts.append(Pictures([transfer_matrix(names, names, scores, measure, title, caption)]))
    return Section("From site to site", parts)
