"""What one worker keeps of one run from epoch to epoch."""

from contextlib import ExitStack

from gimv.tasks.errors import RunError
from gimv.tasks.worker.buffers import Buffer, Buffers
from gimv.tasks.worker.job import Job


class RunState:
    def __init__(self, cleanup: ExitStack) -> None:
        self.job: Job | None = None
        self._generation = -1
        self._buffers: dict[tuple[str, bool], Buffer] = {}
        self._borrowed = ExitStack()
        cleanup.callback(self.clear)

    def enter(self, generation: int) -> None:
        """A new generation drops the old one's state, and an old one is refused."""
        if generation < self._generation:
            raise RunError("the run has moved on")
        if generation > self._generation:
            self.clear()
            self._generation = generation

    def buffer(self, subject: str, nbytes: int, on_device: bool, source: Buffers) -> Buffer:
        """Kept beyond the epoch, because a peer may read it after this worker has left."""
        if (subject, on_device) not in self._buffers:
            self._buffers[subject, on_device], give_back = source.take(nbytes, on_device=on_device)
            self._borrowed.callback(give_back)
        return self._buffers[subject, on_device]

    def clear(self) -> None:
        self.job = None
        self._buffers.clear()
        self._borrowed.close()
