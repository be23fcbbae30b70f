import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from pypdf import PdfReader

from standwise.parallel import setting
from standwise.report.drawing import canvas, figure_files, picture, undrawn_characters

# Rare ideographs, so that the fonts of this machine do not decide the result.
COVERED, UNCOVERED = "\U00031350", "\U00031351"


@pytest.fixture
def installed_font(tmp_path, monkeypatch):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((500, 900))
    pen.lineTo((900, 0))
    pen.closePath()
    glyphs = dict.fromkeys([".notdef", "ideograph"], pen.glyph())
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({ord(COVERED): "ideograph"})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=900, descent=-100)
    builder.setupNameTable({"familyName": "Ideographs", "styleName": "Regular", "psName": "Ideo"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(tmp_path / "font.ttf")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [str(tmp_path / "font.ttf")])
    monkeypatch.setattr("standwise.report.fonts._families_by_character", {})
    bundled = [each for each in font_manager.fontManager.ttflist if "mpl-data" in each.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)


@pytest.mark.parametrize("is_in_legend", [False, True])
def test_saved_figure_uses_installed_font_and_reports_rest(tmp_path, installed_font, is_in_legend):
    name, characters = COVERED + UNCOVERED, set()
    with (
        setting(figure_files, lambda title: tmp_path / title),
        setting(undrawn_characters, characters),
        canvas(2, 2) as figure,
    ):
        figure.subplots().bar(["oak" if is_in_legend else name], [1])
        picture(figure, "classes", "", legend=[("#000000", name)] * is_in_legend)
    fonts = PdfReader(tmp_path / "classes.pdf").pages[0]["/Resources"]["/Font"].values()
    assert any("Ideo" in font["/BaseFont"] for font in fonts)
    assert characters == {UNCOVERED}
