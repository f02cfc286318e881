"""A graph's edges as other libraries' objects."""

from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from gimv._built_graph import BuiltGraph
from gimv._ids import Ids
from gimv._readers import DIRECTION_KEY
from gimv._readers.common import arcs
from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.arrow import as_table
from gimv.tasks.building.batches import Batch
from gimv.tasks.errors import InputError
from gimv.tasks.graph.store import Manifest, StoredGraph

_PACKAGES = {"networkx": ("NetworkX", "'gimv[networkx]'"), "scipy.sparse": ("SciPy", "scipy")}


def require(module: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        title, package = _PACKAGES[module]
        raise InputError(
            f"{purpose} needs {title}; install it with pip install {package}"
        ) from None


def edge_schema(manifest: Manifest, ids: Ids) -> pa.Schema:
    kind = pa.large_string() if ids.are_text else pa.int64()
    fields = [("source", kind), ("target", kind)]
    if manifest.weight_dtype:
        fields.append(("weight", pa.from_numpy_dtype(manifest.weight_dtype)))
    return pa.schema(fields, {DIRECTION_KEY: str(manifest.directed).lower()})


def named_edges(batch: Batch, ids: Ids) -> pa.Table:
    weights = {} if batch.weights is None else {"weight": batch.weights}
    return as_table({"source": ids.take(batch.src), "target": ids.take(batch.dst), **weights})


def edge_table(stored: StoredGraph, ids: Ids, ranks: Span | None = None) -> pa.Table:
    """Of the edges whose sources have these ranks, or of all."""
    tables = arcs.each(stored, lambda batch: named_edges(batch, ids), ranks=ranks)
    batches = [batch for table in tables for batch in table.to_batches()]
    return pa.Table.from_batches(batches, edge_schema(stored.manifest, ids))


def to_scipy(graph: BuiltGraph) -> Any:
    sparse = require("scipy.sparse", "to_scipy")
    stored, manifest = graph._stored, graph._manifest
    index = np.int32 if manifest.arcs < 2**31 else np.int64  # SciPy's csgraph takes no wider
    offsets, columns = arcs.ranked_offsets(stored).astype(index), np.empty(manifest.arcs, index)
    values: HostArray = np.ones(manifest.arcs, manifest.weight_dtype or np.int64)

    def fill(batch: Batch) -> None:
        if len(batch.src):
            place = slice(offsets[batch.src[0]], offsets[batch.src[-1] + 1])
            columns[place] = batch.dst
            if batch.weights is not None:
                values[place] = batch.weights

    list(arcs.each(stored, fill, both_ways=True))
    return sparse.csr_array((values, columns, offsets), (graph.vertices, graph.vertices))


def to_networkx(graph: BuiltGraph, nodes: list[Any] | None = None) -> Any:
    """``nodes`` names the vertices, by rank, if their ids are not to."""
    nx, ids = require("networkx", "to_networkx"), graph._ids
    if nodes is None:
        columns = [column.to_pylist() for column in reversed(ids.columns().values())]
        nodes = list(zip(*columns, strict=True)) if ids.sides else columns[0]
    made = nx.DiGraph() if graph.directed else nx.Graph()
    made.add_nodes_from(nodes)
    for number, side in enumerate(ids.sides):
        made.add_nodes_from(nodes[ids.of_side(side)], bipartite=number)
    for batch in arcs.each(graph._stored, lambda batch: batch):
        ends = [map(nodes.__getitem__, end.tolist()) for end in (batch.src, batch.dst)]
        if batch.weights is None:
            made.add_edges_from(zip(*ends, strict=True))
        else:
            made.add_weighted_edges_from(zip(*ends, batch.weights.tolist(), strict=True))
    return made
