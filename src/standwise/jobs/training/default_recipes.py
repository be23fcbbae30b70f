"""The default features, and the short list of learners and feature sets behind `--model auto`."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from standwise.io.rasters.bands import find_band
from standwise.io.scenes.scene import Scene
from standwise.learners.registry import make_learner
from standwise.pipeline.features.base import Feature
from standwise.pipeline.features.channels import default_labels
from standwise.pipeline.features.distribution import Distribution
from standwise.pipeline.features.mnf import Mnf
from standwise.pipeline.features.points import PointMetrics
from standwise.pipeline.features.spectral import Normalised, Spectral
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.features.texture import Glcm
from standwise.pipeline.heights import height_band
from standwise.pipeline.survey import Survey

if TYPE_CHECKING:
    from standwise.learners.estimator import Learner

# With more bands than this, the shape of the spectrum says more than texture can.
HYPERSPECTRAL_BANDS = 20
# Within a crown and across crowns; and one between them, when nothing will choose.
WINDOWS, WINDOW = "3m+9m", "5m"
GREENNESS = ("ndvi", "gcc")
QUICKER: dict[str, dict[str, Any]] = {"rf": {"trees": 50}, "svm": {"c": 3}}


def _colour_and_texture(survey: Survey, chooses: bool) -> list[str]:
    has_ndvi = all(find_band(survey.scene.bands, role) for role in ("red", "nir"))
    few = "+".join(default_labels(survey, most=3))
    glcm = f"glcm:bands={few},window={WINDOWS if chooses else WINDOW}"
    return ["bands", *["ndvi"] * has_ndvi, glcm]


def quantity_features(survey: Survey, learner_margin: int, chooses: bool) -> list[str]:
    """Colour and greenness, with the texture and the spread of a few bands."""
    if learner_margin:
        return ["bands"]  # a CNN finds its own textures
    few = "+".join(default_labels(survey, most=3))
    spread = [] if survey.by_pixel else [f"spread:bands={few}", f"percentiles:bands={few}"]
    # Without near infrared, this is the measure of greenness that sun and shade leave alone.
    roles = [
        role for role in ("red", "green", "blue", "nir") if find_band(survey.scene.bands, role)
    ]
    greenness = ["gcc"] * (roles == ["red", "green", "blue"] and not survey.by_pixel)
    points = ["points"] * bool(survey.scene.clouds)
    texts = [*_colour_and_texture(survey, chooses), *greenness, *spread, *points]
    # A band's texture is mostly sun and shade. That of greenness is crowns and gaps.
    textured = [name for name in GREENNESS if name in texts and chooses and not survey.by_pixel]
    return [*texts, *(f"glcm:bands={name},window={WINDOWS}" for name in textured)]


def class_features(survey: Survey, learner_margin: int, chooses: bool) -> list[str]:
    scene = survey.scene
    layers = [band.label for band in scene.bands if band.layer]
    extras = ["points:metrics=sothe"] * bool(scene.clouds)
    if len(scene.sources[0].bands) > HYPERSPECTRAL_BANDS:
        spectra = [
            *["normalised"] * (not learner_margin),
            *["mnf:components=20"] * bool(learner_margin or chooses),
        ]
        return [*spectra, *[f"bands:bands={'+'.join(layers)}"] * bool(layers), *extras]
    if learner_margin:
        return ["bands"]
    several = len(scene.sources[0].bands) > 1
    return [*_colour_and_texture(survey, chooses), *["normalised"] * several, *extras]


class _Sets:
    """Named sets of a stack's columns."""

    def __init__(self, stack: Stack, scene: Scene) -> None:
        self._stack, band = stack, height_band(scene)
        self._height = band.label if band else None

    def where(self, wanted: Callable[[Feature], bool]) -> list[int]:
        names = {
            name for feature in self._stack.features if wanted(feature) for name in feature.names
        }
        return [column for column, name in enumerate(self._stack.names) if name in names]

    def by_window(self) -> dict[str, list[int]]:
        """Everything, with one GLCM window at a time."""
        windows = sorted({each.window for each in self._stack.features if isinstance(each, Glcm)})
        if len(windows) not in (2, 3):
            return {"all features": self.where(lambda feature: True)}
        return {
            f"all features, texture at window {window}": self.where(
                lambda feature, window=window: (
                    not isinstance(feature, Glcm) or feature.window == window
                )  # type: ignore[misc]
            )
            for window in windows
        }

    def of_kind(self, *kinds: type[Feature], heights_only: bool = False) -> list[int]:
        return self.where(
            lambda each: (
                isinstance(each, kinds) and (not heights_only or each.bands == [self._height])
            )
        )

    def without(self, kind: type[Feature]) -> list[int]:
        return self.where(lambda feature: not isinstance(feature, kind))


def _quantity_list(sets: _Sets) -> Iterable[tuple[str, str, list[int]]]:
    # One unusually green plot has textures far beyond the others', and a line would follow them.
    wild = sets.where(lambda each: isinstance(each, Glcm) and each.channel.name in GREENNESS)
    for name, columns in sets.by_window().items():
        yield "rf", name, columns
        tame = [column for column in columns if column not in wild]
        yield "linear", name + " (not of greenness)" * bool(wild), tame
        yield "svm", name, columns
    summaries = Spectral, Distribution, PointMetrics
    for learner in ("linear", "linear:log=both"):
        yield learner, "mean height", sets.of_kind(Spectral, heights_only=True)
        yield learner, "band means", sets.of_kind(Spectral)
        yield learner, "height metrics", sets.of_kind(*summaries, heights_only=True)
    yield "linear", "band means, spread and percentiles", sets.of_kind(*summaries)
    yield "rf", "height metrics", sets.of_kind(*summaries, heights_only=True)


def _class_list(sets: _Sets) -> Iterable[tuple[str, str, list[int]]]:
    # Rare species matter in a species map, so they are favoured over their share of the labels.
    lda = "lda:priors=halfway"
    if len(sets.of_kind(Normalised)) > HYPERSPECTRAL_BANDS and sets.of_kind(Mnf):
        yield lda, "normalised spectra", sets.without(Mnf)
        for learner in ("svm", "rf"):
            yield learner, "MNF components", sets.without(Normalised)
        return
    for name, columns in sets.by_window().items():
        yield from ((learner, name, columns) for learner in ("rf", lda, "svm"))
    yield "svm", "all features but texture", sets.without(Glcm)


def automatic_learner(
    stack: Stack,
    scene: Scene,
    classifies: bool,
    seed: int,
    wrap: Callable[[Learner], Learner] = lambda learner: learner,
) -> Learner:
    """`wrap` adds a step, such as feature selection, to every candidate."""
    from sklearn.base import clone

    from standwise.learners.choosing import Candidate, choosing

    candidates: dict[tuple[str, tuple[int, ...]], Candidate] = {}
    for text, features, columns in (_class_list if classifies else _quantity_list)(
        _Sets(stack, scene)
    ):
        if columns:
            learner = make_learner(text, seed, classifies)
            quick = clone(learner).set_params(**QUICKER.get(text, {}))
            candidate = Candidate(f"{text} on {features}", wrap(learner), columns, wrap(quick))
            candidates.setdefault((text, tuple(columns)), candidate)
    return choosing(list(candidates.values()), classifies, seed)
