"""Vertex ids as the user gave them, and their ranks."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import InputError

PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


class Ids:
    """The ids in ascending order: ``range(count)``, or an Arrow array of int64 or of text."""

    def __init__(self, ids: int | pa.Array) -> None:
        self._count = ids if isinstance(ids, int) else len(ids)
        self._array = None if isinstance(ids, int) else ids

    def __len__(self) -> int:
        return self._count

    @property
    def are_text(self) -> bool:
        return self._array is not None and not pa.types.is_integer(self._array.type)

    def all(self) -> pa.Array:
        return pa.array(np.arange(self._count)) if self._array is None else self._array

    def take(self, ranks: HostArray) -> pa.Array:
        return pa.array(ranks.astype(np.int64)) if self._array is None else self._array.take(ranks)

    def ranks(self, ids: Sequence[Any], role: str) -> HostArray:
        """An integer and its plain spelling name the same vertex."""
        if self.are_text:
            wanted = pa.array([str(each) for each in ids], pa.large_string())
        else:
            wanted = pa.array([_as_integer(each) for each in ids], pa.int64())
        # Hash the few that are wanted, not the many that exist.
        distinct, everything = pc.unique(wanted.drop_null()), self.all()
        found = pc.indices_nonzero(pc.is_in(everything, distinct))
        ranks = found.take(pc.index_in(wanted, everything.take(found)))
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
