"""What the commands return."""

import re
from dataclasses import asdict, dataclass, field, fields
from html import escape, unescape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from standwise.lengths import picture_pixels

if TYPE_CHECKING:
    from pandas import DataFrame

# What a notebook is shown of a result, so that it stays small.
MAX_LINES, MAX_LINE_LENGTH, MAX_PICTURE_LENGTH = 12, 600, 800_000


@dataclass(frozen=True)
class MapSummary:
    cell_m: float
    mapped_ha: float
    left_out_ha: float  # ground with some imagery, but not all that the model needs
    mean: float | None  # of a quantity
    outside_ha: float = 0.0  # mapped, but outside the area of applicability
    class_ha: dict[str, float] = field(default_factory=dict)
    legend: list[str] = field(default_factory=list)  # the class of each code from 1, or ''
    no_estimate_ha: float = 0.0  # imaged, but too unlike the training data to be estimated
    has_scale: bool = True  # without one, each of the picture's pixels counts as a square metre

    def recorded(self) -> dict[str, Any]:
        """As metrics.json has it."""
        record = asdict(self)
        if not self.has_scale:
            record["cell_px"] = record.pop("cell_m")
            for name in ("mapped", "left_out", "outside", "no_estimate"):
                record[f"{name}_px"] = picture_pixels(record.pop(f"{name}_ha"))
            record["class_px"] = {
                name: picture_pixels(ha) for name, ha in record.pop("class_ha").items()
            }
        return record


@dataclass(frozen=True, kw_only=True)
class Result:
    """`summary` and `notes` are what the terminal shows; `files` is what was written."""

    summary: list[str]
    files: list[Path]
    notes: list[str] = field(default_factory=list)
    warning: str | None = None  # why the result should not be relied on
    failure: str | None = None  # what part of the work failed, though the rest was written

    def __init_subclass__(cls) -> None:
        # Or `dataclass` would give each kind of result a repr that prints all its tables.
        cls.__repr__ = Result.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        lines = _few([*self._cautions(), *self.summary])
        return f"<{type(self).__name__}: " + "\n ".join(lines) + ">"

    def _cautions(self) -> list[str]:
        return [text for text in (self.failure, self.warning) if text]

    def _repr_html_(self) -> str:
        """For notebooks. The classes stop MathJax from reading a $ in a name as a formula."""

        def paragraph(lines: list[str], style: str = "") -> str:
            text = "<br>".join(map(escape, _few(lines)))
            return f'<p style="margin: .5em 0; {style}">{text}</p>' if lines else ""

        report = next((path for path in self.files if path.name == "report.html"), None)
        names = ", ".join(each.name for each in fields(self))
        parts = [
            paragraph(self._cautions(), "border-left: 4px solid #b5401a; padding-left: .6em"),
            paragraph(self.summary),
            _first_map(report) if report and report.is_file() else "",
            paragraph(self.notes),
            paragraph([f"Wrote {path}" for path in self.files], "font-size: .85em"),
            paragraph([f"{type(self).__name__} has {names}."], "font-size: .85em"),
        ]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _few(lines: list[str]) -> list[str]:
    shown = [line[:MAX_LINE_LENGTH] + "…" * (len(line) > MAX_LINE_LENGTH) for line in lines]
    return shown[:MAX_LINES] + [f"… and {len(lines) - MAX_LINES:,} more"] * (len(lines) > MAX_LINES)


def _first_map(report: Path) -> str:
    """With its title and legend. None of the report's markup is passed on."""
    figure = (
        r'<img alt="([^"]*)" src="(data:image/jpeg;base64,[\w+/=]+)" class="drawn"(.*?)</figure>'
    )
    found = re.search(figure, report.read_text(encoding="utf-8", errors="replace"), re.DOTALL)
    if not found or len(found[2]) > MAX_PICTURE_LENGTH:
        return ""
    title = escape(unescape(found[1]))
    legend = " ".join(
        f'<span style="color: {colour}">■</span>&nbsp;{escape(unescape(name))}'
        for colour, name in re.findall(r'background: (#\w+)"></i>([^<]*)', found[3])
    )
    return f'<p><b>{title}</b><br><img alt="{title}" src="{found[2]}" width="420"><br>{legend}</p>'


@dataclass(frozen=True, kw_only=True)
class PredictionResult(Result):
    map: Path | None
    report: Path
    mapped: MapSummary | None
    totals: DataFrame | None = None  # as in totals.csv


@dataclass(frozen=True, kw_only=True)
class MappingResult(PredictionResult):
    model: Path
    metrics: dict[str, Any]  # as in metrics.json
    validation: DataFrame  # as in validation.csv


@dataclass(frozen=True, kw_only=True)
class FeaturesResult(Result):
    names: list[str]  # of the bands or columns; with `list`, of the features on offer
    table: DataFrame | None = None
