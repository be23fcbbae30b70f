"""The `standwise` program, built from the requests in `standwise.commands`."""

import atexit
import dataclasses
import gc
import inspect
import re
import sys
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from standwise.commands.base import COMMANDS
from standwise.commands.request import Flag, flags
from standwise.results import Result
from standwise.version import VERSION

TYPED = {bool: bool, int: int, int | None: int, float: float, float | None: float}
# As --help lists them: the mapping commands first.
NAMES = list(dict.fromkeys(["demo", "biomass", "species", "cover", "predict", *COMMANDS]))


def _parameter(field: dataclasses.Field[Any], kind: Any, flag: Flag) -> inspect.Parameter:
    default = ... if field.default is dataclasses.MISSING else field.default
    if field.kw_only:
        declared = typer.Option(
            None if flag.repeat else default,
            *flag.names,
            help=flag.help,
            metavar=flag.metavar,
            rich_help_panel=flag.panel,
            show_default=default not in (None, (), False, ...),
        )
    else:
        declared = typer.Argument(default, help=flag.help, metavar=field.name.upper())
    annotation = list[str] if flag.repeat else TYPED.get(kind, str)
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=declared, annotation=annotation
    )


def _command(request: Any, function: Callable[..., Result]) -> Callable[..., None]:
    def run(**options: Any) -> None:
        from standwise.cli.terminal import run_in_terminal

        given = {name: value for name, value in options.items() if value is not None}
        raise typer.Exit(run_in_terminal(lambda: function(**given)))

    parameters = [_parameter(*each) for each in flags(request)]
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    paragraphs = inspect.cleandoc(request.__doc__).split("\n\n")
    run.__doc__ = "\n\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)
    return run


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"standwise {VERSION}")
        raise typer.Exit


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Reject a repeated single-valued option, of which the parser would keep the last value."""
        _, _, parameters = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(parameters).items():
            if (
                count > 1
                and isinstance(option, TyperOption)
                and not (option.multiple or option.is_flag)
            ):
                ctx.fail(f"{option.opts[0]} takes one value, but is given {count} times.")
        return super().parse_args(ctx, args)


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A usage error repeats what was typed, which may be a URL with a password or signature."""
        try:
            return super().invoke(ctx)
        except Exception as error:  # its class is Click's or Typer's own, by the version of Typer
            if hasattr(error, "format_message") and hasattr(error, "message"):
                from standwise.io.urls import without_secrets

                word = re.compile(r"""\S*[^\s'").]""")  # less the marks that close it
                error.message = word.sub(lambda found: without_secrets(found[0]), error.message)
            raise


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Map forests from imagery and field data, and learn how far each map can be trusted."""


for _name in NAMES:
    app.command(_name, cls=_Command)(_command(*COMMANDS[_name]))


def main() -> None:
    # Full collections walk every object of every library, during the imports and again at exit.
    gc.set_threshold(*gc.get_threshold()[:2], 500)
    atexit.register(gc.freeze)
    # On Windows, output sent to a file is in a code page that lacks most letters.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # A glob stands for the tiles of one source, so it must not be split into arguments.
    app(prog_name="standwise", windows_expand_args=False)
