"""Lengths as users type them: 45m, 30cm, 100ft, 37px or a bare number."""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from standwise.errors import StandwiseError

if TYPE_CHECKING:
    from standwise.arrays import Array

METRES_PER = {"m": 1.0, "cm": 0.01, "km": 1000.0, "ft": 0.3048}
NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
SHORTEST, LONGEST = 1e-6, 1e8  # in metres or pixels


def picture_pixels[Area: (float, Array)](hectares: Area) -> Area:
    """On a picture of unknown scale, where a pixel counts as a metre. Whole counts stay whole.

    >>> picture_pixels(57_600 * 1e-4)
    57600.0
    """
    return (hectares * 1e7 + 0.5) // 1 / 1e3


@dataclass(frozen=True)
class Length:
    amount: float
    in_pixels: bool

    @classmethod
    def parse(cls, text: object, bare: Literal["m", "px"]) -> Self:
        """`bare` is the unit of a number that has none."""
        found = re.fullmatch(rf"({NUMBER}) ?(m|cm|km|ft|px)?", str(text).strip().lower())
        if not found or not float(found[1]):
            raise StandwiseError(f"'{text}' is not a length above zero, such as 12.5m or 25px.")
        unit = found[2] or bare
        amount = float(found[1]) * METRES_PER.get(unit, 1.0)
        if not SHORTEST <= amount <= LONGEST:
            raise StandwiseError(f"The length {text} is too {'long' if amount > 1 else 'short'}.")
        return cls(amount, unit == "px")

    def metres(self, pixel_m: float) -> float:
        return self.amount * pixel_m if self.in_pixels else self.amount

    def pixels(self, pixel_m: float, odd: bool = False) -> int:
        """Whole pixels. With `odd`, metres become the nearest odd count of at least 3."""
        if self.in_pixels:
            if self.amount % 1:
                raise StandwiseError(f"{self.amount:g} is not a whole number of pixels: add 'm'?")
            return int(self.amount)
        count = self.amount / pixel_m
        return max(3, 2 * math.floor(count / 2 + 1e-9) + 1) if odd else max(1, round(count))

    def __str__(self) -> str:
        return f"{self.amount:g}{'' if self.in_pixels else 'm'}"
