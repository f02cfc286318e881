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


class CpuLevel(Level):
    xp = np

    def __init__(
        self, host: Host, sides: Sequence[Side], unit: float, strengths: HostArray
    ) -> None:
        self.size, self.strengths, self.unit = len(strengths), strengths, unit
        self.arc_bytes = 4 + (0 if sides[0][3] is None else sides[0][3].itemsize)
        self._host, self._sides, self._tallies = host, sides, threading.local()
        words = [len(sides)]
        for side in sides:
            kind = None if side[3] is None else side[3].dtype.name
            words += [*map(address, side), kernels.WEIGHT_TYPES.index(kind)]
        self._table = np.array(words, np.int64)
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
        size, degrees, pool = self.size, self.degrees, self._host.pool
        totals, members = self._totals(labels, size), _count(labels, size).astype(np.uint32)
        groups = address(labels), address(totals), address(members), self._scale(resolution)
        ring, waits = np.tile(self._order, 2), np.ones(size, np.uint8)
        chosen, more = np.empty(2 * size, np.uint32), np.empty(2 * size)
        given = self._level, groups, (address(ring), address(waits))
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
            batch, choices = cut_rows(ends, Span(0, waiting), STEP_ARCS)[0], (0, 0)
            if shared_passes and ends[batch.stop] > 2 * PIECE_ARCS:
                choices = address(chosen), address(more)

                def choose(part: Span, at: int = head, into: tuple[int, int] = choices) -> None:
                    span = at + part.start, at + part.stop
                    kernels.choose(*given, span, self._tally(), into)

                pool.across(choose, _pieces(ends[: batch.stop + 1], pool.threads))
            span = head, head + batch.stop
            tail, gain = kernels.move(*given, span, tail, self._tally(), choices)
            head, work, gained = span[1] % (2 * size), work + int(ends[batch.stop]), gained + gain
            if work >= arcs:
                if gained <= least:
                    return
                work, gained, shared_passes = 0, 0.0, max(shared_passes - 1, 0)

    def refine(self, communities: HostArray, resolution: float) -> HostArray:
        listed, bounds = _sorted_by(communities, self.size, self._order)
        labels, totals = np.empty_like(listed), self.strengths.take(listed, axis=0)
        labels[listed], members = self.alone(), np.ones(self.size, np.uint32)
        groups = address(labels), address(totals), address(members), self._scale(resolution)

        def refine(part: Span, _: int) -> None:
            places = address(listed), address(bounds)
            kernels.refine(self._level, groups, *places, part, self._tally())

        self._by_groups(refine, running_totals(self.degrees[listed])[bounds])
        return labels

    def contract(self, labels: HostArray, count: int) -> "CpuLevel":
        listed, bounds = _sorted_by(labels, count, self.alone())
        ends = running_totals(self.degrees[listed])[bounds]
        arcs = int(ends[-1])
        on_disk = not self._host.has_room(16 * arcs)  # the next level may be as large
        columns, weights = (self._host.empty(arcs, kind, on_disk=on_disk) for kind in ("u4", "f4"))
        side = np.empty(count, np.int64), np.empty(count, np.int64), columns, weights
        coarse = CpuLevel(self._host, [side], 1.0, self._totals(labels, count))
        given = self._level, address(labels), count, address(listed), address(bounds)

        def contract(part: Span, first: int) -> None:
            kernels.contract(*given, part, self._tally(), address(coarse._table), first)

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


def unit_of(greatest_weight: float | None) -> float:
    return float(1 / max(greatest_weight or 1, np.finfo(float).tiny))


def _count(labels: HostArray, count: int) -> HostArray:
    return np.bincount(labels, minlength=count)


def _pieces(ends: HostArray, threads: int) -> list[Span]:
    arcs = min(max(int(ends[-1]) // (4 * threads), PIECE_ARCS), STEP_ARCS)
    return cut_rows(ends, Span(0, len(ends) - 1), arcs)


def _sorted_by(labels: HostArray, count: int, order: HostArray) -> tuple[HostArray, HostArray]:
    """The vertices by label and then as in ``order``, and where each label begins and ends."""
    bounds, listed = running_totals(_count(labels, count)), np.empty_like(order)
    places = bounds.copy()
    kernels.sort_by_label(
        address(order), address(labels), len(order), address(places), address(listed)
    )
    return listed, bounds
