"""Decide which stems are alive, from any column whose name or values are those of a status."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from standwise.arrays import Booleans, Integers
from standwise.errors import counted, listed
from standwise.io.names import name_key
from standwise.io.tables import terms
from standwise.io.tables.columns import Column, normalise_words
from standwise.io.tables.stems import Stems, quote_argument

# Words that do not change what a column's name means.
_FILLER = re.compile(
    r"\b(is|tree|stem|plant|arbol|arvore|arbre|baum|code|cd|flag|class|of|or|del?|"
    r"da|year|date|cause|current|standing|y|n|f|d|\d+)\b"
)
_GENERIC_NAME = re.compile(r"[a-z]{1,2}( \d+)?|codes?|flags?( \d+)?|unnamed column \d+|")
_CLAUSE_END = re.compile(r"[,;:(]| - | with ", re.IGNORECASE)
_CROWN_CLASSES = {"d", "c", "cd", "i", "s", "o"}
_BINOMIAL = re.compile(r"[A-Z][a-z]{3,} [a-z]{2,}")
# STATUSCD of the US Forest Inventory and Analysis: not in the sample, live, dead, removed.
_FIA_STATUSES = {"0": False, "1": True, "2": False, "3": False}
_MAX_VALUE_COUNT = 2000
_MAX_CODE_COUNT = 8
_MIN_CONSTANT_ROW_COUNT = 5


@dataclass(frozen=True)
class _Status:
    column: Column
    meanings: list[bool | None]  # whether each of the column's values is alive; None if unclear

    @property
    def is_settled(self) -> bool:
        return None not in self.meanings

    @property
    def is_live(self) -> Booleans:
        return np.array([meaning is not False for meaning in self.meanings])[self.column.codes]


def find_live_stems(
    stems: Stems,
    chosen: str | None,
    dead_values: str | Sequence[str] | None,
    plot_indices: Integers,
) -> Booleans:
    """Return a mask of the live stems. An unclear status adds a question."""
    if chosen:
        column = stems.columns[stems.table.column(chosen)]
        statuses = [_read_status(column, is_status=True, is_chosen=True)]
    else:
        statuses = _list_statuses(stems, plot_indices)
    if dead_values is not None:
        if not statuses:
            stems.questions.append("--dead-values needs a column of statuses: add --status-column.")
            return np.ones(len(stems), bool)
        statuses = [_apply_dead_values(stems, statuses[0], dead_values)]
    settled = [status for status in statuses if status.is_settled]
    vital = [status for status in settled if not _is_inclusion_flag(status.column)]
    # A column that never says dead, such as a health class, contradicts none that does.
    decisive = [
        s
        for s in vital
        if _has_status_name(s.column) and (_is_primary(s.column) or not s.is_live.all())
    ]
    if any((status.is_live != decisive[0].is_live).any() for status in decisive[1:]):
        names = [status.column.name for status in decisive]
        stems.questions.append(
            f"The columns {listed(map(repr, names))} disagree on which stems are alive. Choose "
            f"one, as in --status-column {quote_argument(names[0])}."
        )
    unclear = [s for s in statuses if not (s.is_settled or any(_explains(v, s) for v in vital))]
    if unclear:
        _ask_about_statuses(stems, unclear, is_chosen=bool(chosen))
    is_live = np.ones(len(stems), bool)
    for status in settled:
        column = status.column
        dead_texts = [
            t or "blank" for t, m in zip(column.texts, status.meanings, strict=True) if not m
        ]
        detail = f"left out: {listed(dead_texts, 6)}" if dead_texts else "all alive"
        role = stems.roles.get(column.name, "the status")
        stems.roles[column.name] = f"{role} ({detail})"
        is_live &= status.is_live
        is_assumed = ~column.is_filled & status.is_live
        if is_assumed.any() and _get_polarity(column) is not False and _has_status_name(column):
            count = counted(is_assumed.sum(), "stem")
            stems.notes.append(f"Took {count} with no '{column.name}' to be alive.")
    return is_live


def _explains(settled: _Status, unclear: _Status) -> bool:
    """Whether `settled` leaves no reason to ask about `unclear`."""
    is_live = settled.is_live
    if not is_live.all():
        live_codes, dead_codes = (set(unclear.column.codes[mask]) for mask in (is_live, ~is_live))
        if live_codes.isdisjoint(dead_codes) and len(live_codes) == 1:
            return True
    is_primary = _is_primary(settled.column) or (
        _has_status_name(settled.column) and not is_live.all()
    )
    return is_primary and not _is_primary(unclear.column)


def _list_statuses(stems: Stems, plot_indices: Integers) -> list[_Status]:
    """Return the columns that are or may be statuses, the likeliest first."""
    named, unnamed = [], []
    for column in stems.columns.values():
        role = stems.roles.get(column.name)
        if role not in (None, "the species") or column.value_count > _MAX_VALUE_COUNT:
            continue
        if not column.is_filled.any():
            continue
        # Survey platforms prefix their own bookkeeping, such as KoboToolbox's _status.
        is_named = not role and _has_status_name(column) and not column.name.startswith("_")
        has_letters = any(map(str.isalpha, "".join(column.read_first_texts(50))))
        if not (is_named or has_letters) and column.value_count > _MAX_CODE_COUNT:
            continue
        status = _read_status(column, is_named)
        has_dead = False in status.meanings
        if role:
            # Some crews write 'dead' in place of the species.
            unnamed += [_Status(column, [m is not False for m in status.meanings])] * has_dead
        elif is_named:
            value_counts = column.count_values_by_group(plot_indices, plot_indices >= 0)
            is_plot_attribute = value_counts.max() <= 1 and len(stems) >= max(
                _MIN_CONSTANT_ROW_COUNT, 3 * len(value_counts)
            )
            if (
                status.is_settled
                or has_dead
                or not (is_plot_attribute or _is_description(stems, column))
            ):
                named.append(status)
        elif has_dead or _may_be_coded_status(stems, column, plot_indices):
            unnamed.append(status)
    named.sort(key=lambda status: not _is_primary(status.column))
    return named + sorted(unnamed, key=lambda status: False not in status.meanings)


def _is_primary(column: Column) -> bool:
    """Whether the name says live, dead or status, and not merely health or condition."""
    has_term = "status" in column.words or any(map(column.has_term, (terms.LIVE, terms.DEAD)))
    return has_term and _has_status_name(column)


def _has_status_name(column: Column) -> bool:
    """Whether the name is about the whole tree's status, unlike 'crown_status' or 'dead_top'."""
    name_terms = terms.STATUS, terms.LIVE, terms.DEAD, terms.ABSENT, terms.INCLUDED, terms.EXCLUDED
    if column.has_term(terms.OTHER_ATTRIBUTE) or not any(map(column.has_term, name_terms)):
        return False
    words = _FILLER.sub("", column.words).split()
    is_exact = all(any(term.search(word) for term in name_terms) for word in words)
    is_vital = "status" in column.words or any(map(column.has_term, (terms.LIVE, terms.DEAD)))
    return is_exact or (is_vital and column.value_count <= _MAX_CODE_COUNT)


