"""FOTO indices as a feature. A plot or cell takes them from the one window centred on it."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from standwise.arrays import Floats, Integers
from standwise.errors import listed
from standwise.io.grid import Window
from standwise.io.scenes.scene import Block
from standwise.lengths import Length
from standwise.limits import MAX_FOTO_WINDOW
from standwise.methods.axes import Axes
from standwise.methods.foto import MIN_WINDOW, check_window, explained, fit_foto
from standwise.methods.spectra import OUTSIDE, ring_count, window_spectra
from standwise.parallel import in_parallel
from standwise.pipeline.areas import Areas
from standwise.pipeline.features.channels import VISIBLE, Channel, ChannelFeature, choose_channels
from standwise.pipeline.features.lattice import Lattice, window_starts
from standwise.pipeline.survey import Survey
from standwise.specs import PixelLength
from standwise.values import require

FIT_PIXELS = 1 << 24
# With fewer whole blocks than this, the axes are fitted to overlapping windows.
ENOUGH_WINDOWS = 30


class Fitted(NamedTuple):
    """The windows that the axes were fitted to, for the report."""

    corners: Integers  # (2, windows): top and left
    scores: Floats  # (axes, windows)


class Foto(ChannelFeature):
    kind: Literal["foto"] = "foto"
    window: Annotated[int, Field(ge=MIN_WINDOW, le=MAX_FOTO_WINDOW)]
    stride: Annotated[int, Field(ge=1, le=MAX_FOTO_WINDOW)]
    detrend: bool
    normalise: bool
    axes: Axes | None  # without them, it gives the spectra themselves
    fitted: Any = Field(None, exclude=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        fits = self.axes is None or len(self.axes.mean) == ring_count(self.window)
        require(fits, "the axes do not fit the window")
        return self

    @property
    def names(self) -> list[str]:
        word, count = (
            ("foto", len(self.axes.weights)) if self.axes else ("ring", ring_count(self.window))
        )
        return [f"{self.channel.name}_{word}{number + 1}_w{self.window}" for number in range(count)]

    @property
    def margin(self) -> int:
        return self.window // 2 + self.stride // 2 + 1

    @property
    def scratch_planes(self) -> int:
        return 64

    @property
    def summary_planes(self) -> int:
        return 24

    def findings(self) -> list[str]:
        if self.axes is None:
            return []
        shares = explained(self.axes)
        return [
            f"The FOTO axes of {self.channel.name} at window {self.window} explain "
            f"{listed(f'{share:.0%}' for share in shares)} of the variance: "
            f"{shares.sum():.0%} in all."
        ]

    def fill(self, block: Block, out: Floats) -> None:
        lattice = Lattice.over(block.window, self.stride)
        values = self._centred_on(block, *lattice.list_centres())
        out[:] = values if self.stride == 1 else lattice.spread(values)
        np.copyto(out, np.nan, where=np.isnan(self.channel.read(block)))

    def summarise(self, block: Block, areas: Areas) -> Floats:
        values = self._centred_on(block, *areas.centres())
        return np.where(
            np.isnan(areas.mean(self.channel.read(block)[None])), np.float32(np.nan), values
        )

    def _centred_on(self, block: Block, rows: Floats, columns: Floats) -> Floats:
        band = np.where(
            block.beyond_image(self.margin), OUTSIDE, self.channel.read(block, self.margin)
        )
        tops, lefts = (window_starts(each, self.window) + self.margin for each in (rows, columns))
        corners = tops.ravel(), lefts.ravel()
        spectra = window_spectra(band, *corners, self.window, self.detrend, self.normalise)
        values = self.axes.project(spectra) if self.axes else spectra
        return values.reshape(-1, *rows.shape)


@dataclass(frozen=True)
class FotoSpec:
    """Fourier textural ordination: the canopy's grain, from fine to coarse (Couteron 2002)."""

    window: Annotated[
        tuple[PixelLength, ...],
        Field(description="sides in pixels, or metres: five crowns or more"),
    ] = (Length(50, in_pixels=False),)
    bands: Annotated[tuple[str, ...], Field(description="bands or indices")] = (VISIBLE,)
    axes: Annotated[int, Field(ge=1, description="principal components kept")] = 3
    stride: Annotated[
        int, Field(ge=1, le=MAX_FOTO_WINDOW, description="on pixel maps, pixels between windows")
    ] = 1
    detrend: Annotated[bool, Field(description="remove a plane, not just the mean")] = False
    normalise: Annotated[bool, Field(description="divide by the window's variance")] = True
    spectra: Annotated[bool, Field(description="give the r-spectra in place of the axes")] = False

    def fit(self, survey: Survey) -> list[Foto]:
        windows = [length.pixels(survey.scene.grid.pixel_m) for length in self.window]
        for window in windows:
            check_window(window, survey.scene.grid.window.shape)
        channels = choose_channels(self.bands, survey)
        return [self._fit(channel, window, survey) for window in windows for channel in channels]

    def _fit(self, channel: Channel, window: int, survey: Survey) -> Foto:
        axes, fitted, step = None, None, window
        if not self.spectra:
            corners, spectra = self._sample(channel, window, step, survey)
            while spectra.shape[1] < ENOUGH_WINDOWS and step > max(1, window // 16):
                step //= 2
                corners, spectra = self._sample(channel, window, step, survey)
            axes = fit_foto(spectra, self.axes)
            fitted = Fitted(corners, axes.project(spectra))
        options = {name: getattr(self, name) for name in ("stride", "detrend", "normalise")}
        return Foto(channel=channel, window=window, axes=axes, fitted=fitted, **options)

    def _sample(
        self, channel: Channel, window: int, step: int, survey: Survey
    ) -> tuple[Integers, Floats]:
        """The corners and spectra of sound windows, `step` apart. Masked ground is nodata."""
        side = window * max(1, 256 // window)
        offsets = np.mgrid[:side:step, :side:step].reshape(2, -1)
        extent = int(offsets.max()) + window

        def measure(square: Window) -> tuple[Integers, Floats]:
            reach = square._replace(rows=extent, columns=extent)
            band = channel.read(survey.scene.read(reach, channel.labels))
            if survey.mask:
                band = np.where(survey.mask.read(reach), band, np.nan)
            spectra = window_spectra(
                band, offsets[0], offsets[1], window, self.detrend, self.normalise
            )
            sound = np.isfinite(spectra[0])
            return offsets[:, sound] + [[square.top], [square.left]], spectra[:, sound]

        squares = survey.windows(side, max(64, round(FIT_PIXELS / side**2 / survey.data_share)))
        corners, spectra = zip(*in_parallel(measure, squares, "Fitting FOTO"), strict=True)
        return np.concatenate(corners, axis=1), np.concatenate(spectra, axis=1)
