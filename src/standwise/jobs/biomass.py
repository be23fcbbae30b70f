"""`biomass`: a quantity, from imagery and field plots or a reference raster."""

from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import shapely

from standwise.arrays import Floats, Integers
from standwise.assessment.applicability import Applicability
from standwise.assessment.error_model import ErrorModel, compute_held_out_half_widths
from standwise.assessment.folds import joined_groups
from standwise.assessment.scores import luck_p, r2_interval, score_quantity
from standwise.assessment.totals import Residuals
from standwise.commands.mapping import BiomassRequest
from standwise.jobs.mapping.design_estimates import FieldSample
from standwise.jobs.training import field_plots, road
from standwise.jobs.training.labelled import Labelled
from standwise.jobs.training.land_fitting import apply_open_value, fit_land_filter, measure_canopy
from standwise.jobs.training.plot_problem import PlotProblem
from standwise.jobs.training.splitting import reported_design, validation_kind
from standwise.learners.tuning import label_means
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.model import Model
from standwise.pipeline.quantity_bands import explain_missing_intervals
from standwise.pipeline.samples import Samples
from standwise.pipeline.surface_check import check_single_band
from standwise.pipeline.targets import Quantity
from standwise.pipeline.validation import (
    CrossValidation,
    Design,
    Validation,
    cross_validate,
    validate,
)
from standwise.report.runs import Training
from standwise.results import MappingResult

# The relative dissimilarity at which metrics.json states the half-width for the plots' mean.
TYPICAL_DISSIMILARITY = 0.5


def run(request: BiomassRequest, resources: ExitStack) -> MappingResult:
    inputs = [request.source, request.labels, request.stems]
    with road.beginning(request, inputs, resources) as (native, scratch, stands):
        plots = field_plots.read_plots(request, native, resources)
        strata = field_plots.read_strata(request, plots, native)
        problem = PlotProblem.open(request, native, plots, resources)
    if not request.features:
        check_single_band(native, "To use the band as it is, choose its features with -f.")
    recipe = problem.recipe(request)
    setup = road.Setup(request, problem.survey, problem.cell_m, recipe, stands)
    learner = recipe.learner
    sampled = problem.sample(recipe.stack, learner.margin)
    plots, samples, grouped = sampled.plots, sampled.samples, sampled.design

    reported = reported_design(request, setup.survey, plots.shapes, grouped)
    validation = validate(learner, samples, reported, request.seed)
    stack, _, applicability = setup.prune_and_fit_applicability(validation)
    relative = _compute_relative_dissimilarity(applicability, validation, samples, recipe.stack)
    canopy = measure_canopy(setup.survey, plots.shapes, plots.values, plots.target)

    def predict_plots(design: Design, per_sample: Floats) -> Floats:
        predicted = label_means(per_sample, samples.owners)[:, 0]
        return canopy.constrain_held_out(predicted, relative, design.folds) if canopy else predicted

    def select_median[Result: CrossValidation](result: Result) -> tuple[Result, Floats]:
        """Rank the repeats by the predictions that the map would give."""
        scores = [score_quantity(plots.values, predict_plots(*pair)).r2 for pair in result.repeats]
        median = result.select_median(scores)
        return median, predict_plots(median.design, median.per_sample)

    validation, predicted = select_median(validation)
    design = validation.design
    metrics = _metrics(design, predicted, samples, validation.per_sample[:, 0], setup.cell_m)
    metrics |= {"validation": validation_kind(request), **validation.summarise_repeats()}
    if reported is not grouped:
        _, grouped_predictions = select_median(
            cross_validate(learner, samples, grouped, request.seed)
        )
        metrics["grouped"] = asdict(score_quantity(plots.values, grouped_predictions))
    # A plot that was measured twice is not two draws.
    sites = joined_groups([np.arange(len(plots))], field_plots.overlapping(plots, setup.scene.grid))
    distinct = np.unique(sites, return_index=True)[1]
    target = _target(request, setup, plots, predicted, distinct, metrics)
    model = setup.model(
        target,
        validation,
        error_model=ErrorModel.fit(plots.values[distinct], predicted[distinct], relative[distinct]),
        land_filter=fit_land_filter(
            setup.survey, stack.bands, plots.shapes, plots.values, design.folds
        ),
        canopy_rule=canopy and canopy.fit_rule(),
    )
    table = _table(plots, design, predicted, relative, target, request.confidence)
    metrics |= {"units": target.units, "intervals": _coverage(table, model, request.confidence)}
    training = Training(
        plots.source, plots.shapes, table, metrics, validation, recipe.features, recipe.stack.names
    )
    if request.design and model.land_filter and not model.canopy_rule:
        predicted = apply_open_value(model.land_filter, setup.scene, plots.shapes, predicted)
    sample = FieldSample(
        plots.shapes,
        plots.values,
        predicted,
        design.groups,
        bool(request.design),
        strata,
        plots.strata,
    )
    return road.finish(
        "biomass",
        setup,
        model,
        training,
        plots.notes,
        scratch,
        sample=sample,
        label_warning=plots.warning,
    )


