"""Strong components: Forward-Backward with trimming, then colouring (Slota et al. 2014).

What a hub reaches and is reached from is its component, and in most graphs the giant one. Trimming
then takes each vertex that has no way in or no way out. Colouring takes many components at once:
each vertex gets the least number that reaches it, and joins that vertex if it reaches it too.

Long chains would make those steps quadratic, so each must keep paying its way. Whatever they leave
goes to Tarjan's method on one core of the host, which is linear.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from gimv.tasks.arrays import DeviceArray, Span, chunks
from gimv.tasks.devices.cpu.bitmap import set_bits
from gimv.tasks.devices.cpu.strong import label_depth_first
from gimv.tasks.devices.kernels import Labelling
from gimv.tasks.exchange.collectives import PIECE_ITEMS
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Manifest, Side
from gimv.tasks.memory.row_cache import RowCache
from gimv.tasks.operators.search import Search
from gimv.tasks.operators.traversal import RowSpec, Traversal, needs
from gimv.tasks.worker.job import Needs
from gimv.tasks.worker.worker_graph import WorkerGraph

VERTEX_BYTES = 22  # labels, colours that become the result, three queues, and the bitmaps
PIVOTS = 3  # the first may miss the giant component, or there may be several
PIVOT_WORDS = 32  # of the bitmap: a pivot is chosen among the highest degrees that are left
GIANT_SHARE = 16  # of the arcs: no component is giant among fewer
TRIMMED_SHARE = 50  # trimming goes on while a pass takes this fraction of what is left
COLOURED_SHARE = 8  # and so does colouring
COLOURING_SWEEPS = 64
SERIAL_LOAD = 1 << 23  # over a CPU's threads: they finish less no sooner than one core


@dataclass(frozen=True)
class SccSpec(RowSpec):
    overlap: bool = True  # the forward and the backward search

    name = "components"

    def needs(self, manifest: Manifest) -> Needs:
        return needs(manifest, 1, VERTEX_BYTES)

    def open(self, worker_graph: WorkerGraph, blocks: tuple[Block, ...]) -> Traversal:
        return _Strong(self, worker_graph, self.cache(worker_graph, blocks))


class _Strong(Traversal):
    """A label is the position of some member of the component."""

    sides = ("out",)  # the transpose arrives during the first forward search

    def __init__(self, spec: SccSpec, worker_graph: WorkerGraph, cache: RowCache) -> None:
        super().__init__(worker_graph, cache, "strong")
        self._overlap = spec.overlap
        self._searches = Search(self, "out", None), Search(self, "in", None)
        self._labels = self.array("labels", "uint32")[: self.manifest.connected]
        self._colours = self.array("colours", "uint32")
        self._bits, self._queue = self.bitmap("active"), self.array("queue", "uint32")
        self._degrees = cache.degrees("out")
        self.values = self._colours.reshape(-1, 1)
        self._steps = 0

    def traverse(self) -> int:
        self.device.fill(self._labels, NO_VERTEX)
        self._list_active()
        on_cores = self.team.alone and self.device.kind == "cpu"
        few = on_cores * SERIAL_LOAD // self.device.pool.threads
        for _ in range(PIVOTS):
            if self._active.load <= max(few, self.manifest.arcs // GIANT_SHARE):
                break
            self._forward_backward()
            self._trim(few)
        before = COLOURED_SHARE * self._active.vertices
        while (
            self._active.load > few and COLOURED_SHARE * (before - self._active.vertices) >= before
        ):
            before = self._active.vertices
            self._colour()
            self._trim(few)
        if self.team.leads:
            self._finish()
        return max(self._steps, 1)

    def _list_active(self) -> None:
        """The vertices that have no label."""
        self.kernels.match(self._bits, self._labels, NO_VERTEX, equal=True)
        self._active = self.kernels.collect(self._bits, self._degrees, self._queue)
        self.note(self._steps, self._active.vertices)

    def _forward_backward(self) -> None:
        words = (
            self.on_host(self._bits) if self._steps else np.full(PIVOT_WORDS, NO_VERTEX, np.uint32)
        )
        first = int(np.argmax(words > 0))
        left = 32 * first + set_bits(words[first : first + PIVOT_WORDS])
        left = left[left < self.manifest.connected]
        entering, leaving = (self.holding.offsets(side) for side in self.holding.sides)
        paths = (entering[left + 1] - entering[left]) * (leaving[left + 1] - leaving[left])
        pivot = left[[paths.argmax()]].astype(np.uint32)

        def steps(lane: int) -> Iterator[None]:
            self.holding.resident(self.holding.sides[1 - lane])
            self.device.xp.invert(self._bits, out=self._searches[lane].front.visited)
            yield from self._searches[lane].steps(pivot, arcs=self._active.arcs)

        def on_a_thread(lanes: Span) -> None:
            with self.device.lane(lanes.start):
                list(steps(lanes.start))

        with self.device.phase("forward and backward"):
            if not (self._overlap and self.team.alone and self.holding.is_whole):
                self.holding.resident("in")
                list(chain(steps(0), steps(1)))
            elif self.holding.has("in"):
                self.device.overlap([steps(0), steps(1)])
            else:  # uploading blocks its thread
                self.device.pool.over(on_a_thread, Span(0, 2), 1)
        reached = [each.front.visited for each in self._searches]
        self.kernels.settle(self._labels, reached[0], reached[1], int(pivot[0]))
        self._steps += 1
        self._list_active()

    def _trim(self, few: int) -> None:
        while (before := self._active).load > few:
            with self.device.phase("trim"):
                taken = self._sweep(Labelling.TRIM, self.holding.sides, self._labels)
            if taken:
                self._list_active()
            if TRIMMED_SHARE * (before.vertices - self._active.vertices) < before.vertices:
                return

    def _colour(self) -> None:
        """Colours that have not settled within the sweeps allowed are of no use."""
        with self.device.phase("colour"):
            self.device.forest.reset(self._colours)
            if all(
                self._sweep(Labelling.SPREAD, ["in"], self._colours)
                for _ in range(COLOURING_SWEEPS)
            ):
                return
            self._claim()

    def _claim(self) -> None:
        """A component that is left half labelled would be wrong, so that is undone."""
        if all(
            self._sweep(Labelling.CLAIM, ["out"], self._labels) for _ in range(COLOURING_SWEEPS)
        ):
            for part in chunks(self._active.vertices, PIECE_ITEMS):
                self._labels[self._queue[part.slice]] = NO_VERTEX
        self._list_active()

    def _sweep(self, how: Labelling, sides: list[Side], target: DeviceArray) -> int:
        """Over the active vertices. Return how many of ``target`` changed."""
        changed, spare = self._searches[0].front.visited, self._searches[0].front.queue
        self.check()
        changed.fill(0)
        for side in sides:
            for rows in self.holding.active(
                side, self._bits, self._queue[: self._active.vertices], self.check
            ):
                self.kernels.sweep(how, rows, self._labels, self._colours, changed)
        self._steps += 1
        count = self.kernels.collect(changed, self._degrees, spare).vertices
        return count if self.team.alone else self.team.lower(target, changed, spare[:count])

    def _finish(self) -> None:
        if self._active.vertices:
            with self.device.phase("tarjan on the host"):
                labels = self.on_host(self._labels)
                label_depth_first(self.graph.outgoing, labels)
                self.put_back(labels, self._labels)
        self.device.forest.label(self._labels, self.rank, self._colours)
