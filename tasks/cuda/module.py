"""Compiled CUDA kernels, and the launch that most of them share."""

from typing import Any

import cupy
import numpy as np

from gimv.tasks.cuda.sources import OPTIONS

THREADS = 256
NULL = np.uint64(0)


class Module:
    def __init__(self, source: str) -> None:
        self._module = cupy.RawModule(code=source, options=OPTIONS)
        self._kernels: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._kernels:
            self._kernels[name] = self._module.get_function(name)
        return self._kernels[name]

    def launch(self, name: str, threads: int, *arguments: Any) -> None:
        """Run at least ``threads`` threads. A Python int is passed as i64, and None as null."""
        if threads:
            passed = tuple(NULL if argument is None else argument for argument in arguments)
            self[name]((-(-threads // THREADS),), (THREADS,), passed)
