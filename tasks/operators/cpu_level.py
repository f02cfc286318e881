"""A `Level` on the host's cores."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, cut_rows, running_totals
from gimv.tasks.devices.cpu import grouping as kernels
from gimv.tasks.devices.cpu.bitmap import address
from gimv.tasks.operators.host import Host
from gimv.tasks.operators.level import LEAST_GAIN, Level, on_host

VERTEX_BYTES = 160  # at most, of two levels and the groups on one
THREAD_BYTES = 24  # for each vertex: the tallies of those two levels
PIECE_ARCS = 1 << 16  # take several times as long as handing them to a thread
STEP_ARCS = 1 << 24  # between looks at whether the run has been stopped
BATCHES = 16  # in a pass: with fewer, too many neighbours would choose unaware of each other
SHARED_PASSES = 12  # then one thread chooses, because two that chose unaware may swap for ever
RUN = 8  # neighbouring positions that are visited together, whose rows share cache lines

Side = tuple[HostArray, HostArray, HostArray, HostArray | None]  # starts, ends, columns, weights


class PackedRows(NamedTuple):
    """Their arcs are those of the arrays, one after another."""

    rows: Span
    offsets: HostArray
    columns: list[HostArray]
    weights: list[HostArray]  # or none


class Pass(NamedTuple):
    """What `kernels.move` works on. The ring and the choices have two places for each vertex."""

    groups: kernels.Groups
    ring: HostArray
    waits: HostArray
    chosen: HostArray
    more: HostArray

    @property
    def queue(self) -> kernels.Queue:
        return address(self.ring), address(self.waits)

    @property
    def choices(self) -> tuple[int, int]:
        return address(self.chosen), address(self.more)


class CpuLevel(Level):
    xp = np

    def __init__(
        self, host: Host, sides: Sequence[Side], unit: float, strengths: HostArray
    ) -> None:
        self.size, self.strengths, self.unit = len(strengths), strengths, unit
        self.arc_bytes = 4 + (0 if sides[0][3] is None else sides[0][3].itemsize)
        self._host, self._sides, self._tallies = host, sides, threading.local()
        self._table = table_of(sides)
        self._level = address(self._table), self.size, unit, address(strengths)

    @classmethod
    def of(cls, host: Host, greatest_weight: float | None) -> "CpuLevel":
        """Of the vertices that have arcs. Without a ``greatest_weight``, every weight is 1."""
        host.reserve_for_threads(THREAD_BYTES * host.manifest.connected, "finding communities")
        rows = [host.stored.outgoing, host.stored.incoming][: 1 + host.manifest.directed]
        sides = [(o[:-1], o[1:], c, w if greatest_weight is not None else None) for o, c, w in rows]
        level = cls(host, sides, unit_of(greatest_weight), np.empty((host.manifest.connected, 2)))
        level._weigh(None, level.strengths)
        return level

    def own(self, labels: DeviceArray) -> HostArray:
        return on_host(labels)

    def shuffle(self, random: np.random.Generator) -> None:
        run = RUN if self.size > RUN << 10 else 1
        starts: HostArray = run * random.permutation(-(-self.size // run)).astype(np.uint32)
        order: HostArray = (starts[:, None] + np.arange(run, dtype=np.uint32)).ravel()
        self._order = order[order < self.size]

    def modularity(self, labels: HostArray, resolution: float) -> float:
        if not (weight := self.strengths[:, 0].sum()):
            return 0.0
        self._weigh(labels, inside := np.empty_like(self.strengths))
        leaving, entering = self._totals(labels, self.size).T / weight
        return float(inside[:, 0].sum() / weight - resolution * (leaving * entering).sum())

    def move(self, labels: HostArray, resolution: float) -> None:
        """While the queue is long, the threads choose for a batch of it, and one then makes the
        moves that still gain.
        """
        size, degrees = self.size, self.degrees
        totals, members = self._totals(labels, size), _count(labels, size).astype(np.uint32)
        groups = address(labels), address(totals), address(members), self._scale(resolution)
        ring, waits = np.tile(self._order, 2), np.ones(size, np.uint8)
        state = Pass(groups, ring, waits, np.empty(2 * size, np.uint32), np.empty(2 * size))
        arcs = int(degrees.sum())
        head, tail, work, gained = 0, size, 0, 0.0
        shared_passes = SHARED_PASSES if arcs > 2 * PIECE_ARCS * BATCHES else 0
        least = LEAST_GAIN * self.strengths[:, 0].sum()
        while head != tail:
            waiting = (tail - head) % (2 * size)
            if shared_passes:
                waiting = min(waiting // 2, size // BATCHES) + 1
            waiting = min(waiting, 2 * size - head)
            ends = running_totals(degrees[ring[head : head + waiting]])
            ends = ends[: cut_rows(ends, Span(0, waiting), STEP_ARCS)[0].stop + 1]
            batch, is_shared = Span(head, head + len(ends) - 1), ends[-1] > 2 * PIECE_ARCS
            step = self._move_together if shared_passes and is_shared else self._move_in_turn
            tail, gain = step(state, batch, ends, tail)
            head, work, gained = batch.stop % (2 * size), work + int(ends[-1]), gained + gain
            if work >= arcs:
                if gained <= least:
                    return
                work, gained, shared_passes = 0, 0.0, max(shared_passes - 1, 0)

    def _move_together(
        self, state: Pass, batch: Span, ends: HostArray, tail: int
    ) -> tuple[int, float]:
        """``ends`` is the running total of the batch's arcs. Returns the new tail, and the gain."""
        given, pool = (self._level, state.groups, state.queue), self._host.pool

        def choose(part: Span) -> None:
            span = batch.start + part.start, batch.start + part.stop
            kernels.choose(*given, span, self._tally(), state.choices)

        pool.across(choose, _pieces(ends, pool.threads))
        return kernels.move(*given, batch, tail, self._tally(), state.choices, 0.0)

    def _move_in_turn(
        self, state: Pass, batch: Span, ends: HostArray, tail: int
    ) -> tuple[int, float]:
        given = self._level, state.groups, state.queue
        return kernels.move(*given, batch, tail, self._tally(), (0, 0), 0.0)

    def refine(self, communities: HostArray, resolution: float) -> HostArray:
        listed, bounds = sorted_by(communities, self.size, self._order)
        labels, totals = np.empty_like(listed), self.strengths.take(listed, axis=0)
        labels[listed], members = self.alone(), np.ones(self.size, np.uint32)
        groups = address(labels), address(totals), address(members), self._scale(resolution)

        def refine(part: Span, _: int) -> None:
            given = self._level, groups, address(listed), address(bounds)
            kernels.refine(*given, part, (0, self.size), self._tally())

        self._by_groups(refine, running_totals(self.degrees[listed])[bounds])
        return labels

    def contract(self, labels: HostArray, count: int) -> "CpuLevel":
        listed, bounds = sorted_by(labels, count, self.alone())
        ends = running_totals(self.degrees[listed])[bounds]
        side = self._empty_side(count, int(ends[-1]))
        coarse = CpuLevel(self._host, [side], 1.0, self._totals(labels, count))
        given = self._level, address(labels), count, address(listed), address(bounds)

        def contract(part: Span, first: int) -> None:
            into = address(coarse._table), first, 0
            kernels.contract(*given, part, (0, self.size), self._tally(), *into)

        self._by_groups(contract, ends)
        return coarse

    def packed(self, rows: Span) -> list[PackedRows]:
        """Of each side. Contracting leaves a gap after the rows that each thread wrote."""
        found = []
        for all_starts, all_ends, columns, weights in self._sides:
            starts, ends = all_starts[rows.slice], all_ends[rows.slice]
            gaps = np.flatnonzero(starts[1:] != ends[:-1])
            runs = list(map(slice, starts[np.r_[0, gaps + 1]], ends[np.r_[gaps, -1]]))
            parts = ([] if a is None else [a[run] for run in runs] for a in (columns, weights))
            found.append(PackedRows(rows, running_totals(ends - starts), *parts))
        return found

    def _empty_side(self, rows: int, arcs: int) -> Side:
        on_disk = not self._host.has_room(16 * arcs)  # the next level may be as large
        columns, weights = (self._host.empty(arcs, kind, on_disk=on_disk) for kind in ("u4", "f4"))
        return np.zeros(rows, np.int64), np.zeros(rows, np.int64), columns, weights

    def _by_groups(self, work: Callable[[Span, int], None], ends: HostArray) -> None:
        """``ends`` is the running total of their arcs. ``work`` also gets its first."""
        pool = self._host.pool
        pool.across(lambda part: work(part, int(ends[part.start])), _pieces(ends, pool.threads))

    @cached_property
    def degrees(self) -> HostArray:
        degrees: HostArray = np.add.reduce([side[1] - side[0] for side in self._sides])
        return degrees

    def _scale(self, resolution: float) -> float:
        return float(resolution / (self.strengths[:, 0].sum() or 1))

    def _totals(self, labels: HostArray, count: int) -> HostArray:
        return np.column_stack([np.bincount(labels, each, count) for each in self.strengths.T])

    def _weigh(self, labels: HostArray | None, into: HostArray) -> None:
        def weigh(part: Span, _: int) -> None:
            kernels.weigh(self._level, address(labels), part, address(into))

        self._by_groups(weigh, running_totals(self.degrees))

    def _tally(self) -> kernels.Tally:
        """The calling thread's, which is empty."""
        if not hasattr(mine := self._tallies, "sums"):
            mine.sums, mine.listed = np.zeros(self.size), np.empty(self.size + 1, np.uint32)
        return address(mine.sums), address(mine.listed)


def table_of(sides: Sequence[Side]) -> HostArray:
    """A graph, as the kernels take it."""
    words = [len(sides)]
    for side in sides:
        kind = None if side[3] is None else side[3].dtype.name
        words += [*map(address, side), kernels.WEIGHT_TYPES.index(kind)]
    return np.array(words, np.int64)


def unit_of(greatest_weight: float | None) -> float:
    return float(1 / max(greatest_weight or 1, np.finfo(float).tiny))


def _count(labels: HostArray, count: int) -> HostArray:
    return np.bincount(labels, minlength=count)


def _pieces(ends: HostArray, threads: int) -> list[Span]:
    arcs = min(max(int(ends[-1]) // (4 * threads), PIECE_ARCS), STEP_ARCS)
    return cut_rows(ends, Span(0, len(ends) - 1), arcs)


def sorted_by(labels: HostArray, count: int, order: HostArray) -> tuple[HostArray, HostArray]:
    """The vertices by label and then as in ``order``, and where each label begins and ends."""
    bounds, listed = running_totals(_count(labels, count)), np.empty_like(order)
    places = bounds.copy()
    kernels.sort_by_label(
        address(order), address(labels), len(order), address(places), address(listed)
    )
    return listed, bounds
