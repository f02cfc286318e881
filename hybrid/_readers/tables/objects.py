"""Reads SciPy sparse matrices and NetworkX graphs."""

from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa

from gimv._readers.common.columns import as_weights, to_weights
from gimv._readers.common.source import ASSUMED, Reading, Request, Shape, Source, add_batches
from gimv._readers.common.values import BadValueError
from gimv.tasks.building.batches import Batch
from gimv.tasks.errors import InputError
from gimv.tasks.graph.store import check_vertex_count


def read_matrix(matrix: Any, request: Request) -> Source:
    """Entry (i, j) is the arc i -> j, and every row is a vertex."""
    request.refuse("a matrix")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise InputError(f"an adjacency matrix must be square and not empty, not {matrix.shape}")
    count = int(matrix.shape[0])
    check_vertex_count(count)
    entries = matrix.tocoo()
    if request.duplicates is None and not entries.has_canonical_format:
        entries = entries.tocsr().tocoo()  # in SciPy, repeated entries mean their sum
    weighted = not request.unweighted and entries.dtype != np.bool_
    batch = Batch(entries.row, entries.col, as_weights(entries.data) if weighted else None)
    shape = Shape(
        Reading("matrix", ASSUMED, "the entries" if weighted else None), True, range(count)
    )
    return Source([partial(add_batches, [batch])], lambda _: shape, entries.nnz)


def read_networkx(graph: Any, request: Request) -> Source:
    request.refuse("a NetworkX graph", but=("weight", "vertices"))
    key = "weight" if request.weight is None else request.weight
    reading = Reading("networkx", f"it is a {type(graph).__name__}")
    return networkx_source(graph, _ids(list(graph)), key, reading, request)


def networkx_source(
    graph: Any, ids: pa.Array, key: Any, reading: Reading, request: Request
) -> Source:
    """``ids`` are its nodes'. An edge that lacks the weight ``key`` has 1, as in NetworkX."""
    place = {node: index for index, node in enumerate(graph)}
    both_ways = request.directed and not graph.is_directed()
    edges = list((graph.to_directed(as_view=True) if both_ways else graph).edges(data=True))
    src, dst = (
        ids.take(np.array([place[edge[end]] for edge in edges], np.int64)) for end in (0, 1)
    )
    weights, values = None, [edge[2].get(key) for edge in edges]
    spare: tuple[str, ...] = ()
    if not request.unweighted and any(value is not None for value in values):
        import pandas as pd

        try:
            weights = to_weights(pd.Series([1 if v is None else v for v in values]), "weight")
        except BadValueError as error:
            ends = src[error.row].as_py(), dst[error.row].as_py()
            raise InputError(f"the edge {ends}: {error.cause}") from None
        reading = replace(reading, weights=f"the attribute {key!r}")
    elif request.weight is not None:
        raise InputError(f"no edge has the attribute {key!r}")
    elif edges and not request.unweighted:
        spare = reading.spare or _numeric_attributes(edges[0][2])
    shape = Shape(replace(reading, spare=spare), graph.is_directed())
    batches = [Batch(ids), Batch(src, dst, weights)]
    return Source([partial(add_batches, batches)], lambda _: shape, len(edges))


def _numeric_attributes(data: dict[Any, Any]) -> tuple[str, ...]:
    return tuple(
        name
        for name, value in data.items()
        if isinstance(name, str) and isinstance(value, Real) and not isinstance(value, bool)
    )


def _ids(nodes: list[Any]) -> pa.Array:
    """Nodes that are not all 64-bit integers go by their text."""
    if all(isinstance(node, Integral) and -(2**63) <= int(node) < 2**63 for node in nodes):
        return pa.array(list(map(int, nodes)), pa.int64())
    named: dict[str, Any] = {}
    for node in nodes:
        if not str(node):
            raise InputError("a node's name is empty, and an id cannot be")
        if (other := named.setdefault(str(node), node)) is not node:
            raise InputError(
                f"the nodes {other!r} and {node!r} have the same text, and would be one vertex"
            )
    return pa.array(list(named), pa.large_string())
