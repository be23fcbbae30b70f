"""Bands that are looked up from the codes of one stored band: a palette's colours, or classes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from standwise.arrays import Booleans, Floats
from standwise.limits import MAX_CLASSES

# A colour ramp has this many entries, most of them in line with their two neighbours.
MIN_RAMP_LENGTH, MAX_RAMP_CURVATURE, MIN_RAMP_FRACTION = 16, 4, 0.8


@dataclass(frozen=True)
class Palette:
    colours: tuple[tuple[int, ...], ...]  # red, green, blue and alpha for each index

    @classmethod
    def from_dataset(cls, dataset: Any) -> Self | None:
        if dataset.count > 1 or dataset.colorinterp[0].name != "palette":
            return None
        try:
            return cls(tuple(colour for _, colour in sorted(dataset.colormap(1).items())))
        except ValueError:  # the band is flagged as a palette, but has none
            return None

    @property
    def is_grey(self) -> bool:
        return all(red == green == blue for red, green, blue, _ in self.colours)

    @property
    def is_ramp(self) -> bool:
        """Whether the colours change gradually with the index, as they do for a quantity."""
        padding, padding_count = Counter(self.colours).most_common(1)[0]
        colours = [colour for colour in self.colours if padding_count == 1 or colour != padding]
        if len(colours) < MIN_RAMP_LENGTH:
            return False
        curvatures = np.abs(np.diff(colours, 2, axis=0)).max(axis=1)
        return bool(np.mean(curvatures <= MAX_RAMP_CURVATURE) >= MIN_RAMP_FRACTION)

    def look_up(self, codes: Floats, bands: Sequence[int]) -> Floats:
        """Return the colour planes. A transparent or unknown index is nodata."""
        table = np.array([*self.colours, (0, 0, 0, 0)], np.float32)
        table[table[:, 3] == 0] = np.nan
        indices = np.where((codes >= 0) & (codes < len(self.colours)), codes, -1).astype(np.intp)
        return np.asarray(table.T[list(bands)].take(indices, axis=1))


@dataclass(frozen=True)
class ClassIndicators:
    """One band for each class, which is 1 on that class. Its mean is the class's fraction."""

    # For each band: its stored band's position in `indexes`, and its class's codes.
    positions: tuple[int, ...]
    codes: tuple[tuple[int, ...] | None, ...]  # None copies the stored band

    def list_codes(self, position: int) -> list[int]:
        """Return the codes of all the classes of one stored band."""
        pairs = zip(self.positions, self.codes, strict=True)
        return [code for each, codes in pairs if each == position for code in codes or ()]

    def look_up(
        self, stored: Mapping[int, Floats], bands: Sequence[int]
    ) -> tuple[Floats, list[float]]:
        """Return `bands` from the planes `stored` by position, and the codes that are in no class.

        Those codes are nodata.
        """
        planes = np.empty((len(bands), *next(iter(stored.values())).shape), np.float32)
        unknown_masks: dict[int, Booleans] = {}
        for plane, band in zip(planes, bands, strict=True):
            position, codes = self.positions[band], self.codes[band]
            if codes is None:
                plane[:] = stored[position]
                continue
            if position not in unknown_masks:
                unknown_masks[position] = ~np.isin(stored[position], self.list_codes(position))
            plane[:] = np.where(unknown_masks[position], np.nan, np.isin(stored[position], codes))
        values = np.concatenate([[], *(stored[at][mask] for at, mask in unknown_masks.items())])
        return planes, np.unique(values[np.isfinite(values)])[:MAX_CLASSES].tolist()
