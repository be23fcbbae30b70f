"""The fields of an ENVI header that GDAL does not apply, or does not read beside a TIFF."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from standwise.arrays import Array
from standwise.errors import StandwiseError
from standwise.io.paths import file_name
from standwise.io.urls import is_url

_FIELD = re.compile(r"^\s*([^=;\n]+?)\s*=[ \t]*(\{[^}]*\}|[^\n]*)", re.MULTILINE)


@dataclass(frozen=True)
class EnviHeader:
    name: str  # of the data file
    band_count: int
    fields: dict[str, str]  # keys are in lower case, with _ for spaces

    @classmethod
    def from_dataset(cls, dataset: Any, path: str) -> Self:
        """Return the header of a dataset. It has no fields if there is none."""
        fields = dataset.tags(ns="ENVI")
        if dataset.driver == "GTiff" and not is_url(path):
            fields = fields | _read_tiff_header(dataset, Path(path))
        return cls(file_name(path), dataset.count, {k.lower(): v for k, v in fields.items()})

    def get_texts(self, key: str) -> list[str] | None:
        """Return a field's item for each band, or None if it has another number of items."""
        items = [item.strip() for item in self.fields.get(key, "").strip("{} \r\n,").split(",")]
        return items if len(items) == self.band_count and any(items) else None

    def get_numbers(self, key: str, count: int) -> Array | None:
        if not (items := re.findall(r"[^\s,{}]+", self.fields.get(key, ""))):
            return None
        try:
            return np.array(items, float).reshape(count)
        except ValueError:
            raise StandwiseError(
                f"The ENVI header of {self.name} must give '{key.replace('_', ' ')}' as {count} "
                f"number{'s' * (count > 1)}, but it has '{self.fields[key][:60]}'."
            ) from None

    @property
    def ignore_value(self) -> float | None:
        values = self.get_numbers("data_ignore_value", 1)
        return None if values is None else float(values[0])

    @property
    def bad_bands(self) -> list[int]:
        flags = self.get_numbers("bbl", self.band_count)
        return [] if flags is None else (np.flatnonzero(flags == 0) + 1).tolist()

    def compute_scaling(self, dataset: Any) -> tuple[Array, Array]:
        """Return each band's scale and offset, to reflectance if the header says how."""
        for prefix in ("data_reflectance", "data"):
            gains = self.get_numbers(f"{prefix}_gain_values", self.band_count)
            offsets = self.get_numbers(f"{prefix}_offset_values", self.band_count)
            # Some programs write gains of 0 for "unknown".
            if gains is not None and gains.any():
                offsets = np.zeros(self.band_count) if offsets is None else offsets
                if prefix == "data_reflectance":
                    return gains, offsets
                break
        else:
            gains, offsets = np.array(dataset.scales), np.array(dataset.offsets)
        factor = self.get_numbers("reflectance_scale_factor", 1)
        divisor = 1 if factor is None else factor[0] or 1
        return gains / divisor, offsets / divisor


def _read_tiff_header(dataset: Any, path: Path) -> dict[str, str]:
    for header_path in (path.with_name(f"{path.name}.hdr"), path.with_suffix(".hdr")):
        if header_path.is_file():
            text = header_path.read_text("utf-8", "replace")
            fields = {
                re.sub(r"\s+", "_", key.lower()): value.strip()
                for key, value in _FIELD.findall(text)
            }
            # A header of another file type describes a raw file with the same stem.
            if "tiff" not in fields.get("file_type", "").lower():
                continue
            if fields.get("bands") != str(dataset.count):
                raise StandwiseError(
                    f"{header_path.name} describes {fields.get('bands', 'no')} bands, but "
                    f"{path.name} has {dataset.count}. Correct or remove the header."
                )
            return fields
    return {}
