"""The correction of one band's values."""

from typing import NamedTuple

import numpy as np

from standwise.arrays import Floats


class ToneCurve(NamedTuple):
    """Corrected values are `gain` x values ** `exponent` + `offset`."""

    gain: float = 1.0
    offset: float = 0.0
    exponent: float = 1.0

    def correct_values(self, values: Floats) -> Floats:
        if self.exponent != 1:
            values = np.maximum(values, 0) ** self.exponent
        return self.gain * values + self.offset

    def invert_value(self, corrected: float) -> float:
        """Return the value that becomes `corrected`, or 0 if that is negative."""
        return float((max(corrected - self.offset, 0) / self.gain) ** (1 / self.exponent))

    def compute_slope(self, corrected: float) -> float:
        """Return the factor on small differences, at the value that becomes `corrected`."""
        value = self.invert_value(corrected) or 1.0
        return float(self.gain * self.exponent * value ** (self.exponent - 1))
