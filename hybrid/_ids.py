"""Vertex ids as the user gave them, and their ranks."""

import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.arrow import as_arrow, as_numpy, as_texts, pc
from gimv.tasks.errors import InputError

PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


def is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


class Ids:
    """The ids in ascending order: a range, or an Arrow array of int64 or of text."""

    sides: tuple[str, ...] = ()

    def __init__(self, ids: range | pa.Array) -> None:
        self._count = len(ids)
        self._first = ids.start if isinstance(ids, range) else 0
        self._array: pa.Array | None = None if isinstance(ids, range) else ids

    def __len__(self) -> int:
        return self._count

    @property
    def are_text(self) -> bool:
        return self._array is not None and not pa.types.is_integer(self._array.type)

    def fetched(self) -> "Ids":
        """The same ids, in this process."""
        return self

    def all(self) -> pa.Array:
        return self.take(np.arange(self._count)) if self._array is None else self._array

    def take(self, ranks: HostArray, missing: HostArray | None = None) -> pa.Array:
        if self._array is None:
            return as_arrow(np.add(ranks, self._first, dtype=np.int64), missing)
        return self._array.take(as_arrow(ranks, missing))

    def columns(self, ranks: HostArray | None = None) -> dict[str, pa.Array]:
        """Those that say which vertex a result's row is of. By default, for every vertex."""
        return {"vertex": self.all() if ranks is None else self.take(ranks)}

    def between(self, ranks: Span) -> dict[str, pa.Array]:
        """The `columns` of consecutive vertices."""
        return self.columns(None if ranks.size == self._count else np.arange(*ranks))

    def names(self, ranks: HostArray, missing: HostArray | None = None) -> pa.Array:
        """One value for each that no other vertex has, and that `ranks` takes."""
        return self.take(ranks, missing)

    def spelled(self) -> "Ids":
        """Every vertex's name in place of its id, for `take` and `all`."""
        return self

    def of_side(self, side: Any) -> slice:
        """The ranks of a side, or of all for None."""
        if side is not None:
            raise InputError(f"there is no side {side!r}: only a bipartite graph has sides")
        return slice(0, self._count)

    def listed(self, given: Any) -> list[Any]:
        """From one vertex, or several."""
        several = isinstance(given, Iterable) and not isinstance(given, str)
        return list(given) if several else [given]

    def pairs(self, given: Any) -> list[tuple[Any, Any]]:
        """The vertices and values of a mapping or a pandas Series."""
        return list(given.items())

    def count_from(self, first: int) -> bool:
        """Whether they are the consecutive integers from ``first``."""
        ends = self.take(np.array([0, self._count - 1])).to_pylist()
        return bool(ends == [first, first + self._count - 1])

    def ranks(self, ids: Sequence[Any] | pa.Array, role: str) -> HostArray:
        """An integer and its plain spelling name the same vertex."""
        ranks = self.find(ids)
        if (missing := ranks < 0).any():
            vertex = ids[int(missing.argmax())]
            raise InputError(f"{role} names the vertex {vertex}, which is not in the graph")
        return ranks

    def find(self, ids: Sequence[Any] | pa.Array) -> HostArray:
        """As `ranks`, with -1 for one that is not there."""
        if not (self._count and len(ids)):
            return np.full(len(ids), -1)
        return self._text_ranks(ids) if self.are_text else self._integer_ranks(ids)

    def locate(self, ids: Sequence[Any] | pa.Array, role: str) -> HostArray:
        """As `find`, for all the ways of naming a vertex that `ranks` takes."""
        return self.find(ids)

    def _integer_ranks(self, ids: Sequence[Any] | pa.Array) -> HostArray:
        if isinstance(ids, pa.Array) and pa.types.is_integer(ids.type) and not ids.null_count:
            wanted, valid = as_numpy(ids.cast(pa.int64())), np.True_
        else:
            numbers = list(map(_as_integer, ids.to_pylist() if isinstance(ids, pa.Array) else ids))
            wanted = np.array([number or 0 for number in numbers], np.int64)
            valid = np.not_equal(np.array(numbers, object), np.array(None))
        if self._array is None:
            ranks = wanted - self._first
            found = (wanted >= self._first) & (wanted < self._first + self._count)
        else:
            known = as_numpy(self._array)
            ranks = np.minimum(known.searchsorted(wanted), self._count - 1)
            found = known[ranks] == wanted
        return np.where(found & valid, ranks, -1)

    def _text_ranks(self, ids: Sequence[Any] | pa.Array) -> HostArray:
        """It hashes the few that are wanted, not the many that exist."""
        assert self._array is not None
        if isinstance(ids, pa.Array):
            wanted = ids.cast(pa.large_string())
        else:
            wanted = as_texts([str(each) for each in ids])
        found = pc.indices_nonzero(pc.is_in(self._array, pc.unique(wanted.drop_null())))
        ranks = found.cast(pa.int64()).take(pc.index_in(wanted, self._array.take(found)))
        return np.array(as_numpy(ranks.fill_null(as_arrow(np.array([-1]))[0])))


def _as_integer(value: Any) -> int | None:
    spelled = isinstance(value, str) and len(value) <= 20 and PLAIN_INTEGER.fullmatch(value)
    if spelled or isinstance(value, Integral) or (isinstance(value, float) and value.is_integer()):
        return int(value) if -(2**63) <= int(value) < 2**63 else None
    return None