def _is_inclusion_flag(column: Column) -> bool:
    return any(map(column.has_term, (terms.INCLUDED, terms.EXCLUDED, terms.ABSENT)))


def _get_polarity(column: Column) -> bool | None:
    """Return whether a true flag in this column means alive, if its name tells."""
    means_live = any(map(column.has_term, (terms.LIVE, terms.INCLUDED)))
    means_dead = any(map(column.has_term, (terms.DEAD, terms.ABSENT, terms.EXCLUDED)))
    return None if means_live == means_dead else means_live


def _is_description(stems: Stems, column: Column) -> bool:
    """Whether the values are English words, none of which can mean dead."""
    words = list(map(normalise_words, filter(None, column.texts)))
    return (
        stems.has_english_names
        and not _is_primary(column)
        and _get_polarity(column) is None
        and all(re.fullmatch(r"[a-z ]{4,}", word) and _parse_flag(word) is None for word in words)
        and any(terms.IMPAIRED.search(word) or terms.LIVE.search(word) for word in words)
    )


def _read_status(column: Column, is_status: bool, is_chosen: bool = False) -> _Status:
    """Interpret each value. Without `is_status`, only the words for live and dead count."""
    words = list(map(normalise_words, column.texts))
    if is_status and column.words == "statuscd":
        return _Status(column, [_FIA_STATUSES.get(word or "1") for word in words])
    flags = list(map(_parse_flag, words))
    are_flags = all(flag is not None or not word for flag, word in zip(flags, words, strict=True))
    if is_status and are_flags and any(words):
        return _Status(column, _interpret_flags(column, words, flags, is_chosen))
    letters = {"l": True, "a": True, "v": True, "d": False} | ({"m": False} if "v" in words else {})
    meanings = [
        letters[word] if is_status and word in letters else _interpret_text(text, is_status)
        for word, text in zip(words, column.texts, strict=True)
    ]
    return _Status(column, meanings)


