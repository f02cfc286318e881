"""What a worker does in any epoch: put its blocks in place, and publish the result."""

from collections.abc import Hashable
from contextlib import ExitStack

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.buffers import Buffer
from gimv.tasks.errors import AmnesiaError, RunError, SnapshotLostError
from gimv.tasks.exchange import Exchange
from gimv.tasks.job import Check, Holding, Job
from gimv.tasks.node import Node
from gimv.tasks.plan import EpochPlan, Lap, Timing
from gimv.tasks.run_state import RunState
from gimv.tasks.trace import Trace
from gimv.tasks.visit import site_of

PREPARE_SECONDS_PER_ARC = 2e-7  # patience at the barrier: 30 times what one core takes


def receive_plan(plan: EpochPlan) -> tuple[EpochPlan, Hashable]:
    """The Dask task before a worker's epoch, and the anchor of what that epoch leaves behind."""
    return plan, Node.here().worker.current_task()


def merge_timings(*timings: Timing) -> tuple[Timing, ...]:
    """The Dask task that ends an epoch."""
    if len({(timing.cursor.iteration, timing.outcome) for timing in timings}) > 1:
        raise RunError("the workers stopped on different iterations")
    return timings


class Epoch:
    exchanges_on_host = False
    _job: Job

    def __init__(
        self, node: Node, plan: EpochPlan, me: int, anchor: Hashable, check: Check
    ) -> None:
        self._anchor = anchor
        self._node, self._plan, self._me, self._check = node, plan, me, check
        self._share = plan.shares[me]
        self._peers = [index for index in range(len(plan.shares)) if index != me]
        self._owners = {i: share.owns for i, share in enumerate(plan.shares) if share.owns}
        self._leads = me == min(self._owners)
        self._trace = Trace(node.worker, plan, me, leads=self._leads)
        try:
            self._site = site_of(node, plan.graph)
        except FileNotFoundError:
            raise AmnesiaError(self._share.address, "has lost its copy of the graph") from None
        self._device = node.device
        self._device.pool.threads = self._share.threads
        self._state = node.hold(plan.run, RunState, anchor)
        self._state.enter(plan.generation)
        self._exchange = Exchange(
            node, self._site, plan, me, check, self._state, self.exchanges_on_host
        )
        self._patience = plan.deadline + PREPARE_SECONDS_PER_ARC * self._site.graph.manifest.arcs

    @classmethod
    def task(cls, received: tuple[EpochPlan, Hashable], me: int) -> Timing:
        node, (plan, anchor) = Node.here(), received
        try:
            with node.task(plan.shares[me].gpu_memory) as check:
                return cls(node, plan, me, anchor, check).run()
        finally:
            node.mailbox.discard(plan.tag)

    def run(self) -> Timing:
        raise NotImplementedError

    def _tell(self, step: int, value: float, lap: Lap) -> None:
        self._trace.tell(step, value, lap, self._site.blocks[self._plan.spec.layout])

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

    def _open_snapshot(self) -> HostArray | None:
        if (snapshot := self._plan.snapshot) is None:
            return None
        try:
            return self._site.graph.folder.open(snapshot.buffers[self._share.host], snapshot.dtype)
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
            buffer, give_back = self._site.buffers.take(values.nbytes)
            cleanup.callback(give_back)
            return buffer

        buffer = self._node.hold((self._plan.tag, "snapshot"), take, self._anchor)
        target: HostArray = buffer.array.view(np.dtype(values.dtype)).reshape(values.shape)
        self._site.in_id_order(values, target, self._spare[0])
        return str(buffer.name)

    def _prepare_to_publish(self) -> None:
        """Fresh shared memory is slow, and that is part of preparing."""
        _, give_back = self._site.buffers.take(self._job.values.nbytes)
        give_back()

    @property
    def _other_owners(self) -> list[int]:
        return [owner for owner in self._owners if owner != self._me]
