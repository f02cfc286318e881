"""A direction-optimizing breadth-first search (Beamer, Asanović and Patterson 2012).

A level either *pushes* from the frontier, or lets each unvisited vertex *pull*: look for a parent
and stop at the first. Rows list hubs first, so that is usually the first arc. Such a level costs a
pass over a bitmap, which thin levels cannot afford. They run in a loop of their own: on the GPU if
it has the whole graph, or on one core of the host, which always has. Every worker walks those
itself, so they need no exchange.
"""

import time
from bisect import bisect_right
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, chunks
from gimv.tasks.devices.cpu.search import walk
from gimv.tasks.devices.kernels import HEAVY_ROW, Balance, Front, FrontierSize, Walked
from gimv.tasks.exchange.collectives import PIECE_ITEMS
from gimv.tasks.graph.store import MAX_VERTICES, Side
from gimv.tasks.operators.traversal import Traversal

PULL_ADVANTAGE = 15  # pull once the frontier has more than this fraction of the unexplored arcs
POOR_ADVANTAGE = 3  # and after a pull that found little: in such a graph, pulling reads every arc
FIRST_PULLED = 8  # of a row that must cross the link: the rest goes only if these hold no parent
HOST_LOAD = 1 << 15  # one core does this much in the time that a level takes to start
ONE_CORE_LOAD = 1 << 20  # over the threads: a few do not repay their atomics on less
DEVICE_LOAD = 1 << 18
DEVICE_LEVELS = 1 << 16  # between looks at whether the run has been stopped
THIN_SHARE = 8  # no level of a small graph is thin if it has over this fraction of the arcs
TINY_LOAD = 1 << 14  # but one core walks this much sooner than it would set up a level
BALANCED_LEVELS = 16  # a balance that was asked for is used for this many, however thin
TELLING_LEVELS = 64  # fewer are too short to time
NOTED_LEVELS = 48  # of one walk on the host


@dataclass
class ThinCosts:
    """The measured cost of thin levels. At first the host's is hopeful, so that it gets tried."""

    device_level: float = 5e-6
    host_item: float = 10e-9

    @property
    def even_load(self) -> int:
        """The load at which both take as long."""
        return int(self.device_level / self.host_item)


