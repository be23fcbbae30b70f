"""What can be checked in a mapping command before any file is opened, all in one go."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any

from standwise.commands.mapping import BiomassRequest, SpeciesRequest
from standwise.commands.options import MappingOptions
from standwise.errors import Problems, StandwiseError
from standwise.io.paths import may_exist
from standwise.io.projections import parse_crs
from standwise.jobs.training.crown_problem import unit_of
from standwise.jobs.training.recipes import is_auto
from standwise.jobs.training.splitting import validation_kind
from standwise.learners.registry import make_learner
from standwise.lengths import Length
from standwise.pipeline.features.registry import parse_feature
from standwise.pipeline.resolution import parse_cell
from standwise.pipeline.segments import is_method

LENGTHS = (
    *("cell", "resolution", "plot_radius", "plot_side", "block"),
    *("chip", "stride", "picture_resolution"),
)
FILES = ("stands", "strata", "dtm", "pictures")


def check_request(request: MappingOptions, inputs: Sequence[Any]) -> None:
    with checking_request(request, inputs):
        pass


@contextmanager
def checking_request(request: MappingOptions, inputs: Sequence[Any]) -> Iterator[None]:
    """The block runs whatever the options' mistakes, and its own are reported with them.

    `inputs` are the command's own files, beside those of the shared options.
    """
    files = [*inputs, *(request.mask or ()), *(getattr(request, name, None) for name in FILES)]
    with Problems() as problems:
        with problems.checking():
            files += request.named_layers().values()
        # The block may meet these mistakes again, and put them in other words.
        named = [str(given) for given in files if _is_missing(given)]
        for path in named:
            problems.add(f"There is no file or folder {path}.")
        _check_choices(request, problems)
        for option, fault in _faulty_lengths(request):
            problems.add(f"{option}: {fault}")
            named.append(fault)
        try:
            with Problems() as later:
                if isinstance(request, SpeciesRequest):
                    with later.checking():
                        unit_of(request)
                yield
        except StandwiseError as error:
            for message in error.problems or [str(error)]:
                if not any(each in message for each in named):
                    problems.add(message)


def _check_choices(request: MappingOptions, problems: Problems) -> None:
    for text in request.features:
        with problems.checking():
            parse_feature(text)
    with problems.checking():
        if request.model and not is_auto(request.model):
            make_learner(request.model, request.seed, not isinstance(request, BiomassRequest))
    with problems.checking():
        if isinstance(request, SpeciesRequest) and request.select:
            from standwise.learners.selection import selecting

            selecting(make_learner("lda", request.seed, True), request.select)
    with problems.checking():
        validation_kind(request)
    with problems.checking():
        if request.crs is not None:
            parse_crs(str(request.crs))


def _faulty_lengths(request: MappingOptions) -> Iterator[tuple[str, str]]:
    for name in LENGTHS:
        if (size := getattr(request, name, None)) is not None:
            try:
                parse_cell(size, 1) if name == "cell" else Length.parse(size, "m")
            except StandwiseError as error:
                yield f"--{name.replace('_', '-')}", str(error)


def _is_missing(given: Any) -> bool:
    """Only what is plainly a local path is judged here. The rest is left to its reader."""
    return isinstance(given, str | PathLike) and not (is_method(given) or may_exist(str(given)))
