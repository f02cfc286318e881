"""The NetworkX backend. Every `import networkx` loads this file, so it imports nothing heavy."""

from typing import Any

_TIES = "Nodes at the same distance are in the graph's order."
_WEIGHTS = "Weights must be finite integers or floats, and not negative."
_UNDIRECTED = "Directed graphs are not supported."
_PAIRS = "`ebunch` must be a list or a set, and the graph must have no loops."
_AN_END = "`source` or `target` must be given."
_ANY_PATH = "Of several shortest paths, another may be given."
_MODULARITY = "`metric` must be modularity, `max_level` is not supported, and `theta` is ignored."
_NOTES = {
    "adamic_adar_index": _PAIRS,
    "ancestors": None,
    "average_clustering": "Directed graphs and `weight` are not supported.",
    "betweenness_centrality": "`endpoints` is not supported. Weights must be finite and above 0.",
    "bfs_layers": _TIES,
    "closeness_centrality": f"`u`, `sp` and `wf_improved=False` are not supported. {_WEIGHTS}",
    "clustering": "Directed graphs and `weight` are not supported.",
    "connected_components": None,
    "core_number": _UNDIRECTED,
    "descendants": None,
    "dijkstra_path": f"{_ANY_PATH} {_WEIGHTS}",
    "dijkstra_path_length": _WEIGHTS,
    "eigenvector_centrality": _WEIGHTS,
    "harmonic_centrality": f"`nbunch` and `sources` are not supported. {_WEIGHTS}",
    "has_path": None,
    "hits": f"`nstart` is not supported. {_WEIGHTS}",
    "is_connected": None,
    "is_strongly_connected": None,
    "is_weakly_connected": None,
    "jaccard_coefficient": _PAIRS,
    "k_core": _UNDIRECTED,
    "k_crust": _UNDIRECTED,
    "k_shell": _UNDIRECTED,
    "katz_centrality": "Weights must be finite integers or floats.",
    "leiden_communities": f"{_MODULARITY} {_WEIGHTS}",
    "louvain_communities": f"`max_level` is not supported, and `threshold` is ignored. {_WEIGHTS}",
    "modularity": _WEIGHTS,
    "multi_source_dijkstra_path_length": f"{_WEIGHTS} {_TIES}",
    "node_connected_component": None,
    "number_connected_components": None,
    "number_strongly_connected_components": None,
    "number_weakly_connected_components": None,
    "pagerank": _WEIGHTS,
    "shortest_path": f"{_AN_END} {_ANY_PATH} {_WEIGHTS}",
    "shortest_path_length": f"{_AN_END} {_WEIGHTS}",
    "single_source_dijkstra": f"{_ANY_PATH} {_WEIGHTS} {_TIES}",
    "single_source_dijkstra_path": f"{_ANY_PATH} {_WEIGHTS} {_TIES}",
    "single_source_dijkstra_path_length": f"`weight` cannot be a function. {_WEIGHTS} {_TIES}",
    "single_source_shortest_path": f"{_ANY_PATH} {_TIES}",
    "single_source_shortest_path_length": _TIES,
    "single_target_shortest_path_length": _TIES,
    "strongly_connected_components": None,
    "transitivity": _UNDIRECTED,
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
