"""What NetworkX's dispatcher loads. It finds each function here by name."""

from collections.abc import Mapping, Sequence
from inspect import signature
from typing import Any

from gimv._networkx import declining
from gimv._networkx.centrality import (
    betweenness_centrality,
    closeness_centrality,
    harmonic_centrality,
)
from gimv._networkx.clusters import average_clustering, clustering, transitivity, triangles
from gimv._networkx.communities import (
    core_number,
    k_core,
    k_crust,
    k_shell,
    leiden_communities,
    louvain_communities,
    modularity,
)
from gimv._networkx.components import (
    connected_components,
    is_connected,
    is_strongly_connected,
    is_weakly_connected,
    node_connected_component,
    number_connected_components,
    number_strongly_connected_components,
    number_weakly_connected_components,
    strongly_connected_components,
    weakly_connected_components,
)
from gimv._networkx.links import adamic_adar_index, jaccard_coefficient
from gimv._networkx.numbered import Numbered
from gimv._networkx.paths import (
    bfs_layers,
    multi_source_dijkstra_path_length,
    single_source_dijkstra,
    single_source_dijkstra_path,
    single_source_dijkstra_path_length,
    single_source_shortest_path,
    single_source_shortest_path_length,
    single_target_shortest_path_length,
)
from gimv._networkx.ranking import eigenvector_centrality, hits, katz_centrality, pagerank
from gimv._networkx.routes import (
    ancestors,
    descendants,
    dijkstra_path,
    dijkstra_path_length,
    has_path,
    shortest_path,
    shortest_path_length,
)

__all__ = [
    "adamic_adar_index",
    "ancestors",
    "average_clustering",
    "betweenness_centrality",
    "bfs_layers",
    "can_run",
    "closeness_centrality",
    "clustering",
    "connected_components",
    "convert_from_nx",
    "convert_to_nx",
    "core_number",
    "descendants",
    "dijkstra_path",
    "dijkstra_path_length",
    "eigenvector_centrality",
    "harmonic_centrality",
    "has_path",
    "hits",
    "is_connected",
    "is_strongly_connected",
    "is_weakly_connected",
    "jaccard_coefficient",
    "k_core",
    "k_crust",
    "k_shell",
    "katz_centrality",
    "leiden_communities",
    "louvain_communities",
    "modularity",
    "multi_source_dijkstra_path_length",
    "node_connected_component",
    "number_connected_components",
    "number_strongly_connected_components",
    "number_weakly_connected_components",
    "pagerank",
    "shortest_path",
    "shortest_path_length",
    "should_run",
    "single_source_dijkstra",
    "single_source_dijkstra_path",
    "single_source_dijkstra_path_length",
    "single_source_shortest_path",
    "single_source_shortest_path_length",
    "single_target_shortest_path_length",
    "strongly_connected_components",
    "transitivity",
    "triangles",
    "weakly_connected_components",
]


def convert_from_nx(
    graph: Any,
    edge_attrs: Mapping[Any, Any] | None = None,
    preserve_edge_attrs: bool = False,
    **_: Any,
) -> Numbered:
    return Numbered(graph, edge_attrs or {}, whole=preserve_edge_attrs)


def convert_to_nx(result: Any, *, name: str | None = None) -> Any:
    """Every result is already as NetworkX gives it."""
    return result


def can_run(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool | str:
    try:
        given = _arguments(name, args, kwargs)
    except TypeError as error:  # a later NetworkX has added an argument
        return f"gimv's {name} does not take these arguments: {error}"
    return declining.unsupported(name, given) or True


def should_run(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool | str:
    return declining.unprofitable(name, _arguments(name, args, kwargs)) or True


def _arguments(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    bound = signature(globals()[name]).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments
