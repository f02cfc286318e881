"""What a step works with, and the Dask tasks that run one."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.devices.protocol import Device, Kind
from gimv.tasks.errors import RunError
from gimv.tasks.system.memory_scratch import MemoryScratch
from gimv.tasks.system.scratch import Scratch, available_memory, unmap_pages
from gimv.tasks.system.threads import Check
from gimv.tasks.worker.attaching import keep_folder
from gimv.tasks.worker.current import current_state
from gimv.tasks.worker.memory_limit import usable_bytes

T = TypeVar("T")
AnyScratch = Scratch | MemoryScratch
HEAP_BYTES = 31 << 20
LEAST_MEMORY = 4 << 20  # smaller pieces would only be slower


@dataclass(frozen=True)
class Allowance:
    kind: Kind
    threads: int
    host_memory: int | None = None
    gpu_memory: int | None = None
    keeps_memory: bool = False  # on the device, for the next step


class BuildContext(ExitStack):
    def __init__(self, device: Device, budget: int | None, check: Check = lambda: None) -> None:
        super().__init__()
        self.device = device
        self.pool = device.pool
        self.check = check
        self.memory = max(budget or available_memory() // 2, LEAST_MEMORY)  # on the host
        self.is_frugal = budget is not None
        if self.memory > HEAP_BYTES * 4 * self.pool.threads:
            # Once glibc has freed a block this large, it stops giving smaller ones back to the
            # system. Faulting them in again for every piece takes longer than parsing it.
            np.empty(HEAP_BYTES, np.uint8)

    def folder(self, name: str) -> AnyScratch:
        """Open until the step ends: a traceback must not keep gigabytes of scratch alive."""
        if private := MemoryScratch.find(name):
            return private
        if (folder := Scratch.find(name)) is None:
            raise RunError("the graph's scratch folder has gone while it was being built")
        self.callback(folder.close)
        return folder

    def piece(self, most: int, bytes_each: int) -> int:
        """How many items a thread may have in hand, if each costs ``bytes_each`` while it does."""
        return max(min(most, self.memory // (2 * bytes_each * (self.pool.threads + 1))), 1)

    def done_with(self, *mapped: HostArray | None) -> None:
        """Ends a piece of work. Dask counts mapped pages against a worker's limit."""
        self.check()
        for array in mapped:
            if self.is_frugal and array is not None:
                unmap_pages(array)


class Access(NamedTuple):
    shares_folder: bool
    can_read: bool
    free_bytes: int  # on its device


def run_here(allowance: Allowance, step: Callable[..., T], *arguments: Any) -> T:
    """Run a step in the client."""
    with BuildContext(CpuDevice(), allowance.host_memory) as context:
        return step(context, *arguments)


def run_step(allowance: Allowance, step: Callable[..., T], *arguments: Any) -> T:
    worker_state = current_state()
    limit = usable_bytes(worker_state.worker.memory_limit)
    budget = min(filter(None, (allowance.host_memory, limit)), default=None)
    device = worker_state.device if allowance.kind == worker_state.device.kind else CpuDevice()
    with (
        worker_state.task(allowance.gpu_memory) as check,
        BuildContext(device, budget, check) as context,
    ):
        device.pool.threads = allowance.threads
        if not allowance.keeps_memory:
            context.callback(device.trim)
        return step(context, *arguments)


def look(name: str, can_read: Callable[[], bool], gpu_memory: int | None) -> Access:
    worker_state = current_state()
    with worker_state.task(gpu_memory):
        return Access(
            bool(MemoryScratch.find(name) or Scratch.find(name)),
            can_read(),
            worker_state.device.free_bytes(),
        )


def make_folder(name: str, nbytes: int, on_disk: bool, guessed: bool) -> None:
    keep_folder(name, nbytes, on_disk, guessed)
