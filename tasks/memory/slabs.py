"""Brings an undirected graph to a device a range of columns at a time, or some of its rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, cut_rows, running_totals
from gimv.tasks.compiler.jit import int64, kernel
from gimv.tasks.devices.cpu.bitmap import address, longs_at, words_at
from gimv.tasks.devices.cpu.matching import THREAD_ROWS, first_from
from gimv.tasks.devices.matching import Slab
from gimv.tasks.devices.protocol import Device
from gimv.tasks.devices.rows import Rows
from gimv.tasks.graph.store import Csr
from gimv.tasks.system.threads import Pool

PADDING_BYTES = (
    128  # for a piece: its arrays are aligned, and offsets have one more than their rows
)


@kernel
def _copy_runs(
    lengths: int, span: Span, source: int, starts: int, target: int, places: int, words: int
) -> None:
    for run in range(span[0], span[1]):
        old = words_at(source + 4 * words * longs_at(starts)[run])
        new = words_at(target + 4 * words * longs_at(places)[run])
        for word in range(words * longs_at(lengths)[run]):
            new[word] = old[word]


@kernel
def _count_below(
    offsets: int, columns: int, starts: int, span: Span, bound: int, into: int
) -> None:
    for row in range(span[0], span[1]):
        start, stop = longs_at(starts)[row], longs_at(offsets)[row + 1]
        longs_at(into)[row] = int64(first_from(words_at(columns), start, stop, bound) - start)


def copy_runs(
    pool: Pool,
    lengths: HostArray,
    source: HostArray,
    starts: HostArray,
    target: HostArray,
    places: HostArray,
) -> None:
    """Copy each run from its start in ``source`` to its place in ``target``. Those are int64."""
    lengths = lengths.astype(np.int64, copy=False)
    given = *map(address, (source, starts, target, places)), source.itemsize // 4
    pool.over(
        lambda part: _copy_runs(address(lengths), part, *given), Span(0, len(lengths)), THREAD_ROWS
    )


def cut_columns(offsets: HostArray, arcs: int, width: int) -> list[Span]:
    """Into ranges with at most so many of each. A column has as many arcs as its row."""
    spans = cut_rows(offsets, Span(0, len(offsets) - 1), arcs)
    return [
        Span(first, min(first + width, stop))
        for start, stop in spans
        for first in range(start, stop, width)
    ]


def slabs(device: Device, csr: Csr, spans: Sequence[Span]) -> Iterator[Slab]:
    """``spans`` cover the columns in order. Each slab takes the place of the one before."""
    everything = Span(0, len(csr.offsets) - 1)
    starts, lengths = csr.offsets[:-1].copy(), np.empty(everything.size, np.int64)
    most = max(int(csr.offsets[stop] - csr.offsets[start]) for start, stop in spans)
    staged = np.empty(most, np.uint32)
    rows = Rows(everything, device.empty(len(csr.offsets), np.int64), device.empty(most, np.uint32))
    graph = address(csr.offsets), address(csr.columns), address(starts)

    def bring(bound: int) -> None:
        device.pool.over(
            lambda part: _count_below(*graph, part, bound, address(lengths)),
            everything,
            THREAD_ROWS,
        )
        offsets = running_totals(lengths)
        copy_runs(device.pool, lengths, csr.columns, starts, staged, offsets)
        device.write(offsets, rows.offsets)
        device.write(staged[: offsets[-1]], rows.columns[: offsets[-1]])
        np.add(starts, lengths, out=starts)

    for span in spans:
        bring(span.stop)
        yield Slab(rows, span)


class Piece:
    """Room on a device for the arrays that pass a slab together. A CPU uses them where they are.

    It is allocated once, because pieces of many sizes would leave gaps in a tight budget.
    """

    def __init__(self, device: Device, nbytes: int) -> None:
        self._device, self._used = device, 0
        self._room = (
            None if device.kind == "cpu" else device.empty(nbytes + PADDING_BYTES, np.uint8)
        )

    def clear(self) -> None:
        self._used = 0

    def lend(self, array: HostArray, *, is_filled: bool = True) -> DeviceArray:
        """What the device writes in it comes back by `take_back`."""
        if self._room is None:
            return array
        start, self._used = self._used, self._used + -(-array.nbytes // 8) * 8
        lent = self._room[start : start + array.nbytes].view(array.dtype)
        assert len(lent) == len(array)
        if is_filled:
            self._device.write(array, lent)
        return lent

    def take_back(self, lent: DeviceArray, array: HostArray) -> None:
        if lent is not array:
            self._device.read(lent, array)

    def lend_rows(self, csr: Csr, vertices: HostArray) -> Rows:
        starts = csr.offsets[vertices]
        offsets = running_totals(lengths := csr.offsets[vertices + 1] - starts)
        columns = np.empty(offsets[-1], np.uint32)
        copy_runs(self._device.pool, lengths, csr.columns, starts, columns, offsets)
        arrays = self.lend(offsets), self.lend(columns)
        return Rows(Span(0, len(csr.offsets) - 1), *arrays, None, 0, self.lend(vertices), True)
