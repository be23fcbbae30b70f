"""From a request's dataclass to the function that Python and the command line both call."""

import inspect
from collections.abc import Callable
from typing import Any

from standwise.commands.request import Request
from standwise.results import Result

COMMANDS: dict[str, tuple[Any, Callable[..., Result]]] = {}


def command[**Options, Asked: Request, Answer: Result](
    request: Callable[Options, Asked], answer: type[Answer], name: str
) -> Callable[Options, Answer]:
    """A function that takes a request's fields, and passes it to `run` in `jobs/<name>.py`."""

    def call(*arguments: Options.args, **options: Options.kwargs) -> Answer:
        asked = request(*arguments, **options)
        from standwise.jobs.running import run_job

        result = run_job(name, asked)
        assert isinstance(result, answer)
        return result

    call.__name__ = call.__qualname__ = name
    call.__doc__ = request.__doc__
    signature = inspect.signature(request)
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    call.__dict__["__signature__"] = signature.replace(parameters=plain, return_annotation=answer)
    COMMANDS[name] = request, call
    return call
