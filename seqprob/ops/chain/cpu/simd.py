"""A Numba type for eight floats in vector registers, with arithmetic, loads and stores.

LLVM's loop vectoriser will not keep a tile of accumulators in registers, and has no vector `exp`.
These primitives emit portable LLVM vector code. Scalars broadcast, and float32 widens when it
meets float64. Loads and stores index an array's flat data, and check nothing.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


class Emitter:
    """One call of a primitive: its arguments as LLVM values, and helpers that emit code."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds, self.values, self.result = signature.args, values, signature.return_type

    def vector(self, argument: int, dtype: Any = None) -> Any:
        """An argument as a vector of `dtype`, which is the result's unless given."""
        kind, value, dtype = self.kinds[argument], self.values[argument], dtype or self.result.dtype
        if not isinstance(kind, Vector):
            return self.broadcast(self.context.cast(self.builder, value, kind, dtype))
        if kind.dtype == dtype:
            return value
        convert = self.builder.fpext if dtype == types.float64 else self.builder.fptrunc
        return convert(value, self.context.get_value_type(Vector(dtype)))

    def integer(self, argument: int) -> Any:
        value, kind = self.values[argument], self.kinds[argument]
        return self.context.cast(self.builder, value, kind, types.int64)

    def broadcast(self, scalar: Any) -> Any:
        empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
        return self.shuffle(self.builder.insert_element(empty, scalar, _I32(0)), [0] * LANES)

    def shuffle(self, vector: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(lanes))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return self.call(f"llvm.fmuladd.{_suffix(a.type)}", a.type, a, b, c)

    def pick(self, comparison: str, a: Any, b: Any) -> Any:
        """`a` where it compares so with `b`, else `b`: one instruction on x86."""
        return self.builder.select(self.builder.fcmp_ordered(comparison, a, b), a, b)

    def element(self, offset: Any) -> Any:
        """The address of an element of the first argument, an array."""
        array = self.context.make_array(self.kinds[0])(self.context, self.builder, self.values[0])
        return self.builder.gep(array.data, [offset], inbounds=True)

    def address(self) -> Any:
        """The address of the vector that the first two arguments, array and offset, name."""
        vector = self.context.get_value_type(Vector(self.kinds[0].dtype))
        return self.builder.bitcast(self.element(self.integer(1)), vector.as_pointer())

    def leading(self, count: Any) -> Any:
        """The mask of the first `count` lanes."""
        lanes = ir.VectorType(_I32, LANES)(list(range(LANES)))
        return self.builder.icmp_signed("<", lanes, self.broadcast(self.builder.trunc(count, _I32)))

    def fold(self, combine: Callable[[Any, Any], Any]) -> Any:
        vector = self.values[0]
        while half := vector.type.count // 2:
            low, high = list(range(half)), list(range(half, 2 * half))
            vector = combine(self.shuffle(vector, low), self.shuffle(vector, high))
        return self.builder.extract_element(vector, _I32(0))


def _suffix(vector: Any) -> str:
    return f"v{LANES}f{64 if vector.element == ir.DoubleType() else 32}"


def _widest(*kinds: Any) -> Vector:
    return Vector(max({kind.dtype for kind in kinds if isinstance(kind, Vector)}))


def _first_vector(first: Any, *_: Any) -> Vector:
    return Vector(first.dtype)


def primitive(result: Any) -> Callable[[Callable[[Emitter], Any]], Any]:
    """Make a function for kernels from one that emits its code.

    `result` is a Numba type, or a function from the arguments' types to one.
    """

    def define(emit: Callable[[Emitter], Any]) -> Any:
        def stub(*arguments: Any) -> Any:
            raise TypeError(f"{emit.__name__} runs only inside a kernel")

        def typer(a: Any = None, b: Any = None, c: Any = None, d: Any = None) -> Any:
            kinds = [kind for kind in (a, b, c, d) if kind is not None]
            return (result if isinstance(result, types.Type) else result(*kinds))(*kinds)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(Emitter(context, builder, signature, values))
            return context.get_dummy_value() if result is types.none else value

        stub.__name__, stub.__doc__ = emit.__name__, emit.__doc__
        type_callable(stub)(lambda context: typer)
        lower_builtin(stub, types.VarArg(types.Any))(lower)
        return stub

    return define


def _define_operator(function: Any, instruction: str) -> None:
    compares = instruction in ("<", ">", "==")

    def typer(a: Any, b: Any) -> Any:
        if not isinstance(a, Vector):
            return None
        return Vector(types.boolean) if compares else _widest(a, b)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code, dtype = Emitter(context, builder, signature, values), _widest(*signature.args).dtype
        a, b = code.vector(0, dtype), code.vector(1, dtype)
        if compares:
            return builder.fcmp_ordered(instruction, a, b)
        return getattr(builder, instruction)(a, b)

    type_callable(function)(lambda context: typer)
    for second in (Vector, types.Number):
        lower_builtin(function, Vector, second)(lower)


