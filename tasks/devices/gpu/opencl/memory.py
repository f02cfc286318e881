"""Device memory, as coarse shared virtual memory: kernels keep addresses in structs."""

import ctypes
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyopencl as cl

from gimv.tasks.devices.gpu.opencl.cards import Card, library
from gimv.tasks.system.scratch import available_memory

GRAIN = 512
SLACK = 32  # an idle allocation serves a request that leaves no more than this fraction spare
MOST_IDLE = 128
EXEC_INFO_SVM_PTRS = 0x11B6


class Allocation:
    """It is freed, after the kernels launched so far, when the last reference goes."""

    def __init__(self, heap: "Heap", nbytes: int) -> None:
        flags = cl.svm_mem_flags.READ_WRITE
        self._memory = cl.SVMAllocation(heap.queue.context, nbytes, 0, flags, heap.queue)
        self.address, self.nbytes = int(self._memory.svm_ptr), nbytes


class Heap:
    """Every allocation of one device."""

    def __init__(self, card: Card, queue: Any) -> None:
        self.queue, self._card = queue, card
        self._live: weakref.WeakSet[Allocation] = weakref.WeakSet()
        self._lock = threading.RLock()
        self._current = threading.local()
        self._default = Pool(self)

    @property
    def pool(self) -> "Pool":
        """This thread's."""
        return getattr(self._current, "pool", self._default)

    @contextmanager
    def using(self, pool: "Pool") -> Iterator[None]:
        before, self._current.pool = self.pool, pool
        try:
            yield
        finally:
            self._current.pool = before

    def memory(self) -> tuple[int, int]:
        """OpenCL does not tell what other programs hold. Half of a host's memory is left to it."""
        total = self._card.device.global_mem_size
        free = total - sum(each.nbytes for each in self.live())
        return min(free, available_memory() // 2) if self._card.has_host_memory else free, total

    def allocate(self, nbytes: int) -> Allocation:
        if nbytes > (most := self._card.device.max_mem_alloc_size):
            raise MemoryError(f"OpenCL allows {most:,} bytes in one array, and not {nbytes:,}")
        try:
            allocation = Allocation(self, nbytes)
        except cl.Error:
            raise MemoryError(f"OpenCL cannot allocate {nbytes:,} bytes") from None
        with self._lock:
            self._live.add(allocation)
        return allocation

    def live(self) -> list[Allocation]:
        with self._lock:
            return list(self._live)

    def declare(self, kernel: Any) -> list[Allocation]:
        """Say that a kernel may use any of them. Keep the list until it has been launched."""
        live = self.live()
        addresses = (ctypes.c_void_p * len(live))(*(each.address for each in live))
        size, handle = ctypes.c_size_t(ctypes.sizeof(addresses)), ctypes.c_void_p(kernel.int_ptr)
        if live and (
            status := library.clSetKernelExecInfo(handle, EXEC_INFO_SVM_PTRS, size, addresses)
        ):
            raise RuntimeError(f"clSetKernelExecInfo failed with {status}")
        return live


class Loan:
    """An allocation that goes back to its pool with the last array over it."""

    def __init__(self, allocation: Allocation, returned: list[Allocation]) -> None:
        self.allocation, self._returned = allocation, returned

    def __del__(self) -> None:
        self._returned.append(self.allocation)


class Pool:
    """Kernels run in one queue, so what is returned can be lent again at once."""

    def __init__(self, heap: Heap) -> None:
        self._heap, self._limit, self._held = heap, float("inf"), 0
        self._idle: list[Allocation] = []  # a collection may append to it at any time
        self._lock = threading.RLock()

    def in_use(self) -> Any:
        return self._heap.using(self)

    def set_limit(self, nbytes: int | None) -> None:
        self._limit = float("inf") if nbytes is None else nbytes

    def used_bytes(self) -> int:
        with self._lock:
            return self._held - sum(each.nbytes for each in self._idle)

    def held_bytes(self) -> int:
        return self._held

    def trim(self, keep: int = 0) -> None:
        with self._lock:
            while len(self._idle) > keep:
                self._held -= self._idle.pop(0).nbytes

    def lend(self, nbytes: int) -> Loan:
        nbytes = max(-(-nbytes // GRAIN), 1) * GRAIN
        with self._lock:
            for each in self._idle:
                if 0 <= each.nbytes - nbytes <= nbytes // SLACK:
                    self._idle.remove(each)
                    return Loan(each, self._idle)
            idle = self._held - self.used_bytes()
            is_tight = self._held + nbytes > self._limit or idle > self._heap.memory()[0] - nbytes
            self.trim(0 if is_tight else MOST_IDLE)
            if self._held + nbytes > self._limit:
                raise MemoryError(
                    f"{nbytes:,} bytes are needed beside {self._held:,}, within {self._limit:,}"
                )
            allocation = self._heap.allocate(nbytes)
            self._held += nbytes
            return Loan(allocation, self._idle)
