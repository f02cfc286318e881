"""Guesses that only the built graph can put in doubt."""

from functools import partial

import numpy as np

from gimv._graphs.graph import Graph
from gimv._readers.common.column_names import are_two_kinds
from gimv._readers.common.source import Shape, Suspect
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import InputError
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.messages import warn


def warn_of_doubts(graph: Graph, shape: Shape) -> None:
    for suspect in shape.suspects:
        if _never_comes_again(graph, suspect):
            warn(suspect.warning)
    numbered = graph._manifest.id_kind != "text" and not shape.reading.sides
    suggestive = numbered and shape.ends and are_two_kinds(*shape.ends)
    if suggestive and graph._graph_source.ask(_has_a_vertex_at_both_ends):
        warn(
            f"the columns {shape.ends[0]!r} and {shape.ends[1]!r} share their ids, so the same "
            "number in both is one vertex; if they hold two kinds of thing, pass --bipartite"
        )


def _never_comes_again(graph: Graph, suspect: Suspect) -> bool:
    try:
        ranks = graph._ids.ranks(suspect.ids, "the header")
    except InputError:  # its row was left out, or both sides have it
        return False
    return graph._graph_source.ask(partial(_most_arcs, ranks)) <= suspect.arcs


def _most_arcs(ranks: HostArray, graph: StoredGraph) -> int:
    ends = graph.position[ranks].astype(np.int64) + np.array([[0], [1]])
    bounds = [graph.offsets(side).take(ends, mode="clip") for side in graph.manifest.sides]
    return int(np.diff(bounds, axis=1).sum(axis=0).max())


def _has_a_vertex_at_both_ends(graph: StoredGraph) -> bool:
    """Always, once direction is lost."""
    return bool(np.logical_and(np.diff(graph.offsets("in")), np.diff(graph.offsets("out"))).any())
