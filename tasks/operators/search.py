"""The operator for breadth-first search, which chooses its direction (Beamer et al. 2012).

A level either *pushes* from the frontier, or lets each unvisited vertex *pull*: look for a parent
and stop at the first. Rows list hubs first, so that is usually the first arc. Such a level costs a
pass over a bitmap, which thin levels cannot afford. They run in a loop of their own: on the GPU if
it has the whole graph, or on one core of the host, which has unless it holds a shard. Every worker
walks those itself, so they need no exchange.

On a GPU that streams rows, the link decides. A level first pulls over the rows' heads, which are
resident. It then brings the frontier's rows or the rest of the unsettled ones, whichever is less.
"""

import time
from bisect import bisect_right
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, chunks
from gimv.tasks.compiler.functions import Call, Field, Signature, bind
from gimv.tasks.devices.cpu.search import walk
from gimv.tasks.devices.operator_kernels import (
    HEAVY_ROW,
    PIECE_ITEMS,
    Advance,
    Balance,
    Front,
    FrontierSize,
    Walked,
)
from gimv.tasks.graph.store import MAX_VERTICES, Manifest, Side
from gimv.tasks.memory.gathering import ROW_LOAD
from gimv.tasks.operators.advance import advance_here, find_here, find_in_heads, find_past_heads
from gimv.tasks.operators.context import Context, VertexSet
from gimv.tasks.operators.levels import HOST_LOAD, ONE_CORE_LOAD
from gimv.tasks.operators.vertices import totals

PULL_ADVANTAGE = 15  # pull once the frontier has more than this fraction of the unexplored arcs
POOR_ADVANTAGE = 3  # and after a pull that found little: in such a graph, pulling reads every arc
RESIDENT_ADVANTAGE = 256  # a GPU reads so many arcs of its own while one is gathered for it
DEVICE_LOAD = 1 << 18
DEVICE_LEVELS = 1 << 16  # between looks at whether the run has been stopped
THIN_SHARE = 8  # no level of a small graph is thin if it has over this fraction of the arcs
TINY_LOAD = 1 << 14  # but one core walks this much sooner than it would set up a level
BALANCED_LEVELS = 16  # a balance that was asked for is used for this many, however thin
TELLING_LEVELS = 64  # fewer are too short to time
NOTED_LEVELS = 48  # of one walk on the host
UNWATCHED_LEVELS = 16  # thin ones between looks for the targets, once the search is deep
_OFFER = Signature(3)


@dataclass
class ThinCosts:
    """The measured cost of thin levels. At first the host's is hopeful, so that it gets tried."""

    device_level: float = 5e-6
    host_item: float = 10e-9

    @property
    def even_load(self) -> int:
        """The load at which both take as long."""
        return int(self.device_level / self.host_item)


def search_bytes(manifest: Manifest) -> tuple[int, int]:
    """Of a `search`'s queue and bitmaps, and of what the row cache keeps for it."""
    rows, bitmap = 4 * (manifest.connected + 1), manifest.vertices // 8 + 4
    return rows + 3 * bitmap, 4 * manifest.vertices * (1 + manifest.directed) + rows + bitmap


def search(
    graph: Context,
    tree: Field,
    sources: HostArray,
    limit: int,
    balance: Balance | None,
    targets: HostArray | None = None,
) -> int:
    """Write ``depth << 32 | parent`` in the tree of the worker that finds it. Return the depth.

    It ends with the level of the last of the ``targets``, or if that is thin, soon after.
    """
    forward = _Search(graph, "out", tree, balance)
    forward.visited.reset()
    forward.targets = targets
    list(forward.steps(sources, limit))
    return forward.deepest


def search_both_ways(
    within: VertexSet, pivot: int, limit: int, *, overlap: bool
) -> list[VertexSet] | None:
    """Among these vertices, what the pivot reaches and what reaches it. Others are in both.

    It gives up at a depth of ``limit``.
    """
    graph, arcs = within.graph, within.size.arcs
    sides: list[Side] = ["out", "in"]
    searches = [_Search(graph, side, None, None) for side in sides]

    def steps(lane: int) -> Iterator[None]:
        graph.rows.resident(sides[lane])
        searches[lane].visited.become_complement(within)
        yield from searches[lane].steps(np.array([pivot], np.uint32), limit, arcs)

    def on_a_thread(lanes: Span) -> None:
        with graph.device.lane(lanes.start):
            list(steps(lanes.start))

    with graph.device.phase("forward and backward"):
        if not (overlap and graph.peers.alone and graph.rows.is_whole):
            graph.rows.resident("in")
            list(chain(steps(0), steps(1)))
        elif graph.rows.has("in"):
            graph.device.overlap([steps(0), steps(1)])
        else:  # uploading blocks its thread
            graph.device.pool.over(on_a_thread, Span(0, 2), 1)
    if any(each.deepest >= limit for each in searches):
        return None
    return [each.visited for each in searches]


