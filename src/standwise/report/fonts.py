"""Installed fonts for the characters that Matplotlib's own font lacks, such as Chinese."""

from collections import Counter
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

DEFAULT_FAMILY = "DejaVu Sans"
# Opening every installed font is slow, and a report repeats the same names.
_families_by_character: dict[str, list[str]] = {}


def find_font_families(text: str) -> tuple[list[str], set[str]]:
    """Return the font families that draw `text`, and the characters that no font has."""
    default_font = font_manager.get_font(font_manager.findfont(DEFAULT_FAMILY))
    missing = {c for c in set(text) if c.isprintable() and not default_font.get_char_index(ord(c))}
    if new_characters := missing - _families_by_character.keys():
        _families_by_character.update(_scan_fonts(new_characters))
    families = [DEFAULT_FAMILY]
    while counts := Counter(name for c in sorted(missing) for name in _families_by_character[c]):
        # As few fonts as possible, so that the characters of one name look alike.
        families.append(counts.most_common(1)[0][0])
        missing = {c for c in missing if families[-1] not in _families_by_character[c]}
    return families, missing


def _scan_fonts(characters: set[str]) -> dict[str, list[str]]:
    """Return the installed families that have each character, sans-serif ones first."""
    manager = font_manager.fontManager
    # Matplotlib's list is cached on disk, and lacks the fonts installed since.
    for path in set(font_manager.findSystemFonts()) - {entry.fname for entry in manager.ttflist}:
        with suppress(OSError, RuntimeError, ValueError):
            manager.addfont(path)
    coverage: dict[str, set[str]] = {}
    for entry in sorted(manager.ttflist, key=lambda entry: ("Sans" not in entry.name, entry.name)):
        # Last Resort has a box for every character.
        if entry.name not in coverage and "lastresort" not in entry.name.replace(" ", "").lower():
            with suppress(OSError, RuntimeError):
                font = FT2Font(entry.fname, face_index=entry.index)
                coverage[entry.name] = {c for c in characters if font.get_char_index(ord(c))}
    return {c: [name for name in coverage if c in coverage[name]] for c in characters}
