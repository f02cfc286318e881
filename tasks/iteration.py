"""One worker's part in an epoch: some iterations over its blocks, in step with its peers.

In each iteration every worker sweeps its blocks and sends each owner its partial results. An owner
merges them, updates its range, and sends every worker the ranges that it reads, with its sums.
All add up the same sums in the same order, so all stop on the same iteration.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from gimv.tasks.arrays import Span, clip
from gimv.tasks.epoch import Epoch
from gimv.tasks.job import Iterated
from gimv.tasks.pacing import Pacer
from gimv.tasks.plan import FINAL, Cursor, Lap, Outcome, Timing
from gimv.tasks.sweep_job import SweepJob

MOST_RESIDUALS = 256  # that an epoch reports
TOLD_LAPS = 31  # the latest, whose median stands for them on the dashboard
Sums = tuple[float, ...]
Swept = tuple[Any, Callable[[], tuple[float, float]], Any]  # `Lap.resident`, between two marks


class IteratedEpoch(Epoch):
    _job: Iterated
    _ahead: Swept | None = None
    _told = 0  # laps

    def run(self) -> Timing:
        plan, started = self._plan, time.perf_counter()
        job, moved_arcs = self._prepare()
        self._job = cast(Iterated, job)
        sums = self._start() if plan.fresh and self._share.owns else ()
        prepare_seconds = time.perf_counter() - started

        cursor, outcome = self._meet(sums)
        ready_seconds = time.perf_counter() - started
        self._pacer = Pacer(plan.pace)
        # A GPU that is alone starts each sweep before the host has decided that it is wanted.
        homes, residuals = self._share.homes, []
        alone = not self._peers and self._device.kind == "gpu" and homes.resident == homes.blocks
        self._runs_ahead = alone and isinstance(job, SweepJob)
        while outcome is None:
            cursor, outcome = self._iterate(cursor)
            residuals.append((cursor.iteration, cursor.residual))
        if self._ahead:
            self._job.clear(Span(0, len(self._job.combined)))
        publishing = self._share.owns and (plan.publish or outcome in FINAL)
        snapshot = self._publish() if publishing else None
        return Timing(
            cursor=cursor,
            outcome=outcome,
            typical=self._pacer.typical(outcome),
            kernel_seconds=sum(lap.sweep + lap.update for lap in self._pacer.laps),
            prepare_seconds=prepare_seconds,
            ready_seconds=ready_seconds,
            moved_arcs=moved_arcs,
            held=self._job.holding.held,
            device_bytes=self._device.held_bytes(),
            snapshot=snapshot,
            residuals=tuple(residuals[:: -(len(residuals) // MOST_RESIDUALS + 1)][::-1]),
        )

    @property
    def _deadline(self) -> float:
        return self._pacer.deadline(self._plan.deadline)

    def _start(self) -> Sums:
        values = self._open_snapshot()
        if values is not None:
            values = values.reshape(-1, self._job.sent.shape[1])
        sums = self._job.start(self._owners[self._me], values)
        self._prepare_to_publish()
        return sums

    def _meet(self, sums: Sums) -> tuple[Cursor, Outcome | None]:
        """The barrier: once every worker is ready, the owners send the vector as it stands."""
        plan, job, patience = self._plan, self._job, self._patience
        self._exchange.send("partial", -1, job.combined, dict.fromkeys(self._other_owners, ()))
        for peer in self._peers if self._share.owns else ():
            self._exchange.receive("partial", -1, peer, job.combined, patience)
        self._updated = time.perf_counter()
        sums, _, _ = self._share_vector(-1, sums, None, patience)
        cursor = replace(plan.cursor, sums=sums) if plan.fresh else plan.cursor
        self._lap_started = time.perf_counter()
        idle: Outcome | None = None if plan.pace.least_iterations else "time"
        return cursor, plan.stopping.outcome(cursor) or idle

    def _iterate(self, cursor: Cursor) -> tuple[Cursor, Outcome | None]:
        job, device, turn = self._job, self._device, cursor.iteration
        self._check()
        (sweep_start, resident, sweep_end), self._ahead = self._ahead or self._sweep(turn), None
        if self._peers:
            device.seconds(sweep_start, sweep_end)  # so that copying is timed apart from it

        copying = time.perf_counter()
        ranges = {i: clip(self._share.writes, self._owners[i]) for i in self._other_owners}
        self._exchange.send("partial", turn, job.combined, ranges)
        for spans in ranges.values():
            for span in spans:
                job.clear(span)
        copying = time.perf_counter() - copying

        sums: Sums = ()
        turnaround: dict[int, float] = {}
        merging = update = 0.0
        if self._share.owns:
            turnaround, merging = self._merge(turn)
            marks = [device.mark() if self._peers else sweep_end]

            def meanwhile() -> None:
                marks.append(device.mark())
                if self._runs_ahead and turn + 1 < self._plan.stopping.limit:
                    self._ahead = self._sweep(turn + 1, marks[-1])

            sums = job.update(turn, cursor.sums, meanwhile)
            update = device.seconds(*marks)
            self._updated = time.perf_counter()
        halt = self._pacer.halt() if self._leads else None
        sums, halt, sharing = self._share_vector(turn, sums, halt, self._deadline)

        now = time.perf_counter()
        total, self._lap_started = now - self._lap_started, now
        sweep = device.seconds(sweep_start, sweep_end)
        self._pacer.record(
            Lap(total, sweep, resident(), update, copying + sharing, merging, turnaround)
        )
        cursor = cursor.advance(sums, job.residual(sums))
        if self._trace.due:
            laps = self._pacer.laps[self._told :][-TOLD_LAPS:]
            self._told = len(self._pacer.laps)
            laps.sort(key=lambda lap: lap.total)
            self._tell(cursor.iteration, cursor.residual, laps[len(laps) // 2])
        return cursor, self._plan.stopping.outcome(cursor) or halt

    def _sweep(self, turn: int, start: Any = None) -> Swept:
        start = start or self._device.mark()
        return start, self._job.sweep(turn, self._check), self._device.mark()

    def _merge(self, turn: int) -> tuple[dict[int, float], float]:
        turnaround, busy = {}, 0.0
        for peer in self._peers:
            parcel = self._exchange.receive(
                "partial", turn, peer, self._job.combined, self._deadline
            )
            turnaround[peer] = parcel.arrived - self._updated
            started = time.perf_counter()
            for span, partial in parcel.parts:
                self._job.merge(span, partial)
            busy += time.perf_counter() - started
        return turnaround, busy

    def _share_vector(
        self, turn: int, sums: Sums, halt: Outcome | None, patience: float
    ) -> tuple[Sums, Outcome | None, float]:
        """Return the total of the owners' sums, the first owner's halt, and the seconds copying."""
        job, shares = self._job, self._plan.shares
        if not self._peers:
            return sums, halt, 0.0
        notes = {self._me: (sums, halt)}
        started = time.perf_counter()
        if owned := self._share.owns:
            ranges = {peer: clip(shares[peer].reads, owned) for peer in self._peers}
            self._exchange.send("vector", turn, job.sent, ranges, (sums, halt))
        busy = time.perf_counter() - started
        for owner in self._other_owners:
            # Twice the patience: an owner that waits for a third worker must be first to say so.
            parcel = self._exchange.receive("vector", turn, owner, job.sent, 2 * patience)
            notes[owner] = parcel.note
            started = time.perf_counter()
            for span, part in parcel.parts:
                self._device.write(part, job.sent[span.slice])
            busy += time.perf_counter() - started
        each = zip(*(notes[owner][0] for owner in self._owners), strict=True)
        return tuple(map(sum, each)), notes[min(self._owners)][1], busy