class _Search:
    def __init__(
        self, graph: Context, side: Side, tree: Field | None, balance: Balance | None
    ) -> None:
        self._graph, self._side, self._balance = graph, side, balance
        self._back: Side = "in" if side == "out" else "out"
        self.visited, self._known, self._frontier = (  # known: visited before this level
            VertexSet(graph, f"{side} {name}") for name in ("visited", "known", "frontier")
        )
        queue = graph.array(f"{side} queue", np.uint32, graph.manifest.connected + 1)
        entries, self._tree = (None, 0) if tree is None else (tree.array, tree.address)
        self._front = Front(self.visited.array, queue, graph.rows.degrees(side), entries)
        graph.rows.firsts(self._back)  # before two threads could want them
        self._costs = graph.rows.notes.setdefault("thin costs", ThinCosts())
        self.deepest = 0
        self.targets: HostArray | None = None  # those that have not been seen to be visited
        self._host_arrays: tuple[HostArray, HostArray | None] | None = None

    def steps(
        self, sources: HostArray, limit: int = MAX_VERTICES, arcs: int | None = None
    ) -> Iterator[None]:
        """Search, and set `deepest`. It yields when it has given the device work to wait for.

        It keeps out of what is visited at the start. ``arcs`` are those of the other vertices.
        """
        graph, front = self._graph, self._front
        offsets = graph.rows.offsets(self._side)
        if len(sources) > 1:  # the queue has room for only one that is isolated
            sources = np.sort(sources)
            kept = int(sources.searchsorted(graph.manifest.connected)) + 1
            sources, isolated = sources[:kept], sources[kept:]
            for part in chunks(len(isolated), PIECE_ITEMS):
                graph.kernels.visit(front, graph.device.upload(isolated[part.slice]), None)
        degrees = offsets.take(sources + 1, mode="clip") - offsets.take(sources, mode="clip")
        size = FrontierSize(len(sources), int(degrees.sum()), int(degrees.max()))
        graph.device.write(sources, listed := front.queue[: len(sources)])
        graph.kernels.visit(front, listed, None)
        depth, unexplored, advantage = 0, arcs or graph.manifest.arcs, PULL_ADVANTAGE
        narrow = False
        while size.vertices and depth < (stop := self._next_look(depth, limit)):
            graph.check()
            if front.tree is not None:
                graph.note(depth, size.vertices)
            if walked := (yield from self._thin_levels(size, range(depth, stop), narrow)):
                depth, unexplored = walked.depth, unexplored - walked.arcs
                size = self._resume(walked.frontier)
                narrow = not narrow and size.load < self._costs.even_load
                continue
            if not depth:
                self._resume(listed)
            depth, unexplored, narrow = depth + 1, unexplored - size.arcs, False
            pulling = advantage * size.arcs > unexplored + graph.manifest.connected // 4
            if graph.rows.streams and graph.peers.alone:
                self._past_memory(depth, size)
            elif pulling := pulling and (graph.rows.has(self._back) or not graph.peers.alone):
                find_here(
                    self.visited, _from_frontier(self._frontier, depth), self._back, self._tree
                )
            else:
                self._push(depth, size)
            yield
            if not graph.peers.alone:
                self._exchange()
            size = graph.kernels.collect(
                front.visited, front.degrees, front.queue, self._known.array, self._frontier.array
            )
            if pulling and POOR_ADVANTAGE * size.arcs < unexplored:
                advantage = POOR_ADVANTAGE
        self.deepest = depth - (not size.vertices)

    def _next_look(self, depth: int, limit: int) -> int:
        """The depth at which to look for the targets again. It is this one if all are visited."""
        if (targets := self.targets) is None:
            return limit
        words = self._graph.on_host(self.visited.array[self._graph.device.upload(targets >> 5)])
        self.targets = targets[words >> (targets & 31) & 1 == 0]
        levels = max(depth // 8, min(depth // 2, UNWATCHED_LEVELS), 1)
        return min(depth + levels, limit) if len(self.targets) else depth

    def _past_memory(self, depth: int, size: FrontierSize) -> None:
        graph, offer = self._graph, _from_frontier(self._frontier, depth)
        pushed, step = size.arcs + ROW_LOAD * size.vertices, (self.visited, offer, self._back)
        if RESIDENT_ADVANTAGE * pushed > graph.manifest.arcs and not self._balance:
            left, heads = find_in_heads(*step, self._tree), graph.rows.heads(self._back)
            assert left
            assert heads
            degree, extra = graph.degree(self._back), ROW_LOAD - heads.width
            if (pulled := totals(left, lambda v: degree[v] + extra)[0]) < pushed:
                if pulled:
                    find_past_heads(*step, self._tree)
                return
        self._push(depth, size)

    def _push(self, depth: int, size: FrontierSize) -> None:
        offer = bind(lambda u, v, _: depth << 32 | u, _OFFER)
        step, listed = Advance(offer, "first", self._tree, self.visited.address), self._front.queue
        advance_here(self._frontier, size, listed[: size.vertices], self._side, step, self._balance)

    def _exchange(self) -> None:
        graph, front, fresh = self._graph, self._front, self._frontier.array
        with graph.device.phase("exchange"):
            graph.device.xp.bitwise_xor(front.visited, self._known.array, out=fresh)
            mine = graph.kernels.collect(fresh, front.degrees, front.queue)
            graph.peers.unite(front.visited, front.queue[: mine.vertices])

    def _thin_levels(
        self, size: FrontierSize, depths: range, narrow: bool
    ) -> Generator[None, None, Walked | None]:
        """``narrow`` says that the GPU has just met many levels that one core would do sooner."""
        graph, share = self._graph, max(self._graph.manifest.arcs // THIN_SHARE, THIN_SHARE)
        if not graph.host_has_all or (self._balance and depths.start < BALANCED_LEVELS):
            return None
        if graph.device.kind == "cpu" or not graph.peers.alone or not graph.rows.is_whole:
            most = max(HOST_LOAD, graph.manifest.vertices // 128)
            if graph.is_on_cores:
                most = max(most, ONE_CORE_LOAD // graph.device.pool.threads)
                share = max(share, TINY_LOAD)
            most = min(most, share)
            return self._on_host(size, depths, most) if size.load <= most else None
        if narrow:
            return self._on_host(size, depths, 4 * self._costs.even_load)
        most = min(DEVICE_LOAD, share)
        if (
            size.load > most
            or size.widest > HEAVY_ROW
            or not (rows := graph.rows.resident(self._side))
        ):
            return None
        started, loads = time.perf_counter(), range(self._costs.even_load, most)
        with graph.device.phase("thin levels"):
            wait = graph.kernels.stay(self._front, rows, size, depths[:DEVICE_LEVELS], loads)
        yield
        walked = wait()
        if (levels := walked.depth - depths.start) >= TELLING_LEVELS:
            self._costs.device_level = (time.perf_counter() - started) / levels
        return walked

    def _on_host(self, size: FrontierSize, depths: range, most: int) -> Walked:
        graph, front = self._graph, self._front
        queue, tree, visited = front.queue, front.tree, graph.on_host(front.visited)
        if is_copy := visited is not front.visited:
            self._host_arrays = self._host_arrays or (
                np.empty(len(queue), np.uint32),
                None if tree is None else np.empty(len(queue), np.uint64),
            )
            queue, tree = self._host_arrays
            graph.device.read(front.queue[: size.vertices], queue[: size.vertices])
        started, csr = time.perf_counter(), graph.rows.csr(self._side)
        with graph.device.phase("thin levels on the host"):
            depth, last, arcs = walk(
                csr, visited, queue, size.vertices, tree, depths, most, is_listed=is_copy
            )
        if depth - depths.start >= TELLING_LEVELS:
            self._costs.host_item = (time.perf_counter() - started) / (arcs + last.stop)
        found = Span(size.vertices, last.stop)
        if graph.is_watched and tree is not None:
            places = range(*found) if is_copy else queue[found.slice].data
            self._note_walk(places, tree, range(depths.start + 1, depth))
        for part in chunks(found.size, PIECE_ITEMS) if is_copy else ():
            entries = None if tree is None else graph.device.upload(tree[found.slice][part.slice])
            graph.kernels.visit(front, graph.device.upload(queue[found.slice][part.slice]), entries)
        graph.device.write(queue[last.slice].copy(), front.queue[: last.size])
        return Walked(depth, front.queue[: last.size], arcs)

    def _note_walk(self, places: Sequence[int], tree: HostArray, depths: range) -> None:
        """The places are in order of depth. In a long walk, note the mean of every few levels."""
        stride, start = len(depths) // NOTED_LEVELS + 1, 0
        for index in range(0, len(depths), stride):
            levels = depths[index : index + stride]
            stop = bisect_right(places, levels[-1], start, key=lambda at: tree.item(at) >> 32)
            self._graph.note(levels[len(levels) // 2], (stop - start) // len(levels))
            start = stop

    def _resume(self, frontier: DeviceArray) -> FrontierSize:
        """Bring the bitmaps up to date with a frontier that is only listed."""
        if not len(frontier):
            return FrontierSize(0, 0, 0)
        self._known.array[...] = self.visited.array
        self._frontier.reset()
        self._frontier.add(frontier)
        return self._frontier.listed(self._side, self._front.queue)[0]


def _from_frontier(frontier: VertexSet, depth: int) -> Call:
    return bind(lambda u, v, _: depth << 32 | u if frontier[u] else None, _OFFER)