class Search:
    def __init__(
        self, job: Traversal, side: Side, tree: DeviceArray | None, balance: Balance | None = None
    ) -> None:
        self._job, self._side, self._balance = job, side, balance
        self._back: Side = "in" if side == "out" else "out"
        bitmaps = (job.bitmap(f"{side}-{name}") for name in ("visited", "known", "frontier"))
        visited, known, frontier = bitmaps
        self.front = Front(
            visited,
            known,
            frontier,
            job.array(f"{side}-queue", "uint32"),
            job.holding.degrees(side),
            job.holding.firsts(self._back),
            tree,
        )
        self._costs = job.holding.notes.setdefault("thin costs", ThinCosts())
        self.deepest = 0
        self._host_arrays: tuple[HostArray, HostArray | None] | None = None

    def steps(
        self, sources: HostArray, limit: int = MAX_VERTICES, arcs: int | None = None
    ) -> Iterator[None]:
        """Search, and set `deepest`. It yields when it has given the device work to wait for.

        It keeps out of what is visited at the start. ``arcs`` are those of the other vertices.
        """
        job, front = self._job, self.front
        offsets = job.holding.offsets(self._side)
        degrees = offsets.take(sources + 1, mode="clip") - offsets.take(sources, mode="clip")
        wave = FrontierSize(len(sources), int(degrees.sum()), int(degrees.max()))
        job.device.write(sources, listed := front.queue[: len(sources)])
        job.kernels.visit(front, listed, None)
        depth, unexplored, advantage = 0, arcs or job.manifest.arcs, PULL_ADVANTAGE
        narrow = False
        while wave.vertices and depth < limit:
            job.check()
            if front.tree is not None:
                job.note(depth, wave.vertices)
            if walked := (yield from self._thin_levels(wave, range(depth, limit), narrow)):
                depth, unexplored = walked.depth, unexplored - walked.arcs
                wave = self._resume(walked.frontier)
                narrow = not narrow and wave.load < self._costs.even_load
                continue
            if not depth:
                self._resume(listed)
            depth, unexplored, narrow = depth + 1, unexplored - wave.arcs, False
            pulling = advantage * wave.arcs > unexplored + job.manifest.connected // 4
            if pulling := pulling and (job.holding.has(self._back) or not job.team.alone):
                self._pull(depth)
            else:
                self._push(depth, wave)
            yield
            if not job.team.alone:
                self._exchange()
            wave = job.kernels.advance(front)
            if pulling and POOR_ADVANTAGE * wave.arcs < unexplored:
                advantage = POOR_ADVANTAGE
        self.deepest = depth - (not wave.vertices)

    def _push(self, depth: int, wave: FrontierSize) -> None:
        job, front = self._job, self.front
        with job.device.phase("push"):
            for rows in job.holding.active(
                self._side, front.frontier, front.queue[: wave.vertices], job.check
            ):
                job.kernels.push(front, rows, depth, wave, self._balance)

    def _pull(self, depth: int) -> None:
        job, front = self._job, self.front
        with job.device.phase("pull"):
            if resident := job.holding.resident(self._back):
                job.kernels.pull(front, resident, depth)
            for arcs in (Span(0, FIRST_PULLED), Span(FIRST_PULLED, MAX_VERTICES)):
                for rows in job.holding.gathered(
                    self._back, front.visited, job.check, unset=True, arcs=arcs
                ):
                    job.kernels.pull(front, rows, depth)

    def _exchange(self) -> None:
        job, front = self._job, self.front
        with job.device.phase("exchange"):
            job.device.xp.bitwise_xor(front.visited, front.known, out=front.frontier)
            mine = job.kernels.collect(front.frontier, front.degrees, front.queue)
            job.team.unite(front.visited, front.queue[: mine.vertices])

    def _thin_levels(
        self, wave: FrontierSize, depths: range, narrow: bool
    ) -> Generator[None, None, Walked | None]:
        """``narrow`` says that the GPU has just met many levels that one core would do sooner."""
        job, share = self._job, max(self._job.manifest.arcs // THIN_SHARE, THIN_SHARE)
        if self._balance and depths.start < BALANCED_LEVELS:
            return None
        if job.device.kind == "cpu" or not job.team.alone or not job.holding.is_whole:
            most = max(HOST_LOAD, job.manifest.vertices // 128)
            if job.device.kind == "cpu" and job.team.alone:
                most = max(most, ONE_CORE_LOAD // job.device.pool.threads)
                share = max(share, TINY_LOAD)
            most = min(most, share)
            return self._on_host(wave, depths, most) if wave.load <= most else None
        if narrow:
            return self._on_host(wave, depths, 4 * self._costs.even_load)
        most = min(DEVICE_LOAD, share)
        if (
            wave.load > most
            or wave.widest > HEAVY_ROW
            or not (rows := job.holding.resident(self._side))
        ):
            return None
        started, loads = time.perf_counter(), range(self._costs.even_load, most)
        with job.device.phase("thin levels"):
            wait = job.kernels.stay(self.front, rows, wave, depths[:DEVICE_LEVELS], loads)
        yield
        walked = wait()
        if (levels := walked.depth - depths.start) >= TELLING_LEVELS:
            self._costs.device_level = (time.perf_counter() - started) / levels
        return walked

    def _on_host(self, wave: FrontierSize, depths: range, most: int) -> Walked:
        job, front = self._job, self.front
        queue, tree, visited = front.queue, front.tree, job.on_host(front.visited)
        if visited is not front.visited:
            count = job.manifest.vertices
            self._host_arrays = self._host_arrays or (
                np.empty(count, np.uint32),
                None if tree is None else np.empty(count, np.uint64),
            )
            queue, tree = self._host_arrays
            job.device.read(front.queue[: wave.vertices], queue[: wave.vertices])
        started = time.perf_counter()
        with job.device.phase("thin levels on the host"):
            depth, last, arcs = walk(
                job.holding.csr(self._side), visited, queue, wave.vertices, tree, depths, most
            )
        if depth - depths.start >= TELLING_LEVELS:
            self._costs.host_item = (time.perf_counter() - started) / (arcs + last.stop)
        if job.detailed and tree is not None:
            self._note_walk(queue[wave.vertices : last.stop], tree, range(depths.start + 1, depth))
        if visited is not front.visited:
            found = queue[wave.vertices : last.stop]
            for part in chunks(len(found), PIECE_ITEMS):
                entries = None if tree is None else job.device.upload(tree[found[part.slice]])
                job.kernels.visit(front, job.device.upload(found[part.slice]), entries)
        job.device.write(queue[last.slice].copy(), front.queue[: last.size])
        return Walked(depth, front.queue[: last.size], arcs)

    def _note_walk(self, found: HostArray, tree: HostArray, depths: range) -> None:
        """The queue is in order of depth. In a long walk, note the mean of every few levels."""
        stride, start = len(depths) // NOTED_LEVELS + 1, 0
        for index in range(0, len(depths), stride):
            levels = depths[index : index + stride]
            stop = bisect_right(found.data, levels[-1], start, key=lambda v: tree.item(v) >> 32)
            self._job.note(levels[len(levels) // 2], (stop - start) // len(levels))
            start = stop

    def _resume(self, frontier: DeviceArray) -> FrontierSize:
        """Bring the bitmaps up to date with a frontier that is only listed."""
        job, front = self._job, self.front
        if not len(frontier):
            return FrontierSize(0, 0, 0)
        front.known[...] = front.visited
        front.frontier.fill(0)
        job.kernels.mark(front.frontier, frontier)
        return job.kernels.collect(front.frontier, front.degrees, front.queue)
