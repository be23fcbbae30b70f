"""Finding a model's bands in other imagery, by role or wavelength and never by a guess."""

import math
from collections.abc import Sequence
from dataclasses import replace

from standwise.errors import StandwiseError, counted, listed
from standwise.io.rasters.bands import (
    ROLES,
    WAVELENGTH_TOLERANCE_NM,
    Band,
    describe_bands,
    find_band,
    nearest_band,
)
from standwise.io.scenes.class_layers import match_classes
from standwise.io.scenes.scene import MAX_COARSENING, Scene
from standwise.io.scenes.source import Source, remove_palette
from standwise.pipeline.features.mnf import Mnf
from standwise.pipeline.features.spectral import Normalised, Spectral
from standwise.pipeline.imagery import READER_VERSION, Imagery
from standwise.pipeline.light_samples import describe_light
from standwise.pipeline.model import Model
from standwise.pipeline.survey import Survey


def describe_imagery(survey: Survey, labels: Sequence[str]) -> Imagery:
    scene, main = survey.scene, survey.scene.sources[0]
    renamed = [band.name for band in main.bands] != [band.name for band in main.declared]
    return Imagery(
        bands=scene.bands,
        declared=[band.name for band in main.declared],
        checksums=[file.checksum() for file in main.files] if renamed else [],
        bright_values={label: survey.bright_value(label) for label in labels},
        resolution_m=scene.grid.pixel_m,
        has_scale=scene.grid.has_scale,
        upsampling=max(1, *scene.measure_upsampling()),
        light_samples=describe_light(survey, labels),
        reader_version=READER_VERSION,
    )


def on_one_scale(model: Model, scene: Scene) -> tuple[Model, list[str]]:
    """Where example pictures or the scene have no scale, their pixels are taken to be alike."""
    chips, scales = model.chips, (model.imagery.has_scale, scene.grid.has_scale)
    if all(scales) or (chips is None and not any(scales)):
        return model, []
    if chips is None:
        lacking = scene.name if scales[0] else "the picture that the model learned from"
        raise StandwiseError(
            f"The pixels cannot be matched to the model's: {lacking} has no georeference, so its "
            f"scale is unknown. Give it a world file (an array, a transform)"
            f"{'' if scales[0] else ', and train again'}."
        )
    notes = [f"The pixels of {scene.name} are taken to be as wide as the example pictures'."]
    assert model.cell_m
    factor = scene.grid.pixel_m / chips.picture_m
    imagery = model.imagery.model_copy(update={"resolution_m": model.imagery.resolution_m * factor})
    scaled = model.model_copy(update={"imagery": imagery, "cell_m": model.cell_m * factor})
    return scaled, notes


def match_scene(model: Model, scene: Scene, bands_given: bool) -> Scene:
    """The scene at the model's resolution, answering to the model's band labels."""
    trained = model.imagery
    sources = [
        match_classes(
            source,
            [band for band in trained.bands if band.layer == source.bands[0].layer],
            scene.sources[0],
        )
        for source in scene.sources
    ]
    scene = _replace_sources(scene, sources)
    if trained.reader_version == 1:
        scene = _read_as_version_1(trained, scene)
    if not bands_given:
        scene = _with_trained_names(trained, scene)
    sampled = {label for sample in trained.light_samples for label in sample.labels}
    found = {
        band.label: _counterpart(band, trained.bands, scene.bands)
        for band in trained.bands
        if band.label in trained.bright_values or band.label in sampled
    }
    used = [band for band in trained.bands if band.label in trained.bright_values]
    missing = [band for band in used if found[band.label] is None]
    if layers := {band.layer for band in missing} - {band.layer for band in scene.bands}:
        flags = " ".join(f"--layer {layer}=PATH" for layer in sorted(layers))
        raise StandwiseError(f"The model needs more than the image: add {flags}.")
    if missing:
        raise StandwiseError(
            f"The model needs the band {describe_bands(missing)}. It was trained on "
            f"{describe_bands(trained.bands)}, but {scene.name} has {describe_bands(scene.bands)}. "
            "If the bands are there, name them in order with --bands."
        )
    aliases = {label: band.label for label, band in found.items() if band}
    matched = scene.at(trained.resolution_m, aliases)
    _check_resolution(model, matched)
    return matched


