"""Compiles a sweep program with Numba, and runs it on the pool."""

import functools
import re
from collections.abc import Sequence
from importlib import resources
from itertools import pairwise
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from gimv.tasks.arrays import HostArray, Span, chunks
from gimv.tasks.compiler.emit import numba_source
from gimv.tasks.compiler.jit import prepared
from gimv.tasks.compiler.jit.loader import host_cpu
from gimv.tasks.compiler.program import Traced
from gimv.tasks.devices.cpu.native_threads import call_all
from gimv.tasks.devices.protocol import MOST_PROGRAMS, LooseSweep, Step, Sweep, Vectors
from gimv.tasks.devices.rows import Rows
from gimv.tasks.graph.layout import LANES, SLICE, STRIPE, Loose, Packed, slice_work
from gimv.tasks.system.threads import Pool

SHIFTS_PER_THREAD = 16  # enough that threads finish together
MIN_SHIFT_WORK = 1 << 17
SHIFT_WORK_PER_ROW = 16  # keeps the merging of a shift's rows a small part of its time
WAKING_WORK, WAKING_VALUES = 1 << 18, 1 << 16  # swept or updated while one thread wakes
WAKING_ARCS = 1 << 17  # in rows
ROW_ARCS = 8  # starting a row takes as long as this many arcs
_NO_TICKETS = np.zeros(1, np.int64)


def gathers_fast() -> bool:
    """Whether the CPU's gather instruction beats loads one by one.

    It does on Intel's from Sapphire Rapids on, which brought this feature. Microcode against
    Downfall slows it on earlier ones, and on AMD's Zen 5 it loses.
    """
    return "+avx512fp16" in host_cpu()[1].split(",")


@functools.lru_cache(MOST_PROGRAMS)
def _load(program: Traced, gathers: bool) -> ModuleType:
    """The template with the program in it."""
    template = (resources.files("gimv.tasks.devices.cpu") / "sweep_template.py").read_text()
    names = f"{numba_source(program)}\nGATHERS, ZEROS = {gathers}, (scalar(0),) * VECTOR\n"
    source = re.sub(r"if TYPE_CHECKING:\n(    .*\n)+", lambda _: names, template)
    module = ModuleType("gimv_program")
    exec(source, vars(module))
    return module


