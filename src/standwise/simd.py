"""Short vectors for Numba kernels, in portable LLVM types.

LLVM lowers them to AVX-512, AVX2 or NEON, whichever the machine has. Inside a kernel a vector
takes the usual operators, and a scalar operand is repeated in every lane. Nothing here checks
bounds. Numba's cache does not notice edits to this file: delete `__pycache__` after one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba import config, types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model

from standwise.arrays import Array
from standwise.compiled import kernel

Lanes = Any  # a vector, in a kernel's annotations
_INDEX = ir.IntType(32)
_FEATURES = (
    get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
# Of the machine that Numba compiles for. Its registers hold four times what AVX2's or NEON's do.
HAS_AVX512 = "+avx512f" in _FEATURES


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(name=f"Vector({element}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(picks))(picks))


def _operands(context: Any, builder: Any, vector: Vector, kinds: Any, values: Any) -> list[Any]:
    """The values as vectors, with scalars repeated in every lane."""
    blank = context.get_value_type(vector)(ir.Undefined)
    operands = []
    for kind, value in zip(kinds, values, strict=True):
        if not isinstance(kind, Vector):
            scalar = context.cast(builder, value, kind, vector.element)
            first = builder.insert_element(blank, scalar, _INDEX(0))
            value = _shuffle(builder, first, blank, [0] * vector.lanes)
        operands.append(value)
    return operands


def _define_operator(functions: list[Any], for_integers: str, for_floats: str = "") -> None:
    compares = for_integers in ("<", "<=", "==", ">=", ">")

    class Typing(templates.AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            vectors = {kind for kind in kinds if isinstance(kind, Vector)}
            if len(vectors) != 1:
                return None
            vector = vectors.pop()
            return (Vector(types.boolean, vector.lanes) if compares else vector)(*kinds)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = next(kind for kind in signature.args if isinstance(kind, Vector))
        operands = _operands(context, builder, vector, signature.args, values)
        floating = isinstance(vector.element, types.Float)
        if compares:
            compare = builder.fcmp_ordered if floating else builder.icmp_signed
            return compare(for_integers, *operands)
        return getattr(builder, for_floats if floating else for_integers)(*operands)

    for function in functions:
        templates.infer_global(function)(Typing)
        for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *kinds)(lower)


_define_operator([operator.add, operator.iadd], "add", "fadd")
_define_operator([operator.sub, operator.isub], "sub", "fsub")
_define_operator([operator.mul], "mul", "fmul")
_define_operator([operator.truediv], "", "fdiv")
_define_operator([operator.and_], "and_")
_define_operator([operator.or_], "or_")
_define_operator([operator.lshift], "shl")
_define_operator([operator.rshift], "ashr")
_define_operator([operator.lt], "<")
_define_operator([operator.le], "<=")
_define_operator([operator.eq], "==")
_define_operator([operator.ge], ">=")
_define_operator([operator.gt], ">")


def _instruction(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make a kernel function from a rule for its result type and code that emits it."""

    def define(emit: Callable[..., Any]) -> Any:
        def typing(_: Any, *kinds: Any) -> Any:
            def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
                values = cgutils.unpack_tuple(builder, packed[0])
                return emit(context, builder, signature.return_type, kinds, values)

            return result(*kinds)(types.StarArgTuple.from_types(kinds)), lower

        typing.__name__, typing.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(prefer_literal=True)(typing)

    return define


