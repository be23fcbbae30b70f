"""MNF components as a feature."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from standwise.arrays import Floats
from standwise.errors import listed
from standwise.io.grid import Window
from standwise.io.scenes.scene import Block
from standwise.methods.axes import Axes
from standwise.methods.mnf import Moments, block_moments, fit_mnf, usable_bands
from standwise.parallel import in_parallel
from standwise.pipeline.features.base import Feature
from standwise.pipeline.features.channels import spectrum_labels
from standwise.pipeline.survey import Survey
from standwise.values import require

BLOCK_SIDE, MAX_BLOCKS = 64, 256
MAX_VALUES = 5_000_000  # that bands are judged usable by


class Mnf(Feature):
    kind: Literal["mnf"] = "mnf"
    labels: list[str]
    left_out: list[str]
    axes: Axes

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.labels) == len(self.axes.mean), "the axes do not fit the bands")
        return self

    @property
    def names(self) -> list[str]:
        return [f"mnf{number + 1}" for number in range(len(self.axes.weights))]

    @property
    def bands(self) -> list[str]:
        return self.labels

    @property
    def scratch_planes(self) -> int:
        return len(self.labels) + len(self.names)

    def findings(self) -> list[str]:
        kept = self.axes.eigenvalues[: len(self.names)]
        above = int((self.axes.eigenvalues > 2).sum())
        found = [
            f"MNF eigenvalues: {listed((f'{value:.1f}' for value in kept), 20)}. "
            f"{above} of {len(self.labels)} components hold more signal than noise (above 2)."
        ]
        if self.left_out:
            found.append(f"MNF left out the constant or mostly empty band {listed(self.left_out)}.")
        return found

    def fill(self, block: Block, out: Floats) -> None:
        out[:] = self.axes.project(block.spectra(self.labels))


@dataclass(frozen=True)
class MnfSpec:
    """Minimum noise fraction: a few clean components from many bands (Green et al. 1988)."""

    components: Annotated[int, Field(ge=1, description="components kept")] = 8
    bands: Annotated[tuple[str, ...], Field(description="bands (all of the source's)")] = ()

    def fit(self, survey: Survey) -> list[Mnf]:
        offered = np.array(spectrum_labels(self.bands, survey))
        step = math.ceil(sum(block.values.size for block in survey.blocks) / MAX_VALUES)
        sampled = [
            block.spectra(offered.tolist()).reshape(len(offered), -1)[:, ::step].copy()
            for block in survey.blocks
        ]
        usable = usable_bands(np.concatenate(sampled, axis=1))
        labels = offered[usable].tolist()

        def measure(window: Window) -> tuple[Moments, Moments]:
            wider = window._replace(rows=window.rows + 1, columns=window.columns + 1)
            return block_moments(survey.scene.read(wider, labels).spectra(labels), *window.shape)

        windows = survey.windows(BLOCK_SIDE, round(MAX_BLOCKS / survey.data_share))
        axes = fit_mnf(in_parallel(measure, windows, "Fitting MNF"), self.components)
        return [Mnf(labels=labels, left_out=offered[~usable].tolist(), axes=axes)]
