"""One worker's part in an algorithm of operators: a single epoch, unless it pauses."""

import time
from functools import partial
from typing import cast

import numpy as np

from gimv.tasks.compiler.compiling import seconds_compiling
from gimv.tasks.epochs.epoch import Epoch
from gimv.tasks.exchange.collectives import Collectives
from gimv.tasks.operators.algorithm import AlgorithmJob, Answer
from gimv.tasks.operators.context import Context
from gimv.tasks.operators.pauses import Paused, Pauses
from gimv.tasks.worker.attaching import keep_snapshot
from gimv.tasks.worker.plan import Cursor, Lap, Timing

MOST_FRONTIERS = 256  # that an epoch reports
LEAST_SECONDS = 1e-6
TYPICAL_SHARE = 8  # a search that covers less than this fraction of the edges is a small one


class TraversalEpoch(Epoch):
    exchanges_on_host = True

    def run(self) -> Timing:
        device, started = self._device, time.perf_counter()
        self._job, moved_arcs = self._prepare()
        job, is_watched = cast(AlgorithmJob, self._job), self._plan.watch is not None
        if self._leads:
            vertices = self._worker_graph.graph.manifest.vertices
            self._prepare_to_publish(vertices * job.algorithm.columns.itemsize)
        prepare_seconds = time.perf_counter() - started

        peers = Collectives(device, self._exchange, self._peers, self._leads, self._timeout)
        for _ in range(2):  # the barrier, which also gets both buffers ready
            peers.share(np.empty(0, np.uint8))
        pauses = self._pauses(peers)
        peers.seconds = peers.waited = 0.0
        self._frontiers: list[tuple[int, float]] = []
        self._notes, self._stride = 0, 1
        note = partial(self._note, peers, time.perf_counter())
        graph = Context(
            self._worker_graph, job.holding, peers, self._check, pauses, note, is_watched=is_watched
        )
        ready_seconds, start = time.perf_counter() - started, device.mark()
        self._trace.ready(ready_seconds)
        snapshot, compiled = None, seconds_compiling()
        try:
            with device.phase(self._plan.spec.name):
                answer = job.run(graph)
        except Paused as pause:
            answer, snapshot = Answer((), pause.steps), pause.snapshot
        compiled = seconds_compiling() - compiled  # which is part of preparing
        seconds = max(device.seconds(start, device.mark()) - compiled, LEAST_SECONDS)
        del graph
        self._state.job = None  # the next run, which may be another thread's, takes over its arrays
        return Timing(
            cursor=Cursor(answer.steps),
            outcome="paused" if snapshot else "limit",
            typical=self._lap(peers, seconds, answer.steps),
            kernel_seconds=seconds,
            prepare_seconds=prepare_seconds + compiled,
            ready_seconds=ready_seconds + compiled,
            moved_arcs=moved_arcs,
            held=job.holding.held,
            snapshot=snapshot or (self._publish() if self._leads else None),
            device_bytes=device.held_bytes(),
            is_typical=self._is_typical(answer),
            streamed_bytes=job.holding.moved_bytes,
            traversed_edges=answer.traversed_edges if self._leads else None,
            findings=answer.findings,
            frontiers=tuple(self._frontiers) if self._leads and is_watched else (),
            compile_seconds=self._trace.compile_seconds,
        )

    def _is_typical(self, answer: Answer) -> bool:
        """Unless it was a small search, or began at a checkpoint, a like call takes as long."""
        edges, plan = answer.traversed_edges, self._plan
        is_wide = edges is None or TYPICAL_SHARE * edges >= self._worker_graph.graph.manifest.edges
        return is_wide and not (plan.snapshot and plan.number == 1)

    def _note(self, peers: Collectives, started: float, step: int, frontier: int) -> None:
        if self._notes % self._stride == 0:
            self._frontiers.append((step, frontier))
        self._notes += 1
        if len(self._frontiers) > MOST_FRONTIERS:
            self._frontiers, self._stride = self._frontiers[::2], 2 * self._stride
        if self._trace.due:
            self._tell(step, frontier, self._lap(peers, time.perf_counter() - started, step))

    def _lap(self, peers: Collectives, seconds: float, step: int) -> Lap:
        """The mean step so far. Copying rows to a GPU is not timed apart from using them."""
        steps = max(step - self._plan.cursor.iteration, 1)
        busy = max(seconds - peers.seconds, 0) / steps
        return Lap(seconds / steps, busy, (busy, 0), copying=(peers.seconds - peers.waited) / steps)

    def _pauses(self, peers: Collectives) -> Pauses:
        plan, saved = self._plan, None
        if plan.snapshot:
            saved = self._open_snapshot() if self._leads else np.empty(0, np.uint8)
        save = partial(keep_snapshot, plan.graph, anchor=self._anchor)
        return Pauses(peers, plan.pace.seconds, save, saved)
