"""The Dask tasks that leave a value on a worker, and come back to it."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import AmnesiaError
from gimv.tasks.worker.attaching import read_buffer
from gimv.tasks.worker.current import current_state

T = TypeVar("T")


def keep(name: str, make: Callable[[], Any]) -> None:
    """What ``make`` returns stays on this worker while the calling task is remembered."""
    value = make()
    current_state().hold(name, lambda _: [value])


def replace(name: str, value: Any) -> None:
    _box(name)[0] = value


def ask(name: str, question: Callable[[Any], T]) -> T:
    return question(_box(name)[0])


def snapshot_rows(graph: str, buffer: str, dtype: str, width: int) -> HostArray:
    """A copy, because the next run writes to the same buffer."""
    return np.asarray(read_buffer(graph, buffer)).view(dtype).reshape(-1, width)


def _box(name: str) -> list[Any]:
    worker_state = current_state()
    box: list[Any] | None = worker_state.peek(name)
    if box is None:
        raise AmnesiaError(worker_state.worker.address, "has restarted")
    return box