def _read_as_version_1(trained: Imagery, scene: Scene) -> Scene:
    """Return the scene with the band numbers and values that an earlier release gave a model."""
    if sum(not band.layer for band in trained.bands) == 1:
        scene = _replace_sources(scene, [remove_palette(scene.sources[0]), *scene.sources[1:]])
    sources = []
    for source in scene.sources:
        sources.append(source)
        if not source.rasters or source.rasters[0].lookup:
            continue
        first = source.rasters[0]
        declared = [first.positional_bands[index - 1] for index in first.indexes]
        bands = [
            band.model_copy(update={"name": old.name}) if band.name == new.name else band
            for band, new, old in zip(source.bands, source.declared, declared, strict=True)
        ]
        sources[-1] = replace(source, bands=bands, declared=declared)
        for index, band, old in zip(first.indexes, source.bands, bands, strict=True):
            factor, expected = first.unit_factors[index - 1], trained.bright_values.get(old.label)
            # The model learned either metres or this unit, whichever is nearer to its values.
            if factor != 1 and expected:
                metres = Survey(scene, by_pixel=True).bright_value(band.label)
                if expected > metres / math.sqrt(factor):
                    for file in source.rasters:
                        file.unit_factors[index - 1] /= factor
    return _replace_sources(scene, sources)


def _replace_sources(scene: Scene, sources: list[Source]) -> Scene:
    """Placing many tiles is slow, so a scene whose sources are unchanged is reused."""
    return scene if sources == list(scene.sources) else Scene(sources, scene.grid)


def _check_resolution(model: Model, scene: Scene) -> None:
    """Stop if the model measures texture, and the source's pixels are too coarse to have it."""
    main_labels = {band.label for band in model.imagery.bands if not band.layer}
    features = [each for each in model.stack.features if main_labels.intersection(each.bands)]
    has_texture = model.predictor.margin or not all(
        isinstance(feature, Spectral | Normalised | Mnf) for feature in features
    )
    upsampling, files = scene.measure_upsampling(), scene.sources[0].files
    limit = MAX_COARSENING * model.imagery.upsampling
    coarse = [file.name for file, ratio in zip(files, upsampling, strict=True) if ratio > limit]
    if coarse and has_texture and scene.sources[0].rasters:
        pixel_m = max(upsampling) * scene.grid.pixel_m
        raise StandwiseError(
            f"The model measures texture in {scene.grid.pixel_m:.3g} m pixels, but those of "
            f"{listed(coarse, 4)} are {pixel_m:.3g} m wide. Train it again with --resolution "
            f"{pixel_m:.3g}, or give finer imagery."
        )


def _with_trained_names(trained: Imagery, scene: Scene) -> Scene:
    """Names given by --bands in training carry over to the same files, and to no others."""
    main, named = scene.sources[0], [band for band in trained.bands if not band.layer]
    names = [band.name for band in named]
    if [band.name for band in main.declared] != trained.declared or names == trained.declared:
        return scene
    if all(file.checksum() in trained.checksums for file in main.files):
        return Scene([replace(main, bands=named), *scene.sources[1:]], scene.grid)
    option = "its wavelengths" if named[0].is_numbered else ",".join(names)
    raise StandwiseError(
        f"The model's imagery had its bands named with --bands, so {scene.name} needs that too. "
        f"If its {counted(len(names), 'band')} are in the same order, add --bands {option}."
    )


def _counterpart(band: Band, trained: Sequence[Band], offered: Sequence[Band]) -> Band | None:
    siblings = [each for each in offered if each.layer == band.layer]
    were = [each for each in trained if each.layer == band.layer]
    if len(siblings) == len(were) == 1 and not (_is_role(band) and _is_role(siblings[0])):
        return siblings[0]
    if band.wavelength_nm and any(each.wavelength_nm for each in siblings):
        centre, reach = band.wavelength_nm, WAVELENGTH_TOLERANCE_NM
        near = nearest_band(siblings, centre, centre - reach, centre + reach)
        if near or band.is_numbered:
            return near
    # A number tells a band only among bands laid out the same.
    if band.is_numbered and [each.name for each in siblings] != [each.name for each in were]:
        return None
    return find_band(siblings, band.label)


def _is_role(band: Band) -> bool:
    return band.name in ROLES