for _function, _instruction in {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
    operator.and_: "and_",
    operator.lt: "<",
    operator.gt: ">",
    operator.eq: "==",
}.items():
    _define_operator(_function, _instruction)


@primitive(types.int64)
def entry(code: Emitter) -> Any:
    """`entry(array, at)`: one integer, without the instructions that allow for a negative index."""
    value = code.builder.load(code.element(code.integer(1)))
    return code.context.cast(code.builder, value, code.kinds[0].dtype, types.int64)


@primitive(_first_vector)
def load(code: Emitter) -> Any:
    """`load(array, at)`: the lanes from flat index `at`."""
    return code.builder.load(code.address(), align=4)


@primitive(_first_vector)
def load_one(code: Emitter) -> Any:
    """`load_one(array, at)`: one element, in every lane."""
    return code.broadcast(code.builder.load(code.element(code.integer(1))))


@primitive(_first_vector)
def load_scores(code: Emitter) -> Any:
    """`load_scores(array, at, count)`: `load`, with `-inf` unread in the lanes from `count` on."""
    vector = code.context.get_value_type(code.result)
    arguments = code.address(), _I32(4), code.leading(code.integer(2)), vector(float("-inf"))
    return code.call(f"llvm.masked.load.{_suffix(vector)}.p0", vector, *arguments)


@primitive(_first_vector)
def gather_scores(code: Emitter) -> Any:
    """`gather_scores(array, at, count, stride)`: `load_scores` of lanes that lie apart."""
    builder, at, count, stride = code.builder, code.integer(1), code.integer(2), code.integer(3)
    vector = nothing = code.context.get_value_type(code.result)(float("-inf"))
    for lane in map(_I64, range(LANES)):
        step = builder.select(builder.icmp_signed("<", lane, count), lane, _I64(0))
        value = builder.load(code.element(builder.add(at, builder.mul(step, stride))))
        vector = builder.insert_element(vector, value, lane)
    return builder.select(code.leading(count), vector, nothing)


@primitive(types.none)
def store(code: Emitter) -> None:
    """`store(array, at, vector)`, converting to the array's dtype."""
    code.builder.store(code.vector(2, code.kinds[0].dtype), code.address(), align=4)


@primitive(types.none)
def store_part(code: Emitter) -> None:
    """`store_part(array, at, vector, count)`: `store` of the first `count` lanes."""
    vector, count = code.vector(2, code.kinds[0].dtype), code.integer(3)
    # Masked stores are slow on AMD.
    with code.builder.if_else(code.builder.icmp_signed(">=", count, _I64(LANES))) as (whole, part):
        with whole:
            code.builder.store(vector, code.address(), align=4)
        with part:
            arguments = vector, code.address(), _I32(4), code.leading(count)
            code.call(f"llvm.masked.store.{_suffix(vector.type)}.p0", ir.VoidType(), *arguments)


@primitive(_first_vector)
def like(code: Emitter) -> Any:
    """`like(model, value)`: a scalar or vector, as a vector with an array's or vector's dtype."""
    return code.vector(1)


@primitive(_first_vector)
def spread(code: Emitter) -> Any:
    """`spread(vector, lane)`: one lane, in every lane."""
    return code.broadcast(code.builder.extract_element(code.values[0], code.integer(1)))


@primitive(_widest)
def maximum(code: Emitter) -> Any:
    """`maximum(a, b)`, which is `b` where either is NaN."""
    return code.pick(">", code.vector(0), code.vector(1))


@primitive(_widest)
def minimum(code: Emitter) -> Any:
    """`minimum(a, b)`, which is `b` where either is NaN."""
    return code.pick("<", code.vector(0), code.vector(1))


@primitive(_widest)
def add_product(code: Emitter) -> Any:
    """`add_product(total, a, b)`: total + a * b."""
    return code.fma(code.vector(1), code.vector(2), code.vector(0))


@primitive(_widest)
def max_sum(code: Emitter) -> Any:
    """`max_sum(best, a, b)`: max(best, a + b)."""
    return code.pick(">", code.builder.fadd(code.vector(1), code.vector(2)), code.vector(0))


@primitive(lambda mask, a, b: _widest(a, b))
def where(code: Emitter) -> Any:
    """`where(mask, a, b)`."""
    return code.builder.select(code.values[0], code.vector(1), code.vector(2))


@primitive(types.boolean)
def any_lane(code: Emitter) -> Any:
    """`any_lane(mask)`."""
    bits = code.builder.bitcast(code.values[0], ir.IntType(LANES))
    return code.builder.icmp_unsigned("!=", bits, bits.type(0))


@primitive(lambda vector: vector.dtype)
def lane_max(code: Emitter) -> Any:
    """`lane_max(vector)`."""
    return code.fold(lambda a, b: code.pick(">", a, b))


@primitive(lambda vector: vector.dtype)
def lane_sum(code: Emitter) -> Any:
    """`lane_sum(vector)`."""
    return code.fold(code.builder.fadd)
