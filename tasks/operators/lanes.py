"""The operator that adds up many searches, one from each source.

Most levels of most searches are too thin to share among cores. So where a CPU has the whole graph
and memory to spare, each core takes whole sources, with fields of its own.
"""

import copy
from collections.abc import Callable, Mapping
from itertools import count

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.functions import Field
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.copies import Copies, copies_that_fit

LEAST_ARCS = 1 << 15  # a smaller search is mostly Python, which only one thread can run
MOST_BYTES = 1 << 30  # for all the lanes: a graph that needs more has levels to share

Search = Callable[[HostArray], int]  # from an array of one source, to anything that it has counted


class Lanes:
    """``prepare(graph, **totals)`` gives a search that adds to those float fields.

    With ``in_copies``, it can also be given `Copies` of the graph, and a source in each.
    """

    def __init__(
        self,
        graph: Context,
        prepare: Callable[..., Search],
        totals: Mapping[str, Field],
        vertex_bytes: int,
        *,
        in_copies: bool = False,
    ) -> None:
        self._graph, self._prepare, self._totals = graph, prepare, totals
        self._whole, self._is_warm = prepare(_quiet(graph), **totals), False
        room = min(graph.spare_host_bytes // 2, MOST_BYTES)
        fitting, threads = (
            room // (vertex_bytes * graph.manifest.vertices),
            graph.device.pool.threads,
        )
        pays = graph.is_on_cores and graph.manifest.arcs >= LEAST_ARCS and 2 * fitting > threads
        self._count = min(fitting, threads) if pays else 1
        self._copies = copies_that_fit(graph, vertex_bytes) if in_copies else 1

    def search(self, sources: HostArray, done: int) -> list[int]:
        """Go on after so many, with one or more, but no longer than until a pause is due."""
        if self._copies > 1 and len(sources) - done > 1:
            return self._in_copies(sources, done)
        if self._count > 1 and self._is_warm and len(sources) - done >= 2 * self._count:
            return self._side_by_side(sources, done)
        self._is_warm = True  # its kernels are compiled now, and what the rows cache is there
        found = self._whole(sources[done : done + 1])
        self._graph.note(done + 1, 0)
        return [found]

    def _in_copies(self, sources: HostArray, done: int) -> list[int]:
        graph, found = self._graph, list[int]()
        width = min(self._copies, 1 << (len(sources) - done - 1).bit_length())
        copies = Copies(_quiet(graph), width)
        mine = {name: copies.graph.field(name, "float64", 0) for name in self._totals}
        search = self._prepare(copies.graph, **mine)
        for start in range(done, len(sources), width):
            batch = sources[start : start + width]
            found += [search(copies.one_in_each(batch)), *[0] * (len(batch) - 1)]
            graph.note(done + len(found), 0)
            if graph.pauses.is_due({name: each.array for name, each in self._totals.items()}):
                break
        for name, total in self._totals.items():
            copies.add_up(mine[name], total)
        return found

    def _side_by_side(self, sources: HostArray, done: int) -> list[int]:
        graph, tickets, found = self._graph, count(done), list[int]()
        state = {name: each.array for name, each in self._totals.items()}

        def work(number: int) -> dict[str, Field]:
            lane = _one_core(graph)
            mine = {name: lane.field(name, "float64", 0) for name in self._totals}
            search = self._prepare(lane, **mine)
            while (ticket := next(tickets)) < len(sources):
                found.append(search(sources[ticket : ticket + 1]))
                if not number:
                    graph.note(done + len(found), 0)
                if graph.pauses.is_due(state):
                    break
            return mine

        for mine in graph.device.pool.across(work, range(self._count)):
            for name, total in state.items():
                total += mine[name].array
        return found


def _quiet(graph: Context) -> Context:
    """The same memory. A step is a whole search here, so the levels of one are not noted."""
    quiet = copy.copy(graph)
    quiet.note, quiet.is_watched = lambda step, frontier: None, False
    return quiet


def _one_core(graph: Context) -> Context:
    lane = _quiet(graph)
    lane.device = device = CpuDevice()
    lane.kernels, device.pool.threads = device.operators, 1
    lane.allocate = lambda name, nbytes: device.empty(nbytes, "uint8")
    lane.allocated, lane.on_cores = {}, {}
    return lane
