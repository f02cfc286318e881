"""Passes rows to kernels, and divides their arcs among threads as expand.cu describes."""

import functools
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray, chunks
from gimv.tasks.devices.gpu.module import Module
from gimv.tasks.devices.gpu.sources import THREADS
from gimv.tasks.devices.kernels import (
    HEAVY_ROW,
    Balance,
    FrontierSize,
    record,
)
from gimv.tasks.devices.protocol import Rows
from gimv.tasks.exchange.collectives import PIECE_ITEMS

BLOCKS_EACH = 8  # that fill a multiprocessor
FEW_ROWS = 64  # for each multiprocessor: with fewer, whole rows cannot keep them all busy


def address(array: DeviceArray | None) -> int:
    return 0 if array is None else int(array.data.ptr)


def struct(*fields: int) -> Any:
    """A kernel's argument that is a struct of 8-byte fields."""
    return np.array(fields, np.int64).view(f"V{8 * len(fields)}")


def as_argument(rows: Rows) -> tuple[Any, int]:
    fields = record(rows, address)
    return struct(*fields), fields[1]


class CudaLauncher:
    def __init__(self, source: Callable[[], str]) -> None:
        self._module = Module(source)

    @functools.cached_property
    def _processors(self) -> int:
        return int(cupy.cuda.Device().attributes["MultiProcessorCount"])

    @property
    def _filling_threads(self) -> int:
        return self._processors * BLOCKS_EACH * THREADS

    def _expand(
        self, name: str, rows: Rows, wave: FrontierSize, visit: Any, balance: Balance | None = None
    ) -> None:
        launch, (given, count) = self._module.launch, as_argument(rows)
        balance = balance or self._balance(wave)
        if balance == "even":
            self._expand_evenly(name, rows, visit)
        elif balance == "local":
            launch(f"{name}_blocks", count, given, None, None, visit)
        else:
            most = 2 * min(wave.arcs, len(rows.columns)) // HEAVY_ROW + 1
            tiles, listed = cupy.empty(most, np.uint64), cupy.zeros(1, np.uint64)
            launch(f"{name}_blocks", count, given, tiles, listed, visit)
            launch(
                f"{name}_tiles",
                min(most * THREADS, self._filling_threads),
                given,
                tiles,
                listed,
                visit,
            )

    def _balance(self, wave: FrontierSize) -> Balance:
        """`local` has the fewest launches, and `even` the most."""
        if wave.vertices < FEW_ROWS * self._processors and wave.arcs > self._filling_threads:
            return "even"
        return "strided" if wave.widest > HEAVY_ROW else "local"

    def _expand_evenly(self, name: str, rows: Rows, visit: Any) -> None:
        assert rows.vertices is not None
        for part in chunks(len(rows.vertices), PIECE_ITEMS):
            offsets = rows.offsets[part.start :] if rows.packed else rows.offsets
            given, count = as_argument(
                rows._replace(vertices=rows.vertices[part.slice], offsets=offsets)
            )
            ends = cupy.empty(count, np.int64)
            self._module.launch("list_degrees", count, given, ends)
            self._module.launch(
                f"{name}_evenly", self._filling_threads, given, ends.cumsum(), visit
            )
