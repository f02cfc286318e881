"""What NetworkX's dispatcher loads. It finds each function here by name."""

from collections.abc import Mapping, Sequence
from inspect import signature
from typing import Any

from gimv._networkx import declining
from gimv._networkx.clusters import clustering, triangles
from gimv._networkx.components import (
    connected_components,
    strongly_connected_components,
    weakly_connected_components,
)
from gimv._networkx.numbered import Numbered
from gimv._networkx.paths import (
    bfs_layers,
    single_source_dijkstra_path_length,
    single_source_shortest_path_length,
)
from gimv._networkx.ranking import hits, katz_centrality, pagerank

__all__ = [
    "bfs_layers",
    "can_run",
    "clustering",
    "connected_components",
    "convert_from_nx",
    "convert_to_nx",
    "hits",
    "katz_centrality",
    "pagerank",
    "should_run",
    "single_source_dijkstra_path_length",
    "single_source_shortest_path_length",
    "strongly_connected_components",
    "triangles",
    "weakly_connected_components",
]


def convert_from_nx(graph: Any, edge_attrs: Mapping[Any, Any] | None = None, **_: Any) -> Numbered:
    return Numbered(graph, edge_attrs or {})


def convert_to_nx(result: Any, *, name: str | None = None) -> Any:
    """No function returns a graph, so every result is already as NetworkX gives it."""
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
