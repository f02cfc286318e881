"""A `Level` on a GPU, and the choice of a device for each.

One that fits is held whole, and contracted there. Of a larger one, the rows that do not fit stream
in each pass, and the cores contract it. A small one is left to the cores.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, cut_rows, running_totals
from gimv.tasks.devices.gpu.grouping import GAIN_UNIT, TABLE_BYTES, Groups, Piece
from gimv.tasks.devices.rows import Rows
from gimv.tasks.operators.cpu_level import CpuLevel, PackedRows, unit_of
from gimv.tasks.operators.host import USABLE, Gpu, Host, ShardHost
from gimv.tasks.operators.level import LEAST_GAIN, Level, on_host
from gimv.tasks.operators.sharded_level import ShardedLevel

LEAST_ARCS = 1 << 15  # one core does a smaller level in the time that its kernels take to launch
VERTEX_BYTES = 88  # at most: strengths, totals, choices, traffic, labels and their copies
WHOLE_BYTES = TABLE_BYTES + 18  # for each arc, beside its own: a table and two contracted levels
ROW_CELLS = 4  # a row's offsets take no more room than so many arcs
PIECES_OF_ROOM = 4  # a piece that streams takes about one of these, with its table
MOST_PIECE_CELLS = 1 << 25
MOST_PASSES, REFINING_PASSES = 16, 2


def first_level(host: Host, greatest_weight: float | None) -> Level:
    """Of the vertices that have arcs. Without a ``greatest_weight``, every weight is 1."""
    if isinstance(host, ShardHost):
        return ShardedLevel.first(host, greatest_weight)
    gpu, manifest = host.gpu, host.manifest
    if not gpu or manifest.arcs < LEAST_ARCS or greatest_weight == 0:
        return CpuLevel.of(host, greatest_weight)
    parts = {"offsets": "int64", "columns": "uint32"}
    if greatest_weight and manifest.weight_dtype:
        parts["weights"] = manifest.weight_dtype
    arcs = manifest.arcs * len(manifest.sides)
    arc_bytes = sum(np.dtype(dtype).itemsize for dtype in list(parts.values())[1:])

    def wanted() -> int:
        each = WHOLE_BYTES + arc_bytes * (gpu.worker_graph.built("in-columns") is None)
        return VERTEX_BYTES * manifest.connected + each * arcs

    if gpu.make_room(wanted()) < wanted():  # which grows if the built arcs had to leave
        return _placed(host, gpu, CpuLevel.of(host, greatest_weight))

    def bring(name: str, dtype: str) -> DeviceArray:
        built = gpu.worker_graph.built(name)
        return gpu.device.upload(host.stored.open(name, dtype)) if built is None else built

    sides = [
        Rows(Span(0, manifest.connected), *(bring(f"{side}-{n}", t) for n, t in parts.items()))
        for side in reversed(manifest.sides)
    ]
    return _WholeLevel(host, gpu, sides, unit_of(greatest_weight))


def _placed(host: Host, gpu: Gpu, level: CpuLevel) -> Level:
    arcs, widest = int(level.degrees.sum()), int(level.degrees.max())
    room = int(USABLE * gpu.device.unbroken_bytes()) - VERTEX_BYTES * level.size
    if arcs < LEAST_ARCS or room < 2 * (TABLE_BYTES + level.arc_bytes) * (widest + ROW_CELLS):
        return level
    strengths = gpu.device.upload(level.strengths)
    if room < (WHOLE_BYTES + level.arc_bytes) * arcs:
        return _StreamedLevel(host, gpu, level, strengths, room)
    sides = _upload(gpu, level.packed(Span(0, level.size)))
    return _WholeLevel(host, gpu, sides, level.unit, strengths)


def _upload(gpu: Gpu, sides: Sequence[PackedRows]) -> list[Rows]:
    bring = gpu.device.upload_joined
    return [
        Rows(rows, gpu.device.upload(offsets), bring(columns), bring(weights) if weights else None)
        for rows, offsets, columns, weights in sides
    ]


class _GpuLevel(Level):
    def __init__(self, host: Host, gpu: Gpu, strengths: DeviceArray) -> None:
        """Rounds the ``strengths``, so that every sum of them is exact."""
        self._host, self._gpu, self._kernels = host, gpu, gpu.device.grouping
        self.size, self.xp, self.strengths = len(strengths), gpu.device.xp, strengths
        self._weight, gpu.is_used = float(strengths.sum()) / 2, True
        above = 2.0 ** (np.frexp(self._weight)[1] + 1)
        strengths += above
        strengths -= above

    @abstractmethod
    def _pieces(self) -> Iterator[Piece]: ...

    def own(self, labels: DeviceArray) -> DeviceArray:
        return self._gpu.device.upload(labels) if isinstance(labels, np.ndarray) else labels

    def shuffle(self, random: np.random.Generator) -> None:
        self._random = random

    def modularity(self, labels: DeviceArray, resolution: float) -> float:
        inside = self.xp.empty_like(self.strengths)
        for piece in self._pieces():
            self._kernels.weigh(piece, labels, inside)
            del piece
        share, inside = float(inside.sum()) / 2 / self._weight, None
        totals = self._kernels.totals(self.strengths, labels, self.size)
        return share - resolution * float((totals[:, 0] * totals[:, 1]).sum()) / self._weight**2

    def move(self, labels: DeviceArray, resolution: float) -> None:
        totals = self._kernels.totals(self.strengths, labels, self.size)
        for gain in self._passes(labels, totals, None, resolution, MOST_PASSES):
            if int(gain[0]) * GAIN_UNIT <= LEAST_GAIN:
                break

    def refine(self, communities: DeviceArray, resolution: float) -> DeviceArray:
        labels, totals = self.alone(), self.strengths.copy()
        for _ in self._passes(labels, totals, communities, resolution, REFINING_PASSES):
            pass
        return labels

    def _passes(
        self,
        labels: DeviceArray,
        totals: DeviceArray,
        within: DeviceArray | None,
        resolution: float,
        most: int,
    ) -> Iterator[DeviceArray]:
        """Yields what each gained."""
        xp, size, weight = self.xp, self.size, self._weight
        scratch = xp.empty(size, np.uint64), xp.empty(2 * size, np.uint32)
        groups = Groups(labels, totals, within, *scratch, resolution / weight, weight)
        due, gains = xp.ones(size, np.uint8), xp.zeros(most, np.uint64)
        for number, seed in enumerate(self._random.integers(1 << 32, size=most).tolist()):
            due_next, gain = xp.zeros(size, np.uint8), gains[number : number + 1]
            for piece in self._pieces():
                self._gpu.check()
                self._kernels.move(piece, groups, (due, due_next), seed, gain)
                del piece  # before the next one is brought
            due = due_next
            yield gain


class _WholeLevel(_GpuLevel):
    def __init__(
        self,
        host: Host,
        gpu: Gpu,
        sides: Sequence[Rows],
        unit: float,
        strengths: DeviceArray | None = None,
    ) -> None:
        """Without ``strengths``, the rows must still have their loops."""
        widest = reduce(add, (side.offsets[1:] - side.offsets[:-1] for side in sides)).max()
        found = gpu.device.empty((sides[0].rows.size, 2), float) if strengths is None else strengths
        self._whole = Piece(sides, int(widest), unit, found)
        if strengths is None:
            gpu.device.grouping.weigh(self._whole, None, found)
        super().__init__(host, gpu, found)

    def _pieces(self) -> Iterator[Piece]:
        yield self._whole

    def contract(self, labels: DeviceArray, count: int) -> Level:
        strengths = self._kernels.totals(self.strengths, labels, count)
        rows = self._kernels.contract(self._whole, labels, strengths)
        if len(rows.columns) >= LEAST_ARCS:
            return _WholeLevel(self._host, self._gpu, [rows], 1.0, strengths)
        offsets, columns, weights = map(on_host, (rows.offsets, rows.columns, rows.weights))
        side = offsets[:-1], offsets[1:], columns, weights
        return CpuLevel(self._host, [side], 1.0, on_host(strengths))


class _StreamedLevel(_GpuLevel):
    def __init__(
        self, host: Host, gpu: Gpu, level: CpuLevel, strengths: DeviceArray, room: int
    ) -> None:
        super().__init__(host, gpu, strengths)
        self._level, self._resident = level, list[Piece]()
        ends: HostArray = running_totals(level.degrees + ROW_CELLS)
        cell_bytes = TABLE_BYTES + level.arc_bytes
        cells = min(1 << (room // PIECES_OF_ROOM // cell_bytes).bit_length() - 1, MOST_PIECE_CELLS)
        spans = cut_rows(ends, Span(0, self.size), cells)
        sizes = [int(ends[span.stop] - ends[span.start]) for span in spans]
        self._rows = [(level.packed(span), int(level.degrees[span.slice].max())) for span in spans]
        self._bytes = [size * level.arc_bytes for size in sizes]
        spare = room - (cell_bytes + level.arc_bytes) * max(sizes)  # the last may leave a gap
        self._staying = int(np.cumsum(self._bytes).searchsorted(spare, side="right"))

    def _pieces(self) -> Iterator[Piece]:
        """Trimming keeps an array that lasts from being cut out of a large one that is free."""
        if not self._resident:
            self._gpu.device.trim()
            self._resident = [self._bring(number) for number in range(self._staying)]
        yield from self._resident
        yield from map(self._bring, range(self._staying, len(self._rows)))
        self._gpu.device.trim()

    def _bring(self, number: int) -> Piece:
        (sides, widest), gpu = self._rows[number], self._gpu
        gpu.streamed_bytes += self._bytes[number] * (number >= self._staying)
        return Piece(_upload(gpu, sides), widest, self._level.unit, self.strengths)

    def contract(self, labels: DeviceArray, count: int) -> Level:
        self._resident = []
        return _placed(self._host, self._gpu, self._level.contract(on_host(labels), count))
