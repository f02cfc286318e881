"""A `Level` whose rows are spread over hosts. Each has all the labels, and makes every move.

It does the arithmetic of a `CpuLevel` in the same order, so it finds the same labels. A host
chooses for its own rows wherever one host's threads would choose together. Work that must be done
in turn has its rows sent to it, a piece at a time: a short queue's to every host, and a group's to
the host that refines or contracts it. Every call is made by all the hosts.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from gimv.tasks.arrays import HostArray, Span, cut_rows, running_totals
from gimv.tasks.devices.cpu import grouping as kernels
from gimv.tasks.devices.cpu.bitmap import address
from gimv.tasks.operators.cpu_level import (
    THREAD_BYTES,
    CpuLevel,
    Pass,
    Side,
    sorted_by,
    table_of,
    unit_of,
)
from gimv.tasks.operators.host import ShardHost

VERTEX_BYTES = 64  # beside a `CpuLevel`'s: where rows are, and the queues of the other hosts
PIECES = 16  # of a host's share of the arcs, so that those on their way add little to its memory
LEAST_PIECE_ARCS, MOST_PIECE_ARCS = 1 << 16, 1 << 23  # that a host receives at once
GATHERED_PIECES = 2  # a level no larger goes whole to every host, and needs no more messages

Parcel = list[HostArray]  # of some rows: their lengths, their columns, and any weights


class ShardedLevel(CpuLevel):
    """Host ``i`` has the rows from ``cuts[i]`` to ``cuts[i + 1]``. It sees the others as empty."""

    def __init__(
        self,
        host: ShardHost,
        sides: Sequence[Side],
        unit: float,
        strengths: HostArray,
        cuts: HostArray,
        degrees: HostArray,
    ) -> None:
        super().__init__(host, sides, unit, strengths)
        self._hosts, self._check, self._cuts, self.degrees = host.hosts, host.check, cuts, degrees
        self._shard_host, self._threads = host, host.pool.threads
        share = host.manifest.arcs * len(host.manifest.sides) // host.hosts.count
        self._piece = min(max(share // PIECES, LEAST_PIECE_ARCS), MOST_PIECE_ARCS)
        self._starts, self._ends = np.zeros((2, self.size), np.int64)  # of the rows that came last

    @classmethod
    def first(cls, host: ShardHost, greatest_weight: float | None) -> "ShardedLevel":
        """As `CpuLevel.of`."""
        stored, size = host.stored, host.manifest.connected
        host.reserve(VERTEX_BYTES * size, "finding communities")
        host.reserve_for_threads(THREAD_BYTES * size, "finding communities")
        first, end = (min(row, size) for row in stored.held_rows)
        sides, degrees = list[Side](), np.zeros(size, np.int64)
        for side in reversed(host.manifest.sides):
            offsets, columns, weights = stored.held_csr(side)
            mine = offsets.clip(offsets[first], offsets[end])
            degrees += np.diff(offsets)
            sides.append(
                (mine[:-1], mine[1:], columns, None if greatest_weight is None else weights)
            )
        cuts = np.r_[0, np.maximum.accumulate(host.hosts.tell(end))]
        level = cls(host, sides, unit_of(greatest_weight), np.empty((size, 2)), cuts, degrees)
        level._weigh(None, level.strengths)
        return level

    def _move_together(
        self, state: Pass, batch: Span, ends: HostArray, tail: int
    ) -> tuple[int, float]:
        """A move's gain needs no row, but only a row's host knows which neighbours it leaves."""
        given, vertices = (self._level, state.groups, state.queue), state.ring[batch.slice]
        chosen, more, owners = (
            state.chosen[batch.slice],
            state.more[batch.slice],
            self._of(vertices),
        )
        mine = owners == self._hosts.me
        cuts = batch.start + _even_cuts(running_totals(np.diff(ends) * mine + 1), self._threads)

        def choose(lane: int) -> None:
            span = int(cuts[lane]), int(cuts[lane + 1])
            kernels.choose(*given, span, self._lane_tally(lane), state.choices)

        self._host.pool.across(choose, range(self._threads))
        for owner, theirs in enumerate(self._hosts.share(chosen[mine], more[mine])):
            places = np.flatnonzero(owners == owner)
            chosen[places], more[places] = theirs
        gain = kernels.move(*given, batch, tail, (0, 0), state.choices, 0.0)[1]
        counts = np.diff(chosen, prepend=np.int64(tail)) % len(state.ring)
        left = state.ring.take(np.arange(tail, tail + counts.sum()), mode="wrap")
        state.waits[left] = 0
        by = np.repeat(np.arange(batch.size, dtype=np.uint32), counts)
        by, left = map(np.concatenate, zip(*self._hosts.share(by, left), strict=True))
        left = left[by.argsort(kind="stable")]
        return kernels.enqueue(state.queue, self.size, address(left), len(left), tail), gain

    def _move_in_turn(
        self, state: Pass, batch: Span, ends: HostArray, tail: int
    ) -> tuple[int, float]:
        gained, tally = 0.0, self._lane_tally(0)
        for part in cut_rows(ends, Span(0, batch.size), self._piece):
            span = Span(batch.start + part.start, batch.start + part.stop)
            rows = self._gather(state.ring[span.slice])
            given = self._with(table := table_of([rows])), state.groups, state.queue
            tail, gained = kernels.move(*given, span, tail, tally, (0, 0), gained)
            del table, rows
        return tail, gained

    def refine(self, communities: HostArray, resolution: float) -> HostArray:
        listed, bounds = sorted_by(communities, self.size, self._order)
        labels, totals = np.empty_like(listed), self.strengths.take(listed, axis=0)
        labels[listed], members = self.alone(), np.ones(self.size, np.uint32)
        groups = address(labels), address(totals), address(members), self._scale(resolution)
        lanes = _Lanes(self, bounds, running_totals(self.degrees[listed]))

        def refine(level: kernels.Level, lane: int, span: Span, places: Span) -> None:
            given = level, groups, address(listed), address(bounds)
            kernels.refine(*given, span, places, self._lane_tally(lane))

        for turn in lanes.turns():
            vertices = np.concatenate([listed[places.slice] for places in turn])
            alone = vertices[members[labels[vertices]] == 1]
            lanes.run(refine, turn, self._fetch(alone, communities, inside=True))
        found = self._hosts.share(labels[listed[lanes.places.slice]])
        labels[listed] = np.concatenate([theirs for (theirs,) in found])
        return labels

    def contract(self, labels: HostArray, count: int) -> CpuLevel:
        listed, bounds = sorted_by(labels, count, self.alone())
        ends = running_totals(self.degrees[listed])
        lanes = _Lanes(self, bounds, ends)
        first = int(ends[lanes.places.start])
        side = self._empty_side(count, int(ends[lanes.places.stop]) - first)
        table, reached = table_of([side]), [(int(ends[at]) - first, 0) for at in lanes.firsts]

        def contract(level: kernels.Level, lane: int, span: Span, places: Span) -> None:
            given = level, address(labels), count, address(listed), address(bounds), span, places
            tally = self._lane_tally(lane)
            reached[lane] = kernels.contract(*given, tally, address(table), *reached[lane])

        for turn in lanes.turns():
            vertices = np.concatenate([listed[places.slice] for places in turn])
            lanes.run(contract, turn, self._fetch(vertices, labels, inside=False))
        self._hosts.add_up(degrees := side[1] - side[0])
        strengths = self._totals(labels, count)
        coarse = ShardedLevel(self._shard_host, [side], 1.0, strengths, lanes.cuts, degrees)
        if degrees.sum() > GATHERED_PIECES * self._piece:
            return coarse
        return CpuLevel(self._host, [coarse._gather(coarse.alone())], 1.0, strengths)

    def _weigh(self, labels: HostArray | None, into: HostArray) -> None:
        super()._weigh(labels, into)
        self._hosts.add_up(into.reshape(-1))

    def _gather(self, vertices: HostArray) -> Side:
        """The rows of these, which every host asks for."""
        asked = self._by_owner(vertices)
        return self._joined(asked, self._hosts.share(*self._copy(asked[self._hosts.me])))

    def _fetch(self, vertices: HostArray, labels: HostArray, *, inside: bool) -> Side:
        """Of the rows that this host asks for, the arcs ``inside`` their groups, or the others."""
        asked = self._by_owner(vertices)
        wanted = self._hosts.swap([[each] for each in asked])
        copies = self._host.pool.across(lambda each: self._copy(each[0], labels, inside), wanted)
        return self._joined(asked, self._hosts.swap(copies))

    def _copy(
        self, vertices: HostArray, labels: HostArray | None = None, inside: bool = False
    ) -> Parcel:
        most, weights = int(self.degrees[vertices].sum()), self._sides[0][3]
        lengths, columns = np.empty(len(vertices), np.uint32), np.empty(most, np.uint32)
        weights = None if weights is None else np.empty(most, weights.dtype)
        into = address(lengths), address(columns), address(weights)
        given = self._level[0], address(vertices), len(vertices), address(labels)
        arcs = kernels.copy_rows(*given, inside, into)
        return [lengths, columns[:arcs], *([] if weights is None else [weights[:arcs]])]

    def _joined(self, asked: Sequence[HostArray], parcels: Sequence[Sequence[HostArray]]) -> Side:
        """Only the rows that were ``asked`` for may be read, and only until the next are."""
        self._check()
        lengths, columns, *weights = map(np.concatenate, zip(*parcels, strict=True))
        vertices, offsets = np.concatenate(asked), running_totals(lengths)
        self._starts[vertices], self._ends[vertices] = offsets[:-1], offsets[1:]
        return self._starts, self._ends, columns, weights[0] if weights else None

    def _with(self, table: HostArray) -> kernels.Level:
        return address(table), *self._level[1:]

    def _of(self, vertices: HostArray) -> HostArray:
        """The host of each."""
        owners: HostArray = self._cuts[1:].searchsorted(vertices, side="right")
        return owners

    def _by_owner(self, vertices: HostArray) -> list[HostArray]:
        owners = self._of(vertices)
        return [vertices[owners == owner] for owner in range(self._hosts.count)]

    @cached_property
    def _lane_tallies(self) -> list[tuple[HostArray, HostArray]]:
        """A lane's tally lasts between turns, in which any thread may take the lane."""
        size = self.size
        return [(np.zeros(size), np.empty(size + 1, np.uint32)) for _ in range(self._threads)]

    def _lane_tally(self, lane: int) -> kernels.Tally:
        sums, listed = self._lane_tallies[lane]
        return address(sums), address(listed)


