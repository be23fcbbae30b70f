"""What each band is: its name or role, and its wavelength."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from standwise.errors import StandwiseError, counted, listed
from standwise.io.rasters.content_names import split_words
from standwise.io.rasters.envi import EnviHeader
from standwise.values import Value

# Each role's usual centre in nm, and the range in which a band of known wavelength can play it.
ROLES = {
    "coastal": (430, 400, 450),
    "blue": (480, 450, 515),
    "green": (550, 515, 590),
    "yellow": (605, 590, 625),
    "red": (660, 625, 695),
    "rededge": (720, 695, 750),
    "nir": (830, 760, 900),
    "nir2": (950, 860, 1040),
    "swir1": (1610, 1550, 1750),
    "swir2": (2200, 2080, 2350),
}
SPELLINGS = {
    "r": "red",
    "g": "green",
    "b": "blue",
    "n": "nir",
    "ir": "nir",
    "nir1": "nir",
    "infrared": "nir",
    "nearinfrared": "nir",
    "nearir": "nir",
    "nearir1": "nir",
    "nearir2": "nir2",
    "re": "rededge",
    "coastalblue": "coastal",
}
MASK_NAME, SKIP_NAME = "alpha", "skip"
WAVELENGTH_TOLERANCE_NM = 20
HEIGHT_NAMES = ("chm", "ndsm", "height", "heights", "canopy_height")
# Nanometres in each of ENVI's wavelength units. Nanometres and micrometres, which files often
# confuse, are told apart by their size instead.
WAVELENGTH_UNITS_NM = {
    "angstroms": 0.1, "millimeters": 1e6, "mm": 1e6, "centimeters": 1e7, "cm": 1e7,
    "meters": 1e9, "m": 1e9,
}  # fmt: skip
NON_OPTICAL_UNITS = ("index", "ghz", "mhz")


class Band(Value):
    name: str  # a role where one is known, else the file's name for it, else b1, b2 ...
    wavelength_nm: float | None = None
    layer: str = ""  # empty for the main source
    class_code: int | None = None  # for the indicator of one class in a categorical source

    @property
    def label(self) -> str:
        """Its name in the whole scene: 'red', 'chm' for a layer of one band, or 'winter.red'."""
        return ".".join(filter(None, [self.layer, self.name]))

    @property
    def is_numbered(self) -> bool:
        return re.fullmatch(r"b\d+", self.name) is not None


def clean_name(text: str) -> str:
    """A role's one spelling, or else the text as a name that a formula or spec can hold."""
    squeezed = re.sub(r"[\W_]+", "", text.lower())
    role = SPELLINGS.get(squeezed, squeezed)
    return role if role in ROLES else re.sub(r"\W+", "_", text.lower()).strip("_")


def is_height_name(text: str) -> bool:
    """Return whether the name of a band, layer or file contains a word for canopy heights."""
    return is_chm_name(text) or "ndsm" in split_words(text) or "height" in text.lower()


def is_chm_name(text: str) -> bool:
    """Return whether a word of `text` ends in "chm", which "catchment" does not."""
    return any(word.endswith(("chm", "chms")) for word in split_words(text))


def read_bands(dataset: Any, header: EnviHeader) -> tuple[list[Band], list[Band]]:
    """Return a dataset's bands, and the same with any numbers replaced by positions.

    Release 0.1.0 used the second list, so its models need it.
    """
    names, texts, wavelengths = [], [], []
    descriptions = header.get_texts("band_names") if dataset.driver == "GTiff" else None
    header_wavelengths = header.get_texts("wavelength")
    for index, text, colour in zip(
        dataset.indexes, descriptions or dataset.descriptions, dataset.colorinterp, strict=True
    ):
        tags = {key.lower(): value for key, value in dataset.tags(index).items()}
        in_text = re.search(r"([\d.]+) ?(nm|nano|um|µm|micro)", text or "", re.IGNORECASE)
        if value := header_wavelengths[index - 1] if header_wavelengths else tags.get("wavelength"):
            unit = header.fields.get("wavelength_units") or tags.get("wavelength_units", "")
            wavelength = _convert_wavelength(value, unit.strip().lower())
        else:
            wavelength = _nanometres(
                tags.get("central_wavelength_um")
                or dataset.tags(index, ns="IMAGERY").get("CENTRAL_WAVELENGTH_UM")
                or (in_text and in_text[1])
            )
        wavelengths.append(wavelength)
        texts.append(name := clean_name(re.sub(r"\(.*\)", "", text or "")))
        described = name.isidentifier() and not re.fullmatch(r"(band|b|layer)_?\d+", name)
        names.append(name if described else clean_name(colour.name) if colour.name in ROLES else "")
    # GDAL flags the first three bands of any 8-bit file as red, green and blue, whatever they are.
    if any(wavelengths):
        names = [name if name == text else "" for name, text in zip(names, texts, strict=True)]
    positional = [
        Band(name=name if name and names.count(name) == 1 else f"b{index}", wavelength_nm=nm)
        for index, (name, nm) in enumerate(zip(names, wavelengths, strict=True), 1)
    ]
    return _apply_described_numbers(positional, texts), positional


