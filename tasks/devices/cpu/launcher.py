"""Runs kernels that take their work by ticket, on as many threads as it repays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gimv.tasks.devices.cpu.bitmap import address
from gimv.tasks.devices.kernels import FrontierSize, record
from gimv.tasks.devices.protocol import Rows
from gimv.tasks.system.threads import Pool

THREAD_LOAD = 1 << 15  # vertices and arcs: less is done before another thread has woken
TICKET_LOAD = 1 << 11


class CpuLauncher:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def _expand(
        self, kernel: Callable[..., Any], rows: Rows, wave: FrontierSize, *arguments: int
    ) -> None:
        size = max(TICKET_LOAD * wave.vertices // max(wave.load, 1), 1)
        size = min(size, max(8 * TICKET_LOAD // (wave.widest + 1), 16))  # hubs are listed together
        self._run(kernel, wave.load, size, record(rows, address), *arguments)

    def _run(self, kernel: Callable[..., Any], load: int, *arguments: Any) -> list[Any]:
        counters = np.zeros(2, np.int64)  # the tickets, and the length of a list that is being made
        tickets = address(counters)
        threads = load // THREAD_LOAD + 1
        return self._pool.spread(lambda: kernel(tickets, *arguments), threads, counters)
