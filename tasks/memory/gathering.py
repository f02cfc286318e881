"""Brings chosen rows from the host to a GPU. Threads pack them in pinned memory, a piece at a time.

A ticket is a stretch of rows. A thread counts what is wanted of it, reserves that much of the piece
with one atomic, and copies it. A ticket that no longer fits is left for the next piece.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span
from gimv.tasks.compiler.jit import fetch_add, inlined, int64, kernel, lowest_bit, prefetch
from gimv.tasks.devices.allocation import Allocation, pinned
from gimv.tasks.devices.cpu.bitmap import address, longs_at, words_at
from gimv.tasks.devices.protocol import Device
from gimv.tasks.devices.rows import Rows
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Csr
from gimv.tasks.system.threads import Check

ROW_CELLS = 3  # a packed row's vertex and offset take as much room as this many columns
PIECE_CELLS = 1 << 23  # a piece takes longer to fill than the threads take to wake
TICKET_CELLS = 1 << 18
ROW_LOAD = 32  # finding a row takes as long as copying this many arcs
LONE_LOAD = 1 << 20  # one thread copies this much before the others would have woken
ARC_BITS = 33  # of a reservation, below its rows
ARC_MASK = (1 << ARC_BITS) - 1
ALL_LOAD = 1 << 62

Addresses = tuple[int, int, int, int]


def piece_bytes(blocks: Sequence[Block]) -> int:
    """Without weights. The longest row fits."""
    cells = max((block.nbytes for block in blocks), default=0) // 4
    connected = blocks[-1].rows.stop if blocks else 0
    return 4 * (min(cells, max(PIECE_CELLS, connected)) + ROW_CELLS) + 8


@inlined
def _chosen(bits: int, index: int, first: int, end: int) -> int:
    """That word of the bitmap, without the vertices outside ``[first, end)``."""
    word = int64(words_at(bits)[index])
    if word:
        word &= (1 << min(end - 32 * index, 32)) - (1 << max(first - 32 * index, 0))
    return word


@kernel
def _pack(
    counters: int,
    cuts: HostArray,
    done: HostArray,
    source: Addresses,
    target: Addresses,
    weight_words: int,
    arcs: tuple[int, int],
    cells: int,
    most: int,
) -> int:
    """Until the piece is full or the load is ``most``. Returns the end of its last reservation."""
    bits, offsets, columns = source[0], longs_at(source[1]), words_at(source[2])
    vertices, starts, packed = words_at(target[0]), longs_at(target[1]), words_at(target[2])
    filled = load = 0
    while load < most:
        ticket = fetch_add(longs_at(counters), 0, 1)
        if ticket >= len(done):
            break
        if done[ticket]:
            continue
        first, end, rows, total = cuts[ticket], cuts[ticket + 1], 0, 0
        for index in range(first >> 5, (end + 31) >> 5):
            word = _chosen(bits, index, first, end)
            while word:
                vertex = 32 * index + lowest_bit(word)
                word &= word - 1
                length = min(offsets[vertex + 1] - offsets[vertex], arcs[1]) - arcs[0]
                if length > 0:
                    prefetch(columns, offsets[vertex] + arcs[0])
                    rows, total = rows + 1, total + length
        if rows:
            place = fetch_add(longs_at(counters), 1, rows << ARC_BITS | total)
            row, cell = place >> ARC_BITS, place & ARC_MASK
            if cell + total + ROW_CELLS * (row + rows) > cells:
                break
            for index in range(first >> 5, (end + 31) >> 5):
                word = _chosen(bits, index, first, end)
                while word:
                    vertex = 32 * index + lowest_bit(word)
                    word &= word - 1
                    start = offsets[vertex] + arcs[0]
                    length = min(offsets[vertex + 1] - offsets[vertex], arcs[1]) - arcs[0]
                    if length <= 0:
                        continue
                    vertices[row], starts[row] = vertex, cell
                    for arc in range(length):
                        packed[cell + arc] = columns[start + arc]
                    for part in range(weight_words * length):
                        weight = words_at(source[3])[weight_words * start + part]
                        words_at(target[3])[weight_words * cell + part] = weight
                    row, cell = row + 1, cell + length
            filled, load = row << ARC_BITS | cell, load + total + ROW_LOAD * rows
        done[ticket] = True
    return filled


class Gatherer:
    """For a span of one side's rows."""

    def __init__(self, device: Device, csr: Csr, rows: Span, piece: int) -> None:
        self._device, self._csr, self._rows = device, csr, rows
        size = max(min(TICKET_CELLS, piece // 16), ROW_CELLS)
        offsets = csr.offsets[rows.start : rows.stop + 1]
        alone = offsets.searchsorted(np.arange(offsets[0], offsets[-1], size), side="right") - 1
        cuts = np.unique(np.r_[alone, alone + 1, 0 : rows.size : size // ROW_CELLS, rows.size])
        self._cuts = rows.start + cuts
        self._cells = max((piece - 8) // 4, int(np.diff(offsets[cuts] + ROW_CELLS * cuts).max()))
        self._weight_bytes = 0 if csr.weights is None else csr.weights.itemsize
        most_rows = min(self._cells // ROW_CELLS, rows.size)
        most_arcs = min(self._cells, int(offsets[-1] - offsets[0]))
        self._sizes = (  # of the offsets, weights, columns and vertices of a piece, and the bitmap
            8 * (most_rows + 1),
            self._weight_bytes * most_arcs,
            4 * most_arcs,
            4 * most_rows,
            4 * -(-rows.stop // 32),
        )
        self._staging: Allocation = pinned(sum(self._sizes), device)

    @property
    def host_bytes(self) -> int:
        return sum(self._sizes)

    def close(self) -> None:
        self._staging[1]()

    def pieces(
        self, bits: DeviceArray, arcs: Span, allocate: Callable[[int], DeviceArray], check: Check
    ) -> Iterator[Rows]:
        """Those ``arcs`` of each row whose bit is set, if it has any."""
        device, csr = self._device, self._csr
        *staged, words = np.split(self._staging[0], np.cumsum(self._sizes[:-1]))
        offsets, weights, columns, vertices = staged
        first, words = self._rows.start // 32, words.view(np.uint32)
        device.read(bits[first : len(words)], words[first:])
        source = address(words), address(csr.offsets), address(csr.columns), address(csr.weights)
        target = address(vertices), address(offsets), address(columns), address(weights)
        done = np.zeros(len(self._cuts) - 1, bool)
        given = self._cuts, done, source, target, self._weight_bytes // 4, (*arcs,), self._cells
        lone = LONE_LOAD
        while not done.all():
            check()
            counters = np.array([done.argmin(), 0])
            pack = partial(_pack, address(counters), *given)
            filled, lone = pack(lone), 0
            if filled == counters[1] and (left := len(done) - int(counters[0])) > 0:
                filled = max(filled, *device.pool.spread(partial(pack, ALL_LOAD), left, counters))
            if filled:
                yield self._send(staged, filled >> ARC_BITS, filled & ARC_MASK, allocate)

    def _send(
        self, staged: list[HostArray], rows: int, arcs: int, allocate: Callable[[int], DeviceArray]
    ) -> Rows:
        staged[0].view(np.int64)[rows] = arcs
        sizes = 8 * (rows + 1), self._weight_bytes * arcs, 4 * arcs, 4 * rows
        memory, parts, start = allocate(sum(sizes)), [], 0
        for source, size in zip(staged, sizes, strict=True):
            parts.append(memory[start : start + size])
            self._device.write(source[:size], parts[-1])
            start += size
        weights = None if self._csr.weights is None else parts[1].view(self._csr.weights.dtype)
        offsets, columns, vertices = (
            parts[0].view(np.int64),
            *(p.view(np.uint32) for p in parts[2:]),
        )
        return Rows(self._rows, offsets, columns, weights, 0, vertices, packed=True)
