"""What a model gives for each place: its estimate, and the bands that say how far to trust it."""

from dataclasses import dataclass

import numpy as np

from standwise.arrays import Booleans, Floats
from standwise.learners.blend import Blend
from standwise.learners.predictor import Predictor
from standwise.pipeline.model import Model
from standwise.pipeline.targets import Quantity


@dataclass(frozen=True)
class MapBands:
    """Turns feature planes into named planes: the model's outputs, then any spread."""

    model: Model
    predictor: Predictor  # the model's, on its device

    @property
    def names(self) -> list[str]:
        target = self.model.target
        outputs = [target.name] if isinstance(target, Quantity) else target.names
        spreads = ["sd"] if isinstance(target, Quantity) else [f"{name} sd" for name in outputs]
        return [*outputs, *(spreads if self.model.repeats > 1 else [])]

    def __call__(self, planes: Floats) -> Floats:
        predictor = self.predictor
        if isinstance(predictor, Blend) and predictor.repeats > 1:
            parts = list(predictor.mean_and_spread(planes))
        else:
            parts = [predictor.predict_planes(planes)]
        return np.concatenate(parts, dtype=np.float32)

    def judge(self, planes: Floats, wanted: Booleans) -> Floats:
        """The dissimilarity of the wanted places, and 1 where that is inside the threshold."""
        measure, model = self.model.applicability, self.model
        columns = [model.stack.names.index(name) for name in measure.features]
        if model.cell_m is None and model.by != "object":
            values = measure.coarse_dissimilarity(planes, columns, wanted)
        else:
            values = measure.dissimilarity(planes[columns])
        return np.stack([values, np.where(np.isnan(values), np.nan, values <= measure.threshold)])
