"""The first step: a reader's batches of edges go to scratch files, with their ids as given."""

import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.arrow import as_arrow, as_numpy
from gimv.tasks.building.context import AnyScratch, BuildContext
from gimv.tasks.devices.cpu.text_table import TextTable
from gimv.tasks.graph import id_table

TABLE_SHARE = 0.125  # of the memory: a table doubles as it grows, and its successor overlaps it
TABLE_BYTES = 1 << 34  # so that its codes fit 32 bits
NO_CODES = Span(0, 0)


class Batch(NamedTuple):
    """Ids are NumPy or Arrow integers, or Arrow text. Without ``dst``, it only lists vertices."""

    src: Any
    dst: Any = None
    weights: HostArray | None = None


@dataclass(frozen=True)
class EdgeBatch:
    """A batch's sources and then its destinations.

    Text is kept as codes into a table that several batches share. Each stores a stretch of it.
    """

    name: str
    edges: int
    ends: int
    dtype: str
    is_text: bool
    low: int
    high: int
    weight_dtype: str | None
    heaviest: int  # the largest magnitude of an integer weight
    table: str = ""
    stored: Span = NO_CODES
    side: int | str | None = None  # as `Intake.on_side` was told

    def read(self, folder: AnyScratch) -> HostArray:
        return folder.open(self.name, self.dtype)

    def weights(self, folder: AnyScratch) -> HostArray | None:
        dtype = self.weight_dtype
        return folder.open(f"{self.name}-weights", dtype) if dtype else None

    def names(self, folder: AnyScratch) -> pa.Array:
        """The texts of the ``stored`` codes."""
        return id_table.assemble(
            "text", lambda name, dtype: folder.open(f"{self.name}-{name}", dtype)
        )

    def remove(self, folder: AnyScratch) -> None:
        more = ["weights"] if self.weight_dtype else []
        more += id_table.ARRAYS["text"] if self.stored.size else []
        for name in (self.name, *(f"{self.name}-{each}" for each in more)):
            folder.remove(name)


class Intake:
    """Takes batches from any thread."""

    def __init__(self, context: BuildContext, folder: AnyScratch) -> None:
        self.context = context
        self.folder = folder
        self.edge_batches: list[EdgeBatch] = []
        self._table: tuple[str, TextTable] | None = None
        self._choosing = threading.Lock()
        self._side: int | str | None = None

    def on_side(self, side: int | str) -> "Intake":
        """For a bipartite graph's batches whose ``src`` is on this side: 0, 1 or a side's name.

        Any ``dst`` is on the other. Edges need it only if they leave the second side.
        """
        sided = Intake(self.context, self.folder)
        sided.edge_batches, sided._side = self.edge_batches, side
        return sided

    def add(self, batch: Batch) -> None:
        self.context.check()
        if not len(batch.src):
            return
        name, columns = uuid.uuid4().hex, [batch.src, batch.dst][: 1 + (batch.dst is not None)]
        is_text = any(
            isinstance(each, pa.Array) and not pa.types.is_integer(each.type) for each in columns
        )
        table, stored = "", NO_CODES
        if is_text:
            table, stored, codes = self._encode(name, columns)
            columns = [codes]
        ends = list(map(_contiguous, columns))  # then finding the extremes is vectorized
        low, high = min(int(each.min()) for each in ends), max(int(each.max()) for each in ends)
        dtype = "uint32" if low >= 0 and high < 2**32 else "int64"
        self.folder.write(name, (_as_type(each, dtype) for each in ends))

        weight_dtype, heaviest = None, 1
        if (weights := batch.weights) is not None:
            self.folder.write(f"{name}-weights", [np.ascontiguousarray(weights)])
            weight_dtype = weights.dtype.name
            if weights.dtype.kind == "i":
                heaviest = max(int(weights.max()), -int(weights.min()))
        edges, count = len(batch.src) * (batch.dst is not None), sum(map(len, ends))
        facts = name, edges, count, dtype, is_text, low, high, weight_dtype, heaviest
        self.edge_batches.append(EdgeBatch(*facts, table, stored, self._side))

    def _encode(self, name: str, columns: list[Any]) -> tuple[str, Span, HostArray]:
        """A table that outgrows its share of the memory is left, and another begun."""
        most = min(TABLE_SHARE * self.context.memory, TABLE_BYTES)
        with self._choosing:
            if self._table is None or self._table[1].nbytes > most:
                self._table = name, TextTable()
            table_name, table = self._table
        codes = np.empty((len(columns), len(columns[0])), np.uint32)
        for column, row in zip(columns, codes, strict=True):
            table.encode(as_text(column), row)
        stored, texts = table.take_new()
        if stored.size:
            for file, data in id_table.flatten(texts).items():
                self.folder.write(f"{name}-{file}", [data])
        if self.context.is_frugal:  # Arrow's allocator would keep several batches for each thread
            pa.default_memory_pool().release_unused()
        return table_name, stored, codes.ravel()


def as_text(ids: Any) -> pa.Array:
    """An integer was written plainly, so it spells itself again."""
    column = as_arrow(ids) if isinstance(ids, np.ndarray) else ids
    return column if pa.types.is_string(column.type) else column.cast(pa.large_string())


def _contiguous(ids: Any) -> HostArray:
    return as_numpy(ids) if isinstance(ids, pa.Array) else np.ascontiguousarray(ids)


def _as_type(ids: HostArray, dtype: str) -> HostArray:
    """They are all within its range."""
    same_bits = ids.itemsize == np.dtype(dtype).itemsize and ids.dtype.kind in "iu"
    return ids.view(dtype) if same_bits and ids.dtype.isnative else ids.astype(dtype)


Part = Callable[..., Any]  # given an `Intake`, reads some of the input, and returns what it learned


def divided(part: Part, count: int) -> list[Part]:
    """Up to so many parts that read the same between them, if it has a method that makes them."""
    return part.divided(count) if hasattr(part, "divided") else [part]


def on_side(side: int | str | None, part: Part) -> Part:
    """A part that lists vertices, as those of one side if that is given."""
    return part if side is None else partial(_on_side, side, part)


def _on_side(side: int | str, part: Part, intake: Intake) -> Any:
    return part(intake.on_side(side))


def scan(
    context: BuildContext, folder: str, part: Part, *given: Any
) -> tuple[list[EdgeBatch], Any]:
    intake = Intake(context, context.folder(folder))
    return intake.edge_batches, part(intake, *given)
