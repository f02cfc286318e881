"""Vertex ids as the user gave them, and their ranks."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import as_arrow
from gimv.tasks.errors import InputError

PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


class Ids:
    """The ids in ascending order: a range, or an Arrow array of int64 or of text."""

    def __init__(self, ids: range | pa.Array) -> None:
        self._count = len(ids)
        self._first = ids.start if isinstance(ids, range) else 0
        self._array: pa.Array | None = None if isinstance(ids, range) else ids

    def __len__(self) -> int:
        return self._count

    @property
    def are_text(self) -> bool:
        return self._array is not None and not pa.types.is_integer(self._array.type)

    def all(self) -> pa.Array:
        return self.take(np.arange(self._count)) if self._array is None else self._array

    def take(self, ranks: HostArray) -> pa.Array:
        if self._array is None:
            return as_arrow(np.add(ranks, self._first, dtype=np.int64))
        return self._array.take(as_arrow(ranks))

    def count_from(self, first: int) -> bool:
        """Whether they are the consecutive integers from ``first``."""
        ends = self.take(np.array([0, self._count - 1])).to_pylist()
        return bool(ends == [first, first + self._count - 1])

    def ranks(self, ids: Sequence[Any] | pa.Array, role: str) -> HostArray:
        """An integer and its plain spelling name the same vertex."""
        if isinstance(ids, pa.Array) and (self.are_text or pa.types.is_integer(ids.type)):
            wanted = ids.cast(pa.large_string() if self.are_text else pa.int64())
        elif isinstance(ids, pa.Array):
            return self.ranks(ids.to_pylist(), role)
        elif self.are_text:
            wanted = pa.array([str(each) for each in ids], pa.large_string())
        else:
            wanted = pa.array([_as_integer(each) for each in ids], pa.int64())
        if self._array is None:
            inside = pc.and_(
                pc.greater_equal(wanted, self._first), pc.less(wanted, self._first + self._count)
            )
            ranks = pc.subtract(pc.if_else(inside, wanted, None), self._first)
        elif not self.are_text:
            known = self._array.to_numpy()
            places = known.searchsorted(wanted.fill_null(0).to_numpy()).clip(max=self._count - 1)
            ranks = pc.if_else(pc.equal(wanted, known[places]), places, None)
        else:  # hash the few that are wanted, not the many that exist
            found = pc.indices_nonzero(pc.is_in(self._array, pc.unique(wanted.drop_null())))
            ranks = found.take(pc.index_in(wanted, self._array.take(found)))
        if ranks.null_count:
            missing = ids[pc.index(ranks.is_null(), True).as_py()]
            raise InputError(f"{role} names the vertex {missing}, which is not in the graph")
        result: HostArray = ranks.to_numpy().astype(np.int64)
        return result


def _as_integer(value: Any) -> int | None:
    spelled = isinstance(value, str) and len(value) <= 20 and PLAIN_INTEGER.fullmatch(value)
    if spelled or isinstance(value, Integral) or (isinstance(value, float) and value.is_integer()):
        return int(value) if -(2**63) <= int(value) < 2**63 else None
    return None
