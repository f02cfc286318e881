"""Writes GraphML, GEXF, GML and Pajek through NetworkX, and refuses what it would not read back."""

from typing import IO, Any

import numpy as np

from gimv._built_graph import BuiltGraph
from gimv._readers.common.values import first_true
from gimv._writers.objects import require, to_networkx
from gimv._writers.target import Target
from gimv.tasks.arrow import pc
from gimv.tasks.errors import InputError
from gimv.tasks.messages import warn

MOST = 2_000_000  # edges, or vertices: NetworkX takes about a kilobyte for each
EXACT_INTEGERS = 2**53  # as floats
_NOT_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
# The title, NetworkX's writer, and the ids that would not come back.
_FORMATS = {
    "graphml": ("GraphML", "write_graphml_xml", _NOT_XML),
    "gexf": ("GEXF", "write_gexf", _NOT_XML),
    "gml": ("GML", "write_gml", r"^(\(\)|\[\])$"),
    "pajek": ("Pajek", "write_pajek", r'["\r\n\x00]|\\(\\|$)'),
}


def write(graph: BuiltGraph, target: Target, file: IO[bytes]) -> None:
    title, writer, unfit = _FORMATS[target.format]
    if max(graph.vertices, graph.edges) > MOST:
        raise InputError(
            f"gimv writes at most {MOST:,} vertices and as many edges as {title}, and this has "
            f"{graph.vertices:,} and {graph.edges:,}; write .parquet, .csv or .gimv, or a subgraph"
        )
    nx, ids = require("networkx", f"writing {title}"), graph._ids.spelled()
    nodes = ids.all().to_pylist()
    if ids.are_text:
        if (row := first_true(pc.match_substring_regex(ids.all(), unfit))) is not None:
            raise InputError(f"{title} cannot hold the id {nodes[row]!r}; write .parquet or .gimv")
        if target.format == "pajek":  # NetworkX quotes only those with a space
            nodes = [node if " " in node else f'"{node}"' for node in nodes]
    greatest = 0 if target.format == "graphml" else _greatest_integer(graph)
    if greatest > EXACT_INTEGERS:
        raise InputError(
            f"{title} would round a weight as large as {greatest}; write .graphml, .parquet or "
            ".gimv, or pass --unweighted"
        )
    made = to_networkx(graph, nodes)
    if target.format == "gml" and greatest >= 2**31:  # it would be written as text
        for _, _, data in made.edges(data=True):
            data["weight"] = float(data["weight"])
    if target.format == "pajek":
        _fit_pajek(made, weighted=graph.weighted)
    if graph._sides:
        warn(f"{target.path} names each vertex SIDE:ID, to keep the sides apart")
    getattr(nx, writer)(made, file)


def _greatest_integer(graph: BuiltGraph) -> int:
    """The largest magnitude of a weight, if they are integers."""
    weights = graph._stored.outgoing.weights
    if weights is None or weights.dtype != np.int64:
        return 0
    return max(int(weights.max(initial=0)), -int(weights.min(initial=0)))


def _fit_pajek(made: Any, *, weighted: bool) -> None:
    """It has no numeric attributes, and an edge with no weight would be given 1.0."""
    for _, data in made.nodes(data=True):
        data.clear()
    if not weighted:
        for _, _, data in made.edges(data=True):
            data["weight"] = ""
