"""Machine operations that Numba does not offer. None checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    """The address of `args[0][args[1]]`, as a pointer to `pointee`."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.int64)
    return builder.bitcast(builder.gep(array.data, [index]), pointee.as_pointer())


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])  # read, keep, data
        return context.get_dummy_value()

    return types.void(array, index), generate


@intrinsic
def load_eight(typing_context: Any, array: Any, index: Any) -> Any:
    """The eight bytes from `array[index]` on, as one uint64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _INT64), align=1)

    return types.uint64(array, index), generate


@intrinsic
def store_eight(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a uint64 over the eight bytes from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args, _INT64), align=1)
        return context.get_dummy_value()

    return types.void(array, index, types.uint64), generate


@intrinsic
def choose(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true if condition else if_false` for integers, as an int64 and without a branch.

    LLVM otherwise turns a choice that depends on a load back into a branch.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = (context.cast(builder, args[i], signature.args[i], types.int64) for i in (1, 2))
        result = builder.select(args[0], *values)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return types.int64(types.boolean, if_true, if_false), generate


SCAN_WIDTH = 8


@intrinsic
def scan(typing_context: Any, array: Any, start: Any, length: Any, value: Any) -> Any:
    """The place of `value` in the int32 `array[start:start + length]`, by one vector comparison.

    `length` is at most `SCAN_WIDTH`, which is also the result if the value is absent.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, flags = ir.VectorType(_INT32, SCAN_WIDTH), ir.VectorType(ir.IntType(1), SCAN_WIDTH)

        def spread(position: int) -> Any:
            scalar = context.cast(builder, args[position], signature.args[position], types.int32)
            single = builder.insert_element(vector(None), scalar, _INT32(0))
            return builder.shuffle_vector(single, single, vector(None))

        address = _address(context, builder, signature, args, vector)
        inside = builder.icmp_signed("<", vector(list(range(SCAN_WIDTH))), spread(2))
        kind = ir.FunctionType(vector, [address.type, _INT32, flags, vector])
        name = f"llvm.masked.load.v{SCAN_WIDTH}i32.p0"
        load = cgutils.get_or_insert_function(builder.module, kind, name)
        words = builder.call(load, [address, _INT32(4), inside, vector(None)])
        equal = builder.and_(builder.icmp_signed("==", words, spread(3)), inside)
        place = builder.cttz(builder.bitcast(equal, ir.IntType(SCAN_WIDTH)), cgutils.false_bit)
        return builder.zext(place, _INT32)

    return types.uint32(array, start, length, value), generate
