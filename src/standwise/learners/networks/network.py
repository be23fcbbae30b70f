"""A fitted network as plain arrays, with batch norm folded into its weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import model_validator

from standwise.arrays import Floats
from standwise.errors import StandwiseError
from standwise.learners.networks import require_torch
from standwise.learners.networks.crops import Scaling, cheapest_crops, cut
from standwise.learners.networks.layers import Layer, patch_of, shapes_of, shared_work
from standwise.learners.patches import Patches
from standwise.learners.predictor import Predictor
from standwise.values import Float32s, require

if TYPE_CHECKING:
    from standwise.learners.networks.forward import Stack

LARGEST_PATCH = 256
STRIP_PIXELS = 1 << 14
GPU_STRIP_PIXELS = 1 << 19


class Network(Predictor):
    kind: Literal["network"] = "network"
    layers: tuple[Layer, ...]
    weights: tuple[Float32s, ...]  # for each layer (out, rows, columns, in); empty for a pool
    biases: tuple[Float32s, ...]
    mean: Float32s  # (inputs,) the network sees (value - mean) × gain
    gain: Float32s
    # A quantity's mean and standard deviation. Without them, the outputs are classes.
    target: tuple[float, float] | None
    floor: float | None = None  # of a quantity that was never negative
    _device: str = "cpu"

    @model_validator(mode="after")
    def _check(self) -> Self:
        shapes = shapes_of(self.layers, self.inputs)
        require(
            [weight.shape for weight in self.weights] == shapes
            and [bias.shape for bias in self.biases] == [shape[:1] for shape in shapes]
            and self.mean.shape == self.gain.shape == (self.inputs,),
            "the network's arrays have the wrong shapes",
        )
        require(
            self.layers
            and self.layers[-1].width == self.outputs
            and (self.target is None or self.outputs == 1),
            "the last layer does not give the outputs",
        )
        require(self.patch <= LARGEST_PATCH, "the network's patch is too large")
        return self

    @property
    def patch(self) -> int:
        return patch_of(self.layers)

    @property
    def margin(self) -> int:
        return self.patch // 2

    def on(self, device: str) -> Self:
        require_torch()
        from standwise.learners.networks.devices import find_device

        find_device(device)
        moved = self.model_copy()
        moved._device = device
        return moved

    def predict_planes(self, planes: Floats, stride: int = 1) -> Floats:
        """Every `stride`-th pixel within the margin, from the first.

        The result is NaN where that pixel lacks an input. Other gaps hold the training mean.
        """
        self._check_inputs(len(planes))
        if stride < 1:
            raise StandwiseError(f"The stride must be at least 1 pixel, not {stride}.")
        planes = np.ascontiguousarray(planes, np.float32)
        inner = [slice(self.margin, max(n - self.margin, 0), stride) for n in planes.shape[1:]]
        valid = np.isfinite(planes[:, *inner]).all(axis=0)
        out = np.full((self.outputs, *valid.shape), np.nan)
        if not valid.any():
            return out
        if self._overlap_pays(stride):
            self._sweep(planes, stride, out)
            out[:, ~valid] = np.nan
        else:
            row, column = np.array(np.nonzero(valid)) * stride + self.margin
            out[:, valid] = self.predict_rows(Patches([planes], 0 * row, row, column)).T
        return out

    def predict_rows(self, table: Floats | Patches) -> Floats:
        if not isinstance(table, Patches):
            require_no_margin(self.margin)
            return super().predict_rows(table)
        out = np.empty((len(table), self.outputs))
        if not len(table):
            return out
        centres = table.centres()
        self._check_inputs(centres.shape[1])
        crops = cheapest_crops(table, self.layers)
        with self._running() as stack:
            for batch in crops.batches(np.arange(len(crops)), Scaling(self.mean, self.gain)):
                out[batch.samples] = self._finish(stack.at_samples(batch).cpu().numpy().T).T
        out[~np.isfinite(centres).all(axis=1)] = np.nan
        return out

    def _overlap_pays(self, stride: int) -> bool:
        many, alone = 64, shared_work(self.layers, self.inputs, self.patch, 0)
        side = (many - 1) * stride + self.patch
        return shared_work(self.layers, self.inputs, side, stride) <= many**2 * alone

    def _sweep(self, planes: Floats, stride: int, out: Floats) -> None:
        rows, columns = ((count - 1) * stride + self.patch for count in out.shape[1:])

        def strips(pixels: int) -> Iterator[Floats]:
            height = max(pixels // columns, 8)
            for top in range(0, rows, height):
                strip = np.empty((min(height, rows - top), columns, self.inputs), np.float32)
                cut(planes, top, 0, 0, self.mean, self.gain, strip)
                yield strip

        with self._running() as stack:
            # A stride thins the later layers, which then need more pixels to stay efficient.
            on_cpu, done = stack.device.type == "cpu", 0
            pixels = STRIP_PIXELS * min(stride, 4) if on_cpu else GPU_STRIP_PIXELS
            for strip in stack.densely(strips(pixels), stride):
                out[:, done : done + len(strip)] = self._finish(
                    strip.permute(2, 0, 1).cpu().numpy()
                )
                done += len(strip)

    def _finish(self, sums: Floats) -> Floats:
        """The last layer's (outputs, ...) as a quantity or as probabilities."""
        if self.target is not None:
            mean, deviation = self.target
            values = mean + deviation * sums.astype(np.float64)
            return values if self.floor is None else np.maximum(values, self.floor)
        odds = np.array(sums, order="C")
        odds -= odds.max(axis=0)
        np.exp(odds, out=odds)
        return np.asarray(odds / odds.sum(axis=0, dtype=np.float64))

    def _check_inputs(self, count: int) -> None:
        if count != self.inputs:
            raise StandwiseError(f"The network learned from {self.inputs} features, not {count}.")

    @contextmanager
    def _running(self) -> Iterator[Stack]:
        require_torch()
        from standwise.learners.networks.devices import find_device, working_on
        from standwise.learners.networks.forward import Stack

        device = find_device(self._device)
        with working_on(device):
            yield Stack(self.layers, self.weights, self.biases, device)


def require_no_margin(margin: int) -> None:
    if margin:
        raise StandwiseError("A CNN sees the pixels around a sample: give it Patches, not a table.")
