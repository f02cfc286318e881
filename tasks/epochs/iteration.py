"""One worker's part in an epoch: some iterations over its blocks, in step with its peers.

In each iteration every worker sweeps its blocks and sends each owner its partial results. An owner
merges them, updates its range, and sends it on with its sums, by `gimv.tasks.exchange.routes`.
All add up the same sums in the same order, so all stop on the same iteration.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

from gimv.tasks.arrays import Span, clip
from gimv.tasks.devices.protocol import Batch
from gimv.tasks.epochs.epoch import Epoch
from gimv.tasks.epochs.pacing import Pacer
from gimv.tasks.exchange.routes import Routes, routes_of
from gimv.tasks.operators.sweep import SweepJob
from gimv.tasks.operators.union_find import ForestJob
from gimv.tasks.worker.job import Iterated
from gimv.tasks.worker.plan import FINAL, Cursor, Lap, Outcome, Timing

MOST_RESIDUALS = 256  # that an epoch reports
TOLD_LAPS = 31  # the latest, whose median stands for them on the dashboard
BATCH_SECONDS = 0.02  # the GPU then idles for well under 1% between batches
FIRST_BATCH = 4
Sums = tuple[float, ...]


class IteratedEpoch(Epoch):
    _job: Iterated
    _told = 0  # laps

    def run(self) -> Timing:
        plan, started = self._plan, time.perf_counter()
        job, moved_arcs = self._prepare()
        self._job = cast(Iterated, job)
        sums = self._start() if plan.fresh and self._share.owns else ()
        prepare_seconds = time.perf_counter() - started

        cursor, outcome = self._meet(sums)
        ready_seconds = time.perf_counter() - started
        self._trace.ready(ready_seconds)
        self._pacer = Pacer(plan.pace)
        homes = self._share.homes
        alone = not self._peers and self._device.kind == "gpu" and homes.resident == homes.blocks
        advance = self._batch if alone and isinstance(job, SweepJob) else self._iterate
        self._residuals: list[tuple[int, float]] = []
        residuals = self._residuals
        while outcome is None:
            self._check()
            cursor, halt = advance(cursor)
            self._report(cursor)
            outcome = plan.stopping.outcome(cursor) or halt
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
            streamed_bytes=job.holding.moved_bytes if isinstance(job, ForestJob) else None,
            residuals=tuple(residuals[:: -(len(residuals) // MOST_RESIDUALS + 1)][::-1]),
            compile_seconds=self._trace.compile_seconds,
        )

    @property
    def _deadline(self) -> float:
        return self._pacer.deadline(self._plan.deadline)

    def _start(self) -> Sums:
        values = self._open_snapshot()
        if values is not None:
            values = values.reshape(-1, self._job.sent.shape[1])
        sums = self._job.start(self._owners[self._me], values, self._plan.cursor.iteration)
        self._prepare_to_publish(self._job.values.nbytes)
        return sums

    def _meet(self, sums: Sums) -> tuple[Cursor, Outcome | None]:
        """The barrier: once every worker is ready, the owners send the vector as it stands."""
        plan, job, timeout = self._plan, self._job, self._timeout
        self._exchange.send("partial", -1, job.combined, dict.fromkeys(self._other_owners, ()))
        for peer in self._peers if self._share.owns else ():
            self._exchange.receive("partial", -1, peer, job.combined, timeout)
        self._updated = time.perf_counter()
        sums, _, _ = self._share_vector(-1, sums, None, timeout)
        cursor = replace(plan.cursor, sums=sums) if plan.fresh else plan.cursor
        self._lap_started = time.perf_counter()
        idle: Outcome | None = None if plan.pace.least_iterations else "time"
        return cursor, plan.stopping.outcome(cursor) or idle

    def _iterate(self, cursor: Cursor) -> tuple[Cursor, Outcome | None]:
        job, device, turn = self._job, self._device, cursor.iteration
        sweep_start, resident, sweep_end = (
            device.mark(),
            job.sweep(turn, self._check),
            device.mark(),
        )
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
            start = device.mark() if self._peers else sweep_end
            sums = job.update(turn, cursor.sums)
            update = device.seconds(start, device.mark())
            self._updated = time.perf_counter()
        halt = self._pacer.halt() if self._leads else None
        sums, halt, sharing = self._share_vector(turn, sums, halt, self._deadline)

        now = time.perf_counter()
        total, self._lap_started = now - self._lap_started, now
        sweep = device.seconds(sweep_start, sweep_end)
        self._pacer.record(
            Lap(total, sweep, resident(), update, copying + sharing, merging, turnaround)
        )
        return self._advance(cursor, sums), halt

    def _batch(self, cursor: Cursor) -> tuple[Cursor, Outcome | None]:
        """A GPU that is alone runs many iterations for each time that the host waits for it."""
        job, started = cast(SweepJob, self._job), time.perf_counter()
        tolerance = self._plan.stopping.tolerance
        done = job.iterate(self._batch_size(cursor), tolerance, cursor.sums, self._check)
        seconds = (time.perf_counter() - started) / len(done)
        lap = Lap(seconds, seconds)
        for sums in done:
            self._pacer.record(lap)
            cursor = self._advance(cursor, sums)
        return cursor, self._pacer.halt()

    def _batch_size(self, cursor: Cursor) -> int:
        """Sweeps past the tolerance are wasted, so it aims there by the residual's last fall."""
        stopping, laps = self._plan.stopping, self._pacer.laps
        size: float = FIRST_BATCH
        if laps:
            size = min(FIRST_BATCH * len(laps), BATCH_SECONDS / laps[-1].total)
        if stopping.tolerance and len(laps) > 1:
            (_, before), (_, now) = self._residuals[-2:]
            if stopping.tolerance <= now < before < math.inf:
                size = min(size, math.log(stopping.tolerance / now, now / before))
        return max(
            min(math.ceil(size), Batch.MOST_ITERATIONS, stopping.limit - cursor.iteration), 1
        )

    def _advance(self, cursor: Cursor, sums: Sums) -> Cursor:
        cursor = cursor.advance(sums, self._job.residual(sums))
        if isinstance(self._job, SweepJob) and self._job.may_rise(sums):
            cursor = cursor.forget_least()
        self._residuals.append((cursor.iteration, cursor.residual))
        return cursor

    def _report(self, cursor: Cursor) -> None:
        if self._trace.due:
            laps = self._pacer.laps[self._told :][-TOLD_LAPS:]
            self._told = len(self._pacer.laps)
            laps.sort(key=lambda lap: lap.total)
            self._tell(cursor.iteration, cursor.residual, laps[len(laps) // 2])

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
        self, turn: int, sums: Sums, halt: Outcome | None, timeout: float
    ) -> tuple[Sums, Outcome | None, float]:
        """Return the total of the owners' sums, the first owner's halt, and the seconds copying."""
        job, owned, busy = self._job, self._share.owns, 0.0
        if not self._peers:
            return sums, halt, busy

        def send(ranges: Mapping[int, Sequence[Span]]) -> None:
            nonlocal busy
            started = time.perf_counter()
            self._exchange.send("vector", turn, job.sent, ranges, (sums, halt))
            busy += time.perf_counter() - started

        routes, notes = self._routes, {self._me: (sums, halt)} if owned else {}
        send(routes.first)
        for sender in routes.senders:
            # Each waits longer than those it waits for, who must be first to name a silent worker.
            patience = (2 if owned else 3) * timeout
            parcel = self._exchange.receive("vector", turn, sender, job.sent, patience)
            notes[sender], started = parcel.note, time.perf_counter()
            for span, part in parcel.parts:
                self._device.write(part, job.sent[span.slice])
            busy += time.perf_counter() - started
        each = zip(*(notes[sender][0] for sender in sorted(notes)), strict=True)
        sums, halt = tuple(map(sum, each)), notes[min(notes)][1]
        send(routes.then)
        return sums, halt, busy

    @cached_property
    def _routes(self) -> Routes:
        return routes_of(self._plan.shares, self._me)
