"""Arithmetic that users type, parsed and computed on arrays. Nothing is passed to `eval`."""

import ast
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from standwise.arrays import Floats
from standwise.errors import StandwiseError, listed

MAX_LENGTH = 10_000
MAX_DEPTH = 100
OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs,
    "exp": np.exp,
    "ln": np.log,
    "log": np.log,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "min": np.minimum,
    "max": np.maximum,
    "sum": np.add,
}
Step = Callable[[Mapping[str, Any]], Any]


class Formula:
    """Numbers, names, + - * / ^, brackets, and the functions in FUNCTIONS.

    >>> Formula("(nir - red) / (nir + red)")({"nir": np.array([3.0, 0]), "red": np.array([1.0, 0])})
    array([0.5, nan])
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: list[str] = []  # in order of first use
        if len(text) > MAX_LENGTH:
            raise StandwiseError(f"A formula can have {MAX_LENGTH} characters at most.")
        try:
            tree = ast.parse(text.strip().replace("^", "**"), mode="eval")
        except SyntaxError, ValueError, RecursionError, MemoryError:
            raise self._fault("check its brackets and operators") from None
        self._compute = self._step(tree.body, 0)

    def __call__(self, values: Mapping[str, Any]) -> Floats:
        """The result, with NaN wherever it is undefined, as for a zero denominator."""
        with np.errstate(all="ignore"):
            result = self._compute(values)
            return np.where(np.isfinite(result), result, np.nan)

    def _fault(self, remedy: str) -> StandwiseError:
        return StandwiseError(f"The formula '{self.text}' cannot be read: {remedy}.")

    def _step(self, node: ast.expr, depth: int) -> Step:
        if depth > MAX_DEPTH:
            raise self._fault("it is nested too deeply")
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e38:
                return lambda values: float(number)
            case ast.Name(id=name) | ast.Attribute(value=ast.Name(), attr=name):
                name = ast.unparse(node)  # a layer's band is written layer.band
                if name not in self.names:
                    self.names.append(name)
                return lambda values: values[name]
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                function, operands = OPERATORS[type(operator)], [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                function, operands = OPERATORS[type(sign)], [operand]
            case ast.Call(ast.Name(id=name), operands, []) if name.lower() in FUNCTIONS:
                function = FUNCTIONS[name.lower()]
                if min(len(operands), 2) != function.nin:
                    raise self._fault(f"{name} has the wrong number of arguments")
            case _:
                raise self._fault(f"use numbers, names, + - * / ^ and {listed(FUNCTIONS)}")
        steps = [self._step(operand, depth + 1) for operand in operands]
        if function.nin == 1:
            return lambda values: function(steps[0](values))
        return lambda values: reduce(function, (step(values) for step in steps))
