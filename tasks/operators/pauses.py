"""Lets a long traversal end its epoch midway, so that there is a state to resume from."""

import io
import math
import time
from collections.abc import Callable, Mapping

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray
from gimv.tasks.errors import RunError
from gimv.tasks.exchange.collectives import Collectives

SECONDS_PER_BYTE = 2.5e-7  # of work between pauses: 50 times what saving and loading a byte takes
State = Mapping[str, DeviceArray | float]


class Paused(Exception):  # noqa: N818
    def __init__(self, steps: int, snapshot: str) -> None:
        self.steps = steps
        self.snapshot = snapshot


class Pauses:
    """A state is the same on every worker, and names nothing that depends on the team.

    Checkpoints store it, so its names and meanings are promised: see docs/stored.md.
    """

    def __init__(
        self,
        peers: Collectives,
        seconds: float = math.inf,
        save: Callable[[HostArray], str] | None = None,
        saved: HostArray | None = None,
    ) -> None:
        """``saved`` is given to all when the run resumes, but only the leader's has content."""
        self.resumed: dict[str, HostArray] = {}
        self._peers, self._seconds, self._save = peers, seconds, save
        if saved is not None:
            whole = max([saved, *(theirs for theirs, _ in peers.share(saved))], key=len)
            self.resumed = dict(np.load(io.BytesIO(whole.data)))
        self._started = time.monotonic()

    def is_due(self, state: State) -> bool:
        nbytes = sum(getattr(each, "nbytes", 0) for each in state.values())
        wait = self._seconds and max(self._seconds, SECONDS_PER_BYTE * nbytes)
        return time.monotonic() - self._started >= wait

    def offer(self, steps: int, state: State) -> None:
        """Every worker calls this at the same point. If it is time, all raise `Paused`."""
        mine = self._store(state) if self._peers.leads and self.is_due(state) else None
        theirs = [name for _, name in self._peers.share(np.empty(0, np.uint8), mine)]
        if name := next(filter(None, [mine, *theirs]), None):
            raise Paused(steps, name)

    def _store(self, state: State) -> str | None:
        assert self._save is not None
        arrays = {
            name: each if isinstance(each, np.ndarray | int | float) else self._peers.to_host(each)
            for name, each in state.items()
        }
        np.savez(packed := io.BytesIO(), allow_pickle=False, **arrays)
        try:
            return self._save(np.frombuffer(packed.getbuffer(), np.uint8))
        except RunError:  # no room for it is no reason to fail
            self._seconds = math.inf
            return None
