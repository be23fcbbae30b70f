"""`species`: classes, from labelled crowns, stems, polygons or a class raster."""

from contextlib import ExitStack

import numpy as np

from standwise.commands.mapping import SpeciesRequest
from standwise.jobs.training import road
from standwise.jobs.training.class_metrics import LabelScorer
from standwise.jobs.training.crown_problem import CrownProblem, SampledCrowns, unit_of
from standwise.jobs.training.crowns import in_natural_order, read_crowns
from standwise.jobs.training.splitting import reported_design, validation_kind
from standwise.pipeline.samples import Samples
from standwise.pipeline.validation import cross_validate, validate
from standwise.report.runs import Training
from standwise.results import MappingResult


def run(request: SpeciesRequest, resources: ExitStack) -> MappingResult:
    inputs = [request.source, request.labels, request.segments]
    with road.beginning(request, inputs, resources) as (native, scratch, stands):
        crowns = read_crowns(request, native, resources)
        problem = CrownProblem.open(request, native, crowns, scratch, resources)
    recipe = problem.recipe(request)
    if not request.no_map:
        problem.check_mappable()
    setup = road.Setup(request, problem.survey, None, recipe, stands)
    learner, by = recipe.learner, unit_of(request)
    sampled = problem.sample(recipe.stack, learner.margin)
    crowns, grouped, (samples, tests) = sampled.crowns, sampled.design, sampled.by(by)
    design = reported_design(request, setup.survey, crowns.shapes, grouped)
    rare_tests = sampled.rare.select_tests(by)
    scorer = _create_scorer(sampled, by, tests, rare_tests)

    validation = validate(learner, samples, design, request.seed, tests, scorer.compute_accuracy)
    # No fit saw a rare class, so the final one can predict its labels.
    rare_predictions = (
        validation.predictor.predict_rows(rare_tests.inputs)
        if len(rare_tests.owners)
        else validation.per_sample[:0]
    )
    scored = scorer.score(validation.design, np.vstack([validation.per_sample, rare_predictions]))
    scored.metrics.update(validation.summarise_repeats(), validation=validation_kind(request))
    if design is not grouped:
        secondary = cross_validate(
            learner, samples, grouped, request.seed, tests, scorer.compute_accuracy
        )
        scored.metrics["grouped"] = scorer.compute_headline(
            np.vstack([secondary.per_sample, rare_predictions])
        )
    conditions, notes = problem.map_conditions, crowns.notes
    needs_canopy_mask = problem.canopy is not None and not conditions
    target = scored.target.model_copy(update={"needs_canopy_mask": needs_canopy_mask})
    if conditions and not (request.keep or request.no_map):
        notes += (
            f"The labels are trees, so only canopy is mapped ({conditions[0]}). --keep sets "
            "another condition.",
        )
    model = setup.model(target, validation, conditions, by=by, segmenting=sampled.segmenting)
    training = Training(
        crowns.source,
        np.append(crowns.shapes, sampled.rare.shapes)[scored.rows],
        scored.table,
        scored.metrics,
        validation,
        recipe.features,
        recipe.stack.names,
        samples.table,
        design.targets[samples.owners],
    )
    return road.finish("species", setup, model, training, notes, scratch, sampled.outlines)


def _create_scorer(
    sampled: SampledCrowns, by: str, tests: Samples, rare_tests: Samples
) -> LabelScorer:
    rare, rare_names = sampled.rare, in_natural_order(sampled.rare.values)
    rare_codes = np.array([rare_names.index(name) for name in rare.values], int)
    pixel_counts = np.append(np.bincount(sampled.samples.owners), np.bincount(rare.samples.owners))
    return LabelScorer(
        target_name=sampled.target,
        label_type=sampled.noun,
        class_names=sampled.names,
        rare_class_names=rare_names,
        ids=np.append(sampled.ids, rare.ids),
        observed=np.append(sampled.design.targets, len(sampled.names) + rare_codes),
        label_indices=np.append(tests.owners, len(sampled.ids) + rare_tests.owners),
        by_vote=by == "vote",
        pixel_counts=None if by == "pixel" else pixel_counts,
        background=sampled.background,
    )
