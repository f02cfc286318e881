"""The operator that pushes level after level, and can go through those levels again.

A level costs a few launches and passes over bitmaps, which a thin one cannot repay. So thin levels
run in one loop: in one kernel if a GPU has the whole graph, and otherwise or if they go on for long
on a core of the host, which has it too. Every worker walks them itself, and they need no exchange.
On shards, no level is thin.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.compiler.functions import Call, EdgeFunction, Field, Signature, bind
from gimv.tasks.devices.cpu.bitmap import address
from gimv.tasks.devices.cpu.operators import instantiate
from gimv.tasks.devices.operator_kernels import WALKED_VERTICES, Advance, FrontierSize
from gimv.tasks.devices.rows import Record, Rows
from gimv.tasks.operators.advance import advance, bind_offer
from gimv.tasks.operators.context import Context, VertexSet
from gimv.tasks.operators.vertices import for_each, select

HOST_LOAD = 1 << 15  # one core does this much in the time that a level takes to start
ONE_CORE_LOAD = 1 << 20  # over the threads: a few do not repay their atomics on less
COPIED_VERTICES = 1 << 14  # their fields go to the host and back in the time of a thin level
LEVELS_IN_A_LAUNCH = 16  # that a GPU walks in the time that one takes to start
_ADMIT = Signature(2)

Admit = Callable[[Any, Any], Any]  # (v, level)


def spread(
    frontier: VertexSet, offer: EdgeFunction, admit: Admit, into: Field, reached: VertexSet
) -> "Levels":
    """Push from the frontier, which is level 0, until a level is empty.

    Only vertices that are not ``reached`` get offers. After each push, those that have changed and
    pass ``admit(v, level)`` are reached, and are the next level. ``frontier`` is used up.
    """

    def begin(v: Any) -> None:
        reached[v] = True

    def offer_if_new(u: Any, v: Any, weight: Any) -> Any:
        return None if reached[v] else offer(u, v, weight)

    def enter(v: Any, level: Any) -> Any:
        if is_admitted := bool(admit(v, level)):
            reached[v] = True
        return is_admitted

    for_each(frontier, begin)
    levels = Levels(frontier.graph)
    levels.explore(frontier, offer_if_new, enter, into)
    return levels


class Levels:
    """The vertices that a `spread` reached, in order. They last until the next one."""

    def __init__(self, graph: Context) -> None:
        self.count = self.vertices = 0
        self._graph = graph
        self._order = graph.array("levels", np.uint32, graph.manifest.vertices)
        self._stretches: list[tuple[Span, FrontierSize | None]] = []  # a level, or many thin ones
        self._most, self._patience = HOST_LOAD, 1 + graph.manifest.vertices // COPIED_VERTICES
        self._gpu_has_all = graph.device.kind == "gpu" and graph.peers.alone and graph.rows.is_whole
        if graph.is_on_cores:
            self._most = max(HOST_LOAD, ONE_CORE_LOAD // graph.device.pool.threads)
            self._patience = 0

    def forward(self, offer: EdgeFunction, *, into: Field) -> None:
        """Push from each level in turn. An offer must go only to a later level."""
        for stretch in self._stretches:
            self._replay(*stretch, offer, into, pulls=False)

    def backward(self, offer: EdgeFunction, *, into: Field) -> None:
        """From the last level to the first, each ``v`` takes offers from the ends of its arcs.

        An offer must come only from a later level.
        """
        for stretch in reversed(self._stretches):
            self._replay(*stretch, offer, into, pulls=True)

    def explore(self, frontier: VertexSet, offer: EdgeFunction, admit: Admit, into: Field) -> None:
        changed, level, thin = VertexSet(self._graph, "changed"), 0, 0

        def admit_now(v: Any) -> Any:
            return admit(v, level)

        size, listed = frontier.listed("out", self._order)
        while size.vertices:
            thin = thin + 1 if size.load <= self._most and self._graph.host_has_all else 0
            if thin > self._patience:
                level, last = self._walk(size.vertices, level, offer, admit, into)
                self._add(last.start - self.vertices, None)
                if not last.size:
                    break
                frontier.reset()
                frontier.add(self._order[last.slice])
            elif thin and self._gpu_has_all and size.vertices <= WALKED_VERTICES:
                *pushed, size = self._walk_on_gpu(size.vertices, level, offer, admit, into, changed)
                for each in pushed:
                    self._add(each.vertices, each)
                level, thin = level + len(pushed), thin + len(pushed) // LEVELS_IN_A_LAUNCH
                listed = self._order[self.vertices : self.vertices + size.vertices]
                continue
            else:
                self._add(size.vertices, size)
                level += 1
                changed.reset()
                advance(frontier, size, listed, "out", offer, into, changed, pulls=False)
                select(changed, admit_now, into=frontier)
            size, listed = frontier.listed("out", self._order[self.vertices :])
        self.count = level

    def _add(self, vertices: int, size: FrontierSize | None) -> None:
        self._stretches.append((Span(self.vertices, self.vertices + vertices), size))
        self.vertices += vertices

    def _walk(
        self, count: int, level: int, offer: EdgeFunction, admit: Admit, into: Field
    ) -> tuple[int, Span]:
        """Return the first level that it has not pushed, and where that is in the order."""
        graph, start, vertices = self._graph, self.vertices, len(self._order)
        if not graph.on_cores:
            graph.on_cores["changed"] = np.zeros(vertices // 32 + 1, np.uint32)
            graph.on_cores["queue"] = np.empty(vertices + 1, np.uint32)
        scratch = address(graph.on_cores["changed"]), address(graph.on_cores["queue"])
        order = self._order[start:]
        if not isinstance(order, np.ndarray):
            order = np.empty(len(order), np.uint32)
            graph.device.read(self._order[start : start + count], order[:count])
        calls = bind_offer(graph, offer, into), bind(admit, _ADMIT)
        kernel = instantiate(calls[0].traced, into.merge, admit=calls[1].traced).walk
        with self._on_host(order, into, *calls) as arguments:
            level, first, end = kernel(*arguments, scratch, count, level, self._most)
        if not isinstance(self._order, np.ndarray):
            graph.device.write(order[:end], self._order[start : start + end])
        return level, Span(start + first, start + end)

    def _walk_on_gpu(
        self,
        count: int,
        level: int,
        offer: EdgeFunction,
        admit: Admit,
        into: Field,
        changed: VertexSet,
    ) -> list[FrontierSize]:
        graph, rows, admitting = self._graph, self._graph.rows.resident("out"), bind(admit, _ADMIT)
        assert rows is not None
        assert into.merge is not None
        graph.check()
        changed.reset()
        step = Advance(bind_offer(graph, offer, into), into.merge, into.address, changed.address)
        rows = rows._replace(vertices=self._order[self.vertices :])
        for field in admitting.written:
            field.was_written()
        return graph.kernels.walk(step, admitting, rows, count, level, self._most)

    def _replay(
        self,
        stretch: Span,
        size: FrontierSize | None,
        offer: EdgeFunction,
        into: Field,
        *,
        pulls: bool,
    ) -> None:
        graph, listed = self._graph, self._order[stretch.slice]
        if size:
            (level := graph.subset("changed")).add(listed)
            advance(level, size, listed, "out", offer, into, None, pulls=pulls)
            return
        call = bind_offer(graph, offer, into)
        with self._on_host(graph.on_host(listed), into, call) as arguments:
            instantiate(call.traced, into.merge, pulls).replay(*arguments)

    @contextmanager
    def _on_host(
        self, listed: HostArray, into: Field, *calls: Call
    ) -> Iterator[tuple[Record | int, ...]]:
        """A kernel's first arguments: the listed rows, the words of each call, and ``into``."""
        graph = self._graph
        graph.check()
        fields = {
            into,
            *(each for call in calls for each in call.values if isinstance(each, Field)),
        }
        copies = {each: graph.on_host(each.array) for each in fields}
        moved = {f: f.address if copy is f.array else address(copy) for f, copy in copies.items()}
        offsets, columns, weights = graph.rows.csr("out")
        rows = Rows(Span(0, len(offsets) - 1), offsets, columns, weights, 0, listed)
        arguments: Any = rows.record(address), *(call.words(moved) for call in calls), moved[into]
        with graph.device.phase("thin levels on the host"):
            yield arguments
        for field in {into, *(each for call in calls for each in call.written)}:
            graph.put_back(copies[field], field.array)
            field.was_written()
