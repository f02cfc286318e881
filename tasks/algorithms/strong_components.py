"""Strong components: Forward-Backward with trimming, then colouring (Slota et al. 2014).

What a hub reaches and is reached from is its component, and in most graphs the giant one. Trimming
then takes each vertex that has no way in or no way out. Colouring takes many components at once:
each vertex gets the least number that reaches it, and joins that vertex if it reaches it too.

Long chains would make those steps quadratic, so each must keep paying its way. Whatever they leave
goes to Tarjan's method on one core of the host, which is linear. On shards, colouring goes on until
what is left fits on one host.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.operators.advance import find, pull
from gimv.tasks.operators.algorithm import Algorithm, Answer
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.search import search_both_ways
from gimv.tasks.operators.serial import room_for_tarjan, tarjan
from gimv.tasks.operators.vertices import count, for_each, select

PIVOTS = 3  # the first may miss the giant component, or there may be several
PIVOT_CANDIDATES = 1024  # of the highest degrees that are left
GIANT_SHARE = 16  # of the arcs: no component is giant among fewer
TRIMMED_SHARE = 50  # trimming goes on while a pass takes this fraction of what is left
COLOURED_SHARE = 8  # and so does colouring
COLOURING_SWEEPS = 64
HALVING_SWEEPS = 4  # after twice as many, the changes must halve in this many
CHAIN_DEPTH = (
    16  # times the root of the vertices: a search that is deeper is on a chain, not a mesh
)
SERIAL_LOAD = 1 << 23  # over a CPU's threads: they finish less no sooner than one core


@dataclass(frozen=True, eq=False)
class StrongComponents(Algorithm):
    """The transpose is not among its `sides`: it arrives during the first forward search."""

    overlap: bool = True  # the forward and the backward search

    name = "components"
    columns = np.dtype([("component", "uint32")])  # its least rank
    vertex_bytes = 22

    def run(self, graph: Context) -> Answer:
        labelling = _Labelling(graph)
        active, few = labelling.active, graph.is_on_cores * SERIAL_LOAD // graph.device.pool.threads
        for _ in range(PIVOTS):
            if active.size.load <= max(few, graph.manifest.arcs // GIANT_SHARE):
                break
            if not labelling.forward_backward(self.overlap):
                few = active.size.load  # all of it is left to Tarjan
            labelling.trim(few)
        before = COLOURED_SHARE * len(active)
        while active.size.load > few and COLOURED_SHARE * (before - len(active)) >= before:
            before = len(active)
            labelling.colour()
            labelling.trim(few)
        label, named = labelling.label, graph.field("colour", "uint32")
        room = room_for_tarjan(graph)
        while active.size.arcs > room:
            labelling.colour(patiently=True)
            labelling.trim(0)
        if len(active):
            tarjan(graph, label)
        if graph.peers.leads:  # only its answer is read
            members = label.array[: graph.manifest.connected]
            graph.device.forest.label(members, graph.rank.array, named.array)
        return Answer([named], max(labelling.steps, 1))


class _Labelling:
    """A label is some member of the component. The vertices with arcs but no label are active."""

    def __init__(self, graph: Context) -> None:
        self._graph, self.steps, connected = graph, 0, graph.manifest.connected
        self.label, self.active = graph.field("label", "uint32", NO_VERTEX), graph.subset("active")
        select(graph.everyone, lambda v: v < connected, into=self.active)
        graph.note(0, len(self.active))

    def forward_backward(self, overlap: bool) -> bool:
        """Returns False if it has met a long chain, and given up."""
        hubs = self.active.first(PIVOT_CANDIDATES)
        entering, leaving = (self._graph.rows.offsets(side) for side in ("in", "out"))
        paths = (entering[hubs + 1] - entering[hubs]) * (leaving[hubs + 1] - leaving[hubs])
        pivot = int(hubs[paths.argmax()])
        limit = CHAIN_DEPTH * math.isqrt(self._graph.manifest.vertices)
        if (reached := search_both_ways(self.active, pivot, limit, overlap=overlap)) is None:
            return False
        forward, backward = reached
        self._settle(lambda v: pivot if forward[v] and backward[v] else None, 1)
        return True

    def trim(self, few: int) -> None:
        active, (entered, left) = self.active, map(self._graph.subset, ("entered", "left"))
        while (before := active.size).load > few:
            for found, side in zip((entered, left), self._graph.rows.sides, strict=True):
                found.become_complement(active)
                find(found, lambda u, v, _: u != v and active[u], side)
            self._settle(lambda v: None if entered[v] and left[v] else v, 1)
            if TRIMMED_SHARE * (before.vertices - len(active)) < before.vertices:
                return

    def colour(self, *, patiently: bool = False) -> None:
        """Colours or claims that have not settled within the sweeps allowed are of no use."""
        active, colour = self.active, self._graph.field("colour", "uint32", merge="min")
        changed, claimed = map(self._graph.subset, ("entered", "left"))

        def begin(v: Any) -> None:
            colour[v] = v

        def claim_if_root(v: Any) -> None:
            claimed[v] = colour[v] == v

        def spread_colours() -> int:
            changed.reset()
            pull(
                active,
                lambda u, v, _: colour[u] if active[u] else None,
                into=colour,
                changed=changed,
            )
            return count(changed)

        def spread_claims() -> int:
            before = count(claimed)
            find(
                claimed, lambda u, v, _: active[u] and claimed[u] and colour[u] == colour[v], "out"
            )
            return count(claimed) - before

        for_each(active, begin)
        if self._converges(spread_colours, patiently):
            claimed.become_complement(active)
            for_each(active, claim_if_root)
            if self._converges(spread_claims, patiently):
                self._settle(lambda v: colour[v] if claimed[v] else None, 0)

    def _converges(self, sweep: Callable[[], int], patiently: bool) -> bool:
        """Each ``sweep`` returns how many vertices it has changed."""
        changes: list[int] = []
        while patiently or len(changes) < COLOURING_SWEEPS:
            self.steps += 1
            changes.append(sweep())
            if not changes[-1]:
                return True
            is_judged = not patiently and len(changes) > 2 * HALVING_SWEEPS
            if is_judged and 2 * changes[-1] > changes[-1 - HALVING_SWEEPS]:
                break
        return False

    def _settle(self, component_of: Callable[[Any], Any], steps: int) -> None:
        """Label each active vertex whose component is now known."""
        label = self.label

        def stays_active(v: Any) -> bool:
            if (member := component_of(v)) is not None:
                label[v] = member
            return member is None

        select(self.active, stays_active, into=self.active)
        self.steps += steps
        self._graph.note(self.steps, len(self.active))
