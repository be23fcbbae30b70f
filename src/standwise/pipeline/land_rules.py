"""The stored rules that tell a quantity's model which land it can estimate."""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from standwise.arrays import Booleans, Floats
from standwise.assessment.height_curve import MIN_TREE_HEIGHT_M, HeightCurve
from standwise.assessment.novelty import (
    MARGIN_BLOCKS,
    ROUGHNESS_COUNT,
    NoveltyDetector,
    count_neighbours,
)
from standwise.io.grid import Window
from standwise.io.scenes.scene import Block
from standwise.methods.surface_descriptors import compute_surface_descriptors
from standwise.values import Float32s, Value, require

MAX_BLOCK_SIDE = 64


class SurfaceSampler(Value):
    """Computes surface descriptors on a lattice of blocks that starts at the scene's corner."""

    bands: Annotated[list[str], Field(min_length=1)]
    band_means: Float32s
    block_side: Annotated[int, Field(ge=1, le=MAX_BLOCK_SIDE)]  # in pixels

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_valid = self.band_means.shape == (len(self.bands),) and (self.band_means > 0).all()
        require(is_valid, "band_means needs one positive value for each band")
        return self

    def get_margin(self, margin_blocks: int) -> int:
        """Return the pixel margin that `compute_descriptors` needs."""
        # One block is for the median's window, and up to one aligns a window to the lattice.
        return (margin_blocks + 2) * self.block_side - 1

    def compute_descriptors(
        self, block: Block, window: Window, margin_blocks: int = 0
    ) -> tuple[Floats, Window]:
        """Return the descriptors of the blocks over and around `window`, and their indices."""
        side = self.block_side
        lattice = Window.covering(*np.divide(window.bounds, side)).padded(margin_blocks)
        top, left = block.window.padded(block.margin)[:2]
        origin = lattice.top * side - top, lattice.left * side - left
        band_indices = [block.labels.index(label) for label in self.bands]
        descriptors = compute_surface_descriptors(
            block.values, band_indices, self.band_means, origin, lattice.shape, side
        )
        return descriptors, lattice


class LandFilter(Value):
    """Finds water, fields, roads, roofs and cloud: any land far from the plots in appearance."""

    sampler: SurfaceSampler
    detector: NoveltyDetector
    open_value: float  # the mean of the plots with almost no trees, given to land like theirs

    @model_validator(mode="after")
    def _check(self) -> Self:
        descriptor_count = len(self.sampler.bands) + ROUGHNESS_COUNT
        require(
            len(self.detector.scales) == descriptor_count, "the detector does not fit the bands"
        )
        return self

    @property
    def margin(self) -> int:
        return self.sampler.get_margin(MARGIN_BLOCKS + 1)

    def classify_pixels(self, block: Block, window: Window, finds_open: bool) -> Booleans | None:
        """Return three masks over `window`: not wooded, within a block of that, and open.

        The second takes in the blocks that a boundary crosses, whose pixels are of both kinds.
        Without `finds_open`, open land counts as wooded. Return None if all the land is wooded.
        """
        descriptors, lattice = self.sampler.compute_descriptors(block, window, MARGIN_BLOCKS + 1)
        is_novel, is_open = self.detector.classify_blocks(descriptors)
        is_open = is_open & finds_open
        is_unwooded = is_novel | is_open
        masks = np.array([is_unwooded, count_neighbours(is_unwooded, 1) > 0, is_open])
        rows, columns = (
            np.arange(*span) // self.sampler.block_side - start
            for span, start in zip(window.ranges, lattice[:2], strict=True)
        )
        if not masks[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].any():
            return None
        return masks.take(columns, axis=2).take(rows, axis=1)


class CanopyRule(Value):
    """Ties a tree mass to the canopy heights in one band."""

    band: str
    curve: HeightCurve


def square_tree_heights(heights_m: Floats) -> Floats:
    """Return squared canopy heights, with zero where they are too low for a tree. NaN is kept."""
    return np.where(heights_m < MIN_TREE_HEIGHT_M, np.float32(0), heights_m * heights_m)


def compute_block_side(pixel_m: float, block_m: float = 2.5) -> int:
    """Return the side in pixels of a block that is smaller than a crown, or of one pixel."""
    return min(max(1, math.ceil(block_m / pixel_m - 0.1)), MAX_BLOCK_SIDE)
