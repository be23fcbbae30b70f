"""Plots of a quantity, from the labels to their samples and folds."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely

from standwise.commands.mapping import BiomassRequest
from standwise.errors import StandwiseError, counted
from standwise.io.scenes.scene import Scene
from standwise.jobs.training import field_plots
from standwise.jobs.training.default_recipes import automatic_learner, quantity_features
from standwise.jobs.training.labelled import MIN_LABELS, Labelled
from standwise.jobs.training.lacking import check_features, get_min_sampled_count
from standwise.jobs.training.masked_labels import drop_masked_labels
from standwise.jobs.training.problem import Sampled, working_survey
from standwise.jobs.training.recipes import Recipe, fit_stack, named_learner, with_repeats
from standwise.pipeline.areas import MIN_COVER
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.resolution import PIXELS_ACROSS_CELL, parse_cell, working_resolution
from standwise.pipeline.samples import Samples, sample_areas, sample_pixels
from standwise.pipeline.survey import Survey
from standwise.pipeline.validation import Design

MAX_PIXELS_A_PLOT, MAX_PIXELS = 2500, 250_000


@dataclass(frozen=True, kw_only=True)
class SampledPlots(Sampled):
    plots: Labelled


@dataclass(frozen=True)
class PlotProblem:
    request: BiomassRequest
    plots: Labelled
    survey: Survey
    cell_m: float | None

    @classmethod
    def open(
        cls, request: BiomassRequest, native: Scene, plots: Labelled, resources: ExitStack
    ) -> Self:
        named = named_learner(request, classifies=False)
        cell_m = _cell_size(request, plots, native, named.margin if named else 0)
        resolution_basis_m = cell_m
        if cell_m and request.resolution is None:
            # Features are those of plot-sized windows, so the cell must not change their pixels.
            plot_m = _compute_default_cell(plots, native)
            resolution_basis_m = min(plot_m, PIXELS_ACROSS_CELL * cell_m)
        survey = working_survey(request, native, resolution_basis_m, resources)
        working_resolution(
            survey.scene.grid.pixel_m, native.grid.pixel_m, cell_m
        )  # checks the cell
        return cls(request, drop_masked_labels(plots, survey), survey, cell_m)

    @property
    def ground(self) -> Scene:
        return self.survey.scene

    def recipe(self, request: BiomassRequest) -> Recipe:
        named, survey = named_learner(request, classifies=False), self.survey
        features = list(request.features) or quantity_features(
            survey, named.margin if named else 0, not named
        )
        stack = fit_stack(features, survey)
        learner = named or automatic_learner(stack, survey.scene, False, request.seed)
        return Recipe(features, stack, with_repeats(learner, request, classifies=False))

    def sample(self, stack: Stack, margin: int) -> SampledPlots:
        scene, request, plots = self.survey.scene, self.request, self.plots
        most = request.max_pixels or max(25, min(MAX_PIXELS_A_PLOT, MAX_PIXELS // len(plots)))

        def sample(stack: Stack) -> Samples:
            if self.cell_m:
                return sample_areas(scene, stack, self.plots.shapes)
            return sample_pixels(
                scene, stack, self.plots.shapes, most, request.seed, margin, min_cover=MIN_COVER
            )

        samples = sample(stack)
        # Cells of a reference raster are drawn here, so those on nodata are no error in the input.
        is_reference = plots.noun == field_plots.REFERENCE_NOUN
        min_count = MIN_LABELS if is_reference else get_min_sampled_count(plots)
        check_features(samples, stack, self.survey, plots.noun, sample, min_count)
        if not self.cell_m and (thinned := int((np.bincount(samples.owners) >= most).sum())):
            plots = plots.noting(
                f"{counted(thinned, plots.noun)} gave {most:,} random pixels each (--max-pixels)."
            )
        kept = samples.present(len(plots))
        reason = f"with data on less than half of the {plots.noun}"
        plots = (
            plots.keeping(kept, reason) if is_reference else plots.keep_imaged(kept, reason, scene)
        )
        if not (is_reference or request.group or request.design):
            plots = plots.group_by_sampling_unit(scene, field_plots.overlapping(plots, scene.grid))
        return SampledPlots(
            plots=plots,
            target=plots.target,
            noun=plots.noun,
            ids=plots.ids,
            sites=plots.strata,
            samples=samples.of(kept),
            design=self._design(plots, stack.margin + margin),
            notes=plots.notes,
        )

    def _design(self, plots: Labelled, margin: int) -> Design:
        grid, request = self.survey.scene.grid, self.request
        groups = plots.groups(grid, field_plots.overlapping(plots, grid))
        fold_count = request.folds or (10 if self.cell_m else 5)
        # A reference raster's cells adjoin, so wide windows would look into held-out blocks.
        adjoin, reach = plots.noun == field_plots.REFERENCE_NOUN, margin * grid.transform.a
        too_close = field_plots.within_reach(plots.shapes, reach) if adjoin else None
        design = Design.from_groups(plots.values, groups, fold_count, request.seed)
        return replace(design, too_close=too_close)


def _cell_size(request: BiomassRequest, plots: Labelled, scene: Scene, margin: int) -> float | None:
    """Metres, or None for a map of pixels."""
    native_m = scene.grid.pixel_m
    cell_m = None if request.cell is None else parse_cell(request.cell, native_m)
    if margin and cell_m:
        raise StandwiseError(f"{request.model} maps pixels, not cells: leave --cell out.")
    if margin or (request.cell is not None and cell_m is None):
        return None
    if not shapely.area(plots.shapes).all():
        raise StandwiseError(
            f"{plots.source} gives plots as points. Add their size in metres with --plot-radius "
            "or --plot-side."
        )
    return cell_m or _compute_default_cell(plots, scene)


def _compute_default_cell(plots: Labelled, scene: Scene) -> float:
    # Rounding undoes the little that projection and drawing take from a plot's nominal size.
    return max(float(f"{field_plots.plot_side_m(plots, scene.grid):.3g}"), scene.grid.pixel_m)
