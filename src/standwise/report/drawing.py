"""The look that all figures share, and their way into the page."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text

from standwise.report.fonts import find_font_families
from standwise.report.page import Picture

INK, SOFT, ACCENT, CONTRAST = "#1d2a24", "#8a968f", "#1b6b50", "#e66100"
# A figure this wide, in inches, fits a phone, or half of a page, with its text still legible.
WIDTH = 4.8
SLANTED: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
STYLE: Any = {
    "font.size": 10,
    "text.color": INK,
    "text.parse_math": False,  # a $ in a user's name is only a $
    "axes.edgecolor": SOFT,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": SOFT,
    "ytick.color": SOFT,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "standwise",
    "pdf.fonttype": 42,  # journals refuse Matplotlib's default, Type 3
}
# While this is set, every figure is also saved as PNG and PDF, at the path that it gives a title.
figure_files: ContextVar[Callable[[str], Path] | None] = ContextVar("figure_files", default=None)
# While this is set, it collects the figures' characters that no installed font has.
undrawn_characters: ContextVar[set[str] | None] = ContextVar("undrawn_characters", default=None)


@contextmanager
def canvas(width: float, height: float) -> Iterator[Figure]:
    """A figure of this size in inches. Call `picture` inside the context."""
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure(figsize=(width, height), layout="constrained")


def picture(
    figure: Figure,
    title: str,
    caption: str,
    kind: Literal["svg", "jpeg"] = "svg",
    legend: Sequence[tuple[str, str]] = (),
) -> Picture:
    """`legend` holds colours and their names, which the page sets as text."""
    for axes in figure.axes:  # tick labels get their text on request
        axes.get_xticklabels()
        axes.get_yticklabels()
    texts = figure.findobj(Text)
    names = [name for _, name in legend] if figure_files.get() else []
    families, missing = find_font_families("".join([*(text.get_text() for text in texts), *names]))
    for text in texts if families[1:] else ():
        text.set_fontfamily([*families, "sans-serif"])
    if (characters := undrawn_characters.get()) is not None:
        characters |= missing
    buffer = io.BytesIO()
    if kind == "svg":
        figure.savefig(buffer, format="svg", dpi=160, metadata={"Date": None})
    else:
        figure.savefig(buffer, format="jpeg", dpi=160, pil_kwargs={"quality": 88, "subsampling": 0})
    if stem := figure_files.get():
        with rc_context({"font.family": families}):
            _save(figure, stem(title), legend)
    media_type = "image/svg+xml" if kind == "svg" else "image/jpeg"
    return Picture(buffer.getvalue(), media_type, title, caption, legend, figure.get_figwidth())


def _save(figure: Figure, stem: Path, legend: Sequence[tuple[str, str]]) -> None:
    # The layout is settled, and working it out again would take longer than the drawing.
    figure.set_layout_engine("none")
    if legend:
        colours, names = zip(*legend, strict=True)
        swatches = [Patch(color=colour) for colour in colours]
        figure.legend(swatches, names, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3)
    for suffix in ("png", "pdf"):
        figure.savefig(f"{stem}.{suffix}", dpi=200, bbox_inches="tight" if legend else None)
