"""The base of everything that a model file stores: frozen, checked, and free to hold arrays."""

from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def require(condition: object, fault: str) -> None:
    """For validators, which report a ValueError with the field that it came from."""
    if not condition:
        raise ValueError(fault)


def _array_of(dtype: type[np.generic]) -> PlainValidator:
    def check(value: Any) -> NDArray[Any]:
        require(isinstance(value, np.ndarray), "expected an array")
        require(np.can_cast(value.dtype, dtype, "same_kind"), f"expected {dtype.__name__} values")
        array = np.ascontiguousarray(value, dtype)
        require(np.isfinite(array).all(), "expected finite values")
        return array

    return PlainValidator(check)


Int32s = Annotated[NDArray[Any], _array_of(np.int32)]
Float32s = Annotated[NDArray[Any], _array_of(np.float32)]
Float64s = Annotated[NDArray[Any], _array_of(np.float64)]


def by_kind(kinds: Iterable[type[Value]]) -> BeforeValidator:
    """For a field that holds one of several classes, told apart by their `kind`."""

    def choose(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        for kind in kinds:
            if kind.model_fields["kind"].default == value.get("kind"):
                return kind.model_validate(value)
        raise ValueError(f"unknown kind {value.get('kind')!r}")

    return BeforeValidator(choose)
