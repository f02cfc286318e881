"""One worker's CSR rows. Those that are not resident come to the device only when they are read."""

import weakref
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span
from gimv.tasks.devices.rows import Heads, Rows
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.shard import SAMPLE
from gimv.tasks.graph.store import MAX_VERTICES, SAMPLED_WEIGHTS, Csr, Side
from gimv.tasks.memory.gathering import Gatherer, piece_bytes
from gimv.tasks.memory.heads import make_heads
from gimv.tasks.system.threads import Check
from gimv.tasks.worker.job import Homes
from gimv.tasks.worker.worker_graph import WorkerGraph

EVERY_ARC = Span(0, MAX_VERTICES)
FIRST_ROWS = 1 << 17  # for each call of a thread


def _nbytes(rows: Rows) -> int:
    arrays = rows.offsets, rows.columns, rows.weights, rows.vertices
    return sum(array.nbytes for array in arrays if array is not None)


class RowCache:
    def __init__(
        self, worker_graph: WorkerGraph, blocks: tuple[Block, ...], weighted: bool
    ) -> None:
        self._worker_graph = weakref.proxy(worker_graph)  # which holds this
        self._device = worker_graph.device
        self._graph = worker_graph.graph
        self._blocks = blocks
        self.weighted = weighted
        self.sides: list[Side] = ["in", "out"] if worker_graph.graph.manifest.directed else ["out"]
        self.moved_bytes = 0
        self.notes: dict[str, Any] = {}  # what runs have measured
        self._homes = Homes()
        self._resident: dict[Side, Rows] = {}
        self.arrays: dict[Hashable, DeviceArray] = {}  # by vertex: the rank, degrees and the like
        self._user, self._scratch = "", dict[str, DeviceArray]()
        self._skims = False
        self._heads: dict[Side, Heads] = {}
        self._gatherers: dict[Side, Gatherer] = {}

    @classmethod
    def at(
        cls,
        worker_graph: WorkerGraph,
        layout: str,
        blocks: tuple[Block, ...],
        *,
        weighted: bool = False,
    ) -> Self:
        return worker_graph.holding(layout, partial(cls, worker_graph, blocks, weighted))

    @property
    def device_bytes(self) -> int:
        """Without what the builder left, for as long as that is counted as the graph's."""
        sides = self._resident.items()
        held = sum(_nbytes(rows) for side, rows in sides if rows.columns is not self._built(side))
        built = self._worker_graph.built("rank")
        held += sum(array.nbytes for array in self.arrays.values() if array is not built)
        held += sum(heads.cells.nbytes + heads.left.nbytes for heads in self._heads.values())
        held += sum(array.nbytes for array in self._scratch.values())
        return held if self._device.kind == "gpu" else 0

    @property
    def host_bytes(self) -> int:
        if self._device.kind == "gpu":
            return sum(gatherer.host_bytes for gatherer in self._gatherers.values())
        return sum(array.nbytes for array in self._scratch.values())

    @property
    def held(self) -> frozenset[int]:
        return frozenset(self._homes.blocks)

    @property
    def own_rows(self) -> Span:
        return self._span(self._homes.blocks) or Span(0, 0)

    @property
    def widest_block(self) -> int:
        """In arcs. A GPU has room to stream so many."""
        return max(block.arcs for block in self._blocks)

    @property
    def is_whole(self) -> bool:
        """Whether every row of the graph is resident here."""
        return len(self._homes.resident) == len(self._blocks)

    @property
    def mine(self) -> Span:
        """This worker's rows."""
        return self._span(self._homes.blocks) or Span(0, 0)

    @property
    def streams(self) -> bool:
        return bool(self._homes.streamed)

    @property
    def rank(self) -> DeviceArray:
        if "rank" not in self.arrays:
            self.arrays["rank"] = self._worker_graph.rank()
        return self.arrays["rank"]

    def degrees(self, side: Side) -> DeviceArray:
        """Of every vertex, as uint32."""
        if (side := self._side(side)) not in self.arrays:
            self.arrays[side] = self._worker_graph.degrees(side, np.uint32)
        return self.arrays[side]

    def out_weights(self) -> DeviceArray:
        """Of every vertex, as float64."""
        if "weights" not in self.arrays:
            totals = np.zeros(len(self._graph.rank))
            totals[: self._graph.manifest.connected] = self._graph.out_weight(
                weighted=self.weighted
            )
            self.arrays["weights"] = self._device.upload(totals)
        return self.arrays["weights"]

    def firsts(self, side: Side) -> DeviceArray | None:
        """Each row's neighbour of highest degree, or itself. Most pulls read nothing else.

        A GPU that streams rows has none, and gives their room to `heads`.
        """
        if (name := f"{self._side(side)}-firsts") not in self.arrays and not self.streams:
            self.arrays[name] = self._find_firsts(side)
        return self.arrays.get(name)

    def heads(self, side: Side, *, for_firsts: bool = True) -> Heads | None:
        """Of the streamed rows. The plan's room goes to the side that a search pulls on."""
        if not (span := self._span(self._homes.streamed)):
            return None
        if (side := self._side(side)) not in self._heads:
            manifest = self._graph.manifest
            room = 4 * manifest.connected * for_firsts
            room += self._homes.head_bytes * (side == self._side("in"))
            csr = self.csr(side)
            self._heads[side] = make_heads(self._device, csr, span, room, manifest.vertices)
        return self._heads[side]

    def offsets(self, side: Side) -> HostArray:
        return self._graph.offsets(side)

    def sampled_weights(self) -> DeviceArray:
        """The same few on every worker. They are on the device if it built them."""
        if self._graph.is_shard and (dtype := self._graph.manifest.weight_dtype):
            return self._graph.open(SAMPLE, dtype)
        built = self._built("out", "weights")
        weights: DeviceArray = self.csr("out").weights if built is None else built
        return weights[:: len(weights) // SAMPLED_WEIGHTS + 1].copy()

    def csr(self, side: Side) -> Csr:
        """On the host. Of a shard, only the rows that it holds may be read."""
        csr = self._graph.held_csr(side)
        return csr if self.weighted else csr._replace(weights=None)

    def begin(self, user: str, *, skims: bool = False) -> None:
        """An algorithm starts. The plan leaves no room for what another had."""
        if (user, skims) != (self._user, self._skims):
            self._user, self._skims, self._scratch, self._heads = user, skims, {}, {}
            self.arrays = {name: array for name, array in self.arrays.items() if name == "rank"}
            if skims and self._device.kind == "gpu":
                self._device.trim()
        self.moved_bytes = 0

    def scratch(self, name: str, nbytes: int) -> DeviceArray:
        """A CPU keeps it for the next run, because fresh pages cost more than a search.

        So does a GPU that skims rows: its pool is too full to be used without emptying it.
        """
        if not self._keeps_scratch:
            return self._device.empty(nbytes, np.uint8)
        if name not in self._scratch or len(self._scratch[name]) < nbytes:
            self._scratch[name] = self._device.empty(nbytes, np.uint8)
            if self._device.kind == "cpu":
                self._device.pool.touch(self._scratch[name])
        return self._scratch[name]

    def arrange(self, homes: Homes) -> None:
        before, self._homes = self._homes, homes
        if homes == before:
            return
        if self._device.kind == "gpu":
            self._forget_streamed()
            for side in self.sides if self.streams else ():
                self.arrays.pop(f"{side}-firsts", None)
        if homes.resident != before.resident:
            self._resident = {}
        self._device.trim()

    def has(self, side: Side) -> bool:
        """Whether `resident` would return at once."""
        return (
            self._device.kind == "cpu"
            or not self._homes.resident
            or self._side(side) in self._resident
        )

    def resident(self, side: Side) -> Rows | None:
        if (side := self._side(side)) not in self._resident and (
            rows := self._span(self._homes.resident)
        ):
            self._resident[side] = self._upload(side, rows)
        return self._resident.get(side)

    def everything(self, sides: Sequence[Side], check: Check) -> Iterator[Rows]:
        yield from filter(None, map(self.resident, sides))
        for index in self._homes.streamed:
            for side in sides:
                check()
                yield self._stream(side, index)

    def side_by_side(self, check: Check) -> Iterator[list[Rows]]:
        """The same rows of every side."""
        if self._homes.resident:
            yield list(filter(None, map(self.resident, self.sides)))
        for index in self._homes.streamed:
            check()
            yield [self._stream(side, index) for side in self.sides]

    def up_to(self, side: Side, stop: int, check: Check) -> Iterator[Rows]:
        """Every row of the graph before ``stop``, whoever it belongs to, and perhaps more."""
        if self._device.kind == "cpu":
            yield self._upload(side, Span(0, stop))
            return
        if (rows := self.resident(side)) and rows.rows.start < stop:
            yield rows
        for index, block in enumerate(self._blocks):
            if index not in self._homes.resident and block.rows.start < stop:
                check()
                yield self._stream(side, index)

    def active(
        self, side: Side, bits: DeviceArray, listed: DeviceArray, check: Check
    ) -> Iterator[Rows]:
        """The rows of some vertices, which are given both as a bitmap and as a list."""
        if rows := self.resident(side):
            yield rows._replace(vertices=listed)
        yield from self.gathered(side, bits, check)

    def gathered(
        self, side: Side, bits: DeviceArray, check: Check, *, arcs: Span = EVERY_ARC
    ) -> Iterator[Rows]:
        """Those ``arcs`` of each streamed row whose bit is set, if it has any.

        For an algorithm that skims, each piece takes the place of the one before.
        """
        if not (span := self._span(self._homes.streamed)):
            return
        if (side := self._side(side)) not in self._gatherers:
            piece = piece_bytes(self._blocks)
            self._gatherers[side] = Gatherer(self._device, self.csr(side), span, piece)
        for rows in self._gatherers[side].pieces(bits, arcs, self._piece, check):
            self.moved_bytes += _nbytes(rows)
            yield rows

    def clear(self) -> None:
        self._resident, self.arrays, self._homes = {}, {}, Homes()
        self._forget_streamed()

    def _forget_streamed(self) -> None:
        self._heads, self._scratch = {}, {}
        while self._gatherers:
            self._gatherers.popitem()[1].close()

    def _piece(self, nbytes: int) -> DeviceArray:
        most = piece_bytes(self._blocks) if self._keeps_scratch else 0
        return self.scratch("piece", max(nbytes, most))

    @property
    def _keeps_scratch(self) -> bool:
        return self._device.kind == "cpu" or (self._skims and self.streams)

    def _side(self, side: Side) -> Side:
        return side if side in self.sides else "out"

    def _built(self, side: Side, part: str = "columns") -> DeviceArray | None:
        return self._worker_graph.built(f"{self._graph.stored_side(side)}-{part}")

    def _find_firsts(self, side: Side) -> DeviceArray:
        built = self._built(side, "offsets"), self._built(side)
        on_host = any(each is None for each in built)
        nearest: Any = self.csr(side) if on_host else built
        offsets, columns, *_ = nearest
        xp = np if on_host else self._device.xp
        firsts = xp.arange(len(offsets) - 1, dtype=np.uint32)

        def fill(rows: Span) -> None:
            starts, stops = offsets[rows.slice], offsets[1:][rows.slice]
            found = columns[xp.minimum(starts, len(columns) - 1)]
            firsts[rows.slice] = xp.where(starts < stops, found, firsts[rows.slice])

        rows = self._graph.held_rows
        if on_host:
            self._device.pool.over(fill, rows, FIRST_ROWS)
            return self._device.upload(firsts)
        fill(rows)
        return firsts

    def _span(self, blocks: range) -> Span | None:
        """A worker's blocks are consecutive, and so are their rows."""
        if not blocks:
            return None
        return Span(self._blocks[blocks[0]].rows.start, self._blocks[blocks[-1]].rows.stop)

    def _stream(self, side: Side, block: int) -> Rows:
        rows = self._upload(side, self._blocks[block].rows)
        self.moved_bytes += _nbytes(rows)
        return rows

    def _upload(self, side: Side, rows: Span) -> Rows:
        if rows.size == self._graph.manifest.connected:
            parts = (self._built(side, part) for part in ("offsets", "columns", "weights"))
            offsets, columns, weights = parts
            if offsets is not None and columns is not None:
                return Rows(rows, offsets, columns, weights if self.weighted else None)
        csr, upload = self.csr(side), self._device.upload
        offsets = csr.offsets[rows.start : rows.stop + 1]
        arcs = slice(offsets[0], offsets[-1])
        weights = None if csr.weights is None else upload(csr.weights[arcs])
        return Rows(rows, upload(offsets), upload(csr.columns[arcs]), weights, int(offsets[0]))
