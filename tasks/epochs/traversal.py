"""One worker's part in a traversal, which takes a single epoch unless it pauses."""

import time
from functools import partial
from typing import cast

import numpy as np

from gimv.tasks.epochs.epoch import Epoch
from gimv.tasks.exchange.collectives import Collectives
from gimv.tasks.operators.pauses import Paused, Pauses
from gimv.tasks.operators.traversal import Traversal
from gimv.tasks.worker.attaching import keep_snapshot
from gimv.tasks.worker.plan import Cursor, Lap, Timing

MOST_FRONTIERS = 256  # that an epoch reports


class TraversalEpoch(Epoch):
    exchanges_on_host = True

    def run(self) -> Timing:
        device, started = self._device, time.perf_counter()
        self._job, moved_arcs = self._prepare()
        job = cast(Traversal, self._job)
        if self._leads:
            self._prepare_to_publish()
        prepare_seconds = time.perf_counter() - started

        team = Collectives(device, self._exchange, self._peers, self._leads, self._timeout)
        for _ in range(2):  # the barrier, which also gets both of the team's buffers ready
            team.share(np.empty(0, np.uint8))
        pauses = self._pauses(team)
        team.seconds = team.waited = 0.0
        self._frontiers: list[tuple[int, float]] = []
        self._notes, self._stride = 0, 1
        job.watcher = partial(self._note, team, time.perf_counter())
        job.detailed = self._plan.watched_at is not None
        ready_seconds, start = time.perf_counter() - started, device.mark()
        snapshot = edges = None
        try:
            with device.phase(self._plan.spec.name):
                steps = job.run(team, self._check, pauses)
        except Paused as pause:
            steps, snapshot = pause.steps, pause.snapshot
        finally:
            job.watcher = None
        seconds, paused = device.seconds(start, device.mark()), snapshot is not None
        typical = self._lap(team, seconds, steps)
        if self._leads and not paused:
            edges, snapshot = job.conclude(), self._publish()
        timing = Timing(
            cursor=Cursor(steps),
            outcome="time" if paused else "limit",
            typical=typical,
            kernel_seconds=seconds,
            prepare_seconds=prepare_seconds,
            ready_seconds=ready_seconds,
            moved_arcs=moved_arcs,
            held=job.holding.held,
            device_bytes=device.held_bytes(),
            snapshot=snapshot,
            streamed_bytes=job.holding.moved_bytes,
            traversed_edges=edges,
            findings=job.findings if self._leads else (),
            frontiers=tuple(self._frontiers) if self._leads and job.detailed else (),
        )
        self._state.job = None  # the next run, which may be another thread's, takes over its arrays
        return timing

    def _note(self, team: Collectives, started: float, step: int, frontier: int) -> None:
        if self._notes % self._stride == 0:
            self._frontiers.append((step, frontier))
        self._notes += 1
        if len(self._frontiers) > MOST_FRONTIERS:
            self._frontiers, self._stride = self._frontiers[::2], 2 * self._stride
        if self._trace.due:
            self._tell(step, frontier, self._lap(team, time.perf_counter() - started, step))

    def _lap(self, team: Collectives, seconds: float, step: int) -> Lap:
        """The mean step so far. Copying rows to a GPU is not timed apart from using them."""
        steps = max(step - self._plan.cursor.iteration, 1)
        busy = max(seconds - team.seconds, 0) / steps
        return Lap(seconds / steps, busy, (busy, 0), copying=(team.seconds - team.waited) / steps)

    def _pauses(self, team: Collectives) -> Pauses:
        plan, saved = self._plan, None
        if plan.snapshot:
            saved = self._open_snapshot() if self._leads else np.empty(0, np.uint8)
        save = partial(keep_snapshot, plan.graph, anchor=self._anchor)
        return Pauses(team, plan.pace.seconds, save, saved)
