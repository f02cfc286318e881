"""The raw pointers, atomics and prefetch that Numba lacks."""

from collections.abc import Callable
from typing import Any

from gimv.tasks.compiler.jit.source import cgutils, intrinsic, ir, types


@intrinsic
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    """``pointer(address, np.float32)[i]``: no bounds, no negative indices, no reference counts."""
    result = types.CPointer(dtype.instance_type)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, dtype), generate


def _atomic(signed: str, unsigned: str, real: str) -> Callable[..., Any]:
    """``function(base, index, operand)`` changes ``base[index]``, and returns what it held.

    The arguments are LLVM's names of the operation for each kind of number.
    """

    def typed(_: Any, base: Any, index: Any, operand: Any) -> Any:
        is_real = isinstance(base.dtype, types.Float)
        operation = real if is_real else signed if base.dtype.signed else unsigned

        def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
            place = builder.gep(arguments[0], [arguments[1]])
            return builder.atomic_rmw(operation, place, arguments[2], "acq_rel")

        return base.dtype(base, types.int64, base.dtype), generate

    return intrinsic(typed)


fetch_add = _atomic("add", "add", "fadd")
fetch_or = _atomic("or", "or", "or")
fetch_min = _atomic("min", "umin", "fmin")


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The number of zeros below the lowest one: 64 if there is none."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


@intrinsic
def reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    """The same bits as another type of the same size."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(dtype.instance_type))

    return dtype.instance_type(value, dtype), generate


@intrinsic
def compare_and_swap(_: Any, base: Any, index: Any, expected: Any, desired: Any) -> Any:
    """Atomically replace ``base[index]`` if it holds ``expected``, and say whether it did."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        place = builder.gep(arguments[0], [arguments[1]])
        outcome = builder.cmpxchg(place, arguments[2], arguments[3], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(base, types.int64, base.dtype, base.dtype), generate


@intrinsic
def prefetch(_: Any, base: Any, index: Any) -> Any:
    """Start bringing ``base[index]`` into the cache. The address need not be valid."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        word, place = ir.IntType(32), builder.gep(arguments[0], [arguments[1]])
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for_reading, into_l2, data = word(0), word(2), word(1)
        builder.call(
            function, [builder.bitcast(place, cgutils.voidptr_t), for_reading, into_l2, data]
        )

    return types.void(base, types.int64), generate


@intrinsic
def call_address(_: Any, address: Any, first: Any, second: Any, third: Any) -> Any:
    """Call a C function of up to three words, and return the low half of any result."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [ir.IntType(64)] * 3)
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.int32(*[types.int64] * 4), generate
