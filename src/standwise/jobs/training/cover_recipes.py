"""The features and learners of `cover`, where the user names none."""

from typing import TYPE_CHECKING

from standwise.commands.cover import CoverRequest
from standwise.errors import StandwiseError
from standwise.io.rasters.bands import find_band
from standwise.io.scenes.pictures import RGB
from standwise.jobs.training.recipes import fit_stack, learner_of, named_learner, with_repeats
from standwise.pipeline.features.channels import VISIBLE, default_labels
from standwise.pipeline.features.encoder import Encoder
from standwise.pipeline.features.stack import Stack
from standwise.pipeline.features.texture import Glcm
from standwise.pipeline.survey import Survey
from standwise.specs import Spec

if TYPE_CHECKING:
    from standwise.learners.estimator import Learner

PAPER_TEXTURES = "mean+variance+contrast+homogeneity+dissimilarity"
# At the paper's 0.01, large chips of one flat colour, such as sand, make training diverge.
LENET_RATE = 0.001
# Colour apart from brightness. Unlike `normalised`, it leaves no holes in black shadows.
SHARES = "formula:" + ",".join(f"{role}_share={role}/(red+green+blue+1e-9)" for role in RGB)
# Each learner, a quicker form of it for the trials, and what it sees.
SHORTLIST = (
    ("svm", "svm:c=3", ("colour", "texture")),
    ("svm", "svm:c=3", ("colour",)),
    ("lda", "lda", ("the encoder",)),
    ("lda", "lda", ("colour", "texture", "the encoder")),
)


def named_chip_learner(request: CoverRequest) -> Learner | None:
    """None for `auto`."""
    learner = named_learner(request, classifies=True)
    if learner and learner.margin and request.repeats > 1:
        raise StandwiseError("In cover, a CNN takes no --repeats. Run it with another --seed.")
    return learner


def for_chips(learner: Learner | None, request: CoverRequest, chip: int) -> Learner | None:
    """LeNet sees the whole chip, unless it was given a patch."""
    spec = Spec.parse(request.model or "")
    if spec.name != "lenet":
        return learner
    settings = {"patch": chip, "rate": LENET_RATE, **spec.options}
    options = [f"{key}={value}" for key, value in settings.items()]
    try:
        return learner_of(request, f"lenet:{','.join(options)}", classifies=True)
    except StandwiseError as error:
        raise StandwiseError(f"lenet cannot take a chip of {chip} pixels. {error}") from None


def fit_features(
    request: CoverRequest, survey: Survey, named: Learner | None, is_grey: bool
) -> tuple[list[str], Stack, list[str]]:
    """The features as specs and as fitted, and a note if the default had to do without one."""

    def fitted(texts: list[str], *notes: str) -> tuple[list[str], Stack, list[str]]:
        return texts, fit_stack(texts, survey), list(notes)

    if request.features:
        return fitted(list(request.features))
    has_colours = all(find_band(survey.scene.bands, role) for role in RGB)
    grey = "luminance" if has_colours else VISIBLE
    if named and named.margin:
        return fitted([f"bands:bands={grey}" if is_grey else "bands"])
    few = grey if is_grey else "+".join(default_labels(survey, most=8))
    texts = [
        f"bands:bands={grey}" if is_grey else "bands",
        f"spread:bands={few}",
        f"percentiles:bands={few}",
        *[SHARES] * (has_colours and not is_grey),
        f"glcm:bands={grey},statistics={PAPER_TEXTURES}",
    ]
    if named:
        return fitted(texts)
    try:
        return fitted([*texts, f"encoder:bands={grey}" if is_grey else "encoder"])
    except StandwiseError as error:
        return fitted(texts, f"Only colour and texture were used. {error}")


def chip_learner(request: CoverRequest, named: Learner | None, stack: Stack) -> Learner:
    return with_repeats(named or _choosing(request, stack), request, classifies=True)


def _choosing(request: CoverRequest, stack: Stack) -> Learner:
    from standwise.learners.choosing import Candidate, choosing

    parts: dict[type, str] = {Glcm: "texture", Encoder: "the encoder"}
    kinds = [parts.get(type(each), "colour") for each in stack.features for _ in each.names]
    candidates: dict[str, Candidate] = {}
    for text, quicker, wanted in SHORTLIST:
        if present := [part for part in wanted if part in kinds]:
            name = f"{text} on {' and '.join(present)}"
            columns = [column for column, kind in enumerate(kinds) if kind in present]
            full, quick = (learner_of(request, each, True) for each in (text, quicker))
            candidates.setdefault(name, Candidate(name, full, columns, quick))
    return choosing(list(candidates.values()), classifies=True, seed=request.seed)
