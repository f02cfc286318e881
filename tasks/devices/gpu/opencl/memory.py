"""Device memory, as coarse shared virtual memory: kernels keep addresses in structs."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyopencl as cl

from gimv.tasks.devices.gpu.opencl.cards import Card, library
from gimv.tasks.system.scratch import available_memory

GRAIN = 512
SLACK = 32  # an idle allocation serves a request that leaves no more than this fraction spare
MOST_IDLE = 128
EXEC_INFO_SVM_PTRS = 0x11B6


class Allocation:
    """When the last reference goes, its heap frees it after the kernels launched so far."""

    def __init__(self, address: int, nbytes: int, dropped: list[int]) -> None:
        self.address, self.nbytes, self._dropped = address, nbytes, dropped

    def __del__(self) -> None:
        self._dropped.append(self.address)


class Heap:
    """Every allocation of one device."""

    def __init__(self, card: Card, queue: Any) -> None:
        self.queue, self._card = queue, card
        self.lock = threading.RLock()  # nothing is allocated or freed while it is held
        self._live: dict[int, Any] = {}  # by address
        self._dropped: list[int] = []  # a collection may append to it at any time
        self._informed: set[int] = set()  # the kernels that have been told of all that is live
        self._declares = not card.is_nvidias  # whose driver needs no list, and is slow with one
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
        free, total = self._unallocated(), self._card.device.global_mem_size
        return min(free, available_memory() // 2) if self._card.has_host_memory else free, total

    def allocate(self, nbytes: int) -> Allocation:
        """A driver may promise more than the card has, and fail only in a kernel."""
        if nbytes > (most := self._card.device.max_mem_alloc_size):
            raise MemoryError(f"OpenCL allows {most:,} bytes in one array, and not {nbytes:,}")
        with self.lock, suppress(cl.Error):
            if nbytes <= self._unallocated():
                flags = cl.svm_mem_flags.READ_WRITE
                memory = cl.SVMAllocation(self.queue.context, nbytes, 0, flags)
                self._live[memory.svm_ptr] = memory
                self._informed.clear()
                return Allocation(memory.svm_ptr, nbytes, self._dropped)
        raise MemoryError(f"OpenCL cannot allocate {nbytes:,} bytes")

    def free_dropped(self) -> None:
        """It waits for the kernels, as CUDA does."""
        with self.lock:
            while self._dropped:
                address = self._dropped.pop()
                with suppress(cl.Error):  # a device that has failed runs nothing
                    self.queue.finish()
                self._live.pop(address).release()
                self._informed.clear()

    def declare(self, kernel: Any) -> None:
        """Say that a kernel may use any allocation. Hold the lock until it has been launched."""
        self.free_dropped()
        if self._declares and self._live and kernel.int_ptr not in self._informed:
            addresses = (ctypes.c_void_p * len(self._live))(*self._live)
            size, handle = (
                ctypes.c_size_t(ctypes.sizeof(addresses)),
                ctypes.c_void_p(kernel.int_ptr),
            )
            if status := library.clSetKernelExecInfo(handle, EXEC_INFO_SVM_PTRS, size, addresses):
                raise RuntimeError(f"clSetKernelExecInfo failed with {status}")
            self._informed.add(kernel.int_ptr)

    def add_kernels(self) -> None:
        """A new one may have the handle of one that is gone."""
        with self.lock:
            self._informed.clear()

    def _unallocated(self) -> int:
        with self.lock:
            self.free_dropped()
            used = sum(memory.size for memory in self._live.values())
        return int(self._card.device.global_mem_size - used)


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
        self._owned: set[Allocation] = set()  # or collecting a loan in a cycle would free it too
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
                self._held -= self._idle[0].nbytes
                self._owned.remove(self._idle.pop(0))
        self._heap.free_dropped()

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
            self._owned.add(allocation)
            return Loan(allocation, self._idle)
