"""Treats tuples as vectors, which Numba would take a lane at a time.

LLVM splits a vector that is wider than the CPU's, and spells out an operation that it lacks.
"""

from collections.abc import Callable, Iterable
from typing import Any

from gimv.tasks.compiler.jit.source import cgutils, intrinsic, ir, types


def _to_vector(builder: Any, lanes: Any) -> Any:
    vector = ir.VectorType(lanes.type.element, lanes.type.count)(ir.Undefined)
    for index, lane in enumerate(cgutils.unpack_tuple(builder, lanes)):
        vector = builder.insert_element(vector, lane, ir.IntType(32)(index))
    return vector


def _to_tuple(builder: Any, vector: Any) -> Any:
    indices = map(ir.IntType(32), range(vector.type.count))
    return cgutils.pack_array(builder, [builder.extract_element(vector, each) for each in indices])


def _place(builder: Any, base: Any, index: Any, lanes: Any) -> Any:
    kind = ir.VectorType(lanes.type.element, lanes.type.count)
    return builder.bitcast(builder.gep(base, [index]), kind.as_pointer())


def _shuffle(builder: Any, left: Any, right: Any, places: Iterable[int]) -> Any:
    listed = list(places)
    return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(listed))(listed))


@intrinsic
def load_lanes(_: Any, base: Any, index: Any, like: Any) -> Any:
    """A tuple as long as ``like``, from ``base[index]`` on."""
    result = types.UniTuple(base.dtype, len(like))

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        place = _place(builder, arguments[0], arguments[1], context.get_constant_undef(result))
        return _to_tuple(builder, builder.load(place, align=1))

    return result(base, types.int64, like), generate


@intrinsic
def store_lanes(_: Any, base: Any, index: Any, lanes: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        builder.store(_to_vector(builder, arguments[2]), _place(builder, *arguments), align=4)

    return types.void(base, types.int64, lanes), generate


def _lane_by_lane(instruction: str) -> Callable[..., Any]:
    def typed(_: Any, left: Any, right: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
            vectors = (_to_vector(builder, each) for each in arguments)
            return _to_tuple(builder, getattr(builder, instruction)(*vectors))

        return left(left, right), generate

    return intrinsic(typed)


add_lanes, multiply_lanes = _lane_by_lane("fadd"), _lane_by_lane("fmul")


@intrinsic
def add_pairs(_: Any, left: Any, right: Any) -> Any:
    """The sums of each two neighbours, first in ``left`` and then in ``right``."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        a, b = (_to_vector(builder, each) for each in arguments)
        halves = (_shuffle(builder, a, b, range(odd, 2 * left.count, 2)) for odd in (0, 1))
        return _to_tuple(builder, builder.fadd(*halves))

    return left(left, right), generate


@intrinsic
def add_up(_: Any, lanes: Any) -> Any:
    """The sum of a power of two of floats."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        vector = _to_vector(builder, arguments[0])
        while half := vector.type.count // 2:
            parts = (_shuffle(builder, vector, vector, range(at, at + half)) for at in (0, half))
            vector = builder.fadd(*parts)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return lanes.dtype(lanes), generate


@intrinsic
def gather(_: Any, base: Any, places: Any) -> Any:
    """The floats ``base[place]`` for unsigned places under 2^31, or 0 for one of all ones."""
    count, bits = places.count, base.dtype.bitwidth

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        indices, element = _to_vector(builder, arguments[1]), context.get_value_type(base.dtype)
        wanted = builder.icmp_unsigned("!=", indices, indices.type([-1] * count))
        wide = builder.zext(indices, ir.VectorType(ir.IntType(32), count))
        pointers = builder.gep(arguments[0], [wide], source_etype=element)
        pointers.type = ir.VectorType(arguments[0].type, count)  # llvmlite infers one pointer
        given = pointers, ir.IntType(32)(bits // 8), wanted, ir.VectorType(element, count)(None)
        function = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(given[-1].type, [each.type for each in given]),
            f"llvm.masked.gather.v{count}f{bits}.v{count}p0",
        )
        return _to_tuple(builder, builder.call(function, given))

    return types.UniTuple(base.dtype, count)(base, places), generate
