"""Loads, stores and adds tuples as vectors, which Numba would take a lane at a time."""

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


@intrinsic
def load_lanes(_: Any, base: Any, index: Any, like: Any) -> Any:
    """A tuple as long as ``like``, from ``base[index]`` on."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _to_tuple(builder, builder.load(_place(builder, *arguments), align=4))

    return like(base, types.int64, like), generate


@intrinsic
def store_lanes(_: Any, base: Any, index: Any, lanes: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        builder.store(_to_vector(builder, arguments[2]), _place(builder, *arguments), align=4)

    return types.void(base, types.int64, lanes), generate


@intrinsic
def add_lanes(_: Any, left: Any, right: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        vectors = (_to_vector(builder, each) for each in arguments)
        return _to_tuple(builder, builder.fadd(*vectors))

    return left(left, right), generate
