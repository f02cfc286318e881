"""Finds the reader for whatever `gimv.read` was given."""

import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gimv._cluster import Cluster, for_running
from gimv._display.progress import Progress
from gimv._files.folders import Folder
from gimv._files.head import Head, read_head
from gimv._files.locations import Location, locate
from gimv._files.streams import suspecting_damage
from gimv._files.urls import is_remote, shown
from gimv._graphs import derived
from gimv._graphs.graph import Graph
from gimv._readers import choosing
from gimv._readers.common import arcs
from gimv._readers.common.source import OF_TABLES, Request, Shape, Source, add_batches
from gimv._readers.delimited import vertex_list
from gimv._readers.formats.generators import is_generator, read_generator
from gimv._readers.formats.stored import open_stored
from gimv._readers.formats.stored_shards import StoredShards, is_stored_in_shards
from gimv.scheduler.cluster.session import Session
from gimv.scheduler.dashboard.calls import in_phase
from gimv.scheduler.graphs.graph_source import GraphSource
from gimv.tasks.building.batches import Batch, on_side
from gimv.tasks.errors import InputError
from gimv.tasks.graph.edges import Generated
from gimv.tasks.messages import warn


def open_source(
    given: Any, request: Request, seed: int, pipes: ExitStack, cluster: Cluster | None
) -> Source | Graph:
    """A stored graph that the options leave as it is needs no building."""
    if not isinstance(given, str | os.PathLike):
        return _with_vertices(_open_object(given, request), request, pipes)
    name = os.fspath(given)
    if is_generator(name) and not Path(name).exists():
        request.refuse("a generated graph")
        return read_generator(name, seed)
    if name == "-" and isinstance(request.vertices, str) and request.vertices == "-":
        raise InputError("the edges and the vertices cannot both come from standard input")
    locations = locate(name, request.storage_options)
    if request.format in (None, "gimv") and is_stored_in_shards(locations):
        request.refuse("a stored graph", but=("vertices", "bipartite"))
        stored = StoredShards.open(Folder.of(name, request.storage_options), locations)
        unloaded, load = GraphSource("", stored.manifest), partial(_load, stored, cluster, None)
        graph = Graph(unloaded, stored.reading, 0.0, load)
        return _as_asked(graph, shown(name), request, pipes, cluster)
    heads = _heads(locations, request, request.skip_rows, pipes)
    format = choosing.choose_format(heads, request)
    if format != "gimv":
        return _with_vertices(choosing.read_files(heads, format, request, pipes), request, pipes)
    request.refuse("a stored graph", but=("vertices", "bipartite"))
    opened = open_stored(heads[0])
    graph = Graph(opened.graph_source, opened.reading, 0.0, opened.verify)
    return _as_asked(graph, heads[0].name, request, pipes, cluster)


def _load(stored: StoredShards, cluster: Cluster | None, session: Session | None) -> GraphSource:
    """At the first use, and again if the cluster that had the shards has closed."""
    with in_phase("reading"), Progress("Reading"):
        is_open = cluster is not None and not cluster._session.closed
        source = stored.load(session or for_running(cluster if is_open else None))
        if not source.local:
            source.allow_renewal(partial(_load, stored, None))
    return source


def _as_asked(
    graph: Graph, name: str, request: Request, pipes: ExitStack, cluster: Cluster | None
) -> Source | Graph:
    """A stored graph, or if the options change it, its edges."""
    if request.bipartite and not graph._reading.sides:
        raise InputError(f"{name} was stored with one set of ids, and --bipartite cannot undo that")
    reweighed = request.unweighted and graph.weighted
    if request.duplicates == "sum" and graph._manifest.duplicates and not graph.weighted:
        raise InputError(f"{name} was stored without its repeated edges, so they cannot be summed")
    if request.duplicates and graph._manifest.duplicates and graph.weighted:
        warn(f"{name} was stored with its repeated edges merged, and --duplicates cannot undo that")
    looped = request.drop_self_loops and graph._manifest.self_loops
    retyped = request.id_type == ("integer" if graph._manifest.id_kind == "text" else "text")
    changed = reweighed or looped or retyped or request.vertices is not None
    if request.directed in (None, graph.directed) and not changed:
        return graph
    return _with_vertices(_rebuilt(graph, request, cluster), request, pipes)


def _heads(
    locations: list[Location], request: Request, skip_rows: int, pipes: ExitStack
) -> list[Head]:
    pipes.enter_context(suspecting_damage(locations))  # until the whole read has ended
    return [read_head(location, request.encoding, skip_rows, pipes) for location in locations]


def _open_object(given: Any, request: Request) -> Source:
    from gimv._readers.tables import frames, objects

    def is_a(module: str, name: str) -> bool:
        """Whoever has one has imported its module."""
        return isinstance(given, getattr(sys.modules.get(module), name, ()))

    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(given):
        return objects.read_matrix(given, request)
    if is_a("networkx", "Graph"):
        return objects.read_networkx(given, request)
    if is_a("numpy", "ndarray"):
        from gimv._readers.tables.arrays import read_array

        return read_array(given, request)
    request.refuse("a table", but=(*OF_TABLES, "header"))
    if is_a("pandas", "DataFrame"):
        return frames.read_pandas(given, request)
    if is_a("dask.dataframe", "DataFrame"):
        return frames.read_dask(given, request)
    if is_a("polars", "LazyFrame"):
        return frames.read_arrow(given.collect(), request)
    if hasattr(given, "__arrow_c_stream__"):
        return frames.read_arrow(given, request)
    raise InputError(
        f"cannot read a {type(given).__name__}: give a path, a URL, the name of a generator, a "
        "pandas, Arrow, Polars or Dask table, a NumPy array of edges, a SciPy sparse matrix or a "
        "NetworkX graph"
    )


def _with_vertices(source: Source, request: Request, pipes: ExitStack) -> Source:
    if (given := request.vertices) is None:
        return source
    if not (request.bipartite or source.bipartite):
        return _with_listed(source, given, None, request, pipes)
    if isinstance(given, str) and ":" in given and not is_remote(given):
        given = dict([given.split(":", 1)])
    if not isinstance(given, Mapping):
        raise InputError(
            "the vertices of a bipartite graph need their side: give SIDE:FILE, or in Python a "
            "mapping from each side to its ids"
        )
    for side, listed in given.items():
        source = _with_listed(source, listed, str(side), request, pipes)
    return source


def _with_listed(
    source: Source, given: Any, side: str | None, request: Request, pipes: ExitStack
) -> Source:
    if isinstance(given, str | os.PathLike):
        heads = _heads(locate(os.fspath(given), request.storage_options), request, 0, pipes)
        if any(head.kind != "parquet" for head in heads):
            return vertex_list.with_vertices(source, heads, header=bool(request.header), side=side)
        from gimv._readers.tables.parquet import whole_table

        given = whole_table(heads)
    from gimv._readers.tables.vertex_table import listed_ids

    assert not isinstance(source.parts, Generated)
    part = on_side(side, partial(add_batches, [Batch(listed_ids(given))]))
    return replace(source, parts=[*source.parts, part])


def _rebuilt(graph: Graph, request: Request, cluster: Cluster | None) -> Source:
    """A stored graph's edges, for options that make another graph of them."""
    weighted = graph.weighted and not request.unweighted
    reading = replace(graph._reading, weights=graph._reading.weights if weighted else None)
    shape = Shape(reading, graph.directed)
    relist = partial(arcs.relisted, shape=shape, both_ways=bool(request.directed))
    source = derived.edges_of(graph, relist, shape, cluster, named=True)
    return source.whole() if source.whole and request.vertices is not None else source
