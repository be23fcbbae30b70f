"""Checks that two inputs mean the same by their classes, from their names and their confusion."""

import re
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from standwise.arrays import Array, Integers
from standwise.errors import StandwiseError, listed
from standwise.io.names import name_key
from standwise.io.tables.text import list_doubtful_names
from standwise.jobs.assessing.class_maps import Naming

# The gain in agreement from which another pairing of codes stops the run. It is lower where only
# one input has a legend, since then nothing suggests that the two share their codes.
SUSPECT_GAIN, BORROWED_SUSPECT_GAIN = 0.15, 0.05
# Classes count as swapped if this fraction of their pixels or labels, and this many, are crossed.
SWAPPED_FRACTION, MIN_SWAPPED_COUNT = 0.7, 5
# Two unshared classes are one under two names if they coincide by this fraction...
SYNONYM_FRACTION = 0.9
# ...or by this one, if a name has characters that an encoding can garble.
GARBLED_FRACTION = 0.5


def check_decoded_names(namings: Sequence[Naming]) -> None:
    """Stop if a class that only one input has could be misspelt by a guessed encoding."""
    for naming, other in permutations(namings, 2):
        unshared = [name for name in naming.names.values() if name_key(name) not in other.keys]
        for file_name in naming.file_names:
            if doubtful := list_doubtful_names(dict.fromkeys(unshared), file_name):
                raise StandwiseError(
                    f"{naming.source} has the class {listed(doubtful)}, and {other.source} does "
                    f"not: it has {listed(dict.fromkeys(other.names.values()))}. Set --encoding, "
                    "even if the guess below is right."
                )


def is_paired_by_code(first: Naming, second: Naming) -> bool:
    """Return whether nothing but equal codes ties the classes of two inputs."""
    if first.is_borrowed or second.is_borrowed:
        return True
    return (first.is_bare or second.is_bare) and not (first.renamed or second.renamed)


def check_code_pairing(
    matrix: Array, classes: Sequence[str], first: Naming, second: Naming, options: str
) -> None:
    """Stop if another pairing of the codes fits far better.

    `matrix` counts the classes of `first` in its rows, and those of `second` in its columns.
    """
    from scipy.optimize import linear_sum_assignment

    is_known = np.array([name not in (first.unknown_name, second.unknown_name) for name in classes])
    matrix = matrix * np.outer(is_known, is_known)
    if not is_paired_by_code(first, second) or not (total := matrix.sum()):
        return
    # The small bonus keeps a class with itself in a tie.
    rows, columns = linear_sum_assignment(matrix + np.eye(len(matrix)) / 1000, maximize=True)
    best, current = matrix[rows, columns].sum() / total, matrix.trace() / total
    is_borrowed = first.is_borrowed or second.is_borrowed
    limit = current + BORROWED_SUSPECT_GAIN if is_borrowed else max(0.5, current + SUSPECT_GAIN)
    if best < limit and not any(_is_swapped(matrix, columns, c) for c in _list_cycles(columns)):
        return
    codes = {place: code for code, place in second.numbers(classes).items()}
    pairs = [
        f"{codes.get(column, classes[column])}={classes[row]}"
        for row, column in zip(rows, columns, strict=True)
        if row != column and matrix[row, column]
    ]
    raise StandwiseError(
        f"{second.source} may number its classes differently from {first.source}: they agree on "
        f"{current:.0%}, and would on {best:.0%} if it meant {listed(pairs)}. Look up the legend, "
        f"and name the codes with {options}."
    )


def _list_cycles(permutation: Integers) -> Iterator[list[int]]:
    remaining = set(np.flatnonzero(permutation != np.arange(len(permutation))).tolist())
    while remaining:
        cycle = [min(remaining)]
        while (index := int(permutation[cycle[-1]])) != cycle[0]:
            cycle.append(index)
        remaining -= set(cycle)
        yield cycle


def _is_swapped(matrix: Array, permutation: Integers, cycle: list[int]) -> bool:
    crossed_count = matrix[cycle, permutation[cycle]].sum()
    total = max(matrix[cycle].sum(), matrix[:, cycle].sum())
    return bool(crossed_count >= max(MIN_SWAPPED_COUNT, SWAPPED_FRACTION * total))


def check_synonyms(
    matrix: Array, classes: Sequence[str], mapped: Naming, reference: Naming
) -> None:
    """Stop if a class that only the reference has lies where one that only the map has does.

    `matrix` counts the map's classes in its rows, and the reference's in its columns.
    """
    mapped_keys, reference_keys = mapped.keys, reference.keys
    rows = [
        index
        for index, name in enumerate(classes)
        if name_key(name) not in reference_keys and name != mapped.unknown_name
    ]
    confirmed_keys = mapped_keys | {name_key(reference.names.get(v, v)) for v in reference.renamed}
    for column, name in enumerate(classes):
        if name_key(name) in confirmed_keys or not rows:
            continue
        row = max(rows, key=lambda index: matrix[index, column])
        count, total = matrix[row, column], max(matrix[row].sum(), matrix[:, column].sum())
        if re.search(r"[^\x00-\x7f]|\?", name + classes[row]):
            is_synonym = count > GARBLED_FRACTION * total
        else:
            is_synonym = count >= max(MIN_SWAPPED_COUNT, SYNONYM_FRACTION * total)
        if is_synonym:
            raise StandwiseError(
                f"Only {reference.source} has {name}, and it lies where {mapped.source} has "
                f'{classes[row]}. If they are one class, add --classes "{name}={classes[row]}", or '
                f'for garbled letters, --encoding. If they differ, add --classes "{name}={name}".'
            )
