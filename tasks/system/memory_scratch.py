"""A folder that only this process will read, kept in its own memory.

Fresh pages of shared memory cost several times as much as huge private ones, and each mapping of a
file faults them in again.
"""

import os
import threading
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from gimv.tasks.arrays import DType, HostArray
from gimv.tasks.system.scratch import available_memory, page_aligned, populate
from gimv.tasks.system.threads import Pool

ARENA_BYTES = 32 << 20  # small files share one, so that they get huge pages too
LEAST_ARENA_FILE = 1 << 18
MEMORY_SHARE = 0.5  # of what is available
_named: "weakref.WeakValueDictionary[str, MemoryScratch]" = weakref.WeakValueDictionary()


class MemoryScratch:
    """It has the methods of a `Scratch` that building uses, and lasts until its last reference."""

    def __init__(self, name: str, *, with_arena: bool = False) -> None:
        """A file keeps its whole arena alive, so that is for files that end together."""
        self._largest_shared = ARENA_BYTES // 4 if with_arena else 0
        self._files: dict[str, HostArray] = {}
        self._arena = np.empty(0, np.uint8)
        self._lock = threading.Lock()
        _named[name] = self

    @staticmethod
    def find(name: str) -> "MemoryScratch | None":
        return _named.get(name)

    @staticmethod
    def suits(nbytes: int) -> bool:
        return not os.environ.get("GIMV_SCRATCH") and nbytes <= MEMORY_SHARE * available_memory()

    def close(self) -> None:
        pass

    def release(self) -> None:
        """A traceback may still refer to it."""
        self._files, self._arena = {}, np.empty(0, np.uint8)

    def has(self, name: str) -> bool:
        return name in self._files

    def open(self, name: str, dtype: DType, *, writable: bool = False) -> HostArray:
        array = self._files[name].view(dtype)
        array.flags.writeable = writable
        return array

    def reserve(self, name: str, count: int, dtype: DType) -> HostArray:
        self._files[name] = self._take(count * np.dtype(dtype).itemsize)
        return self.open(name, dtype, writable=True)

    def allocate(self, name: str, count: int, dtype: DType, pool: Pool) -> HostArray:
        return self.reserve(name, count, dtype)

    def resize(self, name: str, nbytes: int) -> None:
        """Only to make it shorter. A copy lets a long tail go."""
        whole = self._files[name]
        self._files[name] = whole[:nbytes].copy() if 2 * nbytes < len(whole) else whole[:nbytes]

    def claim(self, name: str, nbytes: int, pool: Pool) -> None:
        if len(self._files.get(name, ())) < nbytes or not nbytes:
            self.reserve(name, nbytes, np.uint8)

    def claim_ahead(self, name: str, nbytes: int) -> None:
        """Have idle cores clear the pages of a file that will be claimed."""

        def clear(array: HostArray) -> None:
            with suppress(RuntimeError):  # the program is ending
                populate(array, Pool())

        threading.Thread(target=clear, args=[self.reserve(name, nbytes, np.uint8)]).start()

    def commit(self, part: HostArray, pool: Pool | None = None) -> None:
        pass

    def write(self, name: str, parts: Iterable[Any]) -> None:
        pieces = [np.frombuffer(part, np.uint8) for part in parts]
        target = self.reserve(name, sum(map(len, pieces)), np.uint8)
        if pieces:
            np.concatenate(pieces, out=target)

    def remove(self, name: str) -> None:
        self._files.pop(name, None)

    def _take(self, nbytes: int) -> HostArray:
        if nbytes < LEAST_ARENA_FILE:
            return np.zeros(nbytes, np.uint8)
        if nbytes > self._largest_shared:
            return page_aligned(nbytes)
        with self._lock:
            if nbytes > len(self._arena):
                self._arena = page_aligned(ARENA_BYTES)
            taken, self._arena = self._arena[:nbytes], self._arena[-(-nbytes // 64) * 64 :]
        return taken