class _Lanes:
    """Deals consecutive groups to each host, and a host's to its threads, by their arcs.

    ``bounds`` has where each group's members are in a list, and ``ends`` the list's running total
    of arcs. In a turn, each lane takes the next piece of its part of the list.
    """

    def __init__(self, level: ShardedLevel, bounds: HostArray, ends: HostArray) -> None:
        self._level, self._bounds, me = level, bounds, level._hosts.me
        work = ends[bounds] + bounds
        self.cuts = _even_cuts(work, level._hosts.count)
        first, end = self.cuts[me : me + 2]
        stops = bounds[first + _even_cuts(work[first : end + 1], level._threads)].tolist()
        self.firsts, self.places = stops[:-1], Span(stops[0], stops[-1])
        arcs = max(level._piece // level._threads, 1)
        self._pieces = [cut_rows(ends, Span(*lane), arcs) for lane in pairwise(stops)]

    def turns(self) -> Iterator[Sequence[Span]]:
        """As many on every host, since one that has finished must still send its rows."""
        turns = max(self._level._hosts.tell(max(map(len, self._pieces))))
        for turn in range(turns):
            yield [lane[turn] if turn < len(lane) else Span(0, 0) for lane in self._pieces]

    def run(
        self,
        work: Callable[[kernels.Level, int, Span, Span], None],
        turn: Sequence[Span],
        rows: Side,
    ) -> None:
        """``work`` gets a level of those ``rows``, a lane, its groups and its places."""
        table, bounds = table_of([rows]), self._bounds

        def take(lane: int) -> None:
            first, last = bounds.searchsorted([turn[lane].start, turn[lane].stop - 1], side="right")
            work(self._level._with(table), lane, Span(int(first) - 1, int(last)), turn[lane])

        self._level._host.pool.across(take, [lane for lane, each in enumerate(turn) if each.size])


def _even_cuts(ends: HostArray, parts: int) -> HostArray:
    """Where to cut items into ``parts`` of about equal work, whose running total is ``ends``."""
    marks = ends[0] + (ends[-1] - ends[0]) * np.arange(parts) // parts
    cuts: HostArray = np.r_[ends.searchsorted(marks), len(ends) - 1]
    return cuts
