"""The result for a graph in shards, which stays on a worker until it is asked for.

Every host has all the ids, so a worker makes the ordinary `Result`. The client gets a stand-in of
the same class, which passes on the calls that have small answers. Any other call needs one of the
result's arrays, and that makes the stand-in fetch them all and become the ordinary result.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from operator import methodcaller
from typing import Any, NamedTuple, TypeVar, cast

import pyarrow as pa

from gimv._built_graph import BuiltGraph
from gimv._readers.common.source import Reading
from gimv._results.result import Result
from gimv.scheduler.graphs.graph_source import GraphSource
from gimv.scheduler.graphs.kept import Kept, fetched
from gimv.scheduler.graphs.sharded_source import ShardedSource
from gimv.tasks.arrays import Span, chunks
from gimv.tasks.errors import RunError
from gimv.tasks.graph.store import StoredGraph

R = TypeVar("R", bound=Result)
T = TypeVar("T")
V = TypeVar("V")
PASSED_ON = "_top", "_between", "path", "largest"


def assemble(graph: BuiltGraph, values: V | Kept[V], build: Callable[[BuiltGraph, V], R]) -> R:
    """Call ``build`` with the graph and the values: here, or for a graph in shards on a worker.

    There it gets a graph of its own, whose arcs it must not read, and cannot close over this one.
    """
    source, there = graph._verify(), partial(_build, graph._reading, build)
    if not (isinstance(source, ShardedSource) and graph._is_held):
        return build(graph, fetched(values))
    if isinstance(values, Kept):
        with suppress(_NoGraphError):  # the values may be those of a derived graph
            return _stand_in(values.then(partial(_beside, source.name, there)))
    if source.session.closed:
        return build(graph, fetched(values))
    return _stand_in(source.keep(partial(there, fetched(values))))


class _NoGraphError(RunError):
    """That worker's host has no shard of the graph."""


def _beside(name: str, there: Callable[[V, StoredGraph], R], values: V) -> R:
    if (stored := StoredGraph.find(name)) is None:
        raise _NoGraphError(name)
    return there(values, stored)


def _build(
    reading: Reading, build: Callable[[BuiltGraph, V], R], values: V, stored: StoredGraph
) -> R:
    source = GraphSource(stored.folder.name, stored.manifest, stored)
    return build(BuiltGraph(source, reading, 0.0), values)


class _Outline(NamedTuple):
    kind: type
    rows: int
    description: str
    outcome: str
    small: dict[str, Any]  # the attributes that the stand-in has
    large: frozenset[str]

    @classmethod
    def of(cls, result: Result) -> "_Outline":
        state = dict(vars(result))
        small = {name: state[name] for name in state if name[0] != "_" or name == "_column"}
        texts = result._describe(), result._outcome()
        return cls(type(result), len(result), *texts, small, frozenset(state.keys() - small))


class Held(Result):
    _kept: Kept[Result]
    _outline: _Outline

    def __len__(self) -> int:
        return self._outline.rows

    def __getattr__(self, name: str) -> Any:
        if name not in self._outline.large:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._fetch()
        return vars(self)[name]

    def __reduce_ex__(self, protocol: Any) -> Any:
        self._fetch()
        return self.__reduce_ex__(protocol)

    def to_arrow(self) -> pa.Table:
        self._fetch()
        return self.to_arrow()

    def _describe(self) -> str:
        return self._outline.description

    def _outcome(self) -> str:
        return self._outline.outcome

    def _ask(self, question: Callable[[Result], T]) -> T:
        return self._kept.ask(question)

    def _tables(self) -> Iterator[pa.Table]:
        return map(self._between, self._spans())

    def _partitioned(self, npartitions: int) -> Any:
        from gimv._results.held_frame import to_dask

        spans = chunks(len(self), -(-len(self) // npartitions) or 1) or [Span(0, 0)]
        return self._kept.surviving(partial(to_dask, self._kept, spans))

    def _fetch(self) -> None:
        if (kept := vars(self).get("_kept")) is None:  # another thread has
            return
        result = kept.fetch()
        vars(self).update(vars(result) | vars(self))
        self.__class__ = type(result)
        vars(self).pop("_kept", None)


def _stand_in(kept: Kept[R]) -> R:
    outline = kept.ask(_Outline.of)
    held = object.__new__(_held_kind(outline.kind))
    vars(held).update(outline.small, _kept=kept, _outline=outline)
    return cast(R, held)


@cache
def _held_kind(kind: type[Result]) -> type[Held]:
    def passing_on(name: str) -> Callable[..., Any]:
        return lambda self, *given, **named: self._ask(methodcaller(name, *given, **named))

    methods = {name: passing_on(name) for name in PASSED_ON if hasattr(kind, name)}
    return type(kind.__name__, (Held, kind), methods)
