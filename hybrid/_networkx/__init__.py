"""The NetworkX backend. Every `import networkx` loads this file, so it imports nothing heavy."""

from typing import Any

_TIES = "Nodes at the same distance are in the graph's order."
_WEIGHTS = "Weights must be finite integers or floats, and not negative."
_NOTES = {
    "bfs_layers": _TIES,
    "clustering": "Directed graphs and `weight` are not supported.",
    "connected_components": None,
    "hits": f"`nstart` is not supported. {_WEIGHTS}",
    "katz_centrality": "Weights must be finite integers or floats.",
    "pagerank": _WEIGHTS,
    "single_source_dijkstra_path_length": f"`weight` cannot be a function. {_WEIGHTS} {_TIES}",
    "single_source_shortest_path_length": _TIES,
    "strongly_connected_components": None,
    "triangles": None,
    "weakly_connected_components": None,
}


def describe() -> dict[str, Any]:
    """What NetworkX adds to the docstrings of the functions that gimv can run."""
    return {
        "backend_name": "gimv",
        "project": "gimv",
        "package": "gimv",
        "short_summary": "Graph mining on CPU and GPU workers under Dask.",
        "functions": {
            name: {"additional_docs": note} if note else {} for name, note in _NOTES.items()
        },
    }
