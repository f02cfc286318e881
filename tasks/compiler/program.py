"""A sweep program: one GIM-V algorithm, written once in Python for every kind of worker."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.expression import Lanes, Node, Symbol, cast, select, trace

Reduction = Literal["sum", "min", "max", "or", "and"]
Function = Callable[..., Any]
Tracer = Callable[[str, Callable[[], Any], str, int], tuple[Node, ...]]  # as `trace`
# Attributes of ``v`` that are int64 whatever the program's type. The second is a parameter.
ITERATION, SEED = "the iteration", "the seed"
POSITION: Any = Symbol(Node("input", "int64", value=("v", 0)))  # of the vertex that is updated
_fixed: dict[Hashable, "Traced"] = {}


class GraphArray(Enum):
    """Per-vertex arrays that a worker derives from its own copy of the graph."""

    OUT_WEIGHT = "out_weight"  # the out-degree, when the program uses no weights
    OUT_DEGREE = "out_degree"
    IN_DEGREE = "in_degree"
    RANK = "rank"


@dataclass(frozen=True)
class SparseArray:
    """A per-vertex array that is zero except at some ranks."""

    ranks: HostArray | slice
    values: HostArray


@dataclass(frozen=True)
class Traced:
    """A program as expressions: all that decides the source of its kernels."""

    dtype: str
    width: int
    weighted: bool
    combine_all: Reduction
    identity: int | float
    scalars: int  # the parameters, then the sums
    arrays: int
    initial: tuple[Node, ...]
    send: tuple[Node, ...]
    combine2: tuple[Node, ...]
    assign: tuple[Node, ...]
    terms: tuple[Node, ...]

    @property
    def value_bytes(self) -> int:
        return self.width * np.dtype(self.dtype).itemsize

    @property
    def sweeping(self) -> Hashable:
        """All that decides what a sweep computes."""
        return self.dtype, self.width, self.weighted, self.combine2, self.combine_all

    @property
    def is_product(self) -> bool:
        """Whether a sweep is the ordinary product of the matrix and a vector of floats."""
        if self.width > 1 or self.combine_all != "sum" or not self.dtype.startswith("float"):
            return False
        sent, weight = (Node("input", self.dtype, value=(kind, 0)) for kind in ("sent", "weight"))
        weight = weight if self.weighted else cast(1, self.dtype)
        products = [Node("*", self.dtype, pair) for pair in ((weight, sent), (sent, weight))]
        return self.combine2[0] in [*products, *[sent] * (not self.weighted)]

    def inputs(self, terms: tuple[Node, ...] | None = None) -> set[tuple[str, int]]:
        """The kind and the index of each one that the functions read, with all or some terms."""
        terms = self.terms if terms is None else terms
        waiting = [*self.initial, *self.send, *self.combine2, *self.assign, *terms]
        seen: set[Node] = set()
        while waiting:
            if (node := waiting.pop()) not in seen:
                seen.add(node)
                waiting += node.operands
        return {node.value for node in seen if node.op == "input"}


@dataclass(frozen=True)
class TracedAhead(Traced):
    """A class apart, because checkpoints digest the fields of `Traced`."""

    ahead_value: tuple[Node, ...]
    ahead_sent: tuple[Node, ...]
    ahead_terms: tuple[Node, ...]


class Ahead(NamedTuple):
    """What a vertex keeps, what it sends, and what it adds to each sum."""

    value: Any
    sent: Any
    terms: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class SweepProgram:
    """Each iteration computes, for every vertex ``i``::

        combined = combine_all(combine2(weight, send(value[j], v[j])) for each arc j -> i)
        new[i] = assign(value[i], combined, v[i])

    starting from ``initial(v[i])``. ``v`` has an attribute for each of ``arrays`` (that vertex's
    element) and ``parameters``. Each of ``sums`` is a function ``(old, new, v)`` that is totalled
    over the vertices in float64, and ``v`` has the previous iteration's totals. Only ``assign``
    can rely on them: the others see 0 when a run starts or resumes.
    ``residual`` turns the totals into the number that is compared with the tolerance. NaN ends
    the run.
    Naming a sum that it is never under, as ``residual_floor``, lets a GPU run on without asking.

    A value is a number, or a NumPy vector of them when ``width`` is more than 1.

    If the program ``counts``, ``v`` has `ITERATION`: the number of the iteration that computes
    the new value, or 0 for the initial one. It is kept as a last sum, so that it reaches every
    worker as the others do, and advances on a GPU that runs on without asking.

    With ``ahead``, what a vertex sends need not follow from its value, so that a method can keep
    two iterates. It takes ``(old, new, sent, v)``, where ``sent`` is what the vertex last sent, and
    decides for ``send`` and ``sums`` except at the start and at isolated vertices. While the sum
    that ``rising`` names is not 0, a residual that does not fall is no sign of a stall.

    A program ``is_fixed`` if its functions follow from its types and the names in it, whatever its
    parameters' values. It is then traced once in a process.
    """

    name: str
    dtype: str
    width: int = 1
    weighted: bool = False
    initial: Function
    send: Function = lambda value, v: value
    combine2: Function
    combine_all: Reduction
    assign: Function
    sums: Mapping[str, Function]
    residual: Callable[[Any], float]
    residual_floor: str | None = None
    arrays: Mapping[str, GraphArray | SparseArray] = field(default_factory=dict)
    parameters: Mapping[str, float] = field(default_factory=dict)
    counts: bool = False
    ahead: Callable[..., Ahead] | None = None
    rising: str | None = None
    is_fixed: bool = False

    @property
    def all_sums(self) -> Mapping[str, Function]:
        return {**self.sums, ITERATION: _next_iteration} if self.counts else self.sums

    @property
    def identity(self) -> int | float:
        """What ``combine_all`` gives a vertex that no arc enters."""
        if self.combine_all in ("sum", "or"):
            return 0
        if self.dtype.startswith("float"):
            return np.inf if self.combine_all == "min" else -np.inf
        if self.combine_all == "and":
            return int(~np.zeros((), self.dtype))
        limits = np.iinfo(self.dtype)
        return limits.max if self.combine_all == "min" else limits.min

    def trace(self, tracer: Tracer = trace) -> Traced:
        if not self.is_fixed:
            return self._trace(tracer)
        names = map(tuple, (self.arrays, self.parameters, self.all_sums))
        key = tracer, self.name, self.dtype, self.width, self.weighted, *names
        return _fixed.get(key) or _fixed.setdefault(key, self._trace(tracer))

    def _trace(self, tracer: Tracer) -> Traced:
        dtype, width, sums = self.dtype, self.width, self.all_sums
        real = dtype if dtype.startswith("float") else "float64"

        def symbol(kind: str, index: int, stored: str, used: str) -> Symbol:
            node = Node("input", stored, value=(kind, index))
            return Symbol(node if stored == used else Node("cast", used, (node,)))

        def value(kind: str) -> Any:
            lanes = [symbol(kind, lane, dtype, dtype) for lane in range(width)]
            return lanes[0] if width == 1 else np.array(lanes, dtype=object).view(Lanes)

        def scalar(index: int, name: str) -> Symbol:
            whole = name in (ITERATION, SEED)
            return symbol("scalar", index, "float64", "int64" if whole else real)

        def traced(name: str, function: Function, *arguments: Any) -> tuple[Node, ...]:
            result = ("float64", 1) if name in sums else (dtype, width)
            return tracer(f"{name} of {self.name}", lambda: function(*arguments), *result)

        v = SimpleNamespace(
            **{name: symbol("array", i, dtype, dtype) for i, name in enumerate(self.arrays)},
            **{name: scalar(i, name) for i, name in enumerate([*self.parameters, *sums])},
        )
        old, new = value("old"), value("fresh")
        weight = symbol("weight", 0, dtype, dtype) if self.weighted else 1
        plain = Traced(
            dtype=dtype,
            width=width,
            weighted=self.weighted,
            combine_all=self.combine_all,
            identity=self.identity,
            scalars=len(self.parameters) + len(sums),
            arrays=len(self.arrays),
            initial=traced("initial", self.initial, v),
            send=traced("send", self.send, new, v),
            combine2=traced("combine2", self.combine2, weight, value("sent")),
            assign=traced("assign", self.assign, old, value("combined"), v),
            terms=tuple(traced(name, term, old, new, v)[0] for name, term in sums.items()),
        )
        if (ahead := self.ahead) is None:
            return plain
        step = ahead(old, new, value("sent"), v)
        return TracedAhead(
            **vars(plain),
            ahead_value=traced("ahead", lambda: step.value),
            ahead_sent=traced("ahead", lambda: step.sent),
            ahead_terms=tuple(cast(step.terms[name], "float64") for name in sums),
        )


def _next_iteration(old: Any, new: Any, v: Any) -> Any:
    """The vertex at the first position contributes all of it."""
    return select(POSITION == 0, getattr(v, ITERATION) + 1, 0)
