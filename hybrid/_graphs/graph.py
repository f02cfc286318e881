"""`gimv.Graph`."""

import os
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pyarrow as pa

from gimv import _checks
from gimv._display import html
from gimv._display.text import printable
from gimv._ids import Ids
from gimv._readers.common import arcs
from gimv._readers.common.source import Reading
from gimv._sides import ids_of
from gimv.scheduler.cluster.session import Session
from gimv.scheduler.graphs.graph_source import GraphSource
from gimv.scheduler.graphs.placed_graph import PlacedGraph
from gimv.tasks.arrays import DType, HostArray
from gimv.tasks.errors import InputError
from gimv.tasks.graph.edges import Duplicates
from gimv.tasks.graph.fingerprint import Fingerprint, fingerprint
from gimv.tasks.graph.store import StoredGraph

if TYPE_CHECKING:
    import pandas as pd

    from gimv._cluster import Cluster


class Graph:
    """A graph from `gimv.read`.

    It stays on the workers between calls, until `release` or the end of its last reference.
    """

    def __init__(
        self,
        graph_source: GraphSource,
        reading: Reading,
        seconds: float,
        verify: Callable[[], None] | None = None,
    ) -> None:
        self._graph_source = graph_source
        self._manifest = graph_source.manifest
        self._reading = reading
        self._format = "gimv" if verify else reading.format
        self._load_seconds = seconds
        self._unverified = verify
        self._residences: dict[Session, PlacedGraph] = {}
        self._derived: dict[str, Graph] = {}  # other graphs that algorithms have made of it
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

    def save(
        self, path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
    ) -> None:
        """Write the stored form, whole or not at all. `read` opens it at once, at any size."""
        from gimv._graphs.convert import convert

        convert(self, path, output_format="gimv", storage_options=storage_options)

    def subgraph(self, vertices: Any, *, cluster: "Cluster | None" = None) -> "Graph":
        """A new graph of these vertices, even isolated ones, and the edges between them.

        Ids, sides, weights and direction are kept.

        Parameters
        ----------
        vertices
            Ids; a table with a ``vertex`` column; a mask, with a boolean for each row of a
            result; or a boolean Series whose index is ids. A missing boolean is false.
            In a bipartite graph a vertex is ``(side, id)`` or ``"SIDE:ID"``, a table has a ``side``
            column too, and a Series that is named for a side holds ids of that side.
        cluster
            Where to build it, as for `read`.

        Examples
        --------
        >>> import gimv
        >>> graph = gimv.read("grid:3").subgraph([0, 1, 2, 8])
        >>> graph.subgraph(gimv.components(graph).largest()).vertices
        3
        """
        from gimv._graphs.derived import induced
        from gimv._graphs.selection import mask_of

        return induced(self, mask_of(vertices, self._ids), cluster)

    def reverse(self, *, cluster: "Cluster | None" = None) -> "Graph":
        """A new graph with every edge turned round. An undirected graph is returned as it is.

        Vertices, sides and weights are kept. ``cluster`` is where to build it, as for `read`.

        Examples
        --------
        >>> import gimv, pandas as pd
        >>> gimv.read(pd.DataFrame({"src": [1], "dst": [2]})).reverse().to_pandas()
           source  target
        0       2       1
        """
        from gimv._graphs.derived import reverse

        return reverse(self, cluster) if self.directed else self

    def to_undirected(
        self, *, duplicates: Duplicates | None = None, cluster: "Cluster | None" = None
    ) -> "Graph":
        """A new graph without direction. An undirected graph is returned as it is.

        Vertices and sides are kept, and two opposite edges become one.

        Parameters
        ----------
        duplicates
            Which weight that edge keeps: ``"min"``, ``"max"`` or ``"sum"``, as for `read`. By
            default the least, with a warning if they differ. Without weights, ``"sum"`` gives
            each edge the number of directions that it had.
        cluster
            Where to build it, as for `read`.

        Examples
        --------
        >>> import gimv, pandas as pd
        >>> graph = gimv.read(pd.DataFrame({"src": [1, 2], "dst": [2, 1], "weight": [3, 4]}))
        >>> graph.to_undirected(duplicates="sum").to_pandas()
           source  target  weight
        0       1       2       7
        """
        from gimv._graphs.derived import undirected

        if duplicates is not None:
            _checks.choice("duplicates", duplicates, get_args(Duplicates))
        return undirected(self, duplicates, cluster) if self.directed else self

    def to_arrow(self) -> pa.Table:
        """A row for each edge: ``source``, ``target`` and, if the graph has weights, ``weight``.

        Rows are sorted by source and then target, each in the order of a result. An undirected
        edge comes once, from its earlier end, and the schema tells `read` that it is undirected.
        Isolated vertices do not appear.

        In a bipartite graph each column has the ids of one side, and the sources are the first
        side's unless it was reversed. If edges leave both sides, ids are ``"SIDE:ID"``.

        Examples
        --------
        >>> import gimv
        >>> gimv.read("grid:2").to_arrow().to_pydict()
        {'source': [0, 0, 1, 2], 'target': [1, 2, 3, 3]}
        """
        from gimv._graphs.exports import edge_table

        return edge_table(self._stored, self._end_ids)

    def to_pandas(self) -> "pd.DataFrame":
        """The rows of `to_arrow` as a DataFrame, which does not say whether they are directed."""
        return self.to_arrow().to_pandas()

    def to_dask(self, *, npartitions: int | None = None) -> Any:
        """`to_pandas` as a Dask DataFrame, by default with about four million rows a partition.

        A partition is listed only when it is computed, and has all the rows of its sources. Under
        a Dask client that exists already, workers list them from their own host's copy of the
        graph, or ask a worker that has one. If none has, the client sends the rows with the tasks.

        Examples
        --------
        >>> import gimv
        >>> len(gimv.read("grid:3").to_dask(npartitions=2).compute())
        12
        """
        from gimv._graphs.edge_frame import to_dask

        return to_dask(self, npartitions)

    def to_scipy(self) -> Any:
        """The adjacency matrix as a ``csr_array``, with rows and columns in the order of a result.

        Entry (i, j) is the weight of the edge from i to j, or the integer 1 without weights. A
        weight of 0 is stored. An undirected graph's matrix is symmetric, and a bipartite graph's
        has the vertices of both sides. It needs the package ``scipy``.

        Examples
        --------
        >>> import gimv
        >>> gimv.read("grid:2").to_scipy().toarray()[0].tolist()
        [0, 1, 1, 0]
        """
        from gimv._graphs.exports import to_scipy

        return to_scipy(self)

    def to_networkx(self) -> Any:
        """A ``networkx.DiGraph`` or ``Graph`` of every vertex, with any weights as ``weight``.

        A bipartite graph's nodes are ``(side, id)``, and their attribute ``bipartite`` is 0 on the
        first side and 1 on the second. It needs the extra ``gimv[networkx]``.

        Examples
        --------
        >>> import gimv
        >>> list(gimv.read("grid:2").to_networkx().edges)
        [(0, 1), (0, 2), (1, 3), (2, 3)]
        """
        from gimv._graphs.exports import to_networkx

        return to_networkx(self)

    def release(self) -> None:
        """Free what the workers hold of this graph. A later call places it again.

        The host that built it keeps its copy until the last reference has gone.
        """
        while self._residences:
            self._residences.popitem()[1].release()
        self._graph_source.release()
        while self._derived:
            self._derived.popitem()[1].release()

    def __repr__(self) -> str:
        manifest = self._manifest
        counts = [
            _count(manifest.duplicates, "duplicate", "duplicates"),
            _count(manifest.self_loops, "self-loop", "self-loops"),
            f"{manifest.vertices - manifest.connected:,} isolated",
        ]
        return f"<gimv.Graph: {self._describe()}; {self._format}, {', '.join(counts)}>"

    def _repr_html_(self) -> str:
        return html.of_graph(self)

    def __reduce__(self) -> Any:
        raise TypeError("a gimv.Graph cannot be pickled or copied; use its save method")

    def _describe(self) -> str:
        sides = " and ".join(f"{size:,} {printable(name)}" for name, size in self._sides.items())
        return ", ".join(
            [
                _count(self.vertices, "vertex", "vertices") + (sides and f" (bipartite: {sides})"),
                _count(self.edges, "edge", "edges"),
                "directed" if self.directed else "undirected",
                f"weights from {self._reading.weights}" if self.weighted else "unweighted",
            ]
        )

    def _verify(self) -> GraphSource:
        """All that reads the arrays comes through here."""
        with self._lock:
            if self._unverified:
                self._unverified()
                self._unverified = None
        return self._graph_source

    @property
    def _stored(self) -> StoredGraph:
        return self._verify().fetch()

    @cached_property
    def _ids(self) -> Ids:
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
        return self._ids.spelled() if self._spells_ends else self._ids

    @cached_property
    def _weight_extremes(self) -> tuple[float, float, float]:
        return self._verify().ask(StoredGraph.weight_extremes)

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        return self._verify().ask(fingerprint)

    def _on(self, session: Session) -> PlacedGraph:
        with self._lock:
            for closed in [other for other in self._residences if other.closed]:
                del self._residences[closed]
            if session not in self._residences:
                if not self._verify().serves(session):
                    self._graph_source = self._graph_source.renewed(session)
                if not session.in_process:
                    self._graph_source.share()
                self._residences[session] = PlacedGraph(self._graph_source, session)
            return self._residences[session]

    def _source_ranks(self, source: Any) -> HostArray:
        """Ascending and distinct."""
        if source is None and (source := self._reading.start) is None:
            raise InputError("this needs a source; name a vertex with --source")
        if not (ids := self._ids.listed(source)):
            raise InputError("source must name at least one vertex")
        ranks = self._ids.ranks(ids, "source")
        return np.unique(ranks) if len(ranks) > 1 else ranks

    def _require_nonnegative_weights(self, algorithm: str) -> None:
        least, _, greatest = self._weight_extremes
        if least >= 0 and greatest < np.inf:
            return
        ranks, weight = self._graph_source.ask(StoredGraph.first_unusable_weight)
        src, dst = self._ids.names(ranks).to_pylist()
        raise InputError(
            f"{algorithm} needs finite weights of 0 or more, but the edge "
            f"{src} {'->' if self.directed else '-'} {dst} has weight {weight}; "
            "use --unweighted to ignore the weights"
        )


def _count(number: int, one: str, several: str) -> str:
    return f"{number:,} {one if number == 1 else several}"
