"""How one worker on each host sends arrays to the others. Every call is made by them all.

No wait has a deadline, because a step may take any time. The client watches the workers, and
cancels the others' tasks when one fails.
"""

import math
import pickle
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray, chunks
from gimv.tasks.errors import WorkerLostError
from gimv.tasks.system.threads import Check
from gimv.tasks.worker.state import WorkerState

SUMMED_BYTES = 16 << 20  # at once


class Hosts:
    def __init__(
        self, worker_state: WorkerState, tag: str, addresses: Sequence[str], me: int, check: Check
    ) -> None:
        self.me, self.count = me, len(addresses)
        self._worker, self._mailbox = worker_state.worker, worker_state.mailbox
        self._tag, self._addresses, self._check = tag, addresses, check
        self._turn = 0
        self._unreachable: list[WorkerLostError] = []

    def swap(self, parcels: Sequence[Sequence[HostArray]]) -> list[list[HostArray]]:
        """Send each host its arrays, and return what each has sent this one.

        Nothing is copied, so none of those arrays may be changed afterwards.
        """
        return [arrays for arrays, _ in self._exchange(parcels, None)]

    def share(self, *arrays: HostArray) -> list[list[HostArray]]:
        """As `swap`, with a copy of the same arrays for all."""
        return self.swap([[array.copy() for array in arrays]] * self.count)

    def tell(self, note: Any) -> list[Any]:
        """Each host's small value, in their order."""
        told = self._exchange([[]] * self.count, pickle.dumps(note))
        return [pickle.loads(theirs) for _, theirs in told]

    def add_up(self, array: HostArray) -> None:
        """Make it the sum of every host's, to the same bits on all. Each host adds up a part."""
        for piece in chunks(len(array), max(SUMMED_BYTES // max(array[:1].nbytes, 1), 1)):
            mine = array[piece.slice]
            cuts = [piece.size * host // self.count for host in range(self.count + 1)]
            parts = [slice(*ends) for ends in pairwise(cuts)]
            theirs = self.swap([[mine[part].copy()] for part in parts])
            total = np.sum([each for (each,) in theirs], axis=0, dtype=array.dtype)
            for part, (summed,) in zip(parts, self.swap([[total]] * self.count), strict=True):
                mine[part] = summed

    def _exchange(
        self, parcels: Sequence[Sequence[HostArray]], note: bytes | None
    ) -> list[tuple[list[HostArray], Any]]:
        self._turn += 1
        for step in range(1, self.count):  # so that no host is sent to by all at once
            host = (self.me + step) % self.count
            self._post(self._addresses[host], list(parcels[host]), note)
        return [
            (list(parcels[host]), note) if host == self.me else self._receive(host)
            for host in range(self.count)
        ]

    def _post(self, address: str, arrays: list[HostArray], note: bytes | None) -> None:
        def failed(error: Exception) -> None:
            reason = f"cannot be reached from {self._worker.address}: {error}"
            self._unreachable.append(WorkerLostError(address, reason))

        label = f"{self._turn}/{self.me}"
        envelope = {"epoch": self._tag, "label": label, "body": {"note": note}, "reply": True}
        self._worker.post(address, envelope, arrays, failed)

    def _receive(self, host: int) -> tuple[list[HostArray], Any]:
        letter = self._mailbox.take(self._tag, f"{self._turn}/{host}", math.inf, self._check_all)
        assert letter is not None
        return list(letter.body["arrays"]), letter.body["note"]

    def _check_all(self) -> None:
        self._check()
        if self._unreachable:
            raise self._unreachable[0]
