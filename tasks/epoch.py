"""One worker's part in an epoch: some iterations over its blocks, in step with its peers.

In each iteration every worker sweeps its blocks and sends each owner its partial results. An owner
merges them, updates its range, and sends every worker the ranges that it reads, with its sums.
All add up the same sums in the same order, so all stop on the same iteration.
"""

import time
from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from distributed import get_worker

from gimv.tasks.arrays import HostArray, clip
from gimv.tasks.buffers import Buffer
from gimv.tasks.errors import AmnesiaError, RunError, SnapshotLostError
from gimv.tasks.exchange import Exchange
from gimv.tasks.job import Check, Holding, Job
from gimv.tasks.node import Node
from gimv.tasks.pacing import Pacer
from gimv.tasks.plan import FINAL, Cursor, EpochPlan, Lap, Outcome, Timing
from gimv.tasks.run_state import RunState
from gimv.tasks.visit import site_of

PROGRESS_SECONDS = 0.25
PREPARE_SECONDS_PER_ARC = 2e-7  # patience at the barrier: 30 times what one core takes
Sums = tuple[float, ...]


def receive_plan(plan: EpochPlan) -> tuple[EpochPlan, Hashable]:
    """The Dask task before a worker's epoch, and the anchor of what that epoch leaves behind."""
    return plan, get_worker().get_current_task()


def run_epoch(received: tuple[EpochPlan, Hashable], me: int) -> Timing:
    node, (plan, anchor) = Node.here(), received
    try:
        with node.task(plan.shares[me].gpu_memory) as check:
            return _Epoch(node, plan, me, anchor, check).run()
    finally:
        node.mailbox.discard(plan.tag)


def merge_timings(*timings: Timing) -> tuple[Timing, ...]:
    """The Dask task that ends an epoch."""
    if len({(timing.cursor.iteration, timing.outcome) for timing in timings}) > 1:
        raise RunError("the workers stopped on different iterations")
    return timings