class CpuSweep:
    def __init__(self, program: Traced, pool: Pool) -> None:
        self._program = program
        self.sweeping = program.sweeping
        self._pool = pool
        self._kernels = _load(program, program.is_product and gathers_fast())

    def bind_rows(self, rows: Rows, hub_share: float) -> Sweep:
        """Threads take stretches of whole rows, so they need no locks."""
        threads = self._pool.worth(len(rows.columns) * self._program.width / WAKING_ARCS)
        work = rows.offsets - rows.first_arc + np.arange(0, ROW_ARCS * len(rows.offsets), ROW_ARCS)
        count = SHIFTS_PER_THREAD * threads
        cuts = work.searchsorted(np.arange(count + 1) * int(work[-1]) // count)
        weights = np.empty(0, self._program.dtype) if rows.weights is None else rows.weights
        given = rows.offsets, rows.columns, weights, rows.first_arc, rows.rows.start

        def sweep(sent: HostArray, combined: HostArray, cuts: HostArray = cuts) -> None:
            tickets = np.zeros(1, np.int64)
            shared = [array.ctypes.data for array in (tickets, sent, combined)]
            call = prepared(self._kernels.sweep_rows, *given, cuts, *shared)
            call_all(self._pool, [call] * threads, tickets)

        sweep(weights, weights, cuts[:0])  # compile now, so that no epoch's timing includes it
        return sweep

    def bind(self, blocks: Sequence[Packed]) -> Sweep:
        sweep = self._schedule(blocks, [block.data.ctypes.data for block in blocks])
        return lambda sent, combined: sweep(0, sent, combined)

    def bind_loose(self, blocks: Sequence[Loose]) -> LooseSweep:
        sweep = self._schedule(blocks, [block.at for block in blocks])
        return lambda data, sent, combined: sweep(data.ctypes.data, sent, combined)

    def _schedule(self, blocks: Sequence[Packed | Loose], addresses: list[int]) -> LooseSweep:
        """Cut each stripe's slices into shifts, for the threads to take one at a time.

        They go by segment across the stripe's blocks, so that a segment is brought to a cache once.
        """
        slices = np.concatenate([np.empty(0, SLICE), *(block.slices for block in blocks)])
        counts = [len(block.slices) for block in blocks]
        slices["address"] += np.array(addresses, np.int64).repeat(counts)
        tiles = slices["first_row"].astype(np.int64) + slices["segment"]  # a stripe leaves 16 bits
        slices = slices.take(tiles.argsort(kind="stable"))
        stripes: dict[int, list[Packed | Loose]] = {}
        for block in sorted(blocks, key=lambda block: block.rows):
            stripes.setdefault(block.rows.start // STRIPE, []).append(block)
        work = slice_work(slices)
        share = max(work.sum() // (SHIFTS_PER_THREAD * self._pool.threads), MIN_SHIFT_WORK)
        listed, start = [], 0
        for members in stripes.values():
            rows = Span(members[0].rows.start, max(block.rows.stop for block in members))
            stop = start + sum(len(block.slices) for block in members)
            done = work[start:stop].cumsum()
            count = max(round(done[-1] / max(share, SHIFT_WORK_PER_ROW * rows.size)), 1)
            cuts = start + done.searchsorted(np.arange(1, count) * done[-1] / count)
            listed += [(*ends, *rows) for ends in pairwise([start, *cuts.tolist(), stop])]
            start = stop
        listed.sort(key=lambda shift: -work[shift[0] : shift[1]].sum())  # small ones fill the end
        shifts = np.array(listed, np.int64).reshape(-1, 4)
        threads = min(self._pool.worth(work.sum() * self._program.width / WAKING_WORK), len(shifts))
        scratch_bytes = (LANES + STRIPE) * self._program.value_bytes
        itemsize = np.dtype(self._program.dtype).itemsize
        # Compile now, so that no epoch's timing includes it.
        self._kernels.sweep(slices, shifts[:0], 0, _NO_TICKETS.ctypes.data, 0, 0, 0, itemsize)
        self._kernels.merge_partial(0, 0, 0, 0)

        def sweep(data: int, sent: HostArray, combined: HostArray) -> None:
            counters = np.zeros(2 + len(combined) // STRIPE, np.int64)
            shared = [data, *(array.ctypes.data for array in (counters, sent, combined))]
            scratch = self._pool.scratch(threads * scratch_bytes)
            places = range(first := scratch.ctypes.data, first + len(scratch), scratch_bytes)[
                :threads
            ]
            given = self._kernels.sweep, slices, shifts, *shared
            call_all(self._pool, [prepared(*given, each, itemsize) for each in places], counters)

        return sweep

    def merge(self, combined: HostArray, partial: HostArray) -> None:
        addresses = combined.ctypes.data, partial.ctypes.data
        self._over(self._kernels.merge_partial, addresses, Span(0, len(combined)), ())

    def update(
        self,
        vectors: Vectors,
        rows: Span,
        arrays: Sequence[HostArray],
        scalars: Sequence[float],
        step: Step,
    ) -> tuple[float, ...]:
        addresses = tuple(vector.ctypes.data for vector in vectors)
        table = tuple(array.ctypes.data for array in arrays)
        shared = len(vectors.sent), table, tuple(map(float, scalars)), int(step)
        parts = self._over(self._kernels.update, (addresses,), rows, shared)
        return tuple(sum(part[i] for part in parts) for i in range(len(self._program.terms)))

    def iterate(self, *_: object) -> NoReturn:
        raise TypeError("a CPU waits for nothing between iterations, and takes them one by one")

    def _over(
        self, kernel: Any, before: Sequence[Any], rows: Span, after: Sequence[Any]
    ) -> list[Any]:
        """Call it for each piece of the rows, whose ends go between the other arguments."""
        threads = self._pool.worth(rows.size * self._program.width / WAKING_VALUES)
        size = rows.size // (2 * threads if threads == self._pool.threads else threads) + 1
        ends = [(rows.start + start, rows.start + stop) for start, stop in chunks(rows.size, size)]
        return call_all(self._pool, [prepared(kernel, *before, *each, *after) for each in ends])
