"""Graphs made of another. Those that algorithms need are built once, and kept with it."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster, for_running
from gimv._display.progress import Progress
from gimv._graphs.building import build
from gimv._graphs.recording import note_graph
from gimv._readers.common import arcs
from gimv._readers.common.source import Reading, Request, Scanned, Shape, Source
from gimv._sides import ids_of
from gimv.scheduler.cluster.session import Session
from gimv.scheduler.dashboard.calls import in_phase
from gimv.scheduler.graphs.graph_source import GraphSource
from gimv.scheduler.graphs.sharded_source import ShardedSource
from gimv.tasks.arrays import HostArray
from gimv.tasks.building.batches import Batch, Intake
from gimv.tasks.graph.edges import Duplicates
from gimv.tasks.graph.store import StoredGraph, check_vertex_count
from gimv.tasks.messages import warn
from gimv.tasks.worker.attaching import graph_here

G = TypeVar("G", bound=BuiltGraph)
Relist = Callable[..., Source]  # given a stored graph, and any ids
DERIVED = " (derived)"  # ends the label of a subgraph or the like


def induced(graph: G, among: HostArray, cluster: Cluster | None) -> G:
    """The vertices of a mask, and the edges between them."""
    old = graph._reading
    stays = old.start is not None and among[graph._source_ranks(None)].all()
    reading = replace(old, format="subgraph", start=old.start if stays else None)
    return _rebuild(graph, "Taking the subgraph", reading, Request(), cluster, among=among)


def reverse(graph: G, cluster: Cluster | None) -> G:
    def turned(batch: Batch) -> Batch:
        return Batch(batch.dst, batch.src, batch.weights)

    reading = replace(graph._reading, format="reversed")
    return _rebuild(graph, "Reversing", reading, Request(), cluster, change=turned)


def undirected(graph: G, duplicates: Duplicates | None, cluster: Cluster | None) -> G:
    request = Request(directed=False, duplicates=duplicates)
    made = _rebuild(graph, "Building", graph._reading, request, cluster)
    if made._manifest.weights_differed and duplicates is None:
        warn(
            "some opposite edges had different weights, and each pair kept its least; "
            'choose with duplicates="min", "max" or "sum"'
        )
    return made


def _rebuild(
    graph: G,
    doing: str,
    reading: Reading,
    request: Request,
    cluster: Cluster | None,
    *,
    change: Callable[[Batch], Batch] = lambda batch: batch,
    among: HostArray | None = None,
) -> G:
    """One for the user, with the graph's ids."""
    started, shape = time.perf_counter(), Shape(replace(reading, notes=()), graph.directed)
    note_graph(graph)
    with in_phase("building"), Progress(doing) as progress:
        relist = partial(arcs.relisted, shape=shape, change=change, both_ways=False, among=among)
        graph_source, shape = _build_from(
            graph, relist, shape, request, cluster, progress, named=True
        )
    made = type(graph)(graph_source, shape.reading, time.perf_counter() - started)
    made._label = f"{graph._label.removesuffix(DERIVED)}{DERIVED}"
    return made


def without_direction(graph: G, cluster: Cluster | None) -> G:
    """Of a directed graph. An edge's weight is the number of directions that it had."""
    request = Request(duplicates="sum")
    return _derive(graph, "undirected", graph.vertices, lambda batch: batch, request, cluster)


def two_sided(graph: G, weighted: bool, cluster: Cluster | None) -> G:
    """Each vertex twice: an arc u -> v becomes an edge between the first u and the second v."""

    vertices = graph.vertices  # or the graph itself would travel to the workers

    def across(batch: Batch) -> Batch:
        return Batch(batch.src, batch.dst + vertices, batch.weights)

    check_vertex_count(2 * graph.vertices)
    return _derive(
        graph,
        f"two-sided {weighted}",
        2 * graph.vertices,
        across,
        Request(),
        cluster,
        weighted=weighted,
    )


def _derive(
    graph: G,
    name: str,
    vertices: int,
    change: Callable[[Batch], Batch],
    request: Request,
    cluster: Cluster | None,
    *,
    weighted: bool = False,
) -> G:
    """It is undirected, and its ids are the ranks that ``change`` gives."""
    if derived := graph._derived.get(name):
        return derived
    started = time.perf_counter()
    shape = Shape(Reading("derived", "", "the graph" if weighted else None), False, range(vertices))
    with in_phase("building"), Progress("Building") as progress:
        relist = partial(arcs.relisted, shape=shape, change=change, both_ways=True)
        graph_source, shape = _build_from(
            graph, relist, shape, request, cluster, progress, named=False
        )
    seconds = graph._load_seconds + time.perf_counter() - started
    return graph._derived.setdefault(name, type(graph)(graph_source, shape.reading, seconds))


def _build_from(
    graph: BuiltGraph,
    relist: Relist,
    shape: Shape,
    request: Request,
    cluster: Cluster | None,
    progress: Progress,
    *,
    named: bool,
) -> tuple[GraphSource, Shape]:
    source = edges_of(graph, relist, shape, cluster, named=named)
    if not (source.beside and (whole := source.whole)):
        return build(source, request, for_running(cluster, source.edges * named), progress)

    def again(session: Session | None) -> GraphSource:
        with Progress("Building again") as shown:
            return build(whole(), request, session, shown, again=True)[0]

    made, found = build(source, request, source.beside.session, progress)
    made.allow_renewal(again)
    return made, found


def edges_of(
    graph: BuiltGraph, relist: Relist, shape: Shape, cluster: Cluster | None, *, named: bool
) -> Source:
    """The hosts of a sharded graph each list their own rows, and so make another in shards."""
    parent, sides = graph._verify(), graph._reading.sides
    name, bipartite = parent.name, named and sides is not None

    def listed(stored: StoredGraph) -> Source:
        ids = ids_of(stored.manifest, sides, stored.open) if named else None
        return replace(relist(stored, ids=ids), bipartite=bipartite)

    def part(intake: Intake) -> list[Scanned]:
        parts = listed(graph_here(name)).parts
        assert isinstance(parts, list)
        return [scanned for each in parts for scanned in each(intake)]

    def whole() -> Source:
        return listed(parent.fetch())

    if not (isinstance(parent, ShardedSource) and parent.serves(for_running(cluster))):
        return whole()
    count = graph._manifest.arcs
    return Source(
        [part], lambda _: shape, count, [], bipartite=bipartite, beside=parent, whole=whole
    )
