"""Builds a graph in shards, from the batches of edges that each host has read.

The steps are those of `gimv.tasks.building`. Every host puts all the vertices in order, and sorts
only its own rows. The same steps make lost rows again.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gimv.tasks.arrays import HostArray, Span, chunks
from gimv.tasks.building import order, sort
from gimv.tasks.building.batches import EdgeBatch, Part, scan
from gimv.tasks.building.context import AnyScratch, BuildContext
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.devices.protocol import Buckets, Chunks
from gimv.tasks.errors import InputError, RunError
from gimv.tasks.exchange.hosts import Hosts
from gimv.tasks.graph import shard
from gimv.tasks.graph.edges import Generated
from gimv.tasks.graph.store import Manifest
from gimv.tasks.sharding.holding import begin_shard
from gimv.tasks.sharding.ids import list_by_rank
from gimv.tasks.sharding.shuffle import shuffle
from gimv.tasks.system.scratch import Scratch
from gimv.tasks.worker.attaching import copy_here, graph_here
from gimv.tasks.worker.current import current_state

MOVED_BYTES = 4 << 20
CHANGED = "some of the graph was lost with a host, and its input now gives another graph"


class Order(NamedTuple):
    """What one host is to build."""

    graph: str  # the folder to fill
    work: str  # the folder that has its batches
    edges: Generated | Sequence[EdgeBatch]
    recipe: Recipe
    weight_dtype: str | None
    holders: int  # the first so many hosts. Any others only read.
    rows: Span | None  # of a graph whose per-vertex arrays it has, or None for an even share


def scan_on_host(
    context: BuildContext, folder: str, part: Part, *given: Any
) -> tuple[str, str, list[EdgeBatch], Any]:
    """The host and the worker, and then what `scan` returns."""
    host = copy_here(folder).host
    return host, current_state().worker.address, *scan(context, folder, part, *given)


def build_shard(context: BuildContext, hosts: Hosts, given: Order) -> tuple[Manifest, Span]:
    """Return the manifest, and the rows that it has written."""
    build, mine = _in_order(context, hosts, given)
    work, is_holder = context.folder(given.work), hosts.me < given.holders
    if (rows := given.rows) is None:
        starts = [work.open(f"{side}-starts", np.int64) for side in build.sides]
        shares = shard.divide_rows(starts, [1] * given.holders)
        rows = shares[hosts.me] if is_holder else Span(shares[-1].stop, shares[-1].stop)
    for side in build.sides:
        written, ends = _sort(context, hosts, build, side, mine, rows)
        everyones = hosts.tell(written)
        if given.rows is None:
            before = sum(each.arcs for each in everyones[: hosts.me])
            theirs = [each for (each,) in hosts.swap([[before + ends]] * hosts.count)]
            if is_holder:
                copy_here(given.graph).write(f"{side}-offsets", [np.zeros(1, np.int64), *theirs])
            del theirs
        if is_holder:
            _keep(context, build, side, copy_here(given.graph), rows, ends)
    if given.rows is not None and is_holder:
        return graph_here(given.graph).manifest, rows
    manifest = sort.manifest_of(build, everyones)
    if is_holder:
        for file in shard.vertex_arrays(manifest):
            if not file.endswith("offsets"):
                copy_here(given.graph).write(file, [work.open(file, np.uint8)])
                work.remove(file)
        begin_shard(given.graph, manifest, rows)
    return manifest, rows


def _in_order(context: BuildContext, hosts: Hosts, given: Order) -> tuple[order.Build, Chunks]:
    """Number the whole graph's vertices in the work folder. Return it, and this host's edges."""
    if isinstance(edges := given.edges, Generated):
        build = order.Build(given.work, edges, given.recipe)
        mine = order.load_chunks(context, edges, hosts.me, hosts.count)
    else:
        listed = list_by_rank(context, hosts, given.work, edges, given.recipe, given.weight_dtype)
        everyones = replace(listed, count=sum(hosts.tell(listed.count)))
        build = order.Build(given.work, everyones, given.recipe)
        mine = order.load_chunks(context, listed)
    if not build.edges.vertices:
        raise InputError("the graph has no edges and no vertices")
    connected = order.order(context, build, mine, hosts.add_up)
    if given.rows and given.rows.stop > connected:
        raise RunError(CHANGED)
    return build, mine


def _sort(
    context: BuildContext, hosts: Hosts, build: order.Build, side: str, edges: Chunks, rows: Span
) -> tuple[sort.Written, HostArray]:
    """Leave the rows' arcs at the start of the work folder's files. Return where each row ends."""
    work = context.folder(build.graph)
    starts = work.open(f"{side}-starts", np.int64)
    starts = starts - starts[rows.start]
    dtypes = {"rows": sort.ROW.name, **sort.arc_files(side, build)}
    for file, dtype in dtypes.items():
        work.claim(file, int(starts[rows.stop]) * np.dtype(dtype).itemsize, context.pool)
    low_bits, columns, *rest = (work.open(*each, writable=True) for each in dtypes.items())
    bounds = sort.bucket_bounds(context, build, starts, rows)
    buckets = Buckets(bounds, starts[bounds[:-1]], low_bits, columns, rest[0] if rest else None)
    sorting = sort.sorting_of(build, side, work.open("position", np.uint32), starts, buckets)
    shuffle(context, hosts, edges, sorting)

    ends, arcs, loops, differed = np.zeros(rows.size, np.int64), 0, 0, False
    for piece in context.device.build.sort([], rows, sorting, context.memory):
        for target, values in zip((columns, *rest), (piece.columns, piece.weights), strict=False):
            target[arcs : arcs + len(piece.columns)] = values
        ends[piece.rows.start - rows.start :][: piece.rows.size] = arcs + piece.ends
        arcs, loops = arcs + len(piece.columns), loops + piece.self_loops
        differed |= piece.weights_differed
        context.done_with(low_bits, columns, *rest)
    work.remove("rows")
    return sort.Written(rows, arcs, loops, differed), ends


def _keep(
    context: BuildContext,
    build: order.Build,
    side: str,
    folder: Scratch,
    rows: Span,
    ends: HostArray,
) -> None:
    """Move the sorted arcs to where the graph's offsets say that they are."""
    offsets = folder.open(f"{side}-offsets", np.int64)
    first, end = offsets[list(rows)].tolist()
    if not np.array_equal(offsets[1:][rows.slice], first + ends):
        raise RunError(CHANGED)
    for file, dtype in sort.arc_files(side, build).items():
        size = np.dtype(dtype).itemsize
        folder.hollow(file, size * int(offsets[-1]))
        _move(context, context.folder(build.graph), folder, file, Span(size * first, size * end))


def _move(context: BuildContext, work: AnyScratch, folder: Scratch, file: str, to: Span) -> None:
    """Each piece is freed once it is copied, so the arcs are never there twice."""
    assert isinstance(work, Scratch)
    source = work.open(file, np.uint8, writable=True)
    target = folder.open(file, np.uint8, writable=True)[to.slice]

    def move(part: Span) -> None:
        folder.commit(target[part.slice])
        target[part.slice] = source[part.slice]
        work.free(source[part.slice])
        context.done_with(target[part.slice])

    work.free(source[to.size :])
    context.pool.across(move, chunks(to.size, MOVED_BYTES))
    work.remove(file)
