"""Kernels that are compiled when first used, and the forms of their arguments."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.compiler.compiling import compiling
from gimv.tasks.devices.gpu.backend import Backend, Program
from gimv.tasks.devices.gpu.sources import THREADS

_compilers = ThreadPoolExecutor(4, thread_name_prefix="gimv-compile")


def address(array: DeviceArray | None) -> int:
    return 0 if array is None else int(array.data.ptr)


def struct(*fields: int) -> Any:
    """A kernel's argument that is a struct of 8-byte fields."""
    return np.array(fields, np.int64).view(f"V{8 * len(fields)}")


class Module:
    """``source`` is a function of `sources`, which takes the device's limits and ``given``."""

    def __init__(self, gpu: Backend, source: Callable[..., str], *given: Any) -> None:
        self._gpu, self._source = gpu, functools.partial(source, gpu.limits, *given)
        self._threads = gpu.limits.block(THREADS)
        self._program: Program | None = None
        self._lock = threading.Lock()

    def start_compiling(self) -> None:
        """For one that will soon be needed. The compilers release the GIL."""
        if self._program is None:
            _compilers.submit(self.compiled)

    def compiled(self) -> Program:
        with self._lock:
            if self._program is None:
                with compiling():
                    self._program = self._gpu.compile(self._source())
            return self._program

    def launch(self, name: str, threads: int, *arguments: Any) -> None:
        """Run at least ``threads`` threads. A Python int is passed as i64, and None as null."""
        self.launch_blocks(name, -(-threads // self._threads), self._threads, *arguments)

    def launch_blocks(
        self,
        name: str,
        blocks: int,
        threads: int,
        *arguments: Any,
        shared_bytes: int = 0,
        cooperative: bool = False,
    ) -> None:
        """``threads`` is what `Limits.block` allows."""
        if blocks:
            passed = tuple([0 if each is None else each for each in arguments])
            program = self._program or self.compiled()
            program.launch(name, blocks, threads, passed, shared_bytes, cooperative)


shared_module: Callable[..., Module] = functools.cache(Module)  # for the whole process
