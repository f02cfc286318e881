"""Traces the functions that algorithms give to operators.

Such a function is a closure. It indexes the fields that it closes over by vertex, as in
``distance[u] + weight``. Those fields, and the ints and floats that it closes over, are passed to
the kernel at each call, so the function is traced and compiled only once. It may also close over
other such functions, and over bools, strings and None, which are constants like its globals.

A function that returns None or False gives nothing, and one that returns True gives 1.
"""

import struct
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from types import CellType, FunctionType
from typing import Any, Literal, NamedTuple

import numpy as np

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.compiler.expression import Node, Symbol, cast, explore

Merge = Literal["sum", "min", "first"]
VertexFunction = Callable[..., Any]  # (v)
EdgeFunction = Callable[[Any, Any, Any], Any]  # (u, v, weight): what u offers v
BIT = "bit"  # the dtype of a set of vertices
TOTALS = 3  # that a vertex function may return
PARAMETERS = ("a", "b")  # of every traced function, before the weight: (v, a level) or (u, v)

_FLOAT, _WORD = struct.Struct("d"), struct.Struct("q")


class Field:
    """A value for each vertex, on a device. ``merge`` says how it takes the offers of an advance.

    Floats that are merged by ``"min"`` must not be negative, because their bits are compared.
    """

    def __init__(self, array: DeviceArray, address: int, dtype: str, merge: Merge | None) -> None:
        self.array, self.address, self.dtype, self.merge = array, address, dtype, merge

    def __getitem__(self, vertex: Any) -> Any:
        raise TypeError("only a function that is given to an operator can read a field")

    def __setitem__(self, vertex: Any, value: Any) -> None:
        raise TypeError("only a function that is given to an operator can write a field")

    def was_written(self) -> None:
        """Operators call this, for what is derived from the values."""


class Signature(NamedTuple):
    """How an operator calls a function."""

    arguments: int  # the first of `PARAMETERS` and the weight
    dtype: str = "int64"  # of the results
    results: int = 1
    weight: str | None = None  # its dtype. Without one, it is 1.
    as_bits: bool = False  # whether float64 results are given as int64

    @property
    def result_dtype(self) -> str:
        return "int64" if self.as_bits else self.dtype


class Slot(NamedTuple):
    """Something that a function closes over, and is passed as an 8-byte word."""

    dtype: str
    is_field: bool


class Leaf(NamedTuple):
    """The end of one way through a function. Its writes come after all its reads."""

    writes: tuple[tuple[int, Node], ...]  # slots, and their values at the function's own vertex
    results: tuple[Node, ...] | None


class Branch(NamedTuple):
    condition: Node
    yes: "Branch | Leaf"
    no: "Branch | Leaf"


@dataclass(frozen=True, eq=False)
class TracedFunction:
    signature: Signature
    slots: tuple[Slot, ...]
    body: Branch | Leaf
    written: frozenset[int]  # slots


class Call(NamedTuple):
    """A traced function, with what it closes over this time."""

    traced: TracedFunction
    values: list[Field | int]

    @property
    def written(self) -> list[Any]:
        return [self.values[slot] for slot in self.traced.written]

    def words(self, moved: Mapping[Field, int] | None = None) -> tuple[int, ...]:
        """For the kernel: at least one. ``moved`` has the addresses of copies of the fields."""
        return tuple(
            each if isinstance(each, int) else moved[each] if moved else each.address
            for each in self.values
        ) or (0,)


_traced: dict[Hashable, TracedFunction] = {}  # only gimv's own algorithms add to it


def bind(function: Callable[..., Any], signature: Signature) -> Call:
    values: list[Field | int] = []
    key = _shape(function, values), signature
    if (traced := _traced.get(key)) is None:
        traced = _traced.setdefault(key, _trace(function, signature))
    return Call(traced, values)