def _compute_relative_dissimilarity(
    applicability: Applicability, validation: Validation, samples: Samples, stack: Stack
) -> Floats:
    """Return each plot's dissimilarity to the other folds, in units of the threshold.

    A plot of pixels is represented by their mean.
    """
    columns = [stack.names.index(name) for name in applicability.features]
    dissimilarity = applicability.compute_held_out_dissimilarity(
        label_means(samples.table[:, columns], samples.owners),
        validation.design.folds,
        validation.known[1],
    )
    return applicability.divide_by_threshold(dissimilarity)


def _target(
    request: BiomassRequest,
    setup: road.Setup,
    plots: Labelled,
    predicted: Floats,
    distinct_indices: Integers,
    metrics: dict[str, Any],
) -> Quantity:
    grid, errors = setup.scene.grid, predicted - plots.values
    places_m = shapely.get_coordinates(shapely.centroid(plots.shapes)) * grid.metres_per_unit
    plot_ha = max(field_plots.plot_side_m(plots, grid) ** 2 / 1e4, grid.pixel_ha)
    return Quantity(
        name=plots.target,
        noun=plots.noun,
        units=request.units or plots.units,
        observed_range=(plots.values.min(), plots.values.max()),
        rmse_of_mean=metrics["mean_only"]["rmse"],
        errors=np.sort(errors[distinct_indices]),
        residuals=Residuals.fit(errors, places_m, metrics["groups"], plot_ha),
        **{key: metrics[key] for key in ("n", "r2", "r2_interval", "rmse", "luck_p")},
    )


def _table(
    plots: Labelled,
    design: Design,
    predicted: Floats,
    relative_dissimilarity: Floats,
    target: Quantity,
    confidence: float,
) -> pd.DataFrame:
    """A plot's interval rests on the other folds, and is empty if they are too few."""
    reach = compute_held_out_half_widths(
        plots.values, predicted, relative_dissimilarity, design.folds, confidence
    )
    reach[np.isinf(reach)] = np.nan
    return pd.DataFrame(
        {
            "id": plots.ids,
            "fold": design.folds + 1,
            "observed": plots.values,
            "predicted": predicted,
            "lower": np.maximum(predicted - reach, target.floor),
            "upper": predicted + reach,
        }
    )


def _coverage(table: pd.DataFrame, model: Model, confidence: float) -> dict[str, Any] | None:
    if explain_missing_intervals(model, confidence):
        return None
    assert model.error_model
    half_width = model.error_model.compute_half_widths(
        np.array(table["observed"].mean()), np.array(TYPICAL_DISSIMILARITY), confidence
    )
    tested = table.dropna()
    held = tested["observed"].between(tested["lower"], tested["upper"])
    return {
        "confidence": confidence,
        "half_width": float(half_width),
        "coverage": float(held.mean()) if len(held) else None,
    }


def _metrics(
    design: Design, predicted: Floats, samples: Samples, per_sample: Floats, cell_m: float | None
) -> dict[str, Any]:
    observed, folds = design.targets, design.folds
    # The mean is held to the model's test: it too sees only the other folds.
    means = np.array([observed[folds != fold].mean() for fold in range(design.fold_count)])
    return {
        **asdict(score_quantity(observed, predicted)),
        "r2_interval": r2_interval(observed, predicted, design.groups),
        "luck_p": luck_p(observed, predicted, means[folds], design.groups),
        "folds": design.fold_count,
        "groups": len(np.unique(design.groups)),
        "mean_only": asdict(score_quantity(observed, means[folds])),
        "per_sample": asdict(
            score_quantity(observed[samples.owners], predicted if cell_m else per_sample)
        ),
    }
