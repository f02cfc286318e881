"""The errors that gimv raises on purpose."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from gimv.tasks.messages import worded


class GimvError(Exception):
    """The base of every error that gimv raises on purpose."""

    def __str__(self) -> str:
        return worded(super().__str__())


class InputError(GimvError, ValueError):
    """The graph or an option is wrong. The message names the cause and the place."""


class RunError(GimvError, RuntimeError):
    """The input was accepted, but the work could not be finished."""


class ScratchFullError(RunError):
    """A host has too little scratch space."""


class OldCardError(RunError):
    """The installed CUDA cannot compile for this GPU."""


class WorkerError(RunError):
    """Something went wrong with one worker, and the run may be able to work around it."""

    def __init__(self, address: str, reason: str) -> None:
        super().__init__(address, reason)
        self.address = address
        self.reason = reason

    def __str__(self) -> str:
        return worded(f"the worker at {self.address} {self.reason}")


class WorkerLostError(WorkerError):
    """A worker died or stopped answering."""


class DeviceFullError(WorkerError):
    """A worker's device had less memory than planned."""


class DeviceFailedError(WorkerError):
    """A worker's GPU had an error after which that process cannot use it."""


class DirectCopyError(WorkerError):
    """A GPU worker could not share its memory, or map that of another on its host."""


class SnapshotLostError(WorkerError):
    """The snapshot to resume from is no longer on its host."""


class AmnesiaError(WorkerError):
    """A worker is there, but not with what it was given: it has restarted at the same address."""


@contextmanager
def emptying_tracebacks() -> Iterator[None]:
    """Dask keeps a task's error in a cycle, where its frames would keep a graph's files open."""
    try:
        yield
    except BaseException as error:
        link: BaseException | None = error
        while link:
            traceback.clear_frames(link.__traceback__)
            link = link.__context__
        raise
