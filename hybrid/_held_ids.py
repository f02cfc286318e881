"""The ids of a graph in shards. They stay on its hosts, which answer for them."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar

import pyarrow as pa

from gimv._ids import Ids
from gimv._sides import SidedIds, ids_of
from gimv.scheduler.graphs.graph_source import GraphSource
from gimv.tasks.arrays import HostArray
from gimv.tasks.graph.store import Manifest, StoredGraph

T = TypeVar("T")


class HeldIds(Ids):
    """Only `all` and `fetched` bring every id here. Nothing asks a host after that."""

    def __init__(
        self, manifest: Manifest, sides: tuple[str, str] | None, source: Callable[[], GraphSource]
    ) -> None:
        Ids.__init__(self, range(manifest.vertices))
        self.sides, self.first_side = sides or (), manifest.first_side or 0
        self._manifest, self._sides, self._source = manifest, sides, source
        self._fetched: Ids | None = None

    def __reduce__(self) -> Any:
        return Ids.fetched, (self.fetched(),)

    @property
    def are_text(self) -> bool:
        return self._manifest.id_kind == "text"

    def fetched(self) -> Ids:
        if self._fetched is None:
            self._fetched = ids_of(self._manifest, self._sides, self._source().array)
        return self._fetched

    def all(self) -> pa.Array:
        return self.fetched().all()

    def take(self, ranks: HostArray, missing: HostArray | None = None) -> pa.Array:
        return self._ask(partial(Ids.take, ranks=ranks, missing=missing))

    def find(self, ids: Sequence[Any] | pa.Array) -> HostArray:
        return self._ask(partial(Ids.find, ids=ids))

    def count_from(self, first: int) -> bool:
        return bool(self._ask(methodcaller("count_from", first)))

    def _ask(self, question: Callable[[Any], T]) -> T:
        if self._fetched is not None:
            return question(self._fetched)
        return self._source().ask(partial(_answer, self._sides, question))


class HeldSidedIds(HeldIds, SidedIds):
    def shared(self) -> Any:
        return self._ask(SidedIds.shared)

    def _find_on(self, side: int, ids: Sequence[Any] | pa.Array) -> HostArray:
        return self._ask(partial(SidedIds._find_on, side=side, ids=ids))


def _answer(sides: tuple[str, str] | None, question: Callable[[Ids], T], graph: StoredGraph) -> T:
    return question(ids_of(graph.manifest, sides, graph.open))
