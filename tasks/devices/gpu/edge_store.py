"""Edges on the GPU with their integer ids as given: uploaded in batches, or parsed there."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, chunks
from gimv.tasks.devices.gpu import transfer
from gimv.tasks.devices.gpu.backend import Backend
from gimv.tasks.devices.gpu.module import Module, shared_module, struct
from gimv.tasks.devices.gpu.sources import TEXT_BYTES, intake_source
from gimv.tasks.graph.edges import NumericRows
from gimv.tasks.system.os_calls import read_at, read_into

ID_TYPES = ("int32", "uint32", "int64")
SLAB_EDGES = 1 << 26  # batches share allocations, because each takes as long as copying megabytes
LEAST_SLAB_EDGES = 1 << 20
RETURNED_EDGES = 1 << 22


def intake_module(gpu: Backend) -> Module:
    return shared_module(gpu, intake_source)


@dataclass
class Slab:
    """Its first ``size`` items. Without ``dst``, it only lists vertices."""

    src: DeviceArray
    dst: DeviceArray | None
    weights: DeviceArray | None
    size: int = 0

    @property
    def columns(self) -> list[DeviceArray | None]:
        return [None if each is None else each[: self.size] for each in self._arrays]

    @property
    def ids(self) -> list[DeviceArray]:
        return [each for each in self.columns[:2] if each is not None]

    @property
    def edges(self) -> int:
        return self.size * (self.dst is not None)

    @property
    def weight_dtype(self) -> str | None:
        return None if self.weights is None else str(self.weights.dtype.name)

    @property
    def heaviest(self) -> int:
        if self.weights is None or self.weight_dtype != "int64":
            return 1
        weights = self.weights[: self.size]
        return max(int(weights.max()), -int(weights.min()))

    @property
    def _arrays(self) -> tuple[DeviceArray | None, ...]:
        return self.src, self.dst, self.weights


class EdgeStore:
    """Takes edges from any thread, and declines them once it holds ``capacity`` bytes."""

    def __init__(self, gpu: Backend, allocate: Any, expected: int, capacity: int) -> None:
        self.slabs: list[Slab] = []
        self.gpu, self._allocate = gpu, allocate
        self._expected, self._room = expected, capacity
        self._open: dict[tuple[str | None, ...], Slab] = {}  # by the columns' types
        self._lock = threading.Lock()

    @property
    def edges(self) -> int:
        return sum(slab.edges for slab in self.slabs)

    def add(self, src: HostArray, dst: HostArray | None, weights: HostArray | None) -> bool:
        common = src.dtype if dst is None else np.result_type(src, dst)
        id_type = next((each for each in ID_TYPES if np.can_cast(common, each)), "int64")
        types = (
            id_type,
            None if dst is None else id_type,
            None if weights is None else weights.dtype.name,
        )
        if not (claimed := self._claim(types, len(src))):
            return False
        for source, target in zip((src, dst, weights), claimed, strict=True):
            if source is not None:
                transfer.send_array(self.gpu, source, target, in_parallel=False)
        return True

    def parse(self, descriptor: int, span: Span, rows: NumericRows) -> int | None:
        """Take these whole lines of a file, and return how many. None if they are not all plain."""
        size, xp, launch = span.size, self.gpu.xp, intake_module(self.gpu).launch
        if 8 * size > self._room or not size:
            return None

        def read(buffer: HostArray, start: int) -> None:
            if read_into(descriptor, buffer.data, span.start + start) < len(buffer):
                buffer.fill(0)  # the file has shrunk, which the careful parser will say

        text = xp.empty(size + 1, np.uint8)
        transfer.send(self.gpu, read, text[:size])
        if read_at(descriptor, 1, span.stop - 1) != b"\n":
            text[size:].set(np.frombuffer(b"\n", np.uint8))
            size += 1
        totals = xp.empty(-(-size // TEXT_BYTES), np.int32)
        launch("count_lines", len(totals), text, size, totals)
        totals = totals.cumsum(dtype=np.int32)
        lines, findings = int(totals[-1]), xp.zeros(3, np.uint32)
        if 2 * rows.fields * lines > size:
            return None
        src, dst = xp.empty(lines, np.int64), xp.empty(lines, np.int64)
        weights = None if rows.weight is None else xp.empty(lines, np.float64)
        columns = rows.src, rows.dst, -1 if rows.weight is None else rows.weight
        fields = struct(rows.fields, *columns, *rows.marks)
        launch("parse_lines", len(totals), text, size, totals, fields, src, dst, weights, findings)
        messy, fractions, wide_ids = findings.get()
        if messy:
            return None
        if not wide_ids:
            src, dst = src.astype(np.int32), dst.astype(np.int32)
        if weights is not None and not fractions:
            weights = weights.astype(np.int64)
        with self._lock:
            self.slabs.append(Slab(src, dst, weights, lines))
            self._room -= 2 * src.nbytes + (0 if weights is None else weights.nbytes)
        return lines

    def drain(self) -> Iterator[list[HostArray | None]]:
        """Give all the edges back to the host, in batches."""
        self._open.clear()
        while self.slabs:
            slab = self.slabs.pop()
            for part in chunks(slab.size, RETURNED_EDGES):
                yield [None if each is None else each[part.slice].get() for each in slab.columns]

    def _claim(self, types: tuple[str | None, ...], count: int) -> list[DeviceArray | None] | None:
        with self._lock:
            slab = self._open.get(types)
            if slab is None or slab.size + count > len(slab.src):
                held = sum(each.size for each in self.slabs)
                wanted = max(self._expected - held, held // 4, LEAST_SLAB_EDGES)
                size = max(min(wanted, SLAB_EDGES), count)
                nbytes = size * sum(np.dtype(each).itemsize for each in types if each)
                if nbytes > self._room:
                    return None
                try:
                    src, dst, weights = (each and self._allocate(size, each) for each in types)
                except MemoryError:
                    return None
                self._room -= nbytes
                self.slabs.append(slab := Slab(src, dst, weights))
                self._open[types] = slab
            slab.size += count
            return [None if each is None else each[-count:] for each in slab.columns]
