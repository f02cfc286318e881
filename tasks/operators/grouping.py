"""The operators that raise modularity: move vertices between groups, refine those, and contract.

They run on the host's cores. No result depends on how many there are, or on their timing.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from gimv.tasks.arrays import HostArray, Span, cut_rows
from gimv.tasks.devices.cpu import grouping as kernels
from gimv.tasks.devices.cpu.bitmap import address
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.operators.host import Host

VERTEX_BYTES = 160  # at most, of two levels and the groups on one
PIECE_ARCS = 1 << 16  # take several times as long as handing them to a thread
STEP_ARCS = 1 << 24  # between looks at whether the run has been stopped
BATCHES = 16  # in a pass: with fewer, too many neighbours would choose unaware of each other
SHARED_PASSES = 12  # then one thread chooses, because two that chose unaware may swap for ever
LEAST_GAIN = 1e-4  # in modularity, of as much work as one pass
RUN = 8  # neighbouring positions that are visited together, whose rows share cache lines

Side = tuple[HostArray, HostArray, HostArray, HostArray | None]  # starts, ends, columns, weights


class Level:
    """A graph whose vertices may stand for groups of the given one's. It has no isolated ones.

    Labels are uint32 below its `size`. Weights are divided by the given graph's greatest.
    """

    def __init__(
        self, host: Host, sides: Sequence[Side], unit: float, strengths: HostArray
    ) -> None:
        self.size, self.strengths = len(strengths), strengths
        self._host, self._sides, self._tallies = host, sides, threading.local()
        words = [len(sides)]
        for side in sides:
            kind = None if side[3] is None else side[3].dtype.name
            words += [*map(address, side), kernels.WEIGHT_TYPES.index(kind)]
        self._table = np.array(words, np.int64)
        self._level = address(self._table), self.size, unit, address(strengths)

    @classmethod
    def of(cls, host: Host, greatest_weight: float | None) -> "Level":
        """Of the vertices that have arcs. Without a ``greatest_weight``, every weight is 1."""
        rows = [host.stored.outgoing, host.stored.incoming][: 1 + host.manifest.directed]
        sides = [(o[:-1], o[1:], c, w if greatest_weight is not None else None) for o, c, w in rows]
        unit = 1 / max(greatest_weight or 1, np.finfo(float).tiny)
        level = cls(host, sides, unit, np.empty((host.manifest.connected, 2)))
        level._weigh(None, level.strengths)
        return level

    def alone(self) -> HostArray:
        return np.arange(self.size, dtype=np.uint32)

    def shuffled(self, random: np.random.Generator) -> HostArray:
        run = RUN if self.size > RUN << 10 else 1
        starts = run * random.permutation(-(-self.size // run)).astype(np.uint32)
        order = (starts[:, None] + np.arange(run, dtype=np.uint32)).ravel()
        return order[order < self.size]

    def modularity(self, labels: HostArray, resolution: float) -> float:
        """Only for the given graph, since a contracted one has lost its loops."""
        if not (weight := self.strengths[:, 0].sum()):
            return 0.0
        self._weigh(labels, inside := np.empty_like(self.strengths))
        leaving, entering = self._totals(labels, self.size).T / weight
        return float(inside[:, 0].sum() / weight - resolution * (leaving * entering).sum())

    def move(self, labels: HostArray, order: HostArray, resolution: float) -> None:
        """Move each vertex to the group that gains most, and ask again those that it leaves.

        While the queue is long, the threads choose for a batch of it, and one then makes the moves
        that still gain.
        """
        size, degrees, pool = self.size, self._degrees, self._host.pool
        totals, members = self._totals(labels, size), _count(labels, size).astype(np.uint32)
        groups = address(labels), address(totals), address(members), self._scale(resolution)
        ring, waits = np.concatenate([order, order]), np.ones(size, np.uint8)
        chosen, more = np.empty(2 * size, np.uint32), np.empty(2 * size)
        given = self._level, groups, (address(ring), address(waits))
        arcs, widest = int(degrees.sum()), int(degrees.max())
        head, tail, work, gained = 0, size, 0, 0.0
        shared_passes = SHARED_PASSES if arcs > 2 * PIECE_ARCS * BATCHES else 0
        least = LEAST_GAIN * self.strengths[:, 0].sum()
        while head != tail:
            waiting = (tail - head) % (2 * size)
            if shared_passes:
                waiting = min(waiting // 2, size // BATCHES) + 1
            waiting = min(waiting, 2 * size - head)
            ends = _running_total(degrees[ring[head : head + waiting]])
            batch, choices = cut_rows(ends, Span(0, waiting), STEP_ARCS)[0], (0, 0)
            if shared_passes and ends[batch.stop] > 2 * PIECE_ARCS:
                choices = address(chosen), address(more)

                def choose(part: Span, at: int = head, into: tuple[int, int] = choices) -> None:
                    span = at + part.start, at + part.stop
                    kernels.choose(*given, span, self._tally(widest), into)

                pool.across(choose, _pieces(ends[: batch.stop + 1], pool.threads))
            span = head, head + batch.stop
            tail, gain = kernels.move(*given, span, tail, self._tally(widest), choices)
            head, work, gained = span[1] % (2 * size), work + int(ends[batch.stop]), gained + gain
            if work >= arcs:
                if gained <= least:
                    return
                work, gained, shared_passes = 0, 0.0, max(shared_passes - 1, 0)

    def refine(self, communities: HostArray, order: HostArray, resolution: float) -> HostArray:
        """Connected groups inside the communities, by one greedy pass from single vertices."""
        listed, bounds = _sorted_by(communities, self.size, order)
        labels, totals = np.empty_like(listed), self.strengths.take(listed, axis=0)
        labels[listed], members = self.alone(), np.ones(self.size, np.uint32)
        groups = address(labels), address(totals), address(members), self._scale(resolution)
        widest = int(self._degrees.max())

        def refine(part: Span, _: int) -> None:
            tally = self._tally(widest)
            kernels.refine(self._level, groups, address(listed), address(bounds), part, tally)

        self._by_groups(refine, _running_total(self._degrees[listed])[bounds])
        return labels

    def contract(self, labels: HostArray, count: int) -> "Level":
        """The graph of the groups, whose labels are all those below ``count``."""
        listed, bounds = _sorted_by(labels, count, self.alone())
        ends = _running_total(self._degrees[listed])[bounds]
        arcs, widest = int(ends[-1]), min(int(np.diff(ends).max()), count)
        on_disk = not self._host.has_room(16 * arcs)  # the next level may be as large
        columns, weights = (self._host.empty(arcs, kind, on_disk=on_disk) for kind in ("u4", "f4"))
        side = np.empty(count, np.int64), np.empty(count, np.int64), columns, weights
        coarse = Level(self._host, [side], 1.0, self._totals(labels, count))
        given = self._level, address(labels), count, address(listed), address(bounds)

        def contract(part: Span, first: int) -> None:
            kernels.contract(*given, part, self._tally(widest), address(coarse._table), first)

        self._by_groups(contract, ends)
        return coarse

    def _by_groups(self, work: Callable[[Span, int], None], ends: HostArray) -> None:
        """``ends`` is the running total of their arcs. ``work`` also gets its first."""
        pool = self._host.pool
        pool.across(lambda part: work(part, int(ends[part.start])), _pieces(ends, pool.threads))

    @cached_property
    def _degrees(self) -> HostArray:
        degrees: HostArray = np.add.reduce([side[1] - side[0] for side in self._sides])
        return degrees

    def _scale(self, resolution: float) -> float:
        return float(resolution / (self.strengths[:, 0].sum() or 1))

    def _totals(self, labels: HostArray, count: int) -> HostArray:
        return np.column_stack([np.bincount(labels, each, count) for each in self.strengths.T])

    def _weigh(self, labels: HostArray | None, into: HostArray) -> None:
        def weigh(part: Span, _: int) -> None:
            kernels.weigh(self._level, address(labels), part, address(into))

        self._by_groups(weigh, _running_total(self._degrees))

    def _tally(self, keys: int) -> kernels.Tally:
        """The calling thread's empty table, with room for so many."""
        slots = max(4 * keys, 1 << kernels.LEAST_BITS)
        if len((mine := getattr(self._tallies, "arrays", [()]))[0]) < slots:
            mine = np.full(slots, NO_VERTEX, np.uint32), np.zeros(slots), np.empty(slots, np.uint32)
            self._tallies.arrays = mine
        return address(mine[0]), address(mine[1]), address(mine[2])


def renumbered(labels: HostArray) -> tuple[HostArray, int]:
    """Without gaps, in the same order, and how many there are."""
    present = np.zeros(int(labels.max()) + 1, bool)
    present[labels] = True
    numbers = present.cumsum(dtype=np.uint32) - 1
    return numbers[labels], int(numbers[-1]) + 1


def _count(labels: HostArray, count: int) -> HostArray:
    return np.bincount(labels, minlength=count)


def _running_total(values: HostArray) -> HostArray:
    totals = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=totals[1:])
    return totals


def _pieces(ends: HostArray, threads: int) -> list[Span]:
    arcs = min(max(int(ends[-1]) // (4 * threads), PIECE_ARCS), STEP_ARCS)
    return cut_rows(ends, Span(0, len(ends) - 1), arcs)


def _sorted_by(labels: HostArray, count: int, order: HostArray) -> tuple[HostArray, HostArray]:
    """The vertices by label and then as in ``order``, and where each label begins and ends."""
    bounds, listed = _running_total(_count(labels, count)), np.empty_like(order)
    places = bounds.copy()
    kernels.sort_by_label(
        address(order), address(labels), len(order), address(places), address(listed)
    )
    return listed, bounds