def _parse_flag(word: str) -> bool | None:
    if word == "1" or terms.TRUE.fullmatch(word):
        return True
    return False if word == "0" or terms.FALSE.fullmatch(word) else None


def _interpret_flags(
    column: Column, words: list[str], flags: list[bool | None], is_chosen: bool
) -> list[bool | None]:
    polarity = _get_polarity(column)
    true_fraction = np.array([flag is True for flag in flags])[column.codes].mean()
    # 0 and 1 mean different things in different surveys, but most trees are alive.
    is_boolean = not {"0", "1", "x", "s"} & set(words)
    if (
        polarity is None
        and is_boolean
        and true_fraction >= 0.5
        and (is_chosen or _is_primary(column))
    ):
        polarity = True
    # A tree that is flagged as 'cut' may only be marked for cutting.
    is_uncertain = column.has_term(terms.ABSENT) and not is_chosen and True in flags
    # Where only the live stems are ticked, a blank is as likely to be dead as unrecorded.
    if polarity is None or is_uncertain or (polarity and False not in flags and "" in words):
        return [None] * len(words)
    return [flag is None or flag == polarity for flag in flags]


def _interpret_text(text: str, is_status: bool) -> bool | None:
    """Judge by the first clause: 'Dead, broken top' is dead, but 'dead top' is unclear."""
    words = normalise_words(_CLAUSE_END.split(text)[0])
    if not words or terms.LIVE.match(words):
        return True
    for term in (terms.DEAD, terms.ABSENT) if is_status else (terms.DEAD,):
        if term.search(words) and not terms.WHOLE_TREE.sub("", term.sub("", words)).strip():
            return False
    is_impaired = terms.IMPAIRED.match(words) and not terms.DEAD.search(normalise_words(text))
    return True if is_status and is_impaired else None


def _may_be_coded_status(stems: Stems, column: Column, plot_indices: Integers) -> bool:
    """Whether the column has a few codes, one of them dominant, under a name that tells nothing."""
    if not 2 <= column.value_count <= _MAX_CODE_COUNT:
        return False
    words = set(map(normalise_words, column.texts)) - {""}
    if words in ({"l", "d"}, {"a", "d"}, {"v", "m"}, {"l", "t"}, {"d"}):
        return True
    if stems.has_english_names and not (
        _GENERIC_NAME.fullmatch(column.words)
        or (column.has_term(terms.STATUS) and column.is_numeric)
    ):
        return False
    other_terms = terms.SPECIES, terms.SUBPLOT, terms.TAG, terms.HEIGHT, terms.DATE, terms.AREA
    if any(map(column.has_term, (*other_terms, terms.CENSUS, terms.OTHER_DIMENSION))):
        return False
    if column.has_term(terms.OTHER_ATTRIBUTE) or (len(words) > 2 and words <= _CROWN_CLASSES):
        return False
    are_binomials = all(_BINOMIAL.match(text) for text in column.texts if text)
    if are_binomials or (len(words) > 3 and any(len(word) > 2 for word in words)):
        return False
    varies_in_plots = column.count_values_by_group(plot_indices, plot_indices >= 0).max() > 1
    return bool(varies_in_plots and np.bincount(column.codes).max() > len(stems) / 2)


def _apply_dead_values(stems: Stems, status: _Status, values: str | Sequence[str]) -> _Status:
    column = status.column
    texts = values.split(",") if isinstance(values, str) and values not in column.texts else values
    keys = {name_key(str(text)) for text in ([texts] if isinstance(texts, str) else texts)}
    meanings: list[bool | None] = [name_key(text or "blank") not in keys for text in column.texts]
    if (
        all(meanings)
        and column.value_count > 1
        and not (status.is_settled and status.is_live.all())
    ):
        stems.questions.append(
            f"--dead-values matches no value of '{column.name}', which has "
            f"{column.describe_values()}. If all stems are alive, add --include-dead instead."
        )
    return _Status(column, meanings)


def _ask_about_statuses(stems: Stems, statuses: list[_Status], is_chosen: bool) -> None:
    descriptions = (f"'{s.column.name}' has {s.column.describe_values()}" for s in statuses)
    names = [status.column.name for status in statuses]
    option = "" if is_chosen else f"--status-column {quote_argument(names[0])} and "
    stems.questions.append(
        f"Which stems are dead? {listed(descriptions, 6, '; ')}. Add {option}--dead-values with "
        "the values that mean dead."
        + f" If this is not a status, add --ignore-columns {quote_argument(','.join(names))}."
        * (not is_chosen)
    )