def _address(context: Any, builder: Any, kinds: Any, values: Any, vector_type: Any) -> Any:
    if kinds[0].layout != "C":
        raise TypeError("Vectors move to and from C-contiguous arrays only.")
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    offset = context.cast(builder, values[1], kinds[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer())


@_instruction(lambda array, offset, lanes: Vector(array.dtype, lanes.literal_value))
def load(context: Any, builder: Any, result: Vector, kinds: Any, values: Any) -> Any:
    """load(array, offset, lanes): a vector from a flat offset into an array."""
    address = _address(context, builder, kinds, values, context.get_value_type(result))
    return builder.load(address, align=1)


@_instruction(lambda array, offset, vector: types.none if array.dtype == vector.element else None)
def store(context: Any, builder: Any, result: Any, kinds: Any, values: Any) -> Any:
    """store(array, offset, vector): the reverse of load."""
    builder.store(values[2], _address(context, builder, kinds, values, values[2].type), align=1)
    return context.get_dummy_value()


@_instruction(lambda value, lanes: Vector(types.unliteral(value), lanes.literal_value))
def repeat(context: Any, builder: Any, result: Vector, kinds: Any, values: Any) -> Any:
    """repeat(value, lanes): a scalar in every lane."""
    return _operands(context, builder, result, kinds[:1], values[:1])[0]


@_instruction(lambda mask, chosen, other: chosen if isinstance(chosen, Vector) else other)
def where(context: Any, builder: Any, result: Vector, kinds: Any, values: Any) -> Any:
    """where(mask, chosen, other), as in NumPy."""
    return builder.select(*_operands(context, builder, result, kinds, values))


@_instruction(lambda vector, factor, term: vector)
def multiply_add(context: Any, builder: Any, result: Vector, kinds: Any, values: Any) -> Any:
    """multiply_add(vector, factor, term): one instruction where the machine has it."""
    operands = _operands(context, builder, result, kinds, values)
    shape = ir.FunctionType(operands[0].type, [operands[0].type] * 3)
    name = f"llvm.fmuladd.v{result.lanes}f{result.element.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), operands)


@_instruction(lambda vector, element: Vector(element.instance_type, vector.lanes))
def convert(context: Any, builder: Any, result: Vector, kinds: Any, values: Any) -> Any:
    """convert(vector, np.float32): the same numbers in another signed type, as astype does."""
    old, new = kinds[0].element, result.element
    wider = new.bitwidth > old.bitwidth
    if isinstance(old, types.Float) == isinstance(new, types.Float):
        names = ("fptrunc", "fpext") if isinstance(old, types.Float) else ("trunc", "sext")
        name = names[wider]
    else:
        name = "fptosi" if isinstance(old, types.Float) else "sitofp"
    return getattr(builder, name)(values[0], context.get_value_type(result))


@_instruction(lambda vector, element: Vector(element.instance_type, vector.lanes))
def reinterpret(context: Any, builder: Any, result: Vector, kinds: Any, values: Any) -> Any:
    """reinterpret(vector, np.int32): the same bits as another type, as view does."""
    return builder.bitcast(values[0], context.get_value_type(result))


@_instruction(lambda mask: types.uint64 if mask.lanes == 64 else None)
def to_bits(context: Any, builder: Any, result: Any, kinds: Any, values: Any) -> Any:
    """to_bits(mask): 64 booleans as one integer, lane 0 lowest."""
    return builder.bitcast(values[0], ir.IntType(64))


@_instruction(lambda bits: Vector(types.boolean, 64))
def from_bits(context: Any, builder: Any, result: Vector, kinds: Any, values: Any) -> Any:
    """from_bits(bits): the reverse of to_bits."""
    return builder.bitcast(values[0], context.get_value_type(result))


@_instruction(lambda vector, before: vector)
def running_sum(context: Any, builder: Any, result: Vector, kinds: Any, values: Any) -> Any:
    """running_sum(vector, before): integer cumulative sums, carried on from before's last lane."""
    total, lanes = values[0], result.lanes
    for step in (1 << power for power in range(lanes.bit_length() - 1)):
        picks = list(range(lanes - step, 2 * lanes - step))
        total = builder.add(total, _shuffle(builder, total.type(None), total, picks))
    return builder.add(total, _shuffle(builder, values[1], values[1], [lanes - 1] * lanes))


def _pairwise(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    lanes = vector.type.count
    while lanes := lanes // 2:
        halves = (list(range(start, start + lanes)) for start in (0, lanes))
        vector = combine(*(_shuffle(builder, vector, vector, half) for half in halves))
    return builder.extract_element(vector, _INDEX(0))


@_instruction(lambda vector: vector.element)
def lane_sum(context: Any, builder: Any, result: Any, kinds: Any, values: Any) -> Any:
    """lane_sum(vector): the sum of its floats, added pairwise."""
    return _pairwise(builder, values[0], builder.fadd)


@_instruction(lambda vector: vector.element)
def lane_max(context: Any, builder: Any, result: Any, kinds: Any, values: Any) -> Any:
    """lane_max(vector): the largest of its floats."""

    def larger(first: Any, second: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", first, second), first, second)

    return _pairwise(builder, values[0], larger)


@kernel
def aligned_zeros(size: int, dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    spare = np.zeros(size + 64, dtype)
    start = (64 - np.int64(spare.ctypes.data) % 64) % 64 // spare.itemsize
    return spare[start : start + size]
