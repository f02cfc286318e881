"""Lock-free union-find on the CPU. A root is always joined under a smaller one."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.compiler.jit import compare_and_swap, inlined, kernel, pointer
from gimv.tasks.devices.rows import Rows
from gimv.tasks.system.threads import Pool

ROWS_PER_CALL = 1 << 16


@inlined
def _root(parents: Any, vertex: Any) -> Any:
    """Halves the path on the way. Any ancestor is a valid parent, so the writes may race."""
    while True:
        parent = np.int64(parents[vertex])
        above = np.int64(parents[parent])
        if above == parent:
            return parent
        parents[vertex] = above
        vertex = above


@inlined
def _join(parents: Any, u: Any, v: Any) -> None:
    while True:
        u, v = _root(parents, u), _root(parents, v)
        if u == v or compare_and_swap(parents, max(u, v), max(u, v), min(u, v)):
            return


@kernel
def _hook(
    forest: int, offsets: HostArray, columns: HostArray, first: int, start: int, stop: int
) -> None:
    parents = pointer(forest, np.uint32)
    for v in range(start, stop):
        if offsets[v - first] < offsets[v - first + 1]:
            parents[v] = min(parents[v], columns[offsets[v - first] - offsets[0]])


@kernel
def _link(
    forest: int,
    offsets: HostArray,
    columns: HostArray,
    first: int,
    most: int,
    skipped: int,
    start: int,
    stop: int,
) -> None:
    parents = pointer(forest, np.uint32)
    for v in range(start, stop):
        if parents[v] != skipped:
            begin = offsets[v - first] - offsets[0]
            for arc in range(begin, min(offsets[v - first + 1] - offsets[0], begin + most)):
                _join(parents, v, np.int64(columns[arc]))


@kernel
def _merge(forest: int, other: int, start: int, stop: int) -> None:
    parents, others = pointer(forest, np.uint32), pointer(other, np.uint32)
    for v in range(start, stop):
        if others[v] != parents[v]:
            _join(parents, v, np.int64(others[v]))


@kernel
def _flatten(forest: int, start: int, stop: int) -> None:
    parents = pointer(forest, np.uint32)
    for v in range(start, stop):
        parent = parents[v]
        while parents[parent] != parent:
            parent = parents[parent]
        parents[v] = parent


@kernel
def _lower_roots(forest: int, rank: int, labelled: int, start: int, stop: int) -> None:
    parents, ranks = pointer(forest, np.uint32), pointer(rank, np.uint32)
    labels = pointer(labelled, np.uint32)
    for v in range(start, stop):
        while True:
            label = labels[parents[v]]
            if label <= ranks[v] or compare_and_swap(labels, parents[v], label, ranks[v]):
                break


@kernel
def _copy_roots(forest: int, labelled: int, start: int, stop: int) -> None:
    parents, labels = pointer(forest, np.uint32), pointer(labelled, np.uint32)
    for v in range(start, stop):
        labels[v] = labels[parents[v]]


class CpuForest:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def reset(self, parents: HostArray) -> None:
        self._pool.over(
            lambda part: np.copyto(parents[part.slice], np.arange(*part, dtype=np.uint32)),
            Span(0, len(parents)),
            ROWS_PER_CALL,
        )

    def hook(self, parents: HostArray, rows: Rows) -> None:
        self._run(_hook, parents, rows.rows, rows.offsets, rows.columns, rows.rows.start)

    def link(self, parents: HostArray, rows: Rows, most: int, skipped: int) -> None:
        first = rows.rows.start
        self._run(_link, parents, rows.rows, rows.offsets, rows.columns, first, most, skipped)

    def hook_heads(self, *_: object) -> NoReturn:
        raise TypeError("a CPU has all its rows")

    link_heads = hook_heads

    def merge(self, parents: HostArray, other: HostArray) -> None:
        self._run(_merge, parents, None, other.ctypes.data)

    def flatten(self, parents: HostArray) -> None:
        self._run(_flatten, parents, None)

    def label(self, parents: HostArray, rank: HostArray, labels: HostArray) -> None:
        self._pool.copy(rank, labels)
        self._run(_lower_roots, parents, None, rank.ctypes.data, labels.ctypes.data)
        self._run(_copy_roots, parents, None, labels.ctypes.data)

    def _run(
        self, work: Callable[..., None], parents: HostArray, rows: Span | None, *arguments: Any
    ) -> None:
        forest = parents.ctypes.data
        self._pool.over(
            lambda part: work(forest, *arguments, *part),
            rows or Span(0, len(parents)),
            ROWS_PER_CALL,
        )
