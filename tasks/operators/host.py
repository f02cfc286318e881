"""What a method is given that runs on the cores of the host which has the graph."""

import tempfile
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from dask.utils import format_bytes

from gimv.tasks.arrays import DType, HostArray
from gimv.tasks.errors import InputError
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.system.scratch import available_memory, temporary_root
from gimv.tasks.system.threads import Pool

T = TypeVar("T")
Note = Callable[[str, float | None], None]  # for the progress bar: a text, and the fraction done
UNCOUNTED_BYTES = 16 << 20  # less is not worth asking the system what is free


class Host:
    """Vertices are numbered by position, as in a `Context`."""

    def __init__(self, stored: StoredGraph, budget: int | None, note: Note | None = None) -> None:
        self.stored, self.manifest, self.pool = stored, stored.manifest, Pool()
        self.note: Note = note or (lambda text, fraction: None)
        self._budget, self._reserved = budget, 0

    def has_room(self, nbytes: int) -> bool:
        if self._budget is not None:
            return self._reserved + nbytes <= self._budget
        return nbytes < UNCOUNTED_BYTES or self._reserved + nbytes <= available_memory()

    def reserve(self, nbytes: int, purpose: str) -> None:
        if not self.has_room(nbytes):
            limit = "this host has free" if self._budget is None else "--host-memory allows"
            raise InputError(
                f"{purpose} needs {format_bytes(self._reserved + nbytes)} of host memory, which is "
                f"more than {limit}"
            )
        self._reserved += nbytes

    def empty(self, count: int, dtype: DType, *, on_disk: bool) -> HostArray:
        if not (on_disk and count):
            return np.empty(count, dtype)
        with tempfile.TemporaryFile(dir=temporary_root()) as file:
            for _ in range(0, count * np.dtype(dtype).itemsize, UNCOUNTED_BYTES):
                file.write(bytes(UNCOUNTED_BYTES))  # a full disk fails here, and not in a kernel
            return np.memmap(file, dtype, "r+", shape=count)


def run(
    method: Callable[[Host], T], budget: int | None, note: Note | None, graph: StoredGraph
) -> T:
    return method(Host(graph, budget, note))