def _shape(value: Any, values: list[Field | int]) -> Hashable:
    """All that decides the code. What is passed instead is added to ``values``."""
    if isinstance(value, Field):
        if value in values:
            return values.index(value)
        values.append(value)
        return value.dtype
    if isinstance(value, FunctionType):
        cells = value.__closure__ or ()
        return value.__code__, *[_shape(cell.cell_contents, values) for cell in cells]
    if value is None or isinstance(value, bool | str):
        return (value,)
    if isinstance(value, int | np.integer):
        values.append(int(value))
        return int
    if isinstance(value, float | np.floating):
        values.append(_WORD.unpack(_FLOAT.pack(value))[0])
        return float
    raise TypeError(f"an operator's function cannot close over a {type(value).__name__}")


class _Tracer:
    """Makes a copy of a function that closes over symbols, in the order of `_shape`."""

    def __init__(self, may_write: bool) -> None:
        self.slots: list[Slot] = []
        self.writes: dict[int, Node] = {}  # on the way that is being followed
        self.written: set[int] = set()
        self.own_vertex = Node("input", "int64", value=PARAMETERS[0]) if may_write else None
        self._fields: dict[Field, _TracedField] = {}

    def stand_in(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            cells = tuple(CellType(self.stand_in(c.cell_contents)) for c in value.__closure__ or ())
            return FunctionType(value.__code__, value.__globals__, None, value.__defaults__, cells)
        if value is None or isinstance(value, bool | str):
            return value
        if isinstance(value, Field):
            if value not in self._fields:
                self._fields[value] = _TracedField(self, len(self.slots), value.dtype)
                self.slots.append(Slot(value.dtype, True))
            return self._fields[value]
        self.slots.append(
            Slot("int64" if isinstance(value, int | np.integer) else "float64", False)
        )
        return Symbol(Node("input", self.slots[-1].dtype, value=len(self.slots) - 1))


class _TracedField:
    def __init__(self, tracer: _Tracer, slot: int, dtype: str) -> None:
        self._tracer, self._slot, self._dtype = tracer, slot, "bool" if dtype == BIT else dtype

    def __getitem__(self, vertex: Any) -> Symbol:
        index, tracer = cast(vertex, "int64"), self._tracer
        if index is tracer.own_vertex and self._slot in tracer.writes:
            return Symbol(tracer.writes[self._slot])
        return Symbol(Node("input", self._dtype, (index,), self._slot))

    def __setitem__(self, vertex: Any, value: Any) -> None:
        if cast(vertex, "int64") is not self._tracer.own_vertex:
            raise TypeError("only a vertex function can write a field, and only at its own vertex")
        self._tracer.writes[self._slot] = cast(value, self._dtype)
        self._tracer.written.add(self._slot)


def _trace(function: Callable[..., Any], signature: Signature) -> TracedFunction:
    tracer = _Tracer(may_write=signature.arguments <= len(PARAMETERS))
    copy = tracer.stand_in(function)
    weight = Symbol(Node("input", signature.weight, value="weight")) if signature.weight else 1
    arguments = [*(Symbol(Node("input", "int64", value=name)) for name in PARAMETERS), weight]

    def follow() -> Branch | Leaf:
        tracer.writes = {}
        given = copy(*arguments[: signature.arguments])
        if isinstance(given, bool) or (isinstance(given, Symbol) and given.node.dtype == "bool"):
            given = 1 if given else None
        results = None if given is None else _results(given, signature)
        return Leaf(tuple(tracer.writes.items()), results)

    body = explore(follow, Branch)
    return TracedFunction(signature, tuple(tracer.slots), body, frozenset(tracer.written))


def _results(given: Any, signature: Signature) -> tuple[Node, ...]:
    values = given if isinstance(given, tuple) else (given,)
    if (lacking := signature.results - len(values)) < 0:
        raise TypeError(f"an operator's function returns over {signature.results} values")
    nodes = [cast(value, signature.dtype) for value in (*values, *[0] * lacking)]
    return tuple(Node("bits", "int64", (node,)) if signature.as_bits else node for node in nodes)