def _apply_described_numbers(bands: list[Band], texts: Sequence[str]) -> list[Band]:
    """Name the bands by the numbers in their descriptions, where those are not their positions."""
    matches = [re.fullmatch(r"(?:band|b)_?(\d{1,4})", text) for text in texts]
    numbers = {index: int(match[1]) for index, match in enumerate(matches, 1) if match}
    # Programs that stack files call every band "Band 1", and others count from 0.
    is_counter = len(bands) == 1 or set(numbers.values()) == {1} or 0 in numbers.values()
    if is_counter or all(index == number for index, number in numbers.items()):
        return bands
    counts, renamed = Counter(numbers.values()), []
    for index, (band, text) in enumerate(zip(bands, texts, strict=True), 1):
        if number := numbers.get(index):
            name = f"b{number}" if counts[number] == 1 else f"b{number}_{index}"
        else:
            name = band.name if band.name == text else f"unnamed_{index}"
        renamed.append(band.model_copy(update={"name": name}))
    return renamed


def _convert_wavelength(text: str, unit: str) -> float | None:
    if unit in NON_OPTICAL_UNITS:
        return None
    if unit != "wavenumber" and unit not in WAVELENGTH_UNITS_NM:
        return _nanometres(text)
    try:
        nm = 1e7 / float(text) if unit == "wavenumber" else float(text) * WAVELENGTH_UNITS_NM[unit]
    except ValueError, ZeroDivisionError:
        return None
    return round(nm, 4) if 100 <= nm < 1e5 else None


def _nanometres(text: object) -> float | None:
    """Files disagree on units, but no optical band lies below 100 nm or above 100 µm."""
    try:
        number = float(str(text))
    except ValueError:
        return None
    return round(number * 1000 if number < 100 else number, 4) if 0 < number < 1e5 else None


def given_bands(given: str | Path | Sequence[str | float]) -> list[Band]:
    """The bands of `--bands`: a list of roles, names or wavelengths, or a file of wavelengths."""
    if isinstance(given, Path) or (isinstance(given, str) and _names_a_file(given)):
        items: Sequence[str | float] = _read_wavelengths(Path(given))
    else:
        items = re.split(r"\s*[,+;]\s*|\s+", given.strip()) if isinstance(given, str) else given
    bands: list[Band] = []
    for index, item in enumerate(items, 1):
        wavelength = _nanometres(str(item).lower().removesuffix("nm"))
        name = f"b{index}" if wavelength else clean_name(str(item))
        if not name.isidentifier():
            raise StandwiseError(f"--bands: '{item}' is neither a name nor a wavelength.")
        if name != SKIP_NAME and name in (band.name for band in bands):
            raise StandwiseError(f"--bands names {name} twice.")
        bands.append(Band(name=name, wavelength_nm=wavelength))
    return bands


def _names_a_file(text: str) -> bool:
    return re.search(r"\.(csv|tsv|txt|xls.?|ods)$", text, re.IGNORECASE) is not None


def _read_wavelengths(path: Path) -> list[float]:
    from standwise.io.tables.table import read_table

    names = [
        "wavelength_nm",
        "wavelength",
        "wavelengths",
        "nm",
        "wavelength_um",
        "centre",
        "center",
    ]
    table = read_table(path, [names])
    wavelengths = table.numbers(table.column(*names))
    if not (wavelengths > 0).all():
        rows = table.frame.index[~(wavelengths > 0)]
        raise StandwiseError(f"{table.name} lacks a wavelength in row {listed(rows)}.")
    if (numbered := table.find("band")) is not None:
        order, unreadable = table.parse_numbers(numbered)
        if not unreadable:
            wavelengths = wavelengths[np.argsort(order, kind="stable")]
    return list(map(float, wavelengths))


def find_band(bands: Sequence[Band], wanted: str) -> Band | None:
    """The band with this label, or playing this role, or near this wavelength (w550 or 550)."""
    layer, _, name = wanted.lower().rpartition(".")
    if re.fullmatch(r"\d+\.\d+(nm)?", wanted):
        layer, name = "", wanted
    name = clean_name(name) if name.isidentifier() else name
    for band in bands:
        if band.label == ".".join(filter(None, [layer, name])):
            return band
    siblings = [band for band in bands if band.layer == layer]
    if number := re.fullmatch(r"(?:band|b)_?0*(\d+)", name):  # B04 is b4
        return next((band for band in siblings if band.name == f"b{number[1]}"), None)
    if name in ROLES:
        return nearest_band(siblings, *ROLES[name])
    if found := re.fullmatch(r"w?(\d{3,}(\.\d+)?)(nm)?", name):
        centre, reach = float(found[1]), WAVELENGTH_TOLERANCE_NM
        return nearest_band(siblings, centre, centre - reach, centre + reach)
    return None


def nearest_band(bands: Sequence[Band], centre: float, low: float, high: float) -> Band | None:
    near = [band for band in bands if low <= (band.wavelength_nm or -1) <= high]
    return min(near, key=lambda band: abs((band.wavelength_nm or 0) - centre), default=None)


def describe_bands(bands: Sequence[Band]) -> str:
    wavelengths = [band.wavelength_nm for band in bands if band.wavelength_nm]
    if len(wavelengths) > 12:
        spectrum = (
            f"{counted(len(wavelengths), 'band')} of {min(wavelengths):g}–{max(wavelengths):g} nm"
        )
        return listed([spectrum, *(band.label for band in bands if not band.wavelength_nm)])
    return listed(
        f"{band.label} ({band.wavelength_nm:g} nm)" if band.wavelength_nm else band.label
        for band in bands
    )
