"""`gimv.Graph`."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

import pyarrow as pa

from gimv import _checks
from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster
from gimv._display import html, plots
from gimv._display.text import printable
from gimv._graphs import derived
from gimv._graphs.recording import recorded
from gimv._writers import objects
from gimv.tasks.graph.edges import Duplicates

if TYPE_CHECKING:
    import pandas as pd


class Graph(BuiltGraph):
    """A graph from `gimv.read`.

    It stays on the workers between calls, until `release` or the end of its last reference.
    """

    def save(
        self, path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
    ) -> None:
        """Write the stored form, whole or not at all. `read` opens it at once, at any size.

        A ``path`` that ends in ``/`` is a folder of shards, on a shared disk or an object store.
        Each host writes its own rows there, and any number of hosts can read them.
        """
        from gimv._writers.choosing import write
        from gimv._writers.target import Target

        write(self, Target.of(os.fspath(path), "gimv", storage_options))

    @recorded
    def subgraph(self, vertices: Any, *, cluster: Cluster | None = None) -> "Graph":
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
        from gimv._graphs.selection import mask_of

        return derived.induced(self, mask_of(vertices, self._ids), cluster)

    @recorded
    def reverse(self, *, cluster: Cluster | None = None) -> "Graph":
        """A new graph with every edge turned round. An undirected graph is returned as it is.

        Vertices, sides and weights are kept. ``cluster`` is where to build it, as for `read`.

        Examples
        --------
        >>> import gimv, pandas as pd
        >>> gimv.read(pd.DataFrame({"src": [1], "dst": [2]})).reverse().to_pandas()
           source  target
        0       2       1
        """
        return derived.reverse(self, cluster) if self.directed else self

    @recorded
    def to_undirected(
        self, *, duplicates: Duplicates | None = None, cluster: Cluster | None = None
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
        if duplicates is not None:
            _checks.choice("duplicates", duplicates, get_args(Duplicates))
        return derived.undirected(self, duplicates, cluster) if self.directed else self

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
        return objects.edge_table(self._stored, self._end_ids)

    def to_pandas(self) -> "pd.DataFrame":
        """The rows of `to_arrow` as a DataFrame, which does not say whether they are directed."""
        return self.to_arrow().to_pandas()

    def to_dask(self, *, npartitions: int | None = None) -> Any:
        """`to_pandas` as a Dask DataFrame, by default with about four million rows a partition.

        A partition is listed only when it is computed, and has all the rows of its sources. Under
        a Dask client that exists already, workers list them from their own host's copy of the
        graph, or ask a worker that has one. If none has, the client sends the rows with the tasks.
        For a graph in shards, each host lists its own rows.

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
        return objects.to_scipy(self)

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
        return objects.to_networkx(self)

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        color: Any = None,
        size: Any = None,
        ax: Any = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> Any:
        """Draw a graph of at most 2,000 vertices and 100,000 edges, without loops and weights.

        Up to 60 vertices all have their ids beside them, and otherwise the ten largest do. The
        other arguments, and what is returned, are as for `Result.plot`.

        Parameters
        ----------
        color, size
            A result, or a mapping or pandas Series from id to value. It may be of a larger graph
            that this is a `subgraph` of. Labels and text give the nine largest groups a colour
            each, and numbers give a scale. A vertex with no value is grey, and of the least size.

        Examples
        --------
        >>> import gimv
        >>> graph = gimv.read("grid:6")
        >>> figure = graph.plot(color=gimv.leiden(graph), size=gimv.betweenness(graph))
        """
        from gimv._graphs.drawing import Drawing

        return plots.draw([Drawing(self, color, size)], path, ax, storage_options, inches=(8, 6.4))

    def __repr__(self) -> str:
        manifest = self._manifest
        counts = [
            _count(manifest.duplicates, "duplicate", "duplicates"),
            _count(manifest.self_loops, "self-loop", "self-loops"),
            f"{manifest.vertices - manifest.connected:,} isolated",
        ]
        return f"<gimv.Graph: {self._describe()}; {self._format}, {', '.join(counts)}>"

    def _repr_html_(self) -> str:
        return html.of_graph(self._describe(), self._format, self._manifest, self._reading.notes)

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


def _count(number: int, one: str, several: str) -> str:
    return f"{number:,} {one if number == 1 else several}"
