"""What a run can go back to: its last snapshot, or failing that its checkpoint."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from gimv.scheduler.graphs.kept import Kept
from gimv.scheduler.graphs.placed_graph import PlacedGraph
from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import SnapshotLostError
from gimv.tasks.worker.keeping import snapshot_rows
from gimv.tasks.worker.plan import Cursor, Snapshot

SNAPSHOT_SECONDS = 2.0  # of work, at least, between snapshots
Arrays = Mapping[str, HostArray]


class Checkpoint(Protocol):
    def load(self) -> Arrays | None: ...

    def offer(self, nbytes: int, state: Callable[[], Arrays]) -> None:
        """It calls ``state`` and stores the result, if that is due."""


@dataclass(frozen=True)
class Saved:
    snapshot: Snapshot
    holders: dict[str, str]  # a worker on each host that has it
    anchors: list[Any]


class Snapshots:
    def __init__(self, placed: PlacedGraph, checkpoint: Checkpoint) -> None:
        self.saved: Saved | None = None
        self._placed = placed
        self._checkpoint = checkpoint
        self._saved_at = time.monotonic()

    @property
    def cursor(self) -> Cursor:
        return self.saved.snapshot.cursor if self.saved else Cursor()

    def is_due(self, epoch_seconds: float) -> bool:
        return time.monotonic() - self._saved_at + epoch_seconds >= SNAPSHOT_SECONDS

    def keep(self, saved: Saved | None) -> None:
        self.saved, self._saved_at = saved, time.monotonic()

    def fetch(self) -> HostArray:
        assert self.saved is not None
        snapshot = self.saved.snapshot
        return self._placed.fetch(snapshot.buffers, self.saved.holders).view(snapshot.dtype)

    def leave(self, width: int) -> Kept[HostArray]:
        """Its rows, on a worker that has them."""
        assert self.saved is not None
        placed, snapshot = self._placed, self.saved.snapshot
        host, buffer = next(iter(snapshot.buffers.items()))
        rows = partial(snapshot_rows, placed.graph_source.name, buffer, snapshot.dtype, width)
        return Kept.made(placed.session, self.saved.holders[host], rows)

    def offer_to_checkpoint(self, workload: Workload) -> None:
        def state() -> Arrays:
            iteration, residual = np.array(self.cursor.iteration), np.array(self.cursor.residual)
            return {"iteration": iteration, "residual": residual, "values": self.fetch()}

        if self.saved:
            self._checkpoint.offer(workload.vertices * workload.value_bytes, state)

    def spread(self, workers: Sequence[Worker]) -> None:
        """To the hosts of all these workers, so that each can have an owner."""
        if not (saved := self.saved):
            return
        present = {worker.host: worker.address for worker in workers}
        buffers = {host: name for host, name in saved.snapshot.buffers.items() if host in present}
        first, anchors = next(iter(buffers)), list(saved.anchors)
        for host in present.keys() - buffers.keys():
            buffers[host], kept = self._placed.pass_on(
                buffers[first], present[first], present[host]
            )
            anchors.append(kept)
        self.saved = Saved(replace(saved.snapshot, buffers=buffers), present, anchors)

    def bring_within_reach(self, workers: Sequence[Worker], preferred: Worker) -> None:
        """Make sure that the host of one of ``workers`` has the latest state that is left."""
        if self.saved and any(worker.host in self.saved.holders for worker in workers):
            return
        values, cursor = None, self.cursor
        if self.saved and self._placed.host in self.saved.holders:
            with suppress(SnapshotLostError):
                values = self.fetch()
        if values is None and (stored := self._checkpoint.load()):
            values = stored["values"]
            cursor = Cursor(int(stored["iteration"]), residual=float(stored["residual"]))
        if values is None:
            self.saved = None
            return
        buffer, anchor = self._placed.put(values, preferred.address)
        snapshot = Snapshot(cursor, values.dtype.name, {preferred.host: buffer})
        self.keep(Saved(snapshot, {preferred.host: preferred.address}, [anchor]))
