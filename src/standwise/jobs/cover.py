"""`cover`: classes, from folders of example pictures (Watanabe et al. 2020)."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from standwise.arrays import Integers
from standwise.commands.cover import CoverRequest
from standwise.errors import counted, listed
from standwise.jobs.mapping.light_check import check_example_pictures
from standwise.jobs.training import road
from standwise.jobs.training.class_metrics import LabelScorer
from standwise.jobs.training.cover_sites import compare_sites
from standwise.jobs.training.picture_problem import PictureProblem
from standwise.pipeline.features.encoder import Encoder
from standwise.pipeline.light_samples import describe_light
from standwise.pipeline.samples import Samples
from standwise.pipeline.survey import Survey
from standwise.pipeline.validation import validate
from standwise.report.cover import Chopped, cover_sections
from standwise.report.mapping import build_light_sections
from standwise.report.runs import Training
from standwise.results import MappingResult


def run(request: CoverRequest, resources: ExitStack) -> MappingResult:
    inputs = [request.source, None, request.table]
    with road.beginning(request, inputs, resources) as (native, scratch, stands):
        problem = PictureProblem.open(request, native, resources)
    layout, recipe = problem.layout, problem.recipe(request)
    features, stack, learner = recipe.features, recipe.stack, recipe.learner
    cell_m = layout.stride * layout.source.grid.pixel_m
    setup = road.Setup(request, problem.source, cell_m, recipe, stands)
    sampled = problem.sample(stack, learner.margin)
    samples, design, groups = sampled.samples, sampled.design, sampled.groups
    ids, sites, names, codes = sampled.ids, sampled.sites, list(sampled.names), design.targets

    validation = validate(learner, samples, design, request.seed)
    design = validation.design
    if any(isinstance(feature, Encoder) for feature in stack.features):
        validation = replace(validation, importance=None)  # its numbers mean nothing singly
    scored = LabelScorer(
        target_name="cover",
        label_type="picture",
        class_names=names,
        ids=ids,
        observed=codes,
        label_indices=samples.owners,
    ).score(design, validation.per_sample)
    metrics = scored.metrics | {
        **validation.summarise_repeats(),
        "groups": len(set(groups.whole)),
        "chip": layout.chips.side,
        "most_chips_a_picture": sampled.most_chips,
        "by_site": groups.by_site,
        "sites": None
        if len(set(sites)) < 2
        else compare_sites(learner, samples, design, sites, validation.per_sample, request.seed),
    }
    table = scored.table.assign(**_chip_columns(samples, validation.per_sample.argmax(1), codes))
    table = table.assign(site=sites) if any(sites) else table

    model = setup.model(scored.target, validation, chips=layout.chips)
    learned = {label: problem.survey.bright_value(label) for label in model.bands}
    # Grey pictures say nothing of the light in each band.
    light_samples = [] if layout.library.is_grey else describe_light(problem.survey, model.bands)
    imagery = model.imagery.model_copy(
        update={"bright_values": learned, "light_samples": light_samples}
    )
    model, corrections = model.model_copy(update={"imagery": imagery}), []
    if not request.no_map:
        light = check_example_pictures(model, problem.source, request.device)
        survey = Survey(light.scene, problem.source.by_pixel, problem.source.mask)
        setup, corrections = replace(setup, survey=survey), light.summary
    chopped = Chopped(
        layout.sheet, sampled.windows, ids, codes, names, layout.chips.side, samples.owners,
        sampled.corners, validation.per_sample,
    )  # fmt: skip
    result = road.finish(
        "cover",
        setup,
        model,
        Training(layout.library.name, None, table, metrics, validation, features, stack.names),
        [*sampled.notes, *recipe.notes],
        scratch,
        more=[*build_light_sections(corrections), *cover_sections(chopped, metrics)],
    )
    return replace(result, summary=[*corrections, *_chip_lines(metrics), *result.summary])


def _chip_columns(samples: Samples, called: Integers, codes: Integers) -> dict[str, Any]:
    right = samples.owners[called == codes[samples.owners]]
    return {
        "chips": np.bincount(samples.owners),
        "chips_right": np.bincount(right, minlength=len(codes)),
    }


def _chip_lines(metrics: dict[str, Any]) -> list[str]:
    chips, sites = metrics["per_sample"], metrics["sites"]
    lines = [
        f"{counted(chips['n'], 'chip')} of {metrics['chip']} pixels, at most "
        f"{metrics['most_chips_a_picture']:,} a picture: accuracy {chips['overall_accuracy']:.2f}, "
        f"kappa {chips['kappa']:z.2f}."
    ]
    if sites and metrics["by_site"]:
        shares = zip(sites["names"], sites["held_out"], strict=True)
        lines.append(f"At a site not seen: {listed(f'{name} {x:.2f}' for name, x in shares)}.")
    return lines
