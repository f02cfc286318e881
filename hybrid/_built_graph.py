"""What the rooms below `gimv.Graph` know of a graph."""

import threading
import time
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from gimv._held_ids import HeldIds, HeldSidedIds
from gimv._ids import Ids
from gimv._readers.common import arcs
from gimv._readers.common.source import Reading
from gimv._sides import ids_of
from gimv.scheduler.cluster.session import Session
from gimv.scheduler.graphs.graph_source import GraphSource
from gimv.scheduler.graphs.placed_graph import PlacedGraph
from gimv.scheduler.graphs.sharded_source import ShardedSource, dealt_out
from gimv.tasks.arrays import DType, HostArray
from gimv.tasks.errors import InputError
from gimv.tasks.graph.fingerprint import Fingerprint
from gimv.tasks.graph.store import StoredGraph


class BuiltGraph:
    """A graph's arrays, its ids, how it was read, and the clusters that it is placed on."""

    def __init__(
        self,
        graph_source: GraphSource,
        reading: Reading,
        seconds: float,
        verify: Callable[[], GraphSource | None] | None = None,
    ) -> None:
        """``verify`` is called before the first use. It may load the arrays, as a new source."""
        self._graph_source = graph_source
        self._manifest = graph_source.manifest
        self._reading = reading
        self._format = "gimv" if verify else reading.format
        self._load_seconds = seconds
        self._label = ""  # on the dashboard
        self._unverified = verify
        self._residences: dict[Session, PlacedGraph] = {}
        self._derived: dict[str, Self] = {}  # other graphs that algorithms have made of it
        self._lock = threading.RLock()

    @property
    def vertices(self) -> int:
        return self._manifest.vertices

    @property
    def edges(self) -> int:
        """Without repeats. An undirected edge counts once."""
        return self._manifest.edges

    @property
    def directed(self) -> bool:
        return self._manifest.directed

    @property
    def weighted(self) -> bool:
        return self._manifest.weight_dtype is not None

    def release(self) -> None:
        """Free what the workers hold of this graph. A later call places it again.

        The host that built it keeps its copy until the last reference has gone.
        """
        while self._residences:
            self._residences.popitem()[1].release()
        self._graph_source.release()
        while self._derived:
            self._derived.popitem()[1].release()

    def _load(self) -> None:
        """A folder of shards is loaded at its first use, which a report must count as loading."""
        if not self._graph_source.name:
            self._verify()

    def _verify(self) -> GraphSource:
        """All that reads the arrays comes through here."""
        with self._lock:
            if self._unverified:
                started = time.perf_counter()
                if loaded := self._unverified():
                    self._graph_source = loaded
                    self._load_seconds += time.perf_counter() - started
                self._unverified = None
        return self._graph_source

    @property
    def _stored(self) -> StoredGraph:
        return self._verify().fetch()

    @property
    def _is_sharded(self) -> bool:
        return isinstance(self._verify(), ShardedSource)

    @property
    def _is_held(self) -> bool:
        """Whether its ids and its results stay on the workers."""
        source = self._verify()
        return isinstance(source, ShardedSource) and source.session.keeps_results

    @cached_property
    def _ids(self) -> Ids:
        if self._manifest.id_kind != "range" and self._is_held:
            sides, graph = self._reading.sides, weakref.proxy(self)  # or it would outlive its use
            return (HeldSidedIds if sides else HeldIds)(
                self._manifest, sides, lambda: graph._verify()
            )

        def read(name: str, dtype: DType) -> HostArray:
            return self._verify().array(name, dtype)

        return ids_of(self._manifest, self._reading.sides, read)

    @property
    def _sides(self) -> dict[str, int]:
        """How many vertices each has. Empty unless the graph is bipartite."""
        first = self._manifest.first_side or 0
        return dict(zip(self._reading.sides or (), (first, self.vertices - first), strict=False))

    @cached_property
    def _source_side(self) -> int | None:
        return self._verify().ask(arcs.source_side)

    @property
    def _spells_ends(self) -> bool:
        """In a table of edges, a column can hold bare ids only if they are all of one side."""
        return bool(self._sides) and self._source_side is None

    @property
    def _end_ids(self) -> Ids:
        ids = self._ids.fetched()
        return ids.spelled() if self._spells_ends else ids

    @cached_property
    def _weight_extremes(self) -> tuple[float, float, float]:
        return self._verify().ask(StoredGraph.weight_extremes)

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        return self._verify().fingerprint()

    def _on(self, session: Session) -> PlacedGraph:
        with self._lock:
            for closed in [other for other in self._residences if other.closed]:
                del self._residences[closed]
            if session not in self._residences:
                if not self._verify().serves(session):
                    self._graph_source = self._graph_source.renewed(session)
                graph_source = self._graph_source
                if not (session.in_process or isinstance(graph_source, ShardedSource)):
                    graph_source.share()
                    graph_source = dealt_out(graph_source, session)
                self._residences[session] = PlacedGraph(graph_source, session)
            return self._residences[session]

    def _source_ranks(self, source: Any) -> HostArray:
        """Ascending and distinct."""
        if source is None and (source := self._reading.start) is None:
            raise InputError("this needs a source; name a vertex with --source")
        return self._vertex_ranks(source, "source")

    def _vertex_ranks(self, given: Any, role: str) -> HostArray:
        """Of one vertex or several: ascending and distinct."""
        if not (ids := self._ids.listed(given)):
            raise InputError(f"{role} must name at least one vertex")
        ranks = self._ids.ranks(ids, role)
        return np.unique(ranks) if len(ranks) > 1 else ranks

    def _require_nonnegative_weights(self, algorithm: str) -> None:
        least, _, greatest = self._weight_extremes
        if least >= 0 and greatest < np.inf:
            return
        found = self._graph_source.ask_each(StoredGraph.first_unusable_weight)
        ranks, weight = next(filter(None, found))
        src, dst = self._ids.names(ranks).to_pylist()
        raise InputError(
            f"{algorithm} needs finite weights of 0 or more, but the edge "
            f"{src} {'->' if self.directed else '-'} {dst} has weight {weight}; "
            "use --unweighted to ignore the weights"
        )
