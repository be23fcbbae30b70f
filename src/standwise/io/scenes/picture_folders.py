"""The example pictures in a folder of CLASS/ or SITE/CLASS/ folders."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from standwise.errors import StandwiseError, counted, listed
from standwise.io.names import name_key, plain_name

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
PICTURE_SUFFIXES = TIFF_SUFFIXES | {".jpg", ".jpeg", ".png", ".bmp", ".webp"}


class Example(NamedTuple):
    path: Path
    id: str  # its path within the folder
    label: str
    site: str  # empty where there are no sites


def find_examples(root: Path) -> tuple[list[Example], list[str]]:
    """The pictures, and notes on all else. Where both depths hold pictures, the deeper wins."""
    if not root.is_dir():
        raise StandwiseError(f"There is no folder {root}. PICTURES holds a folder for each class.")
    upper = _folders(root)
    lower = [folder for site in upper for folder in _folders(site)]
    has_sites = any(map(_pictures, lower))
    classes = lower if has_sites else upper

    def name(path: Path) -> str:
        return plain_name(path.relative_to(root).as_posix())

    spellings: dict[str, str] = {}
    examples = []
    for folder in classes:
        site, _, label = name(folder).rpartition("/")
        for path in _pictures(folder):
            spelling = spellings.setdefault(name_key(label), label)
            examples.append(Example(path, name(path), spelling, site))

    def note(text: str, paths: Iterable[Path]) -> list[str]:
        names = [name(path) for path in paths]
        return [f"{text}: {listed(names)}."] if names else []

    outside = [folder for folder in upper if has_sites and not _folders(folder)]
    sites = [folder for folder in upper if has_sites and folder not in outside]
    loose = [path for folder in (root, *sites) for path in _pictures(folder)]
    others = [path for folder in classes for path in _entries(folder) if not _is_picture(path)]
    within = [path for folder in (root, *upper) for path in _entries(folder) if path.is_dir()]
    notes = [
        *note("Ignored, as they are for results", filter(_holds_results, within)),
        *note(
            "Left out, as class folders with no pictures", (f for f in classes if not _pictures(f))
        ),
        *note("Ignored, as they are not SITE/CLASS folders like the rest", outside),
        *note("Ignored, as they are in no class folder", loose),
        *note("Ignored, as they are not JPEG, PNG or TIFF pictures", others),
    ]
    if len(spellings) < 2:
        found = f"only {listed(spellings.values())}" if spellings else counted(0, "picture")
        raise StandwiseError(
            " ".join(
                [
                    f"A map needs two classes, as CLASS/picture or SITE/CLASS/picture, but {root} "
                    f"has {found}.",
                    *notes,
                ]
            )
        )
    return examples, notes


def _entries(folder: Path) -> list[Path]:
    """All but what file managers and archivers leave behind."""
    return sorted(
        path
        for path in folder.iterdir()
        if not path.name.startswith(".") and path.name not in ("__MACOSX", "Thumbs.db")
    )


def _folders(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.is_dir() and not _holds_results(path)]


def _holds_results(folder: Path) -> bool:
    """Those of an earlier run or of this one are no class, though they include pictures."""
    return (folder / "report.html").exists() or any(folder.glob(".unfinished-*"))


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES and not path.is_dir()


def _pictures(folder: Path) -> list[Path]:
    return list(filter(_is_picture, _entries(folder)))
