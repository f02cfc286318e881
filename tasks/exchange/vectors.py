"""Moves ranges of vectors between the workers of one epoch.

Between hosts a message carries its data, over Dask's comms. Within a host it only names a buffer:
GPU memory between two GPUs, shared memory otherwise. A sender writes a buffer again only after
each reader has answered, so one buffer of each sort is enough.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray, Span, union
from gimv.tasks.errors import DirectCopyError, WorkerLostError
from gimv.tasks.system.threads import Check
from gimv.tasks.worker.buffers import Buffer
from gimv.tasks.worker.plan import EpochPlan
from gimv.tasks.worker.run_state import RunState
from gimv.tasks.worker.state import WorkerState
from gimv.tasks.worker.worker_graph import WorkerGraph


@dataclass(frozen=True)
class Parcel:
    parts: list[tuple[Span, DeviceArray]]
    note: Any
    arrived: float


class Exchange:
    def __init__(
        self,
        worker_state: WorkerState,
        worker_graph: WorkerGraph,
        plan: EpochPlan,
        me: int,
        check: Check,
        state: RunState,
        on_host: bool,
    ) -> None:
        """``on_host`` says that the vectors will be in host memory, whatever the device."""
        self._on_host = on_host
        self._worker_state = worker_state
        self._worker_graph = worker_graph
        self._plan = plan
        self._me = me
        self._check = check
        self._state = state
        self._unreachable: list[WorkerLostError] = []

    def send(
        self,
        subject: str,
        turn: int,
        vector: DeviceArray,
        ranges: Mapping[int, Sequence[Span]],
        note: Any = None,
    ) -> None:
        """Send each peer, by its index in the plan, its ranges of ``vector``."""
        device = self._worker_graph.device
        for direct in {self._is_direct(peer) for peer in ranges}:
            peers = [peer for peer in ranges if self._is_direct(peer) == direct]
            name, staged = None, vector
            if vector.nbytes:  # even with no ranges: the barrier's messages get the buffers ready
                buffer = self._buffer(subject, vector.nbytes, direct)
                name, staged = buffer.name, _like(buffer.array, vector)
            for span in union(span for peer in peers for span in ranges[peer]):
                copy = (
                    device.pool.copy if self._on_host else device.write if direct else device.read
                )
                copy(vector[span.slice], staged[span.slice])
            for peer in peers:
                near = self._is_near(peer)
                spans = list(map(tuple, ranges[peer]))
                body = {"spans": spans, "note": note, "buffer": name if near else None}
                arrays = [] if near else [staged[span.slice] for span in ranges[peer]]
                self._post(peer, f"{subject}/{turn}/{self._me}", body, arrays)

    def receive(
        self, subject: str, turn: int, peer: int, vector: DeviceArray, timeout: float
    ) -> Parcel:
        """Wait ``timeout`` seconds for a peer's ranges of a vector shaped like ``vector``."""
        address, mailbox = self._plan.shares[peer].address, self._worker_state.mailbox
        wait = (
            partial(self._worker_graph.signals.answer, mailbox)
            if self._signal_socket(peer)
            else mailbox.take
        )
        label, deadline = f"{subject}/{turn}/{peer}", time.monotonic() + timeout
        if (letter := wait(self._plan.tag, label, deadline, self._check_all)) is None:
            raise WorkerLostError(address, f"gave no answer for {timeout:.0f} s")
        spans = [Span(*span) for span in letter.body["spans"]]
        arrays = letter.body.get("arrays", [])
        if letter.body["buffer"] is not None:
            staged = _like(self._borrow(letter.body["buffer"], vector.nbytes, address), vector)
            arrays = [staged[span.slice] for span in spans]
        return Parcel(list(zip(spans, arrays, strict=True)), letter.body["note"], letter.arrived)

    def _post(self, peer: int, label: str, body: dict[str, Any], arrays: list[Any]) -> None:
        address = self._plan.shares[peer].address
        envelope = {"epoch": self._plan.tag, "label": label, "body": body}
        failed = self._on_failure(address)
        if signal_socket := self._signal_socket(peer):
            deadline = time.monotonic() + self._plan.deadline
            try:
                self._worker_graph.signals.ring(signal_socket, envelope, deadline, self._check)
            except OSError as error:
                failed(error)
        else:
            self._worker_state.worker.post(address, envelope, arrays, failed)

    def _is_near(self, peer: int) -> bool:
        return self._plan.shares[peer].host == self._plan.shares[self._me].host

    def _signal_socket(self, peer: int) -> str | None:
        """The peer's socket, if both have one and can reach each other's."""
        shares = self._plan.shares
        return (
            shares[peer].signal_socket
            if self._is_near(peer) and shares[self._me].signal_socket
            else None
        )

    def _buffer(self, subject: str, nbytes: int, direct: bool) -> Buffer:
        try:
            return self._state.buffer(subject, nbytes, direct, self._worker_graph.buffers)
        except RuntimeError as error:
            if not direct:
                raise
            address = self._worker_state.worker.address
            raise DirectCopyError(address, f"cannot share its GPU memory: {error}") from None

    def _borrow(self, name: str | bytes, nbytes: int, address: str) -> DeviceArray:
        try:
            return self._worker_graph.buffers.borrow(name, nbytes)
        except FileNotFoundError:
            raise WorkerLostError(address, "has closed") from None
        except RuntimeError as error:
            raise DirectCopyError(address, f"cannot share its GPU memory: {error}") from None

    def _is_direct(self, peer: int) -> bool:
        mine, theirs = self._plan.shares[self._me], self._plan.shares[peer]
        between_gpus = mine.kind == theirs.kind == "gpu" and not self._on_host
        return self._plan.direct and self._is_near(peer) and between_gpus

    def _on_failure(self, address: str) -> Callable[[Exception], None]:
        return lambda error: self._unreachable.append(
            WorkerLostError(
                address, f"cannot be reached from {self._worker_state.worker.address}: {error}"
            )
        )

    def _check_all(self) -> None:
        self._check()
        if self._unreachable:
            raise self._unreachable[0]


def _like(data: DeviceArray, vector: DeviceArray) -> DeviceArray:
    return data.view(np.dtype(vector.dtype)).reshape(vector.shape)