class _Epoch:
    def __init__(
        self, node: Node, plan: EpochPlan, me: int, anchor: Hashable, check: Check
    ) -> None:
        self._anchor = anchor
        self._node, self._plan, self._me, self._check = node, plan, me, check
        self._share = plan.shares[me]
        self._peers = [index for index in range(len(plan.shares)) if index != me]
        self._owners = {i: share.owns for i, share in enumerate(plan.shares) if share.owns}
        self._leads = me == min(self._owners)
        try:
            self._site = site_of(node, plan.graph)
        except FileNotFoundError:
            raise AmnesiaError(self._share.address, "has lost its copy of the graph") from None
        self._device = node.device
        self._device.pool.threads = self._share.threads
        self._state = node.hold(plan.run, RunState, anchor)
        self._state.enter(plan.generation)
        self._exchange = Exchange(node, self._site, plan, me, check, self._state)
        self._reported = time.monotonic()

    def run(self) -> Timing:
        plan, started = self._plan, time.perf_counter()
        self._job, moved_arcs = self._prepare()
        sums = self._start() if plan.fresh and self._share.owns else ()
        prepare_seconds = time.perf_counter() - started

        cursor, outcome = self._meet(sums)
        ready_seconds = time.perf_counter() - started
        self._pacer = Pacer(plan.pace)
        while outcome is None:
            cursor, outcome = self._iterate(cursor)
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
        )

    def _prepare(self) -> tuple[Job, int]:
        plan, site, layout = self._plan, self._site, self._plan.spec.layout
        if plan.blocks is not None:
            site.blocks.setdefault(layout, plan.blocks)
        if layout not in site.blocks or site.doorbell.name != self._share.bell:
            raise AmnesiaError(self._share.address, "has restarted")
        blocks, state = site.blocks[layout], self._state
        if self._share.owns and not plan.fresh and state.job is None:
            raise AmnesiaError(self._share.address, "no longer has the state of this run")
        mine = site.holdings.get(layout)
        self._spare = spare = self._evict(mine)
        if state.job is None and mine and mine.device_bytes > self._share.device_bytes + spare[0]:
            mine.clear()  # placed under a larger budget: there is no room for the vectors
        if state.job is None and self._share.gpu_memory:
            self._device.trim()  # a vector cut from a larger free chunk would strand the rest
        missing = set(self._share.homes.blocks) - (mine.held if mine else frozenset())
        job = state.job = state.job or plan.spec.open(site, blocks)
        if plan.pace.least_iterations:  # else the epoch only publishes, and the blocks stay put
            job.arrange(self._share.homes, *spare, self._check)
        return job, sum(blocks[index].arcs for index in missing)

    def _evict(self, mine: Holding | None) -> tuple[int, int]:
        """Clear other graphs and layouts until they fit the spare bytes. Return what is left."""
        others = [holding for holding in self._node.holdings() if holding is not mine]
        while True:
            device = self._share.spare_device - sum(holding.device_bytes for holding in others)
            host = self._share.spare_host - sum(holding.host_bytes for holding in others)
            if min(device, host) >= 0 or not others:
                return device, host
            others.pop(0).clear()
            self._device.trim()

    def _start(self) -> Sums:
        values, snapshot = None, self._plan.snapshot
        if snapshot:
            try:
                name = snapshot.buffers[self._share.host]
                values = self._site.graph.folder.open(name, snapshot.dtype)
            except FileNotFoundError:
                raise SnapshotLostError(self._share.address, "found no snapshot") from None
            values = values.reshape(-1, self._job.sent.shape[1])
        sums = self._job.start(self._owners[self._me], values)
        _, give_back = self._site.buffers.take(self._job.values.nbytes)  # ready for the result
        give_back()
        return sums

    def _meet(self, sums: Sums) -> tuple[Cursor, Outcome | None]:
        """The barrier: once every worker is ready, the owners send the vector as it stands."""
        plan, job = self._plan, self._job
        patience = plan.deadline + PREPARE_SECONDS_PER_ARC * self._site.graph.manifest.arcs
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
        sweep_start = device.mark()
        resident = job.sweep(turn, self._check)
        sweep_end = device.mark()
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
            update_start = device.mark()
            sums = job.update(turn, cursor.sums)
            update = device.seconds(update_start, device.mark())
            self._updated = time.perf_counter()
        halt = self._pacer.halt(counting=1) if self._leads else None
        sums, halt, sharing = self._share_vector(turn, sums, halt, self._plan.deadline)

        now = time.perf_counter()
        total, self._lap_started = now - self._lap_started, now
        sweep = device.seconds(sweep_start, sweep_end)
        self._pacer.record(
            Lap(total, sweep, resident(), update, copying + sharing, merging, turnaround)
        )
        cursor = cursor.advance(sums, self._plan.spec.residual(sums))
        self._report(cursor)
        return cursor, self._plan.stopping.outcome(cursor) or halt

    def _merge(self, turn: int) -> tuple[dict[int, float], float]:
        turnaround, busy = {}, 0.0
        for peer in self._peers:
            parcel = self._exchange.receive(
                "partial", turn, peer, self._job.combined, self._plan.deadline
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

    def _publish(self) -> str:
        """Put the whole vector, in id order, where it outlives this process."""
        values, owned = self._job.values, self._owners[self._me]
        self._exchange.send("values", 0, values, dict.fromkeys(self._other_owners, (owned,)))
        for owner in self._other_owners:
            parcel = self._exchange.receive("values", 0, owner, values, self._plan.deadline)
            for span, part in parcel.parts:
                self._device.write(part, values[span.slice])

        def take(cleanup: ExitStack) -> Buffer:
            buffer, give_back = self._site.buffers.take(values.nbytes)
            cleanup.callback(give_back)
            return buffer

        buffer = self._node.hold((self._plan.tag, "snapshot"), take, self._anchor)
        target: HostArray = buffer.array.view(np.dtype(values.dtype)).reshape(values.shape)
        self._site.in_id_order(values, target, self._spare[0])
        return str(buffer.name)

    def _report(self, cursor: Cursor) -> None:
        if self._leads and time.monotonic() - self._reported > PROGRESS_SECONDS:
            self._reported = time.monotonic()
            event = {
                "run": self._plan.run,
                "iteration": cursor.iteration,
                "residual": cursor.residual,
            }
            self._node.worker.log_event(self._plan.topic, event)

    @property
    def _other_owners(self) -> list[int]:
        return [owner for owner in self._owners if owner != self._me]
