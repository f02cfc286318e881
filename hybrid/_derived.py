"""Graphs that algorithms make of the user's. Each is built once, and kept with it."""

import time
from collections.abc import Callable

from gimv import _cluster
from gimv._formats import arcs
from gimv._formats.source import Reading, Request, Scanned, Shape, Source
from gimv._graph import Graph
from gimv._progress import Progress
from gimv._read import build
from gimv.tasks.building.shards import Batch, Intake
from gimv.tasks.store import check_vertex_count


def without_direction(graph: Graph, cluster: "_cluster.Cluster | None") -> Graph:
    """Of a directed graph. An edge's weight is the number of directions that it had."""
    request = Request(duplicates="sum")
    return _derive(
        graph,
        "undirected",
        graph.vertices,
        lambda batch: batch._replace(weights=None),
        request,
        cluster,
    )


def two_sided(graph: Graph, weighted: bool, cluster: "_cluster.Cluster | None") -> Graph:
    """Each vertex twice: an arc u -> v becomes an edge between the first u and the second v."""

    def across(batch: Batch) -> Batch:
        return Batch(batch.src, batch.dst + graph.vertices, batch.weights if weighted else None)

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
    graph: Graph,
    name: str,
    vertices: int,
    change: Callable[[Batch], Batch],
    request: Request,
    cluster: "_cluster.Cluster | None",
    *,
    weighted: bool = False,
) -> Graph:
    """It is undirected, and its ids are the ranks that ``change`` gives."""
    if derived := graph._derived.get(name):
        return derived
    started, stored = time.perf_counter(), graph._stored

    def part(intake: Intake) -> list[Scanned]:
        groups = arcs.row_groups(stored)
        intake.bench.pool.each(
            lambda group: intake.add(change(arcs.list_arcs(stored, group, both_ways=True))), groups
        )
        return []

    shape = Shape(Reading("derived", "", "the graph" if weighted else None), False, range(vertices))
    with Progress("Building") as progress:
        source = Source([part], lambda _: shape, stored.manifest.arcs)
        origin, reading = build(source, request, _cluster.for_running(cluster), progress)
    derived = Graph(origin, reading, graph._load_seconds + time.perf_counter() - started)
    return graph._derived.setdefault(name, derived)
