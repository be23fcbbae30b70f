"""A frozen, pretrained image encoder as a feature."""

import math
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from standwise.arrays import Booleans, Floats
from standwise.errors import StandwiseError
from standwise.io.scenes.previews import colour_bands
from standwise.io.scenes.scene import Block
from standwise.limits import MAX_ENCODER_WINDOW, check_limit
from standwise.parallel import setting
from standwise.pipeline.areas import Areas
from standwise.pipeline.features.base import Feature
from standwise.pipeline.features.channels import Channel, find_channel
from standwise.pipeline.features.encoder_weights import Weights, find_weights, folder_of
from standwise.pipeline.features.lattice import Lattice, window_starts
from standwise.pipeline.survey import Survey
from standwise.specs import PixelLength

if TYPE_CHECKING:
    from standwise.pipeline.features.encoder_network import Pretrained

DEFAULT_WINDOW = 28
Side = Annotated[int, Field(ge=1, le=MAX_ENCODER_WINDOW)]
THREE = Field(min_length=3, max_length=3)
_device = ContextVar("encoder_device", default="auto")


def running_on(device: str) -> AbstractContextManager[None]:
    return setting(_device, device)


def _network(weights: Weights) -> Pretrained:
    folder = folder_of(weights)
    from standwise.pipeline.features.encoder_network import load

    return load(folder, weights.checksum, _device.get())


class Encoder(Feature):
    kind: Literal["encoder"] = "encoder"
    weights: Weights
    channels: Annotated[list[Channel], THREE]  # shown to it as red, green and blue
    whites: Annotated[list[PositiveFloat], THREE]
    size: Side
    window: Side | None  # without one, it sees each plot, cell or chip whole
    stride: Side
    width: Annotated[int, Field(ge=1, le=8192)]
    # True for a masked autoencoder that saw all its patches. Release 0.1.0 left its masking on.
    disables_masking: bool = False

    @property
    def names(self) -> list[str]:
        suffix = f"_w{self.window}" if self.window else ""
        return [f"encoder{number + 1}{suffix}" for number in range(self.width)]

    @property
    def bands(self) -> list[str]:
        return list(dict.fromkeys(label for each in self.channels for label in each.labels))

    @property
    def margin(self) -> int:
        return self.window // 2 + self.stride // 2 + 1 if self.window else 1

    @property
    def scratch_planes(self) -> int:
        return 12 + 2 * self.width

    @property
    def summary_planes(self) -> int:
        return 12

    def fill(self, block: Block, out: Floats) -> None:
        if self.window is None:
            raise StandwiseError("For single pixels, the encoder needs a window.")
        lattice = Lattice.over(block.window, self.stride)
        present = np.isfinite(self._colours(block, 0)).all(axis=0)
        wanted = np.zeros((len(lattice.rows), len(lattice.columns)), bool)
        np.logical_or.at(wanted, np.ix_(*lattice.places), present)
        values = self._embed(block, *lattice.list_centres(), self.window, wanted)
        out[:] = lattice.spread(values)
        np.copyto(out, np.nan, where=~present)

    def summarise(self, block: Block, areas: Areas) -> Floats:
        """A plot is seen as the square of its area, as the map's cells are."""
        wanted = np.asarray(np.isfinite(areas.mean(self._colours(block, 0))).all(axis=0))
        side = self.window or max(1, round(math.sqrt(areas.size)))
        return self._embed(block, *areas.centres(), side, wanted)

    def _colours(self, block: Block, margin: int) -> Floats:
        return np.stack([channel.read(block, margin) for channel in self.channels])

    def _embed(
        self, block: Block, rows: Floats, columns: Floats, side: int, wanted: Booleans
    ) -> Floats:
        """(width, rows, columns), for the wanted squares around these centres."""
        colours = (
            self._colours(block, self.margin) / np.array(self.whites, np.float32)[:, None, None]
        )
        tops, lefts = (window_starts(each, side) + self.margin for each in (rows, columns))
        squares = (
            colours[:, max(top, 0) : top + side, max(left, 0) : left + side]
            for top, left in zip(tops[wanted], lefts[wanted], strict=True)
        )
        values = np.full((self.width, *wanted.shape), np.nan, np.float32)
        if wanted.any():
            network = _network(self.weights)
            if network.is_masking and not self.disables_masking:
                raise StandwiseError(
                    f"The model learned from features of {self.weights.name} with random patches "
                    "hidden, which cannot be reproduced. Train it again."
                )
            values[:, wanted] = network.embed(squares, self.size).T
        return values


@dataclass(frozen=True)
class EncoderSpec:
    """What a pretrained image network sees in each plot, cell, chip or window."""

    weights: Annotated[
        str | None, Field(description="a Hugging Face name or a folder (facebook/dinov2-small)")
    ] = None
    revision: Annotated[str | None, Field(description="a commit or tag on the hub")] = None
    bands: Annotated[tuple[str, ...], Field(description="one or three (red, green and blue)")] = ()
    size: Annotated[Side, Field(description="pixels a side that each square is resized to")] = 56
    window: Annotated[
        PixelLength | None, Field(description="side in pixels, or metres (the cell; by pixel, 28)")
    ] = None
    stride: Annotated[
        Side | None, Field(description="on pixel maps, pixels between windows (half a window)")
    ] = None

    def fit(self, survey: Survey) -> list[Encoder]:
        channels = [find_channel(name, survey) for name in self.bands or colour_bands(survey.scene)]
        if len(channels) not in (1, 3):
            raise StandwiseError(f"The encoder takes one band or three, not {len(channels)}.")
        channels *= 3 // len(channels)
        window = DEFAULT_WINDOW if survey.by_pixel else None
        if self.window:
            window = self.window.pixels(survey.scene.grid.pixel_m)
            check_limit(window, MAX_ENCODER_WINDOW, "The encoder's window is", "pixels wide")
        weights = find_weights(self.weights, self.revision)
        return [
            Encoder(
                weights=weights,
                channels=channels,
                whites=_whites([channel.sample(survey) for channel in channels]),
                size=self.size,
                window=window,
                stride=self.stride or max(1, (window or 0) // 2),
                width=_network(weights).width(self.size),
                disables_masking=_network(weights).is_masking,
            )
        ]


def _whites(samples: list[Floats]) -> list[float]:
    """Encoders learned from photographs. Other imagery is stretched to look like one."""
    known = [sample[np.isfinite(sample)] for sample in samples]
    brights = [float(np.percentile(np.abs(each), 99.5)) if each.size else 0 for each in known]
    if 64 <= max(brights) <= 255:
        return [255.0] * 3
    return [bright or 1.0 for bright in brights]
