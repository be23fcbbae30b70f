"""A weighted mean of predictors, which may each see only some inputs or know only some classes."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, SerializeAsAny, model_validator

from standwise.arrays import Floats
from standwise.learners.kinds import SINGLE_PREDICTORS
from standwise.learners.patches import Patches
from standwise.learners.predictor import Predictor
from standwise.values import Value, by_kind, require


class Member(Value):
    predictor: Annotated[SerializeAsAny[Predictor], by_kind(SINGLE_PREDICTORS)]
    columns: list[NonNegativeInt]  # the blend's inputs that it sees
    classes: list[NonNegativeInt]  # the blend's outputs that it gives
    weight: PositiveFloat


def members_of(
    predictor: Predictor,
    columns: Sequence[int] | None = None,
    classes: Sequence[int] | None = None,
    weight: float = 1,
) -> list[Member]:
    """A predictor as members of a blend. One that is itself a blend gives its own members."""
    columns = range(predictor.inputs) if columns is None else columns
    classes = range(predictor.outputs) if classes is None else classes
    if not isinstance(predictor, Blend):
        return [
            Member(predictor=predictor, columns=list(columns), classes=list(classes), weight=weight)
        ]
    return [
        Member(
            predictor=member.predictor,
            columns=[columns[column] for column in member.columns],
            classes=[classes[output] for output in member.classes],
            weight=weight * share,
        )
        for member, share in zip(predictor.members, predictor.shares, strict=True)
    ]


class Blend(Predictor):
    kind: Literal["blend"] = "blend"
    members: Annotated[list[Member], Field(min_length=1)]
    repeats: Annotated[int, Field(ge=1)] = 1  # fits of one recipe, whose spread is worth mapping

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            all(
                len(member.columns) == member.predictor.inputs
                and len(set(member.classes)) == len(member.classes) == member.predictor.outputs
                and max(member.columns) < self.inputs
                and max(member.classes) < self.outputs
                and member.predictor.margin == self.margin
                for member in self.members
            ),
            "a member does not fit the blend",
        )
        return self

    @property
    def shares(self) -> list[float]:
        total = sum(member.weight for member in self.members)
        return [member.weight / total for member in self.members]

    @property
    def margin(self) -> int:
        return self.members[0].predictor.margin

    @property
    def used_columns(self) -> list[int]:
        return sorted({column for member in self.members for column in member.columns})

    def with_inputs(self, kept: Sequence[int]) -> Self:
        """The same blend, for a table that has only these of its columns."""
        places = {column: place for place, column in enumerate(kept)}
        members = [
            member.model_copy(update={"columns": [places[column] for column in member.columns]})
            for member in self.members
        ]
        return self.model_copy(update={"members": members, "inputs": len(kept)})

    def on(self, device: str) -> Self:
        members = [
            member.model_copy(update={"predictor": member.predictor.on(device)})
            for member in self.members
        ]
        return self.model_copy(update={"members": members})

    def _each(self, planes: Floats) -> Iterator[Floats]:
        for member in self.members:
            sees_all = member.columns == list(range(self.inputs))
            yield member.predictor.predict_planes(planes if sees_all else planes[member.columns])

    def _mean(self, predictions: Iterator[Floats]) -> Floats:
        mean = np.empty(0)
        for member, share, values in zip(self.members, self.shares, predictions, strict=True):
            if not mean.size:
                mean = np.zeros((self.outputs, *values.shape[1:]))
            for output, plane in zip(member.classes, values, strict=True):
                mean[output] += share * plane
            if len(member.classes) < self.outputs:
                mean[:, np.isnan(values[0])] = np.nan
        return mean

    def predict_planes(self, planes: Floats) -> Floats:
        return self._mean(self._each(planes))

    def predict_rows(self, table: Floats | Patches) -> Floats:
        return self._mean(
            member.predictor.predict_rows(columns_of(table, member.columns)).T
            for member in self.members
        ).T

    def mean_and_spread(self, planes: Floats) -> tuple[Floats, Floats]:
        """The mean, and the standard deviation between the repeats' predictions of it.

        The members are the repeats' own, in order, with equal weight for each repeat.
        """
        predictions = list(self._each(planes))
        mean = self._mean(iter(predictions))
        squares, repeat, gathered = np.zeros_like(mean), np.zeros_like(mean), 0.0
        for member, share, values in zip(self.members, self.shares, predictions, strict=True):
            repeat[member.classes] += share * self.repeats * values
            gathered += share * self.repeats
            if gathered > 1 - 1e-9:
                squares += (repeat - mean) ** 2
                repeat[:], gathered = 0, 0.0
        return mean, np.sqrt(squares / max(self.repeats - 1, 1))


def columns_of(table: Floats | Patches, columns: Sequence[int]) -> Floats | Patches:
    if not isinstance(table, Patches):
        return table[:, columns]
    if list(columns) == list(range(len(table.blocks[0]))):
        return table
    return Patches(
        [block[list(columns)] for block in table.blocks], table.block, table.row, table.column
    )
