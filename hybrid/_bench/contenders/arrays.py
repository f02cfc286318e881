"""Hands arrays to another process without a copy, and renumbers a graph on either device."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

STEP = 1 << 24  # arcs handled at once, so that temporary arrays stay small


@dataclass(frozen=True)
class Shared:
    path: str
    offset: int
    dtype: str
    count: int

    @classmethod
    def of(cls, array: Any, scratch: Path) -> Self:
        """An array that is mapped from a file stays where it is. Another is written out."""
        address = array.ctypes.data
        for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
            span, _, offset, _, _, *path = line.split(maxsplit=5)
            start, stop = (int(each, 16) for each in span.split("-"))
            if start <= address < stop and path and Path(path[0]).is_file():
                return cls(path[0], int(offset, 16) + address - start, array.dtype.str, len(array))
        array.tofile(written := scratch / uuid.uuid4().hex)
        return cls(str(written), 0, array.dtype.str, len(array))

    def open(self) -> Any:
        if not self.count:
            return np.empty(0, self.dtype)
        return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, (self.count,)))


def steps(count: int, step: int = STEP) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def padded(offsets: Any, vertices: int) -> Any:
    """With empty rows for the isolated vertices, which gimv does not store."""
    return np.pad(offsets, (0, vertices + 1 - len(offsets)), "edge")


def by_rank(offsets: Any, columns: Any, rank: Any, xp: Any, weights: Any = None) -> tuple[Any, ...]:
    """gimv's rows as offsets, sorted columns and weights in order of id, made by NumPy or CuPy."""
    ends, ranks = xp.asarray(offsets[1:]), xp.asarray(rank.view(np.int32))
    keys = xp.empty(len(columns), np.int64)
    for part in steps(len(columns)):
        rows = ends.searchsorted(xp.arange(part.start, part.stop, dtype=np.int64), side="right")
        others = ranks[xp.asarray(columns[part].view(np.int32))]
        keys[part] = ranks[rows].astype(np.int64) << 32 | others
    if weights is not None:
        weights = weights[keys.argsort()]
    keys.sort()
    starts = keys.searchsorted(xp.arange(len(rank) + 1, dtype=np.int64) << 32)
    return starts, keys.astype(np.int32), weights


def rows_of(offsets: Any) -> Any:
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def both_ways(src: Any, dst: Any, xp: Any = np) -> tuple[Any, Any]:
    """The arcs of undirected edges. A loop is one arc."""
    apart = src != dst
    return xp.concatenate([src, dst[apart]]), xp.concatenate([dst, src[apart]])
