"""`gimv.info`."""

from typing import Any

from gimv._cluster import Cluster
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded


@recorded
def info(graph: Any, *, verify: bool = False, cluster: Cluster | None = None) -> dict[str, Any]:
    """What a graph holds, and what was assumed in reading it.

    ``graph`` is a `Graph`, or anything that `read` takes. With ``verify``, every block of a stored
    graph is checked now, and not when it is first used.

    Returns
    -------
    dict
        ``vertices``, ``edges``, ``directed``, ``weighted``, ``self_loops``, ``duplicates`` (edges
        that repeated another), ``isolated``, ``format`` and ``ids`` (``"integer"`` or ``"text"``).
        ``sides`` is None, or for a bipartite graph each side's name and number of vertices.
        For people, and in words that may change: ``direction`` (what says so), ``weights`` (where
        they came from) and ``notes``.

    Examples
    --------
    >>> info("grid:3")["edges"]
    12
    """
    graph = as_graph(graph, cluster)
    if verify:
        graph._verify()
    manifest, reading = graph._manifest, graph._reading
    return {
        "vertices": graph.vertices,
        "edges": graph.edges,
        "directed": graph.directed,
        "weighted": graph.weighted,
        "self_loops": manifest.self_loops,
        "duplicates": manifest.duplicates,
        "isolated": manifest.vertices - manifest.connected,
        "format": graph._format,
        "ids": "text" if manifest.id_kind == "text" else "integer",
        "sides": graph._sides or None,
        "direction": reading.direction,
        "weights": reading.weights,
        "notes": [f"it was stored from {reading.format}"] * (graph._format != reading.format)
        + [*reading.notes],
    }
