"""A column's name as words and its cells as codes, for inferring what the column holds."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from standwise.arrays import Array, Booleans, Floats, Integers
from standwise.io.tables.sheets import cell_text
from standwise.io.tables.table import Table

_MISSING_TEXTS = ("", "na", "n/a", "#n/a", "nan", "null", "<null>", "-")
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)")
_LATIN_ACCENT = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")


@lru_cache(maxsize=4096)
def normalise_words(text: str) -> str:
    """Return `text` as lower-case words without accents, separated by single spaces.

    >>> normalise_words("stemDiameter2"), normalise_words("CIRCONFÉRENCE (cm)")
    ('stem diameter 2', 'circonference cm')
    """
    # Turkish for diameter, which without its accent is the Portuguese abbreviation for girth.
    text = _WORD_BOUNDARY.sub(" ", text).casefold().replace("çap", "diameter")
    text = _LATIN_ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text)))


@dataclass(frozen=True, eq=False)
class Column:
    table: Table
    name: str

    @cached_property
    def words(self) -> str:
        return normalise_words(self.name)

    def has_term(self, term: re.Pattern[str]) -> bool:
        return term.search(self.words) is not None

    @cached_property
    def _factorized(self) -> tuple[Integers, Array]:
        codes, cells = pd.factorize(self.table.frame[self.name], use_na_sentinel=False)
        return codes, np.asarray(cells, object)

    @property
    def codes(self) -> Integers:
        """Each row's index into `texts`."""
        return self._factorized[0]

    @property
    def value_count(self) -> int:
        return len(self._factorized[1])

    @cached_property
    def texts(self) -> Array:
        """The distinct cells, with "" for each spelling of a missing value."""
        texts = map(cell_text, self._factorized[1])
        return np.array(["" if text.lower() in _MISSING_TEXTS else text for text in texts], object)

    @cached_property
    def is_filled(self) -> Booleans:
        cells = pd.Series(self._factorized[1])
        spellings = [*_MISSING_TEXTS, *map(str.upper, _MISSING_TEXTS), "<Null>", "NaN"]
        return np.asarray(~(cells.isna() | cells.isin(spellings)))[self.codes]

    @cached_property
    def numbers(self) -> Floats:
        """The cells as numbers, with NaN where they are missing or text."""
        return self.table.parse_numbers(self.name)[0]

    def read_first_texts(self, count: int) -> list[str]:
        """Return the first of `texts`, without converting the others."""
        return list(map(cell_text, self._factorized[1][:count]))

    def read_numbers(self, rows: Integers) -> Floats:
        """Return `numbers` for some rows, without parsing the others."""
        subset = replace(self.table, frame=self.table.frame[[self.name]].iloc[rows])
        return subset.parse_numbers(self.name)[0]

    @property
    def is_numeric(self) -> bool:
        return bool(np.isfinite(self.numbers).sum() > self.is_filled.sum() / 2)

    def count_values_by_group(self, group_indices: Integers, mask: Booleans) -> Integers:
        """Return the number of distinct values in each group, among the rows in `mask`."""
        pairs = pd.unique(group_indices[mask] * self.value_count + self.codes[mask])
        return np.bincount(pairs // self.value_count, minlength=1)

    def describe_values(self, limit: int = 6) -> str:
        """Return the most frequent values with their row counts, for a message."""
        counts = np.bincount(self.codes)
        order = np.argsort(-counts, kind="stable")
        parts = [f"'{self.texts[code][:30]}' ({counts[code]:,})" for code in order[:limit]]
        return ", ".join(parts) + ", ..." * (len(order) > limit)
