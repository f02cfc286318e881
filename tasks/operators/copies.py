"""A graph of several copies of one, on which a GPU does a search in each at once.

Most levels of one search take less time than their kernels take to launch.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span
from gimv.tasks.compiler.functions import Field
from gimv.tasks.devices.rows import Rows
from gimv.tasks.graph.store import MAX_VERTICES, Csr, Side
from gimv.tasks.memory.row_cache import RowCache
from gimv.tasks.operators.context import Context
from gimv.tasks.system.threads import Check

MOST_COPIES = 64
MOST_ARCS = 1 << 29  # of them all: more would save no launch that matters
ROW_BYTES = 32  # for each vertex: its offset and degree, totals, and their making


def copies_that_fit(graph: Context, vertex_bytes: int) -> int:
    """A power of two, which is 1 unless a GPU has all the rows to itself."""
    if graph.device.kind == "cpu" or graph.rows.weighted or not graph.rows.is_whole:
        return 1
    vertices, arcs = graph.manifest.connected + 1, graph.manifest.arcs + 1
    room = min(graph.device.free_bytes() // 2, graph.spare_host_bytes)  # thin levels go to the host
    fitting = room // ((vertex_bytes + ROW_BYTES) * vertices + 4 * arcs)
    most = min(fitting, MOST_COPIES, MOST_ARCS // arcs, MAX_VERTICES // vertices)
    return 1 << max(most, 1).bit_length() - 1 if graph.peers.alone else 1


class Copies:
    """Of the vertices that have arcs. Its `graph` serves `spread` and the vertex operators."""

    def __init__(self, one: Context, count: int) -> None:
        self._size, self._count = one.manifest.connected, count
        self.graph = graph = copy.copy(one)
        vertices, arcs = count * self._size, count * one.manifest.arcs
        graph.manifest = replace(one.manifest, vertices=vertices, connected=vertices, arcs=arcs)
        graph.rows = cast(RowCache, _CopiedRows(one, count))
        graph.allocated, graph.on_cores = {}, {}

    def one_in_each(self, vertices: HostArray) -> HostArray:
        return vertices + self._size * np.arange(len(vertices), dtype=np.uint32)

    def add_up(self, field: Field, total: Field) -> None:
        """Add every copy's values to the graph's ``total``. It spoils the ``field``."""
        values = field.array
        while len(values) > self._size:
            values, upper = values[: len(values) // 2], values[len(values) // 2 :]
            values += upper
        total.array[: self._size] += values


class _CopiedRows:
    """Those that leave, and have no weights."""

    weighted, is_whole = False, True

    def __init__(self, one: Context, count: int) -> None:
        self._graph, xp, rows = one, one.device.xp, one.rows.resident("out")
        assert rows is not None
        size, arcs = rows.rows.size, len(rows.columns)
        offsets, columns = xp.zeros(count * size + 1, np.int64), xp.empty(count * arcs, np.uint32)
        offsets[: size + 1], columns[:arcs] = rows.offsets, rows.columns
        while size < len(offsets) - 1:
            xp.add(offsets[1 : size + 1], arcs, out=offsets[size + 1 : 2 * size + 1])
            xp.add(columns[:arcs], np.uint32(size), out=columns[arcs : 2 * arcs])
            size, arcs = 2 * size, 2 * arcs
        self._rows, self._degrees = Rows(Span(0, size), offsets, columns), xp.empty(size, np.uint32)
        xp.subtract(offsets[1:], offsets[:-1], out=self._degrees, casting="unsafe")

    def degrees(self, side: Side) -> DeviceArray:
        return self._degrees

    def resident(self, side: Side) -> Rows:
        return self._rows

    def active(
        self, side: Side, bits: DeviceArray, listed: DeviceArray, check: Check
    ) -> Iterator[Rows]:
        yield self._rows._replace(vertices=listed)

    def csr(self, side: Side) -> Csr:
        return self._on_host

    @cached_property
    def _on_host(self) -> Csr:
        """Only for a long run of thin levels."""
        on_host = self._graph.on_host
        return Csr(on_host(self._rows.offsets), on_host(self._rows.columns), None)
