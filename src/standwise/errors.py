"""The one exception that standwise raises for a user's mistake, and help with its wording."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from textwrap import indent
from typing import SupportsInt


class StandwiseError(ValueError):
    """Input that cannot be used. The message names the cause and, where known, the remedy."""

    problems: tuple[str, ...] = ()  # if the message reports several, each of them


class Problems:
    """Gathers mistakes, so that one run reports them all, when the `with` block ends.

    >>> with Problems() as problems:
    ...     with problems.checking():
    ...         raise StandwiseError("There is no file a.tif.")
    ...     problems.add("--folds must be 2 or more.")
    Traceback (most recent call last):
    standwise.errors.StandwiseError: 2 things need mending:
    - There is no file a.tif.
    - --folds must be 2 or more.
    """

    def __init__(self) -> None:
        self._messages: dict[str, None] = {}

    def add(self, problem: str | StandwiseError) -> None:
        several = () if isinstance(problem, str) else problem.problems
        self._messages |= dict.fromkeys(several or [str(problem)])

    @contextmanager
    def checking(self) -> Iterator[None]:
        """A step that those after it do not depend on. A mistake in it is noted, and ends it."""
        try:
            yield
        except StandwiseError as error:
            self.add(error)

    def __enter__(self) -> Problems:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not self._messages or not isinstance(error, StandwiseError | None):
            return
        if error is not None:
            self.add(error)
        first, *others = messages = tuple(self._messages)
        lines = (f"- {indent(message, '  ').lstrip()}" for message in messages)
        together = StandwiseError(
            "\n".join([f"{len(messages)} things need mending:", *lines]) if others else first
        )
        together.problems = messages
        raise together from None


def closest(name: str, choices: Iterable[str]) -> str | None:
    """The choice that a name may be a slip for, or the only one that starts with it."""
    folded, name = {choice.casefold(): choice for choice in choices}, name.casefold()
    longer = [choice for choice in folded if len(name) > 2 and choice.startswith(name)]
    close = get_close_matches(name, folded, n=1) or longer * (len(longer) == 1)
    return folded[close[0]] if close else None


def listed(items: Iterable[object], limit: int = 12, separator: str = ", ") -> str:
    """Join items for a message, counting those past the limit."""
    texts = [str(item) for item in items]
    shown = separator.join(texts[:limit])
    return shown if len(texts) <= limit else f"{shown} and {len(texts) - limit} more"


def counted(number: SupportsInt, noun: str) -> str:
    """A number with its noun: '1 plot', '1,200 plots'."""
    return f"{number:,} {noun}{'' if int(number) == 1 else 's'}"
