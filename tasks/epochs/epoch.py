"""What a worker does in any epoch: put its blocks in place, and publish the result."""

from collections.abc import Hashable
from contextlib import ExitStack

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.epochs.progress import Trace
from gimv.tasks.errors import AmnesiaError, RunError, SnapshotLostError
from gimv.tasks.exchange.vectors import Exchange
from gimv.tasks.system.threads import Check
from gimv.tasks.worker.attaching import worker_graph_of
from gimv.tasks.worker.buffers import Buffer
from gimv.tasks.worker.current import current_state
from gimv.tasks.worker.job import Holding, Job
from gimv.tasks.worker.plan import EpochPlan, Lap, Timing
from gimv.tasks.worker.run_state import RunState
from gimv.tasks.worker.state import WorkerState

PREPARE_SECONDS_PER_ARC = 2e-7  # timeout at the barrier: 30 times what one core takes


def receive_plan(plan: EpochPlan) -> tuple[EpochPlan, Hashable]:
    """The Dask task before a worker's epoch, and the anchor of what that epoch leaves behind."""
    return plan, current_state().worker.current_task()


def merge_timings(*timings: Timing) -> tuple[Timing, ...]:
    """The Dask task that ends an epoch."""
    if len({(timing.cursor.iteration, timing.outcome) for timing in timings}) > 1:
        raise RunError("the workers stopped on different iterations")
    return timings


class Epoch:
    exchanges_on_host = False
    _job: Job

    def __init__(
        self, worker_state: WorkerState, plan: EpochPlan, me: int, anchor: Hashable, check: Check
    ) -> None:
        self._anchor = anchor
        self._worker_state, self._plan, self._me, self._check = worker_state, plan, me, check
        self._share = plan.shares[me]
        self._peers = [index for index in range(len(plan.shares)) if index != me]
        self._owners = {i: share.owns for i, share in enumerate(plan.shares) if share.owns}
        self._leads = me == min(self._owners)
        self._trace = Trace(worker_state.worker, plan, me, leads=self._leads)
        try:
            self._worker_graph = worker_graph_of(worker_state, plan.graph)
        except FileNotFoundError:
            raise AmnesiaError(self._share.address, "has lost its copy of the graph") from None
        self._device = worker_state.device
        self._device.pool.threads = self._share.threads
        self._state = worker_state.hold(plan.run, RunState, anchor)
        self._state.enter(plan.generation)
        self._worker_graph.follow(plan.edition)
        self._exchange = Exchange(
            worker_state, self._worker_graph, plan, me, check, self._state, self.exchanges_on_host
        )
        self._timeout = (
            plan.deadline + PREPARE_SECONDS_PER_ARC * self._worker_graph.graph.manifest.arcs
        )

    @classmethod
    def task(cls, received: tuple[EpochPlan, Hashable], me: int) -> Timing:
        worker_state, (plan, anchor) = current_state(), received
        try:
            with worker_state.task(plan.shares[me].gpu_memory) as check:
                return cls(worker_state, plan, me, anchor, check).run()
        finally:
            worker_state.mailbox.discard(plan.tag)

    def run(self) -> Timing:
        raise NotImplementedError

    def _tell(self, step: int, value: float, lap: Lap) -> None:
        self._trace.tell(step, value, lap, self._worker_graph.blocks[self._plan.spec.layout])

    def _prepare(self) -> tuple[Job, int]:
        plan, worker_graph, layout = self._plan, self._worker_graph, self._plan.spec.layout
        if plan.blocks is not None:
            worker_graph.blocks.setdefault(layout, plan.blocks)
        if (
            layout not in worker_graph.blocks
            or worker_graph.signals.name != self._share.signal_socket
        ):
            raise AmnesiaError(self._share.address, "has restarted")
        blocks, state = worker_graph.blocks[layout], self._state
        if self._share.owns and not plan.fresh and state.job is None:
            raise AmnesiaError(self._share.address, "no longer has the state of this run")
        mine = worker_graph.holdings.get(layout)
        self._spare = spare = self._evict(mine)
        if state.job is None and mine and mine.device_bytes > self._share.device_bytes + spare[0]:
            mine.clear()  # placed under a larger budget: there is no room for the vectors
        keeps_vectors = plan.spec.skims and self._share.homes.streamed
        if state.job is None and self._share.gpu_memory and not keeps_vectors:
            self._device.trim()  # a vector cut from a larger free chunk would subrow the rest
        missing = set(self._share.homes.blocks) - (mine.held if mine else frozenset())
        job = state.job = state.job or plan.spec.open(worker_graph, blocks)
        if plan.pace.least_iterations:  # else the epoch only publishes, and the blocks stay put
            job.arrange(self._share.homes, *spare, self._check)
        return job, sum(blocks[index].arcs for index in missing)

    def _evict(self, mine: Holding | None) -> tuple[int, int]:
        """Clear other graphs and layouts until they fit the spare bytes. Return what is left."""
        others = [holding for holding in self._worker_state.holdings() if holding is not mine]
        while True:
            device = self._share.spare_device - sum(holding.device_bytes for holding in others)
            host = self._share.spare_host - sum(holding.host_bytes for holding in others)
            if min(device, host) >= 0 or not others:
                return device, host
            others.pop(0).clear()
            self._device.trim()

    def _open_snapshot(self) -> HostArray | None:
        if (snapshot := self._plan.snapshot) is None:
            return None
        try:
            return self._worker_graph.graph.folder.open(
                snapshot.buffers[self._share.host], snapshot.dtype
            )
        except FileNotFoundError:
            raise SnapshotLostError(self._share.address, "found no snapshot") from None

    def _publish(self) -> str:
        """Put the whole vector, in id order, where it outlives this process."""
        values, owned = self._job.values, self._owners[self._me]
        self._exchange.send("values", 0, values, dict.fromkeys(self._other_owners, (owned,)))
        for owner in self._other_owners:
            parcel = self._exchange.receive("values", 0, owner, values, self._plan.deadline)
            for span, part in parcel.parts:
                self._device.write(part, values[span.slice])

        def take(cleanup: ExitStack) -> Buffer:
            buffer, give_back = self._worker_graph.buffers.take(values.nbytes)
            cleanup.callback(give_back)
            return buffer

        buffer = self._worker_state.hold((self._plan.tag, "snapshot"), take, self._anchor)
        target: HostArray = buffer.array.view(np.dtype(values.dtype)).reshape(values.shape)
        self._worker_graph.in_id_order(values, target, *self._spare)
        return str(buffer.name)

    def _prepare_to_publish(self, nbytes: int) -> None:
        """Fresh shared memory is slow, and that is part of preparing."""
        _, give_back = self._worker_graph.buffers.take(nbytes)
        give_back()

    @property
    def _other_owners(self) -> list[int]:
        return [owner for owner in self._owners if owner != self._me]
