"""The names and colours of a class map. Code 0 is nodata."""

import re
import struct
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from standwise.arrays import Integers
from standwise.io.names import name_key, plain_name
from standwise.io.writing.colours import class_colours
from standwise.limits import MAX_CLASSES

# The class of ground that is unlike the training data...
UNKNOWN = "unknown"
# ...and its name where the user has an unknown class of their own.
DISTINCT_UNKNOWN = "unknown (unclassified)"
LEGEND_SUFFIXES = (".aux.xml", ".vat.dbf", ".vat.cpg")


def get_unknown_name(legend: Collection[str]) -> str:
    """Return the name that `legend` has, or would have, for ground unlike the training data."""
    return DISTINCT_UNKNOWN if DISTINCT_UNKNOWN in legend else UNKNOWN


def find_codes(legend: Mapping[int, str], name: str) -> list[int]:
    """Return the codes with exactly this name or, failing any, another spelling of it."""
    exact = [code for code, each in legend.items() if each == name.strip()]
    return exact or [code for code, each in legend.items() if name_key(each) == name_key(name)]


def numbered(names: Sequence[str]) -> tuple[list[str], Integers]:
    """The name of each code from 1, and each class's code. Classes that are numbers keep them."""
    own = [int(name) for name in names if re.fullmatch(r"[1-9][0-9]*", name)]
    keeps = len(own) >= len(names) - (names[-1] == UNKNOWN) and max(own) <= MAX_CLASSES
    codes = [*own, max(own) + 1][: len(names)] if keeps else list(range(1, len(names) + 1))
    by_code = dict(zip(codes, names, strict=True))
    return [by_code.get(code, "") for code in range(1, max(codes) + 1)], np.array(codes)


def write_legend(dataset: Any, names: Sequence[str]) -> None:
    """Colours, and names that travel inside the file."""
    table = {
        code: (*bytes.fromhex(colour[1:]), 255)
        for code, colour in enumerate(class_colours(names), 1)
    }
    dataset.write_colormap(1, {0: (0, 0, 0, 0), **table})
    dataset.update_tags(1, **{f"CLASS_{code}": name for code, name in enumerate(names, 1) if name})


def write_category_names(raster: Path, names: Sequence[str]) -> None:
    """QGIS reads class names from a file beside the raster."""
    root = ElementTree.Element("PAMDataset")
    categories = ElementTree.SubElement(
        ElementTree.SubElement(root, "PAMRasterBand", band="1"), "CategoryNames"
    )
    for name in ("", *names):
        ElementTree.SubElement(categories, "Category").text = plain_name(name)
    ElementTree.ElementTree(root).write(f"{raster}.aux.xml", encoding="utf-8")


def write_attribute_table(raster: Path, names: Sequence[str], pixel_counts: Sequence[int]) -> None:
    """Write the dBASE III table from which ArcGIS reads class names and colours."""
    texts = [plain_name(name).encode()[:254].decode(errors="ignore").encode() for name in names]
    name_width = max(1, *map(len, texts))
    fields = [(b"Value", b"N", 9), (b"Count", b"N", 18), (b"Class_Name", b"C", name_width)]
    fields += [(channel, b"N", 3) for channel in (b"Red", b"Green", b"Blue")]
    rows = zip(texts, pixel_counts, class_colours(names), strict=True)
    records = [
        b" %9d%18d" % (code, count)
        + text.ljust(name_width)
        + b"%3d%3d%3d" % tuple(bytes.fromhex(colour[1:]))
        for code, (text, count, colour) in enumerate(rows, 1)
        if text
    ]
    sizes = 33 + 32 * len(fields), 1 + sum(width for _, _, width in fields)
    # The date is fixed at 2000-01-01, so that equal maps have equal tables.
    header = struct.pack("<4BIHH20x", 3, 100, 1, 1, len(records), *sizes)
    descriptors = [struct.pack("<11sc4xB15x", *field) for field in fields]
    Path(f"{raster}.vat.dbf").write_bytes(
        b"".join([header, *descriptors, b"\r", *records, b"\x1a"])
    )
    Path(f"{raster}.vat.cpg").write_bytes(b"UTF-8")
