"""Running a list of layers in PyTorch: at the samples in crops, or densely over a tile.

Tensors are (crops, rows, columns, channels), the layout in which convolutions are fastest.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from standwise.arrays import Floats
from standwise.learners.networks.crops import Batch
from standwise.learners.networks.layers import Layer, Layers, Step, head_of, steps_of

HAS_ONEDNN: bool = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]


class Stack:
    """Layers with their weights, on a device."""

    def __init__(
        self,
        layers: Layers,
        weights: Sequence[Floats],
        biases: Sequence[Floats],
        device: torch.device,
    ) -> None:
        self.layers, self.device, self.head = layers, device, head_of(layers)
        self.weights = [self.tensor(weight) for weight in weights]
        self.biases = [self.tensor(bias) for bias in biases]

    def tensor(self, values: Floats) -> Tensor:
        # PyTorch warns of sharing an array that is read-only.
        return torch.as_tensor(values if values.flags.writeable else values.copy()).to(self.device)

    def at_samples(self, batch: Batch) -> Tensor:
        """(samples, outputs). The head runs only where there is a sample."""
        values, steps = self.tensor(batch.pixels), steps_of(self.layers, batch.stride)
        for index in range(self.head):
            values = self._slide(index, values, steps[index])
        if batch.stride:
            places = torch.as_tensor(batch.places).to(self.device)
            values = _windows(values, places, self.layers[self.head].size, steps[self.head])
        values = values.reshape(len(batch.samples), -1)
        for index in range(self.head, len(self.layers)):
            values = self._connect(index, values)
        return values

    def densely(self, strips: Iterable[Floats], stride: int) -> Iterator[Tensor]:
        """Strips of (rows, columns, outputs), for every patch that starts on the stride.

        Each layer keeps the rows that it still needs for the next strip, so nothing is computed
        twice, and the working set stays in cache whatever the size of the tile.
        """
        flow: Iterator[Tensor] = (self.tensor(strip)[None] for strip in strips)
        for index, step in enumerate(steps_of(self.layers, stride)):
            flow = self._stream(index, flow, step)
        return (strip[0] for strip in flow)

    def _stream(self, index: int, strips: Iterator[Tensor], step: Step) -> Iterator[Tensor]:
        kept, skip = None, 0
        for strip in strips:
            rows = strip if kept is None else torch.cat([kept, strip], dim=1)
            count = step.outputs(self.layers[index], rows.shape[1] - skip)
            if count:
                yield self._slide(index, rows[:, skip:], step)
            used = skip + count * step.stride
            kept = rows[:, used:] if used < rows.shape[1] else None
            skip = max(used - rows.shape[1], 0)

    def _slide(self, index: int, values: Tensor, step: Step) -> Tensor:
        layer = self.layers[index]
        if not layer.width:
            return self._pool(layer, values, step)
        return self._convolve(index, values, self.weights[index], step)

    def _connect(self, index: int, values: Tensor) -> Tensor:
        # As one row of an image, since a matrix product rounds differently with the row count.
        weight = self.weights[index].flatten(1)[:, None, None]
        return self._convolve(index, values[None, None], weight, Step(1, 1))[0, 0]

    def _convolve(self, index: int, values: Tensor, weight: Tensor, step: Step) -> Tensor:
        terms = values.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), self.biases[index]
        stride, dilation = [step.stride] * 2, [step.dilation] * 2
        if values.is_cpu and not weight.requires_grad and HAS_ONEDNN:
            # conv2d picks its method by the size of the input, so tiles would round differently.
            sums = torch.mkldnn_convolution(*terms, [0, 0], stride, dilation, 1)
        else:
            sums = functional.conv2d(*terms, stride, 0, dilation)
        return self._activate(index, sums).permute(0, 2, 3, 1)

    def _pool(self, layer: Layer, values: Tensor, step: Step) -> Tensor:
        # Down and then across: max_pool2d is several times slower, as it also notes the winners.
        for axis in (1, 2):
            windows = values.unfold(axis, step.span(layer), step.stride)
            values = reduce(torch.maximum, windows[..., :: step.dilation].unbind(-1))
        return values

    def _activate(self, index: int, sums: Tensor) -> Tensor:
        slope = self.layers[index].slope
        if slope == 1:
            return sums
        return functional.leaky_relu_(sums, slope) if slope else sums.relu_()


def _windows(values: Tensor, places: Tensor, size: int, step: Step) -> Tensor:
    """The `size` × `size` values that the head reads for each sample, in order."""
    _, rows, columns, channels = values.shape
    crop, row, column = places
    reach = torch.arange(size, device=values.device) * step.dilation
    first = (crop * rows + row * step.stride) * columns + column * step.stride
    cells = first[:, None, None] + reach[:, None] * columns + reach
    return values.reshape(-1, channels).index_select(0, cells.flatten())
