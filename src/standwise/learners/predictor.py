"""What fitting leaves behind: plain arrays that predict without the library that fitted them."""

from abc import abstractmethod

import numpy as np
from pydantic import PositiveInt

from standwise.arrays import Floats
from standwise.learners.patches import Patches
from standwise.values import Value


class Predictor(Value):
    inputs: PositiveInt
    outputs: PositiveInt  # 1 for a quantity, or a probability for each class

    @property
    def margin(self) -> int:
        """The pixels that it needs on every side of those that it predicts."""
        return 0

    def on(self, device: str) -> Predictor:
        """The same predictor on a PyTorch device. Only networks use one."""
        return self

    @abstractmethod
    def predict_planes(self, planes: Floats) -> Floats:
        """(inputs, rows, columns) to (outputs, rows, columns); NaN where any input is."""

    def predict_rows(self, table: Floats | Patches) -> Floats:
        """(samples, inputs) to (samples, outputs). Patches are for predictors with a margin."""
        assert not isinstance(table, Patches)
        return self.predict_as_pixels(table)

    def predict_as_pixels(self, table: Floats) -> Floats:
        """The same, and for a forest far quicker where neighbouring rows are alike."""
        # Rows are laid out as a strip 8 wide, so that neighbours share a block of pixels.
        padded = np.full((self.inputs, -(-len(table) // 8) * 8), np.nan, np.float32)
        padded[:, : len(table)] = table.T
        planes = self.predict_planes(padded.reshape(self.inputs, -1, 8))
        return planes.reshape(self.outputs, -1)[:, : len(table)].T
